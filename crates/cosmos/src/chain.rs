//! What a sink remembers of a chain, and whether a new state may follow it.

use std::collections::BTreeMap;

use rowcast_engine::{Checkpoint, StoreCounts, Tally};
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::hash::StoreRoots;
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
    /// That of the last whole state that was loaded, whose entries were counted.
    pub counted_height: u64,
    /// The hash that the state was rehashed to.
    pub app_hash: AppHash,
    /// Whether that hash was compared with one that the node recorded or the user gave.
    pub verified: bool,
    /// The database or snapshot that was read.
    pub source: String,
    /// The chain's stores that were not read.
    pub stores_left_out: Vec<String>,
    pub(crate) private: Private,
}

/// What only this crate reads of a [`ChainState`]. These are its stored names too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Private {
    pub(crate) stores_read: Vec<String>,
    /// Those that an upgrade removed. Their tables stay, empty.
    pub(crate) stores_removed: Vec<String>,
    pub(crate) context: Context,
    /// Of all that decided how the rows were decoded. Blocks may be added only under the same.
    pub(crate) settings_hash: Option<String>,
    /// By store, the entries that were decoded and skipped only after they were counted as raw.
    pub(crate) redecoded: BTreeMap<String, [u64; 2]>,
}

/// A [`ChainState`] as stored.
#[derive(Serialize, Deserialize)]
struct Cursor {
    format: u32,
    chain_id: Option<String>,
    height: u64,
    counted_height: u64,
    app_hash: AppHash,
    verified: bool,
    source: String,
    stores_left_out: Vec<String>,
    #[serde(flatten)]
    private: Private,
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
            counted_height,
            app_hash,
            verified,
            source,
            stores_left_out,
            private,
            ..
        } = cursor.ok_or_else(|| {
            conflict("the database's chain was indexed by a newer rowcast; upgrade this one")
        })?;
        Ok(ChainState {
            chain_id,
            height,
            counted_height,
            app_hash,
            verified,
            source,
            stores_left_out,
            private,
        })
    }

    /// The counts of the last whole state that was loaded, as decoding again has left them.
    pub fn counts(&self, loaded: &Tally) -> Tally {
        let mut counts = loaded.clone();
        for (store, counts) in &mut counts {
            let [decoded, skipped] = self.private.redecoded.get(store).copied().unwrap_or_default();
            *counts = StoreCounts {
                decoded: counts.decoded + decoded,
                skipped: counts.skipped + skipped,
                raw: counts.raw.saturating_sub(decoded + skipped),
            };
        }
        counts
    }

    /// The prefix of the chain's account addresses.
    pub fn bech32_prefix(&self) -> Option<&str> {
        self.private.context.account_prefix.as_deref()
    }

    pub(crate) fn to_checkpoint(&self) -> Result<Checkpoint, Error> {
        let ChainState {
            chain_id,
            height,
            counted_height,
            app_hash,
            verified,
            source,
            stores_left_out,
            private,
        } = self.clone();
        let cursor = Cursor {
            format: CURSOR_FORMAT,
            chain_id,
            height,
            counted_height,
            app_hash,
            verified,
            source,
            stores_left_out,
            private,
        };
        Ok(Checkpoint::new(Some(height), serde_json::to_vec(&cursor).map_err(Error::settings)?))
    }

    /// A state that has yet to be read and hashed.
    pub(crate) fn unread(height: u64, private: Private) -> ChainState {
        let (app_hash, source, stores_left_out) =
            (AppHash::of(&StoreRoots::new()), String::new(), Vec::new());
        ChainState {
            chain_id: None,
            height,
            counted_height: height,
            app_hash,
            verified: false,
            source,
            stores_left_out,
            private,
        }
    }

    /// The stores that have tables.
    pub(crate) fn stores(&self) -> Vec<String> {
        [&self.private.stores_read[..], &self.private.stores_removed].concat()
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
            .private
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
