//! Table files: reading their blocks through bounded caches, and walking their entries.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use super::block::{BlockCursor, Malformed};
use super::coding::{Write, checksum, split_internal, take_varint};
use super::filter;
use super::manifest::TableMeta;
use super::view::View;
use crate::Error;
use crate::cache::Cache;

const FOOTER: usize = 48;
const MAGIC: [u8; 8] = [0x57, 0xfb, 0x80, 0x8b, 0x24, 0x75, 0x47, 0xdb];
/// A block is a few KiB plus one value.
const MAX_BLOCK: usize = 256 << 20;

/// Well under the usual limits of 256 and 1,024 open files.
const OPEN_FILES: usize = 128;
const INDEX_BYTES: usize = 48 << 20;
const BLOCK_BYTES: usize = 8 << 20;

#[derive(Clone, Copy)]
struct Handle {
    offset: u64,
    size: u64,
}

impl Handle {
    fn take(input: &mut &[u8]) -> Option<Handle> {
        Some(Handle { offset: take_varint(input)?, size: take_varint(input)? })
    }
}

/// What a look-up needs of a table before it reads a data block.
#[derive(Clone)]
struct TableIndex {
    index: Arc<Vec<u8>>,
    filters: Arc<Vec<u8>>,
}

pub(super) struct Tables {
    pub(super) view: Arc<View>,
    files: Cache<u64, Arc<File>>,
    indexes: Cache<u64, TableIndex>,
    blocks: Cache<(u64, u64), Arc<Vec<u8>>>,
}

/// `None` if the table has no such entry.
type Found = Result<Option<TableCursor>, Error>;

/// A position at one entry of a table.
pub(super) struct TableCursor {
    index: BlockCursor,
    data: BlockCursor,
}

impl TableCursor {
    pub(super) fn key(&self) -> &[u8] {
        split_internal(self.data.key()).unwrap_or_default().0
    }

    pub(super) fn write(&self) -> Write {
        let trailer = split_internal(self.data.key()).unwrap_or_default().1;
        Write { sequence: trailer >> 8, value: self.value().map(<[u8]>::to_vec) }
    }

    /// `None` for a deletion.
    pub(super) fn value(&self) -> Option<&[u8]> {
        (split_internal(self.data.key())?.1 & 0xff != 0).then(|| self.data.value())
    }

    /// Moves to `key`, if that is in the same block.
    pub(super) fn moves_to(&mut self, key: &[u8]) -> bool {
        matches!(self.data.advance(), Ok(true)) && self.key() == key
            || matches!(self.data.seek(key), Ok(true)) && self.key() == key
    }
}

impl Tables {
    /// Its caches have the full budgets divided by `divisor`.
    pub(super) fn new(view: Arc<View>, divisor: usize) -> Tables {
        Tables {
            view,
            files: Cache::new(OPEN_FILES / divisor),
            indexes: Cache::new(INDEX_BYTES / divisor),
            blocks: Cache::new(BLOCK_BYTES / divisor),
        }
    }

    /// A cursor at the table's newest write of `key`.
    pub(super) fn find(&mut self, table: &TableMeta, key: &[u8]) -> Found {
        let table_index = self.table_index(table)?;
        let Some(index) = self.seek_index(table, &table_index, key)? else { return Ok(None) };
        // An index key may equal `key` without being a real one; the key is then in the next block.
        let is_separator =
            split_internal(index.key()).is_some_and(|(separator, _)| separator == key);
        if !is_separator
            && !filter::may_contain(&table_index.filters, self.handle(table, &index)?.offset, key)
        {
            return Ok(None);
        }
        let cursor = self.seek_data(table, index, key)?;
        Ok(cursor.filter(|cursor| cursor.key() == key))
    }

    /// Asks the system to bring the table into its cache, and does not wait.
    pub(super) fn read_ahead(&mut self, table: &TableMeta) {
        let Ok(_file) = self.file(table) else { return };
        // Linux cuts a longer request short.
        #[cfg(target_os = "linux")]
        for offset in (0..table.size.min(MAX_BLOCK as u64)).step_by(128 << 10) {
            let length = std::num::NonZero::new(128 << 10);
            let _ = rustix::fs::fadvise(&_file, offset, length, rustix::fs::Advice::WillNeed);
        }
    }

    /// A cursor at the table's first entry that is not below `key`.
    pub(super) fn seek(&mut self, table: &TableMeta, key: &[u8]) -> Found {
        let table_index = self.table_index(table)?;
        let Some(index) = self.seek_index(table, &table_index, key)? else { return Ok(None) };
        self.seek_data(table, index, key)
    }

    pub(super) fn advance(&mut self, table: &TableMeta, mut cursor: TableCursor) -> Found {
        if self.checked(table, cursor.data.advance())? {
            Ok(Some(cursor))
        } else if self.checked(table, cursor.index.advance())? {
            self.seek_data(table, cursor.index, &[])
        } else {
            Ok(None)
        }
    }

