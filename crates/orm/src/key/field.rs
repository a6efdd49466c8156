//! One field of a key: its value in a message, and its bytes in the key.

use prost::Message;
use prost_reflect::{FieldDescriptor, Kind as Declared};
use rowcast_proto::wire::{self, Wire, put_varint, zigzag};
use rowcast_table::TimeEncoding;

use super::part::{Kind, Part, take};
use super::time;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KeyField {
    pub(crate) name: String,
    pub(crate) number: u32,
    pub(crate) kind: Kind,
    /// Unknown for a chain whose layout does not say.
    pub(crate) time_encoding: Option<TimeEncoding>,
}

/// The lengths of a compact integer, by the top two bits of its first byte.
const COMPACT_32: [usize; 4] = [2, 3, 4, 5];
const COMPACT_64: [usize; 4] = [2, 4, 6, 9];

impl KeyField {
    /// `None` if such a field cannot be in a key.
    pub(crate) fn new(field: &FieldDescriptor, time: Option<TimeEncoding>) -> Option<KeyField> {
        if field.is_list() || field.is_map() || field.containing_oneof().is_some() {
            return None;
        }
        let kind = match field.kind() {
            Declared::String => Kind::String,
            Declared::Bytes => Kind::Bytes,
            Declared::Bool => Kind::Bool,
            Declared::Uint32 => Kind::Uint32,
            Declared::Uint64 => Kind::Uint64,
            Declared::Fixed32 => Kind::Fixed32,
            Declared::Fixed64 => Kind::Fixed64,
            Declared::Int32 => Kind::Int32,
            Declared::Sint32 => Kind::Sint32,
            Declared::Sfixed32 => Kind::Sfixed32,
            Declared::Int64 => Kind::Int64,
            Declared::Sint64 => Kind::Sint64,
            Declared::Sfixed64 => Kind::Sfixed64,
            Declared::Enum(_) => Kind::Enum,
            Declared::Message(message) => match message.full_name() {
                "google.protobuf.Timestamp" => Kind::Timestamp,
                "google.protobuf.Duration" => Kind::Duration,
                _ => return None,
            },
            Declared::Float | Declared::Double => return None,
        };
        let time_encoding =
            if matches!(kind, Kind::Timestamp | Kind::Duration) { time } else { None };
        let name = field.name().to_owned();
        Some(KeyField { name, number: field.number(), kind, time_encoding })
    }

    pub(crate) fn lacks_time_encoding(&self) -> bool {
        matches!(self.kind, Kind::Timestamp | Kind::Duration) && self.time_encoding.is_none()
    }

    /// Whether the keys before `bound` are just those of lesser values.
    pub(crate) fn is_ordered_at(&self, bound: &Part, is_last: bool) -> bool {
        match (self.kind, bound) {
            (Kind::Enum, _) => false,
            // The length comes first.
            (Kind::Bytes, _) => is_last,
            // -1 s has no fraction, and so sorts before -1.5 s.
            (Kind::Duration, Part::Time(Some((..0, _)))) => {
                self.time_encoding != Some(TimeEncoding::Beta)
            }
            _ => true,
        }
    }

