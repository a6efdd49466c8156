//! Finds the keys that any bytes need.
//!
//! The scan follows no schema, because ciphertext also lies where none says so: in an application's
//! bytes, as base64 in its JSON, and in the server's private messages. It takes apart whatever it
//! recognises, and tries the keys on every piece. AES-GCM's tag makes a match certain.

#[cfg(test)]
mod tests;
pub(crate) mod text;
mod unpack;

use std::collections::BTreeSet;

use memchr::memmem;
use rowcast_payload::{Keyring, Payload, encoding};
use rowcast_proto::wire::{self, Wire};

use crate::record::KEY_ID;
use text::{MIN_CIPHERTEXT, Word};
use unpack::Unpacked;

/// The number of a payload's `data`. Its `metadata` is 1, and its last known field is 3.
const DATA_FIELD: u32 = 2;
const MAX_DEPTH: usize = 128;
/// A scan examines at most this many bytes, and so many more for each byte of its input.
const BASE_WORK: usize = 1 << 30;
const WORK_PER_BYTE: usize = 64;
/// What it costs to begin a stream, as so many bytes of work.
const STREAM_WORK: usize = 4096;
/// The most that is unpacked and in memory at one time.
const MAX_UNPACKED: usize = 64 << 20;

/// Encodings whose data is the value itself.
const PLAIN_ENCODINGS: [&str; 5] =
    [encoding::NULL, encoding::BYTES, encoding::JSON, encoding::PROTOBUF, encoding::PROTOBUF_JSON];

/// What some bytes need in order to be read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyScan {
    /// The fingerprints of the ids of the keys.
    pub keys: BTreeSet<String>,
    /// What could not be seen into, and so may need any key.
    pub blind_spots: BTreeSet<BlindSpot>,
}

/// Data that may hide ciphertext.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[non_exhaustive]
pub enum BlindSpot {
    /// No key at hand opens it, and another layer may be inside.
    #[error("a payload that this keyring does not decrypt")]
    Undecrypted,
    /// It is kept outside Temporal.
    #[error("a payload in external storage")]
    ExternalStorage,
    /// A codec that rowcast does not know wrote it.
    #[error("a payload in an unknown encoding")]
    UnknownEncoding,
    /// A zip, xz, bzip2, 7z or LZ4 file.
    #[error("a payload that holds a packed archive")]
    Archive,
    /// It unpacks to too much, or nests too deep.
    #[error("a payload that is too large or too deep to search")]
    TooLarge,
}

impl KeyScan {
    /// Searches each of `parts`, which may be any protobuf message or other data.
    pub fn of(parts: &[impl AsRef<[u8]>], keyring: &Keyring) -> KeyScan {
        let size: usize = parts.iter().map(|part| part.as_ref().len()).sum();
        let mut scanner = Scanner {
            keyring,
            found: KeyScan::default(),
            work_left: size.saturating_mul(WORK_PER_BYTE).saturating_add(BASE_WORK),
            room_left: MAX_UNPACKED,
            depth: 0,
            is_in_value: false,
        };
        for part in parts {
            scanner.scan(part.as_ref());
        }
        scanner.found
    }
}

/// What a piece turned out to be.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// Ciphertext that a key opened, as it is or spelt as text.
    Ciphertext,
    /// A payload or a compressed stream, whose content was scanned.
    Wrapper,
    Other,
}

struct Scanner<'a> {
    keyring: &'a Keyring,
    found: KeyScan,
    work_left: usize,
    room_left: usize,
    depth: usize,
    /// Within a payload's data, what parses as a message need not be one.
    is_in_value: bool,
}

fn count_key_ids(bytes: &[u8]) -> usize {
    memmem::find_iter(bytes, KEY_ID).count()
}

/// In a serialized payload, the name of the key id is followed by the id, any further metadata, and
/// the data.
fn id_and_data(rest: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut fields = leading_fields(rest);
    match (fields.next()?, fields.take(16).find(|(number, _)| *number != 1)?) {
        ((2, id), (DATA_FIELD, data)) => Some((id, data)),
        _ => None,
    }
}

fn count_embedded_payloads(bytes: &[u8]) -> usize {
    let ends = memmem::find_iter(bytes, KEY_ID).map(|at| at + KEY_ID.len());
    ends.filter_map(|end| id_and_data(&bytes[end..])).count()
}

/// The length-delimited fields, if `bytes` is a well-formed message.
fn message_fields(bytes: &[u8]) -> Option<impl Iterator<Item = (u32, &[u8])> + Clone> {
    wire::fields(bytes).all(|field| field.is_ok()).then(|| leading_fields(bytes))
}

