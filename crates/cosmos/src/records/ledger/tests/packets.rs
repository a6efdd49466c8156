//! `ibc_packet_events`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::*;
use crate::hash::sha256;

const TOKEN: &str = "token_index sender receiver amount denom memo";

fn data(amount: &str) -> String {
    json!({"denom": "uatom", "amount": amount, "sender": "x", "receiver": "y"}).to_string()
}

fn packet_event(kind: &str, own: &[(&str, &str)]) -> Message {
    let packet = [
        ("packet_sequence", "7"),
        ("packet_src_port", "transfer"),
        ("packet_src_channel", "channel-0"),
        ("packet_dst_port", "transfer"),
        ("packet_dst_channel", "channel-1"),
    ];
    event(kind, &[own, &packet].concat())
}

fn packet(amount: &str) -> Message {
    Message::new().number(1, 7).bytes(3, "channel-0").bytes(5, "channel-1").bytes(6, data(amount))
}

fn relay(name: &str, acknowledgement: &str) -> Message {
    let message = Message::new().bytes(1, packet("5")).bytes(2, acknowledgement);
    Message::any(&format!("/ibc.core.channel.v1.{name}"), message)
}

fn packets(tx: &Tx, columns: &str) -> Vec<String> {
    rows(&tx.block(), "ibc_packet_events", columns)
}

fn sent(own: &[(&str, &str)]) -> Vec<String> {
    packets(&Tx::emitting(vec![packet_event("send_packet", own)]), TOKEN)
}

