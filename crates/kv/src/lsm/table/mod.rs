//! Tables: finding and walking their entries, through bounded caches.

mod block;
mod columnar;
mod columns;
mod cursor;
mod file;
mod filter;
mod format;
mod index;

use std::sync::Arc;

use super::coding::{DecodeError, Write, split_internal};
use super::run::TableMeta;
use super::view::View;
use crate::Error;
use crate::cache::Cache;
use block::BlockCursor;
use columnar::Content;
use cursor::IndexCursor;
pub(super) use cursor::TableCursor;
use file::{OpenFiles, TableFile};
use format::Format;
use index::TableIndex;

/// Well under the usual limits of 256 and 1,024 open files.
const OPEN_FILES: usize = 128;
const INDEX_BYTES: usize = 48 << 20;
const FILTER_BYTES: usize = 16 << 20;
const BLOCK_BYTES: usize = 8 << 20;

pub(super) struct Tables {
    pub(super) view: Arc<View>,
    files: OpenFiles,
    indexes: Cache<u64, Arc<TableIndex>>,
    /// The filters of whole tables, by file.
    filters: Cache<u64, Arc<Vec<u8>>>,
    /// Data blocks and the lower level of indexes, by file and offset.
    blocks: Cache<(u64, u64), Arc<Vec<u8>>>,
}

/// `None` if the table has no such entry.
type Found = Result<Option<TableCursor>, Error>;

impl Tables {
    /// Its caches have the full budgets divided by `divisor`.
    pub(super) fn new(view: Arc<View>, divisor: usize) -> Tables {
        Tables {
            view,
            files: Cache::new(OPEN_FILES / divisor),
            indexes: Cache::new(INDEX_BYTES / divisor),
            filters: Cache::new(FILTER_BYTES / divisor),
            blocks: Cache::new(BLOCK_BYTES / divisor),
        }
    }

    pub(super) fn index(&mut self, table: &TableMeta) -> Result<Arc<TableIndex>, Error> {
        if let Some(index) = self.indexes.get(&table.file) {
            return Ok(index);
        }
        let index = TableIndex::read(&mut self.file(table))?;
        let weight = index.weight();
        Ok(self.indexes.insert(table.file, Arc::new(index), weight))
    }

    /// A cursor at the table's newest write of `key`, which is within its bounds.
    pub(super) fn find(&mut self, table: &TableMeta, index: &TableIndex, key: &[u8]) -> Found {
        let filter = self.filters.get(&table.file);
        if filter.as_ref().is_some_and(|filter| !filter::table_may_contain(filter, key)) {
            return Ok(None);
        }
        let found = self.search(table, index, key)?;
        if found.is_none()
            && filter.is_none()
            && let Some(handle) = index.count_miss()
        {
            let filter = self.file(table).block(index.format, handle, None)?;
            let weight = filter.capacity() + 128;
            self.filters.insert(table.file, filter, weight);
        }
        Ok(found)
    }

    fn search(&mut self, table: &TableMeta, index: &TableIndex, key: &[u8]) -> Found {
        let Some(cursor) = self.seek_index(table, index, key)? else { return Ok(None) };
        // An index key may equal `key` without being a real one; the key is then in the next block.
        let is_separator =
            split_internal(cursor.leaf.key()).is_ok_and(|(separator, _)| separator == key);
        let offset = self.checked(table, cursor.leaf.handle())?.offset;
        if !is_separator && !filter::block_may_contain(&index.block_filters, offset, key) {
            return Ok(None);
        }
        Ok(self.seek_data(table, cursor, key)?.filter(|cursor| cursor.key() == key))
    }

    /// A cursor at the table's first entry that is not below `key`.
    pub(super) fn seek(&mut self, table: &TableMeta, index: &TableIndex, key: &[u8]) -> Found {
        let key = if table.is_virtual { key.max(&table.smallest) } else { key };
        let Some(cursor) = self.seek_index(table, index, key)? else { return Ok(None) };
        Ok(self.seek_data(table, cursor, key)?.filter(|cursor| is_within(table, cursor)))
    }

