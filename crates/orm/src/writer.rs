//! The lock that gives writers their turns.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use crate::Error;

#[derive(Default)]
pub(crate) struct WriterLock {
    turn: Mutex<()>,
    holder: Mutex<Option<ThreadId>>,
}

/// It cannot leave its thread, so that thread would wait for ever for a second one.
pub(crate) struct Turn<'a> {
    lock: &'a WriterLock,
    _guard: MutexGuard<'a, ()>,
}

/// A writer that panicked has left nothing behind.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl WriterLock {
    pub(crate) fn wait(&self) -> Result<Turn<'_>, Error> {
        let this_thread = Some(thread::current().id());
        if *lock(&self.holder) == this_thread {
            return Err(Error::TransactionOpen);
        }
        let _guard = lock(&self.turn);
        *lock(&self.holder) = this_thread;
        Ok(Turn { lock: self, _guard })
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *lock(&self.lock.holder) = None;
    }
}
