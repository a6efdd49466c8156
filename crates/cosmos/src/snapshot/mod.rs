//! State-sync snapshots, formats 1 to 3.
//!
//! A snapshot is read twice. Module versions come near its end and are needed from its start, so
//! the first pass only inflates and looks. The second hashes exactly what it hands on.

mod container;
mod folder;
mod items;
mod roots;

use std::collections::BTreeMap;

pub(crate) use container::{Container, is_archive};
pub(crate) use folder::find;

use crate::context::Survey;
use crate::database::Database;
use crate::hash::StoreRoots;
use crate::state::{self, Outline, Proof, State, Visit};
use crate::{AppHash, Error, ErrorKind, Options};
use items::{Failure, Item};
use roots::Rehasher;

/// The names that the SDK's own memory store has had.
const SDK_MEMORY_STORES: [&str; 2] = ["mem_capability", "memory:capability"];

/// Real chains have a few dozen.
const MAX_STORES: usize = 10_000;

pub(crate) struct Snapshot {
    pub(crate) container: Container,
    /// The database of the node that made the snapshot, which has recorded the true hashes.
    pub(crate) node: Option<Database>,
}

impl Snapshot {
    fn height(
        &self,
        newest_write: u64,
        options: &Options,
        warnings: &mut Vec<String>,
    ) -> Result<u64, Error> {
        let place = self.container.place();
        let height = match (self.container.height, options.height) {
            (Some(height), Some(wanted)) if height != wanted => {
                let message =
                    format!("{place} is a snapshot of height {height}, and has no height {wanted}");
                return Err(Error::new(ErrorKind::HeightUnavailable, message));
            }
            (Some(height), _) | (None, Some(height)) => height,
            (None, None) => {
                warnings.push(format!(
                    "the path of {place} does not give its height, so that of its newest write, \
                     {newest_write}, was taken. If it is another, pass --height"
                ));
                newest_write
            }
        };
        if newest_write > height {
            let message = format!(
                "{place} cannot be a snapshot of height {height}: it has a write of height {newest_write}"
            );
            return Err(Error::new(ErrorKind::HeightUnavailable, message));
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
        let counts_memory = self.container.format.is_some_and(|format| format < 3);
        let is_named =
            options.memory_stores.iter().any(|name| SDK_MEMORY_STORES.contains(&name.trim()));
        match counts_memory && roots.contains_key("capability") && !is_named {
            true => [usual, None, other].map(with),
            false => [None, usual, other].map(with),
        }
    }

    fn prove(
        &mut self,
        roots: &StoreRoots,
        height: u64,
        options: &Options,
    ) -> Result<Proof, Error> {
        let place = self.container.place();
        let mut candidates = self.candidates(roots, options).to_vec();
        let mut hint = match self.container.format {
            Some(3) => "",
            _ => {
                " Before SDK 0.47 it also covers the app's memory stores, which a snapshot leaves \
                 out: name each with --memory-store."
            }
        };
        let mut verified = false;
        if let Some(node) = &mut self.node
            && let Some(info) = node.commit_info(height)?
        {
            let differs = |store: &&String| roots.get(*store) != info.roots.get(*store);
            if let Some(store) = roots.keys().chain(info.trees.keys()).find(differs) {
                let message = format!(
                    "store `{store}` of {place} is not what {} recorded for height {height}",
                    node.place()
                );
                return Err(Error::new(ErrorKind::HashMismatch, message));
            }
            (candidates, hint, verified) = (vec![info.app_hash()], "", true);
        }
        match options.app_hash {
            Some(given) if candidates.contains(&given) => {
                Ok(Proof { app_hash: given, verified: true })
            }
            Some(given) => Err(state::mismatch(place, height, candidates[0], given, hint)),
            None => Ok(Proof { app_hash: candidates[0], verified }),
        }
    }
}

impl State for Snapshot {
    fn outline(&mut self, options: &Options, warnings: &mut Vec<String>) -> Result<Outline, Error> {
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
            return Err(Error::damaged(self.container.place(), "it holds no store"));
        }
        let stores: Vec<String> = sizes.keys().cloned().collect();
        let selected = state::select(&stores, &options.only)?;
        let entries = selected.iter().map(|store| sizes[store]).sum();
        Ok(Outline {
            height: self.height(newest_write, options, warnings)?,
            time: None,
            stores,
            selected,
            entries,
            survey,
        })
    }

    fn read(
        &mut self,
        outline: &Outline,
        options: &Options,
        visit: &mut Visit<'_>,
    ) -> Result<Proof, Error> {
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
        let roots =
            rehasher.finish().map_err(|problem| Error::damaged(self.container.place(), problem))?;
        if rank != outline.entries || !roots.keys().eq(&outline.stores) {
            return Err(Error::damaged(
                self.container.place(),
                "it changed while it was being read",
            ));
        }
        self.prove(&roots, outline.height, options)
    }

    fn recorded_hash(&mut self, height: u64) -> Result<Option<AppHash>, Error> {
        self.node.as_mut().map_or(Ok(None), |node| node.recorded_hash(height))
    }
}
