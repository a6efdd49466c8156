use std::path::PathBuf;

use rowcast_testkit::TestDb;
use rowcast_testkit::chain::{Chain, PREFIX, balance_entry, bech32};
use rowcast_testkit::ledger::{Form, Ledger, State};
use rowcast_testkit::proto::Message;

use super::Node;
use crate::harness::{Outcome, assert_same, index, rowcast, rows, state, status};

const VOTER: [u8; 20] = [5; 20];
const ONE: [u8; 8] = 1_u64.to_be_bytes();

fn sources(node: &Node) -> [PathBuf; 2] {
    [node.database(1..=node.ledger.height()), node.stream(Form::Sized(1), 1..=node.ledger.height())]
}

fn start() -> State {
    State::of(Chain { holders: 3, accounts: 3 }.stores())
}

fn proposal(content: Message) -> Message {
    let time = Message::new().number(1, 1_700_000_000);
    Message::new().number(1, 1).bytes(2, content).number(3, 2).bytes(5, &time).bytes(6, &time)
}

fn vote(weight: &str) -> Message {
    Message::new()
        .number(1, 1)
        .bytes(2, bech32(PREFIX, &VOTER))
        .bytes(4, Message::new().number(1, 1).bytes(2, weight))
}

fn missed(index: u64) -> Vec<u8> {
    [&[2, 20][..], &VOTER, &index.to_le_bytes()].concat()
}

#[test]
fn an_upgrade_deletes_in_the_old_layout_and_writes_in_the_new() {
    let metadata = Message::new().bytes(3, "uatom").bytes(4, "atom");
    let text = Message::any("/cosmos.gov.v1beta1.TextProposal", Message::new().bytes(1, "Title"));
    let mut first = start();
    first.version("bank", 2).version("gov", 2).version("upgrade", 1).version("slashing", 3);
    first.set("bank", &[b"\x01uatomuatom"], &metadata).set("upgrade", &[b"\x01v7"], ONE);
    first.set("gov", &[&[0], &ONE], proposal(text.clone())).set(
        "gov",
        &[&[0x20], &ONE, &[20], &VOTER],
        vote("250000000000000000"),
    );
    first.set("slashing", &[&missed(0)], []).set("slashing", &[&missed(1)], [8, 1]).set(
        "slashing",
        &[&missed(1030)],
        [8, 1],
    );
    let mut node = Node::new(Ledger::new(first));
    node.ledger.push(|state| _ = state.set("guestbook", &[b"a"], "1")).push(|state| {
        state
            .version("bank", 3)
            .version("gov", 3)
            .version("upgrade", 2)
            .version("slashing", 4)
            .version("mint", 1);
        state.delete("bank", &[b"\x01uatomuatom"]).set("bank", &[b"\x01uatom"], &metadata);
        state.delete("upgrade", &[b"\x01v7"]).set("upgrade", &[&[1], &ONE, b"v7"], [1]);
        let legacy =
            Message::any("/cosmos.gov.v1.MsgExecLegacyContent", Message::new().bytes(1, text));
        state.set("gov", &[&[0], &ONE], proposal(legacy)).set(
            "gov",
            &[&[0x20], &ONE, &[20], &VOTER],
            vote("0.250000000000000000"),
        );
        // Key 1 was a block, and is now the second chunk. The first has gone, as its block was not missed after all.
        let bitmap = [&1024_u64.to_be_bytes()[..], &(1_u64 << 6).to_be_bytes(), &[0; 120]].concat();
        state.delete("slashing", &[&missed(0)]).delete("slashing", &[&missed(1030)]).set(
            "slashing",
            &[&missed(1)],
            bitmap,
        );
        state.set("mint", &[&[0]], Message::new().bytes(1, "130000000000000000").bytes(2, "0"));
    });
    node.ledger.push(|state| _ = state.set("guestbook", &[b"a"], "2"));

    for (source, db) in sources(&node)
        .iter()
        .flat_map(|source| TestDb::each().into_iter().map(move |db| (source, db)))
    {
        index(&db, source, &["--history"]).succeeds();
        (1..=4).for_each(|height| {
            assert_same(&state(&db, Some(height)), &node.tables_at(height, &[]))
        });
        assert_eq!(
            rows(&db, "select base, display, _from, _to from bank_denom_metadata_history"),
            ["uatom|atom|1|null"]
        );
        assert_eq!(rows(&db, "select name, height from upgrade_applied_plans"), ["v7|1"]);
        assert_eq!(
            rows(&db, "select distinct options -> 0 ->> 'weight' from gov_votes_history"),
            ["0.25"]
        );
        assert_eq!(
            rows(&db, "select messages -> 0 -> 'content' ->> 'title', content from gov_proposals"),
            ["Title|null"]
        );
        assert_eq!(
            rows(&db, "select window_index, _from, _to from slashing_missed_blocks_history"),
            ["1030|1|null", "1|1|3"]
        );
        assert_eq!(rows(&db, "select inflation from mint_minter"), ["0.13"]);
    }
}

