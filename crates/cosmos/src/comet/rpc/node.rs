//! What is known of one address: its heights, its health, and how much it takes at once.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::call::{Answer, Call, Status};
use super::client::Client;
use super::fault::{Cause, Fault};
use super::pace::Pace;
use super::request::Outcome;
use super::tries::{self, Tries};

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
    /// Why it is passed over, as the user was last told.
    pub(super) reported: Option<Cause>,
    /// It has pruned the blocks below this height, whatever its status says.
    floor: u64,
    pace: Pace,
    batch: usize,
    /// Below the shortest batch that it has refused.
    max_batch: usize,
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
            reported: None,
            floor: 1,
            pace: Pace::new(rate, now),
            batch: MAX_BATCH,
            max_batch: MAX_BATCH,
            failures: 0,
            rests_until: now,
        }
    }

    pub(super) fn place(&self) -> &str {
        &self.client.address.place
    }

    pub(super) fn heights(&self) -> Option<RangeInclusive<u64>> {
        let status = self.status.as_ref()?;
        Some(status.earliest.max(self.floor)..=status.latest).filter(|all| !all.is_empty())
    }

    pub(super) fn has_pruned_below(&mut self, height: u64) {
        self.floor = self.floor.max(height);
    }

    /// The most calls to put in one request now.
    pub(super) fn batch(&self) -> usize {
        self.batch.min(self.pace.burst())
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

    /// Takes in how a request went. Returns whether it was a batch that was refused for its length.
    pub(super) fn observe(&mut self, outcomes: &[Outcome]) -> bool {
        let now = Instant::now();
        let causes =
            Vec::from_iter(outcomes.iter().filter_map(|it| Some(it.as_ref().err()?.cause)));
        let are_all = |holds: fn(Cause) -> bool| {
            causes.len() == outcomes.len() && causes.iter().all(|cause| holds(*cause))
        };
        let half = (outcomes.len() / 2).max(1);
        if outcomes.len() == 1 && are_all(Cause::is_refusal) {
            // So the length was not why it refused any batch.
            self.max_batch = MAX_BATCH;
        } else if are_all(Cause::is_refusal) {
            self.max_batch = self.max_batch.min(half);
            self.batch = self.batch.min(half);
            return true;
        }
        if let Some(cause) = causes.iter().find(|cause| matches!(cause, Cause::Throttled(_))) {
            self.pace.slow_down(now);
            self.rest(*cause, now);
        } else if are_all(|cause| cause.is_outage() || cause.is_refusal()) {
            self.rest(Cause::Outage, now);
        } else {
            self.failures = 0;
            self.pace.speed_up(now);
            // Only a full batch that has worked earns a longer one.
            if causes.is_empty() && outcomes.len() >= self.batch {
                self.batch = self.max_batch.min(self.batch + 1);
            }
            return false;
        }
        // The length may be what a gateway chokes on, without saying so.
        if outcomes.len() > 1 {
            self.batch = self.batch.min(half);
        }
        false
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
            let problem = format!("is of chain `{}`, not `{ours}`", status.chain_id);
            return Err(Fault::new(Cause::Invalid, problem));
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

    /// What a failure of `call` means, given where the node stands.
    pub(super) fn interpret(&self, call: Call, mut fault: Fault) -> Fault {
        let latest = self.status.as_ref().map_or(0, |status| status.latest);
        let is_near_tip = call.height().is_some_and(|height| height + TIP_BLOCKS >= latest);
        if fault.cause == Cause::ResultsNotFound && is_near_tip {
            fault.cause = Cause::Behind;
        }
        fault
    }
}