    /// The field's value, from what a message's wire form has for it.
    pub(crate) fn read(&self, found: Option<Wire<'_>>) -> Option<Part> {
        let Some(found) = found else {
            return Some(match self.kind {
                Kind::String | Kind::Bytes => Part::Bytes(Vec::new()),
                Kind::Bool | Kind::Uint32 | Kind::Uint64 | Kind::Fixed32 | Kind::Fixed64 => {
                    Part::Unsigned(0)
                }
                Kind::Timestamp | Kind::Duration => Part::Time(None),
                _ => Part::Signed(0),
            });
        };
        Some(match (self.kind, found) {
            (Kind::String | Kind::Bytes, Wire::Bytes(bytes)) => Part::Bytes(bytes.to_vec()),
            (Kind::Bool | Kind::Uint32 | Kind::Uint64, Wire::Varint(number))
            | (Kind::Fixed64, Wire::Fixed64(number)) => Part::Unsigned(number),
            (Kind::Fixed32, Wire::Fixed32(number)) => Part::Unsigned(number.into()),
            (Kind::Int32 | Kind::Int64 | Kind::Enum, Wire::Varint(number))
            | (Kind::Sfixed64, Wire::Fixed64(number)) => Part::Signed(number.cast_signed()),
            (Kind::Sfixed32, Wire::Fixed32(number)) => Part::Signed(number.cast_signed().into()),
            (Kind::Sint32 | Kind::Sint64, Wire::Varint(number)) => {
                Part::Signed(wire::unzigzag(number))
            }
            // The two messages have the same fields.
            (Kind::Timestamp | Kind::Duration, Wire::Bytes(bytes)) => {
                let time = prost_types::Duration::decode(bytes).ok()?;
                Part::Time(Some((time.seconds, time.nanos)))
            }
            _ => return None,
        })
    }

    /// Adds the field to a message's wire form. `part` must have come from a key.
    pub(crate) fn write(&self, part: &Part, out: &mut Vec<u8>) {
        let time;
        let value = match (self.kind, part) {
            (_, Part::Time(None)) => return,
            (_, &Part::Time(Some((seconds, nanos)))) => {
                time = prost_types::Duration { seconds, nanos }.encode_to_vec();
                Wire::Bytes(&time)
            }
            (_, Part::Bytes(bytes)) => Wire::Bytes(bytes),
            (Kind::Fixed32, &Part::Unsigned(number)) => Wire::Fixed32(number as u32),
            (Kind::Fixed64, &Part::Unsigned(number)) => Wire::Fixed64(number),
            (_, &Part::Unsigned(number)) => Wire::Varint(number),
            (Kind::Sfixed32, &Part::Signed(number)) => Wire::Fixed32(number as u32),
            (Kind::Sfixed64, &Part::Signed(number)) => Wire::Fixed64(number.cast_unsigned()),
            (Kind::Sint32 | Kind::Sint64, &Part::Signed(number)) => Wire::Varint(zigzag(number)),
            (_, &Part::Signed(number)) => Wire::Varint(number.cast_unsigned()),
        };
        wire::put_field(out, self.number, value);
    }

