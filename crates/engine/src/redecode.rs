//! Decoding again what the tables hold undecoded, and their history with it, without the source.

use std::sync::Arc;

use rowcast_table::{
    Change, Entry, Guess, Key, LayoutSignature, ORIGINAL_COLUMN, Outcome, Retention, Row,
    SchemaError, TableDecoder, TableId, TableInfo, TableUpdate, Updates, Value,
};

use crate::clashes::{self, NewRow, Repeats};
use crate::{
    Block, Checkpoint, Condition, Feed, RedecodeError, Revision, Select, Stopped, Version, raw,
    raw_table,
};

/// Applies a decoder to what an earlier one left in the raw table and in `_raw` columns, for a
/// [`Source`](crate::Source) to use. It commits as it goes, and may be run again after a kill.
pub struct Redecoder {
    decoder: Arc<dyn TableDecoder>,
    checkpoint: Checkpoint,
    done: Redecoded,
}

/// What a [`Redecoder`] did to the current tables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Redecoded {
    /// Raw entries that became typed rows, or were skipped.
    pub moved: u64,
    /// Those of them whose layout is a guess, and which so stay in the raw table too.
    pub guessed: u64,
    /// Entries that are still undecoded.
    pub raw: u64,
    /// Rows that no longer need their `_raw`.
    pub completed: u64,
}

fn rows_of(
    decoder: &dyn TableDecoder,
    store: &str,
    key: &[u8],
    value: &[u8],
) -> Option<Vec<(TableId, Row)>> {
    let mut entry = Entry::set(store, key, value);
    entry.is_initial = true;
    let mut updates = Updates::new();
    let row = |TableUpdate { table, change }| {
        change.check(decoder.schema().tables().get(table.index())?).ok()?;
        if let Change::Replace(row) = change { Some((table, row)) } else { None }
    };
    match decoder.decode(entry, &mut updates).ok()? {
        Outcome::Decoded => updates.drain().map(row).collect(),
        Outcome::Skipped => Some(Vec::new()),
        Outcome::Unknown => None,
    }
}

/// What `revise` makes of these `rows` of the history of `table`.
fn revisions(table: &TableInfo, rows: Vec<Row>, revise: &Revise<'_>) -> Vec<Revision> {
    rows.into_iter().filter_map(|row| revise(&Version::from_history(table, row)?)).collect()
}

type Revise<'a> = dyn Fn(&Version) -> Option<Revision> + 'a;

impl Redecoder {
    /// Makes the decoder's new tables and columns, or has a change that would lose data refused.
    /// Every commit has `checkpoint`. The new tables' history is [backdated](Feed::backdate) if that is on.
    ///
    /// # Errors
    /// If the run has stopped.
    pub fn begin(
        feed: &mut Feed,
        decoder: Arc<dyn TableDecoder>,
        checkpoint: Checkpoint,
    ) -> Result<Redecoder, Stopped> {
        let redecoder = Redecoder { decoder, checkpoint, done: Redecoded::default() };
        redecoder.commit(feed, Block::new())?;
        Ok(redecoder)
    }

    /// Comes before [`Redecoder::begin`], at which a sink empties each guess that has changed from
    /// `stored` to `next`. It finds now what would end the run then, and writes nothing.
    ///
    /// # Errors
    /// If two entries would be one row, or the run has stopped.
    pub fn check_changed_guesses(
        feed: &mut Feed,
        decoder: &Arc<dyn TableDecoder>,
        stored: &LayoutSignature,
        next: &LayoutSignature,
    ) -> Result<(), RedecodeError> {
        if !stored.changes_guess(next) {
            return Ok(());
        }
        let (table, schema, guesses) = (raw_table()?, decoder.schema(), stored.guesses());
        let entries = Select::all(table.clone());
        let mut repeats = Some(Repeats::new(clashes::MAX_HASHES));
        while let Some(mut pass) = repeats {
            for store in next.stores() {
                let is_of_store = Condition::Equals(table.column("store")?, store.into());
                feed.pages(&entries.clone().and(is_of_store), |feed, rows| {
                    let mut typed = Vec::new();
                    for row in &rows {
                        let Some((key, value)) = raw::entry(row) else { continue };
                        let rows = rows_of(&**decoder, store, key, value).into_iter().flatten();
                        typed.extend(rows.map(|(id, new)| NewRow::new(schema, id, new, row)));
                    }
                    pass.add(schema, &typed)?;
                    // A guess has only rows of raw entries, which were just compared with each other.
                    typed.retain(|row| !guesses.contains(schema[row.table].name()));
                    clashes::check(feed, schema, &typed)
                })?;
            }
            repeats = pass.next_pass();
        }
        Ok(())
    }

    /// Hands over a block of the source's own.
    ///
    /// # Errors
    /// If the run has stopped.
    pub fn commit(&self, feed: &mut Feed, block: Block) -> Result<(), Stopped> {
        feed.block(&self.decoder, block, self.checkpoint.clone())
    }

    /// What was done so far.
    pub fn done(&self) -> Redecoded {
        self.done
    }

    /// The rows that an entry stands for, if it is decoded or skipped.
    pub fn rows_of(&self, store: &str, key: &[u8], value: &[u8]) -> Option<Vec<(TableId, Row)>> {
        rows_of(&*self.decoder, store, key, value)
    }

