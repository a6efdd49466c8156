//! Recognises a database's file format.

use std::fs;
use std::path::Path;

use crate::folder::file_names;
use crate::leveldb::LevelDb;
use crate::{Error, KvReader};

/// Whether `dir` looks like a database of any format, readable or not.
pub fn is_database(dir: &Path) -> bool {
    let is_manifest = |name: &String| name.starts_with("MANIFEST-") || name == "CURRENT";
    file_names(dir).is_ok_and(|names| names.iter().any(is_manifest))
}

/// Opens the database in `dir`.
///
/// # Errors
/// If it is not LevelDB, a file is missing or unreadable, or the manifest or a journal is damaged.
pub fn open(dir: impl AsRef<Path>) -> Result<Box<dyn KvReader>, Error> {
    let dir = dir.as_ref();
    let names = file_names(dir)?;
    let options = names.iter().find(|name| name.starts_with("OPTIONS-"));
    let text = options.and_then(|name| fs::read_to_string(dir.join(name)).ok()).unwrap_or_default();
    let has_marker = names.iter().any(|name| name.starts_with("marker."));
    let backend = if has_marker || text.contains("pebble_version") {
        "Pebble"
    } else if names.iter().any(|name| name == "IDENTITY") {
        "RocksDB"
    } else if options.is_some() {
        "Pebble or RocksDB"
    } else {
        return Ok(Box::new(LevelDb::open(dir)?));
    };
    Err(Error::Unsupported { path: dir.to_owned(), backend })
}
