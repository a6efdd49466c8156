//! That a stream is of the chain which the tables hold.

use rowcast_engine::{Block, Condition, Feed, Select};
use rowcast_table::wire::bytes_field;
use rowcast_table::{Change, Key, TableUpdate, Value};

use super::Follower;
use crate::modules::blocks_table;
use crate::stream::{Stream, Streamed, number};
use crate::{ChainState, Error, ErrorKind};

/// Each app hash covers all before it, so the last few stand for the rest.
const CHECKED_AT_START: usize = 100;
const HISTORICAL_INFO: (&str, u8) = ("staking", 0x50);

/// Compares blocks that the tables have already with what they recorded of them. With `consumes`,
/// all of them, as they are about to be deleted.
pub(super) fn check(
    stream: &mut Stream,
    held: &ChainState,
    is_first: bool,
    consumes: bool,
    feed: &mut Feed,
) -> Result<(), Error> {
    let count = match (consumes, is_first) {
        (true, _) => usize::MAX,
        (false, true) => CHECKED_AT_START,
        (false, false) => 1,
    };
    let heights: Vec<u64> =
        stream.heights().range(..=held.height).rev().take(count).copied().collect();
    let table = blocks_table().map_err(Error::settings)?;
    let columns = ["app_hash", "hash"].iter().filter_map(|name| table.column(name).ok()).collect();
    let select = Select::new(table, columns);
    for heights in heights.chunks(1000) {
        let key = |height: &u64| Key(vec![height.cast_signed().into()]);
        let mut rows = feed.select(select.clone().among(heights.iter().map(key)))?;
        if let Some(hash) = held.app_hash.filter(|_| heights[0] == held.height) {
            rows.push(vec![
                held.height.cast_signed().into(),
                hash.to_string().as_str().into(),
                Value::Null,
            ]);
        }
        for row in rows {
            let Value::Int(height) = row[0] else { continue };
            // The tables need nothing of it, so it does not matter if it is damaged.
            let Some(block) = stream.block(height.cast_unsigned()).ok().flatten() else { continue };
            let stated = [
                ("app hash", block.info.app_hash.map(|hash| hash.to_string())),
                ("hash", block.info.hash.map(hex::encode)),
            ];
            for ((what, stated), recorded) in stated.into_iter().zip(&row[1..]) {
                if let (Some(stated), Value::Text(recorded)) = (stated, recorded)
                    && stated != recorded.as_str()
                {
                    let (folder, recorded) = (stream.folder().display(), recorded.as_str());
                    return Err(conflict(
                        held,
                        format!(
                            "block {height} has {what} {stated} in {folder}, and {recorded} in the database"
                        ),
                    ));
                }
            }
        }
    }
    Ok(())
}

/// Deletes a spool's blocks up to the `committed` height. Of those that came from a database or a
/// whole state instead, the transactions are indexed first.
pub(super) fn consume(
    stream: &mut Stream,
    committed: u64,
    follower: &Follower,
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
            let Some(streamed) = stream
                .block(*height)
                .ok()
                .flatten()
                .filter(|block| block.info.transactions.is_some())
            else {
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

/// Checks that `block` comes after `held`. Where the stream has no header, staking's copy serves.
pub(super) fn check_link(held: &ChainState, block: &mut Streamed) -> Result<(), Error> {
    let Streamed { info, writes } = block;
    let kept = writes.iter().filter(|write| (&*write.store, write.key[0]) == HISTORICAL_INFO);
    let mut headers = kept.filter_map(|write| bytes_field(write.value.as_ref()?, 1));
    if let Some(header) = headers.find(|header| number(header, 3) == info.height) {
        info.read_header(header);
    }
    let height = info.height;
    match (
        info.previous_app_hash.zip(held.app_hash),
        info.chain_id.as_ref().zip(held.chain_id.as_ref()),
    ) {
        (Some((theirs, ours)), _) if theirs != ours => Err(conflict(
            held,
            format!(
                "the stream's block {height} builds on app hash {theirs}, and the database has {ours}"
            ),
        )),
        (None, Some((theirs, ours))) if theirs != ours => {
            Err(held.another_chain(Some(theirs), None))
        }
        _ => Ok(()),
    }
}

fn conflict(held: &ChainState, finding: String) -> Error {
    let hint = if held.has_certain_hash() {
        ""
    } else {
        ". If it came from a snapshot, that may need --memory-store"
    };
    let message = format!(
        "{finding}. The stream is another chain's, or its node was rolled back and went another way; give another --db{hint}"
    );
    Error::new(ErrorKind::Conflict, message)
}
