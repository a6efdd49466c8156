//! The writing end of a spool.
//!
//! A node that is refused at `FinalizeBlock` runs the block again, while one that is refused at
//! `Commit` has lost it. So the first proves that there is room, and the second never fails.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::messages::{self, Exchange, RequestFinalizeBlock};
use crate::stream::spool;

const UNFINISHED: &str = "next.part";
/// A file that only holds room, which a block gets if the disk fills up between the two calls.
const RESERVE: &str = "reserve";
const RESERVE_BYTES: usize = 16 << 20;
/// The plugin of the node's last run may still be on its way out.
const LOCK_WAIT: Duration = Duration::from_secs(10);

pub(super) struct SpoolWriter {
    pub(super) folder: PathBuf,
    /// It is taken at the first block, as commands such as `export` launch a plugin too.
    lock: Option<File>,
    /// The last `ListenFinalizeBlock` request, and its height.
    finalize: Option<(u64, Bytes)>,
    /// Blocks that are committed, and could not be written yet.
    unwritten: Vec<(u64, [Bytes; 2])>,
}

impl SpoolWriter {
    pub(super) fn new(folder: &Path) -> SpoolWriter {
        SpoolWriter { folder: folder.to_owned(), lock: None, finalize: None, unwritten: Vec::new() }
    }

    /// Makes the folder, and marks it as a spool.
    pub(super) fn create(&self) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        File::options().create(true).append(true).open(self.folder.join(spool::MARKER))
    }

    fn claim(&mut self) -> io::Result<()> {
        if self.lock.is_some() && self.folder.join(spool::MARKER).exists() {
            return Ok(());
        }
        let (marker, began) = (self.create()?, Instant::now());
        while let Err(error) = marker.try_lock() {
            match error {
                TryLockError::WouldBlock if began.elapsed() < LOCK_WAIT => {
                    std::thread::sleep(Duration::from_millis(50))
                }
                TryLockError::WouldBlock => {
                    return Err(io::Error::other("another plugin is writing to it"));
                }
                TryLockError::Error(error) => return Err(error),
            }
        }
        self.lock = Some(marker);
        Ok(())
    }

    /// Fails unless all earlier blocks are on the disk, and this one can expect to be.
    pub(super) fn finalize(&mut self, request: Bytes) -> io::Result<()> {
        let call: Exchange = messages::read(&request);
        let RequestFinalizeBlock { height, .. } = messages::read(&call.request);
        self.finalize = Some((height, request.clone()));
        self.claim()?;
        self.flush()?;
        let reserve = self.folder.join(RESERVE);
        if !fs::metadata(&reserve).is_ok_and(|file| file.len() == RESERVE_BYTES as u64) {
            let mut file = File::create(reserve)?;
            file.write_all(&vec![0xff; RESERVE_BYTES])?;
            file.sync_all()?;
        }
        fs::write(self.folder.join(UNFINISHED), request)
    }

    /// If it fails, the block is kept, and tried again at each later call.
    pub(super) fn commit(&mut self, height: u64, request: Bytes) -> io::Result<()> {
        let finalize = self.finalize.take().filter(|(of, _)| *of == height).unwrap_or_default().1;
        self.unwritten.push((height, [finalize, request]));
        self.claim()?;
        self.flush().or_else(|_| {
            let _ = fs::remove_file(self.folder.join(RESERVE));
            self.flush()
        })
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        while let Some((height, [finalize, commit])) = self.unwritten.first() {
            spool::write(&self.folder.join(UNFINISHED), *height, [finalize, commit])?;
            File::open(&self.folder)?.sync_all()?;
            self.unwritten.remove(0);
        }
        Ok(())
    }
}
