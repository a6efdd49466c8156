//! What the tables of an export do not have, and what may follow them.

use rowcast_testkit::chain::bech32;
use rowcast_testkit::{TestDb, shared};
use serde_json::{Value, json};

use super::{File, account, coins, export, export_with, query_fails, validator};
use crate::harness::{Outcome, assert_same, index, rowcast, rows, sample, state, status};

const HOLDINGS: &str = "select kind, liquid, staked from holdings";

#[test]
fn an_escrow_is_no_user_and_a_table_that_is_not_given_fails() {
    // The Cosmos Hub's escrow for its channel to Osmosis.
    let escrow = "cosmos1x54ltnyg88k0ejmk8ytwrhd3ltm84xehrnlslf";
    let channel = json!({"port_id": "transfer", "channel_id": "channel-141", "state": "STATE_OPEN", "counterparty": {}});
    let contract = bech32("cosmos", &[5; 20]);
    let balances =
        [escrow, &contract, &account(1)].map(|it| json!({"address": it, "coins": coins("70")}));
    let file = File::of(&export_with(&json!({
        "bank": {"balances": balances},
        "ibc": {"channel_genesis": {"channels": [channel]}, "client_genesis": {"clients": [{"client_id": "x"}]}},
        "wasm": {"contracts": [{"contract_address": contract, "contract_info": {"code_id": "1"}, "contract_state": []}]},
        "upgrade": {},
        "params": null,
    })));
    for db in TestDb::each() {
        index(&db, &file.path, &["--strict"]).succeeds();
        assert_eq!(rows(&db, HOLDINGS), ["contract|70|0", "ibc_escrow|70|0", "user|70|25"]);
        assert_eq!(rows(&db, "select count(*) from staking_redelegations"), ["0"]);
        for table in [
            "ibc_clients",
            "upgrade_module_versions",
            "params_entries",
            "auth_counters",
            "staking_counters",
        ] {
            query_fails(
                &db,
                &format!("select * from {table}"),
                "a genesis export does not give it",
            );
        }
    }
}

#[test]
fn holdings_do_not_guess_at_what_was_left_out() {
    let mut partial = export();
    partial["app_state"]
        .as_object_mut()
        .unwrap()
        .retain(|name, _| name == "auth" || name == "bank");
    let selected = TestDb::sqlite();
    index(&selected, &File::of(&export()).path, &["--only", "auth,bank"]).succeeds();
    let partial = File::of(&partial).indexed();
    for db in [&selected, &partial] {
        assert_eq!(rows(db, "select liquid from holdings"), ["70"]);
        query_fails(db, "select staked from holdings", "`staking` was left out");
    }
    query_fails(&partial, "select kind from holdings", "`ibc` was left out");
    let evm =
        File::of(&export_with(&json!({"evm": {"accounts": [{"address": "0x01", "code": "60"}]}})));
    query_fails(&evm.indexed(), "select kind from holdings", "EVM contracts");
}

#[test]
fn it_has_one_height_and_no_hash() {
    let file = File::of(&export());
    file.is_refused(&["--height", "42"], &["export of height 41"]);
    file.is_refused(&["--app-hash", &"AB".repeat(32)], &["no app hash proves"]);
    let db = TestDb::sqlite();
    index(&db, &file.path, &["--height", "41"]).succeeds();
    let report = status(&db);
    assert_eq!((&report["chain_id"], &report["app_hash"]), (&json!("test-1"), &json!(null)));
    assert_eq!(report["stores"]["bank"]["entries"], 2);
    assert!(
        rowcast(&["status", "--db", &db.address])
            .succeeds()
            .contains("no hash proves a genesis export")
    );
    rowcast(&["verify", "--db", &db.address]).arg(&file.path).fails(&["no hash proves"]);

    for initial_height in [json!("0"), json!(1)] {
        let mut zero = export();
        zero["initial_height"] = initial_height;
        let db = TestDb::sqlite();
        let output = index(&db, &File::of(&zero).path, &[]).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("an export for height zero"));
        assert_eq!(
            (&status(&db)["height"], rows(&db, HOLDINGS)),
            (&json!(0), vec!["user|70|25".to_owned()])
        );
    }
}

#[test]
fn a_height_that_is_in_doubt_is_warned_of() {
    let warnings = |whole: &Value| File::of(whole).indexed_with(&[]).1;
    let without_height = warnings(&json!({"app_state": export()["app_state"]}));
    assert!(without_height.contains("its height is not known"), "{without_height}");
    let mut launch = export();
    launch["app_state"]["staking"]["exported"] = false.into();
    assert!(warnings(&launch).contains("before the chain's first block"));
    for (height, is_restart) in [("0", true), ("12", false)] {
        let info = json!({
            "delegator_address": account(1), "validator_address": validator(),
            "starting_info": {"stake": "25.0", "height": height},
        });
        let whole = export_with(&json!({"distribution": {"delegator_starting_infos": [info]}}));
        assert_eq!(warnings(&whole).contains("made for height zero"), is_restart);
    }
}

#[test]
fn another_chain_with_the_same_id_is_told_by_its_prefix() {
    let balances = json!([{"address": bech32("osmo", &[1; 20]), "coins": coins("1")}]);
    let other = json!({"chain_id": "test-1", "initial_height": "50", "app_state": {"bank": {"balances": balances}}});
    index(&File::of(&export()).indexed(), &File::of(&other).path, &["--resync"])
        .fails(&["prefixes `cosmos` and `osmo`"]);
}

