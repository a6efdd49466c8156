//! Reading parts of a database: ranges of keys, and what differs between two heights.

use std::ops::ControlFlow;

use super::{CommitInfo, Database, commit_info};
use crate::contracts::{self, Contracts};
use crate::iavl::{Tree, WalkError};
use crate::{Error, ErrorKind, hash};

/// The contracts that are looked into at a time.
const CONTRACTS_PER_WALK: usize = 10_000;

impl Database {
    pub(crate) fn has_news(&mut self) -> bool {
        // A look-up may have moved on to newer files by itself.
        self.db.is_outdated()
            || commit_info::latest_height(&mut self.db)
                .is_ok_and(|latest| latest > Some(self.latest))
    }

    pub(crate) fn overtaken(&self) -> Error {
        let message = format!(
            "{} pruned a height while it was being read. Try again; if that fails too, stop the node or have it keep more",
            self.place()
        );
        Error::new(ErrorKind::PrunedDuringRead, message)
    }

    /// Moves on to what a running node has written since.
    pub(crate) fn refresh(&mut self) -> Result<(), Error> {
        if self.db.is_outdated() {
            self.db.reopen()?;
        }
        self.latest = commit_info::latest_height(&mut self.db)?.unwrap_or(self.latest);
        Ok(())
    }

    /// Visits the entries of `store` from `start` on, while they begin with `prefix` and `visit` is true.
    pub(crate) fn range(
        &mut self,
        info: &CommitInfo,
        store: &str,
        prefix: &[u8],
        start: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), WalkError> {
        let Some(tree) = info.trees.get(store) else { return Ok(()) };
        Tree::new(&mut self.db, store).walk(tree.version, &tree.root, start, |key, value| {
            Ok(if key.starts_with(prefix) && visit(key, value) {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        })
    }

    /// Visits what differs in a store between two commits, as [`Tree::diff`] does. The first is
    /// `other`'s if there is that. A store that one of them lacks is empty there.
    pub(crate) fn diff(
        &mut self,
        other: Option<&mut Database>,
        commits: [&CommitInfo; 2],
        store: &str,
        visit: impl FnMut(&[u8], Option<&[u8]>, Option<&[u8]>) -> bool,
    ) -> Result<(), WalkError> {
        let empty = hash::empty_tree();
        let versions = commits.map(|info| {
            info.trees.get(store).map_or((0, &empty[..]), |tree| (tree.version, &tree.root[..]))
        });
        if versions[0].1 == versions[1].1 {
            return Ok(());
        }
        let mut other = other.map(|other| Tree::new(&mut other.db, store));
        Tree::new(&mut self.db, store).diff(other.as_mut(), versions, visit)
    }

    pub(super) fn survey_contracts(
        &mut self,
        info: &CommitInfo,
        contracts: &mut Contracts,
    ) -> Result<(), WalkError> {
        let mut start = vec![contracts::INFO_PREFIX];
        loop {
            let mut keys: Vec<Vec<u8>> = Vec::new();
            self.range(info, contracts::STORE, &[contracts::INFO_PREFIX], &start, |key, value| {
                contracts.observe(key, Some(value));
                keys.push(key.to_vec());
                keys.len() < CONTRACTS_PER_WALK
            })?;
            let Some(last) = keys.last() else { return Ok(()) };
            start = [last, &[0][..]].concat();
            for item in contracts.items.clone() {
                for key in
                    keys.iter().map(|key| [&[contracts::STATE_PREFIX], &key[1..], &item].concat())
                {
                    self.range(info, contracts::STORE, &key, &key, |key, value| {
                        contracts.observe(key, Some(value));
                        false
                    })?;
                }
            }
        }
    }
}
