//! JSON to wire bytes. Fields are written in the order of their numbers, and without their defaults,
//! as generated code writes them.

mod document;
mod scalar;
#[cfg(test)]
mod tests;

pub use document::{JsonDocument, JsonNode, JsonSyntax, end_of_plain_text, names_field};

use crate::types::{Field, Kind, MessageId, Shape, WellKnown};
use crate::wire::{self, Wire};
use crate::{DecodeError, Types};
use scalar::not_a;

type Result<T, E = DecodeError> = std::result::Result<T, E>;

const NANOS_PER_SECOND: i128 = 1_000_000_000;
/// Stands for an enum's name that the definition lacks. Leaving it out would give the first name.
const UNKNOWN_ENUM_VALUE: i32 = -1;

/// Where an ecosystem's JSON departs from protobuf's own.
pub trait JsonDialect {
    /// The field that a member stands for, if `message` has none of its name.
    fn field_name(&self, _message: &str, _member: &str) -> Option<&'static str> {
        None
    }

    /// The name that an enum's definition has for `text`.
    fn enum_name(&self, _text: &str) -> Option<&'static str> {
        None
    }

    /// The bytes that one of the [dialect's formats](crate::Dialect::format) shows as `text`.
    fn unformat(&self, _text: &str) -> Option<Vec<u8>> {
        None
    }

    /// The value of an `Any` that no definition describes, if a convention gives it.
    fn unknown_any(&self, _type_url: &str, _any: JsonNode<'_>) -> Option<Vec<u8>> {
        None
    }
}

impl JsonDialect for crate::dialect::Plain {}

/// Writes the messages that JSON stands for.
///
/// An `Any` that the definitions do not describe gets its JSON text as its value. That is never a
/// message, so no later definition can misread it.
pub struct Encoder<'a> {
    types: &'a Types,
    dialect: &'a dyn JsonDialect,
    /// Cleared once JSON is met that the definitions do not describe, other than a default.
    pub is_complete: bool,
}

