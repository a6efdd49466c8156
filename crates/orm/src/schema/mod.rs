//! Which tables there are, and how their bytes are laid out.

mod builder;
pub(crate) mod compatibility;
mod declaration;
mod definition;
mod files;
mod format;
mod names;

use std::sync::Arc;

use prost_reflect::{DescriptorPool, MessageDescriptor};
use rowcast_table::{Descriptors, Linker, Types};

pub use builder::SchemaBuilder;
pub use declaration::Declaration;
pub(crate) use definition::Definition;
pub(crate) use format::{IndexFormat, Role, TableFormat, decode_sequence};

use crate::{Key, OrmDecoder, SchemaError, Singleton, Table};

/// A set of tables under one name. It hands out their typed handles, and their decoder.
#[derive(Clone, Debug)]
pub struct Schema {
    pub(crate) definition: Definition,
    /// In the order of their prefixes, none of which starts another.
    pub(crate) tables: Vec<Arc<TableFormat>>,
}

impl Schema {
    /// Starts a schema over the messages of `descriptors`. The names of its SQL tables start with
    /// `name`, which is of lower-case letters, digits and underscores.
    pub fn builder(name: &str, descriptors: &Descriptors) -> SchemaBuilder {
        SchemaBuilder::new(name, builder::pool_of(descriptors).map(|pool| vec![pool]))
    }

    /// Starts a schema over the text of one `.proto` file, which is called `<name>.proto`. It may
    /// use Google's well-known types and the ORM's options without their definitions.
    pub fn from_proto(name: &str, proto: &str) -> SchemaBuilder {
        let link = || {
            let mut linker = Linker::new(&[]);
            linker.add_source(&format!("{name}.proto"), proto).map_err(SchemaError::new)?;
            match linker.finish() {
                (descriptors, lacking) if lacking.is_empty() => builder::pool_of(&descriptors),
                (_, lacking) => Err(SchemaError::new(format!(
                    "these are not defined, or have a mistake: {}",
                    lacking.join(", ")
                ))),
            }
        };
        SchemaBuilder::new(name, link().map(|pool| vec![pool]))
    }

    /// The schema that a store has recorded.
    pub(crate) fn recorded(definition: Definition) -> Result<Schema, SchemaError> {
        let pool = DescriptorPool::decode(&definition.descriptors[..]).map_err(SchemaError::new)?;
        Schema::compile(definition, &[pool])
    }

    fn compile(definition: Definition, pools: &[DescriptorPool]) -> Result<Schema, SchemaError> {
        let mut tables: Vec<Arc<TableFormat>> = Vec::new();
        for table in &definition.tables {
            let table = TableFormat::new(&definition, table, find_message(pools, &table.message)?)?;
            for other in &tables {
                let (a, b) = (other.name(), table.name());
                if a == b {
                    return Err(SchemaError::new(format!("`{a}` is declared twice")));
                }
                if other.prefix.starts_with(&table.prefix)
                    || table.prefix.starts_with(&other.prefix)
                {
                    let problem = format!("`{a}` and `{b}` would share keys; change an id");
                    return Err(SchemaError::new(problem));
                }
            }
            tables.push(Arc::new(table));
        }
        if tables.is_empty() {
            return Err(SchemaError::new("the schema has no tables; add a file or declare one"));
        }
        tables.sort_by(|a, b| a.prefix.cmp(&b.prefix));
        Ok(Schema { definition, tables })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// The table of the fully named message, whose rows are `M` and whose primary key is `K`.
    ///
    /// # Errors
    /// If there is no such table, or its primary key is not a `K`.
    pub fn table<M, K: Key>(&self, message: &str) -> Result<Table<M, K>, SchemaError> {
        Table::new(self.format(message, false)?)
    }

    /// The singleton of the fully named message, which is `M`.
    ///
    /// # Errors
    /// If there is no such singleton.
    pub fn singleton<M>(&self, message: &str) -> Result<Singleton<M>, SchemaError> {
        self.format(message, true).map(Singleton::new)
    }

    /// The decoder of its entries, in a store that has the schema's name.
    ///
    /// # Errors
    /// None for a schema that [`SchemaBuilder::build`] gave.
    pub fn decoder(&self) -> Result<OrmDecoder, SchemaError> {
        self.decoder_of(self.name())
    }

    pub(crate) fn decoder_of(&self, store: &str) -> Result<OrmDecoder, SchemaError> {
        let descriptors =
            Descriptors::decode(&self.definition.descriptors).map_err(SchemaError::new)?;
        OrmDecoder::new(store, self.clone(), &Types::new([&descriptors]))
    }

    /// The position of the table that `key` belongs to, and what it is there.
    pub(crate) fn locate<'a>(&'a self, key: &'a [u8]) -> Option<(usize, Role<'a>)> {
        let position = self.tables.partition_point(|it| it.prefix[..] <= *key).checked_sub(1)?;
        Some((position, self.tables[position].role(key)?))
    }

    fn format(&self, message: &str, is_singleton: bool) -> Result<Arc<TableFormat>, SchemaError> {
        let of_kind = || self.tables.iter().filter(|it| it.definition.is_singleton == is_singleton);
        of_kind().find(|table| table.definition.message == message).cloned().ok_or_else(|| {
            let kind = if is_singleton { "singleton" } else { "table" };
            let known: Vec<String> = of_kind().map(|table| table.name()).collect();
            SchemaError::new(format!(
                "`{message}` is not a {kind}; these are: {}",
                known.join(", ")
            ))
        })
    }
}

/// Of several definitions the first counts, as it does in [`Types`].
fn find_message(pools: &[DescriptorPool], name: &str) -> Result<MessageDescriptor, SchemaError> {
    pools
        .iter()
        .find_map(|pool| pool.get_message_by_name(name))
        .ok_or_else(|| SchemaError::new(rowcast_table::SchemaError::NoSuchMessage(name.to_owned())))
}
