//! Work on several threads, in order and within a budget of memory.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError, mpsc};
use std::{iter, panic, thread};

/// A batch ends once it weighs this many bytes. Its rows take some ten times more. A result that is
/// given this weight, such as a fatal error, keeps any further work of the batch from starting.
pub(crate) const FULL_BATCH: usize = 4 << 20;
const BATCH_ITEMS: usize = 1000;

/// What `work` makes of each item, in order. Each batch is made when it is asked for.
pub(crate) fn batches<T: Send, R: Send>(
    items: impl IntoIterator<Item = T, IntoIter: Send>,
    threads: usize,
    work: impl Fn(T) -> R + Sync,
    weight: impl Fn(&R) -> usize + Sync,
) -> impl Iterator<Item = Vec<R>> {
    let mut items = items.into_iter();
    iter::from_fn(move || {
        let items = Mutex::new(items.by_ref().take(BATCH_ITEMS).enumerate());
        let bytes = AtomicUsize::new(0);
        let next = || {
            let mut items = items.lock().unwrap_or_else(PoisonError::into_inner);
            if bytes.load(Ordering::Relaxed) < FULL_BATCH { items.next() } else { None }
        };
        let worker = || {
            let mut results = Vec::new();
            while let Some((position, item)) = next() {
                let result = work(item);
                bytes.fetch_add(weight(&result), Ordering::Relaxed);
                results.push((position, result));
            }
            results
        };
        let mut results: Vec<(usize, R)> = thread::scope(|scope| {
            let workers: Vec<_> = (0..threads.max(1)).map(|_| scope.spawn(worker)).collect();
            workers.into_iter().flat_map(join).collect()
        });
        results.sort_unstable_by_key(|(position, _)| *position);
        (!results.is_empty()).then(|| results.into_iter().map(|(_, result)| result).collect())
    })
}

/// As `try_for_each`, but each item is made on another thread while `consume` has the one before.
pub(crate) fn one_ahead<T: Send, E>(
    mut items: impl Iterator<Item = T> + Send,
    consume: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let (sender, receiver) = mpsc::sync_channel(0);
    thread::scope(|scope| {
        let producer = scope.spawn(move || items.try_for_each(|item| sender.send(item)).is_ok());
        let result = receiver.into_iter().try_for_each(consume);
        join(producer);
        result
    })
}

fn join<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
}
