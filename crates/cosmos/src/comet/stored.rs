//! The messages in `blockstore.db` and `state.db`, with only the fields that are used.

use bytes::Bytes;
use prost::Message;

use super::proof::{self, Seal};
use crate::block::{self, Results};
use crate::messages::{self, ResponseFinalizeBlock};

#[derive(Message)]
pub(super) struct BlockStoreState {
    #[prost(int64, tag = "1")]
    pub(super) base: i64,
    #[prost(int64, tag = "2")]
    pub(super) height: i64,
}

#[derive(Message)]
pub(super) struct BlockMeta {
    #[prost(bytes = "bytes", tag = "1")]
    pub(super) block_id: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    pub(super) header: Bytes,
}

#[derive(Message)]
pub(super) struct Part {
    #[prost(bytes = "bytes", tag = "2")]
    pub(super) bytes: Bytes,
}

#[derive(Message)]
pub(super) struct Block {
    #[prost(bytes = "bytes", tag = "1")]
    pub(super) header: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub(super) data: Bytes,
}

#[derive(Message)]
pub(super) struct Data {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub(super) txs: Vec<Bytes>,
    /// Only on Celestia, whose data hash is the root of an erasure-coded square.
    #[prost(bytes = "bytes", tag = "6")]
    pub(super) square_hash: Bytes,
}

/// How Celestia keeps a transaction together with the blobs that it pays for.
#[derive(Message)]
struct BlobTx {
    #[prost(bytes = "bytes", tag = "1")]
    tx: Bytes,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    blobs: Vec<Bytes>,
    #[prost(bytes = "bytes", tag = "3")]
    type_id: Bytes,
}

/// A transaction of Celestia as its application gets it, and as the chain hashes it.
pub(super) fn without_blobs(transaction: Bytes) -> Bytes {
    let BlobTx { tx, blobs, type_id } = messages::read(&transaction);
    if type_id == "BLOB" && !blobs.is_empty() { tx } else { transaction }
}

#[derive(Message)]
pub(super) struct State {
    #[prost(bytes = "bytes", tag = "2")]
    pub(super) chain_id: Bytes,
    #[prost(uint64, tag = "3")]
    pub(super) last_block_height: u64,
    #[prost(bytes = "bytes", tag = "4")]
    pub(super) last_block_id: Bytes,
    #[prost(bytes = "bytes", tag = "12")]
    pub(super) last_results_hash: Bytes,
    #[prost(bytes = "bytes", tag = "13")]
    pub(super) app_hash: Bytes,
}

impl State {
    /// What it says of its last block.
    pub(super) fn seal(&self) -> Seal {
        Seal {
            block_id: messages::read(&self.last_block_id),
            results_hash: self.last_results_hash.clone(),
            app_hash: self.app_hash.clone(),
        }
    }
}

/// A block's results before CometBFT 0.38. A node keeps them so after it is upgraded.
#[derive(Message)]
struct LegacyResults {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    deliver_txs: Vec<Bytes>,
    #[prost(bytes = "bytes", tag = "2")]
    end_block: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    begin_block: Bytes,
}

/// Reads the results of a block that has `count` transactions. Their hash is yet to be checked.
pub(super) fn results(bytes: &Bytes, count: usize, seal: &Seal) -> Result<Results, &'static str> {
    const MALFORMED: &str = "its results are not protobuf";
    let response: ResponseFinalizeBlock = messages::parse(bytes).ok_or(MALFORMED)?;
    if is_legacy(&response, count, seal) {
        let legacy: LegacyResults = messages::read(bytes);
        let events = block::own_events(&legacy.begin_block, &legacy.end_block).ok_or(MALFORMED)?;
        return Ok(Results { transactions: legacy.deliver_txs, events, app_hash: Bytes::new() });
    }
    Ok(response.into())
}

/// Nothing marks the two forms, and either parses as the other. CometBFT goes by the app hash, which
/// only the newer has, and so misreads an application that gives none.
fn is_legacy(response: &ResponseFinalizeBlock, count: usize, seal: &Seal) -> bool {
    let (deliver_txs, end_blocks) = (&response.events, &response.tx_results);
    let has_shape =
        response.app_hash.is_empty() && end_blocks.len() == 1 && deliver_txs.len() == count;
    // One transaction and one event of the block have the same shape in the newer form.
    has_shape && (count != 1 || proof::has_results(seal, deliver_txs))
}
