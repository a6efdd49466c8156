//! The entries of gov, in v1beta1 and in v1.

use rowcast_proto::{JsonDocument, JsonNode};
use rowcast_table::DecodeError;
use serde_json::json;

use super::convert::KeyPart::{Address, BigEndian};
use super::convert::{Converted, Converter, Role, require};

/// The members that have the parameters before SDK 0.47.
pub(super) const LEGACY_PARAMS: [&str; 3] = ["deposit_params", "tally_params", "voting_params"];

pub(super) fn proposal(to: &mut Converter, json: JsonNode) -> Converted {
    let id = if json.get("proposal_id").is_some() { "proposal_id" } else { "id" };
    require(json, &[id, "submit_time", "deposit_end_time"])?;
    let is_legacy = to.features.is_gov_v1beta1;
    let name = if is_legacy { "rowcast.storage.LegacyProposal" } else { "cosmos.gov.v1.Proposal" };
    to.key(0x00, json, &[BigEndian(id)])?.message(name, json, &[])
}

pub(super) fn vote(to: &mut Converter, json: JsonNode) -> Converted {
    to.key(0x20, json, &[BigEndian("proposal_id"), Address(Role::Account, "voter")])?;
    if !to.features.is_gov_v1beta1 {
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

/// For one of [`LEGACY_PARAMS`], its entry in the `params` store.
pub(super) fn legacy_params(member: &str, json: JsonNode) -> Option<(&'static str, String)> {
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
