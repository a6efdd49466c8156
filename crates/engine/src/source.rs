//! What a source is.

use crate::{Feed, RetryPolicy, Retryable};

/// Where keys and values come from.
pub trait Source: Send {
    /// How the source fails.
    type Error: std::error::Error + From<Stopped> + Send;

    /// The name of the stream that the source feeds. Each stream has one checkpoint and one writer.
    fn stream(&self) -> &str;

    /// Gives `feed` all that comes after `resume`, the stream's last committed checkpoint.
    ///
    /// # Errors
    /// If the source cannot be read, or does not continue from `resume`. Whole blocks that were
    /// fed before are still committed; an unfinished state is not.
    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), Self::Error>;

    /// Whether there may be more than the last read gave. A follower asks many times a second, so
    /// this must be cheap. Whatever the answer, it reads again every second.
    fn has_news(&mut self) -> bool {
        false
    }
}

/// A place in a stream, committed together with the rows up to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The height, for sources that number their blocks.
    pub height: Option<u64>,
    /// Whatever else the source needs in order to go on. Sinks do not look inside.
    pub cursor: Vec<u8>,
}

impl Checkpoint {
    /// A checkpoint with a cursor.
    pub fn new(height: Option<u64>, cursor: Vec<u8>) -> Checkpoint {
        Checkpoint { height, cursor }
    }

    /// A checkpoint that is just a height.
    pub fn at(height: u64) -> Checkpoint {
        Checkpoint::new(Some(height), Vec::new())
    }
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
