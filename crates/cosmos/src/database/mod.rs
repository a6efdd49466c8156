//! A node's `application.db`: a source of whole states, and of each block's writes.

mod changes;
mod commit_info;
mod retention;
mod state;

use std::path::Path;

use rowcast_kv::KvReader;

pub(crate) use commit_info::CommitInfo;

use crate::iavl::{DiffVisit, LeafVisit, Root, Tree, WalkError, Walked};
use crate::input::Input;
use crate::{Error, Remedy, Result, hash, heights, options};
use retention::Retained;

pub(crate) const FOLDER: &str = "application.db";

/// A store, and a prefix of its keys.
type Keys<'a> = (&'a str, &'a [u8]);

pub(crate) struct Database {
    db: Box<dyn KvReader>,
    /// The only height that is known to be committed; trees may already hold part of the next.
    pub(crate) latest: u64,
}

impl Input for Database {
    fn path(&self) -> &Path {
        self.db.path()
    }
}

impl Database {
    pub(crate) fn open(dir: &Path) -> Result<Database> {
        let mut db = rowcast_kv::open(dir)?;
        if commit_info::is_amino(&mut *db)? {
            let error = failure!(
                Unsupported,
                "{} is from SDK 0.39 or older, whose state is in Amino. rowcast reads SDK 0.40 and later",
                dir.display()
            );
            return Err(error.with(Remedy::MigrateExport));
        }
        let Some(latest) = commit_info::latest_height(&mut *db)? else {
            return Err(failure!(
                Unsupported,
                "{} holds no committed block. It is not a node's application.db, the node has not \
                 run yet, or the folder was copied without its *.log files",
                dir.display()
            ));
        };
        Ok(Database { db, latest })
    }

    /// Moves on to what a running node has written since.
    pub(crate) fn refresh(&mut self) -> Result<()> {
        if self.db.is_outdated() {
            self.db.refresh()?;
        }
        self.latest = commit_info::latest_height(&mut *self.db)?.unwrap_or(self.latest);
        Ok(())
    }

    pub(crate) fn has_news(&mut self) -> bool {
        self.db.is_outdated() || self.has_moved_on()
    }

    /// Whether a look-up, in following a compaction, has come to see later heights.
    fn has_moved_on(&mut self) -> bool {
        commit_info::latest_height(&mut *self.db).is_ok_and(|latest| latest > Some(self.latest))
    }

    /// `None` above the latest height too: a rollback leaves records of blocks that it undid.
    pub(crate) fn commit_info(&mut self, height: u64) -> Result<Option<CommitInfo>> {
        if height > self.latest {
            return Ok(None);
        }
        CommitInfo::read(&mut *self.db, height)
    }

    pub(crate) fn required_commit_info(
        &mut self,
        height: u64,
        only: &[String],
    ) -> Result<CommitInfo> {
        match self.commit_info(height)? {
            Some(info) => Ok(info),
            None if height == self.latest => {
                Err(Error::damaged(self.place(), "its latest height has no commit record"))
            }
            None => Err(self.unavailable(&format!("has no height {height}"), only)),
        }
    }

    /// The oldest height from which the stores are retained up to `last` without a break.
    pub(crate) fn oldest_before(&mut self, last: u64, only: &[String]) -> Result<u64> {
        let retained = self.retained(only)?.common;
        let range = retained.iter().find(|heights| heights.contains(&last));
        let oldest = range.map_or(last, |heights| *heights.start());
        // A root can outlive its tree, and a chain's first trees may count from 1 when it does not.
        let is_readable = |height: u64| {
            let Some(info) = self.commit_info(height)? else { return Ok(false) };
            let mut trees =
                info.trees.iter().filter(|(store, _)| options::is_selected(store, only));
            Ok(trees.all(|(store, root)| self.tree(store).size(root).is_ok()))
        };
        Ok(heights::first_where(oldest..=last, is_readable)?.unwrap_or(last))
    }

    /// The heights at which `store` still has a root. There are none if the chain lacks it.
    pub(crate) fn retained_heights(&mut self, store: &str) -> Result<heights::Heights> {
        if !self.required_commit_info(self.latest, &[])?.trees.contains_key(store) {
            return Ok(Vec::new());
        }
        Ok(self.retained(&[store.to_owned()])?.common)
    }

    /// Visits what differs in a store between two commits, as [`Tree::diff`] does. The first commit is
    /// in `other`, if that is given. A store that one of them lacks is empty there.
    pub(crate) fn diff(
        &mut self,
        other: Option<&mut Database>,
        commits: [&CommitInfo; 2],
        store: &str,
        visit: DiffVisit,
    ) -> Walked {
        let empty = Root { version: 0, hash: hash::empty_tree() };
        let roots = commits.map(|info| info.trees.get(store).unwrap_or(&empty));
        if roots[0].hash == roots[1].hash {
            return Ok(());
        }
        let mut other = other.map(|other| other.tree(store));
        self.tree(store).diff(other.as_mut(), roots, visit)
    }

    /// The error for a walk through a height that was there when the walk began.
    pub(crate) fn walk_failed(&self, error: WalkError) -> Error {
        if let WalkError::Other(error) = error {
            return error;
        }
        failure!(
            PrunedDuringRead,
            "{} pruned a height while it was being read. Try again; if that fails too, stop the node or have it keep more",
            self.place()
        )
    }

    fn tree<'a>(&'a mut self, store: &'a str) -> Tree<'a> {
        Tree::new(&mut *self.db, store)
    }

    /// Visits the entries of a store that begin with a prefix, while `visit` is true.
    pub(crate) fn range(
        &mut self,
        info: &CommitInfo,
        (store, prefix): Keys,
        visit: LeafVisit,
    ) -> Walked {
        let Some(root) = info.trees.get(store) else { return Ok(()) };
        self.tree(store)
            .walk(root, prefix, &mut |key, value| key.starts_with(prefix) && visit(key, value))
    }

    fn retained(&mut self, only: &[String]) -> Result<Retained> {
        let info = self.required_commit_info(self.latest, only)?;
        Retained::find(&mut *self.db, self.latest, &info, only)
    }

    fn unavailable(&mut self, problem: &str, only: &[String]) -> Error {
        match self.retained(only) {
            Ok(retained) => retained.explain(&format!("{} {problem}", self.place()), self.latest),
            Err(error) => error,
        }
    }
}