    fn encode(&self, part: &Part, is_last: bool, out: &mut Vec<u8>) -> Result<(), &'static str> {
        const WRONG_TYPE: &str = "does not fit its type";
        let u32_of = |number: u64| u32::try_from(number).map_err(|_| WRONG_TYPE);
        let i32_of = |number: i64| i32::try_from(number).map_err(|_| WRONG_TYPE);
        match (self.kind, part) {
            (Kind::String | Kind::Bytes, Part::Bytes(bytes)) if is_last => out.extend(bytes),
            (Kind::String, Part::Bytes(text)) if text.contains(&0) => {
                return Err("has a NUL, which only the last field of a key can hold");
            }
            (Kind::String, Part::Bytes(text)) => out.extend(text.iter().chain(&[0])),
            (Kind::Bytes, Part::Bytes(bytes)) => {
                put_varint(out, bytes.len() as u64);
                out.extend(bytes);
            }
            (Kind::Bool, &Part::Unsigned(number @ 0..=1)) => out.push(number as u8),
            (Kind::Uint32, &Part::Unsigned(n)) => put_compact(u32_of(n)?.into(), COMPACT_32, out),
            (Kind::Uint64, &Part::Unsigned(number)) => put_compact(number, COMPACT_64, out),
            (Kind::Fixed32, &Part::Unsigned(number)) => out.extend(u32_of(number)?.to_be_bytes()),
            (Kind::Fixed64, &Part::Unsigned(number)) => out.extend(number.to_be_bytes()),
            (Kind::Int32 | Kind::Sint32 | Kind::Sfixed32, &Part::Signed(number)) => {
                out.extend((i32_of(number)? ^ i32::MIN).to_be_bytes());
            }
            (Kind::Int64 | Kind::Sint64 | Kind::Sfixed64, &Part::Signed(number)) => {
                out.extend((number ^ i64::MIN).to_be_bytes());
            }
            (Kind::Enum, &Part::Signed(number)) => put_varint(out, zigzag(i32_of(number)?.into())),
            (Kind::Timestamp | Kind::Duration, &Part::Time(value)) => {
                time::encode(self.kind, self.time_encoding, value, out)?;
            }
            _ => return Err(WRONG_TYPE),
        }
        Ok(())
    }

    fn decode(&self, input: &mut &[u8], is_last: bool) -> Option<Part> {
        Some(match self.kind {
            Kind::String | Kind::Bytes if is_last => Part::Bytes(std::mem::take(input).to_vec()),
            Kind::String => {
                let end = input.iter().position(|byte| *byte == 0)?;
                Part::Bytes(input.split_off(..=end)?[..end].to_vec())
            }
            Kind::Bytes => Part::Bytes(wire::take_delimited(input)?.to_vec()),
            Kind::Bool => Part::Unsigned(take(input, 1)?),
            Kind::Uint32 => Part::Unsigned(take_compact(input, COMPACT_32)?),
            Kind::Uint64 => Part::Unsigned(take_compact(input, COMPACT_64)?),
            Kind::Fixed32 => Part::Unsigned(take(input, 4)?),
            Kind::Fixed64 => Part::Unsigned(take(input, 8)?),
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => {
                Part::Signed(take(input, 4)?.cast_signed() + i64::from(i32::MIN))
            }
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => {
                Part::Signed(take(input, 8)?.cast_signed() ^ i64::MIN)
            }
            Kind::Enum => Part::Signed(wire::unzigzag(wire::take_varint(input)?)),
            Kind::Timestamp | Kind::Duration => {
                Part::Time(time::decode(self.kind, self.time_encoding?, input)?)
            }
        })
    }
}

/// `prefix`, and then `parts` as the first so many of `fields`. Fails with what is wrong.
pub(crate) fn encode(
    prefix: &[u8],
    fields: &[KeyField],
    parts: &[Part],
) -> Result<Vec<u8>, String> {
    let mut key = prefix.to_vec();
    for (position, (field, part)) in fields.iter().zip(parts).enumerate() {
        let encoded = field.encode(part, position + 1 == fields.len(), &mut key);
        encoded.map_err(|problem| format!("`{}` {problem}", field.name))?;
    }
    Ok(key)
}

/// The parts of a whole key. Only the bytes that [`encode`] gives are accepted, so that two keys
/// never name one row.
pub(crate) fn decode(fields: &[KeyField], key: &[u8]) -> Option<Vec<Part>> {
    let mut rest = key;
    let parts = (1..).zip(fields).map(|(count, it)| it.decode(&mut rest, count == fields.len()));
    let parts: Vec<Part> = parts.collect::<Option<_>>()?;
    (encode(&[], fields, &parts).ok()? == key).then_some(parts)
}

/// The longest form moves the two bits that its mark displaces into a byte of their own.
fn put_compact(number: u64, lengths: [usize; 4], out: &mut Vec<u8>) {
    let form = lengths[..3].iter().position(|length| number >> (8 * length - 2) == 0).unwrap_or(3);
    let (body, length) =
        if form == 3 { (number >> 2, lengths[3] - 1) } else { (number, lengths[form]) };
    out.extend(&(body | (form as u64) << (8 * length - 2)).to_be_bytes()[8 - length..]);
    out.extend((form == 3).then_some(number as u8 & 3));
}

fn take_compact(input: &mut &[u8], lengths: [usize; 4]) -> Option<u64> {
    let form = usize::from(input.first()? >> 6);
    let length = lengths[form] - usize::from(form == 3);
    let body = take(input, length)? & ((1 << (8 * length - 2)) - 1);
    Some(if form == 3 { body << 2 | take(input, 1)? } else { body })
}
