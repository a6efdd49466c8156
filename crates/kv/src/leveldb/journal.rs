//! The journals: the newest writes, which no table holds yet.

use std::collections::BTreeMap;
use std::path::Path;

use super::coding::{Write, take_delimited};
use super::records;
use crate::Error;

/// The newest write of each key. The writer's buffer bounds its size.
pub(super) type Memtable = BTreeMap<Vec<u8>, Write>;

pub(super) fn replay(path: &Path, memtable: &mut Memtable) -> Result<(), Error> {
    records::read(path, |batch| {
        let (first, batch) = batch.split_first_chunk()?;
        let (count, mut batch) = batch.split_first_chunk()?;
        for offset in 0..u32::from_le_bytes(*count) {
            let kind = *batch.split_off_first()?;
            let key = take_delimited(&mut batch)?;
            let value = match kind {
                0 => None,
                1 => Some(take_delimited(&mut batch)?.to_vec()),
                _ => return None,
            };
            let sequence = u64::from_le_bytes(*first).checked_add(offset.into())?;
            memtable.insert(key.to_vec(), Write { sequence, value });
        }
        batch.is_empty().then_some(())
    })
}
