//! Rows as protobuf wire fields, so that any prost message can be one without reflection.

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use rowcast_proto::wire::{self, Wire};
use rowcast_table::DecodeError;

use crate::key::{KeyField, Part};

/// The depth that the decoder reads. Prost reads somewhat deeper.
const MAX_DEPTH: usize = 64;

pub(crate) type Field<'a> = (u32, Wire<'a>);

pub(crate) fn split(bytes: &[u8]) -> Result<Vec<Field<'_>>, DecodeError> {
    wire::fields(bytes).collect()
}

pub(crate) fn join<'a>(fields: impl IntoIterator<Item = Field<'a>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (number, value) in fields {
        wire::put_field(&mut bytes, number, value);
    }
    bytes
}

pub(crate) fn find<'a>(fields: &[Field<'a>], number: u32) -> Option<Wire<'a>> {
    fields.iter().rfind(|(other, _)| *other == number).map(|(_, value)| *value)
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

/// Where a field sorts in a canonical message.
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
    if message.is_map_entry() {
        for field in message.fields() {
            if find(&fields, field.number()).is_none() {
                fields.push((field.number(), zero(&field)));
            }
        }
    }
    let stale = |problem: String| {
        Err(DecodeError::new(problem + "; generate the Rust type from the schema's definition"))
    };
    let mut written = Vec::with_capacity(fields.len());
    for (number, value) in fields {
        let field = match message.get_field(number) {
            Some(field) if zero(&field).wire_type() == value.wire_type() => field,
            Some(field) if field.is_list() && matches!(value, Wire::Bytes(_)) => field,
            Some(field) => {
                return stale(format!("`{}` has another type in Rust", field.full_name()));
            }
            None => return stale(format!("`{}` has no field {number}", message.full_name())),
        };
        let (mut bytes, mut map_key) = (Vec::new(), None);
        match (field.kind(), value) {
            (Kind::Message(inner), Wire::Bytes(nested)) => {
                let nested = canonical_within(&inner, nested, depth + 1)?;
                map_key = field.is_map().then(|| map_key_of(&inner, &nested));
                wire::put_field(&mut bytes, number, Wire::Bytes(&nested));
            }
            _ => wire::put_field(&mut bytes, number, value),
        }
        written.push(((place(message, number), map_key), bytes));
    }
    written.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(written.into_iter().flat_map(|(_, bytes)| bytes).collect())
}

/// The key of a canonical map entry, by which entries sort.
fn map_key_of(entry: &MessageDescriptor, bytes: &[u8]) -> Option<Part> {
    KeyField::new(&entry.map_entry_key_field(), None)?.read(find(&split(bytes).ok()?, 1))
}

fn zero(field: &FieldDescriptor) -> Wire<'static> {
    match field.kind() {
        Kind::Fixed32 | Kind::Sfixed32 | Kind::Float => Wire::Fixed32(0),
        Kind::Fixed64 | Kind::Sfixed64 | Kind::Double => Wire::Fixed64(0),
        Kind::String | Kind::Bytes | Kind::Message(_) => Wire::Bytes(&[]),
        _ => Wire::Varint(0),
    }
}
