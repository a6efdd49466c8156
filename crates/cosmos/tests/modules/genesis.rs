//! Parameters in state against those that the chain started with.

use serde_json::{Map, Value, json};

use crate::compare::assert_same;
use crate::real::{BERACHAIN, Set, sets};

/// Each table, and the objects of the genesis file's `app_state` that have its fields.
const TABLES: [(&str, &[&str]); 12] = [
    ("auth_params", &["/auth/params"]),
    ("bank_params", &["/bank/params"]),
    ("distribution_params", &["/distribution/params"]),
    (
        "gov_params",
        &["/gov/params", "/gov/deposit_params", "/gov/voting_params", "/gov/tally_params"],
    ),
    ("ibc_client_params", &["/ibc/client_genesis/params"]),
    ("ibc_connection_params", &["/ibc/connection_genesis/params"]),
    ("icahost_params", &["/interchainaccounts/host_genesis_state/params"]),
    ("mint_params", &["/mint/params"]),
    ("slashing_params", &["/slashing/params"]),
    ("staking_params", &["/staking/params"]),
    ("transfer_params", &["/transfer/params"]),
    ("wasm_params", &["/wasm/params"]),
];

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
        for (table, places) in TABLES {
            let objects =
                places.iter().filter_map(|place| genesis["app_state"].pointer(place)?.as_object());
            let mut params: Map<String, Value> = objects.flat_map(Map::clone).collect();
            params.retain(|name, _| !FORK_PARAMS.contains(&name.as_str()));
            if params.is_empty() || (set.name.as_str(), table) == (BERACHAIN, "staking_params") {
                continue;
            }
            let place = format!("{}: {table}", set.name);
            assert_same(set.tables.rows(table).first().expect(&place), &params.into(), &place);
            checked += 1;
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
