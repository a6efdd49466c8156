//! Blocks have a checkpoint of their own, and can be filled in.

use std::time::Duration;

use rowcast_testkit::blocks::{Block, Blocks, Event, Transaction};
use rowcast_testkit::chain::{Chain, PREFIX, bech32};
use rowcast_testkit::ledger::{Form, Ledger};
use rowcast_testkit::proto::Message;
use rowcast_testkit::{Random, TestDb};
use serde_json::{Value, json};

use super::{block_rows, home};
use crate::follow::{Node, Running, wait_until};
use crate::harness::{Outcome, assert_same, index, lines, reader, rowcast, rows, status, write};

fn heights(db: &TestDb) -> Value {
    let blocks = reader(db).ok().and_then(|mut reader| rowcast::stored_blocks(&mut reader).ok()?);
    json!(blocks.map(|blocks| blocks.coverage.blocks))
}

/// Blocks that each have `payments` transactions, and no state.
fn busy_chain(blocks: u64, payments: u64) -> Blocks {
    let mut chain = Blocks::new("busy");
    for height in 1..=blocks {
        let payment = |index: u64| {
            let [from, to] = [index, index + 1].map(|it| bech32(PREFIX, &[it as u8; 20]));
            let send = Message::any("/cosmos.bank.v1beta1.MsgSend", Message::new().bytes(1, &from));
            let events = Event::payment(&from, &to, &format!("{}a,{height}b", index + 1));
            Transaction::new(&[send], &format!("{height}/{index}"), events)
        };
        chain
            .push(Block { transactions: (0..payments).map(payment).collect(), ..Block::default() });
    }
    chain
}

#[test]
fn an_earlier_first_height_fills_in_a_database() {
    let node = Node::generated(30);
    let home = home(&node, &Blocks::of(&node.ledger), 1..=30, 30..=30);
    let whole = TestDb::sqlite();
    index(&whole, &home, &["--transactions"]).succeeds();
    for db in TestDb::each() {
        let report = index(&db, &home, &["--transactions", "--from", "20"]).json();
        assert_eq!(
            (&report["height"], &report["blocks"]["heights"]),
            (&json!(30), &json!([[20, 30]]))
        );
        assert_eq!(
            index(&db, &home, &["--transactions"]).json()["blocks"]["heights"],
            json!([[20, 30]])
        );
        let report = index(&db, &home, &["--transactions", "--from", "1"]).json();
        assert_eq!(report["blocks"]["ledger"], json!([[1, 30]]));
        assert_same(&block_rows(&db), &block_rows(&whole));
    }
}

#[test]
fn a_block_that_is_decoded_in_parts_is_numbered_as_a_whole() {
    let node = Node::generated(1);
    busy_chain(2, 900).write(&node.path("data"), 1..=2);
    for db in TestDb::each() {
        index(&db, &node.path("data"), &[]).succeeds();
        let events = "select count(*), max(event_index), sum(case when event_index / 3 = tx_index then 1 else 0 end)";
        assert_eq!(
            rows(&db, &format!("{events} from events where height = 2")),
            ["2700|2699|2700"]
        );
        let changes = "select count(*), max(change_index), sum(case when change_index / 4 = tx_index then 1 else 0 end)";
        assert_eq!(
            rows(&db, &format!("{changes} from balance_changes where height = 2")),
            ["3600|3599|3600"]
        );
        assert_eq!(rows(&db, "select tx_count, balance_change_count from blocks"), ["900|3600"; 2]);
    }
}

#[test]
fn kills_during_a_backfill_lose_and_repeat_nothing() {
    let (node, mut random) = (Node::generated(1), Random(7));
    let data = node.path("data");
    busy_chain(240, 12).write(&data, 1..=240);
    let whole = TestDb::sqlite();
    index(&whole, &data, &[]).succeeds();
    let expected = block_rows(&whole);
    for db in TestDb::each() {
        index(&db, &data, &["--from", "230"]).succeeds();
        for _ in 0..6 {
            let _killed = Running::start(&mut index(&db, &data, &["--from", "1"]));
            std::thread::sleep(Duration::from_millis(random.below(700)));
        }
        // PostgreSQL frees a dead writer's lock only once it has noticed.
        wait_until(|| index(&db, &data, &["--from", "1"]).output().unwrap().status.success());
        assert_eq!(heights(&db), json!([[1, 240]]));
        assert_same(&block_rows(&db), &expected);
    }
}

