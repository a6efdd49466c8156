//! A table's block: sorted entries whose keys share prefixes, with restart points to search by.

use std::ops::Range;
use std::sync::Arc;

use crate::lsm::coding::{
    Malformed, put_varint, split_internal, take_bytes, take_length, take_varint, u32_at,
};

/// A block is a few KiB plus one value.
pub(super) const MAX_BLOCK: usize = 256 << 20;
/// Pebble keeps a hint in the top bit of a restart point.
const RESTART_OFFSET: u32 = u32::MAX >> 1;

/// Where a block is in its file.
#[derive(Clone, Copy)]
pub(super) struct Handle {
    pub(super) offset: u64,
    pub(super) size: u64,
}

impl Handle {
    pub(super) fn take(input: &mut &[u8]) -> Result<Handle, Malformed> {
        Ok(Handle { offset: take_varint(input)?, size: take_varint(input)? })
    }
}

/// A position in a block: before the first entry when new.
pub(super) struct BlockCursor {
    bytes: Arc<Vec<u8>>,
    /// Where the entries end and the restart points begin.
    entries_end: usize,
    next: usize,
    key: Vec<u8>,
    value: Range<usize>,
}

impl BlockCursor {
    pub(super) fn new(bytes: Arc<Vec<u8>>) -> Result<BlockCursor, Malformed> {
        let restarts =
            bytes.last_chunk().map(|count| u32::from_le_bytes(*count) as usize).ok_or(Malformed)?;
        let entries_end =
            (bytes.len() - 4).checked_sub(restarts.saturating_mul(4)).ok_or(Malformed)?;
        Ok(BlockCursor { bytes, entries_end, next: 0, key: Vec::with_capacity(64), value: 0..0 })
    }

    pub(super) fn key(&self) -> &[u8] {
        &self.key
    }

    pub(super) fn value(&self) -> &[u8] {
        &self.bytes[self.value.clone()]
    }

    /// The value of an index's entry.
    pub(super) fn handle(&self) -> Result<Handle, Malformed> {
        Handle::take(&mut self.value())
    }

    /// Moves to the next entry; false if there is none.
    pub(super) fn advance(&mut self) -> Result<bool, Malformed> {
        if self.next >= self.entries_end {
            return Ok(false);
        }
        self.read_entry()?;
        Ok(true)
    }

    /// Moves to the first entry whose user key is not below `target`; false if there is none.
    pub(super) fn seek(&mut self, target: &[u8]) -> Result<bool, Malformed> {
        // The last restart point that is below the target, or else the first.
        let (mut low, mut high) = (0, (self.bytes.len() - 4 - self.entries_end) / 4);
        while high - low > 1 {
            let middle = low.midpoint(high);
            self.restart_at(middle)?;
            if self.advance()? && self.is_below(target)? {
                low = middle;
            } else {
                high = middle;
            }
        }
        self.restart_at(low)?;
        while self.advance()? {
            if !self.is_below(target)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_below(&self, target: &[u8]) -> Result<bool, Malformed> {
        Ok(split_internal(&self.key)?.0 < target)
    }

    fn restart_at(&mut self, restart: usize) -> Result<(), Malformed> {
        let point = u32_at(&self.bytes, self.entries_end + 4 * restart).ok_or(Malformed)?;
        self.next = (point & RESTART_OFFSET) as usize;
        self.key.clear();
        Ok(())
    }

    fn read_entry(&mut self) -> Result<(), Malformed> {
        let mut rest = &self.bytes[self.next..self.entries_end];
        let shared = take_length(&mut rest)?;
        if shared > self.key.len() {
            return Err(Malformed);
        }
        let (unshared, value_length) = (take_length(&mut rest)?, take_length(&mut rest)?);
        self.key.truncate(shared);
        self.key.extend_from_slice(take_bytes(&mut rest, unshared)?);
        take_bytes(&mut rest, value_length)?;
        self.next = self.entries_end - rest.len();
        self.value = self.next - value_length..self.next;
        Ok(())
    }
}

/// Makes a block in which each entry is a restart point.
#[derive(Default)]
pub(super) struct BlockBuilder {
    bytes: Vec<u8>,
    restarts: Vec<u32>,
}

impl BlockBuilder {
    /// The key and the value are each given in parts.
    pub(super) fn add(&mut self, key: &[&[u8]], value: &[&[u8]]) -> Result<(), Malformed> {
        if self.bytes.len() > MAX_BLOCK {
            return Err(Malformed);
        }
        self.restarts.push(self.bytes.len() as u32);
        self.bytes.push(0);
        for parts in [key, value] {
            put_varint(&mut self.bytes, parts.iter().map(|part| part.len() as u64).sum());
        }
        key.iter().chain(value).for_each(|part| self.bytes.extend_from_slice(part));
        Ok(())
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        if self.restarts.is_empty() {
            self.restarts.push(0);
        }
        self.restarts.push(self.restarts.len() as u32);
        self.bytes.extend(self.restarts.into_iter().flat_map(u32::to_le_bytes));
        self.bytes
    }
}
