//! A part's share of a chain's blocks, and how it describes that to the others.

use std::ops::RangeInclusive;

use rowcast_cosmos::{BlockPart, BlockState, HeightSet};
use rowcast_lake::{Attempt, Blocks, Heights, Segment};

use crate::Error;
use crate::runner::Runner;

pub(super) fn bounds(heights: RangeInclusive<u64>) -> [u64; 2] {
    heights.into_inner().into()
}

/// Adds the part's blocks to the scratch database, after its state.
pub(super) fn read(part: &mut BlockPart, runner: &mut Runner<'_>) -> Result<(), Error> {
    if !part.heights().is_empty() {
        runner.begin(&format!("Reading the blocks of {}", part.place()));
        runner.read_blocks(part)?;
    }
    part.take_warnings().into_iter().for_each(|warning| runner.warn(warning.widen()));
    Ok(())
}

/// Records what the scratch database has `stored`. Without a `part`, the blocks came with a stream.
pub(super) fn record(stored: BlockState, part: Option<&BlockPart>, attempt: &mut Attempt<'_>) {
    let BlockState { chain_id, coverage, .. } = stored;
    let list = |set: &HeightSet| -> Heights { set.ranges().map(bounds).collect() };
    let mut blocks = Blocks::default();
    blocks.chain_id = chain_id;
    blocks.heights = list(&coverage.blocks);
    blocks.ledger = list(&coverage.ledger);
    blocks.without_results = list(&coverage.without_results());
    blocks.without_coin_events = list(&coverage.without_coin_events());

    let segments = part.into_iter().flat_map(BlockPart::segments).map(|segment| Segment {
        heights: bounds(segment.heights.clone()),
        parent_hash: segment.parent_hash.clone(),
        hash: segment.hash.clone(),
    });
    attempt.describe_blocks(blocks, segments.collect());
}
