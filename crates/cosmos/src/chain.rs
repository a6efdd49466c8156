//! What a sink remembers of a chain, and whether a new state may follow it.

use std::collections::BTreeSet;

use rowcast_engine::{Checkpoint, Gap};
use rowcast_table::LayoutSignature;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::coverage::Coverage;
use crate::exported::Export;
use crate::input::Outline;
use crate::{AppHash, Error, Options, Remedy, Result, Warnings, layouts};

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
    /// The hash of the state. A genesis export has none, and some streams do not give it.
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
    pub(crate) details: Details,
}

/// What only this crate reads of a [`ChainState`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Details {
    pub(crate) stores_read: Vec<String>,
    /// The stores that an upgrade removed. Their tables stay, empty.
    pub(crate) stores_removed: Vec<String>,
    /// A stream shows a store only by writing to it, so until a whole state is read, any may be there.
    pub(crate) has_unseen_stores: bool,
    pub(crate) has_transactions: bool,
    /// The blocks whose transactions a stream has given.
    pub(crate) streamed: Coverage,
    pub(crate) context: Context,
    pub(crate) scope: Scope,
    /// What the user's layouts and decoders say their keys mean.
    #[serde(rename = "meanings")]
    pub(crate) signature: LayoutSignature,
    /// The user's keys that may take entries from a built-in layout.
    pub(crate) overlaps: BTreeSet<String>,
    /// A hash of all that decided how the rows were decoded. Blocks may be added only under the same.
    pub(crate) settings_hash: Option<String>,
    /// The [revision](layouts::REVISION) that last read a whole state, or the first block.
    pub(crate) revision: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) entries_of_all_parts: Option<u64>,
    /// The genesis export that the tables are from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) export: Option<Export>,
    /// Whether they are from one, or once were.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_json_table: bool,
}

/// The settings that decide which entries are kept at all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Scope {
    only: BTreeSet<String>,
    pub(crate) historical_info: bool,
}

impl Details {
    pub(crate) fn new(options: &Options) -> Result<Details> {
        let only = options.only.iter().map(|store| store.trim().to_lowercase()).collect();
        let scope = Scope { only, historical_info: options.historical_info };
        Ok(Details {
            scope,
            signature: LayoutSignature::of(&options.layouts, &options.decoders),
            overlaps: layouts::overlaps(options)?,
            settings_hash: Some(layouts::settings_hash(options)?),
            revision: layouts::REVISION,
            ..Details::default()
        })
    }
}

impl ChainState {
    /// Why only a whole state can bring the tables to `options`, if that is so.
    pub(crate) fn needs_state(
        &self,
        options: &Options,
        lost_tables: &[String],
    ) -> Result<Option<String>> {
        let next = Details::new(options)?;
        Ok(if self.is_export() {
            Some("the tables are from a genesis export, which lacks some of the state".to_owned())
        } else if let Some(table) = lost_tables.first() {
            Some(format!("table {table} was dropped"))
        } else if self.details.scope != next.scope {
            Some("the selection of stores, or of historical info, is not as before".to_owned())
        } else if let Some(conflict) = self.signature_in_use().conflict_with(&next.signature) {
            Some(conflict)
        } else {
            let overlap = self.new_overlaps(options)?.into_iter().next();
            overlap.map(|key| format!("a layout takes {key}, which a built-in one has read"))
        })
    }

    /// The part of the signature that may have made rows.
    pub(crate) fn signature_in_use(&self) -> LayoutSignature {
        let Details { signature, stores_read, stores_removed, .. } = &self.details;
        signature.in_use(|store| stores_read.contains(store) || stores_removed.contains(store))
    }

    /// Whether the tables have consensus addresses with a prefix that is not the chain's. Before
    /// revision 1 it was made up from the accounts'.
    pub(crate) fn has_made_up_prefix(&self, context: &Context) -> bool {
        let made_up = self.bech32_prefix().map(|account| format!("{account}valcons"));
        self.details.revision == 0 && context.validator_prefixes()[1] != made_up
    }

    /// The keys of the user's layouts whose entries may be in a built-in table, or skipped.
    pub(crate) fn new_overlaps(&self, options: &Options) -> Result<Vec<String>> {
        let is_raw = |key: &String| {
            self.details.context.has_own_staking == Some(true) && key.ends_with("`staking`")
        };
        let keys = layouts::overlaps(options)?.into_iter();
        Ok(keys.filter(|key| !self.details.overlaps.contains(key) && !is_raw(key)).collect())
    }

