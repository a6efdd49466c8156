//! Decoding again what the tables hold undecoded, and going on from the tables, without the node.

mod misread;
mod overlap;
mod stored_params;

use std::sync::Arc;

use rowcast_engine::{
    Block, Checkpoint, Condition, Feed, Redecoder, Revision, Select, Source, raw_table,
};
use rowcast_table::{Key, LayoutSignature, TableDecoder, TableSchema, Value};

use crate::context::{Context, EVM_STORE, STAKING_PARAMS};
use crate::follower::{Follower, Run};
use crate::modules::{self, Modules};
use crate::stored_contracts::{self, entry, is_of};
use crate::survey::{CLUES, Clue, Survey};
use crate::{CHAIN_STREAM, ChainState, Error, Options, Remedy, Result, Warning, contracts};

/// A [`Source`] that applies new layouts and definitions to the chain that a sink holds, and to its
/// history: to `raw_entries`, to rows with a `_raw`, and to contracts' state.
pub struct Redecode {
    options: Options,
    report: Redecoded,
}

/// What [`Redecode`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Redecoded {
    /// What became of raw entries and incomplete rows.
    pub entries: rowcast_engine::Redecoded,
    /// Entries of contracts that the given layouts are for.
    pub contract_entries: u64,
    /// What the user should know.
    pub warnings: Vec<rowcast_engine::Diagnostic<Remedy>>,
}

impl Redecode {
    /// Of `options`, those that say how to decode count.
    pub fn new(options: Options) -> Redecode {
        Redecode { options, report: Redecoded::default() }
    }

    /// What was done.
    pub fn into_report(self) -> Redecoded {
        self.report
    }
}

impl Source for Redecode {
    type Error = Error;

