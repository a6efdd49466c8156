//! What a sink remembers of a chain's blocks.

use std::collections::BTreeMap;

use rowcast_engine::Checkpoint;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::coverage::{Coverage, HeightSet};
use crate::{CHAIN_STREAM, ChainState, Error, Result};

/// The stream that reads a chain's blocks up to its tip.
pub const BLOCKS_STREAM: &str = "chain/blocks";
/// The stream that reads blocks below the highest that the tables have.
pub const BACKFILL_STREAM: &str = "chain/backfill";

const CURSOR_FORMAT: u32 = 1;

/// The cursor of either stream.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Cursor {
    format: u32,
    pub(super) chain_id: Option<String>,
    pub(super) source: String,
    /// The prefixes that the blocks have shown, for a chain whose state is not indexed.
    pub(super) context: Context,
    /// What this stream has read.
    pub(super) coverage: Coverage,
    /// Whether a user has asked for the blocks, and so has chosen where they begin.
    pub(super) was_asked: bool,
    pub(super) has_indexes: bool,
    /// A hash of all that decided how the messages were decoded.
    pub(super) settings_hash: Option<String>,
}

impl Cursor {
    pub(super) fn empty() -> Cursor {
        Cursor { format: CURSOR_FORMAT, ..Cursor::default() }
    }

    fn from_checkpoint(checkpoint: &Checkpoint) -> Result<Cursor> {
        match serde_json::from_slice::<Cursor>(&checkpoint.cursor) {
            Ok(cursor) if cursor.format == CURSOR_FORMAT => Ok(cursor),
            _ => Err(failure!(
                Conflict,
                "the database's blocks were indexed by a newer rowcast; upgrade this one"
            )),
        }
    }

    pub(super) fn to_checkpoint(&self, height: Option<u64>) -> Result<Checkpoint> {
        Ok(Checkpoint::new(height, serde_json::to_vec(self).map_err(Error::settings)?))
    }
}

/// The cursors of a chain's three streams.
pub(super) struct Stored {
    pub(super) chain: Option<ChainState>,
    pub(super) tip: Option<Cursor>,
    pub(super) backfill: Option<Cursor>,
}

impl Stored {
    pub(super) fn new(checkpoints: &BTreeMap<String, Checkpoint>) -> Result<Stored> {
        let cursor = |stream| checkpoints.get(stream).map(Cursor::from_checkpoint).transpose();
        Ok(Stored {
            chain: checkpoints.get(CHAIN_STREAM).map(ChainState::from_checkpoint).transpose()?,
            tip: cursor(BLOCKS_STREAM)?,
            backfill: cursor(BACKFILL_STREAM)?,
        })
    }

    pub(super) fn cursors(&self) -> impl Iterator<Item = &Cursor> {
        self.tip.iter().chain(&self.backfill)
    }

    /// What any of them has read. Streamed blocks come with the state.
    pub(super) fn coverage(&self) -> Coverage {
        let streamed = self.chain.as_ref().map(|chain| chain.details.streamed.clone());
        let mut coverage = streamed.unwrap_or_default();
        self.cursors().for_each(|cursor| coverage.merge(&cursor.coverage));
        coverage
    }

    /// The id in the headers that were read.
    pub(super) fn chain_id(&self) -> Option<String> {
        self.cursors().find_map(|cursor| cursor.chain_id.clone())
    }

    /// The chain's prefixes, and nothing else. The state knows them best.
    pub(super) fn prefixes(&self) -> Context {
        let of_state = self.chain.iter().map(|chain| &chain.details.context);
        let mut prefixes = Context::default();
        for known in of_state.chain(self.cursors().map(|cursor| &cursor.context)) {
            prefixes.absorb_prefixes(known);
        }
        prefixes
    }
}

/// The blocks that a sink's tables hold.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BlockState {
    /// The chain's id, if any source gave one.
    pub chain_id: Option<String>,
    /// The block store or RPC that was read last. `None` if all blocks were streamed.
    pub source: Option<String>,
    /// Which blocks were read. Pruning the tables does not change it.
    pub coverage: Coverage,
    /// The heights below those that have rows from a rowcast without a ledger. Only the tables show them.
    pub older: HeightSet,
    /// The height of the state, if the tables have one.
    pub state_height: Option<u64>,
}

impl BlockState {
    /// Reads the checkpoints of a sink's streams, by their names. `None` if it has no transactions.
    ///
    /// # Errors
    /// If a newer rowcast wrote them.
    pub fn from_checkpoints(checkpoints: &BTreeMap<String, Checkpoint>) -> Result<Option<Self>> {
        let stored = Stored::new(checkpoints)?;
        let source = stored.cursors().next().map(|cursor| cursor.source.clone());
        let is_streamed = stored.chain.as_ref().is_some_and(|it| it.details.has_transactions);
        if source.is_none() && !is_streamed {
            return Ok(None);
        }
        let chain_id = stored.chain_id().or_else(|| stored.chain.as_ref()?.chain_id.clone());
        let state_height = stored.chain.as_ref().map(|chain| chain.height);
        Ok(Some(BlockState {
            chain_id,
            source,
            coverage: stored.coverage(),
            older: HeightSet::default(),
            state_height,
        }))
    }
}
