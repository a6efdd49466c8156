//! The tables that a chain would have, if their stores could be read.

use rowcast_table::{
    DecodeError, DecoderSet, Entry, Outcome, SchemaError, TableDecoder, TableInfo, TableSchema,
    Updates,
};

/// A sink has each of them fail with its reason, where a missing table would not say why.
#[derive(Default)]
pub(super) struct UnreadTables(Vec<(TableInfo, String)>);

impl UnreadTables {
    /// Adds `decoder` to `set`; or if there is an `objection` to it, notes its tables.
    pub(super) fn add_unless(
        &mut self,
        objection: Option<&str>,
        set: &mut DecoderSet,
        decoder: impl TableDecoder + 'static,
    ) -> Result<(), SchemaError> {
        match objection {
            Some(reason) => self.note(decoder.schema(), reason),
            None => set.add(decoder)?,
        }
        Ok(())
    }

    pub(super) fn note(&mut self, schema: &TableSchema, reason: &str) {
        self.0.extend(schema.tables().iter().map(|table| (table.clone(), reason.to_owned())));
    }

    /// Adds those whose names are free: another layout, for another version, may fill such a table.
    pub(super) fn add_to(
        self,
        set: &mut DecoderSet,
        later: Option<&TableSchema>,
    ) -> Result<(), SchemaError> {
        let (mut schema, mut reasons) = (TableSchema::new(), Vec::new());
        for (table, reason) in self.0 {
            let has_it = |other: &TableSchema| other.find(table.name()).is_some();
            if !has_it(set.schema()) && !has_it(&schema) && !later.is_some_and(has_it) {
                schema.add(table)?;
                reasons.push(reason);
            }
        }
        for ((_, origin), reason) in schema.origins_mut().zip(reasons) {
            origin.if_empty = Some(reason);
        }
        set.add(NoRows(schema))
    }
}

struct NoRows(TableSchema);

impl TableDecoder for NoRows {
    fn schema(&self) -> &TableSchema {
        &self.0
    }

    fn decode(&self, _: Entry<'_>, _: &mut Updates) -> Result<Outcome, DecodeError> {
        Ok(Outcome::Unknown)
    }
}
