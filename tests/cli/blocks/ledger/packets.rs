//! The view `ibc_packets`.

use std::path::PathBuf;

use rowcast_testkit::TestDb;
use rowcast_testkit::blocks::{Blocks, Event, Transaction};
use rowcast_testkit::ledger::Form;
use serde_json::json;

use crate::blocks::home;
use crate::follow::Node;
use crate::harness::{Outcome, index, lines, reader, rowcast, rows};

/// Those of packets 1, 2 and 3. The first two lie on either side of what SQLite's integers hold.
const AMOUNTS: [&str; 3] =
    ["9223372036854775807", "9223372036854775808", "100000000000000000000000000001"];
const ALL: &str = "select direction, sequence, status, error, sent_height, received_height,
    acknowledged_height, timed_out_height from ibc_packets";

/// Both ends have the same channel, so only the direction tells some packets apart.
fn event(kind: &str, sequence: &str, acknowledgement: &str) -> Event {
    let amount = AMOUNTS[sequence.parse::<usize>().unwrap() - 1];
    let data = json!({"denom": "ucoin", "amount": amount, "sender": "x", "receiver": "y"});
    let attributes = [
        ("packet_sequence", sequence),
        ("packet_src_port", "transfer"),
        ("packet_src_channel", "channel-0"),
        ("packet_dst_port", "transfer"),
        ("packet_dst_channel", "channel-0"),
        ("packet_data", &data.to_string()),
        ("packet_ack", acknowledgement),
    ];
    Event::new(kind, &attributes)
}

