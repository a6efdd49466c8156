//! Finds two entries that decoding again would make one row, as one of them would be lost.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use rowcast_table::{Key, Row, TableId, TableSchema, Value};
use sha2::{Digest, Sha256};

use crate::{Feed, RedecodeError, Select, raw};

/// So many take about 100 MiB.
pub(crate) const MAX_HASHES: usize = 3 << 20;

/// The key of a row that a raw entry is about to become.
pub(crate) struct NewRow {
    pub(crate) table: TableId,
    key: Key,
    /// Whether the entry has a row in that table already, as a guess.
    is_stored: bool,
}

impl NewRow {
    /// `entry` is the raw table's row that gives `row`.
    pub(crate) fn new(schema: &TableSchema, table: TableId, mut row: Row, entry: &[Value]) -> Self {
        row.truncate(schema[table].key_columns().len());
        let is_stored = raw::guessed(entry).is_some_and(|(name, _)| name == schema[table].name());
        NewRow { table, key: Key(row), is_stored }
    }
}

/// Refuses `rows` that would overwrite each other, or the stored row of another entry.
pub(crate) fn check(
    feed: &mut Feed,
    schema: &TableSchema,
    rows: &[NewRow],
) -> Result<(), RedecodeError> {
    for (id, table) in schema.iter() {
        let (mut own, mut keys) = (rows.iter().filter(|row| row.table == id), BTreeSet::new());
        let new: Vec<Key> =
            own.clone().filter(|it| !it.is_stored).map(|it| it.key.clone()).collect();
        let stored = |keys| Select::new(table.clone(), Vec::new()).among(keys).limit(1);
        let is_repeated = !own.all(|row| keys.insert(&row.key));
        if is_repeated || !new.is_empty() && !feed.select(stored(new))?.is_empty() {
            return Err(RedecodeError::Clash(table.name().to_owned()));
        }
    }
    Ok(())
}

/// One pass over any number of rows. It compares those whose keys have hashes in its range, which it
/// narrows to stay within its memory.
pub(crate) struct Repeats {
    range: RangeInclusive<u128>,
    hashes: BTreeSet<u128>,
    capacity: usize,
}

impl Repeats {
    pub(crate) fn new(capacity: usize) -> Repeats {
        Repeats { range: 0..=u128::MAX, hashes: BTreeSet::new(), capacity }
    }

    pub(crate) fn add(
        &mut self,
        schema: &TableSchema,
        rows: &[NewRow],
    ) -> Result<(), RedecodeError> {
        for NewRow { table, key, .. } in rows {
            let digest = Sha256::digest(format!("{table:?}{key:?}"));
            if !self.insert(u128::from_le_bytes(std::array::from_fn(|byte| digest[byte]))) {
                return Err(RedecodeError::Clash(schema[*table].name().to_owned()));
            }
        }
        Ok(())
    }

    /// Returns false if `hash` is known to repeat.
    fn insert(&mut self, hash: u128) -> bool {
        let is_new = !self.range.contains(&hash) || self.hashes.insert(hash);
        if self.hashes.len() > self.capacity
            && let Some(last) = self.hashes.pop_last()
        {
            self.range = *self.range.start()..=last - 1;
        }
        is_new
    }

    /// The pass for the hashes that this one had no room for, if there are any.
    pub(crate) fn next_pass(self) -> Option<Repeats> {
        let range = self.range.end().checked_add(1)?..=u128::MAX;
        Some(Repeats { range, ..Repeats::new(self.capacity) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has_repeat(hashes: &[u128]) -> bool {
        let mut next = Some(Repeats::new(2));
        while let Some(mut pass) = next {
            if !hashes.iter().all(|hash| pass.insert(*hash)) {
                return true;
            }
            next = pass.next_pass();
        }
        false
    }

    #[test]
    fn a_repeat_is_found_among_more_hashes_than_fit_in_memory() {
        let hashes = [5, u128::MAX, 0, 9, 3, 4, 8];
        assert!(!has_repeat(&hashes));
        for again in hashes {
            assert!(has_repeat(&[&hashes[..], &[again]].concat()), "{again}");
        }
    }
}
