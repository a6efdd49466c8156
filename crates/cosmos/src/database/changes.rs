//! One block's writes, as the difference between the trees of two heights.

use super::{CommitInfo, Database};
use crate::block::Write;
use crate::contracts::{self, Entries};
use crate::iavl::{WalkError, Walked};
use crate::input::{ChangeSource, Changes, Commit, Writes};
use crate::{Result, options};

/// A block that changes more is read as a whole state, which takes no memory for its size.
const MAX_BLOCK_BYTES: usize = 64 << 20;
/// The prefix of module versions in the `upgrade` store.
const VERSIONS_PREFIX: u8 = 0x02;

impl ChangeSource for Database {
    fn changes(&mut self, height: u64, only: &[String]) -> Result<Changes> {
        if self.latest < height {
            self.refresh()?;
        }
        let (Some(from), Some(to)) = (self.commit_info(height - 1)?, self.commit_info(height)?)
        else {
            return Ok(Changes { writes: Writes::Missing, commit: None });
        };
        let writes = match self.writes([&from, &to], only) {
            Ok(writes) => writes,
            Err(WalkError::Pruned | WalkError::Incomplete(_)) => Writes::Missing,
            Err(WalkError::Other(error)) => return Err(error),
        };
        let commit =
            Commit { previous_app_hash: from.app_hash(), app_hash: to.app_hash(), time: to.time };
        Ok(Changes { writes, commit: Some(commit) })
    }

    fn contract_entries(&mut self, height: u64, address: &[u8]) -> Result<Option<Entries>> {
        let info = self.commit_info(height)?.ok_or_else(|| self.walk_failed(WalkError::Pruned))?;
        let prefix = [&[contracts::STATE_PREFIX], address].concat();
        let mut entries = Vec::new();
        let walked = self.range(&info, (contracts::STORE, &prefix), &mut |key, value| {
            entries.push((key.to_vec(), value.to_vec()));
            true
        });
        walked.map_err(|error| self.walk_failed(error))?;
        Ok(Some(entries))
    }
}

impl Database {
    fn writes(&mut self, [from, to]: [&CommitInfo; 2], only: &[String]) -> Walked<Writes> {
        let mut is_upgrade = !from.trees.keys().eq(to.trees.keys());
        let versions = self.diff(None, [from, to], "upgrade", &mut |key, old, new| {
            is_upgrade |= key.first() == Some(&VERSIONS_PREFIX) && old != new;
            !is_upgrade
        });
        // A store that is left out may be pruned, and then nothing rules an upgrade out.
        let is_pruned = matches!(versions, Err(WalkError::Pruned | WalkError::Incomplete(_)));
        if is_upgrade || is_pruned && !options::is_selected("upgrade", only) {
            return Ok(Writes::NeedsState);
        }
        versions?;

        let (mut writes, mut bytes) = (Vec::new(), 0);
        for store in to.trees.keys().filter(|store| options::is_selected(store, only)) {
            self.diff(None, [from, to], store, &mut |key, old, value| {
                let values: usize = old.iter().chain(&value).map(|value| value.len()).sum();
                bytes += size_of::<Write>() + key.len() + values;
                let (old, value) = (old.map(<[u8]>::to_vec), value.map(<[u8]>::to_vec));
                writes.push(Write { store: store.clone(), key: key.to_vec(), value, old });
                bytes <= MAX_BLOCK_BYTES
            })?;
        }
        Ok(if bytes <= MAX_BLOCK_BYTES { Writes::Listed(writes) } else { Writes::NeedsState })
    }
}
