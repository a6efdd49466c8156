use rowcast_testkit::TestDb;
use rowcast_testkit::chain::{PREFIX, balance_entry, bech32};
use rowcast_testkit::ledger::{Form, Ledger};
use serde_json::{Value, json};

use super::Node;
use crate::harness::{Outcome, index, repository, rowcast};

#[test]
fn verify_finds_every_kind_of_difference_and_resync_repairs_it() {
    let node = Node::generated(9);
    let (home, stream) = (node.database(1..=9), node.stream(Form::Sized(1), 1..=7));
    for db in TestDb::each() {
        let verify = |source: &std::path::Path| {
            let mut command = rowcast(&["verify", "--format", "json", "--db", &db.address]);
            // The stream's events are made up, and do not explain its balances.
            command.arg(source).arg("--no-ledger");
            command
        };
        index(&db, &stream, &[]).succeeds();
        let before = db.contents();
        for source in [&home, &node.snapshot(7)] {
            let report = verify(source).json();
            assert_eq!(
                (&report["equal"], &report["height"], &report["tables"]["auth_accounts"]["rows"]),
                (&json!(true), &json!(7), &json!(7))
            );
        }
        verify(&node.snapshot(8)).fails(&["7"]);
        verify(&stream).fails(&["cannot be rehashed"]);
        verify(&home).arg("--app-hash").arg(node.ledger.app_hash(6)).fails(&["--app-hash"]);
        verify(&crate::harness::sample()).fails(&["no height 7"]);
        assert!(db.contents() == before);

        db.execute(
            "update auth_accounts set sequence = 99 where account_number = 2; delete from raw_entries where length(key) = 1;
             insert into auth_counters values ('mine', 1)",
        );
        let output = verify(&home).output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let counts = |table: &str| {
            ["missing", "different", "extra"]
                .map(|kind| report["tables"][table][kind].as_u64().unwrap())
        };
        assert_eq!(
            (output.status.code(), ["auth_accounts", "raw_entries", "auth_counters"].map(counts)),
            (Some(1), [[0, 1, 0], [1, 0, 0], [0, 0, 1]])
        );
        let changed = report["examples"]
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["table"] == "auth_accounts")
            .unwrap();
        assert_eq!(
            (&changed["a"], &changed["b"]),
            (&json!({"sequence": "99"}), &json!({"sequence": "1"}))
        );

        index(&db, &home, &["--resync"]).succeeds();
        assert_eq!(verify(&home).json()["height"], 9);
        let guestbook = repository("examples/guestbook");
        index(
            &db,
            &home,
            &["--layout", guestbook.to_str().unwrap(), "--proto", guestbook.to_str().unwrap()],
        )
        .succeeds();
        verify(&home).fails(&["guestbook_counters", "other layouts"]);
    }
}

#[test]
fn diff_shows_rows_and_fields_between_heights_and_between_nodes() {
    let common = Node::generated(2).ledger;
    let [ours, theirs] = [5, 6].map(|amount| {
        let mut ledger: Ledger = common.clone();
        ledger.push(|state| {
            state
                .set("bank", &[&balance_entry(&[0xee; 20], "x", 0).0], amount.to_string())
                .delete("guestbook", &[&[2]]);
            state.set("bank", &[b"\x03x\0", &[20], &[0xe0 + amount; 20]], []);
        });
        Node::new(ledger)
    });
    let [a, b] = [&ours, &theirs].map(|node| node.database(1..=3).display().to_string());
    let diff = |arguments: &[&str]| rowcast(&["diff", "--format", "json"]).args(arguments).json();
    let key = json!({"address": bech32(PREFIX, &[0xee; 20]), "denom": "x"});

    let nodes = diff(&[&a, &b]);
    assert_eq!(
        nodes["rows"],
        json!([{"table": "bank_balances", "key": key, "a": {"amount": "5"}, "b": {"amount": "6"}}])
    );
    assert_eq!(
        (&nodes["stores"], &nodes["hidden"]),
        (&json!({"bank": {"entries": 3, "rewritten": 0}}), &json!(2))
    );
    assert_eq!(diff(&[&a, &b, "--all"])["rows"].as_array().unwrap().len(), 3);
    assert_eq!(diff(&[&a, &b, "--height", "2"])["stores"], json!({}));
    assert!(rowcast(&["diff", &a, &b]).succeeds().contains("denom=x\n    amount: 5 -> 6\n"));

    let heights = diff(&[&format!("{a}@2"), "3"]);
    assert_eq!(
        heights["rows"][0],
        json!({"table": "bank_balances", "key": key, "a": null, "b": {"amount": "5"}})
    );
    assert_eq!(
        (&heights["rows"][1]["key"], &heights["rows"][1]["b"]),
        (&json!({"store": "guestbook", "key": "02"}), &Value::Null)
    );
    let db = TestDb::sqlite();
    rowcast(&["diff", "2", "3", "--db", &db.address]).fails(&["name the node"]);
    index(&db, a.as_ref(), &[]).succeeds();
    assert_eq!(diff(&["2", "3", "--db", &db.address]), heights);
    rowcast(&["diff", &a, &format!("{b}@4")]).fails(&["no height 4", "1 to 3"]);
    rowcast(&["diff", &a]).arg(ours.snapshot(3)).fails(&["snapshot"]);
}
