//! The result of `status`.

use serde::Deserialize;

use super::values::{Number, parse};
use crate::comet::rpc::call::Status;
use crate::comet::rpc::fault::Fault;

pub(in crate::comet::rpc) fn status(json: &str) -> Result<Status, Fault> {
    #[derive(Deserialize)]
    struct Reply {
        node_info: NodeInfo,
        sync_info: SyncInfo,
    }
    #[derive(Deserialize)]
    struct NodeInfo {
        network: String,
        version: Option<String>,
    }
    #[derive(Deserialize)]
    struct SyncInfo {
        #[serde(default)]
        earliest_block_height: Number,
        latest_block_height: Number,
    }
    let Reply { node_info, sync_info } = parse(json)?;
    let (earliest, latest) = (sync_info.earliest_block_height.0, sync_info.latest_block_height.0);
    if node_info.network.is_empty() || node_info.network.contains(char::is_control) {
        return Err(Fault::invalid("its status names no chain"));
    } else if i64::try_from(earliest.max(latest)).is_err() {
        return Err(Fault::invalid("its status has a negative height"));
    }
    let version = node_info.version.unwrap_or_default();
    Ok(Status { chain_id: node_info.network, version, earliest, latest })
}
