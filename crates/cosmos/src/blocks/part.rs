//! A share of a chain's blocks, for one of several workers that never meet.

use std::ops::RangeInclusive;

use rowcast_engine::{Checkpoint, Diagnostic, Feed, Part, Shutdown, Source};

use super::bounds::describe;
use super::cursor::{BLOCKS_STREAM, Stored};
use super::reader::Reader;
use super::recorder::Recorder;
use super::source::NodeBlocks;
use crate::block::BlockInfo;
use crate::coverage::HeightSet;
use crate::input::{BlockSource, Span};
use crate::{Error, Remedy, Result, Warning, heights};

/// How many blocks are searched for the chain's prefixes, where no state shows them.
const PREFIX_SAMPLES: u64 = 16;

/// Consecutive blocks that were read, with the hashes that join them to their neighbours.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment {
    /// Their heights.
    pub heights: RangeInclusive<u64>,
    /// The hash of the block before them, in hex. A chain's first block has none.
    pub parent_hash: Option<String>,
    /// The hash of the last of them, in hex.
    pub hash: Option<String>,
}

/// The [`Source`] of one part of a chain's blocks, for a sink that has none. It builds no indexes.
pub struct BlockPart {
    blocks: NodeBlocks,
    /// What all parts read together. It is one stretch, or empty.
    whole: HeightSet,
    own: HeightSet,
    segments: Vec<Segment>,
}

impl NodeBlocks {
    /// Narrows them to `part`. `states` are the heights of the state that all parts read beside them.
    /// The blocks end there, and a part of a history gets the blocks of its own heights.
    ///
    /// Blocks that only go with a history are read as far as the source has them.
    ///
    /// # Errors
    /// If the source cannot be read, or lacks a block that was asked for.
    pub fn take_part(
        mut self,
        part: Part,
        states: Option<RangeInclusive<u64>>,
    ) -> Result<BlockPart> {
        let available = self.source.refresh(&Shutdown::new())?.heights;
        let whole = match states.clone() {
            Some(states) if !self.is_asked => available.within(states),
            _ => self.asked_for(&available, states.as_ref().map(|states| *states.end()))?,
        };
        if let Some(states) = states.clone() {
            let first = whole.first().filter(|_| self.is_asked).unwrap_or(*states.start());
            let lacking = HeightSet::from(first..=*states.end()).without(&whole);
            if !lacking.is_empty() {
                let (has, lacking) = (self.has(&available), describe(&lacking));
                let message = format!("{has}, so the transactions of {lacking} are left out");
                self.warnings.push(Warning::new(message).with(Remedy::GiveArchive));
            }
        }
        let own = share(&whole, states.filter(|_| self.options.history), part);
        let part = BlockPart { blocks: self, whole, own, segments: Vec::new() };
        part.check_kept(&available)?;
        Ok(part)
    }

    /// A bound that the options leave open is the source's own, or the `state`'s height.
    fn asked_for(&self, available: &HeightSet, state: Option<u64>) -> Result<HeightSet> {
        let unavailable = || failure!(HeightUnavailable, "{}", self.has(available));
        let (lowest, highest) = available.first().zip(available.last()).ok_or_else(unavailable)?;
        let last = self.options.height.or(state);
        if let (Some(from), Some(last)) = (self.options.from, last)
            && from > last
        {
            return Err(heights::from_after_last(from, last));
        }
        let first = self.options.from.unwrap_or(lowest);
        if self.options.height.unwrap_or(first) > highest {
            return Err(unavailable().note(
                "A block can be read once it has run and the chain has a hash of its results",
            ));
        }
        match last.unwrap_or(highest).min(highest) {
            last if last < first => {
                let error = unavailable().note(format!("They begin after height {last}"));
                Err(error.with(Remedy::GiveArchive))
            }
            last => Ok((first..=last).into()),
        }
    }

    fn has(&self, available: &HeightSet) -> String {
        format!("{} has {}", self.place(), describe(available))
    }
}

/// The heights of `whole` that fall to `part`. Those of a `history` go with their states, so that one
/// part knows all of a block's row. Those before it are shared out by themselves.
fn share(whole: &HeightSet, history: Option<RangeInclusive<u64>>, part: Part) -> HeightSet {
    let of = |heights: &HeightSet| {
        let (first, share) = (heights.first()?, part.of(heights.len()));
        (!share.is_empty()).then(|| first + share.start..=first + (share.end - 1))
    };
    let history = history.map(HeightSet::from).unwrap_or_default();
    let mut own = HeightSet::default();
    own.extend(of(&whole.without(&history)));
    if let Some(heights) = of(&history) {
        own.extend(whole.within(heights).ranges());
    }
    own
}

impl BlockPart {
    /// How messages name the block store or the RPC. It holds no secret.
    pub fn place(&self) -> String {
        self.blocks.place()
    }

    /// The heights that all parts read together, if there are any.
    pub fn whole(&self) -> Option<RangeInclusive<u64>> {
        self.whole.ranges().next()
    }

    /// This part's heights.
    pub fn heights(&self) -> &HeightSet {
        &self.own
    }

