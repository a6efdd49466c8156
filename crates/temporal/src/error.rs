use std::fmt::Display;

use rowcast_engine::{RetryPolicy, Retryable, Stopped};

use crate::api::{CallError, ConnectionError};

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

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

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
pub enum Remedy {
    /// Correct the authorization that the codec server is sent.
    CodecAuthorization,
    /// Give the protobuf definitions that the run was indexed with.
    GiveEarlierDefinitions,
    /// Give the keys, definitions or codec server that the run was indexed with.
    GiveEarlierKeys,
    /// Name the namespace either in the URL or beside it.
    OneNamespace,
    /// Index the file under another namespace, to keep both histories.
    OtherNamespace,
    /// [Decode again](crate::Maintenance::redecode), to apply the setting of values.
    Redecode,
    /// Decode again through the same codec server, once it works.
    RedecodeWithCodecServer,
    /// Decode again with the missing keys.
    RedecodeWithKeys,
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

    pub(crate) fn settings(message: impl Display) -> Error {
        Error::new(ErrorKind::Settings, message)
    }

    pub(crate) fn newer(what: &str) -> Error {
        let message = format!("{what} was written by a newer rowcast, or is damaged");
        Error::new(ErrorKind::Conflict, message)
    }
}

impl From<Stopped> for Error {
    fn from(stopped: Stopped) -> Error {
        Error::new(ErrorKind::Stopped, stopped)
    }
}

impl From<ConnectionError> for Error {
    fn from(error: ConnectionError) -> Error {
        match error {
            ConnectionError::TwoNamespaces(..) => Error::settings(error).with(Remedy::OneNamespace),
            ConnectionError::Invalid(_) => Error::settings(error),
        }
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Error {
        match error {
            CallError::Cancelled => Stopped.into(),
            CallError::Unauthenticated(..) => Error::new(ErrorKind::Refused, error),
            _ => Error::new(ErrorKind::Unavailable, error),
        }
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
