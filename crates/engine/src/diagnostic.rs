//! A message for the user, with typed remedies in place of advice.

use std::fmt;

/// A fact that the user should know, and what they could change about it.
///
/// A library states the fact in its own terms. Only a program knows what it calls each setting, so
/// it words the remedies `R`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic<R> {
    /// What is the case.
    pub message: String,
    /// Any one of them may do.
    pub remedies: Vec<R>,
}

impl<R> Diagnostic<R> {
    /// A message with no remedy.
    pub fn new(message: impl fmt::Display) -> Diagnostic<R> {
        Diagnostic { message: message.to_string(), remedies: Vec::new() }
    }

    /// Adds a remedy.
    #[must_use]
    pub fn with(mut self, remedy: R) -> Diagnostic<R> {
        self.remedies.push(remedy);
        self
    }

    /// The same, with remedies of a wider type.
    pub fn widen<T: From<R>>(self) -> Diagnostic<T> {
        let remedies = self.remedies.into_iter().map(T::from).collect();
        Diagnostic { message: self.message, remedies }
    }
}

impl<R> From<String> for Diagnostic<R> {
    fn from(message: String) -> Diagnostic<R> {
        Diagnostic { message, remedies: Vec::new() }
    }
}

impl<R> fmt::Display for Diagnostic<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
