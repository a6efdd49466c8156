//! Tables, as the manifest describes them, and their arrangement in runs.

use std::cmp::Reverse;
use std::sync::Arc;

#[derive(Debug, Default)]
pub(super) struct TableMeta {
    /// The number of its file. Pebble's virtual tables are parts of a file, and can share one.
    pub(super) file: u64,
    /// The size of that file.
    pub(super) size: u64,
    pub(super) is_virtual: bool,
    pub(super) smallest: Vec<u8>,
    /// The first key past the table, if that is known.
    pub(super) end: Option<Vec<u8>>,
    /// Orders the tables of a level that one key's writes are spread over.
    pub(super) smallest_trailer: u64,
    /// Zero in LevelDB.
    pub(super) largest_sequence: u64,
    /// The sequence of all its writes, if they have but one. An ingested file has zeros instead.
    pub(super) global_sequence: Option<u64>,
}

impl TableMeta {
    /// Whether all its keys are below `key`.
    pub(super) fn precedes(&self, key: &[u8]) -> bool {
        self.end.as_deref().is_some_and(|end| end <= key)
    }

    pub(super) fn covers(&self, key: &[u8]) -> bool {
        &self.smallest[..] <= key && !self.precedes(key)
    }
}

/// Tables of one level in key order, which do not overlap but for a key at their ends.
pub(super) struct Run {
    pub(super) level: usize,
    pub(super) tables: Vec<Arc<TableMeta>>,
}

impl Run {
    /// Arranges tables, each with its level, in runs. The newest come first.
    pub(super) fn arrange(mut tables: Vec<(usize, Arc<TableMeta>)>) -> Vec<Run> {
        tables.sort_unstable_by(|(a_level, a), (b_level, b)| {
            let age = |table: &TableMeta| Reverse((table.largest_sequence, table.file));
            a_level.cmp(b_level).then_with(|| match a_level {
                0 => age(a).cmp(&age(b)),
                _ => a.smallest.cmp(&b.smallest).then(b.smallest_trailer.cmp(&a.smallest_trailer)),
            })
        });
        let mut runs: Vec<Run> = Vec::new();
        for (level, table) in tables {
            let run = runs.last_mut().filter(|run| run.level == level);
            match run.and_then(|run| Some((run.place_for(&table)?, run))) {
                Some((position, run)) => run.tables.insert(position, table),
                None => runs.push(Run { level, tables: vec![table] }),
            }
        }
        runs
    }

    /// Level 0 overlaps itself, but Pebble cuts one flush into many tables that do not.
    fn place_for(&self, table: &TableMeta) -> Option<usize> {
        if self.level > 0 {
            return Some(self.tables.len());
        }
        let position = self.position_of(&table.smallest);
        self.tables
            .get(position)
            .is_none_or(|next| table.precedes(&next.smallest))
            .then_some(position)
    }

    /// The position of the first table that does not precede `key`.
    pub(super) fn position_of(&self, key: &[u8]) -> usize {
        self.tables.partition_point(|table| table.precedes(key))
    }
}
