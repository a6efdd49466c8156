//! History files that are known by name before they are read, so that they can be shared out, or
//! fetched a few at a time.

use std::ops::Range;

use rowcast_temporal::{HistoryFile, Summary};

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
    pub(crate) fn boundary(&self, mut position: usize) -> anyhow::Result<usize> {
        while let Some(file) = self.files.get(position).filter(|_| position > 0) {
            self.mirror.iter().try_for_each(|mirror| mirror.fetch([file.path()]))?;
            if !file.continues_another() {
                break;
            }
            position += 1;
        }
        Ok(position)
    }

    /// The files of each batch are there while it is `read`.
    pub(super) fn each_batch(
        &self,
        mut read: impl FnMut(&[HistoryFile]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let Some(mirror) = &self.mirror else { return read(&self.files[self.wanted.clone()]) };
        let mut start = self.wanted.start;
        while start < self.wanted.end {
            let mut bytes = 0;
            let has_room = |file: &&HistoryFile| {
                let had_room = bytes < BATCH_BYTES;
                bytes += mirror.size(file.path());
                had_room
            };
            let count = self.files[start..self.wanted.end]
                .iter()
                .take(BATCH_FILES)
                .take_while(has_room)
                .count();
            let batch = &self.files[start..self.boundary(start + count)?];
            mirror.fetch(batch.iter().map(HistoryFile::path))?;
            read(batch)?;
            batch.iter().try_for_each(|file| mirror.remove(file.path()))?;
            start += batch.len();
        }
        Ok(())
    }

    pub(super) fn name_sources(&self, summary: &mut Summary) {
        let Some(mirror) = &self.mirror else { return };
        for message in summary.problems.iter_mut().chain(&mut summary.warnings) {
            *message = mirror.name_sources(message);
        }
    }
}
