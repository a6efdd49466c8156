//! One JSON value, parsed into a flat list of tokens.
//!
//! A reader of a large file needs what `serde_json` does not give: to learn that a buffer ends within
//! the value, each nested value's own text, and no allocation for each object.

use std::borrow::Cow;

/// As for a [`Json`](crate::Json).
const MAX_DEPTH: usize = 256;
/// They take 64 MiB.
const MAX_TOKENS: usize = 4_000_000;

/// A parsed JSON value. Parsing another reuses its memory.
#[derive(Debug, Default)]
pub struct JsonDocument {
    text: String,
    /// Each value and each member's name, in the order of the text.
    tokens: Vec<Token>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Token {
    start: u32,
    end: u32,
    /// The first token that is not within this one.
    next: u32,
    has_escapes: bool,
}

/// Why bytes do not begin with a JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonSyntax {
    /// They end before it does, or with a number, which might go on.
    Incomplete,
    /// They have a mistake at this offset, and it is described.
    Invalid(usize, &'static str),
    /// The value is not UTF-8.
    NotText,
    /// It nests deeper than 256 levels.
    TooDeep,
    /// It has over 4,000,000 names and values in it.
    TooLarge,
}

impl JsonDocument {
    /// Parses the value that `bytes` begin with, and returns how many it takes.
    ///
    /// # Errors
    /// If there is none in the first 4 GiB, it nests deeper than 256 levels, or it has over
    /// 4,000,000 names and values in it.
    pub fn parse(&mut self, bytes: &[u8]) -> Result<usize, JsonSyntax> {
        self.tokens.clear();
        self.text.clear();
        let bytes = bytes.get(..u32::MAX as usize).unwrap_or(bytes);
        let mut parser = Parser { bytes, at: 0, tokens: &mut self.tokens };
        let text = parser
            .value(0)
            .and_then(|()| str::from_utf8(&bytes[..parser.at]).map_err(|_| JsonSyntax::NotText));
        self.text.push_str(text.inspect_err(|_| self.tokens.clear())?);
        Ok(self.text.len())
    }

    /// The value that was parsed last. It is null if there is none.
    pub fn root(&self) -> JsonNode<'_> {
        JsonNode { document: self, index: 0 }
    }
}

/// The offset of the first quote, backslash or control character in `bytes`. Most strings are short,
/// so looking at eight bytes at a time beats a call of `memchr`.
#[inline]
pub fn end_of_plain_text(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, bound: u64| word.wrapping_sub(ONES * bound) & !word;
    let (words, rest) = bytes.as_chunks::<8>();
    for (position, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let found =
            below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1) | below(word, 0x20);
        let found = found & (ONES * 0x80);
        if found != 0 {
            return Some(8 * position + found.trailing_zeros() as usize / 8);
        }
    }
    let in_rest = rest.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..0x20))?;
    Some(8 * words.len() + in_rest)
}

struct Parser<'a> {
    bytes: &'a [u8],
    at: usize,
    tokens: &'a mut Vec<Token>,
}

impl Parser<'_> {
    /// The next byte that is not white space.
    #[inline]
    fn peek(&mut self) -> Result<u8, JsonSyntax> {
        loop {
            match *self.bytes.get(self.at).ok_or(JsonSyntax::Incomplete)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Ok(byte),
            }
        }
    }

    fn invalid(&self, problem: &'static str) -> JsonSyntax {
        JsonSyntax::Invalid(self.at, problem)
    }

    #[inline]
    fn value(&mut self, depth: usize) -> Result<(), JsonSyntax> {
        match self.peek()? {
            b'"' => self.string(),
            b'{' => self.container(b'}', depth),
            b'[' => self.container(b']', depth),
            _ => self.word(),
        }
    }

    #[inline]
    fn push(&mut self, start: usize, has_escapes: bool) {
        let next = self.tokens.len() as u32 + 1;
        self.tokens.push(Token { start: start as u32, end: self.at as u32, next, has_escapes });
    }

    fn container(&mut self, close: u8, depth: usize) -> Result<(), JsonSyntax> {
        if depth == MAX_DEPTH {
            return Err(JsonSyntax::TooDeep);
        }
        let index = self.tokens.len();
        self.push(self.at, false);
        self.at += 1;
        while self.peek()? != close {
            if self.tokens.len() >= MAX_TOKENS {
                return Err(JsonSyntax::TooLarge);
            } else if self.tokens.len() > index + 1 {
                self.expect(b',', "expected a comma or a closing bracket")?;
            }
            if close == b'}' {
                if self.peek()? != b'"' {
                    return Err(self.invalid("expected a member's name"));
                }
                self.string()?;
                self.expect(b':', "expected a colon")?;
            }
            self.value(depth + 1)?;
        }
        self.at += 1;
        let next = self.tokens.len() as u32;
        self.tokens[index] = Token { end: self.at as u32, next, ..self.tokens[index] };
        Ok(())
    }

    #[inline]
    fn expect(&mut self, byte: u8, problem: &'static str) -> Result<(), JsonSyntax> {
        if self.peek()? != byte {
            return Err(self.invalid(problem));
        }
        self.at += 1;
        Ok(())
    }

    #[inline]
    fn string(&mut self) -> Result<(), JsonSyntax> {
        let (start, mut has_escapes) = (self.at, false);
        self.at += 1;
        loop {
            self.at += end_of_plain_text(&self.bytes[self.at..]).ok_or(JsonSyntax::Incomplete)?;
            self.at += match self.bytes[self.at..] {
                [b'"', ..] => break,
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' | b'u', ..] => 2,
                [b'\\'] => return Err(JsonSyntax::Incomplete),
                _ => return Err(self.invalid("a string has a control character or a wrong escape")),
            };
            has_escapes = true;
        }
        self.at += 1;
        self.push(start, has_escapes);
        Ok(())
    }

    /// A number, a boolean or null.
    fn word(&mut self) -> Result<(), JsonSyntax> {
        let (start, rest) = (self.at, &self.bytes[self.at..]);
        let is_end = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"+-.".contains(byte);
        let word = &rest[..rest.iter().position(is_end).ok_or(JsonSyntax::Incomplete)?];
        let is_number = || serde_json::from_slice::<serde::de::IgnoredAny>(word).is_ok();
        if !matches!(word, b"null" | b"true" | b"false") && !is_number() {
            return Err(self.invalid("expected a value"));
        }
        self.at += word.len();
        self.push(start, false);
        Ok(())
    }
}

