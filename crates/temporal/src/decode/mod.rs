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
pub(crate) mod secrets;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use prost::Message;
use rowcast_payload::{Allowance, Keyring, Renderer, Reservation};
use rowcast_table::{
    Change, DecodeError, Entry, Key, Outcome, TableDecoder, TableSchema, TableUpdate, Text,
    Updates, Value,
};

pub(crate) use failures::PLACEHOLDER;
pub(crate) use payloads::digest;
pub(crate) use reduced::{is_reduced, original_size};

use crate::api::{HISTORY, RUN_DESCRIPTION, SCHEDULE_DESCRIPTION, View};
use crate::history::Id;
use crate::tables::{self, Draft, Table};
use crate::{Options, Values};
use payloads::Contents;
use secrets::SecretIds;

/// The version of the `history` and `description` columns.
pub(crate) const FORMAT: i64 = 1;

/// The stores that entries are in. The first four hold a [`Record`].
pub(crate) mod store {
    pub(crate) const RUN: &str = "temporal/run";
    pub(crate) const SCHEDULE: &str = "temporal/schedule";
    /// Originals whose key ids were put back, which changes no other row.
    pub(crate) const RESTORED_RUN: &str = "temporal/restored-run";
    pub(crate) const RESTORED_SCHEDULE: &str = "temporal/restored-schedule";
    /// Runs that their server no longer has, each with its last known status.
    pub(crate) const DELETED: &str = "temporal/deleted";
    pub(crate) const FORGOTTEN: &str = "temporal/forgotten";
    pub(crate) const SETTING: &str = "temporal/setting";
}

/// The values of `server_state`.
pub(crate) mod state {
    pub(crate) const OPEN: &str = "OPEN";
    pub(crate) const CLOSED: &str = "CLOSED";
    pub(crate) const DELETED: &str = "DELETED";
}

/// What has rows of its own, and an original that they can be made from again.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Run,
    Schedule,
}

impl Subject {
    pub(crate) fn store(self) -> &'static str {
        match self {
            Subject::Run => store::RUN,
            Subject::Schedule => store::SCHEDULE,
        }
    }

    pub(crate) fn restored_store(self) -> &'static str {
        match self {
            Subject::Run => store::RESTORED_RUN,
            Subject::Schedule => store::RESTORED_SCHEDULE,
        }
    }

    pub(crate) fn originals(self) -> &'static Table {
        match self {
            Subject::Run => &tables::HISTORIES,
            Subject::Schedule => &tables::SCHEDULES,
        }
    }

    pub(crate) fn payloads(self) -> &'static Table {
        match self {
            Subject::Run => &tables::PAYLOADS,
            Subject::Schedule => &tables::SCHEDULE_PAYLOADS,
        }
    }
}

/// All that decoding a run or a Schedule depends on, apart from keys. It is never stored as such.
#[derive(Clone, Message)]
pub(crate) struct Record {
    /// A canonical `History`.
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) history: Vec<u8>,
    /// The server's canonical description of a Schedule, or of what an open run is waiting for.
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) description: Vec<u8>,
    #[prost(string, optional, tag = "3")]
    pub(crate) server: Option<String>,
    #[prost(string, optional, tag = "4")]
    pub(crate) server_state: Option<String>,
    /// Changes whenever the server's copy does.
    #[prost(string, optional, tag = "5")]
    pub(crate) revision: Option<String>,
    /// The [`Values`] to store.
    #[prost(string, tag = "6")]
    pub(crate) values: String,
    /// Whether there are rows to replace.
    #[prost(bool, tag = "7")]
    pub(crate) is_held: bool,
    /// What a codec server made of each payload, by its [`digest`].
    #[prost(btree_map = "string, message", tag = "8")]
    pub(crate) replies: BTreeMap<String, Reply>,
    /// Places that may hold encrypted payloads which this copy does not show.
    #[prost(int64, tag = "9")]
    pub(crate) hidden_payloads: i64,
    /// Whether an earlier setting left out what `values` would keep.
    #[prost(bool, tag = "10")]
    pub(crate) lacks_values: bool,
    #[prost(enumeration = "SizeClass", tag = "11")]
    pub(crate) size_class: i32,
}

