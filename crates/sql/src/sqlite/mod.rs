//! The bundled SQLite.

mod exact;
mod functions;
mod lock;
mod open;
#[cfg(unix)]
mod private;
mod query;
mod scalars;
mod scan;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use rowcast_table::{Column, Row, TableInfo, Value};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, Statement};

use crate::backend::{Backend, TextRow, Visit};
use crate::dialect::{Dialect, join, names, on_conflict, quote};
use crate::history::AsOf;
use crate::{Error, ErrorKind, Output, views};
use lock::WriterLock;

/// Values per statement of a load. One statement for many rows keeps its cursor open across them.
const VALUES_PER_INSERT: usize = 384;

/// Steps of a query between two looks at the clock.
const STEPS_PER_GLANCE: i32 = 1000;

pub(crate) struct Sqlite {
    // Fields drop in this order: the file is closed, perhaps removed, and only then unlocked.
    connection: Connection,
    unused_file: open::UnusedFile,
    locks: Vec<WriterLock>,
    /// A scratch database has none, and needs no locks.
    path: Option<PathBuf>,
    place: String,
    #[cfg(unix)]
    privacy: private::Privacy,
}

impl Sqlite {
    fn explain(&self, error: &rusqlite::Error) -> Error {
        explain(&self.place, error)
    }

    /// They are written to no file, but a reader's connection would refuse them all the same.
    fn make_temporary_views(&mut self) -> Result<(), Error> {
        let is_reader = self.select("PRAGMA query_only")?.concat() == [Some("1".to_owned())];
        self.execute("PRAGMA query_only = OFF")?;
        let made = views::make_temporary(self);
        made.and(self.execute(&format!("PRAGMA query_only = {is_reader}")))
    }