    /// The hash of the last block of all parts, in hex. It stands for the chain up to there.
    ///
    /// # Errors
    /// If that block cannot be read.
    pub fn last_hash(&mut self) -> Result<Option<String>> {
        let Some(last) = self.whole.last() else { return Ok(None) };
        Ok(self.blocks.source.block(last, last, &Shutdown::new())?.hash.map(hex::encode))
    }

    /// What it has read, in ascending order.
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// What the user should know of the reading since the last call.
    pub fn take_warnings(&mut self) -> Vec<Diagnostic<Remedy>> {
        self.blocks.take_warnings()
    }

    /// Only its own blocks count, as a node may prune those of the parts that are done.
    fn check_kept(&self, available: &HeightSet) -> Result<()> {
        if self.own.without(available).is_empty() {
            return Ok(());
        }
        let (has, lacking) = (self.blocks.has(available), self.whole.without(available));
        let mut error = failure!(Gap, "{has}, and lacks {}", describe(&lacking));
        if let Some(next) = lacking.last().filter(|_| lacking.last() < self.whole.last()) {
            error = error.with(Remedy::BeginAt(next + 1));
        }
        Err(error.with(Remedy::GiveArchive))
    }
}

/// Compares the source with the state, and learns the chain's prefixes. Every part looks at the same
/// blocks of `whole`, so that all write an address alike. Returns whether the prefixes are known.
fn probe(reader: &mut Reader, whole: RangeInclusive<u64>, available: &HeightSet) -> Result<bool> {
    let first = *whole.start();
    let stride = (whole.end() - first) / PREFIX_SAMPLES + 1;
    for height in whole.rev().step_by(stride.try_into().unwrap_or(usize::MAX)) {
        reader.probe(&available.within(first..=height))?;
        if reader.recorder.cursor.context.account_prefix.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Source for BlockPart {
    type Error = Error;

    fn stream(&self) -> &str {
        BLOCKS_STREAM
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<()> {
        if resume.is_some() {
            return Err(failure!(
                Conflict,
                "a part of a chain's blocks needs a database of its own"
            ));
        }
        let (Some(whole), Some(last)) = (self.whole(), self.own.last()) else { return Ok(()) };
        let stored = Stored::new(&feed.checkpoints()?)?;
        // The node may have gone on while the state was read.
        let span = self.blocks.source.refresh(feed.shutdown())?;
        self.check_kept(&span.heights)?;
        feed.report_tip(last)?;

        let NodeBlocks { source, options, decoder, warnings, .. } = &mut self.blocks;
        let mut recorder = Recorder::new(None, &stored, options, decoder)?;
        recorder.cursor.chain_id = span.chain_id;
        recorder.cursor.source = options.aliases.source(source.place());
        let mut reader = Reader {
            source: &mut **source,
            available: &span.heights,
            recorder,
            stored: &stored,
            feed,
        };
        if !probe(&mut reader, whole, &span.heights)? {
            let message = "the chain's address prefix is not known from the start, so some blocks may lack the addresses that need it, such as the proposer's";
            warnings.push(Warning::new(message).with(Remedy::SetPrefix));
        }
        let mut witness = Witness { source: reader.source, segments: &mut self.segments };
        Reader { source: &mut witness, ..reader }.read(&self.own, None).map(drop)
    }
}

/// A source that notes which blocks it has given.
struct Witness<'a> {
    source: &'a mut dyn BlockSource,
    segments: &'a mut Vec<Segment>,
}

impl BlockSource for Witness<'_> {
    fn place(&self) -> String {
        self.source.place()
    }

    fn refresh(&mut self, shutdown: &Shutdown) -> Result<Span> {
        self.source.refresh(shutdown)
    }

    fn block(&mut self, height: u64, last: u64, shutdown: &Shutdown) -> Result<BlockInfo> {
        let block = self.source.block(height, last, shutdown)?;
        let (first, parent_hash) = match self.segments.pop_if(|it| it.heights.end() + 1 == height) {
            Some(segment) => (*segment.heights.start(), segment.parent_hash),
            None => (height, block.parent_hash.as_ref().map(hex::encode)),
        };
        let hash = block.hash.as_ref().map(hex::encode);
        self.segments.push(Segment { heights: first..=height, parent_hash, hash });
        Ok(block)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_block_falls_to_one_part_which_also_has_its_state() {
        let histories = [None, Some(1..=9), Some(4..=9), Some(9..=9), Some(1..=12)];
        for (history, first) in histories.iter().flat_map(|it| [(it, 1), (it, 6)]) {
            let whole = HeightSet::from(first..=9);
            for count in 1..15 {
                let mut found = Vec::new();
                for part in (0..count).map(|index| Part::new(index, count).unwrap()) {
                    for height in share(&whole, history.clone(), part).ranges().flatten() {
                        if let Some(states) = history.as_ref().filter(|it| it.contains(&height)) {
                            let own = part.of(states.clone().count() as u64);
                            assert!(own.contains(&(height - states.start())));
                        }
                        found.push(height);
                    }
                }
                found.sort_unstable();
                assert_eq!(found, Vec::from_iter(first..=9), "{history:?} in {count}");
            }
        }
    }
}
