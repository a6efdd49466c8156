use rowcast_payload::Payload;

use super::codec::Codec;
use super::key::KeyPattern;
use super::members::Members;
use crate::proto::{MessageId, Reader};
use crate::{
    ColumnId, ColumnType, DecodeError, Entry, Outcome, PayloadReading, Row, TableDecoder, TableId,
    TableSchema, Types, Updates, Value,
};

/// The [`TableDecoder`] of a [`Layout`](crate::Layout).
pub struct LayoutDecoder {
    pub(super) store: String,
    pub(super) schema: TableSchema,
    pub(super) types: Types,
    pub(super) rules: Vec<Rule>,
    pub(super) skips: Vec<Skip>,
}

/// One `[[entry]]`.
pub(super) struct Rule {
    pub(super) table: TableId,
    /// The key columns that come before those of the pattern.
    pub(super) constants: Vec<Value>,
    pub(super) key: KeyPattern,
    /// Where those and the pattern's parts go, unless they are just the primary key.
    pub(super) positions: Option<Vec<ColumnId>>,
    pub(super) value: ValueCodec,
    /// Where each of the value's columns goes.
    pub(super) targets: Vec<Target>,
    pub(super) required: Vec<ColumnId>,
    /// Where a value that is not fully understood is kept. Without it, such a value is an error.
    pub(super) original: Option<ColumnId>,
}

/// One `[[skip]]`.
pub(super) struct Skip {
    pub(super) key: KeyPattern,
    pub(super) value: Option<ValueCodec>,
}

pub(super) enum ValueCodec {
    Empty,
    Bare(Codec),
    /// A message as one column.
    Whole(MessageId),
    /// A message as a column per field.
    Fields(MessageId),
    Members(Members),
    /// A serialized payload, as its value and then [`PAYLOAD_COLUMNS`].
    Payload,
}

pub(super) const PAYLOAD_COLUMNS: [(&str, ColumnType); 5] = [
    ("_encoding", ColumnType::Text),
    ("_layers", ColumnType::Json),
    ("_key_id", ColumnType::Text),
    ("_size", ColumnType::Int64),
    ("_error", ColumnType::Text),
];

#[derive(Clone, Copy)]
pub(super) enum Target {
    Column(ColumnId),
    /// The value repeats this part of the key, and must agree with it.
    Key {
        column: ColumnId,
        is_address: bool,
    },
}

impl ValueCodec {
    /// Emits each column as [`Reader::fields`] does. Returns whether all bytes were understood.
    fn read(
        &self,
        types: &Types,
        bytes: &[u8],
        mut emit: impl FnMut(usize, Value, bool),
    ) -> Result<bool, DecodeError> {
        let mut reader = Reader::new(types);
        match self {
            ValueCodec::Empty if bytes.is_empty() => {}
            ValueCodec::Empty => return Err(DecodeError::new("expected an empty value")),
            ValueCodec::Bare(codec) => emit(0, codec.decode(bytes)?, true),
            ValueCodec::Whole(message) => emit(0, reader.message_value(*message, bytes)?, true),
            ValueCodec::Fields(message) => reader.fields(*message, bytes, emit)?,
            ValueCodec::Members(members) => return members.read(bytes, emit),
            ValueCodec::Payload => {
                // Protobuf skips unknown fields, so other bytes could pass for an empty payload.
                let payload = Payload::from_bytes(bytes).ok().filter(|it| it.encoding().is_some());
                let payload = payload.ok_or(DecodeError::new("not a payload with an encoding"))?;
                let reading = PayloadReading::new(types.renderer(), &payload);
                let value = reading.json();
                reader.complete = value.is_ok();
                let cells: [Value; 6] = [
                    value.as_ref().ok().cloned().into(),
                    reading.encoding.clone().into(),
                    reading.layers_json().into(),
                    reading.key_id.as_deref().into(),
                    i64::try_from(reading.size).ok().into(),
                    value.err().as_deref().into(),
                ];
                cells.into_iter().enumerate().for_each(|(at, cell)| emit(at, cell, true));
            }
        }
        Ok(reader.complete)
    }
}

