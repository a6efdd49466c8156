//! From blocks of changes to the versions of rows. The result does not depend on how the blocks are
//! divided into batches.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rowcast_table::{Change, Key, Row, TableId, TableInfo, TableUpdate, Value};

use crate::{Batch, Version, order};

/// A batch's changes to one table, by height.
#[derive(Debug)]
pub struct Timeline<'a> {
    table: &'a TableInfo,
    /// Those of single rows, in order of their keys and then as they came.
    writes: Vec<Write<'a>>,
    /// Those that delete by prefix, likewise.
    prefixes: Vec<Write<'a>>,
}

#[derive(Clone, Copy, Debug)]
struct Write<'a> {
    key: &'a [Value],
    /// Among all the batch's updates.
    position: usize,
    height: u64,
    change: &'a Change,
}

/// What the first block that writes a key leaves there.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FirstWrite<'a> {
    /// The key.
    pub key: &'a [Value],
    /// The block's height.
    pub height: u64,
    /// The columns after the key, unless the row is deleted.
    pub values: Option<&'a [Value]>,
}

/// What a batch does to a table's history. Apply the lists in this order.
#[derive(Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct HistoryChanges {
    /// Keys, each with its `_from`, of stored versions that turn out to hold for no height.
    pub retracted: Vec<Row>,
    /// Keys, each with its `_from` and then its `_to`, of stored versions that end.
    pub ended: Vec<Row>,
    /// New rows of the history.
    pub added: Vec<Row>,
}

impl Batch<'_> {
    /// One for each table that `keeps_history` and that the blocks change.
    pub fn timelines(
        &self,
        keeps_history: impl Fn(TableId) -> bool,
    ) -> BTreeMap<TableId, Timeline<'_>> {
        let mut timelines = BTreeMap::new();
        let blocks = self.blocks.iter().filter_map(|block| Some((block.height?, &block.updates)));
        let updates =
            blocks.flat_map(|(height, all)| all.iter().map(move |update| (height, update)));
        for (position, (height, TableUpdate { table: id, change })) in updates.enumerate() {
            if !keeps_history(*id) {
                continue;
            }
            let table = &self.schema[*id];
            let new = || Timeline { table, writes: Vec::new(), prefixes: Vec::new() };
            let Timeline { writes, prefixes, .. } = timelines.entry(*id).or_insert_with(new);
            let list = if matches!(change, Change::DeletePrefix(_)) { prefixes } else { writes };
            list.push(Write { key: order::key_of(table, change), position, height, change });
        }
        for list in timelines.values_mut().flat_map(|it| [&mut it.writes, &mut it.prefixes]) {
            let keys: Vec<&[Value]> = list.iter().map(|write| write.key).collect();
            *list = order::ascending(&keys).into_iter().map(|position| list[position]).collect();
        }
        timelines
    }
}

struct Current {
    row: Row,
    from: u64,
    is_stored: bool,
}

fn by_key<'w, 'a>(writes: &'w [Write<'a>]) -> impl Iterator<Item = &'w [Write<'a>]> {
    writes.chunk_by(|a, b| a.key == b.key)
}

