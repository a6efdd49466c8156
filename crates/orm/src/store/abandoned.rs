//! Reads a redb file whose writer was killed and has not come back.
//!
//! redb lets a reader outlive its writer, but lets a new one in only if the file was closed or a
//! writer is alive to vouch for it; and repairing it would be a write. What a crash leaves to repair
//! is the record of free pages, which readers do not use: every commit to a shared file is
//! two-phase, so the published one is whole. This backend therefore vouches in the writer's place,
//! and its caller has every checksum verified. All locks are taken as usual, so the reader then
//! stands where one that had outlived the writer would.

use std::ops::Bound;

use redb::backends::FileBackend;
use redb::{BackendError, StorageBackend};

/// The "consistent byte" of redb's locking protocol, which a live writer holds. Were it to move,
/// such files would be refused, not misread.
const WRITER_VOUCHES: Bound<u64> = Bound::Included((1 << 62) + 4);

#[derive(Debug)]
pub(super) struct AbandonedFile(pub(super) FileBackend);

type Outcome<T> = Result<T, BackendError>;

impl StorageBackend for AbandonedFile {
    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        Ok((start, end) == (WRITER_VOUCHES, WRITER_VOUCHES)
            || self.0.query_lock_range(start, end)?)
    }

    fn len(&self) -> Outcome<u64> {
        self.0.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome<()> {
        self.0.read(offset, out)
    }

    fn set_len(&self, _: u64) -> Outcome<()> {
        Err(BackendError::Unsupported)
    }

    fn sync_data(&self) -> Outcome<()> {
        Err(BackendError::Unsupported)
    }

    fn write(&self, _: u64, _: &[u8]) -> Outcome<()> {
        Err(BackendError::Unsupported)
    }

    fn close(&self) -> Outcome<()> {
        self.0.close()
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.0.try_lock_shared_range(start, end)
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.0.lock_shared_range(start, end)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.0.unlock_range(start, end)
    }
}
