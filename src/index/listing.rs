//! History files that are known by name before they are read, so that they can be shared out, or
//! fetched a few at a time.

use std::ops::Range;

use rowcast_temporal::HistoryFile;

use crate::Error;
use crate::bucket::Mirror;

/// What is on the local disk at once, unless one history needs more.
const BATCH_BYTES: u64 = 256 << 20;
const BATCH_FILES: usize = 2000;

pub(crate) struct Listing {
    pub(crate) files: Vec<HistoryFile>,
    /// Those of them that are to be read.
    pub(crate) wanted: Range<usize>,
    /// What they have to be fetched from.
    pub(crate) mirror: Option<Mirror>,
}

impl Listing {
    pub(crate) fn new(files: Vec<HistoryFile>, mirror: Option<Mirror>) -> Listing {
        Listing { wanted: 0..files.len(), files, mirror }
    }

    /// The first place from `position` on where the list can be cut without cutting a history.
    pub(crate) fn boundary(&self, mut position: usize) -> Result<usize, Error> {
        while position > 0
            && let Some(file) = self.files.get(position)
        {
            if let Some(mirror) = &self.mirror {
                mirror.fetch([file.path()])?;
            }
            if !file.continues_another() {
                break;
            }
            position += 1;
        }
        Ok(position)
    }

    /// Fetches the wanted files a batch at a time, and has each `read`. After an error, the next
    /// call begins with the batch that failed.
    pub(super) fn each_batch(
        &mut self,
        mut read: impl FnMut(&[HistoryFile], Option<&Mirror>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Some(mirror) = &self.mirror else {
            return read(&self.files[self.wanted.clone()], None);
        };
        while !self.wanted.is_empty() {
            let (start, mut count, mut bytes) = (self.wanted.start, 0, 0);
            while count < self.wanted.len().min(BATCH_FILES) && bytes < BATCH_BYTES {
                bytes += mirror.size(self.files[start + count].path());
                count += 1;
            }
            let batch = &self.files[start..self.boundary(start + count)?];
            mirror.fetch(batch.iter().map(HistoryFile::path))?;
            read(batch, Some(mirror))?;
            batch.iter().try_for_each(|file| mirror.remove(file.path()))?;
            self.wanted.start += batch.len();
        }
        Ok(())
    }
}
