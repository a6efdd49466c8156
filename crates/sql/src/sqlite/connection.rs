//! The state of a connection, and what its errors mean.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use rusqlite::{Connection, ErrorCode};

use super::lock::WriterLock;
use crate::{Error, ErrorKind};

pub(super) const WRITING_CACHE: &str = "PRAGMA cache_size = -32768";

pub(crate) struct Sqlite {
    // Fields drop in this order: the file is closed, perhaps removed, and only then unlocked.
    pub(super) connection: Connection,
    pub(super) unused_file: UnusedFile,
    pub(super) locks: BTreeMap<String, WriterLock>,
    /// A scratch database has none, and needs no locks.
    pub(super) path: Option<PathBuf>,
    pub(super) place: String,
    pub(super) privacy: Privacy,
}

/// How far a writer is with closing the file to other users.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Privacy {
    Unchecked {
        decrypts: bool,
    },
    /// The file is closed, and does not say so yet.
    Unrecorded,
    Settled,
}

/// A file that we created and have not committed to. It is removed on drop.
pub(super) struct UnusedFile(pub(super) Option<PathBuf>);

impl Drop for UnusedFile {
    fn drop(&mut self) {
        // Another stream's writer may have committed to it meanwhile, so it goes only if it is empty.
        if let Some(path) = &self.0
            && fs::metadata(path).is_ok_and(|file| file.len() == 0)
        {
            let _ = fs::remove_file(path);
        }
    }
}

impl Sqlite {
    pub(super) fn explain(&self, error: &rusqlite::Error) -> Error {
        explain(&self.place, error)
    }
}

pub(super) fn explain(place: &str, error: &rusqlite::Error) -> Error {
    let (kind, message) = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => {
            let disks = "either its own or that of SQLITE_TMPDIR, where indexes are sorted";
            (ErrorKind::DiskFull, format!("cannot write {place}: the disk is full, {disks}"))
        }
        Some(ErrorCode::SystemIoFailure) => {
            let causes = "The disk may be full, or the file past a size limit";
            (ErrorKind::Database, format!("cannot use {place}: {error}. {causes}"))
        }
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            let advice = "try again when that has finished";
            (ErrorKind::Busy, format!("{place} is locked by another process; {advice}"))
        }
        Some(ErrorCode::ConstraintViolation) if error.to_string().starts_with("UNIQUE") => {
            return Error::duplicate_key(place, error);
        }
        Some(ErrorCode::CannotOpen | ErrorCode::NotADatabase | ErrorCode::ReadOnly) => {
            (ErrorKind::Unavailable, format!("cannot use {place}: {error}"))
        }
        _ => (ErrorKind::Database, format!("{place}: {error}")),
    };
    Error::new(kind, message)
}
