//! The decoder for one chain: the program's own decoders, the user's layouts, then the built-in modules.

mod accounts;
mod before_043;
mod builder;
mod code_hashes;
mod contract_state;
mod dialect;
mod guards;
mod holdings;
mod missed_blocks;
mod newer;
mod one_table;
mod selection;
#[cfg(test)]
mod tests;
mod transfer;
mod unread;
mod views;

use std::sync::Arc;

use rowcast_table::{DecoderSet, TableDecoder};

pub(crate) use accounts::MAX_WRAPPING;
pub(crate) use contract_state::TABLE as CONTRACT_STATE;
pub(crate) use dialect::{OPTIONS, built_in_descriptors, records, user_types};
pub(crate) use selection::{check_versions, decodes_all, stores, warn_of_absent_stores};

use crate::contracts::Contracts;
use crate::records::Records;
use crate::{ChainState, Options, Result, Warnings};
use builder::Builder;
use contract_state::{ContractState, ContractTables};
use unread::RejectRest;

/// The tables with consensus addresses.
pub(crate) const CONSENSUS_TABLES: [&str; 3] =
    ["distribution_previous_proposer", "slashing_missed_blocks", "slashing_signing_infos"];

/// A chain's decoder, but for what is known of its contracts.
#[derive(Default)]
pub(crate) struct Modules {
    set: DecoderSet,
    /// `None` only before a chain's first block.
    pub(crate) records: Option<Records>,
    pub(crate) contracts: Option<Arc<ContractTables>>,
    /// For a strict run, the stores that have layouts or decoders.
    strict_stores: Vec<String>,
}

impl Modules {
    /// A module that is newer than its layout gives the rows that encode back to the same bytes. One
    /// with any other unknown version is left undecoded: its keys may look right and mean something
    /// else. Both get a warning.
    pub(crate) fn new(
        chain: &ChainState,
        options: &Options,
        warnings: &mut Warnings,
    ) -> Result<Modules> {
        let builder = Builder::new(chain, options)?;
        warnings.extend(builder.warnings());
        let strict_stores = if options.strict { builder.decoded_stores() } else { Vec::new() };
        let (set, records, contracts) = builder.build()?;
        Ok(Modules { set, records: Some(records), contracts, strict_stores })
    }

    pub(crate) fn decoder(&self, contracts: &Contracts) -> Result<Arc<dyn TableDecoder>> {
        let mut set = self.set.clone();
        if let Some(tables) = &self.contracts {
            set.add(ContractState { tables: Arc::clone(tables), contracts: contracts.clone() })?;
        }
        if !self.strict_stores.is_empty() {
            let reason = "no layout of the store, in its version, knows this key";
            set.add(RejectRest::new(self.strict_stores.clone(), reason))?;
        }
        Ok(Arc::new(set))
    }
}
