//! `wasm_contract_state`, which has every entry of every contract, and the tables of contracts' layouts.

use std::sync::Arc;

use rowcast_engine::Block;
use rowcast_table::{
    Change, Column, ColumnType, DecodeError, Entry, Json, Key, LayoutDecoder, ORIGINAL_COLUMN,
    Outcome, SchemaError, TableDecoder, TableId, TableInfo, TableSchema, TableUpdate, Text,
    Updates, Value,
};

use crate::address::Bech32;
use crate::contracts::{Contracts, STORE};

pub(crate) const TABLE: &str = "wasm_contract_state";

/// All of the decoder but the [`Contracts`], which change far more often.
pub(crate) struct ContractTables {
    pub(super) schema: TableSchema,
    pub(crate) addresses: Bech32,
    table: TableId,
    /// Each with the ids that its tables have in `schema`.
    layouts: Vec<(ContractLayout, Vec<TableId>)>,
}

pub(super) struct ContractLayout {
    pub(super) decoder: LayoutDecoder,
    /// A built-in layout is chosen by a key's name, which any contract may use for something else.
    pub(super) is_built_in: bool,
}

impl ContractTables {
    pub(super) fn new(addresses: Bech32, given: Vec<ContractLayout>) -> Result<Self, SchemaError> {
        let column = |(name, ty): (&str, ColumnType)| Column::new(name, ty);
        let key = [("contract", ColumnType::Text), ("key", ColumnType::Bytes)].map(column);
        let values = [
            ("namespace", ColumnType::Text),
            ("map_key", ColumnType::Text),
            ("value", ColumnType::Json),
            ("_error", ColumnType::Text),
            (ORIGINAL_COLUMN, ColumnType::Bytes),
        ];
        let mut schema = TableSchema::new();
        let table = schema.add(TableInfo::new(TABLE, key, values.map(column))?)?;
        let mut layouts = Vec::new();
        for layout in given {
            let tables = layout.decoder.schema().tables().iter();
            let ids = tables.map(|table| schema.add(table.clone())).collect::<Result<_, _>>()?;
            layouts.push((layout, ids));
        }
        Ok(ContractTables { schema, addresses, table, layouts })
    }

    /// Deletes a contract's rows from the tables of all contracts' layouts.
    pub(crate) fn clear(&self, schema: &TableSchema, contract: &Value, block: &mut Block) {
        let tables = self.layouts.iter().flat_map(|(layout, _)| layout.decoder.schema().tables());
        for table in tables.filter_map(|table| schema.find(table.name())) {
            let change = Change::DeletePrefix(Key(vec![contract.clone()]));
            block.update(TableUpdate { table, change });
        }
    }
}

pub(super) struct ContractState {
    pub(super) tables: Arc<ContractTables>,
    pub(super) contracts: Contracts,
}

/// By cw-storage-plus's conventions, a map's key is its name after a length of two bytes and then
/// the rest, and an item's is just its name.
fn name_and_rest(key: &[u8]) -> (Option<&[u8]>, Option<&[u8]>) {
    let is_name = |name: &[u8]| {
        !name.is_empty() && name.iter().all(|byte| byte.is_ascii_graphic() || *byte == b' ')
    };
    if is_name(key) {
        return (Some(key), None);
    }
    let Some((length, rest)) = key.split_first_chunk() else { return (None, None) };
    rest.split_at_checked(u16::from_be_bytes(*length).into())
        .filter(|(name, _)| is_name(name))
        .unzip()
}

/// Also fails on a row that does not fit its table, which the engine would find too late.
fn decode_checked(
    decoder: &LayoutDecoder,
    entry: Entry<'_>,
    out: &mut Updates,
) -> Result<(), DecodeError> {
    decoder.decode(entry, out)?;
    let checked = out.iter().try_for_each(|it| it.change.check(&decoder.schema()[it.table]));
    checked.map_err(|mismatch| DecodeError::new(mismatch.to_string()))
}

impl TableDecoder for ContractState {
    fn schema(&self) -> &TableSchema {
        &self.tables.schema
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        if entry.store != STORE {
            return Ok(Outcome::Unknown);
        }
        let Some((address, key)) = self.contracts.split(entry.key) else {
            return Ok(Outcome::Unknown);
        };
        let mut error = None;
        for position in self.contracts.layouts_of(address) {
            let Some((layout, tables)) = self.tables.layouts.get(position) else { continue };
            let scoped = [&[address.len() as u8], address, key].concat();
            let (mut own, mut updates) = (entry, Updates::new());
            own.key = &scoped;
            match decode_checked(&layout.decoder, own, &mut updates) {
                Err(failure) if layout.is_built_in => {
                    error = Some(failure.to_string());
                    updates = Updates::new();
                    // Its last value may have had a row.
                    if !entry.is_initial {
                        layout.decoder.decode(Entry::delete(STORE, &scoped), &mut updates)?;
                    }
                }
                outcome => outcome?,
            }
            for update in updates.drain() {
                out.push(TableUpdate { table: tables[update.table.index()], ..update });
            }
        }

        let mut row: Vec<Value> = vec![self.tables.addresses.encode(address)?.into(), key.into()];
        let Some(value) = entry.value else {
            out.delete(self.tables.table, row);
            return Ok(Outcome::Decoded);
        };
        let ((name, rest), json) = (name_and_rest(key), Json::parse(value).ok());
        // Escapes are not undone for a later layout, so such a value keeps its bytes too.
        let is_whole = json.as_ref().is_some_and(|json| !json.as_str().contains(['␀', '␛']));
        row.extend([name, rest].map(|part| Value::from(part.map(Text::from_bytes))));
        row.extend([json.into(), error.as_deref().into()]);
        row.push((!is_whole).then_some(value).into());
        out.replace(self.tables.table, row);
        Ok(Outcome::Decoded)
    }
}
