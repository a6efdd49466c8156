//! Where a node keeps its state, and what to do if that cannot be read.

use std::path::{Path, PathBuf};

use rowcast_table::document;
use serde::Deserialize;

use crate::database::{self, Database};
use crate::launch::Genesis;
use crate::{Error, Remedy, Result};

pub(crate) const SNAPSHOTS: &str = "snapshots";

const MEMIAVL: &str = "memiavl.db";
/// SeiDB's, in older and in newer homes.
const SEI_FOLDERS: [&str; 2] = ["committer.db", "state_commit"];
/// Where forks keep their trees. An `application.db` beside one is empty, or has gone stale.
pub(crate) const TREE_FOLDERS: [&str; 3] = [MEMIAVL, SEI_FOLDERS[0], SEI_FOLDERS[1]];

/// The settings of Sei's `app.toml` that move things out of the data folder.
#[derive(Default, Deserialize)]
#[serde(default)]
struct AppToml {
    state_sync: Directories,
    state_commit: Directories,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Directories {
    snapshot_directory: PathBuf,
    sc_directory: PathBuf,
}

/// A node's data folder.
pub(crate) struct DataFolder<'a>(pub(crate) &'a Path);

impl DataFolder<'_> {
    /// The directory that `app.toml` sets, if it does. A relative one is taken to start at the home.
    fn configured(&self, setting: fn(AppToml) -> PathBuf) -> Option<PathBuf> {
        let home = self.0.parent().filter(|_| self.0.ends_with("data"))?;
        let bytes = std::fs::read(home.join("config/app.toml")).ok()?;
        let text = document::text("app.toml", &bytes).ok()?;
        let directory = setting(document::from_toml("app.toml", &text, &[]).ok()?);
        (!directory.as_os_str().is_empty()).then(|| home.join(directory))
    }

    /// The folder that has the trees in place of `application.db`.
    fn own_trees(&self) -> Option<PathBuf> {
        let moved = self.configured(|app| app.state_commit.sc_directory);
        let places = [self.0.to_owned()].into_iter().chain(moved.map(|home| home.join("data")));
        places.flat_map(|data| TREE_FOLDERS.map(|name| data.join(name))).find(|it| it.is_dir())
    }

    /// The folders that may have its snapshots, the one that the node writes to first.
    pub(crate) fn snapshot_folders(&self) -> impl Iterator<Item = PathBuf> {
        let moved = self.configured(|app| app.state_sync.snapshot_directory);
        moved.into_iter().chain([self.0.join(SNAPSHOTS)]).filter(|folder| folder.is_dir())
    }

    /// Its `application.db`, if it has one. A stale one is never opened.
    pub(crate) fn database(&self) -> Result<Option<Database>> {
        if let Some(path) = self.own_trees() {
            let backend = if path.ends_with(MEMIAVL) { "memiavl" } else { "SeiDB (memiavl)" };
            return Err(rowcast_kv::Error::Unsupported { path, backend }.into());
        }
        let folder = self.0.join(database::FOLDER);
        folder.is_dir().then(|| Database::open(&folder)).transpose()
    }

    /// Adds the ways in which this node, whose backend cannot be read, can give its state.
    pub(crate) fn advise(&self, error: Error) -> Error {
        let is_sei = self.own_trees().is_some_and(|folder| !folder.ends_with(MEMIAVL));
        let is_dydx = || {
            self.0.parent().is_some_and(|home| home.ends_with(".dydxprotocol"))
                || Genesis::beside(self.0).is_some_and(|it| it.chain_id.starts_with("dydx"))
        };
        let error = if is_sei || is_dydx() { error } else { error.with(Remedy::ExportSnapshot) };
        error.with(Remedy::EnableSnapshots).with(Remedy::ExportGenesis)
    }
}
