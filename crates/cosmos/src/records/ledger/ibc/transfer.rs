//! The data of an ICS-20 transfer, in each of its encodings.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rowcast_proto::wire;
use rowcast_table::{Decimal, Value};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::packet::{Payload, TRANSFER_PORT};
use crate::records::ledger::coins::MAX_DIGITS;
use crate::records::ledger::fields::{nested, repeated};
use crate::records::tables::text;

/// ibc-go sends no more in one packet.
const MAX_TOKENS: usize = 100;
const MAX_SHARED_BYTES: usize = 256;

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
    if is_transfer && payload.format.is_none() {
        let in_version_2 = from_version_2(data);
        if !in_version_2.is_empty() {
            // Bytes can be made to read as both, and only the channel's version would tell which counts.
            tokens = if starts_with_json_object(data) { Vec::new() } else { in_version_2 };
        }
    }
    if tokens.is_empty() {
        tokens.push(Token::default());
    }
    tokens
}

/// Whether a row has a text that all those of its packet share. Only the first has a long one, or a sender
/// could have it stored a hundred times over.
pub(super) fn is_in_row(length: usize, token_index: usize) -> bool {
    token_index == 0 || length <= MAX_SHARED_BYTES
}

fn token(fields: [&[u8]; 5]) -> Token {
    nth_token(0, fields)
}

fn nth_token(index: usize, [sender, receiver, denom, amount, memo]: [&[u8]; 5]) -> Token {
    // Go reads `010` as 8 and `0x10` as 16, and another chain's reader may not.
    let is_plain = amount.len() <= MAX_DIGITS && matches!(amount, [b'0'] | [b'1'..=b'9', ..]);
    let amount = if is_plain { Decimal::from_scaled(amount, 0).ok() } else { None };
    let shared = |bytes: &[u8]| Value::from(is_in_row(bytes.len(), index).then(|| text(bytes)));
    [shared(sender), shared(receiver), text(denom), amount.into(), shared(memo)]
}

/// ibc-go 8 and earlier ignore whatever follows it.
fn starts_with_json_object(data: &[u8]) -> bool {
    data.trim_ascii_start().starts_with(b"{")
        && IgnoredAny::deserialize(&mut serde_json::Deserializer::from_slice(data)).is_ok()
}

/// Whether ibc-go 9 and later may take `key` for one of a transfer's, where other readers do not. Go's
/// `encoding/json` ignores case, also beyond ASCII: to it, `ſender` is `sender`.
fn is_lookalike(key: &str) -> bool {
    const KEYS: [&str; 5] = ["sender", "receiver", "denom", "amount", "memo"];
    !key.is_ascii() || KEYS.iter().any(|known| key != *known && key.eq_ignore_ascii_case(known))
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
    let members: BTreeMap<String, IgnoredAny> = serde_json::from_slice(data).ok()?;
    if members.keys().any(|key| is_lookalike(key)) {
        return None;
    }
    // This refuses a key that repeats.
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
    let read = |(index, coin)| {
        let (base, amount) = (nested(coin, 1, 1).last()?, wire::bytes_field(coin, 2)?);
        let hops = nested(coin, 1, 3).flat_map(|hop| [field(hop, 1), field(hop, 2)]);
        let path = Vec::from_iter(hops.chain([base])).join(&b'/');
        Some(nth_token(index, [sender, receiver, &path, amount, memo]))
    };
    repeated(data, 1).enumerate().map(read).collect::<Option<_>>().unwrap_or_default()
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
