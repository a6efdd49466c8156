//! The three kinds of input that a chain has. One source may be of several kinds.

use std::path::Path;

use rowcast_engine::Shutdown;
use rowcast_table::Timestamp;

use crate::block::{BlockInfo, Write};
use crate::context::Context;
use crate::contracts::Entries;
use crate::coverage::HeightSet;
use crate::exported::Export;
use crate::launch::Genesis;
use crate::survey::Survey;
use crate::{AppHash, Error, Options, Remedy, Result, Warnings};

pub(crate) trait Input: Send {
    fn path(&self) -> &Path;

    /// How messages and checkpoints name it.
    fn place(&self) -> String {
        self.path().display().to_string()
    }
}

/// Gives the whole state at a height.
pub(crate) trait StateSource: Input {
    /// Looks the state over without reading all of it, where that is possible.
    fn outline(&mut self, options: &Options, warnings: &mut Warnings) -> Result<Outline>;

    /// Visits the options' part of the outline's entries, and hashes the state on the way.
    fn read(&mut self, outline: &Outline, options: &Options, visit: Visit) -> Result<Proof>;

    /// Like `read`, which fails for a source that cannot be hashed.
    fn read_with_any_proof(
        &mut self,
        outline: &Outline,
        options: &Options,
        _warnings: &mut Warnings,
        visit: Visit,
    ) -> Result<Option<Proof>> {
        self.read(outline, options, visit).map(Some)
    }

    /// If it is a genesis export, what the last outline showed. No entry of one shows its context.
    fn export(&self) -> Option<(Export, Context)> {
        None
    }

    /// The app hash that the node recorded for `height`, if that is at hand.
    fn recorded_hash(&mut self, height: u64) -> Result<Option<AppHash>>;

    /// The node's genesis file, if that is at hand.
    fn genesis(&self) -> Option<Genesis>;
}

/// Gives one block's writes.
pub(crate) trait ChangeSource: Input {
    /// The writes of block `height`, at least to the stores that `only` selects.
    fn changes(&mut self, height: u64, only: &[String]) -> Result<Changes>;

    /// All entries of a contract after block `height`. Without them, the tables' copy is used.
    fn contract_entries(&mut self, _height: u64, _address: &[u8]) -> Result<Option<Entries>> {
        Ok(None)
    }
}

/// Gives any block of those that a node keeps, proven against the chain's hashes. A stream's blocks
/// come in order and with their writes, so they are read with the state.
pub(crate) trait BlockSource: Send {
    /// How messages and checkpoints name it. It holds no secret.
    fn place(&self) -> String;

    /// Takes in what the node has added and pruned.
    fn refresh(&mut self, shutdown: &Shutdown) -> Result<Span>;

    /// A block of the last span, with its transactions, and its results if the node has kept them.
    /// The blocks after it will be asked for next, up to `last`.
    fn block(&mut self, height: u64, last: u64, shutdown: &Shutdown) -> Result<BlockInfo>;

    /// Whether a refresh may show more. Asking is cheap.
    fn has_news(&mut self) -> bool {
        false
    }
}

/// What a [`BlockSource`] has.
#[derive(Default)]
pub(crate) struct Span {
    pub(crate) chain_id: Option<String>,
    /// The blocks that have run, and whose results the chain has a hash of.
    pub(crate) heights: HeightSet,
    /// Why its blocks lack something, if the user can mend that.
    pub(crate) caveat: Option<String>,
}

/// Receives a store's name, a key and its value.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(&str, &[u8], &[u8]) -> Result<()>;

pub(crate) struct Outline {
    pub(crate) height: u64,
    pub(crate) time: Option<Timestamp>,
    /// All stores that hold state, in order.
    pub(crate) stores: Vec<String>,
    /// The stores that are to be read.
    pub(crate) selected: Vec<String>,
    /// The number of entries in the selected stores.
    pub(crate) entries: u64,
    pub(crate) survey: Survey,
}

pub(crate) struct Proof {
    pub(crate) app_hash: AppHash,
    /// Whether the hash was compared with one that the node recorded or the user gave.
    pub(crate) verified: bool,
}

pub(crate) struct Changes {
    pub(crate) writes: Writes,
    /// What the node recorded for the block. A source that has it proves its writes against it.
    pub(crate) commit: Option<Commit>,
}

pub(crate) enum Writes {
    Listed(Vec<Write>),
    /// The block is an upgrade or is very large, and must be read as a whole state.
    NeedsState,
    Missing,
}

pub(crate) struct Commit {
    pub(crate) previous_app_hash: AppHash,
    pub(crate) app_hash: AppHash,
    pub(crate) time: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Availability {
    Ready,
    /// The source has not got that far.
    Pending,
    /// The source has gone past the block, and goes on with this height.
    MissingUntil(u64),
}

/// The error for a state that is not the one that the trusted hash commits to.
pub(crate) fn hash_mismatch(source: &dyn Input, height: u64, hashes: [AppHash; 2]) -> Error {
    let (place, [found, trusted]) = (source.place(), hashes);
    let message =
        format!("{place} has app hash {found} at height {height}, not the trusted {trusted}");
    failure!(HashMismatch, "{message}").with(Remedy::GiveAppHash(height.saturating_add(1)))
}
