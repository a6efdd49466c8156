//! The memory that replies may take, while they arrive and until they are used.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

const LIMIT: usize = 40 << 20;

/// Clones share it.
#[derive(Clone, Default)]
pub(super) struct Budget(Arc<AtomicUsize>);

impl Budget {
    pub(super) fn has_room_for(&self, bytes: usize) -> bool {
        self.0.load(Ordering::Relaxed) + bytes <= LIMIT
    }

    /// Counts `bytes`, whether or not there is room for them.
    pub(super) fn lease(&self, bytes: usize) -> Lease {
        let mut lease = Lease { budget: self.clone(), bytes: 0 };
        lease.grow(bytes);
        lease
    }
}

/// Bytes that count against a budget until this is dropped.
pub(super) struct Lease {
    budget: Budget,
    bytes: usize,
}

impl Lease {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns whether the budget still holds.
    pub(super) fn grow(&mut self, bytes: usize) -> bool {
        self.bytes += bytes;
        self.budget.0.fetch_add(bytes, Ordering::Relaxed) + bytes <= LIMIT
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.budget.0.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
