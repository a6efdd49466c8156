//! What a source is.

use crate::{Checkpoint, Feed, Stopped};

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
