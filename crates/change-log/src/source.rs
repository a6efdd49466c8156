//! Feeds a log's blocks in order, from where the sink stands.

use std::fs;
use std::path::{Path, PathBuf};

use rowcast_engine::{Block, Checkpoint, Feed, Gap, GapPolicy, Source};

use crate::cursor::{FORMAT, STREAM_PREFIX};
use crate::error::Result;
use crate::format::{self, Parsed};
use crate::reader::{LineReader, first_line};
use crate::{ChangeLogError, LogCursor, LogDecoding};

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

impl ChangeLog {
    /// Whether `path` is a file that begins with this format's header, or with a block that lacks one.
    pub fn recognises(path: &Path) -> bool {
        path.is_file() && format::resembles_log(&first_line(path))
    }

    /// Reads the header.
    ///
    /// # Errors
    /// If the file cannot be read, or its header is wrong.
    pub fn open(path: &Path, decoding: LogDecoding, gap_policy: GapPolicy) -> Result<Self> {
        Ok(ChangeLog {
            stream: format!("{STREAM_PREFIX}{}", LineReader::open(path)?.0.stream),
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

    fn current_length(&self) -> Option<u64> {
        fs::metadata(&self.path).ok().map(|file| file.len())
    }
}

impl Source for ChangeLog {
    type Error = ChangeLogError;

    fn stream(&self) -> &str {
        &self.stream
    }

    fn has_news(&mut self) -> bool {
        self.current_length() != self.length
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<()> {
        let is_first_read = !std::mem::replace(&mut self.was_read, true);
        self.length = self.current_length();
        let (header, mut lines) = match LineReader::open(&self.path) {
            // The file is being rotated, and its header is not all written yet.
            Err(_) if !is_first_read && !first_line(&self.path).ends_with(b"\n") => return Ok(()),
            opened => opened?,
        };
        if self.stream.strip_prefix(STREAM_PREFIX) != Some(&header.stream) {
            let problem = format!("the file now holds another stream, `{}`", header.stream);
            return Err(lines.error(problem));
        }

        // The last height that the sink has, and that of the file's line before the next.
        let mut last = resume.and_then(|checkpoint| checkpoint.height);
        let mut previous = None;
        let mut cursor = LogCursor::default();
        if let Some(checkpoint) = resume
            && let Some(stored) = LogCursor::from_checkpoint(&self.stream, checkpoint)?
        {
            if stored.decoder != self.decoding.id {
                stored.redecode(last, &self.decoding, feed)?;
            }
            if lines.skip_to(&stored.last_line) {
                previous = last;
            } else {
                lines = LineReader::open(&self.path)?.1;
            }
            cursor = stored;
        }
        cursor.format = FORMAT;
        cursor.decoder.clone_from(&self.decoding.id);
        cursor.signature.clone_from(&self.decoding.signature);
        if is_first_read && last.is_some() {
            // This builds what the settings have added, such as indexes.
            feed.block(&self.decoding.decoder, Block::new(), cursor.at(last))?;
        }

        self.has_unfinished_line = false;
        while !feed.shutdown().is_stopped() && lines.advance()? {
            let Parsed { height, block, stores } = match format::block(&lines.text) {
                _ if lines.text.trim_ascii().is_empty() => continue,
                Err(_) if !lines.text.ends_with(b"\n") => {
                    self.has_unfinished_line = true;
                    break;
                }
                parsed => parsed.map_err(|problem| lines.error(problem))?,
            };
            let first = header.first_height;
            if last == Some(height) && lines.position().hash != cursor.last_line.hash {
                return Err(lines.error(format!("the database has another block {height}")));
            } else if previous.replace(height) > Some(height) {
                return Err(lines.error(format!("height {height} comes after a greater one")));
            } else if height < first {
                let problem =
                    format!("height {height} is below the header's `first_height`, {first}");
                return Err(lines.error(problem));
            } else if last >= Some(height) {
                continue;
            }
            if let Some(gap) = Gap::before(last.map_or(first, |last| last + 1), height) {
                let (path, line) = (self.path.clone(), lines.number);
                if last.is_none() && !self.gap_policy.allow_partial {
                    return Err(ChangeLogError::MissingStart { path, line, gap });
                } else if last.is_some() && !self.gap_policy.allow_gaps {
                    return Err(ChangeLogError::MissingBlocks { path, line, gap });
                }
                cursor.gaps.push(gap);
            }
            last = Some(height);
            cursor.stores.extend(stores);
            cursor.last_line = lines.position();
            feed.block(&self.decoding.decoder, block, cursor.at(last))?;
        }
        Ok(())
    }
}
