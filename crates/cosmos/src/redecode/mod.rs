//! Decoding again what the tables hold undecoded, and going on from the tables, without the node.

mod stored_params;

use rowcast_engine::{
    Block, Checkpoint, Condition, Feed, Redecoder, Revision, Select, Source, raw_table,
};
use rowcast_table::{Key, LayoutSignature, SchemaError, TableInfo, TableSchema, Value};

use crate::context::{CLUES, Context, EVM_STORE, Survey};
use crate::contracts::{self, Contracts};
use crate::follow::Follower;
use crate::modules::{self, Modules};
use crate::{CHAIN_STREAM, ChainState, Error, ErrorKind, Options};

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
    /// To raw entries and incomplete rows.
    pub entries: rowcast_engine::Redecoded,
    /// Entries of contracts that the given layouts are for.
    pub contract_entries: u64,
    /// What the user should know.
    pub warnings: Vec<String>,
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

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), Error> {
        let state = ChainState::from_checkpoint(
            resume.ok_or_else(|| Error::settings("the database holds no chain"))?,
        )?;
        let (options, mut warnings) = (&mut self.options, Vec::new());
        if options.historical_info && !state.private.scope.historical_info {
            return Err(Error::settings(
                "historical info was skipped, so only `rowcast index` can add it",
            ));
        }
        options.historical_info = state.private.scope.historical_info;
        let stores = modules::stores(&state, options)?;
        for layout in options
            .layouts
            .iter()
            .filter(|layout| !stores.iter().any(|store| store == layout.store()))
        {
            warnings.push(format!(
                "{} is for store `{}`, which the chain does not have",
                layout.name(),
                layout.store()
            ));
        }
        let done = run(state, options, &mut warnings, feed);
        self.report.warnings.clone_from(&warnings);
        self.report = Redecoded { warnings, ..done?.1 };
        Ok(())
    }
}

fn address_bytes(address: &Value) -> Vec<u8> {
    let Value::Text(text) = address else { return Vec::new() };
    bech32::decode(text.as_str()).map(|(_, bytes)| bytes).unwrap_or_default()
}

/// The tables of contracts and of their state.
fn wasm_tables(schema: &TableSchema) -> Option<[&TableInfo; 2]> {
    Some([&schema[schema.find("wasm_contracts")?], &schema[schema.find(modules::CONTRACT_STATE)?]])
}

fn is_of(contract: &Value, table: &TableInfo) -> Result<Condition, SchemaError> {
    Ok(Condition::Equals(table.column("contract")?, contract.clone()))
}

/// The store's key and value that a row of contract state was made from.
fn entry(row: &[Value]) -> Option<(Vec<u8>, Vec<u8>)> {
    let (contract, key, value) = match row {
        [contract, Value::Bytes(key), .., Value::Bytes(value)] => (contract, key, &value[..]),
        [contract, Value::Bytes(key), _, _, Value::Json(value), ..] => {
            (contract, key, value.as_str().as_bytes())
        }
        _ => return None,
    };
    Some(([&[contracts::STATE_PREFIX], &address_bytes(contract)[..], key].concat(), value.to_vec()))
}

/// A contract's entries, as the tables hold them.
pub(crate) fn contract_entries(
    feed: &mut Feed,
    follower: &Follower,
    address: &[u8],
) -> Result<contracts::Entries, Error> {
    let mut entries = Vec::new();
    if let Some(([_, table], contract)) =
        wasm_tables(follower.decoder.schema()).zip(follower.modules.contract_address(address))
    {
        feed.pages(
            &Select::all(table.clone()).and(is_of(&contract, table).map_err(Error::settings)?),
            |_, rows| {
                entries.extend(rows.iter().filter_map(|row| entry(row)));
                Ok::<_, Error>(())
            },
        )?;
    }
    Ok(entries)
}

/// Learns from the tables which layouts apply to which contracts. Also gives those that one of the
/// user's applies to.
fn survey(
    state: ChainState,
    options: &Options,
    warnings: &mut Vec<String>,
    feed: &mut Feed,
) -> Result<(Follower, Vec<Value>), Error> {
    let modules = Modules::new(&state, options, warnings)?;
    let (mut contracts, mut chosen) = (Contracts::new(&modules::layouts(options)?)?, Vec::new());
    let own_layouts = options.layouts.iter().filter(|layout| layout.contract().is_some()).count();
    if let Some([list, entries]) = wasm_tables(modules.decoder(&contracts)?.schema()) {
        feed.pages(
            &Select::new(list.clone(), vec![list.column("code_id").map_err(Error::settings)?]),
            |feed, rows| {
                for row in &rows {
                    contracts.note_code(
                        &address_bytes(&row[0]),
                        if let Value::Uint(code_id) = row[1] { Some(code_id) } else { None },
                    );
                }
                let keys = rows.iter().flat_map(|row| {
                    contracts
                        .items
                        .iter()
                        .map(|item| Key(vec![row[0].clone(), item.clone().into()]))
                });
                for (key, _) in feed
                    .select(Select::all(entries.clone()).among(keys))?
                    .iter()
                    .filter_map(|row| entry(row))
                {
                    contracts.observe(&key, Some(&[]));
                }
                let is_chosen = |address: &Value| {
                    contracts
                        .layouts_of(&address_bytes(address))
                        .any(|position| position < own_layouts)
                };
                chosen.extend(
                    rows.into_iter().filter_map(|row| row.into_iter().next()).filter(is_chosen),
                );
                Ok::<_, Error>(())
            },
        )?;
    }
    let params = stored_params::read(modules.decoder(&contracts)?.schema(), feed)?;
    Ok((Follower::new(state, modules, contracts, params)?, chosen))
}

