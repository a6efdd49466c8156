//! The journals: the newest writes, which no table holds yet.

use std::collections::BTreeMap;
use std::path::Path;

use crate::coding::{Write, take_delimited};
use crate::{Error, records};

/// The newest write of each key. The writer's buffer bounds its size.
pub(crate) type Recent = BTreeMap<Vec<u8>, Write>;

pub(crate) fn replay(path: &Path, recent: &mut Recent) -> Result<(), Error> {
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
            recent.insert(key.to_vec(), Write { sequence, value });
        }
        batch.is_empty().then_some(())
    })
}
