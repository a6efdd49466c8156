use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::{self, Write};

use serde_json::value::RawValue;

use super::text::{ESCAPE, push_escaped};
use crate::DecodeError;

/// SQLite reads up to 1,000 levels.
const MAX_DEPTH: usize = 256;
/// Well inside what PostgreSQL's `numeric` holds.
const MAX_NUMBER_BYTES: usize = 1000;
const MAX_EXPONENT: u32 = 1000;

/// A JSON document that every sink can hold.
///
/// Strings are escaped like [`Text`](crate::Text); a lone surrogate such as `\ud800` becomes
/// `␛ud800`. Numbers keep every digit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Json(String);

impl Json {
    /// Checks JSON text and makes it compact.
    ///
    /// # Errors
    /// If it is not JSON; if it nests deeper than 256 levels; if a number is beyond 1,000 digits or
    /// 10<sup>±1000</sup>; or if an object repeats a key, which databases resolve differently.
    pub fn parse(bytes: &[u8]) -> Result<Json, DecodeError> {
        compact(serde_json::from_slice::<&RawValue>(bytes).map_err(not_json)?.get()).map(Json)
    }

    /// A document that a sink read back, and whose strings are therefore escaped already.
    ///
    /// # Errors
    /// If it is not JSON.
    pub fn from_stored(stored: &str) -> Result<Json, DecodeError> {
        // The limits of `parse` do not apply: PostgreSQL writes `1e1000` out, and a document may
        // have been stored inside a message's.
        serde_json::from_str::<&RawValue>(stored).map_err(not_json)?;
        Ok(Json(stored.to_owned()))
    }

    /// For text that this crate wrote.
    pub(crate) fn trusted(text: String) -> Json {
        Json(text)
    }

    /// The document's text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn not_json(error: serde_json::Error) -> DecodeError {
    DecodeError::new(format!("not JSON: {error}"))
}

/// Whether two documents have the same value, as `1e3` and the `1000` that PostgreSQL stores do.
/// Numbers are compared exactly, as floats could make two of them equal.
pub(super) fn is_equivalent(a: &str, b: &str) -> bool {
    fn both<'a, T: serde::Deserialize<'a>>(a: &'a str, b: &'a str) -> Option<(T, T)> {
        serde_json::from_str(a).ok().zip(serde_json::from_str(b).ok())
    }
    let same = |(a, b): (&&RawValue, &&RawValue)| is_equivalent(a.get(), b.get());
    match a.as_bytes().first() {
        _ if a == b => true,
        Some(b'{') => both::<BTreeMap<String, &RawValue>>(a, b)
            .is_some_and(|(a, b)| a.keys().eq(b.keys()) && a.values().zip(b.values()).all(same)),
        Some(b'[') => both::<Vec<&RawValue>>(a, b)
            .is_some_and(|(a, b)| a.len() == b.len() && a.iter().zip(&b).all(same)),
        Some(b'"') => both::<String>(a, b).is_some_and(|(a, b)| a == b),
        _ => a.parse::<super::Decimal>().is_ok_and(|a| b.parse() == Ok(a)),
    }
}

/// Rewrites `text`, which is known to be well-formed, token by token.
fn compact(mut text: &str) -> Result<String, DecodeError> {
    let mut out = String::with_capacity(text.len());
    let mut keys_by_depth: Vec<Vec<Cow<'_, str>>> = Vec::new();
    while let Some(first) = text.chars().next() {
        let mut length = first.len_utf8();
        match first {
            '"' => {
                let string;
                (string, length) = read_string(text);
                write_string(&mut out, &string);
                let is_key = text[length..].trim_start().starts_with(':');
                if is_key && let Some(keys) = keys_by_depth.last_mut() {
                    keys.push(string);
                }
            }
            '-' | '0'..='9' => {
                let is_end = |c| !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E');
                length = text.find(is_end).unwrap_or(text.len());
                out.push_str(checked_number(&text[..length])?);
            }
            '{' | '[' if keys_by_depth.len() == MAX_DEPTH => {
                return Err(DecodeError::new(format!("JSON nests deeper than {MAX_DEPTH} levels")));
            }
            '{' | '[' => {
                keys_by_depth.push(Vec::new());
                out.push(first);
            }
            '}' | ']' => {
                let mut keys = keys_by_depth.pop().unwrap_or_default();
                keys.sort_unstable();
                if let Some(pair) = keys.windows(2).find(|pair| pair[0] == pair[1]) {
                    let problem = format!("a JSON object repeats the key {:?}", pair[0]);
                    return Err(DecodeError::new(problem));
                }
                out.push(first);
            }
            ' ' | '\t' | '\r' | '\n' => {}
            _ => out.push(first),
        }
        text = &text[length..];
    }
    Ok(out)
}

