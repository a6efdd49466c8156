//! The decoder for one chain: the user's layouts, then the built-in modules.

mod accounts;
mod contract_state;
mod dialect;
mod embedded;
mod missed_blocks;
mod records;
mod selection;
#[cfg(test)]
mod tests;
mod transfer;
mod views;

use std::sync::{Arc, LazyLock};

use rowcast_engine::Block;
use rowcast_orm::OrmDecoder;
use rowcast_table::{
    Change, DecodeError, DecoderSet, Descriptors, Entry, Key, Layout, Outcome, SchemaError,
    TableDecoder, TableSchema, TableUpdate, Types, Updates, Value,
};

pub(crate) use contract_state::TABLE as CONTRACT_STATE;
pub(crate) use dialect::OPTIONS;
pub(crate) use records::blocks_table;
pub(crate) use selection::{check_versions, decodes_all, layouts, overlaps, settings_hash, stores};

use crate::context::Context;
use crate::contracts::{self, Contracts};
use crate::{ChainState, Error, Options};
use accounts::Accounts;
use contract_state::ContractTables;
use dialect::Cosmos;
use missed_blocks::MissedBlocks;
use records::Records;
use transfer::{Denoms, Escrows};

pub(crate) fn built_in_descriptors() -> Result<&'static Descriptors, Error> {
    static COMPILED: LazyLock<Result<Descriptors, rowcast_table::ProtoError>> =
        LazyLock::new(|| Descriptors::compile(embedded::PROTOS));
    COMPILED.as_ref().map_err(Error::settings)
}

/// The types of the user's own layouts, in which the user's definitions come first.
pub(crate) fn user_types(context: &Context, options: &Options) -> Result<Types, Error> {
    let sets = options.descriptors.iter().chain([built_in_descriptors()?]);
    Ok(Types::with_dialect(sets, Arc::new(Cosmos::new(context)?))
        .with_renderer(options.renderer.clone()))
}

/// A chain's decoder, but for what is known of its contracts.
#[derive(Default)]
pub(crate) struct Modules {
    set: DecoderSet,
    /// `None` only before a chain's first block.
    pub(crate) records: Option<Records>,
    contracts: Option<(Arc<ContractTables>, Arc<Cosmos>)>,
    /// For a strict run, the stores that have layouts.
    strict_stores: Vec<String>,
}

fn taken(error: SchemaError) -> Error {
    Error::settings(format!("{error}; rename it in your layout"))
}

