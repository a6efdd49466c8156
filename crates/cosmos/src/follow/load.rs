//! Feeds a whole state.

use rowcast_engine::{Gap, Part, Stopped};

use super::headers::HeaderSource;
use super::identity;
use crate::block::BlockInfo;
use crate::blocks::StateCheck;
use crate::chain::Details;
use crate::follower::{Follower, Run};
use crate::input::{Outline, StateSource};
use crate::legacy_params::{self, Rows};
use crate::modules::{self, Modules};
use crate::records::Parts;
use crate::{ChainState, Options, Remedy, Result, Warnings, redecode};

/// Looks a state over, and checks that it may follow `stored`. Returns the chain as it will then be,
/// but for its hash.
pub(crate) fn outline(
    source: &mut dyn StateSource,
    options: &Options,
    stored: Option<&ChainState>,
    warnings: &mut Warnings,
) -> Result<(Outline, ChainState)> {
    let mut outline = source.outline(options, warnings)?;
    outline.survey.chain_id = outline.survey.chain_id.or_else(|| Some(source.genesis()?.chain_id));
    let mut chain = ChainState::new(outline.height, Details::new(options)?);
    chain.chain_id = outline.survey.chain_id.clone();
    chain.source = options.aliases.source(source.place());
    chain.stores_left_out = outline.stores.clone();
    chain.stores_left_out.retain(|store| !outline.selected.contains(store));
    let details = &mut chain.details;
    details.stores_read = outline.selected.clone();
    details.entries_of_all_parts = (options.part != Part::WHOLE).then_some(outline.entries);
    if let Some((export, context)) = source.export() {
        chain.stores_left_out.extend(export.absent_stores.iter().cloned());
        chain.stores_left_out.sort();
        // Its entries are made for these versions, whichever the user has set.
        (details.export, details.context) = (Some(export), context);
    } else {
        details.context = outline.survey.context();
        details.context.apply(options, warnings)?;
    }
    chain.is_rehashed = details.export.is_none();
    details.has_json_table =
        details.export.is_some() || stored.is_some_and(|it| it.details.has_json_table);
    if let Some(stored) = stored {
        let recorded = source.recorded_hash(stored.height)?;
        let prefix = details.context.account_prefix.as_deref();
        stored.check_successor(&outline, prefix, recorded, warnings)?;
        if details.export.is_some() {
            stored.check_export(&outline, &chain.source)?;
        }
        // An export's modules are not all stores.
        if !stored.is_export() {
            details.stores_removed = modules::stores(stored, options)?;
            details.stores_removed.retain(|store| !outline.stores.contains(store));
        }
        details.has_transactions = stored.details.has_transactions;
        details.streamed = stored.details.streamed.clone();
        chain.chain_id = chain.chain_id.or(stored.chain_id.clone());
        chain.gaps = stored.gaps.iter().map(|gap| gap.repaired(outline.height)).collect();
    }
    modules::warn_of_absent_stores(options, &outline.stores, warnings);
    Ok((outline, chain))
}

