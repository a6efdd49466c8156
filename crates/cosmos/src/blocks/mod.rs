//! Brings the tables of blocks up to date from a block store or an RPC, apart from the state.
//!
//! Two streams share the work. One goes on from the highest block that the tables have, and the other
//! fills in earlier ones, so that a backfill may run in another process than the follower.

mod bounds;
mod cursor;
mod identity;
mod part;
mod plan;
mod reader;
mod recorder;
mod redecode;
mod source;

pub use cursor::{BACKFILL_STREAM, BLOCKS_STREAM, BlockState};
pub(crate) use identity::StateCheck;
pub use part::{BlockPart, Segment};
pub use redecode::RedecodeBlocks;
pub use source::NodeBlocks;
