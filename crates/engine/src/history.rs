//! From blocks of changes to the versions of rows. The result does not depend on how the blocks are
//! divided into batches.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_table::{Change, Key, Row, SchemaError, TableId, TableInfo, TableSchema, Value};

use crate::Batch;

/// The tables that keep their history.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum History {
    /// All of them, the raw table too.
    All,
    /// Those of these names.
    Of(Vec<String>),
}

impl History {
    pub(crate) fn apply(&self, schema: &mut TableSchema) -> Result<(), SchemaError> {
        let find = |table: &String| {
            schema.find(table.trim()).ok_or_else(|| SchemaError::NoSuchTable {
                table: table.clone(),
                known: schema.tables().iter().map(|table| table.name().to_owned()).collect(),
            })
        };
        let tables: Vec<TableId> = match self {
            History::All => schema.iter().map(|(id, _)| id).collect(),
            History::Of(names) => names.iter().map(find).collect::<Result<_, _>>()?,
        };
        tables.into_iter().for_each(|table| schema.keep_history(table));
        Ok(())
    }
}

/// A row as it was for the heights `from <= h < to`.
#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    /// The row.
    pub row: Row,
    /// The height that made it so.
    pub from: u64,
    /// The height that changed it, unless it is current.
    pub to: Option<u64>,
}

impl Version {
    /// Reads a row of [`TableInfo::history`] of `table`.
    pub fn from_history(table: &TableInfo, mut row: Row) -> Option<Version> {
        let height = |value: Value| match value {
            Value::Int(height) => u64::try_from(height).ok(),
            _ => None,
        };
        let (to, key_length) = (height(row.pop()?), table.key_columns().len());
        let from = height((key_length < row.len()).then(|| row.remove(key_length))?)?;
        Some(Version { row, from, to })
    }

    /// As a row of [`TableInfo::history`] of `table`.
    pub fn into_history(self, table: &TableInfo) -> Row {
        let Version { mut row, from, to } = self;
        row.insert(table.key_columns().len(), from.cast_signed().into());
        row.push(to.map(u64::cast_signed).into());
        row
    }
}

/// Rows that held for the heights `from <= h < to`, as decoding again has shown.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Revision {
    /// They join, or replace their versions in, the history of those tables that keep one.
    pub rows: Vec<(TableId, Row)>,
    /// The first height.
    pub from: u64,
    /// The height after the last, unless they are current.
    pub to: Option<u64>,
    /// The key of the raw entry whose version they stand for. That goes, if all of them are kept.
    pub raw_key: Option<Key>,
}

impl Revision {
    /// What `version` has turned out to be.
    pub fn of(version: &Version, rows: Vec<(TableId, Row)>) -> Revision {
        Revision { rows, from: version.from, to: version.to, raw_key: None }
    }

    pub(crate) fn size(&self) -> usize {
        let values = self.rows.iter().flat_map(|(_, row)| row);
        size_of::<Revision>() + values.map(|value| size_of::<Value>() + value.size()).sum::<usize>()
    }
}

/// A batch's changes to one table, by height.
#[derive(Debug)]
pub struct Timeline<'a> {
    table: &'a TableInfo,
    changes: Vec<(u64, &'a Change)>,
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
        for (height, block) in self.blocks.iter().filter_map(|block| Some((block.height?, block))) {
            for update in block.updates.iter().filter(|update| keeps_history(update.table)) {
                let new = || Timeline { table: &self.schema[update.table], changes: Vec::new() };
                timelines
                    .entry(update.table)
                    .or_insert_with(new)
                    .changes
                    .push((height, &update.change));
            }
        }
        timelines
    }
}

struct Current {
    row: Row,
    from: u64,
    is_stored: bool,
}

impl Timeline<'_> {
    /// The keys, and the starts of keys, whose current versions [`Timeline::resolve`] needs.
    pub fn keys(&self) -> BTreeSet<Key> {
        let key = |change: &Change| match change {
            Change::Replace(row) => self.key_of(row),
            Change::Patch { key, .. } | Change::Delete(key) | Change::DeletePrefix(key) => {
                key.clone()
            }
        };
        self.changes.iter().map(|(_, change)| key(change)).collect()
    }

    /// A block that leaves a row as it was makes no version.
    pub fn resolve(&self, stored: Vec<Version>) -> HistoryChanges {
        let mut current: BTreeMap<Key, Current> = stored
            .into_iter()
            .map(|Version { row, from, .. }| {
                (self.key_of(&row), Current { row, from, is_stored: true })
            })
            .collect();
        let mut result = HistoryChanges::default();
        for block in self.changes.chunk_by(|a, b| a.0 == b.0) {
            let height = block[0].0;
            for (key, row) in self.outcome(block, &current) {
                let is_same = |old: &Current| {
                    row.as_ref()
                        .is_some_and(|row| row.iter().zip(&old.row).all(|(a, b)| a.is_stored_as(b)))
                };
                if current.get(&key).is_some_and(is_same) {
                    continue;
                }
                if let Some((key, old)) = current.remove_entry(&key) {
                    self.end(key, old, height, &mut result);
                }
                current
                    .extend(row.map(|row| (key, Current { row, from: height, is_stored: false })));
            }
        }
        for Current { row, from, .. } in current.into_values().filter(|version| !version.is_stored)
        {
            result.added.push(Version { row, from, to: None }.into_history(self.table));
        }
        result
    }

    fn end(&self, Key(mut key): Key, old: Current, height: u64, result: &mut HistoryChanges) {
        let Current { row, from, is_stored } = old;
        key.push(from.cast_signed().into());
        match (is_stored, from < height) {
            (true, true) => result.ended.push([key, vec![height.cast_signed().into()]].concat()),
            (true, false) => result.retracted.push(key),
            (false, _) => {
                result.added.push(Version { row, from, to: Some(height) }.into_history(self.table))
            }
        }
    }

    /// The whole rows that one block leaves under the keys that it touches.
    fn outcome(
        &self,
        block: &[(u64, &Change)],
        current: &BTreeMap<Key, Current>,
    ) -> BTreeMap<Key, Option<Row>> {
        let mut rows: BTreeMap<Key, Option<Row>> = BTreeMap::new();
        for (_, change) in block {
            match change {
                Change::Replace(row) => drop(rows.insert(self.key_of(row), Some(row.clone()))),
                Change::Delete(key) => drop(rows.insert(key.clone(), None)),
                Change::DeletePrefix(prefix) => {
                    let covered = [under(prefix, current), under(prefix, &rows)].concat();
                    rows.extend(covered.into_iter().map(|key| (key, None)));
                }
                Change::Patch { key, set, cleared } => {
                    let row = rows
                        .entry(key.clone())
                        .or_insert_with(|| Some(current.get(key)?.row.clone()));
                    let nulls = vec![Value::Null; self.table.value_columns().len()];
                    let row = row.get_or_insert_with(|| [key.0.clone(), nulls].concat());
                    set.iter().for_each(|(column, value)| row[column.index()] = value.clone());
                    cleared.iter().for_each(|column| row[column.index()] = Value::Null);
                }
            }
        }
        rows
    }

    fn key_of(&self, row: &Row) -> Key {
        Key(row[..self.table.key_columns().len()].to_vec())
    }
}

fn under<T>(prefix: &Key, rows: &BTreeMap<Key, T>) -> Vec<Key> {
    let from = rows.range(prefix..).map(|(key, _)| key);
    from.take_while(|key| key.0.starts_with(&prefix.0)).cloned().collect()
}
