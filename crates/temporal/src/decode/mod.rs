//! The [`TableDecoder`] of runs and Schedules.
//!
//! An entry is a whole run. Its rows replace those that the run had, because a server may take an
//! open run's last events back, and because durations and statuses span events.

mod failures;
pub(crate) mod free_text;
mod json;
mod markers;
mod operations;
mod payloads;
mod reduced;
mod run;
mod schedule;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use prost::Message;
use rowcast_payload::{Allowance, Keyring, Renderer};
use rowcast_table::{Change, DecodeError, Entry, Key, Outcome, TableDecoder, TableSchema};
use rowcast_table::{TableUpdate, Text, Updates, Value};

pub(crate) use failures::PLACEHOLDER;
pub(crate) use payloads::needs_definition;
pub(crate) use reduced::{is_reduced, original_size};

use crate::history::Id;
use crate::record::{FORMAT, Record, SizeClass, Subject, state, store};
use crate::secrets::SecretIds;
use crate::tables::{self, HISTORIES, Table, WORKFLOWS};
use crate::{Options, Values};
use payloads::Contents;

#[derive(Default)]
pub(crate) struct Decoder {
    renderer: Renderer,
    namespace_renderers: BTreeMap<Text, Renderer>,
    /// A count for the closing report; no row depends on it.
    pub(crate) unreadable_payloads: AtomicU64,
    deferred: Mutex<Vec<(Id, Record)>>,
}

impl Decoder {
    pub(crate) fn new(options: &Options) -> Decoder {
        let own = options.namespace_renderers.clone().into_iter();
        let namespace_renderers = own.map(|(name, it)| (name.as_str().into(), it)).collect();
        Decoder { renderer: options.renderer.clone(), namespace_renderers, ..Decoder::default() }
    }

    fn renderer(&self, id: &Id) -> &Renderer {
        let own = id.parts().first().and_then(|namespace| self.namespace_renderers.get(namespace));
        own.unwrap_or(&self.renderer)
    }

    pub(crate) fn keyring(&self, id: &Id) -> &Keyring {
        self.renderer(id).codecs().keyring()
    }

