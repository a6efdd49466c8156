//! The manifest: which tables and journals make up the database.

use std::collections::BTreeMap;
use std::path::Path;

use crate::coding::{split_internal, take_delimited, take_length, take_varint};
use crate::{Error, records};

const COMPARATOR: &[u8] = b"leveldb.BytewiseComparator";
const MAX_LEVELS: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct TableMeta {
    pub(crate) number: u64,
    pub(crate) size: u64,
    pub(crate) smallest: Vec<u8>,
    pub(crate) largest: Vec<u8>,
    /// Orders the tables of a level that one key's writes are spread over.
    smallest_trailer: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Manifest {
    journal: u64,
    previous_journal: Option<u64>,
    tables: BTreeMap<(usize, u64), TableMeta>,
    foreign_comparator: bool,
}

impl Manifest {
    pub(crate) fn read(path: &Path) -> Result<Manifest, Error> {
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
    pub(crate) fn needs_journal(&self, number: u64) -> bool {
        number >= self.journal || Some(number) == self.previous_journal
    }

    /// Runs of tables that do not overlap, each in key order, with their levels. Each table of
    /// level 0 is a run of its own.
    pub(crate) fn into_runs(self) -> Vec<(usize, Vec<TableMeta>)> {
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
                1 => self.foreign_comparator = take_delimited(edit)? != COMPARATOR,
                2 => self.journal = take_varint(edit)?,
                3 | 4 => drop(take_varint(edit)?),
                5 => drop((take_varint(edit)?, take_delimited(edit)?)),
                6 => drop(self.tables.remove(&(take_length(edit)?, take_varint(edit)?))),
                7 => {
                    let level = take_length(edit).filter(|&level| level < MAX_LEVELS)?;
                    let (number, size) = (take_varint(edit)?, take_varint(edit)?);
                    let (smallest, smallest_trailer) = split_internal(take_delimited(edit)?)?;
                    let (largest, _) = split_internal(take_delimited(edit)?)?;
                    let (smallest, largest) = (smallest.to_vec(), largest.to_vec());
                    added.push((
                        (level, number),
                        TableMeta { number, size, smallest, largest, smallest_trailer },
                    ));
                }
                9 => self.previous_journal = Some(take_varint(edit)?).filter(|&number| number != 0),
                _ => return None,
            }
        }
        self.tables.extend(added);
        Some(())
    }
}
