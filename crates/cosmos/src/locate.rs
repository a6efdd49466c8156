//! From the path that a user gives to the state that it holds.

use std::fs;
use std::path::{Path, PathBuf};

use crate::database::{self, Database};
use crate::input::StateSource;
use crate::snapshot::{self, Container, Snapshot};
use crate::{Error, Result, RpcOptions, Warnings, genesis, wrong_file};

/// Folders of forks that keep their trees outside `application.db`, which then goes stale.
const MEMIAVL_FOLDERS: [&str; 2] = ["memiavl.db", "committer.db"];

pub(crate) enum Located {
    Database(Database),
    Snapshot(Snapshot),
    Genesis(Box<dyn StateSource>),
}

/// Accepts a node's home, its data folder, or a database or snapshot itself. Where there are both,
/// the database is taken: it is newer, and it has the hashes to verify against.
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
    if MEMIAVL_FOLDERS.iter().any(|name| path.ends_with(name)) {
        return Err(memiavl(path));
    }
    if rowcast_kv::is_database(&path) {
        return open_database(&path).map(Located::Database);
    }
    for data in [path.join("data"), path.clone()] {
        check_data_folder(&data)?;
        if data.join(database::FOLDER).is_dir() {
            return Database::open(&data.join(database::FOLDER)).map(Located::Database);
        }
    }
    for folder in [path.join("data/snapshots"), path.join("snapshots"), path] {
        if folder.is_dir()
            && let Some(container) = snapshot::find(&folder, height, warnings)?
        {
            return Ok(Located::Snapshot(Snapshot::new(container)));
        }
    }
    Err(failure!(
        Unrecognised,
        "{} holds neither an application.db nor a state-sync snapshot nor streaming files. Give a node's home, its \
         data folder, its snapshots folder, or an archive made by `<node binary> snapshots dump`",
        given.display()
    ))
}

fn memiavl(path: PathBuf) -> Error {
    rowcast_kv::Error::Unsupported { path, backend: "memiavl" }.into()
}

fn check_data_folder(data: &Path) -> Result<()> {
    match MEMIAVL_FOLDERS.iter().map(|name| data.join(name)).find(|folder| folder.is_dir()) {
        Some(folder) => Err(memiavl(folder)),
        None => Ok(()),
    }
}

fn open_database(path: &Path) -> Result<Database> {
    if let Some(data) = path.parent()
        && path.ends_with(database::FOLDER)
    {
        check_data_folder(data)?;
    }
    Database::open(path)
}

/// Whether `path` is a node's home, its data folder or its database.
pub(crate) fn has_database(path: &Path) -> bool {
    [path.join("data"), path.to_owned()].iter().any(|data| data.join(database::FOLDER).is_dir())
        || path.join("CURRENT").is_file()
}

/// The database of the node whose home holds `folder`, if it can be read.
pub(crate) fn database_above(folder: &Path) -> Option<Database> {
    let homes = folder.ancestors().skip(1).take(2);
    let mut databases = homes.map(|home| home.join("data").join(database::FOLDER));
    open_database(&databases.find(|database| database.is_dir())?).ok()
}
