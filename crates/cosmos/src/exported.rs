//! What sets the tables of a genesis export apart: those that it cannot fill, and `genesis_json`.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_table::{
    Column, ColumnType, DecodeError, DecoderSet, Entry, Json, Outcome, SchemaError, TableDecoder,
    TableId, TableInfo, TableSchema, Text, Updates,
};
use serde::{Deserialize, Serialize};

const JSON_TABLE: &str = "genesis_json";
/// What the key of a row of [`JSON_TABLE`] begins with, in its module's store.
const JSON_MARK: &[u8] = b"\xffgenesis_json\xff";

/// Why `genesis_json` is not read, once another source has replaced the export.
pub(crate) const SUPERSEDED: &str = "the tables are no longer those of a genesis export";

/// What a sink remembers of the export that its tables are from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Export {
    /// The tables for which it lists every row. Any other was not read, unless it has a row.
    pub(crate) listed_tables: BTreeSet<String>,
    /// The stores that the chain may have, and that a selection has left out of the file.
    pub(crate) absent_stores: Vec<String>,
    /// By table, why its list was not read.
    pub(crate) unread_tables: BTreeMap<String, String>,
    pub(crate) unknown_stake: Option<String>,
    pub(crate) unknown_kind: Option<String>,
    /// Why the tables of contracts' state are not filled.
    pub(crate) unread_contracts: Option<String>,
    /// Whether it is a launch file whose accounts a node numbers anew.
    pub(crate) has_placeholder_numbers: bool,
    /// The modules, and the lists of other modules, that only `genesis_json` has.
    pub(crate) kept_as_json: Vec<String>,
    /// A checksum of its text.
    pub(crate) digest: Option<String>,
}

impl Export {
    /// Why staking's tables do not have the chain's stake.
    pub(crate) fn unknown_stake(&self) -> Option<String> {
        self.unknown_stake.clone()
    }

    /// Why a holder's kind cannot be told.
    pub(crate) fn unknown_kind(&self) -> Option<String> {
        self.unknown_kind.clone()
    }

    /// Gives a reason to each table that may be empty only because an export lacks it. The first
    /// `own_tables` are the user's.
    pub(crate) fn mark_unread(&self, set: &mut DecoderSet, own_tables: usize) {
        for (position, (table, origin)) in set.origins_mut().enumerate() {
            let is_of_state = origin.store.is_some() || position < own_tables;
            let name = table.name();
            if let Some(reason) = self.unread_tables.get(name) {
                origin.if_empty = Some(reason.clone());
            } else if is_of_state && name != JSON_TABLE && !self.listed_tables.contains(name) {
                origin.if_empty =
                    Some(format!("a genesis export does not give it; see what {JSON_TABLE} has"));
            }
        }
    }
}

/// The name of a module's store.
pub(crate) fn store_of(module: &str) -> &str {
    if module == "auth" { "acc" } else { module }
}

/// The name of a store's module.
pub(crate) fn module_of(store: &str) -> &str {
    if store == "acc" { "auth" } else { store }
}

/// Appends the key of the JSON at `path` in a module, or of the element at `position` of the array there.
pub(crate) fn put_json_key(key: &mut Vec<u8>, path: &str, position: Option<u64>) {
    let position = position.map_or(-1, u64::cast_signed);
    key.extend([JSON_MARK, &position.to_be_bytes(), path.as_bytes()].into_iter().flatten());
}

pub(crate) fn is_json_key(key: &[u8]) -> bool {
    key.starts_with(JSON_MARK)
}

/// `genesis_json`: all of an export's modules that no other table has.
pub(crate) struct JsonRows {
    schema: TableSchema,
    table: TableId,
}

impl JsonRows {
    pub(crate) fn new() -> Result<JsonRows, SchemaError> {
        let [module, path] = ["module", "path"].map(|name| Column::new(name, ColumnType::Text));
        let key = [module, path, Column::new("position", ColumnType::Int64)];
        let mut schema = TableSchema::new();
        let table = schema.add(TableInfo::new(
            JSON_TABLE,
            key,
            [Column::new("value", ColumnType::Json)],
        )?)?;
        Ok(JsonRows { schema, table })
    }
}

impl TableDecoder for JsonRows {
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        let key = entry.key.strip_prefix(JSON_MARK).and_then(<[u8]>::split_first_chunk);
        let Some((position, path)) = key else { return Ok(Outcome::Unknown) };
        let mut row = vec![
            module_of(entry.store).into(),
            Text::from_bytes(path).into(),
            i64::from_be_bytes(*position).into(),
        ];
        match entry.value {
            Some(value) => {
                row.push(Json::parse(value).map_err(|error| error.within(JSON_TABLE))?.into());
                out.replace(self.table, row);
            }
            None => out.delete(self.table, row),
        }
        Ok(Outcome::Decoded)
    }
}