#[test]
fn a_backfill_that_was_cut_short_is_stated_and_goes_on_without_its_flag() {
    let (node, db) = (Node::generated(30), TestDb::sqlite());
    let blocks = Blocks::of(&node.ledger);
    let home = home(&node, &blocks, 1..=30, 30..=30);
    index(&db, &home, &["--transactions", "--from", "20"]).succeeds();
    blocks.write_edited(&home.join("data"), 1..=30, |key, _| key != "P:12:0");
    index(&db, &home, &["--transactions", "--from", "5"]).fails(&["block 12"]);
    assert_eq!(status(&db)["blocks"]["unread"], json!([[12, 19]]));
    let sql =
        rowcast(&["sql", "--db", &db.address, "select count(*) from balance_changes"]).output();
    assert!(
        String::from_utf8(sql.unwrap().stderr).unwrap().contains("heights 12 to 19 were not read")
    );

    blocks.write(&home.join("data"), 1..=30);
    assert_eq!(index(&db, &home, &[]).json()["blocks"]["heights"], json!([[5, 30]]));
}

#[test]
fn a_follower_keeps_up_while_it_or_another_process_fills_in() {
    let node = Node::generated(40);
    let blocks = Blocks::of(&node.ledger);
    for db in TestDb::each() {
        let path = home(&node, &blocks, 1..=30, 25..=30);
        index(&db, &path, &["--transactions", "--from", "28"]).succeeds();
        let mut follower = Running::start(&mut index(&db, &path, &["--follow"]));
        follower.says("Caught up");
        index(&db, &path, &["--transactions", "--from", "15"]).succeeds();
        index(&db, &path, &["--transactions"]).fails(&["another rowcast"]);
        home(&node, &blocks, 1..=35, 25..=35);
        wait_until(|| heights(&db) == json!([[15, 35]]));
        follower.terminate();

        let mut follower =
            Running::start(&mut index(&db, &path, &["--follow", "--transactions", "--from", "2"]));
        follower.says("Caught up");
        assert_eq!(heights(&db), json!([[2, 35]]));
        index(&db, &path, &["--from", "1"]).succeeds();
        home(&node, &blocks, 1..=40, 25..=40);
        wait_until(|| heights(&db) == json!([[1, 40]]));
        follower.terminate();
        let whole = "select count(*) from blocks where tx_count is not null and sets is not null";
        assert_eq!(rows(&db, whole), ["10"]);
    }
}

#[test]
fn a_history_implies_the_transactions_of_its_heights() {
    let node = Node::generated(30);
    let home = home(&node, &Blocks::of(&node.ledger), 1..=30, 21..=30);
    let db = TestDb::sqlite();
    assert_eq!(
        index(&db, &home, &["--history", "--no-transactions"]).json()["unread_blocks"],
        json!([[1, 30]])
    );
    rowcast(&["sql", "--db", &db.address, "select * from transactions"]).fails(&["--transactions"]);
    for db in TestDb::each() {
        assert_eq!(
            index(&db, &home, &["--history"]).json()["blocks"]["heights"],
            json!([[21, 30]])
        );
        let at = |sql| lines(&mut reader(&db).unwrap(), sql, Some(25)).unwrap();
        assert_eq!(at("select max(height) from transactions"), ["25"]);
        assert_eq!(at("select max(height) from transaction_addresses"), ["25"]);
        at("select count(*) from raw_entries");
        assert_eq!(
            index(&db, &home, &["--transactions"]).json()["blocks"]["heights"],
            json!([[1, 30]])
        );

        rowcast(&["prune", "--keep", "4", "--db", &db.address]).succeeds();
        assert_eq!(status(&db)["blocks"]["ledger"], json!([[27, 30]]));
        assert_eq!(rows(&db, "select min(height) from balance_changes"), ["27"]);
        assert_eq!(rows(&db, "select min(height) from transaction_addresses"), ["28"]);
    }
}

