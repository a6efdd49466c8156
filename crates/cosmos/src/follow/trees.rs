//! One block of a node's database, as the difference between two heights.

use crate::database::{CommitInfo, Database};
use crate::iavl::WalkError;
use crate::stream::Write;
use crate::{Error, contracts, state};

/// A block that changes more is read as a whole state, which takes no memory for its size.
const MAX_BLOCK_BYTES: usize = 64 << 20;
/// Of module versions, in the `upgrade` store.
const VERSIONS_PREFIX: u8 = 0x02;

pub(super) enum Difference {
    Writes(Vec<Write>),
    /// The block is an upgrade, or very large.
    NeedsState,
    /// The node no longer has it, or the one before.
    Pruned,
}

pub(super) fn difference(
    database: &mut Database,
    from: &CommitInfo,
    to: &CommitInfo,
    only: &[String],
) -> Result<Difference, Error> {
    match writes(database, from, to, only) {
        Ok(writes) => Ok(writes.map_or(Difference::NeedsState, Difference::Writes)),
        Err(WalkError::Pruned | WalkError::Incomplete(_)) => Ok(Difference::Pruned),
        Err(WalkError::Other(error)) => Err(error),
    }
}

fn writes(
    database: &mut Database,
    from: &CommitInfo,
    to: &CommitInfo,
    only: &[String],
) -> Result<Option<Vec<Write>>, WalkError> {
    let mut is_upgrade = !from.trees.keys().eq(to.trees.keys());
    let versions = database.diff(None, [from, to], "upgrade", |key, old, new| {
        is_upgrade |= key.first() == Some(&VERSIONS_PREFIX) && old != new;
        !is_upgrade
    });
    // A store that is left out may be pruned, and then nothing rules an upgrade out.
    if is_upgrade
        || matches!(versions, Err(WalkError::Pruned | WalkError::Incomplete(_)))
            && !state::is_named("upgrade", only)
    {
        return Ok(None);
    }
    versions?;

    let (mut writes, mut bytes) = (Vec::new(), 0);
    for store in to.trees.keys().filter(|store| state::is_named(store, only)) {
        database.diff(None, [from, to], store, |key, old, value| {
            let (old, value) = (old.map(<[u8]>::to_vec), value.map(<[u8]>::to_vec));
            bytes += size_of::<Write>()
                + key.len()
                + old.iter().chain(&value).map(Vec::len).sum::<usize>();
            writes.push(Write { store: store.clone(), key: key.to_vec(), value, old });
            bytes <= MAX_BLOCK_BYTES
        })?;
    }
    Ok((bytes <= MAX_BLOCK_BYTES).then_some(writes))
}

pub(super) fn contract_entries(
    database: &mut Database,
    at: &CommitInfo,
    address: &[u8],
) -> Result<contracts::Entries, Error> {
    let (prefix, mut entries) = ([&[contracts::STATE_PREFIX], address].concat(), Vec::new());
    let walked = database.range(at, contracts::STORE, &prefix, &prefix, |key, value| {
        entries.push((key.to_vec(), value.to_vec()));
        true
    });
    match walked {
        Ok(()) => Ok(entries),
        Err(WalkError::Other(error)) => Err(error),
        Err(_) => Err(database.overtaken()),
    }
}
