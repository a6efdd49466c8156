//! `balance_changes` and `transfers`.

use super::*;

/// `None` if the block has no ledger.
fn changes(tx: &Tx) -> Option<Vec<String>> {
    let rows = rows(&tx.block(), "balance_changes", "address amount denom");
    let count = Parts::of(&tx.block(), true).balance_changes();
    assert_eq!(count.unwrap_or_default(), rows.len());
    count.map(|_| rows)
}

fn changes_of(events: Vec<Message>) -> Option<Vec<String>> {
    changes(&Tx::emitting(events))
}

fn transfers(events: Vec<Message>) -> Vec<String> {
    rows(&Tx::emitting(events).block(), "transfers", "coin_index sender recipient amount denom")
}

#[test]
fn attributes_come_in_any_order() {
    let sorted = event("coin_spent", &[("amount", "5a"), ("msg_index", "0"), ("spender", "x")]);
    let attributes = [("receiver", "y"), ("amount", "2a"), ("receiver", "z"), ("amount", "3a")];
    let merged = event("coin_received", &attributes);
    assert_eq!(changes_of(vec![sorted, merged]).unwrap(), ["x -5 a", "y 2 a", "z 3 a"]);
    let sorted = event("transfer", &[("amount", "5a,1b"), ("recipient", "y"), ("sender", "x")]);
    assert_eq!(transfers(vec![sorted]), ["0 x y 5 a", "1 x y 1 b"]);
}

#[test]
fn amounts_are_exact_and_zeros_are_no_changes() {
    let huge = "9".repeat(78);
    let amount = format!("0,0a,007e5,{huge}factory/osmo1x/a.b:c-d_e");
    assert_eq!(
        changes_of(vec![spent("x", &amount), received("y", "")]).unwrap(),
        ["x -7 e5".to_owned(), format!("x -{huge} factory/osmo1x/a.b:c-d_e")]
    );
}

#[test]
fn a_change_that_cannot_be_read_or_stored_leaves_no_ledger() {
    let (long, too_many) = ("\0".repeat(900), format!("{}a", "1".repeat(79)));
    let owners = [("x", "1.5a"), ("x", "-1a"), ("x", "5"), ("x", &too_many), (&long, "1a")];
    for (owner, amount) in owners {
        assert_eq!(changes_of(payment(owner, "y", amount)), None, "{amount}");
    }
    assert_eq!(changes_of(vec![event("coin_spent", &[("amount", "1a")])]), None);
    assert_eq!(changes_of(vec![event("coin_spent", &[("spender", "x")])]), None);
    let longest = bech32("cosmos", &[1; 255]);
    assert_eq!(changes_of(payment(&longest, "y", "1a")).unwrap().len(), 2);
}

#[test]
fn events_give_away_an_sdk_before_043() {
    let transfer = |amount| event("transfer", &[("recipient", "y"), ("amount", amount)]);
    let delegate = |amount| event("delegate", &[("validator", "v"), ("amount", amount)]);
    let unbond = |amount| event("complete_unbonding", &[("amount", amount), ("delegator", "x")]);
    for old in [transfer("5a"), transfer(""), delegate("5"), unbond("5a")] {
        assert_eq!(changes_of(vec![old]), None);
    }
    let of_another_module = event("transfer", &[("recipient", "y"), ("token_id", "7")]);
    for new in [payment("x", "y", ""), vec![of_another_module, delegate("5a"), unbond("")]] {
        assert_eq!(changes_of(new), Some(Vec::new()));
    }
}

#[test]
fn a_receive_that_ends_in_an_error_moves_nothing() {
    let packet = |kind: &str, port: &str, acknowledgement: &str| {
        let ends = [("packet_src_channel", "channel-1"), ("packet_dst_channel", "channel-0")];
        let own =
            [("packet_sequence", "1"), ("packet_dst_port", port), ("packet_ack", acknowledgement)];
        vec![event(kind, &[&ends[..], &own].concat())]
    };
    let receive = |port: &str, between: Vec<Message>, acknowledgement: &str| {
        let (start, end) = (
            packet("recv_packet", port, ""),
            packet("write_acknowledgement", port, acknowledgement),
        );
        [payment("x", "fees", "1a"), start, payment("escrow", "y", "9a"), between, end].concat()
    };
    let (error, result) = (r#"{"error":"no"}"#, r#"{"result":"AQ=="}"#);
    let reverted = receive("transfer", Vec::new(), error);
    assert_eq!(changes_of(reverted.clone()).unwrap(), ["x -1 a", "fees 1 a"]);
    assert_eq!(transfers(reverted), ["0 x fees 1 a"]);
    let next_message = vec![event("message", &[("action", "/app.MsgAnswer")])];
    let mut from_050 = receive("transfer", Vec::new(), error);
    let last = from_050.pop().unwrap();
    from_050.push(last.bytes(2, Message::new().bytes(1, "msg_index").bytes(2, "0")));
    for kept in [
        from_050,
        receive("transfer", Vec::new(), result),
        receive("wasm.contract", Vec::new(), error),
        receive("transfer", next_message, error),
    ] {
        assert_eq!(changes_of(kept).unwrap().len(), 4);
    }
    let on = |list, events| {
        changes(&Tx { result: responding(list, &[Message::new()]), ..Tx::emitting(events) })
    };
    // An old ibc-go may have undone a contract's payment, or not.
    let by_a_contract = |acknowledgement| receive("wasm.contract", Vec::new(), acknowledgement);
    assert_eq!(on(BEFORE_046, by_a_contract(error)), None);
    assert_eq!(on(BEFORE_046, by_a_contract(result)).unwrap().len(), 4);
    assert_eq!(on(FROM_046, by_a_contract(error)).unwrap().len(), 4);
    assert_eq!(on(BEFORE_046, receive("transfer", Vec::new(), error)).unwrap().len(), 2);
    let mut without_payment = by_a_contract(error);
    without_payment.drain(5..9);
    assert_eq!(on(BEFORE_046, without_payment).unwrap().len(), 2);
    let attributes = [("ibccallbackerror-spender", "x"), ("ibccallbackerror-amount", "9a")];
    let renamed = ["ibccallbackerror-coin_spent", "coin_spent"].map(|it| event(it, &attributes));
    assert_eq!(changes_of(renamed.into()), Some(Vec::new()));
}

#[test]
fn a_multi_send_has_a_sender_only_if_it_has_one() {
    let named = |sender: &str| event("message", &[("sender", sender)]);
    let input = |sender: &str| vec![spent(sender, "2a"), named(sender)];
    let paid = |to: &str| event("transfer", &[("recipient", to), ("amount", "1a")]);
    let output = |to: &str| vec![received(to, "1a"), paid(to)];
    let sent = |inputs: &[&str]| {
        let inputs = inputs.iter().flat_map(|sender| input(sender)).collect();
        transfers([payment("w", "fees", "1a"), inputs, output("y"), output("z")].concat())
    };
    assert_eq!(sent(&["x"])[1..], ["0 x y 1 a", "0 x z 1 a"]);
    assert_eq!(sent(&["x", "x"])[1], "0 x y 1 a");
    for unknown in [&["x", "w"][..], &["w", "x", "x"], &[]] {
        assert_eq!(sent(unknown)[1..], ["0 null y 1 a", "0 null z 1 a"]);
    }
    let action = event("message", &[("action", "multisend")]);
    let before_043 = vec![named("w"), action, named("x"), paid(&account(1).to_uppercase())];
    assert_eq!(transfers(before_043), [format!("0 x {} 1 a", account(1))]);
}
