//! A table's block: sorted entries whose keys share prefixes, with restart points to search by.

use std::ops::Range;
use std::sync::Arc;

use super::coding::{split_internal, take_length, u32_at};

/// A block's content is not what its checksum promised.
#[derive(Debug)]
pub(super) struct Malformed;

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

    /// Moves to the next entry; false if there is none.
    pub(super) fn advance(&mut self) -> Result<bool, Malformed> {
        if self.next >= self.entries_end {
            return Ok(false);
        }
        self.read_entry().ok_or(Malformed)?;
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
        Ok(split_internal(&self.key).ok_or(Malformed)?.0 < target)
    }

    fn restart_at(&mut self, restart: usize) -> Result<(), Malformed> {
        self.next = u32_at(&self.bytes, self.entries_end + 4 * restart).ok_or(Malformed)? as usize;
        self.key.clear();
        Ok(())
    }

    fn read_entry(&mut self) -> Option<()> {
        let mut rest = &self.bytes[self.next..self.entries_end];
        let shared = take_length(&mut rest).filter(|&shared| shared <= self.key.len())?;
        let (unshared, value_length) = (take_length(&mut rest)?, take_length(&mut rest)?);
        self.key.truncate(shared);
        self.key.extend_from_slice(rest.split_off(..unshared)?);
        rest.split_off(..value_length)?;
        self.next = self.entries_end - rest.len();
        self.value = self.next - value_length..self.next;
        Some(())
    }
}
