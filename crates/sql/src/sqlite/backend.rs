//! The shared logic's operations, on SQLite.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use rowcast_table::{Column, ColumnType, Row, TableInfo, Value};
use rusqlite::Statement;
use rusqlite::types::ValueRef;

use super::connection::Sqlite;
use super::lock::WriterLock;
use super::query;
use crate::backend::{Backend, Query, TextRow, Visit};
use crate::dialect::{join, names, on_conflict, quote};
use crate::{ErrorKind, Output, Result, select};

/// Values per statement of a load. One statement for many rows keeps its cursor open across them.
const VALUES_PER_INSERT: usize = 384;

/// Steps of a query between two looks at the clock.
const STEPS_PER_CLOCK_CHECK: i32 = 1000;

impl Sqlite {
    fn run(&self, sql: &str, rows: &[Row], rows_per_statement: usize) -> Result<()> {
        let run = || {
            let mut statement = self.connection.prepare_cached(sql)?;
            rows.chunks(rows_per_statement).try_for_each(|rows| {
                for (position, value) in (1..).zip(rows.iter().flatten()) {
                    bind(&mut statement, position, value)?;
                }
                statement.raw_execute().map(drop)
            })
        };
        run().map_err(|error| self.explain(&error))
    }
}

fn bind(statement: &mut Statement<'_>, position: usize, value: &Value) -> rusqlite::Result<()> {
    match value {
        Value::Null => statement.raw_bind_parameter(position, rusqlite::types::Null),
        Value::Bool(flag) => statement.raw_bind_parameter(position, flag),
        Value::Int(number) => statement.raw_bind_parameter(position, number),
        Value::Uint(number) => match i64::try_from(*number) {
            Ok(number) => statement.raw_bind_parameter(position, number),
            Err(_) => statement.raw_bind_parameter(position, number.to_string()),
        },
        Value::Float(number) => statement.raw_bind_parameter(position, number),
        Value::Decimal(number) => statement.raw_bind_parameter(position, number.as_str()),
        Value::Text(text) => statement.raw_bind_parameter(position, text.as_str()),
        Value::Bytes(bytes) => statement.raw_bind_parameter(position, bytes),
        Value::Time(time) => statement.raw_bind_parameter(position, time.sortable()),
        Value::Json(json) => statement.raw_bind_parameter(position, json.as_str()),
    }
}

/// The value that [`bind`] wrote to a column of type `ty`.
fn value(cell: ValueRef<'_>, ty: ColumnType) -> Option<Value> {
    match (cell, ty) {
        (ValueRef::Null, _) => Some(Value::Null),
        (ValueRef::Integer(flag), ColumnType::Bool) => Some((flag != 0).into()),
        (ValueRef::Integer(number), ColumnType::Int32 | ColumnType::Int64) => Some(number.into()),
        (ValueRef::Integer(number), ColumnType::Uint64) => {
            Some(Value::Uint(number.try_into().ok()?))
        }
        (ValueRef::Real(number), ColumnType::Float) => Some(number.into()),
        (ValueRef::Blob(bytes), ColumnType::Bytes) => Some(bytes.into()),
        (ValueRef::Text(text), _) => select::parse(str::from_utf8(text).ok()?, ty),
        _ => None,
    }
}

fn placeholders(columns: usize, rows: usize) -> String {
    vec![format!("({})", vec!["?"; columns].join(",")); rows].join(",")
}

impl Backend for Sqlite {
    fn place(&self) -> &str {
        &self.place
    }

    fn execute(&mut self, sql: &str) -> Result<()> {
        self.connection.execute_batch(sql).map_err(|error| self.explain(&error))
    }

