use std::fmt::Display;
use std::io;
use std::path::Path;

use rowcast_engine::{RedecodeError, RetryPolicy, Retryable, Stopped};
use rowcast_table::SchemaError;
use rowcast_table::document::DocumentError;

use crate::{Aliases, Remedy};

/// An [`Error`] of the named [`ErrorKind`], with a formatted message.
macro_rules! failure {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Why a node's state could not be read. The message names the file and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    remedies: Vec<Remedy>,
    is_of_backend: bool,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// The kinds of [`Error`] that a caller may treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file could not be read.
    Io,
    /// The path is not a node's data.
    Unrecognised,
    /// The data is in a format that is not supported.
    Unsupported,
    /// The data is incomplete, or fails a checksum or a hash.
    Damaged,
    /// The height asked for is not there.
    HeightUnavailable,
    /// The state is not the one that the trusted hash commits to.
    HashMismatch,
    /// Blocks are missing between what the sink holds and what the source has.
    Gap,
    /// A running node pruned a height while it was being read. Trying again may help.
    PrunedDuringRead,
    /// A node's RPC does not answer, or not as it should. That may pass.
    Unavailable,
    /// A module has changed to a version that no layout describes.
    UnknownVersion,
    /// The state does not continue what the sink already holds.
    Conflict,
    /// An option, layout or protobuf definition is wrong or missing.
    Settings,
    /// The read was told to stop, or the engine stopped for a reason that it reports itself.
    Stopped,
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
        Error { kind, message: message.to_string(), remedies: Vec::new(), is_of_backend: false }
    }

    /// Whether a database's file format is to blame, and not what it holds.
    pub(crate) fn is_of_backend(&self) -> bool {
        self.is_of_backend
    }

    /// Names the originals of the copies that the message names.
    pub(crate) fn renamed(self, aliases: &Aliases) -> Error {
        Error { message: aliases.rename(&self.message), ..self }
    }

    pub(crate) fn with(mut self, remedy: Remedy) -> Error {
        self.remedies.push(remedy);
        self
    }

    /// Adds a sentence to the message.
    pub(crate) fn note(mut self, sentence: impl Display) -> Error {
        self.message = format!("{}. {sentence}", self.message);
        self
    }

    pub(crate) fn io(path: &Path, error: &io::Error) -> Error {
        failure!(Io, "cannot read {}: {error}", path.display())
    }

    pub(crate) fn damaged(place: impl Display, problem: impl Display) -> Error {
        failure!(Damaged, "{place} is damaged: {problem}")
    }

    pub(crate) fn settings(problem: impl Display) -> Error {
        Error::new(ErrorKind::Settings, problem)
    }
}

impl From<Stopped> for Error {
    fn from(stopped: Stopped) -> Error {
        Error::new(ErrorKind::Stopped, stopped)
    }
}

impl From<RedecodeError> for Error {
    fn from(error: RedecodeError) -> Error {
        match error {
            RedecodeError::Stopped(stopped) => stopped.into(),
            _ => Error::new(ErrorKind::Conflict, error),
        }
    }
}

impl From<SchemaError> for Error {
    fn from(error: SchemaError) -> Error {
        match error {
            SchemaError::DuplicateTable(_) => {
                failure!(Settings, "{error}; rename it in your layout")
            }
            _ => Error::settings(error),
        }
    }
}

impl From<DocumentError> for Error {
    fn from(error: DocumentError) -> Error {
        let remedies = Vec::from_iter(error.remedy.map(|_| Remedy::LoadDefinitions));
        Error { remedies, ..Error::settings(error) }
    }
}

impl From<rowcast_kv::Error> for Error {
    fn from(error: rowcast_kv::Error) -> Error {
        match &error {
            rowcast_kv::Error::Io { .. } => Error::new(ErrorKind::Io, error),
            rowcast_kv::Error::Unsupported { .. } => Error {
                is_of_backend: true,
                ..failure!(Unsupported, "{error}, which cannot be read")
            },
            rowcast_kv::Error::UnsupportedFeature { .. } => {
                Error { is_of_backend: true, ..Error::new(ErrorKind::Unsupported, error) }
            }
            _ => failure!(Damaged, "{error}; copy or download the data again"),
        }
    }
}

impl Retryable for Error {
    fn retry_policy(&self) -> RetryPolicy {
        match self.kind {
            ErrorKind::PrunedDuringRead => RetryPolicy::Immediately,
            ErrorKind::Unavailable => RetryPolicy::Later,
            ErrorKind::Stopped => RetryPolicy::Stop,
            _ => RetryPolicy::Never,
        }
    }
}
