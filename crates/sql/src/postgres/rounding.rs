//! Keeps PostgreSQL from rounding amounts.
//!
//! Its `numeric` is exact except in division, which keeps about 16 significant digits or just the
//! whole part: an 18-decimal token's amount divided by 1e18 silently loses its last digits. And
//! `10^18` is a float, which turns an amount that it meets into one. Only the server knows which
//! operators are those, so it is asked for the query's parse tree.

use crate::Error;
use crate::dialect::reciprocal_of_power_of_ten;

// Object ids in `pg_catalog`, which never change.
const NUMERIC: &str = "1700";
const NUMERIC_DIV: &str = "1727";
const NUMERIC_AVG: &str = "2103";
/// Of `bigint`, `integer` and `smallint`; they return `numeric`.
const INTEGER_AVGS: [&str; 3] = ["2100", "2101", "2102"];
const NUMERIC_OF_JSONB: &str = "3449";
const FLOAT_OF_NUMERIC: &str = "1746";
const FLOAT_POWERS: [&str; 3] = ["232", "1346", "1368"];
/// They keep 16 places, or digits.
const NUMERIC_POWERS: [&str; 3] = ["1738", "1739", "2169"];
const IMPLICIT_CAST: &str = "2";

/// A literal of more digits counts as an amount, as it does on SQLite.
const FLOAT_DIGITS: usize = 15;

pub(super) fn may_round(sql: &str) -> bool {
    let sql = sql.to_ascii_lowercase();
    ["/", "^", "avg", "pow"].iter().any(|word| sql.contains(word))
}

/// What is at or under a node.
#[derive(Clone, Copy, Default)]
struct Found {
    amount: bool,
    rounded: Option<Rounding>,
    float_power: bool,
    amount_made_float: bool,
    estimate_asked_for: bool,
}

#[derive(Clone, Copy)]
enum Rounding {
    Division,
    Average,
    Power,
}

#[derive(Default)]
struct Node<'a> {
    kind: &'a str,
    function: &'a str,
    is_implicit: bool,
    is_numeric_literal: bool,
    offset: Option<usize>,
    found: Found,
}

/// The division that starts at a byte of the query, and the multiplication to put in its place.
type Edit = (std::ops::Range<usize>, String);

/// Turns each division by a power of ten into a multiplication, and refuses whatever else would
/// round an amount, or round a number that meets one.
pub(super) fn make_exact(mut sql: String, parse_tree: &str) -> Result<String, Error> {
    // The tree is written `{NODE :field value :field {NODE ...}}`, with `\` before special characters.
    let plain = ["\\\\", "\\{", "\\}", "\\ "]
        .iter()
        .fold(parse_tree.to_owned(), |tree, escaped| tree.replace(escaped, "_"));
    let spaced = plain.replace('{', " { ").replace('}', " } ");
    let mut open: Vec<Node<'_>> = Vec::new();
    let mut edits: Vec<Edit> = Vec::new();
    let mut rounded_in_subquery = None;
    let mut previous = "";
    for token in spaced.split_whitespace() {
        match (previous, token, open.last_mut()) {
            ("{", kind, _) => open.push(Node { kind, ..Node::default() }),
            (_, "}", Some(_)) => {
                let node = open.pop().unwrap_or_default();
                let found = node.close(&sql, &mut edits)?;
                match open.last_mut() {
                    Some(parent) => parent.found = parent.found.with(found),
                    // Where a subquery's column goes is not followed, so it may meet any amount.
                    None => Found { rounded: rounded_in_subquery, ..found }.check_rounding()?,
                }
                rounded_in_subquery =
                    rounded_in_subquery.or(found.rounded.filter(|_| node.kind == "QUERY"));
            }
            (":opfuncid" | ":funcid" | ":aggfnoid" | ":winfnoid", function, Some(node)) => {
                node.function = function
            }
            (":funcformat", IMPLICIT_CAST, Some(node)) => node.is_implicit = true,
            (":consttype", NUMERIC, Some(node)) => node.is_numeric_literal = true,
            // A column, or a cast from text.
            (":vartype" | ":resulttype", NUMERIC, Some(node)) => node.found.amount = true,
            (":location", offset, Some(node)) => node.offset = offset.parse().ok(),
            _ => {}
        }
        previous = token;
    }
    edits.sort_by_key(|(range, _)| range.start);
    edits.dedup();
    for (range, multiplication) in edits.into_iter().rev() {
        sql.replace_range(range, &multiplication);
    }
    Ok(sql)
}

