//! Protobuf messages as columns and as JSON.
//!
//! Descriptors are compiled once into plain [`Types`]; decoding then walks the wire format
//! directly and builds no dynamic messages.

mod descriptors;
mod dialect;
mod fit;
mod json;
mod link;
mod message_columns;
mod message_table;
mod orm_options;
mod read;
mod types;

pub use descriptors::{Descriptors, ProtoError};
pub use dialect::{BytesFormat, Dialect, FieldOptions, Meaning};
pub use fit::Fit;
pub use json::MessageJson;
pub use link::Linker;
pub use message_columns::MessageColumns;
pub use message_table::{MessageTable, MessageTableBuilder};
pub(crate) use read::Reader;
pub(crate) use types::MessageId;
pub use types::Types;
