//! Recognises and opens a database.

use std::path::Path;

use crate::folder::file_names;
use crate::{Error, KvReader, lsm};

/// Whether `dir` looks like a database of any format, readable or not.
pub fn is_database(dir: &Path) -> bool {
    let is_manifest = |name: &String| name.starts_with("MANIFEST-") || name == "CURRENT";
    file_names(dir).is_ok_and(|names| names.iter().any(is_manifest))
}

/// Opens the database in `dir`.
///
/// # Errors
/// If it is neither LevelDB nor Pebble, it uses a feature that is not read, a file is missing or
/// unreadable, or the manifest or a journal is damaged.
pub fn open(dir: impl AsRef<Path>) -> Result<Box<dyn KvReader>, Error> {
    Ok(Box::new(lsm::Database::open(dir.as_ref())?))
}