    fn select(&mut self, sql: &str) -> Result<Vec<TextRow>> {
        let text = |value: ValueRef<'_>| match value {
            ValueRef::Integer(number) => Some(number.to_string()),
            ValueRef::Real(number) => Some(number.to_string()),
            other => other.as_str().ok().map(str::to_owned),
        };
        let rows = self.connection.prepare(sql).and_then(|mut statement| {
            let width = statement.column_count();
            let rows = statement.query_map([], |row| {
                (0..width).map(|column| row.get_ref(column).map(text)).collect()
            });
            rows?.collect()
        });
        rows.map_err(|error| self.explain(&error))
    }

    fn exists(&mut self, name: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM sqlite_schema WHERE name = ? COLLATE NOCASE";
        let found = self.connection.prepare_cached(sql).and_then(|mut query| query.exists([name]));
        found.map_err(|error| self.explain(&error))
    }

    fn relations(&mut self) -> Result<BTreeSet<String>> {
        let sql = "SELECT lower(name) FROM sqlite_schema WHERE type IN ('table', 'view')";
        Ok(self.values(sql)?.into_iter().collect())
    }

    fn lock(&mut self, stream: &str) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        if !self.locks.contains_key(stream) {
            let lock = WriterLock::acquire(path, &self.place, stream, File::try_lock);
            // Whoever holds the lock is about to write the file, even if we created it.
            if lock.as_ref().is_err_and(|error| error.kind() == ErrorKind::SecondWriter) {
                self.unused_file.0 = None;
            }
            self.locks.insert(stream.to_owned(), lock?);
        }
        self.configure_for_writing().map_err(|error| self.explain(&error))?;
        self.keep_private()
    }

    fn unlock(&mut self, stream: &str) -> Result<()> {
        self.locks.remove(stream);
        Ok(())
    }

    fn begin_turn(&mut self, name: &str) -> Result<()> {
        let name = format!("turn {name}");
        if let Some(path) = &self.path
            && !self.locks.contains_key(&name)
        {
            let wait = |file: &File| file.lock().map_err(TryLockError::Error);
            self.locks.insert(name.clone(), WriterLock::acquire(path, &self.place, &name, wait)?);
        }
        Ok(())
    }

    fn end_turn(&mut self, name: &str) -> Result<()> {
        self.locks.remove(&format!("turn {name}"));
        Ok(())
    }

    fn scrub(&mut self) -> Result<bool> {
        Ok(self.values("PRAGMA wal_checkpoint(TRUNCATE)")?.first().is_some_and(|busy| busy == "0"))
    }

    fn begin(&mut self, _: bool) -> Result<()> {
        self.keep_private()?;
        self.execute("BEGIN IMMEDIATE")
    }

    fn commit(&mut self) -> Result<()> {
        self.record_privacy()?;
        self.execute("COMMIT")?;
        self.after_commit();
        Ok(())
    }

    fn rollback(&mut self) {
        let _ = self.connection.progress_handler(0, None::<fn() -> bool>);
        let _ = self.execute("ROLLBACK");
        // After an I/O error, SQLite plays its journal back only when the file is next read.
        let _ = self.exists("");
    }

    fn append(&mut self, relation: &str, table: &TableInfo, rows: &[Row]) -> Result<()> {
        let width = table.columns().len();
        let many = (VALUES_PER_INSERT / width).max(1);
        let (bulk, rest) = rows.split_at(rows.len() - rows.len() % many);
        for (rows, per_statement) in [(bulk, many), (rest, 1)] {
            if !rows.is_empty() {
                let values = placeholders(width, per_statement);
                // OR FAIL spares a statement journal; a failure rolls the whole load back anyway.
                let sql = format!("INSERT OR FAIL INTO {relation} VALUES {values}");
                self.run(&sql, rows, per_statement)?;
            }
        }
        Ok(())
    }

    fn upsert(&mut self, table: &TableInfo, values: &[&Column], rows: &[Row]) -> Result<()> {
        let columns = names(table.key_columns().iter().chain(values.iter().copied()));
        let row = placeholders(table.key_columns().len() + values.len(), 1);
        let (relation, on_conflict) = (quote(table.name()), on_conflict(table, values));
        self.run(&format!("INSERT INTO {relation} ({columns}) VALUES {row} {on_conflict}"), rows, 1)
    }

    fn delete(&mut self, table: &TableInfo, prefixes: &[Row]) -> Result<()> {
        let columns = table.key_columns().iter().take(prefixes.first().map_or(0, Vec::len));
        let matches = join(columns, "", |name| format!(" AND {name} = ?"));
        self.run(&format!("DELETE FROM {} WHERE TRUE{matches}", quote(table.name())), prefixes, 1)
    }

    fn scan(&mut self, table: &TableInfo, visit: &mut Visit<'_>) -> Result<()> {
        let (columns, key) = (names(table.columns()), names(table.key_columns()));
        let sql = format!("SELECT {columns} FROM {} ORDER BY {key}", quote(table.name()));
        let mut statement = self.connection.prepare(&sql).map_err(|error| self.explain(&error))?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next().map_err(|error| self.explain(&error))? {
            let cells = table.columns().iter().enumerate();
            let row: Option<Row> =
                cells.map(|(at, column)| value(row.get_ref(at).ok()?, column.ty)).collect();
            if visit(row.ok_or_else(|| select::foreign_value(self, table))?).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn begin_reading(&mut self, time_limit: Option<Duration>) -> Result<()> {
        if let Some(limit) = time_limit {
            let began = Instant::now();
            let is_over = move || began.elapsed() > limit;
            let handler = self.connection.progress_handler(STEPS_PER_CLOCK_CHECK, Some(is_over));
            handler.map_err(|error| self.explain(&error))?;
        }
        self.execute("BEGIN")
    }

    fn begin_comparing(&mut self) -> Result<()> {
        self.execute("PRAGMA query_only = OFF; BEGIN")
    }

    fn query(&mut self, query: &Query<'_>, output: &mut dyn Output) -> Result<()> {
        query::run(self, query, output)
    }
}
