//! LevelDB, as goleveldb writes it, and Pebble.
//!
//! Pebble's formats extend LevelDB's, and each file says which extensions it uses. So one reader
//! serves both.

mod bulk;
mod coding;
mod directory;
mod fragment;
mod journal;
mod manifest;
mod options;
mod records;
mod run;
mod scan;
mod table;
mod tombstones;
mod view;

use std::path::Path;
use std::sync::Arc;

use crate::{BulkReader, Error, KvReader, Scan};
use manifest::Manifest;
pub(crate) use options::Options;
use table::Tables;
use view::View;

/// Its caches take about 72 MiB and 128 file handles at most, whatever the database's size. The
/// journals are in memory too; the writer keeps them to a few MiB.
pub(crate) struct Database {
    tables: Tables,
    /// It is kept so that a refresh reads only its new edits.
    manifest: Manifest,
}

impl Database {
    pub(crate) fn open(dir: &Path) -> Result<Database, Error> {
        let mut manifest = Manifest::default();
        let view = View::read(dir, &mut manifest)?;
        Ok(Database { tables: Tables::new(Arc::new(view), 1), manifest })
    }
}

impl KvReader for Database {
    fn path(&self) -> &Path {
        &self.tables.view.dir
    }

    fn get(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let view = Arc::clone(&self.tables.view);
        // Large batches and ingested tables skip the journal, so a table can be newer than it.
        let mut newest = view.memtable.get(key).cloned();
        let mut deleted_below = view.tombstones.covering(key).unwrap_or(0);
        let mut found_at = None;
        for (run, position) in view.covering(key) {
            // Past the level of a write, there are only older ones.
            if found_at.is_some_and(|level| run.level > level) {
                break;
            }
            let table = &run.tables[position];
            let index = self.tables.index(table)?;
            deleted_below = deleted_below.max(index.tombstones.deleted_below(table, key));
            if let Some(cursor) = self.tables.find(table, &index, key)? {
                found_at = Some(run.level);
                if newest.as_ref().is_none_or(|write| write.sequence < cursor.sequence()) {
                    newest = Some(self.tables.write(table, &cursor)?);
                }
            }
        }
        Ok(newest.filter(|write| write.sequence >= deleted_below).and_then(|write| write.value))
    }

    fn scan(&mut self, start: &[u8]) -> Result<Scan<'_>, Error> {
        let mut scan = scan::Scan::new(&mut self.tables, start)?;
        Ok(Box::new(std::iter::from_fn(move || scan.step().transpose())))
    }

    fn bulk_reader(&self) -> Box<dyn BulkReader> {
        Box::new(bulk::Bulk::new(Arc::clone(&self.tables.view)))
    }

    fn refresh(&mut self) -> Result<(), Error> {
        // The caches stay: within one database, a table's number never comes to mean another file.
        self.tables.view = Arc::new(View::read(&self.tables.view.dir, &mut self.manifest)?);
        Ok(())
    }

    fn is_outdated(&self) -> bool {
        self.tables.view.is_outdated()
    }

    fn has_journal(&self) -> bool {
        self.tables.view.has_journal
    }
}
