use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;

use serde::Serialize;

use crate::Error;

/// Something for the log. `Display` gives one line.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A request was answered.
    Request(&'a Audit),
    /// What is named was read again.
    Reloaded(&'a str),
    /// Something could not be read again, and its last good content stays in use.
    ReloadFailed(&'a Error),
}

/// Who asked for what, and how it went: never a value, a token or a secret key id. `Display` gives
/// a line of JSON.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Audit {
    /// When it arrived, in RFC 3339.
    pub time: String,
    /// Where from.
    pub peer: SocketAddr,
    /// A JWT's subject, or the line of a static token.
    pub principal: Option<String>,
    /// `encode`, `decode`, `display`, `preflight`, `health`, `metrics` or `other`.
    pub operation: &'static str,
    /// The namespace that it named.
    pub namespace: Option<String>,
    /// How many payloads it had.
    pub payloads: usize,
    /// The keys of their outermost layers.
    pub keys: BTreeSet<String>,
    /// The reply's status.
    pub status: u16,
    /// Why it was refused. Temporal's CLI does not show replies, so this is where to look.
    pub error: Option<String>,
    /// How long it took.
    pub microseconds: u128,
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Display for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Event::Request(audit) => audit.fmt(f),
            Event::Reloaded(what) => write!(f, "reloaded {what}"),
            Event::ReloadFailed(error) => {
                write!(f, "warning: not reloaded, so the last good content stays in use: {error}")
            }
        }
    }
}
