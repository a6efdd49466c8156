//! Walks a JSON file of any size, holding only the value at hand.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use flate2::Crc;
use flate2::bufread::MultiGzDecoder;
use rowcast_proto::{JsonDocument, JsonNode, JsonSyntax, end_of_plain_text};

use super::repair::repair;
use crate::{Error, Result};

/// The most that is parsed as one value. A contract's code, in base64, takes some 4 MiB.
const MAX_VALUE: usize = 32 << 20;
const MAX_MEMBERS: usize = 1_000_000;
const MAX_NAME: usize = 1024;
const BUFFER: usize = 256 << 10;

/// A file's text, inflated if need be.
pub(super) enum Text {
    Plain(File),
    Gzip(Box<MultiGzDecoder<BufReader<File>>>),
}

impl Text {
    pub(super) fn open(path: &Path) -> io::Result<Text> {
        let mut file = BufReader::with_capacity(BUFFER / 4, File::open(path)?);
        if file.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
            return Ok(Text::Gzip(Box::new(MultiGzDecoder::new(file))));
        }
        file.rewind().map(|()| Text::Plain(file.into_inner()))
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Text::Plain(file) => file.read(buffer),
            Text::Gzip(inflated) => inflated.read(buffer),
        }
    }
}

/// What a skipped value holds.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    /// Its own elements or members that are objects.
    pub(super) objects: u64,
    /// The objects within those.
    pub(super) nested: u64,
}

#[derive(Default)]
pub(super) struct Scanner {
    path: PathBuf,
    /// `None` if the buffer is all there is.
    text: Option<Text>,
    buffer: Vec<u8>,
    /// The next byte in the buffer.
    at: usize,
    /// The offset of the buffer in the text.
    base: u64,
    document: JsonDocument,
    /// The length of the last value in the text, if the document has it repaired.
    repaired_length: Option<usize>,
    checksum: Option<Crc>,
}

impl Scanner {
    pub(super) fn open(path: &Path) -> Result<Scanner> {
        let text = Text::open(path).map_err(|error| Error::io(path, &error))?;
        Ok(Scanner { path: path.to_owned(), text: Some(text), ..Scanner::default() })
    }

    pub(super) fn of(bytes: &[u8]) -> Scanner {
        Scanner { buffer: bytes.to_vec(), ..Scanner::default() }
    }

    pub(super) fn offset(&self) -> u64 {
        self.base + self.at as u64
    }

    pub(super) fn damaged(&self, problem: impl Display) -> Error {
        Error::damaged(self.path.display(), format!("at byte {}, {problem}", self.offset()))
    }

    pub(super) fn beyond_limit(&self, what: impl Display) -> Error {
        self.unsupported(format!("{what}, which is beyond the limit"))
    }

    pub(super) fn unsupported(&self, what: impl Display) -> Error {
        failure!(Unsupported, "at byte {}, {} has {what}", self.offset(), self.path.display())
    }

    /// Sums the text from here on. There may be no jump until the sum ends.
    pub(super) fn begin_checksum(&mut self) {
        self.checksum.insert(Crc::new()).update(&self.buffer[self.at..]);
    }

    /// The length of the text that has been read, and its CRC-32.
    pub(super) fn end_checksum(&mut self) -> String {
        let sum = self.checksum.take().unwrap_or_default().sum();
        format!("{:016x}{sum:08x}", self.base + self.buffer.len() as u64)
    }

    pub(super) fn jump(&mut self, offset: u64) -> Result<()> {
        match &mut self.text {
            Some(Text::Plain(file)) => {
                file.seek(SeekFrom::Start(offset))
                    .map_err(|error| Error::io(&self.path, &error))?;
                self.buffer.clear();
                self.base = offset;
            }
            Some(Text::Gzip(_)) if offset < self.base => *self = Scanner::open(&self.path)?,
            _ => {}
        }
        while offset - self.base > self.buffer.len() as u64 {
            self.at = self.buffer.len();
            self.refill()?;
        }
        self.at = (offset - self.base) as usize;
        Ok(())
    }

