//! Which heights a pruned database still has.

use std::ops::RangeInclusive;

use super::Database;
use crate::iavl::Tree;
use crate::{Error, state};

type Heights = Vec<RangeInclusive<u64>>;

#[derive(Default)]
pub(super) struct Retained {
    /// In every store.
    pub(super) common: Heights,
    /// In the stores that reach back furthest, and their names.
    longest: (Heights, String),
}

pub(super) fn describe(database: &mut Database, only: &[String]) -> Result<String, Error> {
    let Retained { common, longest: (longest, stores) } = survey(database, only)?;
    Ok(match longest {
        _ if longest.is_empty() => format!("Its latest height is {}", database.latest),
        _ if longest == common => format!("Retained heights: {}", list(&common)),
        _ => format!(
            "Retained heights: {}. Some stores keep {}: read those with --only {stores}",
            list(&common),
            list(&longest)
        ),
    })
}

pub(super) fn survey(database: &mut Database, only: &[String]) -> Result<Retained, Error> {
    let latest = database.latest;
    let info = database.required_commit_info(latest, only)?;
    let selected = state::select(&info.trees.keys().cloned().collect::<Vec<_>>(), only)?;

    let mut by_store: Vec<(&str, Heights)> = Vec::new();
    for (store, tree) in info.trees.iter().filter(|(store, _)| selected.contains(store)) {
        let offset = latest.saturating_sub(tree.version);
        let versions = Tree::new(&mut database.db, store).versions(tree.version.min(latest))?;
        let heights: Heights =
            versions.iter().map(|range| range.start() + offset..=range.end() + offset).collect();
        // Nodes do not always keep roots for a store that has stayed empty.
        if !heights.is_empty() {
            by_store.push((store, heights));
        }
    }
    let Some((_, longest)) = by_store.iter().min_by_key(|(_, heights)| heights[0].start()) else {
        return Ok(Retained::default());
    };
    let oldest = *longest[0].start();

    let mut common = longest.clone();
    for (store, heights) in &by_store {
        // Before an upgrade added it, a store is not needed.
        let added = first_where(oldest..=*heights[0].start(), |height| {
            Ok(database.commit_info(height)?.is_none_or(|info| info.trees.contains_key(*store)))
        })?;
        let before = added.filter(|&added| added > oldest).map(|added| oldest..=added - 1);
        common = intersect(
            &common,
            &before.into_iter().chain(heights.iter().cloned()).collect::<Heights>(),
        );
    }
    let stores = by_store.iter().filter(|(_, heights)| heights == longest).map(|(store, _)| *store);
    Ok(Retained { common, longest: (longest.clone(), stores.collect::<Vec<_>>().join(",")) })
}

/// The first of `heights` for which `holds` is true, given that it stays true from there on.
pub(crate) fn first_where(
    heights: RangeInclusive<u64>,
    mut holds: impl FnMut(u64) -> Result<bool, Error>,
) -> Result<Option<u64>, Error> {
    let (mut low, mut high) = heights.into_inner();
    while low < high {
        let middle = low.midpoint(high);
        if holds(middle)? {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    Ok((low == high && holds(low)?).then_some(low))
}

fn intersect(a: &Heights, b: &Heights) -> Heights {
    let mut common = Heights::new();
    let (mut a, mut b) = (&a[..], &b[..]);
    while let ([x, a_rest @ ..], [y, b_rest @ ..]) = (a, b) {
        let overlap = *x.start().max(y.start())..=*x.end().min(y.end());
        match common.last_mut() {
            _ if overlap.is_empty() => {}
            Some(last) if last.end() + 1 == *overlap.start() => {
                *last = *last.start()..=*overlap.end()
            }
            _ => common.push(overlap),
        }
        (a, b) = if x.end() < y.end() { (a_rest, b) } else { (a, b_rest) };
    }
    common
}

fn list(heights: &Heights) -> String {
    let mut parts: Vec<String> = heights
        .iter()
        .map(|range| match range.start() == range.end() {
            true => range.start().to_string(),
            false => format!("{} to {}", range.start(), range.end()),
        })
        .collect();
    if parts.len() > 12 {
        let left_out = parts.len() - 10;
        parts.splice(5..5 + left_out, [format!("({left_out} more)")]);
    }
    if parts.is_empty() { "none in every store".to_owned() } else { parts.join(", ") }
}