    fn run(&self, sql: &str, rows: &[Row], rows_per_statement: usize) -> Result<(), Error> {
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

fn explain(place: &str, error: &rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => Error::new(
            ErrorKind::DiskFull,
            format!(
                "cannot write {place}: the disk is full, either its own or that of SQLITE_TMPDIR, where indexes are sorted"
            ),
        ),
        Some(ErrorCode::SystemIoFailure) => Error::new(
            ErrorKind::Database,
            format!(
                "cannot use {place}: {error}. The disk may be full, or the file past a size limit"
            ),
        ),
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Error::new(
            ErrorKind::Busy,
            format!("{place} is locked by another process; try again when that has finished"),
        ),
        Some(ErrorCode::ConstraintViolation) if error.to_string().starts_with("UNIQUE") => {
            Error::duplicate_key(place, error)
        }
        Some(ErrorCode::CannotOpen | ErrorCode::NotADatabase | ErrorCode::ReadOnly) => {
            Error::new(ErrorKind::Unavailable, format!("cannot use {place}: {error}"))
        }
        _ => Error::new(ErrorKind::Database, format!("{place}: {error}")),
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

fn placeholders(columns: usize, rows: usize) -> String {
    vec![format!("({})", vec!["?"; columns].join(",")); rows].join(",")
}

impl Backend for Sqlite {
    fn dialect(&self) -> &Dialect {
        &Dialect::Sqlite
    }

    fn place(&self) -> &str {
        &self.place
    }

    fn execute(&mut self, sql: &str) -> Result<(), Error> {
        self.connection.execute_batch(sql).map_err(|error| self.explain(&error))
    }

    fn select(&mut self, sql: &str) -> Result<Vec<TextRow>, Error> {
        let text = |value: ValueRef<'_>| match value {
            ValueRef::Integer(number) => Some(number.to_string()),
            ValueRef::Real(number) => Some(number.to_string()),
            other => other.as_str().ok().map(str::to_owned),
        };
        let rows = self.connection.prepare(sql).and_then(|mut statement| {
            let width = statement.column_count();
            statement
                .query_map([], |row| {
                    (0..width).map(|column| row.get_ref(column).map(text)).collect()
                })?
                .collect()
        });
        rows.map_err(|error| self.explain(&error))
    }

    fn exists(&mut self, name: &str) -> Result<bool, Error> {
        let statement = self
            .connection
            .prepare_cached("SELECT 1 FROM sqlite_schema WHERE name = ? COLLATE NOCASE");
        statement
            .and_then(|mut statement| statement.exists([name]))
            .map_err(|error| self.explain(&error))
    }

    fn lock(&mut self, stream: &str) -> Result<(), Error> {
        let Some(path) = &self.path else { return Ok(()) };
        if !self.locks.iter().any(|lock| lock.stream == stream) {
            // Whoever holds the lock is about to write the file, even if we created it.
            let lock = WriterLock::take(path, &self.place, stream).inspect_err(|error| {
                if error.kind() == ErrorKind::Busy {
                    self.unused_file.keep();
                }
            })?;
            self.locks.push(lock);
        }
        self.configure_for_writing().map_err(|error| self.explain(&error))?;
        #[cfg(unix)]
        self.keep_private()?;
        Ok(())
    }

    fn begin_turn(&mut self, name: &str) -> Result<(), Error> {
        let name = format!("turn {name}");
        if let Some(path) = &self.path
            && !self.locks.iter().any(|lock| lock.stream == name)
        {
            self.locks.push(WriterLock::wait_for(path, &self.place, &name)?);
        }
        Ok(())
    }

    fn end_turn(&mut self, name: &str) -> Result<(), Error> {
        self.locks.retain(|lock| lock.stream.strip_prefix("turn ") != Some(name));
        Ok(())
    }

    fn scrub(&mut self) -> Result<bool, Error> {
        let outcome = self.select("PRAGMA wal_checkpoint(TRUNCATE)")?;
        Ok(outcome.first().and_then(|row| row.first()?.as_deref()) == Some("0"))
    }

    fn begin(&mut self, _: bool) -> Result<(), Error> {
        #[cfg(unix)]
        self.keep_private()?;
        self.execute("BEGIN IMMEDIATE")
    }

    fn commit(&mut self) -> Result<(), Error> {
        #[cfg(unix)]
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

    fn append(&mut self, relation: &str, table: &TableInfo, rows: &[Row]) -> Result<(), Error> {
        let width = table.columns().len();
        let many = (VALUES_PER_INSERT / width).max(1);
        let (bulk, rest) = rows.split_at(rows.len() - rows.len() % many);
        for (rows, per_statement) in
            [(bulk, many), (rest, 1)].into_iter().filter(|(rows, _)| !rows.is_empty())
        {
            // OR FAIL spares a statement journal; a failure rolls the whole load back anyway.
            self.run(
                &format!(
                    "INSERT OR FAIL INTO {relation} VALUES {}",
                    placeholders(width, per_statement)
                ),
                rows,
                per_statement,
            )?;
        }
        Ok(())
    }

    fn end_appends(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn upsert(&mut self, table: &TableInfo, values: &[&Column], rows: &[Row]) -> Result<(), Error> {
        let columns = names(table.key_columns().iter().chain(values.iter().copied()));
        let row = placeholders(table.key_columns().len() + values.len(), 1);
        self.run(
            &format!(
                "INSERT INTO {} ({columns}) VALUES {row} {}",
                quote(table.name()),
                on_conflict(table, values)
            ),
            rows,
            1,
        )
    }

    fn build_index(&mut self, sql: &str) -> Result<(), Error> {
        if self.path.is_none() {
            return Ok(());
        }
        // Each of the three threads that sort takes as much memory as the cache.
        let built = self.execute(&format!("PRAGMA cache_size = -12288; {sql}"));
        built.and(self.execute(open::WRITING_CACHE))
    }

    fn delete(&mut self, table: &TableInfo, prefixes: &[Row]) -> Result<(), Error> {
        let columns = table.key_columns().iter().take(prefixes.first().map_or(0, Vec::len));
        let matches = join(columns, "", |name| format!(" AND {name} = ?"));
        self.run(&format!("DELETE FROM {} WHERE TRUE{matches}", quote(table.name())), prefixes, 1)
    }

    fn scan(&mut self, table: &TableInfo, visit: &mut Visit<'_>) -> Result<(), Error> {
        scan::run(self, table, visit)
    }

    fn begin_reading(&mut self, time_limit: Option<Duration>) -> Result<(), Error> {
        if let Some(limit) = time_limit {
            let began = Instant::now();
            let handler = self
                .connection
                .progress_handler(STEPS_PER_GLANCE, Some(move || began.elapsed() > limit));
            handler.map_err(|error| self.explain(&error))?;
        }
        self.execute("BEGIN")
    }

    fn query(
        &mut self,
        sql: &str,
        tables: &[TableInfo],
        as_of: Option<&AsOf<'_>>,
        output: &mut dyn Output,
    ) -> Result<(), Error> {
        self.make_temporary_views()?;
        query::run(&self.connection, sql, tables, as_of, output)
    }
}
