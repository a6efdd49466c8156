//! The one sequential step: each block brings the context up to date, and is then fed.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use rowcast_engine::{Block, Feed};
use rowcast_table::{Change, Entry, Outcome, Row, TableDecoder, TableId, TableUpdate, Updates};

use crate::context::{Context, Survey};
use crate::contracts::{self, Contracts};
use crate::legacy_params::{self, LegacyParams};
use crate::modules::{self, Modules};
use crate::stream::{BlockInfo, Write};
use crate::{ChainState, Error, Options, state};

/// A contract's entries as they are before or after a block, given its address.
pub(crate) type ContractEntries<'a> =
    dyn FnMut(&mut Feed, &Follower, &[u8]) -> Result<contracts::Entries, Error> + 'a;

/// A chain at a height, with what decodes its next block. After a failure it is of no further use.
pub(crate) struct Follower {
    pub(crate) state: ChainState,
    pub(crate) decoder: Arc<dyn TableDecoder>,
    pub(crate) modules: Modules,
    pub(crate) params: LegacyParams,
    contracts: Contracts,
}

/// The writes of a block, and where they are from.
pub(crate) struct Changes<'a> {
    pub(crate) writes: &'a [Write],
    /// Whether they were proven against the block's app hash, and come with the values that they replace.
    pub(crate) are_proven: bool,
    pub(crate) contract_entries: &'a mut ContractEntries<'a>,
}

impl Follower {
    pub(crate) fn new(
        state: ChainState,
        modules: Modules,
        contracts: Contracts,
        params: LegacyParams,
    ) -> Result<Follower, Error> {
        Ok(Follower { decoder: modules.decoder(&contracts)?, state, modules, params, contracts })
    }

    /// For a chain of which nothing is known yet. The first block makes its decoder.
    pub(crate) fn blank(state: ChainState, options: &Options) -> Result<Follower, Error> {
        let contracts = Contracts::new(&modules::layouts(options)?)?;
        Follower::new(state, Modules::default(), contracts, LegacyParams::default())
    }

    /// The rows that follow from the `params` store.
    pub(crate) fn legacy_rows(&self) -> Vec<(TableId, Row)> {
        self.params.rows(&self.state.private.context, self.decoder.schema())
    }

    /// The rows of `blocks` and its companions.
    pub(crate) fn records(
        &self,
        info: &BlockInfo,
        writes: Option<&[Write]>,
    ) -> Vec<(TableId, Row)> {
        let rows = self.modules.records.iter().flat_map(|records| records.rows(info, writes));
        rows.filter_map(|(table, row)| Some((self.decoder.schema().find(table)?, row))).collect()
    }

    /// `counted` are the writes that `blocks` reports.
    pub(crate) fn apply(
        &mut self,
        info: &BlockInfo,
        counted: &[Write],
        changes: Changes<'_>,
        options: &Options,
        warnings: &mut Vec<String>,
        feed: &mut Feed,
    ) -> Result<(), Error> {
        let is_rehashed = self.state.is_rehashed && changes.are_proven;
        let mut block = if is_rehashed { Block::counted() } else { Block::new() };
        let (context, decoder) = (self.state.private.context.clone(), Arc::clone(&self.decoder));
        let earlier_decoder = self.learn(info, changes.writes, options, warnings)?;
        self.update_params(changes.writes, &context, &decoder, &mut block);
        let is_news = |write: &&Write| !changes.are_proven || write.old != write.value;
        let is_read = |write: &&Write| self.state.private.stores_read.contains(&write.store);
        let writes: Vec<&Write> = changes.writes.iter().filter(is_news).filter(is_read).collect();

        // A contract that is new or migrated may have other layouts, for the keys that it did not touch too.
        let of_contracts = || writes.iter().filter(|write| write.store == contracts::STORE);
        let changed: BTreeSet<&[u8]> = of_contracts()
            .filter_map(|write| self.contracts.observe(&write.key, write.value.as_deref()))
            .collect();
        if !changed.is_empty() {
            self.decoder = self.modules.decoder(&self.contracts)?;
            let touched: HashSet<&[u8]> = changes
                .writes
                .iter()
                .filter(is_news)
                .filter(|write| write.store == contracts::STORE)
                .map(|write| &write.key[..])
                .collect();
            for address in changed {
                self.modules.clear_contract(self.decoder.schema(), address, &mut block);
                for (key, value) in (changes.contract_entries)(feed, self, address)? {
                    if !touched.contains(&key[..]) {
                        block.supersedes(contracts::STORE, &key, &value);
                        block.set(contracts::STORE, &key, &value);
                    }
                }
            }
        }

        for Write { store, key, value, old } in writes {
            earlier_decoder
                .iter()
                .for_each(|earlier| self.delete_as(&**earlier, store, key, &mut block));
            old.iter().for_each(|old| block.supersedes(store, key, old));
            match value {
                Some(value) => block.set(store, key, value),
                None => block.delete(store, key),
            }
        }
        for (table, row) in self.records(info, Some(counted)) {
            block.update(TableUpdate { table, change: Change::Replace(row) });
        }
        let state = &mut self.state;
        (state.height, state.app_hash, state.is_rehashed, state.verified) =
            (info.height, info.app_hash, is_rehashed, is_rehashed);
        Ok(feed.block(&self.decoder, block, state.to_checkpoint()?)?)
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

    /// Takes in the stores, prefixes and module versions that a block shows. If it is an upgrade,
    /// returns the decoder from before it.
    fn learn(
        &mut self,
        info: &BlockInfo,
        writes: &[Write],
        options: &Options,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Arc<dyn TableDecoder>>, Error> {
        let (mut next, mut survey) = (self.state.clone(), Survey::default());
        let is_first = self.modules.records.is_none();
        for Write { store, key, value, .. } in writes {
            value.iter().for_each(|value| survey.observe(store, key, value));
            let list = if state::is_named(store, &options.only) {
                &mut next.private.stores_read
            } else {
                &mut next.stores_left_out
            };
            if let Err(position) = list.binary_search(store) {
                list.insert(position, store.clone());
                next.private.stores_removed.retain(|removed| removed != store);
            }
        }
        next.private.context.absorb(survey.context(), is_first && next.gaps.is_empty());
        next.private.context.apply(options, warnings)?;
        let is_unchanged = !is_first && next == self.state;
        (next.height, next.chain_id) = (info.height, info.chain_id.clone().or(next.chain_id));
        if is_unchanged {
            self.state.chain_id = next.chain_id;
            return Ok(None);
        }

        let is_upgrade = !is_first
            && next.private.context.module_versions != self.state.private.context.module_versions;
        if is_upgrade {
            modules::check_versions(&self.state, &next, options, true)?;
            warnings.push(format!(
                "block {} is an upgrade. A stream does not show whether it removed or renamed a store; `rowcast verify` does",
                info.height
            ));
        }
        self.modules = Modules::new(&next, options, warnings)?;
        self.state = next;
        let earlier = std::mem::replace(&mut self.decoder, self.modules.decoder(&self.contracts)?);
        Ok(is_upgrade.then_some(earlier))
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
