//! Any key-value store's changes, as a file of JSON Lines.

mod lines;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rowcast_table::{LayoutSignature, TableDecoder};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use lines::Header;
use rowcast_engine::{
    Block, Checkpoint, Feed, Gap, GapPolicy, RedecodeError, Redecoded, Redecoder, RetryPolicy,
    Retryable, Source, Stopped,
};

const CURSOR_FORMAT: u32 = 1;
const STREAM_PREFIX: &str = "log/";
const MAX_HEADER_BYTES: u64 = 4096;
const MAX_LINE_BYTES: u64 = 1 << 30;

/// A [`Source`] that reads a change log: a header, and then a line for each block.
///
/// A read goes on from the last committed line, and leaves one that is half written for the next.
pub struct ChangeLog {
    path: PathBuf,
    stream: String,
    decoding: LogDecoding,
    gap_policy: GapPolicy,
    /// The file's length when it was last read.
    length: Option<u64>,
    was_read: bool,
    has_unfinished_line: bool,
}

/// How a change log is decoded.
#[derive(Clone)]
pub struct LogDecoding {
    decoder: Arc<dyn TableDecoder>,
    id: String,
    meanings: LayoutSignature,
}

impl LogDecoding {
    /// `identity` is any text that changes when `decoder` does. After such a change, what the earlier
    /// one left undecoded is decoded again, provided that `meanings` has all that it had.
    pub fn new(
        decoder: Arc<dyn TableDecoder>,
        identity: &str,
        meanings: LayoutSignature,
    ) -> LogDecoding {
        LogDecoding { decoder, id: hex::encode(&Sha256::digest(identity)[..16]), meanings }
    }
}

/// Why a change log could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum ChangeLogError {
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{}, line {line}: {problem}", path.display())]
    Line { path: PathBuf, line: u64, problem: String },
    #[error("{}, line {line}: the log begins at height {}, so it lacks {gap}. Index the earlier file first, or set `first_height` in the header if the store began here", path.display(), gap.last + 1)]
    MissingStart { path: PathBuf, line: u64, gap: Gap },
    #[error("{}, line {line}: the log lacks {gap}. Index the file that has them first", path.display())]
    MissingBlocks { path: PathBuf, line: u64, gap: Gap },
    #[error("the database's change log was indexed by a newer rowcast; upgrade this one")]
    Newer,
    #[error("{0}. Give it as before, or index the whole log into another database")]
    Changed(String),
    #[error(transparent)]
    Redecode(#[from] RedecodeError),
    #[error(transparent)]
    Stopped(#[from] Stopped),
}

impl Retryable for ChangeLogError {
    fn retry_policy(&self) -> RetryPolicy {
        RetryPolicy::Never
    }
}

/// A [`Source`] that decodes again what a change log's tables hold undecoded, without the log.
pub struct Redecode {
    stream: String,
    decoding: LogDecoding,
    /// What the read did.
    pub done: Redecoded,
}

impl Redecode {
    /// Applies `decoding` to the tables of `stream`.
    pub fn new(stream: String, decoding: LogDecoding) -> Redecode {
        Redecode { stream, decoding, done: Redecoded::default() }
    }
}

impl Source for Redecode {
    type Error = ChangeLogError;

    fn stream(&self) -> &str {
        &self.stream
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), ChangeLogError> {
        if let Some(checkpoint) = resume
            && let Some(cursor) = LogCursor::from_checkpoint(&self.stream, checkpoint)?
        {
            self.done = cursor.redecode(checkpoint.height, &self.decoding, feed)?;
        }
        Ok(())
    }
}

/// Where a change log stands, as a sink stores it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogCursor {
    format: u32,
    /// The blocks that it was allowed to pass.
    pub gaps: Vec<Gap>,
    decoder: String,
    meanings: LayoutSignature,
    stores: BTreeSet<String>,
    /// The last line: where it starts, its number and its hash.
    offset: u64,
    line: u64,
    hash: String,
}

impl LogCursor {
    /// Reads the checkpoint of `stream`, if that is a change log's.
    ///
    /// # Errors
    /// If a newer rowcast wrote it.
    pub fn from_checkpoint(
        stream: &str,
        checkpoint: &Checkpoint,
    ) -> Result<Option<LogCursor>, ChangeLogError> {
        let cursor = || {
            serde_json::from_slice(&checkpoint.cursor)
                .ok()
                .filter(|cursor: &LogCursor| cursor.format == CURSOR_FORMAT)
        };
        stream.starts_with(STREAM_PREFIX).then(|| cursor().ok_or(ChangeLogError::Newer)).transpose()
    }

