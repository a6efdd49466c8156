//! Protobuf's JSON, as loosely as Temporal's tools have written it, straight to the wire format.

mod payload;
mod text;

use std::fmt;

use rowcast_proto::Timestamp;
use rowcast_proto::wire::Wire;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

pub use text::{Name, decode_base64, write_object};

use crate::{Field, Kind, Message, Role, Shape, write};
use payload::{PayloadReader, unknown_member};

/// Appends the fields of one message. The result is not canonical yet.
pub struct MessageSeed<'o> {
    /// The message's type.
    pub ty: &'static Message,
    /// Where its fields go.
    pub out: &'o mut Vec<u8>,
    /// Whether the document is of the HTTP API, whose payloads are usually bare values.
    pub is_shorthand: bool,
}

impl MessageSeed<'_> {
    /// Reads the message from `json`, and fails if a known field has the wrong type.
    pub fn read(self, json: &str) -> serde_json::Result<()> {
        serde_json::Deserializer::from_str(json).deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for MessageSeed<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let MessageSeed { ty, out, is_shorthand } = self;
        while let Some(Name(name)) = members.next_key()? {
            match ty.by_any_name(&name) {
                Some(field) => members.next_value_seed(FieldSeed::all(field, out, is_shorthand))?,
                None => unknown_member(&name, members.next_value()?, out),
            }
        }
        Ok(())
    }
}

struct FieldSeed<'o> {
    field: &'static Field,
    /// Whether this is one item of a list, or one value of a map.
    is_item: bool,
    out: &'o mut Vec<u8>,
    is_shorthand: bool,
}

impl<'o> FieldSeed<'o> {
    fn all(field: &'static Field, out: &'o mut Vec<u8>, is_shorthand: bool) -> Self {
        FieldSeed { field, is_item: false, out, is_shorthand }
    }

    fn item(field: &'static Field, out: &'o mut Vec<u8>, is_shorthand: bool) -> Self {
        FieldSeed { field, is_item: true, out, is_shorthand }
    }

    fn is_collection(&self) -> bool {
        matches!(self.field.shape, Shape::List | Shape::Map) && !self.is_item
    }
}

impl<'de> DeserializeSeed<'de> for FieldSeed<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        let role = match self.field.kind {
            Kind::Message(ty) => Some(ty.role),
            _ => None,
        };
        if self.is_collection() || !matches!(role, None | Some(Role::Payload | Role::Payloads)) {
            return json.deserialize_any(self);
        }
        let FieldSeed { field, is_item, out, is_shorthand } = self;
        let json = <&RawValue>::deserialize(json)?;
        let payloads = PayloadReader {
            is_shorthand,
            read_field: |field, json, out| FieldSeed::all(field, out, false).deserialize(json),
        };
        let fits = match role {
            Some(Role::Payload) if is_item || json.get() != "null" => {
                write::nested(out, field.number, |out| payloads.one(json, out));
                Some(())
            }
            _ if json.get() == "null" => Some(()),
            Some(_) => write::nested(out, field.number, |out| payloads.list(json, out)),
            None => scalar(field, json.get(), out),
        };
        fits.ok_or_else(|| type_mismatch(field))
    }
}

fn type_mismatch<E: Error>(field: &Field) -> E {
    let expected = match (field.shape, field.kind) {
        (Shape::List, _) => "a list of its type",
        (_, Kind::Bool) => "true or false",
        (_, Kind::Int | Kind::Uint) => "a whole number",
        (_, Kind::Float | Kind::Double) => "a number",
        (_, Kind::Text | Kind::Enum(_)) => "text",
        (_, Kind::Bytes) => "base64",
        (_, Kind::Message(ty)) => match ty.role {
            Role::Timestamp => "a time like 2024-06-01T12:00:00Z",
            Role::Duration => "a duration like 1.5s",
            Role::Payloads => "a list of payloads",
            _ => "an object",
        },
    };
    E::custom(format_args!("`{}` is not {expected}", field.json_name))
}

