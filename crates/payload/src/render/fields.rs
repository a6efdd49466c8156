//! A binary message of unknown type, by field number.

use std::collections::BTreeMap;

use rowcast_proto::wire::{self, Wire};

use crate::envelope::KEY_ID;
use crate::json::{encode_base64, quoted};
use crate::key_id::fingerprint;

const MAX_DEPTH: usize = 32;

/// A JSON object, in which a repeated field is an array; `None` if the bytes are not a message.
pub(super) fn dump(message: &[u8], depth: usize) -> Option<String> {
    // All of it must parse before any part is looked into, or failed guesses would multiply.
    let fields: Vec<(u32, Wire<'_>)> = wire::fields(message).collect::<Result<_, _>>().ok()?;
    if depth >= MAX_DEPTH || fields.iter().any(|(number, _)| *number > wire::MAX_FIELD_NUMBER) {
        return None;
    }
    let mut values: BTreeMap<u32, Vec<String>> = BTreeMap::new();
    // A payload may hide in any message, and its key id is a secret there too.
    let is_key_id = fields.contains(&(1, Wire::Bytes(KEY_ID.as_bytes())));
    for (number, value) in fields {
        values.entry(number).or_default().push(match value {
            Wire::Varint(number) => number.to_string(),
            Wire::Fixed32(bits) => format!("\"{bits:#010x}\""),
            Wire::Fixed64(bits) => format!("\"{bits:#018x}\""),
            Wire::Bytes(id) if is_key_id && number == 2 => quoted(&fingerprint(id)),
            Wire::Bytes(bytes) => guess(bytes, depth),
        });
    }
    let members = values.into_iter().map(|(number, values)| match &values[..] {
        [only] => format!("\"{number}\":{only}"),
        _ => format!("\"{number}\":[{}]", values.join(",")),
    });
    Some(format!("{{{}}}", members.collect::<Vec<_>>().join(",")))
}

/// Bytes as plain text, or else as a message, as text with line breaks, or in base64.
fn guess(bytes: &[u8], depth: usize) -> String {
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(char::is_control) => quoted(text),
        _ if let Some(message) = dump(bytes, depth + 1) => message,
        Ok(text) if is_readable(text) => quoted(text),
        _ => format!("{{\"base64\":\"{}\"}}", encode_base64(bytes)),
    }
}

pub(super) fn is_readable(text: &str) -> bool {
    !text.contains(|c: char| c.is_control() && !c.is_whitespace())
}
