//! How a run ends early.

use rowcast_table::SchemaError;

use crate::{RetryPolicy, Retryable};

/// Why a run ended early. Whatever was not committed is rolled back.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error<SourceError, SinkError> {
    /// The source failed.
    #[error(transparent)]
    Source(SourceError),
    /// The sink failed.
    #[error(transparent)]
    Sink(SinkError),
    /// An added index does not fit its table, history is asked of no table, or a name is taken.
    #[error(transparent)]
    Schema(SchemaError),
    /// A decoder broke its contract. The text names the entry and the rule.
    #[error("{0}")]
    Decoder(String),
    /// In a [strict](crate::Engine::strict) run, an entry failed to decode.
    #[error("{0}")]
    Undecodable(String),
    /// The source reported success without finishing a state that it had begun.
    #[error("the source ended in the middle of a state")]
    UnfinishedState,
    /// The source reads rows back or takes turns, and the sink offers no [`ReadBack`](crate::ReadBack).
    #[error("the source must read committed rows back, and this sink only writes")]
    WriteOnlySink,
}

/// The run is over, for a reason that [`Engine::run`](crate::Engine::run) will report. A source
/// only has to return it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the run has stopped")]
pub struct Stopped;

impl Retryable for Stopped {
    fn retry_policy(&self) -> RetryPolicy {
        RetryPolicy::Stop
    }
}

/// A failure of the decoding stage, which knows neither source nor sink.
#[derive(Debug)]
pub(crate) enum Fault {
    Schema(SchemaError),
    Decoder(String),
    Undecodable(String),
}

impl<S, K> From<Fault> for Error<S, K> {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Schema(error) => Error::Schema(error),
            Fault::Decoder(message) => Error::Decoder(message),
            Fault::Undecodable(message) => Error::Undecodable(message),
        }
    }
}

/// Why decoding again ended early.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RedecodeError {
    /// An entry would overwrite another's row, in this table.
    #[error("two entries would be one row of {0}; its layout must give each key a row of its own")]
    Clash(String),
    /// A table cannot be named.
    #[error(transparent)]
    Schema(#[from] SchemaError),
    /// The run is over.
    #[error(transparent)]
    Stopped(#[from] Stopped),
}