    /// Whether it has written to `store`, or has had a layout for it.
    pub fn has_store(&self, store: &str) -> bool {
        self.stores.contains(store) || self.meanings.has_store(store)
    }

    /// Applies `decoding` to what the stream, which stands at `height`, has left undecoded.
    ///
    /// # Errors
    /// If it has changed what a key means, and as for a [`Redecoder`].
    pub fn redecode(
        &self,
        height: Option<u64>,
        decoding: &LogDecoding,
        feed: &mut Feed,
    ) -> Result<Redecoded, ChangeLogError> {
        let LogDecoding { decoder, meanings, .. } = decoding;
        self.meanings
            .in_use(|store| self.stores.contains(store))
            .objection(meanings)
            .map_or(Ok(()), |objection| Err(ChangeLogError::Changed(objection)))?;
        let unsettled =
            LogCursor { decoder: String::new(), meanings: meanings.clone(), ..self.clone() };
        feed.backdate(true);
        let mut redecoder = Redecoder::begin(feed, Arc::clone(decoder), unsettled.at(height))?;
        decoder
            .schema()
            .iter()
            .try_for_each(|(table, _)| redecoder.incomplete_rows(feed, table))?;
        self.stores.iter().try_for_each(|store| redecoder.raw_entries(feed, store))?;
        Ok(redecoder.done())
    }

    fn at(&self, height: Option<u64>) -> Checkpoint {
        Checkpoint::new(height, serde_json::to_vec(self).unwrap_or_default())
    }
}

struct Lines<'a> {
    path: &'a Path,
    reader: BufReader<File>,
    /// Of the line in `text`.
    offset: u64,
    number: u64,
    text: Vec<u8>,
}

impl<'a> Lines<'a> {
    fn open(path: &'a Path) -> Result<(Header, Lines<'a>), ChangeLogError> {
        let file =
            File::open(path).map_err(|cause| ChangeLogError::Io { path: path.into(), cause })?;
        let mut lines =
            Lines { path, reader: BufReader::new(file), offset: 0, number: 0, text: Vec::new() };
        lines.advance(MAX_HEADER_BYTES)?;
        Ok((Header::parse(&lines.text).map_err(|problem| lines.wrong(problem))?, lines))
    }

    /// Returns whether there is another line.
    fn advance(&mut self, limit: u64) -> Result<bool, ChangeLogError> {
        (self.offset, self.number) = (self.offset + self.text.len() as u64, self.number + 1);
        self.text.clear();
        match (&mut self.reader).take(limit).read_until(b'\n', &mut self.text) {
            Ok(length) if length as u64 == limit => {
                Err(self.wrong(format!("it is longer than {limit} bytes")))
            }
            Ok(length) => Ok(length > 0),
            Err(cause) => Err(ChangeLogError::Io { path: self.path.into(), cause }),
        }
    }

    /// Returns whether the file still has the cursor's line there. One that was rotated has not.
    fn skip_to(&mut self, cursor: &LogCursor) -> bool {
        (self.offset, self.number, self.text) =
            (cursor.offset, cursor.line.saturating_sub(1), Vec::new());
        self.reader.seek(SeekFrom::Start(cursor.offset)).is_ok()
            && self.advance(MAX_LINE_BYTES).is_ok_and(|_| self.hash() == cursor.hash)
    }

    fn hash(&self) -> String {
        hex::encode(&Sha256::digest(self.text.trim_ascii())[..16])
    }

    fn wrong(&self, problem: String) -> ChangeLogError {
        ChangeLogError::Line { path: self.path.into(), line: self.number, problem }
    }
}

/// Empty if it cannot be read.
fn first_line(path: &Path) -> Vec<u8> {
    let mut line = Vec::new();
    let _ = File::open(path)
        .and_then(|file| BufReader::new(file.take(MAX_HEADER_BYTES)).read_until(b'\n', &mut line));
    line
}

impl ChangeLog {
    /// Whether `path` is a file that begins with this format's header, or with a block that lacks one.
    pub fn recognises(path: &Path) -> bool {
        let line = || String::from_utf8_lossy(&first_line(path)).to_ascii_lowercase();
        let begins = |line: String| {
            let members = line.trim_start_matches(['\u{feff}', '{', ' ']);
            line.contains(&format!("\"{}\"", lines::FORMAT))
                || members.starts_with("\"height\"") && line.contains("\"changes\"")
        };
        path.is_file() && begins(line())
    }

