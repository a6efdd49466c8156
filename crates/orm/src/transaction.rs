//! Writing. Each operation works out all that it changes, and checks it, before it changes any.

use std::ops::Deref;
use std::sync::Arc;

use prost::Message;
use rowcast_proto::wire;

use crate::error::Result;
use crate::journal::{self, Change, Position};
use crate::key::Part;
use crate::schema::{IndexFormat, Role, TableFormat};
use crate::store::Changes;
use crate::writer::WriterGuard;
use crate::{Error, OrmDecoder, Store, View, Writes, message};

/// Writes that become visible and durable together, at [`commit`](Transaction::commit). Dropping it
/// undoes them. It is also a [`View`], which shows them.
#[must_use = "nothing is written until it is committed"]
pub struct Transaction<'a> {
    pub(crate) view: View<'a>,
    pub(crate) store: &'a dyn Store,
    pub(crate) decoder: &'a OrmDecoder,
    /// Bookkeeping that commits with the rows.
    pub(crate) journal: Changes,
    pub(crate) _writer: WriterGuard<'a>,
}

/// What a write expects to find under its key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expect {
    Nothing,
    Row,
    Either,
}

impl<'a> Deref for Transaction<'a> {
    type Target = View<'a>;

    fn deref(&self) -> &View<'a> {
        &self.view
    }
}

impl Transaction<'_> {
    /// Commits the writes and their record in the change log, and returns the commit's number.
    /// Without any writes there is no commit, and the number is the last one's.
    ///
    /// # Errors
    /// If the store fails. It then has all of the writes or none.
    pub fn commit(self) -> Result<u64, Error> {
        let View { schema, snapshot, pending, .. } = self.view;
        let mut head = Position::head(&*snapshot)?;
        // An open snapshot would keep the store from reusing what this commit replaces.
        drop(snapshot);
        let is_logged =
            |key| matches!(schema.locate(key), Some((_, Role::Row(_) | Role::Sequence)));
        let logged = pending.iter().filter(|(key, _)| is_logged(key));
        let changes: Vec<_> =
            logged.map(|(key, value)| Change { key: key.clone(), value: value.clone() }).collect();
        let mut writes = Writes { data: pending, journal: self.journal };
        if !changes.is_empty() {
            head = journal::record(head, changes, &mut writes.journal)?;
        }
        if !writes.data.is_empty() || !writes.journal.is_empty() {
            self.store.commit(writes)?;
        }
        Ok(head.commit)
    }

    /// Writes a canonical message, and returns the row as it will be read.
    pub(crate) fn put<M: Message + Default>(
        &mut self,
        table: &TableFormat,
        row: &[u8],
        mut expect: Expect,
    ) -> Result<M> {
        let fields = message::split(row).map_err(|error| table.damaged(error))?;
        let mut parts = table.parts(&table.primary.key, &fields)?;
        let mut changes = Changes::new();
        if let Some(sequence) = &table.sequence {
            expect = match (parts[0] == Part::Unsigned(0), expect) {
                (true, Expect::Nothing | Expect::Either) => {
                    let id = (self.last_id(table)?.checked_add(1))
                        .ok_or_else(|| Error::IdsExhausted { table: table.name() })?;
                    let mut counter = Vec::new();
                    wire::put_varint(&mut counter, id);
                    changes.insert(sequence.clone(), Some(counter));
                    parts[0] = Part::Unsigned(id);
                    Expect::Nothing
                }
                (false, Expect::Nothing) => {
                    return Err(Error::IdAlreadySet { table: table.name() });
                }
                _ => Expect::Row,
            };
        }
        let key = table.key(&table.primary, &parts)?;
        match (self.get(&key)?, expect) {
            (Some(_), Expect::Nothing) => return Err(Error::AlreadyExists { table: table.name() }),
            (None, Expect::Row) => return Err(Error::NotFound { table: table.name() }),
            (Some(old), _) => changes.extend(self.unindex(table, &key, &old)?),
            (None, _) => {}
        }

        let value = message::join(fields.into_iter().filter(|it| !table.is_key_field(it.0)));
        // The row is read back through its key, which may not tell an unset time from zero.
        let row = self.open_row(table, &key, &value)?;
        for index in &table.indexes {
            self.index(table, index, &row, &mut changes)?;
        }
        self.decoder.check(table, &row).map_err(|problem| table.invalid_row(problem))?;
        let value = self.values.seal(table, &key, value).map_err(|it| table.payload_error(it))?;
        changes.insert(key, Some(value));
        let row = table.decode(&row)?;
        self.view.pending.extend(changes);
        Ok(row)
    }

    /// Deletes the row at `key`, and returns whether there was one.
    pub(crate) fn remove(&mut self, table: &Arc<TableFormat>, key: Vec<u8>) -> Result<bool> {
        self.check_handle(table)?;
        let Some(old) = self.get(&key)? else { return Ok(false) };
        let mut changes = match self.unindex(table, &key, &old) {
            Err(Error::Payload { .. }) => self.unindex_by_search(table, &key)?,
            deletions => deletions?,
        };
        changes.insert(key, None);
        self.view.pending.extend(changes);
        Ok(true)
    }

    /// Adds to `changes` the entry of `row`, unless another row holds it.
    pub(crate) fn index(
        &self,
        table: &TableFormat,
        index: &IndexFormat,
        row: &[u8],
        changes: &mut Changes,
    ) -> Result<()> {
        let (key, value) = table.entry(index, row)?;
        let is_taken = match changes.get(&key) {
            Some(changed) => changed.is_some(),
            None => !index.value.is_empty() && self.get(&key)?.is_some(),
        };
        if is_taken {
            return Err(Error::NotUnique { table: table.name(), fields: index.field_names() });
        }
        changes.insert(key, Some(value));
        Ok(())
    }

    /// The deletions of the index entries of a stored row.
    fn unindex(&self, table: &TableFormat, key: &[u8], value: &[u8]) -> Result<Changes> {
        if table.indexes.is_empty() {
            return Ok(Changes::new());
        }
        let row = self.open_row(table, key, value)?;
        table.indexes.iter().map(|index| Ok((table.entry(index, &row)?.0, None))).collect()
    }

    /// The same, by a search of the indexes, for a row that cannot be opened.
    fn unindex_by_search(&self, table: &TableFormat, key: &[u8]) -> Result<Changes> {
        let mut deletions = Changes::new();
        for index in &table.indexes {
            for entry in self.under(&index.prefix)? {
                let entry = entry?;
                if table.row_key(index, &entry)? == key {
                    deletions.insert(entry.0, None);
                    break;
                }
            }
        }
        Ok(deletions)
    }
}
