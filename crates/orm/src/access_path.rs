//! What the typed handles share: reading and writing a table by its primary key or an index.

use std::any::type_name;
use std::sync::Arc;

use itertools::Itertools;
use prost::Message;

use crate::error::Result;
use crate::key::{fits, parts_of};
use crate::schema::{IndexFormat, TableFormat};
use crate::transaction::Expect;
use crate::{Error, Key, KeyOf, Pair, SchemaError, Transaction, View, message};

/// A table, with its primary key or one of its indexes.
#[derive(Clone)]
pub(crate) struct AccessPath {
    pub(crate) table: Arc<TableFormat>,
    pub(crate) index: Option<usize>,
}

impl AccessPath {
    /// Fails unless `K` is the type of the key.
    pub(crate) fn typed<K: Key>(
        table: Arc<TableFormat>,
        index: Option<usize>,
    ) -> Result<AccessPath, SchemaError> {
        let path = AccessPath { table, index };
        let fields = path.format().declared();
        if fits::<K>(fields) {
            return Ok(path);
        }
        let declared = fields.iter().map(|it| format!("{}: {:?}", it.name, it.kind)).join(", ");
        let (table, given) = (path.table.name(), type_name::<K>());
        Err(SchemaError::new(format!("this key of `{table}` is ({declared}), not `{given}`")))
    }

    pub(crate) fn format(&self) -> &IndexFormat {
        self.index.map_or(&self.table.primary, |index| &self.table.indexes[index])
    }

    /// The row that an entry on this path holds, or points at.
    pub(crate) fn row<M: Message + Default>(&self, view: &View<'_>, entry: &Pair) -> Result<M> {
        let (table, index) = (&self.table, self.format());
        if self.index.is_none() {
            return table.decode(&view.open_row(table, &entry.0, &entry.1)?);
        }
        let Some(row) = view.row(table, &table.row_key(index, entry)?)? else {
            let fields = index.field_names();
            return Err(table.damaged(format!("an entry of the index on `{fields}` has no row")));
        };
        table.decode(&row)
    }

    pub(crate) fn get<M: Message + Default>(
        &self,
        view: &View<'_>,
        key: Vec<u8>,
    ) -> Result<Option<M>> {
        view.check_handle(&self.table)?;
        view.get(&key)?.map(|value| self.row(view, &(key, value))).transpose()
    }

    pub(crate) fn key<K>(&self, key: impl KeyOf<K>) -> Result<Vec<u8>> {
        self.table.key(self.format(), &parts_of(key))
    }

    pub(crate) fn write<M: Message + Default>(
        &self,
        transaction: &mut Transaction<'_>,
        row: &M,
        expect: Expect,
    ) -> Result<M> {
        let row = self.encode(transaction, row)?;
        transaction.put(&self.table, &row, expect)
    }

    pub(crate) fn patch<M: Message + Default>(
        &self,
        transaction: &mut Transaction<'_>,
        patch: &M,
        cleared: &[&str],
    ) -> Result<M> {
        let (table, patch) = (&self.table, self.encode(transaction, patch)?);
        let number = |name: &&str| match table.message.get_field_by_name(name) {
            Some(field) if !table.is_key_field(field.number()) => Ok(field.number()),
            _ => Err(Error::NotClearable { table: table.name(), field: name.to_string() }),
        };
        let cleared: Vec<u32> = cleared.iter().map(number).try_collect()?;
        let old = transaction.row(table, &table.entry(&table.primary, &patch)?.0)?;
        let row = message::patched(&table.message, &old.unwrap_or_default(), &patch, &cleared);
        transaction.put(table, &row.map_err(|error| table.damaged(error))?, Expect::Either)
    }

    fn encode(&self, view: &View<'_>, row: &impl Message) -> Result<Vec<u8>> {
        view.check_handle(&self.table)?;
        let row = message::canonical(&self.table.message, &row.encode_to_vec());
        row.map_err(|error| self.table.invalid_row(error))
    }
}
