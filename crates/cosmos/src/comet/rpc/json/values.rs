//! CometBFT's scalars in JSON, and a writer of protobuf.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use rowcast_proto::wire::{self, Wire};
use serde::Deserialize;

use crate::comet::rpc::fault::Fault;

/// A string, or `null` for an empty one. It is borrowed from the reply unless it has escapes.
#[derive(Clone, Default, Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] Option<Borrowed<'a>>);

#[derive(Clone, Deserialize)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

impl AsRef<str> for Text<'_> {
    fn as_ref(&self) -> &str {
        self.get()
    }
}

impl Text<'_> {
    pub(super) fn get(&self) -> &str {
        self.0.as_ref().map_or("", |text| &text.0)
    }

    pub(super) fn hex(&self) -> Result<Vec<u8>, Fault> {
        hex::decode(self.get()).map_err(|_| Fault::invalid("a hash is not hex"))
    }

    pub(super) fn base64(&self) -> Result<Vec<u8>, Fault> {
        STANDARD.decode(self.get()).map_err(|_| Fault::invalid("bytes are not base64"))
    }
}

/// An integer, in quotes or not, as the bits of its varint.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub(super) struct Number(pub(super) u64);

impl TryFrom<serde_json::Value> for Number {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Number, Self::Error> {
        let number = match value {
            serde_json::Value::Null => Some(0),
            serde_json::Value::String(text) => text.parse().ok(),
            value => value.as_number().and_then(serde_json::Number::as_i128),
        };
        let bits = |it| u64::try_from(it).or(i64::try_from(it).map(i64::cast_unsigned)).ok();
        number.and_then(bits).map(Number).ok_or("not an integer")
    }
}

/// A message that is being written. Like the node's, it leaves out scalars that are empty.
#[derive(Default)]
pub(super) struct Message(Vec<u8>);

impl Message {
    pub(super) fn number(mut self, field: u32, Number(number): Number) -> Message {
        if number != 0 {
            wire::put_field(&mut self.0, field, Wire::Varint(number));
        }
        self
    }

    pub(super) fn bytes(mut self, field: u32, bytes: impl AsRef<[u8]>) -> Message {
        if !bytes.as_ref().is_empty() {
            wire::put_field(&mut self.0, field, Wire::Bytes(bytes.as_ref()));
        }
        self
    }

    pub(super) fn message(mut self, field: u32, inner: &Message) -> Message {
        wire::put_field(&mut self.0, field, Wire::Bytes(&inner.0));
        self
    }

    /// Without spare capacity, which the budget would not count.
    pub(super) fn finish(self) -> Bytes {
        self.0.into_boxed_slice().into()
    }
}

/// serde's error is dropped, as it may quote the server's words.
pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Fault> {
    serde_json::from_str(json).map_err(|_| Fault::invalid("it is not CometBFT's JSON"))
}
