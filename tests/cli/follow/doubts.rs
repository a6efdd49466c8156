//! What a source does not prove is not passed off as proven.

use std::fs;

use rowcast_testkit::TestDb;
use rowcast_testkit::chain::Chain;
use rowcast_testkit::ledger::{Form, Ledger};

use super::Node;
use crate::harness::{Outcome, index, rows};

#[test]
fn a_state_is_not_given_another_chains_block() {
    let (node, other) =
        (Node::generated(4), Ledger::generated(Chain { holders: 10, accounts: 6 }, 4, 99));
    other.write_stream(&node.path("other"), Form::Sized(1), [4]);
    index(&TestDb::sqlite(), &node.database(4..=4), &[])
        .arg(node.path("other"))
        .fails(&["block 4 has app hash"]);
}

#[test]
fn a_block_that_lacks_a_transactions_file_has_no_count() {
    let (node, db) = (Node::generated(4), TestDb::sqlite());
    let stream = node.stream(Form::Early, 1..=4);
    fs::remove_file(stream.join("block-2-tx-1")).unwrap();
    index(&db, &stream, &[]).succeeds();
    assert_eq!(rows(&db, "select height, tx_count from blocks"), ["1|1", "2|null", "3|0"]);
}

#[test]
fn an_app_hash_is_said_to_prove_only_its_own_height() {
    let node = Node::generated(3);
    let (home, hash) = (node.database(1..=3), node.ledger.app_hash(3));
    let warnings = |flags: &[&str]| {
        index(&TestDb::sqlite(), &home, flags).args(["--app-hash", &hash]).json()["warnings"]
            .to_string()
    };
    assert!(warnings(&["--history"]).contains("only the last height"));
    assert_eq!(warnings(&[]), "[]");
}
