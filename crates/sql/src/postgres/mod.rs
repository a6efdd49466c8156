//! PostgreSQL: `COPY` for a load, and one `unnest` statement per table for a batch.

mod as_of;
mod cancel;
mod connect;
mod conninfo;
mod encode;
mod median;
mod query;
mod session;
mod tls;

use std::collections::{BTreeMap, HashMap};
use std::pin::Pin;

use bytes::Bytes;
use futures_util::SinkExt;
use rowcast_engine::FirstWrite;
use rowcast_table::{Column, ColumnType, Row, TableInfo, Value};
use sha2::{Digest, Sha256};
use tokio::runtime::Runtime;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, CopyInSink, SimpleQueryMessage, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

pub use cancel::CancelHandle;
pub(crate) use conninfo::Conninfo;

use crate::backend::{Backend, TextRow};
use crate::dialect::{Dialect, join, literal, names, on_conflict, postgres_type, quote};
use crate::history::AsOf;
use crate::{Error, ErrorKind, Output};

/// One connection copies into one table at a time. Rows for the others wait until there are this
/// many bytes of them in all.
const WAITING_BYTES: usize = 1 << 20;
const ROWS_PER_STATEMENT: usize = 20_000;
/// From so many rows on, further round trips cost little.
const MANY_ROWS: usize = 100;

pub(crate) struct Postgres {
    client: Client,
    /// The options of the host that it reached.
    host: Config,
    tls: MakeRustlsConnect,
    /// What to set before reading or writing.
    settings: Vec<&'static str>,
    /// The statements with which the driver looks up types, as `PREPARE` commands, while the server lacks them.
    type_lookups: Vec<String>,
    dialect: Dialect,
    schema: String,
    place: String,
    statements: HashMap<String, Statement>,
    copy: Option<(String, Pin<Box<CopyInSink<Bytes>>>)>,
    waiting: BTreeMap<String, Vec<u8>>,
    // Last, as the fields above need it until they drop.
    runtime: Runtime,
}

/// The error with its causes, as tokio-postgres's own text is only "db error".
fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(error), _) => [Some(error.message()), error.detail(), error.hint()]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(". "),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

/// Whether the same work may succeed later, on a new connection.
fn is_transient(code: &SqlState) -> bool {
    const CODES: [SqlState; 15] = [
        // The server has become a standby.
        SqlState::READ_ONLY_SQL_TRANSACTION,
        SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
        SqlState::TRANSACTION_ROLLBACK,
        SqlState::T_R_SERIALIZATION_FAILURE,
        SqlState::T_R_STATEMENT_COMPLETION_UNKNOWN,
        SqlState::T_R_DEADLOCK_DETECTED,
        SqlState::OUT_OF_MEMORY,
        SqlState::TOO_MANY_CONNECTIONS,
        SqlState::OBJECT_IN_USE,
        SqlState::LOCK_NOT_AVAILABLE,
        SqlState::QUERY_CANCELED,
        SqlState::ADMIN_SHUTDOWN,
        SqlState::CRASH_SHUTDOWN,
        SqlState::CANNOT_CONNECT_NOW,
        SqlState::IDLE_SESSION_TIMEOUT,
    ];
    // Class 08 is the connection's. The driver has no name for `transaction_timeout`'s code.
    CODES.contains(code) || code.code().starts_with("08") || code.code() == "25P04"
}

impl Postgres {
    fn wait<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Error> {
        self.runtime.block_on(work).map_err(|error| {
            let (place, cause) = (&self.place, describe(&error));
            match error.code() {
                Some(&SqlState::DISK_FULL) => {
                    Error::new(ErrorKind::DiskFull, format!("the disk of {place} is full: {cause}"))
                }
                Some(&SqlState::UNIQUE_VIOLATION) => Error::duplicate_key(place, cause),
                None => Error::new(
                    ErrorKind::Unavailable,
                    format!("lost the connection to {place}: {cause}"),
                ),
                Some(code) if is_transient(code) => {
                    Error::new(ErrorKind::Unavailable, format!("{place}: {cause}"))
                }
                Some(_) => Error::new(ErrorKind::Database, format!("{place}: {cause}")),
            }
        })
    }

    /// The key of an advisory lock on `name` within our schema.
    fn lock_key(&self, name: &str) -> i64 {
        let digest = Sha256::digest(format!("rowcast\0{}\0{name}", self.schema));
        digest.iter().take(8).fold(0, |key, &byte| key << 8 | i64::from(byte)) & i64::MAX
    }

    fn send(&mut self, relation: &str, data: Vec<u8>) -> Result<(), Error> {
        let mut copy =
            match self.copy.take_if(|(current, _)| current == relation) {
                Some((_, copy)) => copy,
                None => {
                    self.end_copy()?;
                    // FREEZE spares the first reader, and the first vacuum, rewriting every page.
                    Box::pin(self.wait(
                        self.client.copy_in(&format!("COPY {relation} FROM STDIN (FREEZE)")),
                    )?)
                }
            };
        self.wait(copy.send(data.into()))?;
        self.copy = Some((relation.to_owned(), copy));
        Ok(())
    }