    /// Whether `store` is among those that are read.
    pub(crate) fn reads(&self, store: &str) -> bool {
        self.details.stores_read.iter().any(|read| read == store)
    }

    /// The first height whose changes the tables lack.
    pub fn incomplete_since(&self) -> Option<u64> {
        self.gaps.iter().find(|gap| gap.repaired_at.is_none()).map(|gap| gap.first)
    }

    /// Reads the checkpoint of [`CHAIN_STREAM`].
    ///
    /// # Errors
    /// If a newer rowcast, or something else, wrote it.
    pub fn from_checkpoint(checkpoint: &Checkpoint) -> Result<ChainState> {
        match serde_json::from_slice::<ChainState>(&checkpoint.cursor) {
            Ok(state) if state.format == CURSOR_FORMAT => Ok(state),
            _ => Err(failure!(
                Conflict,
                "the database's chain was indexed by a newer rowcast; upgrade this one"
            )),
        }
    }

    /// The prefix of the chain's account addresses.
    pub fn bech32_prefix(&self) -> Option<&str> {
        self.details.context.account_prefix.as_deref()
    }

    /// If only [a part](crate::NodeSource::take_part) of the state's entries was read, how many it has in all.
    pub fn entries_of_all_parts(&self) -> Option<u64> {
        self.details.entries_of_all_parts
    }

    /// Whether the state is from a genesis export, which has no app hash and is never verified.
    pub fn is_export(&self) -> bool {
        self.details.export.is_some()
    }

    /// If the state is from a genesis export, a checksum that tells its file from others.
    pub fn export_digest(&self) -> Option<&str> {
        self.details.export.as_ref()?.digest.as_deref()
    }

    /// The modules of a genesis export, and the lists of its other modules, that only `genesis_json` has.
    pub fn kept_as_json(&self) -> &[String] {
        self.details.export.as_ref().map_or(&[], |export| &export.kept_as_json)
    }

    /// Has `options` read of a node just what this state holds: its height, and its stores.
    pub fn narrow(&self, options: &mut Options) {
        let Scope { only, historical_info } = &self.details.scope;
        options.height = Some(self.height);
        options.historical_info = *historical_info;
        options.only = only.iter().cloned().collect();
        options.bech32_prefix =
            options.bech32_prefix.take().or(self.bech32_prefix().map(str::to_owned));
    }

    /// Checks, before `source` is read, that this state's rows can be judged by it.
    ///
    /// # Errors
    /// If the source `is_export`, or this state is from a genesis export.
    pub fn check_verifiable(&self, source: &str, is_export: bool) -> Result<()> {
        if is_export {
            return Err(failure!(
                Unsupported,
                "{source} is a genesis export, which no hash proves; give a node's home or a snapshot"
            ));
        } else if self.is_export() {
            return Err(failure!(
                Unsupported,
                "the tables are from a genesis export, which lacks some of a node's state, so they cannot be verified. Indexing {source} replaces them"
            ));
        }
        Ok(())
    }

