//! A binary message of unknown type, by field number.

use std::collections::BTreeMap;

use crate::envelope::KEY_ID;
use crate::json::{encode_base64, quoted};
use crate::key_id::fingerprint;
use crate::wire::{self, Wire};

const MAX_DEPTH: usize = 32;

/// A JSON object, in which a repeated field is an array; `None` if the bytes are not a message.
pub(super) fn dump(message: &[u8]) -> Option<String> {
    dump_within(message, 0)
}

fn dump_within(message: &[u8], depth: usize) -> Option<String> {
    // All of it must parse before any part is looked into, or failed guesses would multiply.
    let fields: Vec<(u64, Wire<'_>)> =
        wire::fields(message).collect::<Option<_>>().filter(|_| depth < MAX_DEPTH)?;
    let mut values: BTreeMap<u64, Vec<String>> = BTreeMap::new();
    // A payload may hide in any message, and its key id is a secret there too.
    let is_key_id = fields
        .iter()
        .any(|field| matches!(field, (1, Wire::Bytes(name)) if *name == KEY_ID.as_bytes()));
    for (number, value) in fields {
        values.entry(number).or_default().push(match value {
            Wire::Varint(number) => number.to_string(),
            Wire::Fixed(bytes) => format!(
                "\"0x{}\"",
                bytes.iter().rev().map(|byte| format!("{byte:02x}")).collect::<String>()
            ),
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

fn guess(bytes: &[u8], depth: usize) -> String {
    let text = str::from_utf8(bytes).ok();
    let printable = text.filter(|text| !text.contains(char::is_control)).map(quoted);
    let with_line_breaks = || {
        text.filter(|text| !text.contains(|c: char| c.is_control() && !c.is_whitespace()))
            .map(quoted)
    };
    let found = printable.or_else(|| dump_within(bytes, depth + 1)).or_else(with_line_breaks);
    found.unwrap_or_else(|| format!("{{\"base64\":\"{}\"}}", encode_base64(bytes)))
}
