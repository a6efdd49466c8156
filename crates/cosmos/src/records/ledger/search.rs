//! Finds the addresses in protobuf and JSON, without a schema.
//!
//! Only a whole value counts. The creator within `factory/osmo1.../coin` has no part in each payment.

use std::ops::Range;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use memchr::memchr2;
use rowcast_proto::wire::{self, Wire};

use crate::address::{MIN_ADDRESS_TEXT, is_address};

/// Each level reads its bytes in one way only, so this bounds the work too. A message within another
/// takes two levels.
const MAX_DEPTH: usize = 64;

/// CosmWasm takes base64 with or without padding.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// The addresses that were found. Most are found several times, so all share one buffer.
#[derive(Default)]
pub(super) struct Search {
    text: Vec<u8>,
    found: Vec<Range<usize>>,
}

impl Search {
    /// Searches a protobuf message, or the value of one of its fields.
    pub(super) fn in_bytes(&mut self, bytes: &[u8]) {
        self.bytes(bytes, 0);
    }

    /// Searches an address or JSON.
    pub(super) fn in_text(&mut self, text: &[u8]) {
        if !self.take(text) && is_json(text) {
            self.json(text, 0);
        }
    }

    /// Visits each address once, in lower case, and forgets them.
    pub(super) fn drain(&mut self, visit: impl FnMut(&[u8])) {
        let Search { text, found } = self;
        let address = |range: &Range<usize>| &text[range.clone()];
        found.sort_unstable_by_key(address);
        found.dedup_by_key(|range| address(range));
        found.iter().map(address).for_each(visit);
        found.clear();
        text.clear();
    }

    fn take(&mut self, text: &[u8]) -> bool {
        if !is_address(text) {
            return false;
        }
        let start = self.text.len();
        self.text.extend(text.iter().map(u8::to_ascii_lowercase));
        self.found.push(start..self.text.len());
        true
    }

    fn bytes(&mut self, bytes: &[u8], depth: usize) {
        if bytes.len() < MIN_ADDRESS_TEXT || depth > MAX_DEPTH || self.take(bytes) {
            return;
        }
        // Protobuf comes first, as a message may start with a line feed and a brace.
        if wire::fields(bytes).all(|field| field.is_ok()) {
            for field in wire::fields(bytes) {
                if let Ok((_, Wire::Bytes(value))) = field {
                    self.bytes(value, depth + 1);
                }
            }
        } else if is_json(bytes) {
            self.json(bytes, depth);
        }
    }

    /// Only its strings matter, and they can be told without parsing the rest.
    fn json(&mut self, mut json: &[u8], depth: usize) {
        while let Some((quoted, has_escape)) = take_string(&mut json) {
            if quoted.len() < MIN_ADDRESS_TEXT {
                continue;
            }
            if !has_escape {
                self.string(&quoted[1..quoted.len() - 1], depth + 1);
            } else if let Ok(string) = serde_json::from_slice::<String>(quoted) {
                self.string(string.as_bytes(), depth + 1);
            }
        }
    }

    /// A string of JSON may hold more JSON, or any bytes in base64.
    fn string(&mut self, string: &[u8], depth: usize) {
        if depth > MAX_DEPTH || self.take(string) {
            return;
        }
        let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
        if is_json(string) {
            self.json(string, depth);
        } else if string.iter().all(is_base64)
            && let Ok(bytes) = BASE64.decode(string)
        {
            self.bytes(&bytes, depth);
        }
    }
}

fn is_json(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start(), [b'{' | b'[' | b'"', ..])
}

/// Takes the next string off `json`, with its quotes, and says whether it has an escape.
fn take_string<'a>(json: &mut &'a [u8]) -> Option<(&'a [u8], bool)> {
    *json = &json[memchr::memchr(b'"', json)?..];
    let (mut end, mut has_escape) = (1, false);
    loop {
        end += memchr2(b'"', b'\\', json.get(end..)?)?;
        if json[end] == b'"' {
            return Some((json.split_off(..=end)?, has_escape));
        }
        (end, has_escape) = (end + 2, true);
    }
}
