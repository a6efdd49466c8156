//! Coins as the SDK writes them in events, as in `10uatom,5ibc/27394F`, and whose they are.

use rowcast_table::{Decimal, MAX_KEY_BYTES, Value};

use crate::event::Event;

/// The SDK's amounts have 256 bits.
pub(super) const MAX_DIGITS: usize = 78;

/// Escaping makes at most this many bytes of one.
const MAX_ESCAPE_BYTES: usize = 6;

#[derive(Clone, Copy)]
pub(super) struct Coin<'a> {
    /// Decimal digits, of which the first is not zero.
    digits: &'a [u8],
    pub(super) denom: &'a [u8],
}

impl Coin<'_> {
    pub(super) fn amount(self) -> Value {
        Decimal::from_scaled(self.digits, 0).ok().into()
    }

    pub(super) fn negated_amount(self) -> Value {
        let mut signed = [b'-'; 1 + MAX_DIGITS];
        signed[1..=self.digits.len()].copy_from_slice(self.digits);
        Decimal::from_scaled(&signed[..=self.digits.len()], 0).ok().into()
    }
}

/// Visits each coin that is not zero. `None` if `text` is not a list of coins.
pub(super) fn each<'a>(text: &'a [u8], mut visit: impl FnMut(Coin<'a>)) -> Option<()> {
    for coin in text.split(|byte| *byte == b',').filter(|coin| !coin.is_empty()) {
        let length = coin.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, denom) = coin.split_at(length);
        if digits.is_empty() || digits.len() > MAX_DIGITS || denom.starts_with(b".") {
            return None;
        }
        match digits.iter().position(|digit| *digit != b'0') {
            Some(_) if denom.is_empty() => return None,
            Some(start) => visit(Coin { digits: &digits[start..], denom }),
            None => {}
        }
    }
    Some(())
}

/// Whether an index can hold `address`, also once it is escaped.
pub(super) fn fits_index(address: &[u8]) -> bool {
    address.len() < MAX_KEY_BYTES / MAX_ESCAPE_BYTES
        || address.len() < MAX_KEY_BYTES / 2 && address.iter().all(u8::is_ascii_graphic)
}

/// The values of the attributes that have `key`.
pub(super) fn values<'a>(event: Event<'a>, key: &str) -> impl Iterator<Item = &'a [u8]> {
    event.attributes().filter(move |(other, _)| *other == key.as_bytes()).map(|(_, value)| value)
}

/// Visits the coins of a bank event, each with the value of its attribute `owner`. `None` if it cannot
/// be read.
///
/// The attributes come in any order, as wasmd sorts those of a contract's messages.
pub(super) fn of_event<'a>(
    event: Event<'a>,
    owner: &str,
    mut visit: impl FnMut(&'a [u8], Coin<'a>),
) -> Option<()> {
    let (mut owners, mut amounts) = (values(event, owner), values(event, "amount"));
    loop {
        match (owners.next(), amounts.next()) {
            (Some(owner), Some(amount)) if fits_index(owner) => {
                each(amount, |coin| visit(owner, coin))?;
            }
            (None, None) => return Some(()),
            _ => return None,
        }
    }
}