    /// Reads on, at least as much again as is left. Returns whether there was more.
    fn read_more(&mut self) -> Result<bool> {
        let Some(text) = &mut self.text else { return Ok(false) };
        self.buffer.drain(..self.at);
        (self.base, self.at) = (self.base + self.at as u64, 0);
        let wanted = self.buffer.len().clamp(BUFFER, MAX_VALUE / 4);
        self.buffer.reserve_exact(wanted);
        match text.take(wanted as u64).read_to_end(&mut self.buffer) {
            Ok(count) => {
                if let Some(checksum) = &mut self.checksum {
                    checksum.update(&self.buffer[self.buffer.len() - count..]);
                }
                Ok(count > 0)
            }
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(self.cut_short()),
            Err(error) if error.raw_os_error().is_none() => {
                Err(Error::damaged(self.path.display(), error))
            }
            Err(error) => Err(Error::io(&self.path, &error)),
        }
    }

    fn cut_short(&self) -> Error {
        let (place, length) = (self.path.display(), self.base + self.buffer.len() as u64);
        failure!(
            Damaged,
            "{place} is cut short, after {length} bytes of JSON; export or download it again"
        )
    }

    fn refill(&mut self) -> Result<()> {
        if self.read_more()? { Ok(()) } else { Err(self.cut_short()) }
    }

    /// All that is left, unless that is more than `limit` bytes.
    pub(super) fn rest(&mut self, limit: usize) -> Result<Option<&[u8]>> {
        while self.buffer.len() - self.at <= limit && self.read_more()? {}
        Ok(Some(&self.buffer[self.at..]).filter(|rest| rest.len() <= limit))
    }

    /// Shows `look` the text at `offsets`, in windows that share `overlap` bytes.
    pub(super) fn windows(
        &mut self,
        offsets: Range<u64>,
        overlap: usize,
        look: &mut dyn FnMut(&[u8]),
    ) -> Result<()> {
        self.jump(offsets.start)?;
        while self.base + (self.buffer.len() as u64) < offsets.end {
            look(&self.buffer[self.at..]);
            self.at = self.at.max(self.buffer.len().saturating_sub(overlap));
            self.refill()?;
        }
        look(&self.buffer[self.at..(offsets.end - self.base) as usize]);
        Ok(())
    }

