//! `layout suggest`, and layouts that are guesses.

use std::path::Path;

use rowcast_testkit::chain::Chain;
use rowcast_testkit::ledger::{Ledger, State};
use rowcast_testkit::proto::Message;
use rowcast_testkit::{TestDb, shared, unpack};
use serde_json::{Value, json};

use crate::follow::Node;
use crate::harness::{Outcome, assert_same, index, rowcast, rows, state, status, write};

pub(super) fn redecode(db: &TestDb, layout: &Path) -> std::process::Command {
    let mut command = rowcast(&["redecode", "--format", "json", "--db", &db.address, "--layout"]);
    command.arg(layout);
    command
}

pub(super) fn counts(report: &Value) -> Value {
    json!([report["moved"], report["guessed"], report["raw"]])
}

pub(super) fn start() -> State {
    let mut state = State::of(Chain { holders: 1, accounts: 1 }.stores());
    state.0.remove("guestbook");
    state
}

#[test]
fn a_draft_of_a_real_chain_counts_only_typed_values_and_loses_no_byte() {
    for (name, typed, plain) in [("warden-050-wasm", 6, 6), ("nucleus-046", 0, 6)] {
        let Some(set) = shared(&format!("cosmos/{name}")) else { return };
        let data = unpack(&set.join("application.db.tar.gz"));
        let (draft, bytes) =
            (data.path().join("draft.toml"), "select store, key, value from raw_entries");
        for (db, direct) in TestDb::each().into_iter().zip(TestDb::each()) {
            index(&db, data.path(), &[]).succeeds();
            let before = rows(&db, bytes);
            let text = rowcast(&["layout", "suggest", "--db", &db.address]).succeeds();
            assert!(text.contains(&format!("values of {typed} of {} entries", typed + plain)));
            assert_eq!(text.matches("[[entry]]").count(), text.matches("\nguess = true").count());
            write(&draft, text);
            for _ in 0..2 {
                assert_eq!(counts(&redecode(&db, &draft).json()), json!([typed, typed, plain]));
            }
            assert_eq!(rows(&db, bytes), before);
            let loaded = index(&direct, data.path(), &["--strict", "--layout"]).arg(&draft).json();
            assert_same(&state(&db, None), &state(&direct, None));
            assert_eq!(status(&db)["stores"], loaded["stores"]);
        }
    }
}

#[test]
fn a_guess_is_corrected_without_the_node_and_with_its_history() {
    let mut first = start();
    first.set("game", &[b"\x01ada"], "1500000000000000000");
    let mut node = Node::new(Ledger::new(first));
    node.ledger.push(|state| _ = state.set("game", &[b"\x01bob"], "7"));
    node.ledger.push(|state| _ = state.delete("game", &[b"\x01bob"]));
    node.ledger.push(|state| _ = state.set("game", &[b"\x01ada"], "2500000000000000000"));
    let (home, file) = (node.database(1..=4), node.path("game.toml"));
    let layout = |table: &str, key: &str, value: &str, guess: bool| {
        let entry =
            format!("table = '{table}', key = '0x01 {key}', value = '{value}', guess = {guess}");
        write(&file, format!("store = 'game'\nentry = [{{ {entry} }}]"));
    };
    for db in TestDb::each() {
        layout("first", "key1:hex", "int", true);
        index(&db, &home, &["--history", "--layout"]).arg(&file).succeeds();
        assert_eq!(rows(&db, "select * from first"), ["616461|2500000000000000000"]);
        assert_eq!(rows(&db, "select key from raw_entries"), ["01616461"]);

        layout("first", "player:text", "bytes", true);
        assert_eq!(counts(&redecode(&db, &file).json()), json!([0, 0, 1]));
        layout("scores", "player:text", "points:int", true);
        assert_eq!(counts(&redecode(&db, &file).json()), json!([1, 1, 0]));
        rowcast(&["sql", "--db", &db.address, "select * from first"]).fails(&["first"]);
        layout("scores", "player:text", "points:dec", false);
        assert_eq!(counts(&redecode(&db, &file).json()), json!([1, 0, 0]));

        let flags = ["--layout", file.to_str().unwrap()];
        for height in 1..=4 {
            assert_same(&state(&db, Some(height)), &node.tables_at(height, &flags));
        }
        assert_eq!(rows(&db, "select * from scores"), ["ada|2.5"]);
        assert_eq!(
            status(&db)["stores"]["game"],
            json!({"entries": 1, "decoded": 1, "skipped": 0, "raw": 0})
        );

        // The bytes are gone now, so it cannot be a guess again.
        layout("scores", "player:text", "points:dec", true);
        redecode(&db, &file).fails(&["is now a guess"]);
    }
}

#[test]
fn a_message_is_named_only_where_the_evidence_singles_it_out() {
    let coin = |denom: &str| Message::new().bytes(1, denom).bytes(2, "15");
    let mut first = start();
    first
        .set("shop", &[b"Order/1"], Message::new().bytes(1, "ada").number(2, 1))
        .set("shop", &[b"\x01a"], Message::new().bytes(1, "ada").number(2, 1))
        .set(
            "shop",
            &[b"\x02a"],
            Message::new().bytes(1, "ada").bytes(2, coin("utea")).bytes(3, "x"),
        )
        .set("vault", &[b"\x01a"], coin("100"))
        .set("vault", &[b"\x02utea"], coin("utea"))
        .set("vault", &[b"\x03"], "50000000000000000");
    let (node, db) = (Node::new(Ledger::new(first)), TestDb::sqlite());
    write(
        &node.path("shop.proto"),
        "syntax = 'proto3'; package shop.shop.v1; import 'cosmos/base/v1beta1/coin.proto';
         message Order { string owner = 1; uint64 id = 2; }
         message Review { string author = 1; uint64 stars = 2; }
         message Item { string name = 1; cosmos.base.v1beta1.Coin price = 2; string note = 3; }
         message MsgAdd { string name = 1; cosmos.base.v1beta1.Coin price = 2; string note = 3; }",
    );
    index(&db, &node.snapshot(1), &[]).succeeds();
    let draft = rowcast(&["layout", "suggest", "--db", &db.address, "--proto"])
        .arg(node.path("shop.proto"))
        .succeeds();
    let values: Vec<&str> =
        draft.lines().filter_map(|line| line.strip_prefix("value = ")).collect();
    let expected = ["bytes", "shop.shop.v1.Item", "shop.shop.v1.Order", "bytes", "bytes", "text"];
    assert_eq!(values, expected.map(|value| format!("\"{value}\"")), "{draft}");
    assert!(draft.contains("These fit: shop.shop.v1.Review, shop.shop.v1.Order"), "{draft}");
    assert!(draft.contains("These fit: cosmos.base.v1beta1.DecCoin, cosmos.base.v1beta1.Coin"));
}
