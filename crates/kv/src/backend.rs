//! Recognises and opens a database.

use std::path::Path;

use crate::folder::file_names;
use crate::{Error, KvReader, lsm};

/// What a file is to a database of LevelDB, Pebble or RocksDB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// A manifest, or `CURRENT`, which names one. Every database has one of these.
    Manifest,
    /// The options of Pebble or RocksDB.
    Options,
    /// A table, or a file of large values.
    Table,
    /// A write-ahead log.
    Journal,
    /// A small file that says which backend, format or manifest is in use.
    Marker,
}

impl FileKind {
    /// `None` if no backend gives this name to a file that is read.
    pub fn of(name: &str) -> Option<FileKind> {
        let is_numbered = |prefix: &str, suffix: &str| {
            let number = name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
            number.is_some_and(|number| number.parse::<u64>().is_ok())
        };
        Some(match name {
            "CURRENT" => FileKind::Manifest,
            "CURRENT.bak" | "IDENTITY" => FileKind::Marker,
            _ if is_numbered("CURRENT.", "") || name.starts_with("marker.") => FileKind::Marker,
            _ if is_numbered("MANIFEST-", "") => FileKind::Manifest,
            _ if is_numbered("OPTIONS-", "") => FileKind::Options,
            _ if is_numbered("", ".log") => FileKind::Journal,
            _ if [".ldb", ".sst", ".blob"].iter().any(|it| is_numbered("", it)) => FileKind::Table,
            _ => return None,
        })
    }
}

/// Whether `dir` looks like a database of any format, readable or not.
pub fn is_database(dir: &Path) -> bool {
    let is_manifest = |name: &String| FileKind::of(name) == Some(FileKind::Manifest);
    file_names(dir).is_ok_and(|names| names.iter().any(is_manifest))
}

/// Whether RocksDB wrote this content of a [`FileKind::Options`], so that [`open`] will refuse its database.
pub fn is_rocksdb_options(content: &[u8]) -> bool {
    lsm::Options::parse(content).is_of_rocksdb()
}

/// Opens the database in `dir`.
///
/// # Errors
/// If it is neither LevelDB nor Pebble, it uses a feature that is not read, a file is missing or
/// unreadable, or the manifest or a journal is damaged.
pub fn open(dir: impl AsRef<Path>) -> Result<Box<dyn KvReader>, Error> {
    Ok(Box::new(lsm::Database::open(dir.as_ref())?))
}
