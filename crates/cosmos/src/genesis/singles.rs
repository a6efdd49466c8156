//! The entries of single values that take more than a key and a message.

use rowcast_proto::JsonNode;
use rowcast_table::DecodeError;

use super::convert::{Converted, Converter, Role};

pub(super) fn previous_proposer(to: &mut Converter, json: JsonNode) -> Converted {
    if json.is_default() {
        return Ok(());
    }
    to.append(&[0x01]).value(|to| to.field(1, |to| to.address(Role::Consensus, json)))
}

/// Many chains have a `mint` of their own, which shares only some names with the SDK's.
pub(super) fn mint(to: &mut Converter, key: u8, name: &str, json: JsonNode) -> Converted {
    let is_sdks = ["inflation", "inflation_max"].iter().any(|member| json.get(member).is_some());
    to.append(&[key]).message(name, json, &[])?;
    if is_sdks && to.is_complete { Ok(()) } else { Err(DecodeError::new("it is not the SDK's")) }
}
