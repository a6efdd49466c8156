//! Values in PostgreSQL's text form.

use std::borrow::Cow;

use rowcast_table::{Row, Value};

pub(super) fn text(value: &Value) -> Option<Cow<'_, str>> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => if *flag { "t" } else { "f" }.into(),
        Value::Int(number) => number.to_string().into(),
        Value::Uint(number) => number.to_string().into(),
        Value::Float(number) => format!("{number:e}").into(),
        Value::Decimal(number) => number.as_str().into(),
        Value::Text(text) => text.as_str().into(),
        Value::Bytes(bytes) => format!("\\x{}", hex::encode(bytes)).into(),
        Value::Time(time) => time.sortable().into(),
        Value::Json(json) => json.as_str().into(),
    })
}

/// Appends `rows` as lines of `COPY`.
pub(super) fn copy_lines(rows: &[Row], out: &mut Vec<u8>) {
    let mut digits = itoa::Buffer::new();
    for row in rows {
        for (position, value) in row.iter().enumerate() {
            if position > 0 {
                out.push(b'\t');
            }
            match value {
                Value::Int(number) => out.extend_from_slice(digits.format(*number).as_bytes()),
                Value::Uint(number) => out.extend_from_slice(digits.format(*number).as_bytes()),
                Value::Bytes(bytes) => {
                    out.extend_from_slice(b"\\\\x");
                    let start = out.len();
                    out.resize(start + 2 * bytes.len(), 0);
                    let _ = hex::encode_to_slice(bytes, &mut out[start..]);
                }
                _ => match text(value) {
                    Some(text) => escape(text.as_bytes(), out),
                    None => out.extend_from_slice(b"\\N"),
                },
            }
        }
        out.push(b'\n');
    }
}

fn escape(text: &[u8], out: &mut Vec<u8>) {
    // Folding, unlike `any`, is vectorised.
    if !text.iter().fold(false, |seen, &byte| seen | (byte < b' ') | (byte == b'\\')) {
        return out.extend_from_slice(text);
    }
    for &byte in text {
        match byte {
            b'\\' => out.extend_from_slice(b"\\\\"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            _ => out.push(byte),
        }
    }
}
