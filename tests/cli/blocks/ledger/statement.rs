//! The queries of docs/statement.md.

use std::fs;

use rowcast_testkit::TestDb;
use rowcast_testkit::blocks::{Blocks, Event, Transaction};
use rowcast_testkit::chain::{Chain, PREFIX, balance_entry, bech32};
use rowcast_testkit::ledger::{Ledger, State};

use crate::blocks::home;
use crate::follow::Node;
use crate::harness::{Outcome, index, repository, rowcast, rows};

/// No float holds it, or its sums.
const UNIT: u128 = 1_000_000_000_000_000_000_000_001;

fn address(holder: u8) -> String {
    bech32(PREFIX, &[holder; 20])
}

/// The guide's queries, for a year that has blocks 3 to 5.
fn queries() -> [String; 3] {
    let guide = fs::read_to_string(repository("docs/statement.md")).unwrap();
    let guide = guide
        .replace("cosmos1youraddress", &address(1))
        .replace("2025-01-01T00:00:00Z", "2023-11-14T22:13:23Z")
        .replace("2026-01-01T00:00:00Z", "2023-11-14T22:13:26Z");
    let blocks = guide.split("```sql\n").skip(1).map(|it| it.split("```").next().unwrap().into());
    Vec::from_iter(blocks).try_into().unwrap()
}

/// Holder 1 starts with 100 units. It pays H of them in an odd block H, and gets as many in an even one.
fn chain() -> (Node, Blocks) {
    let set = |state: &mut State, own: u128| {
        for (holder, units) in [(1, own), (2, 200 - own)] {
            let key = balance_entry(&[holder; 20], "uatom", 0).0;
            state.set("bank", &[&key], (units * UNIT).to_string());
        }
    };
    let mut first = State::of(Chain { holders: 2, accounts: 2 }.stores());
    set(&mut first, 100);
    let mut ledger = Ledger::new(first);
    for own in [102, 99, 103, 98, 104, 97] {
        ledger.push(|state| set(state, own));
    }
    let blocks = Blocks::edited(&ledger, |height, block| {
        let [from, to] = if height % 2 == 1 { [1, 2] } else { [2, 1] }.map(address);
        let events = Event::payment(&from, &to, &format!("{}uatom", u128::from(height) * UNIT));
        (block.events, block.transactions) = match height {
            1 => Default::default(),
            4 => (events, Vec::new()),
            _ => (Vec::new(), vec![Transaction::new(&[], "", events)]),
        };
    });
    (Node::new(ledger), blocks)
}

/// The height, whether there is a hash, and the columns from the counterparty to the balance.
fn statement(db: &TestDb, sql: &str) -> Vec<String> {
    let csv = rowcast(&["sql", "--format", "csv", "--db", &db.address, sql]).succeeds();
    assert!(csv.starts_with("time,height,hash,counterparty,denom,amount,balance,memo"));
    let line = |line: &str| {
        let cells = Vec::from_iter(line.split(','));
        format!("{} {} {}", cells[1], !cells[2].is_empty(), cells[3..7].join(" "))
    };
    csv.lines().skip(1).map(line).collect()
}

#[test]
fn the_statement_runs_from_the_opening_balance_to_the_closing_one() {
    let ((node, blocks), [check, sql, given_opening]) = (chain(), queries());
    let (home, other) = (home(&node, &blocks, 1..=7, 5..=7), address(2));
    let expected = [
        format!("2 false opening balance uatom {0} {0}", 102 * UNIT),
        format!("3 true {other} uatom -{} {}", 3 * UNIT, 99 * UNIT),
        format!("4 false {other} uatom {} {}", 4 * UNIT, 103 * UNIT),
        format!("5 true {other} uatom -{} {}", 5 * UNIT, 98 * UNIT),
    ];
    let at_the_close = TestDb::sqlite();
    index(&at_the_close, &home, &["--height", "5"]).succeeds();
    let closing = format!(
        "select amount from bank_balances where denom = 'uatom' and address = '{}'",
        address(1)
    );
    assert_eq!(rows(&at_the_close, &closing), [(98 * UNIT).to_string()]);

    let (start, end) = (sql.find("opening as (").unwrap(), sql.find("lines as (").unwrap());
    let given_opening = given_opening.replace("1500000", &(102 * UNIT).to_string());
    let without_state = [&sql[..start], &given_opening, &sql[end..]].concat();
    for db in TestDb::each() {
        index(&db, &home, &["--transactions", "--from", "4"]).succeeds();
        assert!(!rows(&db, &check)[0].starts_with("0|"));
        let with_hole = statement(&db, &sql);
        assert!(!with_hole.is_empty() && with_hole.iter().all(|line| line.ends_with(' ')));
        index(&db, &home, &["--transactions", "--from", "2"]).succeeds();
        assert!(rows(&db, &check)[0].starts_with("0|2023-11-14T22:13:27"));
        let mut lines = statement(&db, &sql);
        lines.retain(|line| line.contains(" uatom "));
        assert_eq!(lines, expected);
        assert_eq!(statement(&db, &without_state), expected);
    }
}
