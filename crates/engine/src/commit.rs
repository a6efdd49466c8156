//! The committing stage: decoded chunks in, in the order of the source; transactions out.
//!
//! It ends when the source has ended and all is committed, or at the first failure of the sink or
//! of a decoder. Returning hangs up on the source, which stops the other stages.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use rowcast_table::{Change, Key, TableId, TableUpdate};

use crate::backlog::Backlog;
use crate::decode::{Decoded, Decoding};
use crate::entries::Entries;
use crate::error::Fault;
use crate::feed::{Answer, Step};
use crate::{
    Batch, BlockUpdates, Checkpoint, Error, Event, LoadEnd, ReadBack, Report, Revision, Sink,
    StreamState, Tally, raw, report,
};

/// Blocks share a transaction until they hold this much, ...
const BATCH_BYTES: usize = 32 << 20;
/// ... or the first has waited this long, ...
const BATCH_AGE: Duration = Duration::from_secs(1);
/// ... or the source has had nothing for this long, as at the tip of a chain.
const IDLE: Duration = Duration::from_millis(5);

pub(crate) struct Committer<'a, K> {
    pub(crate) sink: &'a mut K,
    pub(crate) stream: &'a str,
    pub(crate) steps: Receiver<Step>,
    pub(crate) answers: Sender<Answer>,
    pub(crate) backlog: Arc<Backlog>,
    pub(crate) watch: &'a mut dyn FnMut(Event<'_>),
    /// The entries of the stream's state, as last counted.
    pub(crate) stores: Tally,
    pub(crate) report: Report,
}

/// Blocks that wait for their transaction.
#[derive(Default)]
struct Pending {
    blocks: Vec<BlockUpdates>,
    revisions: Vec<Revision>,
    /// Each with the position of its block.
    no_longer_raw: Vec<(usize, Entries)>,
    /// The stores that the blocks add raw rows to.
    raw_stores: BTreeSet<String>,
    checkpoint: Checkpoint,
    is_counted: bool,
    bytes: usize,
}

impl<K> Drop for Committer<'_, K> {
    fn drop(&mut self) {
        self.backlog.close();
    }
}

