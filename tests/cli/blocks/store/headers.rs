//! Without `--transactions`, a block store still gives `blocks` their time and hash.

use rowcast_testkit::TestDb;
use rowcast_testkit::blocks::{Block, Blocks};
use rowcast_testkit::proto::Message;
use serde_json::json;

use super::{home, warnings};
use crate::follow::Node;
use crate::harness::{Outcome, index, rowcast, rows};

const HASHES: &str =
    "select height, hash from blocks where time is not null and proposer_address is not null";
const ONLY_STATE: &[&str] = &["--history", "--no-transactions"];

fn hashes(blocks: &Blocks, heights: impl IntoIterator<Item = u64>) -> Vec<String> {
    let line = |height| format!("{height}|{}", hex::encode(&blocks.at(height).id.hash));
    heights.into_iter().map(line).collect()
}

#[test]
fn the_summary_says_which_blocks_were_left() {
    let node = Node::generated(8);
    let blocks = Blocks::of(&node.ledger);
    let home = home(&node, &blocks, 3..=8, 8..=8);
    for db in TestDb::each() {
        let report = index(&db, &home, &[]).json();
        assert_eq!((&report["unread_blocks"], warnings(&report)), (&json!([[3, 8]]), "[]".into()));
        assert_eq!(rows(&db, HASHES), hashes(&blocks, [8]));
        assert_eq!(rows(&db, "select count(tx_count) from blocks"), ["0"]);
        let text = rowcast(&["index", "--db", &db.address]).arg(&home).succeeds();
        assert!(text.contains("the node's blocks 3 to 8: --transactions reads"), "{text}");
    }
}

#[test]
fn rows_from_before_get_every_header_that_pruning_has_left() {
    for db in TestDb::each() {
        let node = Node::generated(8);
        let (blocks, home) = (Blocks::of(&node.ledger), node.database(1..=8));
        index(&db, &home, &["--history", "--from", "1", "--height", "7"]).succeeds();
        assert_eq!(rows(&db, "select count(*), count(hash) from blocks"), ["7|0"]);

        // The node has pruned up to block 6, and keeps three more headers for evidence.
        blocks.write_edited(&home.join("data"), 3..=8, |key, value| {
            if key == "blockStore" {
                *value = Message::new().number(1, 6).number(2, 8).0;
            }
            !["P:3:0", "P:4:0", "P:5:0"].contains(&key)
        });
        assert_eq!(index(&db, &home, ONLY_STATE).json()["unread_blocks"], json!([[6, 8]]));
        assert_eq!(rows(&db, HASHES), hashes(&blocks, 3..=8));
    }
}

#[test]
fn damaged_headers_cost_one_warning() {
    let (node, db) = (Node::generated(5), TestDb::sqlite());
    let (blocks, home) = (Blocks::of(&node.ledger), node.database(1..=5));
    blocks.write_edited(&home.join("data"), 1..=5, |key, value| {
        if ["H:2", "H:4"].contains(&key) {
            *value.last_mut().unwrap() ^= 1;
        }
        true
    });
    let report = index(&db, &home, &[ONLY_STATE, &["--from", "1"]].concat()).json();
    assert_eq!(warnings(&report).matches("get no time or hash").count(), 1, "{report}");
    assert_eq!(rows(&db, HASHES), hashes(&blocks, [1, 3, 5]));
}

#[test]
fn another_chains_block_store_gives_nothing() {
    let node = Node::generated(6);
    let mut renamed = Blocks::new("other-1");
    (1..=6).for_each(|_| _ = renamed.push(Block::default()));
    let restarted = Blocks::edited(&node.ledger, |_, block| block.app_hash[0] ^= 1);
    for (blocks, cause) in [(renamed, "another: chain `other-1`"), (restarted, "has app hash")] {
        let (home, db) = (home(&node, &blocks, 1..=6, 5..=5), TestDb::sqlite());
        let report = index(&db, &home, &[]).json();
        assert!(warnings(&report).contains("blockstore.db is another chain's"), "{report}");
        index(&db, &home, &["--transactions"]).fails(&[cause]);
        assert_eq!(
            rows(&db, "select count(*), count(hash), count(tx_count) from blocks"),
            ["1|0|0"]
        );
    }
}
