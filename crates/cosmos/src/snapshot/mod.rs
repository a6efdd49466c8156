//! State-sync snapshots, formats 1 to 3.
//!
//! A snapshot is read twice. Module versions come near its end and are needed from its start, so
//! the first pass only inflates and looks. The second hashes exactly what it hands on.

mod container;
mod folder;
mod items;
mod roots;

use std::collections::BTreeMap;
use std::path::Path;

pub(crate) use container::{Container, METADATA_MEMBER};
pub(crate) use folder::{RECORDS_FOLDER, find};

use crate::database::Database;
use crate::hash::StoreRoots;
use crate::home::DataFolder;
use crate::input::{Input, Outline, Proof, StateSource, Visit, hash_mismatch};
use crate::launch::Genesis;
use crate::survey::Survey;
use crate::{AppHash, Error, Options, Remedy, Result, Warning, Warnings, options};
use items::{Failure, Item};
use roots::Rehasher;

/// The names that the SDK's own memory store has had.
const SDK_MEMORY_STORES: [&str; 2] = ["mem_capability", "memory:capability"];

/// Real chains have a few dozen.
const MAX_STORES: usize = 10_000;

pub(crate) struct Snapshot {
    container: Container,
    /// The database of the node that made the snapshot, which has recorded the true hashes.
    node: Option<Database>,
    /// Why the node's database was not taken, if it was meant.
    pub(crate) unreadable: Option<Error>,
}

/// The data folder of the node, if `snapshot` lies in its `snapshots/<height>/<format>`.
fn data_folder(snapshot: &Path) -> Option<&Path> {
    snapshot.ancestors().nth(2).filter(|folder| folder.ends_with("snapshots"))?.parent()
}

impl Snapshot {
    pub(crate) fn new(container: Container) -> Snapshot {
        // A database that cannot be read is often the very reason for using a snapshot.
        let open = |data: &Path| DataFolder(data).database().ok()?;
        Snapshot { node: data_folder(&container.path).and_then(open), container, unreadable: None }
    }

    /// One that stands in for a database that is `unreadable`. The user is told.
    pub(crate) fn in_place_of(
        unreadable: Error,
        container: Container,
        warnings: &mut Warnings,
    ) -> Snapshot {
        let height = container.metadata.height.map(|height| format!(" of height {height}"));
        let (height, place) = (height.unwrap_or_default(), container.path.display());
        warnings.push(
            format!("{unreadable}, so the snapshot{height} in {place} is read in its place. The node may be at a later height").into(),
        );
        Snapshot { container, node: None, unreadable: Some(unreadable) }
    }

    fn height(&self, newest_write: u64, options: &Options, warnings: &mut Warnings) -> Result<u64> {
        let place = self.place();
        let height = match (self.container.metadata.height, options.height) {
            (Some(height), Some(wanted)) if height != wanted => {
                return Err(failure!(
                    HeightUnavailable,
                    "{place} is a snapshot of height {height}, and has no height {wanted}"
                ));
            }
            (Some(height), _) | (None, Some(height)) => height,
            (None, None) => {
                let message = format!(
                    "the path of {place} does not give its height, so that of its newest write, {newest_write}, was taken"
                );
                warnings.push(Warning::new(message).with(Remedy::SetHeight(None)));
                newest_write
            }
        };
        if newest_write > height {
            return Err(failure!(
                HeightUnavailable,
                "{place} cannot be a snapshot of height {height}: it has a write of height {newest_write}"
            ));
        }
        Ok(height)
    }

    /// The app hashes that `roots` give with each likely set of memory stores, the likeliest first.
    fn candidates(&self, roots: &StoreRoots, options: &Options) -> [AppHash; 3] {
        let with = |sdk_store: Option<&str>| {
            let mut roots = roots.clone();
            for name in options.memory_stores.iter().map(|name| name.trim()).chain(sdk_store) {
                roots.entry(name.to_owned()).or_default();
            }
            AppHash::of(&roots)
        };
        let [usual, other] = SDK_MEMORY_STORES.map(Some);
        let counts_memory = self.container.metadata.format.is_some_and(|format| format < 3);
        let is_named =
            options.memory_stores.iter().any(|name| SDK_MEMORY_STORES.contains(&name.trim()));
        let is_likely = counts_memory && roots.contains_key("capability") && !is_named;
        if is_likely { [usual, None, other] } else { [None, usual, other] }.map(with)
    }

