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
    },
}

/// The signatures of zip, xz, 7z and LZ4.
const ARCHIVES: [&[u8]; 4] =
    [b"PK\x03\x04", b"\xfd7zXZ\0", b"7z\xbc\xaf\x27\x1c", b"\x04\x22\x4d\x18"];

pub(super) fn by_signature(packed: &[u8], limit: usize) -> Unpacked {
    let mut rest = packed;
    let reader: Box<dyn Read> = match packed {
        [0x1f, 0x8b, 0x08, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(&mut rest)),
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => {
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
    let mut bytes = Vec::new();
    let has_ended = reader.take(limit as u64 + 1).read_to_end(&mut bytes).is_ok();
    if bytes.len() > limit {
        return Unpacked::TooLarge;
    }
    Unpacked::Content { bytes, is_whole: has_ended && rest.is_empty() }
}

/// Snappy's block format has no signature.
pub(super) fn snappy_block(packed: &[u8], limit: usize) -> Unpacked {
    match snap::raw::decompress_len(packed) {
        Ok(length) if length > limit => Unpacked::TooLarge,
        _ => match snap::raw::Decoder::new().decompress_vec(packed) {
            Ok(bytes) => Unpacked::Content { bytes, is_whole: true },
            Err(_) => Unpacked::NotPacked,
        },
    }
}
