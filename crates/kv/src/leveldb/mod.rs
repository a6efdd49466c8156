//! LevelDB, as goleveldb writes it.

mod block;
mod bulk;
mod coding;
mod filter;
mod journal;
mod manifest;
mod records;
mod scan;
mod table;
mod view;

use std::path::Path;
use std::sync::Arc;

use crate::{BulkReader, Error, KvReader, Scan};
use coding::{Write, newer};
use table::Tables;
use view::View;

/// Its caches take about 56 MiB and 128 file handles at most, whatever the database's size. The
/// journals are in memory too; the writer keeps them to a few MiB.
pub(crate) struct LevelDb {
    tables: Tables,
}

impl LevelDb {
    pub(crate) fn open(dir: &Path) -> Result<LevelDb, Error> {
        Ok(LevelDb { tables: Tables::new(Arc::new(View::read(dir)?), 1) })
    }
}

impl KvReader for LevelDb {
    fn path(&self) -> &Path {
        &self.tables.view.dir
    }

    fn get(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let view = Arc::clone(&self.tables.view);
        let mut newest: Option<Write> = None;
        for (level, table, _) in view.covering(key) {
            // Only level 0 overlaps itself. Past it, a deeper write is an older one.
            if level > 0 && newest.is_some() {
                break;
            }
            newest = newer(newest, self.tables.find(table, key)?.map(|cursor| cursor.write()));
        }
        // Large batches skip the journal, so a table can be newer than it.
        Ok(newer(newest, view.memtable.get(key).cloned()).and_then(|write| write.value))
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
        self.tables.view = Arc::new(View::read(self.path())?);
        Ok(())
    }

    fn is_outdated(&self) -> bool {
        self.tables.view.is_outdated()
    }

    fn has_journal(&self) -> bool {
        self.tables.view.has_journal
    }
}
