use super::types::{Kind, Shape};
use rowcast_proto::wire;

use super::{MessageId, Reader};
use crate::layout::Codec;
use crate::{Column, ColumnType, DecodeError, SchemaError, Types, Value};

/// A message's fields as columns, for a decoder that lays out its own rows.
#[derive(Clone)]
pub struct MessageColumns {
    types: Types,
    message: MessageId,
    columns: Vec<Column>,
    retyped: Vec<(usize, Codec)>,
}

impl MessageColumns {
    /// The columns of the fully named message.
    ///
    /// # Errors
    /// If `types` lacks it.
    pub fn new(types: &Types, message: &str) -> Result<MessageColumns, SchemaError> {
        let message = types.require(message)?;
        let columns = types.columns(message);
        Ok(MessageColumns { types: types.clone(), message, columns, retyped: Vec::new() })
    }

    /// Reads a plain string or bytes field as the type that layouts call `type_name`, such as
    /// `decimal` or `account`. An empty value is then null.
    ///
    /// # Errors
    /// If there is no such field or type, or they do not go together.
    pub fn retype(&mut self, field: &str, type_name: &str) -> Result<(), SchemaError> {
        let message = self.types.message(self.message);
        let position = message.fields.iter().position(|it| it.name == field).ok_or_else(|| {
            SchemaError::NoSuchField { message: message.name.clone(), field: field.to_owned() }
        })?;
        let declared = &message.fields[position];
        let fits = |codec: &Codec| match (&declared.kind, codec.column_type()) {
            _ if matches!(declared.shape, Shape::List | Shape::Map) => false,
            (Kind::Text, ColumnType::Decimal | ColumnType::Json) | (Kind::Bytes, _) => {
                codec.width().is_none()
            }
            _ => false,
        };
        let codec = Codec::named(type_name, self.types.dialect()).filter(fits).ok_or_else(
            || SchemaError::Column {
                table: message.name.clone(),
                column: field.to_owned(),
                problem: "cannot have that type: a plain string can be int, dec, decimal or json, \
                          and plain bytes can also be text, hex or a chain's address",
            },
        )?;
        self.columns[position] = codec.column(field);
        self.retyped.retain(|(other, _)| *other != position);
        self.retyped.push((position, codec));
        Ok(())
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
        let mut reader = Reader::new(&self.types);
        reader.fields(self.message, bytes, |position, value, _| values[position] = value)?;
        for (position, codec) in &self.retyped {
            let field = &self.types.message(self.message).fields[*position];
            // Null already if another member of its oneof came later.
            let is_set = values[*position] != Value::Null;
            values[*position] = match wire::bytes_field(bytes, field.number).filter(|_| is_set) {
                None | Some([]) => Value::Null,
                Some(bytes) => codec.decode(bytes).map_err(|error| error.within(&field.name))?,
            };
        }
        Ok((values, reader.complete))
    }
}
