//! Opens a file as the bytes that were meant: inflated, and in UTF-8 if it is text.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use flate2::read::MultiGzDecoder;

/// The most that is held in memory at once. Temporal ends a run whose history reaches 50 MiB.
pub(super) const MAX_BYTES: usize = 512 << 20;

const HEAD_BYTES: u64 = 4096;
const GZIP: [u8; 2] = [0x1f, 0x8b];

type Stream = Box<dyn Read + Send>;

pub(super) struct Content {
    /// The first bytes, which `all` gives too.
    pub(super) head: Vec<u8>,
    pub(super) all: Box<dyn BufRead + Send>,
}

pub(super) fn too_large() -> io::Error {
    io::Error::other(format!("it is larger than {} MiB", MAX_BYTES >> 20))
}

fn peek(mut stream: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let mut head = Vec::with_capacity(HEAD_BYTES as usize);
    stream.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}

/// A gzip's checksum is at its end. With `verifies`, it is checked before anything is given out.
pub(super) fn open(path: &Path, verifies: bool) -> io::Result<Content> {
    let file = (path != Path::new("-")).then(|| File::open(path)).transpose()?.map(Arc::new);
    let (mut head, mut stream) =
        peek(file.clone().map_or_else(|| Box::new(io::stdin()) as Stream, |file| Box::new(file)))?;
    if head.starts_with(&GZIP) {
        let packed = match file.filter(|file| file.metadata().is_ok_and(|about| about.is_file())) {
            _ if !verifies => stream,
            Some(file) => verified(file)?,
            None => {
                let mut packed = Vec::new();
                if stream.take(MAX_BYTES as u64 + 1).read_to_end(&mut packed)? > MAX_BYTES {
                    return Err(too_large());
                }
                verified(Cursor::new(packed))?
            }
        };
        (head, stream) = peek(Box::new(MultiGzDecoder::new(packed)))?;
    }
    let is_big_endian = match head[..] {
        [0xff, 0xfe, ..] | [b'{' | b'[', 0, ..] => Some(false),
        [0xfe, 0xff, ..] | [0, b'{' | b'[', ..] => Some(true),
        _ => None,
    };
    if let Some(is_big_endian) = is_big_endian {
        (head, stream) = peek(Box::new(Utf16 {
            units: BufReader::new(stream),
            is_big_endian,
            ready: Cursor::default(),
        }))?;
    }
    Ok(Content { head, all: Box::new(BufReader::with_capacity(16 << 10, stream)) })
}

fn verified(mut packed: impl Read + Seek + Send + 'static) -> io::Result<Stream> {
    packed.rewind()?;
    io::copy(&mut MultiGzDecoder::new(&mut packed), &mut io::sink())
        .map_err(|error| io::Error::other(format!("the gzip is cut short or damaged: {error}")))?;
    packed.rewind()?;
    Ok(Box::new(packed))
}

/// UTF-16 as UTF-8. Libraries put a replacement character where this fails.
struct Utf16 {
    units: BufReader<Stream>,
    is_big_endian: bool,
    ready: Cursor<Vec<u8>>,
}

impl Read for Utf16 {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.ready.fill_buf()?.is_empty() {
            let unit = |pair: &[u8; 2]| {
                if self.is_big_endian {
                    u16::from_be_bytes(*pair)
                } else {
                    u16::from_le_bytes(*pair)
                }
            };
            let mut bytes = Vec::new();
            self.units.by_ref().take(64 << 10).read_to_end(&mut bytes)?;
            if bytes.last_chunk().is_some_and(|last| (0xd800..0xdc00).contains(&unit(last))) {
                self.units.by_ref().take(2).read_to_end(&mut bytes)?;
            }
            let (pairs, odd) = bytes.as_chunks();
            let text = char::decode_utf16(pairs.iter().map(unit)).collect::<Result<String, _>>();
            let text = text
                .ok()
                .filter(|_| odd.is_empty())
                .ok_or(io::Error::other("it is not whole UTF-16"))?;
            self.ready = Cursor::new(text.into());
        }
        self.ready.read(out)
    }
}
