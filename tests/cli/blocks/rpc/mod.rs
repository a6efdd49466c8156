//! Blocks from CometBFT's RPC.

mod faults;
mod foreign;
mod holes;
mod keys;
mod nodes;
pub(super) mod server;

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use rowcast_testkit::TestDb;
use rowcast_testkit::blocks::{Block, Blocks, Event};
use serde_json::json;

use self::server::{Reply, RpcNode, Server};
use super::block_rows;
use crate::follow::{Node, Running};
use crate::harness::{Dump, Outcome, assert_same, index, state};

/// The last block of the chain. The RPC gives those before it.
const TIP: u64 = 21;

fn blocks_of(node: &Node) -> Blocks {
    Blocks::edited(&node.ledger, |height, block| match height % 4 {
        // These words are also valid base64.
        1 => block.events.push(Event::new("ends", &[("mode", "EndBlock")])),
        2 => block.events.push(Event::new("odd", &[("empty", ""), ("quoted", "\"é\\\n")])),
        _ => {}
    })
}

static CHAIN: LazyLock<Blocks> = LazyLock::new(|| blocks_of(&Node::generated(TIP)));
/// What the block store gives for the blocks below the tip.
static EXPECTED: LazyLock<Dump> = LazyLock::new(|| rows_from_files(1..=TIP - 1));

fn rows_from_files(heights: RangeInclusive<u64>) -> Dump {
    let (folder, db) = (tempfile::tempdir().unwrap(), TestDb::sqlite());
    CHAIN.write(folder.path(), heights);
    index(&db, folder.path(), &[]).succeeds();
    block_rows(&db)
}

fn node(heights: RangeInclusive<u64>) -> RpcNode {
    RpcNode::new(&CHAIN, "0.38.21", heights)
}

fn another_chain() -> RpcNode {
    let mut blocks = Blocks::new("other-1");
    (0..TIP).for_each(|_| _ = blocks.push(Block::default()));
    RpcNode::new(&blocks, "0.38.21", 1..=TIP)
}

#[track_caller]
fn gives_all_rows(server: &Server, flags: &[&str]) {
    let db = TestDb::sqlite();
    index(&db, server.url(), flags).succeeds();
    assert_same(&block_rows(&db), &EXPECTED);
}

/// Runs cases that mostly wait side by side.
fn in_parallel<T: Send>(cases: impl IntoIterator<Item = T>, check: impl Fn(T) + Sync) {
    let check = &check;
    std::thread::scope(|scope| {
        cases.into_iter().for_each(|case| _ = scope.spawn(move || check(case)))
    });
}

#[test]
fn each_version_gives_the_rows_of_the_block_store() {
    for (version, stated_version) in [
        ("0.34.35", "v0.34.27"),
        ("0.34.35", ""),
        ("0.37.15", "0.37.0-alpha"),
        ("0.37.15", "unreleased-main"),
        ("1.0.1", "1.0.1"),
    ] {
        let mut node = RpcNode::new(&CHAIN, version, 1..=TIP);
        node.stated_version = stated_version;
        gives_all_rows(&node.serve(), &[]);
    }
}

#[test]
fn each_block_is_fetched_once_and_in_batches() {
    for db in TestDb::each() {
        let server = node(1..=TIP).serve();
        let report = index(&db, server.url(), &[]).json();
        assert_eq!(report["blocks"]["ledger"], json!([[1, TIP - 1]]));
        assert_same(&block_rows(&db), &EXPECTED);
        assert_eq!(server.calls("block"), Vec::from_iter(1..=TIP));
        assert_eq!(server.calls("block_results"), Vec::from_iter(1..TIP));
        assert_eq!(server.requests().iter().map(|it| it.calls().len()).max(), Some(10));
    }
}

#[test]
fn the_limits_of_a_user_hold() {
    let (node, under_way) = (node(1..=TIP), AtomicU64::new(0));
    let server = Server::start(move |request| {
        let is_alone = under_way.fetch_add(1, Ordering::SeqCst) == 0;
        let reply = node.reply(request);
        std::thread::sleep(std::time::Duration::from_millis(40));
        under_way.fetch_sub(1, Ordering::SeqCst);
        if is_alone { reply } else { Reply::new(400, "") }
    });
    gives_all_rows(&server, &["--concurrency", "1", "--rate", "59"]);
    assert_eq!(server.calls("block"), Vec::from_iter(1..=TIP));
    assert_eq!(server.requests().iter().map(|it| it.calls().len()).max(), Some(5));
}

#[test]
fn with_a_state_it_is_one_chain_in_any_order() {
    let (server, files) = (node(1..=TIP).serve(), Node::generated(TIP));
    let (snapshot, home) = (files.snapshot(10), files.database(10..=10));
    let (rpc, snapshot, home) = (server.url(), snapshot.as_path(), home.as_path());
    let (tables, other) = (files.tables_at(10, &[]), another_chain().serve());
    for runs in
        [vec![vec![snapshot, rpc]], vec![vec![rpc], vec![home]], vec![vec![home], vec![rpc]]]
    {
        let db = TestDb::sqlite();
        for sources in runs {
            index(&db, sources[0], &[]).args(&sources[1..]).succeeds();
        }
        index(&db, other.url(), &[]).fails(&["another", "`other-1`"]);
        assert_same(&block_rows(&db), &EXPECTED);
        assert_eq!(state(&db, None)["bank_balances"], tables["bank_balances"]);
    }
}

#[test]
fn a_follower_backfills_and_outlives_an_outage() {
    /// While the tip is this, the node is away.
    const AWAY: u64 = 0;
    let tip = Arc::new(AtomicU64::new(13));
    let (whole, shared) = (node(1..=TIP), Arc::clone(&tip));
    let server = Server::start(move |request| {
        let mut node = whole.clone();
        node.heights = 1..=shared.load(Ordering::SeqCst);
        if node.heights.is_empty() { Reply::new(404, "") } else { node.reply(request) }
    });
    let db = TestDb::sqlite();
    index(&db, server.url(), &["--from", "10"]).succeeds();
    tip.store(15, Ordering::SeqCst);
    let mut follower = Running::start(&mut index(&db, server.url(), &["--follow", "--from", "1"]));
    let has = |last: u64| {
        crate::follow::wait_until(|| {
            crate::harness::rows(&db, "select count(*) from blocks") == [last.to_string()]
        });
    };
    has(14);
    tip.store(AWAY, Ordering::SeqCst);
    follower.says("answers 404");
    tip.store(TIP, Ordering::SeqCst);
    has(TIP - 1);
    follower.terminate();
    assert_same(&block_rows(&db), &EXPECTED);
    assert!(server.calls("block").ends_with(&Vec::from_iter(14..=TIP)));
}

#[test]
fn a_signal_ends_a_follower_that_is_told_to_wait() {
    let server = Server::start(|_| Reply::new(429, "").with("retry-after: 100"));
    let db = TestDb::sqlite();
    let mut follower = Running::start(&mut index(&db, server.url(), &["--follow"]));
    follower.says("waiting 100 s");
    follower.terminate();
    assert_eq!(server.requests().len(), 1);
}