    /// Revises the history of `table`: `revise` sees each version whose row meets `condition`.
    ///
    /// # Errors
    /// If the run has stopped.
    pub fn past(
        &self,
        feed: &mut Feed,
        table: &TableInfo,
        condition: impl Fn(&TableInfo) -> Result<Condition, SchemaError>,
        revise: impl Fn(&Version) -> Option<Revision>,
    ) -> Result<(), RedecodeError> {
        let Ok(history) = table.history() else { return Ok(()) };
        feed.pages(&Select::all(history.clone()).and(condition(&history)?), |feed, rows| {
            let mut block = Block::new();
            block.revisions = revisions(table, rows, &revise);
            Ok(self.commit(feed, block)?)
        })
    }

    /// Decodes the raw entries of `store`.
    ///
    /// # Errors
    /// If two of them would be one row, or the run has stopped.
    pub fn raw_entries(&mut self, feed: &mut Feed, store: &str) -> Result<(), RedecodeError> {
        let (table, schema) = (raw_table()?, self.decoder.schema());
        // A guess whose layout is not given keeps its rows, so its entries must keep their reasons.
        let has_layout = schema.has_layout_for(store);
        let is_left_alone = |row: &[Value]| !has_layout && raw::guessed(row).is_some();
        let is_of_store =
            |table: &TableInfo| Ok(Condition::Equals(table.column("store")?, store.into()));
        let revise = |version: &Version| {
            let (key, value) = raw::entry(&version.row).filter(|_| !is_left_alone(&version.row))?;
            let rows = self.rows_of(store, key, value)?;
            let raw_key = self.guess(&rows).is_none().then(|| Key(version.row[..2].to_vec()));
            Some(Revision { raw_key, ..Revision::of(version, rows) })
        };
        // The current entries go first, as only they show a layout that gives two keys one row.
        let mut done = self.done;
        feed.pages(&Select::all(table.clone()).and(is_of_store(&table)?), |feed, rows| {
            let (mut block, mut typed) = (Block::counted(), Vec::new());
            for row in &rows {
                let Some((key, value)) = raw::entry(row) else { continue };
                if is_left_alone(row) {
                    done.raw += u64::from(matches!(raw::guessed(row), Some((_, false))));
                    continue;
                }
                let decoded = self.rows_of(store, key, value);
                let guess = decoded.as_ref().and_then(|rows| self.guess(rows));
                if decoded.is_none() || guess.is_some_and(|guess| !guess.is_typed) {
                    done.raw += 1;
                } else {
                    done.moved += 1;
                    done.guessed += u64::from(guess.is_some());
                }
                let rows = decoded.into_iter().flatten();
                typed.extend(rows.map(|(id, new)| NewRow::new(schema, id, new, row)));
                // Those that stay raw get their new reason.
                block.set(store, key, value);
                block
                    .supersedes_raw(store, raw::guessed(row).is_some_and(|(_, is_typed)| is_typed));
            }
            clashes::check(feed, schema, &typed)?;
            let keys = rows.iter().map(|row| Key(row[..2].to_vec()));
            let history = table.history()?;
            let is_current = Condition::IsNull(history.column("_to")?);
            let current = feed.select(Select::all(history).among(keys).and(is_current))?;
            block.revisions = revisions(&table, current, &revise);
            Ok::<_, RedecodeError>(self.commit(feed, block)?)
        })?;
        self.past(feed, &table, is_of_store, revise)?;
        self.done = done;
        Ok(())
    }

    /// The guess that made one entry's `rows`, if one did.
    fn guess(&self, rows: &[(TableId, Row)]) -> Option<&Guess> {
        self.decoder.schema().origin(rows.first()?.0).guess.as_ref()
    }

    /// Has the decoder [redo](TableDecoder::redo) the rows of `table` that have a `_raw`.
    ///
    /// # Errors
    /// If the run has stopped.
    pub fn incomplete_rows(&mut self, feed: &mut Feed, id: TableId) -> Result<(), RedecodeError> {
        let table = &self.decoder.schema()[id];
        let Ok(original) = table.column(ORIGINAL_COLUMN) else { return Ok(()) };
        let is_incomplete =
            |table: &TableInfo| Ok(Condition::IsSet(table.column(ORIGINAL_COLUMN)?));
        let redo = |row: &Row| match &row[original.index()] {
            Value::Bytes(bytes) => self.decoder.redo(id, row, bytes),
            _ => None,
        };
        if table.retention() != Retention::Everything {
            self.past(feed, table, is_incomplete, |version| {
                Some(Revision::of(version, vec![(id, redo(&version.row)?)]))
            })?;
        }
        let mut completed = 0;
        feed.pages(&Select::all(table.clone()).and(is_incomplete(table)?), |feed, rows| {
            let mut block = Block::new();
            for fresh in rows.iter().filter_map(redo) {
                completed += u64::from(fresh[original.index()] == Value::Null);
                block.update(TableUpdate { table: id, change: Change::Replace(fresh) });
            }
            self.commit(feed, block)
        })?;
        self.done.completed += completed;
        Ok(())
    }
}
