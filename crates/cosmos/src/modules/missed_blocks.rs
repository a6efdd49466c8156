//! `slashing_missed_blocks`: a row for each block of its window that a validator missed.

use rowcast_table::{
    Change, Column, ColumnType, DecodeError, Entry, Key, Outcome, SchemaError, TableDecoder,
    TableId, TableInfo, TableSchema, TableUpdate, Updates, Value,
};

use crate::address::Bech32;

/// From this version, one key holds a bitmap of so many blocks, and not one block.
const BITMAP_VERSION: u64 = 4;
const CHUNK_BITS: u64 = 1024;

pub(super) struct MissedBlocks {
    schema: TableSchema,
    table: TableId,
    addresses: Bech32,
    has_bitmaps: bool,
}

impl MissedBlocks {
    pub(super) fn new(addresses: Bech32, version: u64) -> Result<MissedBlocks, SchemaError> {
        let mut schema = TableSchema::new();
        let address = Column::new("address", ColumnType::Text);
        let [chunk, index] = ["chunk", "window_index"].map(|it| Column::new(it, ColumnType::Int64));
        let key = [address, chunk, index];
        let table = schema.add(TableInfo::new("slashing_missed_blocks", key, [])?)?;
        Ok(MissedBlocks { schema, table, addresses, has_bitmaps: version >= BITMAP_VERSION })
    }
}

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

impl TableDecoder for MissedBlocks {
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn store(&self) -> Option<&str> {
        Some("slashing")
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        let ("slashing", [0x02, length, rest @ ..]) = (entry.store, entry.key) else {
            return Ok(Outcome::Unknown);
        };
        let Some((address, number)) = rest.split_last_chunk() else { return Ok(Outcome::Unknown) };
        let number = u64::from_le_bytes(*number);
        // No window has 2^32 blocks, so a larger number is not a little-endian position.
        if address.len() != usize::from(*length) || number > u32::MAX.into() {
            return Ok(Outcome::Unknown);
        }
        let address = self.addresses.encode(address);
        let address = Value::from(address.map_err(|error| error.within("slashing_missed_blocks"))?);
        let row = |index: u64| {
            let chunk = index / CHUNK_BITS;
            vec![address.clone(), chunk.cast_signed().into(), index.cast_signed().into()]
        };

        if !entry.is_initial {
            let key =
                if self.has_bitmaps { row(number * CHUNK_BITS)[..2].to_vec() } else { row(number) };
            out.push(TableUpdate { table: self.table, change: Change::DeletePrefix(Key(key)) });
        }
        match entry.value {
            Some(bitmap) if self.has_bitmaps => {
                let problem = "slashing_missed_blocks: not a bitmap of 1,024 bits";
                for bit in set_bits(bitmap).ok_or(DecodeError::new(problem))? {
                    out.replace(self.table, row(number * CHUNK_BITS + bit));
                }
            }
            Some([0x08, 0x01]) => out.replace(self.table, row(number)),
            Some([]) | None => {}
            Some(_) => return Err(DecodeError::new("slashing_missed_blocks: not a BoolValue")),
        }
        Ok(Outcome::Decoded)
    }
}
