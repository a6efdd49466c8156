//! A chain's blocks as a source for the engine.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use rowcast_engine::{Checkpoint, Diagnostic, Feed, Select, Shutdown, Source};
use rowcast_table::Value;

use super::bounds::Bounds;
use super::cursor::{BACKFILL_STREAM, BLOCKS_STREAM, Stored};
use super::plan::{Plan, Planner};
use super::reader::Reader;
use super::recorder::{Decoder, Recorder};
use crate::comet::{self, BlockStore};
use crate::coverage::HeightSet;
use crate::input::BlockSource;
use crate::records::blocks_table;
use crate::{Error, ErrorKind, Options, Remedy, Result, RpcOptions, Warning, Warnings};

/// A follower that is behind reads for this long, and then lets the state and the tip have their turn.
const TURN: Duration = Duration::from_secs(3);

/// A node's blocks and their results, from its block store or its RPC.
///
/// It is the [`Source`] of [`BLOCKS_STREAM`], and [`NodeBlocks::backfill`] gives that of
/// [`BACKFILL_STREAM`]. Every block is checked against its hashes before it is fed.
pub struct NodeBlocks {
    pub(super) source: Box<dyn BlockSource>,
    pub(super) options: Options,
    /// Whether they were asked for, and do not only go with a history or with earlier runs.
    pub(super) is_asked: bool,
    /// Whether they are those of the node whose state is read, and so end where that does.
    ends_with_state: bool,
    /// The sink's tables were pruned below this height.
    pruned_before: u64,
    /// What the first read has settled.
    start: Option<Start>,
    /// What the last read has left to do. `None` before the first.
    left: Option<Plan>,
    /// Whether the indexes are known to be built.
    is_finished: bool,
    /// Whether they have failed, and the state goes on without them.
    is_given_up: bool,
    pub(super) decoder: Option<Decoder>,
    pub(super) warnings: Warnings,
}

struct Start {
    /// `None` is the source's lowest height.
    first: Option<u64>,
    /// Blocks that the tables have without results, and that are to be tried once more.
    retries: HeightSet,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Tip,
    Backfill,
}

impl NodeBlocks {
    /// The blocks of the options' [RPC](Options::rpc). Nothing is called yet.
    ///
    /// # Errors
    /// If an address has a mistake.
    #[cfg(feature = "rpc")]
    pub fn from_rpc(options: Options) -> Result<NodeBlocks> {
        Ok(NodeBlocks::new(Box::new(comet::Rpc::open(&options)?), options))
    }

    /// Whether `path` is a block store, or a folder that has one and no state.
    pub fn is_block_store(path: &Path) -> bool {
        let Some(data) = comet::data_folder(path) else { return false };
        let has_state = ["application.db", "snapshots"].iter().any(|name| data.join(name).exists());
        path.ends_with(comet::BLOCKS_FOLDER) || path.is_dir() && !has_state
    }

    /// The block store at `path`, which is that, or the home or data folder that has it.
    ///
    /// # Errors
    /// If it is there and cannot be read.
    pub fn open(path: &Path, mut options: Options) -> Result<Option<NodeBlocks>> {
        let Some(data) = comet::data_folder(path) else { return Ok(None) };
        options.transactions = Some(true);
        Ok(Some(NodeBlocks::new(Box::new(BlockStore::open(&data)?), options)))
    }

    /// The block store that lies beside the state at `path`.
    pub(crate) fn beside(
        path: &Path,
        options: Options,
        ends_with_state: bool,
    ) -> Result<Option<Self>> {
        let Some(data) = comet::data_folder(path) else { return Ok(None) };
        let blocks = NodeBlocks::new(Box::new(BlockStore::open(&data)?), options);
        Ok(Some(NodeBlocks { ends_with_state, ..blocks }))
    }

    fn new(source: Box<dyn BlockSource>, options: Options) -> NodeBlocks {
        NodeBlocks {
            source,
            is_asked: options.asks_for_blocks(),
            options,
            ends_with_state: false,
            pruned_before: 0,
            start: None,
            left: None,
            is_finished: false,
            is_given_up: false,
            decoder: None,
            warnings: Warnings::new(),
        }
    }

