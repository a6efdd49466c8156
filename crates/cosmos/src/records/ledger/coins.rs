//! Coins as the SDK writes them in events: `10uatom,5ibc/27394F`.

/// The SDK's amounts have 256 bits.
const MAX_DIGITS: usize = 78;

#[derive(Clone, Copy)]
pub(super) struct Coin<'a> {
    /// Decimal digits, of which the first is not zero.
    pub(super) amount: &'a [u8],
    pub(super) denom: &'a [u8],
}

/// Visits each coin that is not zero. `None` if `text` is not a list of coins.
pub(super) fn each<'a>(text: &'a [u8], mut visit: impl FnMut(Coin<'a>)) -> Option<()> {
    for coin in text.split(|byte| *byte == b',').filter(|coin| !coin.is_empty()) {
        let (digits, denom) = coin.split_at(coin.iter().position(|byte| !byte.is_ascii_digit())?);
        if digits.is_empty() || digits.len() > MAX_DIGITS || denom.starts_with(b".") {
            return None;
        }
        if let Some(start) = digits.iter().position(|digit| *digit != b'0') {
            visit(Coin { amount: &digits[start..], denom });
        }
    }
    Some(())
}
