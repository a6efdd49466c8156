//! Cuts files into pieces that can be parsed apart, so that a file of many runs need not fit in memory.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rowcast_proto::wire;
use rowcast_table::DecodeError;

use super::text::{self, MAX_BYTES, Stream, too_large};
use super::walk::{self, Files};

pub(super) enum Piece {
    /// One JSON value, and the lines of the file before it.
    Json(Vec<u8>, usize),
    History(Vec<u8>),
    /// An item of an export.
    Execution(Vec<u8>),
}

#[derive(Clone)]
pub(super) struct Place {
    pub(super) file: Arc<Path>,
    /// Where in the file, if it holds several.
    within: Option<String>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_stdin = &*self.file == Path::new("-");
        let name = if is_stdin { Path::new("standard input") } else { &self.file }.display();
        match &self.within {
            Some(within) => write!(f, "{name}, {within}"),
            None => name.fmt(f),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Json,
    History,
    Export,
}

/// Both binary forms are messages in field 1 down to an event, which starts with its id.
fn form_of(head: &[u8]) -> Option<Form> {
    let (mut rest, mut depth) = (head, 0);
    while let Some(mut after) = rest.strip_prefix(&[0x0a]) {
        wire::take_varint(&mut after);
        (rest, depth) = (after, depth + 1);
        match (rest.first(), depth) {
            (Some(0x08), 1) => return Some(Form::History),
            (Some(0x08), 3) => return Some(Form::Export),
            _ => {}
        }
    }
    let is_json = match head.trim_ascii_start() {
        [] => head.len() > 4000,
        text => matches!(text, [b'{' | b'[', ..]),
    };
    is_json.then_some(Form::Json)
}

fn is_like_history(head: &[u8]) -> bool {
    let form = form_of(head);
    if form != Some(Form::Json) {
        return form.is_some();
    }
    let text = String::from_utf8_lossy(head).to_ascii_lowercase().replace('_', "");
    ["\"eventid\"", "\"eventtype\"", "\"rawhistory\"", "\"events\""]
        .iter()
        .any(|it| text.contains(it))
}

pub(super) fn begins_like_history(file: &Path) -> bool {
    text::head(file).is_ok_and(|head| is_like_history(&head))
}

pub(super) struct Pieces {
    files: Files,
    /// One of them that is a pipe, and is open already.
    pipe: Option<(PathBuf, Stream)>,
    current: Option<Splitter>,
    pub(super) skipped: u64,
    pub(super) first_skipped: Option<PathBuf>,
}

impl Pieces {
    pub(super) fn new(files: Files, pipe: Option<(PathBuf, Stream)>) -> Pieces {
        Pieces { files, pipe, current: None, skipped: 0, first_skipped: None }
    }

    fn open(&mut self, file: &Path, is_named: bool) -> io::Result<()> {
        let (head, stream) = match self.pipe.take_if(|(path, _)| path == file) {
            Some((_, pipe)) => text::open_pipe(pipe)?,
            None => text::open(file)?,
        };
        let form = form_of(&head);
        // Archives and exports give their files no extension.
        let is_meant = is_named
            || walk::is_named_like_history(file)
            || is_like_history(&head)
            || file.extension().is_none() && form.is_some();
        if !is_meant {
            self.skipped += 1;
            self.first_skipped.get_or_insert_with(|| file.to_owned());
            return Ok(());
        } else if head.trim_ascii().is_empty() && form.is_none() {
            return Err(io::Error::other("it is empty"));
        }
        let unknown = || io::Error::other("at byte 0: it is not a history, in JSON or binary");
        let form = form.ok_or_else(unknown)?;
        let all = BufReader::with_capacity(16 << 10, stream);
        self.current = Some(Splitter { file: file.into(), form, all, count: 0, lines: 0 });
        Ok(())
    }
}

impl Iterator for Pieces {
    type Item = (Place, Result<Piece, DecodeError>);

