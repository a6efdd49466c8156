//! A chain's blocks as an input: first the tip, and then what is missing below it.

use rowcast_cosmos::{BACKFILL_STREAM, BLOCK_TABLES, BLOCKS_STREAM, NodeBlocks};
use rowcast_engine::{ReadBack, Source};

use super::input::Input;
use crate::Error;
use crate::runner::Runner;

pub(super) struct Blocks {
    source: NodeBlocks,
    /// The streams that this run feeds, once the database has said.
    work: Option<Work>,
}

#[derive(Clone, Copy, Default)]
struct Work {
    tip: bool,
    backfill: bool,
}

impl Blocks {
    pub(super) fn new(source: NodeBlocks) -> Blocks {
        Blocks { source, work: None }
    }

    fn choose_work(&mut self, runner: &mut Runner<'_>) -> Result<Work, Error> {
        if !runner.reads_blocks {
            let checkpoints = runner.writer()?.checkpoints()?;
            // It is only a hint, so a block store that fails here fails nothing.
            let unread = self.source.unread(&checkpoints, &runner.shutdown).ok();
            runner.report.unread_blocks = unread.filter(|heights| !heights.is_empty());
            return Ok(Work::default());
        }
        Ok(Work { tip: !runner.leaves_to_another(BLOCKS_STREAM)?, backfill: true })
    }

    fn read(&mut self, runner: &mut Runner<'_>) -> Result<(), Error> {
        let work = match self.work {
            Some(work) => work,
            None => self.choose_work(runner)?,
        };
        let (work, place) = (self.work.insert(work), self.source.place());
        self.source.pruned_before(runner.writer()?.pruned_before(BLOCK_TABLES)?);
        if work.tip {
            runner.begin(&format!("Reading the blocks of {place}"));
            runner.read_blocks(&mut self.source)?;
        }
        if !work.backfill || !self.source.needs_backfill() {
            return Ok(());
        }
        if runner.report.has_followed && !runner.claim(BACKFILL_STREAM)? {
            runner.warn("earlier blocks are left to the rowcast that is reading them".to_owned());
            work.backfill = false;
            return Ok(());
        }
        runner.begin(&format!("Reading earlier blocks of {place}"));
        runner.read_blocks(&mut self.source.backfill())?;
        if !self.source.needs_backfill() {
            runner.writer()?.release(BACKFILL_STREAM)?;
        }
        Ok(())
    }
}

impl Input for Blocks {
    fn pass(&mut self, runner: &mut Runner<'_>) -> Result<(), Error> {
        let result = self.read(runner);
        self.source.take_warnings().into_iter().for_each(|warning| runner.warn(warning.widen()));
        result
    }

    fn can_grow(&self) -> bool {
        self.work.is_none_or(|work| work.tip) && !self.source.is_given_up()
    }

    fn is_behind(&self) -> bool {
        let backfills = self.work.is_some_and(|work| work.backfill);
        self.source.is_behind() || backfills && self.source.needs_backfill()
    }

    fn has_news(&mut self) -> bool {
        self.source.has_news()
    }
}
