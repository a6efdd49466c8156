//! Emptying the plugin's spool.

use rowcast_engine::{Block, Condition, Feed, Select};
use rowcast_table::{Change, Key, TableUpdate};

use super::Follower;
use crate::modules::blocks_table;
use crate::stream::Stream;
use crate::{Error, ErrorKind};

/// Deletes a spool's blocks up to the `committed` height. Of those that came from a database or a
/// whole state instead, the transactions are indexed first.
pub(super) fn consume(
    stream: &mut Stream,
    committed: u64,
    follower: &Follower,
    warnings: &mut Vec<String>,
    feed: &mut Feed,
) -> Result<(), Error> {
    let table = blocks_table().map_err(Error::settings)?;
    let was_streamed = Condition::IsSet(table.column("tx_count").map_err(Error::settings)?);
    let select = Select::new(table, Vec::new()).and(was_streamed);
    let heights: Vec<u64> = stream.heights().range(..=committed).copied().collect();
    for heights in heights.chunks(1000) {
        let select = select
            .clone()
            .among(heights.iter().map(|height| Key(vec![height.cast_signed().into()])));
        let indexed = feed.select(select.clone())?;
        for height in
            heights.iter().filter(|height| !indexed.contains(&vec![height.cast_signed().into()]))
        {
            let read = match stream.block(*height) {
                Err(error) if error.kind() == ErrorKind::Damaged => {
                    warnings
                        .push(format!("block {height} has no transactions in the tables: {error}"));
                    None
                }
                read => read?,
            };
            let Some(streamed) = read.filter(|block| block.info.transactions.is_some()) else {
                continue;
            };
            let mut block = Block::new();
            for (table, row) in follower.records(&streamed.info, Some(&streamed.writes)) {
                block.update(TableUpdate { table, change: Change::Replace(row) });
            }
            feed.block(&follower.decoder, block, follower.state.to_checkpoint()?)?;
        }
        // This waits until they are committed.
        feed.select(select)?;
        heights.iter().try_for_each(|height| stream.consume(*height))?;
    }
    Ok(())
}
