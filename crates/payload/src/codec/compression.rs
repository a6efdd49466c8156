use std::fmt;
use std::io::{self, Read};
use std::str::FromStr;

use prost::Message;

use crate::{Error, Payload};

/// How to compress. Each algorithm needs its feature.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    #[default]
    None,
    /// `binary/zlib`, which the Go and Java SDKs have built in.
    Zlib,
    /// `binary/gzip`.
    Gzip,
    /// `binary/zstd`.
    Zstd,
    /// `binary/snappy` in the block format, as in Temporal's Go samples.
    Snappy,
    /// `binary/snappy` in the framed format, as in Temporal's Python documentation.
    SnappyFramed,
}

const NAMES: [(Compression, &str); 6] = [
    (Compression::None, "none"),
    (Compression::Zlib, "zlib"),
    (Compression::Gzip, "gzip"),
    (Compression::Zstd, "zstd"),
    (Compression::Snappy, "snappy"),
    (Compression::SnappyFramed, "snappy-framed"),
];

/// Below this a compressor's own header and the layer's metadata outweigh any gain.
const MIN_BYTES: usize = 64;

const SNAPPY_FRAMES: &[u8] = b"\xff\x06\x00\x00sNaPpY";

impl Compression {
    /// The compression that a payload's `encoding` names.
    pub fn of_encoding(encoding: &str) -> Option<Compression> {
        NAMES.iter().map(|(it, _)| *it).find(|it| it.encoding() == Some(encoding))
    }

    /// That of a payload's outermost layer. Its data tells the two snappy formats apart.
    pub fn of(payload: &Payload) -> Option<Compression> {
        match Compression::of_encoding(payload.encoding()?)? {
            Compression::Snappy if payload.data.starts_with(SNAPPY_FRAMES) => {
                Some(Compression::SnappyFramed)
            }
            other => Some(other),
        }
    }

    fn encoding(self) -> Option<&'static str> {
        match self {
            Compression::None => None,
            Compression::Zlib => Some("binary/zlib"),
            Compression::Gzip => Some("binary/gzip"),
            Compression::Zstd => Some("binary/zstd"),
            Compression::Snappy | Compression::SnappyFramed => Some("binary/snappy"),
        }
    }

    fn unavailable(self) -> Error {
        Error::needs_feature(match self {
            Compression::Zstd => "zstd",
            Compression::Snappy | Compression::SnappyFramed => "snappy",
            _ => "deflate",
        })
    }

    /// `payload` in this layer, if that is smaller.
    pub(super) fn shrink(self, payload: &Payload) -> Result<Option<Payload>, Error> {
        let Some(encoding) = self.encoding().filter(|_| payload.encoded_len() >= MIN_BYTES) else {
            return Ok(None);
        };
        let inner = &payload.to_bytes()[..];
        let outer = Payload::new(encoding, self.compress(inner)?);
        Ok((outer.encoded_len() < inner.len()).then_some(outer))
    }

    #[allow(unreachable_code, unused_variables, reason = "a build may have no algorithm")]
    fn compress(self, data: &[u8]) -> Result<Vec<u8>, Error> {
        let compressed: io::Result<Vec<u8>> = match self {
            #[cfg(feature = "deflate")]
            Compression::Zlib => super::zlib::deflate(data),
            #[cfg(feature = "deflate")]
            Compression::Gzip => read_all(flate2::bufread::GzEncoder::new(data, <_>::default())),
            #[cfg(feature = "zstd")]
            Compression::Zstd => zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)
                .and_then(|mut it| it.include_checksum(true).and_then(|()| it.compress(data))),
            #[cfg(feature = "snappy")]
            Compression::Snappy => snap::raw::Encoder::new().compress_vec(data).map_err(Into::into),
            #[cfg(feature = "snappy")]
            Compression::SnappyFramed => read_all(snap::read::FrameEncoder::new(data)),
            _ => return Err(self.unavailable()),
        };
        compressed.map_err(Error::too_large)
    }

    /// `None` if the content is longer than `limit`, which is found without making all of it.
    #[allow(unreachable_code, unused_variables, reason = "a build may have no algorithm")]
    pub(super) fn expand(self, data: &[u8], limit: usize) -> Result<Option<Vec<u8>>, Error> {
        let bounded =
            |reader: &mut dyn Read| read_all(reader.take((limit as u64).saturating_add(1)));
        let expanded: io::Result<Vec<u8>> = match self {
            #[cfg(feature = "deflate")]
            Compression::Zlib => match super::zlib::inflate(data, limit).transpose() {
                None => return Ok(None),
                Some(inflated) => inflated,
            },
            #[cfg(feature = "deflate")]
            Compression::Gzip => bounded(&mut flate2::bufread::MultiGzDecoder::new(data)),
            #[cfg(feature = "zstd")]
            Compression::Zstd => zstd::Decoder::with_buffer(data).and_then(|mut z| bounded(&mut z)),
            #[cfg(feature = "snappy")]
            Compression::Snappy if data.starts_with(SNAPPY_FRAMES) => {
                bounded(&mut snap::read::FrameDecoder::new(data))
            }
            #[cfg(feature = "snappy")]
            Compression::Snappy => match snap::raw::decompress_len(data) {
                Ok(length) if length > limit => return Ok(None),
                // A block states its length, and cannot truly be more than 22 times its own.
                Ok(length) if length / 32 > data.len() => Err(io::ErrorKind::InvalidData.into()),
                _ => snap::raw::Decoder::new().decompress_vec(data).map_err(io::Error::from),
            },
            _ => return Err(self.unavailable()),
        };
        match expanded {
            Ok(inner) if inner.len() > limit => Ok(None),
            Ok(inner) if !inner.is_empty() => Ok(Some(inner)),
            _ => Err(Error::malformed(format!("the {self} data is corrupt or cut short"))),
        }
    }
}

fn read_all(mut reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    reader.read_to_end(&mut bytes).map(|_| bytes)
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES.iter().find(|(it, _)| it == self).map_or("", |(_, name)| name))
    }
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(text: &str) -> Result<Compression, Error> {
        let text = text.trim().replace('_', "-");
        if let Some((found, _)) = NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(&text)) {
            return Ok(*found);
        }
        let names = NAMES.map(|(_, name)| name).join(", ");
        Err(Error::unsupported(format!("the compression must be one of {names}")))
    }
}
