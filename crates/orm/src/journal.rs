//! What a store records about itself, in [`Space::Journal`].
//!
//! | Key | Value |
//! |---|---|
//! | `format` | the version of all this, in ASCII |
//! | `header` | a [`Header`] |
//! | `head` | the latest commit's [`Position`], once there is one |
//! | `log/` and a big-endian `u64` | that [`Commit`], until it is trimmed |
//! | `schema/` and a big-endian `u64` | the [`Definition`] that this commit replaced |
//! | `migration` | the key at which a migration goes on |

use std::collections::BTreeMap;

use prost::Message;

use crate::error::Result;
use crate::key::after_key;
use crate::schema::Definition;
use crate::store::Changes;
use crate::{Error, Snapshot, Space, StoreError};

const FORMAT: &str = "1";
/// Stored in place of the format, so that half a copy is not adopted as a whole store.
const COPYING: &[u8] = b"copying";

const FORMAT_KEY: &[u8] = b"format";
const HEADER_KEY: &[u8] = b"header";
const HEAD_KEY: &[u8] = b"head";
const LOG_PREFIX: &[u8] = b"log/";
const LOG_END: &[u8] = b"log0";
const SCHEMA_PREFIX: &[u8] = b"schema/";
const SCHEMA_END: &[u8] = b"schema0";
pub(crate) const MIGRATION_KEY: &[u8] = b"migration";

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Header {
    /// Drawn at random when the store is made.
    #[prost(string, tag = "1")]
    pub(crate) identity: String,
    #[prost(message, required, tag = "2")]
    pub(crate) definition: Definition,
    /// The commit that brought in that definition.
    #[prost(uint64, tag = "3")]
    pub(crate) defined_at: u64,
    /// If values are written as payloads, their layers and the fingerprint of their key's id.
    #[prost(string, optional, tag = "4")]
    pub(crate) payload_layers: Option<String>,
    /// A value under each key that was ever active, by the fingerprint of the key's id.
    #[prost(btree_map = "string, bytes", tag = "5")]
    pub(crate) probes: BTreeMap<String, Vec<u8>>,
    /// Whether values are written encrypted.
    #[prost(bool, tag = "6")]
    pub(crate) is_encrypted: bool,
}

/// A commit's number, and a random mark. A store that is restored from a backup gives out the same
/// numbers again, but not the same marks.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub(crate) struct Position {
    #[prost(uint64, tag = "1")]
    pub(crate) commit: u64,
    #[prost(fixed64, tag = "2")]
    pub(crate) mark: u64,
}

#[derive(Clone, Message)]
pub(crate) struct Commit {
    #[prost(message, required, tag = "1")]
    pub(crate) previous: Position,
    #[prost(message, required, tag = "2")]
    pub(crate) position: Position,
    /// Rows and counters. Index entries follow from those.
    #[prost(message, repeated, tag = "3")]
    pub(crate) changes: Vec<Change>,
}

#[derive(Clone, Message)]
pub(crate) struct Change {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) key: Vec<u8>,
    /// `None` if the key was deleted.
    #[prost(bytes = "vec", optional, tag = "2")]
    pub(crate) value: Option<Vec<u8>>,
}

fn random() -> Result<u64, StoreError> {
    getrandom::u64().map_err(|error| StoreError::new(format!("no random bytes: {error}")))
}

fn decode<M: Message + Default>(what: &str, bytes: Option<Vec<u8>>) -> Result<M> {
    let message = bytes.and_then(|bytes| M::decode(&bytes[..]).ok());
    message.ok_or_else(|| Error::Damaged(format!("{what} cannot be read")))
}

impl Header {
    pub(crate) fn new(definition: Definition) -> Result<Header> {
        let identity = format!("{:016x}{:016x}", random()?, random()?);
        Ok(Header { identity, definition, ..Header::default() })
    }

