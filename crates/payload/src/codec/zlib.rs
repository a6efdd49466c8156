//! zlib by libdeflate, which is faster than a streaming library on what is whole in memory. Each
//! thread keeps its state, as making one costs more than a small payload does.

use std::cell::Cell;
use std::io;

use libdeflater::{CompressionLvl, Compressor, DecompressionError, Decompressor};

thread_local! {
    static DEFLATER: Cell<Option<Compressor>> = const { Cell::new(None) };
    static INFLATER: Cell<Option<Decompressor>> = const { Cell::new(None) };
}

/// The output buffer starts at this many times the input's size, and grows by this factor.
const GROWTH: usize = 8;

pub(super) fn deflate(data: &[u8]) -> io::Result<Vec<u8>> {
    let cached = DEFLATER.try_with(Cell::take).ok().flatten();
    let mut state = cached.unwrap_or_else(|| Compressor::new(CompressionLvl::default()));
    let mut out = vec![0; state.zlib_compress_bound(data.len())];
    let length = state.zlib_compress(data, &mut out).map_err(io::Error::other)?;
    let _ = DEFLATER.try_with(|cached| cached.set(Some(state)));
    Ok(cut(out, length))
}

/// `None` if the content is longer than `limit`.
pub(super) fn inflate(data: &[u8], limit: usize) -> io::Result<Option<Vec<u8>>> {
    let mut state = INFLATER.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let mut room = data.len().clamp(64, 1 << 20);
    // A stream does not state its length, so it is begun again until it fits.
    let inflated = loop {
        room = room.saturating_mul(GROWTH).min(limit);
        let mut out = vec![0; room];
        match state.zlib_decompress(data, &mut out) {
            Ok(length) => break Ok(Some(cut(out, length))),
            Err(DecompressionError::InsufficientSpace) if room == limit => break Ok(None),
            Err(DecompressionError::InsufficientSpace) => {}
            Err(error) => break Err(io::Error::other(error)),
        }
    };
    let _ = INFLATER.try_with(|cached| cached.set(Some(state)));
    inflated
}

fn cut(mut bytes: Vec<u8>, length: usize) -> Vec<u8> {
    bytes.truncate(length);
    bytes.shrink_to_fit();
    bytes
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn agrees_with_zlib_on_either_side_of_each_growth_and_of_the_limit() {
        for length in [1, 511, 512, 513, 4096, 4097, 300_000] {
            let data = vec![7; length];
            let (mut theirs, mut back) = (Vec::new(), Vec::new());
            flate2::read::ZlibEncoder::new(&data[..], flate2::Compression::best())
                .read_to_end(&mut theirs)
                .unwrap();
            assert_eq!(inflate(&theirs, usize::MAX).unwrap().unwrap(), data);
            assert_eq!(inflate(&theirs, length).unwrap().unwrap(), data);
            assert_eq!(inflate(&theirs, length - 1).unwrap(), None);
            let ours = deflate(&data).unwrap();
            flate2::read::ZlibDecoder::new(&ours[..]).read_to_end(&mut back).unwrap();
            assert_eq!(back, data);
        }
    }

    #[test]
    fn refuses_a_stream_that_is_cut_anywhere() {
        let data: Vec<u8> = (0..2000_u32).flat_map(|n| (n * n % 97).to_le_bytes()).collect();
        let whole = deflate(&data).unwrap();
        for length in 0..whole.len() {
            assert!(inflate(&whole[..length], 1 << 30).is_err(), "{length}");
        }
    }
}
