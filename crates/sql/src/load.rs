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
use crate::history::{self, Head};
use crate::transaction::Transaction;
use crate::unread::{self, Reasons};
use crate::{Error, Result, catalog, guesses, hook, tables, views};

/// What a writer remembers of its commits.
#[derive(Default)]
pub(crate) struct Committed {
    /// Where the streams that it has claimed stand.
    pub(crate) heights: BTreeMap<String, u64>,
    /// The guesses that it has dropped for good.
    pub(crate) dropped: Vec<String>,
}

pub(crate) struct Load<'a> {
    transaction: Transaction<'a>,
    stream: &'a str,
    schema: &'a TableSchema,
    /// The tables that were there before.
    known: BTreeMap<String, KnownTable>,
    /// Those of them that were hidden as unread.
    restored: Reasons,
    /// For each table, the name that takes its rows: its own, or that of its scratch copy.
    targets: Vec<String>,
    /// The guesses that it drops for good.
    dropped: Vec<String>,
    committed: &'a mut Committed,
    /// The SQL to run after a schema change.
    hook: Option<&'a str>,
}

/// Readies a scratch copy of `table` that has all its rows for being joined.
pub(crate) fn index_scratch(db: &mut dyn Backend, name: &str, table: &TableInfo) -> Result<()> {
    let Some(add_key) = db.add_key(name, table) else { return Ok(()) };
    db.execute(&format!("{add_key} ANALYZE {}", db.relation(name)))
}

/// Appends each row to its table's element of `targets`.
pub(crate) fn append(
    db: &mut dyn Backend,
    schema: &TableSchema,
    mut rows: Vec<(TableId, Row)>,
    targets: &[String],
) -> Result<()> {
    rows.sort_by_key(|(table, _)| *table);
    let (ids, rows): (Vec<TableId>, Vec<Row>) = rows.into_iter().unzip();
    let mut start = 0;
    for run in ids.chunk_by(|a, b| a == b) {
        let relation = db.relation(&targets[run[0].index()]);
        db.append(&relation, &schema[run[0]], &rows[start..start + run.len()])?;
        start += run.len();
    }
    Ok(())
}

impl<'a> Load<'a> {
    pub(crate) fn begin(
        transaction: Transaction<'a>,
        stream: &'a str,
        schema: &'a TableSchema,
        committed: &'a mut Committed,
        hook: Option<&'a str>,
    ) -> Result<Load<'a>> {
        let db = &mut *transaction.db;
        catalog::migrate(db)?;
        let dropped = guesses::prepare(db, stream, schema, false)?;
        unread::newer::prepare(db, schema)?;
        let restored = unread::restore(db, schema, &|_| true)?;
        let known = catalog::tables(db)?;
        tables::check_owners(db, stream, schema, &known)?;
        for lost in catalog::lost_tables(db, stream)? {
            catalog::forget_table(db, &lost)?;
        }

        let mut targets = Vec::new();
        for (position, table) in schema.tables().iter().enumerate() {
            let known = known.get(table.name());
            tables::prepare(db, stream, table, known)?;
            let mut target = table.name().to_owned();
            if known.is_some() && table.retention() != Retention::Everything {
                target = format!("_rowcast_load_{position}");
                db.execute(&db.create_table(&target, table, Lifetime::Scratch))?;
            }
            targets.push(target);
        }
        Ok(Load { transaction, stream, schema, known, restored, targets, dropped, committed, hook })
    }

    /// Returns, for each table, its history if it keeps one.
    fn record_history(&mut self, height: u64, end: &LoadEnd) -> Result<Vec<Option<TableInfo>>> {
        let (db, stream, schema) = (&mut *self.transaction.db, self.stream, self.schema);
        let was_unread = |name: &str| self.restored.contains_key(name).then_some(height);
        unread::begin_histories(db, schema, was_unread)?;
        let is_backdated = end.is_backdated;
        let head = Head { stream, schema, stored: None, first: Some(height), is_backdated };
        let histories = history::prepare(db, &head, &self.known)?;
        for (table, kept) in schema.tables().iter().zip(&histories) {
            let Some(kept) = kept else { continue };
            if end.past.restarted.iter().any(|name| name == table.name()) {
                history::restart(db, table, kept, height)?;
            }
            history::reconcile(db, table, kept, height, &tables::scope(table, &end.raw_stores))?;
        }
        db.expose_histories(schema, &histories)?;
        let first_unseen = self.committed.heights.get(stream).map(|stored| stored + 1);
        let first_missing = first_unseen.into_iter().chain(end.past.wrong_since).min();
        history::note_hole(db, stream, first_missing.unwrap_or(height), height)?;
        Ok(histories)
    }
}

impl Loader for Load<'_> {
    type Error = Error;

    fn write(&mut self, rows: Vec<(TableId, Row)>) -> Result<()> {
        append(self.transaction.db, self.schema, rows, &self.targets)
    }

    fn commit(mut self: Box<Self>, end: &LoadEnd) -> Result<()> {
        let Load { stream, schema, .. } = *self;
        let db = &mut *self.transaction.db;
        db.end_appends()?;
        for (table, target) in schema.tables().iter().zip(&self.targets) {
            if target != table.name() {
                reconcile(db, table, target, end)?;
            }
            if tables::finish(db, table, !self.known.contains_key(table.name()))? {
                db.execute(&format!("ANALYZE {}", db.relation(table.name())))?;
            }
        }
        for (table, row) in end.past.added.iter().map(|(table, row)| (&schema[*table], row)) {
            // A row that is there already came with its block, and is more complete.
            let (relation, columns) = (db.relation(table.name()), names(table.columns()));
            let row = db.tuple(row, table.columns());
            let insert = format!("INSERT INTO {relation} ({columns}) VALUES {row}");
            db.execute(&format!("{insert} ON CONFLICT DO NOTHING"))?;
        }
        views::prepare(db, schema)?;
        let (checkpoint, stores) = (&end.state.checkpoint, &end.state.stores);
        let mut histories = match checkpoint.height {
            Some(height) => self.record_history(height, end)?,
            None => Vec::new(),
        };
        let db = &mut *self.transaction.db;
        catalog::save_stream(db, stream, checkpoint, Some(stores))?;
        let evidence = unread::evidence(db, stream, schema, &Reasons::new())?;
        let unread = evidence.unread(schema);
        unread::hide(db, schema, &unread, &self.restored)?;
        for (table, history) in schema.tables().iter().zip(&mut histories) {
            history.take_if(|_| unread.contains_key(table.name()));
        }
        views::reach_hidden(db, schema, &histories)?;
        self.transaction.commit()?;
        self.committed.dropped.append(&mut self.dropped);
        self.committed.heights.extend(checkpoint.height.map(|height| (stream.to_owned(), height)));
        self.hook.map_or(Ok(()), |sql| hook::run_if_due(self.transaction.db, sql))
    }
}

/// Makes `table` equal to its `scratch` copy, and drops that.
fn reconcile(db: &mut dyn Backend, table: &TableInfo, scratch: &str, end: &LoadEnd) -> Result<()> {
    index_scratch(db, scratch, table)?;
    let (old, new) = (db.relation(table.name()), db.relation(scratch));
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
    db.execute(&sql)
}