    fn prove(&mut self, roots: &StoreRoots, height: u64, options: &Options) -> Result<Proof> {
        let place = self.place();
        let mut candidates = self.candidates(roots, options).to_vec();
        let mut verified = false;
        if let Some(node) = &mut self.node
            && let Some(info) = node.commit_info(height)?
        {
            let differs = |store: &&String| roots.get(*store) != info.roots.get(*store);
            if let Some(store) = roots.keys().chain(info.trees.keys()).find(differs) {
                return Err(failure!(
                    HashMismatch,
                    "store `{store}` of {place} is not what {} recorded for height {height}",
                    node.place()
                ));
            }
            candidates = vec![info.app_hash()];
            verified = true;
        }
        let Some(trusted) = options.app_hash else {
            return Ok(Proof { app_hash: candidates[0], verified });
        };
        if candidates.contains(&trusted) {
            return Ok(Proof { app_hash: trusted, verified: true });
        }
        let error = hash_mismatch(self, height, [candidates[0], trusted]);
        if verified || self.container.metadata.format == Some(3) {
            return Err(error);
        }
        let note = "Before SDK 0.47 it also covers memory stores, which a snapshot leaves out";
        Err(error.note(note).with(Remedy::NameMemoryStores))
    }
}

impl Input for Snapshot {
    fn path(&self) -> &Path {
        &self.container.path
    }
}

impl StateSource for Snapshot {
    fn outline(&mut self, options: &Options, warnings: &mut Warnings) -> Result<Outline> {
        let mut survey = Survey::new(options)?;
        let mut sizes: Vec<(String, u64)> = Vec::new();
        let mut newest_write = 0;
        self.container.items(&mut |item| {
            let is_full = sizes.len() == MAX_STORES;
            match (item, sizes.last_mut()) {
                (Item::Store(_), _) if is_full => {
                    return Err(Failure::Damaged(format!("it has more than {MAX_STORES} stores")));
                }
                (Item::Store(name), _) => sizes.push((name.to_owned(), 0)),
                (Item::Leaf { key, value, version }, Some((store, size))) => {
                    *size += 1;
                    newest_write = newest_write.max(version);
                    survey.observe(store, key, value);
                }
                (Item::Inner { version, .. }, _) => newest_write = newest_write.max(version),
                _ => {}
            }
            Ok(())
        })?;
        let sizes: BTreeMap<String, u64> = sizes.into_iter().collect();
        if sizes.is_empty() {
            return Err(Error::damaged(self.place(), "it holds no store"));
        }
        let stores: Vec<String> = sizes.keys().cloned().collect();
        let selected = options::select(&stores, &options.only)?;
        let entries = selected.iter().map(|store| sizes[store]).sum();
        let height = self.height(newest_write, options, warnings)?;
        Ok(Outline { height, time: None, stores, selected, entries, survey })
    }

    fn read(&mut self, outline: &Outline, options: &Options, visit: Visit) -> Result<Proof> {
        let mut rehasher = Rehasher::default();
        let mut selected: Option<&String> = None;
        let (ranks, mut rank) = (options.part.of(outline.entries), 0);
        self.container.items(&mut |item| {
            rehasher.add(item).map_err(Failure::Damaged)?;
            match (item, selected) {
                (Item::Store(name), _) => {
                    selected = outline.selected.iter().find(|store| *store == name)
                }
                (Item::Leaf { key, value, .. }, Some(store)) => {
                    if ranks.contains(&rank) {
                        visit(store, key, value).map_err(Failure::Other)?;
                    }
                    rank += 1;
                }
                _ => {}
            }
            Ok(())
        })?;
        let roots = rehasher.finish().map_err(|problem| Error::damaged(self.place(), problem))?;
        if rank != outline.entries || !roots.keys().eq(&outline.stores) {
            return Err(Error::damaged(self.place(), "it changed while it was being read"));
        }
        self.prove(&roots, outline.height, options)
    }

    fn recorded_hash(&mut self, height: u64) -> Result<Option<AppHash>> {
        self.node.as_mut().map_or(Ok(None), |node| node.recorded_hash(height))
    }

    fn genesis(&self) -> Option<Genesis> {
        Genesis::beside(data_folder(self.path())?)
    }
}
