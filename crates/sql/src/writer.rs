use std::collections::{BTreeMap, BTreeSet};

use rowcast_engine::{
    Batch, Evidence, Loader, RAW_TABLE, Select, Sink, StreamState, TableChanges, Tally,
};
use rowcast_table::{Change, Column, Key, Row, TableId, TableInfo, TableSchema};

use crate::backend::{self, Access, Backend};
use crate::history::{self, Start};
use crate::load::Load;
use crate::transaction::Transaction;
use crate::unread::{self, End, Reasons};
use crate::{Error, Reader, Target, catalog, hook, reader, select, tables, views};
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

/// The schema of the last batch, whose tables are known to be in place.
struct Prepared {
    schema: TableSchema,
    /// For each of its tables, the history if it keeps one.
    histories: Vec<Option<TableInfo>>,
    /// Whether it is known to leave out no table of its stream.
    is_whole: bool,
    /// Its tables and histories that are hidden as unread, and what shows that they are.
    hidden: Reasons,
    evidence: Evidence,
}

impl Prepared {
    /// Whether `batch` may change which tables are unread.
    fn is_outdated_by(&mut self, batch: &Batch<'_>, advances: bool) -> bool {
        let (schema, hidden) = (batch.schema, &self.hidden);
        let is_hidden = |table: TableId| hidden.contains_key(schema[table].name());
        let raw_table = schema.find(RAW_TABLE);
        // Decoding again may take away the raw entries that a table was hidden for.
        let mut is_outdated = !advances && !hidden.is_empty() && batch.stores.is_some();
        let mut has_news = false;
        for store in batch.stores.into_iter().flat_map(Tally::keys) {
            has_news |= self.evidence.note_store(store);
        }
        for update in batch.blocks.iter().flat_map(|block| &block.updates) {
            match &update.change {
                Change::Replace(row) if Some(update.table) == raw_table => {
                    has_news |= self.evidence.note_row(&schema[update.table], row);
                }
                Change::Replace(_) | Change::Patch { .. } => is_outdated |= is_hidden(update.table),
                Change::Delete(_) | Change::DeletePrefix(_) => {}
            }
        }
        if has_news {
            let tables = hidden.keys().filter(|name| schema.find(name).is_some());
            is_outdated |= self.evidence.unread(schema).keys().ne(tables);
        }
        let mut revised = batch.revisions.iter().flat_map(|revision| &revision.rows);
        is_outdated || revised.any(|(table, _)| is_hidden(*table))
    }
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
        let is_prepared = self.prepared.as_ref().is_some_and(|prepared| {
            let is_history = prepared.histories.iter().flatten().any(|table| table.name() == name);
            (prepared.schema.find(name).is_some() || is_history)
                && !prepared.hidden.contains_key(name)
        });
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
        let (schema, checkpoint, stores) = (batch.schema, batch.checkpoint, batch.stores);
        let held = self.heights.get(stream).copied();
        let advances = checkpoint.height > held;
        let prepared = self.prepared.take().take_if(|prepared| {
            prepared.schema == *schema
                && (prepared.is_whole || !advances)
                && !prepared.is_outdated_by(&batch, advances)
        });
        let is_new_schema = prepared.is_none();

        let mut db = Transaction::begin(&mut *self.db, is_new_schema)?;
        let (mut prepared, restored) = match prepared {
            Some(prepared) => (prepared, Reasons::new()),
            None => prepare(&mut *db, stream, &batch, held)?,
        };
        let first_height = batch.blocks.iter().find_map(|block| block.height);
        let end = End { height: first_height, is_backdated: batch.is_backdated && !advances };

        history::record(&mut *db, &batch, &prepared.histories, held)?;
        let heights: Vec<u64> =
            held.into_iter().chain(batch.blocks.iter().filter_map(|block| block.height)).collect();
        for pair in heights.windows(2).filter(|pair| pair[0] + 1 < pair[1]) {
            history::note_hole(&mut *db, stream, pair[0] + 1, pair[1])?;
        }
        for changes in batch.fold() {
            // A hidden table has no row to delete.
            if !prepared.hidden.contains_key(schema[changes.table].name()) {
                apply(&mut *db, &schema[changes.table], changes)?;
            }
        }
        catalog::save_stream(&mut *db, stream, checkpoint, stores)?;
        if is_new_schema {
            prepared.evidence = unread::evidence(&mut *db, stream, schema)?;
            prepared.hidden = unread::hide(&mut *db, schema, &prepared.evidence, &restored, end)?;
            for history in &mut prepared.histories {
                history.take_if(|history| prepared.hidden.contains_key(history.name()));
            }
        }
        db.commit()?;
        drop(db);

        self.heights.extend(checkpoint.height.map(|height| (stream.to_owned(), height)));
        if let Some(sql) = self.after_schema_change.as_ref().filter(|_| is_new_schema) {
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

/// Puts the batch's tables, their histories and its views in place. Also returns those that were hidden.
fn prepare(
    db: &mut dyn Backend,
    stream: &str,
    batch: &Batch<'_>,
    held: Option<u64>,
) -> Result<(Prepared, Reasons), Error> {
    let schema = batch.schema;
    let (known, restored) = tables::open(db, schema)?;
    let (first, advances) =
        (batch.blocks.iter().find_map(|block| block.height), batch.checkpoint.height > held);
    if advances {
        tables::check_owners(db, stream, schema, &known)?;
    }
    if first.is_some()
        && let Some(lost) =
            catalog::lost_tables(db, stream)?.iter().find(|lost| schema.find(lost).is_some())
    {
        return Err(tables::conflict(
            db,
            lost,
            "was dropped, and only a whole state can fill it again; index one",
        ));
    }
    for table in schema.tables() {
        let known = known.get(table.name());
        tables::prepare(db, stream, table, known)?;
        tables::finish(db, table, known.is_none())?;
    }
    views::prepare(db, schema)?;
    let start = first.map(|height| Start {
        stream,
        known: &known,
        held,
        height,
        is_backdated: batch.is_backdated,
    });
    let histories =
        start.map(|start| history::prepare(db, schema, &start)).transpose()?.unwrap_or_default();
    history::prepare_functions(db, schema, &histories)?;
    let (hidden, evidence) = Default::default();
    Ok((
        Prepared { schema: schema.clone(), histories, is_whole: advances, hidden, evidence },
        restored,
    ))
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
