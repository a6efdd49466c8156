//! The entry of an account, whatever its type.

use rowcast_proto::JsonNode;
use rowcast_proto::wire::{self, Wire};
use rowcast_table::DecodeError;

use super::convert::{Converted, Converter, Role, required};
use crate::modules::MAX_WRAPPING;

const BASE_ACCOUNT: &str = "cosmos.auth.v1beta1.BaseAccount";

/// The `BaseAccount` that an account is or wraps.
pub(super) fn base_of(account: JsonNode) -> Option<JsonNode> {
    fn inside(json: JsonNode, depth: usize) -> Option<JsonNode> {
        let (depth, has_address) = (depth.checked_sub(1)?, json.get("address").is_some());
        if has_address && json.get("account_number").is_some() {
            return Some(json);
        }
        // Protobuf's JSON may leave the number 0 out.
        let wrapped = json.members()?.find_map(|(_, member)| inside(member, depth));
        wrapped.or(has_address.then_some(json))
    }
    inside(account.get("base_account").unwrap_or(account), MAX_WRAPPING)
}

pub(super) fn is_eth_account(type_url: &str) -> bool {
    type_url.ends_with(".EthAccount")
}

pub(super) fn account(to: &mut Converter, json: JsonNode) -> Converted {
    let type_url = required(json, "@type")?.string()?;
    let base = base_of(json).ok_or(DecodeError::new("the account has no address"))?;
    to.append(&[0x01]).address(Role::Account, required(base, "address")?)?;
    to.value(|to| {
        wire::put_field(&mut to.out.bytes, 1, Wire::Bytes(type_url.as_bytes()));
        let name = type_url.rsplit('/').next().unwrap_or_default();
        to.field(2, |to| {
            let start = to.out.bytes.len();
            if to.types.find(name).is_some() && to.encode(name, json, &["@type"]).is_ok() {
                return Ok(());
            }
            // A fork may have another message under a known name.
            to.out.bytes.truncate(start);
            undescribed(to, &type_url, json, base)
        })
    })
}

/// An account without a definition, with its `BaseAccount` in field 1, where convention has it.
fn undescribed(to: &mut Converter, type_url: &str, json: JsonNode, base: JsonNode) -> Converted {
    to.field(1, |to| to.encode(BASE_ACCOUNT, base, &["@type"]))?;
    if !is_eth_account(type_url) {
        // The JSON is no protobuf, so a definition that comes later cannot take the rest for zeros.
        to.append(&json.compact()).is_complete = false;
        return Ok(());
    }
    if let Some(hash) = json.get("code_hash").filter(|hash| !hash.is_default()) {
        // Ethermint's is a string in hex. Injective's is bytes, which JSON has in base64.
        let text = hash.string()?;
        let bytes = if text.len() < 64 { hash.base64()? } else { text.as_bytes().to_vec() };
        wire::put_field(&mut to.out.bytes, 2, Wire::Bytes(&bytes));
    }
    to.expect_only(json, &["@type", "base_account", "code_hash"])
}
