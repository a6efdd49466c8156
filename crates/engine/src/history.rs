//! Which tables keep their history, and the versions and revisions that it holds.

use rowcast_table::{Key, Row, SchemaError, TableId, TableInfo, TableSchema, Value};

/// The tables that keep their history.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum History {
    /// All of them, the raw table too.
    All,
    /// Those of these names.
    Of(Vec<String>),
}

impl History {
    /// The tables that a user has listed. A list of nothing but `all` is [`History::All`].
    pub fn named(mut names: Vec<String>) -> History {
        names.retain(|name| !name.trim().is_empty() && !name.eq_ignore_ascii_case("all"));
        if names.is_empty() { History::All } else { History::Of(names) }
    }

    pub(crate) fn apply(&self, schema: &mut TableSchema) -> Result<(), SchemaError> {
        let find = |table: &String| {
            schema.find(table.trim()).ok_or_else(|| SchemaError::NoSuchTable {
                table: table.clone(),
                known: schema.tables().iter().map(|table| table.name().to_owned()).collect(),
            })
        };
        let tables: Vec<TableId> = match self {
            History::All => schema.iter().map(|(id, _)| id).collect(),
            History::Of(names) => names.iter().map(find).collect::<Result<_, _>>()?,
        };
        for table in tables {
            schema.keep_history(table);
        }
        Ok(())
    }
}

/// A row as it was for the heights `from <= h < to`.
#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    /// The row.
    pub row: Row,
    /// The height that wrote it.
    pub from: u64,
    /// The height that changed it, unless it is current.
    pub to: Option<u64>,
}

impl Version {
    /// Reads a row of [`TableInfo::history`] of `table`.
    pub fn from_history(table: &TableInfo, mut row: Row) -> Option<Version> {
        let height = |value: Value| match value {
            Value::Int(height) => u64::try_from(height).ok(),
            _ => None,
        };
        let to = height(row.pop()?);
        let position = table.key_columns().len();
        let from = if position < row.len() { height(row.remove(position))? } else { return None };
        Some(Version { row, from, to })
    }

    /// As a row of [`TableInfo::history`] of `table`.
    pub fn into_history(self, table: &TableInfo) -> Row {
        let Version { mut row, from, to } = self;
        row.insert(table.key_columns().len(), from.cast_signed().into());
        row.push(to.map(u64::cast_signed).into());
        row
    }
}

/// Rows that held for the heights `from <= h < to`, as decoding again has shown.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Revision {
    /// They join, or replace their versions in, the history of those tables that keep one.
    pub rows: Vec<(TableId, Row)>,
    /// The first height.
    pub from: u64,
    /// The height after the last, unless they are current.
    pub to: Option<u64>,
    /// The key of the raw entry whose version they stand for. That goes, if all of them are kept.
    pub raw_key: Option<Key>,
}

impl Revision {
    /// Replaces `version` by `rows`, for the same heights.
    pub fn of(version: &Version, rows: Vec<(TableId, Row)>) -> Revision {
        Revision { rows, from: version.from, to: version.to, raw_key: None }
    }

    pub(crate) fn size(&self) -> usize {
        let values = self.rows.iter().flat_map(|(_, row)| row);
        size_of::<Revision>() + values.map(|value| size_of::<Value>() + value.size()).sum::<usize>()
    }
}

/// What a whole state shows about the heights before it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct HistoryAmendments {
    /// Rows for the tables that keep [everything](rowcast_table::Retention::Everything).
    pub added: Vec<(TableId, Row)>,
    /// The tables whose history no longer holds, and begins again.
    pub restarted: Vec<String>,
    /// The height since which all tables have been wrong. History gets a hole from there.
    pub wrong_since: Option<u64>,
}
