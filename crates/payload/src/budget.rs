//! The process's one budget for unpacked bytes.
//!
//! A few kilobytes can unpack to 64 MiB, so a limit on each call does not bound a process that
//! makes many at once. Work that needs more than a little waits for a share of this budget.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

/// What one call may unpack. Temporal takes 2 MiB after compression, and external storage more.
pub(crate) const DEFAULT_MAX_BYTES: usize = 64 << 20;

/// What an [`Allowance`] may unpack without a reservation. The number of threads bounds the sum.
const UNRESERVED_BYTES: usize = 1 << 20;

/// Ordinary work has a pool of its own, so that it never waits behind a decompression bomb.
static ORDINARY: Pool = Pool::new(8 * Reservation::ORDINARY_BYTES);
/// Has room for one large job, beside the results of earlier ones that are still being sent.
static LARGE: Pool = Pool::new(Reservation::LARGE_BYTES / 2 * 3);

/// A counting semaphore that serves in order of arrival, and needs no async runtime.
#[derive(Debug)]
struct Pool(Mutex<State>);

#[derive(Debug)]
struct State {
    free: usize,
    next_ticket: u64,
    queue: VecDeque<(u64, Option<Waker>)>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    const fn new(bytes: usize) -> Pool {
        Pool(Mutex::new(State { free: bytes, next_ticket: 0, queue: VecDeque::new() }))
    }

    async fn reserve(&'static self, bytes: usize) -> Reservation {
        let ticket = Ticket::take(self);
        std::future::poll_fn(|context| ticket.poll(bytes, context)).await;
        Reservation { pool: self, bytes }
    }

    /// Changes the state, and has the first waiter look at it again.
    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.0);
        change(&mut state);
        let first = state.queue.front_mut().and_then(|(_, waker)| waker.take());
        drop(state);
        if let Some(waker) = first {
            waker.wake();
        }
    }
}

/// A place in a pool's queue. Dropping it gives the place up.
struct Ticket {
    pool: &'static Pool,
    number: u64,
}

impl Ticket {
    fn take(pool: &'static Pool) -> Ticket {
        let mut state = lock(&pool.0);
        let number = state.next_ticket;
        state.next_ticket += 1;
        state.queue.push_back((number, None));
        Ticket { pool, number }
    }

    fn poll(&self, bytes: usize, context: &Context<'_>) -> Poll<()> {
        let mut state = lock(&self.pool.0);
        let position = state.queue.partition_point(|(number, _)| *number < self.number);
        if position == 0 && bytes <= state.free {
            state.free -= bytes;
            return Poll::Ready(());
        }
        state.queue[position].1 = Some(context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.pool.update(|state| state.queue.retain(|(number, _)| *number != self.number));
    }
}

/// A share of the process's budget for unpacked bytes, which is given back when it is dropped.
///
/// Shares are granted in order of arrival. Do not wait for one while holding another.
#[derive(Debug)]
#[must_use]
pub struct Reservation {
    pool: &'static Pool,
    bytes: usize,
}

impl Reservation {
    /// Shares up to this size never wait for larger ones. Eight fit at once.
    pub const ORDINARY_BYTES: usize = 4 << 20;
    /// The largest share. Only one fits at once.
    pub const LARGE_BYTES: usize = DEFAULT_MAX_BYTES;

    /// Waits for a share of `bytes`, or for the largest if that is less. It works on any runtime.
    pub async fn acquire(bytes: usize) -> Reservation {
        let pool = if bytes <= Reservation::ORDINARY_BYTES { &ORDINARY } else { &LARGE };
        pool.reserve(bytes.min(Reservation::LARGE_BYTES)).await
    }

    /// Like [`Reservation::acquire`], but blocks the thread.
    pub fn wait(bytes: usize) -> Reservation {
        struct Unpark(Thread);
        impl Wake for Unpark {
            fn wake(self: Arc<Self>) {
                self.0.unpark();
            }
        }
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let mut future = pin!(Reservation::acquire(bytes));
        loop {
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(reservation) => return reservation,
                Poll::Pending => thread::park(),
            }
        }
    }