#[test]
fn a_later_export_replaces_the_rows_and_keeps_the_history() {
    let (first, mut later) = (File::of(&export()), export());
    later["initial_height"] = "101".into();
    later["app_state"]["bank"] =
        json!({"balances": [{"address": account(1), "coins": coins("60")}]});
    let second = File::of(&later);
    later["app_state"].as_object_mut().unwrap().remove("staking");
    for db in TestDb::each() {
        index(&db, &first.path, &["--history"]).succeeds();
        index(&db, &first.path, &["--history"]).succeeds();
        index(&db, &second.path, &["--history"]).fails(&["--resync"]);
        index(&db, &File::of(&later).path, &["--resync"]).fails(&["also holds `staking`"]);
        index(&db, &second.path, &["--history", "--resync"]).succeeds();
        assert_eq!(rows(&db, HOLDINGS), ["user|60|25"]);
        assert_eq!(rows(&db, "select amount from bank_balances_history"), ["60", "70"]);
        index(&db, &first.path, &[]).fails(&["does not go back"]);
    }
}

#[test]
fn a_snapshot_replaces_an_export_whole_and_not_the_reverse() {
    let (direct, db) = (TestDb::sqlite(), TestDb::sqlite());
    let report = index(&direct, &sample(), &[]).json();
    let prefix = report["bech32_prefix"].as_str().unwrap();
    let balances = json!([{"address": bech32(prefix, &[1; 20]), "coins": coins("1")}]);
    let at = |height: u64| {
        let modules = json!({"bank": {"balances": balances}, "genutil": {}});
        File::of(
            &json!({"chain_id": report["chain_id"], "initial_height": height + 1, "app_state": modules}),
        )
    };
    index(&direct, &at(2000).path, &["--resync"]).fails(&["holds a node's state"]);

    let same = TestDb::sqlite();
    index(&same, &at(1000).path, &[]).succeeds();
    rowcast(&["verify", "--db", &same.address]).arg(sample()).fails(&["cannot be verified"]);

    index(&db, &at(10).path, &[]).succeeds();
    index(&db, &sample(), &["--resync"]).succeeds();
    query_fails(&db, "select * from genesis_json", "no longer");
    let sql = "select address, denom, kind, liquid, staked from holdings";
    assert_eq!(rows(&db, sql), rows(&direct, sql));
}

#[test]
fn no_stream_builds_on_an_export() {
    let Some(stream) = shared("cosmos/pocket-stream/stream") else { return };
    let file = File::of(&export());
    file.is_refused(&[stream.to_str().unwrap()], &["genesis export, which lacks entries"]);
    index(&file.indexed(), &stream, &[]).fails(&["the tables are from a genesis export"]);
}

#[test]
fn a_layout_reads_a_contract_and_fails_for_a_module_that_is_json() {
    let layouts = [
        "store = 'wasm'\ncontract.code_ids = [4]\nentry = [{ table = 'counts', key = \"'n'\", value = 'n:json(int)' }]",
        "store = 'own'\nentry = [{ table = 'pools', key = '0x01 id:u64', value = 'n:int' }]",
    ]
    .map(|text| {
        let file = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
        std::fs::write(&file, text).map(|()| file).unwrap()
    });
    let address = bech32("cosmos", &[5; 32]);
    let contract = json!({"contract_address": address, "contract_info": {"code_id": "4"}, "contract_state": [{"key": "6E", "value": "Nw=="}]});
    let file =
        File::of(&export_with(&json!({"wasm": {"contracts": [contract]}, "own": {"pools": [1]}})));
    let (db, flags) =
        (TestDb::sqlite(), layouts.each_ref().map(|it| ["--layout", it.path().to_str().unwrap()]));
    index(&db, &file.path, flags.as_flattened()).succeeds();
    assert_eq!(rows(&db, "select contract, n from counts"), [format!("{address}|7")]);
    query_fails(&db, "select * from pools", "a genesis export does not give it");
}

#[test]
fn decoding_again_changes_no_row() {
    let gov = json!({
        "votes": [],
        "deposit_params": {"min_deposit": [], "max_deposit_period": "1s"}, "voting_params": {"voting_period": "2s"},
        "tally_params": {"quorum": "0.1", "threshold": "0.2", "veto_threshold": "0.3"},
    });
    let db = File::of(&export_with(&json!({"gov": gov, "params": null}))).indexed();
    let before = state(&db, None);
    assert_eq!(before["gov_params"].len(), 1);
    rowcast(&["redecode", "--db", &db.address]).succeeds();
    assert_same(&state(&db, None), &before);
    query_fails(&db, "select * from auth_counters", "genesis export");
}

#[cfg(feature = "lake")]
#[test]
fn its_parts_make_one_export() {
    let (file, to) = (File::of(&export()), tempfile::tempdir().unwrap());
    for part in ["0/2", "1/2"] {
        rowcast(&["export", "--part", part, "--to"]).arg(to.path()).arg(&file.path).succeeds();
    }
    let whole = tempfile::tempdir().unwrap();
    let export_of = |file: &File| {
        let mut command = rowcast(&["export", "--to"]);
        command.arg(whole.path()).arg(&file.path);
        command
    };
    export_of(&file).succeeds();
    export_of(&File::of(&export())).succeeds();
    export_of(&File::new(export().to_string().replace("70", "71"))).fails(&["sources differ"]);
    let report = rowcast(&["export", "--finish", "--to"]).arg(to.path()).succeeds();
    assert!(report.contains("staking_delegations") && report.contains("auth_accounts"), "{report}");
}
