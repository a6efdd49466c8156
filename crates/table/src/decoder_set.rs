use crate::{DecodeError, Entry, Outcome, SchemaError, TableDecoder, TableSchema, Updates};

/// Several decoders as one. An entry goes to the first that knows its key.
#[derive(Default)]
pub struct DecoderSet {
    schema: TableSchema,
    members: Vec<Member>,
}

struct Member {
    decoder: Box<dyn TableDecoder>,
    first_table: usize,
}

impl DecoderSet {
    /// A set that knows no key.
    pub fn new() -> DecoderSet {
        DecoderSet::default()
    }

    /// Adds a decoder after those already there.
    ///
    /// # Errors
    /// If one of its tables has the name of another decoder's.
    pub fn add(&mut self, decoder: impl TableDecoder + 'static) -> Result<(), SchemaError> {
        let mut schema = self.schema.clone();
        let first_table = schema.tables().len();
        for table in decoder.schema().tables() {
            schema.add(table.clone())?;
        }
        self.schema = schema;
        self.members.push(Member { decoder: Box::new(decoder), first_table });
        Ok(())
    }
}

impl TableDecoder for DecoderSet {
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        let start = out.len();
        for member in &self.members {
            let outcome = member.decoder.decode(entry, out)?;
            if outcome != Outcome::Unknown {
                out.0[start..].iter_mut().for_each(|update| update.table.0 += member.first_table);
                return Ok(outcome);
            }
            out.0.truncate(start);
        }
        Ok(Outcome::Unknown)
    }
}
