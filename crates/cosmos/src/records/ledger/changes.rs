//! `balance_changes`: one row for each coin of a `coin_spent` or `coin_received` event. From SDK 0.43
//! on, the bank module has one for every change of a balance.

use bytes::Bytes;
use rowcast_table::{Decimal, MAX_KEY_BYTES, Value};

use super::coins::{self, Coin};
use crate::event::Event;
use crate::records::parts::Part;
use crate::records::tables::{BALANCE_CHANGES, Rows, count, text};

/// An address is indexed, and escaping may make its text several times as long.
const MAX_ADDRESS_BYTES: usize = MAX_KEY_BYTES / 4;

struct BalanceChange<'a> {
    address: &'a [u8],
    is_spent: bool,
    coin: Coin<'a>,
}

/// Visits the changes that `event` states. `None` if it should state some, and cannot be read.
fn each<'a>(event: Event<'a>, mut visit: impl FnMut(BalanceChange<'a>)) -> Option<()> {
    let (owner, is_spent) = match event.kind {
        b"coin_spent" => (&b"spender"[..], true),
        b"coin_received" => (&b"receiver"[..], false),
        _ => return Some(()),
    };
    let mut address = None;
    for (key, value) in event.attributes() {
        if key == owner {
            address = Some(value);
        } else if key == b"amount" {
            let address = address.take().filter(|it| it.len() <= MAX_ADDRESS_BYTES)?;
            coins::each(value, |coin| visit(BalanceChange { address, is_spent, coin }))?;
        }
    }
    address.is_none().then_some(())
}

/// Counts a block's changes, and judges whether its events state all of them.
#[derive(Default)]
pub(in crate::records) struct ChangeCount {
    changes: usize,
    has_unreadable: bool,
    has_transfer: bool,
}

impl ChangeCount {
    /// Takes in the events of a transaction, or some of the block's own.
    pub(in crate::records) fn add(&mut self, _transaction: Option<&Bytes>, events: &[Bytes]) {
        for bytes in events {
            let event = Event::parse(bytes);
            self.has_unreadable |= event.and_then(|it| each(it, |_| self.changes += 1)).is_none();
            if self.changes == 0
                && let Some(event) = event.filter(|event| event.kind == b"transfer")
            {
                coins::each(event.get("amount").unwrap_or_default(), |_| self.has_transfer = true);
            }
        }
    }

    pub(in crate::records) fn so_far(&self) -> usize {
        self.changes
    }

    /// Coins that move without a change show an SDK before 0.43.
    pub(in crate::records) fn is_complete(&self) -> bool {
        !self.has_unreadable && (self.changes > 0 || !self.has_transfer)
    }
}

pub(super) fn add_rows(part: &Part, rows: &mut Rows) {
    let Some(mut index) = part.first_change else { return };
    for step in &part.steps {
        let tx_index = step.transaction.as_ref().map(|transaction| transaction.index);
        for (event_index, event) in step.events() {
            each(event, |BalanceChange { address, is_spent, coin }| {
                let sign: &[u8] = if is_spent { b"-" } else { b"" };
                let row = vec![
                    Value::Int(part.height.cast_signed()),
                    count(index),
                    tx_index.map(count).into(),
                    count(event_index),
                    text(address),
                    text(coin.denom),
                    Decimal::from_scaled(&[sign, coin.amount].concat(), 0).ok().into(),
                ];
                rows.push((BALANCE_CHANGES, row));
                index += 1;
            });
        }
    }
}
