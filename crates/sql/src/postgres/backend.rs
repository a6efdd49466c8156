//! The shared logic's operations, on PostgreSQL.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::chain;
use rowcast_engine::{Condition, FirstWrite, Select};
use rowcast_table::{Column, ColumnType, Key, Row, TableInfo, Value};
use sha2::{Digest, Sha256};
use tokio_postgres::SimpleQueryMessage;
use tokio_postgres::error::SqlState;

use super::bulk::MANY_ROWS;
use super::cancel::Canceller;
use super::connection::Postgres;
use crate::backend::{Backend, Query, TextRow, Visit};
use crate::dialect::{Dialect, join, literal, names, on_conflict, quote};
use crate::{CancelHandle, Error, ErrorKind, Output, Result, select};

impl Postgres {
    /// The key of an advisory lock on `name` within our schema.
    fn lock_key(&self, name: &str) -> i64 {
        let digest = Sha256::digest(format!("rowcast\0{}\0{name}", self.schema));
        digest.iter().take(8).fold(0, |key, &byte| key << 8 | i64::from(byte)) & i64::MAX
    }

    /// The query for the names in our schema that meet `condition`.
    fn names_where(&self, condition: &str) -> String {
        let classes = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace";
        let schema = literal(&self.schema);
        format!("SELECT c.relname FROM {classes} WHERE n.nspname = {schema} AND {condition}")
    }
}

impl Backend for Postgres {
    fn place(&self) -> &str {
        &self.place
    }

    fn execute(&mut self, sql: &str) -> Result<()> {
        self.wait(self.client.batch_execute(sql))
    }

    fn select(&mut self, sql: &str) -> Result<Vec<TextRow>> {
        let mut rows = Vec::new();
        for message in self.wait(self.client.simple_query(sql))? {
            if let SimpleQueryMessage::Row(row) = message {
                rows.push((0..row.len()).map(|at| row.get(at).map(str::to_owned)).collect());
            }
        }
        Ok(rows)
    }

    fn exists(&mut self, name: &str) -> Result<bool> {
        let sql = self.names_where(&format!("c.relname = {}", literal(name)));
        Ok(!self.select(&sql)?.is_empty())
    }

    fn relations(&mut self) -> Result<BTreeSet<String>> {
        Ok(self.values(&self.names_where("c.relkind <> 'i'"))?.into_iter().collect())
    }

