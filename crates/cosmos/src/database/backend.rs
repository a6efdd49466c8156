//! Tells goleveldb from the storage backends that cannot be read.

use std::fs;
use std::path::Path;

use crate::locate::file_names;
use crate::{Error, ErrorKind};

/// Folders of forks that keep their trees outside `application.db`, which then goes stale.
const TREE_STORES: [(&str, &str); 2] = [("memiavl.db", "memiavl"), ("committer.db", "memiavl")];

/// Whether the folder looks like a database of any backend.
pub(crate) fn is_database(dir: &Path) -> bool {
    let is_manifest = |name: &String| name.starts_with("MANIFEST-") || name == "CURRENT";
    is_memiavl(dir) || file_names(dir).is_ok_and(|names| names.iter().any(is_manifest))
}

fn is_memiavl(dir: &Path) -> bool {
    TREE_STORES.iter().any(|(name, _)| dir.ends_with(name))
}

pub(crate) fn check_data_folder(data: &Path) -> Result<(), Error> {
    match TREE_STORES.iter().find(|(name, _)| data.join(name).is_dir()) {
        Some((name, backend)) => Err(refusal(&data.join(name), backend)),
        None => Ok(()),
    }
}

pub(super) fn check(dir: &Path) -> Result<(), Error> {
    if is_memiavl(dir) {
        return Err(refusal(dir, "memiavl"));
    }
    let names = file_names(dir)?;
    let options = names.iter().find(|name| name.starts_with("OPTIONS-"));
    let mentions_pebble = |name: &String| {
        fs::read_to_string(dir.join(name)).is_ok_and(|text| text.contains("pebble_version"))
    };
    if options.is_some_and(mentions_pebble) || names.iter().any(|name| name.starts_with("marker."))
    {
        Err(refusal(dir, "Pebble"))
    } else if names.iter().any(|name| name == "IDENTITY") {
        Err(refusal(dir, "RocksDB"))
    } else if options.is_some() {
        Err(refusal(dir, "Pebble or RocksDB"))
    } else {
        Ok(())
    }
}

fn refusal(dir: &Path, backend: &str) -> Error {
    let message = format!(
        "{} is a {backend} database, and rowcast reads only goleveldb. Snapshots work with every \
         backend: stop the node, run `<node binary> snapshots export`, and index {}",
        dir.display(),
        dir.with_file_name("snapshots").display()
    );
    Error::new(ErrorKind::Unsupported, message)
}
