//! Names, strings and base64 in JSON text.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use base64::engine::DecodePaddingMode;
use base64::engine::general_purpose::{GeneralPurpose, GeneralPurposeConfig};
use serde::de::{Deserializer, Error, Visitor};

/// A member's name, borrowed where it has no escapes.
#[derive(serde::Deserialize)]
pub struct Name<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Reads what Temporal's SDKs read: either alphabet, padded or not, whatever the last bits.
pub fn decode_base64(text: &[u8]) -> Option<Vec<u8>> {
    const CONFIG: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true);
    static STANDARD: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::STANDARD, CONFIG);
    static URL_SAFE: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::URL_SAFE, CONFIG);
    STANDARD.decode(text).or_else(|_| URL_SAFE.decode(text)).ok()
}

/// An object of these names and values. The values are JSON text, so numbers keep every digit.
pub fn write_object(members: impl IntoIterator<Item = (String, impl fmt::Display)>) -> String {
    let member = |(name, json)| format!("{}:{json}", serde_json::Value::String(name));
    format!("{{{}}}", members.into_iter().map(member).collect::<Vec<_>>().join(","))
}

/// Removes white space, so that how a file is indented changes nothing that is stored.
pub(crate) fn minify(json: &str) -> Vec<u8> {
    let (mut in_string, mut is_escaped) = (false, false);
    let mut bytes = json.as_bytes().to_vec();
    bytes.retain(|&byte| {
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        in_string || !byte.is_ascii_whitespace()
    });
    bytes
}

/// The content of a string literal. A lone surrogate stays as its three bytes.
pub(super) fn string(json: &str) -> Option<Cow<'_, [u8]>> {
    struct Bytes;
    impl Visitor<'_> for Bytes {
        type Value = Vec<u8>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("text")
        }

        fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.to_vec())
        }
    }
    match json.strip_prefix('"')?.strip_suffix('"')? {
        plain if !plain.contains('\\') => Some(plain.as_bytes().into()),
        _ => serde_json::Deserializer::from_str(json).deserialize_bytes(Bytes).ok().map(Cow::Owned),
    }
}
