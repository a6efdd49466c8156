//! Reads a key-value database without locking it or writing to it. [`open`] recognises the format,
//! and gives a [`KvReader`]. The formats are LevelDB, as goleveldb writes it, and Pebble up to 2.1.
//!
//! Their own libraries take the directory's lock, replay its log into new tables and compact when
//! they open it. This crate only ever opens files for reading, so it is safe beside the process
//! that owns the database. Every block and log record that it uses is checked against its checksum.
//!
//! ```
//! let mut db = rowcast_kv::open("../../examples/sample-chain/data/application.db")?;
//! assert!(db.get(b"s/latest")?.is_some());
//! for entry in db.scan(b"s/k:bank/")?.take(10) {
//!     let (key, _value) = entry?;
//!     assert!(key.starts_with(b"s/k:bank/"));
//! }
//! # Ok::<(), rowcast_kv::Error>(())
//! ```

mod backend;
mod cache;
mod error;
mod folder;
mod lsm;
mod reader;

pub use backend::{FileKind, is_database, is_rocksdb_options, open};
pub use error::{Error, Result};
pub use reader::{BulkReader, KvReader, Pair, Scan};