/// What the `evm` store shows. It was all raw before rowcast looked for its contracts.
fn shown_by_raw_entries(feed: &mut Feed) -> Result<Context, Error> {
    let (raw, mut survey) = (raw_table().map_err(Error::settings)?, Survey::default());
    for clue in CLUES.iter().filter(|clue| clue.store == EVM_STORE) {
        let after = Condition::After(Key(vec![clue.store.into(), clue.prefix.into()]));
        for row in feed.select(Select::all(raw.clone()).and(after).limit(clue.enough))? {
            if let [Value::Text(store), Value::Bytes(key), Value::Bytes(value), ..] = &row[..]
                && store.as_str() == clue.store
            {
                survey.observe(clue.store, key, value);
            }
        }
    }
    Ok(survey.context())
}

/// Whether there is a history that decoding again may add to.
pub(crate) fn has_past(feed: &mut Feed) -> Result<bool, Error> {
    for table in [raw_table(), stored_params::entries_table()] {
        let history = table.and_then(|table| table.history()).map_err(Error::settings)?;
        if !feed.select(Select::new(history, Vec::new()).limit(1))?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// One that goes on from `state` with the layouts that made it.
pub(crate) fn follower(
    state: ChainState,
    options: &Options,
    warnings: &mut Vec<String>,
    feed: &mut Feed,
) -> Result<Follower, Error> {
    Ok(survey(state, options, warnings, feed)?.0)
}

pub(crate) fn run(
    mut state: ChainState,
    options: &Options,
    warnings: &mut Vec<String>,
    feed: &mut Feed,
) -> Result<(Follower, Redecoded), Error> {
    state.private.context.absorb(shown_by_raw_entries(feed)?, false);
    state.private.context.apply(options, warnings)?;
    // It may be killed halfway, and rows of earlier layouts may stand beside these.
    state.private.settings_hash = None;
    let meanings =
        LayoutSignature::of(&options.layouts, &options.decoders).over(&state.private.meanings);
    if let Some(objection) = state.meanings_in_use().objection(&meanings) {
        let message = format!(
            "{objection}. Its rows no longer have their bytes, so give the new layout to `rowcast index`, with the node's home or a snapshot"
        );
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    state.private.meanings = meanings;
    let overlap = state.new_overlap(options)?;
    feed.backdate(overlap.is_none());
    warnings.extend(overlap.map(|key| format!("a layout takes {key}, and gets only its raw entries; for those that a built-in layout has read, index the whole state")));
    let (follower, chosen) = survey(state, options, warnings, feed)?;
    let (schema, mut report) = (follower.decoder.schema(), Redecoded::default());
    let mut redecoder =
        Redecoder::begin(feed, follower.decoder.clone(), follower.state.to_checkpoint()?)?;
    stored_params::fill(&follower, &redecoder, feed)?;
    for (id, _) in schema.iter().filter(|(_, table)| table.name() != modules::CONTRACT_STATE) {
        redecoder.incomplete_rows(feed, id)?;
    }
    for (contract, [_, table]) in
        chosen.iter().filter_map(|contract| Some((contract, wasm_tables(schema)?)))
    {
        redecoder.past(
            feed,
            table,
            |table| is_of(contract, table),
            |version| {
                let (key, value) = entry(&version.row)?;
                let mut rows = redecoder.rows_of(contracts::STORE, &key, &value)?;
                rows.retain(|(id, _)| schema[*id].name() != modules::CONTRACT_STATE);
                Some(Revision::of(version, rows))
            },
        )?;
        feed.pages(
            &Select::all(table.clone()).and(is_of(contract, table).map_err(Error::settings)?),
            |feed, rows| {
                let mut block = Block::new();
                rows.iter()
                    .filter_map(|row| entry(row))
                    .for_each(|(key, value)| block.set(contracts::STORE, &key, &value));
                report.contract_entries += rows.len() as u64;
                redecoder.commit(feed, block)
            },
        )?;
    }
    follower
        .state
        .private
        .stores_read
        .iter()
        .try_for_each(|store| redecoder.raw_entries(feed, store))?;
    report.entries = redecoder.done();
    Ok((follower, report))
}
