//! The entries of gov, slashing, distribution, mint and ibc that take more than a key and a message.

use std::collections::BTreeSet;

use rowcast_proto::wire::{self, Wire};
use rowcast_proto::{JsonDocument, JsonNode};
use rowcast_table::DecodeError;
use serde_json::json;

use super::convert::KeyPart::{Address, BigEndian};
use super::convert::{Convert, Converted, Converter, Role, flag, list, number, required};

pub(super) fn proposal(to: &mut Converter, json: JsonNode) -> Converted {
    let id = if json.get("proposal_id").is_some() { "proposal_id" } else { "id" };
    let is_legacy = to.traits.is_gov_v1beta1;
    let name = if is_legacy { "rowcast.storage.LegacyProposal" } else { "cosmos.gov.v1.Proposal" };
    to.key(0x00, json, &[BigEndian(id)])?.message(name, json, &[])
}

pub(super) fn vote(to: &mut Converter, json: JsonNode) -> Converted {
    to.key(0x20, json, &[BigEndian("proposal_id"), Address(Role::Account, "voter")])?;
    if !to.traits.is_gov_v1beta1 {
        return to.message("cosmos.gov.v1.Vote", json, &[]);
    }
    to.value(|to| {
        const NAME: &str = "rowcast.storage.LegacyVote";
        // From SDK 0.43 `option` only repeats `options`. Before, it is the vote, with all its weight.
        to.encode(NAME, json, &["option"])?;
        let Some(option) =
            json.get("option").filter(|_| json.get("options").is_none_or(JsonNode::is_default))
        else {
            return Ok(());
        };
        let options = format!(r#"{{"options":[{{"option":{},"weight":"1"}}]}}"#, option.source());
        let mut document = JsonDocument::default();
        document
            .parse(options.as_bytes())
            .map_err(|_| DecodeError::new("`option` nests too deep"))?;
        to.encode(NAME, document.root(), &[])
    })
}

/// For one of gov's three members of parameters from before SDK 0.47, its entry in the `params` store.
pub(super) fn legacy_gov_params(member: &str, json: JsonNode) -> Option<(&'static str, String)> {
    let period = |name| Some(json.get(name)?.nanoseconds().ok()?.to_string());
    let whole = serde_json::from_str::<serde_json::Value>(json.source()).ok()?;
    let (key, amino) = match member {
        "deposit_params" => (
            "gov/depositparams",
            json!({"min_deposit": whole["min_deposit"], "max_deposit_period": period("max_deposit_period")?}),
        ),
        "voting_params" => ("gov/votingparams", json!({"voting_period": period("voting_period")?})),
        _ => ("gov/tallyparams", whole),
    };
    Some((key, amino.to_string()))
}

pub(super) fn missed_blocks(to: &mut Converter, json: JsonNode) -> Converted {
    to.expect_only(json, &["address", "missed_blocks"])?;
    let mut indexes = BTreeSet::new();
    for block in list(json, "missed_blocks")? {
        to.expect_only(block, &["index", "missed"])?;
        if flag(block, "missed")? {
            indexes.insert(number(block, "index")?.to_le_bytes());
        }
    }
    for index in indexes {
        to.key(0x02, json, &[Address(Role::Consensus, "address")])?
            .then(&index)
            .wrapped(Wire::Varint(1));
    }
    Ok(())
}

pub(super) fn previous_proposer(to: &mut Converter, json: JsonNode) -> Converted {
    if json.is_default() {
        return Ok(());
    }
    to.then(&[0x01]).value(|to| {
        let start = to.out.bytes.len();
        to.address(Role::Consensus, json)?;
        let address = to.out.bytes.split_off(start);
        wire::put_field(&mut to.out.bytes, 1, Wire::Bytes(&address));
        Ok(())
    })
}

/// Many chains have a `mint` of their own, which shares only some names with the SDK's.
pub(super) fn mint(to: &mut Converter, key: u8, name: &str, json: JsonNode) -> Converted {
    let is_sdks = ["inflation", "inflation_max"].iter().any(|member| json.get(member).is_some());
    to.then(&[key]).message(name, json, &[])?;
    if is_sdks && to.is_complete { Ok(()) } else { Err(DecodeError::new("it is not the SDK's")) }
}

/// The lists of ibc that show which accounts are escrows: each one's path, table and conversion.
pub(super) const ESCROW_LISTS: [(&str, &str, Convert); 2] = [
    ("channel_genesis.channels", "ibc_channels", channel),
    ("client_v2_genesis.counterparty_infos", "ibc_client_counterparties", counterparty),
];

fn channel(to: &mut Converter, json: JsonNode) -> Converted {
    let (port, id) =
        (required(json, "port_id")?.string()?, required(json, "channel_id")?.string()?);
    to.then(format!("channelEnds/ports/{port}/channels/{id}").as_bytes()).message(
        "ibc.core.channel.v1.Channel",
        json,
        &["port_id", "channel_id"],
    )
}

fn counterparty(to: &mut Converter, json: JsonNode) -> Converted {
    let key = format!("clients/{}/counterparty", required(json, "client_id")?.string()?);
    to.then(key.as_bytes()).inner(
        "ibc.core.client.v2.CounterpartyInfo",
        json,
        &["client_id", "counterparty_info"],
    )
}
