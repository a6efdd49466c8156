//! Merges the tables and the journals into one ordered sequence.

use std::collections::VecDeque;
use std::ops::Bound;
use std::sync::Arc;

use super::run::Run;
use super::table::{TableCursor, Tables};
use super::tombstones::Tombstones;
use super::view::View;
use crate::{Error, Pair};

/// Live keys and their values, in order. It ends after an error.
pub(super) struct Scan<'a> {
    tables: &'a mut Tables,
    view: Arc<View>,
    /// One for each run.
    cursors: Vec<RunCursor>,
    /// Where the journals go on; `None` once the scan has failed.
    memtable_from: Option<Bound<Vec<u8>>>,
}

impl<'a> Scan<'a> {
    pub(super) fn new(tables: &'a mut Tables, start: &[u8]) -> Result<Scan<'a>, Error> {
        let view = Arc::clone(&tables.view);
        let cursors = view.runs.iter().map(|run| RunCursor::new(tables, run, start));
        let cursors = cursors.collect::<Result<_, _>>()?;
        Ok(Scan { tables, view, cursors, memtable_from: Some(Bound::Included(start.to_vec())) })
    }

    pub(super) fn step(&mut self) -> Result<Option<Pair>, Error> {
        let view = &*self.view;
        while let Some(from) = self.memtable_from.take() {
            let memtable = view.memtable.range((from, Bound::Unbounded)).next();
            let in_tables = self.cursors.iter().filter_map(|run| Some(run.entry.as_ref()?.key()));
            let Some(key) = in_tables.chain(memtable.map(|(key, _)| &key[..])).min() else { break };
            let key = key.to_vec();

            let mut newest =
                memtable.filter(|(other, _)| **other == key).map(|(_, write)| write.clone());
            let mut deleted_below = view.tombstones.covering(&key).unwrap_or(0);
            for (cursor, run) in self.cursors.iter_mut().zip(view.runs.iter()) {
                while let Some(entry) = cursor.entry.as_mut().filter(|entry| entry.key() == key) {
                    let table = &run.tables[cursor.position];
                    if newest.as_ref().is_none_or(|write| write.sequence < entry.sequence()) {
                        newest = Some(self.tables.write(table, entry)?);
                    }
                    if !self.tables.advance(table, entry)? {
                        (cursor.entry, cursor.position) = (None, cursor.position + 1);
                        cursor.enter_table(self.tables, run, &[])?;
                    }
                }
                deleted_below = deleted_below.max(cursor.deleted_below(run, &key));
            }
            self.memtable_from = Some(Bound::Excluded(key.clone()));
            let live = newest.filter(|write| write.sequence >= deleted_below);
            if let Some(value) = live.and_then(|write| write.value) {
                return Ok(Some((key, value)));
            }
        }
        Ok(None)
    }
}

/// A position in a run.
struct RunCursor {
    /// Which of the run's tables it is in.
    position: usize,
    /// `None` once the run has ended.
    entry: Option<TableCursor>,
    /// The tombstones of the tables that it has entered, with their positions. They can reach past
    /// their table's last entry, so they stay until the whole scan has passed that table.
    tombstones: VecDeque<(usize, Arc<Tombstones>)>,
}

impl RunCursor {
    fn new(tables: &mut Tables, run: &Run, start: &[u8]) -> Result<RunCursor, Error> {
        let position = run.position_of(start);
        let mut cursor = RunCursor { position, entry: None, tombstones: VecDeque::new() };
        cursor.enter_table(tables, run, start)?;
        Ok(cursor)
    }

    fn enter_table(&mut self, tables: &mut Tables, run: &Run, start: &[u8]) -> Result<(), Error> {
        while let Some(table) = run.tables.get(self.position) {
            let index = tables.index(table)?;
            if !index.tombstones.is_empty() {
                self.tombstones.push_back((self.position, Arc::clone(&index.tombstones)));
            }
            self.entry = tables.seek(table, &index, start)?;
            if self.entry.is_some() {
                break;
            }
            self.position += 1;
        }
        Ok(())
    }

    /// The sequence below which the run deletes the writes of `key`. The keys must ascend.
    fn deleted_below(&mut self, run: &Run, key: &[u8]) -> u64 {
        while self.tombstones.front().is_some_and(|&(at, _)| run.tables[at].precedes(key)) {
            self.tombstones.pop_front();
        }
        let tables = self.tombstones.iter().map(|(at, tombstones)| (&run.tables[*at], tombstones));
        let begun = tables.take_while(|(table, _)| &table.smallest[..] <= key);
        begun.map(|(table, tombstones)| tombstones.deleted_below(table, key)).max().unwrap_or(0)
    }
}
