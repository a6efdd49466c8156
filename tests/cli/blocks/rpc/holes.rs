//! A block is stored without results only if no address can come to have them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use rowcast_testkit::TestDb;
use serde_json::json;

use super::nodes::discarding;
use super::server::{Reply, Server, failure, height_of};
use super::{EXPECTED, TIP, block_rows, node};
use crate::follow::Running;
use crate::harness::{Outcome, assert_same, index, rows};

/// A node that does not find the results of the heights for which `lacks` holds.
fn lacking(lacks: impl Fn(u64) -> bool + Send + Sync + 'static) -> Server {
    let node = node(1..=TIP);
    Server::start(move |request| {
        request.each(|call| match call["method"] == "block_results" && lacks(height_of(call)) {
            true => failure(call, "could not find results for height"),
            false => node.respond(call),
        })
    })
}

#[test]
fn a_follower_waits_for_an_address_that_lags() {
    let has_caught_up = Arc::new(AtomicBool::new(false));
    let (nodes, shared) = ([node(1..=10), node(1..=TIP)], Arc::clone(&has_caught_up));
    let first =
        Server::start(move |it| nodes[usize::from(shared.load(Ordering::SeqCst))].reply(it));
    let (spare, db) = (discarding().serve(), TestDb::sqlite());
    let mut follower = Running::start(&mut index(&db, first.url(), &[spare.address(), "--follow"]));
    follower.says(&format!("{} has not reached that height", first.address()));
    assert_eq!(rows(&db, "select max(height), count(balance_change_count) from blocks"), ["10|10"]);
    has_caught_up.store(true, Ordering::SeqCst);
    follower.reaches(&db, TIP - 1);
    follower.terminate();
    assert_same(&block_rows(&db), &EXPECTED);
}

#[test]
fn an_address_that_has_not_answered_may_have_the_results() {
    let (down, spare) = (Server::start(|_| Reply::new(503, "")), discarding().serve());
    index(&TestDb::sqlite(), down.url(), &[spare.address()])
        .fails(&["discards results", &format!("{} has not answered", down.address())]);
}

#[test]
fn an_address_that_lags_and_discards_results_is_not_waited_for() {
    let mut lagging = discarding();
    lagging.heights = 1..=10;
    let (first, spare) = (lagging.serve(), discarding().serve());
    let report = index(&TestDb::sqlite(), first.url(), &[spare.address()]).json();
    assert_eq!(report["blocks"]["heights"], json!([[1, TIP - 1]]));
}

#[test]
fn one_block_without_results_does_not_take_the_next_with_it() {
    let tries: [AtomicU32; 2] = Default::default();
    let server = lacking(move |height| match height {
        9 | 10 => tries[height as usize - 9].fetch_add(1, Ordering::SeqCst) < 6,
        _ => height == 8,
    });
    let report = index(&TestDb::sqlite(), server.url(), &[]).json();
    assert_eq!(report["blocks"]["ledger"], json!([[1, 7], [9, TIP - 1]]));
}

#[test]
fn a_node_that_finds_no_results_at_all_gives_its_blocks() {
    let server = lacking(|_| true);
    let report = index(&TestDb::sqlite(), server.url(), &[]).json();
    assert_eq!(report["blocks"]["heights"], json!([[1, TIP - 1]]));
    assert_eq!(report["blocks"]["ledger"], json!([]));
}
