//! What the shared logic of writing and reading needs from each database: its [`Dialect`], its ways
//! to change a schema ([`Ddl`]), and a connection ([`Backend`]).

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::time::Duration;

use rowcast_engine::FirstWrite;
use rowcast_table::{Column, Index, Row, TableInfo, TableSchema};

use crate::as_of::AsOf;
use crate::dialect::Dialect;
use crate::{Error, ErrorKind, Output, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    /// For values that other users of the machine must not read.
    WritePrivate,
}

pub(crate) type TextRow = Vec<Option<String>>;

pub(crate) type Visit<'a> = dyn FnMut(Row) -> ControlFlow<()> + 'a;

/// Cancels a [`Reader`](crate::Reader)'s query on its server, from any thread.
pub struct CancelHandle(pub(crate) Box<dyn Fn() -> Result<()> + Send + Sync>);

impl CancelHandle {
    /// Asks the server to end the statement that is running, if any. That query then fails.
    ///
    /// # Errors
    /// If the server cannot be reached.
    pub fn cancel(&self) -> Result<()> {
        (self.0)()
    }
}

/// Changes to the schema that take other steps in each database. All run inside a transaction.
pub(crate) trait Ddl {
    fn build_index(&mut self, table: &TableInfo, index: &Index) -> Result<()>;

    /// Runs the statement that creates the view called `name`, which may be there already.
    fn replace_view(&mut self, name: &str, create: &str) -> Result<()>;

    /// Renames `table`, and puts in its place a stand-in: a view whose condition is `failure`.
    fn hide_table(&mut self, table: &TableInfo, failure: &str) -> Result<()>;

    /// Puts a hidden table back. [`Ddl::hide_table`] or [`Ddl::retire_stand_in`] must follow.
    fn restore_table(&mut self, name: &str) -> Result<()>;

    /// Removes what is left of the stand-in of a restored table.
    fn retire_stand_in(&mut self, _name: &str) -> Result<()> {
        Ok(())
    }

    /// The kind and name of each index, trigger and view on a restored table, but for its key.
    fn dependents(&mut self, name: &str) -> Result<Vec<(String, String)>>;

    /// Drops a restored table, and what rowcast has built on it.
    fn drop_restored(&mut self, name: &str) -> Result<()>;

    /// Makes what the database's own clients need to read `histories`, one for each table of `schema`.
    fn expose_histories(&mut self, _: &TableSchema, _: &[Option<TableInfo>]) -> Result<()> {
        Ok(())
    }

    fn migrate_from_format_1(&mut self) -> Result<()> {
        Ok(())
    }

    /// Lets a user's SQL name our tables without their schema, until the transaction ends.
    fn search_own_schema(&mut self) -> Result<()> {
        Ok(())
    }
}

/// A connection.
pub(crate) trait Backend: Dialect + Ddl + Send {
    /// The database's name, for messages.
    fn place(&self) -> &str;

    /// An error that says what is wrong with `table`.
    fn conflict(&self, table: &str, problem: &str) -> Error {
        Error::new(ErrorKind::Conflict, format!("table {table} of {} {problem}", self.place()))
    }

    /// Runs statements that return nothing.
    fn execute(&mut self, sql: &str) -> Result<()>;

    /// Runs a small query of our own.
    fn select(&mut self, sql: &str) -> Result<Vec<TextRow>>;

    /// The values of such a query that are not null, row after row.
    fn values(&mut self, sql: &str) -> Result<Vec<String>> {
        Ok(self.select(sql)?.into_iter().flatten().flatten().collect())
    }

    /// Counts `rows`, which are what follows a `FROM`.
    fn count(&mut self, rows: &str) -> Result<u64> {
        let count = self.values(&format!("SELECT count(*) FROM {rows}"))?;
        Ok(count.concat().parse().unwrap_or_default())
    }

    /// Whether a table, view or index has this name.
    fn exists(&mut self, name: &str) -> Result<bool>;

    /// The names of all tables and views.
    fn relations(&mut self) -> Result<BTreeSet<String>>;

    /// Keeps other writers off `stream` until the connection ends.
    fn lock(&mut self, stream: &str) -> Result<()>;

    /// Gives up that lock, however often it was taken.
    fn unlock(&mut self, stream: &str) -> Result<()>;

    /// Waits for the lock called `name`, which is then ours until [`Backend::end_turn`].
    fn begin_turn(&mut self, name: &str) -> Result<()>;

    fn end_turn(&mut self, name: &str) -> Result<()>;

    /// Removes deleted rows from the database's log, if that is up to us. Returns whether they are gone.
    fn scrub(&mut self) -> Result<bool> {
        Ok(true)
    }

    /// Begins a transaction. One that may create tables waits for others that may.
    fn begin(&mut self, creates_tables: bool) -> Result<()>;

    /// Begins a transaction that only reads, and sees one moment. A statement in it fails after `time_limit`.
    fn begin_reading(&mut self, time_limit: Option<Duration>) -> Result<()>;

    /// On a reader's connection, begins a transaction that sees one moment and may make scratch tables.
    fn begin_comparing(&mut self) -> Result<()>;

    fn commit(&mut self) -> Result<()>;

    /// Undoes the transaction. Should that fail, the database undoes it when the connection ends.
    fn rollback(&mut self);

    /// Bulk-inserts into `relation`, which has the columns of `table` and was created in this
    /// transaction. Rows may be buffered until [`Backend::end_appends`].
    fn append(&mut self, relation: &str, table: &TableInfo, rows: &[Row]) -> Result<()>;

    fn end_appends(&mut self) -> Result<()> {
        Ok(())
    }

    /// Inserts `rows`, which hold the key and then `values`; where the key exists, sets `values`.
    fn upsert(&mut self, table: &TableInfo, values: &[&Column], rows: &[Row]) -> Result<()>;

    /// The same for whole rows.
    fn replace(&mut self, table: &TableInfo, rows: &[Row]) -> Result<()> {
        self.upsert(table, &table.value_columns().iter().collect::<Vec<_>>(), rows)
    }

    /// Inserts whole rows, whose keys are not there yet.
    fn insert(&mut self, table: &TableInfo, rows: &[Row]) -> Result<()> {
        self.replace(table, rows)
    }

    /// Deletes the rows whose keys start with one of `prefixes`, which are all of one length.
    fn delete(&mut self, table: &TableInfo, prefixes: &[Row]) -> Result<()>;

    /// Ends the current versions in a history that these writes change, and returns the positions of
    /// those writes. Only a database for which that is faster than reading the versions does so.
    fn end_versions(&mut self, _: &TableInfo, _: &[FirstWrite<'_>]) -> Result<Vec<usize>> {
        Ok(Vec::new())
    }

    /// Visits the rows of `table` in key order, without holding many.
    fn scan(&mut self, table: &TableInfo, visit: &mut Visit<'_>) -> Result<()>;

    /// Answers a user's query, after [`Backend::begin_reading`].
    fn query(&mut self, query: &Query<'_>, output: &mut dyn Output) -> Result<()>;

    /// For a database whose queries run in another process.
    fn cancel_handle(&self) -> Option<CancelHandle> {
        None
    }
}

/// A user's query.
pub(crate) struct Query<'a> {
    pub(crate) sql: &'a str,
    /// The tables that rowcast made.
    pub(crate) tables: &'a [TableInfo],
    /// Those that are set aside as unread.
    #[cfg_attr(not(feature = "sqlite"), expect(dead_code))]
    pub(crate) hidden: &'a [TableInfo],
    pub(crate) as_of: Option<&'a AsOf>,
}
