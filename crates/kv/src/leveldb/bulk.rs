//! Look-ups that mostly fall in the block of the one before.

use std::collections::HashMap;
use std::sync::Arc;

use super::manifest::TableMeta;
use super::table::{TableCursor, Tables};
use super::view::View;
use crate::{BulkReader, Error};

/// After so many look-ups in a table, it is taken to be cheaper to read all of it.
const DENSE: u32 = 16;
const TABLES_AHEAD: usize = 3;

/// Stops at the first value that it finds. Its caches are an eighth of the database's, so that several
/// can read at once.
pub(super) struct Bulk {
    tables: Tables,
    last: Option<TableCursor>,
    /// The number of look-ups in each table.
    searches: HashMap<u64, u32>,
}

impl BulkReader for Bulk {
    fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, Error> {
        if !self.last.as_mut().is_some_and(|last| last.moves_to(key)) {
            if self.tables.view.memtable.contains_key(key) {
                return Ok(self.tables.view.memtable[key].value.as_deref());
            }
            self.last = self.search(key)?;
        }
        Ok(self.last.as_ref().and_then(TableCursor::value))
    }
}

impl Bulk {
    pub(super) fn new(view: Arc<View>) -> Bulk {
        Bulk { tables: Tables::new(view, 8), last: None, searches: HashMap::new() }
    }

    fn search(&mut self, key: &[u8]) -> Result<Option<TableCursor>, Error> {
        let view = Arc::clone(&self.tables.view);
        for (_, table, before) in view.covering(key) {
            if let Some(cursor) = self.tables.find(table, key)? {
                self.note_search(table, before);
                return Ok(Some(cursor));
            }
        }
        Ok(None)
    }

    /// The system reads ahead by itself only in ascending order.
    fn note_search(&mut self, table: &TableMeta, before: &[TableMeta]) {
        let searches = self.searches.entry(table.number).or_default();
        *searches += 1;
        if *searches == DENSE {
            self.tables.read_ahead(table);
            for earlier in before.iter().rev().take(TABLES_AHEAD) {
                self.tables.read_ahead(earlier);
            }
        }
    }
}
