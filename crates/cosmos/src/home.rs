//! Where a node keeps its state, and what to do if that cannot be read.

use std::path::{Path, PathBuf};

use rowcast_table::document;
use serde::Deserialize;

use crate::comet::Headers;
use crate::database::{self, Database};
use crate::launch::Genesis;
use crate::{Error, Remedy, Result};

pub(crate) const DATA: &str = "data";
pub(crate) const SNAPSHOTS: &str = "snapshots";
pub(crate) const APP_TOML: &str = "app.toml";

const MEMIAVL: &str = "memiavl.db";
/// SeiDB's, in older and in newer homes.
const SEI_FOLDERS: [&str; 2] = ["committer.db", "state_commit"];
/// Where forks keep their trees. While one is in use, `application.db` is empty or goes stale.
pub(crate) const TREE_FOLDERS: [&str; 3] = [MEMIAVL, SEI_FOLDERS[0], SEI_FOLDERS[1]];

/// The settings that turn a fork's trees on, or move things out of the data folder.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct AppToml {
    memiavl: Section,
    state_commit: Section,
    state_sync: Section,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Section {
    #[serde(alias = "sc_enable")]
    enable: Option<bool>,
    #[serde(alias = "snapshot_directory", alias = "sc_directory")]
    directory: PathBuf,
}

impl AppToml {
    /// What cannot be parsed sets nothing.
    pub(crate) fn parse(bytes: &[u8]) -> AppToml {
        let text = document::text(APP_TOML, bytes);
        text.and_then(|text| document::from_toml(APP_TOML, &text, &[])).unwrap_or_default()
    }

    /// The file for an unpacked copy, which must not be led to the folders of this machine.
    pub(crate) fn without_directories(&self) -> String {
        let line =
            |key: &str, section: &Section| section.enable.map(|is_on| format!("{key} = {is_on}\n"));
        let lines = [
            line("memiavl.enable", &self.memiavl),
            line("state-commit.sc-enable", &self.state_commit),
        ];
        lines.into_iter().flatten().collect()
    }
}

/// A node's data folder.
pub(crate) struct DataFolder<'a>(pub(crate) &'a Path);

impl DataFolder<'_> {
    fn app_toml(&self) -> AppToml {
        let file = self.0.with_file_name("config").join(APP_TOML);
        let bytes = self.0.ends_with(DATA).then(|| std::fs::read(file).ok()).flatten();
        AppToml::parse(&bytes.unwrap_or_default())
    }

    /// The directory that `section` sets, if it does. A relative one is taken to start at the home.
    fn configured(&self, section: &Section) -> Option<PathBuf> {
        let home = self.0.parent().filter(|_| !section.directory.as_os_str().is_empty())?;
        Some(home.join(&section.directory))
    }

    /// The folders of a fork's trees that have anything in them.
    fn tree_folders(&self) -> Vec<PathBuf> {
        let moved = self.configured(&self.app_toml().state_commit).map(|home| home.join(DATA));
        let places = [self.0.to_owned()].into_iter().chain(moved);
        let folders = places.flat_map(|data| TREE_FOLDERS.map(|name| data.join(name)));
        folders.filter(|folder| names(folder).next().is_some()).collect()
    }

    /// The folders that may have its snapshots, the one that the node writes to first.
    pub(crate) fn snapshot_folders(&self) -> impl Iterator<Item = PathBuf> {
        let moved = self.configured(&self.app_toml().state_sync);
        moved.into_iter().chain([self.0.join(SNAPSHOTS)]).filter(|folder| folder.is_dir())
    }

    /// Its `application.db`, if it has one. One that may be stale is an error of the backend.
    pub(crate) fn database(&self) -> Result<Option<Database>> {
        let (folder, trees) = (self.0.join(database::FOLDER), self.tree_folders());
        if trees.is_empty() {
            return folder.is_dir().then(|| Database::open(&folder)).transpose();
        }
        // A running node stores a block before it runs it, so in this order the database has all but that.
        let last_block = Headers::open(self.0).and_then(|mut store| store.refresh());
        let last_block = last_block.ok().flatten().map(|(_, last)| last);
        let database = Database::open(&folder).ok();
        let is_left_over = |trees: &PathBuf| {
            database.as_ref().is_some_and(|it| self.is_left_over(trees, it.latest, last_block))
        };
        let Some(path) = trees.into_iter().find(|trees| !is_left_over(trees)) else {
            return Ok(database);
        };
        let backend = if path.ends_with(MEMIAVL) { "memiavl" } else { "SeiDB (memiavl)" };
        Err(rowcast_kv::Error::Unsupported { path, backend }.into())
    }

    /// Whether the node has left these `trees` for its `application.db`, which is at `height`. A flag
    /// can override `app.toml`, and the data may be another node's, so any later height says no.
    fn is_left_over(&self, trees: &Path, height: u64, last_block: Option<u64>) -> bool {
        let of_trees = [trees.to_owned(), trees.join("memiavl")].map(|it| newest(&it, "snapshot-"));
        let of_state_sync = self.snapshot_folders().map(|folder| newest(&folder, ""));
        let last_run = last_block.map(|last| last.saturating_sub(1));
        if of_state_sync.chain(of_trees).chain([last_run]).max().flatten() > Some(height) {
            return false;
        }
        let app = self.app_toml();
        let section = if trees.ends_with(MEMIAVL) { app.memiavl } else { app.state_commit };
        match section.enable {
            Some(is_enabled) => !is_enabled,
            None => last_block >= Some(height),
        }
    }

    /// Adds the ways in which this node, whose backend cannot be read, can give its state.
    pub(crate) fn advise(&self, error: Error) -> Error {
        let is_sei = self.tree_folders().iter().any(|folder| !folder.ends_with(MEMIAVL));
        let is_dydx = || {
            self.0.parent().is_some_and(|home| home.ends_with(".dydxprotocol"))
                || Genesis::beside(self.0).is_some_and(|it| it.chain_id.starts_with("dydx"))
        };
        let error = if is_sei || is_dydx() { error } else { error.with(Remedy::ExportSnapshot) };
        error.with(Remedy::EnableSnapshots).with(Remedy::ExportGenesis)
    }
}

fn names(folder: &Path) -> impl Iterator<Item = String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned())
}

/// The greatest height that follows `prefix` in a name in `folder`.
fn newest(folder: &Path, prefix: &str) -> Option<u64> {
    names(folder).filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).max()
}
