use std::sync::Arc;

use rowcast_payload::{Payload, Renderer};
use rowcast_proto::MessageId;

use super::key::KeyPattern;
use super::members::Members;
use crate::codec::Codec;
use crate::{
    ColumnId, ColumnType, DecodeError, DecodedPayload, Entry, Outcome, Row, TableDecoder, TableId,
    TableSchema, Types, Updates, Value,
};

/// The [`TableDecoder`] of a [`Layout`](crate::Layout).
pub struct LayoutDecoder {
    pub(super) store: String,
    pub(super) schema: TableSchema,
    pub(super) types: Types,
    pub(super) renderer: Arc<Renderer>,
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

impl LayoutDecoder {
    /// Reads the values that the layout declares as `payload` with this renderer and its keys.
    #[must_use]
    pub fn with_renderer(self, renderer: Renderer) -> LayoutDecoder {
        LayoutDecoder { renderer: Arc::new(renderer), ..self }
    }

    /// Emits each column's position, its value, and whether `bytes` carried it. Returns whether all
    /// of them were understood.
    fn read(
        &self,
        codec: &ValueCodec,
        bytes: &[u8],
        mut emit: impl FnMut(usize, Value, bool),
    ) -> Result<bool, DecodeError> {
        let (value, is_complete) = match codec {
            ValueCodec::Empty if bytes.is_empty() => return Ok(true),
            ValueCodec::Empty => return Err(DecodeError::new("expected an empty value")),
            ValueCodec::Fields(message) => return self.types.read_fields(*message, bytes, emit),
            ValueCodec::Members(members) => return members.read(bytes, emit),
            ValueCodec::Bare(codec) => (codec.decode(bytes)?, true),
            ValueCodec::Whole(message) => self.types.read_value(*message, bytes)?,
            ValueCodec::Payload => {
                // Protobuf skips unknown fields, so other bytes could pass for an empty payload.
                let payload = Payload::from_bytes(bytes).ok().filter(|it| it.encoding().is_some());
                let payload = payload.ok_or(DecodeError::new("not a payload with an encoding"))?;
                let reading = DecodedPayload::new(&self.renderer, &payload);
                let json = reading.json();
                emit(1, reading.encoding.clone().into(), true);
                emit(2, reading.layers_json().into(), true);
                emit(3, reading.key_id.as_deref().into(), true);
                emit(4, i64::try_from(reading.size).ok().into(), true);
                emit(5, json.as_ref().err().map(String::as_str).into(), true);
                json.map_or((Value::Null, false), |json| (json.into(), true))
            }
        };
        emit(0, value, true);
        Ok(is_complete)
    }

    /// Completes `row`, which holds the key, from `value`.
    fn fill(&self, rule: &Rule, value: &[u8], row: &mut Row) -> Result<(), DecodeError> {
        let columns = self.schema[rule.table].columns();
        row.resize_with(columns.len(), Value::default);
        let (mut disagreement, mut missing) = (None, None);
        let store = |position: usize, value: Value, is_present: bool| match rule.targets[position] {
            Target::Column(column) => row[column.0] = value,
            Target::Key { column, is_address } => {
                if is_present && !agree(&row[column.0], &value, is_address) {
                    disagreement = Some(column);
                } else if !is_present && rule.required.contains(&column) {
                    missing = Some(column);
                }
            }
        };
        let is_complete = self.read(&rule.value, value, store)?;
        if let Some(column) = disagreement {
            let name = &columns[column.0].name;
            return Err(DecodeError::new(format!("the key and the value disagree on `{name}`")));
        }
        let first_null = || rule.required.iter().copied().find(|it| row[it.0] == Value::Null);
        if let Some(column) = missing.or_else(first_null) {
            return Err(DecodeError::new(format!("the value has no `{}`", columns[column.0].name)));
        }
        if !is_complete {
            let unknown = DecodeError::new("the value has fields that its definition lacks");
            row[rule.original.ok_or(unknown)?.0] = value.into();
        }
        Ok(())
    }

    fn skips(&self, entry: Entry<'_>) -> bool {
        let mut skips =
            self.skips.iter().filter(|it| it.key.read(entry.key, &mut vec![]).is_some());
        skips.any(|skip| match (&skip.value, entry.value) {
            (Some(codec), Some(value)) => self.read(codec, value, |_, _, _| {}).is_ok(),
            _ => true,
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
            let is_other_table = failure.as_ref().is_some_and(|(table, _)| *table != rule.table);
            if is_other_table || !rule.key.may_match(entry.key) {
                continue;
            }
            let table = &self.schema[rule.table];
            let mut row = Row::with_capacity(table.columns().len());
            row.extend_from_slice(&rule.constants);
            if rule.key.read(entry.key, &mut row).is_none() {
                continue;
            }
            if let Some(positions) = &rule.positions {
                let parts = std::mem::replace(&mut row, vec![Value::Null; table.columns().len()]);
                for (column, part) in positions.iter().zip(parts) {
                    row[column.0] = part;
                }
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
        let rules = self.rules.iter().filter(|rule| rule.table == table);
        rules.filter(|rule| row.starts_with(&rule.constants)).find_map(|rule| {
            let mut fresh = row[..self.schema[table].key_columns().len()].to_vec();
            fresh.resize(row.len(), Value::Null);
            for column in rule.positions.iter().flatten() {
                fresh[column.0] = row[column.0].clone();
            }
            self.fill(rule, original, &mut fresh).ok().map(|()| fresh)
        })
    }
}
