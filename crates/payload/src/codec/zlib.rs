//! zlib with one state for each thread, as making one costs more than a small payload does.

use std::cell::Cell;
use std::io;

use flate2::{Compress, Decompress, FlushCompress, FlushDecompress, Status};

thread_local! {
    static DEFLATER: Cell<Option<Compress>> = const { Cell::new(None) };
    static INFLATER: Cell<Option<Decompress>> = const { Cell::new(None) };
}

pub(super) fn deflate(data: &[u8]) -> io::Result<Vec<u8>> {
    let kept = DEFLATER.try_with(Cell::take).ok().flatten();
    let mut state = kept.unwrap_or_else(|| Compress::new(flate2::Compression::default(), true));
    let mut out = Vec::with_capacity(data.len() / 2 + 128);
    while state.compress_vec(&data[state.total_in() as usize..], &mut out, FlushCompress::Finish)?
        != Status::StreamEnd
    {
        out.reserve(out.len());
    }
    state.reset();
    let _ = DEFLATER.try_with(|kept| kept.set(Some(state)));
    Ok(out)
}

/// It stops soon after `limit` bytes.
pub(super) fn inflate(data: &[u8], limit: usize) -> io::Result<Vec<u8>> {
    let kept = INFLATER.try_with(Cell::take).ok().flatten();
    let mut state = kept.unwrap_or_else(|| Decompress::new(true));
    let mut out = Vec::new();
    while out.len() <= limit {
        let wanted = out.len().max(data.len().min(1 << 20) * 6 + 512);
        out.reserve_exact(wanted.min((limit - out.len()).saturating_add(1)));
        match state.decompress_vec(
            &data[state.total_in() as usize..],
            &mut out,
            FlushDecompress::None,
        )? {
            Status::StreamEnd => break,
            _ if out.len() < out.capacity() => return Err(io::ErrorKind::UnexpectedEof.into()),
            _ => {}
        }
    }
    state.reset(true);
    let _ = INFLATER.try_with(|kept| kept.set(Some(state)));
    Ok(out)
}
