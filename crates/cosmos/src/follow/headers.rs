//! Gives `blocks` the time, hash and proposer that the node's block store has.
//!
//! The state does not need them, so a block store that cannot be read costs only a warning.

use std::path::{Path, PathBuf};

use rowcast_engine::{Block, Condition, Select};
use rowcast_table::Value;

use crate::block::BlockInfo;
use crate::comet::{self, Headers};
use crate::follower::{Follower, Run};
use crate::records::{block_key, blocks_table};
use crate::{ChainState, Error, Result, Warnings};

#[derive(Default)]
pub(crate) struct HeaderSource {
    /// The folder that has the block store, until that is opened.
    folder: Option<PathBuf>,
    store: Option<Headers>,
    /// The store's lowest whole block.
    base: u64,
    /// A damaged file fails thousands of headers, and the first says enough.
    has_warned: bool,
}

impl HeaderSource {
    pub(crate) fn beside(state: &Path) -> HeaderSource {
        HeaderSource { folder: comet::data_folder(state), ..HeaderSource::default() }
    }

    fn warn(&mut self, warnings: &mut Warnings, error: &Error) {
        if !std::mem::replace(&mut self.has_warned, true) {
            let warning = format!("some blocks get no time or hash from the block store: {error}");
            warnings.push(warning.into());
        }
    }

    /// Called after the state's own refresh, so that the store has every block that has run.
    pub(super) fn refresh(&mut self, warnings: &mut Warnings) {
        if let Some(folder) = self.folder.take() {
            self.store = Headers::open(&folder).inspect_err(|it| self.warn(warnings, it)).ok();
        }
        match self.store.as_mut().map(Headers::refresh) {
            Some(Ok(heights)) => self.base = heights.map_or(0, |(base, _)| base),
            Some(Err(error)) => self.warn(warnings, &error),
            None => {}
        }
    }

    /// Adds what the header says to a `block` of `chain`.
    pub(super) fn complete(
        &mut self,
        block: &mut BlockInfo,
        chain: &ChainState,
        warnings: &mut Warnings,
    ) {
        let Some(store) = self.store.as_mut().filter(|_| block.hash.is_none()) else { return };
        match store.get(block.height) {
            Ok(Some(header)) if is_of(store, &header, chain) => {
                block.time = header.time;
                block.hash = header.hash;
                block.proposer = header.proposer;
            }
            Ok(Some(_)) => {
                let error = failure!(Conflict, "{} is another chain's", store.path().display());
                self.warn(warnings, &error);
                self.store = None;
            }
            Ok(None) => {}
            Err(error) => self.warn(warnings, &error),
        }
    }

    /// Completes the rows that were written while the block store was not read.
    pub(super) fn complete_earlier(
        &mut self,
        follower: &mut Follower,
        run: &mut Run,
    ) -> Result<()> {
        let Some(store) = &mut self.store else { return Ok(()) };
        let lowest = store.lowest_header(self.base);
        let table = blocks_table()?;
        let lacks_hash = Condition::IsNull(table.column("hash")?);
        let is_kept = Condition::After(block_key(lowest.saturating_sub(1)));
        let select = Select::new(table, Vec::new()).and(lacks_hash).and(is_kept);
        let Run { options, warnings, feed } = run;
        feed.pages(&select, |feed, rows| {
            for row in rows {
                let [Value::Int(height)] = row[..] else { continue };
                let mut block = BlockInfo::at(height.cast_unsigned());
                self.complete(&mut block, &follower.state, warnings);
                if block.hash.is_some() {
                    follower.commit_with(
                        Block::new(),
                        &block,
                        &mut Run { options, warnings, feed },
                    )?;
                }
            }
            Ok(())
        })
    }
}

/// Whether the `store` that has this `header` is that of `chain`. The header after the state's has
/// that state's hash. Without it, only the chain's id tells.
fn is_of(store: &mut Headers, header: &BlockInfo, chain: &ChainState) -> bool {
    let next = chain.height.saturating_add(1);
    let ours = chain.app_hash.filter(|_| chain.has_certain_hash());
    let theirs = if header.height == next {
        header.previous_app_hash
    } else {
        ours.and_then(|_| store.get(next).ok()??.previous_app_hash)
    };
    match (theirs, ours) {
        (Some(theirs), Some(ours)) => theirs == ours,
        _ => chain.chain_id.is_none() || chain.chain_id == header.chain_id,
    }
}