impl<'a> Encoder<'a> {
    /// One that has met nothing yet.
    pub fn new(types: &'a Types, dialect: &'a dyn JsonDialect) -> Encoder<'a> {
        Encoder { types, dialect, is_complete: true }
    }

    /// Appends the message that `json` stands for, apart from the members that are `left_out`.
    ///
    /// # Errors
    /// If a value does not have its field's type, or a field is given twice.
    pub fn message(
        &mut self,
        id: MessageId,
        json: JsonNode<'_>,
        left_out: &[&str],
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let message = self.types.message(id);
        let (seconds, nanos) = match message.well_known {
            None => return self.fields(id, json, left_out, out),
            Some(WellKnown::Any) => return self.any(json, out),
            Some(WellKnown::Wrapper) => return self.field(&message.fields[0], json, out),
            Some(WellKnown::Timestamp) => json.timestamp()?.to_unix(),
            Some(WellKnown::Duration) => {
                let total = json.nanoseconds()?;
                ((total / NANOS_PER_SECOND) as i64, (total % NANOS_PER_SECOND) as i32)
            }
        };
        for (number, value) in [(1, seconds), (2, nanos.into())] {
            if value != 0 {
                wire::put_field(out, number, Wire::Varint(value.cast_unsigned()));
            }
        }
        Ok(())
    }

    fn fields(
        &mut self,
        id: MessageId,
        json: JsonNode<'_>,
        left_out: &[&str],
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let message = self.types.message(id);
        let find = |name: &str| message.fields.iter().find(|it| names_field(name, &it.name));
        let mut found = Vec::with_capacity(message.fields.len());
        for (name, value) in json.members().ok_or_else(|| not_a("an object", json))? {
            if left_out.iter().any(|field| names_field(&name, field)) {
                continue;
            }
            match find(&name).or_else(|| find(self.dialect.field_name(&message.name, &name)?)) {
                Some(field) => found.push((field, value)),
                None => self.is_complete &= value.is_default(),
            }
        }
        found.sort_unstable_by_key(|(field, _)| field.number);
        if let Some(pair) = found.windows(2).find(|pair| pair[0].0.number == pair[1].0.number) {
            return Err(DecodeError::new(format!("`{}` is given twice", pair[0].0.name)));
        }
        found.into_iter().try_for_each(|(field, value)| {
            self.field(field, value, out).map_err(|error| error.within(&field.name))
        })
    }

    /// Appends the `google.protobuf.Any` that `json` stands for.
    ///
    /// # Errors
    /// If it is not an object with an `@type`.
    pub fn any(&mut self, json: JsonNode<'_>, out: &mut Vec<u8>) -> Result<()> {
        let url = json.get("@type").ok_or_else(|| not_a("an object with an `@type`", json))?;
        let url = url.string()?;
        wire::put_field(out, 1, Wire::Bytes(url.as_bytes()));
        let start = out.len();
        if let Some(id) = url.rsplit('/').next().and_then(|name| self.types.find(name)) {
            let is_wrapped = self.types.message(id).well_known.is_some();
            let content = json.get("value").filter(|_| is_wrapped).unwrap_or(json);
            match put_delimited(out, 2, |out| self.message(id, content, &["@type"], out)) {
                Ok(0) => out.truncate(start),
                Ok(_) => {}
                // A fork may have another message under a known name.
                Err(_) => {
                    out.truncate(start);
                    self.put_undescribed(json, out);
                }
            }
        } else if let Some(value) = self.dialect.unknown_any(&url, json) {
            wire::put_field(out, 2, Wire::Bytes(&value));
        } else {
            self.put_undescribed(json, out);
        }
        Ok(())
    }

    fn put_undescribed(&mut self, any: JsonNode<'_>, out: &mut Vec<u8>) {
        self.is_complete = false;
        wire::put_field(out, 2, Wire::Bytes(&any.compact()));
    }

    fn field(&mut self, field: &Field, json: JsonNode<'_>, out: &mut Vec<u8>) -> Result<()> {
        let Field { number, ref kind, shape, .. } = *field;
        match (shape, kind) {
            _ if json.is_null() => Ok(()),
            (Shape::Map, Kind::Message(entry)) => self.map(number, *entry, json, out),
            (Shape::List | Shape::Map, _) => {
                let mut packed = Vec::new();
                for element in json.elements().ok_or_else(|| not_a("an array", json))? {
                    match self.number(kind, element)? {
                        Some(Wire::Varint(value)) => wire::put_varint(&mut packed, value),
                        Some(Wire::Fixed32(value)) => packed.extend(value.to_le_bytes()),
                        Some(Wire::Fixed64(value)) => packed.extend(value.to_le_bytes()),
                        _ => _ = put_delimited(out, number, |out| self.bytes(kind, element, out))?,
                    }
                }
                if !packed.is_empty() {
                    wire::put_field(out, number, Wire::Bytes(&packed));
                }
                Ok(())
            }
            (Shape::Implicit | Shape::Optional, _) => {
                let start = out.len();
                let is_default = match self.number(kind, json)? {
                    Some(value) => {
                        wire::put_field(out, number, value);
                        matches!(value, Wire::Varint(0) | Wire::Fixed32(0) | Wire::Fixed64(0))
                    }
                    None => put_delimited(out, number, |out| self.bytes(kind, json, out))? == 0,
                };
                if is_default && shape == Shape::Implicit {
                    out.truncate(start);
                }
                Ok(())
            }
        }
    }

    fn map(
        &mut self,
        number: u32,
        entry: MessageId,
        json: JsonNode<'_>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let [key, value] = &self.types.message(entry).fields[..] else {
            return Err(DecodeError::new("a map's entry has a key and a value"));
        };
        for (name, member) in json.entries().ok_or_else(|| not_a("an object", json))? {
            put_delimited(out, number, |out| {
                self.field(key, name, out).and_then(|()| self.field(value, member, out))
            })?;
        }
        Ok(())
    }

    /// The value of a kind that is not length-delimited.
    #[inline]
    fn number(&mut self, kind: &Kind, json: JsonNode<'_>) -> Result<Option<Wire<'static>>> {
        let signed = |number: i64| Wire::Varint(number.cast_unsigned());
        let float = || {
            let number = json.text().unwrap_or(json.source().into()).parse::<f64>();
            number.map_err(|_| not_a("a number", json))
        };
        Ok(Some(match kind {
            Kind::Bool => match json.source().trim_matches('"').parse::<bool>() {
                Ok(flag) => Wire::Varint(flag.into()),
                Err(_) => return Err(not_a("true or false", json)),
            },
            Kind::Int32 => signed(json.integer::<i32>()?.into()),
            Kind::Int64 => signed(json.integer()?),
            Kind::Uint32 => Wire::Varint(json.integer::<u32>()?.into()),
            Kind::Uint64 => Wire::Varint(json.integer()?),
            Kind::Sint32 => Wire::Varint(wire::zigzag(json.integer::<i32>()?.into())),
            Kind::Sint64 => Wire::Varint(wire::zigzag(json.integer()?)),
            Kind::Fixed32 => Wire::Fixed32(json.integer()?),
            Kind::Fixed64 => Wire::Fixed64(json.integer()?),
            Kind::Sfixed32 => Wire::Fixed32(json.integer::<i32>()?.cast_unsigned()),
            Kind::Sfixed64 => Wire::Fixed64(json.integer::<i64>()?.cast_unsigned()),
            Kind::Float => Wire::Fixed32((float()? as f32).to_bits()),
            Kind::Double => Wire::Fixed64(float()?.to_bits()),
            Kind::Enum(names) => signed(self.enum_value(names, json)?.into()),
            _ => return Ok(None),
        }))
    }

    fn enum_value(&mut self, names: &[(i32, String)], json: JsonNode<'_>) -> Result<i32> {
        let Some(text) = json.text() else { return json.integer() };
        let find = |text: &str| Some(names.iter().find(|(_, name)| name == text)?.0);
        let found = find(&text).or_else(|| find(self.dialect.enum_name(&text)?));
        let found = found.or_else(|| text.parse().ok());
        self.is_complete &= found.is_some();
        Ok(found.unwrap_or(UNKNOWN_ENUM_VALUE))
    }

    /// Appends the content of a length-delimited value.
    #[inline]
    fn bytes(&mut self, kind: &Kind, json: JsonNode<'_>, out: &mut Vec<u8>) -> Result<()> {
        match kind {
            Kind::Message(id) => self.message(*id, json, &[], out)?,
            Kind::Json => out.extend(json.compact()),
            _ if json.source() == "\"\"" => {}
            Kind::Bytes => out.extend(json.base64()?),
            Kind::Scaled(scale) => json.put_scaled(*scale, out)?,
            Kind::Decimal | Kind::Share => out.extend_from_slice(json.number()?.as_bytes()),
            Kind::Formatted(_) => {
                let bytes = self.dialect.unformat(&json.string()?);
                out.extend(bytes.ok_or_else(|| not_a("in its field's format", json))?);
            }
            _ => out.extend_from_slice(json.string()?.as_bytes()),
        }
        Ok(())
    }
}

/// Appends a length-delimited field with the content that `write` appends. Returns its length.
#[inline]
fn put_delimited(
    out: &mut Vec<u8>,
    number: u32,
    write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<usize> {
    wire::put_field(out, number, Wire::Bytes(&[]));
    let start = out.len();
    write(out)?;
    let length = out.len() - start;
    if length < 0x80 {
        out[start - 1] = length as u8;
    } else {
        let mut prefix = Vec::new();
        wire::put_varint(&mut prefix, length as u64);
        out.splice(start - 1..start, prefix);
    }
    Ok(length)
}
