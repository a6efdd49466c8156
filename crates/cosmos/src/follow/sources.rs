//! The inputs of one chain.

use rowcast_engine::Gap;

use super::headers::HeaderSource;
use super::plan::{Node, Refusal};
use crate::database::Database;
use crate::heights::from_after_last;
use crate::input::{Input, StateSource};
use crate::launch::Genesis;
use crate::stream::Stream;
use crate::{ChainState, Error, Remedy, Result};

#[derive(Default)]
pub(crate) struct Sources {
    pub(crate) snapshot: Option<Box<dyn StateSource>>,
    pub(crate) node: Option<Database>,
    pub(crate) stream: Option<Stream>,
    pub(crate) headers: HeaderSource,
    /// See [`Node`].
    pub(crate) is_node_given: bool,
    pub(crate) times_pruned: u32,
}

impl Sources {
    /// Takes in what a running node has written, and returns the greatest height that there is.
    pub(super) fn refresh(&mut self) -> Result<u64> {
        let mut tip = 0;
        // The stream is listed first, so that the database has whatever it has.
        if let Some(stream) = &mut self.stream {
            stream.refresh()?;
            tip = stream.heights.last().copied().unwrap_or(0);
        }
        if let Some(node) = &mut self.node {
            node.refresh()?;
            tip = tip.max(node.latest);
        }
        Ok(tip)
    }

    pub(super) fn node_facts(&self) -> Option<Node> {
        let latest = self.node.as_ref()?.latest;
        Some(Node { latest, is_given: self.is_node_given, times_pruned: self.times_pruned })
    }

    /// The stream's first height from `from` on, and the chain's first height.
    pub(super) fn stream_start(&self, from: u64) -> (Option<u64>, u64) {
        let Some(stream) = &self.stream else { return (None, 1) };
        let genesis = Genesis::near(stream.path()).or_else(|| self.node.as_ref()?.genesis());
        let initial = genesis.map_or(1, |genesis| genesis.initial_height());
        (stream.heights.range(from..).next().copied(), initial)
    }

    pub(super) fn explain(&self, refusal: Refusal, stored: Option<&ChainState>) -> Error {
        let node = self.node.as_ref().map(Input::place).unwrap_or_default();
        let stream = self.stream.as_ref().map(Input::place).unwrap_or_default();
        let snapshot = self.snapshot.as_ref().map(|it| it.place()).unwrap_or_default();
        let height = stored.map_or(0, |stored| stored.height);
        let gap =
            |first, until| Gap::before(first, until).map_or(String::new(), |it| it.to_string());
        match refusal {
            Refusal::FromInSnapshot => {
                failure!(Settings, "{snapshot} is a snapshot, of one height; beginning at another needs a node's database").with(Remedy::CheckFrom)
            }
            Refusal::FromAfterHeight { from, last } => from_after_last(from, last),
            Refusal::NoBase { first, initial } => {
                let gap = gap(initial, first);
                let error = failure!(Gap, "{stream} would be read from height {first}, and there is no state for it to build on: it lacks {gap}");
                error.with(Remedy::GiveState).with(Remedy::AllowPartial)
            }
            Refusal::Backwards(wanted) => crate::chain::cannot_go_back(height, wanted),
            Refusal::NeedsState(change) => {
                failure!(Conflict, "{change}, and a stream cannot make up for that").with(Remedy::ResyncFromState)
            }
            Refusal::NodePruned { until } => {
                let gap = gap(height + 1, until);
                failure!(Gap, "the database is at height {height}, and {node} has pruned what it takes to read {gap}").with(Remedy::Resync)
            }
            Refusal::StreamGap { until } => {
                let gap = gap(height + 1, until);
                let fact = format!("the tables stay at height {height}, as {stream} lacks {gap}");
                let error = match self.node {
                    Some(_) => failure!(Gap, "{fact}, and {node} does not have that either").with(Remedy::Resync),
                    None => failure!(Gap, "{fact}").with(Remedy::GiveNode).with(Remedy::ResyncFromState),
                };
                error.with(Remedy::AllowGaps)
            }
            Refusal::NoNewerState => {
                failure!(Settings, "a resync needs a newer state").with(Remedy::ResyncFromState)
            }
            Refusal::NoNextBlock => failure!(Gap, "no source has block {} or a state after it", height + 1),
            Refusal::NotReached(last) => {
                failure!(HeightUnavailable, "the sources lead to height {height}, and not to {last}")
            }
        }
    }
}
