//! Reads a LevelDB database, as goleveldb writes it, without locking it or writing to it.
//!
//! LevelDB libraries take the directory's lock, replay its log into new tables and compact when
//! they open it. This crate only ever opens files for reading, so it is safe beside the process
//! that owns the database. Every block and log record that it uses is checked against its checksum.
//!
//! ```
//! let mut db = rowcast_kv::Db::open("../../examples/sample-chain/data/application.db")?;
//! assert!(db.get(b"s/latest")?.is_some());
//! for entry in db.scan(b"s/k:bank/")?.take(10) {
//!     let (key, _value) = entry?;
//!     assert!(key.starts_with(b"s/k:bank/"));
//! }
//! # Ok::<(), rowcast_kv::Error>(())
//! ```

mod block;
mod cache;
mod coding;
mod db;
mod error;
mod filter;
mod journal;
mod manifest;
mod nearby;
mod records;
mod scan;
mod table;
mod view;

pub use db::Db;
pub use error::Error;
pub use nearby::Nearby;
pub use scan::Scan;
