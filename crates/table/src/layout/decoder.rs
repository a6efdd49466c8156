use std::sync::Arc;

use rowcast_payload::{Payload, Renderer};
use rowcast_proto::MessageId;

use super::key::KeyPattern;
use super::members::Members;
use super::round_trip::{self, Holding};
use crate::codec::Codec;
use crate::{
    ColumnId, ColumnType, DecodeError, DecodedPayload, Entry, NewerVersion, Outcome, Row,
    TableDecoder, TableId, TableSchema, Types, Updates, Value,
};

/// The [`TableDecoder`] of a [`Layout`](crate::Layout).
pub struct LayoutDecoder {
    pub(super) store: String,
    pub(super) schema: TableSchema,
    pub(super) types: Types,
    pub(super) renderer: Arc<Renderer>,
    pub(super) rules: Vec<Rule>,
    pub(super) skips: Vec<Skip>,
    pub(super) fidelity: Fidelity,
}

/// What becomes of a value that decodes, but would be encoded as other bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fidelity {
    /// Nothing looks for those.
    Values,
    /// Its row keeps the bytes.
    KeepBytes,
    /// It fails.
    RoundTrip,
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
    pub(super) holds: Vec<Holding>,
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

    /// Also keeps in `_raw` each message that would be encoded as other bytes, such as one in which a
    /// single field comes twice. That suggests a wrong type, and the row lacks some of the value.
    #[must_use]
    pub fn keeping_bytes(self) -> LayoutDecoder {
        LayoutDecoder { fidelity: self.fidelity.max(Fidelity::KeepBytes), ..self }
    }

    /// For a module that is newer than the layout: takes or skips only the entries that encode back to
    /// the same bytes. A key that has one table's prefix and other parts fails in that table's name.
    #[must_use]
    pub fn for_newer(mut self, newer: NewerVersion) -> LayoutDecoder {
        self.schema.origins_mut().for_each(|(_, origin)| origin.newer = Some(newer.clone()));
        LayoutDecoder { fidelity: Fidelity::RoundTrip, ..self }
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
        if self.fidelity == Fidelity::RoundTrip {
            round_trip::check_key(row)?;
            round_trip::check_value(&self.types, &rule.value, value)?;
        }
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
        let is_lossy = self.fidelity == Fidelity::KeepBytes
            && rule.original.is_some()
            && round_trip::check_value(&self.types, &rule.value, value).is_err();
        if !is_complete || is_lossy {
            if let (Fidelity::RoundTrip, ValueCodec::Members(_)) = (self.fidelity, &rule.value) {
                return Err(DecodeError::new("the value has members that its layout lacks"));
            }
            let unknown = DecodeError::new("the value has fields that its definition lacks");
            row[rule.original.ok_or(unknown)?.0] = value.into();
        }
        Ok(())
    }

    fn skips(&self, entry: Entry<'_>) -> bool {
        let mut skips =
            self.skips.iter().filter(|it| it.key.read(entry.key, &mut vec![]).is_some());
        let Some(value) = entry.value else { return skips.next().is_some() };
        let reads = |codec: &ValueCodec| self.read(codec, value, |_, _, _| {}).is_ok();
        skips.any(|skip| match (&skip.value, self.fidelity) {
            (Some(codec), Fidelity::RoundTrip) => {
                reads(codec) && round_trip::check_value(&self.types, codec, value).is_ok()
            }
            // A key that held an index may hold data now.
            (None, Fidelity::RoundTrip) => skip.holds.iter().any(|it| it.fits(&self.types, value)),
            (codec, _) => codec.as_ref().is_none_or(reads),
        })
    }

    /// The one table whose keys begin as `key` does, if no other table's and no skip's do.
    fn owner_of(&self, key: &[u8]) -> Option<TableId> {
        let begins = |pattern: &KeyPattern| {
            pattern.may_match(key) && !pattern.is_fixed() && {
                let prefix = pattern.prefix();
                !prefix.is_empty() && key.starts_with(&prefix)
            }
        };
        let mut tables = self.rules.iter().filter(|rule| begins(&rule.key)).map(|rule| rule.table);
        let first = tables.next()?;
        let is_sole =
            tables.all(|table| table == first) && !self.skips.iter().any(|skip| begins(&skip.key));
        is_sole.then_some(first)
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
            None if self.fidelity == Fidelity::RoundTrip
                && entry.value.is_some()
                && let Some(table) = self.owner_of(entry.key) =>
            {
                let error = DecodeError::new("the key has its prefix, but not its parts");
                Err(error.within(self.schema[table].name()))
            }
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
