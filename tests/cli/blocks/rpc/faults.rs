//! What a server may do wrong is tried again, and never stored.

use std::io::Write;

use rowcast_testkit::TestDb;
use serde_json::{Value, json};

use super::server::{Reply, Request, Server, failure, height_of};
use super::{TIP, gives_all_rows, in_parallel, node};
use crate::harness::{Outcome, index, rows};

/// The block that the faults are about. It has transactions.
const HEIGHT: u64 = 8;

type Fault = fn(&Request) -> Reply;

fn sound(request: &Request) -> Reply {
    node(1..=TIP).reply(request)
}

/// Replaces a value in the response to the call of `method` for the block.
fn altered(request: &Request, method: &str, pointer: &str, value: Value) -> Reply {
    let node = node(1..=TIP);
    request.each(|call| {
        let mut response = node.respond(call);
        if call["method"] == method && height_of(call) == HEIGHT {
            *response["result"].pointer_mut(pointer).unwrap() = value.clone();
        }
        response
    })
}

/// Replies whose content is wrong, each with the cause that the error names.
const WRONG: [(Fault, &str); 7] = [
    (|it| altered(it, "block", "/block/data/txs/0", json!("AAAA")), "transactions do not match"),
    (|it| altered(it, "block", "/block/header/app_hash", json!("00")), "header does not match"),
    (|it| altered(it, "block_results", "/txs_results/0/code", json!(0)), "results do not match"),
    (|it| altered(it, "block_results", "/txs_results", Value::Null), "results do not match"),
    (|it| altered(it, "block_results", "/height", json!("9")), "results of block 9"),
    (|it| altered(it, "block", "", json!({ "jsonrpc": 1 })), "not CometBFT's JSON"),
    (|it| altered(it, "block_results", "/app_hash", json!("AAA=")), "results do not match"),
];

const BROKEN: [Fault; 9] = [
    |request| Reply { is_cut: true, ..sound(request) },
    |_| Reply::new(200, r#"{"jsonrpc":"2.0","id":1,"result":{"hei"#),
    |_| Reply::new(200, "<html>Just a moment</html>"),
    |_| Reply::new(200, "[]"),
    |_| Reply::new(502, "<html>Bad gateway</html>"),
    |_| Reply::new(429, "").with("retry-after: 1"),
    |request| request.each(|call| failure(call, "rate limit exceeded")),
    |request| request.each(|call| failure(call, "could not find results for height #8")),
    |request| altered(request, "block", "/block", Value::Null),
];

fn is_about_block(request: &Request) -> bool {
    request.asks("block", HEIGHT) || request.asks("block_results", HEIGHT)
}

#[test]
fn a_fault_that_passes_leaves_no_trace() {
    in_parallel(BROKEN.into_iter().chain(WRONG.map(|(fault, _)| fault)), |fault| {
        let times = std::sync::atomic::AtomicU32::new(0);
        let server = Server::start(move |request| {
            let is_faulty = is_about_block(request)
                && times.fetch_add(1, std::sync::atomic::Ordering::SeqCst) < 3;
            if is_faulty { fault(request) } else { sound(request) }
        });
        gives_all_rows(&server, &[]);
        assert!(server.requests().iter().filter(|it| is_about_block(it)).count() > 1);
    });
}

#[test]
fn a_wrong_reply_that_lasts_is_refused_by_height_or_taken_from_a_fall_back() {
    in_parallel(WRONG, |(fault, cause)| {
        let (server, db) = (Server::start(fault), TestDb::sqlite());
        index(&db, server.url(), &[]).fails(&["block 8", server.address(), cause]);
        // A block also needs the header after it.
        let stored = rows(&db, "select max(height) from blocks");
        assert!(stored == ["6"] || stored == ["7"], "{stored:?}");
        let spare = node(1..=TIP).serve();
        index(&db, server.url(), &[spare.address()]).succeeds();
        crate::harness::assert_same(&super::block_rows(&db), &super::EXPECTED);
    });
}

#[test]
fn an_outage_that_lasts_ends_a_single_run_and_makes_no_hole() {
    let server = Server::start(|request| {
        let is_faulty = request.asks("block_results", HEIGHT);
        if is_faulty { Reply::new(200, "<html>") } else { sound(request) }
    });
    let (mut discarding, db) = (node(1..=TIP), TestDb::sqlite());
    discarding.discards_results = true;
    let spare = discarding.serve();
    index(&db, server.url(), &[spare.address()]).fails(&[
        "block 8",
        "not JSON",
        "discards results",
    ]);
    assert_eq!(rows(&db, "select max(height), count(balance_change_count) from blocks"), ["7|7"]);
}

#[test]
fn batches_are_fitted_to_the_server() {
    let servers: [Fault; 5] = [
        |request| match request.calls().len() {
            ..=3 => sound(request),
            _ => Reply::new(200, failure(&Value::Null, "batch request exceeds maximum (3)")),
        },
        |request| if request.body.is_array() { Reply::new(403, "") } else { sound(request) },
        |request| if request.body.is_array() { Reply::new(500, "") } else { sound(request) },
        |request| {
            let (node, calls) = (node(1..=TIP), request.calls().iter());
            Reply::new(200, Value::from_iter(calls.rev().map(|call| node.respond(call))))
        },
        |request| {
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(&sound(request).body).unwrap();
            Reply {
                body: gzip.finish().unwrap(),
                ..Reply::new(200, "").with("content-encoding: gzip")
            }
        },
    ];
    in_parallel(servers, |reply| gives_all_rows(&Server::start(reply), &[]));
}

#[test]
fn replies_that_outgrow_the_memory_for_reading_ahead_are_fetched_again() {
    let server = Server::start(|request| {
        let mut reply = sound(request);
        if request.asks("block_results", HEIGHT) {
            reply.body.extend(vec![b' '; 41 << 20]);
        }
        reply
    });
    gives_all_rows(&server, &[]);
    let requests = server.requests();
    let asked = requests.iter().filter(|request| request.asks("block_results", HEIGHT));
    let lengths = Vec::from_iter(asked.map(|request| request.calls().len()));
    // The second time they go with only a `status`.
    assert!(matches!(lengths[..], [_, 2]), "{lengths:?}");
}

#[test]
fn another_service_is_refused_at_once() {
    let evm = json!({ "id": 1, "error": { "code": -32601, "message": "the method status does not exist" } });
    for (status, body, phrases) in [
        (401, json!(""), ["401", "ROWCAST_RPC_HEADER=\"NAME: VALUE\""]),
        (403, json!(""), ["403", "API key"]),
        (404, json!(""), ["404", "26657"]),
        (501, json!({ "code": 12, "message": "Not Implemented" }), ["501", "REST API (1317)"]),
        (415, json!(""), ["415", "gRPC (9090)"]),
        (200, evm, ["lacks one of the methods", "EVM's JSON-RPC"]),
    ] {
        let server = Server::start(move |_| Reply::new(status, &body));
        index(&TestDb::sqlite(), server.url(), &["--follow"]).fails(&phrases);
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn a_fork_whose_blocks_cannot_be_proven_is_named() {
    let server =
        Server::start(|it| altered(it, "block", "/block/data", json!({ "square_size": "1" })));
    index(&TestDb::sqlite(), server.url(), &[]).fails(&["block 8", "Celestia", "block store"]);
}
