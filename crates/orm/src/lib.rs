//! Typed tables over an ordered key-value store, which become SQL tables without a decoder.
//!
//! ```
//! use rowcast_engine::{Discard, Engine};
//! use rowcast_orm::{Database, Error, MemoryStore, Schema};
//!
//! const PROTO: &str = r#"
//!     syntax = "proto3";
//!     package shop;
//!     message Item {
//!         option (cosmos.orm.v1.table) = {
//!             id: 1
//!             primary_key: { fields: "id", auto_increment: true }
//!             index: { id: 1, fields: "sku", unique: true }
//!         };
//!         uint64 id = 1;
//!         string sku = 2;
//!     }
//! "#;
//!
//! /// What prost generates from that.
//! #[derive(Clone, PartialEq, prost::Message)]
//! struct Item {
//!     #[prost(uint64, tag = "1")]
//!     id: u64,
//!     #[prost(string, tag = "2")]
//!     sku: String,
//! }
//!
//! let schema = Schema::from_proto("shop", PROTO).file(1, "shop.proto").build()?;
//! let items = schema.table::<Item, u64>("shop.Item")?;
//! let by_sku = items.unique_index::<String>("sku")?;
//! let database = Database::open(MemoryStore::new(), &schema)?;
//!
//! let mut transaction = database.begin()?;
//! let tea = items.insert(&mut transaction, &Item { id: 0, sku: "tea".into() })?;
//! let again = items.insert(&mut transaction, &Item { id: 0, sku: "tea".into() });
//! assert!(matches!(again, Err(Error::NotUnique { .. })));
//! transaction.commit()?;
//! assert_eq!(by_sku.get(&database.view()?, "tea")?, Some(tea));
//!
//! // With a SQL sink in place of `Discard`, this fills `shop_items` and `shop_sequences`.
//! let report = Engine::new().run(&mut database.source()?, &mut Discard)?;
//! assert_eq!(report.stores["orm-shop"].decoded, 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! - A [`Schema`] has the tables, declared by protobuf options or by [`Declaration`]s. It hands out
//!   a typed [`Table`] or [`Singleton`] for each.
//! - A [`Database`] keeps them in a [`Store`]. They are read in a [`View`] and written in a
//!   [`Transaction`].
//! - An [`OrmSource`] feeds the commits to the engine, from this process or another.
//! - An [`OrmDecoder`] turns the entries into rows. The bytes are those of the Cosmos SDK's ORM, so
//!   it also reads the chains that use that.
//!
//! Values can be compressed and encrypted: see [`Database::open_with_codecs`]. Keys and indexes stay
//! in clear, and encryption is not deterministic, so it is not for consensus state.
//!
//! # Features
//!
//! `redb`, a default, adds the store in a file and the reading of such files.

mod access_path;
mod builder;
mod copy;
mod database;
mod decoder;
mod error;
mod handles;
mod journal;
mod key;
mod message;
mod migrate;
mod scan;
mod schema;
mod setup;
mod source;
mod sql_table;
mod store;
mod transaction;
mod values;
mod view;
mod writer;

pub use builder::SchemaBuilder;
pub use database::Database;
pub use decoder::OrmDecoder;
pub use error::{Error, SchemaError};
pub use handles::{Index, Singleton, Table, UniqueIndex};
pub use key::{Key, KeyOf, PrefixOf};
pub use migrate::MigrationStep;
pub use rowcast_table::TimeEncoding;
pub use scan::{Cursor, Page, Scan};
pub use schema::{Declaration, Schema};
pub use source::{OrmSource, OrmSourceError};
#[cfg(feature = "redb")]
pub use store::RedbStore;
pub use store::{MemoryStore, Pair, Pairs, Snapshot, Space, Store, StoreError, Writes};
pub use transaction::Transaction;
pub use view::View;
