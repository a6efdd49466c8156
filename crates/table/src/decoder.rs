use std::fmt;
use std::sync::Arc;

use crate::{DecodeError, Row, TableId, TableSchema, Updates, Value};

/// One key of a store, and what it now holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// The name of the store, such as `bank`.
    pub store: &'a str,
    /// The key within that store.
    pub key: &'a [u8],
    /// `None` when the key was deleted. An empty value is data.
    pub value: Option<&'a [u8]>,
    /// Whether it is part of a whole state. There are no earlier rows then, and only whole rows
    /// may be given.
    pub is_initial: bool,
}

impl<'a> Entry<'a> {
    /// `key` holds `value`.
    pub fn set(store: &'a str, key: &'a [u8], value: &'a [u8]) -> Entry<'a> {
        Entry { store, key, value: Some(value), is_initial: false }
    }

    /// `key` was deleted.
    pub fn delete(store: &'a str, key: &'a [u8]) -> Entry<'a> {
        Entry { store, key, value: None, is_initial: false }
    }
}

/// What a decoder made of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Its updates say all that the entry means.
    Decoded,
    /// The entry can be derived from others, as an index can, and needs no row.
    Skipped,
    /// The decoder does not know the key. The entry is kept as it is, in `raw_entries`.
    Unknown,
}

/// Turns entries of a key-value store into updates of tables.
///
/// Decoding must be a pure function of the entry: entries are decoded on many threads, in no
/// particular order, and again after a crash.
pub trait TableDecoder: Send + Sync {
    /// The tables that [`decode`](TableDecoder::decode) updates.
    fn schema(&self) -> &TableSchema;

    /// Adds to `out` the updates that `entry` stands for. They count only if the outcome is
    /// [`Outcome::Decoded`].
    ///
    /// When a changed value cannot be decoded, its key is decoded again as a deletion, so that no
    /// stale row stays behind.
    ///
    /// # Errors
    /// If the key is known but the bytes are not what they should be. That stops nothing: the
    /// entry is kept in `raw_entries`, with the error as its reason.
    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError>;

    /// The one store whose keys it knows, if there is just one. It is then spared most other entries.
    fn store(&self) -> Option<&str> {
        None
    }

    /// Makes `row` of `table` again from `original`, which its
    /// [`ORIGINAL_COLUMN`](crate::ORIGINAL_COLUMN) held, as there may be better definitions now.
    fn redo(&self, _table: TableId, _row: &[Value], _original: &[u8]) -> Option<Row> {
        None
    }
}

/// A program's own decoder, for use beside layouts.
#[derive(Clone)]
pub struct NamedDecoder {
    /// Stands for what the decoder does. A database remembers it, so give a new name after a change.
    pub name: String,
    /// The decoder.
    pub decoder: Arc<dyn TableDecoder>,
}

impl fmt::Debug for NamedDecoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
