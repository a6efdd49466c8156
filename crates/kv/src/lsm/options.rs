//! The `OPTIONS` file, which Pebble and RocksDB write each time that they open a database.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Error;

/// Stands for the database's directory in a path.
const STORE_PATH: &str = "{store_path}";

#[derive(Default)]
pub(super) struct Options {
    path: PathBuf,
    text: String,
}

impl Options {
    pub(super) fn read(path: PathBuf) -> Result<Options, Error> {
        let bytes = fs::read(&path).map_err(|error| Error::io(&path, error))?;
        Ok(Options { text: String::from_utf8_lossy(&bytes).into_owned(), path })
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.text.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix('='))
    }

    pub(super) fn is_of_pebble(&self) -> bool {
        self.get("pebble_version").is_some()
    }

    pub(super) fn is_of_rocksdb(&self) -> bool {
        self.get("rocksdb_version").is_some()
    }

    /// Where Pebble keeps the journals of the database in `dir`.
    pub(super) fn journal_dir(&self, dir: &Path) -> Result<PathBuf, Error> {
        if self.get("secondary_dir").is_some() {
            return Err(Error::unsupported(&self.path, "WAL failover"));
        }
        let wal_dir = self.get("wal_dir").unwrap_or_default();
        if wal_dir.is_empty() {
            Ok(dir.to_owned())
        } else if let Some(inside) = wal_dir.strip_prefix(STORE_PATH) {
            Ok(dir.join(inside.trim_start_matches('/')))
        } else if Path::new(wal_dir).is_absolute() {
            Ok(wal_dir.into())
        } else {
            let feature = "a `wal_dir` that is relative to its writer's working directory";
            Err(Error::unsupported(&self.path, feature))
        }
    }
}
