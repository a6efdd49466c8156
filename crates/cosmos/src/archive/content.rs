//! An archive's decompressed bytes. A thread of its own reads and decompresses, while the caller's writes.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::Duration;

use rowcast_engine::{Shutdown, Stopped};

use super::frames;

const PIECE_BYTES: usize = 256 << 10;
/// Enough for two of lz4's largest blocks, so that neither thread waits for the other's bursts.
const PIECES_AHEAD: usize = 32;
/// A pipe may fall silent, and a shutdown must still be noticed.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) type Raw = Box<dyn Read + Send>;

/// A buffer, and how much of it is filled. An empty piece is the end.
type Piece = (Vec<u8>, usize);

pub(super) struct Content<'a> {
    pieces: Receiver<io::Result<Piece>>,
    spent: Sender<Vec<u8>>,
    piece: Piece,
    position: usize,
    pub(super) has_ended: bool,
    /// Whether it has given an error, which a reader of it may pass on as its own.
    pub(super) has_failed: bool,
    raw_bytes: Arc<AtomicU64>,
    shutdown: &'a Shutdown,
    progress: &'a mut dyn FnMut(u64),
}

impl<'a> Content<'a> {
    /// `progress` is told how many raw bytes have been read. The thread is not joined, as it may be
    /// waiting for a pipe; it ends at its next piece.
    pub(super) fn start(
        raw: Raw,
        is_compressed: bool,
        shutdown: &'a Shutdown,
        progress: &'a mut dyn FnMut(u64),
    ) -> io::Result<Content<'a>> {
        let ((sender, pieces), (spent, spare)) =
            (mpsc::sync_channel(PIECES_AHEAD), mpsc::channel());
        let raw_bytes = Arc::<AtomicU64>::default();
        let mut raw = Counted { raw, bytes: Arc::clone(&raw_bytes) };
        std::thread::Builder::new().name("decompress".into()).spawn(move || {
            let mut output = |reader: &mut dyn Read| send_all(reader, &sender, &spare);
            let result = if is_compressed {
                frames::decompress(&mut BufReader::with_capacity(PIECE_BYTES, raw), &mut output)
            } else {
                output(&mut raw)
            };
            let _ = sender.send(result.map(|()| Piece::default()));
        })?;
        let piece = Piece::default();
        Ok(Content {
            pieces,
            spent,
            piece,
            position: 0,
            has_ended: false,
            has_failed: false,
            raw_bytes,
            shutdown,
            progress,
        })
    }
}

fn send_all(
    reader: &mut dyn Read,
    pieces: &SyncSender<io::Result<Piece>>,
    spare: &Receiver<Vec<u8>>,
) -> io::Result<()> {
    loop {
        let mut buffer = spare.try_recv().unwrap_or_default();
        buffer.resize(PIECE_BYTES, 0);
        match reader.read(&mut buffer)? {
            0 => return Ok(()),
            length => pieces.send(Ok((buffer, length))).map_err(|_| io::ErrorKind::BrokenPipe)?,
        }
    }
}

impl Content<'_> {
    fn await_piece(&mut self) -> io::Result<()> {
        while self.position == self.piece.1 && !self.has_ended {
            if self.shutdown.is_stopped() {
                return Err(io::Error::other(Stopped));
            }
            match self.pieces.recv_timeout(POLL_INTERVAL) {
                Ok(piece) => {
                    let (buffer, _) = std::mem::replace(&mut self.piece, piece?);
                    let _ = self.spent.send(buffer);
                    (self.position, self.has_ended) = (0, self.piece.1 == 0);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(io::Error::other("it cannot be decompressed"));
                }
            }
            (self.progress)(self.raw_bytes.load(Ordering::Relaxed));
        }
        Ok(())
    }
}

impl BufRead for Content<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.await_piece().inspect_err(|_| self.has_failed = true)?;
        Ok(&self.piece.0[self.position..self.piece.1])
    }

    fn consume(&mut self, amount: usize) {
        self.position += amount;
    }
}

impl Read for Content<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(out)?;
        self.consume(length);
        Ok(length)
    }
}

struct Counted {
    raw: Raw,
    bytes: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.raw.read(out) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
                Ok(length) => {
                    self.bytes.fetch_add(length as u64, Ordering::Relaxed);
                    return Ok(length);
                }
            }
        }
    }
}
