//! A log's file, line by line. Offsets count the file's own bytes, with any byte-order mark.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::ChangeLogError;
use crate::error::Result;
use crate::format::Header;

const MAX_HEADER_BYTES: u64 = 4096;
const MAX_LINE_BYTES: u64 = 1 << 30;

/// Where a line starts, its number and its hash, as a cursor stores them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    offset: u64,
    line: u64,
    pub(crate) hash: String,
}

pub(crate) struct LineReader<'a> {
    path: &'a Path,
    reader: BufReader<File>,
    /// The current line, where it starts, and its number.
    pub(crate) text: Vec<u8>,
    offset: u64,
    pub(crate) number: u64,
}

impl<'a> LineReader<'a> {
    pub(crate) fn open(path: &'a Path) -> Result<(Header, LineReader<'a>)> {
        let file =
            File::open(path).map_err(|cause| ChangeLogError::Io { path: path.into(), cause });
        let reader = BufReader::new(file?);
        let mut lines = LineReader { path, reader, text: Vec::new(), offset: 0, number: 0 };
        lines.advance()?;
        Ok((Header::parse(&lines.text).map_err(|problem| lines.error(problem))?, lines))
    }

    /// Returns whether there is another line.
    pub(crate) fn advance(&mut self) -> Result<bool> {
        let limit = if self.number == 0 { MAX_HEADER_BYTES } else { MAX_LINE_BYTES };
        self.offset += self.text.len() as u64;
        self.number += 1;
        self.text.clear();
        match (&mut self.reader).take(limit).read_until(b'\n', &mut self.text) {
            Ok(length) if (length as u64) < limit => Ok(length > 0),
            Ok(_) => Err(self.error(format!("it is longer than {limit} bytes"))),
            Err(cause) => Err(ChangeLogError::Io { path: self.path.into(), cause }),
        }
    }

    /// Returns whether the file still has that line there. One that was rotated has not.
    pub(crate) fn skip_to(&mut self, position: &Position) -> bool {
        self.offset = position.offset;
        self.number = position.line.saturating_sub(1);
        self.text.clear();
        self.reader.seek(SeekFrom::Start(position.offset)).is_ok()
            && self.advance().is_ok_and(|_| self.position().hash == position.hash)
    }

    pub(crate) fn position(&self) -> Position {
        Position {
            offset: self.offset,
            line: self.number,
            hash: short_hash(self.text.trim_ascii()),
        }
    }

    pub(crate) fn error(&self, problem: String) -> ChangeLogError {
        ChangeLogError::Line { path: self.path.into(), line: self.number, problem }
    }
}

pub(crate) fn short_hash(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}

/// Empty if it cannot be read.
pub(crate) fn first_line(path: &Path) -> Vec<u8> {
    let mut line = Vec::new();
    let _ = File::open(path)
        .and_then(|file| BufReader::new(file.take(MAX_HEADER_BYTES)).read_until(b'\n', &mut line));
    line
}
