//! Compressed data, recognised by its first bytes, as an application's own has no metadata.

use std::io::Read;

pub(super) enum Unpacked {
    NotPacked,
    /// A format that is recognised and not read.
    Archive,
    TooLarge,
    Content {
        bytes: Vec<u8>,
        /// False if the stream is damaged, or other bytes follow it.
        is_whole: bool,
        /// How many packed bytes were read.
        packed_length: usize,
    },
}

/// The signatures of zip, xz, 7z and LZ4.
const ARCHIVES: [&[u8]; 4] =
    [b"PK\x03\x04", b"\xfd7zXZ\0", b"7z\xbc\xaf\x27\x1c", b"\x04\x22\x4d\x18"];

pub(super) fn by_signature(packed: &[u8], limit: usize) -> Unpacked {
    let mut rest = packed;
    let reader: Box<dyn Read> = match packed {
        [0x1f, 0x8b, 0x08, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(&mut rest)),
        &[method, flags, ..] if is_zlib_header(method, flags) => {
            Box::new(flate2::bufread::ZlibDecoder::new(&mut rest))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => match zstd::stream::read::Decoder::with_buffer(&mut rest) {
            Ok(decoder) => Box::new(decoder),
            Err(_) => return Unpacked::Archive,
        },
        [0xff, 0x06, 0, 0, b's', ..] => Box::new(snap::read::FrameDecoder::new(&mut rest)),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => return Unpacked::Archive,
        _ if ARCHIVES.iter().any(|signature| packed.starts_with(signature)) => {
            return Unpacked::Archive;
        }
        _ => return Unpacked::NotPacked,
    };
    let Some((bytes, has_ended)) = read_up_to(reader, limit) else { return Unpacked::TooLarge };
    let packed_length = packed.len() - rest.len();
    Unpacked::Content { bytes, is_whole: has_ended && rest.is_empty(), packed_length }
}

/// RFC 1950: deflate, a window of at most 32 KiB, and a check value.
fn is_zlib_header(method: u8, flags: u8) -> bool {
    method & 0x8f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31)
}

/// Where a stream may begin amid other bytes. An archive is a blind spot unread, so here its
/// signature must be too long for noise to have it.
pub(super) fn inner_starts(bytes: &[u8]) -> impl Iterator<Item = usize> {
    (1..bytes.len()).filter(|&at| {
        matches!(
            bytes[at..],
            [0x1f, 0x8b, 0x08, ..]
                | [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..]
                | [0x28, 0xb5, 0x2f, 0xfd, ..]
                | [0xff, 0x06, 0, 0, b's', ..]
                | [b'P', b'K', 3, 4, ..64, 0, ..]
                | [0xfd, b'7', b'z', b'X', b'Z', 0, ..]
                | [b'7', b'z', 0xbc, 0xaf, 0x27, 0x1c, ..]
                | [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..]
        )
    })
}

/// Raw deflate has no signature, so only a stream that ends with the last byte counts.
pub(super) fn raw_deflate(packed: &[u8], limit: usize) -> Unpacked {
    let mut rest = packed;
    match read_up_to(flate2::bufread::DeflateDecoder::new(&mut rest), limit) {
        None => Unpacked::TooLarge,
        Some((bytes, true)) if rest.is_empty() => {
            Unpacked::Content { bytes, is_whole: true, packed_length: packed.len() }
        }
        Some(_) => Unpacked::NotPacked,
    }
}

/// The content, and whether it ended well. Nothing if it is longer than `limit`.
fn read_up_to(reader: impl Read, limit: usize) -> Option<(Vec<u8>, bool)> {
    let mut bytes = Vec::new();
    let has_ended = reader.take(limit as u64 + 1).read_to_end(&mut bytes).is_ok();
    (bytes.len() <= limit).then_some((bytes, has_ended))
}

/// Snappy's block format has no signature.
pub(super) fn snappy_block(packed: &[u8], limit: usize) -> Unpacked {
    match snap::raw::decompress_len(packed) {
        Ok(length) if length > limit => Unpacked::TooLarge,
        _ => match snap::raw::Decoder::new().decompress_vec(packed) {
            Ok(bytes) => Unpacked::Content { bytes, is_whole: true, packed_length: packed.len() },
            Err(_) => Unpacked::NotPacked,
        },
    }
}
