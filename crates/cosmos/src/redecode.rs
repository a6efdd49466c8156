//! Decoding again what the tables hold undecoded, without the node.

use std::collections::BTreeSet;
use std::sync::Arc;

use rowcast_engine::{Block, Checkpoint, Condition, Feed, Select, Source, raw_table};
use rowcast_table::{
    Change, Entry, Key, ORIGINAL_COLUMN, Outcome, Row, TableDecoder, TableInfo, TableSchema,
    TableUpdate, Updates, Value,
};

use crate::contracts::{self, Contracts};
use crate::modules::{self, Modules};
use crate::{CHAIN_STREAM, ChainState, Error, ErrorKind, Options};

const PAGE_ROWS: usize = 2000;

/// A [`Source`] that applies new layouts and definitions to the chain that a sink holds: to
/// `raw_entries`, to rows with a `_raw`, and to contracts' state.
pub struct Redecode {
    options: Options,
    report: Redecoded,
}

/// What [`Redecode`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Redecoded {
    /// Entries that left `raw_entries`.
    pub moved: u64,
    /// Entries that are still there.
    pub raw: u64,
    /// Rows that no longer need their `_raw`.
    pub completed: u64,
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

/// Calls `each` with every page of `select`.
fn pages(
    feed: &mut Feed,
    select: &Select,
    mut each: impl FnMut(&mut Feed, Vec<Row>) -> Result<(), Error>,
) -> Result<(), Error> {
    let (key_length, mut page) = (select.table.key_columns().len(), select.clone());
    loop {
        let rows = feed.select(page.limit(PAGE_ROWS))?;
        let Some(last) = rows.last() else { return Ok(()) };
        page = select.clone().and(Condition::After(Key(last[..key_length].to_vec())));
        each(feed, rows)?;
    }
}

fn select(table: &TableInfo, columns: &[&str]) -> Result<Select, Error> {
    let columns = columns.iter().map(|name| table.column(name)).collect::<Result<_, _>>();
    Ok(Select::new(table.clone(), columns.map_err(Error::settings)?))
}

fn address_bytes(address: &Value) -> Vec<u8> {
    let Value::Text(text) = address else { return Vec::new() };
    bech32::decode(text.as_str()).map(|(_, bytes)| bytes).unwrap_or_default()
}

/// The tables of contracts and of their state.
fn wasm_tables(schema: &TableSchema) -> Option<[&TableInfo; 2]> {
    Some([&schema[schema.find("wasm_contracts")?], &schema[schema.find(modules::CONTRACT_STATE)?]])
}

struct Pass<'a> {
    state: ChainState,
    decoder: Arc<dyn TableDecoder>,
    report: &'a mut Redecoded,
}

impl Pass<'_> {
    fn commit(&self, feed: &mut Feed, block: Block) -> Result<(), Error> {
        Ok(feed.block(&self.decoder, block, self.state.to_checkpoint()?)?)
    }

    fn raw_entries(&mut self, feed: &mut Feed, store: &str) -> Result<(), Error> {
        let table = raw_table().map_err(Error::settings)?;
        let is_of_store =
            Condition::Equals(table.column("store").map_err(Error::settings)?, store.into());
        pages(feed, &select(&table, &["value", "_long_key"])?.and(is_of_store), |feed, rows| {
            let (mut block, mut updates, mut moved) = (Block::new(), Updates::new(), [0, 0]);
            for row in &rows {
                let ([_, _, Value::Bytes(value), Value::Bytes(key)]
                | [_, Value::Bytes(key), Value::Bytes(value), _]) = &row[..]
                else {
                    continue;
                };
                let mut own = Updates::new();
                let outcome = self.decoder.decode(Entry::set(store, key, value), &mut own);
                let fits = own.iter().all(|update| {
                    update.change.check(&self.decoder.schema()[update.table]).is_ok()
                });
                match outcome {
                    Ok(Outcome::Decoded) if fits => {
                        own.drain().for_each(|update| updates.push(update));
                        moved[0] += 1;
                    }
                    Ok(Outcome::Skipped) => moved[1] += 1,
                    _ => {}
                }
                // Those that stay raw get their new reason.
                block.set(store, key, value);
            }
            self.check_unique(feed, &updates)?;
            let total = self.state.private.redecoded.entry(store.to_owned()).or_default();
            *total = [total[0] + moved[0], total[1] + moved[1]];
            self.report.moved += moved[0] + moved[1];
            self.report.raw += rows.len() as u64 - moved[0] - moved[1];
            self.commit(feed, block)
        })
    }

    /// An entry that overwrote another's row would be the end of that one.
    fn check_unique(&self, feed: &mut Feed, updates: &[TableUpdate]) -> Result<(), Error> {
        for (id, table) in self.decoder.schema().iter() {
            let rows =
                updates.iter().filter(|update| update.table == id).filter_map(
                    |update| match &update.change {
                        Change::Replace(row) => {
                            Some(Key(row[..table.key_columns().len()].to_vec()))
                        }
                        _ => None,
                    },
                );
            let keys: Vec<Key> = rows.collect();
            let is_repeated = keys.iter().collect::<BTreeSet<_>>().len() < keys.len();
            if is_repeated
                || !keys.is_empty()
                    && !feed.select(select(table, &[])?.among(keys).limit(1))?.is_empty()
            {
                return Err(Error::new(
                    ErrorKind::Conflict,
                    format!(
                        "two entries would be one row of {}; its layout must give each key a row of its own",
                        table.name()
                    ),
                ));
            }
        }
        Ok(())
    }

    fn incomplete_rows(&mut self, feed: &mut Feed) -> Result<(), Error> {
        let decoder = Arc::clone(&self.decoder);
        for (id, table) in
            decoder.schema().iter().filter(|(_, table)| table.name() != modules::CONTRACT_STATE)
        {
            let Ok(original) = table.column(ORIGINAL_COLUMN) else { continue };
            let names: Vec<&str> =
                table.value_columns().iter().map(|column| column.name.as_str()).collect();
            pages(feed, &select(table, &names)?.and(Condition::IsSet(original)), |feed, rows| {
                let mut block = Block::new();
                for row in rows {
                    let Value::Bytes(bytes) = &row[original.index()] else { continue };
                    let Some(fresh) = decoder.redo(id, &row, bytes) else { continue };
                    self.report.completed += u64::from(fresh[original.index()] == Value::Null);
                    block.update(TableUpdate { table: id, change: Change::Replace(fresh) });
                }
                self.commit(feed, block)
            })?;
        }
        Ok(())
    }

    fn contract(
        &mut self,
        feed: &mut Feed,
        modules: &Modules,
        state: &TableInfo,
        address: &Value,
    ) -> Result<(), Error> {
        let (bytes, mut first) = (address_bytes(address), Block::new());
        modules.clear_contract(self.decoder.schema(), &bytes, &mut first);
        let is_own =
            Condition::Equals(state.column("contract").map_err(Error::settings)?, address.clone());
        pages(feed, &select(state, &["value", ORIGINAL_COLUMN])?.and(is_own), |feed, rows| {
            let mut block = std::mem::take(&mut first);
            for row in &rows {
                let (key, value) = match &row[..] {
                    [_, Value::Bytes(key), _, Value::Bytes(value)] => (key, &value[..]),
                    [_, Value::Bytes(key), Value::Json(value), _] => {
                        (key, value.as_str().as_bytes())
                    }
                    _ => continue,
                };
                block.set(
                    contracts::STORE,
                    &[&[contracts::STATE_PREFIX], &bytes[..], key].concat(),
                    value,
                );
            }
            self.report.contract_entries += rows.len() as u64;
            self.commit(feed, block)
        })
    }
}