fn relaying(node: &Node) -> PathBuf {
    let blocks = Blocks::edited(&node.ledger, |height, block| {
        let stages = match height {
            2 => &[("send_packet", "1"), ("send_packet", "2"), ("send_packet", "3")][..],
            3 => &[("recv_packet", "1"), ("recv_packet", "2"), ("recv_packet", "3")],
            4 => &[("acknowledge_packet", "1"), ("timeout_packet", "1"), ("timeout_packet", "2")],
            5 => &[("acknowledge_packet", "1"), ("recv_packet", "1")],
            _ => &[],
        };
        let mut events =
            Vec::from_iter(stages.iter().map(|(kind, number)| event(kind, number, "")));
        if height == 6 {
            events.push(event("write_acknowledgement", "1", r#"{"result":"AQ=="}"#));
            events.push(event("write_acknowledgement", "2", r#"{"error":"no"}"#));
        }
        block.transactions.insert(0, Transaction::new(&[], "", events));
    });
    home(node, &blocks, 1..=6, 1..=6)
}

#[test]
fn the_first_relay_counts_in_whichever_order_blocks_are_read() {
    let node = Node::generated(6);
    let home = relaying(&node);
    for db in TestDb::each() {
        index(&db, &home, &["--transactions", "--from", "4"]).succeeds();
        assert_eq!(
            rows(&db, &format!("{ALL} where direction = 'out'")),
            ["out|1|acknowledged|null|null|null|4|null", "out|2|timed_out|null|null|null|null|4"]
        );
        index(&db, &home, &["--transactions", "--from", "1"]).succeeds();
        assert_eq!(
            rows(&db, ALL),
            [
                "in|1|received|null|null|3|6|null",
                "in|2|failed|no|null|3|6|null",
                "in|3|pending|null|null|3|null|null",
                "out|1|acknowledged|null|2|null|4|null",
                "out|2|timed_out|null|2|null|null|4",
                "out|3|sent|null|2|null|null|null",
            ]
        );
        let sum = "select sum(amount), max(amount) from ibc_packets where sender = 'x' and sent_tx_index = 0";
        assert_eq!(rows(&db, sum), [format!("{}|{}", 10_u128.pow(29) + (1 << 64), AMOUNTS[2])]);
        if db.file().is_some() {
            // This client has none of rowcast's functions or collations.
            db.execute(
                "create table copy as select cast(amount as text) as digits from ibc_packets",
            );
            let copied = rows(&db, "select distinct digits from copy");
            assert_eq!(copied, [2, 0, 1].map(|packet| AMOUNTS[packet]));
        }
    }
}

#[test]
fn what_is_relayed_before_the_send_counts_for_nothing() {
    let node = Node::generated(6);
    let blocks = Blocks::edited(&node.ledger, |height, block| {
        let stages = match height {
            2 => &[("timeout_packet", "1"), ("acknowledge_packet", "2")][..],
            3 => &[("timeout_packet", "3"), ("send_packet", "3"), ("send_packet", "1")],
            4 => &[("send_packet", "2"), ("acknowledge_packet", "3")],
            5 => &[("timeout_packet", "2"), ("acknowledge_packet", "2")],
            _ => &[],
        };
        let events = Vec::from_iter(stages.iter().map(|(kind, number)| event(kind, number, "")));
        block.transactions.insert(0, Transaction::new(&[], "", events));
    });
    let home = home(&node, &blocks, 1..=6, 1..=6);
    for db in TestDb::each() {
        index(&db, &home, &["--transactions", "--from", "1"]).succeeds();
        assert_eq!(
            rows(&db, ALL),
            [
                "out|1|sent|null|3|null|null|null",
                "out|2|timed_out|null|4|null|null|5",
                "out|3|acknowledged|null|3|null|4|null",
            ]
        );
    }
}

#[test]
fn it_answers_as_of_a_height() {
    let node = Node::generated(6);
    let home = relaying(&node);
    for db in TestDb::each() {
        index(&db, &home, &["--history", "--from", "1"]).succeeds();
        let sql = "select status, count(*) from ibc_packets group by status";
        let at = |height| lines(&mut reader(&db).unwrap(), sql, Some(height)).unwrap();
        assert_eq!(at(2), ["sent|3"]);
        assert_eq!(at(4), ["acknowledged|1", "pending|3", "sent|1", "timed_out|1"]);
        if db.schema().is_some() {
            assert_eq!(rows(&db, "select count(*) from ibc_packets_at(2)"), ["3"]);
        }
    }
}

#[test]
fn a_stream_has_it_too() {
    let node = Node::generated(4);
    let stream = node.stream(Form::Varint, 1..=4);
    for db in TestDb::each() {
        index(&db, &stream, &["--history"]).succeeds();
        let sql = "select count(*) from ibc_packets";
        assert_eq!(lines(&mut reader(&db).unwrap(), sql, Some(2)).unwrap(), ["0"]);
    }
}

#[test]
fn it_fails_until_results_are_read() {
    let node = Node::generated(6);
    let blocks = Blocks::edited(&node.ledger, |height, block| {
        block.events.extend((height == 2).then(|| event("send_packet", "1", "")));
    });
    let (pruned, archive) = (node.path("pruned"), home(&node, &blocks, 1..=6, 6..=6));
    blocks.write_edited(&pruned.join("data"), 1..=6, |key, _| !key.starts_with("abciResponses"));
    node.ledger.write_database(&pruned.join("data/application.db"), 6..=6);
    for db in TestDb::each() {
        index(&db, &pruned, &["--transactions", "--from", "4"]).succeeds();
        rowcast(&["sql", "--db", &db.address, ALL]).fails(&["has not kept the results"]);
        assert_eq!(rows(&db, "select count(*) from transaction_addresses"), ["4"]);
        index(&db, &archive, &["--transactions", "--from", "1"]).succeeds();
        assert_eq!(rows(&db, ALL), ["out|1|sent|null|2|null|null|null"]);
    }
}

#[test]
fn a_users_own_of_that_name_is_left_alone() {
    let node = Node::generated(6);
    let home = relaying(&node);
    for db in TestDb::each() {
        db.execute("create table ibc_packets as select 7 as own");
        index(&db, &home, &["--history", "--from", "1"]).succeeds();
        assert_eq!(rows(&db, "select * from ibc_packets"), ["7"]);
        assert_eq!(rows(&db, "select count(*) from ibc_packet_events"), ["13"]);
    }
}
