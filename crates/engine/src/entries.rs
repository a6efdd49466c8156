//! Keys and values on their way to the decoders.

use std::collections::HashSet;
use std::fmt;

use rowcast_table::{Entry, TableUpdate};

use crate::{Revision, Tally};

const FULL_BYTES: usize = 256 << 10;

/// Work that gives updates, for a decoding thread.
pub(crate) struct Derivation(pub(crate) Box<dyn FnOnce() -> Vec<TableUpdate> + Send>);

impl fmt::Debug for Derivation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Derivation")
    }
}

/// The writes of one block: a unit that readers see whole or not at all.
///
/// The last write of a key wins. Deletions are then applied before sets, because an old key and
/// a new key can name the same row, as they do when an upgrade changes a layout.
#[derive(Debug, Default)]
pub struct Block {
    writes: Entries,
    pub(crate) updates: Vec<TableUpdate>,
    pub(crate) derivations: Vec<Derivation>,
    pub(crate) revisions: Vec<Revision>,
    /// The entries that its writes supersede, if it keeps count.
    pub(crate) superseded: Option<Entries>,
    /// Those that were raw, whatever the decoder now makes of them.
    pub(crate) superseded_raw: Tally,
}

impl Block {
    /// A block without writes.
    pub fn new() -> Block {
        Block::default()
    }

    /// A block that keeps the stream's counts of entries true, as it is told of every value that it
    /// [supersedes](Block::supersedes).
    pub fn counted() -> Block {
        Block { superseded: Some(Entries::default()), ..Block::default() }
    }

    /// Records that `key`, which the block writes, held `value` before it.
    pub fn supersedes(&mut self, store: &str, key: &[u8], value: &[u8]) {
        if let Some(superseded) = &mut self.superseded {
            superseded.push(Entry::set(store, key, value));
        }
    }

    /// Records that the block writes the key of a raw entry, which may have counted as decoded.
    pub(crate) fn supersedes_raw(&mut self, store: &str, was_decoded: bool) {
        let counts = self.superseded_raw.entry(store.to_owned()).or_default();
        counts.decoded += u64::from(was_decoded);
        counts.raw += u64::from(!was_decoded);
    }

    /// Records that `key` now holds `value`.
    pub fn set(&mut self, store: &str, key: &[u8], value: &[u8]) {
        self.writes.push(Entry::set(store, key, value));
    }

    /// Records that `key` was deleted.
    pub fn delete(&mut self, store: &str, key: &[u8]) {
        self.writes.push(Entry::delete(store, key));
    }

    /// Whether it has no writes.
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
            && self.updates.is_empty()
            && self.derivations.is_empty()
            && self.revisions.is_empty()
    }

    /// Adds an update that no entry stands for. Such updates apply before all others.
    pub fn update(&mut self, update: TableUpdate) {
        self.updates.push(update);
    }

    /// Adds more such updates, which `work` makes on a decoding thread. Memory stays bounded as long
    /// as one call gives no more than a few megabytes.
    pub fn derive(&mut self, work: impl FnOnce() -> Vec<TableUpdate> + Send + 'static) {
        self.derivations.push(Derivation(Box::new(work)));
    }

    /// Adds a correction of the tables' history.
    pub fn revise(&mut self, revision: Revision) {
        self.revisions.push(revision);
    }

    /// The writes that count, in the order in which they apply.
    pub(crate) fn effective<'a>(&'a self) -> Vec<Entry<'a>> {
        let mut seen = HashSet::new();
        let is_last = |entry: &Entry<'a>| seen.insert((entry.store, entry.key));
        let mut last: Vec<_> = self.writes.iter().rev().filter(is_last).collect();
        last.reverse();
        last.sort_by_key(|entry| entry.value.is_some());
        last
    }
}

/// Entries packed into one buffer, so that handing them to another thread costs no allocation each.
#[derive(Debug, Default)]
pub(crate) struct Entries {
    stores: Vec<String>,
    bytes: Vec<u8>,
    slots: Vec<Slot>,
}

#[derive(Debug)]
struct Slot {
    store: usize,
    start: usize,
    key_len: usize,
    value_len: Option<usize>,
}

impl Entries {
    #[inline]
    pub(crate) fn push(&mut self, entry: Entry<'_>) {
        if self.stores.last().is_none_or(|last| last != entry.store) {
            self.stores.push(entry.store.to_owned());
        }
        self.slots.push(Slot {
            store: self.stores.len() - 1,
            start: self.bytes.len(),
            key_len: entry.key.len(),
            value_len: entry.value.map(<[u8]>::len),
        });
        self.bytes.extend_from_slice(entry.key);
        self.bytes.extend_from_slice(entry.value.unwrap_or_default());
    }

    /// Takes the entries, and leaves buffers that are large enough for as many again.
    pub(crate) fn take(&mut self) -> Entries {
        let bytes = Vec::with_capacity(self.bytes.len().min(FULL_BYTES));
        let slots = Vec::with_capacity(self.slots.len());
        std::mem::replace(self, Entries { stores: Vec::new(), bytes, slots })
    }

    /// The bytes of memory that it holds.
    pub(crate) fn size(&self) -> usize {
        self.bytes.capacity() + self.slots.capacity() * size_of::<Slot>()
    }

    /// The names of its stores, some perhaps twice.
    pub(crate) fn stores(&self) -> &[String] {
        &self.stores
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Large enough to be worth a hand-over, small enough that many fit in memory.
    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.slots.len() >= 1024 || self.bytes.len() >= FULL_BYTES
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = Entry<'_>> + ExactSizeIterator {
        self.slots.iter().map(|slot| {
            let store = &self.stores[slot.store];
            let (key, rest) = self.bytes[slot.start..].split_at(slot.key_len);
            match slot.value_len {
                Some(length) => Entry::set(store, key, &rest[..length]),
                None => Entry::delete(store, key),
            }
        })
    }
}
