//! What a sink remembers of a chain, and whether a new state may follow it.

use rowcast_engine::{Checkpoint, Gap};
use rowcast_table::LayoutSignature;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::state::Outline;
use crate::{AppHash, Error, ErrorKind, Options, modules};

/// The stream that a chain feeds, whichever source it is read from. A sink holds at most one.
pub const CHAIN_STREAM: &str = "chain";

const CURSOR_FORMAT: u32 = 1;

/// The chain state that a sink's tables hold.
// The names of its fields, and of theirs, are those of the stored cursor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChainState {
    pub(crate) format: u32,
    /// The chain's id, if its state, a header or its genesis file gave one.
    pub chain_id: Option<String>,
    /// The height.
    pub height: u64,
    /// The hash of the state. Some streams do not give it.
    pub app_hash: Option<AppHash>,
    /// Whether every entry was hashed up to it, and counted. A stream's cannot be.
    pub is_rehashed: bool,
    /// Whether it was then also compared with one that the node recorded or the user gave.
    pub verified: bool,
    /// The database, snapshot or stream that was read last.
    pub source: String,
    /// The chain's stores that were not read.
    pub stores_left_out: Vec<String>,
    /// The blocks that the user allowed to be passed.
    pub gaps: Vec<Gap>,
    #[serde(flatten)]
    pub(crate) private: Private,
}

/// What only this crate reads of a [`ChainState`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Private {
    pub(crate) stores_read: Vec<String>,
    /// Those that an upgrade removed. Their tables stay, empty.
    pub(crate) stores_removed: Vec<String>,
    /// A stream shows a store only by writing to it, so until a whole state is read, any may be there.
    pub(crate) has_unseen_stores: bool,
    pub(crate) has_transactions: bool,
    pub(crate) context: Context,
    pub(crate) scope: Scope,
    /// Of the user's layouts.
    pub(crate) meanings: LayoutSignature,
    /// The keys of those that may take entries from a built-in layout.
    pub(crate) overlaps: std::collections::BTreeSet<String>,
    /// Of all that decided how the rows were decoded. Blocks may be added only under the same.
    pub(crate) settings_hash: Option<String>,
    /// The [revision](modules::REVISION) that last read a whole state, or the first block.
    pub(crate) revision: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) entries_of_all_parts: Option<u64>,
}

/// The settings that decide which entries are kept at all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Scope {
    only: std::collections::BTreeSet<String>,
    pub(crate) historical_info: bool,
}

impl Private {
    pub(crate) fn new(options: &Options) -> Result<Private, Error> {
        let only = options.only.iter().map(|store| store.trim().to_lowercase()).collect();
        let scope = Scope { only, historical_info: options.historical_info };
        Ok(Private {
            scope,
            meanings: LayoutSignature::of(&options.layouts, &options.decoders),
            overlaps: modules::overlaps(options)?,
            settings_hash: Some(modules::settings_hash(options)?),
            revision: modules::REVISION,
            ..Private::default()
        })
    }
}

impl ChainState {
    /// Why only a whole state can bring the tables to `options`, if that is so.
    pub(crate) fn needs_state(
        &self,
        options: &Options,
        lost_tables: &[String],
    ) -> Result<Option<String>, Error> {
        let (held, next) = (&self.private, Private::new(options)?);
        let lost = lost_tables.first().map(|table| format!("table {table} was dropped"));
        let scope = (held.scope != next.scope)
            .then(|| "--only or --historical-info is not as before".to_owned());
        let overlap = self
            .new_overlap(options)?
            .map(|key| format!("a layout takes {key}, which a built-in one has read"));
        Ok(lost.or(scope).or(self.meanings_in_use().objection(&next.meanings)).or(overlap))
    }

    /// Those of the user's layouts that may have made rows.
    pub(crate) fn meanings_in_use(&self) -> LayoutSignature {
        let Private { meanings, stores_read, stores_removed, .. } = &self.private;
        meanings.in_use(|store| stores_read.contains(store) || stores_removed.contains(store))
    }

    /// Whether the tables have consensus addresses with a prefix that is not the chain's. Before
    /// revision 1 it was made up from the accounts'.
    pub(crate) fn has_made_up_prefix(&self, context: &Context) -> bool {
        let made_up = self.bech32_prefix().map(|account| format!("{account}valcons"));
        self.private.revision == 0 && context.validator_prefixes()[1] != made_up
    }

    /// A key of the user's layouts whose entries may be in a built-in table, or skipped.
    pub(crate) fn new_overlap(&self, options: &Options) -> Result<Option<String>, Error> {
        let is_raw = |key: &String| {
            self.private.context.has_own_staking == Some(true) && key.ends_with("`staking`")
        };
        Ok(modules::overlaps(options)?
            .into_iter()
            .find(|key| !self.private.overlaps.contains(key) && !is_raw(key)))
    }