#[test]
fn stores_that_are_renamed_or_removed_leave_no_rows() {
    let mut first = start();
    first.version("crisis", 2).set(
        "crisis",
        &[&[1]],
        Message::new().bytes(1, "usample").bytes(2, "9"),
    );
    let mut node = Node::new(Ledger::new(first));
    node.ledger.push(|state| {
        let entries = state.0.remove("guestbook").unwrap();
        state.0.insert("notes".into(), entries);
        state.0.remove("crisis");
    });
    node.ledger.push(|state| _ = state.set("notes", &[b"a"], "1"));
    let [home, stream] = sources(&node);
    for (alone, together) in TestDb::each().into_iter().zip(TestDb::each()) {
        index(&alone, &home, &["--history"]).succeeds();
        index(&together, &home, &["--history"]).arg(&stream).succeeds();
        for db in [&alone, &together] {
            (1..=3).for_each(|height| {
                assert_same(&state(db, Some(height)), &node.tables_at(height, &[]))
            });
            assert_eq!(rows(db, "select distinct store from raw_entries"), ["notes"]);
        }
        assert_eq!(rows(&together, "select memo from transactions"), ["1/0", "2/0", "2/1"]);
    }
}

#[test]
fn an_unknown_older_version_stops_the_run_before_its_block_unless_it_is_set() {
    let mut node = Node::generated(3);
    node.ledger.push(|state| _ = state.version("bank", 0));
    node.ledger.push(|state| _ = state.set("bank", &[b"\x00new"], "0"));
    for source in sources(&node) {
        let db = TestDb::sqlite();
        index(&db, &source, &["--from", "1"]).fails(&[
            "at height 4",
            "`bank` has version 0",
            "stay at height 3",
            "--module-version bank=N",
        ]);
        assert_eq!(status(&db)["height"], 3);
        index(&db, &source, &["--module-version", "bank=4"]).succeeds();
        assert_same(&state(&db, None), &node.tables_at(5, &["--module-version", "bank=4"]));
    }
    let report = index(&TestDb::sqlite(), &node.snapshot(5), &[]).json();
    assert!(report["unread_tables"]["bank_supply"].as_str().unwrap().contains("version 0"));
}

#[test]
fn a_newer_version_is_followed_unless_the_run_is_strict() {
    let key = || balance_entry(&VOTER, "unew", 0).0;
    let mut node = Node::generated(3);
    node.ledger.push(|state| _ = state.version("bank", 99).set("bank", &[&key()], "5"));
    node.ledger.push(|state| _ = state.set("bank", &[&key()], Message::new().number(7, 1)));
    node.ledger.push(|state| _ = state.set("bank", &[&key()], "6"));
    for source in sources(&node) {
        for db in TestDb::each() {
            index(&db, &source, &["--history", "--strict"])
                .fails(&["`bank` has version 99", "stay at height 3"]);
            let at = |height: &str, sql: &str| {
                rowcast(&["sql", "--db", &db.address, "--at", height, sql])
            };
            let totals =
                ["select sum(liquid) from holdings", "select sum(amount) from bank_balances"];

            let report = index(&db, &source, &["--history", "--height", "5"]).json();
            assert!(report["incomplete_tables"]["bank_balances"].is_string(), "{report}");
            let report = index(&db, &source, &["--history"]).json();
            assert!(report["incomplete_tables"].is_null(), "{report}");
            for height in [3, 4, 6] {
                assert_same(&state(&db, Some(height)), &node.tables_at(height, &[]));
            }
            for sql in totals {
                at("4", sql).succeeds();
                at("5", sql).fails(&["version 99", "raw_entries"]);
            }
            let versions =
                "select amount, _from, _to from bank_balances_history where denom = 'unew'";
            assert_eq!(rows(&db, versions), ["5|4|5", "6|6|null"]);

            // This is what a rowcast that knows the version does.
            rowcast(&["redecode", "--db", &db.address, "--module-version", "bank=4"]).succeeds();
            assert_same(&state(&db, None), &node.tables_at(6, &["--module-version", "bank=4"]));
        }
    }
}
