//! What a survey reports.

use std::fmt;

use crate::BlindSpot;

/// Something on a server that can hold payloads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    /// What it is.
    pub kind: HolderKind,
    /// Its namespace, or that which an endpoint leads to, if any.
    pub namespace: String,
    /// The id of the workflow, Schedule, activity or operation, or the endpoint's name.
    pub id: String,
    /// Empty for a Schedule or an endpoint.
    pub run_id: String,
}

/// The kinds of [`Holder`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HolderKind {
    /// A run, with the heartbeats and failures of what it has pending.
    OpenRun,
    /// A run within its retention period.
    ClosedRun,
    /// A Schedule, with the last result that it passes on.
    Schedule,
    /// An activity outside any workflow.
    Activity,
    /// A Nexus operation outside any workflow.
    NexusOperation,
    /// A Nexus endpoint, with its description.
    NexusEndpoint,
}

/// Why a survey cannot say that a key is unused.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[non_exhaustive]
pub enum Obstacle {
    /// A call failed, with this message.
    #[error("cannot be read in full: {0}")]
    Unreadable(String),
    /// The server would not list its namespaces, with this message.
    #[error("does not list its namespaces: {0}")]
    NamespacesUnlisted(String),
    /// The namespace has an archive, or had one.
    #[error("has an archive, whose runs need their keys too")]
    Archive,
    /// The namespace is replicated, and this may not be its active cluster.
    #[error("may be active in another cluster, which has more")]
    Standby,
    /// A workflow task stayed under way. Events that arrive meanwhile are in no history.
    #[error("has a workflow task under way, behind which signals may be buffered")]
    BufferedEvents,
    /// A Schedule keeps its last result to itself, and the run that gave it is gone.
    #[error("has a Schedule whose last result cannot be read")]
    LastResult,
    /// A newer server's kind of execution.
    #[error("has an execution of an unknown kind")]
    UnknownArchetype,
    /// Data that the scan cannot see into.
    #[error("has {0}")]
    Payload(BlindSpot),
}

/// An obstacle in one place.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// The URL of the server or the namespace.
    pub place: String,
    /// What is in the way.
    pub obstacle: Obstacle,
    /// How many holders it concerns; none if it concerns the whole place.
    pub count: u64,
    /// The id of the first of them.
    pub example: Option<String>,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.place, self.obstacle)?;
        match (&self.example, self.count) {
            (None, _) => Ok(()),
            (Some(id), ..=1) => write!(f, " (`{id}`)"),
            (Some(id), count) => write!(f, " (`{id}` and {} more)", count - 1),
        }
    }
}

/// What a survey knows of a run or a Schedule that was seen elsewhere, as in an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// The survey read it, and has reported its keys.
    Surveyed,
    /// Its server no longer has it.
    Gone,
    /// It may be on a server, and was not read.
    Unknown,
}

/// Why a server's Nexus endpoints were not read, in its own words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EndpointsUnread {
    /// It is older than Nexus, has it turned off, or is hosted and keeps them elsewhere.
    NotOffered(String),
    /// Listing them takes an administrator of the whole server.
    Denied(String),
}
