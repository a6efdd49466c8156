//! The state of an unmodified Cosmos SDK node, rehashed up to the app hash and decoded to tables.
//!
//! [`NodeSource`] finds a node's `application.db`, a state-sync snapshot or a stream of blocks under
//! a path, and is a [`Source`](rowcast_engine::Source) for the engine. [`ChainState`] says what a run, or an
//! earlier one, established.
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

mod address;
mod chain;
mod context;
mod contracts;
mod database;
mod definitions;
mod diff;
mod error;
mod follow;
mod genesis;
mod hash;
mod iavl;
mod legacy_params;
mod locate;
mod modules;
#[cfg(unix)]
mod plugin;
mod redecode;
mod snapshot;
mod source;
mod state;
mod stream;
mod suggest;
mod wrong_file;

pub use chain::{CHAIN_STREAM, ChainState};
pub use definitions::Definitions;
pub use diff::{Diff, Difference, StoreDifference};
pub use error::{Error, ErrorKind, Remedy};
pub use hash::AppHash;
#[cfg(unix)]
pub use plugin::{Level, Plugin};
pub use redecode::{Redecode, Redecoded};
pub use source::{Extent, NodeSource, Options};
pub use suggest::Suggester;