    /// How messages name the block store or the RPC. It holds no secret.
    pub fn place(&self) -> String {
        self.source.place()
    }

    /// Whether they are to be read into a sink whose streams have these `checkpoints`: they were asked
    /// for, go with a history, or go on from a block store.
    ///
    /// # Errors
    /// If a newer rowcast wrote the checkpoints.
    pub fn is_wanted(&self, checkpoints: &BTreeMap<String, Checkpoint>) -> Result<bool> {
        Ok(NodeBlocks::is_store_wanted(&self.options, checkpoints)? || self.is_asked)
    }

    /// The same for a block store that is not open yet.
    ///
    /// # Errors
    /// If a newer rowcast wrote the checkpoints.
    pub fn is_store_wanted(
        options: &Options,
        checkpoints: &BTreeMap<String, Checkpoint>,
    ) -> Result<bool> {
        let was_read =
            Stored::new(checkpoints)?.tip.is_some_and(|tip| !RpcOptions::is_address(&tip.source));
        Ok(options.transactions.unwrap_or(options.history || was_read))
    }

    /// The blocks that the source has now, and that a sink with these `checkpoints` lacks.
    ///
    /// # Errors
    /// If it cannot be read.
    pub fn unread(
        &mut self,
        checkpoints: &BTreeMap<String, Checkpoint>,
        shutdown: &Shutdown,
    ) -> Result<HeightSet> {
        let stored = Stored::new(checkpoints)?.coverage().blocks;
        Ok(self.source.refresh(shutdown)?.heights.without(&stored))
    }

    /// Reads no block below `height`, as the sink's tables were pruned there. Earlier ones would leave a hole.
    pub fn pruned_before(&mut self, height: u64) {
        self.pruned_before = height;
    }

    /// Whether they have failed for good, were not asked for, and so are to be left alone.
    pub fn is_given_up(&self) -> bool {
        self.is_given_up
    }

    /// Whether the last read has left newer blocks for the next.
    pub fn is_behind(&self) -> bool {
        self.left.as_ref().is_some_and(|left| !left.tip.is_empty())
    }

    /// Whether there may be earlier blocks to read.
    pub fn needs_backfill(&self) -> bool {
        self.left.as_ref().is_none_or(|left| !left.backfill.is_empty())
    }

    /// The source of the blocks below the highest that the tables have.
    pub fn backfill(&mut self) -> impl Source<Error = Error> {
        Backfill(self)
    }

    /// What the user should know of the reading since the last call.
    pub fn take_warnings(&mut self) -> Vec<Diagnostic<Remedy>> {
        std::mem::take(&mut self.warnings)
    }

    /// Blocks that were not asked for do not keep the state from being followed, or from being read on a fork.
    fn read_or_give_up(
        &mut self,
        role: Role,
        resume: Option<&Checkpoint>,
        feed: &mut Feed,
    ) -> Result<()> {
        let error = match self.read_as(role, resume, feed) {
            Err(error) if !self.is_asked => error,
            result => return result,
        };
        match error.kind() {
            ErrorKind::Damaged | ErrorKind::Conflict if !self.options.follow => {
                Err(error.with(Remedy::SkipTransactions))
            }
            ErrorKind::Damaged | ErrorKind::Conflict | ErrorKind::Unsupported => {
                self.warnings.push(format!("no more transactions are read, as {error}").into());
                (self.is_given_up, self.left) = (true, Some(Plan::default()));
                Ok(())
            }
            _ => Err(error),
        }
    }

