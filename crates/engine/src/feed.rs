//! The reading stage: how a source hands entries over.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use rowcast_table::{Change, Entry, Key, Row, TableDecoder, TableId, TableUpdate};

use crate::backlog::Backlog;
use crate::decode::{Decoded, Decoding, Mode, Settings};
use crate::entries::{Derivation, Entries};
use crate::error::Fault;
use crate::{Block, Checkpoint, Condition, HistoryAmendments, Select, Shutdown, Stopped};

const PAGE_ROWS: usize = 2000;

/// What the committing stage receives, in the order of the source.
pub(crate) enum Step {
    BeginState(Arc<Decoding>, Option<u64>),
    EndState(Checkpoint, Vec<String>, HistoryAmendments),
    BeginBlock(Arc<Decoding>),
    EndBlock {
        checkpoint: Checkpoint,
        is_counted: bool,
    },
    /// Entries that are being decoded; the result arrives here.
    Chunk(Receiver<Result<Decoded, Fault>>),
    /// Answered with its rows.
    Select(Box<Select>),
    /// Answered with the checkpoints of all streams.
    Checkpoints,
    /// Answered with no rows, once all before it is committed.
    Flush,
    /// Answered with no rows, once all before it is decoded.
    Barrier,
    Tip(u64),
    BeginTurn(String),
    EndTurn(String),
    Failed(Fault),
}

/// What the committing stage sends back. It has only what was asked for.
#[derive(Default)]
pub(crate) struct Answer {
    pub(crate) rows: Vec<Row>,
    pub(crate) checkpoints: BTreeMap<String, Checkpoint>,
}

enum Work {
    Decode(Entries, Mode),
    Derive(Derivation),
}

/// Work for the decoding stage.
pub(crate) struct Job {
    decoding: Arc<Decoding>,
    work: Work,
    backlog: Arc<Backlog>,
    result: Sender<Result<Decoded, Fault>>,
}

impl Job {
    pub(crate) fn run(self) {
        let decoded = match self.work {
            Work::Decode(entries, mode) => self.decoding.decode(&entries, mode),
            Work::Derive(Derivation(work)) => self.decoding.accept(work(), Vec::new()),
        };
        self.backlog.add(decoded.as_ref().map_or(0, |decoded| decoded.weight));
        // Nobody waits for the result once the run has failed.
        let _ = self.result.send(decoded);
    }
}

/// The engine's intake. Its methods wait while the later stages are behind, which bounds memory.
///
/// Each state and block names its decoder, so a source can change decoders, and add tables, as it
/// learns more. Pass the same `Arc` for as long as nothing changes.
pub struct Feed {
    pub(crate) steps: Sender<Step>,
    /// The committing stage has the only sender, so a wait ends when that stage does. A sender
    /// inside a step would stay alive in the queue.
    pub(crate) answers: Receiver<Answer>,
    pub(crate) jobs: Sender<Job>,
    pub(crate) backlog: Arc<Backlog>,
    pub(crate) settings: Settings,
    pub(crate) lost_tables: Vec<String>,
    pub(crate) is_backdated: bool,
    /// The last one used, which the next block most likely shares.
    pub(crate) current: Option<Arc<Decoding>>,
}

impl Feed {
    /// The stream's tables that someone had dropped when the run began. Only a whole state can fill
    /// them again.
    pub fn lost_tables(&self) -> &[String] {
        &self.lost_tables
    }

    /// Tells a long read when to end. The blocks that it has fed by then are committed.
    pub fn shutdown(&self) -> &Shutdown {
        &self.settings.shutdown
    }

    /// Reports the greatest height that the source knows of, from which a follower's lag is measured.
    ///
    /// # Errors
    /// If the run has stopped.
    pub fn report_tip(&self, height: u64) -> Result<(), Stopped> {
        self.send(Step::Tip(height))
    }

    /// Says whether a table that is new from here on had no rows before, other than those that
    /// [revisions](Block::revise) give it. Its history then reaches as far back as the raw table's.
    pub fn backdate(&mut self, is_backdated: bool) {
        // A table that is made again did have rows.
        self.is_backdated = is_backdated && self.lost_tables.is_empty();
    }

