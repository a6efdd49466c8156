//! Where the stream of a namespace stands.

use rowcast_engine::Checkpoint;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const FORMAT: u32 = 1;

/// What the last whole pass over a namespace saw. Times are seconds since the Unix epoch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cursor {
    format: u32,
    /// The visibility query that limited it.
    pub query: Option<String>,
    /// When it began. Nothing if there has been none.
    pub passed_at: Option<i64>,
    /// When the last one began that listed every run.
    pub swept_at: Option<i64>,
    /// Runs that the server lists and that were not indexed: forgotten, past the retention period,
    /// or unreadable.
    pub missing_runs: u64,
    /// The pages of that listing.
    pub(super) pages: u64,
    /// The latest close time that was listed, by the server's clock.
    pub(super) closed_through: Option<i64>,
    /// Whether the key ids that version 0.1 stored as hashes have been asked for.
    #[serde(default)]
    pub(super) has_restored_key_ids: bool,
}

impl Cursor {
    pub(super) fn new(query: Option<String>) -> Cursor {
        Cursor { format: FORMAT, query, ..Cursor::default() }
    }

    /// Reads the checkpoint of a stream whose name is a `temporal://` URL.
    ///
    /// # Errors
    /// If a newer rowcast wrote it.
    pub fn from_checkpoint(checkpoint: &Checkpoint) -> Result<Cursor> {
        match serde_json::from_slice::<Cursor>(&checkpoint.cursor) {
            Ok(cursor) if cursor.format == FORMAT => Ok(cursor),
            _ => Err(Error::newer("the cursor of a Temporal namespace")),
        }
    }

    pub(super) fn to_checkpoint(&self) -> Checkpoint {
        Checkpoint::new(None, serde_json::to_vec(self).unwrap_or_default())
    }
}
