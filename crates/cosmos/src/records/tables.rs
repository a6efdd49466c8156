//! The tables of blocks and of what they hold.

use rowcast_table::ColumnType::{Bytes, Int64, Json, Text, Time, Uint64};
use rowcast_table::{
    Column, ColumnType, Key, ORIGINAL_COLUMN, Retention, Row, SchemaError, TableInfo, TableSchema,
    Value, View,
};

use crate::coverage::Depth;

pub(super) const BLOCKS: &str = "blocks";
pub(super) const TRANSACTIONS: &str = "transactions";
pub(super) const MESSAGES: &str = "messages";
pub(super) const EVENTS: &str = "events";
pub(super) const BALANCE_CHANGES: &str = "balance_changes";
pub(super) const TRANSFERS: &str = "transfers";
pub(super) const TRANSACTION_ADDRESSES: &str = "transaction_addresses";
pub(super) const PACKET_EVENTS: &str = "ibc_packet_events";
const PACKETS: &str = "ibc_packets";

/// The tables that a chain's blocks fill.
pub const BLOCK_TABLES: &[&str] = &[
    BLOCKS,
    TRANSACTIONS,
    MESSAGES,
    EVENTS,
    BALANCE_CHANGES,
    TRANSFERS,
    TRANSACTION_ADDRESSES,
    PACKET_EVENTS,
];

/// The views over them.
pub const BLOCK_VIEWS: &[&str] = &[PACKETS];

const INDEXES: &[(&str, &[&str])] = &[
    (TRANSACTIONS, &["hash"]),
    (MESSAGES, &["type"]),
    (BALANCE_CHANGES, &["address"]),
    (TRANSFERS, &["sender"]),
    (TRANSFERS, &["recipient"]),
    (PACKET_EVENTS, &["sequence", "source_channel"]),
];

const NO_BLOCKS: &str = "no block has given a ledger yet";
const NO_RESULTS: &str =
    "the node has not kept the results of some or all blocks, which hold their events";
const NO_LEDGER: &str = "there is no ledger, as the events of some or all blocks do not clearly state \
    every change of a balance. Those of an SDK before 0.43 never do";

/// A packet is described by its `opening`: its send, or failing that its first event. Its `outcome` is the
/// first acknowledgement or timeout from there on. Any other is a relay that did nothing.
const PACKETS_QUERY: &str = include_str!("ibc_packets.sql");

/// A client of SQLite that lacks the collation `decimal` cannot even list a view with a column that has
/// it. So this is an integer where it fits and text from there, as a uint64 is.
const SQLITE_AMOUNT: &str = "CASE WHEN length(opening.amount || '') < 19
            OR length(opening.amount || '') = 19 AND opening.amount || '' <= '9223372036854775807'
        THEN CAST(opening.amount AS bigint) ELSE opening.amount END";

/// Each with the name of its table.
pub(super) type Rows = Vec<(&'static str, Row)>;

/// What the tables' definitions depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    /// The least that is known of any block. A table that needs more is unread while it is empty.
    pub(crate) depth: Depth,
    /// A first load leaves the indexes out, so that they are built by one sort and not row by row.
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
    add_ledger(&mut schema)?;

    if shape.has_indexes {
        INDEXES.iter().try_for_each(|(table, columns)| schema.add_index(table, columns))?;
    }
    for (table, origin) in schema.origins_mut() {
        let reason = match (table.name(), shape.depth) {
            (EVENTS | BALANCE_CHANGES | TRANSFERS | PACKET_EVENTS, Depth::Transactions) => {
                NO_RESULTS
            }
            (
                BALANCE_CHANGES | TRANSFERS | TRANSACTION_ADDRESSES | PACKET_EVENTS,
                Depth::Header,
            ) => NO_BLOCKS,
            (BALANCE_CHANGES, Depth::Results) => NO_LEDGER,
            _ => continue,
        };
        origin.if_empty = Some(reason.to_owned());
    }
    Ok(schema)
}

fn add_ledger(schema: &mut TableSchema) -> Result<(), SchemaError> {
    let with_coin = |others: &[(&str, ColumnType)]| {
        [columns(others), vec![Column::new("denom", Text), Column::whole("amount")]].concat()
    };
    let values = with_coin(&[("tx_index", Int64), ("event_index", Int64), ("address", Text)]);
    schema.add(table(BALANCE_CHANGES, &["height", "change_index"], values)?)?;
    let values = with_coin(&[("tx_index", Int64), ("sender", Text), ("recipient", Text)]);
    schema.add(table(TRANSFERS, &["height", "event_index", "coin_index"], values)?)?;
    let key = columns(&[("address", Text), ("height", Int64), ("tx_index", Int64)]);
    let addresses = TableInfo::new(TRANSACTION_ADDRESSES, key, [])?;
    schema.add(addresses.with_retention(Retention::Everything))?;

    let mut values = with_coin(&[
        ("tx_index", Int64),
        ("type", Text),
        ("direction", Text),
        ("source_port", Text),
        ("source_channel", Text),
        ("destination_port", Text),
        ("destination_channel", Text),
        ("sequence", Uint64),
        ("error", Text),
        ("sender", Text),
        ("receiver", Text),
    ]);
    values.push(Column::new("memo", Text));
    schema.add(table(PACKET_EVENTS, &["height", "event_index", "token_index"], values)?)?;
    let query = |amount| PACKETS_QUERY.replace("{amount}", amount);
    schema.add_view(View::new(PACKETS, query(SQLITE_AMOUNT), query("opening.amount")));
    Ok(())
}
