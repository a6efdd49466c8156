use prost::Message;

use crate::{
    Change, Column, ColumnId, ColumnType, DecodeError, Key, MessageColumns, ORIGINAL_COLUMN, Row,
    SchemaError, TableId, TableInfo, TableSchema, TableUpdate, Types, Value,
};

/// A table whose columns are the fields of a protobuf message, updated by sending such messages.
///
/// ```
/// use rowcast_table::{Change, MessageTable, TableSchema, Types, Value};
///
/// #[derive(Clone, prost::Message)]
/// struct Item {
///     #[prost(string, tag = "1")]
///     sku: String,
///     #[prost(uint32, tag = "2")]
///     stock: u32,
/// }
///
/// let types = Types::parse("syntax = 'proto3'; message Item { string sku = 1; uint32 stock = 2; }")?;
/// let mut schema = TableSchema::new();
/// let items = MessageTable::builder("shop_items", "Item").key(["sku"]).build(&types, &mut schema)?;
///
/// let update = items.replace(&Item { sku: "tea".into(), stock: 3 })?;
/// assert_eq!(update.change, Change::Replace(vec!["tea".into(), Value::Int(3), Value::Null]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// The last column is [`ORIGINAL_COLUMN`].
#[derive(Clone)]
pub struct MessageTable {
    id: TableId,
    info: TableInfo,
    fields: MessageColumns,
    column_of_field: Vec<ColumnId>,
}

/// Defines a [`MessageTable`].
#[derive(Clone, Debug)]
#[must_use]
pub struct MessageTableBuilder {
    name: String,
    message: String,
    key: Vec<String>,
    indexes: Vec<Vec<String>>,
}

impl MessageTableBuilder {
    /// The fields that form the primary key.
    pub fn key(mut self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.key = fields.into_iter().map(Into::into).collect();
        self
    }

    /// Adds a secondary index; see [`TableInfo::add_index`].
    pub fn index(mut self, parts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.indexes.push(parts.into_iter().map(Into::into).collect());
        self
    }

    /// Adds the table to `schema`.
    ///
    /// # Errors
    /// If `types` lacks the message, the message lacks a named field, or the table is not valid.
    pub fn build(
        self,
        types: &Types,
        schema: &mut TableSchema,
    ) -> Result<MessageTable, SchemaError> {
        let fields = MessageColumns::new(types, &self.message)?;
        let key = self.key.iter().map(|name| fields.field(name).map(|(_, field)| field.into()));
        let key: Vec<Column> = key.collect::<Result<_, _>>()?;
        let values = fields.columns().iter().filter(|it| !self.key.contains(&it.name)).cloned();
        let original = Column::new(ORIGINAL_COLUMN, ColumnType::Bytes);
        let mut info = TableInfo::new(&self.name, key, values.chain([original]))?;
        self.indexes.iter().try_for_each(|parts| info.add_index(parts))?;
        let column_of_field =
            fields.columns().iter().map(|it| info.column(&it.name)).collect::<Result<_, _>>()?;
        Ok(MessageTable { id: schema.add(info.clone())?, info, fields, column_of_field })
    }
}

impl MessageTable {
    /// Starts the definition of table `name`, whose rows are messages of the fully named type.
    pub fn builder(name: impl Into<String>, message: impl Into<String>) -> MessageTableBuilder {
        let (name, message) = (name.into(), message.into());
        MessageTableBuilder { name, message, key: Vec::new(), indexes: Vec::new() }
    }

    /// The table's id in the schema that it was built into.
    pub fn id(&self) -> TableId {
        self.id
    }

    /// Makes `message` the whole row.
    ///
    /// # Errors
    /// If it is not of the table's message type.
    pub fn replace(&self, message: &impl Message) -> Result<TableUpdate, DecodeError> {
        self.replace_encoded(&message.encode_to_vec())
    }

    /// Like [`replace`](MessageTable::replace), for a message that is still bytes.
    ///
    /// # Errors
    /// If they are not of the table's message type.
    pub fn replace_encoded(&self, bytes: &[u8]) -> Result<TableUpdate, DecodeError> {
        Ok(self.update(Change::Replace(self.read(bytes)?.0)))
    }

    /// Sets the fields that are present in `message`, makes those named in `cleared` null, and
    /// leaves the rest. Protobuf does not send a zero, so only a field that is declared `optional`
    /// can be patched to one.
    ///
    /// # Errors
    /// If it is not of the table's message type, or `cleared` names no field outside the key.
    pub fn patch(
        &self,
        message: &impl Message,
        cleared: &[&str],
    ) -> Result<TableUpdate, DecodeError> {
        let key_len = self.info.key_columns().len();
        let cleared = cleared.iter().map(|name| match self.info.column(name) {
            Ok(column) if column.0 >= key_len => Ok(column),
            _ => Err(DecodeError::new(format!("`{name}` is not a field that can be cleared"))),
        });
        let cleared = cleared.collect::<Result<_, _>>()?;
        let (mut row, present) = self.read(&message.encode_to_vec())?;
        let present = present.into_iter().filter(|column| column.0 >= key_len);
        let set = present.map(|column| (column, std::mem::take(&mut row[column.0]))).collect();
        Ok(self.update(Change::Patch { key: self.key(row), set, cleared }))
    }

    /// Deletes the row with the key fields of `message`.
    ///
    /// # Errors
    /// If it is not of the table's message type.
    pub fn delete(&self, message: &impl Message) -> Result<TableUpdate, DecodeError> {
        let (row, _) = self.read(&message.encode_to_vec())?;
        Ok(self.update(Change::Delete(self.key(row))))
    }

    /// The row, and the columns that the bytes gave a value.
    fn read(&self, bytes: &[u8]) -> Result<(Row, Vec<ColumnId>), DecodeError> {
        let mut row = vec![Value::Null; self.info.columns().len()];
        let mut present = Vec::new();
        let is_complete = self.fields.each_field(bytes, |field, value, is_present| {
            let column = self.column_of_field[field];
            row[column.0] = value;
            present.extend(is_present.then_some(column));
        })?;
        if !is_complete {
            let original = ColumnId(row.len() - 1);
            row[original.0] = bytes.into();
            present.push(original);
        }
        Ok((row, present))
    }

    fn key(&self, mut row: Row) -> Key {
        row.truncate(self.info.key_columns().len());
        Key(row)
    }

    fn update(&self, change: Change) -> TableUpdate {
        TableUpdate { table: self.id, change }
    }
}
