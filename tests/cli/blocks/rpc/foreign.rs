//! Results name no chain, and those of blocks without transactions all have one hash.

use rowcast_testkit::TestDb;
use rowcast_testkit::blocks::{Block, Blocks, Event};

use super::server::{Reply, Request, RpcNode, Server, failure};
use super::{TIP, another_chain, in_parallel, node};
use crate::follow::Running;
use crate::harness::{Outcome, index, rows};

/// A chain without transactions, each of whose blocks has an event that is named after it.
fn quiet(name: &str, version: &'static str) -> RpcNode {
    let mut blocks = Blocks::new(name);
    for _ in 0..TIP {
        let (events, app_hash) = (vec![Event::new(name, &[])], [name.as_bytes()[0]; 32]);
        blocks.push(Block { events, app_hash, ..Block::default() });
    }
    RpcNode::new(&blocks, version, 1..=TIP)
}

fn events(db: &TestDb) -> Vec<String> {
    rows(db, "select type, count(*) from events group by type")
}

#[test]
fn an_address_that_turns_into_another_chain_gives_none_of_its_events() {
    let turns: [fn(&Request) -> bool; 4] = [
        |request| request.number % 4 == 3,
        |request| request.number >= 7,
        |request| request.asks("block_results", 1),
        |request| request.asks("block_results", 9),
    ];
    in_parallel(turns, |is_foreign| {
        let (ours, theirs) = (quiet("main", "0.37.15"), quiet("test", "0.37.15"));
        let (spare, db) = (ours.clone().serve(), TestDb::sqlite());
        let mixed = Server::start(move |it| if is_foreign(it) { &theirs } else { &ours }.reply(it));
        let output = index(&db, mixed.url(), &[spare.address()]).output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(log.contains(&format!("{} is of chain `test`", mixed.address())), "{log}");
        assert_eq!(events(&db), ["main|20"]);
    });
}

#[test]
fn results_are_not_taken_from_a_batch_that_does_not_show_the_chain() {
    let (ours, theirs) = (quiet("main", "0.37.15"), quiet("test", "0.37.15"));
    let is_first = std::sync::atomic::AtomicBool::new(true);
    let server = Server::start(move |request| {
        if !request.asks("block_results", 9)
            || !is_first.swap(false, std::sync::atomic::Ordering::SeqCst)
        {
            return ours.reply(request);
        }
        request.each(|call| match call["method"] == "block_results" {
            true => theirs.respond(call),
            false => failure(call, "busy"),
        })
    });
    let db = TestDb::sqlite();
    index(&db, server.url(), &[]).succeeds();
    assert_eq!(events(&db), ["main|20"]);
}

#[test]
fn a_sole_address_that_turns_into_another_chain_ends_even_a_follower() {
    in_parallel([1, 9], |height| {
        let (ours, theirs) = (quiet("main", "0.37.15"), quiet("test", "0.37.15"));
        let server = Server::start(move |it| {
            if it.asks("block", height) { &theirs } else { &ours }.reply(it)
        });
        index(&TestDb::sqlite(), server.url(), &["--follow"]).fails(&["`test`, not `main`"]);
    });
}

#[test]
fn an_app_hash_ties_results_to_their_block_without_batches() {
    let (ours, theirs) = (quiet("main", "0.38.21"), quiet("test", "0.38.21"));
    let server = Server::start(move |request| match request.body.is_array() {
        true => Reply::new(400, ""),
        false if request.asks("block_results", 9) => theirs.reply(request),
        false => ours.reply(request),
    });
    let db = TestDb::sqlite();
    index(&db, server.url(), &[]).fails(&["block 9", "results do not match"]);
    assert_eq!(events(&db), ["main|8"]);
}

#[test]
fn an_address_of_another_chain_is_refused_by_name() {
    let (ours, other) = (node(1..=TIP).serve(), another_chain().serve());
    let named = format!("{} is of chain `other-1`", other.address());
    index(&TestDb::sqlite(), ours.url(), &[other.address()]).fails(&["not one chain", &named]);

    // One that is away at the start is found out later.
    let stranger = another_chain();
    let late = Server::start(
        move |it| if it.number < 3 { Reply::new(503, "") } else { stranger.reply(it) },
    );
    let db = TestDb::sqlite();
    let mut follower = Running::start(&mut index(&db, late.url(), &[ours.address(), "--follow"]));
    follower.says(&format!("{} is of chain `other-1`", late.address()));
    follower.reaches(&db, TIP - 1);
    follower.terminate();
    assert!(late.calls("block").is_empty());
}
