//! Look-ups that mostly fall in the block of the one before.

use std::collections::HashMap;
use std::sync::Arc;

use crate::Error;
use crate::manifest::TableMeta;
use crate::table::{TableCursor, Tables};
use crate::view::View;

/// After so many look-ups in a table, it is taken to be cheaper to read all of it.
const DENSE: u32 = 16;
const TABLES_AHEAD: usize = 3;

/// Reads many keys that lie close together, best in descending runs.
///
/// It gives a value that a key has **or once had**, as it looks no further than the first that it
/// finds. That serves where values never change, or are checked against a hash. It has
/// caches of its own, an eighth of the database's, so several can read at once.
pub struct Nearby {
    tables: Tables,
    last: Option<TableCursor>,
    /// By table.
    searches: HashMap<u64, u32>,
}

impl Nearby {
    pub(crate) fn new(view: Arc<View>) -> Nearby {
        Nearby { tables: Tables::new(view, 8), last: None, searches: HashMap::new() }
    }

    /// A value of `key`.
    ///
    /// # Errors
    /// As for [`Db::get`](crate::Db::get).
    pub fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, Error> {
        if !self.last.as_mut().is_some_and(|last| last.moves_to(key)) {
            if self.tables.view.recent.contains_key(key) {
                return Ok(self.tables.view.recent[key].value.as_deref());
            }
            self.last = self.search(key)?;
        }
        Ok(self.last.as_ref().and_then(TableCursor::value))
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
            let ahead = before.iter().rev().take(TABLES_AHEAD);
            [table].into_iter().chain(ahead).for_each(|table| self.tables.read_ahead(table));
        }
    }
}