    /// Gives back all but `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        let surplus = self.bytes.saturating_sub(bytes);
        self.bytes -= surplus;
        self.pool.update(|state| state.free += surplus);
    }

    /// Whether others are waiting for the part of the budget that this share is of.
    pub fn is_contended(&self) -> bool {
        !lock(&self.pool.0).queue.is_empty()
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

/// What one job has unpacked over many calls, and its share of the process's budget.
///
/// Give it to [`Codecs::allowance`](crate::Codecs::allowance). Past its first MiB, unpacking blocks
/// until there is a [`Reservation`] for it, which lasts until the last clone is dropped. So a thread
/// must use one allowance at a time.
#[derive(Clone, Debug)]
pub struct Allowance {
    job: Arc<Mutex<Job>>,
    pub(crate) limit: usize,
}

#[derive(Debug)]
struct Job {
    spent: usize,
    granted: usize,
    fell_short: bool,
    reservation: Option<Reservation>,
}

impl Default for Allowance {
    fn default() -> Allowance {
        Allowance::with_limit(usize::MAX)
    }
}

impl Allowance {
    /// For a job that bounds by itself how much it keeps.
    pub fn new() -> Allowance {
        Allowance::default()
    }

    /// For a job that may unpack `limit` bytes in all. More is [too large](crate::ErrorKind::TooLarge).
    pub fn with_limit(limit: usize) -> Allowance {
        let job = Job { spent: 0, granted: UNRESERVED_BYTES, fell_short: false, reservation: None };
        Allowance { job: Arc::new(Mutex::new(job)), limit }
    }

    /// The bytes unpacked so far.
    pub fn spent(&self) -> usize {
        lock(&self.job).spent
    }

    /// Whether its limit has made a call fail or show less, so that a higher one could do better.
    pub fn fell_short(&self) -> bool {
        lock(&self.job).fell_short
    }

    pub(crate) fn note_shortfall(&self) {
        lock(&self.job).fell_short = true;
    }

    /// What can be unpacked without waiting.
    pub(crate) fn room(&self) -> usize {
        let job = lock(&self.job);
        job.granted.saturating_sub(job.spent)
    }

    /// Waits until there is room for `bytes`.
    pub(crate) fn make_room(&self, bytes: usize) {
        let mut job = lock(&self.job);
        let needed = job.spent.saturating_add(bytes);
        if needed <= job.granted {
            return;
        }
        // The ordinary share is held while the large one is awaited. That cannot deadlock, as the
        // holder of the large one never waits again.
        let is_large = needed > Reservation::ORDINARY_BYTES;
        let share = if is_large { Reservation::LARGE_BYTES } else { Reservation::ORDINARY_BYTES };
        job.reservation = Some(Reservation::wait(share));
        job.granted = if is_large { usize::MAX } else { share };
    }

    pub(crate) fn spend(&self, bytes: usize) {
        self.make_room(bytes);
        let mut job = lock(&self.job);
        job.spent = job.spent.saturating_add(bytes);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;

    use super::*;

    fn poll(future: &mut Pin<Box<impl Future<Output = Reservation>>>) -> Option<Reservation> {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(reservation) => Some(reservation),
            Poll::Pending => None,
        }
    }

    #[test]
    fn shares_are_granted_in_order_and_a_waiter_can_leave() {
        static POOL: Pool = Pool::new(10);
        let [mut first, mut large, mut small, mut last] =
            [6, 10, 4, 5].map(|bytes| Box::pin(POOL.reserve(bytes)));
        let mut share = poll(&mut first).unwrap();
        assert!(!share.is_contended());
        assert!(poll(&mut large).is_none() && poll(&mut small).is_none() && share.is_contended());
        drop(large);
        let _small = poll(&mut small).unwrap();
        assert!(poll(&mut last).is_none());
        share.shrink_to(1);
        assert!(poll(&mut last).is_some());
        assert_eq!(lock(&POOL.0).free, 5);
    }

    #[test]
    fn a_second_large_job_waits_and_holds_up_no_ordinary_one() {
        let [large, ordinary] = [Allowance::new(), Allowance::new()];
        large.spend(5 << 20);
        let second = thread::spawn(|| {
            let allowance = Allowance::new();
            allowance.spend(2 << 20);
            allowance.spend(3 << 20);
            allowance.spent()
        });
        while lock(&LARGE.0).queue.is_empty() {
            assert!(!second.is_finished());
            thread::yield_now();
        }
        ordinary.spend(4 << 20);
        large.spend(100 << 20);
        drop(large);
        assert_eq!(second.join().unwrap(), 5 << 20);
    }
}
