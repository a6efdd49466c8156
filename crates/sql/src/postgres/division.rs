//! Keeps PostgreSQL from rounding amounts.
//!
//! Its `numeric` is exact except in division, which keeps about 16 significant digits or just the
//! whole part: an 18-decimal token's amount divided by 1e18 silently loses its last digits. Only
//! the server knows which `/` is that one, so it is asked for the query's parse tree.

use crate::Error;
use crate::dialect::reciprocal_of_power_of_ten;

// Object ids in `pg_catalog`, which never change.
const NUMERIC: &str = "1700";
const NUMERIC_DIV: &str = "1727";
const NUMERIC_AVG: &str = "2103";

pub(super) fn may_divide(sql: &str) -> bool {
    sql.contains('/') || sql.to_ascii_lowercase().contains("avg")
}

#[derive(Default)]
struct Node {
    divides: bool,
    averages: bool,
    /// A `numeric` column is at or under it.
    has_amount: bool,
    offset: Option<usize>,
}

/// Turns each division of an amount by a power of ten into a multiplication, and refuses the rest.
pub(super) fn make_exact(mut sql: String, parse_tree: &str) -> Result<String, Error> {
    let mut offsets = amount_divisions(parse_tree)?;
    offsets.sort_unstable();
    offsets.dedup();
    for offset in offsets.into_iter().rev() {
        let divisor = sql
            .get(offset..)
            .and_then(|rest| rest.strip_prefix('/'))
            .ok_or_else(Error::inexact_division)?
            .trim_start();
        let after = divisor.trim_start_matches(|c: char| c.is_ascii_digit() || ".eE_".contains(c));
        // These bind tighter than division, so the number would not be the whole divisor.
        let is_whole = !after.trim_start().starts_with(['^', ':', '['])
            && !after.trim_start().starts_with("/*")
            && !after.trim_start().starts_with("--");
        let reciprocal = reciprocal_of_power_of_ten(&divisor[..divisor.len() - after.len()])
            .filter(|_| is_whole);
        let end = sql.len() - after.len();
        sql.replace_range(
            offset..end,
            &format!(" * {} ", reciprocal.ok_or_else(Error::inexact_division)?),
        );
    }
    Ok(sql)
}

/// The tree is written `{NODE :field value :field {NODE ...}}`, with `\` before special characters.
fn amount_divisions(parse_tree: &str) -> Result<Vec<usize>, Error> {
    let spaced =
        parse_tree.replace("\\\\", "_").replace("\\{", "_").replace("\\}", "_").replace("\\ ", "_");
    let spaced = spaced.replace('{', " { ").replace('}', " } ");
    let mut open: Vec<Node> = Vec::new();
    let mut offsets = Vec::new();
    let mut previous = "";
    for token in spaced.split_whitespace() {
        match (previous, token, open.last_mut()) {
            (_, "{", _) => open.push(Node::default()),
            (_, "}", Some(_)) => {
                let node = open.pop().unwrap_or_default();
                if node.has_amount && node.averages {
                    return Err(Error::inexact_average());
                } else if node.has_amount && node.divides {
                    offsets.push(node.offset.ok_or_else(Error::inexact_division)?);
                }
                open.last_mut().into_iter().for_each(|parent| parent.has_amount |= node.has_amount);
            }
            (":opfuncid", NUMERIC_DIV, Some(node)) => node.divides = true,
            (":aggfnoid" | ":winfnoid", NUMERIC_AVG, Some(node)) => node.averages = true,
            (":vartype", NUMERIC, Some(node)) => node.has_amount = true,
            (":location", offset, Some(node)) => node.offset = offset.parse().ok(),
            _ => {}
        }
        previous = token;
    }
    Ok(offsets)
}
