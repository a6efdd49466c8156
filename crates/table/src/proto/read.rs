//! Wire bytes to column values.
//!
//! This is stricter than protobuf requires: a number that overflows its declared type is an error
//! and is not cut, as it more likely belongs to another message than to a careless writer.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::types::{Field, Kind, Message, MessageId, Shape, Special};
use crate::{Decimal, DecodeError, Json, Text, Timestamp, Types, Value};
use rowcast_proto::wire::{self, Wire};

const MAX_DEPTH: usize = 64;

/// The reading of one message and all that nests in it.
pub(crate) struct Reader<'t> {
    pub(super) types: &'t Types,
    /// Cleared once something is met that the definitions do not describe.
    pub(crate) complete: bool,
    depth: usize,
}

/// A field's position in its message type, and one value that the wire gives it.
pub(super) type Occurrence<'a> = (usize, Wire<'a>);

impl<'t> Reader<'t> {
    pub(crate) fn new(types: &'t Types) -> Reader<'t> {
        Reader { types, complete: true, depth: 0 }
    }

    /// Calls `emit` with each field's position, its value, and whether the wire carried it.
    pub(crate) fn fields(
        &mut self,
        id: MessageId,
        bytes: &[u8],
        mut emit: impl FnMut(usize, Value, bool),
    ) -> Result<(), DecodeError> {
        let message = self.types.message(id);
        self.each_field(message, bytes, |reader, position, field, found| {
            emit(position, reader.field_value(field, found)?, !found.is_empty());
            Ok(())
        })
        .map_err(|error| error.within(&message.name))
    }

    /// The whole message as one value, of the type that [`Types::message_type`] gives.
    pub(crate) fn message_value(
        &mut self,
        id: MessageId,
        bytes: &[u8],
    ) -> Result<Value, DecodeError> {
        let message = self.types.message(id);
        match message.special {
            Some(Special::Timestamp) => self.timestamp(bytes).map(Value::Time),
            Some(Special::Duration) => self.duration(bytes).map(Value::Decimal),
            Some(Special::Wrapper) => {
                let mut inner = Value::Null;
                self.fields(id, bytes, |_, value, _| inner = value)?;
                Ok(inner)
            }
            Some(Special::Any) | None => {
                let mut text = String::new();
                self.write_message(&mut text, id, bytes)?;
                Ok(Value::Json(Json::trusted(text)))
            }
        }
    }

    /// Visits every declared field of `message`, in order, with its occurrences in `bytes`.
    pub(super) fn each_field(
        &mut self,
        message: &'t Message,
        bytes: &[u8],
        mut visit: impl FnMut(&mut Self, usize, &'t Field, &[Occurrence<'_>]) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        let found = self.occurrences(message, bytes)?;
        let mut rest = &found[..];
        self.nested(|reader| {
            message.fields.iter().enumerate().try_for_each(|(position, field)| {
                let own;
                (own, rest) = rest.split_at(rest.partition_point(|&(other, _)| other == position));
                visit(reader, position, field, own).map_err(|error| error.within(&field.name))
            })
        })
    }

    pub(super) fn nested(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        if self.depth == MAX_DEPTH {
            return Err(DecodeError::new(format!("messages nest deeper than {MAX_DEPTH} levels")));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    fn occurrences<'a>(
        &mut self,
        message: &Message,
        bytes: &'a [u8],
    ) -> Result<Vec<Occurrence<'a>>, DecodeError> {
        let mut found = Vec::with_capacity(message.fields.len());
        for field in wire::fields(bytes) {
            let (number, value) = field?;
            match message.fields.binary_search_by_key(&number, |field| field.number) {
                Ok(position) => found.push((position, value)),
                Err(_) => self.complete = false,
            }
        }
        if found.iter().any(|&(position, _)| message.fields[position].oneof.is_some()) {
            keep_last_of_each_oneof(message, &mut found);
        }
        found.sort_by_key(|&(position, _)| position);
        Ok(found)
    }