/// Loads the state at the run's height. `block` is what a stream has said of that height.
pub(super) fn load(
    source: &mut dyn StateSource,
    stored: Option<&ChainState>,
    block: Option<BlockInfo>,
    headers: &mut HeaderSource,
    has_transactions: bool,
    run: &mut Run,
) -> Result<Follower> {
    let (options, shutdown) = (run.options, run.feed.shutdown().clone());
    let (mut outline, mut chain) = outline(source, options, stored, run.warnings)?;
    let chain_id = outline.survey.chain_id.clone();
    if chain.is_export() && has_transactions {
        let error = failure!(
            Settings,
            "{} is a genesis export, which lacks entries that a stream builds on",
            chain.source
        );
        return Err(error.with(Remedy::GiveState));
    }
    chain.details.has_transactions |= has_transactions;
    if let Some(stored) = stored {
        check_gap(stored, &chain, options)?;
        if !stored.is_export() {
            modules::check_versions(stored, &chain, options, options.follow)?;
        }
    }
    let check = StateCheck::new(chain.height, run.feed)?;
    let is_streamed = block.is_some();
    let mut block =
        block.unwrap_or(BlockInfo { time: outline.time, ..BlockInfo::at(chain.height) });
    let parts = Parts::of(&block, !chain.details.context.is_before_043);
    // The state that a chain is launched with is no block's.
    let is_of_block = chain.height > 0 || !chain.is_export();
    if is_of_block {
        chain.details.streamed.add(chain.height, parts.depth);
    }

    run.feed.backdate(stored.is_some_and(|stored| {
        stored.details.settings_hash == chain.details.settings_hash
            && modules::decodes_all(stored, options)
    }));
    let modules = Modules::new(&chain, options, run.warnings)?;
    let exported_params = chain.is_export().then(|| outline.survey.params.clone());
    let mut follower = Follower::new(chain, modules, std::mem::take(&mut outline.survey))?;
    let legacy_rows = match exported_params {
        Some(params) => {
            let schema = follower.decoder.schema();
            legacy_params::ALL.iter().flat_map(|table| params.rows_of(table, schema)).collect()
        }
        None => follower.legacy_rows(),
    };

    let mut restarted = Vec::new();
    if let Some(stored) = stored {
        restarted = false_histories(stored, &follower, &legacy_rows);
        restarted.extend(redecode::misread_histories(stored, follower.decoder.schema(), run.feed)?);
    }

    let share = options.part.of(outline.entries);
    let mut state = run.feed.state(&follower.decoder, Some(share.end - share.start))?;
    state.restart_history(restarted);
    state.wrong_since(stored.and_then(ChainState::incomplete_since));
    if options.part.index() == 0 {
        legacy_rows.into_iter().try_for_each(|(table, row)| state.derive(table, row))?;
    }
    let proof =
        source.read_with_any_proof(&outline, options, run.warnings, &mut |store, key, value| {
            if shutdown.is_stopped() {
                return Err(Stopped.into());
            }
            Ok(state.put(store, key, value)?)
        })?;

    let chain = &mut follower.state;
    chain.app_hash = proof.as_ref().map(|proof| proof.app_hash);
    chain.verified = proof.is_some_and(|proof| proof.verified);
    if let Some(stored) = stored
        && stored.height == chain.height
        && stored.app_hash.is_some()
    {
        if stored.app_hash != chain.app_hash && (stored.has_certain_hash() || !chain.verified) {
            return Err(stored.another_chain(chain_id.as_deref(), chain.app_hash));
        }
        // A stream's hash is the node's too.
        chain.verified |= stored.has_certain_hash();
    }
    check.admit(chain)?;
    headers.complete(&mut block, chain, run.warnings);
    if chain.verified && !is_streamed {
        block.app_hash = chain.app_hash;
    }
    if let Some(app_hash) = chain.app_hash {
        identity::check_hash(&block, app_hash, &chain.source)?;
    }
    let records = if is_of_block { follower.records(&block, parts) } else { Vec::new() };
    records.into_iter().try_for_each(|(table, row)| state.add(table, row))?;
    state.finish(follower.state.to_checkpoint()?, outline.selected)?;
    Ok(follower)
}

fn check_gap(stored: &ChainState, next: &ChainState, options: &Options) -> Result<()> {
    match Gap::before(stored.height + 1, next.height) {
        Some(gap) if !options.resync => {
            let ChainState { source, height, .. } = next;
            let error = failure!(
                Gap,
                "the database is at height {}, and {source} at {height}, which leaves out {gap}",
                stored.height
            );
            Err(error.with(Remedy::Resync))
        }
        _ => Ok(()),
    }
}

/// The tables whose history must begin again with the state of `next`.
fn false_histories(stored: &ChainState, next: &Follower, legacy_rows: &Rows) -> Vec<String> {
    let mut tables = stored.details.signature.changed_tables(&next.state.details.signature);
    if stored.has_made_up_prefix(&next.state.details.context) {
        tables.extend(modules::CONSENSUS_TABLES.map(str::to_owned));
    }
    // Revision 0 left these tables empty. Decoding again, which clears the hash, mends their past.
    if stored.details.revision == 0 && stored.details.settings_hash.is_some() {
        let schema = next.decoder.schema();
        tables.extend(legacy_rows.iter().map(|(table, _)| schema[*table].name().to_owned()));
    }
    tables
}