    fn send_waiting(&mut self) -> Result<(), Error> {
        // The largest goes last, as its table is the likeliest to go on.
        let mut waiting: Vec<(String, Vec<u8>)> =
            std::mem::take(&mut self.waiting).into_iter().collect();
        waiting.sort_by_key(|(_, data)| data.len());
        waiting.into_iter().try_for_each(|(relation, data)| self.send(&relation, data))
    }

    fn end_copy(&mut self) -> Result<(), Error> {
        self.copy.take().map_or(Ok(()), |(_, mut copy)| self.wait(copy.as_mut().finish()).map(drop))
    }

    /// Runs the statement that `around` makes of a `SELECT` that yields `rows`, and returns its rows.
    fn with_rows(
        &mut self,
        columns: &[&Column],
        rows: &[Row],
        around: impl Fn(&str) -> String,
    ) -> Result<Vec<tokio_postgres::Row>, Error> {
        // A planner that sees how long the arrays are scans a whole table, where look-ups are faster.
        let arrays: Vec<String> =
            (1..=columns.len()).map(|number| format!("(SELECT ${number}::text[])")).collect();
        let cast = |column: &&Column| {
            format!("{0}::{1} AS {0}", quote(&column.name), postgres_type(column.ty))
        };
        let sql = around(&format!(
            "SELECT {} FROM unnest({}) AS given({})",
            columns.iter().map(cast).collect::<Vec<_>>().join(", "),
            arrays.join(", "),
            names(columns.iter().copied())
        ));
        // A plan that was kept may be for a table that was far smaller.
        let statement = match self.statements.get(&sql).filter(|_| rows.len() < MANY_ROWS) {
            Some(statement) => statement.clone(),
            None => self.wait(self.client.prepare(&sql))?,
        };
        let mut returned = Vec::new();
        for rows in rows.chunks(ROWS_PER_STATEMENT) {
            let column = |position: usize| {
                rows.iter().map(|row| encode::text(&row[position])).collect::<Vec<_>>()
            };
            let arrays: Vec<_> = (0..columns.len()).map(column).collect();
            let arrays: Vec<_> = arrays.iter().map(|array| array as &(dyn ToSql + Sync)).collect();
            returned.extend(self.wait(self.client.query(&statement, &arrays))?);
        }
        self.statements.insert(sql, statement);
        Ok(returned)
    }
}

impl Backend for Postgres {
    fn dialect(&self) -> &Dialect {
        &self.dialect
    }

    fn place(&self) -> &str {
        &self.place
    }

    fn execute(&mut self, sql: &str) -> Result<(), Error> {
        self.wait(self.client.batch_execute(sql))
    }

    fn select(&mut self, sql: &str) -> Result<Vec<TextRow>, Error> {
        let rows =
            self.wait(self.client.simple_query(sql))?.into_iter().filter_map(
                |message| match message {
                    SimpleQueryMessage::Row(row) => Some(
                        (0..row.len()).map(|column| row.get(column).map(str::to_owned)).collect(),
                    ),
                    _ => None,
                },
            );
        Ok(rows.collect())
    }

    fn exists(&mut self, name: &str) -> Result<bool, Error> {
        let sql = format!(
            "SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = {} AND c.relname = {}",
            literal(&self.schema),
            literal(name)
        );
        Ok(!self.select(&sql)?.is_empty())
    }