    /// Moves to the table's next entry; false if there is none.
    pub(super) fn advance(
        &mut self,
        table: &TableMeta,
        cursor: &mut TableCursor,
    ) -> Result<bool, Error> {
        while !self.checked(table, cursor.data.advance())? {
            if !self.advance_index(table, &mut cursor.index)? {
                return Ok(false);
            }
            cursor.data =
                self.child(table, cursor.index.format, &cursor.index.leaf, Content::Data)?;
        }
        Ok(is_within(table, cursor))
    }

    /// The write that `cursor` is at.
    pub(super) fn write(&self, table: &TableMeta, cursor: &TableCursor) -> Result<Write, Error> {
        let value = self.checked(table, cursor.value())?.map(<[u8]>::to_vec);
        Ok(Write { sequence: cursor.sequence(), value })
    }

    /// Asks the system to bring a part of the table's file into its cache, and does not wait.
    pub(super) fn read_ahead(&mut self, table: &TableMeta, offset: u64, length: u64) {
        self.file(table).read_ahead(offset, length);
    }

    /// Names the table in the error of one of its blocks.
    pub(super) fn checked<T>(
        &self,
        table: &TableMeta,
        result: Result<T, impl Into<DecodeError>>,
    ) -> Result<T, Error> {
        result
            .map_err(|error| error.into().into_error(&self.view.table_path(table.file), "a block"))
    }

    fn seek_index(
        &mut self,
        table: &TableMeta,
        index: &TableIndex,
        key: &[u8],
    ) -> Result<Option<IndexCursor>, Error> {
        let format = index.format;
        let mut root = self.checked(table, BlockCursor::new(Arc::clone(&index.root)))?;
        if !self.checked(table, root.seek(key))? {
            return Ok(None);
        }
        if !index.has_two_levels {
            return Ok(Some(IndexCursor { format, root: None, leaf: root }));
        }
        let leaf = self.child(table, format, &root, Content::Index)?;
        let mut cursor = IndexCursor { format, root: Some(root), leaf };
        let is_found = self.checked(table, cursor.leaf.seek(key))?
            || self.advance_index(table, &mut cursor)?;
        Ok(is_found.then_some(cursor))
    }

    /// Moves to the next data block's entry; false if there is none.
    fn advance_index(&mut self, table: &TableMeta, index: &mut IndexCursor) -> Result<bool, Error> {
        while !self.checked(table, index.leaf.advance())? {
            let Some(root) = &mut index.root else { return Ok(false) };
            if !self.checked(table, root.advance())? {
                return Ok(false);
            }
            index.leaf = self.child(table, index.format, root, Content::Index)?;
        }
        Ok(true)
    }

    fn seek_data(&mut self, table: &TableMeta, mut index: IndexCursor, key: &[u8]) -> Found {
        loop {
            let mut data = self.child(table, index.format, &index.leaf, Content::Data)?;
            if self.checked(table, data.seek(key))? {
                return Ok(Some(TableCursor {
                    index,
                    data,
                    global_sequence: table.global_sequence,
                }));
            }
            if !self.advance_index(table, &mut index)? {
                return Ok(None);
            }
        }
    }

    /// The block that an index's entry points to.
    fn child(
        &mut self,
        table: &TableMeta,
        format: Format,
        parent: &BlockCursor,
        content: Content,
    ) -> Result<BlockCursor, Error> {
        let handle = self.checked(table, parent.handle())?;
        let key = (table.file, handle.offset);
        if let Some(block) = self.blocks.get(&key) {
            return self.checked(table, BlockCursor::new(block));
        }
        let block =
            self.file(table).block(format, handle, format.is_columnar().then_some(content))?;
        let weight = block.capacity() + 128;
        // A larger block is one large value, as the results of a busy block are, and is read only once.
        if weight <= BLOCK_BYTES / 8 {
            self.blocks.insert(key, Arc::clone(&block), weight);
        }
        self.checked(table, BlockCursor::new(block))
    }

    fn file<'a>(&'a mut self, table: &'a TableMeta) -> TableFile<'a> {
        TableFile { table, view: &self.view, open: &mut self.files }
    }
}

/// A virtual table ends before its file does.
fn is_within(table: &TableMeta, cursor: &TableCursor) -> bool {
    !table.is_virtual || !table.precedes(cursor.key())
}
