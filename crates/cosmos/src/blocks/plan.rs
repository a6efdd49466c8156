//! Decides which blocks to read. It does no I/O.

use crate::coverage::HeightSet;

pub(super) struct Planner<'a> {
    /// What the source has.
    pub(super) available: &'a HeightSet,
    /// What the tables have.
    pub(super) stored: &'a HeightSet,
    /// The first height that is wanted. `None` is the source's lowest.
    pub(super) first: Option<u64>,
    /// Whether the user named that height.
    pub(super) is_first_given: bool,
    /// The last height that is wanted.
    pub(super) last: Option<u64>,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Plan {
    /// The blocks to read above the highest that the tables have.
    pub(super) tip: HeightSet,
    /// Those to read below it.
    pub(super) backfill: HeightSet,
    /// The blocks that are due, and that the source has pruned.
    pub(super) pruned: HeightSet,
}

impl Planner<'_> {
    pub(super) fn plan(&self) -> Plan {
        let (Some(lowest), Some(highest)) = (self.available.first(), self.available.last()) else {
            return Plan::default();
        };
        let last = self.last.map_or(highest, |last| last.min(highest));
        let next = self.stored.last().map(|stored| stored.saturating_add(1));
        let first = self.first.unwrap_or(next.map_or(lowest, |next| next.min(lowest)));
        let missing = HeightSet::from(first..=last).without(self.stored);
        let mut pruned = missing.without(self.available);
        let readable = missing.without(&pruned);
        let above = next.unwrap_or(0)..=u64::MAX;
        if !self.is_first_given {
            // A hole below the highest block was accepted when it was made.
            pruned = pruned.within(above.clone());
        }
        let tip = readable.within(above);
        Plan { backfill: readable.without(&tip), tip, pruned }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(text: &str) -> HeightSet {
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap();
            first.parse().unwrap()..=last.parse().unwrap()
        };
        HeightSet::from_iter(text.split_whitespace().map(range))
    }

    #[test]
    fn each_case_has_its_plan() {
        let (given, kept) = (|height| (Some(height), true), |height| (Some(height), false));
        let lowest = (None, false);
        for (available, stored, (first, is_first_given), last, [tip, backfill, pruned]) in [
            ("", "1-5", lowest, None, ["", "", ""]),
            ("20-90", "", lowest, None, ["20-90", "", ""]),
            ("20-90", "", given(50), Some(60), ["50-60", "", ""]),
            ("20-90", "", given(95), None, ["", "", ""]),
            ("20-90", "", given(10), None, ["20-90", "", "10-19"]),
            ("20-90", "10-70", given(10), None, ["71-90", "", ""]),
            ("20-90", "50-70", kept(50), None, ["71-90", "", ""]),
            ("20-90", "50-70", given(30), None, ["71-90", "30-49", ""]),
            ("20-90", "30-35 50-70", kept(30), None, ["71-90", "36-49", ""]),
            ("20-90", "50-70", lowest, Some(40), ["", "20-40", ""]),
            ("20-90", "1-5", kept(1), None, ["20-90", "", "6-19"]),
            ("20-90", "1-5", lowest, None, ["20-90", "", "6-19"]),
            ("20-90", "1-5", given(40), None, ["40-90", "", ""]),
            ("20-90", "1-5 20-70", kept(1), None, ["71-90", "", ""]),
            ("20-90", "50-200", kept(50), None, ["", "", ""]),
        ] {
            let (available, stored) = (&set(available), &set(stored));
            let plan = Planner { available, stored, first, is_first_given, last }.plan();
            let expected = Plan { tip: set(tip), backfill: set(backfill), pruned: set(pruned) };
            assert_eq!(plan, expected, "{available}; {stored}; {first:?} to {last:?}");
        }
    }
}
