//! The manifest: which tables and journals make up the database.

use std::collections::BTreeMap;
use std::path::Path;

use super::coding::{split_internal, take_delimited, take_length, take_varint};
use super::records;
use crate::Error;

const COMPARATOR: &[u8] = b"leveldb.BytewiseComparator";
const MAX_LEVELS: usize = 64;

// The tags of an edit's fields.
const COMPARATOR_NAME: u64 = 1;
const JOURNAL: u64 = 2;
const NEXT_FILE: u64 = 3;
const LAST_SEQUENCE: u64 = 4;
const COMPACTION_POINTER: u64 = 5;
const DELETED_TABLE: u64 = 6;
const NEW_TABLE: u64 = 7;
const PREVIOUS_JOURNAL: u64 = 9;

#[derive(Clone, Debug)]
pub(super) struct TableMeta {
    pub(super) number: u64,
    pub(super) size: u64,
    pub(super) smallest: Vec<u8>,
    pub(super) largest: Vec<u8>,
    /// Orders the tables of a level that one key's writes are spread over.
    smallest_trailer: u64,
}

#[derive(Debug, Default)]
pub(super) struct Manifest {
    journal: u64,
    /// Zero if there is none.
    previous_journal: u64,
    tables: BTreeMap<(usize, u64), TableMeta>,
    foreign_comparator: bool,
}

impl Manifest {
    pub(super) fn read(path: &Path) -> Result<Manifest, Error> {
        let mut manifest = Manifest::default();
        let mut is_empty = true;
        records::read(path, |edit| {
            is_empty = false;
            manifest.apply(edit)
        })?;
        if is_empty {
            return Err(Error::damaged(path, "it holds no record"));
        }
        if manifest.foreign_comparator {
            return Err(Error::damaged(path, "its keys are not in bytewise order"));
        }
        Ok(manifest)
    }

    /// Whether the journal with this number holds writes that no table has yet.
    pub(super) fn needs_journal(&self, number: u64) -> bool {
        number >= self.journal || number != 0 && number == self.previous_journal
    }

    /// Runs of tables that do not overlap, each in key order, with their levels. Each table of
    /// level 0 is a run of its own.
    pub(super) fn into_runs(self) -> Vec<(usize, Vec<TableMeta>)> {
        let mut runs: Vec<(usize, Vec<TableMeta>)> = Vec::new();
        for ((level, _), table) in self.tables {
            match runs.last_mut() {
                Some((last, run)) if *last == level && level > 0 => run.push(table),
                _ => runs.push((level, vec![table])),
            }
        }
        for (_, run) in &mut runs {
            run.sort_by(|a, b| {
                a.smallest.cmp(&b.smallest).then(b.smallest_trailer.cmp(&a.smallest_trailer))
            });
        }
        runs
    }

    fn apply(&mut self, mut edit: &[u8]) -> Option<()> {
        let edit = &mut edit;
        // Removals come first: one edit can remove a table and add it again.
        let mut added = Vec::new();
        while !edit.is_empty() {
            match take_varint(edit)? {
                COMPARATOR_NAME => self.foreign_comparator = take_delimited(edit)? != COMPARATOR,
                JOURNAL => self.journal = take_varint(edit)?,
                NEXT_FILE | LAST_SEQUENCE => drop(take_varint(edit)?),
                COMPACTION_POINTER => drop((take_varint(edit)?, take_delimited(edit)?)),
                DELETED_TABLE => {
                    drop(self.tables.remove(&(take_length(edit)?, take_varint(edit)?)))
                }
                NEW_TABLE => {
                    let level = take_length(edit).filter(|&level| level < MAX_LEVELS)?;
                    let (number, size) = (take_varint(edit)?, take_varint(edit)?);
                    let (smallest, smallest_trailer) = split_internal(take_delimited(edit)?)?;
                    let (largest, _) = split_internal(take_delimited(edit)?)?;
                    let (smallest, largest) = (smallest.to_vec(), largest.to_vec());
                    let table = TableMeta { number, size, smallest, largest, smallest_trailer };
                    added.push(((level, number), table));
                }
                PREVIOUS_JOURNAL => self.previous_journal = take_varint(edit)?,
                _ => return None,
            }
        }
        self.tables.extend(added);
        Some(())
    }
}
