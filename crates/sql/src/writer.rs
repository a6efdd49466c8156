//! The sink.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_engine::{Batch, Checkpoint, Loader, RAW_TABLE, ReadBack, Select, Sink, StreamState};
use rowcast_table::{Row, TableSchema};

use crate::backend::{Access, Backend};
use crate::blocks::{self, Prepared};
use crate::load::{Committed, Load};
use crate::transaction::Transaction;
use crate::{Error, Reader, Result, Target, catalog, history, hook, select};

/// The [`Sink`] for a SQLite file or a PostgreSQL schema.
///
/// Until its first commit it leaves no trace: a file that it created is removed again. In
/// PostgreSQL, each commit notifies the channel `rowcast`.
pub struct Writer {
    db: Box<dyn Backend>,
    /// By stream.
    prepared: BTreeMap<String, Prepared>,
    committed: Committed,
    after_schema_change: Option<String>,
}

impl Writer {
    /// Connects to `target`.
    ///
    /// # Errors
    /// If it cannot be reached or opened, or a newer rowcast wrote it.
    pub fn open(target: &Target) -> Result<Writer> {
        target.connect(Access::Write).map(Writer::new)
    }

    /// The same, for rows with decrypted values. A SQLite file and its logs are closed to other
    /// users first, whether or not the file is new.
    ///
    /// # Errors
    /// Also if the file's mode cannot be changed.
    pub fn open_private(target: &Target) -> Result<Writer> {
        target.connect(Access::WritePrivate).map(Writer::new)
    }

    fn new(db: Box<dyn Backend>) -> Writer {
        let (prepared, committed) = Default::default();
        Writer { db, prepared, committed, after_schema_change: None }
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
    pub fn prune(&mut self, before: u64, tables: &[String]) -> Result<BTreeMap<String, u64>> {
        catalog::require(&mut *self.db)?;
        history::prune(&mut *self.db, before, tables)
    }

    /// As [`Reader::pruned_before`].
    ///
    /// # Errors
    /// If the database cannot be read.
    pub fn pruned_before(&mut self, tables: &[&str]) -> Result<u64> {
        if !self.has_catalog()? {
            return Ok(0);
        }
        catalog::pruned_before(&mut *self.db, tables)
    }

    /// The guessed tables that it has dropped since the last call, as their layouts no longer have them.
    pub fn take_dropped_guesses(&mut self) -> Vec<String> {
        std::mem::take(&mut self.committed.dropped)
    }

    /// Lets another writer claim `stream`.
    ///
    /// # Errors
    /// If the database cannot be reached.
    pub fn release(&mut self, stream: &str) -> Result<()> {
        self.db.unlock(stream)
    }

    /// Empties SQLite's write-ahead log, in which deleted rows linger. Returns false if a reader
    /// was in the way. PostgreSQL's logs and dead rows are its operator's to manage.
    ///
    /// # Errors
    /// If the database cannot be written.
    pub fn scrub(&mut self) -> Result<bool> {
        self.db.scrub()
    }

    /// Goes on as a reader of what it has written.
    ///
    /// # Errors
    /// If nothing has been committed.
    pub fn into_reader(self) -> Result<Reader> {
        Reader::new(self.db)
    }

    fn has_catalog(&mut self) -> Result<bool> {
        Ok(!self.prepared.is_empty() || catalog::is_present(&mut *self.db)?)
    }

    /// A table of that name that is someone else's is refused at the commit.
    fn has_table(&mut self, name: &str) -> Result<bool> {
        let db = &mut *self.db;
        let is_prepared = self.prepared.values().any(|prepared| prepared.has(name));
        Ok(db.exists(name)?
            && (is_prepared || catalog::is_present(db)? && catalog::tables(db)?.contains_key(name)))
    }
}

impl Sink for Writer {
    type Error = Error;

    fn claim(&mut self, stream: &str) -> Result<Option<StreamState>> {
        self.db.lock(stream)?;
        if !catalog::is_present(&mut *self.db)? {
            return Ok(None);
        }
        let Some(mut state) = catalog::streams(&mut *self.db)?.remove(stream) else {
            return Ok(None);
        };
        state.lost_tables = catalog::lost_tables(&mut *self.db, stream)?;
        self.committed
            .heights
            .extend(state.checkpoint.height.map(|height| (stream.to_owned(), height)));
        Ok(Some(state))
    }

    fn load<'a>(
        &'a mut self,
        stream: &'a str,
        schema: &'a TableSchema,
    ) -> Result<Box<dyn Loader<Error = Error> + 'a>> {
        self.prepared.clear();
        let db = Transaction::begin(&mut *self.db, true)?;
        let hook = self.after_schema_change.as_deref();
        Ok(Box::new(Load::begin(db, stream, schema, &mut self.committed, hook)?))
    }

    fn commit(&mut self, stream: &str, batch: Batch<'_>) -> Result<()> {
        let (stored, height) =
            (self.committed.heights.get(stream).copied(), batch.checkpoint.height);
        let (mut prepared, has_changed) =
            blocks::commit(&mut *self.db, stream, batch, stored, self.prepared.remove(stream))?;
        self.committed.heights.extend(height.map(|height| (stream.to_owned(), height)));
        self.committed.dropped.append(&mut prepared.dropped);
        if has_changed && let Some(sql) = &self.after_schema_change {
            hook::run_if_due(&mut *self.db, sql)?;
        }
        self.prepared.retain(|_, other| !has_changed || other.agrees_with(&prepared));
        self.prepared.insert(stream.to_owned(), prepared);
        Ok(())
    }

    fn read_back(&mut self) -> Option<&mut dyn ReadBack<Error = Error>> {
        Some(self)
    }
}

impl ReadBack for Writer {
    type Error = Error;

    fn select(&mut self, select: &Select) -> Result<Vec<Row>> {
        if !self.has_table(select.table.name())? {
            return Ok(Vec::new());
        }
        select::run(&mut *self.db, select, None)
    }

    fn checkpoints(&mut self) -> Result<BTreeMap<String, Checkpoint>> {
        if !self.has_catalog()? {
            return Ok(BTreeMap::new());
        }
        let streams = catalog::streams(&mut *self.db)?.into_iter();
        Ok(streams.map(|(name, state)| (name, state.checkpoint)).collect())
    }

    fn raw_stores(&mut self, stores: BTreeSet<String>) -> Result<BTreeSet<String>> {
        if !self.has_table(RAW_TABLE)? {
            return Ok(BTreeSet::new());
        }
        select::raw_stores(&mut *self.db, stores)
    }

    fn begin_turn(&mut self, name: &str) -> Result<()> {
        self.db.begin_turn(name)
    }

    fn end_turn(&mut self, name: &str) -> Result<()> {
        self.db.end_turn(name)
    }
}