    fn stream(&self) -> &str {
        CHAIN_STREAM
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<()> {
        let resume = resume.ok_or_else(|| Error::settings("the database holds no chain"))?;
        let state = ChainState::from_checkpoint(resume)?;
        let Redecode { options, report } = self;
        if options.historical_info && !state.details.scope.historical_info {
            let error = Error::settings("historical info was skipped, so there is none to decode");
            return Err(error.with(Remedy::IndexState));
        }
        options.historical_info = state.details.scope.historical_info;
        let mut known = state.clone();
        known.details.context.absorb(shown_by_raw_entries(feed)?);
        if known.details.context.is_before_043 && !state.details.context.is_before_043 {
            misread::refuse(plain_decoder(&known, options)?.schema(), feed)?;
        }
        let warnings = &mut report.warnings;
        modules::warn_of_absent_stores(options, &modules::stores(&state, options)?, warnings);
        let (_, done) = redecode(state, &mut Run { options, warnings, feed })?;
        *report = Redecoded { warnings: std::mem::take(warnings), ..done };
        Ok(())
    }
}

/// A decoder with all of the chain's tables, which knows nothing of its contracts.
fn plain_decoder(state: &ChainState, options: &Options) -> Result<Arc<dyn TableDecoder>> {
    Modules::new(state, options, &mut Vec::new())?.decoder(&Survey::new(options)?.contracts)
}

/// A follower that goes on from the tables, and the contracts to which one of the user's layouts applies.
pub(crate) fn survey(state: ChainState, run: &mut Run) -> Result<(Follower, Vec<Value>)> {
    let modules = Modules::new(&state, run.options, run.warnings)?;
    let mut survey = Survey::new(run.options)?;
    // The tables are the same whatever is known of the contracts.
    let decoder = modules.decoder(&survey.contracts)?;
    let schema = decoder.schema();
    let own = run.options.layouts.iter().filter(|layout| layout.is_scoped()).count();
    let chosen = stored_contracts::survey(schema, &mut survey.contracts, own, run.feed)?;
    survey.params = stored_params::read(schema, run.feed)?;
    Ok((Follower::new(state, modules, survey)?, chosen))
}

/// What the `evm` store, an early `bank` and a late `staking` show. They were all raw before rowcast knew
/// their keys.
fn shown_by_raw_entries(feed: &mut Feed) -> Result<Context> {
    let (raw, mut survey) = (raw_table()?, Survey::default());
    let was_raw =
        |clue: &&Clue| [EVM_STORE, "bank"].contains(&clue.store) || clue.prefix == STAKING_PARAMS;
    for clue in CLUES.iter().filter(was_raw) {
        let (all, key) =
            (Select::all(raw.clone()), Key(vec![clue.store.into(), clue.prefix.into()]));
        let mut rows = feed.select(all.clone().among([key.clone()]))?;
        rows.extend(feed.select(all.and(Condition::After(key)).limit(clue.enough))?);
        for row in rows {
            if let [Value::Text(store), Value::Bytes(key), Value::Bytes(value), ..] = &row[..]
                && store.as_str() == clue.store
            {
                survey.observe(clue.store, key, value);
            }
        }
    }
    Ok(survey.context())
}

/// The tables of `schema` whose history is false, as `stored` is of a chain from before SDK 0.43 and
/// of a rowcast that did not know its keys.
pub(crate) fn misread_histories(
    stored: &ChainState,
    schema: &TableSchema,
    feed: &mut Feed,
) -> Result<Vec<String>> {
    if stored.details.revision > 0 {
        return Ok(Vec::new());
    }
    let (stored, mut shown) = (&stored.details.context, shown_by_raw_entries(feed)?);
    shown.is_before_043 &= !stored.is_before_043 && !stored.module_versions.contains_key("bank");
    Ok(misread::false_histories(schema, stored, &shown))
}

/// Whether there is a history that decoding again may add to.
pub(crate) fn has_past(feed: &mut Feed) -> Result<bool> {
    for table in [raw_table(), stored_params::entries_table()] {
        let history = table?.history()?;
        if !feed.select(Select::new(history, Vec::new()).limit(1))?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(crate) fn redecode(mut state: ChainState, run: &mut Run) -> Result<(Follower, Redecoded)> {
    let options = run.options;
    state.details.context.absorb(shown_by_raw_entries(run.feed)?);
    state.details.context.apply(options, run.warnings)?;
    // The run may be killed halfway, and rows of earlier layouts may stand beside the new ones.
    state.details.settings_hash = None;
    let given = LayoutSignature::of(&options.layouts, &options.decoders);
    let signature = given.with_fallback(&state.details.signature);
    if let Some(conflict) = state.signature_in_use().conflict_with(&signature) {
        let error = failure!(Conflict, "{conflict}. Its rows no longer have their bytes");
        return Err(error.with(Remedy::IndexState));
    }
    let decoder = plain_decoder(&state, options)?;
    Redecoder::check_changed_guesses(run.feed, &decoder, &state.signature_in_use(), &signature)?;
    state.details.signature = signature;
    let overlap = overlap::find(&state, options, decoder.schema(), run.feed)?;
    run.feed.backdate(overlap.is_none());
    if let Some(key) = overlap {
        let message = format!(
            "a layout takes {key}, and gets only its raw entries, not those that a built-in layout has read"
        );
        run.warnings.push(Warning::new(message).with(Remedy::IndexState));
    }

    // The survey reads the tables of parameters, which must first get the columns that they lack.
    Redecoder::begin(run.feed, decoder, state.to_checkpoint()?)?;
    let (follower, chosen) = survey(state, run)?;
    let (schema, feed) = (follower.decoder.schema(), &mut *run.feed);
    let checkpoint = follower.state.to_checkpoint()?;
    let mut redecoder = Redecoder::begin(feed, follower.decoder.clone(), checkpoint)?;
    stored_params::fill(&follower, &redecoder, feed)?;
    for (id, _) in schema.iter().filter(|(_, table)| table.name() != modules::CONTRACT_STATE) {
        redecoder.incomplete_rows(feed, id)?;
    }
    let mut report = Redecoded::default();
    for contract in &chosen {
        report.contract_entries += redecode_contract(contract, schema, &redecoder, feed)?;
    }
    for store in &follower.state.details.stores_read {
        redecoder.raw_entries(feed, store)?;
    }
    report.entries = redecoder.done();
    Ok((follower, report))
}

/// Decodes a contract's past and present entries again. Returns the number of the present ones.
fn redecode_contract(
    contract: &Value,
    schema: &TableSchema,
    redecoder: &Redecoder,
    feed: &mut Feed,
) -> Result<u64> {
    let Some([_, table]) = stored_contracts::tables(schema) else { return Ok(0) };
    let revise = |version: &rowcast_engine::Version| {
        let (key, value) = entry(&version.row)?;
        let mut rows = redecoder.rows_of(contracts::STORE, &key, &value)?;
        rows.retain(|(id, _)| schema[*id].name() != modules::CONTRACT_STATE);
        Some(Revision::of(version, rows))
    };
    redecoder.past(feed, table, |table| is_of(contract, table), revise)?;
    let mut count = 0;
    feed.pages(&Select::all(table.clone()).and(is_of(contract, table)?), |feed, rows| {
        let mut block = Block::new();
        for (key, value) in rows.iter().filter_map(|row| entry(row)) {
            block.set(contracts::STORE, &key, &value);
        }
        count += rows.len() as u64;
        redecoder.commit(feed, block)
    })?;
    Ok(count)
}
