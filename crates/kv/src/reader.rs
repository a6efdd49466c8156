use std::path::Path;

use crate::Error;

/// A key and its value.
pub type Pair = (Vec<u8>, Vec<u8>);

/// Pairs in the order of their keys. It ends after an error.
pub type Scan<'a> = Box<dyn Iterator<Item = Result<Pair, Error>> + 'a>;

/// A database as it was when it was opened or last refreshed, whatever its file format.
///
/// A method fails if a file that it needs is missing, unreadable or damaged.
pub trait KvReader: Send {
    /// The database's directory.
    fn path(&self) -> &Path;

    /// The value of `key`.
    fn get(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>, Error>;

    /// The pairs from `start` on.
    fn scan(&mut self, start: &[u8]) -> Result<Scan<'_>, Error>;

    /// A reader with caches of its own, for many look-ups on another thread.
    fn bulk_reader(&self) -> Box<dyn BulkReader>;

    /// Moves on to the database as it is now. After an error, the old view stays.
    fn refresh(&mut self) -> Result<(), Error>;

    /// Whether a refresh would show new writes. Asking is cheap.
    fn is_outdated(&self) -> bool;

    /// Whether it has the journal that follows its tables. A writer always leaves that, so a
    /// database without was copied without a `*.log` file, and lacks its newest writes.
    fn has_journal(&self) -> bool;
}

/// Reads many keys that lie close together, best in descending runs.
pub trait BulkReader: Send {
    /// A value that `key` has **or once had**. That serves where values never change, or are
    /// checked against a hash.
    fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, Error>;
}
