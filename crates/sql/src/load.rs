//! Loading a whole state in one transaction.
//!
//! A new table takes its rows directly. A table that users can already see is reconciled with a
//! scratch copy, so that only rows that differ are written and what users built on it survives.

use rowcast_engine::{LoadEnd, Loader, RAW_TABLE};
use rowcast_table::{Row, TableId, TableInfo, TableSchema, Text};

use crate::dialect::{join, literal, names};
use crate::writer::Transaction;
use crate::{Error, catalog, tables, views};

pub(crate) struct Load<'a> {
    db: Transaction<'a>,
    stream: &'a str,
    schema: &'a TableSchema,
    /// For each table, the name of its scratch copy, if it has one.
    scratch: Vec<Option<String>>,
}

impl<'a> Load<'a> {
    pub(crate) fn begin(
        mut db: Transaction<'a>,
        stream: &'a str,
        schema: &'a TableSchema,
    ) -> Result<Load<'a>, Error> {
        let known = tables::known(&mut *db)?;
        for (name, table) in known.iter().filter(|(name, _)| *name != RAW_TABLE) {
            let problem = match (table.stream == stream, schema.find(name)) {
                (true, None) => "would go stale, as nothing decodes to it any more. Give the same layouts and stores as before, or drop the table".to_owned(),
                (false, Some(_)) => format!("belongs to stream `{}`", table.stream),
                _ => continue,
            };
            return Err(tables::conflict(&*db, name, &problem));
        }

        let mut scratch = Vec::new();
        for (position, table) in schema.tables().iter().enumerate() {
            let known = known.get(table.name());
            tables::prepare(&mut *db, stream, table, known)?;
            let name = known.map(|_| format!("_rowcast_load_{position}"));
            if let Some(name) = &name {
                let create = db.dialect().create_table(name, table, true);
                db.execute(&create)?;
            }
            scratch.push(name);
        }
        Ok(Load { db, stream, schema, scratch })
    }

    fn reconcile(&mut self, table: &TableInfo, scratch: &str, end: &LoadEnd) -> Result<(), Error> {
        let dialect = self.db.dialect();
        let (old, new) = (dialect.relation(table.name()), dialect.relation(scratch));
        let same_key = join(table.key_columns(), " AND ", |name| format!("o.{name} = n.{name}"));
        let in_scope = match table.name() {
            RAW_TABLE if end.raw_stores.is_empty() => "FALSE".to_owned(),
            RAW_TABLE => {
                let stores =
                    end.raw_stores.iter().map(|store| literal(Text::from(store.as_str()).as_str()));
                format!("o.store IN ({})", stores.collect::<Vec<_>>().join(", "))
            }
            _ => "TRUE".to_owned(),
        };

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

    fn write(&mut self, mut rows: Vec<(TableId, Row)>) -> Result<(), Error> {
        rows.sort_by_key(|(table, _)| *table);
        let (ids, rows): (Vec<TableId>, Vec<Row>) = rows.into_iter().unzip();
        let mut start = 0;
        for run in ids.chunk_by(|a, b| a == b) {
            let table = &self.schema[run[0]];
            let relation = self
                .db
                .dialect()
                .relation(self.scratch[run[0].index()].as_deref().unwrap_or(table.name()));
            self.db.append(&relation, table, &rows[start..start + run.len()])?;
            start += run.len();
        }
        Ok(())
    }

    fn commit(mut self: Box<Self>, end: &LoadEnd) -> Result<(), Error> {
        self.db.end_appends()?;
        for (table, scratch) in self.schema.tables().iter().zip(std::mem::take(&mut self.scratch)) {
            if let Some(scratch) = &scratch {
                self.reconcile(table, scratch, end)?;
            }
            if tables::finish(&mut *self.db, table, scratch.is_none())? {
                let analyze = format!("ANALYZE {}", self.db.dialect().relation(table.name()));
                self.db.execute(&analyze)?;
            }
        }
        views::prepare(&mut *self.db, self.schema)?;
        catalog::save_stream(
            &mut *self.db,
            self.stream,
            &end.state.checkpoint,
            Some(&end.state.stores),
        )?;
        self.db.commit()
    }
}
