//! `slashing_missed_blocks`: a row for each block of its window that a validator missed.

use rowcast_table::{
    Change, Column, ColumnType, DecodeError, Key, Outcome, SchemaError, TableDecoder, TableInfo,
    TableUpdate, Value,
};

use super::one_table;
use crate::address::Bech32;
use crate::context::EARLY_ADDRESS_LENGTH;

/// From this version, one key holds a bitmap of so many blocks, and not one block.
const BITMAP_VERSION: u64 = 4;
const CHUNK_BITS: u64 = 1024;

/// The set bits of a count of bits and then its words, all big-endian.
fn set_bits(bitmap: &[u8]) -> Option<impl Iterator<Item = u64>> {
    let ([count, words @ ..], []) = bitmap.as_chunks() else { return None };
    let is_whole =
        u64::from_be_bytes(*count) == CHUNK_BITS && words.len() as u64 == CHUNK_BITS / 64;
    is_whole.then(|| {
        (0..CHUNK_BITS)
            .filter(|bit| u64::from_be_bytes(words[*bit as usize / 64]) >> (bit % 64) & 1 == 1)
    })
}

pub(super) fn decoder(addresses: Bech32, version: u64) -> Result<impl TableDecoder, SchemaError> {
    let address = Column::new("address", ColumnType::Text);
    let [chunk, index] = ["chunk", "window_index"].map(|it| Column::new(it, ColumnType::Int64));
    let table = TableInfo::new("slashing_missed_blocks", [address, chunk, index], [])?;
    let has_bitmaps = version >= BITMAP_VERSION;
    one_table::decoder(Some("slashing"), table, move |table, entry, out| {
        let (length, rest) = match entry.key {
            [0x02, rest @ ..] if version == 1 => (EARLY_ADDRESS_LENGTH, rest),
            [0x02, length, rest @ ..] => (*length, rest),
            _ => return Ok(Outcome::Unknown),
        };
        let Some((address, number)) = rest.split_last_chunk() else { return Ok(Outcome::Unknown) };
        let number = u64::from_le_bytes(*number);
        // No window has 2^32 blocks, so a larger number is not a little-endian position.
        if address.len() != usize::from(length) || number > u32::MAX.into() {
            return Ok(Outcome::Unknown);
        }
        let address = addresses.encode(address);
        let address = Value::from(address.map_err(|error| error.within("slashing_missed_blocks"))?);
        let row = |index: u64| {
            let chunk = index / CHUNK_BITS;
            vec![address.clone(), chunk.cast_signed().into(), index.cast_signed().into()]
        };

        if !entry.is_initial {
            let key =
                if has_bitmaps { row(number * CHUNK_BITS)[..2].to_vec() } else { row(number) };
            out.push(TableUpdate { table, change: Change::DeletePrefix(Key(key)) });
        }
        match entry.value {
            Some(bitmap) if has_bitmaps => {
                let problem = "slashing_missed_blocks: not a bitmap of 1,024 bits";
                for bit in set_bits(bitmap).ok_or(DecodeError::new(problem))? {
                    out.replace(table, row(number * CHUNK_BITS + bit));
                }
            }
            Some([0x08, 0x01]) => out.replace(table, row(number)),
            Some([]) | None => {}
            Some(_) => return Err(DecodeError::new("slashing_missed_blocks: not a BoolValue")),
        }
        Ok(Outcome::Decoded)
    })
}
