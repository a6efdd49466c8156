//! The decoder for one chain: the user's layouts, then the built-in modules.

mod accounts;
mod code_hashes;
mod contract_state;
mod dialect;
mod embedded;
mod missed_blocks;
mod records;
mod selection;
#[cfg(test)]
mod tests;
mod transfer;
mod unread;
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
pub(crate) use selection::{
    REVISION, check_versions, decodes_all, layouts, overlaps, settings_hash, stores,
};

use crate::context::{Context, EVM_STORE};
use crate::contracts::{self, Contracts};
use crate::{ChainState, Error, Options, legacy_params};
use accounts::Accounts;
use code_hashes::CodeHashes;
use contract_state::ContractTables;
use dialect::Cosmos;
use missed_blocks::MissedBlocks;
use records::Records;
use transfer::{Denoms, Escrows};
use unread::UnreadTables;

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

const OWN_STAKING: &str =
    "the chain's staking module is not the SDK's, and needs a layout of its own";

/// The tables with consensus addresses.
pub(crate) const CONSENSUS_TABLES: [&str; 3] =
    ["distribution_previous_proposer", "slashing_missed_blocks", "slashing_signing_infos"];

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
        let has = |store: &str| stores.iter().any(|present| present == store);
        let present = all.iter().filter(|layout| has(layout.store()));
        warnings.extend(present.filter_map(|layout| selection::objection(layout, context)));
        if options.strict {
            modules.strict_stores.extend(all.iter().map(|layout| layout.store().to_owned()));
            modules.strict_stores.extend(selection::decoder_stores(options).map(str::to_owned));
        }
        let mut unread = UnreadTables::default();
        add_own_decoders(&mut modules.set, &mut unread, &stores, chain, options)?;
        let objection_to = |layout: &Layout| match has(layout.store()) {
            true => selection::objection(layout, context),
            false => Some(selection::absence(layout.name(), layout.store(), chain)),
        };
        // To the built-in decoders of a store.
        let objection = |store: &str| {
            let mut layouts = built_in.iter().filter(|layout| layout.contract().is_none());
            objection_to(layouts.find(|layout| layout.store() == store)?)
        };
        let needs_addresses = chain.private.has_transactions
            || own.iter().any(|layout| objection_to(layout).is_none())
            || ["acc", "bank", "staking"].into_iter().any(|store| objection(store).is_none());
        if context.account_prefix.is_none() && !needs_addresses {
            let records = modules.records.insert(Records::new(None).map_err(taken)?);
            modules.set.add(records.clone()).map_err(taken)?;
            unread.add_to(&mut modules.set, None).map_err(taken)?;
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
        let compile = |layout: &Layout, types: &Types| {
            layout.decoder(types, context.version(layout.module())).map_err(Error::settings)
        };
        let set = &mut modules.set;
        let mut for_contracts = Vec::new();
        for layout in own {
            let objection = objection_to(layout);
            let sets = options.descriptors.iter().chain([built_in_descriptors()?]);
            let orm = OrmDecoder::from_layout(layout, sets, &own_last).map_err(Error::settings)?;
            if let Some(tables) = orm.map(|orm| orm.codecs(options.renderer.codecs().clone())) {
                unread.add_unless(objection.as_deref(), set, tables).map_err(taken)?;
            }
            let decoder = compile(layout, &own_last)?;
            if layout.contract().is_some() && has(contracts::STORE) {
                for_contracts.push((decoder, false));
            } else {
                unread.add_unless(objection.as_deref(), set, decoder).map_err(taken)?;
            }
        }
        let own_tables = set.schema().tables().len();

        let has_own_staking =
            context.has_own_staking == Some(true) && objection("staking").is_none();
        if has_own_staking {
            let rest = NoOtherKeys(TableSchema::new(), vec!["staking".into()], OWN_STAKING);
            set.add(rest).map_err(taken)?;
        }
        let objection = |store: &str| match store {
            "staking" if has_own_staking => Some(OWN_STAKING.to_owned()),
            _ => objection(store),
        };
        for layout in built_in.iter().filter(|layout| has(layout.store())) {
            let decoder = compile(layout, &own_first)?;
            if layout.contract().is_some() {
                for_contracts.push((decoder, true));
            } else {
                let objection = objection(layout.store());
                unread.add_unless(objection.as_deref(), set, decoder).map_err(taken)?;
            }
        }

        let reading =
            chain.private.has_transactions.then(|| (own_first.clone(), dialect.consensus.clone()));
        let records = modules.records.insert(Records::new(reading).map_err(taken)?);
        set.add(records.clone()).map_err(taken)?;
        let add_coded = || {
            let account = || dialect.account.clone();
            if has(accounts::STORE) {
                let accounts = Accounts::new(own_first, account())?;
                unread.add_unless(objection(accounts::STORE).as_deref(), set, accounts)?;
            }
            if has("slashing") {
                let version = context.version("slashing").unwrap_or_default();
                let missed = MissedBlocks::new(dialect.consensus.clone(), version)?;
                unread.add_unless(objection("slashing").as_deref(), set, missed)?;
            }
            if has("transfer") {
                unread.add_unless(objection("transfer").as_deref(), set, Denoms::new()?)?;
            }
            if let Some(prefix) = context.evm_code_prefix.filter(|_| has(EVM_STORE)) {
                set.add(CodeHashes::new(account(), prefix)?)?;
            }
            if has("ibc") {
                let escrows = Escrows::new(account())?;
                match objection("ibc") {
                    Some(reason) => unread.note(escrows.schema(), &reason),
                    None => set.add_observer(escrows)?,
                }
            }
            let mut contracts = None;
            if has(contracts::STORE) {
                let tables = ContractTables::new(account(), for_contracts)?;
                match objection(contracts::STORE) {
                    Some(reason) => unread.note(tables.schema(), &reason),
                    None => contracts = Some(Arc::new(tables)),
                }
            }
            unread.add_to(set, contracts.as_ref().map(|tables| tables.schema()))?;
            Ok(contracts)
        };
        modules.contracts = add_coded().map_err(taken)?.map(|tables| (tables, dialect));

        let set = &mut modules.set;
        for (table, origin) in set.origins_mut().skip(own_tables) {
            origin.is_store_optional = true;
            origin.if_empty = origin.if_empty.take().or_else(|| unread_params(table.name(), chain));
        }
        let is_unseen = chain.private.has_unseen_stores
            && !chain.private.stores_read.iter().any(|store| store == "staking");
        let unknown_stake = match is_unseen {
            true => Some("the stream has shown no write to store `staking`".to_owned()),
            false => objection("staking").filter(|_| has("staking")),
        };
        for view in views::all(set.schema(), chain, unknown_stake.as_deref()) {
            set.add_view(view);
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

/// Adds the program's own decoders. `stores` are those that have tables.
fn add_own_decoders(
    set: &mut DecoderSet,
    unread: &mut UnreadTables,
    stores: &[String],
    chain: &ChainState,
    options: &Options,
) -> Result<(), Error> {
    for own in &options.decoders {
        let (name, store) = (format!("decoder `{}`", own.name), own.decoder.store());
        if let Some(store) = store
            && !stores.iter().any(|present| present == store)
        {
            unread.note(own.decoder.schema(), &selection::absence(&name, store, chain));
            continue;
        }
        let first_table = set.schema().tables().len();
        set.add_shared(Arc::clone(&own.decoder))
            .map_err(|error| Error::settings(format!("{name}: {error}")))?;
        if let (None, Some(left_out)) = (store, chain.stores_left_out.first()) {
            for (_, origin) in set.origins_mut().skip(first_table) {
                origin.if_empty.get_or_insert(format!(
                    "{name} may read any store, and store `{left_out}` was left out"
                ));
            }
        }
    }
    Ok(())
}

/// Why `table` was not read, if it is one of parameters and is empty: the `params` store may have them.
fn unread_params(table: &str, chain: &ChainState) -> Option<String> {
    let params = legacy_params::ALL.iter().find(|params| params.table == table)?;
    let is_among = |stores: &[String], name: &str| stores.iter().any(|store| store == name);
    let read = &chain.private.stores_read;
    if !is_among(read, params.own_key.0) {
        None
    } else if is_among(&chain.stores_left_out, legacy_params::STORE) {
        Some("its module's store lacks them, and store `params` was left out".to_owned())
    } else {
        is_among(read, legacy_params::STORE).then(|| {
            "the state lacks the SDK's parameters for it; see what params_entries has".to_owned()
        })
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
