//! Tells an archive by its first bytes.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use super::content::Raw;
use super::extract::HEAD_BYTES;
use super::{Archive, Origin};
use crate::packing::{Packing, TAR_BLOCK, head, inflated};
use crate::snapshot::Container;
use crate::{Error, Result, genesis, wrong_file};

const JSON_HEAD_BYTES: u64 = 4096;

/// What [`Archive::probe`] found.
pub enum Probed {
    /// It is one.
    Archive(Archive),
    /// A pipe with something else in it. This reader gives all of that, from its first byte.
    Pipe(Box<dyn Read + Send>),
    /// Anything else, such as a folder, or a `snapshots dump` that can be read in place.
    Other,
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
}

/// Histories may come slowly, and are indexed as they do. So of JSON, no more is awaited than their reader awaits.
fn pipe_head(pipe: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut bytes = head(&mut *pipe, JSON_HEAD_BYTES)?;
    if bytes.len() as u64 == JSON_HEAD_BYTES
        && !matches!(bytes.trim_ascii_start(), [b'{' | b'[', ..])
    {
        bytes.extend(head(pipe, HEAD_BYTES - JSON_HEAD_BYTES)?);
    }
    Ok(bytes)
}

fn has_tar(head: &[u8]) -> bool {
    Packing::of(head) == Some(Packing::Tar)
}