    /// `None` if no [`Database`](crate::Database) has opened the store.
    pub(crate) fn read(snapshot: &dyn Snapshot) -> Result<Option<Header>> {
        let Some(format) = snapshot.get(Space::Journal, FORMAT_KEY)? else { return Ok(None) };
        if format == COPYING {
            return Err(Error::UnfinishedCopy);
        }
        if format != FORMAT.as_bytes() {
            let found = format!("{:.20}", format.escape_ascii().to_string());
            return Err(Error::UnknownFormat { found, known: FORMAT });
        }
        decode("its header", snapshot.get(Space::Journal, HEADER_KEY)?).map(Some)
    }

    pub(crate) fn write(&self, writes: &mut Changes) {
        writes.insert(FORMAT_KEY.into(), Some(FORMAT.into()));
        writes.insert(HEADER_KEY.into(), Some(self.encode_to_vec()));
    }
}

impl Position {
    pub(crate) fn head(snapshot: &dyn Snapshot) -> Result<Position> {
        let head = snapshot.get(Space::Journal, HEAD_KEY)?.unwrap_or_default();
        decode("its latest commit", Some(head))
    }

    pub(crate) fn write_as_head(self, writes: &mut Changes) {
        writes.insert(HEAD_KEY.into(), Some(self.encode_to_vec()));
    }

    pub(crate) fn next(self) -> Result<Position> {
        let exhausted = || Error::Damaged("it has no commit numbers left".into());
        let commit = self.commit.checked_add(1).ok_or_else(exhausted)?;
        Ok(Position { commit, mark: random()? })
    }
}

/// Records the definition that `commit` replaces, as the store may still have rows written under it.
pub(crate) fn retire(definition: &Definition, commit: u64, writes: &mut Changes) {
    let key = [SCHEMA_PREFIX, &commit.to_be_bytes()].concat();
    writes.insert(key, Some(definition.encode_to_vec()));
}

/// The definitions before the header's, the latest first.
pub(crate) fn retired(snapshot: &dyn Snapshot) -> Result<Vec<Definition>> {
    let records = snapshot.range(Space::Journal, SCHEMA_PREFIX, Some(SCHEMA_END))?;
    records.rev().map(|record| decode("an earlier schema", Some(record?.1))).collect()
}

fn log_key(commit: u64) -> Vec<u8> {
    [LOG_PREFIX, &commit.to_be_bytes()].concat()
}

/// Adds to `writes` the record of the commit that follows `head`, and returns its position.
pub(crate) fn record(
    head: Position,
    changes: Vec<Change>,
    writes: &mut Changes,
) -> Result<Position> {
    let position = head.next()?;
    let commit = Commit { previous: head, position, changes };
    writes.insert(log_key(position.commit), Some(commit.encode_to_vec()));
    position.write_as_head(writes);
    Ok(position)
}

/// The commits after number `commit` that the log still has, oldest first.
pub(crate) fn commits_after(
    snapshot: &dyn Snapshot,
    commit: u64,
) -> Result<impl Iterator<Item = Result<Commit, Error>>> {
    let start = after_key(&log_key(commit));
    let records = snapshot.range(Space::Journal, &start, Some(LOG_END))?;
    Ok(records.map(|record| decode("a commit in its log", Some(record?.1))))
}

/// The deletion of the `most` oldest commits up to number `through`.
pub(crate) fn trim(snapshot: &dyn Snapshot, through: u64, most: usize) -> Result<Changes> {
    let records =
        snapshot.range(Space::Journal, LOG_PREFIX, Some(&after_key(&log_key(through))))?;
    records.take(most).map(|record| Ok((record?.0, None))).collect()
}

pub(crate) fn begin_copy(writes: &mut Changes) {
    writes.insert(FORMAT_KEY.into(), Some(COPYING.into()));
}

/// Adds to `writes` all that `snapshot` records but its log and its migration.
pub(crate) fn finish_copy(snapshot: &dyn Snapshot, writes: &mut Changes) -> Result<()> {
    for key in [FORMAT_KEY, HEADER_KEY, HEAD_KEY] {
        writes.insert(key.into(), snapshot.get(Space::Journal, key)?);
    }
    for record in snapshot.range(Space::Journal, SCHEMA_PREFIX, Some(SCHEMA_END))? {
        let (key, value) = record?;
        writes.insert(key, Some(value));
    }
    Ok(())
}
