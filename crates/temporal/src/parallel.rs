//! Work on several threads, in order and within a budget of memory.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;

/// A batch ends once it holds this much. Its rows take some ten times more.
const BATCH_BYTES: usize = 4 << 20;
const BATCH_ITEMS: usize = 1000;

/// Takes the next batch off `items`, and gives what `work` makes of each. It is empty at the end.
pub(crate) fn batch<T: Send, R: Send>(
    items: &mut (impl Iterator<Item = T> + Send),
    threads: usize,
    work: impl Fn(T) -> R + Sync,
    weight: impl Fn(&R) -> usize + Sync,
) -> Vec<R> {
    let (items, bytes) = (Mutex::new(items.take(BATCH_ITEMS).enumerate()), AtomicUsize::new(0));
    let next = || {
        let mut items = items.lock().unwrap_or_else(PoisonError::into_inner);
        (bytes.load(Ordering::Relaxed) < BATCH_BYTES).then(|| items.next())?
    };
    let worker = || {
        let results = std::iter::from_fn(next).map(|(position, item)| (position, work(item)));
        let weighed =
            results.inspect(|(_, result)| _ = bytes.fetch_add(weight(result), Ordering::Relaxed));
        weighed.collect::<Vec<_>>()
    };
    let mut results: Vec<(usize, R)> = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads.max(1)).map(|_| scope.spawn(worker)).collect();
        workers
            .into_iter()
            .flat_map(|worker| {
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    });
    results.sort_unstable_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, result)| result).collect()
}

/// As `try_for_each`, but each item is made on another thread while `consume` has the one before.
pub(crate) fn one_ahead<T: Send, E>(
    mut items: impl Iterator<Item = T> + Send,
    consume: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let (sender, receiver) = mpsc::sync_channel(0);
    thread::scope(|scope| {
        let maker = scope.spawn(move || items.try_for_each(|item| sender.send(item)).is_ok());
        let result = receiver.into_iter().try_for_each(consume);
        maker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        result
    })
}
