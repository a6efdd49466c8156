//! `median`, which PostgreSQL lacks. Defining it would need a privilege, so each call is written out.

use super::Postgres;
use crate::Error;
use crate::backend::Backend;
use crate::tokens::{Token, are_at, closing, tokens};

/// These surround a call's arguments and filter. `array_agg` names only columns of the outer query,
/// and so aggregates that query's rows. Halving by a product keeps every digit.
const BEFORE: &str = "(SELECT min(_rowcast_value) * 0.5 + max(_rowcast_value) * 0.5 AS median \
    FROM (SELECT _rowcast_value, row_number() OVER (ORDER BY _rowcast_value) AS place, count(*) OVER () AS size \
    FROM unnest(array_agg";
const AFTER: &str = ") AS _rowcast_value WHERE _rowcast_value IS NOT NULL) AS ranked \
    WHERE place IN ((size + 1) / 2, size / 2 + 1))";

impl Postgres {
    /// `sql` without calls of `median`, unless the database has a function of that name.
    pub(super) fn expand_medians(&mut self, sql: &str) -> Result<String, Error> {
        const OWN: &str =
            "SELECT 1 FROM pg_proc WHERE proname = 'median' AND pg_function_is_visible(oid)";
        let tokens = tokens(sql, &self.dialect);
        let calls: Vec<(usize, usize)> = (0..tokens.len())
            .filter_map(|first| Some((first, call_end(&tokens, first)?)))
            .collect();
        if calls.is_empty() || !self.select(OWN)?.is_empty() {
            return Ok(sql.to_owned());
        }
        let mut edits = Vec::new();
        for (first, last) in calls {
            if are_at(&tokens, last + 1, &["over"]) {
                return Err(Error::query("median() may not be used as a window function"));
            }
            let end = tokens[last].span.end;
            edits.extend([(tokens[first].span.clone(), BEFORE), (end..end, AFTER)]);
        }
        edits.sort_by_key(|(span, _)| (span.start, span.end));
        let (mut expanded, mut copied) = (String::new(), 0);
        for (span, text) in edits {
            expanded.extend([&sql[copied..span.start], text]);
            copied = span.end;
        }
        Ok(expanded + &sql[copied..])
    }
}

/// If a call of `median` begins at `first`, the position of its last token.
fn call_end(tokens: &[Token<'_>], first: usize) -> Option<usize> {
    if !are_at(tokens, first, &["median", "("]) {
        return None;
    }
    let close = closing(tokens, first + 1)?;
    // A table with a list of columns looks the same.
    let is_alias = tokens[..first].last().is_some_and(|before| before.is("as") || before.is("."));
    let is_common_table =
        ["(", "not", "materialized"].iter().any(|next| are_at(tokens, close + 1, &["as", next]));
    if is_alias || is_common_table {
        None
    } else if are_at(tokens, close + 1, &["filter", "("]) {
        closing(tokens, close + 2)
    } else {
        Some(close)
    }
}
