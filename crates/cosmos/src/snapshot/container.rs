//! Where a snapshot's chunks are: files in a folder, or members of a `snapshots dump` archive.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use rowcast_proto::wire::{self, Wire};
use sha2::{Digest, Sha256};

use super::items::{Failure, ItemStream, OnItem};
use crate::hash::Hash;
use crate::{Error, ErrorKind};

const METADATA_MEMBER: &str = "_snapshot";
const MAX_METADATA: u64 = 16 << 20;
/// What may come between two members. The tar reader holds long names and extensions in memory.
const MAX_HEADERS: u64 = 1 << 20;
const FORMATS: std::ops::RangeInclusive<u64> = 1..=3;

pub(crate) struct Container {
    path: PathBuf,
    /// The number of chunk files; `None` for an archive.
    files: Option<usize>,
    pub(super) height: Option<u64>,
    pub(super) format: Option<u64>,
    /// Empty where the node's record of the snapshot is not at hand.
    chunk_hashes: Vec<Hash>,
}

/// The node's record of a finished snapshot.
#[derive(Default)]
pub(super) struct Metadata {
    pub(super) height: u64,
    pub(super) format: u64,
    pub(super) chunk_hashes: Vec<Hash>,
}

impl Metadata {
    pub(super) fn parse(record: &[u8]) -> Option<Metadata> {
        let mut metadata = Metadata::default();
        for field in wire::fields(record) {
            match field.ok()? {
                (1, Wire::Varint(height)) => metadata.height = height,
                (2, Wire::Varint(format)) => metadata.format = format,
                (5, Wire::Bytes(hashes)) => {
                    for field in wire::fields(hashes) {
                        let (1, Wire::Bytes(hash)) = field.ok()? else { continue };
                        metadata.chunk_hashes.push(hash.try_into().ok()?);
                    }
                }
                _ => {}
            }
        }
        (metadata.height.cast_signed() > 0).then_some(metadata)
    }
}

/// A reader that fails once it has given as many bytes as are left.
struct Rationed<'a>(Box<dyn Read>, &'a Cell<u64>);

impl Read for Rationed<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(out)?;
        let left = self.1.get().checked_sub(length as u64);
        self.1
            .set(left.ok_or_else(|| io::Error::other("a member's headers take more than 1 MiB"))?);
        Ok(length)
    }
}

/// A tar file, gzipped or not, of which no more than `ration` is read.
fn open_tar<'a>(path: &Path, ration: &'a Cell<u64>) -> io::Result<tar::Archive<Rationed<'a>>> {
    let mut file = File::open(path)?;
    let mut magic = [0; 2];
    file.read_exact(&mut magic)?;
    let whole = io::Cursor::new(magic).chain(file);
    let content: Box<dyn Read> =
        if magic == [0x1f, 0x8b] { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) };
    Ok(tar::Archive::new(Rationed(content, ration)))
}

fn member_name(member: &tar::Entry<'_, impl Read>) -> String {
    String::from_utf8_lossy(&member.path_bytes()).trim_start_matches("./").to_owned()
}

/// The first member of the archive at `path`, if that is a snapshot's record.
fn archive_record(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let ration = Cell::new(MAX_HEADERS);
    let mut archive = open_tar(path, &ration)?;
    let first = archive.entries()?.next().transpose()?;
    let Some(member) = first.filter(|member| member_name(member) == METADATA_MEMBER) else {
        return Ok(None);
    };
    let mut record = Vec::new();
    ration.set(MAX_METADATA);
    member.take(MAX_METADATA).read_to_end(&mut record)?;
    Ok(Some(record))
}

pub(crate) fn is_archive(path: &Path) -> bool {
    archive_record(path).is_ok_and(|record| record.is_some())
}

impl Container {
    pub(crate) fn archive(path: &Path) -> Result<Container, Error> {
        let record = archive_record(path).map_err(|error| Error::io(path, &error))?;
        let metadata = record.and_then(|record| Metadata::parse(&record));
        let Metadata { height, format, chunk_hashes } = metadata
            .ok_or_else(|| Error::damaged(path.display(), "its `_snapshot` record is malformed"))?;
        Container {
            path: path.to_owned(),
            files: None,
            height: Some(height),
            format: Some(format),
            chunk_hashes,
        }
        .checked()
    }