#[test]
fn blocks_that_the_node_has_pruned_stop_the_run_until_they_are_given_up() {
    let (node, db) = (Node::generated(30), TestDb::sqlite());
    let blocks = Blocks::of(&node.ledger);
    let path = home(&node, &blocks, 5..=10, 1..=10);
    index(&db, &path, &["--transactions", "--from", "2"]).fails(&[
        "blocks 5 to 10",
        "blocks 2 to 4",
        "--from 5",
    ]);
    index(&db, &path, &["--transactions"]).succeeds();
    home(&node, &blocks, 20..=30, 1..=30);
    index(&db, &path, &["--transactions"]).fails(&["no longer blocks 11 to 19"]);
    let report = index(&db, &path, &["--transactions", "--allow-gaps"]).json();
    assert_eq!(report["blocks"]["unread"], json!([[11, 19]]));
    index(&db, &path, &["--transactions"]).succeeds();

    // An archive's block store fills the hole.
    blocks.write(&node.path("archive"), 1..=30);
    assert_eq!(
        index(&db, &node.path("archive"), &[]).json()["blocks"]["heights"],
        json!([[5, 30]])
    );
}

#[test]
fn a_resync_reads_again_the_blocks_that_had_no_results() {
    let node = Node::generated(200);
    let (blocks, data, whole) = (Blocks::of(&node.ledger), node.path("data"), TestDb::sqlite());
    blocks.write(&data, 1..=200);
    index(&whole, &data, &[]).succeeds();
    for db in TestDb::each() {
        blocks.write_edited(&data, 1..=200, |key, _| !key.starts_with("abciResponsesKey"));
        assert_eq!(index(&db, &data, &[]).json()["blocks"]["without_results"], json!([[1, 200]]));
        blocks.write(&data, 1..=200);
        assert_eq!(index(&db, &data, &["--resync"]).json()["blocks"]["ledger"], json!([[1, 200]]));
        assert_same(&block_rows(&db), &block_rows(&whole));
    }
}

#[test]
fn state_and_blocks_are_one_chain_in_either_order() {
    let node = Node::generated(12);
    let fork = Node::new(Ledger::generated(Chain { holders: 10, accounts: 6 }, 12, 2));
    Blocks::of(&node.ledger).write(&node.path("data"), 1..=12);
    Blocks::of(&fork.ledger).write(&fork.path("data"), 1..=12);
    let (blocks_first, state_first) = (TestDb::sqlite(), TestDb::sqlite());
    index(&blocks_first, &node.path("data"), &["--height", "10"]).succeeds();
    index(&blocks_first, &fork.path("data"), &[]).fails(&["another chain"]);
    index(&blocks_first, &fork.snapshot(8), &[]).fails(&["block 8 has app hash"]);
    index(&blocks_first, &node.snapshot(8), &[]).succeeds();
    assert_eq!(heights(&blocks_first), json!([[1, 10]]));

    index(&state_first, &node.snapshot(8), &[]).succeeds();
    index(&state_first, &fork.path("data"), &[]).fails(&["block 8 has app hash"]);
    assert_eq!(heights(&state_first), Value::Null);
    index(&state_first, &node.path("data"), &[]).succeeds();
}

#[test]
fn streamed_blocks_count_as_read() {
    let (node, db) = (Node::generated(9), TestDb::sqlite());
    let report = index(&db, &node.stream(Form::Varint, 1..=9), &[]).json();
    assert_eq!(
        (&report["blocks"]["heights"], &report["blocks"]["source"]),
        (&json!([[1, 9]]), &Value::Null)
    );
}

