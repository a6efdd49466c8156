use std::sync::Arc;

use crate::{DecodeError, Text, wire};

/// Renders bytes as text, as an address format does. Different bytes must give different text.
pub type BytesFormat = Arc<dyn Fn(&[u8]) -> Result<Text, DecodeError> + Send + Sync>;

/// The conventions that an ecosystem adds to protobuf and to layouts.
pub trait Dialect: Send + Sync {
    /// What a string or bytes field with these options really holds.
    fn logical_type(&self, _options: FieldOptions<'_>) -> Option<LogicalType> {
        None
    }

    /// The format that layouts and [`LogicalType::Formatted`] call `name`.
    fn format(&self, _name: &str) -> Option<BytesFormat> {
        None
    }
}

/// Protobuf as specified, with no conventions.
pub(crate) struct Plain;

impl Dialect for Plain {}

/// What a string or bytes field holds beyond its declared type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LogicalType {
    /// An integer in ASCII that is the true value times 10 to this power.
    Scaled(u8),
    /// A number in plain decimal notation.
    Decimal,
    /// A fraction in plain decimal notation. An integer of several digits is scaled by 10^18.
    Share,
    /// A JSON document. Bytes that are not JSON are shown as a base64 string.
    Json,
    /// Bytes to be shown in the [`Dialect::format`] of this name.
    Formatted(&'static str),
}

/// The options of a field. Extensions are found by number, as forks rename them.
#[derive(Clone, Copy, Debug)]
pub struct FieldOptions<'a>(pub(crate) &'a [u8]);

impl<'a> FieldOptions<'a> {
    /// The value of the string option with this field number.
    pub fn text(self, number: u32) -> Option<&'a str> {
        str::from_utf8(wire::bytes_field(self.0, number)?).ok()
    }
}
