//! Spaces the calls to one address, and slows them when it asks for that.

use std::time::{Duration, Instant};

/// What an address without a limit is taken to have had when it first throttles.
const HIGHEST_THROTTLED_RATE: f64 = 400.0;
const RECOVERY: f64 = 1.1;
/// The requests that were under way together are throttled together, and count as one.
const ADJUSTMENT_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Pace {
    /// Calls in a second. Either may be infinite.
    limit: f64,
    rate: f64,
    next: Instant,
    slowed: Option<Instant>,
    adjusted: Instant,
}

impl Pace {
    pub(super) fn new(limit: Option<u32>, now: Instant) -> Pace {
        let limit = limit.map_or(f64::INFINITY, f64::from);
        Pace { limit, rate: limit, next: now, slowed: None, adjusted: now }
    }

    /// The most calls to send at once: those of a tenth of a second.
    pub(super) fn burst(&self) -> usize {
        ((self.rate / 10.0) as usize).max(1)
    }

    pub(super) fn allows(&self, now: Instant) -> bool {
        self.next <= now
    }

    pub(super) fn spend(&mut self, calls: usize, now: Instant) {
        // Any second may end with a burst, so room is left for one.
        let steady = self.rate - (self.burst() - 1) as f64;
        self.next = now + Duration::from_secs_f64(calls as f64 / steady);
    }

    pub(super) fn slow_down(&mut self, now: Instant) {
        if self.slowed.is_none_or(|slowed| now - slowed >= ADJUSTMENT_INTERVAL) {
            self.rate = (self.rate.min(HIGHEST_THROTTLED_RATE) / 2.0).max(1.0);
            self.slowed = Some(now);
        }
        self.adjusted = now;
    }

    pub(super) fn speed_up(&mut self, now: Instant) {
        if now - self.adjusted >= ADJUSTMENT_INTERVAL {
            (self.rate, self.adjusted) = ((self.rate * RECOVERY).min(self.limit), now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The most calls that a caller who is never idle makes in any one of five seconds.
    fn busiest_second(pace: &mut Pace, start: Instant) -> usize {
        let mut calls = [0; 5000];
        for (millis, calls) in (0..).zip(&mut calls) {
            let now = start + Duration::from_millis(millis);
            if pace.allows(now) {
                *calls = pace.burst().min(10);
                pace.spend(*calls, now);
            }
        }
        calls.windows(1000).map(|second| second.iter().sum()).max().unwrap()
    }

    #[test]
    fn no_second_has_more_calls_than_the_limit() {
        for limit in [1, 7, 25, 40, 300] {
            let start = Instant::now();
            let calls = busiest_second(&mut Pace::new(Some(limit), start), start) as u32;
            assert!(calls <= limit && calls * 10 >= limit * 9, "{calls} of {limit}");
        }
    }

    #[test]
    fn throttling_halves_the_rate_until_calls_succeed_again() {
        let start = Instant::now();
        let mut pace = Pace::new(Some(40), start);
        (0..8).for_each(|_| pace.slow_down(start));
        assert_eq!(busiest_second(&mut pace, start), 20);
        (1..60).for_each(|seconds| pace.speed_up(start + Duration::from_secs(seconds)));
        assert_eq!(busiest_second(&mut pace, start + Duration::from_secs(60)), 40);
    }
}
