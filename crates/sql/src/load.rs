//! Loading a whole state in one transaction.
//!
//! A new table takes its rows directly. A table that users can already see is reconciled with a
//! scratch copy, so that only rows that differ are written and what users built on it survives.

use std::collections::BTreeMap;

use rowcast_engine::{LoadEnd, Loader};
use rowcast_table::{Retention, Row, TableId, TableInfo, TableSchema};

use crate::backend::Backend;
use crate::catalog::KnownTable;
use crate::dialect::{Lifetime, differs, join, names, same_key};
use crate::history::{self, Start};
use crate::transaction::Transaction;
use crate::unread::{self, Reasons};
use crate::{Error, Result, catalog, hook, tables, views};

pub(crate) struct Load<'a> {
    db: Transaction<'a>,
    stream: &'a str,
    schema: &'a TableSchema,
    /// The tables that were there before.
    known: BTreeMap<String, KnownTable>,
    /// Those of them that were hidden as unread.
    restored: Reasons,
    /// For each table, the name of its scratch copy, if it has one.
    scratch: Vec<Option<String>>,
    heights: &'a mut BTreeMap<String, u64>,
    after_schema_change: Option<&'a str>,
}

/// Readies a scratch copy of `table` that has all its rows for being joined.
pub(crate) fn index_scratch(db: &mut dyn Backend, name: &str, table: &TableInfo) -> Result<()> {
    let Some(add_key) = db.add_key(name, table) else { return Ok(()) };
    db.execute(&format!("{add_key} ANALYZE {}", db.relation(name)))
}

/// Appends each row to the table that `name` gives for its own.
pub(crate) fn append<'a>(
    db: &mut dyn Backend,
    schema: &TableSchema,
    mut rows: Vec<(TableId, Row)>,
    name: impl Fn(TableId) -> &'a str,
) -> Result<()> {
    rows.sort_by_key(|(table, _)| *table);
    let (ids, rows): (Vec<TableId>, Vec<Row>) = rows.into_iter().unzip();
    let mut start = 0;
    for run in ids.chunk_by(|a, b| a == b) {
        let relation = db.relation(name(run[0]));
        db.append(&relation, &schema[run[0]], &rows[start..start + run.len()])?;
        start += run.len();
    }
    Ok(())
}

impl<'a> Load<'a> {
    pub(crate) fn begin(
        mut db: Transaction<'a>,
        stream: &'a str,
        schema: &'a TableSchema,
        heights: &'a mut BTreeMap<String, u64>,
        after_schema_change: Option<&'a str>,
    ) -> Result<Load<'a>> {
        catalog::migrate(&mut *db)?;
        let restored = unread::restore(&mut *db, schema, &|_| true)?;
        let known = catalog::tables(&mut *db)?;
        tables::check_owners(&*db, stream, schema, &known)?;
        for lost in catalog::lost_tables(&mut *db, stream)? {
            catalog::forget_table(&mut *db, &lost)?;
        }