#[test]
fn new_definitions_decode_the_messages_that_were_unknown() {
    let (node, mut blocks) = (Node::generated(1), Blocks::new("game"));
    let play = Message::any("/game.MsgPlay", Message::new().bytes(1, "e4"));
    let transactions = vec![Transaction::new(&[play], "", Vec::new())];
    blocks.push(Block { transactions, ..Block::default() }).write(&node.path("data"), 1..=1);
    let proto = node.path("game.proto");
    write(&proto, "syntax = 'proto3'; package game; message MsgPlay { string square = 1; }");
    let proto = proto.to_str().unwrap();
    let known = "select message ->> 'square' from messages where _raw is null";
    for command in ["index", "redecode"] {
        let db = TestDb::sqlite();
        index(&db, &node.path("data"), &[]).succeeds();
        assert!(rows(&db, known).is_empty());
        match command {
            "index" => index(&db, &node.path("data"), &["--proto", proto]).succeeds(),
            _ => rowcast(&["redecode", "--db", &db.address, "--proto", proto]).succeeds(),
        };
        assert_eq!(rows(&db, known), ["e4"]);
    }
}

#[test]
fn blocks_that_are_behind_the_state_are_stated_and_go_on_wherever_the_home_is() {
    let (node, db) = (Node::generated(30), TestDb::sqlite());
    let home = home(&node, &Blocks::of(&node.ledger), 1..=30, 1..=30);
    index(&db, &home, &["--transactions", "--height", "20"]).succeeds();
    let report = index(&db, &home, &["--no-transactions"]).json();
    assert_eq!([&report["blocks"]["behind"], &report["unread_blocks"]], [&json!([[21, 30]]); 2]);
    let verdict = rowcast(&["verify", "--format", "json", "--db", &db.address]).arg(&home).json();
    assert_eq!(
        verdict["ledger"]["unchecked"][1],
        json!({"heights": [[21, 30]], "reason": "no_ledger"})
    );

    std::fs::rename(&home, node.path("moved")).unwrap();
    assert_eq!(index(&db, &node.path("moved"), &[]).json()["blocks"]["heights"], json!([[1, 30]]));
    index(&db, &node.path("moved"), &["--transactions", "--from", "99"]).fails(&["99", "--from"]);
}

#[test]
fn no_block_is_read_below_a_table_that_was_pruned() {
    let (node, db) = (Node::generated(30), TestDb::sqlite());
    let home = home(&node, &Blocks::of(&node.ledger), 1..=30, 30..=30);
    index(&db, &home, &["--transactions", "--from", "10"]).succeeds();
    rowcast(&["prune", "--before", "20", "balance_changes", "--db", &db.address]).succeeds();
    let report = index(&db, &home, &["--transactions", "--from", "1"]).json();
    assert_eq!(
        [&report["blocks"]["ledger"], &report["blocks"]["older"]],
        [&json!([[20, 30]]), &json!([])]
    );
    assert!(report["warnings"].to_string().contains("pruned below height 20"));
    assert_eq!(rows(&db, "select min(height) from balance_changes"), ["20"]);
}

#[test]
fn a_damaged_block_does_not_stop_a_follower_that_did_not_ask_for_it() {
    let (node, db) = (Node::generated(12), TestDb::sqlite());
    let blocks = Blocks::of(&node.ledger);
    let path = node.database(1..=10);
    blocks.write_edited(&path.join("data"), 1..=12, |key, _| key != "P:6:0");
    index(&db, &path, &["--history"]).fails(&["block 6", "--no-transactions"]);
    let mut follower = Running::start(&mut index(&db, &path, &["--history", "--follow"]));
    follower.says("no more transactions are read");
    node.database(1..=12);
    follower.reaches(&db, 12);
    assert_eq!(status(&db)["blocks"]["behind"], json!([[6, 12]]));
}

#[test]
fn a_streamed_database_of_the_release_says_which_heights_lack_the_ledger() {
    let (node, db) = (Node::generated(9), TestDb::sqlite());
    index(&db, &node.stream(Form::Varint, 1..=6), &[]).succeeds();
    db.execute("update _rowcast_streams set cursor = cast(json_remove(cast(cursor as text), '$.streamed') as blob)");
    assert_eq!(status(&db)["blocks"]["older"], json!([[1, 6]]));
    let report = index(&db, &node.stream(Form::Varint, 7..=9), &[]).json();
    assert_eq!(
        [&report["blocks"]["older"], &report["blocks"]["heights"]],
        [&json!([[1, 6]]), &json!([[7, 9]])]
    );
}
