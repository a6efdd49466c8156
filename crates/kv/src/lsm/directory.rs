//! What a database's directory says: who wrote it, and which manifest and journals are live.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::options::Options;
use crate::Error;
use crate::folder::file_names;

/// `FormatNewest` of Pebble 2.1.
const NEWEST_FORMAT: u64 = 24;
/// From this format major version on, a marker names the manifest, and `CURRENT` does not.
const MARKED_MANIFEST: u64 = 2;

/// One look at the directory.
pub(super) struct Directory {
    names: Vec<String>,
    pub(super) live: LiveFiles,
}

/// While these stay the same, the writer has removed or recycled no file that the database needs.
#[derive(PartialEq)]
pub(super) struct LiveFiles {
    pub(super) is_pebble: bool,
    /// Pebble writes its options anew each time that it opens the database.
    pub(super) options_number: Option<u64>,
    pub(super) manifest: PathBuf,
    manifest_length: u64,
    pub(super) journal_dir: PathBuf,
    /// With those that the manifest no longer needs.
    pub(super) journals: BTreeSet<u64>,
}

impl Directory {
    pub(super) fn list(dir: &Path) -> Result<Directory, Error> {
        let names = file_names(dir)?;
        let has = |file: &str| names.iter().any(|name| name == file);
        let options_number = numbered(&names, "OPTIONS-", "").pop_last();
        let options = options_number.map(|number| read_options(dir, number)).transpose()?;
        let is_rocksdb = match &options {
            Some(options) if options.is_of_rocksdb() => true,
            Some(options) if options.is_of_pebble() => false,
            _ => has("IDENTITY"),
        };
        if is_rocksdb {
            return Err(Error::Unsupported { path: dir.to_owned(), backend: "RocksDB" });
        }
        if marker(&names, "remote-obj-catalog").is_some() {
            return Err(Error::unsupported(dir, "tables in remote storage"));
        }
        let format = format_major_version(dir, &names)?;
        // Beside `CURRENT`, a marker may be a stale one that an interrupted upgrade left.
        let is_marked = match format {
            Some(format) => format >= MARKED_MANIFEST,
            None => marker(&names, "manifest").is_some() && !has("CURRENT"),
        };
        let manifest =
            if is_marked { marked_manifest(dir, &names)? } else { current_manifest(dir, &names)? };
        let is_pebble = options.is_some() || format.is_some();
        let journal_dir = options.unwrap_or_default().journal_dir(dir);
        let journal_dir = journal_dir.map_err(|error| error.into_error(dir, "its options"))?;
        let journals = if journal_dir == dir {
            numbered(&names, "", ".log")
        } else {
            numbered(&file_names(&journal_dir)?, "", ".log")
        };
        // The length comes last, so that it vouches for the listings.
        let manifest_length = manifest_length(dir, manifest)?;
        let manifest = manifest_path(dir, manifest);
        let live = LiveFiles {
            is_pebble,
            options_number,
            manifest,
            manifest_length,
            journal_dir,
            journals,
        };
        Ok(Directory { names, live })
    }

    /// The numbers of the files with this extension.
    pub(super) fn files(&self, extension: &str) -> BTreeSet<u64> {
        numbered(&self.names, "", extension)
    }
}

fn numbered(names: &[String], prefix: &str, suffix: &str) -> BTreeSet<u64> {
    let number = |name: &String| name.strip_prefix(prefix)?.strip_suffix(suffix)?.parse().ok();
    names.iter().filter_map(number).collect()
}

fn read_options(dir: &Path, number: u64) -> Result<Options, Error> {
    let path = dir.join(format!("OPTIONS-{number:06}"));
    Ok(Options::parse(&fs::read(&path).map_err(|error| Error::io(&path, error))?))
}

/// Pebble keeps a value in the name of an empty file, `marker.NAME.COUNTER.VALUE`.
fn marker<'a>(names: &'a [String], name: &str) -> Option<&'a str> {
    let prefix = format!("marker.{name}.");
    let versions = names.iter().filter_map(|file| {
        let (counter, value) = file.strip_prefix(&prefix)?.split_once('.')?;
        Some((counter.parse::<u64>().ok()?, value))
    });
    Some(versions.max()?.1)
}

/// Pebble's first format has no marker.
fn format_major_version(dir: &Path, names: &[String]) -> Result<Option<u64>, Error> {
    match marker(names, "format-version").map(str::parse).transpose() {
        Ok(Some(format)) if format > NEWEST_FORMAT => {
            Err(Error::unsupported(dir, format!("format major version {format} of Pebble")))
        }
        Ok(format) => Ok(format),
        Err(_) => Err(Error::damaged(dir, "its marker names no format version")),
    }
}

fn manifest_number(name: &str) -> Option<u64> {
    name.strip_prefix("MANIFEST-")?.parse().ok()
}

fn manifest_path(dir: &Path, number: u64) -> PathBuf {
    dir.join(format!("MANIFEST-{number:06}"))
}

fn manifest_length(dir: &Path, number: u64) -> Result<u64, Error> {
    let path = manifest_path(dir, number);
    Ok(fs::metadata(&path).map_err(|error| Error::io(&path, error))?.len())
}

fn marked_manifest(dir: &Path, names: &[String]) -> Result<u64, Error> {
    let name = marker(names, "manifest");
    let name = name.ok_or_else(|| Error::Missing { path: dir.join("marker.manifest.*") })?;
    manifest_number(name).ok_or_else(|| Error::damaged(dir, "its marker names no manifest"))
}

/// The manifest that `CURRENT` names, or that goleveldb would choose in its place.
fn current_manifest(dir: &Path, names: &[String]) -> Result<u64, Error> {
    let follow = |pointer: &str| {
        let path = dir.join(pointer);
        let text = fs::read(&path).map_err(|error| Error::io(&path, error))?;
        let number = str::from_utf8(&text).ok().and_then(|text| manifest_number(text.trim_end()));
        let number = number.ok_or_else(|| Error::damaged(&path, "it names no manifest"))?;
        manifest_length(dir, number).map(|_| number)
    };
    let settled = follow("CURRENT").or_else(|error| follow("CURRENT.bak").map_err(|_| error));
    // `CURRENT.<n>` is a switch of manifests that a crash interrupted.
    let pending = numbered(names, "CURRENT.", "").into_iter();
    match pending.filter_map(|number| follow(&format!("CURRENT.{number}")).ok()).max() {
        Some(pending) => Ok(pending.max(settled.unwrap_or(0))),
        None => settled,
    }
}
