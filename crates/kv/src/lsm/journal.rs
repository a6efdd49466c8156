//! The journals, or write-ahead logs: the newest writes, which no table of the manifest holds yet.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::coding::{
    DecodeError, Malformed, Write, kind, take_byte, take_delimited, take_fixed, take_varint,
};
use super::fragment::Framing;
use super::records::{Log, Tail};
use super::tombstones::Tombstone;
use crate::Error;

/// Pebble reserves the sequence numbers below.
const FIRST_SEQUENCE: u64 = 10;

/// The newest write of each key. The writer's buffer bounds its size.
pub(super) type Memtable = BTreeMap<Vec<u8>, Write>;

/// What the journals hold.
#[derive(Default)]
pub(super) struct Journals {
    pub(super) memtable: Memtable,
    pub(super) tombstones: Vec<Tombstone>,
    /// The number and the sequence of each table that was ingested and is not in the manifest yet.
    pub(super) ingested: Vec<(u64, u64)>,
    /// Where the last journal ends.
    pub(super) tail: Option<Tail>,
    /// The sequence past the last write.
    next_sequence: Option<u64>,
    /// The journal before, if Pebble had not closed it.
    unclosed: Option<PathBuf>,
}

impl Journals {
    /// Adds the journal with this number. `last_sequence` is the manifest's.
    pub(super) fn replay(
        &mut self,
        path: &Path,
        number: u64,
        is_pebble: bool,
        last_sequence: u64,
    ) -> Result<(), Error> {
        let mut log = Log::open(path)?;
        let numbered = Framing::Numbered(number as u32);
        // Pebble writes its options last, and can take over LevelDB's files.
        let is_numbered =
            log.starts_with(numbered)? || is_pebble && !log.starts_with(Framing::Plain)?;
        let (expected, mut first) = (self.next_sequence, None);
        let end = log.read(if is_numbered { numbered } else { Framing::Plain }, 0, |batch| {
            first = first.or(self.apply(batch)?);
            Ok(())
        })?;
        if is_numbered && let Some(first) = first {
            self.check_gap(path, first, expected, last_sequence)?;
            self.unclosed = None;
        }
        if is_numbered && !end.is_closed {
            self.unclosed.get_or_insert_with(|| path.to_owned());
        }
        self.tail = Some(end.tail);
        Ok(())
    }

    pub(super) fn has_writes(&self) -> bool {
        self.next_sequence.is_some()
    }

    /// A copy of a running node can lack a journal, or the end of one, and have the next.
    fn check_gap(
        &self,
        path: &Path,
        first: u64,
        expected: Option<u64>,
        last_sequence: u64,
    ) -> Result<(), Error> {
        // Ingestion takes sequence numbers too, and tells only the manifest.
        let recorded = last_sequence.saturating_add(1).max(FIRST_SEQUENCE);
        match &self.unclosed {
            Some(unclosed) if first > expected.unwrap_or(recorded) => {
                Err(Error::damaged(unclosed, "its end is missing, and a later log goes on"))
            }
            None if first > recorded.max(expected.unwrap_or(0)) => {
                Err(Error::damaged(path, "the log before it is missing"))
            }
            _ => Ok(()),
        }
    }

    /// Returns the sequence of the batch's first write, if it has one.
    fn apply(&mut self, mut batch: &[u8]) -> Result<Option<u64>, DecodeError> {
        let batch = &mut batch;
        let (first, count) = (take_fixed(batch, 8)?, take_fixed(batch, 4)?);
        let end = first.checked_add(count).ok_or(Malformed)?;
        let mut sequences = first..end;
        let (mut ingested, mut excised) = (Vec::new(), None);
        while !batch.is_empty() {
            let (kind, mut key) = (take_byte(batch)?, take_delimited(batch)?);
            if kind == kind::LOG_DATA {
                continue;
            }
            let sequence = sequences.next().ok_or(Malformed)?;
            let mut write = |value| self.memtable.insert(key.to_vec(), Write { sequence, value });
            match kind {
                kind::SET => drop(write(Some(take_delimited(batch)?.to_vec()))),
                kind::DELETE | kind::SINGLE_DELETE => drop(write(None)),
                kind::DELETE_SIZED => drop((take_delimited(batch)?, write(None))),
                kind::RANGE_DELETE => {
                    self.tombstones.push(Tombstone::new(key, take_delimited(batch)?, sequence));
                }
                // Range keys are a key space of their own.
                kind::RANGE_KEY_DELETE | kind::RANGE_KEY_UNSET | kind::RANGE_KEY_SET => {
                    take_delimited(batch)?;
                }
                kind::INGEST => ingested.push(take_varint(&mut key)?),
                kind::EXCISE => excised = Some(Tombstone::new(key, take_delimited(batch)?, first)),
                _ => return Err(DecodeError::of_kind(kind)),
            }
        }
        if !sequences.is_empty() {
            return Err(DecodeError::Malformed);
        }
        // An excise comes before the tables that replace its span, wherever the batch has it.
        self.ingested.extend(ingested.into_iter().zip(first + u64::from(excised.is_some())..end));
        self.tombstones.extend(excised);
        if count == 0 {
            return Ok(None);
        }
        self.next_sequence = Some(end);
        Ok(Some(first))
    }
}
