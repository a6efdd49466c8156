use std::fs;

use rowcast_testkit::chain::Chain;
use rowcast_testkit::ledger::{Form, Ledger};
use rowcast_testkit::{TestDb, shared};
use serde_json::{Value, json};

use super::{Node, Running};
use crate::expected::expected;
use crate::harness::{
    Outcome, assert_same, everything, files, index, query, rowcast, rows, state, status, write,
};

#[test]
fn pockets_blocks_give_their_figures() {
    let Some(set) = shared("cosmos/pocket-stream") else { return };
    let (expected, stream) = (expected(&set), set.join("stream"));
    let genesis = &expected["from_genesis"];
    for db in TestDb::each() {
        index(&db, &stream, &["--history"]).fails(&["stay at height 3", "blocks 4 to 78620"]);
        let mut figures = genesis.clone();
        figures.as_object_mut().unwrap().remove("stores");
        assert_eq!(
            crate::expected::check(&db, &stream, &["--height", "3"], &figures)["verified"],
            false
        );
        for (name, count) in genesis["counts"].as_object().unwrap() {
            let module = match name.as_str() {
                "accounts" => "auth_",
                "proposals" | "votes" => "gov_",
                _ if name.starts_with("ibc_") => "",
                _ => "staking_",
            };
            assert_eq!(
                rows(&db, &format!("select count(*) from {module}{name}")),
                [count.to_string()],
                "{name}"
            );
        }

        index(&db, &stream, &["--allow-gaps"]).succeeds();
        let (found, blocks) = (
            query(&db, "select * from blocks order by height"),
            expected["blocks"].as_array().unwrap(),
        );
        assert_eq!((found.as_array().unwrap().len(), blocks.len()), (52, 52));
        for (found, block) in found.as_array().unwrap().iter().zip(blocks) {
            for (ours, theirs) in [
                ("height", "height"),
                ("hash", "block_hash"),
                ("app_hash", "app_hash"),
                ("tx_count", "txs"),
                ("stores", "stores"),
            ] {
                assert_eq!(found[ours], block[theirs], "{ours} of {}", block["height"]);
            }
            assert_eq!(
                found["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second(),
                block["time_seconds"]
            );
            assert_eq!(
                found["sets"].as_u64().unwrap() + found["deletes"].as_u64().unwrap(),
                block["changes"]
            );
            assert_eq!(
                rows(
                    &db,
                    &format!(
                        "select count(*) from transactions where height = {}",
                        block["height"]
                    )
                ),
                [block["txs"].to_string()]
            );
            let at = |sql: &str| {
                rowcast(&[
                    "sql",
                    "--format",
                    "json",
                    "--db",
                    &db.address,
                    "--at",
                    &block["height"].to_string(),
                    sql,
                ])
                .json()
            };
            if let [_, ..] = &block["largest_balances_written"].as_array().unwrap()[..] {
                let balances = at("select * from bank_balances");
                assert!(
                    block["largest_balances_written"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .all(|row| balances.as_array().unwrap().contains(row))
                );
            }
            for (denom, amount) in block["supply_written"].as_object().unwrap() {
                assert_eq!(
                    at(&format!("select amount from bank_supply where denom = '{denom}'"))[0]["amount"],
                    *amount
                );
            }
        }
        assert_eq!(status(&db)["gaps"][0], json!({"first": 4, "last": 78620, "repaired_at": null}));
        assert_eq!(
            rows(
                &db,
                "select count(*) from raw_entries where reason <> 'no decoder knows this key' or store in ('acc', 'bank', 'staking', 'ibc', 'upgrade', 'slashing')"
            ),
            ["0"]
        );
    }
}

#[test]
fn every_layout_of_files_gives_the_state_and_the_transactions() {
    let mut records = Vec::new();
    for form in [Form::Sized(1), Form::Varint, Form::Early] {
        let node = Node::generated(13);
        let stream = node.stream(form, 1..=if form == Form::Early { 13 } else { 12 });
        if form == Form::Sized(1) {
            // The node was restarted, and later had its list cleared at each block.
            node.stream(Form::Sized(5), 5..=9);
            (10..=12).for_each(|height| _ = node.stream(Form::Sized(height), [height]));
        }
        let before = files(&stream);
        for db in TestDb::each() {
            let report = index(&db, &stream, &["--history"]).json();
            assert_eq!(
                (&report["height"], &report["verified"], &report["app_hash"]),
                (&json!(12), &json!(false), &json!(node.ledger.app_hash(12)))
            );
            for height in [1, 7, 12] {
                assert_same(&state(&db, Some(height)), &node.tables_at(height, &[]));
            }
            let joined = "select b.time, t.memo, t.code, t.gas_used, t.fee -> 'amount' -> 0 ->> 'amount', m.type, m.message -> 'amount' -> 0 ->> 'amount'
                          from bank_supply_history s join blocks b on b.height = s._from join transactions t on t.height = b.height
                          join messages m on m.height = t.height and m.tx_index = t.tx_index where s._from = 5";
            let sent = |memo: &str| {
                format!("2023-11-14T22:13:25.000000Z|{memo}|7|5|/cosmos.bank.v1beta1.MsgSend|5")
            };
            assert_eq!(rows(&db, joined), [sent("5/0|0"), sent("5/1|5")]);
            assert_eq!(
                rows(
                    &db,
                    "select event_index, tx_index, type, attributes -> 0 ->> 'value' from events where height = 4"
                ),
                ["0|null|begin|4", "1|0|transfer|4", "2|null|end|4"]
            );
            assert_eq!(rows(&db, "select sum(tx_count), count(*) from blocks"), ["12|12"]);
            records.push(
                ["blocks", "transactions", "messages"]
                    .map(|table| rows(&db, &format!("select * from {table}"))),
            );
        }
        assert!(files(&stream) == before);
    }
    assert!(records.iter().all(|each| *each == records[0]));
}

#[test]
fn half_written_files_are_waited_for() {
    for form in [Form::Sized(1), Form::Varint, Form::Early] {
        let (node, db) = (Node::generated(5), TestDb::sqlite());
        let delay = u64::from(form == Form::Early);
        fs::create_dir(node.path("files")).unwrap();
        let mut follower = Running::start(&mut index(&db, &node.path("files"), &["--follow"]));
        let stream = node.stream(form, 1..=3);
        follower.reaches(&db, 3 - delay);
        for (name, bytes) in node.ledger.files(form, 4) {
            for length in [0, 3, bytes.len() - 2] {
                write(&stream.join(&name), &bytes[..length]);
                let report = index(&TestDb::sqlite(), &stream, &[]).json();
                assert!(
                    report["height"] == 3 - delay
                        && report["warnings"].to_string().contains("not all written"),
                    "{name} of {length}: {report}"
                );
            }
            assert_eq!(super::height(&db), Some(3 - delay));
            write(&stream.join(&name), bytes);
        }
        follower.reaches(&db, 4 - delay);
        follower.terminate();
        assert_same(&state(&db, None), &node.tables_at(4 - delay, &[]));
    }
}

#[test]
fn a_stream_goes_on_from_a_state_and_skips_what_that_has() {
    let node = Node::generated(20);
    let (stream, snapshot) = (node.stream(Form::Sized(1), 8..=20), node.snapshot(10));
    for (together, apart) in TestDb::each().into_iter().zip(TestDb::each()) {
        index(&together, &stream, &[]).fails(&[
            "from height 8",
            "blocks 1 to 7",
            "--allow-partial",
        ]);
        assert!(together.contents().is_empty());
        for _ in 0..2 {
            index(&together, &stream, &["--app-hash", &node.ledger.app_hash(10)])
                .arg(&snapshot)
                .succeeds();
        }
        index(&apart, &node.database(1..=10), &[]).succeeds();
        index(&apart, &stream, &[]).succeeds();
        assert_same(&everything(&together), &everything(&apart));
        assert_same(&state(&apart, None), &node.tables_at(20, &[]));
        assert_eq!(rows(&apart, "select min(memo), count(*) from transactions"), ["11/0|11"]);
    }
}

#[test]
fn a_gap_is_repaired_from_the_database_or_passed_only_on_request() {
    let node = Node::generated(20);
    let stream = node.stream(Form::Sized(1), (1..=6).chain(10..=20));
    for ((repaired, passed), resynced) in
        TestDb::each().into_iter().zip(TestDb::each()).zip(TestDb::each())
    {
        index(&repaired, &stream, &["--history"]).fails(&[
            "stay at height 6",
            "blocks 7 to 9",
            "--allow-gaps",
        ]);
        index(&repaired, &stream, &[])
            .arg(node.database(8..=12))
            .fails(&["blocks 7 to 9", "--resync"]);
        let report = index(&repaired, &stream, &[]).arg(node.database(6..=12)).json();
        assert_eq!((&report["gaps"], &report["history"]["holes"]), (&json!([]), &json!([])));
        for height in [6, 8, 11, 20] {
            assert_same(&state(&repaired, Some(height)), &node.tables_at(height, &[]));
        }
        // Block 10 lists all transactions since block 1, and its own are found by their hash.
        assert_eq!(
            rows(&repaired, "select tx_count from blocks where height between 9 and 11"),
            ["1", "2", "null"]
        );

        index(&resynced, &stream, &["--height", "6"]).succeeds();
        index(&resynced, &stream, &["--resync"])
            .arg(node.snapshot(7))
            .fails(&["no source has block 8"]);
        assert_eq!(
            index(&resynced, &stream, &["--resync"]).arg(node.snapshot(12)).json()["history"]["holes"],
            json!([[8, 11]])
        );
        assert_same(&state(&resynced, None), &node.tables_at(20, &[]));

        index(&passed, &stream, &["--allow-gaps", "--height", "15"]).succeeds();
        let answer = rowcast(&["sql", "--db", &passed.address, "select 1"]).output().unwrap();
        assert!(String::from_utf8_lossy(&answer.stderr).contains("incomplete from height 7"));
        index(&passed, &stream, &[]).succeeds();
        assert!(
            rowcast(&["status", "--db", &passed.address])
                .succeeds()
                .contains("INCOMPLETE: the tables lack the changes of blocks 7 to 9")
        );
        let report = index(&passed, &node.database(20..=20), &["--resync"]).json();
        assert_eq!(
            (&report["gaps"], &report["verified"]),
            (&json!([{"first": 7, "last": 9, "repaired_at": 20}]), &json!(true))
        );
        assert_same(&state(&passed, None), &node.tables_at(20, &[]));
        assert_eq!(report["history"]["holes"], json!([[7, 19]]));
    }
}

#[test]
fn the_database_of_the_home_that_holds_a_stream_is_found() {
    let (node, db) = (Node::generated(12), TestDb::sqlite());
    let stream = node.database(1..=12).join("data/file_streamer");
    node.ledger.write_stream(&stream, Form::Sized(4), [4, 5, 9, 10]);
    let report = index(&db, &stream, &[]).json();
    assert_eq!((&report["height"], &report["verified"]), (&json!(10), &json!(true)));
    assert_eq!(rows(&db, "select memo from transactions"), ["10/0", "4/0", "5/0", "5/1"]);
}

#[test]
fn starting_in_the_middle_takes_a_flag_and_shows_from_then_on() {
    let (node, db) = (Node::generated(9), TestDb::sqlite());
    let stream = node.stream(Form::Varint, 8..=9);
    index(&db, &stream, &["--allow-partial"]).fails(&["--bech32-prefix"]);
    index(&db, &stream, &["--allow-partial", "--bech32-prefix", "sample", "--height", "8"])
        .succeeds();
    index(&db, &stream, &[]).succeeds();
    assert_eq!(
        (&status(&db)["gaps"], &status(&db)["height"]),
        (&json!([{"first": 1, "last": 7, "repaired_at": null}]), &json!(9))
    );
    assert_eq!(rows(&db, "select denom from bank_supply"), ["ucoin"]);
    rowcast(&["sql", "--db", &db.address, "select staked from holdings"]).fails(&["not read"]);
}

#[test]
fn a_repeated_height_with_another_hash_is_an_error() {
    let (node, other) =
        (Node::generated(9), Ledger::generated(Chain { holders: 10, accounts: 6 }, 9, 99));
    for db in TestDb::each() {
        let stream = node.stream(Form::Sized(1), 1..=6);
        index(&db, &stream, &[]).succeeds();
        let before = db.contents();
        for height in [4, 6] {
            other.write_stream(&stream, Form::Sized(1), [height]);
            index(&db, &stream, &[]).fails(&[
                &format!("block {height} has app hash {}", other.app_hash(height)),
                &node.ledger.app_hash(height),
            ]);
            node.stream(Form::Sized(1), [height]);
        }
        other.write_stream(&node.path("other"), Form::Sized(1), [7]);
        index(&db, &node.path("other"), &[]).fails(&["block 7 builds on app hash"]);
        other.write_database(&node.path("other.db"), 1..=9);
        index(&db, &node.path("other.db"), &[]).fails(&["is another"]);
        assert!(db.contents() == before);
    }
}

#[test]
fn streams_that_cannot_be_trusted_are_refused() {
    let node = Node::generated(6);
    let refused =
        |form: Form, name: &str, edit: &dyn Fn(&mut Vec<u8>), phrases: &[&str], height: Value| {
            let (folder, db) = (tempfile::tempdir().unwrap(), TestDb::sqlite());
            node.ledger.write_stream(folder.path(), form, 1..=6);
            let mut bytes = fs::read(folder.path().join(name)).unwrap();
            edit(&mut bytes);
            write(&folder.path().join(name), bytes);
            index(&db, folder.path(), &[]).fails(phrases);
            assert_eq!(status(&db)["height"], height);
        };
    refused(
        Form::Sized(1),
        "block-3-data",
        &|bytes| bytes.truncate(20),
        &["lacks block 3"],
        json!(2),
    );
    refused(
        Form::Sized(1),
        "block-3-data",
        &|bytes| bytes.push(0),
        &["block-3-data is damaged"],
        json!(2),
    );
    refused(
        Form::Sized(1),
        "block-3-data",
        &|bytes| bytes[9] = 0x08,
        &["block-3-data is damaged", "StoreKVPair"],
        json!(2),
    );
    refused(
        Form::Varint,
        "block-3-meta",
        &|bytes| *bytes = node.ledger.files(Form::Varint, 4).remove(0).1,
        &["describes block 4"],
        json!(2),
    );

    let records = |bytes: &[u8]| {
        let mut rest = bytes;
        std::iter::from_fn(|| rowcast_proto::wire::take_delimited(&mut rest))
            .map(rowcast_testkit::proto::delimited)
            .collect::<Vec<_>>()
    };
    let restarted = |bytes: &mut Vec<u8>| {
        *bytes = [records(bytes).remove(0), records(bytes).pop().unwrap()].concat()
    };
    refused(Form::Early, "block-4-begin", &restarted, &["lacks block 3"], json!(2));
    let polluted = |bytes: &mut Vec<u8>| {
        *bytes = [&records(bytes)[..2], &records(bytes)[1..]].concat().concat()
    };
    refused(Form::Early, "block-4-begin", &polluted, &["no commit made", "0.46.0"], json!(2));

    for name in ["trace.log", "trace.json"] {
        write(
            &node.path(name),
            "{\"operation\":\"write\",\"key\":\"AQI=\",\"value\":\"\",\"metadata\":null}\n",
        );
        index(&TestDb::sqlite(), &node.path(name), &[])
            .fails(&["--trace-store", "failed transactions"]);
    }
}

#[test]
fn files_with_a_prefix_or_without_metadata() {
    let (node, db) = (Node::generated(4), TestDb::sqlite());
    for (name, bytes) in (1..=4).map(|height| node.ledger.files(Form::Sized(1), height).remove(1)) {
        write(&node.path("files").join(format!("my-node-{name}")), bytes);
    }
    assert_eq!(index(&db, &node.path("files"), &[]).json()["app_hash"], Value::Null);
    assert_same(&state(&db, None), &node.tables_at(4, &[]));
    index(&db, &node.stream(Form::Sized(1), [1]), &[]).fails(&["two streams"]);
}

#[test]
fn a_stream_that_stops_does_not_hold_up_a_node_that_goes_on() {
    let (node, db) = (Node::generated(12), TestDb::sqlite());
    let stream = node.stream(Form::Sized(1), 1..=3);
    let mut follower =
        Running::start(index(&db, &stream, &["--follow"]).arg(node.database(1..=12)));
    follower.says("fallen behind");
    follower.reaches(&db, 8);
    follower.terminate();
    assert_same(&state(&db, None), &node.tables_at(8, &[]));
}

#[test]
fn a_gap_is_passed_only_for_a_block_that_is_whole() {
    let (node, db) = (Node::generated(6), TestDb::sqlite());
    let stream = node.stream(Form::Sized(1), [1, 2, 3, 5]);
    write(&stream.join("block-5-data"), "");
    assert_eq!(index(&db, &stream, &["--allow-gaps"]).json()["height"], 3);
    let report = index(&db, &node.stream(Form::Sized(1), 4..=6), &["--allow-gaps"]).json();
    assert_eq!((&report["height"], &report["gaps"]), (&json!(6), &json!([])));
}