    /// The folder `path`, whose chunk files have these `numbers`, in order.
    pub(super) fn folder(
        path: &Path,
        numbers: &[u64],
        (height, format): (Option<u64>, Option<u64>),
        chunk_hashes: Vec<Hash>,
    ) -> Result<Container, Error> {
        let present =
            numbers.iter().zip(0..).take_while(|(number, expected)| **number == *expected).count();
        let container =
            Container { path: path.to_owned(), files: Some(present), height, format, chunk_hashes };
        if present < numbers.len().max(container.chunk_hashes.len()).max(1) {
            return Err(container.missing(present));
        }
        container.checked()
    }

    fn checked(self) -> Result<Container, Error> {
        match self.format.filter(|format| !FORMATS.contains(format)) {
            Some(format) => Err(Error::new(
                ErrorKind::Unsupported,
                format!(
                    "{} is a snapshot of format {format}, and rowcast reads formats 1 to 3",
                    self.place()
                ),
            )),
            None => Ok(self),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn place(&self) -> String {
        self.path.display().to_string()
    }

    /// Reads the whole snapshot, and calls `on_item` with each item.
    pub(super) fn items(&self, on_item: &mut OnItem<'_>) -> Result<(), Error> {
        let mut stream = ItemStream::new();
        let mut read = |index: usize, chunk: &mut dyn Read| {
            self.read_chunk(index, chunk, &mut stream, on_item)
        };
        let chunks = match self.files {
            Some(count) => {
                for index in 0..count {
                    let path = self.path.join(index.to_string());
                    read(index, &mut File::open(&path).map_err(|error| Error::io(&path, &error))?)?;
                }
                count
            }
            None => self.each_member(&mut read)?,
        };
        if chunks < self.chunk_hashes.len() || chunks == 0 {
            return Err(self.missing(chunks));
        }
        if !stream.is_complete() {
            let (last, next) = (self.chunk_name(chunks - 1), self.chunk_name(chunks));
            let message = format!(
                "the snapshot is incomplete: {next} is missing, or {last} is cut short or damaged"
            );
            return Err(Error::new(ErrorKind::Damaged, message));
        }
        Ok(())
    }

    fn each_member(
        &self,
        read: &mut dyn FnMut(usize, &mut dyn Read) -> Result<(), Error>,
    ) -> Result<usize, Error> {
        let damaged = |error: io::Error| Error::damaged(self.place(), error);
        let ration = Cell::new(MAX_METADATA + MAX_HEADERS);
        let mut archive =
            open_tar(&self.path, &ration).map_err(|error| Error::io(&self.path, &error))?;
        let mut count = 0;
        for member in archive.entries().map_err(damaged)?.skip(1) {
            let mut member = member.map_err(damaged)?;
            // A sparse member can stand for any number of zeros, and no compressed chunk is one.
            if member_name(&member) != count.to_string()
                || member.header().entry_type().is_gnu_sparse()
            {
                return Err(self.missing(count));
            }
            ration.set(u64::MAX);
            read(count, &mut member)?;
            ration.set(MAX_HEADERS);
            count += 1;
        }
        // The gzip checksum at the very end is all that covers the record, and so the height.
        io::copy(&mut archive.into_inner().0, &mut io::sink()).map_err(damaged)?;
        Ok(count)
    }

    fn read_chunk(
        &self,
        index: usize,
        chunk: &mut dyn Read,
        stream: &mut ItemStream,
        on_item: &mut OnItem<'_>,
    ) -> Result<(), Error> {
        let name = self.chunk_name(index);
        let expected = self.chunk_hashes.get(index);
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
            None => format!("chunk {index} of {}", self.place()),
        }
    }

    fn missing(&self, index: usize) -> Error {
        Error::new(
            ErrorKind::Damaged,
            format!("the snapshot is incomplete: {} is missing", self.chunk_name(index)),
        )
    }
}
