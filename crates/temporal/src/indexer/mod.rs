//! What every source does with the copies that it finds: `offer` compares them with what the sink
//! holds, and `write` feeds the winners. Streams share the tables, so each such step is one
//! [`Feed::turn`].

mod offer;
mod redecode;
mod repair;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rowcast_engine::{Block, Checkpoint, Diagnostic, Feed};
use rowcast_table::TableDecoder;

pub(crate) use offer::Candidate;

use crate::decode::Decoder;
use crate::policy::Policy;
use crate::remote::Retries;
use crate::{Options, Remedy, Result, Summary};

const TURN: &str = "temporal";

#[derive(Default)]
pub(crate) struct Indexer {
    decoder: Arc<Decoder>,
    /// Its values and retention period are taken out once they are stored.
    options: Options,
    /// As of the last step; another process may change it between steps.
    pub(crate) policy: Policy,
    has_changed_values: bool,
    /// What is committed with each block.
    pub(crate) checkpoint: Checkpoint,
    pub(crate) summary: Summary,
    /// The key ids that sources have shown, by their hashes. One that is a key is `None`.
    key_ids: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    retries: Retries,
}

impl Indexer {
    pub(crate) fn new(options: Options) -> Indexer {
        Indexer { decoder: Arc::new(Decoder::new(&options)), options, ..Indexer::default() }
    }

    /// Opens payloads with the keys of `options` from now on.
    pub(crate) fn rekey(&mut self, options: &Options) {
        self.decoder = Arc::new(Decoder::new(options));
    }

    pub(crate) fn has_keys(&self) -> bool {
        self.options.codec_endpoint.is_some() || self.decoder.has_keys()
    }

    pub(crate) fn take_summary(&mut self) -> Summary {
        let unreadable_payloads = self.decoder.unreadable_payloads.swap(0, Ordering::Relaxed);
        Summary { unreadable_payloads, ..std::mem::take(&mut self.summary) }
    }

    /// Runs `work` in a turn of its own, under the current policy.
    pub(crate) fn step<T>(
        &mut self,
        feed: &mut Feed,
        work: impl FnOnce(&mut Indexer, &mut Feed) -> Result<T>,
    ) -> Result<T> {
        feed.turn(TURN, |feed| {
            self.policy = Policy::read(feed)?;
            let given = self.policy.with(self.options.values.as_ref(), self.options.retention);
            self.has_changed_values |= self.options.values.is_some();
            if given != self.policy {
                self.commit(feed, given.to_block())?;
                // The options may be dropped only once the sink has them.
                feed.flush()?;
                self.policy = given;
            }
            (self.options.values, self.options.retention) = (None, None);
            work(self, feed)
        })
    }

    /// Reads the policy, and stores the options' changes to it.
    pub(crate) fn refresh_policy(&mut self, feed: &mut Feed) -> Result<()> {
        self.step(feed, |_, _| Ok(()))
    }

    /// Feeds `block`, unless it is empty.
    pub(crate) fn commit(&self, feed: &mut Feed, block: Block) -> Result<()> {
        if block.is_empty() { Ok(()) } else { self.commit_checkpoint(feed, block) }
    }

    /// Feeds `block` even if it is empty, for the sake of the checkpoint.
    pub(crate) fn commit_checkpoint(&self, feed: &mut Feed, block: Block) -> Result<()> {
        let decoder: Arc<dyn TableDecoder> = Arc::<Decoder>::clone(&self.decoder);
        Ok(feed.block(&decoder, block, self.checkpoint.clone())?)
    }

    pub(crate) fn problem(&mut self, problem: impl Into<Diagnostic<Remedy>>) {
        self.summary.problems.push(problem.into());
    }

    pub(crate) fn warn(&mut self, warning: impl Into<Diagnostic<Remedy>>) {
        let warning = warning.into();
        if !self.summary.warnings.contains(&warning) {
            self.summary.warnings.push(warning);
        }
    }
}
