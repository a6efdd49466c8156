//! Gives a module's entries in key order, each key once.
//!
//! A node exports each list in the order of its keys, so comparing neighbours shows that none repeats.
//! A file that a script has written may have any order. Its module is read again and sorted on disk,
//! which finds repeated keys, and spares a sink the cost of inserting at random.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use rowcast_engine::Stopped;

use super::batch::Batch;
use super::module::{At, Emit};
use crate::exported::is_json_key;
use crate::{Error, Result};

const RUN_BYTES: usize = if cfg!(test) { 1 << 10 } else { 32 << 20 };
/// Each is an open file. So many are merged into one.
const MAX_RUNS: usize = if cfg!(test) { 4 } else { 256 };

/// Emits a module's entries from their beginning.
type ReadModule<'a> = &'a mut dyn FnMut(Emit) -> Result<()>;
/// Receives a key and its value.
type VisitEntry<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<()>;

/// Visits the entries that `read` emits. That is called again if they are not in order.
pub(super) fn visit_in_order(place: &str, read: ReadModule, visit: VisitEntry) -> Result<()> {
    // Each list has a first byte of its own.
    let (mut last_keys, mut visited, mut is_in_order) = (vec![Vec::new(); 256], 0_u64, true);
    let outcome = read(&mut |_, key, value| {
        if let [first, ..] = key
            && !is_json_key(key)
        {
            let last: &mut Vec<u8> = &mut last_keys[usize::from(*first)];
            is_in_order = **last < *key;
            if !is_in_order {
                return Err(Stopped.into());
            }
            key.clone_into(last);
        }
        visited += 1;
        visit(key, value)
    });
    if is_in_order {
        return outcome;
    }

    let (mut sorter, mut rank) = (Sorter::default(), 0);
    read(&mut |_, key, value| {
        rank += 1;
        // An entry that has been visited is sorted without its value, only to find a repeat of its key.
        let value = (rank > visited).then_some(value);
        if is_json_key(key) {
            return value.map_or(Ok(()), |value| visit(key, value));
        }
        sorter.push(key, value).map_err(no_room)
    })?;
    let (mut sorted, mut last) = (sorter.finish().map_err(no_room)?, None);
    while let Some(Record { key, value }) = sorted.next().map_err(no_room)? {
        if last.as_ref() == Some(&key) {
            return Err(repeated(place, &key, read));
        }
        value.map_or(Ok(()), |value| visit(&key, &value))?;
        last = Some(key);
    }
    Ok(())
}

/// The error for `key`, with the two elements that have it.
fn repeated(place: &str, key: &[u8], read: ReadModule) -> Error {
    let mut first = None;
    let outcome = read(&mut |at: At, other, _| match (other == key)
        .then(|| first.replace(at.to_string()))
        .flatten()
    {
        Some(first) => Err(failure!(
            Damaged,
            "in {place}, {first} and {at} are for the same key, of which a state has one entry; remove one of them"
        )),
        None => Ok(()),
    });
    outcome.err().unwrap_or_else(|| Error::damaged(place, "it changed while it was read"))
}

fn no_room(error: io::Error) -> Error {
    let folder = std::env::temp_dir();
    failure!(Io, "cannot sort the export's entries in {}: {error}", folder.display())
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Record {
    key: Vec<u8>,
    /// `None` if the entry has been visited.
    value: Option<Vec<u8>>,
}

#[derive(Default)]
struct Sorter {
    /// Here and in a run, a value that is there has a byte before it.
    batch: Batch,
    runs: Vec<BufReader<File>>,
    /// The next record of each run, once they are merged.
    heads: BinaryHeap<Reverse<(Record, usize)>>,
}

impl Sorter {
    fn push(&mut self, key: &[u8], value: Option<&[u8]>) -> io::Result<()> {
        self.batch.bytes.extend_from_slice(key);
        self.batch.end_key();
        if let Some(value) = value {
            self.batch.bytes.push(1);
            self.batch.bytes.extend_from_slice(value);
        }
        self.batch.end_value();
        if self.batch.size() < RUN_BYTES { Ok(()) } else { self.spill() }
    }

    fn spill(&mut self) -> io::Result<()> {
        self.batch.sort();
        let mut run = BufWriter::with_capacity(64 << 10, tempfile::tempfile()?);
        self.batch.iter().try_for_each(|(key, value)| write_record(&mut run, key, value))?;
        self.batch.clear();
        self.add_run(run)?;
        if self.runs.len() < MAX_RUNS {
            return Ok(());
        }
        let mut merged = BufWriter::with_capacity(64 << 10, tempfile::tempfile()?);
        self.begin_merge()?;
        while let Some(Record { key, value }) = self.next()? {
            let value = value.map_or(Vec::new(), |value| [&[1], &value[..]].concat());
            write_record(&mut merged, &key, &value)?;
        }
        self.runs.clear();
        self.add_run(merged)
    }

    fn add_run(&mut self, run: BufWriter<File>) -> io::Result<()> {
        let mut file = run.into_inner()?;
        file.rewind()?;
        self.runs.push(BufReader::new(file));
        Ok(())
    }

    fn finish(mut self) -> io::Result<Sorter> {
        self.spill()?;
        self.batch = Batch::default();
        self.begin_merge().map(|()| self)
    }

    fn begin_merge(&mut self) -> io::Result<()> {
        (0..self.runs.len()).try_for_each(|run| self.advance(run))
    }

    fn advance(&mut self, run: usize) -> io::Result<()> {
        let file = &mut self.runs[run];
        if file.fill_buf()?.is_empty() {
            return Ok(());
        }
        let mut part = || {
            let mut length = [0; size_of::<usize>()];
            file.read_exact(&mut length)?;
            let mut bytes = vec![0; usize::from_ne_bytes(length)];
            file.read_exact(&mut bytes).map(|()| bytes)
        };
        let (key, mut value) = (part()?, part()?);
        let value = (!value.is_empty()).then(|| {
            value.remove(0);
            value
        });
        self.heads.push(Reverse((Record { key, value }, run)));
        Ok(())
    }

    fn next(&mut self) -> io::Result<Option<Record>> {
        let Some(Reverse((record, run))) = self.heads.pop() else { return Ok(None) };
        self.advance(run).map(|()| Some(record))
    }
}

fn write_record(run: &mut impl Write, key: &[u8], value: &[u8]) -> io::Result<()> {
    [key, value].into_iter().try_for_each(|part| {
        run.write_all(&part.len().to_ne_bytes())?;
        run.write_all(part)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn visited(keys: &[u16]) -> Result<Vec<u16>> {
        let mut read = |emit: Emit| {
            (0..).zip(keys).try_for_each(|(position, key)| {
                let at = At { module: "m", path: "list", position: Some(position) };
                emit(at, &[&[7][..], &key.to_be_bytes()].concat(), &key.to_le_bytes())
            })
        };
        let mut found = Vec::new();
        visit_in_order("file", &mut read, &mut |_, value| {
            found.push(u16::from_le_bytes(value.try_into().unwrap()));
            Ok(())
        })?;
        Ok(found)
    }

    #[test]
    fn sorts_what_follows_the_first_step_back() {
        let mut keys: Vec<u16> = [500, 600].into_iter().chain((0..400).rev()).collect();
        assert_eq!(
            visited(&keys).unwrap(),
            [500, 600].into_iter().chain(0..400).collect::<Vec<_>>()
        );
        keys.push(600);
        let error = visited(&keys).unwrap_err().to_string();
        assert!(error.contains("app_state.m.list[1] and app_state.m.list[402]"), "{error}");
    }
}
