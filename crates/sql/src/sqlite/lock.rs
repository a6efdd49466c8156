//! One writer for each stream.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::{Error, ErrorKind, Result};

/// The right to write one stream of a file: a lock on a file beside it, which the system frees
/// when the process dies. SQLite's own lock lasts only as long as a transaction.
pub(super) struct WriterLock {
    path: PathBuf,
    _file: File,
}

impl WriterLock {
    /// `lock` either waits for the file, or only tries it.
    pub(super) fn acquire(
        database: &Path,
        place: &str,
        stream: &str,
        lock: fn(&File) -> Result<(), TryLockError>,
    ) -> Result<WriterLock> {
        // A stream may be named by a URL, and be too long for a file name.
        let is_plain = stream.len() <= 32 && stream.bytes().all(|byte| byte.is_ascii_lowercase());
        let name = if is_plain { stream.into() } else { hex::encode(&Sha256::digest(stream)[..8]) };
        let mut path = database.to_owned();
        path.as_mut_os_string().push(format!("-{name}.lock"));
        let failed = |error: io::Error| {
            let is_full = error.kind() == io::ErrorKind::StorageFull;
            let kind = if is_full { ErrorKind::DiskFull } else { ErrorKind::Unavailable };
            Error::new(kind, format!("cannot write beside {place}: {error}"))
        };
        loop {
            let file = File::options().create(true).append(true).open(&path).map_err(failed)?;
            match lock(&file) {
                Err(TryLockError::WouldBlock) => return Err(Error::second_writer(place, stream)),
                Err(TryLockError::Error(error)) => return Err(failed(error)),
                // The last holder removed the file between our opening and our locking it.
                Ok(()) if file.metadata().map_err(failed)?.nlink() == 0 => {}
                Ok(()) => return Ok(WriterLock { path, _file: file }),
            }
        }
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
