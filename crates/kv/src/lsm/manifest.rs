//! The manifest: which tables and journals make up the database.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::coding::{
    DecodeError, Malformed, split_internal, take_byte, take_delimited, take_length, take_varint,
};
use super::fragment::Framing;
use super::records::Log;
use super::run::{Run, TableMeta};
use crate::Error;

const COMPARATOR: &[u8] = b"leveldb.BytewiseComparator";
const MAX_LEVELS: usize = 64;
/// A largest key with this sequence is itself outside its table.
const EXCLUSIVE: u64 = u64::MAX >> 8;
/// Enough of the last edits to tell one database's manifest from another's.
const LAST_BYTES: u64 = 256;

// The tags of an edit's fields.
const COMPARATOR_NAME: u64 = 1;
const JOURNAL: u64 = 2;
const NEXT_FILE: u64 = 3;
const LAST_SEQUENCE: u64 = 4;
const COMPACTION_POINTER: u64 = 5;
const DELETED_TABLE: u64 = 6;
const NEW_TABLE: u64 = 7;
const PREVIOUS_JOURNAL: u64 = 9;
// Those that Pebble adds.
const NEW_TABLE_WITH_SEQUENCES: u64 = 100;
const NEW_TABLE_WITH_PATH: u64 = 102;
const NEW_TABLE_WITH_FIELDS: u64 = 103;
const NEW_TABLE_WITH_RANGE_KEYS: u64 = 104;
const NEW_BACKING: u64 = 105;
const REMOVED_BACKING: u64 = 106;
const NEW_BLOB_FILE: u64 = 107;

// The tags of a new table's own fields.
const END_OF_FIELDS: u64 = 1;
const VIRTUAL: u64 = 66;
const SYNTHETIC_PREFIX: u64 = 67;
const SYNTHETIC_SUFFIX: u64 = 68;
const BLOB_REFERENCES: u64 = 69;
/// Set in the tags that a reader must know.
const REQUIRED: u64 = 64;

#[derive(Default)]
pub(super) struct Manifest {
    path: PathBuf,
    /// How far the file has been read.
    offset: u64,
    /// Those just before the offset.
    last_bytes: Vec<u8>,
    /// The first journal that has writes which no table has.
    pub(super) journal: u64,
    /// Zero if there is none.
    previous_journal: u64,
    pub(super) last_sequence: u64,
    /// By level and number.
    tables: BTreeMap<(usize, u64), Arc<TableMeta>>,
    /// The same tables, if they have been arranged since the last edit.
    runs: Option<Arc<[Run]>>,
    /// The size of each file that virtual tables are parts of.
    backings: BTreeMap<u64, u64>,
}

impl Manifest {
    /// Reads the manifest at `path`, or what it has gained since the last call. After an error, it
    /// is of no further use.
    pub(super) fn catch_up(&mut self, path: &Path) -> Result<(), Error> {
        let mut log = Log::open(path)?;
        let before = |offset: u64| offset.saturating_sub(LAST_BYTES)..offset;
        // A database that is put in the place of another may have a manifest of the same name.
        if self.path != path || log.bytes(before(self.offset))? != self.last_bytes {
            *self = Manifest { path: path.to_owned(), ..Manifest::default() };
        }
        let end = log.read(Framing::Plain, self.offset, |edit| self.apply(edit))?;
        if end.offset == 0 {
            return Err(Error::damaged(path, "it holds no record"));
        }
        (self.offset, self.last_bytes) = (end.offset, log.bytes(before(end.offset))?);
        Ok(())
    }

    /// Whether the journal with this number holds writes that no table has yet.
    pub(super) fn needs_journal(&self, number: u64) -> bool {
        number >= self.journal || number != 0 && number == self.previous_journal
    }

    /// Its tables, with those that only the journals have `ingested` so far.
    pub(super) fn runs(&mut self, ingested: Vec<TableMeta>) -> Arc<[Run]> {
        let tables = self.tables.iter().map(|(&(level, _), table)| (level, Arc::clone(table)));
        if ingested.is_empty() {
            return Arc::clone(
                self.runs.get_or_insert_with(|| Run::arrange(tables.collect()).into()),
            );
        }
        let ingested = ingested.into_iter().map(|table| (0, Arc::new(table)));
        Run::arrange(tables.chain(ingested).collect()).into()
    }

