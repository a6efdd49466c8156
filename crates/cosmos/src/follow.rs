//! One block of a node's database, as the difference between two heights.

use std::collections::BTreeSet;
use std::sync::Arc;

use rowcast_engine::{Block, Feed};
use rowcast_table::TableDecoder;

use crate::contracts::{self, Contracts};
use crate::database::{CommitInfo, Database, Write};
use crate::iavl::WalkError;
use crate::modules::Modules;
use crate::{ChainState, Error};

/// A block that changes more is read as a whole state, which takes no memory for its size.
const MAX_BLOCK_BYTES: usize = 64 << 20;
/// Of module versions, in the `upgrade` store.
const VERSIONS_PREFIX: u8 = 0x02;

pub(crate) struct Follower {
    pub(crate) state: ChainState,
    pub(crate) decoder: Arc<dyn TableDecoder>,
    modules: Modules,
    contracts: Contracts,
}

pub(crate) enum Advance {
    Done,
    /// The block is an upgrade, or very large. Nothing was fed.
    NeedsState,
    /// The node no longer has it, or the one before.
    Pruned,
}

impl Follower {
    pub(crate) fn new(
        state: ChainState,
        modules: Modules,
        contracts: Contracts,
    ) -> Result<Follower, Error> {
        Ok(Follower { decoder: modules.decoder(&contracts)?, state, modules, contracts })
    }

    /// Feeds the next block. Unless that is done, the follower is of no further use.
    pub(crate) fn advance(
        &mut self,
        database: &mut Database,
        feed: &mut Feed,
    ) -> Result<Advance, Error> {
        let heights = database
            .commit_info(self.state.height)?
            .zip(database.commit_info(self.state.height + 1)?);
        let Some((from, to)) = heights else { return Ok(Advance::Pruned) };
        if from.app_hash() != self.state.app_hash {
            return Err(self.state.another_chain(None, Some(from.app_hash())));
        }
        let block = match self.block(database, &from, &to) {
            Ok(Some(block)) => block,
            Ok(None) => return Ok(Advance::NeedsState),
            Err(WalkError::Pruned | WalkError::Incomplete(_)) => return Ok(Advance::Pruned),
            Err(WalkError::Other(error)) => return Err(error),
        };
        (self.state.height, self.state.app_hash, self.state.verified) =
            (self.state.height + 1, to.app_hash(), true);
        feed.block(&self.decoder, block, self.state.to_checkpoint()?)?;
        Ok(Advance::Done)
    }

    fn block(
        &mut self,
        database: &mut Database,
        from: &CommitInfo,
        to: &CommitInfo,
    ) -> Result<Option<Block>, WalkError> {
        let mut is_upgrade = !from.trees.keys().eq(to.trees.keys());
        database.diff(from, to, "upgrade", |key, _| {
            is_upgrade |= key.first() == Some(&VERSIONS_PREFIX);
            !is_upgrade
        })?;
        if is_upgrade {
            return Ok(None);
        }

        let (mut block, mut bytes, mut of_contracts) = (Block::new(), 0, Vec::<Write>::new());
        let mut add = |store: &str, key: &[u8], value: Option<&[u8]>| {
            match value {
                Some(value) => block.set(store, key, value),
                None => block.delete(store, key),
            }
            bytes += key.len() + value.map_or(0, <[u8]>::len);
            bytes <= MAX_BLOCK_BYTES
        };
        for store in &self.state.private.stores_read {
            database.diff(from, to, store, |key, value| {
                of_contracts.extend(
                    (store == contracts::STORE).then(|| (key.to_vec(), value.map(<[u8]>::to_vec))),
                );
                add(store, key, value)
            })?;
        }
        // A contract that is new or migrated may have other layouts, for the keys that it did not touch too.
        let changed: BTreeSet<&[u8]> = of_contracts
            .iter()
            .filter_map(|(key, value)| self.contracts.observe(key, value.as_deref()))
            .collect();
        for prefix in changed.iter().map(|address| [&[contracts::STATE_PREFIX], *address].concat())
        {
            database.range(to, contracts::STORE, &prefix, &prefix, |key, value| {
                add(contracts::STORE, key, Some(value))
            })?;
        }
        if !changed.is_empty() {
            self.decoder = self.modules.decoder(&self.contracts)?;
            changed.into_iter().for_each(|address| {
                self.modules.clear_contract(self.decoder.schema(), address, &mut block)
            });
        }
        Ok((bytes <= MAX_BLOCK_BYTES).then_some(block))
    }
}
