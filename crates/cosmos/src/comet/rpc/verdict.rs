//! What a request as a whole says of its address.

use super::fault::Cause;
use super::request::Outcome;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    /// Every call has its answer.
    Served,
    /// The address is well, though a call has failed.
    Answered,
    /// A batch was refused, which is no failure of its calls.
    TooLong,
    /// Calls were refused although each came alone.
    Refused,
    Throttled(Cause),
    Failed,
}

impl Verdict {
    pub(super) fn of(outcomes: &[Outcome], is_batch: bool) -> Verdict {
        let causes =
            Vec::from_iter(outcomes.iter().filter_map(|it| Some(it.as_ref().err()?.cause)));
        let are_all = |holds: fn(Cause) -> bool| {
            causes.len() == outcomes.len() && causes.iter().all(|cause| holds(*cause))
        };
        if causes.is_empty() {
            Verdict::Served
        } else if are_all(Cause::is_refusal) {
            if is_batch { Verdict::TooLong } else { Verdict::Refused }
        } else if let Some(cause) = causes.iter().find(|it| matches!(it, Cause::Throttled(_))) {
            Verdict::Throttled(*cause)
        } else if are_all(|cause| cause.is_outage() || cause.is_refusal()) {
            Verdict::Failed
        } else {
            Verdict::Answered
        }
    }
}
