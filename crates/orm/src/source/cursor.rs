//! Where a reader stands, as a sink keeps it.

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
    /// That of the commit whose number is the checkpoint's height.
    mark: u64,
    /// The commit that brought in the schema by which the tables were made.
    pub(super) defined_at: u64,
}

impl Cursor {
    pub(super) fn read(checkpoint: &Checkpoint) -> Result<(Cursor, Position), OrmSourceError> {
        let cursor = serde_json::from_slice::<Cursor>(&checkpoint.cursor).ok();
        let cursor = cursor.filter(|cursor| cursor.format == FORMAT);
        let (cursor, commit) =
            cursor.zip(checkpoint.height).ok_or(OrmSourceError::UnknownCursor)?;
        let position = Position { commit, mark: cursor.mark };
        Ok((cursor, position))
    }
}

pub(super) fn checkpoint(header: &Header, defined_at: u64, position: Position) -> Checkpoint {
    let store = header.identity.clone();
    let cursor = Cursor { format: FORMAT, store, mark: position.mark, defined_at };
    // Numbers and a string always serialize.
    Checkpoint::new(Some(position.commit), serde_json::to_vec(&cursor).unwrap_or_default())
}
