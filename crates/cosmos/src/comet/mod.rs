//! CometBFT's own record of a chain: its blocks and their results, from a node's files or its RPC.

mod keys;
mod proof;
mod rpc;
mod store;
mod stored;

pub(crate) use rpc::Rpc;
pub use rpc::RpcOptions;
pub(crate) use store::{BLOCKS_FOLDER, BlockStore, Headers, data_folder};
