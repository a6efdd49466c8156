//! A table's format, as its footer gives it, and how that format stores a block.

use twox_hash::XxHash64;

use super::block::{Handle, MAX_BLOCK};
use crate::lsm::coding::{DecodeError, Malformed, checksum, take_byte, take_length, u32_at};

const LEVELDB_MAGIC: u64 = 0xdb47_7524_8b80_fb57;
const ROCKSDB_MAGIC: u64 = 0x88e2_41b7_85f4_cff7;
const PEBBLE_MAGIC: u64 = 0xb3aa_9ff0_b3aa_9ff0;

pub(super) const MAX_FOOTER: usize = 61;
/// A block's compression and its checksum.
pub(super) const BLOCK_TRAILER: usize = 5;

#[derive(Clone, Copy, Default)]
pub(super) struct Format {
    /// The number of one of Pebble's own formats. Zero for those of LevelDB and RocksDB.
    version: u32,
    has_xxhash: bool,
}

pub(super) struct Footer {
    pub(super) format: Format,
    pub(super) metaindex: Handle,
    pub(super) index: Handle,
}

impl Footer {
    /// `end` is the end of the file.
    pub(super) fn parse(end: &[u8]) -> Result<Footer, DecodeError> {
        let (rest, magic) = end.split_last_chunk().ok_or(Malformed)?;
        let version = u32::from_le_bytes(*rest.last_chunk().ok_or(Malformed)?);
        let magic = u64::from_le_bytes(*magic);
        let unsupported =
            |name| DecodeError::unsupported(format!("the table format {name}v{version}"));
        let (version, length) = match (magic, version) {
            (LEVELDB_MAGIC, _) => (0, 48),
            (ROCKSDB_MAGIC, 2) => (0, 53),
            (PEBBLE_MAGIC, 1..=5) => (version, 53),
            (PEBBLE_MAGIC, 6) => (version, 57),
            (PEBBLE_MAGIC, 7) => (version, MAX_FOOTER),
            (ROCKSDB_MAGIC, _) => return Err(unsupported("RocksDB")),
            (PEBBLE_MAGIC, _) => return Err(unsupported("Pebble")),
            _ => return Err(DecodeError::Malformed),
        };
        let mut footer = &end[end.len().checked_sub(length).ok_or(Malformed)?..];
        if version >= 6 {
            // Its own checksum stands before the version and the magic number.
            let (before, rest) = footer.split_at(length - 16);
            if u32_at(rest, 0) != Some(checksum(&[before, &rest[4..]].concat())) {
                return Err(DecodeError::Malformed);
            }
        }
        let has_xxhash = magic != LEVELDB_MAGIC
            && match take_byte(&mut footer)? {
                1 => false,
                3 => true,
                other => {
                    return Err(DecodeError::unsupported(format!("checksums of type {other}")));
                }
            };
        let (metaindex, index) = (Handle::take(&mut footer)?, Handle::take(&mut footer)?);
        Ok(Footer { format: Format { version, has_xxhash }, metaindex, index })
    }
}

impl Format {
    /// Whether the value of a set starts with a byte that says where the value is.
    pub(super) fn has_value_prefixes(self) -> bool {
        self.version >= 3
    }

    /// Whether data, index and tombstone blocks are columnar.
    pub(super) fn is_columnar(self) -> bool {
        self.version >= 5
    }

    pub(super) fn has_columnar_metaindex(self) -> bool {
        self.version >= 6
    }

    pub(super) fn has_columnar_properties(self) -> bool {
        self.version >= 7
    }

    /// Whether a block as it is stored, with its trailer, passes its checksum.
    pub(super) fn is_intact(self, stored: &[u8]) -> bool {
        let Some((checked, expected)) = stored.split_last_chunk() else { return false };
        let found =
            if self.has_xxhash { XxHash64::oneshot(0, checked) as u32 } else { checksum(checked) };
        found == u32::from_le_bytes(*expected)
    }
}

/// The content of a block as it is stored, with its trailer.
pub(super) fn decompress(mut stored: Vec<u8>) -> Result<Vec<u8>, DecodeError> {
    let size = stored.len().checked_sub(BLOCK_TRAILER).ok_or(Malformed)?;
    let compression = stored[size];
    stored.truncate(size);
    // Both codecs start with the content's length. More than the codec's best ratio is a false claim.
    let claim = |ratio: usize| {
        let mut rest = &stored[..];
        let length = take_length(&mut rest)?;
        if length > MAX_BLOCK.min(size.saturating_mul(ratio)) {
            Err(Malformed)
        } else {
            Ok((length, rest))
        }
    };
    match compression {
        0 => Ok(stored),
        1 => {
            claim(32)?;
            snap::raw::Decoder::new().decompress_vec(&stored).map_err(|_| DecodeError::Malformed)
        }
        7 => {
            let (length, frame) = claim(32 << 10)?;
            let block = zstd::bulk::decompress(frame, length).ok();
            block.filter(|block| block.len() == length).ok_or(DecodeError::Malformed)
        }
        2 => Err(DecodeError::unsupported("zlib compression")),
        3 => Err(DecodeError::unsupported("bzip2 compression")),
        4 | 5 => Err(DecodeError::unsupported("LZ4 compression")),
        8 => Err(DecodeError::unsupported("MinLZ compression")),
        other => Err(DecodeError::unsupported(format!("compression of type {other}"))),
    }
}