        let mut scratch = Vec::new();
        for (position, table) in schema.tables().iter().enumerate() {
            let known = known.get(table.name());
            tables::prepare(&mut *db, stream, table, known)?;
            let is_reconciled = known.is_some() && table.retention() != Retention::Everything;
            let name = is_reconciled.then(|| format!("_rowcast_load_{position}"));
            if let Some(name) = &name {
                let create = db.create_table(name, table, Lifetime::Scratch);
                db.execute(&create)?;
            }
            scratch.push(name);
        }
        Ok(Load { db, stream, schema, known, restored, scratch, heights, after_schema_change })
    }

    fn record_history(&mut self, height: u64, end: &LoadEnd) -> Result<()> {
        let (db, stream) = (&mut *self.db, self.stream);
        let was_unread = |name: &str| self.restored.contains_key(name).then_some(height);
        unread::begin_histories(db, self.schema, was_unread)?;
        let is_backdated = end.is_backdated;
        let start = Start { stream, known: &self.known, stored: None, height, is_backdated };
        let histories = history::prepare(db, self.schema, &start)?;
        for (table, kept) in self.schema.tables().iter().zip(&histories) {
            let Some(kept) = kept else { continue };
            if end.past.restarted.iter().any(|name| name == table.name()) {
                history::restart(db, table, kept, height)?;
            }
            history::reconcile(db, table, kept, height, &tables::scope(table, &end.raw_stores))?;
        }
        db.expose_histories(self.schema, &histories)?;
        let first_unseen = self.heights.get(stream).map(|stored| stored + 1);
        let first_missing = first_unseen.into_iter().chain(end.past.wrong_since).min();
        history::note_hole(db, stream, first_missing.unwrap_or(height), height)
    }

    fn reconcile(&mut self, table: &TableInfo, scratch: &str, end: &LoadEnd) -> Result<()> {
        index_scratch(&mut *self.db, scratch, table)?;
        let (old, new) = (self.db.relation(table.name()), self.db.relation(scratch));
        let (same_key, in_scope) = (same_key(table), tables::scope(table, &end.raw_stores));
        let mut sql = format!(
            "DELETE FROM {old} AS o WHERE {in_scope} AND NOT EXISTS (SELECT 1 FROM {new} AS n WHERE {same_key});"
        );
        if !table.value_columns().is_empty() {
            let set = join(table.value_columns(), ", ", |name| format!("{name} = n.{name}"));
            let changed = format!("{same_key} AND ({})", differs(table));
            sql += &format!("UPDATE {old} AS o SET {set} FROM {new} AS n WHERE {changed};");
        }
        let columns = names(table.columns());
        sql += &format!(
            "INSERT INTO {old} ({columns}) SELECT {columns} FROM {new} AS n WHERE NOT EXISTS (SELECT 1 FROM {old} AS o WHERE {same_key});
             DROP TABLE {new};"
        );
        self.db.execute(&sql)
    }
}

impl Loader for Load<'_> {
    type Error = Error;

    fn write(&mut self, rows: Vec<(TableId, Row)>) -> Result<()> {
        let name = |table: TableId| {
            self.scratch[table.index()].as_deref().unwrap_or(self.schema[table].name())
        };
        append(&mut *self.db, self.schema, rows, name)
    }

    fn commit(mut self: Box<Self>, end: &LoadEnd) -> Result<()> {
        self.db.end_appends()?;
        for (table, scratch) in self.schema.tables().iter().zip(std::mem::take(&mut self.scratch)) {
            if let Some(scratch) = &scratch {
                self.reconcile(table, scratch, end)?;
            }
            if tables::finish(&mut *self.db, table, !self.known.contains_key(table.name()))? {
                let analyze = format!("ANALYZE {}", self.db.relation(table.name()));
                self.db.execute(&analyze)?;
            }
        }
        for (table, row) in end.past.added.iter().map(|(table, row)| (&self.schema[*table], row)) {
            // A row that is there already came with its block, and is more complete.
            let (relation, columns) = (self.db.relation(table.name()), names(table.columns()));
            let row = self.db.tuple(row, table.columns());
            let insert = format!("INSERT INTO {relation} ({columns}) VALUES {row}");
            self.db.execute(&format!("{insert} ON CONFLICT DO NOTHING"))?;
        }
        views::prepare(&mut *self.db, self.schema)?;
        let (checkpoint, stores) = (&end.state.checkpoint, &end.state.stores);
        if let Some(height) = checkpoint.height {
            self.record_history(height, end)?;
        }
        catalog::save_stream(&mut *self.db, self.stream, checkpoint, Some(stores))?;
        let evidence = unread::evidence(&mut *self.db, self.stream, self.schema, &Reasons::new())?;
        unread::hide(&mut *self.db, self.schema, &evidence.unread(self.schema), &self.restored)?;
        self.db.commit()?;
        self.heights.extend(checkpoint.height.map(|height| (self.stream.to_owned(), height)));
        self.after_schema_change.map_or(Ok(()), |sql| hook::run_if_due(&mut *self.db, sql))
    }
}
