use rowcast_proto::{FieldInfo, MessageId, wire};

use crate::codec::Codec;
use crate::{Column, ColumnType, DecodeError, SchemaError, Types, Value};

/// A message's fields as columns, for a decoder that lays out its own rows.
#[derive(Clone)]
pub struct MessageColumns {
    types: Types,
    name: String,
    message: MessageId,
    columns: Vec<Column>,
    /// The fields that are read as another type, with their positions.
    retyped: Vec<(usize, FieldInfo, Codec)>,
}

impl MessageColumns {
    /// The columns of the fully named message.
    ///
    /// # Errors
    /// If `types` lacks it.
    pub fn new(types: &Types, message: &str) -> Result<MessageColumns, SchemaError> {
        let name = message.to_owned();
        let Some(message) = types.find(&name) else { return Err(SchemaError::NoSuchMessage(name)) };
        let columns = types.fields(message).map(Column::from).collect();
        Ok(MessageColumns { types: types.clone(), name, message, columns, retyped: Vec::new() })
    }

    /// Reads a plain string or bytes field as the type that layouts call `type_name`, such as
    /// `decimal` or `account`. An empty value is then null.
    ///
    /// # Errors
    /// If there is no such field or type, or they do not go together.
    pub fn retype(&mut self, field: &str, type_name: &str) -> Result<(), SchemaError> {
        let (position, declared) = self.field(field)?;
        let fits = |codec: &Codec| match (declared.ty, codec.column_type()) {
            _ if !declared.is_plain || codec.width().is_some() => false,
            (ColumnType::Bytes, _) | (_, ColumnType::Decimal | ColumnType::Json) => true,
            _ => false,
        };
        let Some(codec) = Codec::named(type_name, self.types.dialect()).filter(fits) else {
            let problem = "cannot have that type: a plain string can be int, dec, decimal or json, \
                           and plain bytes can also be text, hex or a chain's address";
            return Err(SchemaError::Column {
                table: self.name.clone(),
                column: declared.name,
                problem,
            });
        };
        self.columns[position] = codec.column(field);
        self.retyped.retain(|(other, ..)| *other != position);
        self.retyped.push((position, declared, codec));
        Ok(())
    }

    /// The field called `name`, and its position.
    pub(crate) fn field(&self, name: &str) -> Result<(usize, FieldInfo), SchemaError> {
        let found = self.types.fields(self.message).enumerate().find(|(_, it)| it.name == name);
        found.ok_or_else(|| SchemaError::NoSuchField {
            message: self.name.clone(),
            field: name.into(),
        })
    }

    /// A column for each field, in the order of their numbers.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// A value for each column, and whether they say all that `bytes` do.
    ///
    /// # Errors
    /// If the bytes are not such a message.
    pub fn read(&self, bytes: &[u8]) -> Result<(Vec<Value>, bool), DecodeError> {
        let mut values = vec![Value::Null; self.columns.len()];
        let is_complete = self.each_field(bytes, |position, value, _| values[position] = value)?;
        for (position, field, codec) in &self.retyped {
            // It is null already if another member of its oneof came later.
            let is_set = values[*position] != Value::Null;
            values[*position] = match wire::bytes_field(bytes, field.number).filter(|_| is_set) {
                None | Some([]) => Value::Null,
                Some(bytes) => codec.decode(bytes).map_err(|error| error.within(&field.name))?,
            };
        }
        Ok((values, is_complete))
    }

    /// Like [`rowcast_proto::Types::read_fields`], so no field is retyped.
    pub(crate) fn each_field(
        &self,
        bytes: &[u8],
        emit: impl FnMut(usize, Value, bool),
    ) -> Result<bool, DecodeError> {
        self.types.read_fields(self.message, bytes, emit)
    }
}
