//! Which heights a pruned database still has.

use rowcast_kv::KvReader;

use super::commit_info::CommitInfo;
use crate::heights::{self, Heights};
use crate::iavl::Tree;
use crate::{Error, Remedy, Result, options};

#[derive(Default)]
pub(super) struct Retained {
    /// The heights that every store has.
    pub(super) common: Heights,
    /// The heights of the stores that reach back furthest.
    longest: Heights,
    longest_stores: Vec<String>,
}

impl Retained {
    /// `info` is the commit of the `latest` height.
    pub(super) fn find(
        db: &mut dyn KvReader,
        latest: u64,
        info: &CommitInfo,
        only: &[String],
    ) -> Result<Retained> {
        let mut by_store: Vec<(String, Heights)> = Vec::new();
        for store in options::select(&info.stores(), only)? {
            let version = info.trees[&store].version;
            let offset = latest.saturating_sub(version);
            let versions = Tree::new(db, &store).versions(version.min(latest))?;
            // Nodes do not always keep roots for a store that has stayed empty.
            if !versions.is_empty() {
                let heights =
                    versions.iter().map(|range| range.start() + offset..=range.end() + offset);
                by_store.push((store, heights.collect()));
            }
        }
        let Some((_, longest)) = by_store.iter().min_by_key(|(_, heights)| heights[0].start())
        else {
            return Ok(Retained::default());
        };
        let oldest = *longest[0].start();

        let (mut common, mut longest_stores) = (longest.clone(), Vec::new());
        for (store, heights) in &by_store {
            // Before an upgrade added it, a store is not needed.
            let added = heights::first_where(oldest..=*heights[0].start(), |height| {
                Ok(CommitInfo::read(db, height)?.is_none_or(|info| info.trees.contains_key(store)))
            })?;
            let before = added.filter(|&added| added > oldest).map(|added| oldest..=added - 1);
            common =
                heights::intersect(&common, &before.into_iter().chain(heights.clone()).collect());
            if heights == longest {
                longest_stores.push(store.clone());
            }
        }
        Ok(Retained { common, longest: longest.clone(), longest_stores })
    }

    /// The error for a height that is not retained.
    pub(super) fn explain(self, problem: &str, latest: u64) -> Error {
        let [common, longest] = [&self.common, &self.longest].map(heights::list);
        let error = failure!(HeightUnavailable, "{problem}");
        if self.longest.is_empty() {
            return error.note(format!("Its latest height is {latest}"));
        }
        let error = error.note(format!("Retained heights: {common}"));
        if self.longest == self.common {
            return error;
        }
        error
            .note(format!("Some stores keep {longest}"))
            .with(Remedy::SelectStores(self.longest_stores))
    }
}
