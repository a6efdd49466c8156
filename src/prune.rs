//! Deleting old history.

use std::collections::BTreeMap;

use rowcast_cosmos::{BLOCKS_STREAM, CHAIN_STREAM};
use rowcast_sql::{Reader, Recorded, Writer};

use crate::{Error, ErrorKind, Settings};

/// The heights that history must still answer for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cutoff {
    /// This one and later ones.
    From(u64),
    /// The last so many.
    Last(u64),
}

/// What [`prune`] did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Pruned {
    /// The first height that was kept.
    pub before: u64,
    /// The rows that were deleted, by table.
    pub deleted: BTreeMap<String, u64>,
    /// The heights that each table's history now covers.
    pub history: BTreeMap<String, Recorded>,
}

/// Deletes what only heights before `cutoff` need, from `tables` or else from all.
///
/// # Errors
/// If the database keeps no history, or fails.
pub fn prune(settings: &Settings, tables: &[String], cutoff: Cutoff) -> Result<Pruned, Error> {
    let target = settings.target()?;
    let mut reader = Reader::open(&target)?;
    let before = match cutoff {
        Cutoff::From(height) => height,
        Cutoff::Last(count) => (latest_height(&mut reader, tables)? + 1).saturating_sub(count),
    };
    let deleted = Writer::open(&target)?.prune(before, tables)?;
    Ok(Pruned { before, deleted, history: reader.history()? })
}

/// Each stream has heights of its own. Tables without a history, such as `blocks`, are the chain's.
fn latest_height(reader: &mut Reader, tables: &[String]) -> Result<u64, Error> {
    let recorded = reader.history()?;
    let named = tables.iter().find_map(|table| recorded.get(&table.to_lowercase()));
    let streams = reader.streams()?;
    let of_chain =
        [CHAIN_STREAM, BLOCKS_STREAM].iter().find_map(|it| streams.get(*it)?.checkpoint.height);
    let of_any = recorded.values().next().map(|table| table.until);
    let latest = named.map(|table| table.until).or(of_chain).or(of_any);
    latest.ok_or_else(|| Error::new(ErrorKind::Database, "the database keeps no history"))
}
