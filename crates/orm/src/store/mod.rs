//! The ordered key-value store beneath the tables.

#[cfg(feature = "redb")]
mod abandoned;
#[cfg(feature = "redb")]
pub(crate) mod file;
mod memory;

use std::collections::BTreeMap;

#[cfg(feature = "redb")]
pub use file::RedbStore;
pub use memory::MemoryStore;

/// An ordered key-value store with snapshots and atomic commits.
///
/// A [`Database`](crate::Database) must be its store's only writer. It makes one commit at a time.
pub trait Store: Send + Sync {
    /// The store as of its last commit. Later commits neither show in it nor wait for it.
    ///
    /// # Errors
    /// If the store cannot be read.
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>, StoreError>;

    /// Applies all of `writes` or, whenever the process ends, none.
    ///
    /// # Errors
    /// If they cannot be made durable.
    fn commit(&self, writes: Writes) -> Result<(), StoreError>;
}

/// For a store that its owner also reads by itself.
impl<S: Store + ?Sized> Store for std::sync::Arc<S> {
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>, StoreError> {
        (**self).snapshot()
    }

    fn commit(&self, writes: Writes) -> Result<(), StoreError> {
        (**self).commit(writes)
    }
}

/// A [`Store`] at one moment.
pub trait Snapshot: Send + Sync {
    /// The value of `key`. An empty value is not a missing one.
    ///
    /// # Errors
    /// If the store cannot be read.
    fn get(&self, space: Space, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError>;

    /// The entries from `start` up to but not including `end`, in the order of their keys' bytes.
    /// `start` is never after `end`.
    ///
    /// # Errors
    /// If the store cannot be read.
    fn range(
        &self,
        space: Space,
        start: &[u8],
        end: Option<&[u8]>,
    ) -> Result<Pairs<'_>, StoreError>;
}

/// A store has two sets of keys, which commit together. Exhaustive, as a store must keep both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Rows, indexes and counters, and nothing that the Go ORM would not write.
    Data,
    /// The schema, the change log and other bookkeeping.
    Journal,
}

/// A key and its value.
pub type Pair = (Vec<u8>, Vec<u8>);

/// A range of entries, which can be read from either end.
pub type Pairs<'a> = Box<dyn DoubleEndedIterator<Item = Result<Pair, StoreError>> + 'a>;

/// The new value of each key, or `None` to delete it.
pub(crate) type Changes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

/// What one commit changes.
#[derive(Debug, Default)]
pub struct Writes {
    pub(crate) data: Changes,
    pub(crate) journal: Changes,
}

impl Writes {
    /// No writes yet.
    pub fn new() -> Writes {
        Writes::default()
    }

    /// Sets `key` to `value`, or deletes it.
    pub fn put(&mut self, space: Space, key: Vec<u8>, value: Option<Vec<u8>>) {
        match space {
            Space::Data => self.data.insert(key, value),
            Space::Journal => self.journal.insert(key, value),
        };
    }

    /// Takes out the writes to `space`, each key once: its value, or `None` to delete it.
    pub fn take(
        &mut self,
        space: Space,
    ) -> impl Iterator<Item = (Vec<u8>, Option<Vec<u8>>)> + use<> {
        let changes = match space {
            Space::Data => &mut self.data,
            Space::Journal => &mut self.journal,
        };
        std::mem::take(changes).into_iter()
    }
}

/// A [`Store`] failed.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct StoreError(Box<dyn std::error::Error + Send + Sync>);

impl StoreError {
    /// Wraps a store's own error, or a message.
    pub fn new(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> StoreError {
        StoreError(error.into())
    }
}
