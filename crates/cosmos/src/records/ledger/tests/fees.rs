//! Blocks whose events may leave out a fee.

use super::*;

const IN_MESSAGE: &str = "failed to execute message; message index: 0: insufficient funds";

fn failed(codespace: &str, code: u64, log: &str, fee: &str) -> Tx {
    Tx {
        fee: Message::new().bytes(1, Message::new().bytes(1, "a").bytes(2, fee)),
        result: Message::new().number(1, code).bytes(3, log).number(5, 9).bytes(8, codespace),
        ..Tx::default()
    }
}

fn has_ledger(txs: &[&Tx]) -> bool {
    let transactions = Some(txs.iter().flat_map(|tx| tx.block().transactions.unwrap()).collect());
    Parts::of(&BlockInfo { transactions, ..txs[0].block() }, true).balance_changes().is_some()
}

#[test]
fn a_fee_that_was_certainly_paid_must_have_its_events() {
    assert!(!has_ledger(&[&failed("sdk", 5, IN_MESSAGE, "20")]));
    assert!(!has_ledger(&[&failed("sdk", 6, "unrecognized message route: x", "20")]));
    assert!(has_ledger(&[&failed("sdk", 5, IN_MESSAGE, "0")]));
    assert!(has_ledger(&[&failed("sdk", 32, "account sequence mismatch", "20")]));
    let paid = Tx { events: payment("x", "fees", "20a"), ..failed("sdk", 5, IN_MESSAGE, "20") };
    assert_eq!(rows(&paid.block(), "balance_changes", "address amount"), ["x -20", "fees 20"]);
}

#[test]
fn a_senders_text_in_the_log_costs_no_ledger() {
    let quoted = format!("unable to resolve type URL /{IN_MESSAGE}: tx parse error");
    assert!(has_ledger(&[&failed("sdk", 2, &quoted, "20")]));
    let mut before_ante_handler = failed("sdk", 2, "", "20");
    before_ante_handler.result = Message::new().number(1, 2).bytes(3, IN_MESSAGE);
    assert!(has_ledger(&[&before_ante_handler]));
}

#[test]
fn an_interrupted_transaction_costs_the_ledger_only_where_the_sdk_looks_old() {
    let succeeded = |list, attribute| Tx {
        result: responding(list, &[Message::new()]),
        ..Tx::emitting(vec![event("tx", &[(attribute, "x")])])
    };
    let (old, free) = (succeeded(BEFORE_046, "fee"), failed("sdk", 5, IN_MESSAGE, "0"));
    let with_events = Tx { events: payment("x", "y", "1a"), ..failed("sdk", 5, IN_MESSAGE, "1") };
    for stopped in [failed("sdk", 11, "out of gas", "20"), failed("undefined", 111_222, "", "20")] {
        assert!(!has_ledger(&[&stopped, &old]));
        assert!(!has_ledger(&[&free, &stopped]));
        assert!(has_ledger(&[&stopped]));
        assert!(has_ledger(&[&stopped, &succeeded(FROM_046, "fee")]));
        assert!(has_ledger(&[&stopped, &succeeded(BEFORE_046, "fee_payer"), &old]));
        assert!(has_ledger(&[&old, &stopped, &with_events]));
    }
    assert!(has_ledger(&[&failed("sdk", 11, "out of gas", "0"), &old]));
    assert!(has_ledger(&[&failed("wasm", 11, "", "20"), &old]));
}
