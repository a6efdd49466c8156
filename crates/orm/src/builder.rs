//! The ways to a schema: from descriptors, from a `.proto` file, or from a layout.

use std::collections::BTreeMap;

use itertools::Itertools;
use prost_reflect::DescriptorPool;
use rowcast_table::document::DocumentError;
use rowcast_table::{Descriptors, Layout, Linker, TimeEncoding, Types};

use crate::schema::definition::{Definition, TableDefinition};
use crate::schema::{files, find_message, names};
use crate::{Declaration, OrmDecoder, Schema, SchemaError};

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

impl Schema {
    /// Starts a schema over the messages of `descriptors`. The names of its SQL tables start with
    /// `name`, which is of lower-case letters, digits and underscores.
    pub fn builder(name: &str, descriptors: &Descriptors) -> SchemaBuilder {
        SchemaBuilder::new(name, pool_of(descriptors).map(|pool| vec![pool]))
    }

    /// Starts a schema over the text of one `.proto` file, which is called `<name>.proto`. It may
    /// use Google's well-known types and the ORM's options without their definitions.
    pub fn from_proto(name: &str, proto: &str) -> SchemaBuilder {
        let link = || {
            let mut linker = Linker::new(&[]);
            linker.add_source(&format!("{name}.proto"), proto).map_err(SchemaError::new)?;
            let (descriptors, lacking) = linker.finish();
            if lacking.is_empty() {
                return pool_of(&descriptors);
            }
            let lacking = lacking.join(", ");
            Err(SchemaError::new(format!("these are not defined, or have a mistake: {lacking}")))
        };
        SchemaBuilder::new(name, link().map(|pool| vec![pool]))
    }
}

impl OrmDecoder {
    /// The decoder for a layout's `[orm]` section, if it has one. `types` must have been made from
    /// `descriptors`, in the same order.
    ///
    /// ```
    /// use rowcast_orm::OrmDecoder;
    /// use rowcast_table::{Layout, Linker, TableDecoder, Types};
    ///
    /// let mut linker = Linker::new(&[]);
    /// linker.add_source("shop/state.proto", r#"
    ///     syntax = "proto3";
    ///     message Item {
    ///         option (cosmos.orm.v1.table) = { id: 1, primary_key: { fields: "sku" } };
    ///         string sku = 1;
    ///     }
    /// "#)?;
    /// let (descriptors, _) = linker.finish();
    /// let layout = Layout::parse("shop.toml", r#"
    ///     store = "shop"
    ///     orm = { prefix = "0x07", files = { 1 = "shop/state.proto" } }
    /// "#)?;
    ///
    /// let decoder = OrmDecoder::from_layout(&layout, [&descriptors], &Types::new([&descriptors]))?;
    /// assert_eq!(decoder.unwrap().schema().tables()[0].name(), "shop_items");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the section does not fit the descriptors, or their tables are not valid.
    pub fn from_layout<'a>(
        layout: &Layout,
        descriptors: impl IntoIterator<Item = &'a Descriptors>,
        types: &Types,
    ) -> Result<Option<OrmDecoder>, DocumentError> {
        let Some(section) = layout.orm() else { return Ok(None) };
        let store = layout.store();
        let plain = store.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let name = section.table_prefix.as_ref().unwrap_or(&plain);
        let mut builder = SchemaBuilder {
            files: section.files.clone().into_iter().collect(),
            renamed: section.rename.clone(),
            column_types: section.columns.clone(),
            ..SchemaBuilder::new(name, descriptors.into_iter().map(pool_of).collect())
        };
        // A chain's time encoding is never guessed.
        builder.definition.set_time_encoding(section.time_encoding);
        let schema = builder.prefix(&section.prefix).compile();
        let decoder = schema.and_then(|schema| OrmDecoder::new(store, schema, types));
        decoder.map(Some).map_err(|error| layout.orm_error(error.culprit.as_deref(), &error))
    }
}

impl SchemaBuilder {
    fn new(name: &str, pools: Result<Vec<DescriptorPool>, SchemaError>) -> Self {
        let mut definition = Definition::default();
        definition.name = name.to_owned();
        let (renamed, column_types) = Default::default();
        SchemaBuilder { definition, pools, files: Vec::new(), renamed, column_types }
            .time_encoding(TimeEncoding::Beta)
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
        // A table that SQL cannot hold is refused now, and not when the store is first indexed.
        schema.decoder()?;
        Ok(schema)
    }

    /// The schema, without descriptors of its own.
    fn compile(self) -> Result<Schema, SchemaError> {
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
            let tables = definition.tables.iter_mut();
            let Ok(table) =
                tables.filter(|it| names::is_short_for(message, &it.message)).exactly_one()
            else {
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
    for (name, type_name) in column_types.iter().sorted_by_key(|(name, _)| name.len()) {
        let mut is_used = false;
        for table in &mut *tables {
            let message = find_message(pools, &table.message)?;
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

fn pool_of(descriptors: &Descriptors) -> Result<DescriptorPool, SchemaError> {
    DescriptorPool::decode(&descriptors.encode()[..]).map_err(SchemaError::new)
}
