//! Blocks have a checkpoint of their own, and can be filled in.

use rowcast_testkit::TestDb;
use rowcast_testkit::blocks::Blocks;
use serde_json::json;

use super::{block_rows, home};
use crate::follow::Node;
use crate::harness::{Outcome, assert_same, index};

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