    fn lock(&mut self, stream: &str) -> Result<(), Error> {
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

    fn begin_turn(&mut self, name: &str) -> Result<(), Error> {
        let key = self.lock_key(&format!("turn {name}"));
        self.execute(&format!("SET LOCAL lock_timeout = 0; SELECT pg_advisory_lock({key})"))
    }

    fn end_turn(&mut self, name: &str) -> Result<(), Error> {
        let key = self.lock_key(&format!("turn {name}"));
        self.execute(&format!("SELECT pg_advisory_unlock({key})"))
    }

    fn begin(&mut self, creates_tables: bool) -> Result<(), Error> {
        self.execute("BEGIN ISOLATION LEVEL READ COMMITTED")?;
        if creates_tables {
            self.execute(&format!("SELECT pg_advisory_xact_lock({})", self.lock_key("tables")))?;
            // IF NOT EXISTS would need the right to create schemas even when it creates none.
            if self
                .select(&format!(
                    "SELECT 1 FROM pg_namespace WHERE nspname = {}",
                    literal(&self.schema)
                ))?
                .is_empty()
            {
                self.execute(&format!("CREATE SCHEMA {}", quote(&self.schema)))?;
            }
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<(), Error> {
        self.execute("COMMIT")
    }

    fn rollback(&mut self) {
        self.copy = None;
        self.waiting.clear();
        self.statements.clear();
        let _ = self.execute("ROLLBACK");
    }

    fn append(&mut self, relation: &str, _: &TableInfo, rows: &[Row]) -> Result<(), Error> {
        let mut data = self.waiting.remove(relation).unwrap_or_default();
        rows.iter().for_each(|row| encode::copy_line(row, &mut data));
        if self.copy.as_ref().is_some_and(|(current, _)| current == relation) {
            return self.send(relation, data);
        }
        self.waiting.insert(relation.to_owned(), data);
        if self.waiting.values().map(Vec::len).sum::<usize>() >= WAITING_BYTES {
            self.send_waiting()?;
        }
        Ok(())
    }

    fn end_appends(&mut self) -> Result<(), Error> {
        self.send_waiting()?;
        self.end_copy()
    }

    fn upsert(&mut self, table: &TableInfo, values: &[&Column], rows: &[Row]) -> Result<(), Error> {
        let columns: Vec<&Column> =
            table.key_columns().iter().chain(values.iter().copied()).collect();
        let insert = format!(
            "INSERT INTO {} ({})",
            self.dialect.relation(table.name()),
            names(columns.iter().copied())
        );
        self.with_rows(&columns, rows, |given| {
            format!("{insert} {given} {}", on_conflict(table, values))
        })
        .map(drop)
    }

    fn insert(&mut self, table: &TableInfo, rows: &[Row]) -> Result<(), Error> {
        if rows.len() < MANY_ROWS {
            return self.upsert(table, &table.value_columns().iter().collect::<Vec<_>>(), rows);
        }
        let sql = format!(
            "COPY {} ({}) FROM STDIN",
            self.dialect.relation(table.name()),
            names(table.columns())
        );
        self.wait(async {
            let mut copy = std::pin::pin!(self.client.copy_in::<_, Bytes>(&sql).await?);
            for rows in rows.chunks(1000) {
                let mut data = Vec::new();
                rows.iter().for_each(|row| encode::copy_line(row, &mut data));
                copy.send(data.into()).await?;
            }
            copy.finish().await.map(drop)
        })
    }

    fn end_versions(
        &mut self,
        history: &TableInfo,
        writes: &[FirstWrite<'_>],
    ) -> Result<Vec<usize>, Error> {
        let ([key @ .., _from], [values @ .., to], [_, ..]) =
            (history.key_columns(), history.value_columns(), writes)
        else {
            return Ok(Vec::new());
        };
        let own =
            [("_rowcast_position", ColumnType::Int64), ("_rowcast_deletes", ColumnType::Bool)]
                .map(|(name, ty)| Column::new(name, ty));
        let columns: Vec<&Column> = own.iter().chain([to]).chain(key).chain(values).collect();
        let row = |(position, write): (i64, &FirstWrite<'_>)| {
            let mut row = Row::with_capacity(columns.len());
            row.extend([
                position.into(),
                write.values.is_none().into(),
                write.height.cast_signed().into(),
            ]);
            row.extend(write.key.iter().chain(write.values.unwrap_or_default()).cloned());
            row.resize(columns.len(), Value::Null);
            row
        };
        let rows: Vec<Row> = (0..).zip(writes).map(row).collect();

        let relation = self.dialect.relation(history.name());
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

    fn delete(&mut self, table: &TableInfo, prefixes: &[Row]) -> Result<(), Error> {
        let delete = format!("DELETE FROM {} AS t", self.dialect.relation(table.name()));
        let columns: Vec<&Column> =
            table.key_columns().iter().take(prefixes.first().map_or(0, Vec::len)).collect();
        if columns.is_empty() {
            return self.execute(&delete);
        }
        let matches =
            join(columns.iter().copied(), " AND ", |name| format!("t.{name} = gone.{name}"));
        self.with_rows(&columns, prefixes, |given| {
            format!("{delete} USING ({given}) AS gone WHERE {matches}")
        })
        .map(drop)
    }

    fn scan(
        &mut self,
        table: &TableInfo,
        visit: &mut crate::backend::Visit<'_>,
    ) -> Result<(), Error> {
        crate::select::scan_by_pages(self, table, visit)
    }

    fn begin_reading(&mut self, time_limit: Option<std::time::Duration>) -> Result<(), Error> {
        self.begin_read_only(time_limit)
    }

    fn begin_comparing(&mut self) -> Result<(), Error> {
        self.begin_scratch()
    }

    fn cancel_handle(&self) -> Option<CancelHandle> {
        Some(CancelHandle::new(self))
    }

    fn query(
        &mut self,
        sql: &str,
        _: &[TableInfo],
        as_of: Option<&AsOf<'_>>,
        output: &mut dyn Output,
    ) -> Result<(), Error> {
        let sql = self.expand_medians(sql)?;
        // As written, it gives the errors that its author expects, and is known to be one statement.
        let columns = self.columns(&sql)?;
        let earlier = as_of.map(|as_of| self.as_of(&sql, as_of)).transpose()?;
        self.answer(&earlier.unwrap_or(sql), &columns, output)
    }
}
