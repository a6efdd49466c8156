//! How one try of a call can fail.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_REQUEST: i64 = -32600;
/// Providers take it from Ethereum's JSON-RPC.
const LIMIT_EXCEEDED: i64 = -32005;
const MAX_QUOTED_CHARS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cause {
    /// Nothing came that looks like HTTP.
    Unreachable,
    /// The server failed, or its reply is not whole.
    Outage,
    /// The server wants fewer calls, and may have said how long to wait.
    Throttled(Option<Duration>),
    /// The server takes no such request.
    Refused,
    /// The server wants another key.
    Unauthorized,
    /// The node has not got that far.
    Behind,
    /// The node's blocks begin at this height.
    Pruned(u64),
    /// The node keeps no results.
    ResultsDiscarded,
    /// The node has the block, and has not run it yet or has deleted its results.
    ResultsNotFound,
    /// The reply is not what was asked for, or fails a hash.
    Invalid,
    /// The node is of another chain.
    Foreign,
    /// The reply's attributes are not encoded as the version of the address says.
    Ambiguous,
    /// The node is a fork whose replies cannot be proven.
    Unsupported,
    /// The reply was given up for lack of memory, which is no fault of the node.
    OverBudget,
}

impl Cause {
    /// Whether the node is well, and does not have what was asked for.
    pub(super) fn is_absence(self) -> bool {
        matches!(self, Cause::Pruned(_) | Cause::ResultsDiscarded | Cause::ResultsNotFound)
    }

    pub(super) fn is_outage(self) -> bool {
        matches!(self, Cause::Unreachable | Cause::Outage)
    }

    pub(super) fn is_refusal(self) -> bool {
        matches!(self, Cause::Refused | Cause::Unauthorized)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Fault {
    pub(super) cause: Cause,
    /// It follows the address in a sentence, and holds no key.
    pub(super) problem: String,
}

impl Fault {
    pub(super) fn new(cause: Cause, problem: impl Into<String>) -> Fault {
        Fault { cause, problem: problem.into() }
    }

    pub(super) fn invalid(problem: impl std::fmt::Display) -> Fault {
        Fault::new(Cause::Invalid, format!("gives a wrong reply: {problem}"))
    }

    pub(super) fn foreign(theirs: &str, ours: &str) -> Fault {
        Fault::new(Cause::Foreign, format!("is of chain `{theirs}`, not `{ours}`"))
    }

    /// For an HTTP status that is no success.
    pub(super) fn of_status(status: u16, retry_after: Option<Duration>) -> Fault {
        let (cause, meaning) = match status {
            429 => (Cause::Throttled(retry_after), ", too many requests"),
            503 if retry_after.is_some() => (Cause::Throttled(retry_after), ""),
            401 | 403 => (Cause::Unauthorized, ", and so wants an API key or refuses this one"),
            300..=399 => (Cause::Refused, ", a redirect, which is not followed"),
            404 => (Cause::Refused, ", so nothing is at that path"),
            408 | 425 | 500 | 502.. => (Cause::Outage, ""),
            _ => (Cause::Refused, ""),
        };
        Fault::new(cause, format!("answers {status}{meaning}"))
    }

    /// For the `error` of a JSON-RPC response. CometBFT gives nearly all the same code, so the words decide.
    pub(super) fn of_error(error: &Value, may_quote: bool) -> Fault {
        let code = i64::deserialize(&error["code"]).unwrap_or_default();
        let parts = [error, &error["message"], &error["data"]];
        let text = Vec::from_iter(parts.into_iter().filter_map(Value::as_str)).join(": ");
        let lowercase = text.to_lowercase();
        let has = |phrase| lowercase.contains(phrase);
        let lowest = lowercase.split_once("lowest height is ").and_then(|(_, rest)| {
            rest.split(|sign: char| !sign.is_ascii_digit()).next()?.parse().ok()
        });
        if let Some(lowest) = lowest {
            Fault::new(Cause::Pruned(lowest), format!("has no block below {lowest}"))
        } else if has("less than or equal to the current blockchain height") {
            Fault::new(Cause::Behind, "has not reached that height")
        } else if has("is not persisting") {
            Fault::new(Cause::ResultsDiscarded, "discards results")
        } else if has("could not find results for height") {
            Fault::new(Cause::ResultsNotFound, "has no results for it")
        } else if matches!(code, 429 | LIMIT_EXCEEDED) || has("rate limit") || has("too many req") {
            Fault::new(Cause::Throttled(None), "answers that there are too many requests")
        } else if code == METHOD_NOT_FOUND {
            Fault::new(Cause::Refused, "lacks one of the methods status, block and block_results")
        } else if code == INVALID_REQUEST && has("path /") {
            Fault::new(Cause::Refused, "has no RPC at that path")
        } else {
            let words = text.chars().filter(|sign| !sign.is_control()).take(MAX_QUOTED_CHARS);
            let words =
                if may_quote { format!(", {}", String::from_iter(words)) } else { String::new() };
            Fault::new(Cause::Outage, format!("answers with error {code}{words}"))
        }
    }
}
