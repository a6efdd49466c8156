use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{Error, ErrorKind};

/// The right to write one stream of a file: a lock on a file beside it, which the system frees
/// when the process dies. SQLite's own lock lasts only as long as a transaction.
pub(super) struct WriterLock {
    pub(super) stream: String,
    path: PathBuf,
    _file: File,
}

impl WriterLock {
    pub(super) fn take(database: &Path, place: &str, stream: &str) -> Result<WriterLock, Error> {
        let mut path = database.as_os_str().to_owned();
        path.push(format!("-{}.lock", utf8_percent_encode(stream, NON_ALPHANUMERIC)));
        let path = PathBuf::from(path);
        let failed = |error: io::Error| {
            let kind = if error.kind() == io::ErrorKind::StorageFull {
                ErrorKind::DiskFull
            } else {
                ErrorKind::Unavailable
            };
            Error::new(kind, format!("cannot write beside {place}: {error}"))
        };
        loop {
            let file = File::options().create(true).append(true).open(&path).map_err(failed)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Err(Error::second_writer(place, stream)),
                Err(TryLockError::Error(error)) => return Err(failed(error)),
                // The last holder removed the file between our opening and our locking it.
                Ok(()) if is_removed(&file).map_err(failed)? => {}
                Ok(()) => return Ok(WriterLock { stream: stream.to_owned(), path, _file: file }),
            }
        }
    }
}

#[cfg(unix)]
fn is_removed(file: &File) -> io::Result<bool> {
    Ok(std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) == 0)
}

#[cfg(not(unix))]
fn is_removed(_: &File) -> io::Result<bool> {
    Ok(false)
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        if cfg!(unix) {
            let _ = fs::remove_file(&self.path);
        }
    }
}
