//! Reading committed rows back, for a source whose work depends on what the sink holds.

use rowcast_table::{ColumnId, Key, TableInfo, Value};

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
