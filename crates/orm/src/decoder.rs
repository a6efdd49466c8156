use rowcast_payload::Codecs;
use rowcast_table::{
    Column, ColumnType, DecodeError, Descriptors, Entry, Outcome, Row, TableDecoder, TableId,
    TableInfo, TableSchema, Types, Updates, Value,
};

use crate::key::{self, KeyField};
use crate::schema::{IndexFormat, Role, TableFormat, decode_sequence};
use crate::sql_table::SqlTable;
use crate::values::Values;
use crate::{Schema, SchemaError};

/// The [`TableDecoder`] of ORM tables, from [`Schema::decoder`] or from a chain's layout.
///
/// Each table and singleton is a SQL table, with the ORM's indexes as its own. Index entries are
/// skipped, and counters are the rows of `<name>_sequences`.
pub struct OrmDecoder {
    store: String,
    orm: Schema,
    schema: TableSchema,
    /// In the order of the ORM's tables.
    tables: Vec<SqlTable>,
    sequences: Option<TableId>,
    values: Values,
}

impl Schema {
    /// The decoder of its entries, in a store that has the schema's name.
    ///
    /// # Errors
    /// None for a schema that [`build`](crate::SchemaBuilder::build) gave.
    pub fn decoder(&self) -> Result<OrmDecoder, SchemaError> {
        self.decoder_of(self.name())
    }

    pub(crate) fn decoder_of(&self, store: &str) -> Result<OrmDecoder, SchemaError> {
        let descriptors =
            Descriptors::decode(&self.definition.descriptors).map_err(SchemaError::new)?;
        OrmDecoder::new(store, self.clone(), &Types::new([&descriptors]))
    }
}

impl OrmDecoder {
    pub(crate) fn new(store: &str, orm: Schema, types: &Types) -> Result<OrmDecoder, SchemaError> {
        let mut schema = TableSchema::new();
        let mut sequences = None;
        if orm.tables.iter().any(|table| table.sequence.is_some()) {
            let key = [Column::new("table_name", ColumnType::Text)];
            let values = [Column::new("last_id", ColumnType::Uint64)];
            let table = TableInfo::new(format!("{}_sequences", orm.name()), key, values);
            sequences = Some(table.and_then(|it| schema.add(it)).map_err(SchemaError::new)?);
        }
        let tables = orm.tables.iter().map(|table| SqlTable::new(table, types, &mut schema));
        let tables = tables.collect::<Result<_, _>>()?;
        let (store, values) = (store.to_owned(), Values::default());
        Ok(OrmDecoder { store, orm, schema, tables, sequences, values })
    }

    /// Opens payload values with these codecs' keys. One that cannot be opened fails to decode,
    /// and so is kept in `raw_entries`.
    #[must_use]
    pub fn codecs(self, codecs: Codecs) -> OrmDecoder {
        OrmDecoder { values: Values::payloads(codecs), ..self }
    }

    /// Fails if a field of the whole row would keep it out of its SQL table.
    pub(crate) fn check(&self, table: &TableFormat, row: &[u8]) -> Result<(), String> {
        let position = self.orm.tables.iter().position(|own| own.prefix == table.prefix);
        position.map_or(Ok(()), |position| self.tables[position].check(table, row))
    }

    fn row(&self, table: usize, rest: &[u8], entry: Entry<'_>) -> Result<Row, DecodeError> {
        let format = &self.orm.tables[table];
        let key = format.key_parts(rest)?;
        let value = entry.value.map(|value| self.values.open(entry.key, value)).transpose();
        let value = value.map_err(|error| DecodeError::new(error.to_string()))?;
        self.tables[table].row(format, &key, value.as_deref())
    }
}

/// The shape is checked, so that a wrong prefix or id in a layout does not skip real rows.
fn is_index_entry(index: &IndexFormat, rest: &[u8], value: Option<&[u8]>) -> bool {
    let fits = |fields: &[KeyField], bytes: &[u8]| {
        fields.iter().any(KeyField::lacks_time_encoding) || key::decode(fields, bytes).is_some()
    };
    fits(&index.key, rest) && value.is_none_or(|value| fits(&index.value, value))
}

impl TableDecoder for OrmDecoder {
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        if entry.store != self.store {
            return Ok(Outcome::Unknown);
        }
        let Some((table, role)) = self.orm.locate(entry.key) else { return Ok(Outcome::Unknown) };
        let name = self.orm.tables[table].definition.sql_name.as_str();
        let (id, row) = match (role, self.sequences) {
            (Role::Row(rest), _) => {
                (self.tables[table].id, self.row(table, rest, entry).map_err(|it| it.within(name))?)
            }
            (Role::Index(index, rest), _) if is_index_entry(index, rest, entry.value) => {
                return Ok(Outcome::Skipped);
            }
            (Role::Index(index, _), _) => {
                let problem = format!("not an entry of the index on `{}`", index.field_names());
                return Err(DecodeError::new(problem).within(name));
            }
            (Role::Sequence, Some(sequences)) => {
                let wrong = || DecodeError::new("the counter is not a varint").within(name);
                let last_id =
                    entry.value.map(|it| decode_sequence(it).ok_or_else(wrong)).transpose()?;
                (sequences, [name.into()].into_iter().chain(last_id.map(Value::Uint)).collect())
            }
            (Role::Sequence, None) => return Ok(Outcome::Unknown),
        };
        match entry.value {
            Some(_) => out.replace(id, row),
            None => out.delete(id, row),
        }
        Ok(Outcome::Decoded)
    }

    fn redo(&self, table: TableId, row: &[Value], original: &[u8]) -> Option<Row> {
        let own = self.tables.iter().find(|own| own.id == table)?;
        own.redo(row.get(..self.schema[table].key_columns().len())?, original)
    }
}
