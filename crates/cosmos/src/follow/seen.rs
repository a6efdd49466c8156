//! That a stream is of the chain which the tables hold.

use rowcast_engine::{Feed, Select};
use rowcast_proto::wire::bytes_field;
use rowcast_table::{Key, Value};

use crate::modules::blocks_table;
use crate::stream::{BlockInfo, Stream, Streamed, number};
use crate::{AppHash, ChainState, Error, ErrorKind};

/// Chains that have parted do not meet again, so the last few blocks stand for the rest.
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

/// Checks a streamed block against the hash that `place` has proven for its height.
pub(super) fn check_hash(streamed: &BlockInfo, proven: AppHash, place: &str) -> Result<(), Error> {
    streamed.app_hash.filter(|stated| *stated != proven).map_or(Ok(()), |stated| {
        let message = format!(
            "block {} has app hash {stated} in the stream, and {proven} in {place}",
            streamed.height
        );
        Err(Error::new(ErrorKind::Conflict, message))
    })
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
