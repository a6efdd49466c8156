//! Pruned nodes, load balancers and fall-backs.

use std::collections::BTreeMap;
use std::sync::Mutex;

use rowcast_testkit::TestDb;
use serde_json::json;

use super::server::{Reply, RpcNode, Server, failure, height_of};
use super::{CHAIN, EXPECTED, TIP, block_rows, gives_all_rows, in_parallel, node};
use crate::harness::{Outcome, assert_same, index, rows};

/// The nodes take turns at each call, so that every call meets the first node first.
fn balancer(nodes: [RpcNode; 2]) -> Server {
    let turns = Mutex::new(BTreeMap::<String, usize>::new());
    Server::start(move |request| {
        let last = request.calls().last().unwrap();
        let mut turns = turns.lock().unwrap();
        let turn = turns.entry(format!("{} {}", last["method"], height_of(last))).or_insert(1);
        *turn += 1;
        nodes[*turn % 2].reply(request)
    })
}

pub(super) fn discarding() -> RpcNode {
    let mut node = node(1..=TIP);
    node.discards_results = true;
    node
}

#[test]
fn the_nodes_behind_a_balancer_may_differ() {
    let of_version = |version| RpcNode::new(&CHAIN, version, 1..=TIP);
    let cases = [
        [node(12..=TIP), node(1..=TIP)],
        [node(12..=TIP), node(1..=14)],
        [discarding(), node(1..=TIP)],
        [of_version("0.34.35"), of_version("0.37.15")],
        [of_version("0.37.15"), of_version("0.34.35")],
    ];
    in_parallel(cases, |nodes| gives_all_rows(&balancer(nodes), &[]));
}

#[test]
fn results_that_are_not_there_yet_are_waited_for() {
    let (node, asked) = (node(1..=TIP), Mutex::new(0));
    let server = Server::start(move |request| {
        request.each(|call| {
            let mut asked = asked.lock().unwrap();
            let is_last = call["method"] == "block_results" && height_of(call) == TIP - 1;
            *asked += u32::from(is_last);
            if is_last && *asked < 5 {
                return failure(call, "could not find results for height #20");
            }
            node.respond(call)
        })
    });
    gives_all_rows(&server, &[]);
}

#[test]
fn attributes_that_belie_the_version_are_not_stored() {
    let mut node = RpcNode::new(&CHAIN, "0.34.35", 1..=TIP);
    node.stated_version = "0.37.15";
    let server = node.serve();
    index(&TestDb::sqlite(), server.url(), &[]).fails(&["block 1", "encodes events otherwise"]);
}

#[test]
fn a_pruned_node_is_read_from_its_lowest_height_whatever_it_reports() {
    let expected = super::rows_from_files(12..=TIP - 1);
    in_parallel(["12", "1", "0"], |earliest| {
        let node = node(12..=TIP);
        let server = Server::start(move |request| {
            request.each(|call| {
                let mut response = node.respond(call);
                if let Some(stated) =
                    response.pointer_mut("/result/sync_info/earliest_block_height")
                {
                    *stated = earliest.into();
                }
                response
            })
        });
        let db = TestDb::sqlite();
        index(&db, server.url(), &["--from", "5"]).fails(&["blocks 5 to 11", "--from 12"]);
        index(&db, server.url(), &[]).succeeds();
        assert_same(&block_rows(&db), &expected);
    });
}

#[test]
fn a_node_that_prunes_during_the_read_is_read_from_where_it_then_begins() {
    let (before, after) = (node(5..=TIP), node(12..=TIP));
    let server = Server::start(move |request| {
        if request.number < 4 { before.reply(request) } else { after.reply(request) }
    });
    let report = index(&TestDb::sqlite(), server.url(), &[]).json();
    assert_eq!(report["blocks"]["heights"], json!([[12, TIP - 1]]));
}

#[test]
fn results_that_no_address_has_are_a_stated_hole() {
    let (server, db) = (discarding().serve(), TestDb::sqlite());
    let report = index(&db, server.url(), &[]).json();
    assert_eq!(report["blocks"]["heights"], json!([[1, TIP - 1]]));
    assert_eq!(report["blocks"]["ledger"], json!([]));
    assert_eq!(rows(&db, "select count(*), count(code) from transactions"), ["28|0"]);

    let keeping = node(1..=TIP).serve();
    index(&db, server.url(), &[keeping.address(), "--resync"]).succeeds();
    assert_same(&block_rows(&db), &EXPECTED);
}

#[test]
fn fall_backs_supply_what_the_first_address_lacks() {
    let (pruned, archive) = (node(12..=TIP).serve(), node(1..=11).serve());
    let down = Server::start(|_| Reply::new(503, ""));
    let db = TestDb::sqlite();
    let output = index(&db, down.url(), &[pruned.address(), archive.address()]).output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(log.contains(&format!("{} answers 503; going on without it", down.address())), "{log}");
    assert_same(&block_rows(&db), &EXPECTED);
    assert_eq!(archive.calls("block"), Vec::from_iter(1..=11));

    let (node, spare) = (node(1..=TIP), node(1..=TIP).serve());
    let dying =
        Server::start(move |it| if it.number < 4 { node.reply(it) } else { Reply::new(502, "") });
    gives_all_rows(&dying, &[spare.address()]);
}

#[test]
fn a_balancer_that_picks_a_node_for_each_connection_is_asked_on_new_ones() {
    in_parallel([discarding(), node(12..=TIP)], |lacking| {
        let nodes = [lacking, node(1..=TIP)];
        let server = Server::start(move |it| nodes[it.connection % 2].reply(it));
        gives_all_rows(&server, &["--concurrency", "1"]);
    });
}

#[test]
fn an_archive_that_is_away_at_the_start_does_not_cut_off_the_history() {
    let pruned = node(12..=TIP).serve();
    in_parallel([3, 5], |failures| {
        let archive = node(1..=TIP);
        let late = Server::start(move |it| {
            if it.number < failures { Reply::new(503, "") } else { archive.reply(it) }
        });
        gives_all_rows(&pruned, &[late.address()]);
    });

    in_parallel([false, true], |has_begun| {
        let (down, db) = (Server::start(|_| Reply::new(503, "")), TestDb::sqlite());
        if has_begun {
            index(&db, pruned.url(), &["--height", "14"]).succeeds();
        } else {
            index(&db, pruned.url(), &[down.address()]).fails(&["below 12", "--from 12"]);
        }
        let from: &[&str] = if has_begun { &[] } else { &["--from", "12"] };
        let report = index(&db, pruned.url(), &[down.address()]).args(from).json();
        assert_eq!(report["blocks"]["heights"], json!([[12, TIP - 1]]));
    });
}

#[test]
fn a_fall_back_that_never_answers_is_not_waited_for() {
    let silent = Server::start(|_| {
        loop {
            std::thread::park();
        }
    });
    gives_all_rows(&node(1..=TIP).serve(), &[silent.address()]);
    assert_eq!(silent.requests().len(), 1);
}

#[test]
fn no_block_below_the_first_height_is_fetched() {
    let server = node(1..=TIP).serve();
    index(&TestDb::sqlite(), server.url(), &["--from", "15"]).succeeds();
    assert_eq!(server.calls("block"), Vec::from_iter(15..=TIP));
}