impl LayoutDecoder {
    /// Completes `row`, which holds the key, from `value`.
    fn fill(&self, rule: &Rule, value: &[u8], row: &mut Row) -> Result<(), DecodeError> {
        let columns = self.schema[rule.table].columns();
        row.resize_with(columns.len(), Value::default);
        let (mut disagreement, mut missing) = (None, None);
        let complete =
            rule.value.read(&self.types, value, |position, value, present| {
                match rule.targets[position] {
                    Target::Column(column) => row[column.0] = value,
                    Target::Key { column, is_address } => {
                        if present && !agree(&row[column.0], &value, is_address) {
                            disagreement = Some(column);
                        } else if !present && rule.required.contains(&column) {
                            missing = Some(column);
                        }
                    }
                }
            })?;
        if let Some(column) = disagreement {
            let name = &columns[column.0].name;
            return Err(DecodeError::new(format!("the key and the value disagree on `{name}`")));
        }
        if let Some(column) = missing
            .iter()
            .chain(&rule.required)
            .find(|column| Some(**column) == missing || row[column.0] == Value::Null)
        {
            return Err(DecodeError::new(format!("the value has no `{}`", columns[column.0].name)));
        }
        if !complete {
            let unknown = DecodeError::new("the value has fields that its definition lacks");
            row[rule.original.ok_or(unknown)?.0] = value.into();
        }
        Ok(())
    }

    fn skips(&self, entry: Entry<'_>) -> bool {
        self.skips.iter().any(|skip| {
            skip.key.read(entry.key, &mut Vec::new()).is_some()
                && skip.value.as_ref().zip(entry.value).is_none_or(|(codec, value)| {
                    codec.read(&self.types, value, |_, _, _| {}).is_ok()
                })
        })
    }
}

fn agree(key: &Value, value: &Value, is_address: bool) -> bool {
    match (key, value) {
        // Addresses are also valid in upper case, and some are stored as the sender wrote them.
        (Value::Text(a), Value::Text(b)) if is_address => {
            a == b || a.as_str().eq_ignore_ascii_case(b.as_str())
        }
        (Value::Int(a), Value::Uint(b)) | (Value::Uint(b), Value::Int(a)) => {
            i128::from(*a) == i128::from(*b)
        }
        (Value::Time(a), Value::Time(b)) => *a == b.split_micros().0,
        _ => key == value,
    }
}

impl TableDecoder for LayoutDecoder {
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn store(&self) -> Option<&str> {
        Some(&self.store)
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        if entry.store != self.store {
            return Ok(Outcome::Unknown);
        }
        let mut failure: Option<(TableId, DecodeError)> = None;

        for rule in &self.rules {
            // The key alone chooses the table, or a deletion could not find its row.
            if failure.as_ref().is_some_and(|(table, _)| *table != rule.table) {
                continue;
            }
            if !rule.key.may_match(entry.key) {
                continue;
            }
            let mut row = Row::with_capacity(self.schema[rule.table].columns().len());
            rule.constants.iter().for_each(|constant| row.push(constant.clone()));
            if rule.key.read(entry.key, &mut row).is_none() {
                continue;
            }
            let table = &self.schema[rule.table];
            if let Some(positions) = &rule.positions {
                let parts = std::mem::replace(&mut row, vec![Value::Null; table.columns().len()]);
                positions.iter().zip(parts).for_each(|(column, part)| row[column.0] = part);
            }
            match entry.value.map(|value| self.fill(rule, value, &mut row)) {
                None => {
                    row.truncate(table.key_columns().len());
                    out.delete(rule.table, row);
                }
                Some(Ok(())) => out.replace(rule.table, row),
                Some(Err(error)) => {
                    let error = match failure {
                        Some((_, earlier)) => DecodeError::new(format!("{earlier}; {error}")),
                        None => error,
                    };
                    failure = Some((rule.table, error));
                    continue;
                }
            }
            return Ok(Outcome::Decoded);
        }
        match failure {
            Some((table, error)) => Err(error.within(self.schema[table].name())),
            None if self.skips(entry) => Ok(Outcome::Skipped),
            None => Ok(Outcome::Unknown),
        }
    }

    fn redo(&self, table: TableId, row: &[Value], original: &[u8]) -> Option<Row> {
        self.rules
            .iter()
            .filter(|rule| rule.table == table && row.starts_with(&rule.constants))
            .find_map(|rule| {
                let mut fresh = row[..self.schema[table].key_columns().len()].to_vec();
                fresh.resize(row.len(), Value::Null);
                rule.positions
                    .iter()
                    .flatten()
                    .for_each(|column| fresh[column.0] = row[column.0].clone());
                self.fill(rule, original, &mut fresh).ok().map(|()| fresh)
            })
    }
}
