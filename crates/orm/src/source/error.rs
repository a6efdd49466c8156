use rowcast_engine::{RedecodeError, RetryPolicy, Retryable, Stopped};

use crate::{Error, StoreError};

/// Why an [`OrmSource`](crate::OrmSource) could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum OrmSourceError {
    #[error("it is not a table store, or its application has not opened it yet")]
    NotAStore,
    #[error(
        "the database holds another store called `{name}`; give this one a database of its own"
    )]
    OtherStore { name: String },
    #[error(
        "commit {needed} is needed, and the change log was trimmed through commit \
         {trimmed_through}"
    )]
    Gap { needed: u64, trimmed_through: u64 },
    #[error(
        "the database has a commit {commit} that the store does not, as after a restore from a \
         backup. After a power cut, start its application first"
    )]
    Diverged { commit: u64 },
    #[error("the stream's cursor is not a table store's, or a newer rowcast wrote it")]
    UnknownCursor,
    #[error("stopped before the whole state was loaded, so none of it was")]
    Interrupted,
    #[error(transparent)]
    Store(#[from] Error),
    #[error(transparent)]
    Redecode(#[from] RedecodeError),
    #[error(transparent)]
    Stopped(#[from] Stopped),
}

impl From<StoreError> for OrmSourceError {
    fn from(error: StoreError) -> OrmSourceError {
        OrmSourceError::Store(error.into())
    }
}

impl Retryable for OrmSourceError {
    fn retry_policy(&self) -> RetryPolicy {
        match self {
            OrmSourceError::Interrupted | OrmSourceError::Stopped(_) => RetryPolicy::Stop,
            _ => RetryPolicy::Never,
        }
    }
}
