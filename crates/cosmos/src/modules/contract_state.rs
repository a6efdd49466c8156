//! `wasm_contract_state`, which has every entry of every contract, and the tables of contracts' layouts.

use std::sync::Arc;

use rowcast_table::{
    Column, ColumnType, DecodeError, DecoderSet, Entry, Json, LayoutDecoder, ORIGINAL_COLUMN,
    Outcome, SchemaError, TableDecoder, TableId, TableInfo, TableSchema, TableUpdate, Text,
    Updates, Value,
};

use crate::address::Bech32;
use crate::contracts::{Contracts, STORE};

pub(crate) const TABLE: &str = "wasm_contract_state";

/// All but the [`Contracts`], which change far more often.
pub(super) struct ContractTables {
    schema: TableSchema,
    table: TableId,
    layouts: Vec<Typed>,
    addresses: Bech32,
}

struct Typed {
    decoder: LayoutDecoder,
    /// Our ids of its tables.
    tables: Vec<TableId>,
    /// A built-in layout is chosen by a key's name, which any contract may use for something else.
    is_guess: bool,
}

impl ContractTables {
    pub(super) fn new(
        addresses: Bech32,
        layouts: Vec<(LayoutDecoder, bool)>,
    ) -> Result<ContractTables, SchemaError> {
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
        let typed = layouts.into_iter().map(|(decoder, is_guess)| {
            let tables = decoder
                .schema()
                .tables()
                .iter()
                .map(|table| schema.add(table.clone()))
                .collect::<Result<_, _>>()?;
            Ok(Typed { decoder, tables, is_guess })
        });
        Ok(ContractTables {
            layouts: typed.collect::<Result<_, SchemaError>>()?,
            schema,
            table,
            addresses,
        })
    }

    pub(super) fn schema(&self) -> &TableSchema {
        &self.schema
    }

    pub(super) fn typed_tables(&self) -> impl Iterator<Item = &TableInfo> {
        self.layouts.iter().flat_map(|layout| layout.decoder.schema().tables())
    }

    pub(super) fn add_to(
        self: &Arc<Self>,
        set: &mut DecoderSet,
        contracts: Arc<Contracts>,
    ) -> Result<(), SchemaError> {
        set.add(ContractState { tables: Arc::clone(self), contracts })
    }
}

struct ContractState {
    tables: Arc<ContractTables>,
    contracts: Arc<Contracts>,
}

/// By cw-storage-plus's conventions, a map's key is its name after a length of two bytes and then
/// the rest, and an item's is just its name.
fn name_and_rest(key: &[u8]) -> (Option<&[u8]>, Option<&[u8]>) {
    let is_name = |name: &[u8]| {
        !name.is_empty() && name.iter().all(|byte| byte.is_ascii_graphic() || *byte == b' ')
    };
    let map = key
        .split_first_chunk()
        .and_then(|(length, rest)| rest.split_at_checked(u16::from_be_bytes(*length).into()));
    match map.filter(|(name, _)| is_name(name)) {
        _ if is_name(key) => (Some(key), None),
        map => map.unzip(),
    }
}

impl TableDecoder for ContractState {
    fn schema(&self) -> &TableSchema {
        &self.tables.schema
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        let Some((address, key)) =
            (entry.store == STORE).then(|| self.contracts.split(entry.key)).flatten()
        else {
            return Ok(Outcome::Unknown);
        };
        let mut error = None;
        for layout in self
            .contracts
            .layouts_of(address)
            .filter_map(|position| self.tables.layouts.get(position))
        {
            let (scoped, mut updates) =
                ([&[address.len() as u8], address, key].concat(), Updates::new());
            let mut own = entry;
            own.key = &scoped;
            let outcome = layout.decoder.decode(own, &mut updates).and_then(|outcome| {
                let checked = updates.iter().try_for_each(|update| {
                    update.change.check(&layout.decoder.schema()[update.table])
                });
                checked.map(|()| outcome).map_err(|misfit| DecodeError::new(misfit.to_string()))
            });
            match outcome {
                Err(failure) if layout.is_guess => {
                    error = Some(failure.to_string());
                    updates = Updates::new();
                    // Its last value may have had a row.
                    if !entry.is_initial {
                        layout.decoder.decode(Entry::delete(STORE, &scoped), &mut updates)?;
                    }
                }
                outcome => drop(outcome?),
            }
            updates.drain().for_each(|update| {
                out.push(TableUpdate { table: layout.tables[update.table.index()], ..update })
            });
        }

        let mut row: Vec<Value> = vec![self.tables.addresses.encode(address)?.into(), key.into()];
        let Some(value) = entry.value else {
            out.delete(self.tables.table, row);
            return Ok(Outcome::Decoded);
        };
        let ((name, rest), json) = (name_and_rest(key), Json::parse(value).ok());
        // Escapes are not undone for a later layout, so such a value keeps its bytes too.
        let is_whole = json.as_ref().is_some_and(|json| !json.as_str().contains(['␀', '␛']));
        row.extend([
            name.map(Text::from_bytes).into(),
            rest.map(Text::from_bytes).into(),
            json.into(),
            error.as_deref().into(),
        ]);
        row.push((!is_whole).then_some(value).into());
        out.replace(self.tables.table, row);
        Ok(Outcome::Decoded)
    }
}
