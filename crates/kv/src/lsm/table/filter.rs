//! A table's Bloom filters, which spare a look-up the blocks of the levels that lack its key.

use crate::lsm::coding::u32_at;

/// The name under which goleveldb lists its filters, one for every few data blocks.
pub(super) const BY_BLOCK: &[u8] = b"filter.leveldb.BuiltinBloomFilter";
/// The name under which Pebble lists its filter of the whole table.
pub(super) const BY_TABLE: &[u8] = b"fullfilter.rocksdb.BuiltinBloomFilter";

const MAX_PROBES: u8 = 30;

/// False only if the data block at `offset` cannot hold `key`.
pub(super) fn block_may_contain(filters: &[u8], offset: u64, key: &[u8]) -> bool {
    match filter_for(filters, offset).and_then(<[u8]>::split_last) {
        Some((&probes, bits)) => has_bits(bits, probes, hash(key, u32::from)),
        None => true,
    }
}

/// False only if the table cannot hold `key`. All of a key's bits are in one line of the filter.
pub(super) fn table_may_contain(filter: &[u8], key: &[u8]) -> bool {
    let Some((bits, &[probes, a, b, c, d])) = filter.split_last_chunk() else { return true };
    let lines = u32::from_le_bytes([a, b, c, d]) as usize;
    let Some(width) = bits.len().checked_div(lines) else { return true };
    // As in RocksDB, a key's last bytes count as signed.
    let hash = hash(key, |byte| i32::from(byte.cast_signed()).cast_unsigned());
    has_bits(&bits[hash as usize % lines * width..][..width], probes, hash)
}

fn has_bits(bits: &[u8], probes: u8, hash: u32) -> bool {
    let Ok(bit_count @ 1..) = u32::try_from(bits.len() * 8) else { return true };
    probes > MAX_PROBES
        || (0..u32::from(probes)).all(|probe| {
            let bit = hash.wrapping_add(hash.rotate_right(17).wrapping_mul(probe)) % bit_count;
            bits[bit as usize / 8] & (1 << (bit % 8)) != 0
        })
}

fn filter_for(filters: &[u8], offset: u64) -> Option<&[u8]> {
    let (&shift, filters) = filters.split_last()?;
    let offsets = u32::from_le_bytes(*filters.last_chunk()?) as usize;
    let position = usize::try_from(offset.checked_shr(shift.into())?).ok()?;
    let at = offsets.checked_add(position.checked_mul(4)?)?;
    filters.get(u32_at(filters, at)? as usize..u32_at(filters, at + 4)? as usize)
}

fn hash(key: &[u8], widen: impl Fn(u8) -> u32) -> u32 {
    const MULTIPLIER: u32 = 0xc6a4_a793;
    let mix = |hash: u32, word: u32, shift: u32| {
        let hash = hash.wrapping_add(word).wrapping_mul(MULTIPLIER);
        hash ^ (hash >> shift)
    };
    let (words, tail) = key.as_chunks();
    let seed = 0xbc9f_1d34 ^ (key.len() as u32).wrapping_mul(MULTIPLIER);
    let hash = words.iter().fold(seed, |hash, word| mix(hash, u32::from_le_bytes(*word), 16));
    match tail {
        [] => hash,
        _ => mix(
            hash,
            tail.iter().rev().fold(0, |word, &byte| widen(byte).wrapping_add(word << 8)),
            24,
        ),
    }
}