impl<K: Sink> Committer<'_, K> {
    pub(crate) fn run<S>(mut self) -> Result<Report, Error<S, K::Error>> {
        let mut next = self.steps.recv().ok();
        while let Some(step) = next.take() {
            match step {
                Step::BeginBlock(decoding) => next = self.commit_batch(&decoding)?,
                Step::BeginState(decoding, entries) => self.load(&decoding, entries)?,
                Step::Select(select) => {
                    let rows = self.read_back()?.select(&select).map_err(Error::Sink)?;
                    self.answer(Answer { rows, ..Answer::default() });
                }
                Step::Checkpoints => {
                    let stored = self.sink.read_back().map(ReadBack::checkpoints).transpose();
                    let checkpoints = stored.map_err(Error::Sink)?.unwrap_or_default();
                    self.answer(Answer { checkpoints, ..Answer::default() });
                }
                Step::Tip(height) => (self.watch)(Event::Tip(height)),
                Step::Flush | Step::Barrier => self.answer(Answer::default()),
                Step::BeginTurn(name) => {
                    self.read_back()?.begin_turn(&name).map_err(Error::Sink)?
                }
                Step::EndTurn(name) => self.read_back()?.end_turn(&name).map_err(Error::Sink)?,
                Step::Failed(fault) => return Err(fault.into()),
                _ => return Err(Error::UnfinishedState),
            }
            next = next.or_else(|| self.steps.recv().ok());
        }
        Ok(std::mem::take(&mut self.report))
    }

    fn read_back<S>(&mut self) -> Result<&mut dyn ReadBack<Error = K::Error>, Error<S, K::Error>> {
        self.sink.read_back().ok_or(Error::WriteOnlySink)
    }

    fn answer(&self, answer: Answer) {
        // This fails only if the source has ended.
        let _ = self.answers.send(answer);
    }

    /// Commits the block that has begun, with those that can join it. Returns the step after them,
    /// if that has arrived.
    fn commit_batch<S>(
        &mut self,
        decoding: &Arc<Decoding>,
    ) -> Result<Option<Step>, Error<S, K::Error>> {
        let mut batch = Pending::default();
        self.gather_block(&mut batch)?;
        let mut max_bytes = BATCH_BYTES;
        if self.report.checkpoint.is_none() {
            self.note_unused_indexes(decoding);
            // The sink is idle until the first batch, so that one is small.
            max_bytes /= 8;
        }
        let began = Instant::now();
        let next = loop {
            let has_room = |batch: &Pending| batch.bytes < max_bytes && began.elapsed() < BATCH_AGE;
            match self.steps.recv_timeout(IDLE) {
                // A barrier asks only that all before it is decoded, so the batch stays open.
                Ok(Step::Barrier) => self.answer(Answer::default()),
                Ok(Step::BeginBlock(next)) if Arc::ptr_eq(&next, decoding) && has_room(&batch) => {
                    self.gather_block(&mut batch)?;
                }
                other => break other.ok(),
            }
        };
        // One block may be larger than a batch. The decoders then run that much less far ahead.
        let excess = batch.bytes.saturating_sub(BATCH_BYTES);
        self.backlog.add(excess);
        self.commit(decoding, batch).map_err(Error::Sink)?;
        self.backlog.remove(excess);
        Ok(next)
    }

    fn gather_block<S>(&mut self, batch: &mut Pending) -> Result<(), Error<S, K::Error>> {
        let mut updates = Vec::new();
        let (mut entered, mut superseded) = (Tally::new(), Tally::new());
        let (checkpoint, is_counted) = loop {
            let decoded = match self.steps.recv() {
                Ok(Step::Chunk(chunk)) => wait_for(&chunk, &self.backlog)?,
                Ok(Step::EndBlock { checkpoint, is_counted }) => break (checkpoint, is_counted),
                _ => return Err(Error::UnfinishedState),
            };
            report::add_failures(&mut self.report.failures, decoded.failures);
            (self.watch)(Event::Decoded(report::add(&mut self.report.stores, decoded.tally)));
            if updates.is_empty() {
                updates = decoded.updates;
            } else {
                updates.extend(decoded.updates);
            }
            batch.no_longer_raw.push((batch.blocks.len(), decoded.no_longer_raw));
            batch.bytes += decoded.weight;
            batch.revisions.extend(decoded.revisions);
            report::add(&mut entered, decoded.entered);
            report::add(&mut superseded, decoded.superseded);
        };
        for (store, counts) in &entered {
            if counts.raw > 0 {
                batch.raw_stores.insert(store.clone());
            }
            // Even uncounted, a store must be known, as a later state replaces its raw entries.
            if !self.stores.contains_key(store) {
                self.stores.insert(store.clone(), Default::default());
                batch.is_counted = true;
            }
        }
        if is_counted {
            batch.is_counted = true;
            report::add(&mut self.stores, entered);
            for (store, counts) in superseded {
                *self.stores.entry(store).or_default() -= counts;
            }
        }
        batch.blocks.push(BlockUpdates { height: checkpoint.height, updates });
        batch.checkpoint = checkpoint;
        Ok(())
    }

    /// Deletes from the raw table each key that now decodes, in the stores that may have raw rows.
    fn add_raw_deletions(&mut self, table: TableId, batch: &mut Pending) -> Result<(), K::Error> {
        let written = batch.no_longer_raw.iter().flat_map(|(_, keys)| keys.stores());
        let mut unknown: BTreeSet<String> = written.cloned().collect();
        unknown.retain(|store| !batch.raw_stores.contains(store));
        batch.raw_stores.extend(match self.sink.read_back() {
            Some(sink) if !unknown.is_empty() => sink.raw_stores(unknown)?,
            _ => unknown,
        });
        for (block, keys) in std::mem::take(&mut batch.no_longer_raw) {
            for entry in keys.iter().filter(|entry| batch.raw_stores.contains(entry.store)) {
                let change = Change::Delete(Key(raw::key(entry.store, entry.key)));
                batch.blocks[block].updates.push(TableUpdate { table, change });
            }
        }
        Ok(())
    }

    fn commit(&mut self, decoding: &Decoding, mut pending: Pending) -> Result<(), K::Error> {
        let rows = pending.blocks.iter().map(|block| block.updates.len()).sum();
        pending.raw_stores.extend(decoding.guessed_stores.iter().cloned());
        self.add_raw_deletions(decoding.raw_table, &mut pending)?;
        let batch = Batch {
            schema: &decoding.schema,
            blocks: pending.blocks,
            checkpoint: &pending.checkpoint,
            stores: pending.is_counted.then_some(&self.stores),
            revisions: pending.revisions,
            is_backdated: decoding.is_backdated,
        };
        self.sink.commit(self.stream, batch)?;
        self.committed(pending.checkpoint, rows);
        Ok(())
    }

    fn load<S>(
        &mut self,
        decoding: &Decoding,
        entries: Option<u64>,
    ) -> Result<(), Error<S, K::Error>> {
        self.note_unused_indexes(decoding);
        let mut loader = self.sink.load(self.stream, &decoding.schema).map_err(Error::Sink)?;
        (self.watch)(Event::LoadBegan(entries));
        let (mut tally, mut written) = (Tally::new(), 0);
        let (checkpoint, stores, past) = loop {
            let decoded = match self.steps.recv() {
                Ok(Step::Chunk(chunk)) => wait_for(&chunk, &self.backlog)?,
                Ok(Step::EndState(checkpoint, stores, past)) => break (checkpoint, stores, past),
                _ => return Err(Error::UnfinishedState),
            };
            report::add_failures(&mut self.report.failures, decoded.failures);
            written += decoded.updates.len();
            let rows = decoded.updates.into_iter().filter_map(|update| match update.change {
                Change::Replace(row) => Some((update.table, row)),
                _ => None,
            });
            loader.write(rows.collect()).map_err(Error::Sink)?;
            (self.watch)(Event::Decoded(report::add(&mut tally, decoded.tally)));
        };
        for store in stores {
            tally.entry(store).or_default();
        }
        let earlier = std::mem::replace(&mut self.stores, tally.clone());
        let raw_stores = earlier.into_keys().chain(tally.keys().cloned()).collect();

        (self.watch)(Event::LoadEnding);
        let state = StreamState::new(checkpoint, tally);
        let end = LoadEnd { state, raw_stores, past, is_backdated: decoding.is_backdated };
        loader.commit(&end).map_err(Error::Sink)?;
        report::add(&mut self.report.stores, end.state.stores);
        self.committed(end.state.checkpoint, written);
        Ok(())
    }

    fn note_unused_indexes(&mut self, decoding: &Decoding) {
        for table in &decoding.missing_tables {
            (self.watch)(Event::UnusedIndex(table));
        }
    }

    fn committed(&mut self, checkpoint: Checkpoint, rows: usize) {
        (self.watch)(Event::Wrote(rows as u64));
        (self.watch)(Event::Committed(self.report.checkpoint.insert(checkpoint)));
    }
}

fn wait_for(chunk: &Receiver<Result<Decoded, Fault>>, backlog: &Backlog) -> Result<Decoded, Fault> {
    let decoded = chunk.recv().map_err(|_| Fault::Decoder("the decoder panicked".into()))??;
    backlog.remove(decoded.weight);
    Ok(decoded)
}
