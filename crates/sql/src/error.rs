use std::fmt::Display;

use rowcast_engine::{RetryPolicy, Retryable};

/// Why a database could not be used. The message names it, and never holds a password.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    remedies: Vec<Remedy>,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// The kinds of [`Error`] that a caller may treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The database's URL or options are wrong.
    Settings,
    /// The database cannot be opened or reached, the connection was lost, or the server gave the
    /// work up, as in a failover or a deadlock. Trying later, on a new connection, may help.
    Unavailable,
    /// Another process has locked the database. Trying later may help.
    Busy,
    /// Another process has claimed the stream.
    SecondWriter,
    /// There is no room for the data.
    DiskFull,
    /// The database holds nothing of rowcast's.
    NotIndexed,
    /// What the database holds does not fit: a newer format, or another table of the same name.
    Conflict,
    /// The query is wrong, would write, or cannot be answered exactly.
    Query,
    /// The query ran past the reader's [time limit](crate::Reader::time_limit).
    TimedOut,
    /// History does not cover the height, or the table.
    NotRecorded,
    /// The [`Output`](crate::Output) failed; the system's reason is given.
    Output(std::io::ErrorKind),
    /// Anything else that the database reported.
    Database,
}

/// What a caller can change to get past an error or a warning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Index something into the database before reading it.
    IndexFirst,
    /// Use another database.
    OtherDatabase,
    /// Index with history turned on.
    KeepHistory,
    /// Query the current rows, and not those of an earlier height.
    QueryPresent,
    /// Decode the stored entries again with the same layouts, which carries histories along.
    RedecodeFirst,
}

impl Error {
    /// The ways to get past it. Any one of them may do.
    pub fn remedies(&self) -> &[Remedy] {
        &self.remedies
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Error {
        Error { kind, message: message.to_string(), remedies: Vec::new() }
    }

    pub(crate) fn with(mut self, remedy: Remedy) -> Error {
        self.remedies.push(remedy);
        self
    }

    pub(crate) fn query(message: impl Display) -> Error {
        Error::new(ErrorKind::Query, message)
    }

    pub(crate) fn settings(message: impl Display) -> Error {
        Error::new(ErrorKind::Settings, message)
    }

    pub(crate) fn unavailable(message: impl Display) -> Error {
        Error::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn not_recorded(message: impl Display) -> Error {
        Error::new(ErrorKind::NotRecorded, message)
    }

    pub(crate) fn not_indexed(place: &str) -> Error {
        let message = format!("nothing has been indexed into {place}");
        Error::new(ErrorKind::NotIndexed, message)
            .with(Remedy::IndexFirst)
            .with(Remedy::OtherDatabase)
    }

    pub(crate) fn output(error: std::io::Error) -> Error {
        Error::new(ErrorKind::Output(error.kind()), format!("cannot write the result: {error}"))
    }

    pub(crate) fn second_writer(place: &str, stream: &str) -> Error {
        let message =
            format!("another rowcast is indexing `{stream}` into {place}; wait for it, or stop it");
        Error::new(ErrorKind::SecondWriter, message)
    }

    pub(crate) fn duplicate_key(place: &str, detail: impl Display) -> Error {
        let message =
            format!("two rows clash in {place}; a layout may map two keys to one row: {detail}");
        Error::new(ErrorKind::Conflict, message)
    }

    pub(crate) fn not_a_query() -> Error {
        Error::query("give one query that only reads: SELECT, WITH, VALUES or EXPLAIN")
    }
}

impl Retryable for Error {
    fn retry_policy(&self) -> RetryPolicy {
        match self.kind {
            ErrorKind::Unavailable => RetryPolicy::Later,
            ErrorKind::Busy | ErrorKind::SecondWriter => RetryPolicy::LaterIfStarted,
            _ => RetryPolicy::Never,
        }
    }
}
