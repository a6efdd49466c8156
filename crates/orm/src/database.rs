use std::sync::{Arc, PoisonError, RwLock};

use rowcast_payload::Codecs;

#[cfg(doc)]
use crate::Error;
use crate::error::Result;
use crate::journal;
use crate::setup::Encryption;
use crate::store::Changes;
use crate::values::Values;
use crate::writer::WriterLock;
use crate::{OrmDecoder, OrmSource, OrmSourceError, Schema, Store, Transaction, View, setup};

/// Commits that one step of a trim deletes, between which other writers get their turn.
const TRIM_STEP: usize = 4096;

/// The tables of a [`Schema`] in a [`Store`]. Threads can share it: one writes at a time, and
/// any number read meanwhile.
pub struct Database {
    store: Arc<dyn Store>,
    schema: Schema,
    /// Checks that SQL can hold each row that is written.
    decoder: OrmDecoder,
    values: RwLock<Arc<Values>>,
    writer: WriterLock,
}

impl Database {
    /// Opens `store`, whose values are plain protobuf, and records `schema` in it.
    ///
    /// The schema may add tables and fields to the one recorded before, and add, change or drop
    /// indexes, which are then built in one transaction. A store that has entries and no recorded
    /// schema, such as a copy of the Go ORM's, keeps its rows and has its indexes built again.
    ///
    /// # Errors
    /// If the store's rows would mean something else under `schema`, or break a new unique index;
    /// if its values are payloads; if a newer rowcast wrote it; or if it fails.
    pub fn open(store: impl Store + 'static, schema: &Schema) -> Result<Database> {
        Database::with_values(Arc::new(store), schema, Values::default())
    }

    /// Like [`open`](Database::open), and writes each value as a payload under `codecs`. Values
    /// are read whatever wrote them, plain ones too, given their key.
    ///
    /// Keys and index entries stay in clear. Encryption is not deterministic, so it is not for
    /// consensus state.
    ///
    /// # Errors
    /// As for that, if `codecs` cannot encode, or with [`Error::WrongKey`] or
    /// [`Error::NeedsEncryption`].
    pub fn open_with_codecs(
        store: impl Store + 'static,
        schema: &Schema,
        codecs: Codecs,
    ) -> Result<Database> {
        Database::with_values(Arc::new(store), schema, Values::payloads(codecs))
    }

    fn with_values(store: Arc<dyn Store>, schema: &Schema, values: Values) -> Result<Database> {
        let (schema, values) = (schema.clone(), RwLock::new(Arc::new(values)));
        let decoder = schema.decoder()?;
        let database = Database { store, schema, decoder, values, writer: WriterLock::default() };
        let mut transaction = database.begin()?;
        setup::prepare(&mut transaction, Encryption::Keep)?;
        transaction.commit()?;
        Ok(database)
    }

    /// The tables as of the last commit.
    ///
    /// # Errors
    /// If the store cannot be read.
    pub fn view(&self) -> Result<View<'_>> {
        // The lock lasts until the snapshot is taken, so that no row is under a key these codecs lack.
        let values = self.values.read().unwrap_or_else(PoisonError::into_inner);
        let snapshot = self.store.snapshot()?;
        Ok(View { schema: &self.schema, values: values.clone(), snapshot, pending: Changes::new() })
    }

    /// Begins a transaction, once another thread's has ended.
    ///
    /// # Errors
    /// If this thread [has one open](Error::TransactionOpen), or the store cannot be read.
    pub fn begin(&self) -> Result<Transaction<'_>> {
        let _writer = self.writer.acquire()?;
        let (view, store, decoder) = (self.view()?, &*self.store, &self.decoder);
        Ok(Transaction { view, store, decoder, journal: Changes::new(), _writer })
    }

    /// Writes values under `codecs` from now on, as after a new key is made active. They need the
    /// old keys until [`migrate`](Database::migrate) is done. It waits as a transaction does.
    ///
    /// # Errors
    /// As for [`open_with_codecs`](Database::open_with_codecs).
    pub fn set_codecs(&self, codecs: Codecs) -> Result<()> {
        self.change_codecs(codecs, Encryption::Keep)
    }

    /// Like [`set_codecs`](Database::set_codecs), for codecs that write an encrypted store in
    /// clear. They need the keys to `decrypt` with until [`migrate`](Database::migrate) is done.
    ///
    /// # Errors
    /// If `codecs` cannot encode, have a [wrong key](Error::WrongKey), or the store fails.
    pub fn stop_encrypting(&self, codecs: Codecs) -> Result<()> {
        self.change_codecs(codecs, Encryption::MayEnd)
    }

    fn change_codecs(&self, codecs: Codecs, encryption: Encryption) -> Result<()> {
        let (mut transaction, values) = (self.begin()?, Arc::new(Values::payloads(codecs)));
        transaction.view.values = Arc::clone(&values);
        setup::prepare(&mut transaction, encryption)?;
        // The lock is taken before the commit lets the next writer in, which must find the new codecs.
        let mut current = self.values.write().unwrap_or_else(PoisonError::into_inner);
        transaction.commit()?;
        *current = values;
        Ok(())
    }

    /// Deletes the change log's commits up to number `through`. A reader that has not had them
    /// must then load the whole state again. It waits as a transaction does.
    ///
    /// # Errors
    /// If this thread has a transaction open, or the store fails.
    pub fn trim_log(&self, through: u64) -> Result<()> {
        loop {
            let mut transaction = self.begin()?;
            transaction.journal = journal::trim(&*transaction.snapshot, through, TRIM_STEP)?;
            let is_last = transaction.journal.len() < TRIM_STEP;
            transaction.commit()?;
            if is_last {
                return Ok(());
            }
        }
    }

    /// The store's commits as a source for the engine, for indexing within this process. Like any
    /// other, it has no keys until it is given [`codecs`](OrmSource::codecs).
    ///
    /// # Errors
    /// If the store cannot be read.
    pub fn source(&self) -> Result<OrmSource, OrmSourceError> {
        OrmSource::new(Arc::clone(&self.store))
    }
}
