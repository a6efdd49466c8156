use std::fmt::Display;

use rowcast_engine::{RetryPolicy, Retryable, Stopped};

/// Why histories could not be indexed. The message never holds a credential or a payload's value.
///
/// One bad file, run or payload is not an error: see [`Summary::problems`](crate::Summary).
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    remedies: Vec<Remedy>,
}

/// The kinds of [`Error`] that a caller may treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An address, a certificate or another setting is wrong.
    Settings,
    /// The server or the codec server cannot be reached, or stays too busy. Trying later may help.
    Unavailable,
    /// It refuses the credentials, the namespace or the query.
    Refused,
    /// The sink holds something that a newer rowcast wrote.
    Conflict,
    /// The engine stopped, for a reason that it reports itself, or the caller asked for a stop.
    Stopped,
}

/// What a caller can change to get past an error or a warning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {}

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

    pub(crate) fn settings(message: impl Display) -> Error {
        Error::new(ErrorKind::Settings, message)
    }

    pub(crate) fn newer(what: &str) -> Error {
        Error::new(
            ErrorKind::Conflict,
            format!("{what} was written by a newer rowcast, or is damaged"),
        )
    }
}

impl From<Stopped> for Error {
    fn from(stopped: Stopped) -> Error {
        Error::new(ErrorKind::Stopped, stopped)
    }
}

impl Retryable for Error {
    fn retry_policy(&self) -> RetryPolicy {
        match self.kind {
            ErrorKind::Unavailable => RetryPolicy::Later,
            ErrorKind::Stopped => RetryPolicy::Stop,
            _ => RetryPolicy::Never,
        }
    }
}
