//! Opens each payload once, and decides what of it may be stored.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};

use prost::Message;
use rowcast_payload::{Payload, Renderer, encoding};
use rowcast_proto::wire::Wire;
use rowcast_table::{DecodedPayload, Json, JsonWriter, Text};
use sha2::{Digest, Sha256};

use super::reduced::{Reduced, reduce};
use crate::Values;
use crate::api::marks::{APPROXIMATE, DAMAGED, REDUCED};
use crate::api::{self, HISTORY, Member, View, write};
use crate::record::{KEY_ID, Reply, digest};
use crate::secrets::SecretIds;
use crate::tables::NamedRow;

/// With the ids, a path must fit a primary key.
const MAX_PATH_BYTES: usize = 600;

/// The limit on all values of one run. A history is at most 50 MiB before they are unpacked.
const MAX_UNPACKED_BYTES: usize = 128 << 20;

/// A value is in up to three rows. So that a small history cannot fill memory with those, a run's
/// values that unpack more than `MAX_RATIO`-fold are repeated only up to this much in all.
const MAX_REPEATED_BYTES: usize = 16 << 20;
const MAX_RATIO: usize = 100;

/// An encrypted payload's encoding, as it reads in binary and in JSON.
const ENCRYPTION_MARKS: [&str; 2] = [encoding::ENCRYPTED, "YmluYXJ5L2VuY3J5cHRlZ"];

/// The stored error of a payload whose fields have no names for the paths to match.
const NEEDS_DEFINITION: &str = "the paths of the setting `values` need the message's definition";

/// Why a payload has no value in the tables.
pub(super) type Unavailable = &'static str;
pub(super) const UNREADABLE: Unavailable = "unreadable";
pub(super) const LEFT_OUT: Unavailable = "left out";
const NOT_REPEATED: Unavailable = "too large to repeat; it is in the table of payloads";

type Kept = Result<Json, Unavailable>;

struct Slot {
    value: Kept,
    /// The fields to store in place of the payload's own.
    stored: Option<Vec<u8>>,
}

/// The payloads of one run or Schedule.
pub(super) struct Contents<'a> {
    renderer: &'a Renderer,
    values: &'a Values,
    replies: &'a BTreeMap<String, Reply>,
    secrets: SecretIds<'a>,
    /// Keyed by the address of the payload's bytes.
    slots: HashMap<*const u8, Slot>,
    /// The bytes of all values so far, and of those that were large for their payloads and repeated.
    unpacked: usize,
    repeated: usize,
    pub(super) unreadable: i64,
    /// Places that may hold encrypted payloads which have no row.
    pub(super) hidden: Cell<i64>,
}

/// Whether `error` is [`NEEDS_DEFINITION`]. Earlier versions stored another name for the setting.
pub(crate) fn needs_definition(error: &str) -> bool {
    error.starts_with("the paths of ") && error.ends_with(" need the message's definition")
}

pub(super) fn written(write: impl FnOnce(&mut JsonWriter)) -> Json {
    let mut json = JsonWriter::with_capacity(64);
    write(&mut json);
    json.finish()
}

/// Writes what stands in a value's place.
pub(super) fn unavailable(why: &str, json: &mut JsonWriter) {
    json.object(|json| json.key("_unavailable").text(why));
}

/// `path`, or if that is too long, its start and its hash.
pub(super) fn path_key(path: &str) -> Text {
    match Text::from(path) {
        text if text.as_str().len() <= MAX_PATH_BYTES => text,
        _ => format!("{path:.60}...{}", hex::encode(&Sha256::digest(path)[..16])).as_str().into(),
    }
}

/// Whether it says "encrypted", as `binary/encrypted` does and `json/unencrypted` does not.
fn names_encryption(encoding: &str) -> bool {
    let mut words = encoding.split(|c: char| !c.is_ascii_alphanumeric());
    words.any(|word| word.get(..7).is_some_and(|start| start.eq_ignore_ascii_case("encrypt")))
}

/// Whether the server takes it, in an upsert, for the removal of its key.
pub(super) fn is_removal(payload: View<'_>) -> bool {
    let (name, data) = (payload.metadata("encoding").unwrap_or_default(), payload.bytes_at("data"));
    let is_empty_json = name == encoding::JSON.as_bytes() && matches!(data, b"null" | b"[]");
    (is_empty_json || name == encoding::NULL.as_bytes() && data.is_empty())
        && !payload.has_mark(REDUCED)
}

