//! Opens a file as the bytes that were meant: inflated, and in UTF-8 if it is text.

use std::fs::File;
use std::io::{self, BufRead, Cursor, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use flate2::read::MultiGzDecoder;

/// The most that is held in memory at once. Temporal ends a run whose history reaches 50 MiB.
pub(super) const MAX_BYTES: usize = 512 << 20;

const HEAD_BYTES: u64 = 4096;
const GZIP: [u8; 2] = [0x1f, 0x8b];

pub(super) type Stream = Box<dyn Read + Send>;

/// The first bytes, and a stream that gives them too.
type Content = (Vec<u8>, Stream);

pub(super) fn too_large() -> io::Error {
    io::Error::other(format!("it is larger than {} MiB", MAX_BYTES >> 20))
}

fn peek(mut stream: Stream) -> io::Result<Content> {
    let mut head = Vec::with_capacity(HEAD_BYTES as usize);
    stream.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}

/// The first bytes of the content. It is cheap, as a gzip is not verified.
pub(super) fn head(file: &Path) -> io::Result<Vec<u8>> {
    decode(Box::new(File::open(file)?), Ok).map(|(head, _)| head)
}

/// A gzip's checksum is at its end, so it is checked before anything is given out.
pub(super) fn open(path: &Path) -> io::Result<Content> {
    if path == Path::new("-") {
        return open_pipe(Box::new(io::stdin()));
    }
    let file = Arc::new(File::open(path)?);
    if file.metadata()?.is_file() {
        decode(Box::new(Arc::clone(&file)), |_| verified(file))
    } else {
        open_pipe(Box::new(file))
    }
}

pub(super) fn open_pipe(pipe: Stream) -> io::Result<Content> {
    decode(pipe, buffered_and_verified)
}

fn decode(stream: Stream, check: impl FnOnce(Stream) -> io::Result<Stream>) -> io::Result<Content> {
    let (mut head, mut stream) = peek(stream)?;
    if head.starts_with(&GZIP) {
        (head, stream) = peek(Box::new(MultiGzDecoder::new(check(stream)?)))?;
    }
    let encoding = match head[..] {
        [b'{' | b'[', 0, ..] => Some((UTF_16LE, 0)),
        [0, b'{' | b'[', ..] => Some((UTF_16BE, 0)),
        _ => Encoding::for_bom(&head),
    };
    let Some((encoding, mark_length)) = encoding else { return Ok((head, stream)) };
    stream.read_exact(&mut head[..mark_length])?;
    if encoding != UTF_8 {
        let decoder = Some(encoding.new_decoder_without_bom_handling());
        stream = Box::new(Transcoder { stream, decoder, ready: Cursor::default() });
    }
    peek(stream)
}

/// For a pipe, which cannot be read twice.
fn buffered_and_verified(stream: Stream) -> io::Result<Stream> {
    let mut packed = Vec::new();
    if stream.take(MAX_BYTES as u64 + 1).read_to_end(&mut packed)? > MAX_BYTES {
        return Err(too_large());
    }
    verified(Cursor::new(packed))
}

fn verified(mut packed: impl Read + Seek + Send + 'static) -> io::Result<Stream> {
    packed.rewind()?;
    io::copy(&mut MultiGzDecoder::new(&mut packed), &mut io::sink())
        .map_err(|error| io::Error::other(format!("the gzip is cut short or damaged: {error}")))?;
    packed.rewind()?;
    Ok(Box::new(packed))
}

/// Reads UTF-16 as UTF-8. It fails where `encoding_rs_io` would put a replacement character.
struct Transcoder {
    stream: Stream,
    /// `None` once the stream has ended.
    decoder: Option<Decoder>,
    ready: Cursor<String>,
}

impl Read for Transcoder {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.ready.fill_buf()?.is_empty()
            && let Some(mut decoder) = self.decoder.take()
        {
            let mut bytes = Vec::new();
            let mut chunk = self.stream.by_ref().take(64 << 10);
            chunk.read_to_end(&mut bytes)?;
            let is_last = chunk.limit() > 0;
            // Two bytes become at most three, and a few may be left over from the chunk before.
            let mut text = String::with_capacity(2 * bytes.len() + 16);
            let (result, _) =
                decoder.decode_to_string_without_replacement(&bytes, &mut text, is_last);
            if result != DecoderResult::InputEmpty {
                return Err(io::Error::other("it is not whole UTF-16"));
            }
            self.ready = Cursor::new(text);
            self.decoder = (!is_last).then_some(decoder);
        }
        self.ready.read(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: Vec<u8>) -> io::Result<String> {
        io::read_to_string(decode(Box::new(Cursor::new(bytes)), Ok)?.1)
    }

    #[test]
    fn utf16_is_read_whole_or_not_at_all() {
        // Pairs of surrogates lie across the ends of chunks, whether or not there is a mark.
        let text = format!("[\"{}\"]\u{feff}[]", "😀é".repeat(40_000));
        for unit in [u16::to_le_bytes, u16::to_be_bytes] {
            for mark in ["", "\u{feff}"] {
                let bytes: Vec<u8> =
                    format!("{mark}{text}").encode_utf16().flat_map(unit).collect();
                assert!(read(bytes.clone()).unwrap() == text);
                let lone = [unit(0xd800), unit(0x20)].concat();
                for bad in [&lone[..], &lone[..2], &unit(0xdc00), b"x"] {
                    assert!(read([&bytes, bad].concat()).is_err());
                    assert!(read([&bytes[..4], bad].concat()).is_err());
                }
            }
        }
    }
}
