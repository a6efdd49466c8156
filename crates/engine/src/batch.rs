//! Blocks that commit together, and their folding into at most one change per row.

use std::collections::BTreeMap;

use rowcast_table::{
    Change, ColumnId, Key, Row, TableId, TableInfo, TableSchema, TableUpdate, Value,
};

use crate::{Checkpoint, Revision, Tally, order};

/// Whole blocks that go into one transaction.
#[derive(Debug)]
#[non_exhaustive]
pub struct Batch<'a> {
    /// The tables that the updates refer to.
    pub schema: &'a TableSchema,
    /// The blocks, oldest first. They are kept apart for sinks that record every version.
    pub blocks: Vec<BlockUpdates>,
    /// Where the stream stands after the last of them.
    pub checkpoint: &'a Checkpoint,
    /// The entries that the state then has, if the blocks kept count or wrote to a new store.
    pub stores: Option<&'a Tally>,
    /// Corrections of the past, to be made before the blocks are applied.
    pub revisions: Vec<Revision>,
    /// See [`Feed::backdate`](crate::Feed::backdate).
    pub is_backdated: bool,
}

/// The updates of one block, in order.
#[derive(Debug)]
#[non_exhaustive]
pub struct BlockUpdates {
    /// The block's height, if the source has heights.
    pub height: Option<u64>,
    /// Its updates.
    pub updates: Vec<TableUpdate>,
}

/// The net effect of a batch on one table. Apply `deleted_prefixes` first; the other lists are
/// in key order, and no row is in two of them.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct TableChanges {
    /// The table.
    pub table: TableId,
    /// Every row whose key starts with one of these goes.
    pub deleted_prefixes: Vec<Key>,
    /// These rows go.
    pub deleted: Vec<Key>,
    /// These rows are inserted or replaced.
    pub replaced: Vec<Row>,
    /// These rows change in some columns, or are inserted with only those.
    pub patched: Vec<Patch>,
}

/// Patches that set the same columns.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct Patch {
    /// The columns outside the key that change.
    pub columns: Vec<ColumnId>,
    /// For each row, its key and then a value for each of `columns`.
    pub rows: Vec<Row>,
}

impl Batch<'_> {
    /// Folds the blocks, so that writes that a later one supersedes vanish.
    pub fn fold(self) -> Vec<TableChanges> {
        let mut counts = vec![0; self.schema.tables().len()];
        for update in self.blocks.iter().flat_map(|block| &block.updates) {
            counts[update.table.index()] += 1;
        }
        let mut tables: BTreeMap<TableId, Vec<Change>> = BTreeMap::new();
        for TableUpdate { table, change } in self.blocks.into_iter().flat_map(|block| block.updates)
        {
            tables
                .entry(table)
                .or_insert_with(|| Vec::with_capacity(counts[table.index()]))
                .push(change);
        }
        tables.into_iter().map(|(id, changes)| fold(id, &self.schema[id], changes)).collect()
    }
}

/// The net effect on one row.
enum Pending {
    Deleted(Key),
    Whole(Row),
    Partial(Key, BTreeMap<ColumnId, Value>),
}

impl Pending {
    fn after(before: Option<Pending>, change: Change, table: &TableInfo) -> Pending {
        let (key, set, cleared) = match change {
            Change::Replace(row) => return Pending::Whole(row),
            Change::Delete(key) | Change::DeletePrefix(key) => return Pending::Deleted(key),
            Change::Patch { key, set, cleared } => (key, set, cleared),
        };
        let cells = set.into_iter().chain(cleared.into_iter().map(|id| (id, Value::Null)));
        match before {
            None => Pending::Partial(key, cells.collect()),
            Some(Pending::Partial(_, earlier)) => {
                Pending::Partial(key, earlier.into_iter().chain(cells).collect())
            }
            Some(Pending::Whole(mut row) | Pending::Deleted(Key(mut row))) => {
                row.resize(table.columns().len(), Value::Null);
                for (column, value) in cells {
                    row[column.index()] = value;
                }
                Pending::Whole(row)
            }
        }
    }
}

/// The positions of the writes that no deletion by prefix undoes, in order of their keys. Each comes
/// with whether it is the last of its key.
fn surviving(table: &TableInfo, changes: &[Change]) -> Vec<(usize, bool)> {
    let keys: Vec<&[Value]> = changes.iter().map(|change| order::key_of(table, change)).collect();
    let (prefixes, mut writes): (Vec<usize>, Vec<usize>) = order::ascending(&keys)
        .into_iter()
        .partition(|position| matches!(changes[*position], Change::DeletePrefix(_)));
    let prefixes: Vec<(&[Value], usize)> = prefixes.into_iter().map(|at| (keys[at], at)).collect();
    if !prefixes.is_empty() {
        writes.retain(|at| order::covering(&prefixes, |it| it.0, keys[*at]).all(|it| it.1 < *at));
    }
    let is_last = writes.windows(2).map(|pair| keys[pair[0]] != keys[pair[1]]).chain([true]);
    writes.iter().copied().zip(is_last).collect()
}

fn fold(id: TableId, table: &TableInfo, changes: Vec<Change>) -> TableChanges {
    let order = surviving(table, &changes);
    let mut changes: Vec<Option<Change>> = changes.into_iter().map(Some).collect();
    let (mut deleted, mut replaced, mut pending) = (Vec::new(), Vec::new(), None);
    let mut patched: BTreeMap<Vec<ColumnId>, Vec<Row>> = BTreeMap::new();
    for (position, is_last) in order {
        let Some(change) = changes[position].take() else { continue };
        match Pending::after(pending.take(), change, table) {
            so_far if !is_last => pending = Some(so_far),
            Pending::Deleted(key) => deleted.push(key),
            Pending::Whole(row) => replaced.push(row),
            Pending::Partial(Key(mut row), values) => {
                let rows = patched.entry(values.keys().copied().collect()).or_default();
                row.extend(values.into_values());
                rows.push(row);
            }
        }
    }
    let prefix =
        |change| if let Change::DeletePrefix(prefix) = change { Some(prefix) } else { None };
    let deleted_prefixes = changes.into_iter().flatten().filter_map(prefix).collect();
    let patched = patched.into_iter().map(|(columns, rows)| Patch { columns, rows }).collect();
    TableChanges { table: id, deleted_prefixes, deleted, replaced, patched }
}
