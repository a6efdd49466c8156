//! Splits a query into tokens, far enough to tell its words from its strings and comments.

use std::ops::Range;

/// A word, a number, a quoted string or name, or one other character.
pub(crate) struct Token<'a> {
    pub(crate) text: &'a str,
    pub(crate) span: Range<usize>,
}

impl Token<'_> {
    pub(crate) fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }
}

/// The tokens of `sql`, without spaces and comments. What is left open runs to the end. `special`
/// gives the length of a token or comment that the database spells in its own way.
pub(crate) fn tokens(sql: &str, special: fn(&str) -> Option<usize>) -> Vec<Token<'_>> {
    let (mut tokens, mut start) = (Vec::new(), 0);
    while start < sql.len() {
        let rest = &sql[start..];
        let length = special(rest).unwrap_or_else(|| match rest.as_bytes() {
            [b'-', b'-', ..] => through(rest, 2, "\n"),
            [b'/', b'*', ..] => through(rest, 2, "*/"),
            // A doubled quote reads as two strings in a row, which does as well.
            [b'\'' | b'"', ..] => through(rest, 1, &rest[..1]),
            bytes => bytes.iter().take_while(|byte| is_in_word(**byte)).count().max(1),
        });
        let is_comment = rest.starts_with("--") || rest.starts_with("/*");
        if !is_comment && !rest.starts_with(|c: char| c.is_ascii_whitespace()) {
            tokens.push(Token { text: &rest[..length], span: start..start + length });
        }
        start += length;
    }
    tokens
}

/// The length of `text` up to the end of the first `end` after `from`.
pub(crate) fn through(text: &str, from: usize, end: &str) -> usize {
    text[from..].find(end).map_or(text.len(), |found| from + found + end.len())
}

/// Whether the tokens from `position` on are `texts`.
pub(crate) fn are_at(tokens: &[Token<'_>], position: usize, texts: &[&str]) -> bool {
    let found = tokens.get(position..position + texts.len());
    found.is_some_and(|found| found.iter().zip(texts).all(|(token, text)| token.is(text)))
}

pub(crate) fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}