impl<'a> Contents<'a> {
    pub(super) fn new(
        renderer: &'a Renderer,
        values: &'a Values,
        replies: &'a BTreeMap<String, Reply>,
        secrets: SecretIds<'a>,
    ) -> Contents<'a> {
        Contents {
            renderer,
            values,
            replies,
            secrets,
            slots: HashMap::new(),
            unpacked: 0,
            repeated: 0,
            unreadable: 0,
            hidden: Cell::new(0),
        }
    }

    /// Fills `row` in. An SDK's `bookkeeping` holds nothing of the application's, and is always stored.
    pub(super) fn open(&mut self, view: View<'_>, is_bookkeeping: bool, row: &mut NamedRow) {
        let payload = Payload::from_bytes(view.bytes).unwrap_or_default();
        let mut reading = self.read(view, &payload);
        if let Ok(json) = &mut reading.value
            && (!reading.layers.is_empty() || !self.replies.is_empty())
        {
            self.secrets.conceal_value(json);
        }
        let is_json = payload.encoding().is_some_and(|name| name.starts_with("json/"));
        let decoded = self.reply(view).and_then(|reply| reply.payload.as_ref());
        let was_changed_remotely = decoded.is_some_and(|decoded| *decoded != payload);
        let is_foreign = reading.value.is_err() && !is_json || was_changed_remotely;
        let is_ciphertext = payload.encoding().is_some_and(names_encryption)
            || reading.layers.iter().any(|name| names_encryption(name))
            || is_foreign && payload.metadata.contains_key(KEY_ID);
        let is_opaque = reading.value.is_err() && !is_json && reading.key_fingerprints.is_empty();
        if reading.kind == Some("external") || is_opaque {
            self.hidden.update(|count| count + 1);
        } else if let Ok(json) = &reading.value {
            self.note_hidden(json.as_bytes());
        }

        let (value, error) = self.keep(&mut reading, is_bookkeeping);
        self.unreadable += i64::from(error.is_some());

        let is_plain = (reading.kind.is_some() || is_json) && !was_changed_remotely;
        let is_clear = if is_ciphertext { Some(false) } else { is_plain.then_some(true) };
        let repeated = value.as_ref().map(|it| self.repeat(it, reading.size)).map_err(|why| *why);
        let fingerprints = reading.key_fingerprints.join(" ");
        row.set("encoding", reading.encoding.clone())
            .set("layers", reading.layers_json())
            .set("key_id", reading.key_id.as_deref())
            .set("key_fingerprints", Some(fingerprints.as_str()).filter(|list| !list.is_empty()))
            .set("size", i64::try_from(reading.size).ok())
            .set("is_clear", is_clear)
            .set("is_exact", !view.has_mark(APPROXIMATE))
            .set("message_type", reading.message_type.as_deref())
            .set("kind", reading.kind)
            .set("error", error.as_deref())
            .set("value", value.ok());

        let is_kept_whole = self.values.is_all() || is_bookkeeping || is_removal(view);
        let mut stored = None;
        if !is_kept_whole && (!is_ciphertext || view.has_mark(DAMAGED)) {
            let reduced = stored.insert(reduce(&payload, reading, error));
            for mark in [APPROXIMATE, DAMAGED].into_iter().filter(|mark| view.has_mark(*mark)) {
                write::mark(reduced, mark);
            }
        }
        self.slots.insert(view.bytes.as_ptr(), Slot { value: repeated, stored });
    }

    /// Cuts `reading` down to what may be stored. Returns that value, and the error if it has one.
    fn keep(
        &mut self,
        reading: &mut DecodedPayload,
        is_bookkeeping: bool,
    ) -> (Kept, Option<String>) {
        self.unpacked += reading.value.as_ref().map_or(0, String::len);
        if self.unpacked > MAX_UNPACKED_BYTES {
            let limit = MAX_UNPACKED_BYTES >> 20;
            reading.value = Err(format!("the run's values take more than {limit} MiB"));
            reading.kind = None;
        }
        // A definition is no longer needed once no value is wanted.
        if self.values.is_none() && reading.value.as_ref().is_err_and(|it| needs_definition(it)) {
            reading.value = Ok(String::new());
        }
        if let Ok(json) = &mut reading.value {
            if !is_bookkeeping {
                *json = self.values.filter(std::mem::take(json)).unwrap_or_default();
            }
            // Paths name fields, so whether they would keep any of it is not known.
            if json.is_empty() && reading.kind == Some("fields") && self.values.has_paths() {
                reading.value = Err(NEEDS_DEFINITION.to_owned());
            } else if json.is_empty() {
                return (Err(LEFT_OUT), None);
            }
        }
        reading.json().map_or_else(|error| (Err(UNREADABLE), Some(error)), |json| (Ok(json), None))
    }

    /// What other tables show of a value whose payload has `size` bytes.
    fn repeat(&mut self, value: &Json, size: usize) -> Json {
        let length = value.as_str().len();
        if length > size.saturating_mul(MAX_RATIO).max(64) {
            if self.repeated + length > MAX_REPEATED_BYTES {
                return written(|json| unavailable(NOT_REPEATED, json));
            }
            self.repeated += length;
        }
        value.clone()
    }

    fn reply(&self, view: View<'_>) -> Option<&'a Reply> {
        if self.replies.is_empty() { None } else { self.replies.get(&digest(view)) }
    }

    fn read(&self, view: View<'_>, payload: &Payload) -> DecodedPayload {
        let mut reading = DecodedPayload::new(self.renderer, payload);
        if let Some(reduced) = Reduced::of(view) {
            reduced.restore(payload, &mut reading);
        } else if view.has_mark(DAMAGED)
            || payload.encoded_len() == 0 && view.get("metadata").is_some()
        {
            reading.value = Err("the payload is not well-formed".to_owned());
            reading.kind = None;
        } else if let Some(reply) = self.reply(view) {
            match &reply.payload {
                Some(decoded) if decoded != payload => {
                    let inner = DecodedPayload::new(self.renderer, decoded);
                    reading.key_fingerprints.retain(|key| !inner.key_fingerprints.contains(key));
                    reading.key_fingerprints.extend(inner.key_fingerprints);
                    if reading.layers.is_empty() && decoded.encoding() != payload.encoding() {
                        reading.layers.extend(payload.encoding().map(str::to_owned));
                    }
                    reading.value = inner.value;
                    reading.kind = inner.kind;
                    reading.message_type = inner.message_type;
                }
                None if reading.value.is_err() => {
                    reading.value = Err(format!("the codec server answered {}", reply.status));
                }
                _ => {}
            }
        }
        reading
    }

    pub(super) fn note_hidden(&self, bytes: &[u8]) {
        let has = |mark: &&str| memchr::memmem::find(bytes, mark.as_bytes()).is_some();
        self.hidden.update(|count| count + i64::from(ENCRYPTION_MARKS.iter().any(has)));
    }

    pub(super) fn value(&self, payload: View<'_>) -> Result<&Json, Unavailable> {
        let slot = self.slots.get(&payload.bytes.as_ptr()).ok_or(UNREADABLE)?;
        slot.value.as_ref().map_err(|why| *why)
    }

    /// `view` as it may be stored.
    pub(super) fn storable(&self, view: View<'_>) -> Vec<u8> {
        // In a history, every payload has a row.
        if std::ptr::eq(view.ty, HISTORY)
            && self.values.is_all()
            && self.slots.values().all(|slot| slot.stored.is_none())
        {
            return view.bytes.to_vec();
        }
        let mut out = Vec::with_capacity(view.bytes.len());
        let mut write_payload = |payload: View<'_>, out: &mut Vec<u8>| {
            // A payload without a row was never checked against the setting, so it is dropped.
            if let Some(slot) = self.slots.get(&payload.bytes.as_ptr()) {
                out.extend_from_slice(slot.stored.as_deref().unwrap_or(payload.bytes));
            }
        };
        api::rewrite(view, &mut out, &mut write_payload, |member| self.censor(member));
        out
    }

    /// An unknown member as it may be stored: nobody can tell whether it holds values.
    #[inline]
    pub(super) fn censor<'m>(&self, member: Member<'m>) -> Member<'m> {
        match member {
            _ if self.values.is_all() || member.opaque().is_none() => member,
            Member::Named(name, _) => Member::Named(name, br#"{"_unavailable":"left out"}"#),
            Member::Numbered(number, _) => Member::Numbered(number, Wire::Bytes(&[])),
            Member::Known(..) => member,
        }
    }
}
