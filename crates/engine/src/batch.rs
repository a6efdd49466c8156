//! Blocks that commit together, and their folding into at most one change per row.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use rowcast_table::{
    Change, ColumnId, Key, Row, TableId, TableInfo, TableSchema, TableUpdate, Value,
};

use crate::{Checkpoint, RAW_TABLE, Revision, Tally};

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
    /// Each decoded write also deletes its key from the raw table, where it rarely is. This drops those
    /// deletions for the stores that have no raw rows. `have_some` picks, among stores, those that do.
    ///
    /// # Errors
    /// If `have_some` fails.
    pub fn spare_raw_table<E>(
        &mut self,
        have_some: impl FnOnce(BTreeSet<&str>) -> Result<Vec<String>, E>,
    ) -> Result<(), E> {
        let raw = self.schema.find(RAW_TABLE);
        let (mut deleted_from, mut written_to) = (BTreeSet::new(), BTreeSet::new());
        for update in self
            .blocks
            .iter()
            .flat_map(|block| &block.updates)
            .filter(|update| Some(update.table) == raw)
        {
            match &update.change {
                Change::Delete(Key(key)) => deleted_from.extend(store_of(key)),
                Change::Replace(row) | Change::Patch { key: Key(row), .. } => {
                    written_to.extend(store_of(row))
                }
                Change::DeletePrefix(_) => {}
            }
        }
        let doubtful = &deleted_from - &written_to;
        if doubtful.is_empty() {
            return Ok(());
        }
        let mut empty: BTreeSet<String> =
            doubtful.iter().map(|store| (*store).to_owned()).collect();
        have_some(doubtful)?.iter().for_each(|store| _ = empty.remove(store));
        let is_needless = |update: &TableUpdate| {
            Some(update.table) == raw
                && matches!(&update.change, Change::Delete(Key(key)) if store_of(key).is_some_and(|store| empty.contains(store)))
        };
        self.blocks
            .iter_mut()
            .for_each(|block| block.updates.retain(|update| !is_needless(update)));
        Ok(())
    }

    /// Folds the blocks, so that writes that a later one supersedes vanish.
    pub fn fold(self) -> Vec<TableChanges> {
        let mut tables: BTreeMap<TableId, Fold> = BTreeMap::new();
        for TableUpdate { table, change } in self.blocks.into_iter().flat_map(|block| block.updates)
        {
            tables.entry(table).or_default().apply(&self.schema[table], change);
        }
        tables.into_iter().map(|(table, fold)| fold.finish(table)).collect()
    }
}

fn store_of(raw_key: &[Value]) -> Option<&str> {
    match raw_key.first()? {
        Value::Text(store) => Some(store.as_str()),
        _ => None,
    }
}

#[derive(Default)]
struct Fold {
    deleted_prefixes: Vec<Key>,
    rows: BTreeMap<Key, Pending>,
}

enum Pending {
    Deleted,
    /// The columns after the key.
    Whole(Vec<Value>),
    Partial(BTreeMap<ColumnId, Value>),
}

impl Fold {
    fn apply(&mut self, table: &TableInfo, change: Change) {
        let key_len = table.key_columns().len();
        match change {
            Change::Replace(mut row) => {
                let values = row.split_off(key_len);
                self.rows.insert(Key(row), Pending::Whole(values));
            }
            Change::Delete(key) => drop(self.rows.insert(key, Pending::Deleted)),
            Change::DeletePrefix(prefix) => {
                let from = self.rows.range(&prefix..).map(|(key, _)| key);
                let covered: Vec<Key> =
                    from.take_while(|key| key.0.starts_with(&prefix.0)).cloned().collect();
                covered.iter().for_each(|key| drop(self.rows.remove(key)));
                self.deleted_prefixes.push(prefix);
            }
            Change::Patch { key, set, cleared } => {
                let pending = match self.rows.entry(key) {
                    Entry::Vacant(slot) => slot.insert(Pending::Partial(BTreeMap::new())),
                    Entry::Occupied(slot) => slot.into_mut(),
                };
                if matches!(pending, Pending::Deleted) {
                    *pending = Pending::Whole(vec![Value::Null; table.value_columns().len()]);
                }
                for (column, value) in
                    set.into_iter().chain(cleared.into_iter().map(|id| (id, Value::Null)))
                {
                    match pending {
                        Pending::Whole(values) => values[column.index() - key_len] = value,
                        Pending::Partial(values) => drop(values.insert(column, value)),
                        Pending::Deleted => {}
                    }
                }
            }
        }
    }

    fn finish(self, table: TableId) -> TableChanges {
        let (mut deleted, mut replaced) = (Vec::new(), Vec::new());
        let mut patched: BTreeMap<Vec<ColumnId>, Vec<Row>> = BTreeMap::new();
        for (Key(mut row), pending) in self.rows {
            match pending {
                Pending::Deleted => deleted.push(Key(row)),
                Pending::Whole(values) => {
                    row.extend(values);
                    replaced.push(row);
                }
                Pending::Partial(values) => {
                    let rows = patched.entry(values.keys().copied().collect()).or_default();
                    row.extend(values.into_values());
                    rows.push(row);
                }
            }
        }
        let patched = patched.into_iter().map(|(columns, rows)| Patch { columns, rows }).collect();
        TableChanges { table, deleted_prefixes: self.deleted_prefixes, deleted, replaced, patched }
    }
}
