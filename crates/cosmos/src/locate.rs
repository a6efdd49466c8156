//! From the path that a user gives to the state that it holds.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::database::{self, Database};
use crate::snapshot::{self, Container, Snapshot};
use crate::state::State;
use crate::{Error, ErrorKind};

const DATABASE: &str = "application.db";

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
            false => Err(unreadable_file(given)),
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

#[derive(Deserialize)]
pub(crate) struct Genesis {
    pub(crate) chain_id: String,
    #[serde(default)]
    initial_height: serde_json::Value,
}

impl Genesis {
    fn read(path: PathBuf) -> Option<Genesis> {
        serde_json::from_reader(BufReader::new(File::open(path).ok()?)).ok()
    }

    /// That of the node whose home holds `folder`, or one that lies beside it.
    pub(crate) fn near(folder: &Path) -> Option<Genesis> {
        let in_homes =
            folder.ancestors().skip(1).take(2).map(|home| home.join("config/genesis.json"));
        in_homes.chain([folder.with_file_name("genesis.json")]).find_map(Genesis::read)
    }

    pub(crate) fn initial_height(&self) -> u64 {
        let height =
            self.initial_height.as_u64().or_else(|| self.initial_height.as_str()?.parse().ok());
        height.unwrap_or(1).max(1)
    }
}

impl Located {
    /// The node's genesis file, if there is one.
    pub(crate) fn genesis(&self) -> Option<Genesis> {
        let data = self.data.as_ref().filter(|data| data.ends_with("data"))?;
        Genesis::read(data.with_file_name("config").join("genesis.json"))
    }
}

pub(crate) fn head(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut head = Vec::new();
    File::open(path)?.take(512).read_to_end(&mut head).map(|_| head)
}

/// Explains a file that is not a snapshot archive. Most are a provider's packed data folder.
fn unreadable_file(path: &Path) -> Error {
    let head = match head(path) {
        Ok(head) => head,
        Err(error) => return Error::io(path, &error),
    };
    if is_trace(&head) {
        let message = format!(
            "{} is the output of --trace-store, which cannot give a chain's state: it also logs the writes of \
             simulations, of the mempool and of failed transactions, and nothing marks those that were \
             committed. Index the node's home with --follow instead",
            path.display()
        );
        return Error::new(ErrorKind::Unsupported, message);
    }
    let file = shell_word(&path.to_string_lossy());
    let unpack = match head[..] {
        [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => {
            Some(format!("lz4 -dc {file}"))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(format!("zstd -dc {file}")),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Some(format!("xz -dc {file}")),
        [0x1f, 0x8b, ..] => Some(format!("gzip -dc {file}")),
        _ => head.get(257..262).filter(|magic| *magic == b"ustar").map(|_| format!("cat {file}")),
    };
    let message = match unpack {
        Some(unpack) => format!(
            "{} is an archive, but not an intact one from `snapshots dump`. If it packs Temporal histories, unpack it \
             and index the folder. If it packs a node's data folder, unpack the one database that is needed, and index that:\n\n    mkdir node \
             && {unpack} | tar -x -C node --wildcards '*{DATABASE}/*'\n    rowcast index node",
            path.display()
        ),
        None => format!(
            "{} is not a snapshot archive. For a database or a snapshot's chunks, give the folder",
            path.display()
        ),
    };
    Error::new(ErrorKind::Unrecognised, message)
}

/// Whether a file that begins with `head` is a node's `--trace-store` output.
pub(crate) fn is_trace(head: &[u8]) -> bool {
    let text: String = String::from_utf8_lossy(head)
        .chars()
        .filter(|c| !c.is_whitespace() && *c != '\u{feff}')
        .collect();
    let operation = text.strip_prefix("{\"operation\":\"").and_then(|rest| rest.split_once('"'));
    operation.is_some_and(|(name, _)| {
        ["write", "delete", "read", "iterKey", "iterValue"].contains(&name)
    })
}

fn shell_word(text: &str) -> String {
    match text.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c)) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
