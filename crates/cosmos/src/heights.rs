//! Sets of heights.

use std::ops::RangeInclusive;

use crate::{Error, Remedy, Result};

/// Ranges in ascending order.
pub(crate) type Heights = Vec<RangeInclusive<u64>>;

/// The first of `heights` for which `holds` is true, given that it stays true from there on.
pub(crate) fn first_where(
    heights: RangeInclusive<u64>,
    mut holds: impl FnMut(u64) -> Result<bool>,
) -> Result<Option<u64>> {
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

pub(crate) fn intersect(a: &Heights, b: &Heights) -> Heights {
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

pub(crate) fn list(heights: &Heights) -> String {
    let mut parts = Vec::new();
    for (first, last) in heights.iter().cloned().map(RangeInclusive::into_inner) {
        parts.push(if first == last { first.to_string() } else { format!("{first} to {last}") });
    }
    if parts.len() > 12 {
        let left_out = parts.len() - 10;
        parts.splice(5..5 + left_out, [format!("({left_out} more)")]);
    }
    if parts.is_empty() { "none in every store".to_owned() } else { parts.join(", ") }
}

pub(crate) fn from_after_last(from: u64, last: u64) -> Error {
    failure!(Settings, "the first height, {from}, is after the last, {last}")
        .with(Remedy::CheckFrom)
}
