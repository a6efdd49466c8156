//! Which span of the ledger to check next, and against what. It does no I/O.

use rowcast_cosmos::HeightSet;

/// The heights of the opening and of the closing balances. Its blocks are those after the first.
pub(super) type Span = [u64; 2];

/// Where verified balances come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// The table of balances, which has just been found equal to a node's state.
    Table,
    /// The database of the node with this number.
    Trees(usize),
    History,
    /// The snapshot with this number.
    Snapshot(usize),
}

/// The heights at which each origin has balances. Of two for one height, the earlier is taken.
pub(super) type Available = Vec<(Origin, HeightSet)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Step {
    pub(super) span: Span,
    pub(super) method: Method,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// By what differs between two trees of the node with this number.
    Diff(usize),
    /// Block by block, by the history.
    History,
    /// By all balances at both ends, which have none between them.
    States([Origin; 2]),
}

/// The first span that begins at `done` or later, and has a ledger throughout.
pub(super) fn next(ledger: &HeightSet, available: &Available, done: u64) -> Option<Step> {
    let mut stretches = ledger.ranges().filter(|stretch| *stretch.end() > done);
    stretches.find_map(|stretch| {
        let ends = stretch.start().saturating_sub(1).max(done)..=*stretch.end();
        let within =
            available.iter().map(|(origin, heights)| (*origin, heights.within(ends.clone())));
        first_step(&within.collect())
    })
}

fn first_step(available: &Available) -> Option<Step> {
    let lowest = |least: u64, is_wanted: fn(Origin) -> bool| {
        let wanted = available.iter().filter(|(origin, _)| is_wanted(*origin));
        let firsts = wanted.filter_map(|(origin, heights)| {
            Some((*origin, heights.within(least..=u64::MAX).first()?))
        });
        firsts.min_by_key(|(_, height)| *height)
    };
    let (opening, from) = lowest(0, |_| true)?;
    let (closing, to) = lowest(from + 1, |_| true)?;
    for (origin, heights) in available.iter().filter(|(_, heights)| heights.first() == Some(from)) {
        let (method, last) = match *origin {
            Origin::Trees(node) => (Method::Diff(node), heights.last()?),
            Origin::History => {
                // Trees are proven now, so they take over where they begin.
                let trees = lowest(from + 1, |origin| matches!(origin, Origin::Trees(_)));
                let unbroken = *heights.ranges().next()?.end();
                (Method::History, trees.map_or(unbroken, |(_, height)| unbroken.min(height)))
            }
            Origin::Table | Origin::Snapshot(_) => continue,
        };
        if last > from {
            return Some(Step { span: [from, last], method });
        }
    }
    Some(Step { span: [from, to], method: Method::States([opening, closing]) })
}

/// Where to split a span: one of `heights` inside it, near its middle.
pub(super) fn middle(heights: &HeightSet, [from, to]: Span) -> Option<u64> {
    let half = from.midpoint(to).max(from + 1);
    let above = heights.within(half..=to - 1).first();
    above.or_else(|| heights.within(from + 1..=half - 1).last())
}

#[cfg(test)]
mod tests {
    use super::Method::{Diff, States};
    use super::Origin::{History, Snapshot, Table, Trees};
    use super::*;

    type Stretches<'a> = &'a [[u64; 2]];

    fn set(stretches: Stretches) -> HeightSet {
        HeightSet::from_iter(stretches.iter().map(|&[first, last]| first..=last))
    }

    #[track_caller]
    fn check(ledger: Stretches, available: &[(Origin, Stretches)], expected: &[(Span, Method)]) {
        let available = available.iter().map(|(origin, heights)| (*origin, set(heights))).collect();
        let after = |done| next(&set(ledger), &available, done);
        let steps = std::iter::successors(after(0), |step| after(step.span[1]));
        assert_eq!(steps.map(|step| (step.span, step.method)).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn spans_reach_as_far_as_the_balances_and_never_cross_a_hole() {
        let archive: (Origin, Stretches) = (Trees(0), &[[1, 100]]);
        check(&[[1, 100]], &[(Table, &[[100, 100]]), archive], &[([1, 100], Diff(0))]);
        check(
            &[[5, 9], [11, 11], [90, 200]],
            &[archive],
            &[([4, 9], Diff(0)), ([10, 11], Diff(0)), ([89, 100], Diff(0))],
        );
        check(&[[1, 100]], &[(Table, &[[100, 100]]), (Trees(0), &[[100, 100]])], &[]);
        check(
            &[[1, 49], [51, 100]],
            &[(Trees(0), &[[10, 10], [60, 60], [98, 100]])],
            &[([60, 100], Diff(0))],
        );
        check(
            &[[1, 100]],
            &[(Trees(0), &[[90, 100]]), (Trees(1), &[[20, 40]]), (Snapshot(0), &[[10, 10]])],
            &[
                ([10, 20], States([Snapshot(0), Trees(1)])),
                ([20, 40], Diff(1)),
                ([40, 90], States([Trees(1), Trees(0)])),
                ([90, 100], Diff(0)),
            ],
        );
        check(
            &[[1, 100]],
            &[
                (Trees(0), &[[90, 100]]),
                (History, &[[5, 30], [50, 100]]),
                (Snapshot(0), &[[60, 60]]),
            ],
            &[
                ([5, 30], Method::History),
                ([30, 50], States([History, History])),
                ([50, 90], Method::History),
                ([90, 100], Diff(0)),
            ],
        );
    }

    #[test]
    fn a_span_is_split_at_a_retained_height_inside_it() {
        let heights = set(&[[10, 10], [20, 20], [97, 100]]);
        let spans = [[10, 100], [10, 97], [10, 20], [97, 100], [98, 100], [99, 100]];
        assert_eq!(
            spans.map(|span| middle(&heights, span)),
            [Some(97), Some(20), None, Some(98), Some(99), None]
        );
    }
}