impl Node<'_> {
    fn close(&self, sql: &str, edits: &mut Vec<Edit>) -> Result<Found, Error> {
        let mut found = self.found;
        let written = self.offset.and_then(|offset| sql.get(offset..)).unwrap_or_default();
        let digits = || {
            leading_number(written.trim_start_matches(['-', ' ']))
                .bytes()
                .filter(u8::is_ascii_digit)
                .count()
        };
        found.amount |= self.function == NUMERIC_OF_JSONB
            || (self.is_numeric_literal && digits() > FLOAT_DIGITS);
        found.float_power |= FLOAT_POWERS.contains(&self.function);
        match self.function {
            NUMERIC_DIV => match self.offset.and_then(|offset| as_multiplication(sql, offset)) {
                Some(edit) => edits.push(edit),
                None => found.rounded = Some(Rounding::Division),
            },
            average if average == NUMERIC_AVG || INTEGER_AVGS.contains(&average) => {
                found.rounded = Some(Rounding::Average)
            }
            power if NUMERIC_POWERS.contains(&power) => found.rounded = Some(Rounding::Power),
            FLOAT_OF_NUMERIC if self.is_implicit => found.amount_made_float |= found.amount,
            // What comes out of the cast is a float, and no longer an amount.
            FLOAT_OF_NUMERIC => return Ok(Found { estimate_asked_for: true, ..Found::default() }),
            _ => {}
        }
        if !self.function.is_empty()
            || ["CASEEXPR", "COALESCEEXPR", "MINMAXEXPR"].contains(&self.kind)
        {
            found.check_rounding()?;
            if found.float_power && found.amount_made_float && !found.estimate_asked_for {
                return Err(Error::query(
                    "a power such as 10^18 is a float, and would round an amount. Write it as 1e18",
                ));
            }
        }
        Ok(found)
    }
}

impl Found {
    fn with(self, other: Found) -> Found {
        Found {
            amount: self.amount || other.amount,
            rounded: self.rounded.or(other.rounded),
            float_power: self.float_power || other.float_power,
            amount_made_float: self.amount_made_float || other.amount_made_float,
            estimate_asked_for: self.estimate_asked_for || other.estimate_asked_for,
        }
    }

    fn check_rounding(self) -> Result<(), Error> {
        match self.rounded.filter(|_| self.amount) {
            Some(Rounding::Division) => Err(Error::inexact_division()),
            Some(Rounding::Average) => Err(Error::inexact_average()),
            Some(Rounding::Power) => {
                Err(Error::query("a power may be rounded. Write it out, as 1e18, 1e-18 or a * a"))
            }
            None => Ok(()),
        }
    }
}

fn leading_number(text: &str) -> &str {
    &text[..text.find(|c: char| !c.is_ascii_digit() && !".eE_".contains(c)).unwrap_or(text.len())]
}

/// For the `/` at `offset`, if all of its divisor is a power of ten.
fn as_multiplication(sql: &str, offset: usize) -> Option<Edit> {
    let divisor = sql.get(offset..)?.strip_prefix('/')?.trim_start();
    let inner = divisor.strip_prefix('(').map(str::trim_start);
    let number = leading_number(inner.unwrap_or(divisor));
    let after = match inner {
        Some(inner) => inner[number.len()..].trim_start().strip_prefix(')')?,
        None => &divisor[number.len()..],
    };
    // These bind tighter than division, or may hide what does.
    let goes_on =
        ["^", ":", "[", "/*", "--"].iter().any(|next| after.trim_start().starts_with(next));
    let reciprocal = reciprocal_of_power_of_ten(number).filter(|_| !goes_on)?;
    // With a point, it is a `numeric` even when it is 1.
    Some((
        offset..sql.len() - after.len(),
        format!(" * {reciprocal}{} ", if reciprocal.contains('.') { "" } else { ".0" }),
    ))
}
