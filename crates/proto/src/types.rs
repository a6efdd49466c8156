//! Descriptors, compiled into plain tables of fields.

use std::collections::HashMap;
use std::sync::Arc;

use prost::Message as _;
use prost_reflect::{FieldDescriptor, Kind as Declared, MessageDescriptor};

use crate::dialect::Plain;
use crate::{BytesFormat, Descriptors, Dialect, FieldOptions, LogicalType, ProtoError, ValueType};

/// Message types, ready for decoding. Cloning is cheap.
#[derive(Clone)]
pub struct Types(Arc<Registry>);

/// Messages by their full names.
type Ids = HashMap<String, MessageId>;

struct Registry {
    messages: Vec<Message>,
    by_name: Ids,
    dialect: Arc<dyn Dialect>,
}

/// A message type. It is valid only in the [`Types`] that [found](Types::find) it.
#[derive(Clone, Copy, Debug)]
pub struct MessageId(usize);

/// A field of a message type, as [`Types::read_fields`] gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FieldInfo {
    /// Its name in the definition.
    pub name: String,
    /// Its number on the wire.
    pub number: u32,
    /// The type of its values.
    pub ty: ValueType,
    /// Whether it is a decimal that never has a fraction.
    pub is_whole: bool,
    /// Whether it is a single string or bytes field to which the dialect gives no other type.
    pub is_plain: bool,
}

/// Holds a field that came late to its message, so that forks may use its number for their own. A value
/// that does not encode back to the same bytes counts as an unknown field.
const LATE_ONEOF: &str = "rowcast_late";

pub(crate) struct Message {
    pub(crate) name: String,
    /// In order of their numbers.
    pub(crate) fields: Vec<Field>,
    pub(crate) well_known: Option<WellKnown>,
}

/// Well-known messages that stand for something other than an object of their fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WellKnown {
    Any,
    Duration,
    Timestamp,
    Wrapper,
}

pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) number: u32,
    pub(crate) kind: Kind,
    pub(crate) shape: Shape,
    pub(crate) oneof: Option<usize>,
    /// Whether it is in a oneof called [`LATE_ONEOF`].
    pub(crate) is_late: bool,
}

impl Field {
    #[inline]
    pub(crate) fn is_repeated(&self) -> bool {
        matches!(self.shape, Shape::List | Shape::Map)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    /// Absent means the type's zero.
    Implicit,
    /// Absent means null.
    Optional,
    List,
    Map,
}

pub(crate) enum Kind {
    Bool,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Sint32,
    Sint64,
    Fixed32,
    Fixed64,
    Sfixed32,
    Sfixed64,
    Float,
    Double,
    Enum(Vec<(i32, String)>),
    Text,
    Bytes,
    Scaled(u8),
    Decimal,
    Share,
    Json,
    Formatted(BytesFormat),
    Message(MessageId),
}

impl Types {
    /// The messages of one `.proto` file that imports only Google's well-known types.
    ///
    /// # Errors
    /// If the file has a mistake.
    pub fn parse(proto: &str) -> Result<Types, ProtoError> {
        Ok(Types::new([&Descriptors::compile(&[("types.proto", proto)])?]))
    }

    /// The messages of `sets`. Where several define one name, the first counts.
    pub fn new<'a>(sets: impl IntoIterator<Item = &'a Descriptors>) -> Types {
        Types::with_dialect(sets, Arc::new(Plain))
    }

    /// Like [`Types::new`], reading field options and layouts by the conventions of `dialect`.
    pub fn with_dialect<'a>(
        sets: impl IntoIterator<Item = &'a Descriptors>,
        dialect: Arc<dyn Dialect>,
    ) -> Types {
        let mut messages = Vec::new();
        let mut by_name = HashMap::new();
        for Descriptors(pool) in sets {
            let ids: Ids = (messages.len()..)
                .zip(pool.all_messages())
                .map(|(id, message)| (message.full_name().to_owned(), MessageId(id)))
                .collect();
            messages.extend(pool.all_messages().map(|message| compile(&message, &ids, &*dialect)));
            for (name, id) in ids {
                by_name.entry(name).or_insert(id);
            }
        }
        Types(Arc::new(Registry { messages, by_name, dialect }))
    }

    /// The message with this full name.
    pub fn find(&self, name: &str) -> Option<MessageId> {
        self.0.by_name.get(name).copied()
    }

    /// The full names of all messages, in no order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.by_name.keys().map(String::as_str)
    }

    #[inline]
    pub(crate) fn message(&self, id: MessageId) -> &Message {
        &self.0.messages[id.0]
    }

    /// The conventions that it was made with.
    pub fn dialect(&self) -> &dyn Dialect {
        &*self.0.dialect
    }

    /// The fields of a message, in the order of their numbers.
    pub fn fields(&self, id: MessageId) -> impl Iterator<Item = FieldInfo> {
        self.message(id).fields.iter().map(|field| FieldInfo {
            name: field.name.clone(),
            number: field.number,
            ty: self.field_type(field),
            is_whole: !field.is_repeated() && matches!(field.kind, Kind::Scaled(0)),
            is_plain: !field.is_repeated() && matches!(field.kind, Kind::Text | Kind::Bytes),
        })
    }

    /// The type of the value that [`Types::read_value`] gives for a whole message.
    pub fn message_type(&self, id: MessageId) -> ValueType {
        let message = self.message(id);
        match message.well_known {
            Some(WellKnown::Timestamp) => ValueType::Time,
            Some(WellKnown::Duration) => ValueType::Decimal,
            Some(WellKnown::Wrapper) => self.field_type(&message.fields[0]),
            Some(WellKnown::Any) | None => ValueType::Json,
        }
    }

    fn field_type(&self, field: &Field) -> ValueType {
        match &field.kind {
            _ if field.is_repeated() => ValueType::Json,
            Kind::Bool => ValueType::Bool,
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => ValueType::Int32,
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint32 | Kind::Fixed32 => {
                ValueType::Int64
            }
            Kind::Uint64 | Kind::Fixed64 => ValueType::Uint64,
            Kind::Float | Kind::Double => ValueType::Float,
            Kind::Enum(_) | Kind::Text | Kind::Formatted(_) => ValueType::Text,
            Kind::Bytes => ValueType::Bytes,
            Kind::Scaled(_) | Kind::Decimal | Kind::Share => ValueType::Decimal,
            Kind::Json => ValueType::Json,
            Kind::Message(id) => self.message_type(*id),
        }
    }
}

