//! The entries of bank.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bigdecimal::num_bigint::BigUint;
use rowcast_proto::JsonNode;
use rowcast_proto::wire::Wire;
use rowcast_table::DecodeError;

use super::convert::{Converted, Converter, KeyPart, Role, flag, list, required};

/// The most denoms whose supply is summed.
const MAX_DENOMS: usize = 500_000;
/// An amount has 256 bits.
const MAX_DIGITS: usize = 78;

/// Ends the key with the coin's denom, and gives it the amount. Returns the denom, and where the amount begins.
fn coin<'a>(to: &mut Converter, json: JsonNode<'a>) -> Converted<(Cow<'a, str>, usize)> {
    to.expect_only(json, &["denom", "amount"])?;
    let denom = required(json, "denom")?.string()?;
    let start = to.then(denom.as_bytes()).out.bytes.len();
    to.value(|to| required(json, "amount")?.put_scaled(0, &mut to.out.bytes))?;
    let digits = &to.out.bytes[start..];
    if denom.is_empty() || digits.starts_with(b"-") || digits.len() > MAX_DIGITS {
        return Err(DecodeError::new("a coin has a denom, and an amount from 0 to 2^256"));
    }
    Ok((denom, start))
}

pub(super) fn balance(to: &mut Converter, json: JsonNode) -> Converted {
    to.expect_only(json, &["address", "coins"])?;
    let mut first_key = None;
    for json_coin in list(json, "coins")? {
        match first_key.clone() {
            Some(key) => to.out.bytes.extend_from_within(key),
            None => {
                let start = to.out.bytes.len();
                to.key(0x02, json, &[KeyPart::Address(Role::Account, "address")])?;
                first_key = Some(start..to.out.bytes.len());
            }
        }
        let (denom, start) = coin(to, json_coin)?;
        if !to.traits.has_supply {
            let amount = BigUint::parse_bytes(&to.out.bytes[start..], 10).unwrap_or_default();
            *to.supply.entry(denom.into_owned()).or_default() += amount;
        }
    }
    if to.supply.len() > MAX_DENOMS {
        let problem = format!("without a supply, there may be at most {MAX_DENOMS} denoms");
        return Err(DecodeError::new(problem));
    }
    Ok(())
}

pub(super) fn supply(to: &mut Converter, json: JsonNode) -> Converted {
    coin(to.then(&[0x00]), json).map(drop)
}

/// Gives the sums of the balances so far as the supply, as a node does with a file that has none.
pub(super) fn summed_supply(to: &mut Converter) {
    for (denom, sum) in std::mem::take(&mut to.supply) {
        if sum != BigUint::ZERO {
            to.out.push(&[&[0x00], denom.as_bytes()], sum.to_string().as_bytes());
        }
    }
}

pub(super) fn send_enabled(to: &mut Converter, json: JsonNode) -> Converted {
    to.expect_only(json, &["denom", "enabled"])?;
    let (denom, is_enabled) = (required(json, "denom")?.string()?, flag(json, "enabled")?);
    to.then(&[0x04]).then(denom.as_bytes()).wrapped(Wire::Varint(is_enabled.into()));
    Ok(())
}

pub(super) fn params(to: &mut Converter, json: JsonNode) -> Converted {
    to.then(&[0x05]).message("cosmos.bank.v1beta1.Params", json, &[])?;
    // The first of a denom's elements counts.
    let mut by_denom = BTreeMap::new();
    for element in list(json, "send_enabled")?.filter(|_| !to.traits.has_own_send_enabled) {
        by_denom.entry(required(element, "denom")?.string()?).or_insert(element);
    }
    by_denom.into_values().try_for_each(|element| send_enabled(to, element))
}