    /// Begins a whole state of about `entries` entries, which replaces what the stream held. It
    /// may be of any size. Each of its keys must come once, and decode to whole rows.
    ///
    /// # Errors
    /// If the run has stopped.
    pub fn state(
        &mut self,
        decoder: &Arc<dyn TableDecoder>,
        entries: Option<u64>,
    ) -> Result<StateFeed<'_>, Stopped> {
        let decoding = self.decoding(decoder)?;
        self.send(Step::BeginState(Arc::clone(&decoding), entries))?;
        Ok(StateFeed {
            feed: self,
            decoding,
            pending: Entries::default(),
            past: Default::default(),
        })
    }

    /// Hands over one block of changes, and the checkpoint that comes after it.
    ///
    /// # Errors
    /// If the run has stopped.
    pub fn block(
        &mut self,
        decoder: &Arc<dyn TableDecoder>,
        mut block: Block,
        checkpoint: Checkpoint,
    ) -> Result<(), Stopped> {
        let decoding = self.decoding(decoder)?;
        self.send(Step::BeginBlock(Arc::clone(&decoding)))?;
        if !block.updates.is_empty() || !block.revisions.is_empty() {
            self.hand_over(decoding.accept(take(&mut block.updates), take(&mut block.revisions)))?;
        }
        for derivation in take(&mut block.derivations) {
            self.start(&decoding, Work::Derive(derivation))?;
        }
        if !block.superseded_raw.is_empty() {
            let superseded = take(&mut block.superseded_raw);
            self.hand_over(Ok(Decoded { superseded, ..Decoded::default() }))?;
        }
        let superseded = block.superseded.iter().flat_map(Entries::iter).collect();
        for (entries, mode) in [(block.effective(), Mode::Changes), (superseded, Mode::Superseded)]
        {
            let mut pending = Entries::default();
            for entry in entries {
                pending.push(entry);
                if pending.is_full() {
                    self.dispatch(&decoding, &mut pending, mode)?;
                }
            }
            self.dispatch(&decoding, &mut pending, mode)?;
        }
        self.send(Step::EndBlock { checkpoint, is_counted: block.superseded.is_some() })
    }

    /// Calls `each` with the rows of `select`, a page at a time.
    ///
    /// # Errors
    /// If `each` fails, or the run has stopped.
    pub fn pages<E: From<Stopped>>(
        &mut self,
        select: &Select,
        mut each: impl FnMut(&mut Feed, Vec<Row>) -> Result<(), E>,
    ) -> Result<(), E> {
        let key_length = select.table.key_columns().len();
        let mut page = select.clone();
        loop {
            let rows = self.select(page.limit(PAGE_ROWS))?;
            let Some(last) = rows.last() else { return Ok(()) };
            page = select.clone().and(Condition::After(Key(last[..key_length].to_vec())));
            each(self, rows)?;
        }
    }

    /// Reads rows back, once every block that was fed is committed. This stops the run if the sink
    /// offers no [`ReadBack`](crate::ReadBack).
    ///
    /// # Errors
    /// If the run has stopped.
    pub fn select(&mut self, select: Select) -> Result<Vec<Row>, Stopped> {
        Ok(self.ask(Step::Select(Box::new(select)))?.rows)
    }

    /// Where each of the sink's streams stands, by its name, once every block that was fed is committed.
    ///
    /// # Errors
    /// If the run has stopped.
    pub fn checkpoints(&mut self) -> Result<BTreeMap<String, Checkpoint>, Stopped> {
        Ok(self.ask(Step::Checkpoints)?.checkpoints)
    }

    /// Waits until every block that was fed is committed. A source calls this before it waits for
    /// input that may never come, as the run cannot end while the source is reading.
    ///
    /// # Errors
    /// If the run has stopped.
    pub fn flush(&mut self) -> Result<(), Stopped> {
        self.ask(Step::Flush).map(drop)
    }

    /// Waits until every block that was fed is decoded, though perhaps not committed.
    ///
    /// # Errors
    /// If the run has stopped.
    pub fn wait_until_decoded(&mut self) -> Result<(), Stopped> {
        self.ask(Step::Barrier).map(drop)
    }

    fn ask(&self, step: Step) -> Result<Answer, Stopped> {
        self.send(step)?;
        self.answers.recv().map_err(|_| Stopped)
    }

    /// For streams that share tables: what `work` selects stays true until what it feeds is
    /// committed, provided that every writer of those tables takes turns of the same `name`.
    ///
    /// # Errors
    /// If `work` fails, or the run has stopped.
    pub fn turn<T, E: From<Stopped>>(
        &mut self,
        name: &str,
        work: impl FnOnce(&mut Feed) -> Result<T, E>,
    ) -> Result<T, E> {
        self.send(Step::BeginTurn(name.to_owned()))?;
        let result = work(self);
        self.send(Step::EndTurn(name.to_owned()))?;
        result
    }

    fn decoding(&mut self, decoder: &Arc<dyn TableDecoder>) -> Result<Arc<Decoding>, Stopped> {
        if let Some(current) = &self.current
            && Arc::ptr_eq(&current.decoder, decoder)
            && current.is_backdated == self.is_backdated
        {
            return Ok(Arc::clone(current));
        }
        match Decoding::new(Arc::clone(decoder), &self.settings, self.is_backdated) {
            Ok(decoding) => Ok(Arc::clone(self.current.insert(Arc::new(decoding)))),
            Err(error) => self.send(Step::Failed(Fault::Schema(error))).and(Err(Stopped)),
        }
    }

    fn dispatch(
        &self,
        decoding: &Arc<Decoding>,
        pending: &mut Entries,
        mode: Mode,
    ) -> Result<(), Stopped> {
        if pending.is_empty() {
            return Ok(());
        }
        self.start(decoding, Work::Decode(pending.take(), mode))
    }

    fn start(&self, decoding: &Arc<Decoding>, work: Work) -> Result<(), Stopped> {
        self.backlog.wait_for_room();
        let (result, receiver) = crossbeam_channel::bounded(1);
        self.send(Step::Chunk(receiver))?;
        let (decoding, backlog) = (Arc::clone(decoding), Arc::clone(&self.backlog));
        self.jobs.send(Job { decoding, work, backlog, result }).map_err(|_| Stopped)
    }

    fn hand_over(&self, decoded: Result<Decoded, Fault>) -> Result<(), Stopped> {
        self.backlog.wait_for_room();
        self.backlog.add(decoded.as_ref().map_or(0, |decoded| decoded.weight));
        let (result, receiver) = crossbeam_channel::bounded(1);
        let _ = result.send(decoded);
        self.send(Step::Chunk(receiver))
    }

    fn send(&self, step: Step) -> Result<(), Stopped> {
        self.steps.send(step).map_err(|_| Stopped)
    }
}