impl Default for Types {
    /// No messages at all.
    fn default() -> Types {
        Types::new([])
    }
}

fn compile(message: &MessageDescriptor, ids: &Ids, dialect: &dyn Dialect) -> Message {
    let mut fields = Vec::new();
    for field in message.fields() {
        let oneof = field.containing_oneof().filter(|oneof| !oneof.is_synthetic());
        let is_late = oneof.as_ref().is_some_and(|oneof| oneof.name() == LATE_ONEOF);
        let oneof = oneof.and_then(|oneof| message.oneofs().position(|other| other == oneof));
        let (kind, shape) = (kind(&field, ids, dialect), shape(&field));
        fields.push(Field {
            name: field.name().into(),
            number: field.number(),
            kind,
            shape,
            oneof,
            is_late,
        });
    }
    fields.sort_by_key(|field| field.number);
    let is_scalar =
        |field: &Field| !matches!(field.kind, Kind::Message(_)) && field.shape != Shape::List;
    let well_known = match (message.full_name().strip_prefix("google.protobuf."), &fields[..]) {
        (Some("Any"), _) => Some(WellKnown::Any),
        (Some("Duration"), _) => Some(WellKnown::Duration),
        (Some("Timestamp"), _) => Some(WellKnown::Timestamp),
        (Some(name), [only]) if name.ends_with("Value") && is_scalar(only) => {
            Some(WellKnown::Wrapper)
        }
        _ => None,
    };
    Message { name: message.full_name().to_owned(), fields, well_known }
}

fn shape(field: &FieldDescriptor) -> Shape {
    if field.is_map() {
        Shape::Map
    } else if field.is_list() {
        Shape::List
    } else if field.supports_presence() {
        Shape::Optional
    } else {
        Shape::Implicit
    }
}

fn kind(field: &FieldDescriptor, ids: &Ids, dialect: &dyn Dialect) -> Kind {
    let by_convention =
        || match dialect.logical_type(FieldOptions(&field.options().encode_to_vec()))? {
            LogicalType::Scaled(scale) => Some(Kind::Scaled(scale)),
            LogicalType::Decimal => Some(Kind::Decimal),
            LogicalType::Share => Some(Kind::Share),
            LogicalType::Json => Some(Kind::Json),
            // A string field is text already.
            LogicalType::Formatted(_) if field.kind() == Declared::String => None,
            LogicalType::Formatted(name) => dialect.format(name).map(Kind::Formatted),
        };
    match field.kind() {
        Declared::Bool => Kind::Bool,
        Declared::Int32 => Kind::Int32,
        Declared::Int64 => Kind::Int64,
        Declared::Uint32 => Kind::Uint32,
        Declared::Uint64 => Kind::Uint64,
        Declared::Sint32 => Kind::Sint32,
        Declared::Sint64 => Kind::Sint64,
        Declared::Fixed32 => Kind::Fixed32,
        Declared::Fixed64 => Kind::Fixed64,
        Declared::Sfixed32 => Kind::Sfixed32,
        Declared::Sfixed64 => Kind::Sfixed64,
        Declared::Float => Kind::Float,
        Declared::Double => Kind::Double,
        Declared::String => by_convention().unwrap_or(Kind::Text),
        Declared::Bytes => by_convention().unwrap_or(Kind::Bytes),
        Declared::Enum(names) => Kind::Enum(
            names.values().map(|value| (value.number(), value.name().to_owned())).collect(),
        ),
        Declared::Message(message) => Kind::Message(ids[message.full_name()]),
    }
}
