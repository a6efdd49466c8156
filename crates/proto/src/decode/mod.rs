//! Wire bytes to values.
//!
//! This is stricter than protobuf requires: a number that overflows its declared type is an error
//! and is not cut, as it more likely belongs to another message than to a careless writer.

mod fit;
mod json;
mod round_trip;

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

pub use fit::Fit;
pub use json::MessageJson;

use crate::types::{Field, Kind, Message, MessageId, Shape, WellKnown};
use crate::wire::{self, Wire};
use crate::{Decimal, DecodeError, Json, Text, Timestamp, Types, Value};

type Result<T, E = DecodeError> = std::result::Result<T, E>;

const MAX_DEPTH: usize = 64;

impl Types {
    /// Calls `emit` with each field's position, its value, and whether the wire carried it. Returns
    /// whether the definitions describe all of `bytes`.
    ///
    /// # Errors
    /// If the bytes are not such a message.
    pub fn read_fields(
        &self,
        id: MessageId,
        bytes: &[u8],
        emit: impl FnMut(usize, Value, bool),
    ) -> Result<bool, DecodeError> {
        let mut reader = Reader::new(self);
        reader.fields(id, bytes, emit).map(|()| reader.complete)
    }

    /// The whole message as one value, and whether the definitions describe all of `bytes`.
    ///
    /// # Errors
    /// If the bytes are not such a message.
    pub fn read_value(&self, id: MessageId, bytes: &[u8]) -> Result<(Value, bool), DecodeError> {
        let mut reader = Reader::new(self);
        Ok((reader.message_value(id, bytes)?, reader.complete))
    }
}

/// The state of reading one message and all that nests in it.
struct Reader<'t> {
    types: &'t Types,
    /// Cleared once something is met that the definitions do not describe.
    complete: bool,
    depth: usize,
}

/// A field's position in its message type, and one value that the wire gives it.
type Occurrence<'a> = (usize, Wire<'a>);

impl<'t> Reader<'t> {
    #[inline]
    fn new(types: &'t Types) -> Reader<'t> {
        Reader { types, complete: true, depth: 0 }
    }

    fn fields(
        &mut self,
        id: MessageId,
        bytes: &[u8],
        mut emit: impl FnMut(usize, Value, bool),
    ) -> Result<()> {
        let message = self.types.message(id);
        self.each_field(message, bytes, |reader, position, field, found| {
            emit(position, reader.field_value(field, found)?, !found.is_empty());
            Ok(())
        })
        .map_err(|error| error.within(&message.name))
    }

    fn message_value(&mut self, id: MessageId, bytes: &[u8]) -> Result<Value> {
        let message = self.types.message(id);
        match message.well_known {
            Some(WellKnown::Timestamp) => timestamp(bytes).map(Value::Time),
            Some(WellKnown::Duration) => duration(bytes).map(Value::Decimal),
            Some(WellKnown::Wrapper) => {
                let mut inner = Value::Null;
                self.fields(id, bytes, |_, value, _| inner = value)?;
                Ok(inner)
            }
            Some(WellKnown::Any) | None => {
                let mut text = String::new();
                self.write_message(&mut text, id, bytes)?;
                Ok(Value::Json(Json::trusted(text)))
            }
        }
    }

    /// Visits every declared field of `message`, in order, with its occurrences in `bytes`.
    fn each_field(
        &mut self,
        message: &'t Message,
        bytes: &[u8],
        mut visit: impl FnMut(&mut Self, usize, &'t Field, &[Occurrence<'_>]) -> Result<()>,
    ) -> Result<()> {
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

    fn nested(&mut self, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.depth == MAX_DEPTH {
            return Err(DecodeError::new(format!("messages nest deeper than {MAX_DEPTH} levels")));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    #[inline]
    fn occurrences<'a>(
        &mut self,
        message: &Message,
        bytes: &'a [u8],
    ) -> Result<Vec<Occurrence<'a>>> {
        let mut found = Vec::with_capacity(message.fields.len());
        for field in wire::fields(bytes) {
            let (number, value) = field?;
            match message.fields.binary_search_by_key(&number, |field| field.number) {
                Ok(position) => found.push((position, value)),
                Err(_) => self.complete = false,
            }
        }
        if found.iter().any(|&(position, _)| message.fields[position].oneof.is_some()) {
            found.retain(|&(position, value)| {
                let field = &message.fields[position];
                let is_known = !field.is_late || self.check_field(field, value).is_ok();
                self.complete &= is_known;
                is_known
            });
            keep_last_of_each_oneof(message, &mut found);
        }
        found.sort_by_key(|&(position, _)| position);
        Ok(found)
    }

    #[inline]
    fn field_value(&mut self, field: &'t Field, found: &[Occurrence<'_>]) -> Result<Value> {
        if field.is_repeated() {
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

    fn scalar(&mut self, kind: &Kind, wire: Wire<'_>) -> Result<Value> {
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
                if let Some((_, name)) = names.iter().find(|(other, _)| *other == number) {
                    return Ok(name.as_str().into());
                }
                self.complete = false;
                number.to_string().as_str().into()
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
            (Kind::Json, Wire::Bytes(bytes)) if let Ok(json) = Json::parse(bytes) => json.into(),
            (Kind::Json, Wire::Bytes(bytes)) => {
                self.complete = false;
                Json::trusted(format!("\"{}\"", BASE64.encode(bytes))).into()
            }
            (Kind::Formatted(format), Wire::Bytes(bytes)) => format(bytes)?.into(),
            _ => return Err(mismatch()),
        })
    }
}

fn timestamp(bytes: &[u8]) -> Result<Timestamp> {
    let (seconds, nanos) = seconds_and_nanos(bytes)?;
    Timestamp::from_unix(seconds, nanos)
}

/// In seconds.
fn duration(bytes: &[u8]) -> Result<Decimal> {
    let (seconds, nanos) = seconds_and_nanos(bytes)?;
    let total = i128::from(seconds) * 1_000_000_000 + i128::from(nanos);
    Decimal::from_scaled(itoa::Buffer::new().format(total).as_bytes(), 9)
}

fn seconds_and_nanos(bytes: &[u8]) -> Result<(i64, i32)> {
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

impl Kind {
    /// What an absent field stands for. Its variant is also the kind's wire type.
    fn zero(&self) -> Wire<'static> {
        match self {
            Kind::Fixed32 | Kind::Sfixed32 | Kind::Float => Wire::Fixed32(0),
            Kind::Fixed64 | Kind::Sfixed64 | Kind::Double => Wire::Fixed64(0),
            Kind::Bool | Kind::Enum(_) | Kind::Int32 | Kind::Int64 => Wire::Varint(0),
            Kind::Uint32 | Kind::Uint64 | Kind::Sint32 | Kind::Sint64 => Wire::Varint(0),
            _ => Wire::Bytes(&[]),
        }
    }
}

/// Setting a member of a oneof clears whatever the oneof held before.
fn keep_last_of_each_oneof(message: &Message, found: &mut Vec<Occurrence<'_>>) {
    // Going backwards, this has each oneof's last member, and `None` once another was met.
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
fn merged<'a>(found: &[Occurrence<'a>]) -> Result<Cow<'a, [u8]>> {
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

fn mismatch() -> DecodeError {
    DecodeError::new("the value does not have the declared type")
}