fn checked_number(number: &str) -> Result<&str, DecodeError> {
    let exponent = number.split_once(['e', 'E']).map_or(Ok(0), |(_, digits)| digits.parse::<i32>());
    if number.len() > MAX_NUMBER_BYTES || !exponent.is_ok_and(|e| e.unsigned_abs() <= MAX_EXPONENT)
    {
        return Err(DecodeError::new("a JSON number is too large or too long to store"));
    }
    Ok(number)
}

/// The stored form of the string literal that `text` starts with, and the literal's length.
fn read_string(text: &str) -> (Cow<'_, str>, usize) {
    // 0xe2 starts both marker characters.
    let special = text.bytes().skip(1).position(|byte| matches!(byte, b'"' | b'\\' | 0xe2));
    if let Some(end) = special.map(|at| at + 1).filter(|&end| text.as_bytes()[end] == b'"') {
        return (text[1..end].into(), end + 1);
    }
    let unit_at = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut string = String::new();
    let mut at = 1;

    while let Some(c) = text[at..].chars().next().filter(|&c| c != '"') {
        if c != '\\' {
            push_escaped(&mut string, c);
            at += c.len_utf8();
        } else if let Some(unit) = unit_at(at) {
            // A surrogate pair is two escapes.
            if let Some(Ok(c)) =
                char::decode_utf16([unit].into_iter().chain(unit_at(at + 6))).next()
            {
                push_escaped(&mut string, c);
                at += 6 * c.len_utf16();
            } else {
                let _ = write!(string, "{ESCAPE}u{unit:04x}");
                at += 6;
            }
        } else {
            string.push(match text.as_bytes()[at + 1] {
                b'b' => '\u{8}',
                b'f' => '\u{c}',
                b'n' => '\n',
                b'r' => '\r',
                b't' => '\t',
                itself => itself.into(),
            });
            at += 2;
        }
    }
    (string.into(), at + 1)
}

/// Appends `text`, already in stored form, as a string literal.
pub(crate) fn write_string(out: &mut String, text: &str) {
    out.push('"');
    let is_special = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    let mut rest = text;
    // Folding, unlike searching, is vectorised.
    let has_any = text.bytes().fold(false, |seen, byte| seen | is_special(byte));
    while has_any && let Some(at) = rest.bytes().position(is_special) {
        out.push_str(&rest[..at]);
        match rest.as_bytes()[at] {
            b'\n' => out.push_str("\\n"),
            byte @ (b'"' | b'\\') => out.extend(['\\', byte.into()]),
            control => {
                let _ = write!(out, "\\u{control:04x}");
            }
        }
        rest = &rest[at + 1..];
    }
    out.push_str(rest);
    out.push('"');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_numbers_and_escapes_what_postgres_refuses() {
        for (source, stored) in [
            (r#" { "a" : [1.50, -2e3, true, null] } "#, r#"{"a":[1.50,-2e3,true,null]}"#),
            ("123456789012345678901234567890", "123456789012345678901234567890"),
            (r#""\u0000 \ud800 \ud83e\udd80 \\u0000""#, r#""␀ ␛ud800 🦀 \\u0000""#),
            (r#"["\"\/\t", "é"]"#, r#"["\"/\u0009","é"]"#),
            (r#"{"a":{"a":"a"},"b":["a","a"]}"#, r#"{"a":{"a":"a"},"b":["a","a"]}"#),
        ] {
            assert_eq!(Json::parse(source.as_bytes()).unwrap().as_str(), stored);
        }
    }

    #[test]
    fn refuses_what_the_databases_would_read_differently() {
        let deep = "[".repeat(300) + &"]".repeat(300);
        for source in ["", "{", "1e99999", r#"{"a":1,"\u0061":2}"#, &deep] {
            assert!(Json::parse(source.as_bytes()).is_err(), "{source}");
        }
    }
}
