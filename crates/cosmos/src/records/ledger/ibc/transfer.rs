//! The data of an ICS-20 transfer, in each of its encodings.

use std::borrow::Cow;

use rowcast_proto::wire;
use rowcast_table::{Decimal, Value};
use serde::Deserialize;

use super::packet::{Payload, TRANSFER_PORT, repeated};
use crate::records::ledger::coins::MAX_DIGITS;
use crate::records::tables::text;

/// ibc-go sends no more in one packet. Each token's row repeats the memo, so there must be a limit.
const MAX_TOKENS: usize = 100;

/// `sender`, `receiver`, `denom`, `amount` and `memo`.
pub(super) type Token = [Value; 5];

/// The tokens that `payload` transfers. Any other payload gives one of nulls.
pub(super) fn tokens(payload: &Payload<'_>) -> Vec<Token> {
    let data = payload.data;
    let is_transfer =
        [payload.source_port, payload.destination_port].contains(&Some(TRANSFER_PORT));
    let mut tokens = match payload.format {
        Some([b"ics20-1", b"application/x-protobuf"]) => Vec::from_iter(from_protobuf(data)),
        Some([b"ics20-1", b"application/x-solidity-abi"]) => Vec::from_iter(from_abi(data)),
        // Contracts transfer in this format too, through ports of their own.
        Some([b"ics20-1", _]) | None => Vec::from_iter(from_json(data)),
        Some(_) => Vec::new(),
    };
    if tokens.is_empty() && is_transfer && payload.format.is_none() {
        tokens = from_version_2(data);
    }
    if tokens.is_empty() {
        tokens.push(Token::default());
    }
    tokens
}

fn token([sender, receiver, denom, amount, memo]: [&[u8]; 5]) -> Token {
    // Go reads `010` as 8 and `0x10` as 16, and another chain's reader may not.
    let is_plain = amount.len() <= MAX_DIGITS && matches!(amount, [b'0'] | [b'1'..=b'9', ..]);
    let amount = if is_plain { Decimal::from_scaled(amount, 0).ok() } else { None };
    [text(sender), text(receiver), text(denom), amount.into(), text(memo)]
}

fn from_json(data: &[u8]) -> Option<Token> {
    #[derive(Deserialize)]
    struct Data<'a> {
        #[serde(borrow)]
        sender: Cow<'a, str>,
        #[serde(borrow)]
        receiver: Cow<'a, str>,
        #[serde(borrow)]
        denom: Cow<'a, str>,
        #[serde(borrow)]
        amount: &'a serde_json::value::RawValue,
        memo: Option<String>,
    }
    let Data { sender, receiver, denom, amount, memo } = serde_json::from_slice(data).ok()?;
    // It is a string, or before ibc-go 2 also a number.
    let (amount, memo) = (amount.get().trim_matches('"'), memo.unwrap_or_default());
    Some(token([&*sender, &*receiver, &*denom, amount, &*memo].map(str::as_bytes)))
}

fn field(message: &[u8], number: u32) -> &[u8] {
    wire::bytes_field(message, number).unwrap_or_default()
}

fn from_protobuf(data: &[u8]) -> Option<Token> {
    let amount = wire::bytes_field(data, 2)?;
    Some(token([field(data, 3), field(data, 4), field(data, 1), amount, field(data, 5)]))
}

/// `ics20-2`, of ibc-go 9, has several tokens, and their paths as lists.
fn from_version_2(data: &[u8]) -> Vec<Token> {
    let [sender, receiver, memo] = [2, 3, 4].map(|number| field(data, number));
    if repeated(data, 1).count() > MAX_TOKENS {
        return Vec::new();
    }
    let read = |coin| {
        let (denom, amount) = (wire::bytes_field(coin, 1)?, wire::bytes_field(coin, 2)?);
        let hops = repeated(denom, 3).flat_map(|hop| [field(hop, 1), field(hop, 2)]);
        let path = Vec::from_iter(hops.chain([wire::bytes_field(denom, 1)?])).join(&b'/');
        Some(token([sender, receiver, &path, amount, memo]))
    };
    repeated(data, 1).map(read).collect::<Option<_>>().unwrap_or_default()
}

/// The tuple `(denom, sender, receiver, amount, memo)` in Solidity's ABI.
fn from_abi(data: &[u8]) -> Option<Token> {
    const WORD: usize = 32;
    fn number(data: &[u8], position: usize) -> Option<usize> {
        let (high, low) = data.get(position..)?.first_chunk::<WORD>()?.split_last_chunk()?;
        high.iter().all(|byte| *byte == 0).then_some(u32::from_be_bytes(*low) as usize)
    }
    let tuple = data.get(number(data, 0)?..)?;
    let string = |member: usize| {
        let string = tuple.get(number(tuple, member * WORD)?..)?;
        string.get(WORD..)?.get(..number(string, 0)?)
    };
    let amount = decimal_digits(*tuple.get(3 * WORD..)?.first_chunk()?);
    Some(token([string(1)?, string(2)?, string(0)?, &amount, string(4)?]))
}

/// The digits of a big-endian number.
fn decimal_digits(mut number: [u8; 32]) -> Vec<u8> {
    let mut digits = Vec::new();
    while digits.is_empty() || number != [0; 32] {
        let mut rest = 0;
        for byte in &mut number {
            let value = rest << 8 | u32::from(*byte);
            (*byte, rest) = ((value / 10) as u8, value % 10);
        }
        digits.push(b'0' + rest as u8);
    }
    digits.reverse();
    digits
}
