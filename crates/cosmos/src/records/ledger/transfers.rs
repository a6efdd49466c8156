//! `transfers`: one row for each coin of a `transfer` event.

use rowcast_table::Value;

use super::coins;
use crate::address::is_address;
use crate::event::Event;
use crate::records::steps::Part;
use crate::records::tables::{Rows, TRANSFERS, count, text};

/// Follows a multi-send, whose `transfer` events name no sender in most versions. Its events are
/// those of all inputs, and then those of all outputs.
#[derive(Clone, Copy, Default)]
struct MultiSend<'a> {
    /// The address of the inputs, if they all have the same.
    sender: Option<&'a [u8]>,
    is_at_inputs: bool,
    /// Before SDK 0.43, an input has only a `message` event.
    is_before_043: bool,
}

impl<'a> MultiSend<'a> {
    fn input(&mut self, address: Option<&'a [u8]>) {
        let is_another = self.is_at_inputs && self.sender != address;
        self.sender = if is_another { None } else { address };
        self.is_at_inputs = true;
    }

    fn read(&mut self, event: Event<'a>) {
        match event.kind {
            b"coin_spent" => {
                self.is_before_043 = false;
                self.input(only_value(event, "spender"));
            }
            b"coin_received" | b"transfer" => self.is_at_inputs = false,
            b"message" => match event.get("action") {
                Some(action) => {
                    let is_before_043 = action == b"multisend";
                    *self = MultiSend { is_before_043, ..MultiSend::default() };
                }
                None if self.is_before_043 => self.input(event.get("sender")),
                None => {}
            },
            _ => *self = MultiSend::default(),
        }
    }
}

fn only_value<'a>(event: Event<'a>, key: &str) -> Option<&'a [u8]> {
    let mut values = coins::values(event, key);
    values.next().filter(|first| values.all(|other| other == *first))
}

/// A multi-send repeats an address as its message spells it, which may be in upper case.
fn address(given: &[u8]) -> Value {
    if given.first().is_some_and(u8::is_ascii_uppercase) && is_address(given) {
        return text(&given.to_ascii_lowercase());
    }
    text(given)
}

pub(super) fn add_rows(part: &Part, rows: &mut Rows) {
    for step in &part.steps {
        let mut multi_send = MultiSend::default();
        for (event_index, event) in step.effects() {
            multi_send.read(event);
            if event.kind != b"transfer" {
                continue;
            }
            let sender = if event.get("sender").is_some() {
                multi_send = MultiSend::default();
                only_value(event, "sender")
            } else {
                multi_send.sender
            };
            let (sender, first) = (sender.filter(|it| coins::fits_index(it)), rows.len());
            let read = coins::of_event(event, "recipient", |recipient, coin| {
                let row = vec![
                    Value::Int(part.height.cast_signed()),
                    count(event_index),
                    count(rows.len() - first),
                    step.tx_index().map(count).into(),
                    sender.map(address).into(),
                    address(recipient),
                    text(coin.denom),
                    coin.amount(),
                ];
                rows.push((TRANSFERS, row));
            });
            // Another module may have an event of the same name.
            if read.is_none() {
                rows.truncate(first);
            }
        }
    }
}
