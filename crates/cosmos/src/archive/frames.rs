//! Decompresses a row of frames, each of lz4, zstd or gzip.
//!
//! A cut is always an error of the kind `UnexpectedEof`, unless it falls between two frames.

use std::io::{self, BufRead, Cursor, Read};

use crate::packing::Packing;

/// 2 GiB, the most that `zstd --long` writes. Memory is used only as the window fills.
const MAX_WINDOW_LOG: u32 = if usize::BITS < 64 { 30 } else { 31 };
const LEGACY_BLOCK: usize = 8 << 20;
/// A greater number in the place of a block's length is the next frame's signature.
const MAX_LEGACY_LENGTH: usize = LEGACY_BLOCK + LEGACY_BLOCK / 255 + 16;

/// Takes all that a reader gives.
pub(super) type Output<'a> = &'a mut dyn FnMut(&mut dyn Read) -> io::Result<()>;

pub(super) fn decompress(input: &mut dyn BufRead, output: Output) -> io::Result<()> {
    let mut next = word(input)?;
    while let Some(signature) = next {
        let mut frame = Cursor::new(signature).chain(&mut *input);
        match Packing::of(&signature) {
            Some(Packing::Gzip) => output(&mut flate2::bufread::GzDecoder::new(frame))?,
            Some(Packing::Lz4) => output(&mut lz4_flex::frame::FrameDecoder::new(frame))?,
            Some(Packing::Zstd) => {
                let mut decoder = zstd::Decoder::with_buffer(&mut frame)?.single_frame();
                decoder.window_log_max(MAX_WINDOW_LOG)?;
                output(&mut decoder)?;
            }
            Some(Packing::Lz4Legacy) => {
                next = legacy_blocks(input, output)?;
                continue;
            }
            Some(Packing::Skippable) => {
                let length = u32::from_le_bytes(word(input)?.ok_or_else(cut)?).into();
                if io::copy(&mut input.take(length), &mut io::sink())? < length {
                    return Err(cut());
                }
            }
            _ => return Err(io::Error::other("a compressed frame is followed by something else")),
        }
        // BSD's tar pads what it writes to a pipe.
        skip_zeros(input)?;
        next = word(input)?;
    }
    Ok(())
}

/// Returns the signature of the frame after them, as the legacy format has no end mark.
fn legacy_blocks(input: &mut dyn BufRead, output: Output) -> io::Result<Option<[u8; 4]>> {
    let (mut packed, mut block) = (Vec::new(), Vec::new());
    while let Some(word) = word(input)? {
        let length = u32::from_le_bytes(word) as usize;
        if length > MAX_LEGACY_LENGTH {
            return Ok(Some(word));
        }
        packed.clear();
        if input.take(length as u64).read_to_end(&mut packed)? < length {
            return Err(cut());
        }
        // No byte stands for more than 255.
        block.resize(LEGACY_BLOCK.min(length * 255), 0);
        let size =
            lz4_flex::block::decompress_into(&packed, &mut block).map_err(io::Error::other)?;
        output(&mut &block[..size])?;
    }
    Ok(None)
}

/// The next four bytes, or `None` at the end.
fn word(input: &mut dyn BufRead) -> io::Result<Option<[u8; 4]>> {
    let mut word = [0; 4];
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    input.read_exact(&mut word).map(|()| Some(word))
}

/// Returns whether anything follows them.
pub(super) fn skip_zeros(input: &mut dyn BufRead) -> io::Result<bool> {
    loop {
        let bytes = input.fill_buf()?;
        let (zeros, length) = (bytes.iter().take_while(|byte| **byte == 0).count(), bytes.len());
        input.consume(zeros);
        if zeros < length || length == 0 {
            return Ok(length > 0);
        }
    }
}

pub(super) fn cut() -> io::Error {
    io::ErrorKind::UnexpectedEof.into()
}
