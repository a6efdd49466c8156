//! Decides what a read does next. It does no I/O.
//!
//! A database's trees are preferred for the writes, as they are proven and leave no store out. A
//! stream adds the transactions, and is the source of writes where there are no trees.
//!
//! Some facts are costly to find out. The planner returns a [`Question`] when it needs one, and is
//! asked again with the answer.

use Halt::{Ask, Refuse};

use crate::Options;
use crate::input::Availability;

/// A stream this far behind its node has stopped, as when the plugin has died.
const MAX_STREAM_LAG: u64 = 4;
/// Further behind, a resync without a history goes straight to the last state.
const MAX_BLOCKS_BEHIND: u64 = 100_000;

/// The options, and what the sources have.
#[derive(Clone, Copy)]
pub(super) struct Planner<'a> {
    pub(super) options: &'a Options,
    pub(super) node: Option<Node>,
    pub(super) has_snapshot: bool,
    pub(super) has_stream: bool,
    pub(super) answers: Answers,
}

/// A node's database.
#[derive(Clone, Copy)]
pub(super) struct Node {
    pub(super) latest: u64,
    /// Whether the user named it. Otherwise it was found near the stream, and only serves that.
    pub(super) is_given: bool,
    /// How often it has pruned a state while that was being read.
    pub(super) times_pruned: u32,
}

/// Why the planner gives no step.
#[derive(Debug)]
pub(super) enum Halt {
    Ask(Question),
    Refuse(Refusal),
}

#[derive(Debug)]
pub(super) enum Question {
    /// From which height has the node every state up to this one?
    OldestUpTo(u64),
    /// Which is the stream's first block to read, and which is the chain's first?
    StreamStart,
    /// Has the node the state that the tables are at?
    StoredState,
    /// Has the stream this block?
    StreamBlock(u64),
    /// Which is the stream's first complete block from this height on?
    CompleteFrom(u64),
}

/// What has been found out since the tables last moved. `None` is not known yet.
#[derive(Clone, Copy, Default)]
pub(super) struct Answers {
    pub(super) oldest: Option<u64>,
    pub(super) stream_start: Option<(Option<u64>, u64)>,
    pub(super) stored_state: Option<NodeState>,
    pub(super) stream_block: Option<Availability>,
    pub(super) complete_from: Option<Option<u64>>,
    /// Why the node's trees did not give the next block, once they were tried.
    pub(super) trees: Option<TreeProblem>,
    /// Whether a resync has just left the tables at their height.
    pub(super) resync_fell_short: bool,
}

/// What the node has at the height of the tables. An unverified snapshot's hash may lack a memory
/// store, so another hash need not mean another chain.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum NodeState {
    Same,
    OtherHash,
    Pruned,
}

#[derive(Clone, Copy)]
pub(super) enum TreeProblem {
    Missing,
    NeedsState,
    /// The block builds on another hash than the tables' unverified one.
    OtherParent,
}

/// The tables as an earlier run left them.
pub(super) struct Stored {
    pub(super) height: u64,
    pub(super) change: SettingsChange,
    /// Whether an earlier release made up the prefix of their consensus addresses.
    pub(super) has_wrong_prefix: bool,
}

#[derive(PartialEq)]
pub(super) enum SettingsChange {
    None,
    /// Decoding the tables' own bytes again is enough.
    Decoding,
    /// Only a whole state can bring the tables to the settings, for this reason.
    NeedsState(String),
}

/// Where a read that has begun stands.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub(super) height: u64,
    pub(super) progress: Progress,
    /// Whether the tables lack the changes of some blocks.
    pub(super) is_incomplete: bool,
    /// Whether this read began with a whole state, or has read one again.
    pub(super) was_reloaded: bool,
    pub(super) is_stopping: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Progress {
    /// The sink holds nothing, and the next block is the first.
    Blank,
    /// The sink has been fed nothing under the present settings.
    Resumed,
    Committed,
}

/// How a read begins.
#[derive(Debug, PartialEq)]
pub(super) enum Begin {
    Load(Load),
    /// Decode again before the load, as only that carries the history along.
    RedecodeAndLoad(Load),
    /// Begin with the stream's block `first`, of a chain that begins at `initial`.
    Stream {
        first: u64,
        initial: u64,
    },
    /// Go on, with what the node's state shows.
    ResumeFromNode,
    /// Go on, with what the tables show.
    ResumeFromTables,
    Redecode,
    Wait,
}

/// What a read that has begun does next.
#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Load(Load),
    Apply(Origin),
    /// Move past the blocks before this height, without their changes.
    SkipTo(u64),
    /// Commit an empty block, which builds what the settings have added, such as indexes.
    Confirm,
    Wait,
}

