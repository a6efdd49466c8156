//! A node's files as a provider offers them: a tar in lz4, zstd or gzip, from a file or a pipe.
//!
//! `content` decompresses on a thread of its own, `member` and `selection` decide what is needed, and
//! `extract` writes that to a scratch folder, from where it is read like any home.

mod content;
mod error;
mod extract;
mod frames;
mod member;
mod places;
mod probe;
mod selection;
mod sparse;

use std::fs::File;
use std::path::{Path, PathBuf};

use rowcast_engine::Shutdown;

pub use probe::Probed;
pub use selection::Needs;

use crate::home::DataFolder;
use crate::packing::Packing;
use crate::{Aliases, Result, Scratch};
use content::{Content, Raw};
use error::UnpackError;
use extract::Extractor;
use selection::{Pass, Selection};

/// A source that must be unpacked before it can be read: a packed data folder or snapshot, or a
/// genesis export that comes through a pipe or in lz4 or zstd.
pub struct Archive {
    name: String,
    origin: Origin,
    /// `None` for an export that is read as it comes.
    packing: Option<Packing>,
}

enum Origin {
    File(PathBuf),
    Pipe(Raw),
}

/// An archive's files in a scratch folder, which is removed when this is dropped.
#[derive(Debug)]
pub struct Unpacked {
    scratch: Scratch,
    source: PathBuf,
    has_skipped_blocks: bool,
    name: String,
}

impl Archive {
    /// Has messages call it `name`, as when its file is a copy.
    #[must_use]
    pub fn named(self, name: String) -> Archive {
        Archive { name, ..self }
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its size, unless it is a pipe.
    pub fn size(&self) -> Option<u64> {
        match &self.origin {
            Origin::File(path) => Some(path.metadata().ok()?.len()),
            Origin::Pipe(_) => None,
        }
    }

    /// Unpacks the state and what else a run `needs`. `progress` is told how many of its bytes are read.
    ///
    /// # Errors
    /// If it is cut short or damaged, has a link or an entry that leads outside, or has no state or two;
    /// if the scratch folder is full; or after a shutdown. Nothing is then left behind.
    pub fn unpack(
        self,
        needs: Needs,
        shutdown: &Shutdown,
        progress: &mut dyn FnMut(u64),
    ) -> Result<Unpacked> {
        let name = self.name.clone();
        let file = match (&self.origin, self.packing) {
            (Origin::File(path), Some(packing)) => Some((path.clone(), packing)),
            _ => None,
        };
        self.extract(needs, shutdown, progress).map_err(|error| error.explain(&name, file))
    }

    fn extract(
        self,
        needs: Needs,
        shutdown: &Shutdown,
        progress: &mut dyn FnMut(u64),
    ) -> Result<Unpacked, UnpackError> {
        let Archive { name, origin, packing } = self;
        let (raw, file): (Raw, _) = match origin {
            Origin::File(path) => (Box::new(File::open(&path)?), Some(path)),
            Origin::Pipe(pipe) => (pipe, None),
        };
        let scratch = Scratch::new().map_err(UnpackError::Write)?;
        let first = if file.is_some() { Pass::First } else { Pass::Only };
        let mut extractor = Extractor::new(&scratch, Selection::new(needs, first));
        let mut pass = |extractor: &mut Extractor<'_>, raw: Raw| {
            let is_compressed = packing.is_some_and(|packing| packing != Packing::Tar);
            let mut content = Content::start(raw, is_compressed, shutdown, &mut *progress)?;
            if packing.is_some() {
                extractor.extract(&mut content)
            } else {
                extractor.spool(&mut content)
            }
        };
        pass(&mut extractor, raw)?;

        if let Some(data) = extractor.selection.data_with_snapshots().map(Path::to_owned) {
            let opened = DataFolder(&scratch.path().join(&data)).database();
            if !opened.is_err_and(|error| error.is_of_backend()) {
                extractor.selection.give_up_snapshots();
                extractor.discard_obsolete()?;
            } else if let Some(file) = file
                && extractor.selection.begin_second_pass()
            {
                pass(&mut extractor, Box::new(File::open(file)?))?;
            }
        }
        // Collecting drops the slash that joining an empty path leaves.
        let source = scratch.path().join(extractor.selection.source()?).components().collect();
        let has_skipped_blocks = extractor.selection.has_skipped_blocks();
        Ok(Unpacked { scratch, source, has_skipped_blocks, name })
    }
}

impl Unpacked {
    /// The data folder, snapshots or export, for [`NodeSource::open`](crate::NodeSource::open).
    pub fn path(&self) -> &Path {
        &self.source
    }

    /// Whether the archive has a block store, which was not needed.
    pub fn has_skipped_blocks(&self) -> bool {
        self.has_skipped_blocks
    }

    /// Has the archive's name stand for the scratch folder.
    pub fn add_to(&self, aliases: &mut Aliases) {
        if self.source == self.scratch.path().join(extract::EXPORT) {
            aliases.add(&self.source, &self.name);
        }
        aliases.add(self.scratch.path(), &self.name);
    }
}
