//! The parallel stage: entries in, checked updates out.
//!
//! An entry that cannot be decoded becomes a raw row. Only a decoder that breaks its own schema
//! is a failure.

use std::collections::BTreeSet;
use std::mem::{replace, take};
use std::sync::Arc;

use rowcast_table::{
    Change, Entry, Outcome, SchemaError, SchemaMismatch, TableDecoder, TableId, TableSchema,
    TableUpdate, Updates,
};

use crate::entries::Entries;
use crate::error::Fault;
use crate::report::{self, Failures};
use crate::{Failure, History, Revision, StoreCounts, Tally, backlog, raw};

/// What the engine's user has chosen for every decoder.
#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) shutdown: crate::Shutdown,
    /// To be added: a table's name and the indexed parts.
    pub(crate) indexes: Vec<(String, Vec<String>)>,
    pub(crate) history: Option<History>,
    pub(crate) is_strict: bool,
}

/// A decoder, with the schema that sinks see: its tables, the raw table and added indexes.
pub(crate) struct Decoding {
    pub(crate) decoder: Arc<dyn TableDecoder>,
    pub(crate) schema: TableSchema,
    /// The tables of added indexes that the schema lacks.
    pub(crate) missing_tables: Vec<String>,
    pub(crate) is_backdated: bool,
    pub(crate) raw_table: TableId,
    /// The stores with tables that are guesses.
    pub(crate) guessed_stores: BTreeSet<String>,
    is_strict: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Each key comes once, and there are no earlier rows to take back.
    State,
    Changes,
    /// What changes have replaced, which is only counted.
    Superseded,
}

#[derive(Default)]
pub(crate) struct Decoded {
    pub(crate) updates: Vec<TableUpdate>,
    pub(crate) revisions: Vec<Revision>,
    /// Keys whose last value may have been kept raw. Few stores have raw rows, so the deletions are
    /// made only once that is known.
    pub(crate) no_longer_raw: Entries,
    /// Roughly the bytes of memory that it holds.
    pub(crate) weight: usize,
    pub(crate) tally: Tally,
    /// The part of the tally that is not deletions.
    pub(crate) entered: Tally,
    pub(crate) superseded: Tally,
    pub(crate) failures: Failures,
}

impl Decoded {
    fn weighed(self) -> Decoded {
        let updates =
            self.updates.iter().map(|update| size_of::<TableUpdate>() + update.change.size());
        let rows: usize = updates.chain(self.revisions.iter().map(Revision::size)).sum();
        Decoded { weight: rows + self.no_longer_raw.size(), ..self }
    }
}

enum Verdict {
    Decoded,
    /// It has rows and stays raw too.
    Guessed {
        is_typed: bool,
        reason: String,
    },
    Skipped,
    Unknown,
    /// The key is known, and this is why it has no row.
    Failed(String),
}

impl Verdict {
    fn has_rows(&self) -> bool {
        matches!(self, Verdict::Decoded | Verdict::Guessed { .. })
    }

    fn counts(&self) -> StoreCounts {
        let is_decoded = matches!(self, Verdict::Decoded | Verdict::Guessed { is_typed: true, .. });
        let is_skipped = matches!(self, Verdict::Skipped);
        let is_raw = !is_decoded && !is_skipped;
        StoreCounts { decoded: is_decoded.into(), skipped: is_skipped.into(), raw: is_raw.into() }
    }

    fn raw_reason(&self) -> Option<&str> {
        match self {
            Verdict::Decoded | Verdict::Skipped => None,
            Verdict::Unknown => Some(raw::UNKNOWN_KEY),
            Verdict::Guessed { reason, .. } | Verdict::Failed(reason) => Some(reason),
        }
    }
}

fn count(tally: &mut Tally, store: &str, counts: StoreCounts) {
    match tally.get_mut(store) {
        _ if counts == StoreCounts::default() => {}
        Some(total) => *total += counts,
        None => drop(tally.insert(store.to_owned(), counts)),
    }
}

impl Decoding {
    pub(crate) fn new(
        decoder: Arc<dyn TableDecoder>,
        settings: &Settings,
        is_backdated: bool,
    ) -> Result<Decoding, SchemaError> {
        let Settings { ref indexes, ref history, is_strict, .. } = *settings;
        let mut schema = decoder.schema().clone();
        let raw_table = schema.add(raw::raw_table()?)?;
        let mut missing_tables = Vec::new();
        for (table, parts) in indexes {
            match schema.find(table) {
                Some(_) => schema.add_index(table, parts)?,
                None => missing_tables.push(table.clone()),
            }
        }
        if let Some(history) = history {
            history.apply(&mut schema)?;
        }
        let guessed =
            schema.iter().map(|(id, _)| schema.origin(id)).filter(|it| it.guess.is_some());
        let guessed_stores = guessed.filter_map(|origin| origin.store.clone()).collect();
        Ok(Decoding {
            decoder,
            schema,
            missing_tables,
            is_backdated,
            raw_table,
            guessed_stores,
            is_strict,
        })
    }

    /// Checks updates that a source made itself.
    pub(crate) fn accept(
        &self,
        updates: Vec<TableUpdate>,
        revisions: Vec<Revision>,
    ) -> Result<Decoded, Fault> {
        let bad = |mismatch| Fault::Decoder(format!("the source gave a bad update: {mismatch}"));
        for update in &updates {
            self.check(update, Mode::Changes).map_err(bad)?;
        }
        for (table, row) in revisions.iter().flat_map(|revision| &revision.rows) {
            let update = TableUpdate { table: *table, change: Change::Replace(row.clone()) };
            self.check(&update, Mode::State).map_err(bad)?;
        }
        Ok(Decoded { updates, revisions, ..Decoded::default() }.weighed())
    }

