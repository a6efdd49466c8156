//! Data that real nodes and the real Go libraries wrote gives the figures recorded beside it.

use std::path::Path;

use rowcast_testkit::{TestDb, interop, shared, unpack};
use serde_json::{Value, json};

use crate::harness::{self, Outcome, assert_same, files, index, query, rowcast, state};

pub(crate) fn expected(folder: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap()
}

fn sorted(rows: &Value) -> Vec<String> {
    let mut rows: Vec<String> = rows.as_array().unwrap().iter().map(Value::to_string).collect();
    rows.sort();
    rows
}

/// The object that a query of two columns, `k` and `v`, describes.
fn object(db: &TestDb, sql: &str) -> Value {
    query(db, sql)
        .as_array()
        .unwrap()
        .iter()
        .map(|row| (row["k"].as_str().unwrap(), row["v"].clone()))
        .collect()
}

/// Indexes `source`, and checks whatever figures `state` has.
pub(crate) fn check(db: &TestDb, source: &Path, flags: &[&str], state: &Value) -> Value {
    let report = index(db, source, flags).json();
    assert_eq!(
        (&report["height"], &report["app_hash"]),
        (&state["height"], &state["app_hash"]),
        "{source:?}"
    );
    assert_eq!(object(db, "select denom as k, amount as v from bank_supply"), state["supply"]);
    assert_eq!(
        object(db, "select denom as k, sum(amount) as v from bank_balances group by denom"),
        state["supply"]
    );
    assert_eq!(sorted(&query(db, "select * from bank_balances")), sorted(&state["balances"]));
    if let Some(largest) = state.get("largest_balances") {
        assert_eq!(
            query(db, "select * from bank_balances order by amount desc, address, denom limit 3"),
            *largest
        );
    }
    if let Some(stores) = state["stores"].as_object() {
        let raw = object(db, "select store as k, count(*) as v from raw_entries group by store");
        assert!(report["stores"].as_object().unwrap().keys().eq(stores.keys()));
        for (name, store) in stores {
            let count = |what: &str| report["stores"][name][what].as_u64().unwrap();
            assert_eq!(count("entries"), store["leaf_count"], "{name}");
            assert_eq!(count("entries"), count("decoded") + count("skipped") + count("raw"));
            assert_eq!(count("raw"), raw[name].as_u64().unwrap_or(0));
        }
        for table in ["auth_accounts", "staking_delegations", "staking_validators"] {
            let (module, name) = table.split_once('_').unwrap();
            if module == "staking" && state["bech32_prefix"] == "bera" {
                assert!(report["unread_tables"][table].is_string());
            } else {
                let count = query(db, &format!("select count(*) as n from {table}"));
                assert_eq!(count[0]["n"], state["counts"][name], "{table}");
            }
        }
    }
    if let Some(types) = state.get("account_types") {
        assert_eq!(
            object(db, "select type as k, count(*) as v from auth_accounts group by type"),
            *types
        );
    }
    report
}

/// The first bytes of the keys that auth, bank and staking leave raw.
fn raw_prefixes(db: &TestDb) -> Vec<String> {
    let rows = query(
        db,
        "select store, key from raw_entries where store in ('acc', 'bank', 'staking') order by store, key",
    );
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| {
            format!("{} {:.2}", row["store"].as_str().unwrap(), row["key"].as_str().unwrap())
        })
        .collect()
}

#[test]
fn real_databases() {
    let liquid_staking = &["staking 84", "staking 85"][..];
    for (name, fork_additions) in [
        ("gaia-045", &[][..]),
        ("nucleus-046", &[]),
        ("gaia-047", liquid_staking),
        ("warden-050-wasm", &[]),
        ("warden-050-initial-height", &[]),
        ("../cosmos-evm/ethermint-042", &[]),
    ] {
        let Some(set) = shared(&format!("cosmos/{name}")) else { return };
        let (expected, data) = (expected(&set), unpack(&set.join("application.db.tar.gz")));
        let before = files(data.path());
        let mut tables = Vec::new();
        for (first, second) in TestDb::each().into_iter().zip(TestDb::each()) {
            assert_eq!(check(&first, data.path(), &[], &expected)["verified"], true);
            assert_eq!(raw_prefixes(&first), fork_additions, "{name}");
            let unbacked = "select operator_address from staking_validators where delegator_shares <>
                            (select sum(shares) from staking_delegations where validator_address = operator_address)";
            assert_eq!(query(&first, unbacked), json!([]));

            // The earlier height, and catching up from it.
            let earlier = &expected["earlier"];
            check(
                &second,
                &data.path().join("application.db"),
                &["--height", &earlier["height"].to_string()],
                earlier,
            );
            check(
                &second,
                data.path(),
                &["--app-hash", &expected["app_hash"].as_str().unwrap().to_uppercase()],
                &expected,
            );
            tables.extend([state(&first, None), state(&second, None)]);
        }
        assert!(tables.iter().all(|rows| *rows == tables[0]), "{name}: the sinks differ");
        assert!(files(data.path()) == before);
    }
}

