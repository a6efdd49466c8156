//! How often, and after what pause, a call is tried again.
//!
//! Behind one address there may be several nodes, of which the next may answer otherwise. So even
//! "pruned" and "no results" are believed only after many tries.

use std::mem::discriminant;
use std::time::{Duration, Instant};

use super::fault::{Cause, Fault};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const FEW_TRIES: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Patience {
    Full,
    /// A few tries, where no one waits for the answer, or its absence is no surprise.
    Short,
}

/// The number of tries at one address, and the longest pause between them.
fn policy(cause: Cause) -> (usize, Duration) {
    let (tries, millis) = match cause {
        Cause::Unreachable | Cause::Outage | Cause::OverBudget => (10, 2000),
        Cause::Throttled(_) => (12, 10_000),
        Cause::Refused | Cause::Unauthorized | Cause::Unsupported => (FEW_TRIES, 100),
        Cause::Foreign => (1, 0),
        Cause::Behind => (20, 1000),
        Cause::Pruned(_) | Cause::ResultsDiscarded | Cause::ResultsNotFound => (16, 100),
        Cause::Invalid | Cause::Ambiguous => (10, 200),
    };
    (tries, Duration::from_millis(millis))
}

/// The pause after `failures` in a row, of which the last had this cause.
pub(super) fn pause(cause: Cause, failures: usize) -> Duration {
    (FIRST_PAUSE * (1 << failures.saturating_sub(1).min(10))).min(policy(cause).1)
}

/// The failures of one call, each with the index of its address and its time.
#[derive(Default)]
pub(super) struct Tries(Vec<(usize, Fault, Instant)>);

impl Tries {
    pub(super) fn add(&mut self, node: usize, fault: Fault) {
        self.0.push((node, fault, Instant::now()));
    }

    pub(super) fn faults(&self, node: usize) -> impl DoubleEndedIterator<Item = &Fault> {
        self.0.iter().filter(move |(index, ..)| *index == node).map(|(_, fault, _)| fault)
    }

    pub(super) fn last(&self, node: usize) -> Option<&Fault> {
        self.faults(node).next_back()
    }

    /// Whether every failure so far was an absence.
    pub(super) fn are_absences(&self) -> bool {
        self.0.iter().all(|(_, fault, _)| fault.cause.is_absence())
    }

    fn count(&self, node: usize, cause: Cause) -> usize {
        self.faults(node).filter(|it| discriminant(&it.cause) == discriminant(&cause)).count()
    }

    pub(super) fn are_spent(&self, node: usize, patience: Patience) -> bool {
        self.last(node).is_some_and(|last| {
            let allowed = if patience == Patience::Full { policy(last.cause).0 } else { FEW_TRIES };
            self.count(node, last.cause) >= allowed
        })
    }

    pub(super) fn is_due(&self, node: usize, now: Instant) -> bool {
        let last = self.0.iter().rfind(|(index, ..)| *index == node);
        last.is_none_or(|(_, Fault { cause, .. }, at)| {
            *at + pause(*cause, self.count(node, *cause)) <= now
        })
    }
}
