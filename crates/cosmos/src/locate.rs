//! From the path that a user gives to the state that it holds.

use std::fs;
use std::path::{Path, PathBuf};

use crate::database::{self, Database};
use crate::genesis::Genesis;
use crate::snapshot::{self, Container, Snapshot};
use crate::state::State;
use crate::{Error, ErrorKind, wrong_file};

pub(crate) const DATABASE: &str = "application.db";

pub(crate) struct Located {
    pub(crate) state: Box<dyn State>,
    /// The database's folder, the snapshot's folder or the archive.
    pub(crate) path: PathBuf,
    /// The folder that has, or would have, the node's databases.
    data: Option<PathBuf>,
}

pub(crate) fn file_names(dir: &Path) -> Result<Vec<String>, Error> {
    let names = fs::read_dir(dir).and_then(|entries| {
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    });
    names.map_err(|error| Error::io(dir, &error))
}

/// Accepts a node's home, its data folder, or a database or snapshot itself. Where there are both,
/// the database is taken: it is newer, and it has the hashes to verify against.
pub(crate) fn locate(
    given: &Path,
    height: Option<u64>,
    warnings: &mut Vec<String>,
) -> Result<Located, Error> {
    // Folder names carry heights and formats, so `.` and `..` must be spelled out.
    let path = match given.file_name() {
        Some(_) => std::path::absolute(given),
        None => fs::canonicalize(given),
    };
    let path = path.map_err(|error| Error::io(given, &error))?;
    if !fs::metadata(&path).map_err(|error| Error::io(given, &error))?.is_dir() {
        return match snapshot::is_archive(&path) {
            true => Ok(snapshot_state(Container::archive(&path)?)),
            false => Err(wrong_file::explain(given)),
        };
    }
    if database::is_database(&path) {
        return database_state(path);
    }
    for data in [path.join("data"), path.clone()] {
        database::check_data_folder(&data)?;
        if data.join(DATABASE).is_dir() {
            return database_state(data.join(DATABASE));
        }
    }
    for folder in [path.join("data/snapshots"), path.join("snapshots"), path] {
        if folder.is_dir()
            && let Some(container) = snapshot::find(&folder, height, warnings)?
        {
            return Ok(snapshot_state(container));
        }
    }
    let message = format!(
        "{} holds neither an {DATABASE} nor a state-sync snapshot nor streaming files. Give a node's home, its \
         data folder, its snapshots folder, or an archive made by `<node binary> snapshots dump`",
        given.display()
    );
    Err(Error::new(ErrorKind::Unrecognised, message))
}

fn database_state(path: PathBuf) -> Result<Located, Error> {
    let data = path.parent().map(Path::to_owned);
    if let Some(data) = data.as_ref().filter(|_| path.ends_with(DATABASE)) {
        database::check_data_folder(data)?;
    }
    Ok(Located { state: Box::new(Database::open(&path)?), path, data })
}

fn snapshot_state(container: Container) -> Located {
    let path = container.path().to_owned();
    let snapshots = path.ancestors().nth(2).filter(|folder| folder.ends_with("snapshots"));
    let data = snapshots.and_then(Path::parent).map(Path::to_owned);
    // A database that cannot be read is often the very reason for using a snapshot.
    let node = data.as_ref().and_then(|data| Database::open(&data.join(DATABASE)).ok());
    Located { state: Box::new(Snapshot { container, node }), path, data }
}

/// Whether `path` is a node's home, its data folder or its database.
pub(crate) fn has_database(path: &Path) -> bool {
    [path.join("data"), path.to_owned()].iter().any(|data| data.join(DATABASE).is_dir())
        || path.join("CURRENT").is_file()
}

/// The database of the node whose home holds `folder`, if it can be read.
pub(crate) fn database_above(folder: &Path) -> Option<Located> {
    let mut databases =
        folder.ancestors().skip(1).take(2).map(|home| home.join("data").join(DATABASE));
    database_state(databases.find(|database| database.is_dir())?).ok()
}

impl Located {
    /// The node's genesis file, if there is one.
    pub(crate) fn genesis(&self) -> Option<Genesis> {
        let data = self.data.as_ref().filter(|data| data.ends_with("data"))?;
        Genesis::read(data.with_file_name("config").join("genesis.json"))
    }
}