    fn next(&mut self) -> Option<Self::Item> {
        let failed = |file: Arc<Path>, error: io::Error| {
            Some((Place { file, within: None }, Err(DecodeError::new(error.to_string()))))
        };
        loop {
            if let Some(mut splitter) = self.current.take() {
                match splitter.next() {
                    Ok(Some(piece)) => {
                        let place = self.current.insert(splitter).place(&piece);
                        return Some((place, Ok(piece)));
                    }
                    Ok(None) => {}
                    Err(error) => return failed(splitter.file, error),
                }
            }
            let opened = self.files.next()?.and_then(|file| {
                self.open(&file.path, file.is_named).map_err(|error| (file.path, error))
            });
            if let Err((file, error)) = opened {
                return failed(file.into(), error);
            }
        }
    }
}

struct Splitter {
    file: Arc<Path>,
    form: Form,
    all: BufReader<Stream>,
    /// The pieces so far, and their lines.
    count: usize,
    lines: usize,
}

impl Splitter {
    fn place(&self, piece: &Piece) -> Place {
        let within = match piece {
            Piece::Json(_, lines) if self.count > 1 => Some(format!("from line {}", lines + 1)),
            Piece::Execution(_) => Some(format!("item {}", self.count)),
            _ => None,
        };
        Place { file: Arc::clone(&self.file), within }
    }

    fn next(&mut self) -> io::Result<Option<Piece>> {
        if self.form == Form::Json {
            self.skip_space()?;
        }
        if self.all.fill_buf()?.is_empty() {
            return Ok(None);
        }
        self.count += 1;
        Ok(Some(match self.form {
            Form::Json => {
                let (value, lines) = (self.json_value()?, self.lines);
                self.lines += value.iter().filter(|&&byte| byte == b'\n').count();
                Piece::Json(value, lines)
            }
            Form::History => Piece::History(self.up_to(MAX_BYTES + 1)?),
            Form::Export => Piece::Execution(self.item()?),
        }))
    }

    fn up_to(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = self.all.by_ref().take(length as u64).read_to_end(&mut bytes)?;
        if read > MAX_BYTES { Err(too_large()) } else { Ok(bytes) }
    }

    fn item(&mut self) -> io::Result<Vec<u8>> {
        let count = self.count;
        let damaged =
            || io::Error::other(format!("at item {count}: the export is cut short or damaged"));
        let mut header = self.up_to(2)?;
        while header.len() < 8 && header.last().is_some_and(|byte| byte & 0x80 != 0) {
            header.push(*self.up_to(1)?.first().ok_or_else(damaged)?);
        }
        let length = header.strip_prefix(&[0x0a]).and_then(|mut rest| wire::take_varint(&mut rest));
        let length = length.and_then(|length| usize::try_from(length).ok()).ok_or_else(damaged)?;
        if length > MAX_BYTES {
            return Err(io::Error::other(format!("{}, or {}", damaged(), too_large())));
        }
        Some(self.up_to(length)?).filter(|item| item.len() == length).ok_or_else(damaged)
    }

    /// Skips white space and marks, as files that were joined have a byte-order mark before each value.
    fn skip_space(&mut self) -> io::Result<()> {
        while let Some(&byte) = self.all.fill_buf()?.first() {
            if !byte.is_ascii_whitespace() && !"\u{feff}".as_bytes().contains(&byte) {
                break;
            }
            self.lines += usize::from(byte == b'\n');
            self.all.consume(1);
        }
        Ok(())
    }

    /// Reads up to where the brackets balance. The parser finds any other mistake.
    fn json_value(&mut self) -> io::Result<Vec<u8>> {
        if !matches!(self.all.fill_buf()?.first(), Some(b'{' | b'[')) {
            let message =
                format!("at line {}: there is something other than a history", self.lines + 1);
            return Err(io::Error::other(message));
        }
        let (mut value, mut depth) = (Vec::new(), 0_usize);
        let (mut in_string, mut is_escaped) = (false, false);
        loop {
            let buffer = self.all.fill_buf()?;
            let end = buffer.iter().position(|&byte| {
                match byte {
                    _ if is_escaped => is_escaped = false,
                    b'"' => in_string = !in_string,
                    b'\\' => is_escaped = in_string,
                    // No string spans lines, so a line that is cut short spoils no more than itself.
                    b'\n' if in_string => return true,
                    b'{' | b'[' if !in_string => depth += 1,
                    b'}' | b']' if !in_string => depth -= 1,
                    _ => {}
                }
                depth == 0
            });
            let used = end.map_or(buffer.len(), |end| end + 1);
            value.extend_from_slice(&buffer[..used]);
            self.all.consume(used);
            if value.len() > MAX_BYTES {
                return Err(too_large());
            } else if end.is_some() || used == 0 {
                return Ok(value);
            }
        }
    }
}
