//! Changes to rows, and the check that they fit their table.

use std::cmp::Ordering;
use std::ops::Deref;

use crate::{Column, ColumnId, ColumnType, TableId, TableInfo, Value};

/// The most bytes that the values of a primary key, or of an index, may take. PostgreSQL's indexes hold about 2,700.
pub const MAX_KEY_BYTES: usize = 2400;

/// A value for each column of a table, in order.
pub type Row = Vec<Value>;

/// The values of a primary key, or of its first columns.
#[derive(Clone, Debug, Default)]
pub struct Key(pub Vec<Value>);

impl Key {
    /// The order of keys, for values that are still in their rows.
    #[inline]
    pub fn compare(a: &[Value], b: &[Value]) -> Ordering {
        let mut orders = a.iter().zip(b).map(|(a, b)| a.key_cmp(b));
        orders.find(|order| order.is_ne()).unwrap_or_else(|| a.len().cmp(&b.len()))
    }
}

impl Ord for Key {
    #[inline]
    fn cmp(&self, other: &Key) -> Ordering {
        Key::compare(&self.0, &other.0)
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Key) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Key) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Key {}

/// What happens to a table.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Inserts the row, or replaces all of the row that has its key.
    Replace(Row),
    /// Changes some columns and leaves the others. A missing row is inserted, with nulls for them.
    Patch {
        /// The row's primary key.
        key: Key,
        /// Columns and their new values.
        set: Vec<(ColumnId, Value)>,
        /// Columns that become null. Clearing wins over setting.
        cleared: Vec<ColumnId>,
    },
    /// Deletes the row, if there is one.
    Delete(Key),
    /// Deletes every row whose key starts with these columns.
    DeletePrefix(Key),
}

/// A [`Change`] to one table.
#[derive(Clone, Debug, PartialEq)]
pub struct TableUpdate {
    /// The table, in the decoder's schema.
    pub table: TableId,
    /// What happens to it.
    pub change: Change,
}

/// Where a decoder puts its updates. They are applied in order.
#[derive(Debug, Default)]
pub struct Updates(pub(crate) Vec<TableUpdate>);

impl Updates {
    /// No updates yet.
    pub fn new() -> Updates {
        Updates::default()
    }

    /// Adds an update.
    #[inline]
    pub fn push(&mut self, update: TableUpdate) {
        self.0.push(update);
    }

    /// Adds a [`Change::Replace`].
    #[inline]
    pub fn replace(&mut self, table: TableId, row: Row) {
        self.push(TableUpdate { table, change: Change::Replace(row) });
    }

    /// Adds a [`Change::Delete`].
    pub fn delete(&mut self, table: TableId, key: Vec<Value>) {
        self.push(TableUpdate { table, change: Change::Delete(Key(key)) });
    }

    /// Takes the updates out, in order.
    pub fn drain(&mut self) -> impl Iterator<Item = TableUpdate> {
        self.0.drain(..)
    }
}

impl Deref for Updates {
    type Target = [TableUpdate];

    fn deref(&self) -> &[TableUpdate] {
        &self.0
    }
}

/// Why a [`Change`] cannot be applied to a table.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SchemaMismatch {
    /// The decoder is at fault: it broke its own schema.
    #[error("{0}")]
    Schema(String),
    /// The data is at fault: no sink could store it faithfully.
    #[error("{0}")]
    Unstorable(String),
}

impl Change {
    /// Checks the change against `table`. Sinks rely on this having passed.
    ///
    /// # Errors
    /// See [`SchemaMismatch`].
    pub fn check(&self, table: &TableInfo) -> Result<(), SchemaMismatch> {
        let key_columns = table.key_columns();
        match self {
            Change::Replace(row) => {
                check_count(row.len(), table.columns().len())?;
                let (key, values) = row.split_at(key_columns.len());
                check_key(key, key_columns)?;
                check_indexed(row, table)?;
                values.iter().zip(table.value_columns()).try_for_each(|(v, c)| check_value(v, c))
            }
            Change::Patch { key, set, cleared } => {
                check_key(&key.0, key_columns)?;
                let nulls = cleared.iter().map(|id| (id, &Value::Null));
                for (id, value) in set.iter().map(|(id, value)| (id, value)).chain(nulls) {
                    if !(key_columns.len()..table.columns().len()).contains(&id.0) {
                        let problem = "a patch names a key column or no column";
                        return Err(SchemaMismatch::Schema(problem.into()));
                    }
                    check_value(value, &table.columns()[id.0])?;
                }
                Ok(())
            }
            Change::Delete(key) => check_key(&key.0, key_columns),
            Change::DeletePrefix(key) => {
                check_key(&key.0, key_columns.get(..key.0.len()).unwrap_or(key_columns))
            }
        }
    }