/// A whole state on its way in. Nothing becomes visible unless [`StateFeed::finish`] is called,
/// so a source can verify the state while it feeds it.
pub struct StateFeed<'a> {
    feed: &'a mut Feed,
    decoding: Arc<Decoding>,
    pending: Entries,
    past: HistoryAmendments,
}

impl StateFeed<'_> {
    /// Adds one entry.
    ///
    /// # Errors
    /// If the run has stopped.
    #[inline]
    pub fn put(&mut self, store: &str, key: &[u8], value: &[u8]) -> Result<(), Stopped> {
        self.pending.push(Entry::set(store, key, value));
        if self.pending.is_full() {
            self.feed.dispatch(&self.decoding, &mut self.pending, Mode::State)?;
        }
        Ok(())
    }

    /// Adds a row to a table that keeps [everything](rowcast_table::Retention::Everything).
    ///
    /// # Errors
    /// If the run has stopped.
    pub fn add(&mut self, table: TableId, row: Row) -> Result<(), Stopped> {
        let update = TableUpdate { table, change: Change::Replace(row.clone()) };
        self.past.added.push((table, row));
        let checked = self.decoding.accept(vec![update], Vec::new());
        self.feed.hand_over(checked.map(|_| Decoded::default()))
    }

    /// Adds a row that follows from several entries together.
    ///
    /// # Errors
    /// If the run has stopped.
    pub fn derive(&mut self, table: TableId, row: Row) -> Result<(), Stopped> {
        let update = TableUpdate { table, change: Change::Replace(row) };
        self.feed.hand_over(self.decoding.accept(vec![update], Vec::new()))
    }

    /// Has the history of `tables` begin again with this state, as what it holds is no longer true.
    pub fn restart_history(&mut self, tables: Vec<String>) {
        self.past.restarted = tables;
    }

    /// Says that the tables have been wrong from `height` until this state.
    pub fn wrong_since(&mut self, height: Option<u64>) {
        self.past.wrong_since = height;
    }

    /// Vouches for the state. `stores` names its stores, so that empty ones are reported too.
    ///
    /// # Errors
    /// If the run has stopped.
    pub fn finish(mut self, checkpoint: Checkpoint, stores: Vec<String>) -> Result<(), Stopped> {
        self.feed.dispatch(&self.decoding, &mut self.pending, Mode::State)?;
        self.feed.send(Step::EndState(checkpoint, stores, self.past))
    }
}
