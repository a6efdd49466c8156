//! A reader's position, as a sink stores it.

use rowcast_engine::Checkpoint;
use serde::{Deserialize, Serialize};

use super::OrmSourceError;
use crate::journal::{Header, Position};

const FORMAT: u32 = 1;

#[derive(Deserialize, Serialize)]
pub(super) struct Cursor {
    format: u32,
    /// The store's identity.
    pub(super) store: String,
    /// The mark of the commit whose number is the checkpoint's height.
    mark: u64,
    /// The commit that brought in the schema by which the tables were made.
    pub(super) defined_at: u64,
}

impl Cursor {
    pub(super) fn read(checkpoint: &Checkpoint) -> Result<(Cursor, Position), OrmSourceError> {
        match (serde_json::from_slice(&checkpoint.cursor), checkpoint.height) {
            (Ok(cursor @ Cursor { format: FORMAT, mark, .. }), Some(commit)) => {
                Ok((cursor, Position { commit, mark }))
            }
            _ => Err(OrmSourceError::UnknownCursor),
        }
    }
}

pub(super) fn checkpoint(header: &Header, defined_at: u64, position: Position) -> Checkpoint {
    let store = header.identity.clone();
    let cursor = Cursor { format: FORMAT, store, mark: position.mark, defined_at };
    // Numbers and a string always serialize.
    Checkpoint::new(Some(position.commit), serde_json::to_vec(&cursor).unwrap_or_default())
}
