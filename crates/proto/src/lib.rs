//! Protobuf to exact values, read in place.

mod error;
mod value;
pub mod wire;

pub use error::DecodeError;
pub use value::{Decimal, Json, JsonWriter, Text, Timestamp, Value, write_json_string};
