//! A table's Bloom filters, which spare a look-up the blocks of the levels that lack its key.

use super::coding::u32_at;

/// The name under which goleveldb lists the filter block.
pub(super) const NAME: &[u8] = b"filter.leveldb.BuiltinBloomFilter";

/// False only if the data block at `offset` cannot hold `key`.
pub(super) fn may_contain(filters: &[u8], offset: u64, key: &[u8]) -> bool {
    let Some((&probes, bits)) = filter_for(filters, offset).and_then(<[u8]>::split_last) else {
        return true;
    };
    let Some(bit_count) =
        u32::try_from(bits.len() * 8).ok().filter(|&count| count > 0 && probes <= 30)
    else {
        return true;
    };
    let first = hash(key);
    (0..u32::from(probes)).all(|probe| {
        let bit = first.wrapping_add(first.rotate_right(17).wrapping_mul(probe)) % bit_count;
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

fn hash(key: &[u8]) -> u32 {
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
        _ => mix(hash, tail.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)), 24),
    }
}
