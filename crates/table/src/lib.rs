//! Typed tables, their updates, and decoders from key-value bytes. No I/O, no SQL.
//!
//! A [`TableDecoder`] turns one [`Entry`] of a key-value store into [`TableUpdate`]s of the tables
//! in its [`TableSchema`]. There are three ways to get one:
//!
//! - Write a [`Layout`], a TOML file that names the parts of a key and the codec of a value.
//! - Implement the trait, and define each table by a protobuf message with [`MessageTable`].
//! - Implement the trait over plain columns and [`Value`]s, with [`TableInfo`].
//!
//! ```
//! use rowcast_table::{Change, Entry, Layout, TableDecoder, Types, Updates, Value};
//!
//! let layout = Layout::parse(
//!     "scores.toml",
//!     r#"
//!     store = "game"
//!
//!     [[entry]]
//!     table = "game_scores"
//!     key = "0x01 player:text"
//!     value = "points:u32"
//!     "#,
//! )?;
//! let decoder = layout.decoder(&Types::default(), None)?;
//!
//! let mut updates = Updates::new();
//! decoder.decode(Entry::set("game", b"\x01ada", &[0, 0, 1, 0]), &mut updates)?;
//! assert_eq!(updates[0].change, Change::Replace(vec![Value::from("ada"), Value::Int(256)]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod codec;
mod decoder;
mod decoder_set;
pub mod document;
mod layout;
mod message_columns;
mod message_table;
mod origin;
mod payload;
mod schema;
mod update;

pub use decoder::{Entry, NamedDecoder, Outcome, TableDecoder};
pub use decoder_set::DecoderSet;
pub use layout::{
    Layout, LayoutDecoder, LayoutEntry, LayoutSignature, OrmLayout, Scope, TimeEncoding,
};
pub use message_columns::MessageColumns;
pub use message_table::{MessageTable, MessageTableBuilder};
pub use origin::{Guess, NewerVersion, Origin};
pub use payload::DecodedPayload;
pub use rowcast_proto::Types;
pub use rowcast_proto::{
    BytesFormat, Decimal, DecodeError, Descriptors, Dialect, FieldOptions, Fit, Json, JsonWriter,
    Linker, LogicalType, MessageJson, ProtoError, Text, Timestamp, Value, ValueType as ColumnType,
};
pub use schema::{
    Column, ColumnId, Index, IndexPart, MAX_NAME_BYTES, ORIGINAL_COLUMN, Retention, SchemaError,
    TableId, TableInfo, TableSchema, View,
};
pub use update::{Change, Key, MAX_KEY_BYTES, Row, SchemaMismatch, TableUpdate, Updates};
