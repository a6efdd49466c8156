//! Where a table's rows, index entries and counter lie, and what their bytes are.

use std::fmt::Display;

use itertools::{Itertools, chain};
use prost::Message;
use prost_reflect::MessageDescriptor;
use rowcast_proto::wire;
use rowcast_table::DecodeError;

use super::definition::{Definition, IndexDefinition, TableDefinition};
use crate::error::Result;
use crate::key::{self, KeyField, Kind, Part};
use crate::message::{self, Field};
use crate::{Error, Pair, SchemaError};

/// Rows, indexes and the counter share one range of ids.
const ROWS_ID: u32 = 0;
const SEQUENCE_ID: u32 = 32768;

#[derive(Debug)]
pub(crate) struct TableFormat {
    pub(crate) definition: TableDefinition,
    pub(crate) message: MessageDescriptor,
    /// What all its keys start with.
    pub(crate) prefix: Vec<u8>,
    /// A singleton's has no fields.
    pub(crate) primary: IndexFormat,
    pub(crate) indexes: Vec<IndexFormat>,
    /// The key of the last id given out, if the table numbers its rows.
    pub(crate) sequence: Option<Vec<u8>>,
}

#[derive(Debug)]
pub(crate) struct IndexFormat {
    pub(crate) prefix: Vec<u8>,
    /// The fields that were declared; unless the index is unique, then the rest of the primary key.
    pub(crate) key: Vec<KeyField>,
    /// For a unique index, the rest of the primary key.
    pub(crate) value: Vec<KeyField>,
    declared: usize,
}

/// What a key under a table's prefix is, with the bytes that follow its ids.
pub(crate) enum Role<'a> {
    Row(&'a [u8]),
    Index(&'a IndexFormat, &'a [u8]),
    Sequence,
}

fn with_id(prefix: &[u8], id: u32) -> Vec<u8> {
    let mut prefix = prefix.to_vec();
    wire::put_varint(&mut prefix, id.into());
    prefix
}

impl TableFormat {
    pub(super) fn new(
        schema: &Definition,
        table: &TableDefinition,
        message: MessageDescriptor,
    ) -> Result<TableFormat, SchemaError> {
        let wrong = |problem: &str| SchemaError::new(format!("`{}` {problem}", table.message));
        let fields = |names: &str| {
            let mut fields: Vec<KeyField> = Vec::new();
            for name in names.split(',').map(str::trim) {
                let missing = || wrong(&format!("has no field `{name}` for a key"));
                let field = message.get_field_by_name(name).ok_or_else(missing)?;
                let field = KeyField::new(&field, schema.time_encoding()).ok_or_else(|| {
                    wrong(&format!(
                        "cannot have `{name}` in a key, which takes no list, map, oneof, optional \
                         field or float, and no message but Timestamp and Duration"
                    ))
                })?;
                if fields.contains(&field) {
                    return Err(wrong(&format!("has `{name}` twice in one key")));
                }
                fields.push(field);
            }
            Ok(fields)
        };
        if table.id == 0 || table.file_id == Some(0) {
            return Err(wrong("needs a table id and a file id from 1 up"));
        }
        let ids = table.file_id.into_iter().chain([table.id]);
        let prefix = ids.fold(schema.prefix.clone(), |prefix, id| with_id(&prefix, id));

        let primary = match (&table.primary_key, table.is_singleton) {
            (Some(key), false) => IndexFormat::new(with_id(&prefix, ROWS_ID), fields(&key.fields)?),
            (None, false) => return Err(wrong("has no primary key")),
            (None, true) if table.indexes.is_empty() => {
                IndexFormat::new(prefix.clone(), Vec::new())
            }
            (_, true) => return Err(wrong("is a singleton, which has no key or index")),
        };
        if primary.key.iter().any(KeyField::lacks_time_encoding) {
            return Err(wrong(
                "has a time in its primary key; set time_encoding to \"alpha\", \"beta\" or \"final\"",
            ));
        }
        let is_numbered = table.primary_key.as_ref().is_some_and(|key| key.auto_increment);
        let first_kind = primary.key.first().map(|field| field.kind);
        if is_numbered && !matches!(first_kind, Some(Kind::Uint64 | Kind::Fixed64)) {
            return Err(wrong("can number its rows only if its primary key starts with a uint64"));
        }

        let mut indexes: Vec<IndexFormat> = Vec::new();
        for IndexDefinition { fields: names, id, unique } in &table.indexes {
            let mut index = IndexFormat::new(with_id(&prefix, *id), fields(names)?);
            if !(1..SEQUENCE_ID).contains(id) || indexes.iter().any(|it| it.prefix == index.prefix)
            {
                return Err(wrong("needs an id of its own, from 1 to 32767, for each index"));
            }
            if indexes.iter().any(|other| other.declared() == index.declared()) {
                return Err(wrong(&format!("has two indexes on `{names}`")));
            }
            let rest: Vec<KeyField> =
                primary.key.iter().filter(|field| !index.key.contains(field)).cloned().collect();
            let rest_goes_to = if *unique { &mut index.value } else { &mut index.key };
            rest_goes_to.extend(rest);
            indexes.push(index);
        }
        let sequence = is_numbered.then(|| with_id(&prefix, SEQUENCE_ID));
        Ok(TableFormat { definition: table.clone(), message, prefix, primary, indexes, sequence })
    }

    /// The message's full name, by which errors name the table.
    pub(crate) fn name(&self) -> String {
        self.definition.message.clone()
    }

