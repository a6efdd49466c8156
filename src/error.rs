//! The one error type, and how each crate's errors become it.

use std::fmt::Display;

use rowcast_change_log::ChangeLogError;
use rowcast_engine::{RetryPolicy, Retryable, Stopped};
use rowcast_orm::OrmSourceError;
use rowcast_table::document;

/// A warning or a problem, with its remedies.
pub type Diagnostic = rowcast_engine::Diagnostic<Remedy>;

/// Why something could not be done. The message never holds a password, a key or a payload's value.
#[derive(Debug, thiserror::Error)]
#[error("{diagnostic}")]
pub struct Error {
    kind: ErrorKind,
    policy: RetryPolicy,
    pub(crate) diagnostic: Diagnostic,
}

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, or a file that one names.
    Settings,
    /// A source, which cannot be read or does not continue what the database holds.
    Source,
    /// Blocks, which are missing between the database and the source.
    Gap,
    /// The database.
    Database,
    /// A payload or a keyring.
    Payload,
    /// The place of an export, or what is there.
    Export,
    /// Any other file or stream.
    Io,
}

/// What a caller can change to get past an error or a warning.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the undocumented variants hold another crate's remedy")]
pub enum Remedy {
    Chain(rowcast_cosmos::Remedy),
    Database(rowcast_sql::Remedy),
    Histories(rowcast_temporal::Remedy),
    #[cfg(feature = "lake")]
    Lake(rowcast_lake::Remedy),
    /// Set `allow_gaps`.
    AllowGaps,
    /// Set `allow_partial`.
    AllowPartial,
    /// Use a build with the feature `lake`.
    BuildWithLake,
    /// Name one `keyring` for all namespaces.
    ChooseKeyring,
    /// Name other tables in `history`.
    ChooseHistoryTables,
    /// Look at which stores have raw entries.
    CountRawEntries,
    /// [Forget](crate::forget) the runs that need not be read again.
    ForgetRuns,
    /// Set `keyring` or `codec_endpoint`.
    GiveKeys,
    /// Set `to`.
    GiveDestination,
    /// Index the source, which decodes it with the present keys.
    IndexWithKeys,
    /// Index histories first.
    IndexHistories,
    /// Use the id or fingerprint of a key that the keyring has.
    ListKeys,
    /// Name the definition in `proto`.
    LoadDefinitions,
    /// Name a server for the audit.
    NameServer,
    /// Index a node's home or a snapshot.
    ReadState,
    /// Index with `transactions`, or from an RPC.
    ReadTransactions,
    /// Set `resync`.
    Resync,
    /// Set `skip_unreadable`.
    SkipUnreadable,
    /// Set `from` in place of `height`.
    StartFrom,
    /// Turn `strict` off.
    Tolerate,
}

impl Error {
    /// An error that is not retried.
    pub fn new(kind: ErrorKind, message: impl Display) -> Error {
        Error { kind, policy: RetryPolicy::Never, diagnostic: Diagnostic::new(message) }
    }

    /// An error of [`ErrorKind::Settings`].
    pub fn settings(message: impl Display) -> Error {
        Error::new(ErrorKind::Settings, message)
    }

    /// Sets whether to retry it.
    #[must_use]
    pub fn retry(self, policy: RetryPolicy) -> Error {
        Error { policy, ..self }
    }

    /// Adds a remedy.
    #[must_use]
    pub fn with(self, remedy: Remedy) -> Error {
        Error { diagnostic: self.diagnostic.with(remedy), ..self }
    }

    /// For `map_err`: puts `context`, such as a file's name, before the message.
    pub fn within<E: Into<Error>>(context: impl Display) -> impl FnOnce(E) -> Error {
        move |error| {
            let mut error = error.into();
            error.diagnostic.message = format!("{context}: {error}");
            error
        }
    }

    /// What it is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The ways to get past it. Any one of them may do.
    pub fn remedies(&self) -> &[Remedy] {
        &self.diagnostic.remedies
    }

    /// The message with its remedies.
    pub fn diagnostic(&self) -> &Diagnostic {
        &self.diagnostic
    }

    fn with_all<R: Clone + Into<Remedy>>(self, remedies: &[R]) -> Error {
        remedies.iter().cloned().map(R::into).fold(self, Error::with)
    }
}

