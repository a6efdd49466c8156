//! Wire bytes to JSON, in the style of Cosmos's REST answers: fields under their own names,
//! defaults written out, 64-bit integers and amounts as strings, bytes as base64.

use std::collections::BTreeMap;
use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::{Occurrence, Reader, Result, duration, merged, mismatch, timestamp};
use crate::types::{Field, Kind, MessageId, Shape, WellKnown};
use crate::value::write_json_string;
use crate::wire::{self, Wire};
use crate::{DecodeError, Json, Text, Types, Value};

/// A message as JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MessageJson {
    /// The document.
    pub json: Json,
    /// False if the bytes held a field, an enum value or an `Any` that no definition describes.
    pub complete: bool,
}

impl Types {
    /// Renders an encoded `google.protobuf.Any`: as the message inside with an `@type` member if
    /// its type is known, else as `@type` and a base64 `value`.
    ///
    /// # Errors
    /// If the bytes are not an `Any`.
    pub fn any_to_json(&self, bytes: &[u8]) -> Result<MessageJson, DecodeError> {
        let mut reader = Reader::new(self);
        let mut text = String::with_capacity(2 * bytes.len());
        reader.write_any(&mut text, bytes)?;
        Ok(MessageJson { json: Json::trusted(text), complete: reader.complete })
    }

    /// Renders an encoded message of the type called `name`.
    ///
    /// # Errors
    /// If there is no such type, or the bytes are not of it.
    pub fn message_to_json(&self, name: &str, bytes: &[u8]) -> Result<MessageJson, DecodeError> {
        let unknown = || DecodeError::new(format!("no message is called `{name}`"));
        let id = self.find(name).ok_or_else(unknown)?;
        let (mut reader, mut text) = (Reader::new(self), String::with_capacity(2 * bytes.len()));
        reader.write_message(&mut text, id, bytes)?;
        Ok(MessageJson { json: Json::trusted(text), complete: reader.complete })
    }
}

impl<'t> Reader<'t> {
    pub(super) fn write_message(
        &mut self,
        out: &mut String,
        id: MessageId,
        bytes: &[u8],
    ) -> Result<()> {
        let message = self.types.message(id);
        match message.well_known {
            Some(WellKnown::Any) => self.write_any(out, bytes)?,
            Some(WellKnown::Timestamp) => write_quoted(out, timestamp(bytes)?),
            Some(WellKnown::Duration) => write_quoted(out, format_args!("{}s", duration(bytes)?)),
            Some(WellKnown::Wrapper) => {
                self.each_field(message, bytes, |reader, _, field, found| {
                    reader.write_field(out, field, found)
                })?;
            }
            None => {
                out.push('{');
                self.write_members(out, id, bytes)?;
                out.push('}');
            }
        }
        Ok(())
    }

    fn write_members(&mut self, out: &mut String, id: MessageId, bytes: &[u8]) -> Result<()> {
        let message = self.types.message(id);
        self.each_field(message, bytes, |reader, _, field, found| {
            if field.oneof.is_some() && found.is_empty() {
                return Ok(());
            }
            separate(out);
            write_json_string(out, &field.name);
            out.push(':');
            reader.write_field(out, field, found)
        })
    }

    fn write_any(&mut self, out: &mut String, bytes: &[u8]) -> Result<()> {
        let (mut url, mut value): (&[u8], &[u8]) = (&[], &[]);
        for field in wire::fields(bytes) {
            match field? {
                (1, Wire::Bytes(bytes)) => url = bytes,
                (2, Wire::Bytes(bytes)) => value = bytes,
                _ => return Err(DecodeError::new("not a google.protobuf.Any")),
            }
        }
        let url = Text::from_bytes(url);
        out.push_str("{\"@type\":");
        write_json_string(out, url.as_str());

        let start = out.len();
        let known = url.as_str().rsplit('/').next().and_then(|name| self.types.find(name));
        let unpacked = known.is_some_and(|id| {
            let written = if self.types.message(id).well_known.is_some() {
                out.push_str(",\"value\":");
                self.nested(|reader| reader.write_message(out, id, value))
            } else {
                self.write_members(out, id, value)
            };
            written.is_ok()
        });
        if !unpacked {
            self.complete = false;
            out.truncate(start);
            out.push_str(",\"value\":");
            write_base64(out, value);
        }
        out.push('}');
        Ok(())
    }

