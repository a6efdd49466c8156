use std::collections::BTreeMap;

use prost_reflect::DescriptorPool;
use rowcast_table::{Descriptors, OrmLayout, TimeEncoding};

use super::definition::{Definition, TableDefinition};
use super::{Declaration, Schema, files, names};
use crate::SchemaError;

/// Gathers the tables of a [`Schema`].
#[derive(Clone, Debug)]
#[must_use]
pub struct SchemaBuilder {
    definition: Definition,
    pools: Result<Vec<DescriptorPool>, SchemaError>,
    files: Vec<(u32, String)>,
    renamed: BTreeMap<String, String>,
    column_types: BTreeMap<String, String>,
}

impl SchemaBuilder {
    pub(super) fn new(name: &str, pools: Result<Vec<DescriptorPool>, SchemaError>) -> Self {
        let mut definition = Definition::default();
        definition.name = name.to_owned();
        let (renamed, column_types) = Default::default();
        SchemaBuilder { definition, pools, files: Vec::new(), renamed, column_types }
            .time_encoding(TimeEncoding::Beta)
    }

    /// For a chain, whose schema is never stored and whose time encoding is never guessed.
    pub(crate) fn of_layout<'a>(
        store: &str,
        layout: &OrmLayout,
        descriptors: impl IntoIterator<Item = &'a Descriptors>,
    ) -> SchemaBuilder {
        let plain = store.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let name = layout.table_prefix.as_ref().unwrap_or(&plain);
        let mut builder = SchemaBuilder {
            files: layout.files.clone().into_iter().collect(),
            renamed: layout.rename.clone(),
            column_types: layout.columns.clone(),
            ..SchemaBuilder::new(name, descriptors.into_iter().map(pool_of).collect())
        };
        builder.definition.set_time_encoding(layout.time_encoding);
        builder.prefix(&layout.prefix)
    }

    /// Adds the tables that a file's options declare, under a file id from 1. `name` is the file's
    /// import name or its package.
    pub fn file(mut self, id: u32, name: &str) -> Self {
        self.files.push((id, name.to_owned()));
        self
    }

    /// Adds a table or a singleton that is declared in Rust.
    pub fn declare(mut self, declaration: Declaration) -> Self {
        self.definition.tables.push(declaration.0);
        self
    }

    /// Puts these bytes before every key. By default there are none.
    pub fn prefix(mut self, prefix: &[u8]) -> Self {
        self.definition.prefix = prefix.to_vec();
        self
    }

    /// How keys hold times. By default as the Go ORM's last release does: [`TimeEncoding::Beta`].
    pub fn time_encoding(mut self, encoding: TimeEncoding) -> Self {
        self.definition.set_time_encoding(Some(encoding));
        self
    }

    /// Gives a message's SQL table another name than `<schema>_<plural of the message>`.
    pub fn rename(mut self, message: &str, table: &str) -> Self {
        self.renamed.insert(message.to_owned(), table.to_owned());
        self
    }

    /// Gives a string or bytes field a type in SQL, such as `decimal` for an amount. `field` is
    /// `shop.Item.price`, `Item.price`, or `price` for every table that has one.
    pub fn column(mut self, field: &str, type_name: &str) -> Self {
        self.column_types.insert(field.to_owned(), type_name.to_owned());
        self
    }

    /// The schema.
    ///
    /// # Errors
    /// If a table breaks a rule of the ORM, or could not be a table in SQL.
    pub fn build(self) -> Result<Schema, SchemaError> {
        let mut schema = self.compile()?;
        let files = schema.tables.iter().map(|table| table.message.parent_file());
        schema.definition.descriptors = files::descriptor_set(files);
        // Better now than when the first indexer meets the store.
        schema.decoder()?;
        Ok(schema)
    }

    /// The schema, without descriptors of its own.
    pub(crate) fn compile(self) -> Result<Schema, SchemaError> {
        let (mut definition, pools) = (self.definition, self.pools?);
        for (id, name) in &self.files {
            let in_file = |table| TableDefinition { file_id: Some(*id), ..table };
            definition.tables.extend(files::tables(&pools, name)?.into_iter().map(in_file));
        }
        definition.tables.sort_by_key(|table| (table.file_id, table.id));
        for table in &mut definition.tables {
            table.indexes.sort_by_key(|index| index.id);
            table.sql_name = names::sql_name(&definition.name, table);
        }
        for (message, sql_name) in &self.renamed {
            let mut named =
                definition.tables.iter_mut().filter(|it| names::is_short_for(message, &it.message));
            let (Some(table), None) = (named.next(), named.next()) else {
                let problem = format!("`{message}` is not the message of exactly one table");
                return Err(SchemaError::new(problem).blaming(message));
            };
            table.sql_name.clone_from(sql_name);
        }
        set_column_types(&mut definition.tables, &self.column_types, &pools)?;
        Schema::compile(definition, &pools)
    }
}

/// Of two names for one field, the longer counts.
fn set_column_types(
    tables: &mut [TableDefinition],
    column_types: &BTreeMap<String, String>,
    pools: &[DescriptorPool],
) -> Result<(), SchemaError> {
    let mut column_types: Vec<_> = column_types.iter().collect();
    column_types.sort_by_key(|(name, _)| name.len());
    for (name, type_name) in column_types {
        let mut is_used = false;
        for table in &mut *tables {
            let message = super::find_message(pools, &table.message)?;
            for field in message.fields().filter(|it| names::is_short_for(name, it.full_name())) {
                table.column_types.insert(field.name().to_owned(), type_name.clone());
                is_used = true;
            }
        }
        if !is_used {
            return Err(SchemaError::new(format!("no table has a field `{name}`")).blaming(name));
        }
    }
    Ok(())
}

pub(super) fn pool_of(descriptors: &Descriptors) -> Result<DescriptorPool, SchemaError> {
    DescriptorPool::decode(&descriptors.encode()[..]).map_err(SchemaError::new)
}
