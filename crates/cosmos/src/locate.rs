//! From the path that a user gives to the state that it holds.

use std::fs;
use std::path::{Path, PathBuf};

use crate::database::{self, Database};
use crate::home::{self, DataFolder};
use crate::input::StateSource;
use crate::snapshot::{self, Container, Snapshot};
use crate::{Error, Result, RpcOptions, Warnings, genesis, packing, wrong_file};

pub(crate) enum Located {
    Database(Database),
    Snapshot(Snapshot),
    Genesis(Box<dyn StateSource>),
}

/// Accepts a node's home, its data folder, or a database or snapshot itself. Where there are both,
/// the database is taken if it can be read: it is newer, and it has the hashes to verify against.
pub(crate) fn locate(
    given: &Path,
    height: Option<u64>,
    warnings: &mut Warnings,
) -> Result<Located> {
    // It is not quoted, as it may hold an API key.
    if given.to_str().is_some_and(RpcOptions::is_address) {
        return Err(failure!(
            Unrecognised,
            "an RPC has blocks and no state; give a node's home or a snapshot"
        ));
    }
    // Folder names carry heights and formats, so `.` and `..` must be spelled out.
    let path = match given.file_name() {
        Some(_) => std::path::absolute(given),
        None => fs::canonicalize(given),
    };
    let path = path.map_err(|error| Error::io(given, &error))?;
    if !fs::metadata(&path).map_err(|error| Error::io(given, &error))?.is_dir() {
        if genesis::recognises(&path) {
            return genesis::open(&path).map(Located::Genesis);
        }
        let container = Container::archive(&path)?.ok_or_else(|| wrong_file::explain(given))?;
        return Ok(Located::Snapshot(Snapshot::new(container)));
    }
    let is_member =
        home::TREE_FOLDERS.iter().chain(&[database::FOLDER]).any(|it| path.ends_with(it));
    if !is_member && rowcast_kv::is_database(&path) {
        let advise = |error: Error| {
            if error.is_of_backend() { DataFolder(&path).advise(error) } else { error }
        };
        return Database::open(&path).map(Located::Database).map_err(advise);
    }
    let data_folders = match path.parent() {
        Some(data) if is_member => vec![data.to_owned()],
        _ => vec![path.join("data"), path.clone()],
    };
    for data in data_folders {
        if let Some(located) = in_data_folder(&data, height, warnings)? {
            return Ok(located);
        }
    }
    for folder in [path.join("data/snapshots"), path.join("snapshots"), path.clone()] {
        if folder.is_dir()
            && let Some(container) = snapshot::find(&folder, height, warnings)?
        {
            return Ok(Located::Snapshot(Snapshot::new(container)));
        }
    }
    if let Some(export) = only_json(&path).filter(|file| genesis::recognises(file)) {
        return genesis::open(&export).map(Located::Genesis);
    }
    Err(failure!(
        Unrecognised,
        "{} holds neither an application.db nor a state-sync snapshot nor streaming files. Give a node's home, its \
         data folder, its snapshots folder, an archive of one of those, or a genesis export",
        given.display()
    ))
}

/// The one JSON file of a folder that has no folders. Beside anything more, an export may be a stray one.
fn only_json(folder: &Path) -> Option<PathBuf> {
    let mut found = None;
    for entry in fs::read_dir(folder).ok()? {
        let path = entry.ok()?.path();
        let name = path.file_name()?.to_string_lossy();
        if name.starts_with('.') {
            continue;
        } else if path.is_dir() || packing::is_named_json(&name) && found.replace(path).is_some() {
            return None;
        }
    }
    found
}

/// The database in `data`, or a snapshot if its backend cannot be read. `None` if it has no database.
fn in_data_folder(
    data: &Path,
    height: Option<u64>,
    warnings: &mut Warnings,
) -> Result<Option<Located>> {
    let data = DataFolder(data);
    let unreadable = match data.database() {
        Err(error) if error.is_of_backend() => error,
        opened => return Ok(opened?.map(Located::Database)),
    };
    for folder in data.snapshot_folders() {
        let found = snapshot::find(&folder, height, warnings);
        let found =
            found.map_err(|error| error.note(format!("Only snapshots will do, as {unreadable}")));
        if let Some(container) = found? {
            let snapshot = Snapshot::in_place_of(unreadable, container, warnings);
            return Ok(Some(Located::Snapshot(snapshot)));
        }
    }
    Err(data.advise(unreadable.note("The node has no state-sync snapshot to read in its place")))
}

/// Whether `path` is a node's home, its data folder or its database.
pub(crate) fn has_database(path: &Path) -> bool {
    [path.join("data"), path.to_owned()].iter().any(|data| data.join(database::FOLDER).is_dir())
        || rowcast_kv::is_database(path)
}

/// The database of the node whose home holds `folder`, if it can be read.
pub(crate) fn database_above(folder: &Path) -> Option<Database> {
    let homes = folder.ancestors().skip(1).take(2);
    let data = homes.map(|home| home.join("data")).find(|it| it.join(database::FOLDER).is_dir())?;
    DataFolder(&data).database().ok()?
}
