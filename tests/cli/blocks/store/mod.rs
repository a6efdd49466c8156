//! Reading `blockstore.db` and `state.db`.

mod damage;
mod forks;
mod headers;
mod real;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use rowcast_testkit::blocks::{Block, Blocks, Event, Transaction};
use rowcast_testkit::ledger::{Form, GENESIS_TIME};
use rowcast_testkit::proto::{Message, delimited};
use rowcast_testkit::{TestDb, write_records};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{block_rows, home};
use crate::follow::Node;
use crate::harness::{Outcome, assert_same, index, rowcast, rows, status, write};

/// The heights that `db` has the transactions of.
fn heights(db: &TestDb) -> Value {
    status(db)["blocks"]["heights"].take()
}

/// The records of both databases, by key.
fn records(blocks: &Blocks, heights: RangeInclusive<u64>) -> BTreeMap<String, Vec<u8>> {
    let mut records = BTreeMap::new();
    blocks.write_edited(TempDir::new().unwrap().path(), heights, |key, value| {
        records.insert(key.to_owned(), value.clone());
        true
    });
    records
}

/// A chain in which each block has an event and two transactions, of which the first fails.
fn chain(length: u64) -> Blocks {
    let mut blocks = Blocks::new("plain-1");
    for height in 1..=length {
        let transaction = |code| Transaction {
            code,
            ..Transaction::new(&[], &format!("memo {height}/{code}"), Vec::new())
        };
        blocks.push(Block {
            events: vec![Event::new("tick", &[])],
            transactions: vec![transaction(5), transaction(0)],
            app_hash: [height as u8; 32],
        });
    }
    blocks
}

fn sql_fails(db: &TestDb, sql: &str, phrase: &str) {
    rowcast(&["sql", "--db", &db.address, sql]).fails(&[phrase]);
}

fn warnings(report: &Value) -> String {
    report["warnings"].to_string()
}

#[test]
fn it_gives_the_rows_that_a_stream_of_the_same_blocks_gives() {
    let node = Node::generated(9);
    let blocks = Blocks::of(&node.ledger);
    let (stream, stored) = (node.stream(Form::Varint, 1..=9), records(&blocks, 1..=9));
    for height in 1..=9 {
        let linked = blocks.at(height);
        let transactions = linked.block.transactions.iter();
        let request = transactions
            .fold(Message::new(), |request, it| request.bytes(1, &it.bytes))
            .bytes(4, &linked.id.hash)
            .number(5, height)
            .bytes(6, Message::new().number(1, GENESIS_TIME + height))
            .bytes(8, &linked.header.proposer_address);
        let response = &stored[&format!("abciResponsesKey:{height}")];
        let meta = [delimited(&request.0), delimited(response), vec![0]].concat();
        write(&stream.join(format!("block-{height}-meta")), meta);
    }
    let home = home(&node, &blocks, 1..=9, 9..=9);
    for (streamed, read) in TestDb::each().into_iter().zip(TestDb::each()) {
        index(&streamed, &stream, &[]).succeeds();
        index(&read, &home, &["--transactions"]).succeeds();
        assert_eq!(block_rows(&read)["transactions"].len(), 12);
        assert_same(&block_rows(&read), &block_rows(&streamed));
    }
}

#[test]
fn a_block_store_alone_is_a_source() {
    let (folder, blocks) = (TempDir::new().unwrap(), chain(4));
    let data = folder.path().join("data");
    blocks.write(&data, 1..=4);
    for source in [folder.path(), &data, &data.join("blockstore.db")] {
        let db = TestDb::sqlite();
        assert_eq!(index(&db, source, &[]).json()["blocks"]["chain_id"], "plain-1");
        assert_eq!(rows(&db, "select count(*), sum(code) from transactions"), ["8|20"]);
    }

    // Only the state says that the last block has run.
    std::fs::remove_dir_all(data.join("state.db")).unwrap();
    let db = TestDb::sqlite();
    assert_eq!(index(&db, &data, &[]).json()["blocks"]["without_results"], json!([[1, 3]]));
    assert_eq!(heights(&db), json!([[1, 3]]));
}

#[test]
fn a_block_that_has_not_run_waits() {
    let (data, blocks, db) = (TempDir::new().unwrap(), chain(6), TestDb::sqlite());
    let state = &records(&blocks, 1..=5)["stateKey"];
    blocks.write_edited(data.path(), 1..=6, |key, value| {
        if key == "stateKey" {
            value.clone_from(state);
        }
        key != "abciResponsesKey:6"
    });
    index(&db, data.path(), &[]).succeeds();
    assert_eq!(rows(&db, "select max(height), count(*) from transactions"), ["5|10"]);
    index(&db, data.path(), &["--height", "6"])
        .fails(&["has blocks 1 to 5", "once the chain has a hash"]);

    blocks.write(data.path(), 1..=6);
    assert_eq!(index(&db, data.path(), &[]).json()["blocks"]["without_results"], json!([]));
    assert_eq!(rows(&db, "select code from transactions where height = 6"), ["0", "5"]);
}

