//! What a look-up needs of a table before it reads a data block.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::block::{BlockCursor, Handle, MAX_BLOCK};
use super::columnar::{Content, KEY_SCHEMA};
use super::file::TableFile;
use super::filter;
use super::format::{Footer, Format};
use crate::Error;
use crate::lsm::coding::{DecodeError, Malformed, split_internal, u32_at};
use crate::lsm::tombstones::{Tombstone, Tombstones};

// The types of index.
const ONE_LEVEL: u32 = 0;
const TWO_LEVELS: u32 = 2;

/// The size of a data block, unless the writer sets another.
const USUAL_BLOCK: u64 = 4 << 10;

#[derive(Default)]
pub(in crate::lsm) struct TableIndex {
    pub(super) format: Format,
    /// It points to data blocks, or with two levels to further index blocks.
    pub(super) root: Arc<Vec<u8>>,
    pub(super) has_two_levels: bool,
    /// Empty if the table has none.
    pub(super) block_filters: Arc<Vec<u8>>,
    /// A filter of the whole table can take megabytes, so it is read only once that pays.
    table_filter: Option<Handle>,
    /// The look-ups that have found nothing since that filter was last read.
    misses: AtomicU64,
    pub(in crate::lsm) tombstones: Arc<Tombstones>,
}

impl TableIndex {
    pub(super) fn read(file: &mut TableFile) -> Result<TableIndex, Error> {
        let Footer { format, metaindex, index } = file.footer()?;
        let columnar = |content| format.is_columnar().then_some(content);
        let root = file.block(format, index, columnar(Content::Index))?;
        let mut index = TableIndex { format, root, ..TableIndex::default() };

        let names = format.has_columnar_metaindex().then_some(Content::Names);
        let metaindex = BlockCursor::new(file.block(format, metaindex, names)?);
        let mut metaindex = file.checked(metaindex)?;
        while file.checked(metaindex.advance())? {
            let mut block =
                |columnar| file.block(format, file.checked(metaindex.handle())?, columnar);
            match metaindex.key() {
                filter::BY_BLOCK => index.block_filters = block(None)?,
                filter::BY_TABLE => index.table_filter = Some(file.checked(metaindex.handle())?),
                b"rocksdb.properties" => {
                    let block = block(format.has_columnar_properties().then_some(Content::Names))?;
                    file.checked(index.apply_properties(block))?;
                }
                // Pebble lists one block under both names. Only RocksDB's tombstones overlap.
                b"rocksdb.range_del" | b"rocksdb.range_del2" if index.tombstones.is_empty() => {
                    let block = block(columnar(Content::Tombstones))?;
                    index.tombstones = Arc::new(file.checked(tombstones(block))?);
                }
                _ => {}
            }
        }
        Ok(index)
    }

    fn apply_properties(&mut self, block: Arc<Vec<u8>>) -> Result<(), DecodeError> {
        let mut properties = BlockCursor::new(block)?;
        while properties.advance()? {
            match (properties.key(), properties.value()) {
                (b"rocksdb.block.based.table.index.type", value) => {
                    self.has_two_levels = match u32_at(value, 0).ok_or(Malformed)? {
                        ONE_LEVEL => false,
                        TWO_LEVELS => true,
                        other => {
                            return Err(DecodeError::unsupported(format!(
                                "an index of type {other}"
                            )));
                        }
                    };
                }
                (b"pebble.colblk.schema", name)
                    if self.format.is_columnar() && !name.starts_with(KEY_SCHEMA) =>
                {
                    let name = name.escape_ascii();
                    return Err(DecodeError::unsupported(format!("the key schema `{name}`")));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Counts a look-up that found nothing. Returns the table's filter once such look-ups have read as
    /// many bytes as that has, so that reading it at most doubles their cost.
    pub(super) fn count_miss(&self) -> Option<Handle> {
        let filter = self.table_filter?;
        let misses = self.misses.fetch_add(1, Ordering::Relaxed) + 1;
        if misses < filter.size / USUAL_BLOCK {
            return None;
        }
        self.misses.store(0, Ordering::Relaxed);
        Some(filter)
    }

    /// The bytes that it takes in memory.
    pub(super) fn weight(&self) -> usize {
        self.root.capacity() + self.block_filters.capacity() + self.tombstones.weight() + 256
    }
}

fn tombstones(block: Arc<Vec<u8>>) -> Result<Tombstones, Malformed> {
    let (mut entries, mut tombstones) = (BlockCursor::new(block)?, Vec::new());
    let mut bytes = 0;
    while entries.advance()? {
        // Keys that share prefixes can take far more memory than their block.
        bytes += entries.key().len();
        if bytes > MAX_BLOCK {
            return Err(Malformed);
        }
        let (start, trailer) = split_internal(entries.key())?;
        tombstones.push(Tombstone::new(start, entries.value(), trailer >> 8));
    }
    Ok(Tombstones::new(tombstones))
}
