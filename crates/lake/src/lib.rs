//! Tables as Parquet on a disk or in S3, written in independent parts and published at once.
//!
//! Each worker makes an [`Attempt`] at a part, and commits it. [`finish`] checks that the parts
//! cover their source exactly once, moves their files into the tables' folders, and then writes the
//! [`Manifest`], which lists them. A [`Bucket`] reads sources from S3.
//!
//! ```
//! use rowcast_engine::Part;
//! use rowcast_lake::{Attempt, Content, Credentials, Origin, Store, finish};
//! use rowcast_table::{Column, ColumnType, TableInfo};
//!
//! let folder = tempfile::tempdir()?;
//! let store = Store::create(&folder.path().to_string_lossy(), Credentials::Keys)?;
//! let scores = TableInfo::new("scores", [Column::new("player", ColumnType::Text)], [])?;
//! for (index, player) in (0..).zip(["ada", "grace"]) {
//!     let part = Part::new(index, 2)?;
//!     let mut attempt = Attempt::begin(&store, part, None)?;
//!     let mut table = attempt.table(&scores, true)?;
//!     table.write(&[player.into()])?;
//!     table.finish()?;
//!     attempt.commit(Origin::new(Content::State, 2), part.of(2))?;
//! }
//! assert_eq!(finish(&store, None)?.tables["scores"].rows(), 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod attempt;
mod blocks;
mod bucket;
mod cells;
mod changes;
mod copies;
mod error;
mod files;
mod finish;
mod keys;
mod manifest;
mod names;
mod parts;
mod private;
mod s3;
mod store;
mod types;
mod widen;

pub use attempt::{Attempt, TableWriter};
pub use blocks::{Blocks, Heights, Segment};
pub use bucket::Bucket;
pub use changes::Changes;
pub use copies::{Choice, Copies};
pub(crate) use error::Result;
pub use error::{Error, ErrorKind, Remedy};
pub use finish::finish;
pub use manifest::{Content, DataFile, Field, FieldType, Manifest, Origin, Table};
pub use s3::{Credentials, Object};
pub use store::Store;