#[test]
fn discarded_results_are_a_stated_hole_and_never_a_success() {
    let node = Node::generated(6);
    let (blocks, data) = (Blocks::of(&node.ledger), node.path("home/data"));
    let home = node.database(6..=6);
    for db in TestDb::each() {
        blocks.write_edited(&data, 1..=6, |key, _| !key.starts_with("abciResponsesKey"));
        index(&db, &home, &["--transactions"]).succeeds();
        let counts = "select count(*), count(code), count(gas_used), count(memo) from transactions";
        assert_eq!(rows(&db, counts), ["8|0|0|8"]);
        assert_eq!(rows(&db, "select count(balance_change_count) from blocks"), ["0"]);
        for table in ["events", "balance_changes"] {
            sql_fails(&db, &format!("select count(*) from {table}"), "has not kept the results");
        }
        let found = status(&db)["blocks"].take();
        assert_eq!((&found["without_results"], &found["ledger"]), (&json!([[1, 6]]), &json!([])));
        let text = rowcast(&["status", "--db", &db.address]).succeeds();
        assert!(text.contains("heights 1 to 6 have no results"), "{text}");

        // Another node has kept them.
        blocks.write(&data, 1..=6);
        let report = index(&db, &home, &["--transactions", "--resync"]).json();
        assert_eq!(report["blocks"]["ledger"], json!([[1, 6]]));
        assert_eq!(rows(&db, counts), ["8|8|8|8"]);
    }
}

#[test]
fn a_prune_that_is_under_way_has_deleted_the_block_that_it_calls_its_base() {
    let (data, db) = (TempDir::new().unwrap(), TestDb::sqlite());
    chain(1003).write_edited(data.path(), 1000..=1003, |key, _| key != "P:1000:0");
    index(&db, data.path(), &[]).succeeds();
    assert_eq!(heights(&db), json!([[1001, 1003]]));
}

#[test]
fn another_chains_results_are_refused() {
    let (data, mut other) = (TempDir::new().unwrap(), Blocks::new("other-1"));
    other.push(Block::default()).push(Block::default());
    let theirs = &records(&other, 1..=2)["stateKey"];
    chain(4).write_edited(data.path(), 1..=4, |key, value| {
        if key == "stateKey" {
            value.clone_from(theirs);
        }
        true
    });
    index(&TestDb::sqlite(), data.path(), &[]).fails(&["state.db is of chain other-1", "plain-1"]);

    // A state that names the store's own block may have a new id.
    chain(4).write_edited(data.path(), 1..=4, |key, value| {
        if key == "stateKey" {
            value.extend(Message::new().bytes(2, "plain-2").0);
        }
        true
    });
    assert_eq!(
        index(&TestDb::sqlite(), data.path(), &[]).json()["blocks"]["heights"],
        json!([[1, 4]])
    );
}

type MakeStore<'a> = &'a dyn Fn(&Path);

#[test]
fn a_store_that_cannot_be_read_is_named_and_fails_only_the_transactions() {
    let node = Node::generated(3);
    let (home, store) = (node.database(3..=3), node.path("home/data/blockstore.db"));
    let marked = |name: &'static str| move |store: &Path| write(&store.join(name), "");
    let with = |key: &'static [u8], value: &'static [u8]| {
        move |store: &Path| write_records(store, vec![(key.into(), value.into())])
    };
    let cases: [(MakeStore, &str); 5] = [
        (&marked("marker.format-version.000001.099"), "uses format major version 99 of Pebble"),
        (&marked("IDENTITY"), "blockstore.db is a RocksDB database"),
        (&with(b"blockStore", br#"{"base":"1","height":"3"}"#), "from before Tendermint 0.34"),
        (&with(b"\x80\x81", b"a header"), "keys of Tendermint 0.35 and Sei"),
        (&with(b"version", b"v3"), "has key layout `v3`"),
    ];
    for (make, phrase) in cases {
        make(&store);
        let db = TestDb::sqlite();
        assert!(!index(&db, &home, &["--transactions"]).fails(&[phrase]).contains("damaged"));
        let report = index(&db, &home, &[]).json();
        assert_eq!(report["height"], 3);
        assert!(warnings(&report).contains(phrase), "{report}");
        std::fs::remove_dir_all(&store).unwrap();
    }
}
