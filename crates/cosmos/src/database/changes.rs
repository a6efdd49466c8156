//! Reading parts of a database: ranges of keys, and what differs between two heights.

use std::ops::ControlFlow;

use super::{CommitInfo, Database, commit_info};
use crate::Error;
use crate::contracts::{self, Contracts};
use crate::iavl::{Tree, WalkError};

/// A key, and its value unless it was deleted.
pub(crate) type Write = (Vec<u8>, Option<Vec<u8>>);

/// The contracts that are looked into at a time.
const CONTRACTS_PER_WALK: usize = 10_000;

impl Database {
    /// Moves on to what a running node has written since.
    pub(crate) fn refresh(&mut self) -> Result<(), Error> {
        self.db.reopen()?;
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

    /// Visits what differs in a store that both heights have, while `visit` is true.
    pub(crate) fn diff(
        &mut self,
        from: &CommitInfo,
        to: &CommitInfo,
        store: &str,
        visit: impl FnMut(&[u8], Option<&[u8]>) -> bool,
    ) -> Result<(), WalkError> {
        let Some((from, to)) = from
            .trees
            .get(store)
            .zip(to.trees.get(store))
            .filter(|(from, to)| from.root != to.root)
        else {
            return Ok(());
        };
        Tree::new(&mut self.db, store)
            .diff([from, to].map(|tree| (tree.version, &tree.root[..])), visit)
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
