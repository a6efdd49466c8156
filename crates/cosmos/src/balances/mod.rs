//! A chain's balances at the heights that a node or a snapshot can prove, to check a ledger against.

mod decoder;
mod state;
mod trees;

use std::path::{Path, PathBuf};

use rowcast_table::Row;

pub use decoder::BALANCES_TABLE;
pub use trees::BalanceTrees;

use crate::context::Context;
use crate::input::{Input, Outline};
use crate::locate::{self, Located};
use crate::{AppHash, Error, ErrorKind, Options, Remedy, Result};

/// All that has balances under one path.
#[non_exhaustive]
pub struct Balances {
    /// The node's database, if the path has one.
    pub trees: Option<BalanceTrees>,
    /// The snapshot that the path stands for, and those that lie beside it or beside the database.
    pub snapshots: Vec<BalanceSnapshot>,
}

/// The balances in a snapshot.
pub struct BalanceSnapshot {
    path: PathBuf,
    height: u64,
    is_named: bool,
    options: Options,
    /// It takes a pass through the snapshot, so one that was made to learn the height is kept.
    outline: Option<(Outline, Context)>,
}

impl Balances {
    /// Finds what is under `path`, as [`NodeSource::open`](crate::NodeSource::open) does. If it is a
    /// snapshot, that has the options' height, where they give one.
    ///
    /// # Errors
    /// If there is nothing, or it is in a form that cannot be read.
    pub fn find(path: &Path, options: &Options) -> Result<Balances> {
        let (height, options) = (options.height, state::options(options));
        let mut snapshot = match locate::locate(path, height, &mut Vec::new())? {
            Located::Snapshot(snapshot) => snapshot,
            Located::Genesis(export) => {
                let place = export.place();
                return Err(failure!(
                    Unsupported,
                    "{place} is a genesis export, which no hash proves"
                ));
            }
            Located::Database(database) => {
                let snapshots = listed(&database.path().with_file_name("snapshots"), &options);
                let trees = Some(BalanceTrees::new(database, options));
                return Ok(Balances { trees, snapshots });
            }
        };
        let own = snapshot.path().to_owned();
        let given = std::fs::canonicalize(path).map_err(|error| Error::io(path, &error))?;
        let is_given = |it: &&Path| it.canonicalize().is_ok_and(|it| it.starts_with(&given));
        let folder = own.ancestors().nth(2).filter(is_given);
        let mut snapshots = folder.map(|folder| listed(folder, &options)).unwrap_or_default();
        if let Some(named) = snapshots.iter_mut().find(|it| own.starts_with(&it.path)) {
            named.is_named = true;
        } else {
            let (height, outline) = match height {
                Some(height) => (height, None),
                None => {
                    let outline = state::outline(&mut snapshot, &options)?;
                    (outline.0.height, Some(outline))
                }
            };
            snapshots.push(BalanceSnapshot { path: own, height, is_named: true, options, outline });
        }
        Ok(Balances { trees: None, snapshots })
    }
}

/// The snapshots in a node's folder of them, which need not exist. None is opened yet.
fn listed(folder: &Path, options: &Options) -> Vec<BalanceSnapshot> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let snapshot = |entry: std::fs::DirEntry| {
        let (path, height) = (entry.path(), entry.file_name().to_str()?.parse().ok()?);
        let options = options.clone();
        Some(BalanceSnapshot { path, height, is_named: false, options, outline: None })
    };
    entries.filter_map(snapshot).collect()
}

impl BalanceSnapshot {
    /// Its folder or archive.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its height.
    pub fn height(&self) -> u64 {
        self.height
    }

    /// Whether it is what the path stands for. The node may still be writing another, or delete it.
    pub fn is_named(&self) -> bool {
        self.is_named
    }

    /// Visits every balance: its address, denom and amount. They count only once this has returned, as
    /// the hash is known last.
    ///
    /// # Errors
    /// If it is damaged, does not have `app_hash`, or `visit` fails. With [`ErrorKind::UnknownVersion`]
    /// if its balances cannot be decoded.
    pub fn read<E: From<Error>>(
        &mut self,
        app_hash: AppHash,
        visit: impl FnMut(Row) -> Result<(), E>,
    ) -> Result<(), E> {
        let (height, place) = (Some(self.height), self.path.display());
        let options = Options { height, app_hash: Some(app_hash), ..self.options.clone() };
        let Located::Snapshot(mut snapshot) = locate::locate(&self.path, height, &mut Vec::new())?
        else {
            return Err(failure!(Unrecognised, "{place} is not a snapshot").into());
        };
        let outline = match self.outline.take() {
            Some(outline) => outline,
            None => state::outline(&mut snapshot, &options)?,
        };
        // The hash is not the user's, so giving another is no remedy.
        let another_chain = |error: Error| {
            if error.kind() != ErrorKind::HashMismatch {
                return error;
            }
            let remedies = error.remedies().iter().filter(|it| **it == Remedy::NameMemoryStores);
            remedies.cloned().fold(Error::new(error.kind(), &error), Error::with)
        };
        state::read(&mut snapshot, outline, &options, visit).map_err(another_chain)?
    }
}
