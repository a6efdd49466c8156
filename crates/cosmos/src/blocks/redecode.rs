//! Decoding again the transactions and messages that have a `_raw`.

use std::sync::Arc;

use rowcast_engine::{Checkpoint, Feed, Redecoded, Redecoder, Source};

use super::cursor::{BLOCKS_STREAM, Stored};
use super::recorder::Recorder;
use crate::{Error, Options, Result, layouts};

/// A [`Source`] that applies new definitions to the blocks that a sink holds.
pub struct RedecodeBlocks {
    options: Options,
    /// What was done.
    pub done: Redecoded,
}

impl RedecodeBlocks {
    /// Of `options`, those that say how to decode count.
    pub fn new(options: Options) -> RedecodeBlocks {
        RedecodeBlocks { options, done: Redecoded::default() }
    }
}

impl Source for RedecodeBlocks {
    type Error = Error;

    fn stream(&self) -> &str {
        BLOCKS_STREAM
    }

    fn read(&mut self, _: Option<&Checkpoint>, feed: &mut Feed) -> Result<()> {
        let (stored, mut decoder) = (Stored::new(&feed.checkpoints()?)?, None);
        let mut recorder = Recorder::new(stored.tip.clone(), &stored, &self.options, &mut decoder)?;
        self.done = redecode(&mut recorder, feed)?;
        recorder.cursor.settings_hash = Some(layouts::settings_hash(&self.options)?);
        recorder.finish(feed)
    }
}

/// The cursor keeps its settings' hash until this is done, so after a kill it is done again.
pub(super) fn redecode(recorder: &mut Recorder, feed: &mut Feed) -> Result<Redecoded> {
    let decoder = Arc::clone(&recorder.decoder()?.shared);
    let mut redecoder = Redecoder::begin(feed, Arc::clone(&decoder), recorder.checkpoint()?)?;
    for (table, _) in decoder.schema().iter() {
        redecoder.incomplete_rows(feed, table)?;
    }
    Ok(redecoder.done())
}
