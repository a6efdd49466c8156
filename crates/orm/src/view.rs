//! Reading: a snapshot of the store, under the writes of a transaction if there is one.

use std::cmp::Ordering;
use std::ops::Bound;
use std::sync::Arc;

use crate::journal::Position;
use crate::schema::{TableFormat, decode_sequence};
use crate::store::Changes;
use crate::values::Values;
use crate::{Error, Pair, Schema, Snapshot, Space};

/// A [`Database`](crate::Database) as of one commit. Writers neither wait for it nor show in it.
pub struct View<'a> {
    pub(crate) schema: &'a Schema,
    pub(crate) values: Arc<Values>,
    pub(crate) snapshot: Box<dyn Snapshot + 'a>,
    pub(crate) pending: Changes,
}

impl View<'_> {
    /// The number of the commit that it shows. They count from 1, and 0 is an empty store.
    ///
    /// # Errors
    /// If the store cannot be read.
    pub fn latest_commit(&self) -> Result<u64, Error> {
        Ok(Position::head(&*self.snapshot)?.commit)
    }

    /// Every key and value as it is stored, in order: rows, index entries and counters.
    ///
    /// # Errors
    /// If the store cannot be read.
    pub fn entries(&self) -> Result<impl Iterator<Item = Result<Pair, Error>>, Error> {
        self.range(&[], None, false)
    }

    /// Another schema's handle would write rows without this one's indexes.
    pub(crate) fn admit(&self, table: &Arc<TableFormat>) -> Result<(), Error> {
        match self.schema.tables.iter().any(|own| Arc::ptr_eq(own, table)) {
            true => Ok(()),
            false => Err(Error::ForeignTable { table: table.name() }),
        }
    }

    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        match self.pending.get(key) {
            Some(value) => Ok(value.clone()),
            None => Ok(self.snapshot.get(Space::Data, key)?),
        }
    }

    /// The whole message of the row at `key`.
    pub(crate) fn row(&self, table: &TableFormat, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        self.get(key)?.map(|value| self.open_row(table, key, &value)).transpose()
    }

    pub(crate) fn open_row(
        &self,
        table: &TableFormat,
        key: &[u8],
        value: &[u8],
    ) -> Result<Vec<u8>, Error> {
        let value = (self.values.open(key, value))
            .map_err(|error| Error::Payload { table: table.name(), error })?;
        let parts = table.key_parts(key.get(table.primary.prefix.len()..).unwrap_or_default());
        parts.and_then(|parts| table.whole_row(&parts, &value)).map_err(|it| table.damaged(it))
    }

    pub(crate) fn last_id(&self, table: &TableFormat) -> Result<u64, Error> {
        let Some(key) = &table.sequence else { return Ok(0) };
        decode_sequence(&self.get(key)?.unwrap_or_default())
            .ok_or_else(|| table.damaged("the counter cannot be read"))
    }

    /// The entries from `start` up to but not including `end`.
    pub(crate) fn range<'v>(
        &'v self,
        start: &[u8],
        end: Option<&[u8]>,
        is_reversed: bool,
    ) -> Result<Box<dyn Iterator<Item = Result<Pair, Error>> + 'v>, Error> {
        let end = end.map(|end| end.max(start));
        let bounds = (Bound::Included(start), end.map_or(Bound::Unbounded, Bound::Excluded));
        let mut stored =
            directed(self.snapshot.range(Space::Data, start, end)?, is_reversed).peekable();
        let mut pending = directed(self.pending.range::<[u8], _>(bounds), is_reversed).peekable();
        Ok(Box::new(std::iter::from_fn(move || {
            loop {
                let order = match (stored.peek(), pending.peek()) {
                    (Some(Ok((old, _))), Some((new, _))) if is_reversed => (*new).cmp(old),
                    (Some(Ok((old, _))), Some((new, _))) => old.cmp(new),
                    (Some(_), _) => Ordering::Less,
                    (None, _) => Ordering::Greater,
                };
                match order {
                    Ordering::Less => return Some(stored.next()?.map_err(Error::Store)),
                    Ordering::Equal => drop(stored.next()),
                    Ordering::Greater => {}
                }
                if let (key, Some(value)) = pending.next()? {
                    return Some(Ok((key.clone(), value.clone())));
                }
            }
        })))
    }
}

fn directed<T>(
    mut items: impl DoubleEndedIterator<Item = T>,
    is_reversed: bool,
) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || if is_reversed { items.next_back() } else { items.next() })
}
