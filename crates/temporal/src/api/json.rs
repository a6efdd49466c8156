//! Protobuf's JSON, as loosely as Temporal's tools have written it, straight to the wire format.

use std::borrow::Cow;
use std::fmt;

use rowcast_proto::wire::Wire;
use rowcast_table::Timestamp;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::json_payload::{self, decode_base64};
use super::{Field, Kind, Message, Role, Shape, write};

/// A member's name, borrowed where it has no escapes.
#[derive(Deserialize)]
pub(crate) struct Name<'a>(#[serde(borrow)] pub(crate) Cow<'a, str>);

/// Appends the fields of one message. The result is not canonical yet.
pub(crate) struct MessageSeed<'o> {
    pub(crate) ty: &'static Message,
    pub(crate) out: &'o mut Vec<u8>,
    /// Whether the document is of the HTTP API, whose payloads are usually bare values.
    pub(crate) is_shorthand: bool,
}

impl<'de> DeserializeSeed<'de> for MessageSeed<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_map(self)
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
                Some(field) => members.next_value_seed(FieldSeed {
                    field,
                    is_item: false,
                    out,
                    is_shorthand,
                })?,
                None => unknown_member(&name, members.next_value()?, out),
            }
        }
        Ok(())
    }
}

pub(super) fn unknown_member(name: &str, json: &RawValue, out: &mut Vec<u8>) {
    if json.get() != "null" {
        write::unknown_member(out, name.as_bytes(), &minify(json.get()));
    }
}

/// So that how a file is indented changes nothing that is stored.
pub(super) fn minify(json: &str) -> Vec<u8> {
    let (mut in_string, mut is_escaped) = (false, false);
    let mut bytes = json.as_bytes().to_vec();
    bytes.retain(|&byte| {
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        in_string || !byte.is_ascii_whitespace()
    });
    bytes
}

struct FieldSeed<'o> {
    field: &'static Field,
    /// Whether this is one item of a list, or one value of a map.
    is_item: bool,
    out: &'o mut Vec<u8>,
    is_shorthand: bool,
}

impl FieldSeed<'_> {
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
        let fits = match role {
            Some(Role::Payload) if is_item || json.get() != "null" => {
                write::nested(out, field.number, |out| json_payload::one(json, is_shorthand, out));
                Some(())
            }
            _ if json.get() == "null" => Some(()),
            Some(_) => {
                write::nested(out, field.number, |out| json_payload::list(json, is_shorthand, out))
            }
            None => scalar(field, json.get(), out),
        };
        fits.ok_or_else(|| misfit(field))
    }
}

fn misfit<E: Error>(field: &Field) -> E {
    let expected = match (field.shape, field.kind) {
        (Shape::List, _) => "a list of its type",
        (_, Kind::Bool) => "true or false",
        (_, Kind::Int | Kind::Uint) => "a whole number",
        (_, Kind::Float | Kind::Double) => "a number",
        (_, Kind::Text | Kind::Enum(_)) => "text",
        (_, Kind::Bytes) => "base64",
        (_, Kind::Message(Message { role: Role::Timestamp, .. })) => {
            "a time like 2024-06-01T12:00:00Z"
        }
        (_, Kind::Message(Message { role: Role::Duration, .. })) => "a duration like 1.5s",
        (_, Kind::Message(Message { role: Role::Payloads, .. })) => "a list of payloads",
        (_, Kind::Message(_)) => "an object",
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
            Kind::Message(Message { role: Role::Timestamp, .. }) => {
                text.parse().ok().map(Timestamp::to_unix)
            }
            Kind::Message(Message { role: Role::Duration, .. }) => duration(text),
            _ => None,
        };
        let (seconds, nanos) = parts.ok_or_else(|| misfit(self.field))?;
        write::nested(self.out, self.field.number, |out| {
            write::field(out, 1, Wire::Varint(seconds.cast_unsigned()));
            write::field(out, 2, Wire::Varint(i64::from(nanos).cast_unsigned()));
        });
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        if !self.is_collection() || self.field.shape != Shape::List {
            return Err(misfit(self.field));
        }
        let FieldSeed { field, out, is_shorthand, .. } = self;
        while items
            .next_element_seed(FieldSeed { field, is_item: true, out, is_shorthand })?
            .is_some()
        {}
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
                        members.next_value_seed(FieldSeed {
                            field: value,
                            is_item: true,
                            out,
                            is_shorthand,
                        })
                    })?;
                }
                Ok(())
            }
            _ => Err(misfit(field)),
        }
    }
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

fn scalar(field: &Field, json: &str, out: &mut Vec<u8>) -> Option<()> {
    // Numbers come bare or in quotes.
    let content =
        string(json).or_else(|| (!json.starts_with(['{', '['])).then(|| json.as_bytes().into()))?;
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
                let name = serde_json::Value::from(names.respell(text()?)).to_string();
                // An item of a list needs a name that no other item has.
                let suffix = if field.shape == Shape::List {
                    format!("_{}", names.respell(text()?))
                } else {
                    String::new()
                };
                write::unknown_member(
                    out,
                    (field.name.to_owned() + &suffix).as_bytes(),
                    name.as_bytes(),
                );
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
