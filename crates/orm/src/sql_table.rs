//! One ORM table as a SQL table: its columns, and a row from a key and a value.

use prost_reflect::Kind as Declared;
use rowcast_proto::wire;
use rowcast_table::{
    Column, ColumnType, DecodeError, MessageColumns, ORIGINAL_COLUMN, Row, TableId, TableInfo,
    TableSchema, Text, Types, Value,
};

use crate::key::{Kind, Part};
use crate::schema::TableFormat;
use crate::{SchemaError, message};

pub(crate) struct SqlTable {
    pub(crate) id: TableId,
    fields: MessageColumns,
    key: Vec<KeyColumn>,
    /// The positions of the other fields.
    values: Vec<usize>,
}

/// How a field of the primary key is shown. Different keys must give different values, or one row
/// would replace another.
enum KeyColumn {
    /// As the field at this position is.
    Field(usize),
    /// As its name. A value without one fails, as its key would change once it gained a name.
    Enum(usize, Vec<i64>),
    /// To the microsecond, and the nanoseconds in a column of their own.
    Time(usize),
    /// As it is written, even if it is declared a number: `1.0` and `1.00` are two keys.
    Text,
    Bytes,
}

/// The ORM allows it, but a SQL key cannot be null.
fn unset_time() -> DecodeError {
    DecodeError::new("a time in the key is not set")
}

impl SqlTable {
    /// Adds the table to `schema`.
    pub(crate) fn new(
        table: &TableFormat,
        types: &Types,
        schema: &mut TableSchema,
    ) -> Result<SqlTable, SchemaError> {
        let definition = &table.definition;
        let mut fields =
            MessageColumns::new(types, &definition.message).map_err(SchemaError::new)?;
        for (field, type_name) in &definition.column_types {
            fields.retype(field, type_name).map_err(|it| SchemaError::new(it).blaming(field))?;
        }
        let columns = fields.columns();

        let (mut key, mut key_columns) = (Vec::new(), Vec::new());
        if definition.is_singleton {
            key_columns.push(Column::new("_id", ColumnType::Int32));
        }
        let mut values: Vec<usize> = (0..columns.len()).collect();
        for field in &table.primary.key {
            let name = &field.name;
            let wrong = |problem| {
                SchemaError::new(format!("`{name}` of `{}` {problem}", table.name())).blaming(name)
            };
            let position = (columns.iter().position(|column| column.name == *name))
                .ok_or_else(|| wrong("is missing from another definition of the message"))?;
            values.retain(|other| *other != position);
            let declared = table.message.get_field(field.number).map(|field| field.kind());
            let (shown, ty) = match (field.kind, columns[position].ty, declared) {
                (Kind::Bytes, ColumnType::Text, _) => {
                    (KeyColumn::Field(position), ColumnType::Text)
                }
                _ if definition.column_types.contains_key(name) => {
                    return Err(wrong("is in the primary key, so it cannot be a number or JSON"));
                }
                (Kind::String, ..) => (KeyColumn::Text, ColumnType::Text),
                (Kind::Bytes, ..) => (KeyColumn::Bytes, ColumnType::Bytes),
                (Kind::Timestamp, ty, _) => (KeyColumn::Time(position), ty),
                (_, ty, Some(Declared::Enum(names))) => {
                    let known = names.values().map(|value| value.number().into()).collect();
                    (KeyColumn::Enum(position, known), ty)
                }
                (_, ty, _) => (KeyColumn::Field(position), ty),
            };
            key_columns.push(Column::new(name, ty));
            if let KeyColumn::Time(_) = shown {
                key_columns.push(Column::new(format!("_{name}_nanos"), ColumnType::Int32));
            }
            key.push(shown);
        }

        let original = Column::new(ORIGINAL_COLUMN, ColumnType::Bytes);
        let value_columns = values.iter().map(|position| columns[*position].clone());
        let name = &definition.sql_name;
        let info = TableInfo::new(name, key_columns, value_columns.chain([original]));
        let mut info = info.map_err(|error| SchemaError::new(error).blaming(name))?;
        for index in &table.indexes {
            // JSON cannot be indexed whole, and what follows it would be of no use.
            let is_indexable = |name: &&str| {
                info.columns().iter().any(|it| it.name == *name && it.ty != ColumnType::Json)
            };
            let names = index.declared().iter().map(|field| field.name.as_str());
            let parts: Vec<&str> = names.take_while(is_indexable).collect();
            if !parts.is_empty() {
                info.add_index(&parts).map_err(SchemaError::new)?;
            }
        }
        let id = schema.add(info).map_err(|error| {
            SchemaError::new(format!("{error}; use `rename` for `{}`", table.name()))
        })?;
        Ok(SqlTable { id, fields, key, values })
    }

