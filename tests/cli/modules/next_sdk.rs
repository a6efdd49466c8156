//! What the next SDK takes down if it changes what 0.54 and 0.55 did: only what depends on the change.

use rowcast_testkit::TestDb;
use rowcast_testkit::chain::{PREFIX, account_entry, balance_entry, base_account, bech32};
use rowcast_testkit::ledger::{Form, Ledger, State};
use rowcast_testkit::proto::Message;
use sha2::{Digest, Sha256};

use super::newer::{newest_versions, next_sdk, validator};
use super::unread::assert_unread;
use crate::follow::Node;
use crate::harness::{Outcome, index, lines, reader, rows, sample, write};

const HOLDINGS: &str = "select * from holdings";
const LIQUID: &str = "select denom, sum(liquid) from holdings group by denom";
const BALANCES: &str = "select denom, sum(amount) from bank_balances group by denom";

fn params(denom: &str) -> Message {
    Message::new().bytes(1, Message::new().number(1, 9)).bytes(5, denom)
}

/// Staking's pools have the two validators' tokens, and `unbonding` more.
fn fill_pools(state: &mut State, unbonding: u64) {
    for (name, amount) in [("bonded_tokens_pool", 20), ("not_bonded_tokens_pool", unbonding)] {
        let key = balance_entry(&Sha256::digest(name)[..20], "usample", 0).0;
        state.set("bank", &[&key], amount.to_string());
    }
}

/// A new field in the parameters of auth, mint and staking, and new prefixes in staking.
fn migrate(state: &mut State) {
    state.set("acc", &[&[0]], Message::new().number(1, 256).number(20, 1));
    state.set("mint", &[&[1]], Message::new().bytes(1, "usample").bytes(20, "0"));
    state.set("staking", &[&[0x51]], params("usample").bytes(20, "fee"));
    state.set("staking", &[&[0xa1, 20], &[1; 20]], "").set("staking", &[&[0xa2]], "new");
}

#[test]
fn new_parameters_and_prefixes_leave_holdings_whole_at_every_height() {
    let mut first = next_sdk(|state| fill_pools(state, 0)).ledger.state(1).clone();
    newest_versions().iter().for_each(|(module, newest)| _ = first.version(module, *newest));
    let mut node = Node::new(Ledger::new(first));
    node.ledger.push(|state| {
        newest_versions().iter().for_each(|(module, newest)| _ = state.version(module, newest + 1));
        migrate(state);
    });
    node.ledger.push(|state| _ = state.set("staking", &[&[0xa2]], "newer"));
    let expected = node.tables_at(1, &[]).remove("holdings").unwrap();
    assert!(expected.iter().any(|row| row.ends_with("|user|usample|0|20|0")), "{expected:?}");

    let hook = node.path("rowcast.toml");
    write(&hook, "after_schema_change = 'hook.sql'");
    write(&node.path("hook.sql"), "create index if not exists mine on staking_params (bond_denom)");
    let sources =
        [(node.snapshot(3), 3), (node.database(1..=3), 1), (node.stream(Form::Sized(1), 1..=3), 1)];
    for (source, since) in sources {
        for db in TestDb::each() {
            let report = index(&db, &source, &["--history", "--config"]).arg(&hook).json();
            assert_eq!(report["stores"]["staking"]["raw"].as_u64().map(|raw| raw >= 3), Some(true));
            assert_eq!(rows(&db, HOLDINGS), expected);
            for height in since..=3 {
                assert_eq!(
                    lines(&mut reader(&db).unwrap(), HOLDINGS, Some(height)).unwrap(),
                    expected
                );
            }
            for table in ["auth_params", "mint_params", "staking_params"] {
                assert_unread(&db, &format!("select * from {table}"), "no field 20");
            }
        }
    }
}

/// `holdings` fails in the `failing` columns with `reason`, and answers in the others.
#[track_caller]
fn check(change: impl FnOnce(&mut State), failing: &[&str], reason: &str) {
    let node = next_sdk(|state| {
        fill_pools(state, 0);
        change(state);
    });
    for db in TestDb::each() {
        index(&db, &node.snapshot(1), &[]).succeeds();
        assert_eq!(rows(&db, LIQUID), rows(&db, BALANCES));
        for (column, expected) in [("kind", "user"), ("staked", "20"), ("unbonding", "0")] {
            let sql = format!("select max({column}) from holdings");
            if failing.contains(&column) {
                assert_unread(&db, &sql, reason);
            } else {
                assert_eq!(rows(&db, &sql), [expected]);
            }
        }
    }
}

#[test]
fn unknown_keys_fail_unbonding_if_the_pools_have_more_than_the_validators() {
    let change = |state: &mut State| {
        migrate(state);
        fill_pools(state, 5);
    };
    check(change, &["unbonding"], "staking_unbonding_delegations lacks");
}

#[test]
fn parameters_without_a_bond_denom_fail_the_stake() {
    let moved = Message::new().bytes(20, "usample");
    check(
        |state| _ = state.set("staking", &[&[0x51]], moved),
        &["staked", "unbonding"],
        "bond denom",
    );
}