    /// Reads the header.
    ///
    /// # Errors
    /// If the file cannot be read, or its header is wrong.
    pub fn open(
        path: &Path,
        decoding: LogDecoding,
        gap_policy: GapPolicy,
    ) -> Result<ChangeLog, ChangeLogError> {
        Ok(ChangeLog {
            stream: format!("{STREAM_PREFIX}{}", Lines::open(path)?.0.stream),
            path: path.into(),
            decoding,
            gap_policy,
            length: None,
            was_read: false,
            has_unfinished_line: false,
        })
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the last read stopped at a line that is half written.
    pub fn has_unfinished_line(&self) -> bool {
        self.has_unfinished_line
    }
}

impl Source for ChangeLog {
    type Error = ChangeLogError;

    fn stream(&self) -> &str {
        &self.stream
    }

    fn has_news(&mut self) -> bool {
        fs::metadata(&self.path).ok().map(|file| file.len()) != self.length
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), ChangeLogError> {
        let (path, is_first_read) =
            (self.path.clone(), !std::mem::replace(&mut self.was_read, true));
        self.length = fs::metadata(&path).ok().map(|file| file.len());
        let (header, mut lines) = match Lines::open(&path) {
            // It is being rotated.
            Err(_) if !is_first_read && !first_line(&path).ends_with(b"\n") => return Ok(()),
            opened => opened?,
        };
        if self.stream.strip_prefix(STREAM_PREFIX) != Some(&header.stream) {
            return Err(
                lines.wrong(format!("the file now holds another stream, `{}`", header.stream))
            );
        }
        let held = resume
            .map(|checkpoint| LogCursor::from_checkpoint(&self.stream, checkpoint))
            .transpose()?
            .flatten();
        let mut previous = None;
        let mut last = resume.and_then(|checkpoint| checkpoint.height);
        if let Some(held) = &held {
            if held.decoder != self.decoding.id {
                held.redecode(last, &self.decoding, feed)?;
            }
            match lines.skip_to(held) {
                true => previous = last,
                false => lines = Lines::open(&path)?.1,
            }
        }
        let mut cursor = LogCursor {
            format: CURSOR_FORMAT,
            decoder: self.decoding.id.clone(),
            meanings: self.decoding.meanings.clone(),
            ..held.unwrap_or_default()
        };
        if is_first_read && last.is_some() {
            // This builds what the settings have added, such as indexes.
            feed.block(&self.decoding.decoder, Block::new(), cursor.at(last))?;
        }

        self.has_unfinished_line = false;
        while !feed.shutdown().is_stopped() && lines.advance(MAX_LINE_BYTES)? {
            let lines::Parsed { height, block, stores } = match lines::block(&lines.text) {
                _ if lines.text.trim_ascii().is_empty() => continue,
                Err(_) if !lines.text.ends_with(b"\n") => {
                    self.has_unfinished_line = true;
                    break;
                }
                parsed => parsed.map_err(|problem| lines.wrong(problem))?,
            };
            if last == Some(height) && lines.hash() != cursor.hash {
                return Err(lines.wrong(format!("the database has another block {height}")));
            } else if previous.replace(height) > Some(height) {
                return Err(lines.wrong(format!("height {height} comes after a greater one")));
            } else if height < header.first_height {
                return Err(lines.wrong(format!(
                    "height {height} is below the header's `first_height`, {}",
                    header.first_height
                )));
            } else if last >= Some(height) {
                continue;
            }
            let expected = last.map_or(header.first_height, |last| last + 1);
            if let Some(gap) = Gap::before(expected, height) {
                let (path, line) = (path.clone(), lines.number);
                if last.is_none() && !self.gap_policy.allow_partial {
                    return Err(ChangeLogError::MissingStart { path, line, gap });
                } else if last.is_some() && !self.gap_policy.allow_gaps {
                    return Err(ChangeLogError::MissingBlocks { path, line, gap });
                }
                cursor.gaps.push(gap);
            }
            cursor.stores.extend(stores);
            (cursor.offset, cursor.line, cursor.hash, last) =
                (lines.offset, lines.number, lines.hash(), Some(height));
            feed.block(&self.decoding.decoder, block, cursor.at(last))?;
        }
        Ok(())
    }
}
