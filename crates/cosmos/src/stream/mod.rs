//! A folder with files for each block: the SDK's streaming files (ADR-038), or the plugin's spool.

mod early;
mod files;
mod metadata;
mod paired;
pub(crate) mod spool;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use crate::block::{BlockInfo, count_writes};
use crate::input::{Availability, ChangeSource, Changes, Input, Writes};
use crate::messages::Header;
use crate::{Error, Result};
use files::{Files, Found, SPOOL_ENDING, Streamed};

/// The store and the first byte of the keys under which staking copies each header.
const HISTORICAL_INFO: (&str, u8) = ("staking", 0x50);

/// Where a folder that holds a stream's folder may have it.
const SUBFOLDERS: [&str; 2] = ["file_streamer", "stream"];

#[derive(Default)]
pub(crate) struct Stream {
    folder: PathBuf,
    files: Option<Files>,
    /// The heights that had files, finished or not, at the last listing.
    pub(crate) heights: BTreeSet<u64>,
    /// Before this, a new listing would take too large a share of the time.
    next_listing: Option<Instant>,
    changed_at: Option<SystemTime>,
    /// The block whose files were there, but not finished, when they were last asked for.
    pub(crate) unfinished: Option<u64>,
    /// How the last few meta files that were read end.
    tails: BTreeMap<u64, metadata::Tail>,
    /// The same files hold a block and its writes, so this saves reading them twice.
    last_read: Option<Box<Streamed>>,
}

impl Stream {
    /// The stream's folder, if `path` is one or holds one.
    pub(crate) fn find(path: &Path) -> Option<PathBuf> {
        let is_stream = |folder: &PathBuf| {
            let mut names =
                fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
            folder.join(spool::MARKER).is_file()
                || names.any(|name| Files::of(folder, &name.to_string_lossy()).is_some())
        };
        [path.to_owned()].into_iter().chain(SUBFOLDERS.map(|name| path.join(name))).find(is_stream)
    }

    pub(crate) fn open(folder: PathBuf) -> Result<Stream> {
        let mut stream = Stream { folder, ..Stream::default() };
        stream.list()?;
        Ok(stream)
    }

    fn modified(&self) -> Option<SystemTime> {
        fs::metadata(&self.folder).and_then(|about| about.modified()).ok()
    }

    pub(crate) fn has_news(&self) -> bool {
        self.unfinished.is_some() || self.modified() != self.changed_at
    }

    /// Begins a read.
    pub(crate) fn refresh(&mut self) -> Result<()> {
        self.changed_at = self.modified();
        self.last_read = None;
        if self.files.is_none() || self.next_listing.is_none_or(|next| next <= Instant::now()) {
            self.list()?;
        }
        Ok(())
    }

    fn list(&mut self) -> Result<()> {
        let (began, mut kinds) = (Instant::now(), BTreeSet::new());
        self.heights.clear();
        for entry in fs::read_dir(&self.folder).map_err(|error| Error::io(&self.folder, &error))? {
            let name = entry.map_err(|error| Error::io(&self.folder, &error))?.file_name();
            if let Some((files, height)) = Files::of(&self.folder, &name.to_string_lossy()) {
                kinds.insert(files);
                self.heights.insert(height);
            }
        }
        self.next_listing = Some(Instant::now() + 20 * began.elapsed());
        // Layouts change at an upgrade, so one folder can hold both; two prefixes are two nodes.
        if let Some(a) = kinds.first()
            && let Some(b) = kinds.iter().find(|b| b.prefix != a.prefix)
        {
            let (folder, a, b) = (self.place(), &a.prefix, &b.prefix);
            return Err(failure!(
                Unsupported,
                "{folder} has files of two streams, `{a}block-*` and `{b}block-*`; give each a folder"
            ));
        }
        self.files = kinds.pop_first().or(self.files.take());
        Ok(())
    }

    fn read(&mut self, height: u64) -> Result<Found> {
        let Some(files) = &self.files else { return Ok(Found::Absent) };
        let mut found = if files.is_spool {
            spool::read(&files.path(height, SPOOL_ENDING), height)?
        } else if self.has_late_writes(height) {
            early::read(files, height)?
        } else {
            paired::read(files, height, &mut self.tails)?
        };
        if let Found::Complete(block) = &mut found {
            complete_from_writes(block);
        }
        Ok(found)
    }

    /// Whether the block has the early layout, whose writes are among the next block's files.
    fn has_late_writes(&self, height: u64) -> bool {
        self.files.as_ref().is_some_and(|files| files.path(height + 1, "-begin").exists())
    }

    fn take(&mut self, height: u64) -> Result<Option<Box<Streamed>>> {
        if let Some(block) = self.last_read.take()
            && block.info.height == height
        {
            return Ok(Some(block));
        }
        Ok(if let Found::Complete(block) = self.read(height)? { Some(block) } else { None })
    }

    /// Deletes a block from a spool, and from nothing else.
    pub(crate) fn consume(&mut self, height: u64) -> Result<()> {
        let Some(files @ Files { is_spool: true, .. }) = &self.files else { return Ok(()) };
        let path = files.path(height, SPOOL_ENDING);
        self.heights.remove(&height);
        fs::remove_file(&path)
            .map_err(|error| failure!(Io, "cannot delete {}: {error}", path.display()))
    }
}

/// Where the stream has no header, staking's copy of it serves.
fn complete_from_writes(Streamed { info, writes }: &mut Streamed) {
    info.write_counts = Some(count_writes(writes));
    for write in writes.iter().filter(|write| (&*write.store, write.key[0]) == HISTORICAL_INFO) {
        let header = Header::of_historical_info(write.value.as_deref().unwrap_or_default());
        if header.height == info.height {
            return info.read_header(&header);
        }
    }
}

impl Input for Stream {
    fn path(&self) -> &Path {
        &self.folder
    }
}

impl Stream {
    /// The first height from `height` on that can be read, if there is one yet.
    pub(crate) fn first_complete(&mut self, mut height: u64) -> Result<Option<u64>> {
        loop {
            match self.availability(height)? {
                Availability::Ready => return Ok(Some(height)),
                Availability::Pending => return Ok(None),
                Availability::MissingUntil(later) => height = later,
            }
        }
    }

    pub(crate) fn availability(&mut self, height: u64) -> Result<Availability> {
        // The listing is older than this reading, so a block that it shows to be passed is finished.
        self.last_read = None;
        let found = self.read(height)?;
        let last_needed = height + u64::from(self.has_late_writes(height));
        let is_passed = self.heights.last().is_some_and(|last| *last > last_needed);
        self.unfinished = (matches!(found, Found::Unfinished) && !is_passed).then_some(height);
        Ok(match (found, self.heights.range(height + 1..).next()) {
            (Found::Complete(block), _) => {
                self.last_read = Some(block);
                Availability::Ready
            }
            (Found::Lost, _) => Availability::MissingUntil(height + 1),
            (_, Some(later)) if is_passed => Availability::MissingUntil(*later),
            _ => Availability::Pending,
        })
    }

    /// The block, if it is there and complete.
    pub(crate) fn block(&mut self, height: u64) -> Result<Option<BlockInfo>> {
        self.last_read = self.take(height)?;
        Ok(self.last_read.as_ref().map(|block| block.info.clone()))
    }
}

impl ChangeSource for Stream {
    fn changes(&mut self, height: u64, _: &[String]) -> Result<Changes> {
        let writes =
            self.take(height)?.map_or(Writes::Missing, |block| Writes::Listed(block.writes));
        Ok(Changes { writes, commit: None })
    }
}
