//! Any key-value store's changes, as a file of JSON Lines: a header, and then a line for each block.
//!
//! A [`ChangeLog`] is the [`Source`](rowcast_engine::Source) for such a file, and a [`LogDecoding`]
//! says how its entries become rows. The sink stores a [`LogCursor`], from which the next run goes on.
//! [`Redecode`] applies a new decoder to what is stored, without the file.
//!
//! ```
//! use std::{path::Path, sync::Arc};
//! use rowcast_change_log::{ChangeLog, LogDecoding};
//! use rowcast_engine::{Discard, Engine, GapPolicy};
//! use rowcast_table::{Layout, LayoutSignature, Types};
//!
//! let layout = r#"
//!     store = "scores"
//!     entry = [{ table = "scores", key = "player:text", value = "points:int" }]
//! "#;
//! let decoder = Layout::parse("scores.toml", layout)?.decoder(&Types::default(), None)?;
//! let decoding = LogDecoding::new(Arc::new(decoder), layout, LayoutSignature::default());
//! let path = Path::new("../../examples/change-log/changes.jsonl");
//! let mut log = ChangeLog::open(path, decoding, GapPolicy::default())?;
//! assert!(Engine::new().run(&mut log, &mut Discard)?.stores["scores"].decoded > 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cursor;
mod error;
mod format;
mod reader;
mod source;

pub use cursor::{LogCursor, LogDecoding, Redecode};
pub use error::ChangeLogError;
pub use source::ChangeLog;
