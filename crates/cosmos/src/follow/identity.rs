//! Checks that a source is of the chain which the tables hold.

use rowcast_engine::Select;
use rowcast_table::Value;

use crate::block::BlockInfo;
use crate::follower::Run;
use crate::input::Input;
use crate::records::{block_key, blocks_table};
use crate::stream::Stream;
use crate::{AppHash, ChainState, Error, Remedy, Result};

/// Chains that have parted do not meet again, so the last few blocks stand for the rest.
const CHECKED_AT_START: usize = 100;

/// Compares the stream's blocks that the tables have already with what the tables recorded of them.
pub(super) fn check(
    stream: &mut Stream,
    stored: &ChainState,
    is_first_read: bool,
    run: &mut Run,
) -> Result<()> {
    let at_most = if is_first_read { CHECKED_AT_START } else { 1 };
    // All blocks of a spool are checked, as they are about to be deleted.
    let count = if run.options.consume_spool { usize::MAX } else { at_most };
    let heights = Vec::from_iter(stream.heights.range(..=stored.height).rev().take(count).copied());
    let table = blocks_table()?;
    let columns = vec![table.column("app_hash")?, table.column("hash")?];
    let select = Select::new(table, columns);
    for heights in heights.chunks(1000) {
        let mut rows =
            run.feed.select(select.clone().among(heights.iter().copied().map(block_key)))?;
        if let Some(hash) = stored.app_hash
            && heights[0] == stored.height
        {
            let hash = hash.to_string().as_str().into();
            rows.push(vec![stored.height.cast_signed().into(), hash, Value::Null]);
        }
        for row in rows {
            let Value::Int(height) = row[0] else { continue };
            // The tables need nothing of this block, so it does not matter if it is damaged.
            let Ok(Some(block)) = stream.block(height.cast_unsigned()) else { continue };
            let app_hash = block.app_hash.map(|hash| hash.to_string());
            let stated = [("app hash", app_hash), ("hash", block.hash.map(hex::encode))];
            for ((what, stated), recorded) in stated.into_iter().zip(&row[1..]) {
                if let (Some(stated), Value::Text(recorded)) = (stated, recorded)
                    && stated != recorded.as_str()
                {
                    let finding = format!(
                        "block {height} has {what} {stated} in {}, and {recorded} in the database",
                        stream.place()
                    );
                    return Err(conflict(stored, &finding));
                }
            }
        }
    }
    Ok(())
}

/// Checks that a streamed `block` comes after `stored`.
pub(super) fn check_link(stored: &ChainState, block: &BlockInfo) -> Result<()> {
    if let (Some(theirs), Some(ours)) = (block.previous_app_hash, stored.app_hash) {
        if theirs != ours {
            let finding = format!(
                "the stream's block {} builds on app hash {theirs}, and the database has {ours}",
                block.height
            );
            return Err(conflict(stored, &finding));
        }
    } else if let (Some(theirs), Some(ours)) = (&block.chain_id, &stored.chain_id)
        && theirs != ours
    {
        return Err(stored.another_chain(Some(theirs), None));
    }
    Ok(())
}

/// Checks a streamed block against the hash that `place` has proven for its height.
pub(super) fn check_hash(block: &BlockInfo, proven: AppHash, place: &str) -> Result<()> {
    match block.app_hash {
        Some(stated) if stated != proven => Err(failure!(
            Conflict,
            "block {} has app hash {stated} in the stream, and {proven} in {place}",
            block.height
        )),
        _ => Ok(()),
    }
}

/// Whether the tables may be the state that a node `recorded` for their height. If they are not, and
/// their own hash is certain, the node is another chain's.
pub(super) fn is_at(stored: &ChainState, recorded: AppHash) -> Result<bool> {
    let is_same = stored.app_hash.is_none_or(|hash| hash == recorded);
    if !is_same && stored.has_certain_hash() {
        return Err(stored.another_chain(None, Some(recorded)));
    }
    Ok(is_same)
}

fn conflict(stored: &ChainState, finding: &str) -> Error {
    let cause = "The stream is another chain's, or its node was rolled back and went another way";
    let error = failure!(Conflict, "{finding}. {cause}").with(Remedy::UseAnotherDatabase);
    if stored.has_certain_hash() { error } else { error.with(Remedy::NameMemoryStores) }
}
