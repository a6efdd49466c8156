//! A bucket sort through a temporary file: small records are put into numbered slots in any order, and
//! read in ascending order. Any of them may be lost, as when the disk is full.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

/// A bucket is read back whole, so these two bound its memory.
const SLOTS_PER_BUCKET: u32 = 1 << 14;
const MAX_RECORD: usize = 1 << 10;
const PAGE_BYTES: usize = 16 << 10;
const MAX_FILE_BYTES: u64 = 2 << 30;

#[derive(Default)]
struct Bucket {
    /// The offsets and lengths of its pages in the file.
    pages: Vec<(u64, usize)>,
    /// Records, each after its place in the bucket and its length.
    last_page: Vec<u8>,
}

#[derive(Default)]
pub(super) struct SpillWriter {
    buckets: Vec<Bucket>,
    file: Option<File>,
    written: u64,
}

impl SpillWriter {
    /// A record that is too long is left out. After an error, those that were put before remain.
    pub(super) fn put(&mut self, slot: u32, record: &[u8]) -> io::Result<()> {
        if record.len() > MAX_RECORD {
            return Ok(());
        }
        let number = (slot / SLOTS_PER_BUCKET) as usize;
        if number >= self.buckets.len() {
            self.buckets.resize_with(number + 1, Bucket::default);
        }
        let Bucket { pages, last_page } = &mut self.buckets[number];
        if last_page.len() + 4 + record.len() > PAGE_BYTES {
            let file = match &mut self.file {
                _ if self.written >= MAX_FILE_BYTES => {
                    return Err(io::ErrorKind::FileTooLarge.into());
                }
                Some(file) => file,
                none => none.insert(tempfile::tempfile()?),
            };
            file.write_all(last_page)?;
            pages.push((self.written, last_page.len()));
            self.written += last_page.len() as u64;
            last_page.clear();
        }
        last_page.reserve_exact(PAGE_BYTES - last_page.len());
        let head = (slot % SLOTS_PER_BUCKET) << 16 | record.len() as u32;
        last_page.extend_from_slice(&head.to_le_bytes());
        last_page.extend_from_slice(record);
        Ok(())
    }

    pub(super) fn finish(self) -> SpillReader {
        SpillReader { writer: self, current: None, bytes: Vec::new(), places: Vec::new() }
    }
}

pub(super) struct SpillReader {
    writer: SpillWriter,
    current: Option<u32>,
    bytes: Vec<u8>,
    /// Where the current bucket's records are in `bytes`.
    places: Vec<Range<u32>>,
}

impl SpillReader {
    #[inline]
    pub(super) fn get(&mut self, slot: u32) -> Option<&[u8]> {
        if self.current.replace(slot / SLOTS_PER_BUCKET) != self.current {
            self.places.clear();
            self.load((slot / SLOTS_PER_BUCKET) as usize)?;
        }
        let place = self.places.get((slot % SLOTS_PER_BUCKET) as usize)?;
        self.bytes.get(place.start as usize..place.end as usize)
    }

    fn load(&mut self, number: usize) -> Option<()> {
        let bucket = std::mem::take(self.writer.buckets.get_mut(number)?);
        let mut filled = 0;
        for (offset, length) in bucket.pages {
            let file = self.writer.file.as_mut()?;
            self.bytes.resize(self.bytes.len().max(filled + length), 0);
            file.seek(SeekFrom::Start(offset))
                .and_then(|_| file.read_exact(&mut self.bytes[filled..][..length]))
                .ok()?;
            filled += length;
        }
        self.bytes.truncate(filled);
        self.bytes.extend_from_slice(&bucket.last_page);
        self.places.resize(SLOTS_PER_BUCKET as usize, 0..0);
        let mut end = 0;
        while let Some(head) = self.bytes.get(end as usize..)?.first_chunk() {
            let (head, start) = (u32::from_le_bytes(*head), end + 4);
            end = start + (head & 0xffff);
            *self.places.get_mut((head >> 16) as usize)? = start..end;
        }
        Some(())
    }
}
