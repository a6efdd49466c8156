use std::borrow::Cow;
use std::fmt;

/// Why some bytes could not be decoded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct DecodeError(Cow<'static, str>);

impl DecodeError {
    /// An error with this reason.
    pub fn new(reason: impl Into<Cow<'static, str>>) -> DecodeError {
        DecodeError(reason.into())
    }

    /// Says where the error happened: in which field, or which message.
    #[must_use]
    pub fn within(self, place: impl fmt::Display) -> DecodeError {
        DecodeError::new(format!("{place}: {self}"))
    }
}

impl From<prost::DecodeError> for DecodeError {
    fn from(error: prost::DecodeError) -> DecodeError {
        DecodeError::new(error.to_string())
    }
}

impl From<std::str::Utf8Error> for DecodeError {
    fn from(error: std::str::Utf8Error) -> DecodeError {
        DecodeError::new(error.to_string())
    }
}