#[test]
fn a_real_format_1_snapshot_equals_the_database_at_its_height() {
    let Some(set) = shared("cosmos/gaia-045") else { return };
    let (expected, data) = (expected(&set), unpack(&set.join("application.db.tar.gz")));
    let state = &expected["snapshot"];
    for (db, other) in TestDb::each().into_iter().zip(TestDb::each()) {
        assert_eq!(check(&db, &set.join("snapshots"), &[], state)["verified"], false);
        let trusted = ["--app-hash", state["app_hash"].as_str().unwrap()];
        assert_eq!(check(&db, &set.join("snapshots/1000"), &trusted, state)["verified"], true);
        assert_eq!(
            check(&db, &set.join("snapshots/1000/1"), &[], state)["verified"],
            true,
            "it stays verified"
        );
        index(&other, data.path(), &["--height", "1000"]).succeeds();
        assert_same(&harness::state(&db, None), &harness::state(&other, None));
        check(&db, data.path(), &[], &expected);
    }
}

#[test]
fn real_format_2_snapshots_of_a_fork() {
    let Some(set) = shared("cosmos/berachain-046-snapshots") else { return };
    let expected = expected(&set);
    for (db, each) in TestDb::each().into_iter().zip(TestDb::each()) {
        check(&db, &set, &["--height", "60"], &expected["earlier"]);
        let report = check(&db, &set, &["--resync"], &expected);
        assert!(report["warnings"].to_string().contains("staking module is not the SDK's"));
        assert_eq!(report["stores"]["staking"]["raw"], report["stores"]["staking"]["entries"]);
        for snapshot in expected["snapshots"].as_array().unwrap() {
            let folder = set.join(format!("snapshots/{}", snapshot["height"]));
            assert_eq!(
                index(
                    &each,
                    &folder,
                    &["--resync", "--app-hash", snapshot["app_hash"].as_str().unwrap()]
                )
                .json()["verified"],
                true
            );
        }
    }
}

#[test]
fn pruned_migrated_and_restored_trees_from_the_real_iavl() {
    for name in [
        "v1-pruned",
        "migrated",
        "migrated-pruned",
        "legacy-pruned",
        "partly-pruned",
        "added-store",
        "restored",
    ] {
        let Some(home) = interop(&format!("chains/{name}")) else { return };
        let expected = expected(&home);
        let jumps: &[&str] = if name == "legacy-pruned" { &["--resync"] } else { &[] };
        // The trees are read alike for either sink.
        for db in
            TestDb::each().into_iter().filter(|db| db.file().is_some() || name == "legacy-pruned")
        {
            for state in expected["states"].as_array().unwrap() {
                assert_eq!(
                    check(
                        &db,
                        &home,
                        &[&["--height", &state["height"].to_string()], jumps].concat(),
                        state
                    )["verified"],
                    true
                );
            }
            assert_eq!(index(&db, &home, &[]).json()["height"], expected["height"]);
        }

        let range = |range: &Value| {
            if range[0] == range[1] {
                range[0].to_string()
            } else {
                format!("{} to {}", range[0], range[1])
            }
        };
        let retained: Vec<String> =
            expected["retained"].as_array().unwrap().iter().map(range).collect();
        let missing = (expected["retained"][0][0].as_u64().unwrap() - 1).to_string();
        for height in [&missing, "61"] {
            let message = index(&TestDb::sqlite(), &home, &["--height", height]).fails(&[height]);
            let listed =
                message.split_once("Retained heights: ").unwrap().1.split(['.', '\n']).next();
            assert_eq!(listed, Some(&*retained.join(", ")), "{name}");
        }
    }
}

#[test]
fn only_reads_stores_that_were_not_pruned_and_still_verifies() {
    let (Some(pruned), Some(whole)) = (interop("chains/partly-pruned"), interop("chains/migrated"))
    else {
        return;
    };
    let db = TestDb::sqlite();
    index(&db, &pruned, &["--height", "25"]).fails(&["store `bank`", "1 to 60", "--only acc,"]);
    let report = index(&db, &pruned, &["--height", "25", "--only", "auth,staking"]).json();
    let state = &expected(&whole)["states"][1];
    assert_eq!((&report["app_hash"], &report["verified"]), (&state["app_hash"], &json!(true)));
    assert!(report["stores"].as_object().unwrap().keys().eq(["acc", "staking"]));
    rowcast(&["sql", "--db", &db.address, "select * from bank_balances"]).fails(&["no such table"]);
    index(&db, &pruned, &["--only", "staking"]).fails(&["also holds acc"]);
    index(&db, &pruned, &[]).fails(&["blocks 26 to 41", "--resync"]);
    check(
        &db,
        &pruned,
        &["--resync"],
        expected(&pruned)["states"].as_array().unwrap().last().unwrap(),
    );
}

#[test]
fn snapshots_of_many_chunks_with_an_extension_from_the_real_store() {
    let Some(home) = interop("chains/snapshots") else { return };
    let expected = expected(&home);
    let at = |height: u64| {
        expected["states"]
            .as_array()
            .unwrap()
            .iter()
            .find(|state| state["height"] == height)
            .unwrap()
    };
    for db in TestDb::each() {
        // The node's own database, beside the folder, has the hash.
        assert_eq!(check(&db, &home.join("data/snapshots/20"), &[], at(20))["verified"], true);
        assert_eq!(check(&db, &home.join("dump.tar.gz"), &["--resync"], at(50))["verified"], false);
        assert_eq!(check(&db, &home.join("data/snapshots"), &[], at(50))["verified"], true);
    }
}
