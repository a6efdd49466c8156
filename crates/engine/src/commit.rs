//! The committing stage: decoded chunks in, in the order of the source; transactions out.
//!
//! It ends when the source has ended and all is committed, or at the first failure of the sink or
//! of a decoder. Returning hangs up on the source, which stops the other stages.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use rowcast_table::{Change, Key, Row, TableUpdate};

use crate::backlog::Backlog;
use crate::decode::{Decoded, Decoding};
use crate::entries::Entries;
use crate::error::Fault;
use crate::feed::Step;
use crate::{
    Batch, BlockUpdates, Checkpoint, Error, Event, LoadEnd, Report, Revision, Sink, StreamState,
    Tally, raw, report,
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
    pub(crate) answers: Sender<Vec<Row>>,
    pub(crate) backlog: Arc<Backlog>,
    pub(crate) watch: &'a mut dyn FnMut(Event<'_>),
    /// The entries of the stream's state, as last counted.
    pub(crate) stores: Tally,
    pub(crate) report: Report,
}

struct Pending {
    decoding: Arc<Decoding>,
    blocks: Vec<BlockUpdates>,
    revisions: Vec<Revision>,
    /// Each with the position of its block.
    no_longer_raw: Vec<(usize, Entries)>,
    /// The stores that the blocks add raw rows to.
    raw_stores: BTreeSet<String>,
    checkpoint: Checkpoint,
    is_counted: bool,
    bytes: usize,
    since: Instant,
}

impl<K> Drop for Committer<'_, K> {
    fn drop(&mut self) {
        self.backlog.close();
    }
}

