//! Which blocks the tables have, and how much of each.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::heights;

/// Heights, kept as the first and last of each stretch, in ascending order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeightSet(Vec<[u64; 2]>);

impl HeightSet {
    /// Its stretches, in ascending order. No two touch.
    pub fn ranges(&self) -> impl DoubleEndedIterator<Item = RangeInclusive<u64>> {
        self.0.iter().map(|&[first, last]| first..=last)
    }

    /// Whether it has no height.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many heights it has.
    pub fn len(&self) -> u64 {
        self.0.iter().map(|[first, last]| (last - first).saturating_add(1)).sum()
    }

    /// The lowest.
    pub fn first(&self) -> Option<u64> {
        self.0.first().map(|[first, _]| *first)
    }

    /// The highest.
    pub fn last(&self) -> Option<u64> {
        self.0.last().map(|[_, last]| *last)
    }

    /// Adds `heights`.
    pub fn insert(&mut self, heights: RangeInclusive<u64>) {
        if heights.is_empty() {
            return;
        }
        let (mut first, mut last) = heights.into_inner();
        let start = self.0.partition_point(|[_, end]| end.saturating_add(1) < first);
        let end = self.0.partition_point(|[begin, _]| *begin <= last.saturating_add(1));
        if start < end {
            first = first.min(self.0[start][0]);
            last = last.max(self.0[end - 1][1]);
        }
        self.0.splice(start..end, [[first, last]]);
    }

    /// Those of its heights that `other` lacks.
    #[must_use]
    pub fn without(&self, other: &HeightSet) -> HeightSet {
        let mut rest = Vec::new();
        for &[first, last] in &self.0 {
            let mut next = Some(first);
            let overlapping = &other.0[other.0.partition_point(|[_, end]| *end < first)..];
            for &[begin, end] in overlapping.iter().take_while(|[begin, _]| *begin <= last) {
                rest.extend(next.filter(|next| *next < begin).map(|next| [next, begin - 1]));
                next = end.checked_add(1);
            }
            rest.extend(next.filter(|next| *next <= last).map(|next| [next, last]));
        }
        HeightSet(rest)
    }

    /// Those of its heights that `other` has too.
    #[must_use]
    pub fn intersection(&self, other: &HeightSet) -> HeightSet {
        self.without(&self.without(other))
    }

    /// Those of its heights that are among `heights`.
    #[must_use]
    pub fn within(&self, heights: RangeInclusive<u64>) -> HeightSet {
        self.intersection(&heights.into())
    }

    /// Whether it has `height`.
    pub fn contains(&self, height: u64) -> bool {
        !self.within(height..=height).is_empty()
    }
}

impl From<RangeInclusive<u64>> for HeightSet {
    fn from(heights: RangeInclusive<u64>) -> HeightSet {
        let mut set = HeightSet::default();
        set.insert(heights);
        set
    }
}

impl FromIterator<RangeInclusive<u64>> for HeightSet {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<u64>>>(ranges: I) -> HeightSet {
        let mut set = HeightSet::default();
        set.extend(ranges);
        set
    }
}

impl Extend<RangeInclusive<u64>> for HeightSet {
    fn extend<I: IntoIterator<Item = RangeInclusive<u64>>>(&mut self, ranges: I) {
        ranges.into_iter().for_each(|heights| self.insert(heights));
    }
}

/// As in "1 to 5, 9". The middle of a long list is left out.
impl fmt::Display for HeightSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("none");
        }
        f.write_str(&heights::list(&self.ranges().collect()))
    }
}

/// The blocks whose transactions the tables have. Each set lies within the one before it.
// The names of its fields are those of the stored cursors.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Coverage {
    /// All of them.
    pub blocks: HeightSet,
    /// Those that came with their results and events.
    pub results: HeightSet,
    /// Those whose events say how balances changed.
    pub ledger: HeightSet,
}

/// How much is known of one block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Depth {
    Header,
    Transactions,
    Results,
    Ledger,
}

impl Coverage {
    pub(crate) fn add(&mut self, height: u64, depth: Depth) {
        for (set, needed) in [
            (&mut self.blocks, Depth::Transactions),
            (&mut self.results, Depth::Results),
            (&mut self.ledger, Depth::Ledger),
        ] {
            if depth >= needed {
                set.insert(height..=height);
            }
        }
    }

    pub(crate) fn merge(&mut self, other: &Coverage) {
        self.blocks.extend(other.blocks.ranges());
        self.results.extend(other.results.ranges());
        self.ledger.extend(other.ledger.ranges());
    }

    /// The same, from `height` on.
    #[must_use]
    pub fn since(&self, height: u64) -> Coverage {
        let since = |set: &HeightSet| set.within(height..=u64::MAX);
        Coverage {
            blocks: since(&self.blocks),
            results: since(&self.results),
            ledger: since(&self.ledger),
        }
    }

    /// The least that is known of any of its blocks.
    pub(crate) fn least_depth(&self) -> Depth {
        if self.blocks.is_empty() {
            Depth::Header
        } else if self.blocks != self.results {
            Depth::Transactions
        } else if self.blocks != self.ledger {
            Depth::Results
        } else {
            Depth::Ledger
        }
    }

    /// The heights between its first block and its last that were not read.
    pub fn unread(&self) -> HeightSet {
        match (self.blocks.first(), self.blocks.last()) {
            (Some(first), Some(last)) => HeightSet::from(first..=last).without(&self.blocks),
            _ => HeightSet::default(),
        }
    }

    /// The blocks whose node had no results.
    pub fn without_results(&self) -> HeightSet {
        self.blocks.without(&self.results)
    }

    /// The blocks that have events, but none that a ledger can be made from.
    pub fn without_coin_events(&self) -> HeightSet {
        self.results.without(&self.ledger)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn set_of(bits: u32) -> (HeightSet, BTreeSet<u64>) {
        let model: BTreeSet<u64> = (0..7).filter(|bit| bits >> bit & 1 == 1).collect();
        let mut set = HeightSet::default();
        // Even heights go first, so that odd ones join stretches.
        for parity in [0, 1] {
            set.extend(model.iter().filter(|it| *it % 2 == parity).map(|&it| it..=it));
        }
        (set, model)
    }

    #[test]
    fn every_pair_of_small_sets_behaves_as_sets_do() {
        for (a, b) in (0..128).flat_map(|a| (0..128).map(move |b| (a, b))) {
            let ((mut set, model), (other, _)) = (set_of(a), set_of(b));
            assert!(set.ranges().flatten().eq(model.iter().copied()));
            assert_eq!(set.len(), model.len() as u64);
            assert_eq!(set.without(&other), set_of(a & !b).0);
            set.extend(other.ranges());
            assert_eq!(set, set_of(a | b).0);
        }
    }

    #[test]
    fn the_greatest_height_does_not_overflow() {
        let all = HeightSet::from(0..=u64::MAX);
        assert_eq!(all.within(5..=u64::MAX), HeightSet::from(5..=u64::MAX));
        assert!(all.without(&all).is_empty());
    }
}
