//! The values that rows hold. Each type admits only what every sink can store alike.

mod decimal;
mod json;
mod json_writer;
mod text;
mod time;

pub use decimal::Decimal;
pub use json::Json;
pub(crate) use json::write_string as write_json_string;
pub use json_writer::JsonWriter;
pub use text::Text;
pub use time::Timestamp;

use std::cmp::Ordering;

/// The type of a column, or of a field's values. Exhaustive, like [`Value`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ValueType {
    /// True or false.
    Bool,
    /// A signed 32-bit integer.
    Int32,
    /// A signed 64-bit integer.
    Int64,
    /// An unsigned 64-bit integer.
    Uint64,
    /// A binary floating-point number.
    Float,
    /// An exact number of any size, whole or not: every amount.
    Decimal,
    /// Text, addresses and the names of enum values.
    Text,
    /// Bytes.
    Bytes,
    /// An instant, to the microsecond.
    Time,
    /// Nested messages, lists, maps and JSON documents.
    Json,
}

/// One cell of a row.
///
/// The enum is exhaustive on purpose: a sink must handle every kind of value.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    /// No value. Not allowed in a key.
    #[default]
    Null,
    /// For [`Bool`](ValueType::Bool) columns.
    Bool(bool),
    /// For [`Int32`](ValueType::Int32) and [`Int64`](ValueType::Int64) columns.
    Int(i64),
    /// For [`Uint64`](ValueType::Uint64) columns.
    Uint(u64),
    /// For [`Float`](ValueType::Float) columns. Never an amount, and never NaN.
    Float(f64),
    /// For [`Decimal`](ValueType::Decimal) columns.
    Decimal(Decimal),
    /// For [`Text`](ValueType::Text) columns.
    Text(Text),
    /// For [`Bytes`](ValueType::Bytes) columns.
    Bytes(Vec<u8>),
    /// For [`Time`](ValueType::Time) columns.
    Time(Timestamp),
    /// For [`Json`](ValueType::Json) columns.
    Json(Json),
}

impl Value {
    /// Roughly the bytes that the value takes in a database.
    #[inline]
    pub fn size(&self) -> usize {
        match self {
            Value::Decimal(number) => number.as_str().len(),
            Value::Text(text) => text.as_str().len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::Json(json) => json.as_str().len(),
            _ => 8,
        }
    }

    /// Whether a database would hold the two alike: times to the microsecond, and JSON whatever the
    /// order of its members.
    pub fn is_stored_as(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::Time(a), Value::Time(b)) => a == b || a.sortable() == b.sortable(),
            (Value::Json(a), Value::Json(b)) => json::is_equivalent(a.as_str(), b.as_str()),
            _ => self == other,
        }
    }

    /// The order of two values of one key column.
    #[inline]
    pub fn key_cmp(&self, other: &Value) -> Ordering {
        match (self, other) {
            (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
            (Value::Int(a), Value::Int(b)) => a.cmp(b),
            (Value::Uint(a), Value::Uint(b)) => a.cmp(b),
            (Value::Float(a), Value::Float(b)) => a.total_cmp(b),
            (Value::Decimal(a), Value::Decimal(b)) => a.cmp(b),
            (Value::Text(a), Value::Text(b)) => a.cmp(b),
            (Value::Bytes(a), Value::Bytes(b)) => a.cmp(b),
            (Value::Time(a), Value::Time(b)) => a.cmp(b),
            (Value::Json(a), Value::Json(b)) => a.as_str().cmp(b.as_str()),
            _ => self.kind().cmp(other.kind()),
        }
    }

    /// What a message calls its type.
    pub fn kind(&self) -> &'static str {
        match self {
            Value::Null => "Null",
            Value::Bool(_) => "Bool",
            Value::Int(_) => "Int",
            Value::Uint(_) => "Uint",
            Value::Float(_) => "Float",
            Value::Decimal(_) => "Decimal",
            Value::Text(_) => "Text",
            Value::Bytes(_) => "Bytes",
            Value::Time(_) => "Time",
            Value::Json(_) => "Json",
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            #[inline]
            fn from(value: $source) -> Value {
                Value::$variant(value.into())
            }
        }
    )*};
}

value_from!(
    bool => Bool, i32 => Int, i64 => Int, u32 => Int, u64 => Uint, f64 => Float,
    Decimal => Decimal, Text => Text, &str => Text, Vec<u8> => Bytes, &[u8] => Bytes,
    Timestamp => Time, Json => Json
);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::Null, Into::into)
    }
}
