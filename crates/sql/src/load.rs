//! Loading a whole state in one transaction.
//!
//! A new table takes its rows directly. A table that users can already see is reconciled with a
//! scratch copy, so that only rows that differ are written and what users built on it survives.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_engine::{LoadEnd, Loader, RAW_TABLE};
use rowcast_table::{Keeps, Row, TableId, TableInfo, TableSchema, Text};

use crate::backend::Backend;
use crate::catalog::KnownTable;
use crate::dialect::{join, literal, names};
use crate::history::{self, Start};
use crate::transaction::Transaction;
use crate::unread::{self, Reasons};
use crate::{Error, catalog, hook, select, tables, views};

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

/// Whether a row of `table`, called `o`, belongs to a state that has `stores`.
pub(crate) fn scope(table: &TableInfo, stores: &BTreeSet<String>) -> String {
    let names = stores.iter().map(|store| literal(Text::from(store.as_str()).as_str()));
    match table.name() {
        RAW_TABLE if stores.is_empty() => "FALSE".to_owned(),
        RAW_TABLE => format!("o.store IN ({})", names.collect::<Vec<_>>().join(", ")),
        _ => "TRUE".to_owned(),
    }
}

/// Appends each row to the table that `name` gives for its own.
pub(crate) fn append<'a>(
    db: &mut dyn Backend,
    schema: &TableSchema,
    mut rows: Vec<(TableId, Row)>,
    name: impl Fn(TableId) -> &'a str,
) -> Result<(), Error> {
    rows.sort_by_key(|(table, _)| *table);
    let (ids, rows): (Vec<TableId>, Vec<Row>) = rows.into_iter().unzip();
    let mut start = 0;
    for run in ids.chunk_by(|a, b| a == b) {
        db.append(
            &db.dialect().relation(name(run[0])),
            &schema[run[0]],
            &rows[start..start + run.len()],
        )?;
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
    ) -> Result<Load<'a>, Error> {
        let (known, restored) = tables::open(&mut *db, schema, &|_| true)?;
        tables::check_owners(&*db, stream, schema, &known)?;
        for lost in catalog::lost_tables(&mut *db, stream)? {
            catalog::forget_table(&mut *db, &lost)?;
        }

        let mut scratch = Vec::new();
        for (position, table) in schema.tables().iter().enumerate() {
            let known = known.get(table.name());
            tables::prepare(&mut *db, stream, table, known)?;
            let name = known
                .filter(|_| table.keeps() != Keeps::Everything)
                .map(|_| format!("_rowcast_load_{position}"));
            if let Some(name) = &name {
                let create = db.dialect().create_table(name, table, true);
                db.execute(&create)?;
            }
            scratch.push(name);
        }
        Ok(Load { db, stream, schema, known, restored, scratch, heights, after_schema_change })
    }

    fn record_history(&mut self, height: u64, end: &LoadEnd) -> Result<(), Error> {
        let (db, stream) = (&mut *self.db, self.stream);
        let was_unread = |name: &str| self.restored.contains_key(name).then_some(height);
        unread::begin_histories(db, self.schema, was_unread)?;
        let start = Start {
            stream,
            known: &self.known,
            held: None,
            height,
            is_backdated: end.is_backdated,
        };
        let histories = history::prepare(db, self.schema, &start)?;
        for (table, kept) in self.schema.tables().iter().zip(&histories) {
            let Some(kept) = kept else { continue };
            if end.past.restarted.iter().any(|name| name == table.name()) {
                history::restart(db, table, kept, height)?;
            }
            history::reconcile(db, table, kept, height, &scope(table, &end.raw_stores))?;
        }
        history::prepare_functions(db, self.schema, &histories)?;
        let unseen = self.heights.get(stream).map(|held| held + 1);
        history::note_hole(
            db,
            stream,
            unseen.into_iter().chain(end.past.wrong_since).min().unwrap_or(height),
            height,
        )
    }

    fn reconcile(&mut self, table: &TableInfo, scratch: &str, end: &LoadEnd) -> Result<(), Error> {
        let dialect = self.db.dialect();
        let (old, new) = (dialect.relation(table.name()), dialect.relation(scratch));
        let same_key = join(table.key_columns(), " AND ", |name| format!("o.{name} = n.{name}"));
        let in_scope = scope(table, &end.raw_stores);

        let mut sql = dialect
            .add_key(scratch, table)
            .map_or_else(String::new, |add_key| format!("{add_key} ANALYZE {new};"));
        sql += &format!(
            "DELETE FROM {old} AS o WHERE {in_scope} AND NOT EXISTS (SELECT 1 FROM {new} AS n WHERE {same_key});"
        );
        if !table.value_columns().is_empty() {
            let set = join(table.value_columns(), ", ", |name| format!("{name} = n.{name}"));
            let differs = join(table.value_columns(), " OR ", |name| {
                format!("o.{name} IS DISTINCT FROM n.{name}")
            });
            sql += &format!(
                "UPDATE {old} AS o SET {set} FROM {new} AS n WHERE {same_key} AND ({differs});"
            );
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

    fn write(&mut self, rows: Vec<(TableId, Row)>) -> Result<(), Error> {
        let name = |table: TableId| {
            self.scratch[table.index()].as_deref().unwrap_or(self.schema[table].name())
        };
        append(&mut *self.db, self.schema, rows, name)
    }

    fn commit(mut self: Box<Self>, end: &LoadEnd) -> Result<(), Error> {
        self.db.end_appends()?;
        for (table, scratch) in self.schema.tables().iter().zip(std::mem::take(&mut self.scratch)) {
            if let Some(scratch) = &scratch {
                self.reconcile(table, scratch, end)?;
            }
            if tables::finish(&mut *self.db, table, !self.known.contains_key(table.name()))? {
                let analyze = format!("ANALYZE {}", self.db.dialect().relation(table.name()));
                self.db.execute(&analyze)?;
            }
        }
        for (table, row) in end.past.added.iter().map(|(table, row)| (&self.schema[*table], row)) {
            // A row that is there came with its block, which says more.
            select::insert_unless_there(&mut *self.db, table, row)?;
        }
        views::prepare(&mut *self.db, self.schema)?;
        let (checkpoint, stores) = (&end.state.checkpoint, &end.state.stores);
        checkpoint.height.map_or(Ok(()), |height| self.record_history(height, end))?;
        catalog::save_stream(&mut *self.db, self.stream, checkpoint, Some(stores))?;
        let evidence = unread::evidence(&mut *self.db, self.stream, self.schema, &Reasons::new())?;
        unread::hide(&mut *self.db, self.schema, &evidence.unread(self.schema), &self.restored)?;
        self.db.commit()?;
        self.heights.extend(checkpoint.height.map(|height| (self.stream.to_owned(), height)));
        self.after_schema_change.map_or(Ok(()), |sql| hook::run_if_due(&mut *self.db, sql))
    }
}
