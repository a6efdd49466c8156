//! An ABCI event, read in place. A busy block has tens of thousands, so nothing is allocated.

use rowcast_proto::wire::{self, Wire};

const TYPE: u32 = 1;
const ATTRIBUTES: u32 = 2;
const KEY: u32 = 1;
const VALUE: u32 = 2;

/// The default is an event without a type or attributes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Event<'a> {
    pub(crate) kind: &'a [u8],
    bytes: &'a [u8],
}

impl<'a> Event<'a> {
    /// `None` if `bytes` are not protobuf.
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Event<'a>> {
        let mut event = Event { kind: &[], bytes };
        for field in wire::fields(bytes) {
            if let (TYPE, Wire::Bytes(kind)) = field.ok()? {
                event.kind = kind;
            }
        }
        Some(event)
    }

    /// Keys and values, in order. A key may repeat.
    pub(crate) fn attributes(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        wire::fields(self.bytes).filter_map(|field| match field {
            Ok((ATTRIBUTES, Wire::Bytes(attribute))) => Some(pair(attribute).unwrap_or_default()),
            _ => None,
        })
    }

    /// The value of the first attribute that has `key`.
    pub(crate) fn get(self, key: &str) -> Option<&'a [u8]> {
        self.attributes().find(|(other, _)| *other == key.as_bytes()).map(|(_, value)| value)
    }
}

fn pair(attribute: &[u8]) -> Option<(&[u8], &[u8])> {
    let (mut key, mut value) = (&[][..], &[][..]);
    for field in wire::fields(attribute) {
        match field.ok()? {
            (KEY, Wire::Bytes(bytes)) => key = bytes,
            (VALUE, Wire::Bytes(bytes)) => value = bytes,
            _ => {}
        }
    }
    Some((key, value))
}
