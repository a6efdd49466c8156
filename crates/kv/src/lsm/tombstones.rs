//! Range deletions.

use std::collections::BinaryHeap;

use super::run::TableMeta;

/// Deletes the writes before `sequence` of the keys from `start` up to, and without, `end`.
pub(super) struct Tombstone {
    start: Vec<u8>,
    end: Vec<u8>,
    sequence: u64,
}

impl Tombstone {
    pub(super) fn new(start: &[u8], end: &[u8], sequence: u64) -> Tombstone {
        Tombstone { start: start.to_vec(), end: end.to_vec(), sequence }
    }
}

/// Tombstones, cut so that none overlap.
#[derive(Default)]
pub(super) struct Tombstones {
    /// In order: a key, and the newest tombstone from there to the next.
    steps: Vec<(Vec<u8>, Option<u64>)>,
}

impl Tombstones {
    pub(super) fn new(mut tombstones: Vec<Tombstone>) -> Tombstones {
        tombstones.sort_unstable_by(|a, b| a.start.cmp(&b.start));
        let mut bounds: Vec<_> = tombstones.iter().flat_map(|one| [&one.start, &one.end]).collect();
        bounds.sort_unstable();
        bounds.dedup();
        let mut ahead = tombstones.iter().peekable();
        let (mut begun, mut steps) = (BinaryHeap::new(), Vec::new());
        for bound in bounds {
            while let Some(tombstone) = ahead.next_if(|tombstone| tombstone.start == *bound) {
                begun.push((tombstone.sequence, &tombstone.end));
            }
            while begun.peek().is_some_and(|&(_, end)| end <= bound) {
                begun.pop();
            }
            steps.push((bound.clone(), begun.peek().map(|&(sequence, _)| sequence)));
        }
        Tombstones { steps }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// The sequence of the newest tombstone over `key`.
    pub(super) fn covering(&self, key: &[u8]) -> Option<u64> {
        let after = self.steps.partition_point(|(bound, _)| &bound[..] <= key);
        self.steps[..after].last()?.1
    }

    /// The sequence below which these tombstones, those of `table`, delete the writes of `key`.
    /// A file's tombstones can reach past the table's bounds, and count only within them.
    pub(super) fn deleted_below(&self, table: &TableMeta, key: &[u8]) -> u64 {
        match self.covering(key) {
            Some(sequence) if table.covers(key) => table.global_sequence.unwrap_or(sequence),
            _ => 0,
        }
    }

    /// The bytes that they take in memory.
    pub(super) fn weight(&self) -> usize {
        self.steps.iter().map(|step| size_of_val(step) + step.0.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use rowcast_testkit::Random;

    use super::*;

    #[test]
    fn the_newest_of_overlapping_tombstones_counts() {
        let mut random = Random(1);
        for count in 0..200 {
            let spans: Vec<_> =
                (0..count % 9).map(|_| [(); 3].map(|()| random.below(12) as u8)).collect();
            let tombstone =
                |&[start, end, at]: &[u8; 3]| Tombstone::new(&[start], &[end], at.into());
            let tombstones = Tombstones::new(spans.iter().map(tombstone).collect());
            for key in 0..13 {
                let over = spans.iter().filter(|[start, end, _]| (start..end).contains(&&key));
                assert_eq!(tombstones.covering(&[key]), over.map(|span| span[2].into()).max());
            }
        }
    }
}
