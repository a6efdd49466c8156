//! Which tables there are, and how their bytes are laid out.

pub(crate) mod compatibility;
mod declaration;
pub(crate) mod definition;
pub(crate) mod files;
mod format;
pub(crate) mod names;

use std::sync::Arc;

use itertools::Itertools;
use prost_reflect::{DescriptorPool, MessageDescriptor};

pub use declaration::Declaration;
pub(crate) use definition::Definition;
pub(crate) use format::{IndexFormat, Role, TableFormat, decode_sequence};

use crate::SchemaError;

/// A set of tables under one name. It hands out their typed handles, and their decoder.
#[derive(Clone, Debug)]
pub struct Schema {
    pub(crate) definition: Definition,
    /// In the order of their prefixes, none of which starts another.
    pub(crate) tables: Vec<Arc<TableFormat>>,
}

impl Schema {
    /// The schema that a store has recorded.
    pub(crate) fn recorded(definition: Definition) -> Result<Schema, SchemaError> {
        let pool = DescriptorPool::decode(&definition.descriptors[..]).map_err(SchemaError::new)?;
        Schema::compile(definition, &[pool])
    }

    pub(crate) fn compile(
        definition: Definition,
        pools: &[DescriptorPool],
    ) -> Result<Schema, SchemaError> {
        let mut tables: Vec<Arc<TableFormat>> = Vec::new();
        for table in &definition.tables {
            let table = TableFormat::new(&definition, table, find_message(pools, &table.message)?)?;
            for other in &tables {
                let (a, b) = (other.name(), table.name());
                if a == b {
                    return Err(SchemaError::new(format!("`{a}` is declared twice")));
                }
                let (ours, theirs) = (&table.prefix, &other.prefix);
                if ours.starts_with(theirs) || theirs.starts_with(ours) {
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

    /// The position of the table that `key` belongs to, and what it is there.
    pub(crate) fn locate<'a>(&'a self, key: &'a [u8]) -> Option<(usize, Role<'a>)> {
        let position = self.tables.partition_point(|it| it.prefix[..] <= *key).checked_sub(1)?;
        Some((position, self.tables[position].role(key)?))
    }

    /// The table or the singleton of `message`, as `kind` says.
    pub(crate) fn format(
        &self,
        kind: &str,
        message: &str,
    ) -> Result<Arc<TableFormat>, SchemaError> {
        let of_kind = || self.tables.iter().filter(|table| table.kind() == kind);
        of_kind().find(|table| table.definition.message == message).cloned().ok_or_else(|| {
            let known = of_kind().map(|table| table.name()).join(", ");
            SchemaError::new(format!("`{message}` is not a {kind}; these are: {known}"))
        })
    }
}

/// Of several definitions the first counts, as it does in [`rowcast_table::Types`].
pub(crate) fn find_message(
    pools: &[DescriptorPool],
    name: &str,
) -> Result<MessageDescriptor, SchemaError> {
    let missing = || SchemaError::new(rowcast_table::SchemaError::NoSuchMessage(name.to_owned()));
    pools.iter().find_map(|pool| pool.get_message_by_name(name)).ok_or_else(missing)
}
