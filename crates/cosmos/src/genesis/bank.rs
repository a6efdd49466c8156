//! The entries of bank.

use std::collections::BTreeMap;

use rowcast_proto::JsonNode;
use rowcast_proto::wire::Wire;
use rowcast_table::DecodeError;

use super::convert::{Converted, Converter, KeyPart, Role, flag, list, required};
use super::supply::Side;

/// An amount has 256 bits.
const MAX_DIGITS: usize = 78;

/// Ends the key with the coin's denom, and gives it the amount. Returns whether that made an entry: a
/// node stores no zero.
fn coin(to: &mut Converter, json: JsonNode, side: Side) -> Converted<bool> {
    to.expect_only(json, &["denom", "amount"])?;
    let denom = required(json, "denom")?.string()?;
    let start = to.append(denom.as_bytes()).out.bytes.len();
    to.value(|to| required(json, "amount")?.put_scaled(0, &mut to.out.bytes))?;
    let digits = &to.out.bytes[start..];
    if denom.is_empty() || digits.starts_with(b"-") || digits.len() > MAX_DIGITS {
        return Err(DecodeError::new("a coin has a denom, and an amount from 0 to 2^256"));
    } else if digits == b"0" {
        to.out.pop();
        return Ok(false);
    }
    to.totals.add(side, &denom, digits, to.features.has_supply).map(|()| true)
}

pub(super) fn balance(to: &mut Converter, json: JsonNode) -> Converted {
    to.expect_only(json, &["address", "coins"])?;
    if !to.is_complete {
        // The coins may be under another name.
        required(json, "coins")?;
    }
    // Where an earlier entry has the part of the key before the denom.
    let mut earlier = None;
    for json_coin in list(json, "coins")? {
        let start = to.out.bytes.len();
        match earlier.clone() {
            Some(key) => to.out.bytes.extend_from_within(key),
            None => _ = to.key(0x02, json, &[KeyPart::Address(Role::Account, "address")])?,
        }
        let key = start..to.out.bytes.len();
        if coin(to, json_coin, Side::Balances)? {
            earlier = Some(key);
        }
    }
    Ok(())
}

pub(super) fn supply(to: &mut Converter, json: JsonNode) -> Converted {
    coin(to.append(&[0x00]), json, Side::Supply).map(drop)
}

/// Gives the sums of the balances as the supply, as a node does with a file that has none.
pub(super) fn summed_supply(to: &mut Converter) {
    for (denom, sum) in std::mem::take(&mut to.totals).balances() {
        to.out.push(&[&[0x00], denom.as_bytes()], sum.to_string().as_bytes());
    }
}

pub(super) fn send_enabled(to: &mut Converter, json: JsonNode) -> Converted {
    to.expect_only(json, &["denom", "enabled"])?;
    let (denom, is_enabled) = (required(json, "denom")?.string()?, flag(json, "enabled")?);
    to.append(&[0x04]).append(denom.as_bytes()).wrapper(Wire::Varint(is_enabled.into()));
    Ok(())
}

pub(super) fn params(to: &mut Converter, json: JsonNode) -> Converted {
    to.append(&[0x05]).message("cosmos.bank.v1beta1.Params", json, &[])?;
    // The first of a denom's elements counts.
    let mut by_denom = BTreeMap::new();
    for element in list(json, "send_enabled")?.filter(|_| !to.features.has_own_send_enabled) {
        by_denom.entry(required(element, "denom")?.string()?).or_insert(element);
    }
    by_denom.into_values().try_for_each(|element| send_enabled(to, element))
}
