//! The `OPTIONS` file, which Pebble and RocksDB write each time that they open a database.

use std::path::{Component, Path, PathBuf};

use super::coding::DecodeError;

/// Stands for the database's directory in a path.
const STORE_PATH: &str = "{store_path}";

#[derive(Default)]
pub(crate) struct Options(String);

impl Options {
    pub(crate) fn parse(content: &[u8]) -> Options {
        Options(String::from_utf8_lossy(content).into_owned())
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix('='))
    }

    pub(super) fn is_of_pebble(&self) -> bool {
        self.get("pebble_version").is_some()
    }

    pub(crate) fn is_of_rocksdb(&self) -> bool {
        self.get("rocksdb_version").is_some()
    }

    /// Where Pebble keeps the journals of the database in `dir`. A copy has the options of its
    /// original, so a folder outside `dir` may hold the journals of another database.
    pub(super) fn journal_dir(&self, dir: &Path) -> Result<PathBuf, DecodeError> {
        if self.get("secondary_dir").is_some() {
            return Err(DecodeError::unsupported("WAL failover"));
        }
        let wal_dir = self.get("wal_dir").unwrap_or_default();
        if wal_dir.is_empty() {
            return Ok(dir.to_owned());
        }
        let is_downwards = |step| matches!(step, Component::Normal(_) | Component::CurDir);
        match wal_dir.strip_prefix(STORE_PATH).map(|rest| Path::new(rest.trim_start_matches('/'))) {
            Some(inside) if inside.components().all(is_downwards) => Ok(dir.join(inside)),
            _ => Err(DecodeError::unsupported("a `wal_dir` that is not under `{store_path}`")),
        }
    }
}
