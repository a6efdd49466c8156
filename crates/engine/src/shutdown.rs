//! Ending a run from another thread or a signal handler.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_millis(40);

/// A request to end. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Shutdown {
    stop: Arc<AtomicBool>,
    drain: Arc<AtomicBool>,
}

impl Shutdown {
    /// One that has not been requested.
    pub fn new() -> Shutdown {
        Shutdown::default()
    }

    /// Ends the run after the block that it is at. A whole state that is being loaded is given up.
    pub fn stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    /// Ends a follower once it has read what its sources have now.
    pub fn drain(&self) {
        self.drain.store(true, Ordering::Relaxed);
    }

    /// The flag that [`Shutdown::stop`] sets, for a signal handler to set instead.
    pub fn flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.stop)
    }

    /// Whether a source should stop reading.
    pub fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Whether either kind of end was requested.
    pub fn is_requested(&self) -> bool {
        self.is_stopped() || self.drain.load(Ordering::Relaxed)
    }

    /// Sleeps for `time`, or until an end is requested or `is_ready` says so.
    pub fn wait(&self, time: Duration, mut is_ready: impl FnMut() -> bool) {
        let since = Instant::now();
        while since.elapsed() < time && !self.is_requested() {
            std::thread::sleep(POLL_INTERVAL);
            if is_ready() {
                break;
            }
        }
    }
}
