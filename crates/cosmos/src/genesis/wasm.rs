//! The entries of wasm.

use rowcast_proto::JsonNode;
use rowcast_table::DecodeError;

use super::convert::{
    Converted, Converter, KeyPart, flag, number, require, require_within, required,
};
use crate::contracts::{INFO_PREFIX, STATE_PREFIX};

pub(super) const CONTRACTS: (&str, &str) = ("wasm", "contracts");
/// These two are within each contract, and count as present if every contract has them.
pub(super) const STATE: (&str, &str) = ("wasm", "contract_state");
/// Early releases of wasmd do not export it.
pub(super) const HISTORY: (&str, &str) = ("wasm", "contract_code_history");

/// A node keeps `code_bytes` in files, so its state has only their hash.
pub(super) fn code(to: &mut Converter, json: JsonNode) -> Converted {
    require(json, &["code_id"])?;
    require_within(json, "code_info", &["instantiate_config"])?;
    let members = ["code_id", "code_bytes", "pinned", "code_info"];
    to.key(0x01, json, &[KeyPart::BigEndian("code_id")])?.member_message(
        "cosmwasm.wasm.v1.CodeInfo",
        json,
        &members,
    )?;
    if flag(json, "pinned")? {
        to.out.push(&[&[0x07], &number(json, "code_id")?.to_be_bytes()], &[1]);
    }
    Ok(())
}

pub(super) fn sequence(to: &mut Converter, json: JsonNode) -> Converted {
    to.expect_only(json, &["id_key", "value"])?;
    let key = required(json, "id_key")?.base64()?;
    if key.starts_with(&[0x04]) {
        to.out.push(&[&key], &number(json, "value")?.to_be_bytes());
    } else {
        to.is_complete = false;
    }
    Ok(())
}

pub(super) fn info(to: &mut Converter, address: &[u8], json: JsonNode) -> Converted {
    to.append(&[INFO_PREFIX]).append(address).message("cosmwasm.wasm.v1.ContractInfo", json, &[])
}

/// An element of `contract_code_history`. A node numbers them from 1.
pub(super) fn history(to: &mut Converter, address: &[u8], json: JsonNode) -> Converted {
    let position = (to.position + 1).to_be_bytes();
    to.append(&[0x05]).append(address).append(&position).message(
        "cosmwasm.wasm.v1.ContractCodeHistoryEntry",
        json,
        &[],
    )
}

/// An element of `contract_state`, which has its key in hex and its value in base64.
pub(super) fn state(to: &mut Converter, address: &[u8], json: JsonNode) -> Converted {
    to.expect_only(json, &["key", "value"])?;
    let key = json.get("key").map(JsonNode::string).transpose()?.unwrap_or_default();
    let key = hex::decode(&*key).map_err(|_| DecodeError::new("`key` is not in hex"))?;
    let value = json.get("value").map(JsonNode::base64).transpose()?.unwrap_or_default();
    to.out.push(&[&[STATE_PREFIX], address, &key], &value);
    Ok(())
}