    fn seek_index(
        &self,
        table: &TableMeta,
        table_index: &TableIndex,
        key: &[u8],
    ) -> Result<Option<BlockCursor>, Error> {
        let mut index = self.checked(table, BlockCursor::new(Arc::clone(&table_index.index)))?;
        Ok(self.checked(table, index.seek(key))?.then_some(index))
    }

    fn seek_data(&mut self, table: &TableMeta, mut index: BlockCursor, key: &[u8]) -> Found {
        loop {
            let handle = self.handle(table, &index)?;
            let block = self.data_block(table, handle)?;
            let mut data = self.checked(table, BlockCursor::new(block))?;
            if self.checked(table, data.seek(key))? {
                return Ok(Some(TableCursor { index, data }));
            }
            if !self.checked(table, index.advance())? {
                return Ok(None);
            }
        }
    }

    fn data_block(&mut self, table: &TableMeta, handle: Handle) -> Result<Arc<Vec<u8>>, Error> {
        let key = (table.number, handle.offset);
        if let Some(block) = self.blocks.get(&key) {
            return Ok(block);
        }
        let block = self.read_block(table, handle)?;
        let weight = block.capacity() + 128;
        // Such a block is one large value, as the results of a busy block are, and is read only once.
        if weight > BLOCK_BYTES / 8 {
            return Ok(block);
        }
        Ok(self.blocks.insert(key, block, weight))
    }

    fn handle(&self, table: &TableMeta, index: &BlockCursor) -> Result<Handle, Error> {
        self.checked(table, Handle::take(&mut index.value()).ok_or(Malformed))
    }

    fn table_index(&mut self, table: &TableMeta) -> Result<TableIndex, Error> {
        if let Some(table_index) = self.indexes.get(&table.number) {
            return Ok(table_index);
        }
        let footer = self.read_at(table, table.size.saturating_sub(FOOTER as u64), FOOTER)?;
        let handles = footer
            .strip_suffix(&MAGIC)
            .and_then(|mut rest| Handle::take(&mut rest).zip(Handle::take(&mut rest)));
        let (meta, index) =
            handles.ok_or_else(|| self.damaged(table, "it does not end as a table does"))?;

        let mut table_index =
            TableIndex { index: self.read_block(table, index)?, filters: Arc::default() };
        let meta = BlockCursor::new(self.read_block(table, meta)?);
        let mut meta = self.checked(table, meta)?;
        while self.checked(table, meta.advance())? {
            if meta.key() == filter::NAME {
                table_index.filters = self.read_block(table, self.handle(table, &meta)?)?;
            }
        }
        let weight = table_index.index.capacity() + table_index.filters.capacity();
        Ok(self.indexes.insert(table.number, table_index, weight))
    }

    fn read_block(&mut self, table: &TableMeta, handle: Handle) -> Result<Arc<Vec<u8>>, Error> {
        let Handle { offset, size } = handle;
        let fits = offset.checked_add(size).is_some_and(|end| end < table.size);
        let size = usize::try_from(size).ok().filter(|&size| fits && size <= MAX_BLOCK);
        let size = size.ok_or_else(|| self.damaged(table, "a block lies outside the file"))?;
        let mut stored = self.read_at(table, offset, size + 5)?;
        let damaged =
            |what: &str| self.damaged(table, format!("the block at byte {offset} {what}"));
        if checksum(&stored[..=size]).to_le_bytes() != stored[size + 1..] {
            return Err(damaged("fails its checksum"));
        }
        let compression = stored[size];
        stored.truncate(size);
        match compression {
            0 => Ok(Arc::new(stored)),
            // Snappy cannot shrink more than about 22 times, so a larger claim is false.
            1 if snap::raw::decompress_len(&stored)
                .is_ok_and(|length| length <= MAX_BLOCK.min(32 * size)) =>
            {
                let block = snap::raw::Decoder::new().decompress_vec(&stored);
                block.map(Arc::new).map_err(|_| damaged("cannot be decompressed"))
            }
            _ => Err(damaged("is not compressed in a way that LevelDB knows")),
        }
    }

    fn read_at(&mut self, table: &TableMeta, offset: u64, length: usize) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; length];
        let read = self.file(table).and_then(|file| {
            (&*file).seek(SeekFrom::Start(offset))?;
            (&*file).read_exact(&mut bytes)
        });
        match read {
            Ok(()) => Ok(bytes),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(self.damaged(table, format!("it is cut short of its {} bytes", table.size)))
            }
            Err(error) => Err(Error::io(&self.view.table_path(table.number), error)),
        }
    }

    fn file(&mut self, table: &TableMeta) -> io::Result<Arc<File>> {
        if let Some(file) = self.files.get(&table.number) {
            return Ok(file);
        }
        let file = File::open(self.view.table_path(table.number))?;
        Ok(self.files.insert(table.number, Arc::new(file), 1))
    }

    fn checked<T>(&self, table: &TableMeta, result: Result<T, Malformed>) -> Result<T, Error> {
        result.map_err(|Malformed| self.damaged(table, "a block is malformed"))
    }

    fn damaged(&self, table: &TableMeta, problem: impl Into<String>) -> Error {
        Error::damaged(&self.view.table_path(table.number), problem)
    }
}
