use std::fmt::Display;

/// Why an export could not be written or published.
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
    /// The location or the credentials are wrong.
    Settings,
    /// The bucket or a disk failed. Trying again may help.
    Storage,
    /// A part has not been written yet.
    Incomplete,
    /// What is there belongs to another export, or to a newer rowcast.
    Conflict,
    /// Two parts have copies of one thing, and neither can be chosen.
    DifferingCopies,
    /// A file or a row is not what it should be.
    Damaged,
}

/// What a caller can change to get past an error or a warning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Sign with the role of the instance.
    InstanceCredentials,
    /// Give every part the same heights, as those of a running node change between parts.
    FixHeights,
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

    pub(crate) fn conflict(message: String) -> Error {
        Error::new(ErrorKind::Conflict, message)
    }

    pub(crate) fn damaged(message: String) -> Error {
        Error::new(ErrorKind::Damaged, message)
    }

    pub(crate) fn incomplete(message: String) -> Error {
        Error::new(ErrorKind::Incomplete, message)
    }

    /// Rewrites the message, and keeps the kind and the remedies.
    pub(crate) fn reword(self, write: impl FnOnce(&str) -> String) -> Error {
        Error { message: write(&self.message), ..self }
    }

    pub(crate) fn scratch(error: impl Display) -> Error {
        let folder = std::env::temp_dir();
        let message = format!("cannot use a scratch file in {}: {error}", folder.display());
        Error::new(ErrorKind::Storage, message)
    }

    pub(crate) fn unusable(location: &str, problem: impl Display) -> Error {
        // Hadoop once took keys in the URL, so such a URL is not printed.
        let authority = location.split_once("://").and_then(|(_, rest)| rest.split('/').next());
        let has_keys = authority.is_some_and(|authority| authority.contains([':', '@']));
        let location = if has_keys { "a URL with a port or credentials" } else { location };
        Error::new(ErrorKind::Settings, format!("cannot use {location}: {problem}"))
    }
}
