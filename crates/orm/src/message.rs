//! Rows as protobuf wire fields, so that any prost message can be one without reflection.

use prost::encoding::{WireType, encode_key, encode_varint};
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use rowcast_proto::wire::{self, Wire};
use rowcast_table::DecodeError;

/// What the decoder reads; prost reads somewhat more.
const MAX_DEPTH: usize = 64;

pub(crate) type Field<'a> = (u32, Wire<'a>);

pub(crate) fn split(bytes: &[u8]) -> Result<Vec<Field<'_>>, DecodeError> {
    wire::fields(bytes).collect()
}

pub(crate) fn join<'a>(fields: impl IntoIterator<Item = Field<'a>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    fields.into_iter().for_each(|(number, value)| put_field(number, value, &mut bytes));
    bytes
}

pub(crate) fn find<'a>(fields: &[Field<'a>], number: u32) -> Option<Wire<'a>> {
    fields.iter().rfind(|(other, _)| *other == number).map(|(_, value)| *value)
}

pub(crate) fn put_field(number: u32, value: Wire<'_>, out: &mut Vec<u8>) {
    encode_key(number, wire_type(value), out);
    match value {
        Wire::Varint(number) => encode_varint(number, out),
        Wire::Fixed32(number) => out.extend(number.to_le_bytes()),
        Wire::Fixed64(number) => out.extend(number.to_le_bytes()),
        Wire::Bytes(bytes) => {
            encode_varint(bytes.len() as u64, out);
            out.extend(bytes);
        }
    }
}

/// What prost wrote, as Go's deterministic encoder writes it: oneofs last, and maps sorted, with
/// every key and value spelt out. Fails on whatever `message` does not describe.
pub(crate) fn canonical(message: &MessageDescriptor, bytes: &[u8]) -> Result<Vec<u8>, DecodeError> {
    canonical_within(message, bytes, 1)
}

/// `row` with the fields of `patch` in place of its own, and without those in `cleared`.
pub(crate) fn patched(
    message: &MessageDescriptor,
    row: &[u8],
    patch: &[u8],
    cleared: &[u32],
) -> Result<Vec<u8>, DecodeError> {
    let (mut fields, patch) = (split(row)?, split(patch)?);
    // The members of a oneof share a place, so setting one takes out the others.
    let replaced: Vec<_> = patch.iter().map(|(number, _)| place(message, *number)).collect();
    fields.retain(|(number, _)| !replaced.contains(&place(message, *number)));
    fields.extend(patch);
    fields.retain(|(number, _)| !cleared.contains(number));
    fields.sort_by_cached_key(|(number, _)| place(message, *number));
    Ok(join(fields))
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Field(u32),
    Oneof(usize),
    Unknown(u32),
}

fn place(message: &MessageDescriptor, number: u32) -> Place {
    let Some(field) = message.get_field(number) else { return Place::Unknown(number) };
    let oneof = field.containing_oneof().filter(|oneof| !oneof.is_synthetic());
    let position = oneof.and_then(|oneof| message.oneofs().position(|other| other == oneof));
    position.map_or(Place::Field(number), Place::Oneof)
}

fn canonical_within(
    message: &MessageDescriptor,
    bytes: &[u8],
    depth: usize,
) -> Result<Vec<u8>, DecodeError> {
    if depth > MAX_DEPTH {
        return Err(DecodeError::new(format!("messages nest deeper than {MAX_DEPTH} levels")));
    }
    let mut fields = split(bytes)?;
    for field in message.fields().filter(|_| message.is_map_entry()) {
        if find(&fields, field.number()).is_none() {
            fields.push((field.number(), zero(&field)));
        }
    }
    let mut written = Vec::with_capacity(fields.len());
    for (number, value) in fields {
        let describes = |field: &FieldDescriptor| {
            wire_type(zero(field)) == wire_type(value)
                || field.is_list() && matches!(value, Wire::Bytes(_))
        };
        let field = message.get_field(number).filter(describes).ok_or_else(|| {
            let problem = match message.get_field(number) {
                Some(field) => format!("`{}` has another type in Rust", field.full_name()),
                None => format!("`{}` has no field {number}", message.full_name()),
            };
            DecodeError::new(format!(
                "{problem}; generate the Rust type from the schema's definition"
            ))
        })?;
        let (mut bytes, mut map_key) = (Vec::new(), None);
        match (field.kind(), value) {
            (Kind::Message(inner), Wire::Bytes(nested)) => {
                let nested = canonical_within(&inner, nested, depth + 1)?;
                map_key = field.is_map().then(|| sortable_key(&inner, &nested));
                put_field(number, Wire::Bytes(&nested), &mut bytes);
            }
            _ => put_field(number, value, &mut bytes),
        }
        written.push(((place(message, number), map_key), bytes));
    }
    written.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(written.into_iter().flat_map(|(_, bytes)| bytes).collect())
}

fn sortable_key(entry: &MessageDescriptor, bytes: &[u8]) -> (i128, Vec<u8>) {
    let key = wire::fields(bytes).flatten().find(|(number, _)| *number == 1);
    let number = match (entry.map_entry_key_field().kind(), key.map(|(_, key)| key)) {
        (_, Some(Wire::Bytes(text))) => return (0, text.to_vec()),
        (Kind::Sint32 | Kind::Sint64, Some(Wire::Varint(n))) => wire::unzigzag(n).into(),
        (Kind::Int32 | Kind::Int64, Some(Wire::Varint(n)))
        | (Kind::Sfixed64, Some(Wire::Fixed64(n))) => n.cast_signed().into(),
        (Kind::Sfixed32, Some(Wire::Fixed32(n))) => n.cast_signed().into(),
        (_, Some(Wire::Varint(n) | Wire::Fixed64(n))) => n.into(),
        (_, Some(Wire::Fixed32(n))) => n.into(),
        (_, None) => 0,
    };
    (number, Vec::new())
}

fn zero(field: &FieldDescriptor) -> Wire<'static> {
    match field.kind() {
        Kind::Fixed32 | Kind::Sfixed32 | Kind::Float => Wire::Fixed32(0),
        Kind::Fixed64 | Kind::Sfixed64 | Kind::Double => Wire::Fixed64(0),
        Kind::String | Kind::Bytes | Kind::Message(_) => Wire::Bytes(&[]),
        _ => Wire::Varint(0),
    }
}

fn wire_type(value: Wire<'_>) -> WireType {
    match value {
        Wire::Varint(_) => WireType::Varint,
        Wire::Fixed32(_) => WireType::ThirtyTwoBit,
        Wire::Fixed64(_) => WireType::SixtyFourBit,
        Wire::Bytes(_) => WireType::LengthDelimited,
    }
}