impl Retryable for Error {
    fn retry_policy(&self) -> RetryPolicy {
        self.policy
    }
}

macro_rules! conversions {
    ($($from:ty => $to:ident, |$value:ident| $body:expr;)*) => {$(
        impl From<$from> for $to {
            fn from($value: $from) -> $to {
                $body
            }
        }
    )*};
}

conversions! {
    rowcast_cosmos::Remedy => Remedy, |remedy| Remedy::Chain(remedy);
    rowcast_sql::Remedy => Remedy, |remedy| Remedy::Database(remedy);
    rowcast_temporal::Remedy => Remedy, |remedy| Remedy::Histories(remedy);
    std::io::Error => Error, |error| Error::new(ErrorKind::Io, error);
    serde_json::Error => Error, |error| Error::new(ErrorKind::Io, error);
    rowcast_orm::SchemaError => Error, |error| Error::settings(error);
    rowcast_table::SchemaError => Error, |error| Error::settings(error);
    rowcast_temporal::ConnectionError => Error, |error| rowcast_temporal::Error::from(error).into();
    rowcast_serve::Error => Error, |error| Error::settings(error);
    document::Remedy => Remedy, |_remedy| Remedy::LoadDefinitions;
    document::DocumentError => Error, |error| Error::settings(&error).with_all(error.remedy.as_slice());
    Stopped => Error, |error| Error::new(ErrorKind::Source, error).retry(error.retry_policy());
}

#[cfg(feature = "lake")]
conversions! {
    rowcast_lake::Remedy => Remedy, |remedy| Remedy::Lake(remedy);
    rowcast_lake::Error => Error, |error| Error::new(ErrorKind::Export, &error).with_all(error.remedies());
}

impl From<rowcast_payload::Error> for Error {
    fn from(error: rowcast_payload::Error) -> Error {
        let remedy =
            (error.kind() == rowcast_payload::ErrorKind::NoSuchKey).then_some(Remedy::ListKeys);
        Error::new(ErrorKind::Payload, error).with_all(remedy.as_slice())
    }
}

impl From<rowcast_sql::Error> for Error {
    fn from(error: rowcast_sql::Error) -> Error {
        let policy = error.retry_policy();
        Error::new(ErrorKind::Database, &error).retry(policy).with_all(error.remedies())
    }
}

impl From<rowcast_cosmos::Error> for Error {
    fn from(error: rowcast_cosmos::Error) -> Error {
        let kind = match error.kind() {
            rowcast_cosmos::ErrorKind::Gap => ErrorKind::Gap,
            rowcast_cosmos::ErrorKind::Settings => ErrorKind::Settings,
            _ => ErrorKind::Source,
        };
        Error::new(kind, &error).retry(error.retry_policy()).with_all(error.remedies())
    }
}

impl From<rowcast_temporal::Error> for Error {
    fn from(error: rowcast_temporal::Error) -> Error {
        let kind = match error.kind() {
            rowcast_temporal::ErrorKind::Settings => ErrorKind::Settings,
            _ => ErrorKind::Source,
        };
        Error::new(kind, &error).retry(error.retry_policy()).with_all(error.remedies())
    }
}

impl From<ChangeLogError> for Error {
    fn from(error: ChangeLogError) -> Error {
        let gap = |remedy| Error::new(ErrorKind::Gap, &error).with(remedy);
        match error {
            ChangeLogError::MissingStart { .. } => gap(Remedy::AllowPartial),
            ChangeLogError::MissingBlocks { .. } => gap(Remedy::AllowGaps),
            _ => Error::new(ErrorKind::Source, &error).retry(error.retry_policy()),
        }
    }
}

impl From<OrmSourceError> for Error {
    fn from(error: OrmSourceError) -> Error {
        let resync = |kind| Error::new(kind, &error).with(Remedy::Resync);
        match error {
            OrmSourceError::Gap { .. } => resync(ErrorKind::Gap),
            OrmSourceError::Diverged { .. } => resync(ErrorKind::Source),
            _ => Error::new(ErrorKind::Source, &error).retry(error.retry_policy()),
        }
    }
}
