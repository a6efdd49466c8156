//! The lock that admits one writer at a time.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use crate::Error;

#[derive(Default)]
pub(crate) struct WriterLock {
    mutex: Mutex<()>,
    holder: Mutex<Option<ThreadId>>,
}

pub(crate) struct WriterGuard<'a> {
    lock: &'a WriterLock,
    _guard: MutexGuard<'a, ()>,
}

/// Poisoning is ignored, as a writer that panicked has committed nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl WriterLock {
    /// Fails if this thread holds the lock. A guard cannot leave its thread, so that would deadlock.
    pub(crate) fn acquire(&self) -> Result<WriterGuard<'_>, Error> {
        let this_thread = Some(thread::current().id());
        if *lock(&self.holder) == this_thread {
            return Err(Error::TransactionOpen);
        }
        let _guard = lock(&self.mutex);
        *lock(&self.holder) = this_thread;
        Ok(WriterGuard { lock: self, _guard })
    }
}

impl Drop for WriterGuard<'_> {
    fn drop(&mut self) {
        *lock(&self.lock.holder) = None;
    }
}