    /// The records that outgrew their [`SizeClass`] since the last call, each now in the next.
    pub(crate) fn take_deferred(&self) -> Vec<(Id, Record)> {
        std::mem::take(&mut self.deferred.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Whether a stored record has a key or free text that would not be stored today.
    pub(crate) fn needs_redaction(&self, id: &Id, record: &Record) -> bool {
        let secrets = SecretIds::of(record, self.keyring(id));
        let values = record.values.parse().unwrap_or_default();
        redact(record, &secrets, &values).is_some()
    }

    pub(crate) fn has_keys(&self) -> bool {
        self.namespace_renderers.values().chain([&self.renderer]).any(Renderer::has_keys)
    }

    /// The errors that the rows of its payloads would have, by their keys.
    pub(crate) fn unreadable(&self, id: &Id, record: &Record) -> BTreeMap<Key, Text> {
        let payloads = record.subject().payloads();
        let (table, error) = (payloads.id(), payloads.column("error"));
        let (mut updates, mut errors) = (Updates::new(), BTreeMap::new());
        // It fails only on a setting of values that did not parse.
        let _ = self.rows(id, record, &Allowance::new(), &mut updates);
        let key_length = tables::SCHEMA[table].key_columns().len();
        for update in updates.drain().filter(|update| update.table == table) {
            if let Change::Replace(row) = update.change
                && let Value::Text(text) = &row[error.index()]
            {
                errors.insert(Key(row[..key_length].to_vec()), text.clone());
            }
        }
        errors
    }

    /// Returns how many payloads were unreadable.
    fn rows(
        &self,
        id: &Id,
        record: &Record,
        allowance: &Allowance,
        out: &mut Updates,
    ) -> Result<i64, DecodeError> {
        let values: Values = record.values.parse().map_err(|_| DecodeError::new("bad values"))?;
        let secrets = SecretIds::of(record, self.keyring(id));
        let redacted = redact(record, &secrets, &values);
        let record = redacted.as_ref().unwrap_or(record);
        let renderer = self.renderer(id).clone().allowance(allowance.clone());
        let mut contents = Contents::new(&renderer, &values, &record.replies, secrets);
        let mut original = record.subject().originals().row(id);
        match record.subject() {
            Subject::Run => run::decode(id, record, &mut contents, &mut original, out),
            Subject::Schedule => schedule::decode(id, record, &mut contents, &mut original, out),
        }
        original
            .set("format", FORMAT)
            .set("server", record.server.as_deref())
            .set("server_state", record.server_state.as_deref())
            .set("revision", record.revision.as_deref())
            .set("stored_values", record.values.as_str())
            .set("lacks_values", record.lacks_values)
            .set("unreadable_payloads", contents.unreadable)
            .set("hidden_payloads", contents.hidden.get().max(record.hidden_payloads));
        original.finish(out);
        Ok(contents.unreadable)
    }

    fn replace(
        &self,
        subject: Subject,
        entry: Entry,
        out: &mut Updates,
    ) -> Result<(), DecodeError> {
        let id = Id::from_bytes(entry.key)?;
        let record = entry.value.map(Record::decode).transpose()?;
        if record.as_ref().is_none_or(|record| record.is_stored) {
            for table in tables::ALL.iter().filter(|table| table.owner == subject.originals().owner)
            {
                out.push(TableUpdate { table: table.id(), change: Change::DeletePrefix(id.key()) });
            }
        }
        let Some(mut record) = record else { return Ok(()) };
        let allowance = record.allowance();
        let unreadable = self.rows(&id, &record, &allowance, out)?;
        if allowance.fell_short() && record.size_class() != SizeClass::Large {
            out.drain().for_each(drop);
            record.size_class += 1;
            self.deferred.lock().unwrap_or_else(PoisonError::into_inner).push((id, record));
        } else {
            self.unreadable_payloads.fetch_add(unreadable.unsigned_abs(), Ordering::Relaxed);
        }
        Ok(())
    }
}

/// `record` without its secret key ids and the free text that `values` leaves out, if it has any.
fn redact(record: &Record, secrets: &SecretIds<'_>, values: &Values) -> Option<Record> {
    let concealed = secrets.conceal(record);
    if values.is_all() {
        return concealed;
    }
    let source = concealed.as_ref().unwrap_or(record);
    let reduced = source.map(|root, out| free_text::reduce(root, values, out));
    (!reduced.has_same_roots(record)).then_some(reduced)
}

/// Sets some cells of the row of `id`.
fn patch(table: &Table, id: &Id, cells: Vec<(&str, Value)>) -> TableUpdate {
    let set = cells.into_iter().map(|(column, value)| (table.column(column), value)).collect();
    let change = Change::Patch { key: id.key(), set, cleared: Vec::new() };
    TableUpdate { table: table.id(), change }
}

fn replace_original(id: &Id, record: Record) -> TableUpdate {
    let subject = record.subject();
    let Record { history, description, .. } = record;
    let size = if subject == Subject::Run { history.len() } else { description.len() };
    let mut cells = vec![("size", Value::Int(size as i64))];
    for (column, bytes) in [("description", description), ("history", history)] {
        if !bytes.is_empty() {
            cells.push((column, bytes.into()));
        }
    }
    patch(subject.originals(), id, cells)
}

impl TableDecoder for Decoder {
    fn schema(&self) -> &TableSchema {
        &tables::SCHEMA
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        let id = || Id::from_bytes(entry.key);
        match (entry.store, entry.value) {
            (store::RUN, _) => self.replace(Subject::Run, entry, out)?,
            (store::SCHEDULE, _) => self.replace(Subject::Schedule, entry, out)?,
            (store::RESTORED, Some(new)) => {
                out.push(replace_original(&id()?, Record::decode(new)?))
            }
            (store::DELETED, Some(status)) => {
                let id = id()?;
                out.push(patch(&HISTORIES, &id, vec![("server_state", state::DELETED.into())]));
                if status == b"RUNNING" {
                    out.push(patch(&WORKFLOWS, &id, vec![("status", run::UNKNOWN.into())]));
                }
            }
            (store::FORGOTTEN, Some(_)) => out.replace(tables::FORGOTTEN.id(), id()?.key().0),
            (store::SETTING, Some(value)) => {
                let row = [entry.key, value].map(|text| Text::from_bytes(text).into());
                out.replace(tables::SETTINGS.id(), row.into());
            }
            _ => return Ok(Outcome::Unknown),
        }
        Ok(Outcome::Decoded)
    }
}
