//! `blockstore.db`: each block's header, and the parts that the whole block is cut into.

use std::path::Path;

use bytes::Bytes;

use super::database::Database;
use super::keys::{KeyLayout, STORE_STATE};
use super::proof;
use super::stored::{Block, BlockMeta, BlockStoreState, Part};
use crate::block::BlockInfo;
use crate::messages::{self, BlockId};
use crate::{Error, Result};

pub(crate) const BLOCKS_FOLDER: &str = "blockstore.db";

/// CometBFT deletes so many blocks in one write.
const PRUNING_BATCH: u64 = 1000;

/// A header that has the hash which is stored beside it.
pub(super) struct Meta {
    pub(super) info: BlockInfo,
    pub(super) header: Bytes,
    id: BlockId,
}

impl Meta {
    pub(super) fn has_id(&self, id: &BlockId) -> bool {
        let parts = |id: &BlockId| id.parts.clone().map(|parts| (parts.total, parts.hash));
        self.id.hash == id.hash && parts(&self.id) == parts(id)
    }
}

/// A block store. Tables that follow only the state take its headers.
pub(crate) struct Headers(Database);

impl Headers {
    pub(crate) fn open(data: &Path) -> Result<Headers> {
        let mut headers = Headers(Database::open(&data.join(BLOCKS_FOLDER))?);
        // It refuses the stores of other software.
        headers.refresh()?;
        Ok(headers)
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(super) fn is_outdated(&self) -> bool {
        self.0.is_outdated()
    }

    /// The lowest and the highest block that it has, whether or not that has run.
    pub(crate) fn refresh(&mut self) -> Result<Option<(u64, u64)>> {
        self.0.refresh()?;
        let Some(BlockStoreState { base, height }) = self.0.record(STORE_STATE)? else {
            if self.0.keys == KeyLayout::Text && self.0.has_ordered_headers()? {
                let place = self.path().display();
                return Err(failure!(
                    Unsupported,
                    "{place} has the keys of Tendermint 0.35 and Sei, which rowcast does not read"
                ));
            }
            return Ok(None);
        };
        let (Ok(base), Ok(height)) = (u64::try_from(base), u64::try_from(height)) else {
            return Err(Error::damaged(self.path().display(), "its height is negative"));
        };
        let mut base = base.max(1);
        // Between two batches of a prune, the base is the last block that was deleted.
        if base >= PRUNING_BATCH && matches!(self.part(base, 0), Ok(None)) {
            base += 1;
        }
        Ok((base <= height).then_some((base, height)))
    }

    /// The lowest header, which may be below the `base`: from 0.38 on, pruning leaves the headers that
    /// evidence can still name.
    pub(crate) fn lowest_header(&mut self, base: u64) -> u64 {
        let (mut lacking, mut kept) = (0, base);
        while lacking + 1 < kept {
            let middle = lacking.midpoint(kept);
            match self.0.get(middle, &self.0.keys.meta(middle)) {
                Ok(None) => lacking = middle,
                _ => kept = middle,
            }
        }
        kept
    }

    /// What the header of block `height` says, if the store has it.
    pub(crate) fn get(&mut self, height: u64) -> Result<Option<BlockInfo>> {
        Ok(self.meta(height)?.map(|meta| meta.info))
    }

    fn unproven_meta(&mut self, height: u64) -> Result<Option<(BlockId, Bytes)>> {
        let Some(meta) = self.0.get(height, &self.0.keys.meta(height))? else { return Ok(None) };
        let BlockMeta { block_id, header } = messages::read(&meta);
        Ok(Some((messages::read(&block_id), header)))
    }

    pub(super) fn meta(&mut self, height: u64) -> Result<Option<Meta>> {
        let Some((id, header)) = self.unproven_meta(height)? else { return Ok(None) };
        match proof::prove_header(height, &header, &id.hash) {
            Ok(info) => Ok(Some(Meta { info, header, id })),
            Err(_) if self.hashes_headers_otherwise(height) => {
                Err(self.of_a_fork(height, "header"))
            }
            Err(problem) => Err(self.0.damaged(height, problem)),
        }
    }

    /// Whether this header and one next to it both lack their hash, although the parts prove them.
    /// Damage to a single record cannot do that.
    fn hashes_headers_otherwise(&mut self, height: u64) -> bool {
        let mut is_odd = |height| {
            let Ok(Some((id, header))) = self.unproven_meta(height) else { return false };
            proof::header_hash(&header).is_none_or(|hash| hash[..] != id.hash)
                && self.block(height, &id).is_ok_and(|block| block.header == header)
        };
        is_odd(height) && (is_odd(height + 1) || is_odd(height.saturating_sub(1)))
    }

    /// The error for a sound block that has another kind of hash for `what`.
    pub(super) fn of_a_fork(&self, height: u64, what: &str) -> Error {
        failure!(
            Unsupported,
            "block {height} of {} is intact, but is from a fork of CometBFT that hashes its {what} \
             in a way that rowcast cannot check",
            self.path().display()
        )
    }

    fn part(&mut self, height: u64, index: u32) -> Result<Option<Bytes>> {
        let part = self.0.get(height, &self.0.keys.part(height, index))?;
        Ok(part.map(|part| messages::read::<Part>(&part).bytes))
    }

    /// The block whose parts have the hash that `id` gives.
    pub(super) fn block(&mut self, height: u64, id: &BlockId) -> Result<Block> {
        let expected = id.parts.clone().unwrap_or_default();
        // The total is not trusted: it reserves nothing, and the first missing part ends the loop.
        let mut parts = Vec::new();
        for index in 0..expected.total {
            parts.push(self.part(height, index)?.ok_or_else(|| self.lacks(height))?);
        }
        if proof::root(&parts)[..] != expected.hash {
            return Err(self.0.damaged(height, "its parts do not match their hash"));
        }
        Ok(messages::read(&if parts.len() == 1 { parts.remove(0) } else { parts.concat().into() }))
    }

    /// The error for a block that was among the store's heights, and is not there.
    pub(super) fn lacks(&mut self, height: u64) -> Error {
        let (heights, place) = (self.refresh(), self.path().display());
        match heights {
            Ok(Some((base, _))) if height < base => {
                failure!(PrunedDuringRead, "{place} pruned block {height} while it was being read")
            }
            Ok(_) => self.0.damaged(height, "it is missing"),
            Err(error) => error,
        }
    }
}