    /// The first height whose changes the tables lack.
    pub fn incomplete_since(&self) -> Option<u64> {
        self.gaps.iter().find(|gap| gap.repaired_at.is_none()).map(|gap| gap.first)
    }

    /// Reads the checkpoint of [`CHAIN_STREAM`].
    ///
    /// # Errors
    /// If a newer rowcast, or something else, wrote it.
    pub fn from_checkpoint(checkpoint: &Checkpoint) -> Result<ChainState, Error> {
        let state = serde_json::from_slice(&checkpoint.cursor)
            .ok()
            .filter(|state: &ChainState| state.format == CURSOR_FORMAT);
        state.ok_or_else(|| {
            conflict("the database's chain was indexed by a newer rowcast; upgrade this one")
        })
    }

    /// The prefix of the chain's account addresses.
    pub fn bech32_prefix(&self) -> Option<&str> {
        self.private.context.account_prefix.as_deref()
    }

    /// If only [a part](crate::NodeSource::take_part) of the state's entries was read, how many it has in all.
    pub fn entries_of_all_parts(&self) -> Option<u64> {
        self.private.entries_of_all_parts
    }

    /// Has `options` read of a node just what this state holds: its height, and its stores.
    pub fn narrow(&self, options: &mut Options) {
        let Scope { only, historical_info } = &self.private.scope;
        (options.height, options.historical_info) = (Some(self.height), *historical_info);
        options.only = only.iter().cloned().collect();
        options.bech32_prefix =
            options.bech32_prefix.take().or(self.bech32_prefix().map(str::to_owned));
    }

    /// Checks that `found`, a whole state of this height, is one to judge this state's rows by.
    ///
    /// # Errors
    /// If it has another hash, or nothing shows that its hash is the chain's.
    pub fn check_against(&self, found: &ChainState) -> Result<(), Error> {
        let own = self.app_hash.filter(|_| self.has_certain_hash());
        let problem = match own.zip(found.app_hash) {
            Some((own, other)) if own != other => {
                let hint =
                    if found.verified { "" } else { ", or the snapshot needs --memory-store" };
                format!(
                    "at height {}, the database has app hash {own}, and {} has {other}. They are different chains{hint}",
                    self.height, found.source
                )
            }
            None if !found.verified => format!(
                "{} is not verified; pass the hash in the header of block {} as --app-hash",
                found.source,
                self.height + 1
            ),
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::HashMismatch, problem))
    }

    pub(crate) fn to_checkpoint(&self) -> Result<Checkpoint, Error> {
        Ok(Checkpoint::new(Some(self.height), serde_json::to_vec(self).map_err(Error::settings)?))
    }

    /// A state that has yet to be read and hashed.
    pub(crate) fn unread(height: u64, private: Private) -> ChainState {
        ChainState {
            format: CURSOR_FORMAT,
            chain_id: None,
            height,
            app_hash: None,
            is_rehashed: false,
            verified: false,
            source: String::new(),
            stores_left_out: Vec::new(),
            gaps: Vec::new(),
            private,
        }
    }

    /// Moves past `gap`, without its changes.
    pub(crate) fn pass(&mut self, gap: Option<Gap>) {
        let Some(gap) = gap else { return };
        (self.height, self.app_hash, self.is_rehashed, self.verified) =
            (gap.last, None, false, false);
        match self.gaps.last_mut() {
            Some(last) if last.last + 1 == gap.first && last.repaired_at.is_none() => {
                last.last = gap.last
            }
            _ => self.gaps.push(gap),
        }
    }

    /// Whether the hash is known to be the node's. An unverified snapshot's may lack a memory store.
    pub(crate) fn has_certain_hash(&self) -> bool {
        self.verified || !self.is_rehashed
    }

    pub(crate) fn too_new(&self, height: u64) -> Error {
        conflict(format!(
            "the database is at height {}, and does not go back to {height}. Give another --db for the older state",
            self.height
        ))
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
        if recorded.is_none() || recorded != self.app_hash {
            if differ(self.chain_id.as_deref(), next_id)
                || differ(self.bech32_prefix(), next_prefix)
                || (recorded.and(self.app_hash).is_some() && self.has_certain_hash())
            {
                return Err(self.another_chain(next_id, recorded));
            }
            if next.height > self.height
                && recorded.is_none()
                && self.chain_id.as_deref().zip(next_id).is_none()
            {
                warnings.push(format!(
                    "nothing shows that the source is the chain that the database held at height {}; \
                     its tables now hold the source's state",
                    self.height
                ));
            }
        }
        if next.height < self.height {
            return Err(self.too_new(next.height));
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
        let hashes = self.app_hash.zip(other_hash).map(|(own, other)| {
            format!(" At height {} their app hashes are {own} and {other}.", self.height)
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
