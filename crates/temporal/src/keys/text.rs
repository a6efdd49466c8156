//! The ways in which programs spell bytes in text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde::de::IgnoredAny;

use crate::api::json::decode_base64;

/// A nonce and a tag.
pub(super) const MIN_CIPHERTEXT: usize = 28;
/// The shortest base64 that can hold ciphertext.
const MIN_WORD: usize = (MIN_CIPHERTEXT * 4).div_ceil(3);

/// Whether it is a digit in either alphabet.
pub(crate) fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/-_".contains(byte)
}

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

/// The length of the string that `json` begins with, both quotes included.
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
    /// A stretch between separators that are also digits of base64, as in `enc_...` or a URL's path.
    Part,
}

/// Calls `found` with what each long word means as hex or base64, in either alphabet, wrapped or
/// percent-encoded.
pub(super) fn each_decoded_word(text: &[u8], mut found: impl FnMut(&[u8], Word)) {
    let is_line_end = |byte: &u8| b"\r\n".contains(byte);
    let text: Cow<'_, [u8]> = percent_encoding::percent_decode(text).into();
    for block in text.split(|byte| !is_base64(byte) && !is_line_end(byte)) {
        if block.len() < MIN_WORD {
            continue;
        }
        let lines = block.split(is_line_end).filter(|line| !line.is_empty());
        let word: Vec<u8> = lines.clone().flatten().copied().collect();
        decode_word(&word, &mut found);
        each_part(&word, |part| {
            found(&from_hex(part).unwrap_or_else(|| from_base64(part)), Word::Part);
        });
        if lines.clone().nth(1).is_some() {
            for line in lines.filter(|line| line.len() >= MIN_WORD) {
                decode_word(line, &mut |decoded, _| found(decoded, Word::Line));
            }
        }
    }
}

/// Neither alphabet has the other's separators, so those cut a word anywhere. Its own are tried only
/// near the ends, as the work would otherwise grow with the square of its length.
fn each_part(word: &[u8], mut found: impl FnMut(&[u8])) {
    const REACH: usize = 64;
    const CUTS: usize = 4;
    let pieces = word.split(|byte| *byte == b'/').chain(word.split(|byte| b"-_".contains(byte)));
    let pieces = pieces.filter(|piece| (MIN_WORD..word.len()).contains(&piece.len()));
    for piece in pieces.chain([word]) {
        let is_cut = |at: &usize| b"/-_".contains(&piece[*at]);
        let starts = (0..piece.len()).take(REACH).filter(is_cut).take(2 * CUTS).map(|at| at + 1);
        let ends = (0..piece.len()).rev().take(REACH).filter(is_cut).take(CUTS);
        for start in starts.chain([0]) {
            for end in ends.clone().chain([piece.len()]) {
                if (MIN_WORD..word.len()).contains(&end.saturating_sub(start)) {
                    found(&piece[start..end]);
                }
            }
        }
    }
}

fn decode_word(word: &[u8], found: &mut impl FnMut(&[u8], Word)) {
    if let Some(bytes) = from_hex(word) {
        return found(&bytes, Word::Whole);
    }
    for start in 0..word.len().min(4) {
        found(&from_base64(&word[start..]), if start == 0 { Word::Whole } else { Word::Shifted });
    }
}

fn from_hex(word: &[u8]) -> Option<Vec<u8>> {
    hex::decode(word.strip_prefix(b"0x").unwrap_or(word)).ok()
}

/// Decodes any run of the digits of [`is_base64`], in any mix of the two alphabets.
pub(crate) fn from_base64(word: &[u8]) -> Vec<u8> {
    // One digit by itself is less than a byte.
    let digits = &word[..word.len() - usize::from(word.len() % 4 == 1)];
    let standard = digits.iter().map(|&byte| match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    });
    decode_base64(&standard.collect::<Vec<u8>>()).unwrap_or_default()
}

/// The text, if `bytes` begin as UTF-16 does: with its mark, or with two ASCII characters.
pub(super) fn from_utf16(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let encoding = match bytes {
        [1..128, 0, 1..128, 0, ..] => UTF_16LE,
        [0, 1..128, 0, 1..128, ..] => UTF_16BE,
        _ => Encoding::for_bom(bytes).filter(|(marked, _)| *marked != UTF_8)?.0,
    };
    let (text, _, is_malformed) = encoding.decode(bytes);
    (!is_malformed).then_some(text)
}
