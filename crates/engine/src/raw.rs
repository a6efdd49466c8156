//! The table that keeps whatever no decoder could turn into rows.

use rowcast_table::{Column, ColumnType, Row, SchemaError, TableInfo, Value};
use sha2::{Digest, Sha256};

/// The name of the table that keeps undecoded entries. Its first key column is `store`.
pub const RAW_TABLE: &str = "raw_entries";

/// The reason of a raw entry whose key no decoder knows.
pub(crate) const UNKNOWN_KEY: &str = "no decoder knows this key";

/// The reason of a raw entry that also has a row is this, the table's name, and perhaps [`UNTYPED`].
const GUESSED: &str = "its row is a guess in ";
const UNTYPED: &str = ", with the value as plain bytes";

/// Contracts may write keys of 64 KiB, far more than an index can hold.
const LONGEST_PLAIN_KEY: usize = 2000;

/// The definition of [`RAW_TABLE`], for reading it back.
///
/// # Errors
/// None in practice.
pub fn raw_table() -> Result<TableInfo, SchemaError> {
    TableInfo::new(
        RAW_TABLE,
        [Column::new("store", ColumnType::Text), Column::new("key", ColumnType::Bytes)],
        [
            Column::new("value", ColumnType::Bytes),
            Column::new("reason", ColumnType::Text),
            Column::new("_long_key", ColumnType::Bytes),
        ],
    )
}

pub(crate) fn guessed_reason(table: &str, is_typed: bool) -> String {
    [GUESSED, table, if is_typed { "" } else { UNTYPED }].concat()
}

/// The arguments of [`guessed_reason`], if it made the reason of this row of the raw table.
pub(crate) fn guessed(row: &[Value]) -> Option<(&str, bool)> {
    let Some(Value::Text(reason)) = row.get(3) else { return None };
    let rest = reason.as_str().strip_prefix(GUESSED)?;
    Some(rest.strip_suffix(UNTYPED).map_or((rest, true), |table| (table, false)))
}

/// The whole key and the value in a row of the raw table.
pub(crate) fn entry(row: &[Value]) -> Option<(&[u8], &[u8])> {
    match row {
        [_, _, Value::Bytes(value), _, Value::Bytes(key)]
        | [_, Value::Bytes(key), Value::Bytes(value), _, _] => Some((key, value)),
        _ => None,
    }
}

/// A long key is replaced by its start and its hash. The row has it whole, in `_long_key`.
pub(crate) fn key(store: &str, key: &[u8]) -> Vec<Value> {
    let stored = match key.split_at_checked(LONGEST_PLAIN_KEY) {
        Some((start, [_, ..])) => [start, &Sha256::digest(key)].concat(),
        _ => key.to_vec(),
    };
    vec![store.into(), stored.into()]
}

pub(crate) fn row(store: &str, key: &[u8], value: &[u8], reason: &str) -> Row {
    let mut row = self::key(store, key);
    let long_key = (key.len() > LONGEST_PLAIN_KEY).then_some(key);
    row.extend([value.into(), reason.into(), long_key.into()]);
    row
}
