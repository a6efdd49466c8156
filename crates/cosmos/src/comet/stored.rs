//! The messages in `blockstore.db` and `state.db`, with only the fields that are used.

use bytes::Bytes;
use prost::Message;

#[derive(Message)]
pub(super) struct BlockStoreState {
    #[prost(uint64, tag = "1")]
    pub(super) base: u64,
    #[prost(uint64, tag = "2")]
    pub(super) height: u64,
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
}

#[derive(Message)]
pub(super) struct State {
    #[prost(uint64, tag = "3")]
    pub(super) last_block_height: u64,
    #[prost(bytes = "bytes", tag = "4")]
    pub(super) last_block_id: Bytes,
    #[prost(bytes = "bytes", tag = "12")]
    pub(super) last_results_hash: Bytes,
    #[prost(bytes = "bytes", tag = "13")]
    pub(super) app_hash: Bytes,
}

/// A block's results before CometBFT 0.38. A node keeps them so after it is upgraded.
#[derive(Message)]
pub(super) struct LegacyResults {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub(super) deliver_txs: Vec<Bytes>,
    #[prost(bytes = "bytes", tag = "2")]
    pub(super) end_block: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    pub(super) begin_block: Bytes,
}
