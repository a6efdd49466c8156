//! The entries of SDK 0.55's rotations of consensus keys.

use rowcast_proto::JsonNode;
use rowcast_proto::wire::{self, Wire};

use super::convert::KeyPart::Address;
use super::convert::{Converted, Converter, Role, number, required};

/// Go's zero time, in seconds from 1970.
const UNSET: i64 = -62_135_596_800;

/// An element of `consensus_key_rotation_history`: the old key, and the bar on rotating again if that still holds.
pub(super) fn rotation(to: &mut Converter, json: JsonNode) -> Converted {
    const VALIDATOR: &str = "validator_address";
    const OLD_KEY: &str = "old_consensus_address";
    let members =
        [VALIDATOR, OLD_KEY, "maturity_time", "evidence_expiry_time", "evidence_expiry_height"];
    to.expect_only(json, &members)?;
    let expiry = required(json, "evidence_expiry_time")?;
    to.append(&[0x95]).append(expiry.timestamp()?.to_key().as_bytes());
    to.key_parts(json, &[Address(Role::Consensus, OLD_KEY)])?.value(|to| {
        to.field(1, |to| to.address(Role::Validator, required(json, VALIDATOR)?))?;
        to.field(2, |to| to.encode("google.protobuf.Timestamp", expiry, &[]))?;
        let height = number(json, "evidence_expiry_height")?;
        if height != 0 {
            wire::put_field(&mut to.out.bytes, 3, Wire::Varint(height));
        }
        Ok(())
    })?;
    let maturity = json.get("maturity_time").map(JsonNode::timestamp).transpose()?;
    if let Some(maturity) = maturity.filter(|time| time.to_unix() != (UNSET, 0)) {
        to.append(&[0x91]).append(maturity.to_key().as_bytes());
        to.key_parts(json, &[Address(Role::Validator, VALIDATOR)])?.value(|_| Ok(()))?;
    }
    Ok(())
}
