//! Puts a chain's decoders together, in the order in which they are tried.

mod coded;

use std::mem::take;
use std::sync::Arc;

use rowcast_orm::OrmDecoder;
use rowcast_table::{DecoderSet, Layout, LayoutDecoder, NewerVersion, TableDecoder, Types};

use super::before_043::Migrated;
use super::contract_state::{ContractLayout, ContractTables};
use super::dialect::{Cosmos, built_in_descriptors, built_in_types, user_types};
use super::holdings::Unknown;
use super::unread::{RejectRest, UnreadTables};
use super::{accounts, newer, selection, views};
use crate::address::Bech32;
use crate::context::Context;
use crate::exported::{self, JsonRows};
use crate::records::{Records, Shape};
use crate::{ChainState, Options, Remedy, Result, Warning, contracts, layouts, legacy_params};

const OWN_STAKING: &str =
    "the chain's staking module is not the SDK's, and needs a layout of its own";

pub(super) struct Builder<'a> {
    chain: &'a ChainState,
    context: &'a Context,
    options: &'a Options,
    /// The stores that have tables.
    stores: Vec<String>,
    built_in: Vec<Layout>,
    set: DecoderSet,
    unread: UnreadTables,
    contract_layouts: Vec<ContractLayout>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(chain: &'a ChainState, options: &'a Options) -> Result<Builder<'a>> {
        let stores = selection::stores(chain, options)?;
        let built_in = layouts::all(options)?.split_off(options.layouts.len());
        let (set, unread, contract_layouts) = Default::default();
        let context = &chain.details.context;
        let builder =
            Builder { chain, context, options, stores, built_in, set, unread, contract_layouts };
        let newer = builder.present_layouts().find_map(|layout| builder.newer(layout));
        match newer {
            Some(NewerVersion { module, version, read_as }) if options.strict => {
                let error = failure!(
                    UnknownVersion,
                    "module `{module}` has version {version}, and its newest layout is for version {read_as}, which a strict run does not accept"
                );
                Err(error.with(Remedy::SetModuleVersion(Some(module))))
            }
            _ => Ok(builder),
        }
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = Warning> {
        self.present_layouts().filter_map(|layout| match self.newer(layout) {
            Some(newer) => Some(newer::newer_warning(&newer)),
            None => selection::version_warning(layout, self.options, self.context),
        })
    }

    fn present_layouts(&self) -> impl Iterator<Item = &Layout> {
        let layouts = self.options.layouts.iter().chain(&self.built_in);
        layouts.filter(|layout| self.has(layout.store()))
    }

    /// The version that `layout` reads, if it is newer than its own. A fork's own staking is not read.
    fn newer(&self, layout: &Layout) -> Option<NewerVersion> {
        let is_forks = layout.store() == "staking"
            && self.context.has_own_staking == Some(true)
            && self.built_in.iter().any(|it| std::ptr::eq(it, layout));
        newer::newer_version(layout, self.options, self.context).filter(|_| !is_forks)
    }

    /// The stores that some layout or decoder is for.
    pub(super) fn decoded_stores(&self) -> Vec<String> {
        let own = selection::own_stores(self.options).map(|(_, store)| store);
        own.chain(self.built_in.iter().map(Layout::store)).map(str::to_owned).collect()
    }

    pub(super) fn build(mut self) -> Result<(DecoderSet, Records, Option<Arc<ContractTables>>)> {
        if self.chain.details.has_json_table {
            let reason = (!self.chain.is_export()).then(|| exported::SUPERSEDED.to_owned());
            self.add_unless(reason, JsonRows::new()?)?;
        }
        self.add_own_decoders()?;
        if self.context.account_prefix.is_none() && !self.needs_addresses() {
            let records = Records::of_headers(Bech32::unknown())?;
            self.set.add(records.clone())?;
            self.unread.add_to(&mut self.set, None)?;
            return Ok((self.set, records, None));
        }
        self.add_own_layouts()?;
        let own_tables = self.set.schema().tables().len();

        let dialect = Arc::new(Cosmos::new(self.context)?);
        let types = built_in_types(&dialect, self.options)?;
        self.add_built_in_layouts(&types)?;
        let records = if self.chain.details.has_transactions {
            let shape =
                Shape { depth: self.chain.details.streamed.least_depth(), has_indexes: true };
            Records::new(types.clone(), dialect.consensus.clone(), shape)?
        } else {
            Records::of_headers(dialect.consensus.clone())?
        };
        self.set.add(records.clone())?;
        self.add_coded_modules(&types, &dialect)?;
        let contracts = self.contract_tables(&dialect)?;
        take(&mut self.unread).add_to(&mut self.set, contracts.as_ref().map(|it| &it.schema))?;

        let guessed_over = selection::guessed_over(self.options, &self.built_in);
        for (table, origin) in self.set.origins_mut().skip(own_tables) {
            origin.if_empty = origin.if_empty.take().or(guessed_over.get(table.name()).cloned());
            origin.is_store_optional = true;
            origin.if_empty =
                origin.if_empty.take().or_else(|| unread_params(table.name(), self.chain));
        }
        if let Some(export) = &self.chain.details.export {
            export.mark_unread(&mut self.set, own_tables);
        }
        let unknown = Unknown { stake: self.unknown_stake(), accounts: self.unknown_accounts() };
        for view in views::all(self.set.schema(), self.chain, unknown) {
            self.set.add_view(view);
        }
        Ok((self.set, records, contracts.map(Arc::new)))
    }

    fn has(&self, store: &str) -> bool {
        self.stores.iter().any(|present| present == store)
    }

    /// Why `layout` fills no table.
    fn why_unused(&self, layout: &Layout) -> Option<String> {
        let (name, store) = (layout.name(), layout.store());
        if !self.has(store) {
            return Some(selection::absence(name, store, &self.chain.stores_left_out));
        }
        selection::version_warning(layout, self.options, self.context).map(selection::stored_reason)
    }

    /// Why the built-in decoders of `store` fill no table.
    fn why_unread(&self, store: &str) -> Option<String> {
        let is_own = |layout: &&Layout| layout.store() == store && !layout.is_scoped();
        let reason = self.why_unused(self.built_in.iter().find(is_own)?);
        let is_replaced = store == "staking" && self.context.has_own_staking == Some(true);
        reason.or_else(|| is_replaced.then(|| OWN_STAKING.to_owned()))
    }

    fn has_own_staking(&self) -> bool {
        self.why_unread("staking").as_deref() == Some(OWN_STAKING)
    }

    fn needs_addresses(&self) -> bool {
        self.chain.details.has_transactions
            || self.has_own_staking()
            || self.options.layouts.iter().any(|layout| self.why_unused(layout).is_none())
            || ["acc", "bank", "staking"].iter().any(|store| self.why_unread(store).is_none())
    }

    /// Why staking's tables do not have the chain's stake.
    fn unknown_stake(&self) -> Option<String> {
        if let Some(reason) = self.chain.details.export.as_ref().and_then(|it| it.unknown_stake()) {
            return Some(reason);
        }
        if self.chain.details.has_unseen_stores && !self.chain.reads("staking") {
            return Some("the stream has shown no write to store `staking`".to_owned());
        }
        self.why_unread("staking").filter(|_| self.has("staking"))
    }

    /// Why `auth_accounts` does not have the chain's accounts.
    fn unknown_accounts(&self) -> Option<String> {
        if self.set.schema().find("auth_accounts").is_none() {
            return Some(format!("store `{}` was left out", accounts::STORE));
        }
        self.why_unread(accounts::STORE).filter(|_| self.has(accounts::STORE))
    }

    fn compile(&self, layout: &Layout, types: &Types) -> Result<LayoutDecoder> {
        let Some(newer) = self.newer(layout) else {
            return Ok(layout.decoder(types, self.context.version_for(layout))?);
        };
        let decoder = layout.decoder(types, Some(newer.read_as))?;
        // A contract's entries have the contract's format, whatever the module's version.
        Ok(if layout.is_scoped() { decoder } else { decoder.for_newer(newer) })
    }

    /// Adds `decoder`; or if there is a `reason` not to, notes its tables as unread.
    fn add_unless(
        &mut self,
        reason: Option<String>,
        decoder: impl TableDecoder + 'static,
    ) -> Result<()> {
        match reason {
            Some(reason) => self.unread.note(decoder.schema(), &reason),
            None => self.set.add(decoder)?,
        }
        Ok(())
    }

    fn add_own_decoders(&mut self) -> Result<()> {
        let left_out = &self.chain.stores_left_out;
        for own in &self.options.decoders {
            let (name, store) = (selection::decoder_name(own), own.decoder.store());
            if let Some(store) = store
                && !self.has(store)
            {
                self.unread.note(own.decoder.schema(), &selection::absence(&name, store, left_out));
                continue;
            }
            let first_table = self.set.schema().tables().len();
            let added = self.set.add_shared(Arc::clone(&own.decoder));
            added.map_err(|error| failure!(Settings, "{name}: {error}"))?;
            if let (None, Some(store)) = (store, left_out.first()) {
                let reason = format!("{name} may read any store, and store `{store}` was left out");
                for (_, origin) in self.set.origins_mut().skip(first_table) {
                    origin.if_empty.get_or_insert_with(|| reason.clone());
                }
            }
        }
        Ok(())
    }

    fn add_own_layouts(&mut self) -> Result<()> {
        let options = self.options;
        if options.layouts.is_empty() {
            return Ok(());
        }
        let types = user_types(self.context, options)?;
        for layout in &options.layouts {
            let sets = options.descriptors.iter().chain([built_in_descriptors()?]);
            if let Some(orm) = OrmDecoder::from_layout(layout, sets, &types)? {
                let codecs = options.renderer.codecs().clone();
                self.add_unless(self.why_unused(layout), orm.codecs(codecs))?;
            }
            let decoder = self
                .compile(layout, &types)?
                .with_renderer(options.renderer.clone())
                .keeping_bytes();
            if layout.is_scoped() && self.has(contracts::STORE) {
                self.contract_layouts.push(ContractLayout { decoder, is_built_in: false });
            } else {
                self.add_unless(self.why_unused(layout), decoder)?;
            }
        }
        Ok(())
    }

    fn add_built_in_layouts(&mut self, types: &Types) -> Result<()> {
        if self.has_own_staking() {
            self.set.add(RejectRest::new(vec!["staking".into()], OWN_STAKING))?;
        }
        let present = self.built_in.iter().filter(|layout| self.has(layout.store()));
        for layout in &present.cloned().collect::<Vec<_>>() {
            let decoder = self.compile(layout, types)?;
            if layout.is_scoped() {
                self.contract_layouts.push(ContractLayout { decoder, is_built_in: true });
            } else {
                let decoder = Migrated::new(decoder, self.context);
                self.add_unless(self.why_unread(layout.store()), decoder)?;
            }
        }
        Ok(())
    }
}

/// Why `table` was not read, if it is one of parameters and is empty: the `params` store may have them.
fn unread_params(table: &str, chain: &ChainState) -> Option<String> {
    let params = legacy_params::ALL.iter().find(|params| params.table == table)?;
    let reason = if chain.stores_left_out.iter().any(|store| store == legacy_params::STORE) {
        "its module's store lacks them, and store `params` was left out"
    } else if chain.reads(legacy_params::STORE) {
        "the state lacks the SDK's parameters for it; see what params_entries has"
    } else {
        return None;
    };
    chain.reads(params.own_key.0).then(|| reason.to_owned())
}
