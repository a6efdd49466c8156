//! Splits a query into tokens, far enough to tell its words from its strings and comments.

use std::ops::Range;

use crate::dialect::Dialect;

/// A word, a number, a quoted string or name, `::`, or one other character.
pub(crate) struct Token<'a> {
    pub(crate) text: &'a str,
    pub(crate) span: Range<usize>,
}

impl Token<'_> {
    pub(crate) fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }
}

/// The tokens of `sql`, without spaces and comments. What is left open runs to the end.
pub(crate) fn tokens<'a>(sql: &'a str, dialect: &Dialect) -> Vec<Token<'a>> {
    let is_postgres = matches!(dialect, Dialect::Postgres { .. });
    let (mut tokens, mut start) = (Vec::new(), 0);
    while start < sql.len() {
        let rest = &sql[start..];
        let through = |from: usize, end: &str| {
            rest[from..].find(end).map_or(rest.len(), |found| from + found + end.len())
        };
        let (length, is_token) = match rest.as_bytes() {
            [space, ..] if space.is_ascii_whitespace() => (1, false),
            [b'-', b'-', ..] => (through(2, "\n"), false),
            [b'/', b'*', ..] if is_postgres => (nested_comment(rest.as_bytes()), false),
            [b'/', b'*', ..] => (through(2, "*/"), false),
            [b'e' | b'E', b'\'', ..] if is_postgres => (escaped_string(rest.as_bytes()), true),
            // A doubled quote reads as two strings in a row, which does as well.
            [b'\'' | b'"', ..] => (through(1, &rest[..1]), true),
            [b'`', ..] if !is_postgres => (through(1, "`"), true),
            [b'[', ..] if !is_postgres => (through(1, "]"), true),
            [b'$', ..] if is_postgres => match dollar_tag(rest) {
                Some(tag) => (through(tag.len(), tag), true),
                None => (1, true),
            },
            [b':', b':', ..] => (2, true),
            bytes => (bytes.iter().take_while(|byte| is_in_word(**byte)).count().max(1), true),
        };
        if is_token {
            tokens.push(Token { text: &rest[..length], span: start..start + length });
        }
        start += length;
    }
    tokens
}

/// Whether the tokens from `position` on are `texts`.
pub(crate) fn are_at(tokens: &[Token<'_>], position: usize, texts: &[&str]) -> bool {
    let found = tokens.get(position..position + texts.len());
    found.is_some_and(|found| found.iter().zip(texts).all(|(token, text)| token.is(text)))
}

/// The position of the `)` that closes the `(` at `open`.
pub(crate) fn closing(tokens: &[Token<'_>], open: usize) -> Option<usize> {
    let mut depth = 0;
    (open..tokens.len()).find(|&position| {
        depth += i64::from(tokens[position].is("(")) - i64::from(tokens[position].is(")"));
        depth == 0
    })
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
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
