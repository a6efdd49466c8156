//! Modules whose versions are newer than any that their layouts describe.

use std::collections::BTreeMap;
use std::fs;

use rowcast_testkit::chain::{Chain, PREFIX, account_entry, base_account, bech32};
use rowcast_testkit::ledger::{Ledger, State};
use rowcast_testkit::proto::Message;
use rowcast_testkit::{TestDb, shared, unpack};
use serde_json::json;

use super::unread::assert_unread;
use crate::follow::Node;
use crate::harness::{
    Outcome, assert_same, index, reader, repository, rowcast, rows, state, status, write,
};

/// The newest version of each module that has a built-in layout.
pub(super) fn newest_versions() -> BTreeMap<String, u64> {
    let files = fs::read_dir(repository("crates/cosmos/layouts")).unwrap();
    let texts = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    let layouts = texts.flat_map(|text| rowcast_cosmos::parse_layouts("built-in", &text).unwrap());
    layouts.filter_map(|it| Some((it.module().to_owned(), it.newest_version()?))).collect()
}

#[test]
fn what_real_nodes_wrote_encodes_back_to_the_same_bytes() {
    for name in
        ["cosmos/warden-050-wasm", "cosmos/gaia-047", "cosmos/nucleus-046", "cosmos-evm/imua-047"]
    {
        let Some(set) = shared(name) else { return };
        let data = unpack(&set.join("application.db.tar.gz"));
        let [known, newer] = [0, 1].map(|step| {
            let db = TestDb::sqlite();
            let flag = |(module, newest)| format!("--module-version={module}={}", newest + step);
            index(&db, data.path(), &[]).args(newest_versions().into_iter().map(flag)).succeeds();
            db
        });
        let unread = reader(&newer).unwrap().unread().unwrap();
        let mut compared = 0;
        for table in reader(&known).unwrap().tables().unwrap() {
            let (table, has_raw) = (table.name(), table.column("_raw").is_ok());
            if table == "raw_entries" || table == "blocks" {
                continue;
            }
            // Gaia's validators and parameters have a fork's fields.
            let is_forked = name == "cosmos/gaia-047" && table.starts_with("staking_") && has_raw;
            let condition = if is_forked { " where _raw is null" } else { "" };
            let expected = rows(&known, &format!("select * from {table}{condition}"));
            let found = match unread.get(table) {
                Some(_) => Vec::new(),
                None => rows(&newer, &format!("select * from {table}")),
            };
            assert_eq!(found, expected, "{table} of {name}: {:?}", unread.get(table));
            compared += found.len();
        }
        assert!(compared > 50, "{name}");
    }
}

pub(super) fn validator(address: u8) -> Message {
    let time = Message::new().number(1, 1);
    let message = Message::new().bytes(1, bech32(&format!("{PREFIX}valoper"), &[address; 20]));
    message
        .bytes(5, "10")
        .bytes(6, "10000000000000000000")
        .bytes(7, "")
        .bytes(9, time)
        .bytes(10, "")
}

/// A chain with two validators, whose modules are all one version past the newest.
pub(super) fn next_sdk(change: impl FnOnce(&mut State)) -> Node {
    let mut state = State::of(Chain { holders: 3, accounts: 3 }.stores());
    for (module, newest) in newest_versions() {
        state.version(&module, newest + 1);
    }
    state.0.remove("staking");
    state.set(
        "staking",
        &[&[0x51]],
        Message::new().bytes(1, Message::new().number(1, 9)).bytes(5, "usample"),
    );
    for address in [1, 2] {
        let delegation = Message::new()
            .bytes(1, bech32(PREFIX, &[9; 20]))
            .bytes(2, bech32(&format!("{PREFIX}valoper"), &[address; 20]))
            .bytes(3, "10000000000000000000");
        state.set("staking", &[&[0x21, 20], &[address; 20]], validator(address));
        state.set("staking", &[&[0x31, 20], &[9; 20], &[20], &[address; 20]], delegation);
    }
    change(&mut state);
    Node::new(Ledger::new(state))
}

fn as_newest() -> Vec<String> {
    let flag = |(module, newest)| format!("--module-version={module}={newest}");
    newest_versions().into_iter().map(flag).collect()
}

#[test]
fn unchanged_modules_give_the_same_rows_and_say_so() {
    let node = next_sdk(|_| {});
    let newest = newest_versions()["bank"];
    for (db, plain) in TestDb::each().into_iter().zip(TestDb::each()) {
        let report = index(&db, &node.snapshot(1), &[]).json();
        let bank = json!({"module": "bank", "version": newest + 1, "read_as": newest});
        assert!(report["newer_modules"].as_array().unwrap().contains(&bank), "{report}");
        assert!(report["warnings"].to_string().contains("module `bank` has version"));
        assert_eq!(rows(&db, "select sum(staked) from holdings"), ["20"]);

        let report = index(&plain, &node.snapshot(1), &[]).args(as_newest()).json();
        assert!(report["newer_modules"].is_null());
        assert_same(&state(&db, None), &state(&plain, None));
    }
    let db = TestDb::sqlite();
    index(&db, &node.snapshot(1), &["--strict"]).fails(&["strict run", "--module-version"]);
    assert!(db.contents().is_empty());
}

