//! Empties the plugin's spool.

use rowcast_engine::{Block, Condition, Select};

use crate::follower::{Follower, Run};
use crate::records::{block_key, blocks_table};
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
    let table = blocks_table()?;
    let was_streamed = Condition::IsSet(table.column("tx_count")?);
    let select = Select::new(table, Vec::new()).and(was_streamed);
    let heights: Vec<u64> = stream.heights.range(..=committed).copied().collect();
    for heights in heights.chunks(1000) {
        let select = select.clone().among(heights.iter().copied().map(block_key));
        let indexed = run.feed.select(select.clone())?;
        for height in heights.iter().filter(|height| !indexed.contains(&block_key(**height).0)) {
            match stream.block(*height) {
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
        // This waits until they are committed.
        run.feed.select(select)?;
        heights.iter().try_for_each(|height| stream.consume(*height))?;
    }
    Ok(())
}
