use std::fmt;

/// Why a payload could not be made or read.
///
/// Errors of codecs and keyrings never hold a key, a secret key id or any of a payload's data. An
/// error of [`ErrorKind::Conversion`] may quote the value that did not fit its type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    argument: Option<usize>,
    message: String,
}

/// The kinds of [`Error`] that a caller may treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The bytes are not a payload, or a layer of it is corrupt or cut short.
    Malformed,
    /// The keyring has no key of the id that the payload names.
    UnknownKey,
    /// The key is not the one that encrypted the payload, or the payload was changed.
    Authentication,
    /// A limit of size, depth or count was passed.
    TooLarge,
    /// No converter or enabled feature handles the encoding or the type.
    Unsupported,
    /// The value does not fit the type.
    Conversion,
    /// There are fewer arguments than are required.
    MissingArgument,
    /// A keyring cannot be read or changed as asked, or the system gave no random bytes.
    Keyring,
    /// A keyring file has no key of the id or fingerprint that the caller gave.
    NoSuchKey,
}

impl Error {
    /// An error, for converters and layers of one's own.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Error {
        Error { kind, argument: None, message: message.to_string() }
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The position of the argument at fault, counted from 0. The message counts from 1.
    pub fn argument(&self) -> Option<usize> {
        self.argument
    }

    pub(crate) fn malformed(message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Malformed, message)
    }

    pub(crate) fn unsupported(message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn too_large(message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::TooLarge, message)
    }

    pub(crate) fn conversion(message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Conversion, message)
    }

    pub(crate) fn needs_feature(feature: &str) -> Error {
        Error::unsupported(format!("this needs the `{feature}` feature of rowcast-payload"))
    }

    pub(crate) fn within(self, place: impl fmt::Display) -> Error {
        Error { message: format!("{place}: {}", self.message), ..self }
    }

    pub(crate) fn at_argument(self, position: usize, name: Option<&str>) -> Error {
        let name = name.map_or(String::new(), |name| format!(" (`{}`)", name.escape_debug()));
        let error = self.within(format_args!("argument {}{name}", position + 1));
        Error { argument: Some(position), ..error }
    }
}
