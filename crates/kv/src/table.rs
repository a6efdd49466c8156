//! Table files: reading their blocks through bounded caches, and walking their entries.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use crate::block::{BlockCursor, Malformed};
use crate::cache::Cache;
use crate::coding::{Write, checksum, split_internal, take_varint};
use crate::manifest::TableMeta;
use crate::view::View;
use crate::{Error, filter};

const FOOTER: usize = 48;
const MAGIC: [u8; 8] = [0x57, 0xfb, 0x80, 0x8b, 0x24, 0x75, 0x47, 0xdb];
/// A block is a few KiB plus one value.
const MAX_BLOCK: usize = 256 << 20;

/// Well under the usual limits of 256 and 1,024 open files.
const OPEN_FILES: usize = 128;
const OUTLINE_BYTES: usize = 48 << 20;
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
struct Outline {
    index: Arc<Vec<u8>>,
    filters: Arc<Vec<u8>>,
}

pub(crate) struct Tables {
    pub(crate) view: Arc<View>,
    files: Cache<u64, Arc<File>>,
    outlines: Cache<u64, Outline>,
    blocks: Cache<(u64, u64), Arc<Vec<u8>>>,
}

/// A position at one entry of a table.
pub(crate) struct TableCursor {
    index: BlockCursor,
    data: BlockCursor,
}

impl TableCursor {
    pub(crate) fn key(&self) -> &[u8] {
        split_internal(self.data.key()).unwrap_or_default().0
    }

    pub(crate) fn write(&self) -> Write {
        let trailer = split_internal(self.data.key()).unwrap_or_default().1;
        Write { sequence: trailer >> 8, value: self.value().map(<[u8]>::to_vec) }
    }

    /// `None` for a deletion.
    pub(crate) fn value(&self) -> Option<&[u8]> {
        (split_internal(self.data.key())?.1 & 0xff != 0).then(|| self.data.value())
    }

    /// Moves to `key`, if that is in the same block.
    pub(crate) fn moves_to(&mut self, key: &[u8]) -> bool {
        matches!(self.data.advance(), Ok(true)) && self.key() == key
            || matches!(self.data.seek(key), Ok(true)) && self.key() == key
    }
}

impl Tables {
    /// Its caches have the full budgets divided by `thrift`.
    pub(crate) fn new(view: Arc<View>, thrift: usize) -> Tables {
        Tables {
            view,
            files: Cache::new(OPEN_FILES / thrift),
            outlines: Cache::new(OUTLINE_BYTES / thrift),
            blocks: Cache::new(BLOCK_BYTES / thrift),
        }
    }

    /// A cursor at the table's newest write of `key`.
    pub(crate) fn find(
        &mut self,
        table: &TableMeta,
        key: &[u8],
    ) -> Result<Option<TableCursor>, Error> {
        let outline = self.outline(table)?;
        let Some(index) = self.seek_index(table, &outline, key)? else { return Ok(None) };
        // An index key may equal `key` without being a real one; the key is then in the next block.
        let is_separator =
            split_internal(index.key()).is_some_and(|(separator, _)| separator == key);
        if !is_separator
            && !filter::may_contain(&outline.filters, self.handle(table, &index)?.offset, key)
        {
            return Ok(None);
        }
        let cursor = self.seek_data(table, index, key)?;
        Ok(cursor.filter(|cursor| cursor.key() == key))
    }

    /// Asks the system to bring the table into its cache, and does not wait.
    pub(crate) fn read_ahead(&mut self, table: &TableMeta) {
        let Ok(_file) = self.file(table) else { return };
        // Linux cuts a longer request short.
        #[cfg(target_os = "linux")]
        for offset in (0..table.size.min(MAX_BLOCK as u64)).step_by(128 << 10) {
            let length = std::num::NonZero::new(128 << 10);
            let _ = rustix::fs::fadvise(&_file, offset, length, rustix::fs::Advice::WillNeed);
        }
    }

    /// A cursor at the table's first entry that is not below `key`.
    pub(crate) fn seek(
        &mut self,
        table: &TableMeta,
        key: &[u8],
    ) -> Result<Option<TableCursor>, Error> {
        let outline = self.outline(table)?;
        match self.seek_index(table, &outline, key)? {
            Some(index) => self.seek_data(table, index, key),
            None => Ok(None),
        }
    }

    pub(crate) fn advance(
        &mut self,
        table: &TableMeta,
        mut cursor: TableCursor,
    ) -> Result<Option<TableCursor>, Error> {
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
        outline: &Outline,
        key: &[u8],
    ) -> Result<Option<BlockCursor>, Error> {
        let mut index = self.checked(table, BlockCursor::new(Arc::clone(&outline.index)))?;
        Ok(self.checked(table, index.seek(key))?.then_some(index))
    }

    fn seek_data(
        &mut self,
        table: &TableMeta,
        mut index: BlockCursor,
        key: &[u8],
    ) -> Result<Option<TableCursor>, Error> {
        loop {
            let handle = self.handle(table, &index)?;
            let block = match self.blocks.get(&(table.number, handle.offset)) {
                Some(block) => block,
                None => {
                    let block = self.read_block(table, handle)?;
                    self.blocks.insert(
                        (table.number, handle.offset),
                        Arc::clone(&block),
                        block.capacity() + 128,
                    )
                }
            };
            let mut data = self.checked(table, BlockCursor::new(block))?;
            if self.checked(table, data.seek(key))? {
                return Ok(Some(TableCursor { index, data }));
            }
            if !self.checked(table, index.advance())? {
                return Ok(None);
            }
        }
    }

    fn handle(&self, table: &TableMeta, index: &BlockCursor) -> Result<Handle, Error> {
        self.checked(table, Handle::take(&mut index.value()).ok_or(Malformed))
    }

    fn outline(&mut self, table: &TableMeta) -> Result<Outline, Error> {
        if let Some(outline) = self.outlines.get(&table.number) {
            return Ok(outline);
        }
        let footer = self.read_at(table, table.size.saturating_sub(FOOTER as u64), FOOTER)?;
        let handles = footer
            .strip_suffix(&MAGIC)
            .and_then(|mut rest| Handle::take(&mut rest).zip(Handle::take(&mut rest)));
        let (meta, index) =
            handles.ok_or_else(|| self.damaged(table, "it does not end as a table does"))?;

        let mut outline =
            Outline { index: self.read_block(table, index)?, filters: Arc::default() };
        let meta = BlockCursor::new(self.read_block(table, meta)?);
        let mut meta = self.checked(table, meta)?;
        while self.checked(table, meta.advance())? {
            if meta.key() == filter::NAME {
                outline.filters = self.read_block(table, self.handle(table, &meta)?)?;
            }
        }
        let weight = outline.index.capacity() + outline.filters.capacity();
        Ok(self.outlines.insert(table.number, outline, weight))
    }

    fn read_block(
        &mut self,
        table: &TableMeta,
        Handle { offset, size }: Handle,
    ) -> Result<Arc<Vec<u8>>, Error> {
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
        match self.files.get(&table.number) {
            Some(file) => Ok(file),
            None => Ok(self.files.insert(
                table.number,
                Arc::new(File::open(self.view.table_path(table.number))?),
                1,
            )),
        }
    }

    fn checked<T>(&self, table: &TableMeta, result: Result<T, Malformed>) -> Result<T, Error> {
        result.map_err(|Malformed| self.damaged(table, "a block is malformed"))
    }

    fn damaged(&self, table: &TableMeta, problem: impl Into<String>) -> Error {
        Error::damaged(&self.view.table_path(table.number), problem)
    }
}
