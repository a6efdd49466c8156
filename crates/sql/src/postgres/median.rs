//! `median`, which PostgreSQL lacks. Defining it would need a privilege, so each call is written out.

use super::connection::Postgres;
use crate::backend::Backend;
use crate::tokens::{Token, are_at, is_in_word, through, tokens};
use crate::{Error, Result};

/// These surround a call's arguments and filter. `array_agg` names only columns of the outer query,
/// and so aggregates that query's rows. Halving by a product keeps every digit.
const BEFORE: &str = "(SELECT min(_rowcast_value) * 0.5 + max(_rowcast_value) * 0.5 AS median \
    FROM (SELECT _rowcast_value, row_number() OVER (ORDER BY _rowcast_value) AS place, count(*) OVER () AS size \
    FROM unnest(array_agg";
const AFTER: &str = ") AS _rowcast_value WHERE _rowcast_value IS NOT NULL) AS ranked \
    WHERE place IN ((size + 1) / 2, size / 2 + 1))";

impl Postgres {
    /// `sql` without calls of `median`, unless the database has a function of that name.
    pub(super) fn expand_medians(&mut self, sql: &str) -> Result<String> {
        const OWN: &str =
            "SELECT 1 FROM pg_proc WHERE proname = 'median' AND pg_function_is_visible(oid)";
        let tokens = tokens(sql, special_token);
        let call = |first| Some((first, call_end(&tokens, first)?));
        let calls: Vec<_> = (0..tokens.len()).filter_map(call).collect();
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

/// The position of the `)` that closes the `(` at `open`.
fn closing(tokens: &[Token<'_>], open: usize) -> Option<usize> {
    let mut depth = 0;
    (open..tokens.len()).find(|&position| {
        depth += i64::from(tokens[position].is("(")) - i64::from(tokens[position].is(")"));
        depth == 0
    })
}

/// The length of a nested comment, an escaped string or a string in dollar quotes that begins `text`.
fn special_token(text: &str) -> Option<usize> {
    match text.as_bytes() {
        [b'/', b'*', ..] => Some(nested_comment(text.as_bytes())),
        [b'e' | b'E', b'\'', ..] => Some(escaped_string(text.as_bytes())),
        [b'$', ..] => Some(dollar_tag(text).map_or(1, |tag| through(text, tag.len(), tag))),
        _ => None,
    }
}

/// The `$$` or `$name$` that `text` begins with.
fn dollar_tag(text: &str) -> Option<&str> {
    let name = text[1..].bytes().take_while(|byte| is_in_word(*byte) && *byte != b'$').count();
    text[1 + name..].starts_with('$').then(|| &text[..name + 2])
}

fn nested_comment(text: &[u8]) -> usize {
    let (mut length, mut depth) = (2, 1);
    while depth > 0 && length < text.len() {
        (length, depth) = match &text[length..] {
            [b'/', b'*', ..] => (length + 2, depth + 1),
            [b'*', b'/', ..] => (length + 2, depth - 1),
            _ => (length + 1, depth),
        };
    }
    length
}

fn escaped_string(text: &[u8]) -> usize {
    let mut length = 2;
    loop {
        match &text[length..] {
            [] => return length,
            [b'\\', _, ..] | [b'\'', b'\'', ..] => length += 2,
            [b'\'', ..] => return length + 1,
            _ => length += 1,
        }
    }
}