    fn read_as(&mut self, role: Role, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<()> {
        let stored = Stored::new(&feed.checkpoints()?)?;
        let span = self.source.refresh(feed.shutdown())?;
        self.warnings.extend(span.caveat.map(Warning::new));
        if role == Role::Tip {
            // Blocks that came with a stream's state are no lag of this stream.
            let [tip, read] =
                [&span.heights, &stored.coverage().blocks].map(|it| it.last().unwrap_or(0));
            feed.report_tip(
                resume.and_then(|it| it.height).unwrap_or(read) + tip.saturating_sub(read),
            )?;
        }
        let is_first_read = self.start.is_none();
        let start = match self.start.take() {
            Some(start) => start,
            None => self.start(&stored, feed)?,
        };
        let mut left = self.plan(&start, &stored, &span.heights)?;

        let own = if role == Role::Tip { &stored.tip } else { &stored.backfill };
        let mut recorder = Recorder::new(own.clone(), &stored, &self.options, &mut self.decoder)?;
        recorder.cursor.chain_id = span.chain_id.or(stored.chain_id());
        recorder.cursor.source = self.options.aliases.source(self.source.place());
        recorder.cursor.was_asked |= self.is_asked;
        let mut reader = Reader {
            source: &mut *self.source,
            available: &span.heights,
            recorder,
            stored: &stored,
            feed,
        };
        if is_first_read {
            reader.probe(&span.heights)?;
        }
        if is_first_read && role == Role::Tip {
            reader.take_up_settings(&self.options)?;
        }

        let deadline = self.options.follow.then(|| Instant::now() + TURN);
        let due = if role == Role::Tip { &mut left.tip } else { &mut left.backfill };
        let read = reader.read(due, deadline)?;
        *due = due.without(&read);
        let has_blocks = !reader.recorder.coverage.blocks.is_empty();
        if role == Role::Tip && due.is_empty() && has_blocks && !self.is_finished {
            reader.recorder.finish(reader.feed)?;
            reader.feed.flush()?;
            self.is_finished = true;
        }
        self.start = Some(Start { retries: start.retries.without(&read), ..start });
        self.left = Some(left);
        Ok(())
    }

    fn start(&self, stored: &Stored, feed: &mut Feed) -> Result<Start> {
        let Options { from, resync, history, .. } = self.options;
        let lowest_read = stored.cursors().filter_map(|it| it.coverage.blocks.first()).min();
        let first = if let Some(from) = from {
            Some(from.max(1))
        } else if self.is_asked {
            lowest_read.filter(|_| stored.cursors().any(|cursor| cursor.was_asked))
        } else if history {
            lowest_row(feed)?.or(lowest_read)
        } else {
            lowest_read
        };
        let retries =
            if resync { stored.coverage().without_results() } else { HeightSet::default() };
        Ok(Start { first, retries })
    }

    fn plan(&mut self, start: &Start, stored: &Stored, available: &HeightSet) -> Result<Plan> {
        let options = &self.options;
        let of_state = stored.chain.as_ref().filter(|_| self.ends_with_state).map(|it| it.height);
        let (first, last) = (start.first, options.height.or(of_state));
        let mut settled = stored.coverage().blocks;
        if self.pruned_before > 1 {
            settled.insert(1..=self.pruned_before - 1);
        }
        let is_first_given = options.from.is_some();
        let mut plan = Planner { available, stored: &settled, first, is_first_given, last }.plan();
        let wanted = first.unwrap_or(0).max(self.pruned_before)..=last.unwrap_or(u64::MAX);
        plan.backfill.extend(start.retries.intersection(available).within(wanted).ranges());

        let bounds =
            Bounds { options, is_asked: self.is_asked, place: self.source.place(), available };
        bounds.check_start(&plan.pruned, self.pruned_before, &mut self.warnings)?;
        bounds.check_end(settled.last(), last, &mut self.warnings)?;
        Ok(plan)
    }
}

/// The first height in `blocks`, which is where a history begins.
fn lowest_row(feed: &mut Feed) -> Result<Option<u64>> {
    let rows = feed.select(Select::new(blocks_table()?, Vec::new()).limit(1))?;
    Ok(match rows.first().map(Vec::as_slice) {
        Some([Value::Int(height)]) => Some(height.cast_unsigned()),
        _ => None,
    })
}

impl Source for NodeBlocks {
    type Error = Error;

    fn stream(&self) -> &str {
        BLOCKS_STREAM
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<()> {
        self.read_or_give_up(Role::Tip, resume, feed)
    }

    fn has_news(&mut self) -> bool {
        self.source.has_news()
    }
}

struct Backfill<'a>(&'a mut NodeBlocks);

impl Source for Backfill<'_> {
    type Error = Error;

    fn stream(&self) -> &str {
        BACKFILL_STREAM
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<()> {
        self.0.read_or_give_up(Role::Backfill, resume, feed)
    }
}