impl Modules {
    /// A store whose module has an unknown version is left undecoded, with a warning: its keys may
    /// look right and mean something else.
    pub(crate) fn new(
        chain: &ChainState,
        options: &Options,
        warnings: &mut Vec<String>,
    ) -> Result<Modules, Error> {
        let (context, stores, all) =
            (&chain.private.context, stores(chain, options)?, layouts(options)?);
        let mut modules = Modules::default();
        let (own, built_in) = all.split_at(options.layouts.len());
        let is_present = |layout: &&Layout| stores.iter().any(|store| store == layout.store());
        for objection in
            all.iter().filter(is_present).filter_map(|layout| selection::objection(layout, context))
        {
            warnings.push(objection);
        }
        if options.strict {
            modules.strict_stores.extend(all.iter().map(|layout| layout.store().to_owned()));
        }
        let applies = |layout: &&Layout| {
            is_present(layout) && selection::objection(layout, context).is_none()
        };
        let is_decoded = |store: &str| {
            built_in
                .iter()
                .filter(applies)
                .any(|layout| layout.store() == store && layout.contract().is_none())
        };
        let needs_addresses = chain.private.has_transactions
            || own.iter().any(|layout| applies(&layout))
            || ["acc", "bank", "staking"].into_iter().any(is_decoded);
        if context.account_prefix.is_none() && !needs_addresses {
            modules
                .set
                .add(modules.records.insert(Records::new(None).map_err(taken)?).clone())
                .map_err(taken)?;
            return Ok(modules);
        }

        let dialect = Arc::new(Cosmos::new(context)?);
        // Built-in tables keep their shape whatever the user loads.
        let own_first = Types::with_dialect(
            [built_in_descriptors()?].into_iter().chain(&options.descriptors),
            dialect.clone(),
        );
        let own_last =
            if own.is_empty() { own_first.clone() } else { user_types(context, options)? };
        let (set, mut for_contracts) = (&mut modules.set, Vec::new());
        let has_own_staking = context.has_own_staking == Some(true) && is_decoded("staking");
        for (position, layout) in all.iter().enumerate() {
            let is_built_in = position >= own.len();
            if position == own.len() && has_own_staking {
                let reason = "the chain's staking module is not the SDK's, whose keys it reuses";
                set.add(NoOtherKeys(TableSchema::new(), vec!["staking".into()], reason))
                    .map_err(taken)?;
            }
            let compile = || {
                layout
                    .decoder(
                        if is_built_in { &own_first } else { &own_last },
                        context.version(layout.module()),
                    )
                    .map_err(Error::settings)
            };
            if layout.orm().is_some() {
                let sets = options.descriptors.iter().chain([built_in_descriptors()?]);
                let tables =
                    OrmDecoder::from_layout(layout, sets, &own_last).map_err(Error::settings)?;
                let tables = tables
                    .filter(|_| applies(&layout))
                    .map(|tables| tables.codecs(options.renderer.codecs().clone()));
                tables.map_or(Ok(()), |tables| set.add(tables)).map_err(taken)?;
            }
            match layout.contract() {
                Some(_) if is_decoded(contracts::STORE) => {
                    for_contracts.push((compile()?, is_built_in))
                }
                None if applies(&layout) => set.add(compile()?).map_err(taken)?,
                // A mistake is reported whether or not the chain has the store.
                _ if !is_built_in => drop(compile()?),
                _ => {}
            }
        }

        let reading =
            chain.private.has_transactions.then(|| (own_first.clone(), dialect.consensus.clone()));
        set.add(modules.records.insert(Records::new(reading).map_err(taken)?).clone())
            .map_err(taken)?;
        if is_decoded(accounts::STORE) {
            Accounts::new(own_first, dialect.account.clone())
                .and_then(|accounts| set.add(accounts))
                .map_err(taken)?;
        }
        if let Some(version) = context.version("slashing").filter(|_| is_decoded("slashing")) {
            MissedBlocks::new(dialect.consensus.clone(), version)
                .and_then(|missed| set.add(missed))
                .map_err(taken)?;
        }
        if is_decoded("transfer") {
            Denoms::new().and_then(|denoms| set.add(denoms)).map_err(taken)?;
        }
        if is_decoded("ibc") {
            Escrows::new(dialect.account.clone())
                .and_then(|escrows| set.add_observer(escrows))
                .map_err(taken)?;
        }
        let is_left_out = |store: &str| {
            stores.iter().chain(&chain.stores_left_out).any(|known| known == store)
                && !is_decoded(store)
        };
        let is_unseen = chain.private.has_unseen_stores
            && !chain.private.stores_read.iter().any(|store| store == "staking");
        views::all(set.schema(), is_left_out, !has_own_staking && !is_unseen)
            .into_iter()
            .for_each(|view| set.add_view(view));
        if is_decoded(contracts::STORE) {
            modules.contracts = Some((
                Arc::new(
                    ContractTables::new(dialect.account.clone(), for_contracts).map_err(taken)?,
                ),
                dialect,
            ));
        }
        Ok(modules)
    }

    pub(crate) fn decoder(&self, contracts: &Contracts) -> Result<Arc<dyn TableDecoder>, Error> {
        let mut set = self.set.clone();
        if let Some((tables, _)) = &self.contracts {
            tables.add_to(&mut set, Arc::new(contracts.clone())).map_err(taken)?;
        }
        if !self.strict_stores.is_empty() {
            let reason = "no layout of the store, in its version, knows this key";
            set.add(NoOtherKeys(TableSchema::new(), self.strict_stores.clone(), reason))
                .map_err(taken)?;
        }
        Ok(Arc::new(set))
    }

    /// A contract as the tables name it.
    pub(crate) fn contract_address(&self, address: &[u8]) -> Option<Value> {
        Some(self.contracts.as_ref()?.1.account.encode(address).ok()?.into())
    }

    /// Deletes a contract's rows from the tables of all contracts' layouts.
    pub(crate) fn clear_contract(&self, schema: &TableSchema, address: &[u8], block: &mut Block) {
        let Some(((tables, _), address)) =
            self.contracts.as_ref().zip(self.contract_address(address))
        else {
            return;
        };
        for table in tables.typed_tables().filter_map(|table| schema.find(table.name())) {
            block.update(TableUpdate {
                table,
                change: Change::DeletePrefix(Key(vec![address.clone()])),
            });
        }
    }
}

/// Fails, for this reason, on whatever the decoders before it have left of these stores.
struct NoOtherKeys(TableSchema, Vec<String>, &'static str);

impl TableDecoder for NoOtherKeys {
    fn schema(&self) -> &TableSchema {
        &self.0
    }

    fn decode(&self, entry: Entry<'_>, _: &mut Updates) -> Result<Outcome, DecodeError> {
        match self.1.iter().any(|store| store == entry.store) {
            true => Err(DecodeError::new(self.2)),
            false => Ok(Outcome::Unknown),
        }
    }
}
