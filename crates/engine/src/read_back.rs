//! Reading committed rows back, for a source whose work depends on what the sink holds.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_table::{ColumnId, Key, Row, TableInfo, Value};

use crate::Checkpoint;

/// What a [`Sink`](crate::Sink) can offer beyond writing.
///
/// The engine calls it between commits, never during a load. An answer must include all that this
/// sink has committed, and nothing that is uncommitted. A sink that cannot promise that must not
/// offer this trait: sources take an empty answer to mean that there are no such rows.
pub trait ReadBack {
    /// How the sink fails.
    type Error;

    /// The rows of `select`, with the values that were written.
    ///
    /// # Errors
    /// If they cannot be read.
    fn select(&mut self, select: &Select) -> Result<Vec<Row>, Self::Error>;

    /// Where each stream stands, by its name, for streams that fill the same tables.
    ///
    /// # Errors
    /// If the sink cannot be read.
    fn checkpoints(&mut self) -> Result<BTreeMap<String, Checkpoint>, Self::Error> {
        Ok(BTreeMap::new())
    }

    /// Those of `stores` that may have rows in the raw table. The engine adds a deletion from that
    /// table to each write to them, so naming too many only costs time.
    ///
    /// # Errors
    /// If the sink cannot be read.
    fn raw_stores(&mut self, stores: BTreeSet<String>) -> Result<BTreeSet<String>, Self::Error> {
        Ok(stores)
    }

    /// Waits until no other writer is in a turn called `name`, and keeps them out until
    /// [`ReadBack::end_turn`], or until the sink is dropped. A sink with one writer needs nothing here.
    ///
    /// # Errors
    /// If the sink cannot be reached.
    fn begin_turn(&mut self, _name: &str) -> Result<(), Self::Error> {
        Ok(())
    }

    /// Lets other writers take their turn.
    ///
    /// # Errors
    /// If the sink cannot be reached.
    fn end_turn(&mut self, _name: &str) -> Result<(), Self::Error> {
        Ok(())
    }
}

/// Some columns of some rows of one table, in key order. A table that is not there has no rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct Select {
    /// The table.
    pub table: TableInfo,
    /// What each row of the answer holds after its key.
    pub columns: Vec<ColumnId>,
    /// If given, only rows whose keys start with one of these, which are of one length.
    pub prefixes: Option<Vec<Key>>,
    /// What every row must meet.
    pub conditions: Vec<Condition>,
    /// The most rows to give.
    pub limit: Option<usize>,
}

/// A test of a row. Exhaustive, as a sink must handle every one.
#[derive(Clone, Debug)]
pub enum Condition {
    /// Its key comes after this one.
    After(Key),
    /// The column has this value.
    Equals(ColumnId, Value),
    /// The column has a lesser value.
    Below(ColumnId, Value),
    /// The column is not null.
    IsSet(ColumnId),
    /// The column is null.
    IsNull(ColumnId),
}

impl Select {
    /// The key and `columns` of every row of `table`.
    pub fn new(table: TableInfo, columns: Vec<ColumnId>) -> Select {
        Select { table, columns, prefixes: None, conditions: Vec::new(), limit: None }
    }

    /// Every column of every row of `table`.
    pub fn all(table: TableInfo) -> Select {
        let columns =
            table.value_columns().iter().filter_map(|column| table.column(&column.name).ok());
        Select::new(table.clone(), columns.collect())
    }

    /// Only the rows whose keys start with one of `prefixes`.
    pub fn among(self, prefixes: impl IntoIterator<Item = Key>) -> Select {
        let mut prefixes: Vec<Key> = prefixes.into_iter().collect();
        prefixes.sort();
        prefixes.dedup();
        Select { prefixes: Some(prefixes), ..self }
    }

    /// Only the rows that also meet `condition`.
    pub fn and(mut self, condition: Condition) -> Select {
        self.conditions.push(condition);
        self
    }

    /// Only the first `rows`.
    pub fn limit(self, rows: usize) -> Select {
        Select { limit: Some(rows), ..self }
    }
}