impl Record {
    /// The history and the description.
    pub(crate) fn roots(&self, subject: Subject) -> [View<'_>; 2] {
        let described = match subject {
            Subject::Run => RUN_DESCRIPTION,
            Subject::Schedule => SCHEDULE_DESCRIPTION,
        };
        [View::new(HISTORY, &self.history), View::new(described, &self.description)]
    }

    /// A copy with what `rewrite` makes of each root.
    fn rewritten(
        &self,
        subject: Subject,
        mut rewrite: impl FnMut(View<'_>, &mut Vec<u8>),
    ) -> Record {
        let [history, description] = self.roots(subject).map(|root| {
            let mut out = Vec::with_capacity(root.bytes.len());
            rewrite(root, &mut out);
            out
        });
        Record { history, description, ..self.clone() }
    }
}

/// How much a record may unpack. Nothing tells that beforehand, so each starts in the first class.
/// One that needs more gives no rows and is [deferred](Decoder::take_deferred) to the next class,
/// of which fewer are in memory at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub(crate) enum SizeClass {
    /// In proportion to its own size, so that the size of a block bounds its rows.
    Small = 0,
    Medium = 1,
    /// Alone in the pipeline.
    Large = 2,
}

impl SizeClass {
    fn allowance(self, record: &Record) -> Allowance {
        let size = record.history.len() + record.description.len();
        match self {
            SizeClass::Small => Allowance::with_limit(Reservation::ORDINARY_BYTES.min(64 * size)),
            SizeClass::Medium => Allowance::with_limit(Reservation::ORDINARY_BYTES),
            SizeClass::Large => Allowance::new(),
        }
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Reply {
    #[prost(message, optional, tag = "1")]
    pub(crate) payload: Option<rowcast_payload::Payload>,
    /// The HTTP status, if there is no payload.
    #[prost(uint32, tag = "2")]
    pub(crate) status: u32,
}

/// What an unreadable payload lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Want {
    Definition,
    Other,
}

pub(crate) struct Decoder {
    renderer: Renderer,
    namespace_renderers: BTreeMap<Text, Renderer>,
    /// A count for the closing report; no row depends on it.
    pub(crate) unreadable_payloads: AtomicU64,
    deferred: Mutex<Vec<(Id, Record)>>,
}

impl Decoder {
    pub(crate) fn new(options: &Options) -> Decoder {
        let renderers = options.namespace_renderers.iter();
        Decoder {
            renderer: options.renderer.clone(),
            namespace_renderers: renderers
                .map(|(name, renderer)| (name.as_str().into(), renderer.clone()))
                .collect(),
            unreadable_payloads: 0.into(),
            deferred: Mutex::default(),
        }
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
    pub(crate) fn holds_too_much(&self, subject: Subject, id: &Id, record: &Record) -> bool {
        let secrets = SecretIds::of(subject, record, self.keyring(id));
        let values = record.values.parse().unwrap_or_default();
        redact(subject, record, &secrets, &values).is_some()
    }

    pub(crate) fn has_keys(&self) -> bool {
        self.namespace_renderers.values().chain([&self.renderer]).any(Renderer::has_keys)
    }

    /// The keys of the rows of payloads that would have an error.
    pub(crate) fn unreadable(
        &self,
        subject: Subject,
        id: &Id,
        record: &Record,
    ) -> BTreeMap<Key, Want> {
        let (table, error, mut updates) =
            (subject.payloads().id(), subject.payloads().column("error"), Updates::new());
        // It fails only on a setting of values that did not parse.
        let _ = self.rows(subject, id, record, &Allowance::new(), &mut updates);
        let key_length = tables::SCHEMA[table].key_columns().len();
        let keys =
            updates.drain().filter(|update| update.table == table).filter_map(
                |update| match update.change {
                    Change::Replace(row) if row[error.index()] != Value::Null => {
                        let is_nameless = row[error.index()] == payloads::NEEDS_DEFINITION.into();
                        Some((
                            Key(row[..key_length].to_vec()),
                            if is_nameless { Want::Definition } else { Want::Other },
                        ))
                    }
                    _ => None,
                },
            );
        keys.collect()
    }

    /// Returns how many payloads were unreadable.
    fn rows(
        &self,
        subject: Subject,
        id: &Id,
        record: &Record,
        allowance: &Allowance,
        out: &mut Updates,
    ) -> Result<i64, DecodeError> {
        let values: Values = record.values.parse().map_err(|_| DecodeError::new("bad values"))?;
        let secrets = SecretIds::of(subject, record, self.keyring(id));
        let redacted = redact(subject, record, &secrets, &values);
        let record = redacted.as_ref().unwrap_or(record);
        let renderer = self.renderer(id).clone().allowance(allowance.clone());
        let mut contents = Contents::new(&renderer, &values, &record.replies, secrets);
        let mut original: Draft = subject.originals().draft(id);
        match subject {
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
        entry: Entry<'_>,
        out: &mut Updates,
    ) -> Result<(), DecodeError> {
        let id = Id::from_bytes(entry.key)?;
        let record = entry.value.map(Record::decode).transpose()?;
        if record.as_ref().is_none_or(|record| record.is_held) {
            for table in tables::ALL.iter().filter(|table| table.owner == subject.originals().owner)
            {
                out.push(TableUpdate { table: table.id(), change: Change::DeletePrefix(id.key()) });
            }
        }
        let Some(mut record) = record else { return Ok(()) };
        let allowance = record.size_class().allowance(&record);
        let unreadable = self.rows(subject, &id, &record, &allowance, out)?;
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
fn redact(
    subject: Subject,
    record: &Record,
    secrets: &SecretIds<'_>,
    values: &Values,
) -> Option<Record> {
    let concealed = secrets.conceal(subject, record);
    if values.is_all() {
        return concealed;
    }
    let reduced = (concealed.as_ref().unwrap_or(record))
        .rewritten(subject, |root, out| free_text::reduce(root, values, out));
    (reduced.history != record.history || reduced.description != record.description)
        .then_some(reduced)
}

fn replace_original(
    subject: Subject,
    key: &[u8],
    record: &[u8],
) -> Result<TableUpdate, DecodeError> {
    let (table, Record { history, description, .. }) =
        (subject.originals(), Record::decode(record)?);
    let size = if subject == Subject::Run { history.len() } else { description.len() };
    let mut set = vec![(table.column("size"), Value::Int(size as i64))];
    for (column, bytes) in [("description", description), ("history", history)] {
        if !bytes.is_empty() {
            set.push((table.column(column), bytes.into()));
        }
    }
    let change = Change::Patch { key: Id::from_bytes(key)?.key(), set, cleared: Vec::new() };
    Ok(TableUpdate { table: table.id(), change })
}

impl TableDecoder for Decoder {
    fn schema(&self) -> &TableSchema {
        &tables::SCHEMA
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        match (entry.store, entry.value) {
            (store::RUN, _) => self.replace(Subject::Run, entry, out)?,
            (store::SCHEDULE, _) => self.replace(Subject::Schedule, entry, out)?,
            (store::RESTORED_RUN, Some(record)) => {
                out.push(replace_original(Subject::Run, entry.key, record)?)
            }
            (store::RESTORED_SCHEDULE, Some(record)) => {
                out.push(replace_original(Subject::Schedule, entry.key, record)?)
            }
            (store::DELETED, Some(status)) => {
                let patch = |table: &Table, column: &str, value: &str| {
                    let (key, set) = (
                        Id::from_bytes(entry.key)?.key(),
                        vec![(table.column(column), value.into())],
                    );
                    Ok::<_, DecodeError>(TableUpdate {
                        table: table.id(),
                        change: Change::Patch { key, set, cleared: Vec::new() },
                    })
                };
                out.push(patch(&tables::HISTORIES, "server_state", state::DELETED)?);
                if status == b"RUNNING" {
                    out.push(patch(&tables::WORKFLOWS, "status", run::UNKNOWN_STATUS)?);
                }
            }
            (store::FORGOTTEN, Some(_)) => {
                out.replace(tables::FORGOTTEN.id(), Id::from_bytes(entry.key)?.key().0)
            }
            (store::SETTING, Some(value)) => {
                let row = [entry.key, value].map(|text| Text::from_bytes(text).into());
                out.replace(tables::SETTINGS.id(), row.into());
            }
            _ => return Ok(Outcome::Unknown),
        }
        Ok(Outcome::Decoded)
    }
}