/// The length-delimited fields, as far as `bytes` reads as a message.
fn leading_fields(mut bytes: &[u8]) -> impl Iterator<Item = (u32, &[u8])> + Clone {
    std::iter::from_fn(move || wire::take_field(&mut bytes)).filter_map(|field| match field {
        (number, Wire::Bytes(content)) => Some((number, content)),
        _ => None,
    })
}

/// What may be the `bytes` objects of a Python pickle: whatever follows the opcodes `SHORT_BINBYTES`
/// and `BINBYTES`, and their lengths.
fn pickled_bytes(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let body = match bytes {
        [0x80, 3..=5, body @ .., b'.'] => body,
        _ => &[],
    };
    memchr::memchr2_iter(b'C', b'B', body).filter_map(move |at| match body[at..] {
        [b'C', length, ref rest @ ..] => rest.get(..length.into()),
        [b'B', a, b, c, d, ref rest @ ..] => rest.get(..u32::from_le_bytes([a, b, c, d]) as usize),
        _ => None,
    })
}

fn as_payload(bytes: &[u8]) -> Option<Payload> {
    // Two payloads in a row would read as the second alone.
    if message_fields(bytes)?.filter(|(number, _)| *number == DATA_FIELD).count() > 1 {
        return None;
    }
    let payload = Payload::from_bytes(bytes).ok()?;
    (payload.encoding().is_some() || payload.metadata.contains_key(KEY_ID)).then_some(payload)
}

