//! Adds the decoders that are code, for what a layout cannot express.

use std::mem::take;

use rowcast_table::{NewerVersion, Origin, TableDecoder, Types};

use super::Builder;
use crate::context::EVM_STORE;
use crate::modules::accounts::{self, Accounts};
use crate::modules::contract_state::ContractTables;
use crate::modules::dialect::Cosmos;
use crate::modules::newer::{self, Check, Checked};
use crate::modules::{code_hashes, missed_blocks, transfer};
use crate::{Result, contracts};

impl Builder<'_> {
    pub(super) fn add_coded_modules(&mut self, types: &Types, dialect: &Cosmos) -> Result<()> {
        let account = || dialect.account.clone();
        if self.has(accounts::STORE) {
            let export = self.chain.details.export.as_ref();
            let has_numbers = export.is_none_or(|export| !export.has_placeholder_numbers);
            let decoder = Accounts::new(types.clone(), account(), has_numbers)?;
            self.add_coded(accounts::STORE, decoder, newer::ACCOUNTS, types)?;
        }
        if self.has("slashing") {
            let version = self.context.version("slashing").unwrap_or_default();
            let missed = missed_blocks::decoder(dialect.consensus.clone(), version)?;
            self.add_coded("slashing", missed, newer::MISSED_BLOCKS, types)?;
        }
        if self.has("transfer") {
            self.add_coded("transfer", transfer::denoms()?, newer::DENOMS, types)?;
        }
        if let Some(prefix) = self.context.evm_code_prefix
            && self.has(EVM_STORE)
        {
            self.set.add(code_hashes::decoder(account(), prefix)?)?;
        }
        if self.has("ibc") {
            let escrows = transfer::escrows(account())?;
            match self.why_unread("ibc") {
                Some(reason) => self.unread.note(escrows.schema(), &reason),
                None => self.set.add_observer(escrows)?,
            }
            if let Some(newer) = self.newer_store("ibc") {
                self.last_origin(|origin| {
                    (origin.store, origin.newer) = (Some("ibc".into()), Some(newer));
                    origin.derived_from =
                        vec!["ibc_channels".into(), "ibc_client_counterparties".into()];
                });
            }
        }
        Ok(())
    }

    pub(super) fn contract_tables(&mut self, dialect: &Cosmos) -> Result<Option<ContractTables>> {
        if !self.has(contracts::STORE) {
            return Ok(None);
        }
        let mut tables =
            ContractTables::new(dialect.account.clone(), take(&mut self.contract_layouts))?;
        if let Some(newer) = self.newer_store(contracts::STORE) {
            for (_, origin) in tables.schema.origins_mut() {
                (origin.store, origin.newer) = (Some(contracts::STORE.into()), Some(newer.clone()));
                origin.is_store_optional = true;
            }
        }
        let of_export = || self.chain.details.export.as_ref()?.unread_contracts.clone();
        let Some(reason) = self.why_unread(contracts::STORE).or_else(of_export) else {
            return Ok(Some(tables));
        };
        self.unread.note(&tables.schema, &reason);
        Ok(None)
    }

    /// The version that the built-in decoders of `store` read, if it is newer than theirs.
    fn newer_store(&self, store: &str) -> Option<NewerVersion> {
        let mut own = self.built_in.iter().filter(|it| it.store() == store && !it.is_scoped());
        own.find_map(|layout| self.newer(layout))
    }

    /// Adds a built-in decoder of one table of `store`, whose entries must pass `check` if its module
    /// is newer than is known.
    fn add_coded(
        &mut self,
        store: &str,
        decoder: impl TableDecoder + 'static,
        check: Check,
        types: &Types,
    ) -> Result<()> {
        let Some(newer) = self.newer_store(store) else {
            return self.add_unless(self.why_unread(store), decoder);
        };
        // A user's layout for that version may fill such a table.
        if decoder.schema().tables().iter().all(|it| self.set.schema().find(it.name()).is_none()) {
            self.set.add(Checked { decoder, check, types: types.clone() })?;
            self.last_origin(|origin| origin.newer = Some(newer));
        }
        Ok(())
    }

    fn last_origin(&mut self, change: impl FnOnce(&mut Origin)) {
        if let Some((_, origin)) = self.set.origins_mut().last() {
            change(origin);
        }
    }
}
