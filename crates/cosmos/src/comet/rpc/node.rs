//! What is known of one address: its heights, its health, and how much it takes at once.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::call::{Answer, Status};
use super::client::Client;
use super::fault::{Cause, Fault};
use super::pace::Pace;
use super::request::Outcome;
use super::tries::{self, Tries};
use super::verdict::Verdict;

/// The default of a node's `max_request_batch_size`.
const MAX_BATCH: usize = 10;
/// After so many failures in a row, the other addresses are preferred.
const FAILURES_WHEN_DOWN: usize = 2;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);
/// A pause of this length is announced, so that it is not taken for a hang.
const LONG_PAUSE: Duration = Duration::from_secs(5);
/// So close to the tip, results that are not found are taken to be on their way.
const TIP_BLOCKS: u64 = 3;

/// The calls of `status` in one refresh.
#[derive(Default)]
pub(super) struct Poll {
    pub(super) answers: usize,
    pub(super) tries: Tries,
}

pub(super) struct Node {
    pub(super) client: Arc<Client>,
    /// With the lowest and the highest height that any node behind the address has reported.
    pub(super) status: Option<Status>,
    pub(super) poll: Poll,
    pub(super) is_polling: bool,
    /// Whether the user was told that it is passed over.
    pub(super) is_reported: bool,
    /// It has answered as another chain, and so is not used again.
    pub(super) barred: Option<Fault>,
    pub(super) has_given_results: bool,
    has_discarded_results: bool,
    /// It has pruned the blocks below this height, whatever its status says.
    floor: u64,
    pace: Pace,
    batch: usize,
    /// Below the shortest batch that it has refused.
    max_batch: usize,
    has_taken_batch: bool,
    failures: usize,
    rests_until: Instant,
}

impl Node {
    pub(super) fn new(client: Client, rate: Option<u32>) -> Node {
        let now = Instant::now();
        Node {
            client: Arc::new(client),
            status: None,
            poll: Poll::default(),
            is_polling: false,
            is_reported: false,
            barred: None,
            has_given_results: false,
            has_discarded_results: false,
            floor: 1,
            pace: Pace::new(rate, now),
            batch: MAX_BATCH,
            max_batch: MAX_BATCH,
            has_taken_batch: false,
            failures: 0,
            rests_until: now,
        }
    }

    pub(super) fn place(&self) -> &str {
        &self.client.address.place
    }

    pub(super) fn heights(&self) -> Option<RangeInclusive<u64>> {
        let status = self.status.as_ref().filter(|_| self.barred.is_none())?;
        Some(status.earliest.max(self.floor)..=status.latest).filter(|all| !all.is_empty())
    }

    /// Why it cannot be asked for `height`, although it may come to have it.
    pub(super) fn doubt(&self, height: u64) -> Option<Fault> {
        let discards = self.has_discarded_results && !self.has_given_results;
        self.barred.clone().or_else(|| match &self.status {
            None => Some(Fault::new(Cause::Outage, "has not answered")),
            Some(status) if status.latest < height && !discards => {
                Some(Fault::new(Cause::Behind, "has not reached that height"))
            }
            Some(_) => None,
        })
    }

    pub(super) fn has_pruned_below(&mut self, height: u64) {
        self.floor = self.floor.max(height);
    }

    /// The most calls to put in one request now.
    pub(super) fn batch(&self) -> usize {
        self.batch.min(self.pace.burst())
    }

    /// Whether results can go in one batch with a `status`. If they `have_failed`, a batch may be why.
    pub(super) fn takes_pair(&self, have_failed: bool) -> bool {
        let is_allowed = self.max_batch.min(self.pace.burst()) > 1;
        is_allowed && (self.has_taken_batch || self.batch > 1 && !have_failed)
    }

    pub(super) fn is_resting(&self, now: Instant) -> bool {
        now < self.rests_until
    }

    pub(super) fn is_down(&self) -> bool {
        self.failures >= FAILURES_WHEN_DOWN
    }

