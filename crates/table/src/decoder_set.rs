use std::ops::Range;
use std::sync::Arc;

use crate::{
    DecodeError, Entry, Origin, Outcome, Row, SchemaError, TableDecoder, TableId, TableInfo,
    TableSchema, Updates, Value, View,
};

/// Several decoders as one. An entry goes to the first that knows its key. Cloning is cheap.
#[derive(Clone, Default)]
pub struct DecoderSet {
    schema: TableSchema,
    members: Vec<Member>,
    observers: Vec<Member>,
}

#[derive(Clone)]
struct Member {
    decoder: Arc<dyn TableDecoder>,
    /// The ids that its tables have in the set's schema.
    tables: Range<usize>,
    store: Option<Box<str>>,
}

impl Member {
    /// Compares only the length and the first byte, as each entry passes dozens of members.
    #[inline]
    fn may_know(&self, store: &str) -> bool {
        self.store.as_ref().is_none_or(|own| {
            own.len() == store.len() && own.as_bytes().first() == store.as_bytes().first()
        })
    }

    #[inline]
    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        let start = out.len();
        let outcome = self.decoder.decode(entry, out);
        if !matches!(outcome, Ok(Outcome::Decoded)) {
            out.0.truncate(start);
        }
        for update in &mut out.0[start..] {
            update.table.0 += self.tables.start;
        }
        outcome
    }
}

impl DecoderSet {
    /// A set that knows no key.
    pub fn new() -> DecoderSet {
        DecoderSet::default()
    }

    fn member(&mut self, decoder: Arc<dyn TableDecoder>) -> Result<Member, SchemaError> {
        let (first_table, tables) = (self.schema.tables().len(), decoder.schema().tables());
        if let Some(taken) = tables.iter().find(|table| self.schema.find(table.name()).is_some()) {
            return Err(SchemaError::DuplicateTable(taken.name().to_owned()));
        }
        tables.iter().try_for_each(|table| self.schema.add(table.clone()).map(drop))?;
        let origins = decoder.schema().iter().map(|(id, _)| decoder.schema().origin(id));
        for ((_, origin), given) in self.schema.origins_mut().skip(first_table).zip(origins) {
            let store = given.store.as_deref().or(decoder.store()).map(str::to_owned);
            *origin = Origin { store, ..given.clone() };
        }
        for view in decoder.schema().views() {
            self.schema.add_view(view.clone());
        }
        let tables = first_table..self.schema.tables().len();
        Ok(Member { store: decoder.store().map(Into::into), decoder, tables })
    }

    /// Adds a decoder after those already there.
    ///
    /// # Errors
    /// If one of its tables has the name of another decoder's.
    pub fn add(&mut self, decoder: impl TableDecoder + 'static) -> Result<(), SchemaError> {
        self.add_shared(Arc::new(decoder))
    }

    /// The same, for a decoder that is shared.
    ///
    /// # Errors
    /// As for [`DecoderSet::add`].
    pub fn add_shared(&mut self, decoder: Arc<dyn TableDecoder>) -> Result<(), SchemaError> {
        self.member(decoder).map(|member| self.members.push(member))
    }

    /// Adds a decoder that gives further rows for the entries that another has decoded.
    ///
    /// # Errors
    /// As for [`DecoderSet::add`].
    pub fn add_observer(
        &mut self,
        decoder: impl TableDecoder + 'static,
    ) -> Result<(), SchemaError> {
        self.member(Arc::new(decoder)).map(|member| self.observers.push(member))
    }

    /// Each table with its origin, to be filled in.
    pub fn origins_mut(&mut self) -> impl Iterator<Item = (&TableInfo, &mut Origin)> {
        self.schema.origins_mut()
    }

    /// Adds a view over the set's tables.
    pub fn add_view(&mut self, view: View) {
        self.schema.add_view(view);
    }
}

impl TableDecoder for DecoderSet {
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        for member in self.members.iter().filter(|member| member.may_know(entry.store)) {
            match member.decode(entry, out)? {
                Outcome::Unknown => {}
                Outcome::Skipped => return Ok(Outcome::Skipped),
                Outcome::Decoded => {
                    for observer in self.observers.iter().filter(|it| it.may_know(entry.store)) {
                        observer.decode(entry, out)?;
                    }
                    return Ok(Outcome::Decoded);
                }
            }
        }
        Ok(Outcome::Unknown)
    }

    fn redo(&self, table: TableId, row: &[Value], original: &[u8]) -> Option<Row> {
        let mut members = self.members.iter().chain(&self.observers);
        let member = members.find(|it| it.tables.contains(&table.0))?;
        member.decoder.redo(TableId(table.0 - member.tables.start), row, original)
    }
}
