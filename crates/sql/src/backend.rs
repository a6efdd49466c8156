//! What the shared logic of writing and reading needs from each database.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::time::Duration;

use rowcast_engine::FirstWrite;
use rowcast_table::{Column, Row, TableInfo};

use crate::dialect::Dialect;
use crate::history::AsOf;
use crate::target::Location;
use crate::{CancelHandle, Error, Output, Target, postgres, sqlite};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

pub(crate) type TextRow = Vec<Option<String>>;

pub(crate) type Visit<'a> = dyn FnMut(Row) -> ControlFlow<()> + 'a;

pub(crate) trait Backend: Send {
    fn dialect(&self) -> &Dialect;

    /// The database's name, for messages.
    fn place(&self) -> &str;

    /// Runs statements that return nothing.
    fn execute(&mut self, sql: &str) -> Result<(), Error>;

    /// Runs a small query of our own.
    fn select(&mut self, sql: &str) -> Result<Vec<TextRow>, Error>;

    /// Whether a table, view or index has this name.
    fn exists(&mut self, name: &str) -> Result<bool, Error>;

    /// The names of all tables and views.
    fn relations(&mut self) -> Result<BTreeSet<String>, Error> {
        let rows = self.select(&self.dialect().list_relations())?;
        Ok(rows.into_iter().flatten().flatten().collect())
    }

    /// Counts `rows`, which are what follows a `FROM`.
    fn count(&mut self, rows: &str) -> Result<u64, Error> {
        let count = self.select(&format!("SELECT count(*) FROM {rows}"))?.concat().pop().flatten();
        Ok(count.and_then(|count| count.parse().ok()).unwrap_or_default())
    }

    /// Keeps other writers off `stream` until the connection ends.
    fn lock(&mut self, stream: &str) -> Result<(), Error>;

    /// Waits for the lock called `name`, which is then ours until it is given back.
    fn begin_turn(&mut self, name: &str) -> Result<(), Error>;

    fn end_turn(&mut self, name: &str) -> Result<(), Error>;

    /// Returns whether deleted rows are now out of the database's log too, where we can see to that.
    fn scrub(&mut self) -> Result<bool, Error> {
        Ok(true)
    }

    /// Begins a transaction. One that may create tables waits for others that may.
    fn begin(&mut self, creates_tables: bool) -> Result<(), Error>;

    fn commit(&mut self) -> Result<(), Error>;

    /// Undoes the transaction. Should that fail, the database undoes it when the connection ends.
    fn rollback(&mut self);

    /// Bulk-inserts into `relation`, which has the columns of `table` and was created in this
    /// transaction. Rows may be held back until [`Backend::end_appends`].
    fn append(&mut self, relation: &str, table: &TableInfo, rows: &[Row]) -> Result<(), Error>;

    fn end_appends(&mut self) -> Result<(), Error>;

    /// Inserts `rows`, which hold the key and then `values`; where the key exists, sets `values`.
    fn upsert(&mut self, table: &TableInfo, values: &[&Column], rows: &[Row]) -> Result<(), Error>;

    /// Inserts whole rows, whose keys are not there yet.
    fn insert(&mut self, table: &TableInfo, rows: &[Row]) -> Result<(), Error> {
        self.upsert(table, &table.value_columns().iter().collect::<Vec<_>>(), rows)
    }

    /// Where that saves reading them: ends the current versions in `history` that `writes` change, and
    /// returns the positions of those writes.
    fn end_versions(
        &mut self,
        _history: &TableInfo,
        _writes: &[FirstWrite<'_>],
    ) -> Result<Vec<usize>, Error> {
        Ok(Vec::new())
    }

    /// Runs a statement that builds an index.
    fn build_index(&mut self, sql: &str) -> Result<(), Error> {
        self.execute(sql)
    }

    /// Deletes the rows whose keys start with one of `prefixes`, which are all of one length.
    fn delete(&mut self, table: &TableInfo, prefixes: &[Row]) -> Result<(), Error>;

    /// Visits the rows of `table` in key order, without holding many.
    fn scan(&mut self, table: &TableInfo, visit: &mut Visit<'_>) -> Result<(), Error>;

    /// Begins a transaction that only reads, and sees one moment. A statement in it fails after `time_limit`.
    fn begin_reading(&mut self, time_limit: Option<Duration>) -> Result<(), Error>;

    /// On a reader's connection, begins a transaction that sees one moment and may make scratch tables.
    fn begin_comparing(&mut self) -> Result<(), Error> {
        self.execute("PRAGMA query_only = OFF; BEGIN")
    }

    /// For a database whose queries run in another process.
    fn cancel_handle(&self) -> Option<CancelHandle> {
        None
    }

    /// Answers a user's query, in such a transaction. `tables` are those that rowcast made.
    fn query(
        &mut self,
        sql: &str,
        tables: &[TableInfo],
        as_of: Option<&AsOf<'_>>,
        output: &mut dyn Output,
    ) -> Result<(), Error>;
}

pub(crate) fn connect(target: &Target, access: Access) -> Result<Box<dyn Backend>, Error> {
    Ok(match &target.0 {
        Location::Sqlite(path) => Box::new(sqlite::Sqlite::open(path, access)?),
        Location::Scratch => Box::new(sqlite::Sqlite::scratch()?),
        Location::Postgres(conninfo) => Box::new(postgres::Postgres::connect(conninfo, access)?),
    })
}
