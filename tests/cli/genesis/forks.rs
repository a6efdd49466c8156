//! What forks, and their users, put in an export. It stays JSON, and the rest gives its rows.

use rowcast_testkit::chain::bech32;
use rowcast_testkit::{TestDb, genesis};
use serde_json::json;

use super::{
    File, TIME, account, base_account, coins, contract, export, export_with, query_fails, typed,
    validator,
};
use crate::harness::{Outcome, index, rows, write};

const HOLDINGS: &str = "select kind, liquid, staked from holdings";

#[test]
fn terras_own_wasm_is_json() {
    let file = File::of(&export_with(&json!({"wasm": {
        "last_code_id": "7", "params": {"max_contract_size": "1"},
        "codes": [{"code_info": {"code_id": "7", "code_hash": "AQI="}, "code_bytes": "AA=="}],
        "contracts": [{"contract_info": {"address": account(5), "code_id": "7"}, "contract_store": []}],
    }})));
    let (db, warnings) = file.indexed_with(&[]);
    assert!(warnings.contains("wasm.contracts[0]: it lacks"), "{warnings}");
    assert_eq!(rows(&db, "select liquid, staked from holdings"), ["70|25"]);
    query_fails(&db, "select kind from holdings", "wasm.contracts[0]");
    query_fails(&db, "select * from wasm_codes", "`code_id` is missing");
    query_fails(&db, "select * from cw20_balances", "wasm.contracts[0]");
    let kept = "select path, position from genesis_json where module = 'wasm'";
    assert_eq!(rows(&db, kept), ["codes|0", "contracts|0", "last_code_id|-1", "params|-1"]);
    file.is_refused(&["--strict"], &["wasm.codes[0]"]);
}

#[test]
fn a_list_with_one_element_that_does_not_fit_gives_no_row() {
    let address = |byte| bech32("cosmosvalcons", &[byte; 20]);
    // The second has Sei's form.
    let missed = json!([
        {"address": address(1), "missed_blocks": [{"index": "1", "missed": true}]},
        {"address": address(2), "window_size": "108000", "missed_blocks": ["0", "5"]},
    ]);
    let mut whole =
        export_with(&json!({"slashing": {"missed_blocks": missed, "signing_infos": []}}));
    whole["app_state"]["bank"]["denom_metadata"] =
        json!([{"base": "x"}, {"base": "x", "name": "y"}]);
    let file = File::of(&whole);
    for db in TestDb::each() {
        index(&db, &file.path, &[]).succeeds();
        assert_eq!(rows(&db, HOLDINGS), ["user|70|25"]);
        assert_eq!(rows(&db, "select count(*) from slashing_signing_infos"), ["0"]);
        query_fails(&db, "select * from slashing_missed_blocks", "slashing.missed_blocks[1]");
        query_fails(&db, "select * from bank_denom_metadata", "the key of element 0");
        let kept = "select path, count(*) from genesis_json where position >= 0 group by 1";
        assert_eq!(rows(&db, kept), ["denom_metadata|2", "missed_blocks|2"]);
    }
}

#[test]
fn stake_that_does_not_fit_is_not_summed() {
    let no_shares =
        json!({"delegator_address": account(2), "validator_address": validator(), "shares": null});
    let mut wholes = [export(), export(), export()];
    wholes[0]["app_state"]["staking"]["delegations"].as_array_mut().unwrap().push(no_shares);
    wholes[1]["app_state"]["staking"]["validators"][0]["tokens"] = coins("50");
    wholes[2]["app_state"]["staking"]["params"]["unbonding_time"] = "60".into();
    for (whole, place) in wholes.iter().zip(["delegations[1]", "validators[0]", "params"]) {
        let (db, _) = File::of(whole).indexed_with(&[]);
        assert_eq!(rows(&db, "select liquid from holdings"), ["70"]);
        assert_eq!(rows(&db, "select count(*) from raw_entries"), ["0"]);
        query_fails(&db, "select staked from holdings", &format!("staking.{place}"));
    }
}

#[test]
fn a_list_that_stops_fitting_late_is_refused_with_a_way_on() {
    let mut json = Vec::new();
    genesis::Export { holders: 20_002, is_shuffled: false }.write(&mut json).unwrap();
    let mut text = String::from_utf8(json).unwrap();
    text.insert(text.rfind("\"shares\":\"").unwrap() + 10, 'x');
    let phrases = ["staking.delegations[10000]", "--only genutil"];
    File::new(text).is_refused(&["--only", "genutil,staking"], &phrases);
}

