//! Reading: a snapshot of the store, under the writes of a transaction if there is one.

use std::cmp::Ordering;
use std::ops::Bound;
use std::sync::Arc;

use itertools::{Either, EitherOrBoth, Itertools};

use crate::error::Result;
use crate::journal::Position;
use crate::key::after_prefix;
use crate::schema::{TableFormat, decode_sequence};
use crate::store::Changes;
use crate::values::Values;
use crate::{Error, Pair, Schema, Snapshot, Space};

pub(crate) type Entries<'v> = Box<dyn Iterator<Item = Result<Pair, Error>> + 'v>;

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

    /// Refuses another schema's handle, which would write rows without this one's indexes.
    pub(crate) fn check_handle(&self, table: &Arc<TableFormat>) -> Result<()> {
        let is_own = self.schema.tables.iter().any(|own| Arc::ptr_eq(own, table));
        if is_own { Ok(()) } else { Err(Error::ForeignTable { table: table.name() }) }
    }

    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        match self.pending.get(key) {
            Some(value) => Ok(value.clone()),
            None => Ok(self.snapshot.get(Space::Data, key)?),
        }
    }

    /// The whole message of the row at `key`.
    pub(crate) fn row(&self, table: &TableFormat, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.get(key)?.map(|value| self.open_row(table, key, &value)).transpose()
    }

    pub(crate) fn open_row(
        &self,
        table: &TableFormat,
        key: &[u8],
        value: &[u8],
    ) -> Result<Vec<u8>> {
        let value = self.values.open(key, value).map_err(|error| table.payload_error(error))?;
        let parts = table.key_parts(key.get(table.primary.prefix.len()..).unwrap_or_default());
        parts.and_then(|parts| table.whole_row(&parts, &value)).map_err(|it| table.damaged(it))
    }

    pub(crate) fn last_id(&self, table: &TableFormat) -> Result<u64> {
        let Some(key) = &table.sequence else { return Ok(0) };
        decode_sequence(&self.get(key)?.unwrap_or_default())
            .ok_or_else(|| table.damaged("the counter cannot be read"))
    }

    /// The entries whose keys start with `prefix`.
    pub(crate) fn under(&self, prefix: &[u8]) -> Result<Entries<'_>> {
        self.range(prefix, after_prefix(prefix).as_deref(), false)
    }

    /// The entries from `start` up to but not including `end`.
    pub(crate) fn range(
        &self,
        start: &[u8],
        end: Option<&[u8]>,
        is_reversed: bool,
    ) -> Result<Entries<'_>> {
        let end = end.map(|end| end.max(start));
        let bounds = (Bound::Included(start), end.map_or(Bound::Unbounded, Bound::Excluded));
        let stored = directed(self.snapshot.range(Space::Data, start, end)?, is_reversed);
        let pending = directed(self.pending.range::<[u8], _>(bounds), is_reversed);
        let merged = stored.merge_join_by(pending, move |stored, (new, _)| match stored {
            Ok((old, _)) if is_reversed => (*new).cmp(old),
            Ok((old, _)) => old.cmp(new),
            Err(_) => Ordering::Less,
        });
        Ok(Box::new(merged.filter_map(|entry| match entry {
            EitherOrBoth::Left(stored) => Some(stored.map_err(Error::Store)),
            EitherOrBoth::Right((key, value)) | EitherOrBoth::Both(_, (key, value)) => {
                value.clone().map(|value| Ok((key.clone(), value)))
            }
        })))
    }
}

fn directed<I: DoubleEndedIterator>(items: I, is_reversed: bool) -> impl Iterator<Item = I::Item> {
    if is_reversed { Either::Left(items.rev()) } else { Either::Right(items) }
}
