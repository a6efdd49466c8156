use std::ops::{Deref, DerefMut};

use rowcast_engine::{Batch, Loader, Select, Sink, StreamState, TableChanges};
use rowcast_table::{Column, Key, Row, TableInfo, TableSchema};

use crate::backend::{self, Access, Backend};
use crate::load::Load;
use crate::{Error, Target, catalog, select, tables, views};

/// The [`Sink`] for a SQLite file or a PostgreSQL schema.
///
/// Until its first commit it leaves no trace: a file that it created is removed again.
pub struct Writer {
    db: Box<dyn Backend>,
    /// The schema of the last batch, whose tables are known to be in place.
    prepared: Option<TableSchema>,
}

impl Writer {
    /// Connects to `target`.
    ///
    /// # Errors
    /// If it cannot be reached or opened, or a newer rowcast wrote it.
    pub fn open(target: &Target) -> Result<Writer, Error> {
        Ok(Writer { db: backend::connect(target, Access::Write)?, prepared: None })
    }

    /// Empties SQLite's write-ahead log, in which deleted rows linger. Returns false if a reader
    /// was in the way. PostgreSQL's logs and dead rows are its operator's to manage.
    ///
    /// # Errors
    /// If the database cannot be written.
    pub fn scrub(&mut self) -> Result<bool, Error> {
        self.db.scrub()
    }
}

impl Sink for Writer {
    type Error = Error;

    fn claim(&mut self, stream: &str) -> Result<Option<StreamState>, Error> {
        self.db.lock(stream)?;
        if !catalog::is_present(&mut *self.db)? {
            return Ok(None);
        }
        Ok(catalog::streams(&mut *self.db)?.remove(stream))
    }

    fn load<'a>(
        &'a mut self,
        stream: &'a str,
        schema: &'a TableSchema,
    ) -> Result<Box<dyn Loader<Error = Error> + 'a>, Error> {
        self.prepared = None;
        Ok(Box::new(Load::begin(Transaction::begin(&mut *self.db, true)?, stream, schema)?))
    }

    fn commit(&mut self, stream: &str, batch: Batch<'_>) -> Result<(), Error> {
        let (schema, checkpoint) = (batch.schema, batch.checkpoint);
        let is_new_schema = self.prepared.as_ref() != Some(schema);
        let mut db = Transaction::begin(&mut *self.db, is_new_schema)?;
        if is_new_schema {
            let known = tables::known(&mut *db)?;
            for table in schema.tables() {
                let known = known.get(table.name());
                tables::prepare(&mut *db, stream, table, known)?;
                tables::finish(&mut *db, table, known.is_none())?;
            }
            views::prepare(&mut *db, schema)?;
        }
        for changes in batch.fold() {
            apply(&mut *db, &schema[changes.table], changes)?;
        }
        catalog::save_stream(&mut *db, stream, checkpoint, None)?;
        db.commit()?;
        if is_new_schema {
            self.prepared = Some(schema.clone());
        }
        Ok(())
    }

    fn select(&mut self, select: &Select) -> Result<Vec<Row>, Error> {
        let name = select.table.name();
        if self.prepared.as_ref().is_none_or(|schema| schema.find(name).is_none()) {
            // A table of that name that is someone else's is refused at the commit.
            let db = &mut *self.db;
            if !catalog::is_present(db)? || !catalog::tables(db)?.contains_key(name) {
                return Ok(Vec::new());
            }
        }
        select::run(&mut *self.db, select)
    }

    fn begin_turn(&mut self, name: &str) -> Result<(), Error> {
        self.db.begin_turn(name)
    }

    fn end_turn(&mut self, name: &str) -> Result<(), Error> {
        self.db.end_turn(name)
    }
}

fn apply(db: &mut dyn Backend, table: &TableInfo, changes: TableChanges) -> Result<(), Error> {
    let mut prefixes: Vec<Row> =
        changes.deleted_prefixes.into_iter().chain(changes.deleted).map(|Key(key)| key).collect();
    prefixes.sort_by_key(Vec::len);
    for same_length in prefixes.chunk_by(|a, b| a.len() == b.len()) {
        db.delete(table, same_length)?;
    }
    if !changes.replaced.is_empty() {
        db.upsert(table, &table.value_columns().iter().collect::<Vec<_>>(), &changes.replaced)?;
    }
    for patch in changes.patched {
        let columns: Vec<&Column> =
            patch.columns.iter().map(|column| &table.columns()[column.index()]).collect();
        db.upsert(table, &columns, &patch.rows)?;
    }
    Ok(())
}

/// A connection in a transaction, which is rolled back unless it is committed.
pub(crate) struct Transaction<'a> {
    db: &'a mut (dyn Backend + 'static),
    is_committed: bool,
}

impl<'a> Transaction<'a> {
    fn begin(
        db: &'a mut (dyn Backend + 'static),
        creates_tables: bool,
    ) -> Result<Transaction<'a>, Error> {
        let transaction = Transaction { db, is_committed: false };
        transaction.db.begin(creates_tables)?;
        Ok(transaction)
    }

    pub(crate) fn commit(mut self) -> Result<(), Error> {
        self.db.commit()?;
        self.is_committed = true;
        Ok(())
    }
}

impl Deref for Transaction<'_> {
    type Target = dyn Backend;

    fn deref(&self) -> &Self::Target {
        self.db
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.db
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if !self.is_committed {
            self.db.rollback();
        }
    }
}
