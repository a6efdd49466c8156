//! Decodes a key-value [`Source`] on all cores and commits it to a [`Sink`], exactly once.
//!
//! A source hands its [`Feed`] either a whole state or [`Block`]s of changes, each with a
//! [`Checkpoint`]. The sink stores rows and checkpoint in one transaction, and the next run gives
//! that checkpoint back to the source. That is all there is to exactly-once.
//!
//! ```
//! use std::sync::Arc;
//! use rowcast_engine::{Block, Checkpoint, Discard, Engine, Feed, Source, Stopped};
//! use rowcast_table::{Layout, TableDecoder, Types};
//!
//! struct Scores(Arc<dyn TableDecoder>);
//!
//! impl Source for Scores {
//!     type Error = Stopped;
//!
//!     fn stream(&self) -> &str {
//!         "scores"
//!     }
//!
//!     fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), Stopped> {
//!         if resume.is_none() {
//!             let mut block = Block::new();
//!             block.set("game", b"ada", b"256");
//!             feed.block(&self.0, block, Checkpoint::at(1))?;
//!         }
//!         Ok(())
//!     }
//! }
//!
//! let layout = r#"
//!     store = "game"
//!     entry = [{ table = "game_scores", key = "player:text", value = "points:int" }]
//! "#;
//! let decoder = Layout::parse("scores.toml", layout)?.decoder(&Types::default(), None)?;
//! let report = Engine::new().run(&mut Scores(Arc::new(decoder)), &mut Discard)?;
//! assert_eq!(report.stores["game"].decoded, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backlog;
mod batch;
mod checkpoint;
mod clashes;
mod commit;
mod continuity;
mod decode;
mod diagnostic;
mod driver;
mod entries;
mod error;
mod feed;
mod history;
mod order;
mod part;
mod private;
mod raw;
mod read_back;
mod redecode;
mod report;
mod run;
mod shutdown;
mod sink;
mod source;
mod timeline;
mod unread;

pub use batch::{Batch, BlockUpdates, Patch, TableChanges};
pub use checkpoint::Checkpoint;
pub use continuity::{Gap, GapPolicy};
pub use diagnostic::Diagnostic;
pub use driver::{Mode, RetryPolicy, Retryable, Task, drive};
pub use entries::Block;
pub use error::{Error, RedecodeError, Stopped};
pub use feed::{Feed, StateFeed};
pub use history::{History, HistoryAmendments, Revision, Version};
pub use part::{Part, PartError};
pub use private::private_mode;
pub use raw::{RAW_TABLE, raw_table};
pub use read_back::{Condition, ReadBack, Select};
pub use redecode::{Redecoded, Redecoder};
pub use report::{Event, Failure, Report, StoreCounts, Tally};
pub use run::Engine;
pub use shutdown::Shutdown;
pub use sink::{Discard, LoadEnd, Loader, Sink, StreamState};
pub use source::Source;
pub use timeline::{FirstWrite, HistoryChanges, Timeline};
pub use unread::Evidence;
