//! The record log, the framing of both the manifest and the journals.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::coding::DecodeError;
use super::fragment::{Framing, is_torn};
use crate::Error;

const BLOCK: usize = 32 << 10;

pub(super) struct Log {
    path: PathBuf,
    file: File,
}

/// Where a log ended when it was read.
pub(super) struct End {
    /// The offset past its last whole record.
    pub(super) offset: u64,
    /// Whether Pebble had closed it.
    pub(super) is_closed: bool,
    pub(super) tail: Tail,
}

/// The place where a log's next fragment goes, and what was there up to the block's end.
pub(super) struct Tail {
    path: PathBuf,
    offset: u64,
    bytes: Vec<u8>,
}

impl Tail {
    /// A recycled log keeps its length as it grows, and a file's time is too coarse to go by.
    pub(super) fn has_changed(&self) -> bool {
        let now = Log::open(&self.path).and_then(|mut log| log.rest_of_block(self.offset));
        !now.is_ok_and(|now| now == self.bytes)
    }
}

impl Log {
    pub(super) fn open(path: &Path) -> Result<Log, Error> {
        let file = File::open(path).map_err(|error| Error::io(path, error))?;
        Ok(Log { path: path.to_owned(), file })
    }

    /// Whether its first fragment is intact under this framing.
    pub(super) fn starts_with(&mut self, framing: Framing) -> Result<bool, Error> {
        let block = self.rest_of_block(0)?;
        Ok(framing.fragment(&block).is_some() || framing.is_trailer(&block))
    }

    /// Calls `apply` with each record from the offset `from` on.
    ///
    /// A last record that a crash or a live writer left unfinished is dropped. Damage anywhere else
    /// is an error: skipping it would silently yield an older database.
    pub(super) fn read(
        &mut self,
        framing: Framing,
        from: u64,
        mut apply: impl FnMut(&[u8]) -> Result<(), DecodeError>,
    ) -> Result<End, Error> {
        let (mut offset, mut records_end) = (from, from);
        let mut header = framing.shortest_header();
        let mut record: Option<Vec<u8>> = None;
        loop {
            let (block_end, block) = (next_block(offset), self.rest_of_block(offset)?);
            let mut rest = &block[..];
            // Where no header fits, the block is padded.
            while block_end - offset >= header as u64 {
                let part = || format!("the record at byte {offset}");
                let Some(fragment) = framing.fragment(rest) else {
                    let is_closed = framing.is_trailer(rest) && record.is_none();
                    if !is_closed && !self.ends_at(framing, offset, rest)? {
                        let problem = format!("{} fails its checksum", part());
                        return Err(Error::damaged(&self.path, problem));
                    }
                    let tail = Tail { path: self.path.clone(), offset, bytes: rest.to_vec() };
                    return Ok(End { offset: records_end, is_closed, tail });
                };
                if fragment.is_first == record.is_some() {
                    return Err(Error::damaged(&self.path, format!("{} is out of place", part())));
                }
                record.get_or_insert_default().extend_from_slice(fragment.data);
                let length = fragment.header + fragment.data.len();
                if let Some(record) = record.take_if(|_| fragment.is_last) {
                    apply(&record).map_err(|error| error.into_error(&self.path, &part()))?;
                    records_end = offset + length as u64;
                }
                (header, rest, offset) = (fragment.header, &rest[length..], offset + length as u64);
            }
            offset = block_end;
        }
    }

    /// Whether writing stopped at `offset`, where `rest` holds no intact fragment.
    fn ends_at(&mut self, framing: Framing, offset: u64, rest: &[u8]) -> Result<bool, Error> {
        let ends_file = offset + (rest.len() as u64) < next_block(offset);
        let mut goes_on = match framing {
            Framing::Plain => !is_torn(rest, ends_file),
            Framing::Numbered(_) => framing.occurs_in(rest) || framing.precedes_trailer(rest),
        };
        let (mut later, mut is_closed) = (offset, framing.ends_with_trailer(rest));
        while !goes_on && !ends_file {
            later = next_block(later);
            let block = self.rest_of_block(later)?;
            if block.is_empty() {
                break;
            }
            is_closed = framing.ends_with_trailer(&block);
            goes_on = match framing {
                Framing::Plain => block.iter().any(|&byte| byte != 0),
                Framing::Numbered(_) => framing.occurs_in(&block),
            };
        }
        // A live writer may have come by since. It writes in order, so the fragment is whole now.
        Ok(!(goes_on || is_closed) || self.rest_of_block(offset)? != rest)
    }

    fn rest_of_block(&mut self, offset: u64) -> Result<Vec<u8>, Error> {
        self.bytes(offset..next_block(offset))
    }

    /// As many of these bytes as the file has. They are at most a block.
    pub(super) fn bytes(&mut self, range: Range<u64>) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::with_capacity(BLOCK);
        let mut read = || -> io::Result<usize> {
            self.file.seek(SeekFrom::Start(range.start))?;
            (&self.file).take(range.end - range.start).read_to_end(&mut bytes)
        };
        read().map_err(|error| Error::io(&self.path, error))?;
        Ok(bytes)
    }
}

fn next_block(offset: u64) -> u64 {
    (offset + 1).next_multiple_of(BLOCK as u64)
}
