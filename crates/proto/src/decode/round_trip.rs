//! Whether a message's values would be written as the bytes that they were read from.
//!
//! The bytes are compared with what gogoproto writes, without being written again. It writes a
//! non-nullable message or custom type even when that is empty, and definitions need not say which
//! fields those are, so an empty one may be there or not.

use std::collections::BTreeSet;

use prost::encoding::encoded_len_varint;

use super::{Reader, Result, duration, mismatch, timestamp};
use crate::types::{Field, Kind, MessageId, Shape, WellKnown};
use crate::wire::{self, Wire};
use crate::{Decimal, DecodeError, Types};

impl Types {
    /// Checks that `bytes` decode as message `id` and encode back to the same bytes, at every depth.
    /// An `Any` of a type without a definition passes, as its value is kept as it is.
    ///
    /// # Errors
    /// With the field that would be lost or changed.
    pub fn check_round_trip(&self, id: MessageId, bytes: &[u8]) -> Result<(), DecodeError> {
        let checked = Reader::new(self).check_message(id, bytes, false);
        checked.map_err(|error| error.within(&self.message(id).name))
    }
}

impl Reader<'_> {
    /// The entry of a map has its key and value even when they are zero.
    fn check_message(&mut self, id: MessageId, bytes: &[u8], is_map_entry: bool) -> Result<()> {
        let message = self.types.message(id);
        let (mut rest, mut last, mut oneofs) = (bytes, 0, Vec::new());
        let mut map_keys = BTreeSet::new();
        while !rest.is_empty() {
            let (number, value) = take_minimal(&mut rest)?;
            let Ok(position) = message.fields.binary_search_by_key(&number, |it| it.number) else {
                return Err(DecodeError::new(format!("its definition has no field {number}")));
            };
            let field = &message.fields[position];
            let within = |error: DecodeError| error.within(&field.name);
            // Generators differ in where they put a oneof.
            let is_in_place = match field.oneof {
                Some(oneof) => !oneofs.contains(&oneof),
                None => number > last || number == last && may_repeat(field, value),
            };
            let is_new_key = match (field.shape, value) {
                (Shape::Map, Wire::Bytes(mut entry)) => {
                    let whole = entry;
                    wire::take_field(&mut entry);
                    map_keys.insert((number, &whole[..whole.len() - entry.len()]))
                }
                _ => true,
            };
            if !is_in_place || !is_new_key {
                return Err(within(DecodeError::new("it is repeated, or out of order")));
            } else if field.shape == Shape::Implicit && !is_map_entry && is_zero(field, value) {
                return Err(within(DecodeError::new("a zero is written out")));
            }
            match field.oneof {
                Some(oneof) => oneofs.push(oneof),
                None => last = number,
            }
            self.check_field(field, value).map_err(within)?;
        }
        match message.well_known {
            Some(WellKnown::Any) => self.check_any(bytes),
            Some(WellKnown::Timestamp) => timestamp(bytes).map(drop),
            Some(WellKnown::Duration) => duration(bytes).map(drop),
            Some(WellKnown::Wrapper) | None => Ok(()),
        }
    }

    fn check_any(&mut self, any: &[u8]) -> Result<()> {
        let [url, value] = [1, 2].map(|number| wire::bytes_field(any, number).unwrap_or_default());
        let url = str::from_utf8(url)?;
        match url.rsplit_once('/') {
            Some((_, name)) => match self.types.find(name) {
                Some(id) => self
                    .nested(|reader| reader.check_message(id, value, false))
                    .map_err(|error| error.within(name)),
                None => Ok(()),
            },
            None if any.is_empty() => Ok(()),
            None => Err(DecodeError::new("it names no type")),
        }
    }

    pub(super) fn check_field(&mut self, field: &Field, value: Wire<'_>) -> Result<()> {
        match (&field.kind, value) {
            (Kind::Message(id), Wire::Bytes(bytes)) => {
                self.nested(|reader| reader.check_message(*id, bytes, field.shape == Shape::Map))
            }
            (kind, Wire::Bytes(mut packed)) if is_packed(field, value) => loop {
                let before = packed.len();
                let item = wire::take_value(&mut packed, kind.zero().wire_type());
                let item = item.filter(|item| length(*item) == before - packed.len());
                self.check_scalar(kind, item.ok_or_else(mismatch)?)?;
                if packed.is_empty() {
                    return Ok(());
                }
            },
            (kind, value) => self.check_scalar(kind, value),
        }
    }

    fn check_scalar(&mut self, kind: &Kind, value: Wire<'_>) -> Result<()> {
        match (kind, value) {
            (Kind::Text | Kind::Bytes | Kind::Json, Wire::Bytes(_)) => Ok(()),
            (Kind::Scaled(_), Wire::Bytes(digits @ [_, ..])) => {
                let is_same = Decimal::from_scaled(digits, 0)?.as_str().as_bytes() == digits;
                is_same.then_some(()).ok_or(DecodeError::new("the number has leading zeros"))
            }
            (Kind::Enum(names), Wire::Varint(number)) => {
                let is_named = names.iter().any(|it| i64::from(it.0) == number.cast_signed());
                let unknown = || DecodeError::new(format!("its enum has no value {number}"));
                is_named.then_some(()).ok_or_else(unknown)
            }
            _ => self.scalar(kind, value).map(drop),
        }
    }
}

