//! Block stores that real nodes and CometBFT's own libraries wrote give the figures beside them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use rowcast_testkit::{TestDb, interop, shared, unpack};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::block_rows;
use crate::expected::expected;
use crate::harness::{Outcome, assert_same, files, index, lines, query, reader, rows};

/// The hash of lines whose cells have spaces between them.
fn digest(lines: &[String]) -> String {
    let text: String = lines.iter().map(|line| line.replace('|', " ") + "\n").collect();
    hex::encode(Sha256::digest(text))
}

/// All that a `blocks.json` has.
fn figures(db: &TestDb) -> Value {
    let all = |sql: &str| query(db, sql).as_array().unwrap().clone();
    let count = |from: &str| all(&format!("select count(*) as n from {from}"))[0]["n"].take();
    let blocks = all("select height, time, hash from blocks order by height");
    let (first, last) = (&blocks[0], &blocks[blocks.len() - 1]);

    let (mut hashes, mut fees) = (Vec::new(), BTreeMap::<String, u128>::new());
    for row in all("select height, hash, fee from transactions order by height, tx_index") {
        hashes.push(format!("{}|{}", row["height"], row["hash"].as_str().unwrap()));
        for coin in row["fee"]["amount"].as_array().unwrap() {
            let [denom, amount] = ["denom", "amount"].map(|key| coin[key].as_str().unwrap());
            *fees.entry(denom.to_owned()).or_default() += amount.parse::<u128>().unwrap();
        }
    }
    let types = all("select type, count(*) as n from messages group by type");
    let types = types.iter().map(|row| (row["type"].as_str().unwrap(), row["n"].clone()));
    let mut changes = rows(
        db,
        &format!(
            "select address || ' ' || denom, sum(amount) from balance_changes where height > {}
             group by address, denom having sum(amount) <> 0",
            first["height"]
        ),
    );
    changes.sort_by_key(|line| line.replace('|', " "));
    json!({
        "first_height": first["height"],
        "last_height": last["height"],
        "last_time": last["time"],
        "last_hash": last["hash"],
        "transactions": hashes.len(),
        "failed": count("transactions where code <> 0"),
        "without_result": count("transactions where code is null"),
        "transaction_events": count("events where tx_index is not null"),
        "transactions_sha256": digest(&hashes),
        "message_types": Value::from_iter(types),
        "declared_fees": Value::from_iter(fees.iter().map(|(denom, sum)| (denom, sum.to_string()))),
        "net_changes": changes.len(),
        "net_changes_sha256": digest(&changes),
    })
}

fn check_node(name: &str) {
    let Some(set) = shared(name) else { return };
    let (data, blocks) =
        (unpack(&set.join("application.db.tar.gz")), unpack(&set.join("blocks.tar.gz")));
    for name in ["blockstore.db", "state.db"] {
        fs::rename(blocks.path().join(name), data.path().join(name)).unwrap();
    }
    let expected: Value =
        serde_json::from_slice(&fs::read(set.join("blocks.json")).unwrap()).unwrap();
    let (before, mut tables) = (files(data.path()), Vec::new());
    for db in TestDb::each() {
        let report = index(&db, data.path(), &["--transactions"]).json();
        let whole = json!([[expected["first_height"], expected["last_height"]]]);
        assert_eq!((&report["blocks"]["heights"], &report["blocks"]["ledger"]), (&whole, &whole));
        assert_eq!(figures(&db), expected);
        tables.push(block_rows(&db));
    }
    tables.iter().for_each(|rows| assert_same(rows, &tables[0]));
    assert!(files(data.path()) == before);
}

#[test]
fn gaia_on_sdk_045() {
    check_node("cosmos/gaia-045");
}

#[test]
fn nucleus_on_sdk_046() {
    check_node("cosmos/nucleus-046");
}

#[test]
fn gaia_on_sdk_047() {
    check_node("cosmos/gaia-047");
}

#[test]
fn imua_on_sdk_047() {
    check_node("cosmos-evm/imua-047");
}

/// Compares the tables with the rows in a fixture's `expected.json`.
pub(super) fn assert_expected(db: &TestDb, fixture: &Path) {
    let mut reader = reader(db).unwrap();
    for (table, expected) in expected(fixture).as_object().unwrap() {
        let expected = expected.as_array().unwrap();
        let Some(Value::Object(first)) = expected.first() else {
            let refusal = lines(&mut reader, &format!("select * from {table}"), None).unwrap_err();
            assert!(refusal.to_string().contains("has not kept"), "{fixture:?}: {refusal}");
            continue;
        };
        let line = |row: &Value| {
            Vec::from_iter(first.keys().map(|key| row[key].to_string().replace('"', ""))).join("|")
        };
        let mut expected = Vec::from_iter(expected.iter().map(line));
        expected.sort();
        let columns = Vec::from_iter(first.keys().cloned()).join(", ");
        let found = lines(&mut reader, &format!("select {columns} from {table}"), None).unwrap();
        assert_eq!(found, expected, "{table} of {fixture:?}");
    }
}

fn check_release(release: &str) {
    let Some(folder) = interop(&format!("cometbft/{release}")) else { return };
    let fixtures = Vec::from_iter(fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()));
    assert!(fixtures.len() >= 2);
    for fixture in fixtures {
        let db = TestDb::sqlite();
        if expected(&fixture)["blocks"] == json!([]) {
            index(&db, &fixture, &["--from", "500"]).fails(&["has no block"]);
        } else {
            index(&db, &fixture, &[]).succeeds();
            assert_expected(&db, &fixture);
        }
    }
}

#[test]
fn releases_with_begin_block_and_end_block() {
    ["0.34", "0.37"].into_iter().for_each(check_release);
}

#[test]
fn releases_with_finalize_block() {
    ["0.38", "0.39", "0.40"].into_iter().for_each(check_release);
}

#[test]
fn release_1_in_both_key_layouts() {
    check_release("1.0");
}
