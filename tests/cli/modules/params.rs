//! The `*_params` tables of chains from before SDK 0.47.

use rowcast_testkit::TestDb;
use rowcast_testkit::chain::Chain;
use rowcast_testkit::ledger::{Form, Ledger, State};
use rowcast_testkit::proto::Message;

use super::unread::assert_unread;
use crate::follow::Node;
use crate::harness::{Outcome, index, lines, reader, rows};

/// A proposal changes parameters at height 2, and an upgrade moves them to their modules at 3.
fn migrating() -> Node {
    let mut first = State::of(Chain { holders: 2, accounts: 2 }.stores());
    let own = first.0["staking"][&vec![0x51]].clone();
    first.0.remove("guestbook");
    first.version("staking", 3).version("bank", 3).version("mint", 1).version("wasm", 2);
    first
        .delete("staking", &[&[0x51]])
        .set("mint", &[&[0]], Message::new().bytes(1, "0").bytes(2, "0"))
        .set("wasm", &[b"\x04lastCodeId"], [0; 8]);
    for (key, value) in [
        ("staking/BondDenom", r#""usample""#),
        ("staking/MaxValidators", "50"),
        ("staking/UnbondingTime", r#""1500000000""#),
        ("bank/DefaultSendEnabled", "true"),
        ("bank/SendEnabled", r#"[{"denom":"agold"},{"denom":"ucoin","enabled":true}]"#),
        ("mint/MintDenom", r#""usample""#),
        ("wasm/uploadAccess", r#"{"permission":"AnyOfAddresses","addresses":["a"]}"#),
        ("wasm/instantiateAccess", r#""Nobody""#),
    ] {
        first.set("params", &[key.as_bytes()], value);
    }
    let mut ledger = Ledger::new(first);
    ledger.push(|state| {
        state.set("params", &[b"staking/MaxValidators"], "60");
        state.set("params", &[b"bank/SendEnabled"], r#"[{"denom":"agold"}]"#);
    });
    ledger.push(|state| _ = state.version("staking", 4).set("staking", &[&[0x51]], own));
    ledger.push(|state| _ = state.set("params", &[b"staking/MaxValidators"], "70"));
    Node::new(ledger)
}

fn assert_history(db: &TestDb) {
    let at = |height: u64, sql: &str| lines(&mut reader(db).unwrap(), sql, Some(height)).unwrap();
    let staking = [1, 2, 3, 4].map(|height| {
        at(height, "select max_validators, unbonding_time from staking_params").concat()
    });
    assert_eq!(staking, ["50|1.5", "60|1.5", "100|1814400", "100|1814400"]);
    assert_eq!(at(1, "select * from bank_send_enabled"), ["agold|false", "ucoin|true"]);
    assert_eq!(at(2, "select * from bank_send_enabled"), ["agold|false"]);
    assert_eq!(at(1, "select distinct denom from holdings where staked > 0"), ["usample"]);
}

#[test]
fn they_follow_the_params_store_until_their_module_takes_them_over() {
    let node = migrating();
    for source in [node.database(1..=4), node.stream(Form::Sized(1), 1..=4)] {
        for db in TestDb::each() {
            // The second run goes on from the tables.
            index(&db, &source, &["--history", "--height", "1"]).succeeds();
            index(&db, &source, &["--history"]).succeeds();
            assert_history(&db);
            let wasm = "select code_upload_access ->> 'permission', instantiate_default_permission from wasm_params";
            assert_eq!(rows(&db, wasm), ["ACCESS_TYPE_ANY_OF_ADDRESSES|ACCESS_TYPE_NOBODY"]);
            assert_unread(&db, "select * from mint_params", "params_entries");
        }
    }
}

#[test]
fn a_history_that_lacks_them_is_filled_in() {
    let node = migrating();
    for db in TestDb::each() {
        index(&db, &node.database(1..=4), &["--history"]).succeeds();
        db.execute(
            "DELETE FROM staking_params_history WHERE _from < 3; DELETE FROM bank_params; DELETE FROM bank_params_history;
             DELETE FROM bank_send_enabled; DELETE FROM bank_send_enabled_history",
        );
        // Any change of the settings has the tables looked over, as a new release does.
        index(&db, &node.database(1..=4), &["--bech32-prefix", "sample"]).succeeds();
        assert_history(&db);
        assert_eq!(rows(&db, "select default_send_enabled from bank_params"), ["true"]);
    }
}

#[test]
fn they_are_not_read_without_the_params_store() {
    let db = TestDb::sqlite();
    index(&db, &migrating().snapshot(1), &["--only", "auth,bank,staking"]).succeeds();
    assert_unread(&db, "select * from staking_params", "left out");
}

#[test]
fn stake_gets_no_null_denom_where_a_version_is_set_that_lacks_them() {
    let db = TestDb::sqlite();
    index(&db, &migrating().snapshot(1), &["--module-version", "staking=4"]).succeeds();
    assert_unread(&db, "select denom, staked from holdings", "staking_params");
}
