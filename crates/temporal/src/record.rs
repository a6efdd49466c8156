//! The entries that sources feed to the decoder.

use std::collections::BTreeMap;

use prost::Message;
use rowcast_payload::{Allowance, Payload, Reservation};
use sha2::{Digest, Sha256};

use crate::api::{HISTORY, RUN_DESCRIPTION, SCHEDULE_DESCRIPTION, View};
use crate::tables::{self, Table};

/// The name of the metadata that holds a payload's key id.
pub(crate) const KEY_ID: &str = "encryption-key-id";

/// The version of the `history` and `description` columns.
pub(crate) const FORMAT: i64 = 1;

/// The stores that entries are in. The first three hold a [`Record`].
pub(crate) mod store {
    pub(crate) const RUN: &str = "temporal/run";
    pub(crate) const SCHEDULE: &str = "temporal/schedule";
    /// Originals whose key ids were put back, which changes no other row.
    pub(crate) const RESTORED: &str = "temporal/restored";
    /// Runs that their server no longer has, each with its last known status.
    pub(crate) const DELETED: &str = "temporal/deleted";
    pub(crate) const FORGOTTEN: &str = "temporal/forgotten";
    pub(crate) const SETTING: &str = "temporal/setting";
}

/// The values of `server_state`.
pub(crate) mod state {
    pub(crate) const OPEN: &str = "OPEN";
    pub(crate) const CLOSED: &str = "CLOSED";
    pub(crate) const DELETED: &str = "DELETED";
}

/// What has rows of its own, and an original that they can be made from again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub(crate) enum Subject {
    Run = 0,
    Schedule = 1,
}

impl Subject {
    pub(crate) const ALL: [Subject; 2] = [Subject::Run, Subject::Schedule];

    pub(crate) fn store(self) -> &'static str {
        match self {
            Subject::Run => store::RUN,
            Subject::Schedule => store::SCHEDULE,
        }
    }

    pub(crate) fn originals(self) -> &'static Table {
        match self {
            Subject::Run => &tables::HISTORIES,
            Subject::Schedule => &tables::SCHEDULES,
        }
    }

    pub(crate) fn payloads(self) -> &'static Table {
        match self {
            Subject::Run => &tables::PAYLOADS,
            Subject::Schedule => &tables::SCHEDULE_PAYLOADS,
        }
    }
}

/// All that decoding a run or a Schedule depends on, apart from keys. It is never stored as such.
#[derive(Clone, Message)]
pub(crate) struct Record {
    /// A canonical `History`.
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) history: Vec<u8>,
    /// The server's canonical description of a Schedule, or of what an open run is waiting for.
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) description: Vec<u8>,
    #[prost(string, optional, tag = "3")]
    pub(crate) server: Option<String>,
    #[prost(string, optional, tag = "4")]
    pub(crate) server_state: Option<String>,
    /// Changes whenever the server's copy does.
    #[prost(string, optional, tag = "5")]
    pub(crate) revision: Option<String>,
    /// The [`Values`](crate::Values) to store.
    #[prost(string, tag = "6")]
    pub(crate) values: String,
    /// Whether there are rows to replace.
    #[prost(bool, tag = "7")]
    pub(crate) is_stored: bool,
    /// What a codec server made of each payload, by its [`digest`].
    #[prost(btree_map = "string, message", tag = "8")]
    pub(crate) replies: BTreeMap<String, Reply>,
    /// Places that may hold encrypted payloads which this copy does not show.
    #[prost(int64, tag = "9")]
    pub(crate) hidden_payloads: i64,
    /// Whether an earlier setting left out what `values` would keep.
    #[prost(bool, tag = "10")]
    pub(crate) lacks_values: bool,
    #[prost(enumeration = "SizeClass", tag = "11")]
    pub(crate) size_class: i32,
    #[prost(enumeration = "Subject", tag = "12")]
    pub(crate) subject: i32,
}

impl Record {
    /// The history and the description.
    pub(crate) fn roots(&self) -> [View<'_>; 2] {
        let described = match self.subject() {
            Subject::Run => RUN_DESCRIPTION,
            Subject::Schedule => SCHEDULE_DESCRIPTION,
        };
        [View::new(HISTORY, &self.history), View::new(described, &self.description)]
    }

    /// Whether the history and the description are those of `other`.
    pub(crate) fn has_same_roots(&self, other: &Record) -> bool {
        self.history == other.history && self.description == other.description
    }

    /// How much its payloads may unpack to.
    pub(crate) fn allowance(&self) -> Allowance {
        let size = self.history.len() + self.description.len();
        match self.size_class() {
            SizeClass::Small => Allowance::with_limit(Reservation::ORDINARY_BYTES.min(64 * size)),
            SizeClass::Medium => Allowance::with_limit(Reservation::ORDINARY_BYTES),
            SizeClass::Large => Allowance::new(),
        }
    }

    /// A copy with what `rewrite` makes of each root.
    pub(crate) fn map(&self, mut rewrite: impl FnMut(View, &mut Vec<u8>)) -> Record {
        let [history, description] = self.roots().map(|root| {
            let mut out = Vec::with_capacity(root.bytes.len());
            rewrite(root, &mut out);
            out
        });
        Record { history, description, ..self.clone() }
    }
}

/// How much a record may unpack. Nothing tells that beforehand, so each starts in the first class.
/// One that needs more gives no rows and is deferred to the next class,
/// of which fewer are in memory at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub(crate) enum SizeClass {
    /// In proportion to its own size, so that the size of a block bounds its rows.
    Small = 0,
    Medium = 1,
    /// Alone in the pipeline.
    Large = 2,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Reply {
    #[prost(message, optional, tag = "1")]
    pub(crate) payload: Option<Payload>,
    /// The HTTP status, if there is no payload.
    #[prost(uint32, tag = "2")]
    pub(crate) status: u32,
}

pub(crate) fn digest(payload: View<'_>) -> String {
    hex::encode(Sha256::digest(payload.bytes))
}
