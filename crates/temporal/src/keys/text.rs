//! The ways in which programs spell bytes in text.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
use serde::de::IgnoredAny;

use super::MIN_CIPHERTEXT;

/// The shortest base64 that can hold ciphertext.
const MIN_WORD: usize = (MIN_CIPHERTEXT * 4).div_ceil(3);

static BASE64: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));

pub(super) fn is_printable(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

pub(super) fn is_json(bytes: &[u8]) -> bool {
    matches!(bytes.trim_ascii_start(), [b'{' | b'[' | b'"', ..])
        && str::from_utf8(bytes).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok())
}

/// Calls `found` with each string of valid JSON, names included, and with each run of small numbers
/// as bytes. Rust and Java write bytes as `[10, 28]`, and JavaScript as `{"0": 10, "1": 28}`.
///
/// It builds no tree, which would take many times the document's size.
pub(super) fn each_json_value(mut json: &[u8], mut found: impl FnMut(&[u8])) {
    let mut numbers = Vec::new();
    while let Some(&first) = json.first() {
        let length = match first {
            b'"' => string_length(json),
            b'-' | b'0'..=b'9' => {
                json.iter().take_while(|byte| b"0123456789+-.eE".contains(byte)).count()
            }
            _ => 1,
        };
        let token;
        (token, json) = json.split_at(length);
        match token {
            [b'"', content @ .., b'"'] if content.contains(&b'\\') => {
                // Half a surrogate pair is valid JSON and no string.
                let unescaped = serde_json::from_slice::<String>(token);
                found(unescaped.as_ref().map_or(content, String::as_bytes));
            }
            [b'"', content @ .., b'"'] => found(content),
            [b'-' | b'0'..=b'9', ..] => numbers.extend(as_byte(token)),
            [b'[' | b']' | b'{' | b'}'] => {
                found(&numbers);
                numbers.clear();
            }
            _ => {}
        }
    }
}

/// With both quotes.
fn string_length(json: &[u8]) -> usize {
    let mut at = 1;
    while let Some(next) = json.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += next;
        if json[at] == b'"' {
            return at + 1;
        }
        at += 2;
    }
    json.len()
}

fn as_byte(number: &[u8]) -> Option<u8> {
    let number = str::from_utf8(number).ok()?;
    number.parse().or_else(|_| number.parse().map(i8::cast_unsigned)).ok()
}

/// Which reading of some text a decoding is.
#[derive(Clone, Copy)]
pub(super) enum Word {
    Whole,
    /// Without its first one to three letters, as others may be joined to the front of base64.
    Shifted,
    /// One line of what may be a wrapped word.
    Line,
}

/// Calls `found` with what each long word means as hex or base64, in either alphabet, wrapped or
/// percent-encoded.
pub(super) fn each_decoded_word(text: &[u8], mut found: impl FnMut(&[u8], Word)) {
    let is_line_end = |byte: &u8| b"\r\n".contains(byte);
    let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/-_".contains(byte);
    let text: Cow<'_, [u8]> = percent_encoding::percent_decode(text).into();
    for block in text.split(|byte| !is_digit(byte) && !is_line_end(byte)) {
        if block.len() < MIN_WORD {
            continue;
        }
        let lines = block.split(is_line_end).filter(|line| !line.is_empty());
        decode_word(&lines.clone().flatten().copied().collect::<Vec<u8>>(), &mut found);
        if lines.clone().nth(1).is_some() {
            for line in lines.filter(|line| line.len() >= MIN_WORD) {
                decode_word(line, &mut |decoded, _| found(decoded, Word::Line));
            }
        }
    }
}

fn decode_word(word: &[u8], found: &mut impl FnMut(&[u8], Word)) {
    if let Ok(bytes) = hex::decode(word.strip_prefix(b"0x").unwrap_or(word)) {
        return found(&bytes, Word::Whole);
    }
    let standard = word.iter().map(|&byte| match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    });
    let word: Vec<u8> = standard.collect();
    for start in 0..word.len().min(4) {
        let digits = &word[start..];
        // One digit by itself is less than a byte.
        let digits = &digits[..digits.len() - usize::from(digits.len() % 4 == 1)];
        if let Ok(bytes) = BASE64.decode(digits) {
            found(&bytes, if start == 0 { Word::Whole } else { Word::Shifted });
        }
    }
}
