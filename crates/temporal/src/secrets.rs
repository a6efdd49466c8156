//! Finds the key ids that are keys, and conceals them wherever they lie.
//!
//! A payload can lie inside another, in an unknown field, in JSON or in base64, so this searches
//! bytes and does not follow a schema. An id counts only with proof: it decrypts the ciphertext
//! beside it, or the keyring has it as a key.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use memchr::memmem::{self, Finder};
use rowcast_payload::{Codec, Codecs, Compression, Keyring, Payload, key_id};
use rowcast_proto::wire::{self, Wire};

use crate::api::json::decode_base64;
use crate::api::{self, PAYLOAD, View, write};
use crate::keys::text::{from_base64, is_base64};
use crate::record::{KEY_ID, Record, digest};

static MARK: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(KEY_ID));
/// `KEY_ID` in base64, at each of the three alignments.
static BASE64_MARKS: LazyLock<[Finder<'static>; 3]> = LazyLock::new(|| {
    ["ZW5jcnlwdGlvbi1rZXktaW", "VuY3J5cHRpb24ta2V5LWlk", "lbmNyeXB0aW9uLWtleS1pZ"].map(Finder::new)
});

/// How deep the search goes into base64 within base64, and compression within compression.
const MAX_DEPTH: usize = 3;
/// Twice the largest payload that Temporal takes. Ciphertext does not compress, so a layer that
/// holds little else is never larger.
const MAX_DECOMPRESSED_BYTES: usize = 4 << 20;
/// The base64 of the shortest key.
const MIN_BASE64_BYTES: usize = 22;

/// The ids that have proved to be keys, in one run or Schedule.
pub(crate) struct SecretIds<'a> {
    keyring: &'a Keyring,
    ids: BTreeSet<Vec<u8>>,
    /// The ids that the keyring has been asked about.
    checked: BTreeSet<Vec<u8>>,
}

