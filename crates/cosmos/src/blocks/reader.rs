//! Takes blocks from a source, checks that they are the tables' chain, and feeds them.

use std::time::Instant;

use rowcast_engine::Feed;

use super::cursor::Stored;
use super::identity::{self, Recorded};
use super::recorder::Recorder;
use super::redecode::redecode;
use crate::coverage::HeightSet;
use crate::input::BlockSource;
use crate::records::Parts;
use crate::{ErrorKind, Options, Result, layouts};

/// What one read works with.
pub(super) struct Reader<'a> {
    pub(super) source: &'a mut dyn BlockSource,
    /// What the source has.
    pub(super) available: &'a HeightSet,
    pub(super) recorder: Recorder<'a>,
    pub(super) stored: &'a Stored,
    pub(super) feed: &'a mut Feed,
}

impl Reader<'_> {
    /// Compares the source with the tables where they come closest, and learns the chain's prefixes.
    pub(super) fn probe(&mut self, available: &HeightSet) -> Result<()> {
        let (Some(lowest), Some(highest)) = (available.first(), available.last()) else {
            return Ok(());
        };
        let chain = self.stored.chain.as_ref();
        let known = [chain.map(|chain| chain.height), self.recorder.coverage.blocks.last()];
        let mut heights =
            Vec::from_iter(known.into_iter().flatten().map(|it| it.clamp(lowest, highest)));
        // The first block pays no validator, and so shows less than a later one.
        let lacks_prefix =
            chain.is_none() && self.recorder.cursor.context.validator_prefix.is_none();
        let sample = (lacks_prefix && !heights.contains(&highest)).then_some(highest);
        heights.extend(sample);
        heights.dedup();
        let ours = self.stored.chain_id().or_else(|| chain?.chain_id.clone());
        let mut has_agreed = false;
        for height in heights {
            let mut read = |height| self.source.block(height, height, self.feed.shutdown());
            let block = read(height).or_else(|error| match error.kind() {
                // The results at the tip may be late, and another block shows the prefixes as well.
                ErrorKind::Unavailable if sample == Some(height) && lowest + 1 < highest => {
                    read(lowest + 1)
                }
                _ => Err(error),
            });
            let block = match block {
                // It is refused when its turn comes, and the blocks before it are still of use.
                Err(error) if error.kind() == ErrorKind::Damaged => continue,
                block => block?,
            };
            let mut recorded = Recorded::around(block.height, chain, self.feed)?;
            if let Err(error) = recorded.admit(&block, &self.source.place()) {
                // Two ids say more than two hashes.
                return identity::check_id(ours.as_deref(), block.chain_id.as_deref())
                    .and(Err(error));
            }
            has_agreed |= recorded.has_agreed;
            self.recorder.learn_prefixes(&Parts::of(&block, false));
        }
        // A chain may change its id, and a state's may be that of a genesis file, so a hash counts for more.
        if has_agreed {
            return Ok(());
        }
        identity::check_id(ours.as_deref(), self.recorder.cursor.chain_id.as_deref())
    }

    /// Decodes again what other definitions have left undecoded.
    pub(super) fn take_up_settings(&mut self, options: &Options) -> Result<()> {
        let hash = layouts::settings_hash(options)?;
        if self.recorder.cursor.settings_hash.as_ref().is_some_and(|stored| *stored != hash) {
            redecode(&mut self.recorder, self.feed)?;
        }
        self.recorder.cursor.settings_hash = Some(hash);
        Ok(())
    }

    /// Feeds the blocks that are `due`, until the deadline. Returns those that it has fed.
    pub(super) fn read(&mut self, due: &HeightSet, deadline: Option<Instant>) -> Result<HeightSet> {
        let (place, mut read) = (self.source.place(), HeightSet::default());
        for heights in due.ranges() {
            let last = *heights.end();
            let mut recorded =
                Recorded::around(*heights.start(), self.stored.chain.as_ref(), self.feed)?;
            for height in heights {
                let is_late = deadline.is_some_and(|it| it < Instant::now()) && !read.is_empty();
                if is_late || self.feed.shutdown().is_stopped() {
                    return Ok(read);
                }
                let block = self.source.block(height, last, self.feed.shutdown())?;
                recorded.admit(&block, &place)?;
                self.recorder.add(&block, self.feed)?;
                read.insert(height..=height);
            }
            let next = last + 1;
            if self.available.contains(next) && self.recorder.coverage.blocks.contains(next) {
                // Only the source's next block shows that these lead to those which the tables had.
                let block = self.source.block(next, next, self.feed.shutdown())?;
                Recorded::around(next, None, self.feed)?.admit(&block, &place)?;
            }
        }
        Ok(read)
    }
}
