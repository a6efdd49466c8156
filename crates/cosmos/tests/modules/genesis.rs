//! Parameters in state against those that the chain started with.

use serde_json::{Value, json};

use crate::compare::assert_same;
use crate::real::{BERACHAIN, Set, sets};

const MODULES: [&str; 9] =
    ["auth", "bank", "distribution", "gov", "mint", "slashing", "staking", "transfer", "wasm"];

/// What Gaia's liquid staking adds to the SDK's message.
const FORK_PARAMS: [&str; 3] =
    ["validator_bond_factor", "global_liquid_staking_cap", "validator_liquid_staking_cap"];

/// Amino JSON has durations in nanoseconds.
fn amino(value: &Value) -> Value {
    let seconds = value.as_str().and_then(|text| text.strip_suffix('s')?.parse::<u64>().ok());
    match (value, seconds) {
        (Value::Object(fields), _) => fields.iter().map(|(name, it)| (name, amino(it))).collect(),
        (_, Some(seconds)) => json!(seconds * 1_000_000_000),
        _ => value.clone(),
    }
}

fn assert_legacy(set: &Set, module: &str, name: &str, value: &Value) {
    let plain = |name: &str| name.replace('_', "").to_lowercase();
    let place = format!("{}: {module}/{name}", set.name);
    let mut entries = set.tables.rows("params_entries").iter();
    let entry = entries
        .find(|it| it["subspace"] == module && plain(it["name"].as_str().unwrap()) == plain(name));
    assert_same(&entry.expect(&place)["value"], &amino(value), &place);
}

#[test]
fn parameters_are_those_of_genesis() {
    for set in sets().iter().filter(|set| set.is_whole) {
        let genesis = set.json("genesis.json");
        let mut checked = 0;
        for module in
            MODULES.into_iter().filter(|it| (set.name.as_str(), *it) != (BERACHAIN, "staking"))
        {
            let state = &genesis["app_state"][module];
            let mut params = state["params"].as_object().cloned().unwrap_or_default();
            params.retain(|name, _| !FORK_PARAMS.contains(&name.as_str()));
            if let [row] = set.tables.rows(&format!("{module}_params")) {
                assert_same(row, &params.into(), &format!("{}: {module}", set.name));
                checked += 1;
                continue;
            }
            for name in ["deposit_params", "voting_params", "tally_params"] {
                params.extend(state.get(name).map(|value| (name.to_owned(), value.clone())));
            }
            params.iter().for_each(|(name, value)| assert_legacy(set, module, name, value));
            checked += usize::from(!params.is_empty());
        }
        assert!(checked >= if set.name == BERACHAIN { 2 } else { 7 }, "{}", set.name);

        let fee = &genesis["app_state"]["crisis"]["constant_fee"];
        match set.tables.rows("crisis_constant_fee") {
            [row] => assert_same(row, fee, &set.name),
            _ => assert_legacy(set, "crisis", "constant_fee", fee),
        }
        if let [row] = set.tables.rows("consensus_params") {
            let params = genesis.get("consensus_params").unwrap_or(&genesis["consensus"]["params"]);
            assert_same(&row["block"], &params["block"], &set.name);
            assert_same(&amino(&row["evidence"]), &params["evidence"], &set.name);
            assert_same(&row["validator"], &params["validator"], &set.name);
        }
    }
}