    pub(crate) fn kind(&self) -> &'static str {
        if self.definition.is_singleton { "singleton" } else { "table" }
    }

    pub(crate) fn role<'a>(&'a self, key: &'a [u8]) -> Option<Role<'a>> {
        if let Some(rest) = key.strip_prefix(&self.primary.prefix[..]) {
            return (rest.is_empty() || !self.definition.is_singleton).then_some(Role::Row(rest));
        }
        if self.sequence.as_deref() == Some(key) {
            return Some(Role::Sequence);
        }
        self.indexes.iter().find_map(|it| Some(Role::Index(it, key.strip_prefix(&it.prefix[..])?)))
    }

    /// The key of `index` that starts with `parts`.
    pub(crate) fn key(&self, index: &IndexFormat, parts: &[Part]) -> Result<Vec<u8>> {
        key::encode(&index.prefix, &index.key, parts).map_err(|it| self.invalid_key(it))
    }

    pub(crate) fn parts(&self, fields: &[KeyField], row: &[Field<'_>]) -> Result<Vec<Part>> {
        let part = |field: &KeyField| {
            let wrong = || self.invalid_key(format!("`{}` does not fit its type", field.name));
            field.read(message::find(row, field.number)).ok_or_else(wrong)
        };
        fields.iter().map(part).collect()
    }

    /// The entry that a whole row has in `index`.
    pub(crate) fn entry(&self, index: &IndexFormat, row: &[u8]) -> Result<Pair> {
        let row = message::split(row).map_err(|error| self.damaged(error))?;
        let value = key::encode(&[], &index.value, &self.parts(&index.value, &row)?);
        let key = self.key(index, &self.parts(&index.key, &row)?)?;
        Ok((key, value.map_err(|problem| self.invalid_key(problem))?))
    }

    /// The key of the row that an entry of `index` points at.
    pub(crate) fn row_key(&self, index: &IndexFormat, (key, value): &Pair) -> Result<Vec<u8>> {
        let in_key = key.strip_prefix(&index.prefix[..]).and_then(|it| key::decode(&index.key, it));
        let (Some(in_key), Some(in_value)) = (in_key, key::decode(&index.value, value)) else {
            let fields = index.field_names();
            return Err(self.damaged(format!("an entry of the index on `{fields}` cannot be read")));
        };
        let part = |field: &KeyField| {
            let mut known = chain(&index.key, &index.value).zip(chain(&in_key, &in_value));
            known.find(|(other, _)| other.number == field.number).map(|(_, part)| part.clone())
        };
        self.key(&self.primary, &self.primary.key.iter().filter_map(part).collect::<Vec<_>>())
    }

    pub(crate) fn is_key_field(&self, number: u32) -> bool {
        self.primary.key.iter().any(|field| field.number == number)
    }

    /// The primary key in the bytes that follow a row's ids.
    pub(crate) fn key_parts(&self, rest: &[u8]) -> Result<Vec<Part>, DecodeError> {
        key::decode(&self.primary.key, rest).ok_or_else(|| {
            DecodeError::new(format!("the key is not one of `{}`", self.primary.field_names()))
        })
    }

    /// The whole message, from a primary key and the value that lacks it.
    pub(crate) fn whole_row(&self, key: &[Part], value: &[u8]) -> Result<Vec<u8>, DecodeError> {
        for field in wire::fields(value) {
            if self.is_key_field(field?.0) {
                return Err(DecodeError::new("the value has a field of the primary key"));
            }
        }
        let mut row = value.to_vec();
        for (field, part) in self.primary.key.iter().zip(key) {
            field.write(part, &mut row);
        }
        Ok(row)
    }

    pub(crate) fn decode<M: Message + Default>(&self, row: &[u8]) -> Result<M> {
        M::decode(row).map_err(|error| self.invalid_row(error))
    }

    pub(crate) fn damaged(&self, problem: impl Display) -> Error {
        Error::Damaged(format!("in `{}`: {problem}", self.definition.message))
    }

    pub(crate) fn invalid_row(&self, problem: impl Display) -> Error {
        Error::InvalidRow { table: self.name(), problem: problem.to_string() }
    }

    pub(crate) fn payload_error(&self, error: rowcast_payload::Error) -> Error {
        Error::Payload { table: self.name(), error }
    }

    fn invalid_key(&self, problem: String) -> Error {
        Error::InvalidKey { table: self.name(), problem }
    }
}

impl IndexFormat {
    fn new(prefix: Vec<u8>, key: Vec<KeyField>) -> IndexFormat {
        IndexFormat { prefix, declared: key.len(), key, value: Vec::new() }
    }

    pub(crate) fn declared(&self) -> &[KeyField] {
        &self.key[..self.declared]
    }

    pub(crate) fn field_names(&self) -> String {
        self.declared().iter().map(|field| field.name.as_str()).join(",")
    }

    /// Whether the declared fields name at most one row.
    pub(crate) fn is_unique(&self) -> bool {
        self.declared == self.key.len()
    }

    /// Whether its entries are those of `other`, whatever the fields are called.
    pub(crate) fn has_entries_of(&self, other: &IndexFormat) -> bool {
        let shape = |fields: &[KeyField]| -> Vec<_> {
            fields.iter().map(|field| (field.number, field.kind, field.time_encoding)).collect()
        };
        self.prefix == other.prefix
            && shape(&self.key) == shape(&other.key)
            && shape(&self.value) == shape(&other.value)
    }
}

/// The last id that a table gave out.
pub(crate) fn decode_sequence(mut value: &[u8]) -> Option<u64> {
    if value.is_empty() {
        return Some(0);
    }
    wire::take_varint(&mut value).filter(|_| value.is_empty())
}