    pub(super) fn is_ready(&self, now: Instant) -> bool {
        !self.is_resting(now) && self.pace.allows(now)
    }

    pub(super) fn spend(&mut self, calls: usize) {
        self.pace.spend(calls, Instant::now());
    }

    /// Takes in how a POST of `length` calls went.
    pub(super) fn fit_batch(&mut self, verdict: Verdict, length: usize) {
        let half = (length / 2).max(1);
        self.has_taken_batch |= length > 1 && verdict == Verdict::Served;
        match verdict {
            // Only a full batch that has worked earns a longer one.
            Verdict::Served if length >= self.batch => self.batch += 1,
            Verdict::TooLong => self.max_batch = self.max_batch.min(half),
            // So the length was not why it refused any batch.
            Verdict::Refused => self.max_batch = MAX_BATCH,
            // The length may be what a gateway chokes on, without saying so.
            Verdict::Throttled(_) | Verdict::Failed if length > 1 => {
                self.batch = self.batch.min(half);
            }
            _ => {}
        }
        self.batch = self.batch.min(self.max_batch);
    }

    pub(super) fn track_health(&mut self, verdict: Verdict) {
        let now = Instant::now();
        match verdict {
            Verdict::Served | Verdict::Answered => {
                self.failures = 0;
                self.pace.speed_up(now);
            }
            Verdict::Throttled(cause) => {
                self.pace.slow_down(now);
                self.rest(cause, now);
            }
            Verdict::Refused | Verdict::Failed => self.rest(Cause::Outage, now),
            Verdict::TooLong => {}
        }
    }

    fn rest(&mut self, cause: Cause, now: Instant) {
        // The requests that were under way together count as one failure.
        let was_resting = self.is_resting(now);
        self.failures += usize::from(!was_resting);
        let mut pause = tries::pause(cause, self.failures);
        if let Cause::Throttled(Some(asked)) = cause {
            pause = pause.max(asked.min(MAX_RETRY_AFTER));
        }
        if pause >= LONG_PAUSE && !was_resting {
            tracing::info!("{} limits its calls; waiting {} s", self.place(), pause.as_secs());
        }
        self.rests_until = self.rests_until.max(now + pause);
    }

    /// Takes in the outcome of `status`, which must be of `chain_id`.
    pub(super) fn take_status(
        &mut self,
        outcome: Outcome,
        chain_id: Option<&str>,
    ) -> Result<(), Fault> {
        let Answer::Status(mut status) = outcome?.answer else { return Ok(()) };
        let ours = chain_id.or(self.status.as_ref().map(|known| &*known.chain_id));
        if let Some(ours) = ours.filter(|ours| *ours != status.chain_id) {
            return Err(Fault::foreign(&status.chain_id, ours));
        }
        // A node without blocks reports 0 for both heights.
        match self.status.as_ref().filter(|known| known.latest > 0) {
            Some(known) if status.latest == 0 => {
                (status.earliest, status.latest) = (known.earliest, known.latest);
            }
            Some(known) => {
                status.earliest = status.earliest.min(known.earliest);
                status.latest = status.latest.max(known.latest);
            }
            None => {}
        }
        self.status = Some(status);
        Ok(())
    }

    /// Takes in the outcome of `block_results`, and says what a failure means given where the node stands.
    pub(super) fn take_results(&mut self, height: u64, outcome: &mut Outcome) {
        let Err(fault) = outcome else {
            self.has_given_results = true;
            return;
        };
        self.has_discarded_results |= fault.cause == Cause::ResultsDiscarded;
        // A node has run every block but its latest. The margin is for others behind the address.
        let margin = if self.has_given_results { TIP_BLOCKS } else { 0 };
        let latest = self.status.as_ref().map_or(0, |status| status.latest);
        if fault.cause == Cause::ResultsNotFound && height + margin >= latest {
            fault.cause = Cause::Behind;
        }
    }
}
