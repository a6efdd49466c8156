//! A set of runs in constant memory.

use std::hash::{BuildHasher, RandomState};

use crate::history::Id;

/// With ten million runs, one in fourteen deleted runs seems listed. A later sweep notices it.
const BITS: u64 = 1 << 27;

/// The runs that a listing showed, in 16 MiB however many they are. Each filter has its own random
/// hash, so two do not have the same false positives.
pub(super) struct BloomFilter {
    words: Vec<u64>,
    hasher: RandomState,
}

impl BloomFilter {
    pub(super) fn new() -> BloomFilter {
        BloomFilter { words: vec![0; (BITS / 64) as usize], hasher: RandomState::new() }
    }

    fn place(&self, run: &Id) -> (usize, u64) {
        let bit = self.hasher.hash_one(run) % BITS;
        ((bit / 64) as usize, 1 << (bit % 64))
    }

    pub(super) fn insert(&mut self, run: &Id) {
        let (word, mask) = self.place(run);
        self.words[word] |= mask;
    }

    pub(super) fn may_contain(&self, run: &Id) -> bool {
        let (word, mask) = self.place(run);
        self.words[word] & mask != 0
    }
}
