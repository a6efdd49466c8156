//! A node's files as a provider offers them: a tar in lz4, zstd or gzip, from a file or a pipe.
//!
//! `content` decompresses on a thread of its own, `member` and `selection` decide what is needed, and
//! `extract` writes that to a scratch folder, from where it is read like any home.

mod content;
mod extract;
mod fault;
mod frames;
mod member;
mod selection;
mod sparse;

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use rowcast_engine::Shutdown;

pub use selection::Needs;

use crate::home::{DataFolder, SNAPSHOTS};
use crate::packing::{Packing, TAR_BLOCK};
use crate::snapshot::Container;
use crate::{Aliases, Error, Result, Scratch, genesis, wrong_file};
use content::{Content, Raw};
use extract::{Extractor, HEAD_BYTES, head};
use fault::Fault;
use selection::Selection;

const JSON_HEAD_BYTES: u64 = 4096;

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

/// What [`Archive::probe`] found.
pub enum Probed {
    /// It is one.
    Archive(Archive),
    /// A pipe with something else in it. This reader gives all of that, from its first byte.
    Pipe(Box<dyn Read + Send>),
    /// Anything else, such as a folder, or a `snapshots dump` that can be read in place.
    Other,
}

/// An archive's files in a scratch folder, which is removed when this is dropped.
#[derive(Debug)]
pub struct Unpacked {
    scratch: Scratch,
    source: PathBuf,
    name: String,
}

impl Archive {
    /// Looks at the first bytes of `path`. `-` is standard input, for which this waits, as for any pipe.
    ///
    /// # Errors
    /// If it is a pipe that cannot be read, or that has xz, bzip2 or zip in it.
    pub fn probe(path: &Path) -> Result<Probed> {
        if path == Path::new("-") {
            return Archive::probe_pipe(Box::new(io::stdin()), "standard input".to_owned());
        }
        match path.metadata() {
            Ok(kind) if kind.is_file() => {
                Ok(Archive::probe_file(path).map_or(Probed::Other, Probed::Archive))
            }
            Ok(kind) if !kind.is_dir() => {
                let pipe = File::open(path).map_err(|error| Error::io(path, &error))?;
                Archive::probe_pipe(Box::new(pipe), path.display().to_string())
            }
            _ => Ok(Probed::Other),
        }
    }

    fn probe_file(path: &Path) -> Option<Archive> {
        let packing = Packing::of(&wrong_file::head(path).ok()?)?;
        let is_archive = match packing {
            Packing::Xz | Packing::Bzip2 | Packing::Zip => false,
            Packing::Gzip => has_tar(&inflated(File::open(path).ok()?, TAR_BLOCK as u64)),
            _ => true,
        };
        if !is_archive || !matches!(Container::archive(path), Ok(None)) {
            return None;
        }
        let name = std::path::absolute(path).ok()?.display().to_string();
        Some(Archive { name, origin: Origin::File(path.to_owned()), packing: Some(packing) })
    }

    fn probe_pipe(mut pipe: Raw, name: String) -> Result<Probed> {
        let head = pipe_head(&mut pipe).map_err(|error| Error::io(name.as_ref(), &error))?;
        let (packing, is_archive) = match Packing::of(&head) {
            Some(packing @ (Packing::Xz | Packing::Bzip2 | Packing::Zip)) => {
                return Err(wrong_file::unread_packing(&name, packing, "FILE".as_ref()));
            }
            Some(Packing::Gzip) => match inflated(&head[..], HEAD_BYTES) {
                content if has_tar(&content) => (Some(Packing::Gzip), true),
                content => (None, genesis::begins_like(&content)),
            },
            Some(packing) => (Some(packing), true),
            None => (None, genesis::begins_like(&head)),
        };
        let pipe = Box::new(Cursor::new(head).chain(pipe));
        if !is_archive {
            return Ok(Probed::Pipe(pipe));
        }
        Ok(Probed::Archive(Archive { name, origin: Origin::Pipe(pipe), packing }))
    }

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
        let by_hand = match (&self.origin, self.packing) {
            (Origin::File(path), Some(packing)) => Some(wrong_file::unpack_by_hand(packing, path)),
            _ => None,
        };
        self.extract(needs, shutdown, progress).map_err(|fault| fault.explain(&name, by_hand))
    }

    fn extract(
        self,
        needs: Needs,
        shutdown: &Shutdown,
        progress: &mut dyn FnMut(u64),
    ) -> Result<Unpacked, Fault> {
        let Archive { name, origin, packing } = self;
        let (raw, file): (Raw, _) = match origin {
            Origin::File(path) => (Box::new(File::open(&path)?), Some(path)),
            Origin::Pipe(pipe) => (pipe, None),
        };
        let scratch = Scratch::new().map_err(Fault::Write)?;
        let mut extractor = Extractor::new(&scratch, Selection::new(needs, file.is_some()));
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
                extractor.selection.obsolete.push(data.join(SNAPSHOTS));
                extractor.discard_obsolete()?;
            } else if let Some(file) = file
                && extractor.selection.begin_second_pass()
            {
                pass(&mut extractor, Box::new(File::open(file)?))?;
            }
        }
        // Collecting drops the slash that joining an empty path leaves.
        let source = scratch.path().join(extractor.selection.source()?).components().collect();
        Ok(Unpacked { scratch, source, name })
    }
}

/// Histories may come slowly, and are indexed as they do. So of JSON, no more is awaited than their reader awaits.
fn pipe_head(pipe: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut bytes = head(pipe, JSON_HEAD_BYTES)?;
    if bytes.len() as u64 == JSON_HEAD_BYTES
        && !matches!(bytes.trim_ascii_start(), [b'{' | b'[', ..])
    {
        bytes.extend(head(pipe, HEAD_BYTES - JSON_HEAD_BYTES)?);
    }
    Ok(bytes)
}

/// Up to `bytes` of a gzip's content. It may be cut short, so an error only ends it.
fn inflated(gzip: impl Read, bytes: u64) -> Vec<u8> {
    let mut content = Vec::new();
    let _ = MultiGzDecoder::new(gzip).take(bytes).read_to_end(&mut content);
    content
}

fn has_tar(head: &[u8]) -> bool {
    Packing::of(head) == Some(Packing::Tar)
}

impl Unpacked {
    /// The data folder, snapshots or export, for [`NodeSource::open`](crate::NodeSource::open).
    pub fn path(&self) -> &Path {
        &self.source
    }

    /// Has the archive's name stand for the scratch folder.
    pub fn add_to(&self, aliases: &mut Aliases) {
        if self.source == self.scratch.path().join(extract::EXPORT) {
            aliases.add(&self.source, &self.name);
        }
        aliases.add(self.scratch.path(), &self.name);
    }
}