#[test]
fn a_module_that_is_not_selected_is_not_judged() {
    let modules =
        json!({"own": {"k".repeat(2000): 1}, "wasm": {"contracts": [1]}, "gov": {"votes": 1}});
    let (db, warnings) =
        File::of(&export_with(&modules)).indexed_with(&["--only", "bank", "--strict"]);
    assert!(!warnings.contains("fit"), "{warnings}");
    assert_eq!(rows(&db, "select amount from bank_balances"), ["70"]);
}

#[test]
fn a_users_message_does_not_block_the_export() {
    let msg = json!({"a": "@"});
    let execute = json!({"@type": "/own.v1.MsgExecute", "msg": msg});
    let proposal =
        json!({"id": "3", "messages": [execute], "submit_time": TIME, "deposit_end_time": TIME});
    let text = export_with(&json!({
        "wasm": {"contracts": [contract(&bech32("cosmos", &[5; 32]), &msg)]},
        "gov": {"proposals": [proposal]}, "own": {"calls": [msg]},
    }))
    .to_string();
    let parts: Vec<&[u8]> = text.split("\"@\"").map(str::as_bytes).collect();
    let deep = "[".repeat(5000) + &"]".repeat(5000);
    for (value, start) in [(&b"\"x\xff\""[..], "x\u{fffd}"), (deep.as_bytes(), "[[")] {
        let (db, _) = File::new(parts.join(value)).indexed_with(&[]);
        assert_eq!(rows(&db, HOLDINGS), ["user|70|25"]);
        assert_eq!(rows(&db, "select id from gov_proposals"), ["3"]);
        assert_eq!(
            rows(&db, "select substr(msg ->> 'a', 1, 2) from wasm_contract_history"),
            [start]
        );
        let originals =
            format!("select store from raw_entries where instr(value, x'{}')", hex::encode(value));
        assert_eq!(rows(&db, &originals), ["gov", "own", "wasm"]);
    }
    let plain = export().to_string();
    let (before, after) = plain.split_once("stake").unwrap();
    File::new([before.as_bytes(), after.as_bytes()].join(&0xff)).is_refused(&[], &["not UTF-8"]);
}

#[test]
fn escrows_are_found_in_camel_case() {
    let channel = json!({"portId": "transfer", "channelId": "channel-141", "counterparty": {}});
    let db = File::of(&export_with(&json!({"ibc": {"channelGenesis": {"channels": [channel]}}})))
        .indexed();
    let escrow = "cosmos1x54ltnyg88k0ejmk8ytwrhd3ltm84xehrnlslf";
    assert_eq!(rows(&db, "select address from ibc_escrow_accounts"), [escrow]);
}

#[test]
fn a_known_type_of_account_may_have_a_forks_fields() {
    let fork =
        json!({"base_account": base_account(&account(1), 4), "name": "pool", "permissions": 7});
    let accounts = [typed("/cosmos.auth.v1beta1.ModuleAccount", fork)];
    let (db, _) =
        File::of(&export_with(&json!({"auth": {"accounts": accounts}}))).indexed_with(&[]);
    assert_eq!(rows(&db, HOLDINGS), ["module|70|25"]);
    assert_eq!(
        rows(&db, "select value ->> 'permissions' from genesis_json where module = 'auth'"),
        ["7"]
    );
}

#[test]
fn a_chains_own_types_are_read_with_their_definitions() {
    let message = json!({"@type": "/own.v1.MsgPlant", "tree": "oak", "count": "12"});
    let proposal =
        json!({"id": "3", "messages": [message], "submit_time": TIME, "deposit_end_time": TIME});
    let holder =
        typed("/own.v1.Gardener", json!({"base_account": base_account(&account(1), 4), "plot": 9}));
    let file = File::of(&export_with(
        &json!({"gov": {"proposals": [proposal]}, "auth": {"accounts": [holder]}}),
    ));
    let proto = file.path.with_file_name("own.proto");
    write(
        &proto,
        "syntax = 'proto3'; package own.v1;
        message MsgPlant { string tree = 1; uint64 count = 2; }
        message Base { string address = 1; uint64 account_number = 3; uint64 sequence = 4; }
        message Gardener { Base base_account = 1; uint32 plot = 2; }",
    );
    let (db, _) = file.indexed_with(&["--strict", "--proto", proto.to_str().unwrap()]);
    let sql = "select messages -> 0 ->> 'tree', messages -> 0 ->> 'count' from gov_proposals";
    assert_eq!(rows(&db, sql), ["oak|12"]);
    assert_eq!(rows(&db, "select account_number, _account ->> 'plot' from auth_accounts"), ["4|9"]);
    assert_eq!(rows(&db, "select count(*) from genesis_json where module <> 'genutil'"), ["0"]);
}
