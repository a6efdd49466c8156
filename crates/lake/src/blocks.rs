//! What an export says of a chain's blocks, and the check that its parts have one chain.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The first and the last height of each stretch, in ascending order.
pub type Heights = Vec<[u64; 2]>;

/// The blocks whose transactions an export has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Blocks {
    /// The chain's id, if the source gave one.
    pub chain_id: Option<String>,
    /// All of them. Each is also in one of the three lists that follow.
    pub heights: Heights,
    /// Those that have their balance changes.
    pub ledger: Heights,
    /// Those whose node had not kept their results, and so their events.
    pub without_results: Heights,
    /// Those that have events, but none that a ledger can be made from.
    pub without_coin_events: Heights,
}

impl Blocks {
    /// What all `parts` have together. `None` if there are none.
    pub(crate) fn of_all<'a>(parts: impl Iterator<Item = &'a Blocks> + Clone) -> Option<Blocks> {
        let all = |list: fn(&Blocks) -> &Heights| join(parts.clone().flat_map(list).copied());
        Some(Blocks {
            chain_id: parts.clone().next()?.chain_id.clone(),
            heights: all(|part| &part.heights),
            ledger: all(|part| &part.ledger),
            without_results: all(|part| &part.without_results),
            without_coin_events: all(|part| &part.without_coin_events),
        })
    }
}

fn join(stretches: impl Iterator<Item = [u64; 2]>) -> Heights {
    let mut heights = Vec::from_iter(stretches);
    heights.sort_unstable();
    heights.dedup_by(|[first, last], [_, end]| {
        let touches = *first <= end.saturating_add(1);
        if touches {
            *end = (*end).max(*last);
        }
        touches
    });
    heights
}

/// Consecutive blocks that a part has read, with the hashes that join them to their neighbours.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    /// The first height and the last.
    pub heights: [u64; 2],
    /// The hash of the block before them.
    pub parent_hash: Option<String>,
    /// The hash of the last of them.
    pub hash: Option<String>,
}

/// Checks that `segments`, each with its part, have every one of `heights` once, and are one chain.
/// The error's message can follow "as".
pub(crate) fn check_chain(heights: [u64; 2], mut segments: Vec<(usize, &Segment)>) -> Result<()> {
    segments.sort_by_key(|(_, segment)| segment.heights);
    let ends = segments.iter().map(|(_, segment)| segment.heights[1].saturating_add(1));
    let starts = segments.iter().map(|(_, segment)| segment.heights[0]);
    let expected = [heights[0]].into_iter().chain(ends);
    let found = starts.chain([heights[1].saturating_add(1)]);
    if let Some((expected, found)) = expected.zip(found).find(|(a, b)| a != b) {
        let height = expected.min(found);
        return Err(Error::conflict(format!("they do not have block {height} exactly once")));
    }
    for ((lower_part, lower), (upper_part, upper)) in segments.iter().zip(segments.iter().skip(1)) {
        if lower.hash != upper.parent_hash {
            return Err(Error::conflict(format!(
                "block {} of part {upper_part} does not follow block {} of part {lower_part}",
                upper.heights[0], lower.heights[1]
            )));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks heights 3 to 9, where each block's hash is its height, but for the parent of `fork`.
    fn problem(stretches: &[[u64; 2]], fork: u64) -> Option<String> {
        let segment = |&[first, last]: &[u64; 2]| Segment {
            heights: [first, last],
            parent_hash: Some((if first == fork { 0 } else { first - 1 }).to_string()),
            hash: Some(last.to_string()),
        };
        let segments = Vec::from_iter(stretches.iter().map(segment));
        check_chain([3, 9], segments.iter().enumerate().collect()).err().map(|it| it.to_string())
    }

    #[test]
    fn segments_must_have_each_height_once_and_join() {
        assert_eq!(problem(&[[3, 4], [8, 9], [5, 7]], 3), None);
        for (stretches, fork, phrase) in [
            (&[][..], 0, "block 3 exactly"),
            (&[[4, 9]], 0, "block 3 exactly"),
            (&[[3, 8]], 0, "block 9 exactly"),
            (&[[3, 10]], 0, "block 10 exactly"),
            (&[[3, 4], [6, 9]], 0, "block 5 exactly"),
            (&[[3, 6], [6, 9]], 0, "block 6 exactly"),
            (&[[6, 9], [3, 5]], 6, "block 6 of part 0 does not follow block 5 of part 1"),
        ] {
            assert!(problem(stretches, fork).unwrap().contains(phrase), "{stretches:?}");
        }
    }

    #[test]
    fn stretches_that_touch_become_one() {
        assert_eq!(join([[8, 9], [1, 2], [5, 5], [3, 3], [6, 7]].into_iter()), [[1, 3], [5, 9]]);
    }
}
