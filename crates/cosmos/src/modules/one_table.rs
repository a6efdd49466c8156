//! A decoder that is one table and one function.

use rowcast_table::{
    Column, ColumnType, DecodeError, Entry, Outcome, SchemaError, TableDecoder, TableId, TableInfo,
    TableSchema, Updates,
};

struct OneTable<F> {
    schema: TableSchema,
    store: Option<&'static str>,
    decode: F,
}

/// Fills `table` by `decode`, which gets only the entries of `store` if that is given.
pub(super) fn decoder<F>(
    store: Option<&'static str>,
    table: TableInfo,
    decode: F,
) -> Result<impl TableDecoder + use<F>, SchemaError>
where
    F: Fn(TableId, Entry, &mut Updates) -> Result<Outcome, DecodeError> + Send + Sync,
{
    let mut schema = TableSchema::new();
    let id = schema.add(table)?;
    let decode = move |entry: Entry, out: &mut Updates| decode(id, entry, out);
    Ok(OneTable { schema, store, decode })
}

pub(super) fn text_columns<const N: usize>(names: [&str; N]) -> [Column; N] {
    names.map(|name| Column::new(name, ColumnType::Text))
}

impl<F> TableDecoder for OneTable<F>
where
    F: Fn(Entry, &mut Updates) -> Result<Outcome, DecodeError> + Send + Sync,
{
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn store(&self) -> Option<&str> {
        self.store
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        let is_own = self.store.is_none_or(|store| store == entry.store);
        if is_own { (self.decode)(entry, out) } else { Ok(Outcome::Unknown) }
    }
}