    fn lock(&mut self, stream: &str) -> Result<()> {
        // The session of a writer that was just killed holds the lock until the server notices.
        let key = self.lock_key(&format!("stream {stream}"));
        let sql = format!("SET LOCAL lock_timeout = '3s'; SELECT pg_advisory_lock({key})");
        match self.runtime.block_on(self.client.batch_execute(&sql)) {
            Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
                Err(Error::second_writer(&self.place, stream))
            }
            other => self.wait(std::future::ready(other)),
        }
    }

    fn unlock(&mut self, stream: &str) -> Result<()> {
        // The server counts how often a session took a lock, and says when none is left.
        let sql =
            format!("SELECT pg_advisory_unlock({})", self.lock_key(&format!("stream {stream}")));
        while self.values(&sql)?.concat() == "t" {}
        Ok(())
    }

    fn begin_turn(&mut self, name: &str) -> Result<()> {
        let key = self.lock_key(&format!("turn {name}"));
        self.execute(&format!("SET LOCAL lock_timeout = 0; SELECT pg_advisory_lock({key})"))
    }

    fn end_turn(&mut self, name: &str) -> Result<()> {
        let key = self.lock_key(&format!("turn {name}"));
        self.execute(&format!("SELECT pg_advisory_unlock({key})"))
    }

    fn begin(&mut self, creates_tables: bool) -> Result<()> {
        self.execute("BEGIN ISOLATION LEVEL READ COMMITTED")?;
        if creates_tables {
            self.execute(&format!("SELECT pg_advisory_xact_lock({})", self.lock_key("tables")))?;
            // IF NOT EXISTS would need the right to create schemas even when it creates none.
            if self.count(&format!("pg_namespace WHERE nspname = {}", literal(&self.schema)))? == 0
            {
                self.execute(&format!("CREATE SCHEMA {}", quote(&self.schema)))?;
            }
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.execute("COMMIT")
    }

    fn rollback(&mut self) {
        self.copy = None;
        self.waiting.clear();
        self.statements.clear();
        let _ = self.execute("ROLLBACK");
    }

    fn append(&mut self, relation: &str, _: &TableInfo, rows: &[Row]) -> Result<()> {
        self.copy_rows(relation, rows)
    }

    fn end_appends(&mut self) -> Result<()> {
        self.send_waiting()?;
        self.end_copy()
    }

    fn upsert(&mut self, table: &TableInfo, values: &[&Column], rows: &[Row]) -> Result<()> {
        let columns: Vec<_> = table.key_columns().iter().chain(values.iter().copied()).collect();
        let (relation, names) = (self.relation(table.name()), names(columns.iter().copied()));
        let on_conflict = on_conflict(table, values);
        let insert =
            |given: &str| format!("INSERT INTO {relation} ({names}) {given} {on_conflict}");
        self.with_rows(&columns, rows, insert).map(drop)
    }

    fn replace(&mut self, table: &TableInfo, rows: &[Row]) -> Result<()> {
        // The rows of a block are nearly always new, and COPY need not look for old ones.
        if rows.len() >= MANY_ROWS && table.height_column().is_some() {
            self.execute("SAVEPOINT new_rows")?;
            match self.copy_into(table, rows) {
                Err(error) if error.kind() == ErrorKind::Conflict => {
                    self.execute("ROLLBACK TO new_rows; RELEASE new_rows")?;
                }
                copied => return copied.and_then(|()| self.execute("RELEASE new_rows")),
            }
        }
        self.upsert(table, &table.value_columns().iter().collect::<Vec<_>>(), rows)
    }

    fn insert(&mut self, table: &TableInfo, rows: &[Row]) -> Result<()> {
        if rows.len() < MANY_ROWS { self.replace(table, rows) } else { self.copy_into(table, rows) }
    }

    fn end_versions(
        &mut self,
        history: &TableInfo,
        writes: &[FirstWrite<'_>],
    ) -> Result<Vec<usize>> {
        let ([key @ .., _from], [values @ .., to], [_, ..]) =
            (history.key_columns(), history.value_columns(), writes)
        else {
            return Ok(Vec::new());
        };
        let position = Column::new("_rowcast_position", ColumnType::Int64);
        let deletes = Column::new("_rowcast_deletes", ColumnType::Bool);
        let columns: Vec<&Column> = chain!([&position, &deletes, to], key, values).collect();
        let row = |(position, write): (i64, &FirstWrite<'_>)| {
            let mut row = Row::with_capacity(columns.len());
            let height = write.height.cast_signed();
            row.extend([position.into(), write.values.is_none().into(), height.into()]);
            row.extend(write.key.iter().chain(write.values.unwrap_or_default()).cloned());
            row.resize(columns.len(), Value::Null);
            row
        };
        let rows: Vec<Row> = (0..).zip(writes).map(row).collect();

        let relation = self.relation(history.name());
        let same_key = join(key, " AND ", |name| format!("l.{name} = new.{name}"));
        let differs = join(values, "", |name| format!(" OR t.{name} IS DISTINCT FROM new.{name}"));
        // Only the last version is looked at, however many a key has.
        let ended = self.with_rows(&columns, &rows, |given| {
            format!(
                "UPDATE {relation} AS t SET _to = new._to FROM ({given}) AS new,
                 LATERAL (SELECT tableoid, ctid FROM {relation} AS l WHERE {same_key} ORDER BY _from DESC LIMIT 1) AS last
                 WHERE t.ctid = last.ctid AND t.tableoid = last.tableoid AND t._to IS NULL AND t._from < new._to
                 AND (new._rowcast_deletes{differs}) RETURNING new._rowcast_position"
            )
        })?;
        Ok(ended.iter().filter_map(|row| row.try_get::<_, i64>(0).ok()?.try_into().ok()).collect())
    }

    fn delete(&mut self, table: &TableInfo, prefixes: &[Row]) -> Result<()> {
        let delete = format!("DELETE FROM {} AS t", self.relation(table.name()));
        let key = &table.key_columns()[..prefixes.first().map_or(0, Vec::len)];
        if key.is_empty() {
            return self.execute(&delete);
        }
        let matches = join(key, " AND ", |name| format!("t.{name} = gone.{name}"));
        let delete = |given: &str| format!("{delete} USING ({given}) AS gone WHERE {matches}");
        self.with_rows(&key.iter().collect::<Vec<_>>(), prefixes, delete).map(drop)
    }

    fn scan(&mut self, table: &TableInfo, visit: &mut Visit<'_>) -> Result<()> {
        let mut page = Select::all(table.clone()).limit(1000);
        loop {
            let rows = select::run(self, &page, None)?;
            let Some(last) = rows.last() else { return Ok(()) };
            page.conditions = vec![Condition::After(Key(last[..table.key_columns().len()].into()))];
            if rows.into_iter().try_for_each(&mut *visit).is_break() {
                return Ok(());
            }
        }
    }

    fn begin_reading(&mut self, time_limit: Option<Duration>) -> Result<()> {
        self.execute(&self.reading_transaction(time_limit))
    }

    fn begin_comparing(&mut self) -> Result<()> {
        let settings = self.writing_settings("SET LOCAL");
        self.execute(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ WRITE; {settings}"))
    }

    fn cancel_handle(&self) -> Option<CancelHandle> {
        let canceller = Canceller::new(self);
        Some(CancelHandle(Box::new(move || canceller.cancel())))
    }

    fn query(&mut self, query: &Query<'_>, output: &mut dyn Output) -> Result<()> {
        let mut sql = self.expand_medians(query.sql)?;
        // As written, it gives the errors that its author expects, and is known to be one statement.
        let columns = self.columns(&sql)?;
        if let Some(as_of) = query.as_of {
            sql = self.as_of(&sql, as_of)?;
            self.check_plan(&sql, as_of, query.tables)?;
        }
        self.answer(&sql, &columns, output)
    }
}
