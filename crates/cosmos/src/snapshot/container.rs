//! Where a snapshot's chunks are: files in a folder, or members of a `snapshots dump` archive.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use sha2::{Digest, Sha256};

use super::items::{Failure, ItemStream, OnItem};
use crate::hash::Hash;
use crate::messages::{self, SnapshotMetadata, SnapshotRecord};
use crate::packing::{Limited, MAX_HEADERS};
use crate::{Error, Result};

pub(crate) const METADATA_MEMBER: &str = "_snapshot";
const MAX_METADATA: u64 = 16 << 20;
const FORMATS: std::ops::RangeInclusive<u64> = 1..=3;

pub(crate) struct Container {
    pub(super) path: PathBuf,
    /// The number of chunk files; `None` for an archive.
    files: Option<usize>,
    pub(super) metadata: Metadata,
}

/// What the node's record says of a snapshot, or else what its path implies.
pub(super) struct Metadata {
    pub(super) height: Option<u64>,
    pub(super) format: Option<u64>,
    /// Empty without the node's record.
    pub(super) chunk_hashes: Vec<Hash>,
}

impl Metadata {
    pub(super) fn parse(record: Vec<u8>) -> Option<Metadata> {
        let SnapshotRecord { height, format, metadata } = messages::parse(&record.into())?;
        let SnapshotMetadata { chunk_hashes } = messages::parse(&metadata)?;
        let hashes = chunk_hashes.iter().map(|hash| hash[..].try_into().ok());
        let chunk_hashes = hashes.collect::<Option<_>>()?;
        let metadata = Metadata { height: Some(height), format: Some(format), chunk_hashes };
        (height.cast_signed() > 0).then_some(metadata)
    }
}

/// A tar file, gzipped or not, of which no more than `limit` is read.
fn open_tar<'a>(path: &Path, limit: &'a Cell<u64>) -> io::Result<tar::Archive<Limited<'a>>> {
    let mut file = File::open(path)?;
    let mut magic = [0; 2];
    file.read_exact(&mut magic)?;
    let whole = io::Cursor::new(magic).chain(file);
    let content: Box<dyn Read> =
        if magic == [0x1f, 0x8b] { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) };
    Ok(tar::Archive::new(Limited { inner: content, left: limit }))
}

fn member_name(member: &tar::Entry<'_, impl Read>) -> String {
    String::from_utf8_lossy(&member.path_bytes()).trim_start_matches("./").to_owned()
}

/// The first member of the archive at `path`, if that is a snapshot's record.
fn archive_record(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let limit = Cell::new(MAX_HEADERS);
    let mut archive = open_tar(path, &limit)?;
    let first = archive.entries()?.next().transpose()?;
    let Some(member) = first.filter(|member| member_name(member) == METADATA_MEMBER) else {
        return Ok(None);
    };
    let mut record = Vec::new();
    limit.set(MAX_METADATA);
    member.take(MAX_METADATA).read_to_end(&mut record)?;
    Ok(Some(record))
}

impl Container {
    /// `None` if the file is not a snapshot's archive.
    pub(crate) fn archive(path: &Path) -> Result<Option<Container>> {
        let Ok(Some(record)) = archive_record(path) else { return Ok(None) };
        let Some(metadata) = Metadata::parse(record) else {
            return Err(Error::damaged(path.display(), "its `_snapshot` record is malformed"));
        };
        Container { path: path.to_owned(), files: None, metadata }.checked().map(Some)
    }

    /// The folder `path`, whose chunk files have these `numbers`, in order.
    pub(super) fn folder(path: &Path, numbers: &[u64], metadata: Metadata) -> Result<Container> {
        let present =
            numbers.iter().zip(0..).take_while(|(number, expected)| **number == *expected).count();
        let container = Container { path: path.to_owned(), files: Some(present), metadata };
        if present < numbers.len().max(container.metadata.chunk_hashes.len()).max(1) {
            return Err(container.missing(present));
        }
        container.checked()
    }

    fn checked(self) -> Result<Container> {
        match self.metadata.format.filter(|format| !FORMATS.contains(format)) {
            Some(format) => Err(failure!(
                Unsupported,
                "{} is a snapshot of format {format}, and rowcast reads formats 1 to 3",
                self.path.display()
            )),
            None => Ok(self),
        }
    }