impl<K: Sink> Committer<'_, K> {
    pub(crate) fn run<S>(mut self) -> Result<Report, Error<S, K::Error>> {
        let mut pending: Option<Pending> = None;
        loop {
            let step = match &pending {
                Some(_) => self.steps.recv_timeout(IDLE),
                None => self.steps.recv().map_err(RecvTimeoutError::from),
            };
            // A barrier asks only that all before it is decoded, so the pending batch stays open.
            if matches!(step, Ok(Step::Barrier)) {
                let _ = self.answers.send(Vec::new());
                continue;
            }
            // The sink is idle until the first batch, so that one is small.
            let most_bytes =
                if self.report.checkpoint.is_some() { BATCH_BYTES } else { BATCH_BYTES / 8 };
            let continues = matches!((&step, &pending), (Ok(Step::BeginBlock(next)), Some(batch))
                if Arc::ptr_eq(next, &batch.decoding) && batch.bytes < most_bytes && batch.since.elapsed() < BATCH_AGE);
            if let Some(batch) = pending.take_if(|_| !continues) {
                self.commit(batch).map_err(Error::Sink)?;
            }
            match step {
                Ok(Step::BeginBlock(decoding)) => self.gather_block(decoding, &mut pending)?,
                Ok(Step::BeginState(decoding, entries)) => self.load(&decoding, entries)?,
                Ok(Step::Select(select)) => {
                    drop(self.answers.send(self.sink.select(&select).map_err(Error::Sink)?));
                }
                Ok(Step::Tip(height)) => (self.watch)(Event::Tip(height)),
                Ok(Step::Flush) => drop(self.answers.send(Vec::new())),
                Ok(Step::BeginTurn(name)) => self.sink.begin_turn(&name).map_err(Error::Sink)?,
                Ok(Step::EndTurn(name)) => self.sink.end_turn(&name).map_err(Error::Sink)?,
                Ok(Step::Failed(fault)) => return Err(fault.into()),
                Ok(_) => return Err(Error::UnfinishedState),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(std::mem::take(&mut self.report)),
            }
        }
    }

    fn gather_block<S>(
        &mut self,
        decoding: Arc<Decoding>,
        pending: &mut Option<Pending>,
    ) -> Result<(), Error<S, K::Error>> {
        let (mut updates, mut revisions, mut no_longer_raw, mut bytes) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        let (mut entered, mut superseded) = (Tally::new(), Tally::new());
        let (checkpoint, is_counted) = loop {
            match self.steps.recv() {
                Ok(Step::Chunk(chunk)) => {
                    let decoded = wait_for(&chunk, &self.backlog)?;
                    report::add_failures(&mut self.report.failures, decoded.failures);
                    (self.watch)(Event::Decoded(report::add(
                        &mut self.report.stores,
                        decoded.tally,
                    )));
                    match updates.is_empty() {
                        true => updates = decoded.updates,
                        false => updates.extend(decoded.updates),
                    }
                    no_longer_raw.push(decoded.no_longer_raw);
                    bytes += decoded.weight;
                    revisions.extend(decoded.revisions);
                    report::add(&mut entered, decoded.entered);
                    report::add(&mut superseded, decoded.superseded);
                }
                Ok(Step::EndBlock { checkpoint, is_counted }) => break (checkpoint, is_counted),
                _ => return Err(Error::UnfinishedState),
            }
        };
        let raw_stores = entered.iter().filter(|(_, counts)| counts.raw > 0);
        let raw_stores: Vec<String> = raw_stores.map(|(store, _)| store.clone()).collect();
        // Even uncounted, a store must be known, as a later state replaces its raw entries.
        let stores_before = self.stores.len();
        entered.keys().for_each(|store| _ = self.stores.entry(store.clone()).or_default());
        if is_counted {
            report::add(&mut self.stores, entered);
            for (store, counts) in superseded {
                *self.stores.entry(store).or_default() -= counts;
            }
        }
        if self.report.checkpoint.is_none() && pending.is_none() {
            self.note_unused_indexes(&decoding);
        }
        let batch = pending.get_or_insert_with(|| Pending {
            decoding,
            blocks: Vec::new(),
            revisions: Vec::new(),
            no_longer_raw: Vec::new(),
            raw_stores: BTreeSet::new(),
            checkpoint: Checkpoint::default(),
            is_counted: false,
            bytes: 0,
            since: Instant::now(),
        });
        batch.bytes += bytes;
        batch.raw_stores.extend(raw_stores);
        batch
            .no_longer_raw
            .extend(no_longer_raw.into_iter().map(|keys| (batch.blocks.len(), keys)));
        batch.blocks.push(BlockUpdates { height: checkpoint.height, updates });

        batch.revisions.extend(revisions);
        batch.is_counted |= is_counted || self.stores.len() > stores_before;
        batch.checkpoint = checkpoint;
        Ok(())
    }

    fn add_raw_deletions(&mut self, batch: &mut Pending) -> Result<(), K::Error> {
        let written = batch.no_longer_raw.iter().flat_map(|(_, keys)| keys.stores());
        let mut in_doubt: BTreeSet<String> = written.cloned().collect();
        in_doubt.retain(|store| !batch.raw_stores.contains(store));
        if !in_doubt.is_empty() {
            batch.raw_stores.extend(self.sink.raw_stores(in_doubt)?);
        }
        for (block, keys) in std::mem::take(&mut batch.no_longer_raw) {
            let keys = keys.iter().filter(|entry| batch.raw_stores.contains(entry.store));
            batch.blocks[block].updates.extend(keys.map(|entry| TableUpdate {
                table: batch.decoding.raw_table,
                change: Change::Delete(Key(raw::key(entry.store, entry.key))),
            }));
        }
        Ok(())
    }

    fn commit(&mut self, mut pending: Pending) -> Result<(), K::Error> {
        let rows = pending.blocks.iter().map(|block| block.updates.len()).sum();
        self.add_raw_deletions(&mut pending)?;
        let Pending { decoding, blocks, revisions, checkpoint, is_counted, .. } = pending;
        let batch = Batch {
            schema: &decoding.schema,
            blocks,
            checkpoint: &checkpoint,
            stores: is_counted.then_some(&self.stores),
            revisions,
            is_backdated: decoding.is_backdated,
        };
        self.sink.commit(self.stream, batch)?;
        self.committed(checkpoint, rows);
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
            match self.steps.recv() {
                Ok(Step::Chunk(chunk)) => {
                    let decoded = wait_for(&chunk, &self.backlog)?;
                    report::add_failures(&mut self.report.failures, decoded.failures);
                    written += decoded.updates.len();
                    let rows =
                        decoded.updates.into_iter().filter_map(|update| match update.change {
                            Change::Replace(row) => Some((update.table, row)),
                            _ => None,
                        });
                    loader.write(rows.collect()).map_err(Error::Sink)?;
                    (self.watch)(Event::Decoded(report::add(&mut tally, decoded.tally)));
                }
                Ok(Step::EndState(checkpoint, stores, past)) => break (checkpoint, stores, past),
                _ => return Err(Error::UnfinishedState),
            }
        };
        for store in stores {
            tally.entry(store).or_default();
        }
        let earlier = std::mem::replace(&mut self.stores, tally.clone());
        let raw_stores: BTreeSet<String> =
            earlier.into_keys().chain(tally.keys().cloned()).collect();

        (self.watch)(Event::LoadEnding);
        let end = LoadEnd {
            state: StreamState::new(checkpoint, tally),
            raw_stores,
            past,
            is_backdated: decoding.is_backdated,
        };
        loader.commit(&end).map_err(Error::Sink)?;
        report::add(&mut self.report.stores, end.state.stores);
        self.committed(end.state.checkpoint, written);
        Ok(())
    }

    fn note_unused_indexes(&mut self, decoding: &Decoding) {
        decoding.missing_tables.iter().for_each(|table| (self.watch)(Event::UnusedIndex(table)));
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
