use std::collections::HashMap;
use std::sync::Arc;

use prost::Message as _;
use prost_reflect::{FieldDescriptor, Kind as Declared, MessageDescriptor};
use rowcast_payload::Renderer;

use super::dialect::Plain;
use super::{BytesFormat, Descriptors, Dialect, FieldOptions, Meaning, ProtoError};
use crate::{Column, ColumnType, SchemaError};

/// Message types, ready for decoding. Cloning is cheap.
#[derive(Clone)]
pub struct Types(Arc<Registry>, Arc<Renderer>);

struct Registry {
    messages: Vec<Message>,
    by_name: HashMap<String, MessageId>,
    dialect: Arc<dyn Dialect>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct MessageId(usize);

pub(crate) struct Message {
    pub(crate) name: String,
    /// In order of their numbers.
    pub(crate) fields: Vec<Field>,
    pub(super) special: Option<Special>,
}

/// Well-known messages that stand for something other than an object of their fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Special {
    Any,
    Duration,
    Timestamp,
    Wrapper,
}

pub(crate) struct Field {
    pub(crate) name: String,
    pub(super) number: u32,
    pub(super) kind: Kind,
    pub(super) shape: Shape,
    pub(super) oneof: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    /// Absent means the type's zero.
    Implicit,
    /// Absent means null.
    Optional,
    List,
    Map,
}

pub(super) enum Kind {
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
            let ids: HashMap<String, MessageId> = (messages.len()..)
                .zip(pool.all_messages())
                .map(|(id, message)| (message.full_name().to_owned(), MessageId(id)))
                .collect();
            messages.extend(pool.all_messages().map(|message| compile(&message, &ids, &*dialect)));
            for (name, id) in ids {
                by_name.entry(name).or_insert(id);
            }
        }
        Types(Arc::new(Registry { messages, by_name, dialect }), Arc::default())
    }

    /// Reads the values that a layout declares as `payload` with this renderer and its keys.
    #[must_use]
    pub fn with_renderer(self, renderer: Renderer) -> Types {
        Types(self.0, Arc::new(renderer))
    }

    pub(crate) fn renderer(&self) -> &Renderer {
        &self.1
    }

    pub(crate) fn find(&self, name: &str) -> Option<MessageId> {
        self.0.by_name.get(name).copied()
    }

    /// A message that `name` may be a misspelling of.
    pub(crate) fn nearest(&self, name: &str) -> Option<&str> {
        let last = |name: &str| name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
        let likeness = |known: &str| strsim::normalized_damerau_levenshtein(known, name);
        let close = self.names().filter(|known| {
            likeness(known) > 0.85 || last(known) == last(name) && name.contains(char::is_uppercase)
        });
        close.max_by(|a, b| likeness(a).total_cmp(&likeness(b)).then(b.cmp(a)))
    }

    /// The full names of all messages, in no order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.by_name.keys().map(String::as_str)
    }

    pub(crate) fn require(&self, name: &str) -> Result<MessageId, SchemaError> {
        self.find(name).ok_or_else(|| SchemaError::NoSuchMessage(name.to_owned()))
    }

    pub(crate) fn message(&self, id: MessageId) -> &Message {
        &self.0.messages[id.0]
    }

    pub(crate) fn dialect(&self) -> &dyn Dialect {
        &*self.0.dialect
    }

    /// A column for each field of the message.
    pub(crate) fn columns(&self, id: MessageId) -> Vec<Column> {
        let fields = &self.message(id).fields;
        let column = |field: &Field| match (&field.kind, self.field_type(field)) {
            (Kind::Scaled(0), ColumnType::Decimal) => Column::whole(&field.name),
            (_, ty) => Column::new(&field.name, ty),
        };
        fields.iter().map(column).collect()
    }

    /// The type of a column that holds a whole message.
    pub(crate) fn message_type(&self, id: MessageId) -> ColumnType {
        let message = self.message(id);
        match message.special {
            Some(Special::Timestamp) => ColumnType::Time,
            Some(Special::Duration) => ColumnType::Decimal,
            Some(Special::Wrapper) => self.field_type(&message.fields[0]),
            Some(Special::Any) | None => ColumnType::Json,
        }
    }

    fn field_type(&self, field: &Field) -> ColumnType {
        match &field.kind {
            _ if matches!(field.shape, Shape::List | Shape::Map) => ColumnType::Json,
            Kind::Bool => ColumnType::Bool,
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => ColumnType::Int32,
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint32 | Kind::Fixed32 => {
                ColumnType::Int64
            }
            Kind::Uint64 | Kind::Fixed64 => ColumnType::Uint64,
            Kind::Float | Kind::Double => ColumnType::Float,
            Kind::Enum(_) | Kind::Text | Kind::Formatted(_) => ColumnType::Text,
            Kind::Bytes => ColumnType::Bytes,
            Kind::Scaled(_) | Kind::Decimal | Kind::Share => ColumnType::Decimal,
            Kind::Json => ColumnType::Json,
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

fn compile(
    message: &MessageDescriptor,
    ids: &HashMap<String, MessageId>,
    dialect: &dyn Dialect,
) -> Message {
    let mut fields: Vec<Field> = message
        .fields()
        .map(|field| Field {
            name: field.name().to_owned(),
            number: field.number(),
            kind: kind(&field, ids, dialect),
            shape: shape(&field),
            oneof: field
                .containing_oneof()
                .filter(|oneof| !oneof.is_synthetic())
                .and_then(|oneof| message.oneofs().position(|other| other == oneof)),
        })
        .collect();
    fields.sort_by_key(|field| field.number);
    let is_scalar =
        |field: &Field| !matches!(field.kind, Kind::Message(_)) && field.shape != Shape::List;
    let special = match (message.full_name().strip_prefix("google.protobuf."), &fields[..]) {
        (Some("Any"), _) => Some(Special::Any),
        (Some("Duration"), _) => Some(Special::Duration),
        (Some("Timestamp"), _) => Some(Special::Timestamp),
        (Some(name), [only]) if name.ends_with("Value") && is_scalar(only) => {
            Some(Special::Wrapper)
        }
        _ => None,
    };
    Message { name: message.full_name().to_owned(), fields, special }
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

fn kind(field: &FieldDescriptor, ids: &HashMap<String, MessageId>, dialect: &dyn Dialect) -> Kind {
    let by_convention = || match dialect.meaning(FieldOptions(&field.options().encode_to_vec()))? {
        Meaning::Scaled(scale) => Some(Kind::Scaled(scale)),
        Meaning::Decimal => Some(Kind::Decimal),
        Meaning::Share => Some(Kind::Share),
        Meaning::Json => Some(Kind::Json),
        // A string field is text already.
        Meaning::Formatted(_) if field.kind() == Declared::String => None,
        Meaning::Formatted(name) => dialect.format(name).map(Kind::Formatted),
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
