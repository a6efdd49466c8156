//! `balance_changes`: one row for each coin of a `coin_spent` or `coin_received` event. From SDK 0.43
//! on, the bank module has one for every change of a balance.

use rowcast_table::Value;

use super::fees::Fees;
use super::{coins, ibc};
use crate::event::Event;
use crate::records::steps::{self, Part, Step};
use crate::records::tables::{BALANCE_CHANGES, Rows, count, text};

const SPENDER: &str = "spender";

/// The attribute that says whose balance `event` changes.
fn owner_key(event: Event<'_>) -> Option<&'static str> {
    match event.kind {
        b"coin_spent" => Some(SPENDER),
        b"coin_received" => Some("receiver"),
        _ => None,
    }
}

/// Counts a block's changes, and judges whether its events state all of them.
#[derive(Default)]
pub(in crate::records) struct ChangeCount {
    changes: usize,
    /// Whether some change is unreadable, or may have been undone.
    lacks_change: bool,
    /// Whether there is an event for a change, even one of no coins.
    has_change_event: bool,
    /// Whether there is an event that has those beside it from SDK 0.43 on.
    needs_change_event: bool,
    fees: Fees,
}

impl ChangeCount {
    pub(in crate::records) fn add(&mut self, step: &Step) {
        self.fees.add(step);
        let in_doubt = ibc::maybe_reverted(step);
        for (index, bytes) in (step.first_event..).zip(&step.events) {
            let Some(event) = Event::parse(bytes) else {
                self.lacks_change = true;
                continue;
            };
            if let Some(owner) = owner_key(event) {
                self.has_change_event = true;
                if !step.is_reverted(index) {
                    let read = coins::of_event(event, owner, |_, _| {
                        self.changes += 1;
                        self.lacks_change |= steps::is_within(&in_doubt, index);
                    });
                    self.lacks_change |= read.is_none();
                }
            } else if !self.has_change_event {
                self.needs_change_event |= moves_coins(event);
            }
        }
    }

    pub(in crate::records) fn so_far(&self) -> usize {
        self.changes
    }

    pub(in crate::records) fn is_complete(&self) -> bool {
        !self.lacks_change
            && !self.fees.may_lack_one()
            && (self.has_change_event || !self.needs_change_event)
    }
}

/// Whether `event` is one with which SDK 0.42 shows that it has called the bank module.
///
/// A transfer of no coins counts. Distribution makes one in every block, so it gives away an old SDK
/// also where coins were burned, which has no event there.
fn moves_coins(event: Event<'_>) -> bool {
    let amount_of = |owner| event.get(owner).and(event.get("amount"));
    let is_coins = |amount: &[u8]| coins::each(amount, |_| {}).is_some();
    // Later versions give the denom too.
    let is_number = |amount: &[u8]| !amount.is_empty() && amount.iter().all(u8::is_ascii_digit);
    match event.kind {
        b"transfer" => amount_of("recipient").is_some_and(is_coins),
        b"delegate" | b"create_validator" => amount_of("validator").is_some_and(is_number),
        b"complete_unbonding" => {
            amount_of("delegator").is_some_and(|amount| !amount.is_empty() && is_coins(amount))
        }
        _ => false,
    }
}

pub(super) fn add_rows(part: &Part, rows: &mut Rows) {
    let Some(mut index) = part.first_change else { return };
    for step in &part.steps {
        for (event_index, event) in step.effects() {
            let Some(owner) = owner_key(event) else { continue };
            coins::of_event(event, owner, |address, coin| {
                let row = vec![
                    Value::Int(part.height.cast_signed()),
                    count(index),
                    step.tx_index().map(count).into(),
                    count(event_index),
                    text(address),
                    text(coin.denom),
                    if owner == SPENDER { coin.negated_amount() } else { coin.amount() },
                ];
                rows.push((BALANCE_CHANGES, row));
                index += 1;
            });
        }
    }
}