    /// Roughly the bytes of memory that the change holds.
    pub fn size(&self) -> usize {
        let size = |value: &Value| size_of::<Value>() + value.size();
        match self {
            Change::Replace(values)
            | Change::Delete(Key(values))
            | Change::DeletePrefix(Key(values)) => values.iter().map(size).sum(),
            Change::Patch { key, set, .. } => {
                key.0.iter().chain(set.iter().map(|(_, value)| value)).map(size).sum()
            }
        }
    }
}

#[inline]
fn check_count(values: usize, columns: usize) -> Result<(), SchemaMismatch> {
    if values != columns {
        let problem = format!("{values} values were given for {columns} columns");
        return Err(SchemaMismatch::Schema(problem));
    }
    Ok(())
}

fn check_key(key: &[Value], columns: &[Column]) -> Result<(), SchemaMismatch> {
    check_count(key.len(), columns.len())?;
    for (value, column) in key.iter().zip(columns) {
        check_value(value, column)?;
        let problem = match value {
            Value::Null => "has no value",
            Value::Time(time) if time.split_micros().1 != 0 => "is finer than a microsecond",
            _ => continue,
        };
        return Err(SchemaMismatch::Unstorable(format!("key column `{}` {problem}", column.name)));
    }
    check_size(key, "the key is")
}

#[inline]
fn check_size<'a>(
    values: impl IntoIterator<Item = &'a Value>,
    subject: &str,
) -> Result<(), SchemaMismatch> {
    if values.into_iter().map(Value::size).sum::<usize>() <= MAX_KEY_BYTES {
        return Ok(());
    }
    Err(SchemaMismatch::Unstorable(format!("{subject} longer than {MAX_KEY_BYTES} bytes")))
}

/// One row that is too long for an index would fail every later run.
fn check_indexed(row: &Row, table: &TableInfo) -> Result<(), SchemaMismatch> {
    if table.indexes().is_empty() || row.iter().map(Value::size).sum::<usize>() <= MAX_KEY_BYTES {
        return Ok(());
    }
    for index in table.indexes() {
        let columns = index.parts.iter().filter(|part| part.path.is_empty());
        let values = columns.filter_map(|part| row.get(table.column(&part.column).ok()?.0));
        check_size(values, "the fields of an index are")?;
    }
    Ok(())
}

#[inline]
fn check_value(value: &Value, column: &Column) -> Result<(), SchemaMismatch> {
    match (value, column.ty) {
        (Value::Float(number), ColumnType::Float) if !number.is_nan() => Ok(()),
        (Value::Int(number), ColumnType::Int32) if i32::try_from(*number).is_ok() => Ok(()),
        (Value::Null, _)
        | (Value::Bool(_), ColumnType::Bool)
        | (Value::Int(_), ColumnType::Int64)
        | (Value::Uint(_), ColumnType::Uint64)
        | (Value::Decimal(_), ColumnType::Decimal)
        | (Value::Text(_), ColumnType::Text)
        | (Value::Bytes(_), ColumnType::Bytes)
        | (Value::Time(_), ColumnType::Time)
        | (Value::Json(_), ColumnType::Json) => Ok(()),
        _ => Err(wrong_type(value, column)),
    }
}

#[cold]
fn wrong_type(value: &Value, Column { name, ty, .. }: &Column) -> SchemaMismatch {
    match (value, ty) {
        (Value::Float(_), ColumnType::Float) => {
            SchemaMismatch::Unstorable(format!("`{name}` is NaN, which SQLite cannot hold"))
        }
        _ => SchemaMismatch::Schema(format!(
            "column `{name}` is {ty:?} and cannot hold this Value::{}",
            value.kind()
        )),
    }
}
