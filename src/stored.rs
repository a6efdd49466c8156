//! What several commands ask of an indexed database.

use std::io;

use rowcast_cosmos::{BLOCK_TABLES, BlockState, CHAIN_STREAM, ChainState};
use rowcast_sql::{Answer, Cell, Output, Reader};

use crate::Error;

pub(crate) fn chain(reader: &mut Reader) -> Result<Option<ChainState>, Error> {
    let stream = reader.streams()?.remove(CHAIN_STREAM);
    Ok(stream.map(|stream| ChainState::from_checkpoint(&stream.checkpoint)).transpose()?)
}

/// The blocks whose transactions the database has, without those that were pruned.
///
/// # Errors
/// If the database cannot be read, or a newer rowcast wrote it.
pub fn stored_blocks(reader: &mut Reader) -> Result<Option<BlockState>, Error> {
    let streams = reader.streams()?.into_iter().map(|(name, state)| (name, state.checkpoint));
    let Some(mut blocks) = BlockState::from_checkpoints(&streams.collect())? else {
        return Ok(None);
    };
    let kept = reader.pruned_before(BLOCK_TABLES)?;
    blocks.coverage = blocks.coverage.since(kept);
    // No cursor has the blocks that were streamed before there was a ledger.
    let mut lowest = Answer::default();
    if reader.query("select min(height) from transactions", &mut lowest).is_ok()
        && let Some(Cell::Integer(lowest)) = lowest.rows.concat().first()
        && let Some(last) = blocks
            .coverage
            .blocks
            .first()
            .map(|first| first.saturating_sub(1))
            .or(blocks.state_height)
    {
        blocks.older = (kept.max(lowest.cast_unsigned())..=last).into();
    }
    Ok(Some(blocks))
}

pub(crate) fn has_histories(reader: &mut Reader) -> Result<bool, Error> {
    Ok(reader.tables()?.iter().any(|table| table.name() == "temporal_histories"))
}

/// Passes each row of an answer to a function, so that the answer need not fit in memory.
pub(crate) struct EachRow<F: FnMut(Vec<Cell>)>(pub(crate) F);

impl<F: FnMut(Vec<Cell>)> Output for EachRow<F> {
    fn columns(&mut self, _: Vec<String>) -> io::Result<()> {
        Ok(())
    }

    fn row(&mut self, cells: Vec<Cell>) -> io::Result<()> {
        self.0(cells);
        Ok(())
    }
}
