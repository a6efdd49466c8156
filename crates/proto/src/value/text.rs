use std::fmt::{self, Write};

use compact_str::CompactString;

pub(super) const NUL_PICTURE: char = '␀';
pub(super) const ESCAPE: char = '␛';

/// Text that every sink can hold.
///
/// PostgreSQL refuses NUL and invalid UTF-8, and both occur in what people put on chains. They
/// are escaped reversibly, so different keys stay different:
///
/// | Source | Stored |
/// |---|---|
/// | NUL | `␀` (U+2400) |
/// | a byte that is not UTF-8, such as `ff` | `␛xff` (U+241B) |
/// | a literal `␀` or `␛` | `␛␀`, `␛␛` |
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(CompactString);

impl Text {
    /// Text from bytes that ought to be UTF-8.
    #[inline]
    pub fn from_bytes(bytes: &[u8]) -> Text {
        str::from_utf8(bytes).map_or_else(|_| Text::escaped(bytes), Text::from)
    }

    #[cold]
    fn escaped(bytes: &[u8]) -> Text {
        let mut stored = String::with_capacity(bytes.len() + 8);
        for chunk in bytes.utf8_chunks() {
            chunk.valid().chars().for_each(|c| push_escaped(&mut stored, c));
            for byte in chunk.invalid() {
                let _ = write!(stored, "{ESCAPE}x{byte:02x}");
            }
        }
        Text(stored.into())
    }

    /// Text that a sink read back, and that is therefore escaped already.
    pub fn from_stored(stored: &str) -> Text {
        Text(stored.replace('\0', "␀").into())
    }

    /// The text as stored, escapes included.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The bytes that the text was made from.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (mut bytes, mut rest) = (Vec::with_capacity(self.0.len()), self.0.chars());
        while let Some(c) = rest.next() {
            let digits = rest.as_str().strip_prefix('x').and_then(|after| after.get(..2));
            match (c, digits.and_then(|digits| u8::from_str_radix(digits, 16).ok())) {
                (NUL_PICTURE, _) => bytes.push(0),
                (ESCAPE, Some(byte)) => {
                    bytes.push(byte);
                    rest.nth(2);
                }
                _ => {
                    let c = if c == ESCAPE { rest.next().unwrap_or(c) } else { c };
                    bytes.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
                }
            }
        }
        bytes
    }
}

pub(super) fn push_escaped(out: &mut String, c: char) {
    match c {
        '\0' => out.push(NUL_PICTURE),
        NUL_PICTURE | ESCAPE => out.extend([ESCAPE, c]),
        _ => out.push(c),
    }
}

impl From<&str> for Text {
    #[inline]
    fn from(text: &str) -> Text {
        // 0xe2 starts both marker characters.
        match memchr::memchr2(0, 0xe2, text.as_bytes()) {
            None => Text(text.into()),
            Some(_) => Text::escaped(text.as_bytes()),
        }
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_only_what_postgres_refuses_and_the_markers() {
        for (source, stored) in [
            ("a\\b € 🦀".as_bytes(), "a\\b € 🦀"),
            (b"a\0b", "a␀b"),
            (b"\xffx\xe2\x90", "␛xffx␛xe2␛x90"),
            ("␀␛xff".as_bytes(), "␛␀␛␛xff"),
        ] {
            assert_eq!(Text::from_bytes(source).as_str(), stored);
            assert_eq!(Text::from_stored(stored).to_bytes(), source);
        }
    }
}
