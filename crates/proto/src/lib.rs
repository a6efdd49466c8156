//! Protobuf to exact values, read in place. No I/O, and no tables.
//!
//! - [`Descriptors`] are definitions. A [`Linker`] makes them from files that lack their imports.
//! - [`Types`] are descriptors compiled for decoding, which walks the bytes and builds no messages.
//! - A [`Value`] is the result. It admits only what every database can store alike.
//! - An [`Encoder`] goes the other way, from a [`JsonDocument`] to the bytes.
//! - A [`Dialect`] adds an ecosystem's conventions, such as amounts in strings.
//!
//! ```
//! use rowcast_proto::Types;
//!
//! let types = Types::parse("syntax = 'proto3'; message Coin { string denom = 1; uint64 n = 2; }")?;
//! let coin = types.message_to_json("Coin", b"\x0a\x04atom\x10\x07")?;
//! assert_eq!(coin.json.as_str(), r#"{"denom":"atom","n":"7"}"#);
//!
//! // A field that the definition lacks is reported, so that the caller can keep the bytes.
//! assert!(!types.message_to_json("Coin", b"\x18\x01")?.complete);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! All that is in the default feature `values`. Without it there is only [`wire`], which reads and
//! writes fields without definitions.

#[cfg(feature = "values")]
mod decode;
#[cfg(feature = "values")]
mod descriptors;
#[cfg(feature = "values")]
mod dialect;
#[cfg(feature = "values")]
mod encode;
mod error;
#[cfg(feature = "values")]
mod types;
#[cfg(feature = "values")]
mod value;
pub mod wire;

pub use error::DecodeError;
#[cfg(feature = "values")]
pub use {
    decode::{Fit, MessageJson},
    descriptors::{Descriptors, Linker, ProtoError},
    dialect::{BytesFormat, Dialect, FieldOptions, LogicalType},
    encode::{
        Encoder, JsonDialect, JsonDocument, JsonNode, JsonSyntax, end_of_plain_text, names_field,
    },
    types::{FieldInfo, MessageId, Types},
    value::{Decimal, Json, JsonWriter, Text, Timestamp, Value, ValueType},
};
