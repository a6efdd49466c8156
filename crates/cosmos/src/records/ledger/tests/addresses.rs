//! `transaction_addresses`.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use serde_json::json;

use super::*;

#[track_caller]
fn assert_names(block: &BlockInfo, expected: &[String]) {
    let mut expected = expected.to_vec();
    expected.sort();
    assert_eq!(rows(block, "transaction_addresses", "address"), expected);
}

/// A block of a node that discards its results.
fn without_results(tx: &Tx) -> BlockInfo {
    let mut block = BlockInfo { events: None, ..tx.block() };
    block.transactions.iter_mut().flatten().for_each(|transaction| transaction.result = None);
    block
}

fn carrying(message: Message) -> BlockInfo {
    without_results(&Tx { messages: vec![message], ..Tx::default() })
}

fn send(from: u8, to: u8) -> Message {
    let send = Message::new().bytes(1, account(from)).bytes(2, account(to));
    Message::any("/cosmos.bank.v1beta1.MsgSend", send)
}

#[test]
fn messages_and_the_fee_name_addresses_and_the_memo_does_not() {
    let (foreign, damaged) = (bech32("addr_safro", &[5; 32]), account(6).replace("1q", "1p"));
    let unknown = Message::new().bytes(9, foreign.to_uppercase()).bytes(10, damaged);
    let unknown = unknown.bytes(11, format!("factory/{}/coin", account(7)));
    let tx = Tx {
        messages: vec![send(1, 2), send(2, 1), Message::any("/own.MsgUnknown", unknown)],
        memo: account(8),
        fee: Message::new().bytes(3, account(3)).bytes(4, account(4)),
        ..Tx::default()
    };
    assert_names(&without_results(&tx), &[account(1), account(2), account(3), account(4), foreign]);
}

#[test]
fn messages_within_messages_are_followed_to_a_limit() {
    let exec =
        |inner| Message::any("/cosmos.authz.v1beta1.MsgExec", Message::new().bytes(2, inner));
    let nested = |depth| carrying((0..depth).fold(send(1, 2), |inner, _| exec(inner)));
    assert_names(&nested(20), &[account(1), account(2)]);
    assert_names(&nested(3000), &[]);
}

#[test]
fn an_interchain_account_names_those_in_its_messages() {
    let in_json = json!({"messages": [{"from_address": account(1), "to_address": account(2)}]});
    for inner in [Message::new().bytes(1, send(1, 2)).0, in_json.to_string().into()] {
        let data = json!({"type": "TYPE_EXECUTE_TX", "data": STANDARD.encode(inner), "memo": ""});
        let packet = Message::new().number(1, 1).bytes(6, data.to_string());
        let receive = Message::new().bytes(1, packet).bytes(4, account(3));
        let block = carrying(Message::any("/ibc.core.channel.v1.MsgRecvPacket", receive));
        assert_names(&block, &[account(1), account(2), account(3)]);
    }
}

#[test]
fn a_contract_names_those_in_its_json() {
    let hook = STANDARD_NO_PAD.encode(json!({"swap": {"to": account(2)}}).to_string());
    let forward = json!({"forward": {"receiver": account(3)}}).to_string();
    let call =
        json!({"a\\": "\"", "contract": account(1), "msg": hook, "memo": forward, account(4): 1});
    let execute = Message::new().bytes(3, format!("\n  {call:#}"));
    let block = carrying(Message::any("/cosmwasm.wasm.v1.MsgExecuteContract", execute));
    assert_names(&block, &[1, 2, 3, 4].map(account));
    for length in 0..call.to_string().len() {
        let cut = Message::any("/own.Msg", Message::new().bytes(3, &call.to_string()[..length]));
        assert!(rows(&carrying(cut), "transaction_addresses", "address").len() <= 4);
    }
}

#[test]
fn a_validator_signs_with_its_account() {
    let operator = bech32("cosmosvaloper", &[1; 20]);
    let named_in = |name: &str| carrying(Message::any(name, Message::new().bytes(1, &operator)));
    assert_names(&named_in("/cosmos.slashing.v1beta1.MsgUnjail"), &[account(1), operator.clone()]);
    assert_names(&named_in("/own.MsgPraise"), std::slice::from_ref(&operator));
}

#[test]
fn events_name_addresses() {
    let data = hex::encode(json!({"receiver": account(4)}).to_string());
    let tx = Tx::emitting(vec![
        event("tx", &[("acc_seq", &format!("{}/17", account(1)))]),
        spent(&account(2), "1a"),
        event("cosmos.authz.v1beta1.EventGrant", &[("grantee", &json!(account(3)).to_string())]),
        event("send_packet", &[("packet_data_hex", &data)]),
    ]);
    assert_names(&tx.block(), &[1, 2, 3, 4].map(account));
}
