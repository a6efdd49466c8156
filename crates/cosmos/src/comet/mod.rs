//! CometBFT's own record of a chain: its blocks and their results, from a node's files or its RPC.

mod database;
mod headers;
mod keys;
mod proof;
#[cfg(feature = "rpc")]
mod rpc;
mod rpc_options;
mod store;
mod stored;

pub(crate) use headers::{BLOCKS_FOLDER, Headers};
#[cfg(feature = "rpc")]
pub(crate) use rpc::Rpc;
pub use rpc_options::RpcOptions;
pub(crate) use store::{BlockStore, STATE_FOLDER, data_folder};
