//! Merges the tables and the journals into one ordered sequence.

use std::ops::Bound;
use std::sync::Arc;

use super::coding::newer;
use super::table::{TableCursor, Tables};
use super::view::View;
use crate::{Error, Pair};

/// Live keys and their values, in order. It ends after an error.
pub(super) struct Scan<'a> {
    tables: &'a mut Tables,
    view: Arc<View>,
    /// For each run: which of its tables the cursor is in, and the cursor until the run ends.
    cursors: Vec<(usize, Option<TableCursor>)>,
    /// Where the journals go on; `None` once the scan has failed.
    memtable_from: Option<Bound<Vec<u8>>>,
}

impl<'a> Scan<'a> {
    pub(super) fn new(tables: &'a mut Tables, start: &[u8]) -> Result<Scan<'a>, Error> {
        let view = Arc::clone(&tables.view);
        let first_tables = view
            .runs
            .iter()
            .map(|(_, run)| run.partition_point(|table| &table.largest[..] < start));
        let cursors = first_tables.map(|table| (table, None)).collect();
        let mut scan =
            Scan { tables, view, cursors, memtable_from: Some(Bound::Included(start.to_vec())) };
        (0..scan.cursors.len()).try_for_each(|run| scan.enter_table(run, start))?;
        Ok(scan)
    }

    fn enter_table(&mut self, run: usize, start: &[u8]) -> Result<(), Error> {
        let (position, cursor) = &mut self.cursors[run];
        while let Some(table) = self.view.runs[run].1.get(*position) {
            *cursor = self.tables.seek(table, start)?;
            if cursor.is_some() {
                break;
            }
            *position += 1;
        }
        Ok(())
    }

    pub(super) fn step(&mut self) -> Result<Option<Pair>, Error> {
        let view = Arc::clone(&self.view);
        while let Some(from) = self.memtable_from.take() {
            let memtable = view.memtable.range((from, Bound::Unbounded)).next();
            let in_tables =
                self.cursors.iter().filter_map(|(_, cursor)| Some(cursor.as_ref()?.key()));
            let Some(key) = in_tables.chain(memtable.map(|(key, _)| &key[..])).min() else { break };
            let key = key.to_vec();

            let mut newest =
                memtable.filter(|(other, _)| **other == key).map(|(_, write)| write.clone());
            for run in 0..self.cursors.len() {
                while let Some(cursor) = self.cursors[run].1.take_if(|cursor| cursor.key() == key) {
                    newest = newer(newest, Some(cursor.write()));
                    let (position, slot) = &mut self.cursors[run];
                    *slot = self.tables.advance(&view.runs[run].1[*position], cursor)?;
                    if slot.is_none() {
                        *position += 1;
                        self.enter_table(run, &[])?;
                    }
                }
            }
            self.memtable_from = Some(Bound::Excluded(key.clone()));
            if let Some(value) = newest.and_then(|write| write.value) {
                return Ok(Some((key, value)));
            }
        }
        Ok(None)
    }
}