#[test]
fn a_new_field_in_one_validator_fails_the_sums_until_it_is_known() {
    let node = next_sdk(|state| {
        state.set("staking", &[&[0x21, 20], &[2; 20]], validator(2).number(99, 1));
    });
    for db in TestDb::each() {
        let report = index(&db, &node.snapshot(1), &[]).json();
        let reason = report["incomplete_tables"]["staking_validators"].as_str().unwrap();
        assert!(reason.contains("no field 99"), "{reason}");
        assert_eq!(rows(&db, "select tokens from staking_validators"), ["10"]);
        for sql in
            ["select sum(staked) from holdings", "select tokens from staking_delegation_tokens"]
        {
            assert_unread(&db, sql, "no field 99");
        }
        assert_eq!(rows(&db, "select sum(shares) from staking_delegation_tokens"), ["20"]);
        assert_eq!(rows(&db, "select sum(unbonding) from holdings"), ["0"]);
        let found = status(&db);
        for member in ["incomplete_tables", "newer_modules"] {
            assert_eq!(found[member], report[member]);
        }
        let text = rowcast(&["status", "--db", &db.address]).succeeds();
        assert!(
            text.contains("Newer     module `staking`")
                && text.contains("Partial   staking_validators")
        );
        rowcast(&["sql", "--db", &db.address, "select SUM (tokens) from staking_validators"])
            .fails(&["cannot be added up", "no field 99"]);

        rowcast(&["redecode", "--db", &db.address]).args(as_newest()).succeeds();
        assert_eq!(rows(&db, "select sum(tokens) from staking_validators"), ["20"]);
        assert_eq!(rows(&db, "select sum(staked) from holdings"), ["20"]);
        assert!(reader(&db).unwrap().newer_modules().unwrap().modules.is_empty());
    }
}

#[test]
fn a_new_field_in_one_account_fails_only_the_kind_of_holders() {
    let node = next_sdk(|state| {
        let account = base_account(&[9; 20], 70, 1).number(99, 1);
        let (key, value) = account_entry(&[9; 20], "/cosmos.auth.v1beta1.BaseAccount", account);
        state.set("acc", &[&key], value);
    });
    for db in TestDb::each() {
        index(&db, &node.snapshot(1), &[]).succeeds();
        assert_unread(&db, "select address from holdings where kind = 'user'", "no field 99");
        assert_eq!(rows(&db, "select sum(staked) from holdings"), ["20"]);
    }
}

#[test]
fn a_table_whose_keys_have_moved_is_not_read() {
    let node = next_sdk(|state| {
        let staking = state.0.get_mut("staking").unwrap();
        let moved = |(key, value): (Vec<u8>, Vec<u8>)| match key[0] {
            0x31 => ([&[0xe1], &key[1..]].concat(), value),
            _ => (key, value),
        };
        *staking = std::mem::take(staking).into_iter().map(moved).collect();
    });
    for db in TestDb::each() {
        index(&db, &node.snapshot(1), &[]).succeeds();
        assert_unread(&db, "select count(*) from staking_delegations", "may have moved");
        assert_unread(&db, "select sum(staked) from holdings", "`staking` has version");
        assert_eq!(rows(&db, "select sum(tokens) from staking_validators"), ["20"]);
    }
}

#[test]
fn a_mint_that_is_newer_than_its_sdk_is_a_forks_own() {
    for (auth, is_read) in [(newest_versions()["auth"], true), (4, false)] {
        let node = next_sdk(|state| {
            state.version("auth", auth).set(
                "mint",
                &[&[0]],
                Message::new().bytes(1, "0").bytes(2, "0"),
            );
        });
        let report = index(&TestDb::sqlite(), &node.snapshot(1), &[]).json();
        assert_eq!(report["stores"]["mint"]["decoded"], u64::from(is_read));
        assert_eq!(report["unread_tables"]["mint_minter"].is_null(), is_read);
    }
}

#[test]
fn gov_and_slashing_are_newer_only_beside_the_auth_that_redefined_them() {
    for (auth, is_read) in [(5, true), (4, false)] {
        let node = next_sdk(|state| {
            state.set("gov", &[&[3]], 7_u64.to_be_bytes()).set("slashing", &[&[0xee]], "");
        });
        let version = format!("--module-version=acc={auth}");
        let report = index(&TestDb::sqlite(), &node.snapshot(1), &[&version]).json();
        assert_eq!(report["stores"]["gov"]["decoded"], u64::from(is_read));
        assert_eq!(report["newer_modules"].to_string().contains("slashing"), is_read);
    }
}

#[test]
fn of_the_users_layouts_only_the_newest_reads_a_newer_version() {
    for (version, expected) in [(2, None), (4, Some("7"))] {
        let node = next_sdk(|state| {
            state.version("game", version).set("game", &[b"\x01a"], "7").set(
                "game",
                &[b"\x01b"],
                "07",
            );
        });
        for (known, value) in [(1, "dec"), (3, "int")] {
            let entry = format!("table = 'scores', key = '0x01 name:text', value = '{value}'");
            let text = format!("store = 'game'\nversions = [{known}]\nentry = [{{ {entry} }}]");
            write(&node.path(&format!("layouts/v{known}.toml")), text);
        }
        let db = TestDb::sqlite();
        index(&db, &node.snapshot(1), &["--layout"]).arg(node.path("layouts")).succeeds();
        match expected {
            Some(value) => assert_eq!(rows(&db, "select value from scores"), [value]),
            None => assert_unread(&db, "select value from scores", "version 2"),
        }
    }
}