impl Scanner<'_> {
    fn scan(&mut self, bytes: &[u8]) -> Form {
        if bytes.len() < KEY_ID.len() {
            return Form::Other;
        }
        if self.depth == MAX_DEPTH || !self.spend(bytes.len()) {
            self.found.blind_spots.insert(BlindSpot::TooLarge);
            return Form::Other;
        }
        self.depth += 1;
        let form = self.take_apart(bytes);
        self.depth -= 1;
        form
    }

    /// Returns whether so much work was left. If not, that is a blind spot.
    fn spend(&mut self, work: usize) -> bool {
        let Some(left) = self.work_left.checked_sub(work) else {
            self.found.blind_spots.insert(BlindSpot::TooLarge);
            return false;
        };
        self.work_left = left;
        true
    }

    fn take_apart(&mut self, bytes: &[u8]) -> Form {
        if let Some(payload) = as_payload(bytes) {
            self.payload(&payload);
            for (_, newer_field) in leading_fields(bytes).filter(|(number, _)| *number > 3) {
                self.scan(newer_field);
            }
            return Form::Wrapper;
        }
        if self.decrypt(None, bytes) {
            return Form::Ciphertext;
        }
        if self.unpacked(unpack::by_signature(bytes, self.room_left)) {
            return Form::Wrapper;
        }
        if text::is_json(bytes) {
            self.json(bytes);
            return Form::Other;
        }
        if text::is_printable(bytes) {
            // A short message can be all text.
            self.second_reading(|scanner| scanner.message(bytes));
        } else {
            // Any of these may also parse as a message, by chance.
            if let Some(text) = text::from_utf16(bytes) {
                self.scan(text.as_bytes());
            }
            for content in pickled_bytes(bytes) {
                self.try_piece(content);
            }
            let is_message = self.message(bytes);
            if self.is_in_value || !is_message {
                self.inner_streams(bytes);
            }
            if is_message {
                return Form::Other;
            }
        }
        self.unstructured(bytes)
    }

    /// Tries the keys on what may be a piece. Such guesses overlap, so they are not taken apart.
    fn try_piece(&mut self, bytes: &[u8]) {
        if self.spend(bytes.len()) && !self.decrypt(None, bytes) {
            self.unpacked(unpack::by_signature(bytes, self.room_left));
        }
    }

    fn inner_streams(&mut self, bytes: &[u8]) {
        self.unpacked(unpack::raw_deflate(bytes, self.room_left));
        for at in unpack::inner_starts(bytes) {
            if !self.spend(STREAM_WORK) {
                return;
            }
            self.unpacked(unpack::by_signature(&bytes[at..], self.room_left));
        }
    }

    fn payload(&mut self, payload: &Payload) {
        for (name, value) in &payload.metadata {
            if name != KEY_ID {
                self.scan(value);
            }
        }
        let id = payload.metadata.get(KEY_ID).map(Vec::as_slice);
        let name = payload.encoding().unwrap_or_default();
        let blind_spot = if id.is_some() || name == encoding::ENCRYPTED {
            self.found.keys.extend(id.map(Keyring::fingerprint));
            (!self.decrypt(id, &payload.data)).then_some(BlindSpot::Undecrypted)
        } else if payload.is_external_reference() {
            Some(BlindSpot::ExternalStorage)
        } else if name == "binary/snappy"
            && self.unpacked(unpack::snappy_block(&payload.data, self.room_left))
        {
            None
        } else {
            let is_value = PLAIN_ENCODINGS.contains(&name) || payload.data.is_empty();
            let was_in_value = std::mem::replace(&mut self.is_in_value, true);
            let form = self.scan(&payload.data);
            self.is_in_value = was_in_value;
            (form == Form::Other && !is_value).then_some(BlindSpot::UnknownEncoding)
        };
        self.found.blind_spots.extend(blind_spot);
    }

    /// Returns whether a key fits.
    fn decrypt(&mut self, id: Option<&[u8]>, data: &[u8]) -> bool {
        if data.len() < MIN_CIPHERTEXT {
            return false;
        }
        let Some((fingerprint, plaintext)) = self.keyring.try_keys(id, data) else { return false };
        self.found.keys.insert(fingerprint);
        self.scan(&plaintext);
        true
    }

    /// Returns whether that accounts for all the packed bytes.
    fn unpacked(&mut self, unpacked: Unpacked) -> bool {
        let blind_spot = match unpacked {
            Unpacked::NotPacked => return false,
            Unpacked::Archive => BlindSpot::Archive,
            Unpacked::TooLarge => BlindSpot::TooLarge,
            Unpacked::Content { bytes, is_whole, packed_length } => {
                self.work_left = self.work_left.saturating_sub(packed_length);
                self.room_left -= bytes.len();
                self.scan(&bytes);
                self.room_left += bytes.len();
                return is_whole;
            }
        };
        if blind_spot == BlindSpot::TooLarge {
            // Otherwise each of many small bombs would be unpacked to the limit.
            self.work_left = self.work_left.saturating_sub(self.room_left);
        }
        self.found.blind_spots.insert(blind_spot);
        true
    }

    /// Returns whether `bytes` is a message.
    fn message(&mut self, bytes: &[u8]) -> bool {
        let Some(fields) = message_fields(bytes) else { return false };
        // Other data that parses by chance may have a key id cut in two, or cut from its data.
        let is_cut = |count: fn(&[u8]) -> usize| {
            let whole = count(bytes);
            whole > 0 && whole != fields.clone().map(|(_, it)| count(it)).sum::<usize>()
        };
        if is_cut(count_key_ids) || is_cut(count_embedded_payloads) {
            return false;
        }
        for (_, content) in fields {
            self.scan(content);
        }
        true
    }

    fn json(&mut self, json: &[u8]) {
        let (mut key_ids, mut opened) = (0, 0);
        text::each_json_value(json, |value| {
            if value == KEY_ID.as_bytes() {
                key_ids += 1;
            } else if self.scan(value) == Form::Ciphertext {
                opened += 1;
            }
        });
        self.check_all_opened(key_ids, opened);
    }

    /// Text, or a binary format that is not known, such as a pickle.
    fn unstructured(&mut self, bytes: &[u8]) -> Form {
        let (mut key_ids, mut opened) = (0, 0);
        for at in memmem::find_iter(bytes, KEY_ID) {
            key_ids += 1;
            opened += usize::from(self.embedded_payload(&bytes[at + KEY_ID.len()..]));
        }
        text::each_decoded_word(bytes, |decoded, word| {
            let form = match word {
                Word::Shifted if count_key_ids(decoded) == 0 => return,
                Word::Part => return self.second_reading(|scanner| scanner.try_piece(decoded)),
                Word::Whole | Word::Shifted => self.scan(decoded),
                Word::Line => self.second_reading(|scanner| scanner.scan(decoded)),
            };
            opened += usize::from(form == Form::Ciphertext);
        });
        self.check_all_opened(key_ids, opened);
        if key_ids == 0 && opened == 1 { Form::Ciphertext } else { Form::Other }
    }

    /// Returns whether `rest`, which follows the name of a key id, has data that was opened.
    fn embedded_payload(&mut self, rest: &[u8]) -> bool {
        let Some((id, data)) = id_and_data(rest) else { return false };
        let Some(work_left) = self.work_left.checked_sub(data.len()) else { return false };
        self.work_left = work_left;
        self.found.keys.insert(Keyring::fingerprint(id));
        self.decrypt(Some(id), data)
    }

    /// Reads bytes that are also read in another way. This reading may cut a payload short, so only
    /// the other one may report a payload as undecrypted.
    fn second_reading<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let was_blind = self.found.blind_spots.contains(&BlindSpot::Undecrypted);
        let result = read(self);
        if !was_blind {
            self.found.blind_spots.remove(&BlindSpot::Undecrypted);
        }
        result
    }

    /// Each key id belongs to some ciphertext, so with fewer opened than ids, one was missed.
    fn check_all_opened(&mut self, key_ids: usize, opened: usize) {
        if opened < key_ids {
            self.found.blind_spots.insert(BlindSpot::Undecrypted);
        }
    }
}