    /// The values of the key columns, and given a `value`, those of all the others.
    pub(crate) fn row(
        &self,
        table: &TableFormat,
        key: &[Part],
        value: Option<&[u8]>,
    ) -> Result<Row, DecodeError> {
        let message = table.whole_row(key, value.unwrap_or_default())?;
        let (mut fields, is_complete) = self.fields.read(&message)?;
        let mut row = Row::with_capacity(fields.len() + 2);
        if key.is_empty() {
            row.push(Value::Int(1));
        }
        for (column, part) in self.key.iter().zip(key) {
            match (column, part) {
                (_, Part::Time(None)) => return Err(unset_time()),
                (KeyColumn::Text, Part::Bytes(text)) => row.push(Text::from_bytes(text).into()),
                (KeyColumn::Bytes, Part::Bytes(bytes)) => row.push(bytes.clone().into()),
                (KeyColumn::Enum(_, known), Part::Signed(number)) if !known.contains(number) => {
                    return Err(DecodeError::new(format!("the key's enum has no value {number}")));
                }
                (KeyColumn::Field(at) | KeyColumn::Enum(at, _), _) => {
                    row.push(std::mem::take(&mut fields[*at]));
                }
                (KeyColumn::Time(at), _) if let Value::Time(time) = fields[*at] => {
                    let (micros, nanos) = time.split_micros();
                    row.extend([micros.into(), Value::Int(nanos.into())]);
                }
                _ => return Err(unset_time()),
            }
        }
        if let Some(value) = value {
            self.complete(&mut row, fields, (!is_complete).then_some(value));
        }
        Ok(row)
    }

    /// Fails with the field of a whole row that no column could hold. It does not quote the value.
    pub(crate) fn check(&self, table: &TableFormat, row: &[u8]) -> Result<(), String> {
        if self.fields.read(row).is_ok() {
            return Ok(());
        }
        let mut fields = wire::fields(row).flatten();
        let culprit = fields.find(|field| self.fields.read(&message::join([*field])).is_err());
        let culprit = culprit.and_then(|(number, _)| table.message.get_field(number));
        let name = culprit.as_ref().map_or("a field", |field| field.name());
        Err(match table.definition.column_types.get(name) {
            Some(type_name) => format!("`{name}` is not of its column's type, `{type_name}`"),
            None => format!(
                "`{name}` has a value that is not valid in SQL, such as a time out of range"
            ),
        })
    }

    /// The row with these key columns and this value.
    pub(crate) fn redo(&self, key: &[Value], value: &[u8]) -> Option<Row> {
        let (mut row, (fields, is_complete)) = (key.to_vec(), self.fields.read(value).ok()?);
        self.complete(&mut row, fields, (!is_complete).then_some(value));
        Some(row)
    }

    fn complete(&self, row: &mut Row, mut fields: Vec<Value>, original: Option<&[u8]>) {
        row.extend(self.values.iter().map(|position| std::mem::take(&mut fields[*position])));
        row.push(original.into());
    }
}
