//! What a sink stores of a change log, and decoding that again without the log.

use std::collections::BTreeSet;
use std::sync::Arc;

use rowcast_engine::{Checkpoint, Feed, Gap, Redecoded, Redecoder, Source};
use rowcast_table::{LayoutSignature, TableDecoder};
use serde::{Deserialize, Serialize};

use crate::ChangeLogError;
use crate::error::Result;
use crate::reader::{Position, short_hash};

pub(crate) const FORMAT: u32 = 1;
pub(crate) const STREAM_PREFIX: &str = "log/";

/// How a change log is decoded.
#[derive(Clone)]
pub struct LogDecoding {
    pub(crate) decoder: Arc<dyn TableDecoder>,
    pub(crate) id: String,
    pub(crate) signature: LayoutSignature,
}

impl LogDecoding {
    /// `identity` is any text that changes when `decoder` does. After such a change, what the earlier
    /// one left undecoded is decoded again, provided that `signature` has all that it had.
    pub fn new(decoder: Arc<dyn TableDecoder>, identity: &str, signature: LayoutSignature) -> Self {
        LogDecoding { decoder, id: short_hash(identity.as_bytes()), signature }
    }
}

/// Where a change log stands, as a sink stores it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogCursor {
    pub(crate) format: u32,
    /// The missing blocks that it was allowed to skip.
    pub gaps: Vec<Gap>,
    pub(crate) decoder: String,
    #[serde(rename = "meanings")]
    pub(crate) signature: LayoutSignature,
    pub(crate) stores: BTreeSet<String>,
    #[serde(flatten)]
    pub(crate) last_line: Position,
}

impl LogCursor {
    /// Reads the checkpoint of `stream`, if that is a change log's.
    ///
    /// # Errors
    /// If a newer rowcast wrote it.
    pub fn from_checkpoint(stream: &str, checkpoint: &Checkpoint) -> Result<Option<LogCursor>> {
        if !stream.starts_with(STREAM_PREFIX) {
            return Ok(None);
        }
        match serde_json::from_slice(&checkpoint.cursor) {
            Ok(cursor @ LogCursor { format: FORMAT, .. }) => Ok(Some(cursor)),
            _ => Err(ChangeLogError::Newer),
        }
    }

    /// Whether it has written to `store`, or has had a layout for it.
    pub fn has_store(&self, store: &str) -> bool {
        self.stores.contains(store) || self.signature.has_store(store)
    }

    /// Applies `decoding` to what the stream, which stands at `height`, has left undecoded.
    pub(crate) fn redecode(
        &self,
        height: Option<u64>,
        LogDecoding { decoder, signature, .. }: &LogDecoding,
        feed: &mut Feed,
    ) -> Result<Redecoded> {
        let in_use = self.signature.in_use(|store| self.stores.contains(store));
        if let Some(conflict) = in_use.conflict_with(signature) {
            return Err(ChangeLogError::Changed(conflict));
        }
        Redecoder::check_changed_guesses(feed, decoder, &in_use, signature)?;
        // It names no decoder, so that the work begins again after a kill.
        let unfinished =
            LogCursor { decoder: String::new(), signature: signature.clone(), ..self.clone() };
        feed.backdate(true);
        let mut redecoder = Redecoder::begin(feed, Arc::clone(decoder), unfinished.at(height))?;
        for (table, _) in decoder.schema().iter() {
            redecoder.incomplete_rows(feed, table)?;
        }
        for store in &self.stores {
            redecoder.raw_entries(feed, store)?;
        }
        Ok(redecoder.done())
    }

    pub(crate) fn at(&self, height: Option<u64>) -> Checkpoint {
        Checkpoint::new(height, serde_json::to_vec(self).unwrap_or_default())
    }
}

/// A [`Source`] that decodes again what a change log's tables hold undecoded, without the log.
pub struct Redecode {
    stream: String,
    decoding: LogDecoding,
    /// What the read did.
    pub done: Redecoded,
}

impl Redecode {
    /// Applies `decoding` to the tables of `stream`.
    pub fn new(stream: String, decoding: LogDecoding) -> Redecode {
        Redecode { stream, decoding, done: Redecoded::default() }
    }
}

impl Source for Redecode {
    type Error = ChangeLogError;

    fn stream(&self) -> &str {
        &self.stream
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<()> {
        if let Some(checkpoint) = resume
            && let Some(cursor) = LogCursor::from_checkpoint(&self.stream, checkpoint)?
        {
            self.done = cursor.redecode(checkpoint.height, &self.decoding, feed)?;
        }
        Ok(())
    }
}