    pub(super) fn field_value(
        &mut self,
        field: &'t Field,
        found: &[Occurrence<'_>],
    ) -> Result<Value, DecodeError> {
        if matches!(field.shape, Shape::List | Shape::Map) {
            let mut text = String::new();
            self.write_field(&mut text, field, found)?;
            return Ok(Value::Json(Json::trusted(text)));
        }
        match (&field.kind, found.last()) {
            (_, None) if field.shape == Shape::Optional => Ok(Value::Null),
            (Kind::Message(id), _) => self.message_value(*id, &merged(found)?),
            (kind, Some(&(_, wire))) => self.scalar(kind, wire),
            (kind, None) => self.scalar(kind, kind.zero()),
        }
    }

    pub(super) fn scalar(&mut self, kind: &Kind, wire: Wire<'_>) -> Result<Value, DecodeError> {
        let int32 = |number: i64| i32::try_from(number).map_err(|_| mismatch());
        Ok(match (kind, wire) {
            (Kind::Bool, Wire::Varint(number @ 0..=1)) => Value::Bool(number == 1),
            (Kind::Int32, Wire::Varint(number)) => int32(number.cast_signed())?.into(),
            (Kind::Sint32, Wire::Varint(number)) => int32(wire::unzigzag(number))?.into(),
            (Kind::Uint32, Wire::Varint(number)) => {
                u32::try_from(number).map_err(|_| mismatch())?.into()
            }
            (Kind::Sint64, Wire::Varint(number)) => wire::unzigzag(number).into(),
            (Kind::Int64, Wire::Varint(number)) | (Kind::Sfixed64, Wire::Fixed64(number)) => {
                number.cast_signed().into()
            }
            (Kind::Uint64, Wire::Varint(number)) | (Kind::Fixed64, Wire::Fixed64(number)) => {
                number.into()
            }
            (Kind::Fixed32, Wire::Fixed32(number)) => number.into(),
            (Kind::Sfixed32, Wire::Fixed32(number)) => number.cast_signed().into(),
            (Kind::Float, Wire::Fixed32(bits)) => f64::from(f32::from_bits(bits)).into(),
            (Kind::Double, Wire::Fixed64(bits)) => f64::from_bits(bits).into(),
            (Kind::Enum(names), Wire::Varint(number)) => {
                let number = int32(number.cast_signed())?;
                let name = names.iter().find(|(other, _)| *other == number);
                self.complete &= name.is_some();
                name.map_or_else(
                    || number.to_string().as_str().into(),
                    |(_, name)| name.as_str().into(),
                )
            }
            (Kind::Text, Wire::Bytes(bytes)) => Text::from_bytes(bytes).into(),
            (Kind::Bytes, Wire::Bytes(bytes)) => bytes.into(),
            (
                Kind::Scaled(_) | Kind::Decimal | Kind::Share | Kind::Json | Kind::Formatted(_),
                Wire::Bytes([]),
            ) => Value::Null,
            (Kind::Scaled(scale), Wire::Bytes(bytes)) => {
                Decimal::from_scaled(bytes, *scale)?.into()
            }
            (Kind::Share, Wire::Bytes(bytes @ [_, _, ..])) if !bytes.contains(&b'.') => {
                Decimal::from_scaled(bytes, 18)?.into()
            }
            (Kind::Decimal | Kind::Share, Wire::Bytes(bytes)) => Decimal::from_ascii(bytes)?.into(),
            (Kind::Json, Wire::Bytes(bytes)) => Json::parse(bytes)
                .unwrap_or_else(|_| {
                    self.complete = false;
                    Json::trusted(format!("\"{}\"", BASE64.encode(bytes)))
                })
                .into(),
            (Kind::Formatted(format), Wire::Bytes(bytes)) => format(bytes)?.into(),
            _ => return Err(mismatch()),
        })
    }

    pub(super) fn timestamp(&mut self, bytes: &[u8]) -> Result<Timestamp, DecodeError> {
        let (seconds, nanos) = self.seconds_and_nanos(bytes)?;
        Timestamp::from_unix(seconds, nanos)
    }

    /// In seconds.
    pub(super) fn duration(&mut self, bytes: &[u8]) -> Result<Decimal, DecodeError> {
        let (seconds, nanos) = self.seconds_and_nanos(bytes)?;
        let total = i128::from(seconds) * 1_000_000_000 + i128::from(nanos);
        Decimal::from_scaled(itoa::Buffer::new().format(total).as_bytes(), 9)
    }

    fn seconds_and_nanos(&mut self, bytes: &[u8]) -> Result<(i64, i32), DecodeError> {
        let (mut seconds, mut nanos) = (0, 0);
        for field in wire::fields(bytes) {
            match field? {
                (1, Wire::Varint(number)) => seconds = number.cast_signed(),
                (2, Wire::Varint(number)) => nanos = number.cast_signed(),
                _ => return Err(mismatch()),
            }
        }
        Ok((seconds, nanos.try_into().map_err(|_| mismatch())?))
    }
}

impl Kind {
    /// What an absent field stands for. Its variant is also the kind's wire type.
    pub(super) fn zero(&self) -> Wire<'static> {
        match self {
            Kind::Fixed32 | Kind::Sfixed32 | Kind::Float => Wire::Fixed32(0),
            Kind::Fixed64 | Kind::Sfixed64 | Kind::Double => Wire::Fixed64(0),
            Kind::Text
            | Kind::Bytes
            | Kind::Scaled(_)
            | Kind::Decimal
            | Kind::Share
            | Kind::Json
            | Kind::Formatted(_)
            | Kind::Message(_) => Wire::Bytes(&[]),
            _ => Wire::Varint(0),
        }
    }
}

/// Setting a member of a oneof clears whatever the oneof held before.
fn keep_last_of_each_oneof(message: &Message, found: &mut Vec<Occurrence<'_>>) {
    // Walking backwards: each oneof's final member, until another member is met.
    let mut last: Vec<(usize, Option<usize>)> = Vec::new();
    found.reverse();
    found.retain(|&(position, _)| {
        let Some(oneof) = message.fields[position].oneof else { return true };
        let Some((_, member)) = last.iter_mut().find(|(other, _)| *other == oneof) else {
            last.push((oneof, Some(position)));
            return true;
        };
        member.take_if(|member| *member != position);
        member.is_some()
    });
    found.reverse();
}

/// Several occurrences of one message field are one message, written in pieces.
pub(super) fn merged<'a>(found: &[Occurrence<'a>]) -> Result<Cow<'a, [u8]>, DecodeError> {
    let mut bytes = Cow::Borrowed(&[][..]);
    for (_, wire) in found {
        match wire {
            Wire::Bytes(piece) if bytes.is_empty() => bytes = Cow::Borrowed(*piece),
            Wire::Bytes(piece) => bytes.to_mut().extend_from_slice(piece),
            _ => return Err(mismatch()),
        }
    }
    Ok(bytes)
}

pub(super) fn mismatch() -> DecodeError {
    DecodeError::new("the value does not have the declared type")
}
