//! Look-ups that mostly fall in the block of the one before.

use std::collections::HashMap;
use std::sync::Arc;

use super::run::TableMeta;
use super::table::{TableCursor, Tables};
use super::view::View;
use crate::{BulkReader, Error};

/// Files are read ahead in equal segments of at least this size. One of LevelDB's tables is one
/// segment, and Pebble's grow to 64 times that.
const SEGMENT: u64 = 2 << 20;
/// After so many look-ups in a segment, it is taken to be cheaper to read all of it.
const DENSE: u32 = 16;
const SEGMENTS_AHEAD: usize = 3;

/// Stops at the first write that it finds, and ignores range deletions. Its caches are an eighth of
/// the database's, so that several can read at once.
pub(super) struct Bulk {
    tables: Tables,
    /// At a write that can be read.
    last: Option<TableCursor>,
    /// The number of look-ups in each segment of each file.
    searches: HashMap<(u64, u64), u32>,
}

impl BulkReader for Bulk {
    fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, Error> {
        if !self.last.as_mut().is_some_and(|last| last.moves_to(key) && last.value().is_ok()) {
            if self.tables.view.memtable.contains_key(key) {
                return Ok(self.tables.view.memtable[key].value.as_deref());
            }
            self.last = self.search(key)?;
        }
        Ok(self.last.as_ref().and_then(|last| last.value().ok()?))
    }
}

impl Bulk {
    pub(super) fn new(view: Arc<View>) -> Bulk {
        Bulk { tables: Tables::new(view, 8), last: None, searches: HashMap::new() }
    }

    fn search(&mut self, key: &[u8]) -> Result<Option<TableCursor>, Error> {
        let view = Arc::clone(&self.tables.view);
        for (run, position) in view.covering(key) {
            let table = &run.tables[position];
            let index = self.tables.index(table)?;
            if let Some(cursor) = self.tables.find(table, &index, key)? {
                self.tables.checked(table, cursor.value())?;
                self.note_search(table, cursor.block_offset(), &run.tables[..position]);
                return Ok(Some(cursor));
            }
        }
        Ok(None)
    }

    /// The system reads ahead by itself only in ascending order.
    fn note_search(&mut self, table: &TableMeta, offset: u64, before: &[Arc<TableMeta>]) {
        let segment = offset / segment_size(table);
        let searches = self.searches.entry((table.file, segment)).or_default();
        *searches += 1;
        if *searches != DENSE {
            return;
        }
        let earlier = before.iter().rev().map(|table| (&**table, segment_count(table) - 1));
        let segments = std::iter::once((table, segment))
            .chain(earlier)
            .flat_map(|(table, last)| (0..=last).rev().map(move |segment| (table, segment)));
        for (table, segment) in segments.take(1 + SEGMENTS_AHEAD) {
            let size = segment_size(table);
            self.tables.read_ahead(table, segment.saturating_mul(size), size);
        }
    }
}

fn segment_count(table: &TableMeta) -> u64 {
    (table.size / SEGMENT).max(1)
}

fn segment_size(table: &TableMeta) -> u64 {
    table.size.div_ceil(segment_count(table))
}