#[test]
fn a_new_field_in_every_validator_or_account_fails_one_column() {
    let validators = |state: &mut State| {
        for address in [1, 2] {
            state.set("staking", &[&[0x21, 20], &[address; 20]], validator(address).number(99, 1));
        }
    };
    check(validators, &["staked"], "no field 99");
    let accounts = |state: &mut State| {
        let account = base_account(&[9; 20], 70, 1).number(99, 1);
        let (key, value) = account_entry(&[9; 20], "/cosmos.auth.v1beta1.BaseAccount", account);
        state.0.remove("acc");
        state.set("acc", &[&key], value);
    };
    check(accounts, &["kind"], "no field 99");
}

#[test]
fn a_new_field_in_a_client_fails_only_the_chain_of_a_denom() {
    let node = next_sdk(|state| {
        let trace = Message::new().bytes(1, "transfer/channel-0").bytes(2, "uosmo");
        let channel = Message::new().number(1, 3).bytes(3, "").bytes(4, "connection-0");
        let client = Message::new().bytes(1, "osmosis-1").number(99, 1);
        state.set("transfer", &[&[2], &Sha256::digest("transfer/channel-0/uosmo")], trace);
        state.set("ibc", &[b"channelEnds/ports/transfer/channels/channel-0"], channel);
        let client = Message::any("/ibc.lightclients.tendermint.v1.ClientState", client);
        state.set("ibc", &[b"clients/07-tendermint-0/clientState"], client);
    });
    for db in TestDb::each() {
        index(&db, &node.snapshot(1), &[]).succeeds();
        assert_eq!(rows(&db, "select base_denom, channel_id from ibc_denoms"), ["uosmo|channel-0"]);
        assert_unread(&db, "select from_chain_id from ibc_denoms", "no field 99");
    }
}

#[test]
fn holdings_need_only_the_bank_store() {
    for db in TestDb::each() {
        index(&db, &sample(), &["--only", "bank"]).succeeds();
        assert_eq!(rows(&db, LIQUID), rows(&db, BALANCES));
        index(&db, &sample(), &["--only", "bank,staking"]).succeeds();
        assert_unread(&db, "select kind from holdings", "`acc` was left out");
        let bonded = rows(&db, "select sum(tokens) from staking_validators");
        assert_eq!(rows(&db, "select sum(staked) from holdings"), bonded);
    }
}

#[test]
fn an_address_whose_balance_and_stake_are_zero_is_no_holder() {
    let (holder, operator) =
        (bech32(PREFIX, &[8; 20]), bech32(&format!("{PREFIX}valoper"), &[1; 20]));
    let node = next_sdk(|state| {
        let dust = Message::new().bytes(1, &holder).bytes(2, operator).bytes(3, "1");
        state.set("staking", &[&[0x31, 20], &[8; 20], &[20], &[1; 20]], dust);
        state.set("bank", &[&balance_entry(&[8; 20], "usample", 0).0], "0");
    });
    for flags in [&[][..], &["--only", "acc,bank"]] {
        for db in TestDb::each() {
            index(&db, &node.snapshot(1), flags).succeeds();
            let count = |table| {
                rows(&db, &format!("select count(*) from {table} where address = '{holder}'"))
            };
            assert_eq!([count("bank_balances"), count("holdings")], [["1"], ["0"]]);
        }
    }
}

#[cfg(feature = "lake")]
#[test]
fn an_export_says_which_tables_lack_entries_however_it_is_split() {
    let bad = |state: &mut State| {
        state.set("staking", &[&[0x21, 20], &[2; 20]], validator(2).number(99, 1));
    };
    let mut node = next_sdk(bad);
    node.ledger.push(|state| _ = state.set("staking", &[&[0x21, 20], &[2; 20]], validator(2)));
    let export = |source: &std::path::Path, to: &str, flags: &[&str]| {
        let mut command = crate::harness::rowcast(&["export", "--to"]);
        command.arg(node.path(to)).arg(source).args(flags).succeeds()
    };
    let incomplete = |to: &str| {
        let manifest = std::fs::read(node.path(to).join("manifest.json")).unwrap();
        let manifest: serde_json::Value = serde_json::from_slice(&manifest).unwrap();
        manifest["incomplete"].as_object().map(|tables| Vec::from_iter(tables.keys().cloned()))
    };
    let (home, snapshot) = (node.database(1..=2), node.snapshot(1));
    assert!(export(&snapshot, "whole", &[]).contains("Partial   staking_validators is INCOMPLETE"));
    export(&home, "changes", &["--history"]);
    export(&home, "mended", &[]);
    assert_eq!(incomplete("changes").unwrap(), ["staking_validators_changes"]);
    assert_eq!(incomplete("mended"), None);

    // With a part for each entry, none has both a row and the failure.
    (0..5).for_each(|part| {
        _ = export(&snapshot, "parts", &["--only", "staking", "--part", &format!("{part}/5")])
    });
    export(&snapshot, "parts", &["--finish"]);
    assert_eq!(incomplete("parts").unwrap(), ["staking_validators"]);
}
