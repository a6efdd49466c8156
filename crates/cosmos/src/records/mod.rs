//! What happened, as opposed to what is: `blocks`, their transactions and events, and the ledger.
//!
//! Every row belongs to one block, and follows from that block alone. So blocks can be read in any
//! order, by any source, and again.

mod ledger;
mod parts;
mod steps;
mod tables;
mod transaction;

use std::sync::Arc;

use bytes::Bytes;
use rowcast_engine::Block;
use rowcast_table::{
    Change, DecodeError, Entry, JsonWriter, Key, Outcome, Row, SchemaError, TableDecoder, TableId,
    TableInfo, TableSchema, TableUpdate, Types, Updates, Value,
};

pub(crate) use parts::Parts;
pub use tables::{BLOCK_TABLES, BLOCK_VIEWS};
pub(crate) use tables::{Shape, block_key, blocks_table};

use crate::address::Bech32;
use crate::block::{BlockInfo, WriteCounts};
use steps::Part;
use tables::{BLOCKS, Rows, TRANSACTIONS, count};

/// It knows no key: its rows come from whole blocks.
#[derive(Clone)]
pub(crate) struct Records {
    schema: TableSchema,
    consensus: Bech32,
    /// Only for a chain that has had a source with transactions.
    types: Option<Types>,
}

impl Records {
    /// Only the table `blocks`.
    pub(crate) fn of_headers(consensus: Bech32) -> Result<Records, SchemaError> {
        let mut schema = TableSchema::new();
        schema.add(blocks_table()?)?;
        Ok(Records { schema, consensus, types: None })
    }

    pub(crate) fn new(
        types: Types,
        consensus: Bech32,
        shape: Shape,
    ) -> Result<Records, SchemaError> {
        Ok(Records { schema: tables::schema(shape)?, consensus, types: Some(types) })
    }

    /// Adds the rows of a block to `block`, for a `decoder` that has these tables. All but its row of
    /// `blocks` are left to the decoding threads.
    pub(crate) fn add_to(
        &self,
        block: &mut Block,
        decoder: &Arc<dyn TableDecoder>,
        info: &BlockInfo,
        parts: Parts,
    ) {
        let own = vec![(BLOCKS, self.block_row(info, &parts))];
        updates(decoder.schema(), own).into_iter().for_each(|update| block.update(update));
        let Some(types) = &self.types else { return };
        for part in parts.into_parts() {
            let (types, decoder) = (types.clone(), Arc::clone(decoder));
            block.derive(move || updates(decoder.schema(), rows_of(&part, &types)));
        }
    }

    /// All rows of a block, for a `schema` that has these tables.
    pub(crate) fn rows(
        &self,
        schema: &TableSchema,
        info: &BlockInfo,
        parts: Parts,
    ) -> Vec<(TableId, Row)> {
        let mut rows = vec![(BLOCKS, self.block_row(info, &parts))];
        if let Some(types) = &self.types {
            rows.extend(parts.into_parts().iter().flat_map(|part| rows_of(part, types)));
        }
        with_ids(schema, rows).collect()
    }

    fn block_row(&self, block: &BlockInfo, parts: &Parts) -> Row {
        let proposer = block.proposer.as_ref().and_then(|bytes| self.consensus.encode(bytes).ok());
        let mut row = vec![
            Value::Int(block.height.cast_signed()),
            block.time.into(),
            block.app_hash.map(|hash| hash.to_string()).as_deref().into(),
            block.hash.as_ref().map(hex::encode).as_deref().into(),
            proposer.into(),
            block.transactions.as_ref().map(|all| count(all.len())).into(),
        ];
        row.extend(block.write_counts.as_ref().map(tally).unwrap_or_default());
        row.push(parts.balance_changes().map(count).into());
        row
    }
}

fn rows_of(part: &Part, types: &Types) -> Rows {
    let mut rows = Rows::new();
    transaction::add_rows(part, types, &mut rows);
    ledger::add_rows(part, &mut rows);
    rows
}

/// A chain has a hundred tables and a block has rows of a few, so each is looked up once.
fn with_ids(schema: &TableSchema, rows: Rows) -> impl Iterator<Item = (TableId, Row)> {
    let mut found: Vec<(&str, TableId)> = Vec::new();
    rows.into_iter().filter_map(move |(name, row)| {
        if let Some((_, id)) = found.iter().find(|(known, _)| *known == name) {
            return Some((*id, row));
        }
        let id = schema.find(name)?;
        found.push((name, id));
        Some((id, row))
    })
}

fn updates(schema: &TableSchema, rows: Rows) -> Vec<TableUpdate> {
    let update = |(id, row): (TableId, Row)| {
        let table = &schema[id];
        // Sources know different things of a block, and one may have results that another lacks.
        let is_partial = match table.name() {
            BLOCKS => true,
            TRANSACTIONS => transaction::lacks_result(&row),
            _ => false,
        };
        let change = if is_partial { patch(table, row) } else { Change::Replace(row) };
        TableUpdate { table: id, change }
    };
    with_ids(schema, rows).map(update).collect()
}

/// Sets the columns that `row` has values for, and leaves the others.
fn patch(table: &TableInfo, mut row: Row) -> Change {
    let values = table.value_columns().iter().zip(row.split_off(table.key_columns().len()));
    let known = values.filter(|(_, value)| *value != Value::Null);
    let set = known.filter_map(|(column, value)| Some((table.column(&column.name).ok()?, value)));
    Change::Patch { key: Key(row), set: set.collect(), cleared: Vec::new() }
}

/// `sets`, `deletes`, and both by store.
fn tally(stores: &WriteCounts) -> [Value; 3] {
    let mut json = JsonWriter::new();
    json.object(|json| {
        for (store, [sets, deletes]) in stores {
            json.key(store).object(|json| {
                json.key("deletes").integer(*deletes as i128);
                json.key("sets").integer(*sets as i128);
            });
        }
    });
    let total = |kind: usize| count(stores.values().map(|counts| counts[kind]).sum());
    [total(0), total(1), json.finish().into()]
}

impl TableDecoder for Records {
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn decode(&self, _: Entry<'_>, _: &mut Updates) -> Result<Outcome, DecodeError> {
        Ok(Outcome::Unknown)
    }

    fn redo(&self, table: TableId, row: &[Value], original: &[u8]) -> Option<Row> {
        let (types, original) = (self.types.as_ref()?, Bytes::copy_from_slice(original));
        let fresh = match self.schema[table].name() {
            TRANSACTIONS => transaction::content(types, &original).0.to_vec(),
            _ => transaction::message(types, &original).to_vec(),
        };
        Some([row.get(..row.len().checked_sub(fresh.len())?)?, &fresh].concat())
    }
}
