//! What a batch of blocks does that bears on which tables were read.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_engine::{Batch, Evidence, RAW_TABLE};
use rowcast_table::{Change, Key, TableSchema, Text, Value};

use super::{Reasons, filled, has_unknown_keys};
use crate::Result;
use crate::backend::Backend;
use crate::dialect::literal;

pub(crate) struct Writes<'a> {
    schema: &'a TableSchema,
    /// For each table that gets a row, the first height with one. A revision has none.
    first_rows: Vec<Option<Option<u64>>>,
    /// The same for its entries that fail to decode, by the table's name.
    first_failures: BTreeMap<String, Option<u64>>,
    /// The stores whose raw entries change.
    raw_stores: BTreeSet<String>,
    evidence: Evidence,
}

impl<'a> Writes<'a> {
    pub(crate) fn of(batch: &Batch<'a>) -> Writes<'a> {
        let (schema, raw_table) = (batch.schema, batch.schema.find(RAW_TABLE));
        let (first_failures, raw_stores, evidence) = Default::default();
        let first_rows = vec![None; schema.tables().len()];
        let mut writes = Writes { schema, first_rows, first_failures, raw_stores, evidence };
        for store in batch.stores.into_iter().flat_map(BTreeMap::keys) {
            writes.evidence.note_store(store);
        }
        for block in &batch.blocks {
            for update in &block.updates {
                match &update.change {
                    Change::Replace(row) | Change::Delete(Key(row))
                        if Some(update.table) == raw_table =>
                    {
                        writes.note_raw(row, block.height);
                    }
                    Change::Replace(_) | Change::Patch { .. } => {
                        writes.first_rows[update.table.index()].get_or_insert(block.height);
                    }
                    Change::Delete(_) | Change::DeletePrefix(_) => {}
                }
            }
        }
        for (table, _) in batch.revisions.iter().flat_map(|revision| &revision.rows) {
            writes.first_rows[table.index()].get_or_insert(None);
        }
        writes
    }

    /// Records a row of the raw table, or the key of one that is deleted.
    fn note_raw(&mut self, row: &[Value], height: Option<u64>) {
        let Some(Value::Text(store)) = row.first() else { return };
        if !self.raw_stores.contains(store.as_str()) {
            self.raw_stores.insert(store.to_string());
        }
        if let Some(Value::Text(reason)) = row.get(3) {
            self.evidence.note_raw(store.as_str(), reason.as_str());
            if let Some((table, _)) = Evidence::failure(reason.as_str()) {
                self.first_failures.entry(table.to_owned()).or_insert(height);
            }
        }
    }

    pub(crate) fn fills(&self, table: &str) -> bool {
        self.schema.find(table).is_some_and(|table| self.first_rows[table.index()].is_some())
    }

    pub(crate) fn first_row(&self, table: &str) -> Option<u64> {
        self.first_rows[self.schema.find(table)?.index()]?
    }

    /// Whether an entry of `table` fails to decode at a height before that of its first row.
    pub(crate) fn fails_first(&self, table: &str) -> bool {
        self.first_failures.get(table).is_some_and(|failure| *failure < self.first_row(table))
    }

    /// Whether, now that they are applied, other tables than the `hidden` ones may be unread. It costs
    /// little where they are the same. `evidence` is from before, and is added to.
    pub(crate) fn may_change(
        &self,
        db: &mut dyn Backend,
        hidden: &Reasons,
        evidence: &mut Evidence,
    ) -> Result<bool> {
        let failing = self.first_failures.keys().map(String::as_str);
        let failing: Vec<&str> = failing
            .filter(|table| self.schema.find(table).is_some() && !hidden.contains_key(*table))
            .collect();
        if filled(db, &failing)?.len() < failing.len() {
            return Ok(true);
        }
        for table in hidden.keys().filter_map(|name| self.schema.find(name)) {
            let (name, origin) = (self.schema[table].name(), self.schema.origin(table));
            if let (Some(store), None) = (&origin.store, &origin.if_empty)
                && self.raw_stores.contains(store)
            {
                let mut sources = origin.derived_from.iter().map(String::as_str).chain([name]);
                let has_cause = match sources.find(|source| evidence.has_failure(source)) {
                    Some(source) => has_raw_entry(db, store, &format!("{source}: "))?,
                    None if origin.newer.is_some() => {
                        let raw = db.relation(RAW_TABLE);
                        has_unknown_keys(db, &raw, store)?
                    }
                    None => has_raw_entry(db, store, "")?,
                };
                if !has_cause {
                    return Ok(true);
                }
            }
        }
        Ok(evidence.absorb(&self.evidence) && evidence.unread(self.schema).keys().ne(hidden.keys()))
    }
}

/// Whether `store` has a raw entry whose reason has this start.
fn has_raw_entry(db: &mut dyn Backend, store: &str, start: &str) -> Result<bool> {
    let (raw, store) = (db.relation(RAW_TABLE), literal(Text::from(store).as_str()));
    let begins = format!("substr(reason, 1, {}) = {}", start.len(), literal(start));
    let sql = format!("SELECT 1 FROM {raw} WHERE store = {store} AND {begins} LIMIT 1");
    Ok(!db.select(&sql)?.is_empty())
}
