use std::collections::{BTreeMap, BTreeSet};

use rowcast_engine::{Batch, Loader, RAW_TABLE, Select, Sink, StreamState};
use rowcast_table::{Row, TableSchema};

use crate::backend::{self, Access, Backend};
use crate::blocks::{self, Prepared};
use crate::load::Load;
use crate::transaction::Transaction;
use crate::{Error, Reader, Target, catalog, history, hook, reader, select};
#[cfg(unix)]
use crate::{sqlite::Sqlite, target::Location};

/// The [`Sink`] for a SQLite file or a PostgreSQL schema.
///
/// Until its first commit it leaves no trace: a file that it created is removed again. In
/// PostgreSQL, each commit notifies the channel `rowcast`.
pub struct Writer {
    db: Box<dyn Backend>,
    prepared: Option<Prepared>,
    /// Where the streams that it has claimed stand.
    heights: BTreeMap<String, u64>,
    after_schema_change: Option<String>,
}

impl Writer {
    /// Connects to `target`.
    ///
    /// # Errors
    /// If it cannot be reached or opened, or a newer rowcast wrote it.
    pub fn open(target: &Target) -> Result<Writer, Error> {
        backend::connect(target, Access::Write).map(Writer::new)
    }

    /// The same, for rows with decrypted values. A SQLite file and its logs are closed to other
    /// users first, whether or not the file is new.
    ///
    /// # Errors
    /// Also if the file's mode cannot be changed.
    pub fn open_private(target: &Target) -> Result<Writer, Error> {
        match &target.0 {
            #[cfg(unix)]
            Location::Sqlite(path) => Ok(Writer::new(Box::new(Sqlite::open_private(path)?))),
            _ => Writer::open(target),
        }
    }

    fn new(db: Box<dyn Backend>) -> Writer {
        Writer { db, prepared: None, heights: BTreeMap::new(), after_schema_change: None }
    }

    /// Runs `sql` after each commit that has made or changed a table or view, and once when `sql` is new.
    #[must_use]
    pub fn after_schema_change(self, sql: Option<String>) -> Writer {
        Writer { after_schema_change: sql, ..self }
    }

    /// Deletes what only heights below `before` need, from the histories of `tables`, or of all. It
    /// claims no stream, so a follower may go on meanwhile. Returns the rows deleted, by table.
    ///
    /// # Errors
    /// If there is no such history, it is of several streams, or the stream is not that far yet.
    pub fn prune(
        &mut self,
        before: u64,
        tables: &[String],
    ) -> Result<BTreeMap<String, u64>, Error> {
        if !catalog::is_present(&mut *self.db)? {
            return Err(reader::not_indexed(self.db.place()));
        }
        history::prune(&mut *self.db, before, tables)
    }

    /// Empties SQLite's write-ahead log, in which deleted rows linger. Returns false if a reader
    /// was in the way. PostgreSQL's logs and dead rows are its operator's to manage.
    ///
    /// # Errors
    /// If the database cannot be written.
    pub fn scrub(&mut self) -> Result<bool, Error> {
        self.db.scrub()
    }

    /// Goes on as a reader of what it has written.
    ///
    /// # Errors
    /// If nothing has been committed.
    pub fn into_reader(self) -> Result<Reader, Error> {
        Reader::new(self.db)
    }

    /// A table of that name that is someone else's is refused at the commit.
    fn has_table(&mut self, name: &str) -> Result<bool, Error> {
        let db = &mut *self.db;
        let is_prepared = self.prepared.as_ref().is_some_and(|prepared| prepared.has(name));
        Ok(db.exists(name)?
            && (is_prepared || catalog::is_present(db)? && catalog::tables(db)?.contains_key(name)))
    }
}

impl Sink for Writer {
    type Error = Error;

    fn claim(&mut self, stream: &str) -> Result<Option<StreamState>, Error> {
        self.db.lock(stream)?;
        if !catalog::is_present(&mut *self.db)? {
            return Ok(None);
        }
        let Some(mut state) = catalog::streams(&mut *self.db)?.remove(stream) else {
            return Ok(None);
        };
        state.lost_tables = catalog::lost_tables(&mut *self.db, stream)?;
        self.heights.extend(state.checkpoint.height.map(|height| (stream.to_owned(), height)));
        Ok(Some(state))
    }

    fn load<'a>(
        &'a mut self,
        stream: &'a str,
        schema: &'a TableSchema,
    ) -> Result<Box<dyn Loader<Error = Error> + 'a>, Error> {
        self.prepared = None;
        let db = Transaction::begin(&mut *self.db, true)?;
        Ok(Box::new(Load::begin(
            db,
            stream,
            schema,
            &mut self.heights,
            self.after_schema_change.as_deref(),
        )?))
    }

    fn commit(&mut self, stream: &str, batch: Batch<'_>) -> Result<(), Error> {
        let (held, height) = (self.heights.get(stream).copied(), batch.checkpoint.height);
        let (prepared, has_changed) =
            blocks::commit(&mut *self.db, stream, batch, held, self.prepared.take())?;
        self.heights.extend(height.map(|height| (stream.to_owned(), height)));
        if let Some(sql) = self.after_schema_change.as_ref().filter(|_| has_changed) {
            hook::run_if_due(&mut *self.db, sql)?;
        }
        self.prepared = Some(prepared);
        Ok(())
    }

    fn select(&mut self, select: &Select) -> Result<Vec<Row>, Error> {
        match self.has_table(select.table.name())? {
            true => select::run(&mut *self.db, select, false),
            false => Ok(Vec::new()),
        }
    }

    fn raw_stores(&mut self, stores: BTreeSet<String>) -> Result<BTreeSet<String>, Error> {
        match self.has_table(RAW_TABLE)? {
            true => select::raw_stores(&mut *self.db, stores),
            false => Ok(BTreeSet::new()),
        }
    }

    fn begin_turn(&mut self, name: &str) -> Result<(), Error> {
        self.db.begin_turn(name)
    }

    fn end_turn(&mut self, name: &str) -> Result<(), Error> {
        self.db.end_turn(name)
    }
}
