//! The one sequential step: each block brings the context up to date, and is then fed.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use rowcast_engine::{Block, Feed};
use rowcast_table::{Entry, Outcome, TableDecoder, TableUpdate, Updates, Value};

use crate::block::{BlockInfo, Write};
use crate::context::{Context, EARLY_SUPPLY};
use crate::contracts::{self, Contracts};
use crate::input::ChangeSource;
use crate::legacy_params::{self, LegacyParams, Rows};
use crate::modules::{self, Modules};
use crate::records::Parts;
use crate::survey::Survey;
use crate::{ChainState, Options, Remedy, Result, Warning, Warnings, options, stored_contracts};

/// The SDK's distribution module records each block's proposer, so every block writes to it.
const BUSY_STORE: &str = "distribution";

/// What every step of one read works with.
pub(crate) struct Run<'a> {
    pub(crate) options: &'a Options,
    pub(crate) warnings: &'a mut Warnings,
    pub(crate) feed: &'a mut Feed,
}

/// A chain at a height, with what decodes its next block. After a failure it is of no further use.
pub(crate) struct Follower {
    pub(crate) state: ChainState,
    pub(crate) decoder: Arc<dyn TableDecoder>,
    modules: Modules,
    params: LegacyParams,
    contracts: Contracts,
}

impl Follower {
    /// `survey` is what the state has shown of its contracts and its parameters.
    pub(crate) fn new(state: ChainState, modules: Modules, survey: Survey) -> Result<Self> {
        let Survey { contracts, params, .. } = survey;
        Ok(Follower { decoder: modules.decoder(&contracts)?, state, modules, params, contracts })
    }

    /// Whether nothing is known of the chain yet. Its first block then makes the decoder.
    fn is_blank(&self) -> bool {
        self.modules.records.is_none()
    }

    /// The rows that follow from the `params` store.
    pub(crate) fn legacy_rows(&self) -> Rows {
        self.params.rows(&self.state.details.context, self.decoder.schema())
    }

    /// Cuts a block into parts, and notes how much the tables will know of it.
    fn cover(&mut self, info: &BlockInfo, run: &mut Run) -> Result<Parts> {
        let details = &mut self.state.details;
        let parts = Parts::of(info, !details.context.is_before_043);
        let depth = details.streamed.least_depth();
        details.streamed.add(info.height, parts.depth);
        // A table that is empty for lack of events must say so.
        if depth != details.streamed.least_depth() {
            self.modules = Modules::new(&self.state, run.options, run.warnings)?;
            self.decoder = self.modules.decoder(&self.contracts)?;
        }
        Ok(parts)
    }

    /// The rows of `blocks` and its companions, for a whole state.
    pub(crate) fn records(&self, info: &BlockInfo, parts: Parts) -> Rows {
        let records = self.modules.records.as_ref();
        records.map(|records| records.rows(self.decoder.schema(), info, parts)).unwrap_or_default()
    }

    /// Feeds `block` with the checkpoint of the present state.
    pub(crate) fn commit(&self, block: Block, feed: &mut Feed) -> Result<()> {
        Ok(feed.block(&self.decoder, block, self.state.to_checkpoint()?)?)
    }

    /// The same, with the rows of `blocks` and its companions that `info` gives.
    pub(crate) fn commit_with(
        &mut self,
        mut block: Block,
        info: &BlockInfo,
        run: &mut Run,
    ) -> Result<()> {
        let parts = self.cover(info, run)?;
        if let Some(records) = &self.modules.records {
            records.add_to(&mut block, &self.decoder, info, parts);
        }
        self.commit(block, run.feed)
    }

    /// Feeds a block. Writes that `are_proven` against its app hash come with the values that they replace.
    pub(crate) fn apply(
        &mut self,
        info: &BlockInfo,
        writes: &[Write],
        are_proven: bool,
        source: &mut dyn ChangeSource,
        run: &mut Run,
    ) -> Result<()> {
        if !are_proven {
            self.warn_of_missing_stores(writes, run.warnings);
            run.feed.backdate(!self.is_blank() && modules::decodes_all(&self.state, run.options));
        }
        let is_rehashed = self.state.is_rehashed && are_proven;
        let mut block = if is_rehashed { Block::counted() } else { Block::new() };
        let (context, decoder) = (self.state.details.context.clone(), Arc::clone(&self.decoder));
        let is_upgrade = self.learn(info, writes, run)?;
        self.update_params(writes, &context, &decoder, &mut block);
        let is_change = |write: &&Write| !are_proven || write.old != write.value;
        let writes = writes.iter().filter(is_change).filter(|it| self.state.reads(&it.store));
        let writes: Vec<&Write> = writes.collect();
        self.update_contracts(info.height, &writes, source, &mut block, run.feed)?;

        for Write { store, key, value, old } in writes {
            if is_upgrade {
                self.delete_as(&*decoder, store, key, &mut block);
            }
            if let Some(old) = old {
                block.supersedes(store, key, old);
            }
            match value {
                Some(value) => block.set(store, key, value),
                None => block.delete(store, key),
            }
        }
        self.state.source = run.options.aliases.source(source.place());
        self.state.advance(info.height, info.app_hash, is_rehashed);
        self.commit_with(block, info, run)
    }

