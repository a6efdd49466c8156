//! Opens each payload once, and decides what of it may be stored.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};

use prost::Message;
use rowcast_payload::{Payload, Renderer, encoding};
use rowcast_proto::wire::Wire;
use rowcast_table::{Json, PayloadReading, Text};
use sha2::{Digest, Sha256};

use super::Reply;
use super::json::{unavailable, written};
use super::reduced::{Reduced, reduce};
use super::secrets::SecretIds;
use crate::Values;
use crate::api::{self, APPROXIMATE, DAMAGED, HISTORY, Member, REDUCED, Rewrite, View, write};
use crate::tables::Draft;

/// With the ids, a path must fit a primary key.
const MAX_PATH_BYTES: usize = 600;

/// Of all values of one run. A history is at most 50 MiB before they are unpacked.
const MAX_UNPACKED_BYTES: usize = 128 << 20;

/// A value is in up to three rows. So that a small history cannot fill memory with those, a run's
/// values that unpack more than `MAX_RATIO`-fold are repeated only up to this much in all.
const MAX_REPEATED_BYTES: usize = 16 << 20;
const MAX_RATIO: usize = 100;

/// An encrypted payload's encoding, as it reads in binary and in JSON.
const ENCRYPTION_MARKS: [&str; 2] = [encoding::ENCRYPTED, "YmluYXJ5L2VuY3J5cHRlZ"];

/// Stored with the payloads that it is said of.
pub(super) const NEEDS_DEFINITION: &str = "the paths of --values need the message's definition";

/// Why a payload has no value in the tables.
pub(super) type Unavailable = &'static str;
pub(super) const UNREADABLE: Unavailable = "unreadable";
pub(super) const LEFT_OUT: Unavailable = "left out";
const NOT_REPEATED: Unavailable = "too large to repeat; it is in the table of payloads";

struct Slot {
    value: Result<Json, Unavailable>,
    /// The fields to store in place of the payload's own.
    stored: Option<Vec<u8>>,
}

/// The payloads of one run or Schedule.
pub(super) struct Contents<'a> {
    renderer: &'a Renderer,
    pub(super) values: &'a Values,
    replies: &'a BTreeMap<String, Reply>,
    secrets: SecretIds<'a>,
    /// By where the payload's bytes are.
    slots: HashMap<*const u8, Slot>,
    unpacked: usize,
    repeated: usize,
    pub(super) unreadable: i64,
    /// Places that may hold encrypted payloads which have no row.
    pub(super) hidden: Cell<i64>,
}

pub(crate) fn digest(payload: View<'_>) -> String {
    hex::encode(Sha256::digest(payload.bytes))
}

/// `path`, or if that is too long, its start and its hash.
pub(super) fn path_key(path: &str) -> Text {
    match Text::from(path) {
        text if text.as_str().len() <= MAX_PATH_BYTES => text,
        _ => format!("{path:.60}...{}", hex::encode(&Sha256::digest(path)[..16])).as_str().into(),
    }
}

/// As `binary/encrypted` does, and `json/unencrypted` or `text/javascript` do not.
fn names_encryption(encoding: &str) -> bool {
    let mut words = encoding.split(|c: char| !c.is_ascii_alphanumeric());
    words.any(|word| word.get(..7).is_some_and(|start| start.eq_ignore_ascii_case("encrypt")))
}

