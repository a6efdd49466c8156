//! The state of a connection, and what its errors mean.

use std::collections::{BTreeMap, HashMap};
use std::pin::Pin;

use bytes::Bytes;
use itertools::Itertools;
use tokio::runtime::Runtime;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, CopyInSink, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Error, ErrorKind, Result};

pub(crate) struct Postgres {
    pub(super) client: Client,
    /// The options of the host that it reached.
    pub(super) host: Config,
    pub(super) tls: MakeRustlsConnect,
    /// What to set before reading or writing.
    pub(super) settings: Vec<&'static str>,
    /// The statements with which the driver looks up types, as `PREPARE` commands, while the server lacks them.
    pub(super) type_lookups: Vec<String>,
    pub(super) schema: String,
    pub(super) place: String,
    pub(super) statements: HashMap<String, Statement>,
    pub(super) copy: Option<(String, Pin<Box<CopyInSink<Bytes>>>)>,
    pub(super) waiting: BTreeMap<String, Vec<u8>>,
    // Last, as the fields above need it until they drop.
    pub(super) runtime: Runtime,
}

/// The error with its causes, as tokio-postgres's own text is only "db error".
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(db), _) => [Some(db.message()), db.detail(), db.hint()].iter().flatten().join(". "),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

/// Whether the same work may succeed later, on a new connection.
fn is_transient(code: &SqlState) -> bool {
    const CODES: [SqlState; 15] = [
        // The server has become a standby.
        SqlState::READ_ONLY_SQL_TRANSACTION,
        SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
        SqlState::TRANSACTION_ROLLBACK,
        SqlState::T_R_SERIALIZATION_FAILURE,
        SqlState::T_R_STATEMENT_COMPLETION_UNKNOWN,
        SqlState::T_R_DEADLOCK_DETECTED,
        SqlState::OUT_OF_MEMORY,
        SqlState::TOO_MANY_CONNECTIONS,
        SqlState::OBJECT_IN_USE,
        SqlState::LOCK_NOT_AVAILABLE,
        SqlState::QUERY_CANCELED,
        SqlState::ADMIN_SHUTDOWN,
        SqlState::CRASH_SHUTDOWN,
        SqlState::CANNOT_CONNECT_NOW,
        SqlState::IDLE_SESSION_TIMEOUT,
    ];
    // Class 08 is the connection's. The driver has no name for `transaction_timeout`'s code.
    CODES.contains(code) || code.code().starts_with("08") || code.code() == "25P04"
}

impl Postgres {
    pub(super) fn wait<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        self.runtime.block_on(work).map_err(|error| {
            let (place, cause) = (&self.place, describe(&error));
            match error.code() {
                Some(&SqlState::DISK_FULL) => {
                    Error::new(ErrorKind::DiskFull, format!("the disk of {place} is full: {cause}"))
                }
                Some(&SqlState::UNIQUE_VIOLATION) => Error::duplicate_key(place, cause),
                None => Error::unavailable(format!("lost the connection to {place}: {cause}")),
                Some(code) if is_transient(code) => Error::unavailable(format!("{place}: {cause}")),
                Some(_) => Error::new(ErrorKind::Database, format!("{place}: {cause}")),
            }
        })
    }
}