/// Fills `contracts` in from the tables. Returns those that one of the first `layouts` applies to.
fn survey(
    feed: &mut Feed,
    [list, state]: [&TableInfo; 2],
    contracts: &mut Contracts,
    layouts: usize,
) -> Result<Vec<Value>, Error> {
    let mut chosen = Vec::new();
    pages(feed, &select(list, &["code_id"])?, |feed, rows| {
        for row in &rows {
            contracts.note_code(
                &address_bytes(&row[0]),
                if let Value::Uint(code_id) = row[1] { Some(code_id) } else { None },
            );
        }
        let keys = rows.iter().flat_map(|row| {
            contracts.items.iter().map(|item| Key(vec![row[0].clone(), item.clone().into()]))
        });
        for row in feed.select(select(state, &[])?.among(keys))? {
            if let Value::Bytes(key) = &row[1] {
                contracts.observe(
                    &[&[contracts::STATE_PREFIX], &address_bytes(&row[0])[..], key].concat(),
                    Some(&[]),
                );
            }
        }
        let is_chosen = |address: &Value| {
            contracts.layouts_of(&address_bytes(address)).any(|position| position < layouts)
        };
        chosen.extend(rows.into_iter().filter_map(|row| row.into_iter().next()).filter(is_chosen));
        Ok(())
    })?;
    Ok(chosen)
}

impl Source for Redecode {
    type Error = Error;

    fn stream(&self) -> &str {
        CHAIN_STREAM
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), Error> {
        let Redecode { options, report } = self;
        let mut state = ChainState::from_checkpoint(
            resume.ok_or_else(|| Error::settings("the database holds no chain"))?,
        )?;
        state.private.context.apply(options, &mut report.warnings)?;
        // Rows of earlier layouts may stand beside these, so a follower must start with a whole state.
        state.private.settings_hash = None;
        for layout in options
            .layouts
            .iter()
            .filter(|layout| !state.private.stores_read.iter().any(|store| store == layout.store()))
        {
            report.warnings.push(format!(
                "{} is for store `{}`, which the database does not have",
                layout.name(),
                layout.store()
            ));
        }
        let modules = Modules::new(&state, options, &mut report.warnings)?;
        let mut contracts = Contracts::new(&modules::layouts(options)?)?;
        let schema = modules.decoder(&contracts)?.schema().clone();
        let own_layouts =
            options.layouts.iter().filter(|layout| layout.contract().is_some()).count();
        let chosen = wasm_tables(&schema)
            .map(|tables| survey(feed, tables, &mut contracts, own_layouts))
            .transpose()?;

        let mut pass = Pass { decoder: modules.decoder(&contracts)?, state, report };
        // This makes the new tables and columns, or refuses a change that would lose data.
        pass.commit(feed, Block::new())?;
        pass.incomplete_rows(feed)?;
        if let Some(([_, table], chosen)) = wasm_tables(&schema).zip(chosen) {
            chosen.iter().try_for_each(|address| pass.contract(feed, &modules, table, address))?;
        }
        pass.state
            .private
            .stores_read
            .clone()
            .iter()
            .try_for_each(|store| pass.raw_entries(feed, store))
    }
}