/// Whether the server takes it, in an upsert, for the removal of its key.
pub(super) fn is_removal(payload: View<'_>) -> bool {
    let (name, data) = (payload.metadata("encoding").unwrap_or_default(), payload.bytes_at("data"));
    let is_empty_json = name == encoding::JSON.as_bytes() && matches!(data, b"null" | b"[]");
    (is_empty_json || name == encoding::NULL.as_bytes() && data.is_empty())
        && !payload.has_flag(REDUCED)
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
    pub(super) fn open(&mut self, view: View<'_>, is_bookkeeping: bool, row: &mut Draft) {
        let payload = Payload::from_bytes(view.bytes).unwrap_or_default();
        let mut reading = self.read(view, &payload);
        if let Ok(json) = &mut reading.value
            && (!reading.layers.is_empty() || !self.replies.is_empty())
        {
            self.secrets.conceal_value(json);
        }
        let is_json = payload.encoding().is_some_and(|name| name.starts_with("json/"));
        let is_foreign =
            reading.value.is_err() && !is_json || self.was_changed_remotely(view, &payload);
        let is_ciphertext = payload.encoding().is_some_and(names_encryption)
            || reading.layers.iter().any(|name| names_encryption(name))
            || is_foreign && payload.metadata.contains_key("encryption-key-id");
        let is_opaque = reading.value.is_err() && !is_json && reading.key_fingerprints.is_empty();
        if reading.kind == Some("external") || is_opaque {
            self.hidden.update(|count| count + 1);
        } else if let Ok(json) = &reading.value {
            self.note_hidden(json.as_bytes());
        }

        self.unpacked += reading.value.as_ref().map_or(0, String::len);
        if self.unpacked > MAX_UNPACKED_BYTES {
            let limit = MAX_UNPACKED_BYTES >> 20;
            (reading.value, reading.kind) =
                (Err(format!("the run's values take more than {limit} MiB")), None);
        }
        // Once no value is wanted, none is missed.
        if self.values.is_none() && reading.value.as_ref().is_err_and(|why| why == NEEDS_DEFINITION)
        {
            reading.value = Ok(String::new());
        }
        let mut is_left_out = false;
        if let Ok(json) = &mut reading.value {
            let whole = std::mem::take(json);
            let kept = if is_bookkeeping { Some(whole) } else { self.values.filter(whole) };
            *json = kept.unwrap_or_default();
            is_left_out = json.is_empty();
        }
        // Paths name fields, so whether they would keep any of it is not known.
        if is_left_out && reading.kind == Some("fields") && self.values.has_paths() {
            (reading.value, is_left_out) = (Err(NEEDS_DEFINITION.to_owned()), false);
        }
        let (value, error) = match is_left_out {
            true => (Err(LEFT_OUT), None),
            false => reading
                .json()
                .map_or_else(|error| (Err(UNREADABLE), Some(error)), |json| (Ok(json), None)),
        };
        self.unreadable += i64::from(error.is_some());

        let is_plain = reading.kind.is_some() || is_json;
        let is_clear = if is_ciphertext {
            Some(false)
        } else {
            (is_plain && !self.was_changed_remotely(view, &payload)).then_some(true)
        };
        let repeated =
            value.as_ref().map(|json| self.repeat(json, reading.size)).map_err(|why| *why);
        let fingerprints = reading.key_fingerprints.join(" ");
        row.set("encoding", reading.encoding.clone())
            .set("layers", reading.layers_json())
            .set("key_id", reading.key_id.as_deref())
            .set("key_fingerprints", Some(fingerprints.as_str()).filter(|list| !list.is_empty()))
            .set("size", i64::try_from(reading.size).ok())
            .set("is_clear", is_clear)
            .set("is_exact", !view.has_flag(APPROXIMATE))
            .set("message_type", reading.message_type.as_deref())
            .set("kind", reading.kind)
            .set("error", error.as_deref())
            .set("value", value.ok());

        let is_kept_whole = self.values.is_all() || is_bookkeeping || is_removal(view);
        let stored = match is_kept_whole || is_ciphertext && !view.has_flag(DAMAGED) {
            true => None,
            false => Some(reduce(&payload, reading, error)),
        };
        let stored = stored.map(|mut stored| {
            let flags = [APPROXIMATE, DAMAGED].into_iter().filter(|flag| view.has_flag(*flag));
            flags.for_each(|flag| write::field(&mut stored, flag, Wire::Varint(1)));
            stored
        });
        self.slots.insert(view.bytes.as_ptr(), Slot { value: repeated, stored });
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
        (!self.replies.is_empty()).then(|| self.replies.get(&digest(view)))?
    }

    fn was_changed_remotely(&self, view: View<'_>, payload: &Payload) -> bool {
        self.reply(view)
            .and_then(|reply| reply.payload.as_ref())
            .is_some_and(|decoded| decoded != payload)
    }

    fn read(&self, view: View<'_>, payload: &Payload) -> PayloadReading {
        let mut reading = PayloadReading::new(self.renderer, payload);
        if let Some(reduced) = Reduced::of(view) {
            reduced.restore(payload, &mut reading);
        } else if view.has_flag(DAMAGED)
            || payload.encoded_len() == 0 && view.get("metadata").is_some()
        {
            (reading.value, reading.kind) =
                (Err("the payload is not well-formed".to_owned()), None);
        } else if let Some(reply) = self.reply(view) {
            match &reply.payload {
                Some(decoded) if decoded != payload => {
                    let inner = PayloadReading::new(self.renderer, decoded);
                    reading.key_fingerprints.retain(|key| !inner.key_fingerprints.contains(key));
                    reading.key_fingerprints.extend(inner.key_fingerprints);
                    if reading.layers.is_empty() && decoded.encoding() != payload.encoding() {
                        reading.layers.extend(payload.encoding().map(str::to_owned));
                    }
                    (reading.value, reading.kind, reading.message_type) =
                        (inner.value, inner.kind, inner.message_type);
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
        api::rewrite(view, &mut out, &mut &*self);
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

impl<'v> Rewrite<'v> for &Contents<'_> {
    fn payload(&mut self, payload: View<'v>, out: &mut Vec<u8>) {
        // Of one without a row, nothing has said that it may stay.
        if let Some(slot) = self.slots.get(&payload.bytes.as_ptr()) {
            out.extend_from_slice(slot.stored.as_deref().unwrap_or(payload.bytes));
        }
    }

    fn unknown(&mut self, member: Member<'v>) -> Member<'v> {
        self.censor(member)
    }
}
