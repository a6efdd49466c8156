//! What a run tells its caller.

use std::collections::BTreeMap;

use crate::Checkpoint;

/// What became of a store's entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StoreCounts {
    /// Became updates of typed tables.
    pub decoded: u64,
    /// Derivable from others, and left out.
    pub skipped: u64,
    /// Kept as they are, in `raw_entries`.
    pub raw: u64,
}

impl StoreCounts {
    /// All entries read.
    pub fn entries(&self) -> u64 {
        self.decoded + self.skipped + self.raw
    }
}

impl std::ops::AddAssign for StoreCounts {
    fn add_assign(&mut self, other: StoreCounts) {
        self.decoded += other.decoded;
        self.skipped += other.skipped;
        self.raw += other.raw;
    }
}

impl std::ops::SubAssign for StoreCounts {
    fn sub_assign(&mut self, other: StoreCounts) {
        self.decoded = self.decoded.saturating_sub(other.decoded);
        self.skipped = self.skipped.saturating_sub(other.skipped);
        self.raw = self.raw.saturating_sub(other.raw);
    }
}

/// Counts by the name of the store.
pub type Tally = BTreeMap<String, StoreCounts>;

/// Adds `more` to `tally`, and returns the entries in it.
pub(crate) fn add(tally: &mut Tally, more: Tally) -> u64 {
    let entries = more.values().map(StoreCounts::entries).sum();
    for (store, counts) in more {
        *tally.entry(store).or_default() += counts;
    }
    entries
}

/// A store's entries that are raw although a decoder knows their keys, so that a table lacks them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// How many there are.
    pub count: u64,
    /// Why the first could not be decoded.
    pub first_reason: String,
}

pub(crate) type Failures = BTreeMap<String, Failure>;

pub(crate) fn add_failures(
    failures: &mut Failures,
    more: impl IntoIterator<Item = (String, Failure)>,
) {
    for (store, failure) in more {
        let count = failure.count;
        failures.entry(store).and_modify(|known| known.count += count).or_insert(failure);
    }
}

/// What a run did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// Where the stream now stands.
    pub checkpoint: Option<Checkpoint>,
    /// The entries that this run read.
    pub stores: Tally,
    /// Those of them that failed to decode, by the name of the store.
    pub failures: BTreeMap<String, Failure>,
}

/// Progress, for whoever watches a run.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A whole state begins, with this many entries if the source knows.
    LoadBegan(Option<u64>),
    /// This many more entries were decoded.
    Decoded(u64),
    /// The state is all read; the sink is building keys and indexes.
    LoadEnding,
    /// The rows up to this checkpoint are committed.
    Committed(&'a Checkpoint),
    /// A commit inserted, changed or deleted about this many rows.
    Wrote(u64),
    /// The source knows of blocks up to this height.
    Tip(u64),
    /// An added index is on this table, which the decoder does not have.
    UnusedIndex(&'a str),
}