    /// Reads the whole snapshot, and calls `on_item` with each item.
    pub(super) fn items(&self, on_item: &mut OnItem<'_>) -> Result<()> {
        let mut stream = ItemStream::new();
        let chunks = self.read_chunks(&mut stream, on_item)?;
        if chunks < self.metadata.chunk_hashes.len() || chunks == 0 {
            return Err(self.missing(chunks));
        }
        if !stream.is_complete {
            let (last, next) = (self.chunk_name(chunks - 1), self.chunk_name(chunks));
            return Err(failure!(
                Damaged,
                "the snapshot is incomplete: {next} is missing, or {last} is cut short or damaged"
            ));
        }
        Ok(())
    }

    /// Whether its chunks end before their stream does, as they do while the node writes them. This reads them all.
    pub(super) fn is_unfinished(&self) -> Result<bool> {
        let mut stream = ItemStream::new();
        self.read_chunks(&mut stream, &mut |_| Ok(()))?;
        Ok(!stream.is_complete)
    }

    /// Returns their number.
    fn read_chunks(&self, stream: &mut ItemStream, on_item: &mut OnItem<'_>) -> Result<usize> {
        let mut read =
            |index: usize, chunk: &mut dyn Read| self.read_chunk(index, chunk, stream, on_item);
        let Some(count) = self.files else { return self.each_member(&mut read) };
        for index in 0..count {
            let path = self.path.join(index.to_string());
            read(index, &mut File::open(&path).map_err(|error| Error::io(&path, &error))?)?;
        }
        Ok(count)
    }

    fn each_member(
        &self,
        read: &mut dyn FnMut(usize, &mut dyn Read) -> Result<()>,
    ) -> Result<usize> {
        let damaged = |error: io::Error| Error::damaged(self.path.display(), error);
        let limit = Cell::new(MAX_METADATA + MAX_HEADERS);
        let mut archive =
            open_tar(&self.path, &limit).map_err(|error| Error::io(&self.path, &error))?;
        let mut count = 0;
        for member in archive.entries().map_err(damaged)?.skip(1) {
            let mut member = member.map_err(damaged)?;
            // A sparse member can stand for any number of zeros, and no compressed chunk is one.
            if member_name(&member) != count.to_string()
                || member.header().entry_type().is_gnu_sparse()
            {
                return Err(self.missing(count));
            }
            limit.set(u64::MAX);
            read(count, &mut member)?;
            limit.set(MAX_HEADERS);
            count += 1;
        }
        // The gzip checksum at the very end is all that covers the record, and so the height.
        io::copy(&mut archive.into_inner().inner, &mut io::sink()).map_err(damaged)?;
        Ok(count)
    }

    fn read_chunk(
        &self,
        index: usize,
        chunk: &mut dyn Read,
        stream: &mut ItemStream,
        on_item: &mut OnItem<'_>,
    ) -> Result<()> {
        let name = self.chunk_name(index);
        let expected = self.metadata.chunk_hashes.get(index);
        let mut hasher = Sha256::new();
        let mut buffer = vec![0; 128 << 10];
        let mut problem = None;
        loop {
            let length = match chunk.read(&mut buffer) {
                Ok(0) => break,
                Ok(length) => length,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) if self.files.is_none() => return Err(Error::damaged(name, error)),
                Err(error) => return Err(Error::io(&self.path.join(index.to_string()), &error)),
            };
            if expected.is_some() {
                hasher.update(&buffer[..length]);
            }
            // After a failure the rest is still hashed, to tell whether this chunk is to blame.
            if problem.is_none() {
                match stream.push(&buffer[..length], on_item) {
                    Ok(()) => {}
                    Err(Failure::Damaged(found)) => problem = Some(found),
                    Err(Failure::Other(error)) => return Err(error),
                }
            }
        }
        match (expected, problem) {
            (Some(expected), _) if hasher.finalize() != *expected => {
                Err(Error::damaged(name, "it does not have the hash that the node recorded for it"))
            }
            (None, Some(problem)) if index > 0 => {
                Err(Error::damaged(format!("{name}, or a chunk before it,"), problem))
            }
            (_, Some(problem)) => Err(Error::damaged(name, problem)),
            (_, None) => Ok(()),
        }
    }

    fn chunk_name(&self, index: usize) -> String {
        match self.files {
            Some(_) => format!("chunk {}", self.path.join(index.to_string()).display()),
            None => format!("chunk {index} of {}", self.path.display()),
        }
    }

    fn missing(&self, index: usize) -> Error {
        failure!(Damaged, "the snapshot is incomplete: {} is missing", self.chunk_name(index))
    }
}
