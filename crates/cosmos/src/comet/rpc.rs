//! CometBFT's JSON-RPC.

use std::num::NonZero;

use rowcast_engine::Shutdown;

use crate::Result;
use crate::block::BlockInfo;
use crate::input::{BlockSource, Span};

/// How to read blocks from CometBFT's RPC.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RpcOptions {
    /// The URLs of one chain's nodes. Later ones are fall-backs.
    pub addresses: Vec<String>,
    /// The most calls to make in a second.
    pub rate: Option<NonZero<u32>>,
    /// The most requests to have under way.
    pub concurrency: Option<NonZero<u8>>,
}

impl RpcOptions {
    /// Whether `text` is meant as the address of a node's RPC.
    pub fn is_address(text: &str) -> bool {
        let scheme = text.trim_start().split_once("://").map_or("", |(scheme, _)| scheme);
        ["http", "https", "tcp"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
    }
}

pub(crate) struct Rpc;

impl Rpc {
    pub(crate) fn open(_: &RpcOptions) -> Result<Rpc> {
        Err(failure!(Unsupported, "RPC is not read yet"))
    }
}

impl BlockSource for Rpc {
    fn place(&self) -> String {
        String::new()
    }

    fn refresh(&mut self, _: &Shutdown) -> Result<Span> {
        Err(failure!(Unsupported, "RPC is not read yet"))
    }

    fn block(&mut self, _: u64, _: u64, _: &Shutdown) -> Result<BlockInfo> {
        Err(failure!(Unsupported, "RPC is not read yet"))
    }
}