    /// The next byte that is not white space.
    #[inline]
    pub(super) fn peek(&mut self) -> Result<u8> {
        loop {
            match self.buffer.get(self.at) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                Some(byte) => return Ok(*byte),
                None => self.refill()?,
            }
        }
    }

    #[inline]
    fn take(&mut self, byte: u8) -> Result<bool> {
        let is_next = self.peek()? == byte;
        self.at += usize::from(is_next);
        Ok(is_next)
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Result<()> {
        if self.take(byte)? {
            Ok(())
        } else {
            Err(self.damaged(format!("expected `{}`", byte as char)))
        }
    }

    /// Parses the next value, unless it has more than `limit` bytes.
    pub(super) fn parse_within(&mut self, limit: usize) -> Result<bool> {
        self.peek()?;
        loop {
            let rest = &self.buffer[self.at..];
            let window = rest.get(..limit).unwrap_or(rest);
            let mut parsed = self.document.parse(window);
            self.repaired_length = None;
            if let Err(JsonSyntax::NotText | JsonSyntax::TooDeep) = parsed {
                parsed = repair(window).ok_or(JsonSyntax::Incomplete).and_then(|(length, text)| {
                    let invalid = JsonSyntax::Invalid(0, "a value begins that is not JSON");
                    self.repaired_length = Some(length);
                    self.document.parse(text.as_bytes()).map(|_| length).map_err(|_| invalid)
                });
            }
            match parsed {
                Ok(length) => self.at += length,
                Err(JsonSyntax::Invalid(offset, problem)) => {
                    self.at += offset;
                    return Err(self.damaged(problem));
                }
                Err(JsonSyntax::TooLarge) => {
                    return Err(self.beyond_limit("a value with over 4,000,000 names and values"));
                }
                Err(_) if rest.len() >= limit => return Ok(false),
                Err(_) => {
                    self.refill()?;
                    continue;
                }
            }
            return Ok(true);
        }
    }

    /// The bytes of the value that was just parsed, if it had to be [repaired](repair).
    #[inline]
    pub(super) fn original(&self) -> Option<&[u8]> {
        self.buffer[..self.at].get(self.at.checked_sub(self.repaired_length?)?..)
    }

    /// The value that was parsed last.
    pub(super) fn parsed(&self) -> JsonNode<'_> {
        self.document.root()
    }

    pub(super) fn value(&mut self) -> Result<JsonNode<'_>> {
        if !self.parse_within(MAX_VALUE)? {
            return Err(self.beyond_limit(format!("one value of over {} MiB", MAX_VALUE >> 20)));
        }
        Ok(self.parsed())
    }

    /// Begins an object or an array. Returns whether it has content, which null has not.
    fn enter(&mut self, open: u8, close: u8) -> Result<bool> {
        if self.peek()? == b'n' {
            return self.value().map(|_| false);
        }
        self.expect(open)?;
        Ok(!self.take(close)?)
    }

    /// Returns whether another element or member follows.
    #[inline]
    fn has_next(&mut self, close: u8) -> Result<bool> {
        if self.take(b',')? { Ok(true) } else { self.expect(close).map(|()| false) }
    }

    /// Has `read` take the value of each member of the next object. Returns their number.
    pub(super) fn members(
        &mut self,
        read: &mut dyn FnMut(&mut Scanner, &str) -> Result<()>,
    ) -> Result<u64> {
        let (mut seen, hasher) = (HashSet::new(), RandomState::new());
        let mut has_more = self.enter(b'{', b'}')?;
        while has_more {
            if !self.parse_within(MAX_NAME)? {
                return Err(self.beyond_limit(format!("a name of over {MAX_NAME} bytes")));
            }
            let name = self.parsed().text().filter(|_| self.original().is_none()).map(String::from);
            let name = name.ok_or_else(|| self.damaged("expected a member's name"))?;
            if !seen.insert(hasher.hash_one(&name)) {
                return Err(self.damaged(format!("an object has the member {name:?} twice")));
            } else if seen.len() > MAX_MEMBERS {
                return Err(self.beyond_limit(format!("an object of over {MAX_MEMBERS} members")));
            }
            self.expect(b':')?;
            read(self, &name)?;
            has_more = self.has_next(b'}')?;
        }
        Ok(seen.len() as u64)
    }

    /// Has `read` take each element of the next array, given its position. Returns their number.
    pub(super) fn elements(
        &mut self,
        read: &mut dyn FnMut(&mut Scanner, u64) -> Result<()>,
    ) -> Result<u64> {
        let (mut count, mut has_more) = (0, self.enter(b'[', b']')?);
        while has_more {
            read(self, count)?;
            (count, has_more) = (count + 1, self.has_next(b']')?);
        }
        Ok(count)
    }

    /// Passes the next value, checking no more of it than that its quotes and brackets close.
    pub(super) fn skip(&mut self) -> Result<Size> {
        if !matches!(self.peek()?, b'{' | b'[' | b'"') {
            return self.value().map(|_| Size::default());
        }
        let (mut depth, mut is_quoted, mut size) = (0_u64, false, Size::default());
        loop {
            let (bytes, mut at) = (&self.buffer[..], self.at);
            while let Some(&byte) = bytes.get(at) {
                if is_quoted {
                    at += end_of_plain_text(&bytes[at..]).unwrap_or(bytes.len() - at);
                    match bytes[at..] {
                        [] | [b'\\'] => break,
                        [b'\\', ..] => at += 1,
                        [b'"', ..] => is_quoted = false,
                        _ => {}
                    }
                } else {
                    match (byte, depth) {
                        (b'"', _) => is_quoted = true,
                        (b'[', _) | (b'{', 0) => depth += 1,
                        (b'{', 1) => (depth, size.objects) = (2, size.objects + 1),
                        (b'{', _) => (depth, size.nested) = (depth + 1, size.nested + 1),
                        (b']' | b'}', _) => depth -= 1,
                        _ => {}
                    }
                }
                at += 1;
                if depth == 0 && !is_quoted {
                    self.at = at;
                    return Ok(size);
                }
            }
            self.at = at;
            self.refill()?;
        }
    }
}