    pub(crate) fn decode(&self, entries: &Entries, mode: Mode) -> Result<Decoded, Fault> {
        let mut decoded =
            Decoded { updates: Vec::with_capacity(entries.iter().len()), ..Decoded::default() };
        let mut scratch = Updates::new();
        // Entries come in long runs of one store, so the tally is looked up once for each run.
        let (mut store, mut of_store) = ("", StoreCounts::default());
        for mut entry in entries.iter() {
            entry.is_initial = mode != Mode::Changes;
            let verdict = self.decode_entry(entry, mode, &mut scratch, &mut decoded)?;
            let counts = verdict.counts();
            if mode == Mode::Superseded {
                decoded.updates.clear();
                count(&mut decoded.superseded, entry.store, counts);
                continue;
            }
            if let Verdict::Failed(first_reason) = verdict {
                if self.is_strict && entry.value.is_some() {
                    let key = hex::encode(&entry.key[..entry.key.len().min(80)]);
                    let message = format!("key {key} of store `{}`: {first_reason}", entry.store);
                    return Err(Fault::Undecodable(message));
                }
                let failure = (entry.store.to_owned(), Failure { count: 1, first_reason });
                report::add_failures(&mut decoded.failures, [failure]);
            }
            if !std::ptr::eq(store, entry.store) {
                count(&mut decoded.tally, replace(&mut store, entry.store), take(&mut of_store));
            }
            of_store += counts;
            if mode == Mode::Changes && entry.value.is_some() {
                count(&mut decoded.entered, entry.store, counts);
            }
        }
        count(&mut decoded.tally, store, of_store);
        Ok(match mode {
            // Nothing is gained by running far ahead of a load, so its rows need not be measured.
            Mode::State => Decoded { weight: backlog::MAX_BYTES / 12, ..decoded },
            _ => decoded.weighed(),
        })
    }

    fn decode_entry(
        &self,
        entry: Entry<'_>,
        mode: Mode,
        scratch: &mut Updates,
        decoded: &mut Decoded,
    ) -> Result<Verdict, Fault> {
        let out = &mut decoded.updates;
        let verdict = self.attempt(entry, mode, scratch, out)?;
        if mode == Mode::Changes && entry.value.is_some() && !verdict.has_rows() {
            // The key's last value may have had a row.
            self.attempt(Entry::delete(entry.store, entry.key), mode, scratch, out)?;
        }
        if let (Some(reason), Some(value)) = (verdict.raw_reason(), entry.value) {
            let change = Change::Replace(raw::row(entry.store, entry.key, value, reason));
            out.push(TableUpdate { table: self.raw_table, change });
        } else if mode == Mode::Changes {
            decoded.no_longer_raw.push(Entry::delete(entry.store, entry.key));
        }
        Ok(verdict)
    }

    /// Runs the decoder, and moves its updates to `out` only if all of them can be stored.
    #[inline]
    fn attempt(
        &self,
        entry: Entry<'_>,
        mode: Mode,
        scratch: &mut Updates,
        out: &mut Vec<TableUpdate>,
    ) -> Result<Verdict, Fault> {
        let verdict = match self.decoder.decode(entry, scratch) {
            Ok(Outcome::Decoded) => {
                match scratch.iter().try_for_each(|update| self.check(update, mode)) {
                    Ok(()) if self.guessed_stores.is_empty() => Verdict::Decoded,
                    Ok(()) => {
                        let guessed = scratch.first().and_then(|it| self.guessed(it.table));
                        guessed.unwrap_or(Verdict::Decoded)
                    }
                    Err(SchemaMismatch::Unstorable(reason)) => {
                        Verdict::Failed(self.unstorable(scratch, reason))
                    }
                    Err(mismatch) => {
                        let (store, key) = (entry.store, entry.key.escape_ascii());
                        return Err(Fault::Decoder(format!(
                            "the decoder gave a bad update for key \"{key}\" of store `{store}`: {mismatch}"
                        )));
                    }
                }
            }
            Ok(Outcome::Skipped) => Verdict::Skipped,
            Ok(Outcome::Unknown) => Verdict::Unknown,
            Err(error) => Verdict::Failed(error.to_string()),
        };
        let updates = scratch.drain();
        if verdict.has_rows() {
            updates.for_each(|update| out.push(update));
        }
        Ok(verdict)
    }

    /// The verdict on an entry whose first row is in `table`, if that is a guess.
    fn guessed(&self, table: TableId) -> Option<Verdict> {
        let is_typed = self.schema.origin(table).guess.as_ref()?.is_typed;
        let reason = raw::guessed_reason(self.schema[table].name(), is_typed);
        Some(Verdict::Guessed { is_typed, reason })
    }

    /// A table of a newer module must be known to lack the entry, so the reason names it.
    #[cold]
    fn unstorable(&self, updates: &Updates, reason: String) -> String {
        let mut unfit = updates.iter().filter(|it| self.check(it, Mode::Changes).is_err());
        match unfit.next().map(|update| update.table) {
            Some(table) if self.schema.origin(table).newer.is_some() => {
                format!("{}: {reason}", self.schema[table].name())
            }
            _ => reason,
        }
    }

    fn check(&self, update: &TableUpdate, mode: Mode) -> Result<(), SchemaMismatch> {
        if update.table >= self.raw_table {
            return Err(SchemaMismatch::Schema("its table is not in the decoder's schema".into()));
        }
        if mode == Mode::State && !matches!(update.change, Change::Replace(_)) {
            let rule = "a state consists of whole rows; send patches and deletions in blocks";
            return Err(SchemaMismatch::Schema(rule.into()));
        }
        // The decoder's schema lacks the indexes that a user adds, whose limits must not reject a row.
        update.change.check(&self.decoder.schema()[update.table])
    }
}