/// For collections, and for messages other than payloads.
impl<'de> Visitor<'de> for FieldSeed<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the value of `{}`", self.field.json_name)
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        let parts = match self.field.kind {
            Kind::Message(ty) if ty.role == Role::Timestamp => {
                text.parse().ok().map(Timestamp::to_unix)
            }
            Kind::Message(ty) if ty.role == Role::Duration => duration(text),
            _ => None,
        };
        let (seconds, nanos) = parts.ok_or_else(|| type_mismatch(self.field))?;
        write::nested(self.out, self.field.number, |out| {
            write::field(out, 1, Wire::Varint(seconds.cast_unsigned()));
            write::field(out, 2, Wire::Varint(i64::from(nanos).cast_unsigned()));
        });
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        if !self.is_collection() || self.field.shape != Shape::List {
            return Err(type_mismatch(self.field));
        }
        let FieldSeed { field, out, is_shorthand, .. } = self;
        while items.next_element_seed(FieldSeed::item(field, out, is_shorthand))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let is_collection = self.is_collection();
        let FieldSeed { field, out, is_shorthand, .. } = self;
        match (field.kind, field.shape) {
            (Kind::Message(ty), _) if !is_collection => write::nested(out, field.number, |out| {
                MessageSeed { ty, out, is_shorthand }.visit_map(members)
            }),
            (Kind::Message(Message { fields: [_, value], .. }), Shape::Map) => {
                while let Some(Name(key)) = members.next_key()? {
                    write::nested(out, field.number, |out| {
                        write::bytes(out, 1, key.as_bytes());
                        members.next_value_seed(FieldSeed::item(value, out, is_shorthand))
                    })?;
                }
                Ok(())
            }
            _ => Err(type_mismatch(field)),
        }
    }
}

fn scalar(field: &Field, json: &str, out: &mut Vec<u8>) -> Option<()> {
    // Numbers come bare or in quotes.
    let content = match text::string(json) {
        None if !json.starts_with(['{', '[']) => json.as_bytes().into(),
        quoted => quoted?,
    };
    let text = || str::from_utf8(&content).ok();
    let decoded;
    let value = match field.kind {
        Kind::Bool => Wire::Varint(text()?.parse::<bool>().ok()?.into()),
        Kind::Int => Wire::Varint(text()?.parse::<i64>().ok()?.cast_unsigned()),
        Kind::Uint => Wire::Varint(text()?.parse().ok()?),
        Kind::Float => Wire::Fixed32(text()?.parse::<f32>().ok()?.to_bits()),
        Kind::Double => Wire::Fixed64(text()?.parse::<f64>().ok()?.to_bits()),
        Kind::Text => Wire::Bytes(&content),
        Kind::Bytes => {
            decoded = decode_base64(&content)?;
            Wire::Bytes(&decoded)
        }
        Kind::Enum(names) => match names.number(text()?).or_else(|| text()?.parse().ok()) {
            Some(number) => Wire::Varint(i64::from(number).cast_unsigned()),
            None => {
                let (mut name, variant) = (field.name.to_owned(), names.respell(text()?));
                // An item of a list needs a name that no other item has.
                if field.shape == Shape::List {
                    name = format!("{name}_{variant}");
                }
                write::unknown_member(out, name.as_bytes(), &serde_json::to_vec(&variant).ok()?);
                return Some(());
            }
        },
        Kind::Message(_) => return None,
    };
    write::field(out, field.number, value);
    Some(())
}

/// Reads `-1.5s`.
fn duration(text: &str) -> Option<(i64, i32)> {
    let number = text.strip_suffix('s')?;
    let (seconds, fraction) = number.split_once('.').unwrap_or((number, ""));
    let is_digits = fraction.len() <= 9 && fraction.bytes().all(|byte| byte.is_ascii_digit());
    let nanos: i32 = is_digits.then(|| format!("{fraction:0<9}"))?.parse().ok()?;
    Some((seconds.parse().ok()?, if number.starts_with('-') { -nanos } else { nanos }))
}
