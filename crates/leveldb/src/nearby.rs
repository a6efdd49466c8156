//! Look-ups that mostly fall in the block of the one before.

use std::collections::HashMap;
use std::sync::Arc;

use crate::Error;
use crate::manifest::TableMeta;
use crate::table::{TableCursor, Tables};

/// After so many look-ups in a table, reading all of it costs less than going on.
const DENSE: u32 = 16;
const TABLES_AHEAD: usize = 3;

/// Reads many keys that lie close together, best in descending runs, at the speed of a scan.
///
/// It gives a value that a key has **or once had**, as it looks no further than the first that it
/// finds. That serves where values never change, or are checked against a hash.
pub struct Nearby<'a> {
    tables: &'a mut Tables,
    last: Option<TableCursor>,
    /// By table.
    searches: HashMap<u64, u32>,
}

impl<'a> Nearby<'a> {
    pub(crate) fn new(tables: &'a mut Tables) -> Nearby<'a> {
        Nearby { tables, last: None, searches: HashMap::new() }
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
        for (_, run) in &view.runs {
            let position = run.partition_point(|table| &table.largest[..] < key);
            let Some(table) = run.get(position).filter(|table| &table.smallest[..] <= key) else {
                continue;
            };
            if let Some(cursor) = self.tables.find(table, key)? {
                self.note_search(&run[position.saturating_sub(TABLES_AHEAD)..=position]);
                return Ok(Some(cursor));
            }
        }
        Ok(None)
    }

    /// Of the last of `tables`. The system reads ahead by itself only in ascending order.
    fn note_search(&mut self, tables: &[TableMeta]) {
        let searches = self.searches.entry(tables[tables.len() - 1].number).or_default();
        *searches += 1;
        if *searches == DENSE {
            tables.iter().rev().for_each(|table| self.tables.read_ahead(table));
        }
    }
}
