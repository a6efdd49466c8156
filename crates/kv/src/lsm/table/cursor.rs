//! A position in a table, and the write that is there.

use super::block::BlockCursor;
use super::format::Format;
use crate::lsm::coding::{DecodeError, Malformed, kind, split_internal};

/// Pebble sets it in the kind of a write that a newer one in the same table hides.
const OBSOLETE: u8 = 64;

/// A position in a table's index, at the entry of one data block.
pub(super) struct IndexCursor {
    pub(super) format: Format,
    /// The upper of two levels.
    pub(super) root: Option<BlockCursor>,
    pub(super) leaf: BlockCursor,
}

/// A position at one entry of a table.
pub(in crate::lsm) struct TableCursor {
    pub(super) index: IndexCursor,
    pub(super) data: BlockCursor,
    pub(super) global_sequence: Option<u64>,
}

impl TableCursor {
    pub(in crate::lsm) fn key(&self) -> &[u8] {
        split_internal(self.data.key()).unwrap_or_default().0
    }

    pub(in crate::lsm) fn sequence(&self) -> u64 {
        self.global_sequence.unwrap_or(split_internal(self.data.key()).unwrap_or_default().1 >> 8)
    }

    /// `None` for a deletion.
    pub(in crate::lsm) fn value(&self) -> Result<Option<&[u8]>, DecodeError> {
        match split_internal(self.data.key())?.1 as u8 & !OBSOLETE {
            kind::SET if self.index.format.has_value_prefixes() => {
                let (prefix, value) = self.data.value().split_first().ok_or(Malformed)?;
                match prefix >> 6 {
                    0 => Ok(Some(value)),
                    1 => Err(DecodeError::unsupported("blob files")),
                    // With bytewise keys, Pebble moves a value there only if the entry before hides it.
                    2 => Err(DecodeError::unsupported("value blocks for live values")),
                    _ => Err(DecodeError::Malformed),
                }
            }
            kind::SET | kind::SET_WITH_DELETE => Ok(Some(self.data.value())),
            kind::DELETE | kind::SINGLE_DELETE | kind::DELETE_SIZED => Ok(None),
            other => Err(DecodeError::of_kind(other)),
        }
    }

    /// Moves to `key`, if that is in the same block.
    pub(in crate::lsm) fn moves_to(&mut self, key: &[u8]) -> bool {
        matches!(self.data.advance(), Ok(true)) && self.key() == key
            || matches!(self.data.seek(key), Ok(true)) && self.key() == key
    }

    /// Where its block is in the file.
    pub(in crate::lsm) fn block_offset(&self) -> u64 {
        self.index.leaf.handle().map_or(0, |handle| handle.offset)
    }
}