impl<'a> SecretIds<'a> {
    pub(crate) fn of(record: &Record, keyring: &'a Keyring) -> SecretIds<'a> {
        let mut secrets = SecretIds { keyring, ids: BTreeSet::new(), checked: BTreeSet::new() };
        for root in record.roots() {
            secrets.search(root.bytes, 0);
            if memmem::find(root.bytes, b"binary/").is_some() {
                api::each_payload(root, |payload| secrets.search_compressed(payload));
            }
        }
        secrets
    }

    pub(crate) fn contains(&self, id: &[u8]) -> bool {
        self.ids.contains(id)
    }

    /// Counts `id` as a key, without proof.
    pub(crate) fn assume(&mut self, id: &[u8]) {
        self.ids.insert(id.to_vec());
    }

    fn search_compressed(&mut self, payload: View<'_>) {
        let encoding = payload.metadata("encoding").and_then(|name| str::from_utf8(name).ok());
        if encoding.and_then(|name| Compression::of_encoding(name.trim())).is_none() {
            return;
        }
        let mut layer = Payload::from_bytes(payload.bytes).ok();
        for _ in 0..MAX_DEPTH {
            let Some(inner) = layer.as_ref().and_then(decompress) else { return };
            self.search(&inner, 0);
            layer = Payload::from_bytes(&inner).ok();
        }
    }

    fn search(&mut self, bytes: &[u8], depth: usize) {
        let marks: Vec<usize> = MARK.find_iter(bytes).collect();
        for (position, mark) in marks.iter().enumerate() {
            // A payload's ciphertext lies before the next mark, which keeps the search linear.
            let start = position.checked_sub(1).map_or(0, |previous| marks[previous]);
            let end = marks.get(position + 1).copied().unwrap_or(bytes.len());
            let after = bytes.get(mark + KEY_ID.len()..end).unwrap_or_default();
            match after.first() {
                Some(b'"' | b'\\') => self.check_json(&bytes[start..*mark], after),
                _ => self.check_binary(after),
            }
        }
        let has_mark = |text: &[u8]| BASE64_MARKS.iter().any(|mark| mark.find(text).is_some());
        if depth < MAX_DEPTH && has_mark(bytes) {
            for range in base64_ranges(bytes) {
                if has_mark(&bytes[range.clone()]) {
                    self.search(&from_base64(&bytes[range]), depth + 1);
                }
            }
        }
    }

    /// The id follows its name, and the data follows the metadata.
    fn check_binary(&mut self, mut rest: &[u8]) {
        let Some((2, Wire::Bytes(id))) = wire::take_field(&mut rest) else { return };
        let mut fields = std::iter::from_fn(|| wire::take_field(&mut rest));
        match fields.find(|(number, _)| *number != 1) {
            Some((2, Wire::Bytes(data))) => self.check(id, [data]),
            _ => self.check::<&[u8]>(id, []),
        }
    }

    /// Members come in any order and may be quoted twice, so the nearest strings are all tried.
    fn check_json(&mut self, before: &[u8], after: &[u8]) {
        let is_ciphertext = |text: &&[u8]| text.len() >= 38;
        for written in strings(after).take(2) {
            for id in decode_base64(written).as_deref().into_iter().chain([written]) {
                let following = strings(after).take(12).filter(is_ciphertext);
                let preceding = strings(before).rev().take(12).filter(is_ciphertext);
                self.check(id, following.chain(preceding).filter_map(decode_base64));
            }
        }
    }

    fn check<T: AsRef<[u8]>>(&mut self, id: &[u8], ciphertexts: impl IntoIterator<Item = T>) {
        if id.len() < 16 || self.ids.contains(id) || key_id::is_concealed(id) {
            return;
        }
        let is_in_keyring = self.checked.insert(id.to_vec()) && self.keyring.has_key_within(id);
        let decrypts = |data: T| key_id::decrypts(id, data.as_ref());
        if is_in_keyring || key_id::could_be_key(id) && ciphertexts.into_iter().any(decrypts) {
            self.ids.insert(id.to_vec());
        }
    }

    /// Searches and masks a value that the first search could not see, such as a decrypted one.
    pub(super) fn conceal_value(&mut self, json: &mut String) {
        self.search(json.as_bytes(), 0);
        if !self.ids.is_empty() {
            let mut bytes = std::mem::take(json).into_bytes();
            self.mask(&mut bytes, 0);
            *json = String::from_utf8_lossy(&bytes).into_owned();
        }
    }

    /// `record` without these ids, if it has any.
    pub(crate) fn conceal(&self, record: &Record) -> Option<Record> {
        if self.ids.is_empty() {
            return None;
        }
        let mut concealed = rewrite_payloads(record, |it| self.conceal_in(it, 0));
        self.mask(&mut concealed.history, 0);
        self.mask(&mut concealed.description, 0);
        (!concealed.has_same_roots(record)).then_some(concealed)
    }

    fn conceal_in(&self, payload: &mut Payload, depth: usize) -> bool {
        let mut has_changed = false;
        for (name, value) in &mut payload.metadata {
            if name == KEY_ID && self.contains(value) {
                (*value, has_changed) = (key_id::concealed(value).into(), true);
            } else {
                has_changed |= self.mask(value, 0);
            }
        }
        let Some(compression) = Compression::of(payload).filter(|_| depth < MAX_DEPTH) else {
            return self.mask(&mut payload.data, 0) || has_changed;
        };
        if let Some(mut inner) = decompress(payload).and_then(|it| Payload::from_bytes(&it).ok())
            && self.conceal_in(&mut inner, depth + 1)
        {
            match Codecs::new().compress(compression).encode(inner.clone()) {
                Ok(packed) if packed.encoding() == payload.encoding() => payload.data = packed.data,
                _ => *payload = inner,
            }
            has_changed = true;
        }
        has_changed
    }

    /// Overwrites each id with a stand-in of its length, so whatever holds it stays well-formed.
    fn mask(&self, bytes: &mut [u8], depth: usize) -> bool {
        let mut has_changed = false;
        for id in &self.ids {
            for at in memmem::find_iter(bytes, id).collect::<Vec<_>>() {
                bytes[at..at + id.len()].copy_from_slice(&key_id::masked(id));
                has_changed = true;
            }
        }
        if depth == MAX_DEPTH {
            return has_changed;
        }
        for range in base64_ranges(bytes) {
            let text = &mut bytes[range];
            let mut decoded = from_base64(text);
            if !self.mask(&mut decoded, depth + 1) {
                continue;
            }
            // The other characters stay, as they may be of the other alphabet or no base64 at all.
            let [old, new] = [from_base64(text), decoded].map(|it| STANDARD_NO_PAD.encode(it));
            for (byte, (old, new)) in text.iter_mut().zip(old.bytes().zip(new.bytes())) {
                if old != new {
                    *byte = new;
                }
            }
            has_changed = true;
        }
        has_changed
    }
}

/// `record` with each payload as `change` leaves it. `change` returns whether it changed anything,
/// and gets a malformed payload as an empty one.
pub(crate) fn rewrite_payloads(
    record: &Record,
    mut change: impl FnMut(&mut Payload) -> bool,
) -> Record {
    // A codec server's replies go by digest, so each is filed under the new one too.
    let mut replies = BTreeMap::new();
    let mut rewrite = |view: View<'_>, out: &mut Vec<u8>| {
        let mut payload = Payload::from_bytes(view.bytes).unwrap_or_default();
        if !change(&mut payload) {
            return out.extend_from_slice(view.bytes);
        }
        let start = out.len();
        out.extend(payload.to_bytes());
        for (number, value) in wire::fields(view.bytes).flatten() {
            if PAYLOAD.by_number(number).is_none() {
                write::field(out, number, value);
            }
        }
        if let Some(reply) = record.replies.get(&digest(view)) {
            replies.insert(digest(View::new(PAYLOAD, &out[start..])), reply.clone());
        }
    };
    let mut changed = record.map(|root, out| api::rewrite(root, out, &mut rewrite, |it| it));
    changed.replies.extend(replies);
    changed
}

/// The key id of each payload's outermost layer, and whether some ciphertext under it can be whole.
pub(crate) fn key_ids(record: &Record) -> BTreeMap<&[u8], bool> {
    let mut ids = BTreeMap::new();
    for root in record.roots() {
        api::each_payload(root, |payload| {
            let Some(id) = payload.metadata(KEY_ID) else { return };
            *ids.entry(id).or_default() |= key_id::can_be_whole(payload.bytes_at("data"));
        });
    }
    ids
}

fn decompress(payload: &Payload) -> Option<Vec<u8>> {
    Codecs::decompress(payload, MAX_DECOMPRESSED_BYTES)
}

/// What lies between quotes, other than punctuation.
fn strings(json: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    let parts = json.split(|byte| matches!(byte, b'"' | b'\\'));
    parts.filter(|part| part.iter().any(u8::is_ascii_alphanumeric))
}

/// Each long run of base64's characters, at each of its four alignments: what comes before a
/// value, such as its length, may look like base64 too.
fn base64_ranges(bytes: &[u8]) -> Vec<Range<usize>> {
    let (mut ranges, mut start) = (Vec::new(), 0);
    for run in bytes.split(|byte| !is_base64(byte)) {
        if run.len() >= MIN_BASE64_BYTES {
            ranges.extend((0..4).map(|skipped| start + skipped..start + run.len()));
        }
        start += run.len() + 1;
    }
    ranges
}
