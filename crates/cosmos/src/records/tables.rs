//! The tables of blocks and of what they hold.

use rowcast_table::ColumnType::{Bytes, Int64, Json, Text, Time};
use rowcast_table::{
    Column, ColumnType, Key, ORIGINAL_COLUMN, Retention, Row, SchemaError, TableInfo, TableSchema,
    Value,
};

use crate::coverage::Depth;

pub(super) const BLOCKS: &str = "blocks";
pub(super) const TRANSACTIONS: &str = "transactions";
pub(super) const MESSAGES: &str = "messages";
pub(super) const EVENTS: &str = "events";
pub(super) const BALANCE_CHANGES: &str = "balance_changes";

/// The tables that a chain's blocks fill.
pub const BLOCK_TABLES: &[&str] = &[BLOCKS, TRANSACTIONS, MESSAGES, EVENTS, BALANCE_CHANGES];

const INDEXES: &[(&str, &str)] =
    &[(TRANSACTIONS, "hash"), (MESSAGES, "type"), (BALANCE_CHANGES, "address")];

const NO_RESULTS: &str = "the node has not kept the results of the blocks, which hold their events";
const NO_LEDGER: &str =
    "there is no ledger, as the blocks lack the events for it, which the SDK has from 0.43 on";

/// Each with the name of its table.
pub(super) type Rows = Vec<(&'static str, Row)>;

/// What the tables' definitions depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    /// The least that is known of any block. A table that needs more is unread while it is empty.
    pub(crate) depth: Depth,
    /// Building the indexes after a first load is several times faster than keeping them up during it.
    pub(crate) has_indexes: bool,
}

pub(super) fn count(number: usize) -> Value {
    Value::Int(number as i64)
}

pub(super) fn text(bytes: &[u8]) -> Value {
    rowcast_table::Text::from_bytes(bytes).into()
}

pub(crate) fn block_key(height: u64) -> Key {
    Key(vec![height.cast_signed().into()])
}

fn columns(columns: &[(&str, ColumnType)]) -> Vec<Column> {
    columns.iter().map(|(name, ty)| Column::new(*name, *ty)).collect()
}

/// A table whose key is all numbers.
fn table(name: &str, key: &[&str], values: Vec<Column>) -> Result<TableInfo, SchemaError> {
    let key = key.iter().map(|name| Column::new(*name, Int64));
    Ok(TableInfo::new(name, key, values)?.with_retention(Retention::Everything))
}

pub(crate) fn blocks_table() -> Result<TableInfo, SchemaError> {
    let values = columns(&[
        ("time", Time),
        ("app_hash", Text),
        ("hash", Text),
        ("proposer_address", Text),
        ("tx_count", Int64),
        ("sets", Int64),
        ("deletes", Int64),
        ("stores", Json),
        ("balance_change_count", Int64),
    ]);
    table(BLOCKS, &["height"], values)
}

pub(super) fn schema(shape: Shape) -> Result<TableSchema, SchemaError> {
    let mut schema = TableSchema::new();
    schema.add(blocks_table()?)?;
    let outcome = [("hash", Text), ("code", Int64), ("codespace", Text), ("log", Text)];
    let output = [("data", Bytes), ("gas_wanted", Int64), ("gas_used", Int64)];
    let content = [("memo", Text), ("fee", Json), ("auth_info", Json), (ORIGINAL_COLUMN, Bytes)];
    let values = columns(&[&outcome[..], &output, &content].concat());
    schema.add(table(TRANSACTIONS, &["height", "tx_index"], values)?)?;
    let values = columns(&[("type", Text), ("message", Json), (ORIGINAL_COLUMN, Bytes)]);
    schema.add(table(MESSAGES, &["height", "tx_index", "message_index"], values)?)?;
    let values = columns(&[("tx_index", Int64), ("type", Text), ("attributes", Json)]);
    schema.add(table(EVENTS, &["height", "event_index"], values)?)?;

    let mut values =
        columns(&[("tx_index", Int64), ("event_index", Int64), ("address", Text), ("denom", Text)]);
    values.push(Column::whole("amount"));
    schema.add(table(BALANCE_CHANGES, &["height", "change_index"], values)?)?;

    if shape.has_indexes {
        INDEXES.iter().try_for_each(|(table, column)| schema.add_index(table, &[column]))?;
    }
    for (table, origin) in schema.origins_mut() {
        let reason = match (table.name(), shape.depth) {
            (EVENTS | BALANCE_CHANGES, Depth::Transactions) => NO_RESULTS,
            (BALANCE_CHANGES, Depth::Results) => NO_LEDGER,
            _ => continue,
        };
        origin.if_empty = Some(reason.to_owned());
    }
    Ok(schema)
}