    /// Checks that `found`, a whole state of this height, is one to judge this state's rows by.
    ///
    /// # Errors
    /// If it has another hash, nothing shows that its hash is the chain's, or either is a genesis export.
    pub fn check_against(&self, found: &ChainState) -> Result<()> {
        let ChainState { source, height, .. } = found;
        self.check_verifiable(source, found.is_export())?;
        let own = self.app_hash.filter(|_| self.has_certain_hash());
        match own.zip(found.app_hash) {
            Some((own, other)) if own != other => {
                let error = failure!(
                    HashMismatch,
                    "at height {height}, the database has app hash {own}, and {source} has {other}. They are different chains"
                );
                Err(if found.verified { error } else { error.with(Remedy::NameMemoryStores) })
            }
            None if !found.verified => {
                let error = failure!(HashMismatch, "{source} is not verified");
                Err(error.with(Remedy::GiveAppHash(self.height + 1)))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn to_checkpoint(&self) -> Result<Checkpoint> {
        Ok(Checkpoint::new(Some(self.height), serde_json::to_vec(self).map_err(Error::settings)?))
    }

    /// A state that has yet to be read and hashed.
    pub(crate) fn new(height: u64, details: Details) -> ChainState {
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
            details,
        }
    }

    /// Moves on to the block of `height`. Its hash `is_proven` if the whole state was hashed up to it.
    pub(crate) fn advance(&mut self, height: u64, app_hash: Option<AppHash>, is_proven: bool) {
        self.height = height;
        self.app_hash = app_hash;
        self.is_rehashed = is_proven;
        self.verified = is_proven;
    }

    /// Moves past the blocks before `next`, without their changes.
    pub(crate) fn skip_to(&mut self, next: u64) {
        let Some(gap) = Gap::before(self.height + 1, next) else { return };
        self.advance(gap.last, None, false);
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

    /// Checks that `next` is this chain, no older and no narrower. `recorded` is the hash that its
    /// node has for our height.
    pub(crate) fn check_successor(
        &self,
        next: &Outline,
        prefix: Option<&str>,
        recorded: Option<AppHash>,
        warnings: &mut Warnings,
    ) -> Result<()> {
        let next_id = next.survey.chain_id.as_deref();
        let differ = |a: Option<&str>, b: Option<&str>| a.zip(b).is_some_and(|(a, b)| a != b);
        // A chain may change its id at an upgrade, so equal hashes count for more. An unverified
        // hash may lack a memory store, so its difference counts for less.
        if recorded.is_none() || recorded != self.app_hash {
            if let Some((ours, theirs)) = self.bech32_prefix().zip(prefix).filter(|(a, b)| a != b) {
                let note = format!("Their addresses have the prefixes `{ours}` and `{theirs}`");
                return Err(self.another_chain(next_id, recorded).note(note));
            } else if differ(self.chain_id.as_deref(), next_id)
                || (recorded.and(self.app_hash).is_some() && self.has_certain_hash())
            {
                return Err(self.another_chain(next_id, recorded));
            }
            let has_evidence = recorded.is_some() || self.chain_id.is_some() && next_id.is_some();
            if next.height > self.height && !has_evidence {
                warnings.push(format!(
                    "nothing shows that the source is the chain that the database held at height {}; \
                     its tables now hold the source's state",
                    self.height
                ).into());
            }
        }
        if next.height < self.height {
            return Err(cannot_go_back(self.height, next.height));
        }
        let mut dropped = self.details.stores_read.clone();
        dropped.retain(|store| next.stores.contains(store) && !next.selected.contains(store));
        if dropped.is_empty() {
            return Ok(());
        }
        let error = failure!(
            Conflict,
            "the database also holds {}, which would fall out of step",
            dropped.join(",")
        );
        Err(error.with(Remedy::AddStores(dropped)).with(Remedy::UseAnotherDatabase))
    }

    /// Checks that the export `next`, which is at `place`, leaves none of the tables behind.
    pub(crate) fn check_export(&self, next: &Outline, place: &str) -> Result<()> {
        let is_lacking = |store: &&String| !next.stores.contains(store);
        let error = match self.details.stores_read.iter().find(is_lacking) {
            _ if !self.is_export() => failure!(
                Conflict,
                "the database holds a node's state, and {place} is a genesis export, which would leave some of its tables behind"
            ),
            Some(store) => {
                failure!(Conflict, "the database also holds `{store}`, which {place} lacks")
            }
            None => return Ok(()),
        };
        Err(error.with(Remedy::UseAnotherDatabase))
    }

    pub(crate) fn another_chain(&self, id: Option<&str>, hash: Option<AppHash>) -> Error {
        let error = another_chain(self.chain_id.as_deref(), id);
        match (self.app_hash, hash) {
            (Some(a), Some(b)) => {
                error.note(format!("At height {} their app hashes are {a} and {b}", self.height))
            }
            _ => error,
        }
    }
}

/// The error for a source whose chain has the id `theirs`.
pub(crate) fn another_chain(ours: Option<&str>, theirs: Option<&str>) -> Error {
    let [ours, theirs] = [ours, theirs].map(|id| match id {
        Some(id) => format!("chain `{id}`"),
        None => "a chain without a known id".to_owned(),
    });
    failure!(Conflict, "the database holds {ours}, and the source is another: {theirs}")
        .with(Remedy::UseAnotherDatabase)
}

pub(crate) fn cannot_go_back(stored: u64, wanted: u64) -> Error {
    let message = format!("the database is at height {stored}, and does not go back to {wanted}");
    failure!(Conflict, "{message}").with(Remedy::UseAnotherDatabase)
}
