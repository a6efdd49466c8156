//! The tables that a chain would have, if their stores could be read.

use rowcast_table::{
    DecodeError, DecoderSet, Entry, Outcome, SchemaError, TableDecoder, TableInfo, TableSchema,
    Updates,
};

/// A sink has each of them fail with its reason, where a missing table would not say why.
#[derive(Default)]
pub(super) struct UnreadTables(Vec<(TableInfo, String)>);

impl UnreadTables {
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
            let is_in = |other: &TableSchema| other.find(table.name()).is_some();
            if !is_in(set.schema()) && !is_in(&schema) && !later.is_some_and(is_in) {
                schema.add(table)?;
                reasons.push(reason);
            }
        }
        for ((_, origin), reason) in schema.origins_mut().zip(reasons) {
            origin.if_empty = Some(reason);
        }
        set.add(RejectRest { schema, stores: Vec::new(), reason: "" })
    }
}

/// Fills none of its tables, and fails on whatever the decoders before it have left of its stores.
pub(super) struct RejectRest {
    schema: TableSchema,
    stores: Vec<String>,
    reason: &'static str,
}

impl RejectRest {
    pub(super) fn new(stores: Vec<String>, reason: &'static str) -> RejectRest {
        RejectRest { schema: TableSchema::new(), stores, reason }
    }
}

impl TableDecoder for RejectRest {
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn decode(&self, entry: Entry<'_>, _: &mut Updates) -> Result<Outcome, DecodeError> {
        if self.stores.iter().any(|store| store == entry.store) {
            return Err(DecodeError::new(self.reason));
        }
        Ok(Outcome::Unknown)
    }
}