    pub(super) fn write_field(
        &mut self,
        out: &mut String,
        field: &'t Field,
        found: &[Occurrence<'_>],
    ) -> Result<()> {
        match (field.shape, &field.kind) {
            (Shape::Map, Kind::Message(entry)) => self.write_map(out, *entry, found)?,
            (Shape::List | Shape::Map, kind) => self.write_list(out, kind, found)?,
            (Shape::Optional, _) if found.is_empty() => out.push_str("null"),
            (_, Kind::Message(id)) => self.write_message(out, *id, &merged(found)?)?,
            (_, kind) => self.write_item(out, kind, found.last().map_or(kind.zero(), |it| it.1))?,
        }
        Ok(())
    }

    fn write_list(
        &mut self,
        out: &mut String,
        kind: &Kind,
        found: &[Occurrence<'_>],
    ) -> Result<()> {
        let item_type = kind.zero().wire_type();
        out.push('[');
        for &(_, occurrence) in found {
            // Numbers may be packed, many to one field.
            if let Wire::Bytes(mut packed) = occurrence
                && occurrence.wire_type() != item_type
            {
                while !packed.is_empty() {
                    let item = wire::take_value(&mut packed, item_type).ok_or_else(mismatch)?;
                    separate(out);
                    self.write_item(out, kind, item)?;
                }
            } else {
                separate(out);
                self.write_item(out, kind, occurrence)?;
            }
        }
        out.push(']');
        Ok(())
    }

    fn write_map(
        &mut self,
        out: &mut String,
        entry: MessageId,
        found: &[Occurrence<'_>],
    ) -> Result<()> {
        // The last entry of a key wins, and each key must appear once.
        let mut members = BTreeMap::new();
        for &(_, occurrence) in found {
            let Wire::Bytes(bytes) = occurrence else { return Err(mismatch()) };
            let (mut key, mut value) = (String::new(), String::new());
            self.each_field(self.types.message(entry), bytes, |reader, position, field, found| {
                let out = if position == 0 { &mut key } else { &mut value };
                match found {
                    [] => reader.write_item(out, &field.kind, field.kind.zero()),
                    _ => reader.write_field(out, field, found),
                }
            })?;
            members.insert(if key.starts_with('"') { key } else { format!("\"{key}\"") }, value);
        }
        out.push('{');
        for (key, value) in members {
            separate(out);
            out.extend([&key, ":", &value]);
        }
        out.push('}');
        Ok(())
    }

    fn write_item(&mut self, out: &mut String, kind: &Kind, wire: Wire<'_>) -> Result<()> {
        if let (Kind::Message(id), Wire::Bytes(bytes)) = (kind, wire) {
            return self.write_message(out, *id, bytes);
        }
        let is_wide = matches!(kind, Kind::Int64 | Kind::Sint64 | Kind::Sfixed64);
        match self.scalar(kind, wire)? {
            Value::Null => out.push_str("null"),
            Value::Bool(flag) => out.push_str(if flag { "true" } else { "false" }),
            Value::Int(number) if is_wide => write_quoted(out, number),
            Value::Int(number) => out.push_str(itoa::Buffer::new().format(number)),
            Value::Uint(number) => write_quoted(out, number),
            Value::Float(number) if number.is_finite() => out.push_str(&number.to_string()),
            Value::Float(number) => {
                write_quoted(out, number.to_string().replace("inf", "Infinity"))
            }
            Value::Decimal(number) => write_quoted(out, number),
            Value::Text(text) => write_json_string(out, text.as_str()),
            Value::Bytes(bytes) => write_base64(out, &bytes),
            Value::Time(time) => write_quoted(out, time),
            Value::Json(json) => out.push_str(json.as_str()),
        }
        Ok(())
    }
}

/// Puts a comma before every member or item but the first.
fn separate(out: &mut String) {
    if !out.ends_with(['{', '[']) {
        out.push(',');
    }
}

/// For text that needs no escaping.
fn write_quoted(out: &mut String, text: impl std::fmt::Display) {
    let _ = write!(out, "\"{text}\"");
}

fn write_base64(out: &mut String, bytes: &[u8]) {
    out.push('"');
    BASE64.encode_string(bytes, out);
    out.push('"');
}
