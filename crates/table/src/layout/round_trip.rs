//! The checks on an entry of a module that is newer than its layout.

use rowcast_proto::MessageId;

use super::decoder::ValueCodec;
use super::key::KeyPattern;
use crate::codec::Codec;
use crate::{Decimal, DecodeError, Types, Value};

/// One form that the value of a skipped key may have.
pub(super) enum Holding {
    Message(MessageId),
    Pattern(KeyPattern),
}

impl Holding {
    pub(super) fn fits(&self, types: &Types, value: &[u8]) -> bool {
        match self {
            Holding::Message(message) => types.check_round_trip(*message, value).is_ok(),
            Holding::Pattern(pattern) => pattern.read(value, &mut Vec::new()).is_some(),
        }
    }
}

/// Checks that `bytes`, which `codec` has read, are what it would write for the same columns.
pub(super) fn check_value(
    types: &Types,
    codec: &ValueCodec,
    bytes: &[u8],
) -> Result<(), DecodeError> {
    match codec {
        ValueCodec::Whole(message) | ValueCodec::Fields(message) => {
            types.check_round_trip(*message, bytes)
        }
        ValueCodec::Bare(Codec::Scaled(_))
            if Decimal::from_scaled(bytes, 0)?.as_str().as_bytes() != bytes =>
        {
            Err(DecodeError::new("the number has leading zeros"))
        }
        ValueCodec::Bare(Codec::Text) if !is_readable(bytes) => {
            Err(DecodeError::new("the value is not readable text"))
        }
        _ => Ok(()),
    }
}

/// Text takes any bytes, so it would also take a length or a part that a newer version has added.
pub(super) fn check_key(parts: &[Value]) -> Result<(), DecodeError> {
    let is_odd = |part: &Value| match part {
        Value::Text(text) => {
            !String::from_utf8(text.to_bytes()).is_ok_and(|text| !text.contains(char::is_control))
        }
        _ => false,
    };
    if parts.iter().any(is_odd) {
        return Err(DecodeError::new("a part of the key is not readable text"));
    }
    Ok(())
}

fn is_readable(bytes: &[u8]) -> bool {
    let is_odd = |c: char| c.is_control() && !c.is_whitespace();
    str::from_utf8(bytes).is_ok_and(|text| !text.contains(is_odd))
}
