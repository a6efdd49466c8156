//! The state of an unmodified Cosmos SDK node, rehashed up to the app hash and decoded to tables.
//!
//! [`NodeSource`] finds a node's `application.db`, a state-sync snapshot or a stream of blocks under
//! a path, and is a [`Source`](rowcast_engine::Source) for the engine. [`ChainState`] says what a run, or an
//! earlier one, established. [`NodeBlocks`] is the source of a node's blocks and transactions, from its
//! block store or its RPC, and [`BlockState`] says which of those a sink has. An [`Archive`] of a node's
//! files is unpacked first.
//!
//! The default feature `grpc` adds the node's plugin, and definitions from a running node. The default
//! feature `rpc` adds blocks from CometBFT's RPC.
//!
//! ```
//! use rowcast_cosmos::{ChainState, NodeSource, Options};
//! use rowcast_engine::{Discard, Engine};
//!
//! let mut source = NodeSource::open("../../examples/sample-chain", Options::default())?;
//! let report = Engine::new().run(&mut source, &mut Discard)?;
//! let state = ChainState::from_checkpoint(&report.checkpoint.ok_or("nothing was read")?)?;
//! assert_eq!((state.height, state.verified), (1000, true));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[macro_use]
mod error;

mod address;
mod aliases;
mod archive;
mod balances;
mod block;
mod blocks;
mod chain;
mod comet;
mod context;
mod contracts;
mod coverage;
mod database;
mod definitions;
mod diff;
mod event;
mod exported;
mod follow;
mod follower;
mod genesis;
mod hash;
mod heights;
mod home;
mod iavl;
mod input;
mod launch;
mod layouts;
mod legacy_params;
mod locate;
mod messages;
mod modules;
mod options;
mod packing;
#[cfg(all(unix, feature = "grpc"))]
mod plugin;
mod records;
mod redecode;
mod remedy;
mod scratch;
mod snapshot;
mod source;
mod stored_contracts;
mod stream;
mod suggest;
mod survey;
mod wrong_file;

pub use aliases::Aliases;
pub use archive::{Archive, Needs, Probed, Unpacked};
pub use balances::{BALANCES_TABLE, BalanceSnapshot, BalanceTrees, Balances};
pub use blocks::{
    BACKFILL_STREAM, BLOCKS_STREAM, BlockPart, BlockState, NodeBlocks, RedecodeBlocks, Segment,
};
pub use chain::{CHAIN_STREAM, ChainState};
pub use comet::RpcOptions;
pub use contracts::parse_layouts;
pub use coverage::{Coverage, HeightSet};
pub use definitions::Definitions;
pub use diff::{Diff, Difference, StoreDifference};
use error::Result;
pub use error::{Error, ErrorKind};
pub use hash::AppHash;
pub use options::Options;
#[cfg(all(unix, feature = "grpc"))]
pub use plugin::Plugin;
pub use records::{BLOCK_TABLES, BLOCK_VIEWS};
pub use redecode::{Redecode, Redecoded};
pub use remedy::Remedy;
use remedy::{Warning, Warnings};
pub use scratch::Scratch;
pub use source::{Extent, NodeSource};
pub use suggest::Suggester;