#[test]
fn a_transfer_is_read_from_its_data() {
    let in_hex = hex::encode(data("5"));
    assert_eq!(sent(&[("packet_data", "?"), ("packet_data_hex", &in_hex)]), ["0 x y 5 uatom "]);
    assert_eq!(sent(&[("packet_data", &data("5").replace("\"5\"", "5"))]), ["0 x y 5 uatom "]);
    for unclear in ["010", "0x10", "-5", "1e3", ""] {
        assert_eq!(sent(&[("packet_data", &data(unclear))]), ["0 x y null uatom "]);
    }
    assert_eq!(
        sent(&[("packet_data", r#"{"type":"TYPE_EXECUTE_TX"}"#)]),
        ["0 null null null null null"]
    );
    assert!(sent(&[("packet_src_channel", &"\0".repeat(900))]).is_empty());
}

#[test]
fn each_token_of_a_packet_has_a_row() {
    let hop = Message::new().bytes(1, "transfer").bytes(2, "channel-9");
    let token = |denom: Message, amount: &str| Message::new().bytes(1, denom).bytes(2, amount);
    let data = Message::new()
        .bytes(1, token(Message::new().bytes(1, "uatom"), "5"))
        .bytes(1, token(Message::new().bytes(1, "uosmo").bytes(3, hop), "6"));
    let data = hex::encode(data.bytes(2, "x").bytes(3, "y").bytes(4, "hi"));
    assert_eq!(
        sent(&[("packet_data_hex", &data)]),
        ["0 x y 5 uatom hi", "1 x y 6 transfer/channel-9/uosmo hi"]
    );
}

#[test]
fn an_acknowledgement_has_its_data_and_its_error_from_the_message() {
    let with_fee = |inner: &str, success: bool| {
        json!({"app_acknowledgement": STANDARD.encode(inner), "underlying_app_success": success})
            .to_string()
    };
    let (error, result) = (r#"{"error":"no"}"#, r#"{"result":"AQ=="}"#);
    for (acknowledgement, expected) in [
        (result, "out 5 null"),
        (error, "out 5 no"),
        ("\u{1}", "out 5 null"),
        (&with_fee(result, true), "out 5 null"),
        (&with_fee(error, false), "out 5 no"),
        (&with_fee("own", false), "out 5 own"),
    ] {
        let events = vec![packet_event("acknowledge_packet", &[])];
        let tx = Tx {
            messages: vec![relay("MsgAcknowledgement", acknowledgement)],
            ..Tx::emitting(events)
        };
        assert_eq!(packets(&tx, "direction amount error"), [expected]);
    }
    let refund = event("fungible_token_packet", &[("error", "no")]);
    let by_a_contract = Tx::emitting(vec![packet_event("acknowledge_packet", &[]), refund]);
    assert_eq!(packets(&by_a_contract, "amount error"), ["null no"]);
    let messages = vec![relay("MsgAcknowledgement", r#"{"error":"a","error":"no"}"#)];
    assert_eq!(packets(&Tx { messages, ..by_a_contract }, "amount error"), ["5 no"]);
}

const NO_OP: u64 = 1;
const SUCCESS: u64 = 2;

/// A message and its response.
type Call = (Message, Message);

fn timeout(pieces: &[Message], outcome: u64) -> Call {
    let message = pieces.iter().fold(Message::new(), |message, piece| message.bytes(1, piece));
    (Message::any("/ibc.core.channel.v1.MsgTimeout", message), Message::new().number(1, outcome))
}

fn exec((message, response): Call) -> Call {
    let message = Message::any("/cosmos.authz.v1beta1.MsgExec", Message::new().bytes(2, message));
    (message, Message::new().bytes(1, response))
}

/// The amounts in the rows of a transaction that has so many `events` of a timeout.
fn timeouts(list: u64, calls: &[Call], events: usize) -> Vec<String> {
    let (messages, responses): (_, Vec<_>) = calls.iter().cloned().unzip();
    let events = vec![packet_event("timeout_packet", &[]); events];
    let result = responding(list, &responses);
    packets(&Tx { messages, result, ..Tx::emitting(events) }, "amount")
}

#[test]
fn a_relay_that_did_nothing_has_no_row() {
    for (outcome, expected) in [(NO_OP, &[][..]), (SUCCESS, &["5"]), (0, &["5"])] {
        let call = || timeout(&[packet("5")], outcome);
        assert_eq!(timeouts(BEFORE_046, &[call()], 1), expected);
        assert_eq!(timeouts(BEFORE_046, &[exec(call())], 1), expected);
        assert_eq!(timeouts(BEFORE_046, &[call(), call(), call()], 3), expected);
    }
}

#[test]
fn a_duplicate_neither_hides_nor_describes_the_real_relay() {
    let real = timeout(&[packet("5")], SUCCESS);
    let in_pieces =
        timeout(&[packet("1"), Message::new().bytes(6, data("5")), Message::new()], SUCCESS);
    let too_deep = (0..17).fold(real.clone(), |call, _| exec(call));
    let contract = (Message::any("/wasm.MsgExecuteContract", Message::new()), Message::new());
    for (call, amount) in [(real, "5"), (in_pieces, "5"), (too_deep, "null"), (contract, "null")] {
        let calls = [call, timeout(&[packet("999")], NO_OP)];
        assert_eq!(timeouts(BEFORE_046, &calls, 2), [amount]);
        assert_eq!(timeouts(FROM_046, &calls, 1), [amount]);
    }
    let stages = ["timeout_packet", "send_packet", "timeout_packet"];
    let around_send = Tx::emitting(stages.map(|kind| packet_event(kind, &[])).into());
    assert_eq!(packets(&around_send, "type"), stages);
}

#[test]
fn data_that_readers_may_differ_on_gives_nulls() {
    let with = |member: &str| data("1000").replace('}', &format!(",{member}}}"));
    let members = [r#""Amount":"1""#, r#""amount":"1""#, r#""\u0044enom":"b""#, r#""ſender":"z""#];
    let as_array = r#"["x","y","uatom","5",null]"#.to_owned();
    for unclear in members.map(with).into_iter().chain([as_array]) {
        assert_eq!(sent(&[("packet_data", &unclear)]), ["0 null null null null null"], "{unclear}");
    }
    assert_eq!(sent(&[("packet_data", &with(r#""fee":"1""#))]), ["0 x y 1000 uatom "]);
    // Its tags and lengths make this `ics20-2` start with white space and an empty JSON object.
    let denom = Message::new().bytes(1, "{}unclear").bytes(1, "");
    let token = Message::new().bytes(1, denom).bytes(1, Message::new().bytes(1, "u"));
    let token = token.bytes(2, "1234567890");
    let both = Message::new().bytes(1, token);
    assert!(both.0.trim_ascii_start().starts_with(b"{}"));
    assert_eq!(sent(&[("packet_data_hex", &hex::encode(both))]), ["0 null null null null null"]);
}

#[test]
fn only_a_packets_first_row_has_a_long_text() {
    let token = Message::new().bytes(1, Message::new().bytes(1, "uatom")).bytes(2, "5");
    let long = "m".repeat(257);
    let data = Message::new().bytes(1, &token).bytes(1, &token).bytes(2, &long).bytes(3, "y");
    let (data, error) = (hex::encode(data.bytes(4, &long)), json!({"error": long}).to_string());
    let own = [("packet_data_hex", &*data), ("packet_ack", &error)];
    let tx = Tx::emitting(vec![packet_event("write_acknowledgement", &own)]);
    assert_eq!(
        packets(&tx, "amount receiver sender memo error"),
        [format!("5 y {long} {long} {long}"), "5 y null null null".to_owned()]
    );
}

#[test]
fn ibc_v2_has_clients_and_three_encodings() {
    let word = |number: u128| [[0; 16], number.to_be_bytes()].concat();
    let string = |text: &str| [word(text.len() as u128), format!("{text:\0<32}").into()].concat();
    let mut amount = word(5);
    amount[15] = 1;
    let head = [word(32), word(160), word(224), word(288), amount, word(352)].concat();
    let abi = [head, ["uatom", "x", "y", "hi"].map(string).concat()].concat();
    let protobuf = Message::new().bytes(1, "uatom").bytes(2, "5").bytes(3, "x").bytes(4, "y");
    let written = |encoding: &str, value: &[u8], acknowledgement: &[u8]| {
        let payload = Message::new().bytes(1, "transfer").bytes(2, "transfer").bytes(3, "ics20-1");
        let packet = Message::new().bytes(5, payload.bytes(4, encoding).bytes(5, value));
        let acknowledgement = hex::encode(Message::new().bytes(1, acknowledgement));
        let attributes = [
            ("packet_source_client", "client-0"),
            ("packet_dest_client", "08-wasm-1"),
            ("packet_sequence", "18446744073709551615"),
            ("encoded_packet_hex", &hex::encode(packet)),
            ("encoded_acknowledgement_hex", &acknowledgement),
        ];
        Tx::emitting(vec![event("write_acknowledgement", &attributes)])
    };
    let token = |encoding, value: &[u8]| packets(&written(encoding, value, b"{}"), TOKEN);
    assert_eq!(token("application/json", data("5").as_bytes()), ["0 x y 5 uatom "]);
    assert_eq!(token("application/x-protobuf", &protobuf.0), ["0 x y 5 uatom "]);
    let in_abi = |value| token("application/x-solidity-abi", value);
    assert_eq!(in_abi(&abi), ["0 x y 340282366920938463463374607431768211461 uatom hi"]);
    for length in 0..abi.len() - 30 {
        assert_eq!(in_abi(&abi[..length]), ["0 null null null null null"]);
    }
    let failed = written("", b"", &sha256(b"UNIVERSAL_ERROR_ACKNOWLEDGEMENT"));
    assert_eq!(
        packets(&failed, "direction source_port source_channel destination_channel sequence error"),
        ["in transfer client-0 08-wasm-1 18446744073709551615 UNIVERSAL_ERROR_ACKNOWLEDGEMENT"]
    );
}
