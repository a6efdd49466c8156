//! The bound on rows that are decoded and not yet with the committing stage.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// As much as a batch, so that the next is ready when one has been committed.
pub(crate) const MAX_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(crate) struct Backlog {
    state: Mutex<State>,
    has_room: Condvar,
}

#[derive(Default)]
struct State {
    bytes: usize,
    is_closed: bool,
}

impl Backlog {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn wait_for_room(&self) {
        let is_full = |state: &mut State| state.bytes >= MAX_BYTES && !state.is_closed;
        drop(self.has_room.wait_while(self.lock(), is_full));
    }

    pub(crate) fn add(&self, bytes: usize) {
        self.lock().bytes += bytes;
    }

    pub(crate) fn remove(&self, bytes: usize) {
        let mut state = self.lock();
        if state.bytes >= MAX_BYTES {
            self.has_room.notify_one();
        }
        state.bytes -= bytes;
    }

    /// Nothing more will be removed, so nobody may wait for that.
    pub(crate) fn close(&self) {
        self.lock().is_closed = true;
        self.has_room.notify_one();
    }
}
