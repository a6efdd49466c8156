//! Contracts and their entries, read back from the tables.

use rowcast_engine::{Condition, Feed, Select};
use rowcast_table::{Key, SchemaError, TableInfo, TableSchema, Value};

use crate::contracts::{self, Contracts, Entries};
use crate::{Error, Result, modules};

/// The tables of contracts and of their state.
pub(crate) fn tables(schema: &TableSchema) -> Option<[&TableInfo; 2]> {
    Some([&schema[schema.find("wasm_contracts")?], &schema[schema.find(modules::CONTRACT_STATE)?]])
}

pub(crate) fn address_bytes(address: &Value) -> Vec<u8> {
    let Value::Text(text) = address else { return Vec::new() };
    bech32::decode(text.as_str()).map(|(_, bytes)| bytes).unwrap_or_default()
}

pub(crate) fn is_of(contract: &Value, table: &TableInfo) -> Result<Condition, SchemaError> {
    Ok(Condition::Equals(table.column("contract")?, contract.clone()))
}

/// The store's key and value that a row of contract state was made from.
pub(crate) fn entry(row: &[Value]) -> Option<(Vec<u8>, Vec<u8>)> {
    let [contract, Value::Bytes(key), _, _, json, .., raw] = row else { return None };
    let value = match (raw, json) {
        (Value::Bytes(bytes), _) => bytes.to_vec(),
        (_, Value::Json(json)) => json.as_str().into(),
        _ => return None,
    };
    Some(([&[contracts::STATE_PREFIX], &address_bytes(contract)[..], key].concat(), value))
}

pub(crate) fn entries(schema: &TableSchema, contract: &Value, feed: &mut Feed) -> Result<Entries> {
    let mut entries = Vec::new();
    if let Some([_, table]) = tables(schema) {
        feed.pages(&Select::all(table.clone()).and(is_of(contract, table)?), |_, rows| {
            entries.extend(rows.iter().filter_map(|row| entry(row)));
            Ok::<_, Error>(())
        })?;
    }
    Ok(entries)
}

/// Tells `contracts` what decides each one's layouts. Returns the addresses of those to which one of
/// the first `own_layouts` applies.
pub(crate) fn survey(
    schema: &TableSchema,
    contracts: &mut Contracts,
    own_layouts: usize,
    feed: &mut Feed,
) -> Result<Vec<Value>> {
    let mut chosen = Vec::new();
    let Some([list, state]) = tables(schema) else { return Ok(chosen) };
    feed.pages(&Select::new(list.clone(), vec![list.column("code_id")?]), |feed, rows| {
        let mut keys = Vec::new();
        for row in &rows {
            let code_id = if let Value::Uint(code_id) = row[1] { Some(code_id) } else { None };
            contracts.note_code(&address_bytes(&row[0]), code_id);
            let key = |item: &Vec<u8>| Key(vec![row[0].clone(), item.clone().into()]);
            keys.extend(contracts.items.iter().map(key));
        }
        let items = feed.select(Select::all(state.clone()).among(keys))?;
        for (key, _) in items.iter().filter_map(|row| entry(row)) {
            contracts.observe(&key, Some(&[]));
        }
        for row in rows {
            if contracts.layouts_of(&address_bytes(&row[0])).any(|layout| layout < own_layouts) {
                chosen.push(row[0].clone());
            }
        }
        Ok::<_, Error>(())
    })?;
    Ok(chosen)
}