/// Takes a field whose tag, length and number are as short as they can be.
fn take_minimal<'a>(rest: &mut &'a [u8]) -> Result<(u32, Wire<'a>)> {
    let before = rest.len();
    let (number, value) =
        wire::take_field(rest).ok_or(DecodeError::new("not a protobuf message"))?;
    if encoded_len_varint(u64::from(number) << 3) + length(value) < before - rest.len() {
        return Err(DecodeError::new(format!("field {number} has a padded varint")));
    }
    Ok((number, value))
}

/// The fewest bytes that `value` takes.
fn length(value: Wire<'_>) -> usize {
    match value {
        Wire::Varint(number) => encoded_len_varint(number),
        Wire::Fixed64(_) => 8,
        Wire::Fixed32(_) => 4,
        Wire::Bytes(bytes) => encoded_len_varint(bytes.len() as u64) + bytes.len(),
    }
}

fn is_packed(field: &Field, value: Wire<'_>) -> bool {
    let is_number = !matches!(field.kind.zero(), Wire::Bytes(_));
    field.shape == Shape::List && is_number && matches!(value, Wire::Bytes(_))
}

/// A packed list is written in one piece.
fn may_repeat(field: &Field, value: Wire<'_>) -> bool {
    field.is_repeated() && !is_packed(field, value)
}

/// Whether `value` is one that a writer leaves out. Bytes may be a custom type, which it does not.
fn is_zero(field: &Field, value: Wire<'_>) -> bool {
    match value {
        Wire::Bytes(bytes) => bytes.is_empty() && matches!(field.kind, Kind::Text),
        number => number == field.kind.zero(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_field_that_does_not_encode_back_is_unknown() {
        let types = Types::parse(
            "syntax = 'proto3'; message Coin { string denom = 1; }
             message M { oneof rowcast_late { Coin fee = 7; } oneof own { Coin tip = 8; } }",
        )
        .unwrap();
        let json = |bytes: &[u8]| {
            let message = types.message_to_json("M", bytes).ok()?;
            Some((message.json.as_str().to_owned(), message.complete))
        };
        assert_eq!(json(b"\x3a\x03\x0a\x01a"), Some((r#"{"fee":{"denom":"a"}}"#.into(), true)));
        // These digits are a message of unknown fields.
        assert_eq!(json(b"\x3a\x15100000000000000000000"), Some(("{}".into(), false)));
        assert_eq!(json(b"\x3a\x01\xff"), Some(("{}".into(), false)));
        assert_eq!(json(b"\x42\x01\xff"), None);
    }

    #[test]
    fn only_what_a_writer_gives_for_the_same_values_passes() {
        let types = Types::parse(
            "syntax = 'proto3'; import 'google/protobuf/any.proto';
             enum E { A = 0; B = 1; }
             message M {
               uint64 n = 1; string s = 2; M m = 3; repeated uint32 list = 4; E e = 5;
               google.protobuf.Any any = 6; map<string, uint32> map = 7; oneof o { bool x = 8; bool y = 9; }
             }",
        )
        .unwrap();
        let cases: [(&[u8], &str); 22] = [
            (b"", ""),
            (b"\x08\x80\x01\x12\x01a\x1a\x00\x22\x02\x00\x07\x28\x01", ""),
            (b"\x20\x01\x20\x02", ""),
            (b"\x32\x08\x0a\x02/M\x12\x02\x08\x01", ""),
            (b"\x32\x08\x0a\x02/X\x12\x02\xff\xff", ""),
            (b"\x3a\x05\x0a\x01b\x10\x00\x3a\x04\x0a\x00\x10\x01", ""),
            (b"\x40\x00\x08\x01", ""),
            (b"\x50\x01", "M: its definition has no field 10"),
            (b"\x1a\x02\x50\x01", "M: m: its definition has no field 10"),
            (b"\x32\x08\x0a\x02/M\x12\x02\x50\x01", "M: any: M: its definition has no field 10"),
            (b"\x32\x03\x0a\x01M", "names no type"),
            (b"\x08\x00", "zero"),
            (b"\x12\x00", "zero"),
            (b"\x08\x81\x00", "padded"),
            (b"\x08\x01\x08\x02", "repeated"),
            (b"\x12\x01a\x08\x01", "out of order"),
            (b"\x40\x01\x48\x01", "repeated"),
            (b"\x22\x01\x01\x22\x01\x02", "repeated"),
            (b"\x3a\x03\x0a\x01b\x3a\x03\x0a\x01b", "repeated"),
            (b"\x22\x02\x81\x00", "declared type"),
            (b"\x0a\x01a", "declared type"),
            (b"\x28\x02", "no value 2"),
        ];
        for (bytes, problem) in cases {
            let found = types.check_round_trip(types.find("M").unwrap(), bytes);
            let found = found.err().map(|error| error.to_string()).unwrap_or_default();
            assert!(found.contains(problem), "{bytes:x?}: {found}");
            assert_eq!(found.is_empty(), problem.is_empty(), "{bytes:x?}: {found}");
        }
    }
}