impl<'a> Timeline<'a> {
    /// The keys, and then the starts of keys, whose current versions [`Timeline::resolve`] needs.
    pub fn keys(&self) -> impl Iterator<Item = &'a [Value]> {
        by_key(&self.writes).chain(by_key(&self.prefixes)).map(|writes| writes[0].key)
    }

    /// One for each of [`Timeline::keys`], unless there are patches or deletions by prefix. With these, a
    /// sink can end the stored versions that differ without reading them, and leave them out of `resolve`.
    pub fn first_writes(&self) -> Option<Vec<FirstWrite<'a>>> {
        let first = |writes: &[Write<'a>]| {
            let Write { key, height, change, .. } =
                *writes.iter().take_while(|write| write.height == writes[0].height).last()?;
            match change {
                Change::Replace(row) => {
                    Some(FirstWrite { key, height, values: row.get(key.len()..) })
                }
                Change::Delete(_) => Some(FirstWrite { key, height, values: None }),
                _ => None,
            }
        };
        if self.prefixes.is_empty() { by_key(&self.writes).map(first).collect() } else { None }
    }

    /// A block that leaves a row as it was makes no version.
    pub fn resolve(&self, mut stored: Vec<Version>) -> HistoryChanges {
        let length = self.table.key_columns().len();
        stored.sort_by(|a, b| Key::compare(&a.row[..length], &b.row[..length]));
        stored.dedup_by(|a, b| a.row[..length] == b.row[..length]);
        let (mut stored, mut result) = (stored.into_iter().peekable(), HistoryChanges::default());
        for writes in by_key(&self.writes) {
            let order = |version: &Version| Key::compare(&version.row[..length], writes[0].key);
            while let Some(unwritten) = stored.next_if(|version| order(version).is_lt()) {
                self.follow(Some(unwritten), &[], &mut result);
            }
            self.follow(stored.next_if(|version| order(version).is_eq()), writes, &mut result);
        }
        for unwritten in stored {
            self.follow(Some(unwritten), &[], &mut result);
        }
        result
    }

    /// The versions of one key.
    fn follow(&self, stored: Option<Version>, writes: &[Write<'a>], result: &mut HistoryChanges) {
        let key = stored.as_ref().map_or_else(|| writes[0].key, |version| &version.row);
        let writes = self.with_prefixes(&key[..self.table.key_columns().len()], writes);
        let mut current =
            stored.map(|Version { row, from, .. }| Current { row, from, is_stored: true });
        for block in writes.chunk_by(|a, b| a.height == b.height) {
            let height = block[0].height;
            let before = current.as_ref().map(|old| &old.row);
            let row = self.outcome(block, before);
            if let (Some(row), Some(before)) = (&row, before)
                && row.iter().zip(before).all(|(new, old)| new.is_stored_as(old))
            {
                continue;
            }
            let new = row.map(|row| Current { row, from: height, is_stored: false });
            if let Some(old) = std::mem::replace(&mut current, new) {
                self.end(old, height, result);
            }
        }
        if let Some(Current { row, from, is_stored: false }) = current {
            result.added.push(Version { row, from, to: None }.into_history(self.table));
        }
    }

    /// The `writes` of `key`, and among them the deletions of its prefixes.
    fn with_prefixes<'w>(&self, key: &[Value], writes: &'w [Write<'a>]) -> Cow<'w, [Write<'a>]> {
        let mut all = Cow::Borrowed(writes);
        for deletion in order::covering(&self.prefixes, |write| write.key, key) {
            all.to_mut().push(*deletion);
        }
        if let Cow::Owned(all) = &mut all {
            all.sort_by_key(|write| write.position);
        }
        all
    }

    fn end(&self, version: Current, height: u64, result: &mut HistoryChanges) {
        let Current { mut row, from, is_stored } = version;
        if !is_stored {
            result.added.push(Version { row, from, to: Some(height) }.into_history(self.table));
            return;
        }
        row.truncate(self.table.key_columns().len());
        row.push(from.cast_signed().into());
        if from < height {
            row.push(height.cast_signed().into());
            result.ended.push(row);
        } else {
            result.retracted.push(row);
        }
    }

    /// The whole row that one block's writes of a key leave.
    fn outcome(&self, block: &[Write<'_>], before: Option<&Row>) -> Option<Row> {
        let mut row: Option<Cow<'_, Row>> = before.map(Cow::Borrowed);
        for write in block {
            match write.change {
                Change::Replace(new) => row = Some(Cow::Borrowed(new)),
                Change::Delete(_) | Change::DeletePrefix(_) => row = None,
                Change::Patch { key, set, cleared } => {
                    let row = row.get_or_insert_with(|| Cow::Owned(key.0.clone())).to_mut();
                    row.resize(self.table.columns().len(), Value::Null);
                    for (column, value) in set {
                        row[column.index()] = value.clone();
                    }
                    for column in cleared {
                        row[column.index()] = Value::Null;
                    }
                }
            }
        }
        let row = row?;
        // With room for `_from` and `_to`.
        let mut version = Row::with_capacity(row.len() + 2);
        version.extend_from_slice(&row);
        Some(version)
    }
}
