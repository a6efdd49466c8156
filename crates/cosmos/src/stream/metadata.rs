//! The SDK's `block-N-meta`. It lists every transaction since the node started, so it may be huge,
//! and the block's own must be told from the rest.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;

use crate::block::{BlockInfo, Transaction};
use crate::messages::{self, Exchange, ResponseCommit};
use crate::{AppHash, Error, Result, hash};

// The fields of a `BlockMetadata`, which is too large to decode as a message.
const BEGIN_REQUEST: usize = 1;
const BEGIN_RESPONSE: usize = 2;
const TRANSACTION: u64 = 3;
const END_RESPONSE: usize = 5;
const COMMIT_RESPONSE: usize = 6;

/// The most transactions of one block, and the most that are found by trying each count.
const MAX_TRANSACTIONS: usize = 200_000;
const MAX_TRIED: usize = 2000;

/// How a file's list of transactions ends. The next file's list begins with all of it, unless the
/// node was restarted.
#[derive(Clone, Default)]
pub(super) struct Tail {
    bytes: u64,
    last: Bytes,
}

struct Scan {
    file: BufReader<File>,
    at: u64,
    end: u64,
    /// The fields other than transactions, by number.
    parts: [Bytes; 7],
    /// Where the last transactions are, after those that were skipped.
    listed: VecDeque<Range<u64>>,
    tail: Tail,
}

/// Whether it begins with its size. `None` if it is absent or empty.
pub(super) fn is_sized(path: &Path) -> Result<Option<bool>> {
    let mut first = [0];
    match File::open(path).and_then(|mut file| file.read(&mut first)) {
        Ok(length) => Ok((length == 1).then_some(first[0] == 0)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::io(path, &error)),
    }
}

fn malformed() -> io::Error {
    let problem = "it is not a BlockMetadata of the size that it states";
    io::Error::new(io::ErrorKind::InvalidData, problem)
}

impl Scan {
    /// `None` if the file is unfinished.
    fn run(path: &Path, mut before: Option<&Tail>) -> io::Result<Option<Scan>> {
        let (mut file, mut size) = (File::open(path)?, [0; 8]);
        let end = file.metadata()?.len();
        if end < 8 || file.read_exact(&mut size).map(|()| u64::from_be_bytes(size) > end - 8)? {
            return Ok(None);
        } else if u64::from_be_bytes(size) < end - 8 {
            return Err(malformed());
        }
        let mut scan = Scan {
            file: BufReader::new(file),
            at: 8,
            end,
            parts: Default::default(),
            listed: VecDeque::new(),
            tail: Tail::default(),
        };
        while scan.at < end {
            let (start, tag, length) = (scan.at, scan.varint()?, scan.varint()?);
            if tag & 7 != 2 || length > end.saturating_sub(scan.at) {
                return Err(malformed());
            }
            let field = scan.at..scan.at + length;
            match tag >> 3 {
                TRANSACTION
                    if let Some(before) = before.take().filter(|before| before.bytes > 0) =>
                {
                    let after = start.saturating_add(before.bytes);
                    let is_continued = after <= end
                        && scan.read(after - before.last.len() as u64..after)? == before.last;
                    if is_continued {
                        scan.tail = before.clone();
                    }
                    scan.go_to(if is_continued { after } else { start })?;
                }
                TRANSACTION => {
                    scan.tail.bytes += field.end - start;
                    scan.go_to(field.end)?;
                    scan.listed.push_back(field);
                    scan.listed.drain(..scan.listed.len().saturating_sub(MAX_TRANSACTIONS + 1));
                }
                number @ 1..=6 => scan.parts[number as usize] = scan.read(field)?,
                _ => scan.go_to(field.end)?,
            }
        }
        if let Some(last) = scan.listed.back().cloned() {
            scan.tail.last = scan.read(last)?;
        }
        Ok(Some(scan))
    }

    fn varint(&mut self) -> io::Result<u64> {
        let (mut number, mut byte) = (0, [0]);
        for shift in (0..64).step_by(7) {
            self.file.read_exact(&mut byte).map_err(|_| malformed())?;
            (self.at, number) = (self.at + 1, number | u64::from(byte[0] & 0x7f) << shift);
            if byte[0] < 0x80 {
                return Ok(number);
            }
        }
        Err(malformed())
    }

    fn go_to(&mut self, to: u64) -> io::Result<()> {
        let from = std::mem::replace(&mut self.at, to);
        self.file.seek_relative(to.wrapping_sub(from).cast_signed())
    }

    fn read(&mut self, range: Range<u64>) -> io::Result<Bytes> {
        self.go_to(range.start)?;
        let mut bytes = vec![0; (range.end.min(self.end) - range.start) as usize];
        self.file.read_exact(&mut bytes)?;
        self.at = range.end;
        Ok(bytes.into())
    }

    fn last_transactions(&mut self, count: usize) -> io::Result<Vec<Transaction>> {
        let ranges: Vec<Range<u64>> =
            self.listed.range(self.listed.len().saturating_sub(count)..).cloned().collect();
        let transaction = |entry: Bytes| {
            let Exchange { request, response } = messages::read(&entry);
            Transaction { bytes: messages::first_field(&request), result: response }
        };
        ranges.into_iter().map(|range| self.read(range).map(transaction)).collect()
    }

    /// The block's own transactions. `root` is their hash, if it takes that to tell them from the rest.
    fn own_transactions(&mut self, root: &[u8]) -> io::Result<Option<Vec<Transaction>>> {
        if root.is_empty() {
            return (self.listed.len() <= MAX_TRANSACTIONS)
                .then(|| self.last_transactions(MAX_TRANSACTIONS))
                .transpose();
        }
        let mut recent = self.last_transactions(MAX_TRIED)?;
        let leaves: Vec<_> =
            recent.iter().map(|transaction| hash::transaction_leaf(&transaction.bytes)).collect();
        let start = (0..=leaves.len())
            .rev()
            .find(|start| hash::merkle_root(&leaves[*start..])[..] == *root);
        Ok(start.map(|start| recent.split_off(start)))
    }
}

/// A file's tail, if it can be had.
pub(super) fn tail(path: &Path) -> Option<Tail> {
    Some(Scan::run(path, None).ok()??.tail)
}

/// Fills `info` in, unless the file is unfinished. `before` is the tail of the file before it.
pub(super) fn read(
    path: &Path,
    before: Option<Tail>,
    info: &mut BlockInfo,
) -> Result<Option<Tail>> {
    let explain = |error: io::Error| match error.kind() {
        io::ErrorKind::InvalidData => Error::damaged(path.display(), error),
        _ => Error::io(path, &error),
    };
    let Some(mut scan) = Scan::run(path, before.as_ref()).map_err(explain)? else {
        return Ok(None);
    };
    let parts = [BEGIN_REQUEST, BEGIN_RESPONSE, END_RESPONSE].map(|field| &scan.parts[field]);
    let header = info.read_begin_and_end(parts);
    let header = header.map_err(|problem| Error::damaged(path.display(), problem))?;
    let is_delimited = before.is_some() || info.height == 1;
    let root = if is_delimited { Bytes::new() } else { header.data_hash };
    info.transactions = scan.own_transactions(&root).map_err(explain)?;
    let ResponseCommit { app_hash } = messages::read(&scan.parts[COMMIT_RESPONSE]);
    info.app_hash = AppHash::from_bytes(&app_hash);
    Ok(Some(scan.tail))
}
