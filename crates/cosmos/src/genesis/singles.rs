//! The entries of single values that take more than a key and a message.

use rowcast_proto::JsonNode;
use rowcast_table::DecodeError;

use super::convert::{Converted, Converter, Role, require};

pub(super) fn previous_proposer(to: &mut Converter, json: JsonNode) -> Converted {
    if json.is_default() {
        return Ok(());
    }
    to.append(&[0x01]).value(|to| to.field(1, |to| to.address(Role::Consensus, json)))
}

/// Many chains have a `mint` of their own, which shares only some names with the SDK's.
pub(super) fn mint(
    to: &mut Converter,
    key: u8,
    name: &str,
    json: JsonNode,
    members: &[&str],
) -> Converted {
    require(json, members)?;
    to.append(&[key]).message(name, json, &[])?;
    if to.is_complete { Ok(()) } else { Err(DecodeError::new("it is not the SDK's")) }
}
