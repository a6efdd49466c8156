//! What a sink remembers of a chain, and whether a new state may follow it.

use rowcast_engine::Checkpoint;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::state::Outline;
use crate::{AppHash, Error, ErrorKind};

/// The stream that a chain feeds, whichever source it is read from. A sink holds at most one.
pub const CHAIN_STREAM: &str = "chain";

const CURSOR_FORMAT: u32 = 1;

/// The chain state that a sink's tables hold.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChainState {
    /// The chain's id, if its state or its genesis file gave one.
    pub chain_id: Option<String>,
    /// The height.
    pub height: u64,
    /// The hash that the state was rehashed to.
    pub app_hash: AppHash,
    /// Whether that hash was compared with one that the node recorded or the user gave.
    pub verified: bool,
    /// The database or snapshot that was read.
    pub source: String,
    /// The chain's stores that were not read.
    pub stores_left_out: Vec<String>,
    pub(crate) stores_read: Vec<String>,
    pub(crate) context: Context,
}

/// A [`ChainState`] as stored.
#[derive(Serialize, Deserialize)]
struct Cursor {
    format: u32,
    chain_id: Option<String>,
    height: u64,
    app_hash: AppHash,
    verified: bool,
    source: String,
    stores_left_out: Vec<String>,
    stores_read: Vec<String>,
    context: Context,
}

impl ChainState {
    /// Reads the checkpoint of [`CHAIN_STREAM`].
    ///
    /// # Errors
    /// If a newer rowcast, or something else, wrote it.
    pub fn from_checkpoint(checkpoint: &Checkpoint) -> Result<ChainState, Error> {
        let cursor = serde_json::from_slice(&checkpoint.cursor)
            .ok()
            .filter(|cursor: &Cursor| cursor.format == CURSOR_FORMAT);
        let Cursor {
            chain_id,
            height,
            app_hash,
            verified,
            source,
            stores_left_out,
            stores_read,
            context,
            ..
        } = cursor.ok_or_else(|| {
            conflict("the database's chain was indexed by a newer rowcast; upgrade this one")
        })?;
        Ok(ChainState {
            chain_id,
            height,
            app_hash,
            verified,
            source,
            stores_left_out,
            stores_read,
            context,
        })
    }

    /// The prefix of the chain's account addresses.
    pub fn bech32_prefix(&self) -> Option<&str> {
        self.context.account_prefix.as_deref()
    }

    pub(crate) fn into_checkpoint(self) -> Result<Checkpoint, Error> {
        let ChainState {
            chain_id,
            height,
            app_hash,
            verified,
            source,
            stores_left_out,
            stores_read,
            context,
        } = self;
        let format = CURSOR_FORMAT;
        let cursor = Cursor {
            format,
            chain_id,
            height,
            app_hash,
            verified,
            source,
            stores_left_out,
            stores_read,
            context,
        };
        Ok(Checkpoint::new(Some(height), serde_json::to_vec(&cursor).map_err(Error::settings)?))
    }

    /// Checks that `next` is this chain, no older and no narrower. `recorded` is the hash that its
    /// node has for our height.
    pub(crate) fn check_successor(
        &self,
        next: &Outline,
        next_prefix: Option<&str>,
        recorded: Option<AppHash>,
        warnings: &mut Vec<String>,
    ) -> Result<(), Error> {
        let next_id = next.survey.chain_id.as_deref();
        let differ = |a: Option<&str>, b: Option<&str>| a.zip(b).is_some_and(|(a, b)| a != b);
        // A chain may change its id at an upgrade, so equal hashes count for more. An unverified
        // hash may lack a memory store, so its difference counts for less.
        if recorded != Some(self.app_hash) {
            if differ(self.chain_id.as_deref(), next_id)
                || differ(self.bech32_prefix(), next_prefix)
                || (recorded.is_some() && self.verified)
            {
                return Err(self.another_chain(next_id, recorded));
            }
            if next.height > self.height && self.chain_id.as_deref().zip(next_id).is_none() {
                warnings.push(format!(
                    "nothing shows that the source is the chain that the database held at height {}; \
                     its tables now hold the source's state",
                    self.height
                ));
            }
        }
        if next.height < self.height {
            return Err(conflict(format!(
                "the database is at height {}, and does not go back to {}. Give another --db for the older state",
                self.height, next.height
            )));
        }
        let dropped = self
            .stores_read
            .iter()
            .filter(|store| next.stores.contains(store) && !next.selected.contains(store));
        match dropped.map(String::as_str).collect::<Vec<_>>().join(",") {
            dropped if dropped.is_empty() => Ok(()),
            dropped => Err(conflict(format!(
                "the database also holds {dropped}, which would fall out of step. Add that to --only, or give another --db"
            ))),
        }
    }

    pub(crate) fn another_chain(
        &self,
        other_id: Option<&str>,
        other_hash: Option<AppHash>,
    ) -> Error {
        let name = |id: Option<&str>| {
            id.map_or_else(|| "a chain without a known id".to_owned(), |id| format!("chain `{id}`"))
        };
        let hashes = other_hash.map(|other| {
            format!(
                " At height {} their app hashes are {} and {other}.",
                self.height, self.app_hash
            )
        });
        conflict(format!(
            "the database holds {}, and the source is another: {}.{} Give another --db, or in PostgreSQL another --schema",
            name(self.chain_id.as_deref()),
            name(other_id),
            hashes.unwrap_or_default()
        ))
    }
}

fn conflict(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Conflict, message)
}