/// A value within a [`JsonDocument`].
#[derive(Clone, Copy, Debug)]
pub struct JsonNode<'a> {
    document: &'a JsonDocument,
    index: u32,
}

impl<'a> JsonNode<'a> {
    #[inline]
    fn token(self) -> Option<&'a Token> {
        self.document.tokens.get(self.index as usize)
    }

    /// Its text, as the document has it.
    #[inline]
    pub fn source(self) -> &'a str {
        self.token().map_or("null", |it| &self.document.text[it.start as usize..it.end as usize])
    }

    /// Its text without white space between the tokens, which is the same however it was indented.
    pub fn compact(self) -> Vec<u8> {
        let (mut is_quoted, mut is_escaped) = (false, false);
        let is_kept = |byte: &u8| {
            is_quoted ^= *byte == b'"' && !is_escaped;
            is_escaped = *byte == b'\\' && !is_escaped;
            is_quoted || !byte.is_ascii_whitespace()
        };
        self.source().bytes().filter(is_kept).collect()
    }

    /// Whether it is null.
    #[inline]
    pub fn is_null(self) -> bool {
        self.source().starts_with('n')
    }

    /// Whether it is what protobuf's JSON writes for a field that is not set.
    pub fn is_default(self) -> bool {
        matches!(self.source(), "null" | "false" | "0" | "\"\"" | "\"0\"")
            || self.elements().is_some_and(|mut elements| elements.next().is_none())
    }

    /// What it says, if it is a string of Unicode characters.
    #[inline]
    pub fn text(self) -> Option<Cow<'a, str>> {
        let inner = self.source().strip_prefix('"')?.strip_suffix('"')?;
        if self.token()?.has_escapes {
            return serde_json::from_str(self.source()).ok().map(Cow::Owned);
        }
        Some(Cow::Borrowed(inner))
    }

    #[inline]
    fn children(self, open: char) -> Option<impl Iterator<Item = JsonNode<'a>>> {
        let end = self.token().filter(|_| self.source().starts_with(open))?.next;
        let mut next = JsonNode { index: self.index + 1, ..self };
        Some(std::iter::from_fn(move || {
            let child = Some(next).filter(|child| child.index < end)?;
            next.index = child.token()?.next;
            Some(child)
        }))
    }

    /// Its elements, if it is an array.
    #[inline]
    pub fn elements(self) -> Option<impl Iterator<Item = JsonNode<'a>>> {
        self.children('[')
    }

    #[inline]
    pub(super) fn entries(self) -> Option<impl Iterator<Item = (JsonNode<'a>, JsonNode<'a>)>> {
        let mut children = self.children('{')?;
        Some(std::iter::from_fn(move || children.next().zip(children.next())))
    }

    /// The names and values of its members, if it is an object.
    #[inline]
    pub fn members(self) -> Option<impl Iterator<Item = (Cow<'a, str>, JsonNode<'a>)>> {
        let text = |name: JsonNode<'a>| name.text().unwrap_or_else(|| name.source().into());
        Some(self.entries()?.map(move |(name, value)| (text(name), value)))
    }

    /// The first member that stands for the field `name`, unless that is null.
    #[inline]
    pub fn get(self, name: &str) -> Option<JsonNode<'a>> {
        let (_, value) = self.members()?.find(|(member, _)| names_field(member, name))?;
        Some(value).filter(|value| !value.is_null())
    }
}

/// Whether `member` is the name of `field`, as it is defined or in lower camel case.
#[inline]
pub fn names_field(member: &str, field: &str) -> bool {
    let in_camel_case = || {
        let mut is_after_underscore = false;
        field.bytes().filter_map(move |byte| {
            let begins_word = std::mem::replace(&mut is_after_underscore, byte == b'_');
            (byte != b'_').then(|| if begins_word { byte.to_ascii_uppercase() } else { byte })
        })
    };
    member == field || member.len() < field.len() && member.bytes().eq(in_camel_case())
}
