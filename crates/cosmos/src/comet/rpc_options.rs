//! How a caller names a chain's RPC.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZero;

/// How to read blocks from CometBFT's RPC. `Debug` leaves out whatever may hold an API key.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct RpcOptions {
    /// The URLs of one chain's nodes. Later ones are fall-backs.
    pub addresses: Vec<String>,
    /// A header, as `NAME: VALUE`, by the index of the one address that it is sent to.
    pub headers: BTreeMap<usize, String>,
    /// The most calls to make to an address in a second. By default 40, and no limit on loopback.
    pub rate: Option<NonZero<u32>>,
    /// The most requests for blocks to have under way; by default 8.
    pub concurrency: Option<NonZero<u8>>,
}

impl RpcOptions {
    /// The environment variable that rowcast takes the header from, for the address of this index.
    pub fn header_variable(index: usize) -> String {
        match index {
            0 => "ROWCAST_RPC_HEADER".to_owned(),
            _ => format!("ROWCAST_RPC_HEADER_{}", index + 1),
        }
    }

    /// Whether `text` is meant as the address of a node's RPC: any URL but Temporal's and S3's.
    ///
    /// A mistyped one counts, and is refused as an address. Taken for a path, it would be printed with its key.
    pub fn is_address(text: &str) -> bool {
        let text = text.trim_start().to_ascii_lowercase();
        match text.split_once("://") {
            Some((scheme, _)) if !scheme.contains('/') => {
                !["temporal", "s3", "s3a"].contains(&scheme)
            }
            _ => ["http:", "https:", "http//", "https//"].iter().any(|it| text.starts_with(it)),
        }
    }
}

impl fmt::Debug for RpcOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RpcOptions")
            .field("addresses", &self.addresses.len())
            .field("rate", &self.rate)
            .field("concurrency", &self.concurrency)
            .finish_non_exhaustive()
    }
}