    fn warn_of_missing_stores(&self, writes: &[Write], warnings: &mut Warnings) {
        let is_busy = writes.iter().any(|write| write.store == BUSY_STORE);
        if writes.is_empty() || self.state.reads(BUSY_STORE) && !is_busy {
            warnings.push(Warning::new(
                "a streamed block lacks writes that blocks normally have. Unless `keys` in the node's app.toml is [\"*\"], the tables of the stores that it leaves out go stale",
            ));
        }
    }

    /// A contract that is new or migrated may have other layouts, so its untouched keys are fed again.
    fn update_contracts(
        &mut self,
        height: u64,
        writes: &[&Write],
        source: &mut dyn ChangeSource,
        block: &mut Block,
        feed: &mut Feed,
    ) -> Result<()> {
        let writes = writes.iter().filter(|write| write.store == contracts::STORE);
        let mut changed = BTreeSet::new();
        for write in writes.clone() {
            changed.extend(self.contracts.observe(&write.key, write.value.as_deref()));
        }
        if changed.is_empty() {
            return Ok(());
        }
        self.decoder = self.modules.decoder(&self.contracts)?;
        let schema = self.decoder.schema();
        let touched: HashSet<&Vec<u8>> = writes.map(|write| &write.key).collect();
        let Some(tables) = &self.modules.contracts else { return Ok(()) };
        for address in changed {
            let Ok(contract) = tables.addresses.encode(address).map(Value::from) else { continue };
            tables.clear(schema, &contract, block);
            let entries = match source.contract_entries(height, address)? {
                Some(entries) => entries,
                None => stored_contracts::entries(schema, &contract, feed)?,
            };
            for (key, value) in entries.iter().filter(|(key, _)| !touched.contains(key)) {
                block.supersedes(contracts::STORE, key, value);
                block.set(contracts::STORE, key, value);
            }
        }
        Ok(())
    }

    /// Brings the rows that follow from the `params` store up to date. `context` and `decoder` are
    /// those from before the block.
    fn update_params(
        &mut self,
        writes: &[Write],
        context: &Context,
        decoder: &Arc<dyn TableDecoder>,
        block: &mut Block,
    ) {
        let is_touched = writes.iter().any(|write| write.store == legacy_params::STORE);
        let may_change = is_touched || !Arc::ptr_eq(decoder, &self.decoder);
        let before = may_change.then(|| self.params.rows(context, decoder.schema()));
        for Write { store, key, value, .. } in writes {
            self.params.observe(store, key, value.as_deref());
        }
        let Some(before) = before else { return };
        let schema = self.decoder.schema();
        let renumbered = |(table, row)| Some((schema.find(decoder.schema()[table].name())?, row));
        let before = before.into_iter().filter_map(renumbered).collect();
        for update in legacy_params::updates(schema, before, self.legacy_rows()) {
            block.update(update);
        }
    }

    /// Takes in the stores, prefixes and module versions that a block shows. Returns whether it is an
    /// upgrade.
    fn learn(&mut self, info: &BlockInfo, writes: &[Write], run: &mut Run) -> Result<bool> {
        let (options, is_first) = (run.options, self.is_blank());
        let (mut next, mut survey) = (self.state.clone(), Survey::default());
        for Write { store, key, value, .. } in writes {
            if let Some(value) = value {
                survey.observe(store, key, value);
            }
            let list = if options::is_selected(store, &options.only) {
                &mut next.details.stores_read
            } else {
                &mut next.stores_left_out
            };
            if let Err(position) = list.binary_search(store) {
                list.insert(position, store.clone());
                next.details.stores_removed.retain(|removed| removed != store);
            }
        }
        let (context, shown) = (&mut next.details.context, survey.context());
        if is_first && next.gaps.is_empty() {
            // A chain's first block is a whole state, and so also shows which keys there are not.
            context.auth_version_by_keys = shown.auth_version_by_keys;
        }
        context.absorb(shown);
        // A chain may migrate to SDK 0.43 and record no versions.
        let drops_supply =
            |it: &Write| it.value.is_none() && it.store == "bank" && it.key == EARLY_SUPPLY;
        context.is_before_043 = context.is_before_043 && !writes.iter().any(drops_supply);
        context.apply(options, run.warnings)?;
        let before = &self.state.details.context;
        let is_upgrade = !is_first
            && (context.module_versions != before.module_versions
                || context.is_before_043 != before.is_before_043);
        let is_unchanged = !is_first && next == self.state;
        next.height = info.height;
        next.chain_id = info.chain_id.clone().or(next.chain_id);
        if is_upgrade {
            modules::check_versions(&self.state, &next, options, true)?;
            let message = format!(
                "block {} is an upgrade, and a stream does not show whether it removed or renamed a store",
                info.height
            );
            run.warnings.push(Warning::new(message).with(Remedy::Verify));
        }
        if !is_unchanged {
            self.modules = Modules::new(&next, options, run.warnings)?;
            self.decoder = self.modules.decoder(&self.contracts)?;
        }
        self.state = next;
        Ok(is_upgrade)
    }

    /// Deletes the rows that `key` stood for under the `earlier` layouts.
    fn delete_as(&self, earlier: &dyn TableDecoder, store: &str, key: &[u8], block: &mut Block) {
        let mut updates = Updates::new();
        if earlier.decode(Entry::delete(store, key), &mut updates) == Ok(Outcome::Decoded) {
            for TableUpdate { table, change } in updates.drain() {
                if let Some(table) = self.decoder.schema().find(earlier.schema()[table].name()) {
                    block.update(TableUpdate { table, change });
                }
            }
        }
    }
}
