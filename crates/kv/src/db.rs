use std::path::Path;
use std::sync::Arc;

use crate::coding::Write;
use crate::table::Tables;
use crate::view::View;
use crate::{Error, Nearby, Scan};

/// A database as it was when it was opened.
///
/// Its caches take about 56 MiB and 128 file handles at most, whatever the database's size. The
/// journals are held in memory too; the writer keeps them to a few MiB.
pub struct Db {
    tables: Tables,
}

impl Db {
    /// Opens the database in `dir`.
    ///
    /// # Errors
    /// If a file is missing or unreadable, or the manifest or a journal is damaged.
    pub fn open(dir: impl AsRef<Path>) -> Result<Db, Error> {
        Ok(Db { tables: Tables::new(Arc::new(View::read(dir.as_ref())?), 1) })
    }

    /// Moves on to the database as it is now.
    ///
    /// # Errors
    /// As for [`Db::open`]; the old picture then stays.
    pub fn reopen(&mut self) -> Result<(), Error> {
        // The caches stay: within one database, a table's number never comes to mean another file.
        self.tables.view = Arc::new(View::read(self.path())?);
        Ok(())
    }

    /// Whether it has been written to since it was opened. Asking is cheap.
    pub fn is_outdated(&self) -> bool {
        self.tables.view.is_outdated()
    }

    /// The database's directory.
    pub fn path(&self) -> &Path {
        &self.tables.view.dir
    }

    /// Whether it has a journal. A writer always leaves one, so a database without was copied
    /// without its `*.log` files, and lacks its newest writes.
    pub fn has_journal(&self) -> bool {
        self.tables.view.has_journal
    }

    /// The value of `key`.
    ///
    /// # Errors
    /// If a table that may hold the key is missing, unreadable or damaged.
    pub fn get(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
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
        Ok(newer(newest, view.recent.get(key).cloned()).and_then(|write| write.value))
    }

    /// A quicker way to look up many keys, with a weaker promise.
    pub fn nearby(&self) -> Nearby {
        Nearby::new(Arc::clone(&self.tables.view))
    }

    /// The keys from `start` on, with their values, in order.
    ///
    /// # Errors
    /// As for [`Db::get`].
    pub fn scan(&mut self, start: &[u8]) -> Result<Scan<'_>, Error> {
        Scan::new(&mut self.tables, start)
    }
}

pub(crate) fn newer(a: Option<Write>, b: Option<Write>) -> Option<Write> {
    a.into_iter().chain(b).max_by_key(|write| write.sequence)
}
