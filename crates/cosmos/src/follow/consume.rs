//! Empties the plugin's spool.

use rowcast_engine::Block;

use crate::follower::{Follower, Run};
use crate::stream::Stream;
use crate::{ErrorKind, Result};

/// Deletes a spool's blocks up to the `committed` height. If one came from a database or a whole
/// state instead, its transactions are indexed first.
pub(super) fn consume(
    stream: &mut Stream,
    committed: u64,
    follower: &mut Follower,
    run: &mut Run,
) -> Result<()> {
    let heights: Vec<u64> = stream.heights.range(..=committed).copied().collect();
    for heights in heights.chunks(1000) {
        for &height in heights {
            // A block store may have given the block too, but without its results.
            if follower.state.details.streamed.blocks.contains(height) {
                continue;
            }
            match stream.block(height) {
                Ok(Some(block)) if block.transactions.is_some() => {
                    follower.commit_with(Block::new(), &block, run)?;
                }
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::Damaged => {
                    let message =
                        format!("block {height} has no transactions in the tables: {error}");
                    run.warnings.push(message.into());
                }
                Err(error) => return Err(error),
            }
        }
        run.feed.flush()?;
        heights.iter().try_for_each(|height| stream.consume(*height))?;
    }
    Ok(())
}