/// Where a block's writes are to come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Origin {
    Node,
    /// The node, although the stream may yet give the block's transactions.
    NodeAheadOfStream,
    Stream,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Load {
    /// The snapshot, which must have this height if one is given.
    Snapshot(Option<u64>),
    /// The node's state at this height, as the first or after a gap.
    Node(u64),
    /// The node's state at this height, in place of that block's writes.
    NextBlock(u64),
    /// The node's state at the tables' own height.
    Again(u64),
}

/// A gap runs from the block after the tables' up to the one before `until`.
#[derive(Debug, PartialEq)]
pub(super) enum Refusal {
    FromInSnapshot,
    FromAfterHeight { from: u64, last: u64 },
    NoBase { first: u64, initial: u64 },
    Backwards(u64),
    NeedsState(String),
    NodePruned { until: u64 },
    StreamGap { until: u64 },
    NoNewerState,
    NoNextBlock,
    NotReached(u64),
}

impl Planner<'_> {
    /// `stored` is `None` for a sink that holds nothing.
    pub(super) fn begin(&self, stored: Option<&Stored>) -> Result<Begin, Halt> {
        let Some(stored) = stored else { return self.start() };
        let Options { resync, follow, height, .. } = *self.options;
        if resync && !follow && !self.has_stream && self.is_far_behind(stored.height) {
            return self.resync(stored.height, None).map(Begin::Load);
        }
        if let Some(height) = height
            && height < stored.height
        {
            return Err(Refuse(Refusal::Backwards(height)));
        }
        if self.node.is_some() {
            let again = Load::Again(stored.height);
            match (self.answers.stored_state.ok_or(Ask(Question::StoredState))?, &stored.change) {
                (NodeState::Pruned, _) => {}
                (NodeState::Same, SettingsChange::None) => return Ok(Begin::ResumeFromNode),
                (NodeState::Same, SettingsChange::Decoding) => {
                    return Ok(Begin::RedecodeAndLoad(again));
                }
                _ => return Ok(Begin::Load(again)),
            }
        }
        let needs_state = match &stored.change {
            SettingsChange::NeedsState(reason) => Some(reason.as_str()),
            _ if stored.has_wrong_prefix => {
                Some("the tables have consensus addresses with a wrong prefix")
            }
            _ => None,
        };
        if !self.has_stream || needs_state.is_some() && resync {
            return self.resync(stored.height, None).map(Begin::Load);
        }
        match needs_state {
            Some(reason) => Err(Refuse(Refusal::NeedsState(reason.to_owned()))),
            None if stored.change == SettingsChange::None => Ok(Begin::ResumeFromTables),
            None => Ok(Begin::Redecode),
        }
    }

    fn start(&self) -> Result<Begin, Halt> {
        let options = self.options;
        if self.has_snapshot && options.from.is_some() {
            return Err(Refuse(Refusal::FromInSnapshot));
        } else if self.has_snapshot {
            return Ok(Begin::Load(self.snapshot()));
        }
        let (first, initial) = self.answers.stream_start.ok_or(Ask(Question::StreamStart))?;
        if let Some(node) = self.node
            && (first.is_some() || node.is_given)
        {
            let height = match (options.from, options.height) {
                (Some(from), Some(last)) if from > last => {
                    return Err(Refuse(Refusal::FromAfterHeight { from, last }));
                }
                (Some(from), _) => return Ok(Begin::Load(Load::Node(from))),
                _ if options.history => self.earliest(node, None)?,
                _ => self.wanted_or_last(node, first)?,
            };
            // Without its tree, the chain's first block is as good as a state.
            if first != Some(initial) || height == initial {
                return Ok(Begin::Load(Load::Node(height)));
            }
        }
        let Some(first) = first else { return Ok(Begin::Wait) };
        if first > initial && !options.gap_policy.allow_partial {
            return Err(Refuse(Refusal::NoBase { first, initial }));
        }
        Ok(Begin::Stream { first, initial })
    }

    pub(super) fn next(&self, at: Position) -> Result<Step, Halt> {
        let Options { resync, follow, height: last, .. } = *self.options;
        if self.answers.resync_fell_short {
            return Err(Refuse(Refusal::NoNextBlock));
        }
        if !at.is_stopping {
            if last.is_none_or(|last| at.height < last)
                && let Some(step) = self.advance(at)?
            {
                return Ok(step);
            }
            if let Some(last) = last
                && last != at.height
            {
                return Err(Refuse(Refusal::NotReached(last)));
            }
        }
        let is_in_doubt = at.is_incomplete || !follow && !at.was_reloaded;
        Ok(if resync && is_in_doubt && self.node_has(at.height) {
            Step::Load(Load::Again(at.height))
        } else if at.progress == Progress::Resumed {
            Step::Confirm
        } else {
            Step::Wait
        })
    }

    /// The step towards the next block. `None` at the tip.
    fn advance(&self, at: Position) -> Result<Option<Step>, Halt> {
        let (options, next) = (self.options, at.height + 1);
        let streamed = self.answers.stream_block.ok_or(Ask(Question::StreamBlock(next)))?;
        let mut origin = Origin::Node;
        if streamed == Availability::Pending {
            let is_node_given = self.node.is_some_and(|node| node.is_given);
            // The stream's files are about to come, with the transactions.
            let awaits_stream = self.has_stream && (options.follow || !is_node_given);
            if awaits_stream && options.follow && self.node_has(next + MAX_STREAM_LAG) {
                origin = Origin::NodeAheadOfStream;
            } else if awaits_stream || !self.node_has(next) {
                return Ok(None);
            }
        }
        if self.node.is_some() && at.progress != Progress::Blank {
            match self.answers.trees {
                None => return Ok(Some(Step::Apply(origin))),
                Some(TreeProblem::NeedsState) => {
                    return Ok(Some(Step::Load(Load::NextBlock(next))));
                }
                Some(TreeProblem::OtherParent) => {
                    return Ok(Some(Step::Load(Load::Again(at.height))));
                }
                Some(TreeProblem::Missing) => {}
            }
        }
        let resync = |wanted| Ok(Some(Step::Load(self.resync(at.height, wanted)?)));
        match streamed {
            Availability::Ready => Ok(Some(Step::Apply(Origin::Stream))),
            Availability::Pending => resync(None),
            Availability::MissingUntil(until) if options.resync => resync(Some(until)),
            // The node may still be writing the missing blocks, so wait until a later one is complete.
            Availability::MissingUntil(until) if options.gap_policy.allow_gaps => {
                let next = self.answers.complete_from.ok_or(Ask(Question::CompleteFrom(until)))?;
                Ok(next.map(Step::SkipTo))
            }
            Availability::MissingUntil(until) => Err(Refuse(Refusal::StreamGap { until })),
        }
    }

    /// The newer state to reconcile the tables at `height` with. The stream goes on at `wanted`.
    fn resync(&self, height: u64, wanted: Option<u64>) -> Result<Load, Halt> {
        let newer = match self.node {
            // Only reading a snapshot shows its height, so the load itself refuses a gap.
            None if self.has_snapshot => return Ok(self.snapshot()),
            None => return Err(Refuse(Refusal::NoNewerState)),
            Some(node) if !self.options.resync => {
                // A block is the difference of two states, so that of the oldest is lost too.
                let until = self.oldest(node)?.max(height + 1) + 1;
                return Err(Refuse(Refusal::NodePruned { until }));
            }
            Some(node) if self.is_far_behind(height) => self.wanted_or_last(node, wanted)?,
            Some(node) => self.earliest(node, wanted)?,
        };
        Ok(Load::Node(newer.max(height)))
    }

    fn snapshot(&self) -> Load {
        // With a stream, the last height is one of the stream's.
        Load::Snapshot(if self.has_stream { None } else { self.options.height })
    }

    fn node_has(&self, height: u64) -> bool {
        self.node.is_some_and(|node| node.latest >= height)
    }

    fn is_far_behind(&self, height: u64) -> bool {
        let last = self.options.height.or(self.node.map(|node| node.latest));
        !self.options.history && last > Some(height + MAX_BLOCKS_BEHIND)
    }

    /// The last height to read of the node. A stream may lead beyond its latest.
    fn last(&self, node: Node) -> u64 {
        match self.options.height {
            Some(height) if self.has_stream => height.min(node.latest),
            height => height.unwrap_or(node.latest),
        }
    }

    fn oldest(&self, node: Node) -> Result<u64, Halt> {
        self.answers.oldest.ok_or(Ask(Question::OldestUpTo(self.last(node))))
    }

    /// The node's earliest state that is worth trying, from `wanted` on.
    fn earliest(&self, node: Node, wanted: Option<u64>) -> Result<u64, Halt> {
        let last = self.last(node);
        // A running node prunes the oldest next, so each failed try moves halfway to the last.
        let reach = last.saturating_sub(self.oldest(node)?).checked_shr(node.times_pruned);
        Ok(wanted.unwrap_or(0).clamp(last - reach.unwrap_or(0), last))
    }

    fn wanted_or_last(&self, node: Node, wanted: Option<u64>) -> Result<u64, Halt> {
        Ok(match wanted {
            Some(height) if self.earliest(node, wanted)? == height => height,
            _ => self.last(node),
        })
    }
}
