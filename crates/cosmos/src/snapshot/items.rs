//! A snapshot's bytes, cut anywhere, to its items: one zlib stream of delimited messages.

use flate2::{Decompress, FlushDecompress, Status};
use rowcast_proto::wire::{self, Wire};

use crate::Error;

/// The SDK's own limit.
const MAX_ITEM: usize = 64_000_000;
const WINDOW: usize = 256 << 10;
const MAX_STORE_NAME: usize = 255;

// There are two items for each entry, so they are read in place. These are the fields of a
// `SnapshotItem`, of a `SnapshotStoreItem` and of a `SnapshotIAVLItem`.
const STORE: u64 = 1;
const IAVL: u64 = 2;
const EXTENSION: u64 = 3;
const EXTENSION_PAYLOAD: u64 = 4;
const STORE_NAME: u32 = 1;
const KEY: u32 = 1;
const VALUE: u32 = 2;
const VERSION: u32 = 3;
const HEIGHT: u32 = 4;

/// Extensions, such as wasm code, follow the stores and are outside the app hash.
#[derive(Clone, Copy)]
pub(super) enum Item<'a> {
    Store(&'a str),
    Leaf { key: &'a [u8], value: &'a [u8], version: u64 },
    Inner { height: u64, version: u64 },
    Extension,
}

pub(super) enum Failure {
    /// The container adds which chunk it was reading.
    Damaged(String),
    Other(Error),
}

pub(super) type OnItem<'a> = dyn FnMut(Item<'_>) -> Result<(), Failure> + 'a;

pub(super) struct ItemStream {
    inflater: Decompress,
    /// Inflated bytes that do not make a whole item yet. It grows only as they arrive.
    pending: Vec<u8>,
    filled: usize,
    /// Whether the stream has ended, with the right checksum.
    pub(super) is_complete: bool,
}

impl ItemStream {
    pub(super) fn new() -> ItemStream {
        let inflater = Decompress::new(true);
        ItemStream { inflater, pending: Vec::new(), filled: 0, is_complete: false }
    }

    /// Bytes after the stream's end are ignored: formats 1 and 2 repeat its checksum there.
    pub(super) fn push(
        &mut self,
        mut compressed: &[u8],
        on_item: &mut OnItem<'_>,
    ) -> Result<(), Failure> {
        while !self.is_complete {
            self.pending.resize(self.pending.len().max(self.filled + WINDOW), 0);
            let before = (self.inflater.total_in(), self.inflater.total_out());
            let room = &mut self.pending[self.filled..];
            let status = self.inflater.decompress(compressed, room, FlushDecompress::None);
            self.is_complete =
                status.map_err(|_| damaged("its compressed data is corrupt"))? == Status::StreamEnd;
            let (read, written) =
                (self.inflater.total_in() - before.0, self.inflater.total_out() - before.1);
            compressed = &compressed[read as usize..];
            self.filled += written as usize;
            self.drain(on_item)?;
            if read == 0 && written == 0 {
                break;
            }
        }
        if self.is_complete && self.filled > 0 {
            return Err(damaged("it ends in the middle of an item"));
        }
        Ok(())
    }

    fn drain(&mut self, on_item: &mut OnItem<'_>) -> Result<(), Failure> {
        let mut rest = &self.pending[..self.filled];
        loop {
            let mut after = rest;
            let length = match wire::take_varint(&mut after) {
                Some(length) if length <= MAX_ITEM as u64 => length as usize,
                None if rest.len() < 10 => break,
                _ => return Err(damaged("an item claims more than the 64 MB that the SDK allows")),
            };
            let Some(message) = after.split_off(..length) else { break };
            let problem = "an item is malformed, or of a kind that is not supported";
            on_item(parse(message).ok_or_else(|| damaged(problem))?)?;
            rest = after;
        }
        let consumed = self.filled - rest.len();
        if consumed > 0 {
            self.pending.copy_within(consumed..self.filled, 0);
            self.filled -= consumed;
        }
        Ok(())
    }
}

fn damaged(problem: &str) -> Failure {
    Failure::Damaged(problem.to_owned())
}

#[inline]
fn parse(mut message: &[u8]) -> Option<Item<'_>> {
    let tag = wire::take_varint(&mut message)?;
    let body = wire::take_delimited(&mut message).filter(|_| message.is_empty() && tag & 7 == 2)?;
    match tag >> 3 {
        STORE => {
            let name = str::from_utf8(wire::bytes_field(body, STORE_NAME)?).ok()?;
            (name.len() <= MAX_STORE_NAME).then_some(Item::Store(name))
        }
        IAVL => parse_node(body),
        EXTENSION | EXTENSION_PAYLOAD => Some(Item::Extension),
        _ => None,
    }
}

#[inline]
fn parse_node(mut body: &[u8]) -> Option<Item<'_>> {
    let (mut key, mut value, mut version, mut height) = (&[][..], &[][..], 0, 0);
    // The SDK writes the key and then the value. Asking for each in turn is faster than dispatching on tags.
    if let [0x0a, rest @ ..] = body {
        body = rest;
        key = wire::take_delimited(&mut body)?;
    }
    if let [0x12, rest @ ..] = body {
        body = rest;
        value = wire::take_delimited(&mut body)?;
    }
    while !body.is_empty() {
        match wire::take_field(&mut body)? {
            (KEY, Wire::Bytes(bytes)) => key = bytes,
            (VALUE, Wire::Bytes(bytes)) => value = bytes,
            (VERSION, Wire::Varint(number)) if number.cast_signed() >= 0 => version = number,
            (HEIGHT, Wire::Varint(number @ 0..128)) => height = number,
            _ => return None,
        }
    }
    Some(if height == 0 {
        Item::Leaf { key, value, version }
    } else {
        Item::Inner { height, version }
    })
}