    fn apply(&mut self, mut edit: &[u8]) -> Result<(), DecodeError> {
        let edit = &mut edit;
        self.runs = None;
        // Removals come first: one edit can remove a table and add it again.
        let mut added = Vec::new();
        while !edit.is_empty() {
            match take_varint(edit)? {
                COMPARATOR_NAME => check_comparator(take_delimited(edit)?)?,
                JOURNAL => self.journal = take_varint(edit)?,
                PREVIOUS_JOURNAL => self.previous_journal = take_varint(edit)?,
                LAST_SEQUENCE => self.last_sequence = take_varint(edit)?,
                NEXT_FILE => drop(take_varint(edit)?),
                COMPACTION_POINTER => drop((take_varint(edit)?, take_delimited(edit)?)),
                DELETED_TABLE => {
                    self.tables.remove(&(take_length(edit)?, take_varint(edit)?));
                }
                tag @ (NEW_TABLE
                | NEW_TABLE_WITH_SEQUENCES
                | NEW_TABLE_WITH_PATH
                | NEW_TABLE_WITH_FIELDS
                | NEW_TABLE_WITH_RANGE_KEYS) => {
                    let (level, number) = (take_length(edit)?, take_varint(edit)?);
                    if level >= MAX_LEVELS {
                        return Err(DecodeError::Malformed);
                    }
                    added.extend(take_table(edit, tag, number)?.map(|new| ((level, number), new)));
                }
                NEW_BACKING => drop(self.backings.insert(take_varint(edit)?, take_varint(edit)?)),
                REMOVED_BACKING => drop(self.backings.remove(&take_varint(edit)?)),
                NEW_BLOB_FILE => return Err(DecodeError::unsupported("blob files")),
                tag => return Err(DecodeError::unsupported(format!("the manifest tag {tag}"))),
            }
        }
        for (place, mut table) in added {
            if table.is_virtual {
                table.size = *self.backings.get(&table.file).ok_or(Malformed)?;
            }
            self.tables.insert(place, Arc::new(table));
        }
        Ok(())
    }
}

fn check_comparator(name: &[u8]) -> Result<(), DecodeError> {
    if name == COMPARATOR {
        return Ok(());
    }
    Err(DecodeError::unsupported(format!("the key order `{}`", name.escape_ascii())))
}

/// `None` for a table that has only range keys.
fn take_table(edit: &mut &[u8], tag: u64, number: u64) -> Result<Option<TableMeta>, DecodeError> {
    if tag == NEW_TABLE_WITH_PATH {
        take_varint(edit)?;
    }
    let mut table = TableMeta { file: number, size: take_varint(edit)?, ..TableMeta::default() };
    let has_points = tag != NEW_TABLE_WITH_RANGE_KEYS || take_byte(edit)? & 1 != 0;
    if has_points {
        let (smallest, smallest_trailer) = split_internal(take_delimited(edit)?)?;
        (table.smallest, table.smallest_trailer) = (smallest.to_vec(), smallest_trailer);
        let (largest, trailer) = split_internal(take_delimited(edit)?)?;
        let successor: &[u8] = if trailer >> 8 == EXCLUSIVE { &[] } else { &[0] };
        table.end = Some([largest, successor].concat());
    }
    if tag == NEW_TABLE_WITH_RANGE_KEYS {
        take_delimited(edit)?;
        take_delimited(edit)?;
    }
    if tag != NEW_TABLE {
        let (smallest, largest) = (take_varint(edit)?, take_varint(edit)?);
        table.largest_sequence = largest;
        // A table that LevelDB wrote has two zeros here, whatever it holds.
        table.global_sequence = (smallest == largest && largest > 0).then_some(largest);
    }
    if tag >= NEW_TABLE_WITH_FIELDS {
        take_fields(edit, &mut table)?;
    }
    Ok(has_points.then_some(table))
}

fn take_fields(edit: &mut &[u8], table: &mut TableMeta) -> Result<(), DecodeError> {
    loop {
        match take_varint(edit)? {
            END_OF_FIELDS => return Ok(()),
            VIRTUAL => (table.is_virtual, table.file) = (true, take_varint(edit)?),
            SYNTHETIC_PREFIX => return Err(DecodeError::unsupported("synthetic prefixes")),
            SYNTHETIC_SUFFIX => return Err(DecodeError::unsupported("synthetic suffixes")),
            BLOB_REFERENCES => return Err(DecodeError::unsupported("blob files")),
            tag if tag & REQUIRED == 0 => drop(take_delimited(edit)?),
            tag => return Err(DecodeError::unsupported(format!("the table field {tag}"))),
        }
    }
}
