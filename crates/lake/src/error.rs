use std::fmt::Display;

/// Why an export could not be written or published.
#[derive(Debug, thiserror::Error)]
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
    /// The location or the credentials are wrong.
    Settings,
    /// The bucket or a disk failed. Trying again may help.
    Storage,
    /// A part has not been written yet.
    Incomplete,
    /// What is there belongs to another export, or to a newer rowcast.
    Conflict,
    /// A file or a row is not what it should be.
    Damaged,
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

    pub(crate) fn scratch(error: impl Display) -> Error {
        let folder = std::env::temp_dir();
        let message = format!("cannot use a scratch file in {}: {error}", folder.display());
        Error::new(ErrorKind::Storage, message)
    }
}
