//! What tables look like: names, columns, keys and secondary indexes.

use std::fmt;
use std::str::FromStr;

use rowcast_proto::FieldInfo;

use crate::{ColumnType, Origin};

/// The longest name of a table or column. PostgreSQL silently cuts longer ones.
pub const MAX_NAME_BYTES: usize = 63;

/// The column that holds an entry's original value when its other columns could not hold all of
/// it, as when a message has a field that its definition lacks. It is null otherwise.
pub const ORIGINAL_COLUMN: &str = "_raw";

/// PostgreSQL's limit is 1,600.
const MAX_COLUMNS: usize = 1000;

/// A table's position in its [`TableSchema`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableId(pub(crate) usize);

impl TableId {
    /// The position in [`TableSchema::tables`].
    pub fn index(self) -> usize {
        self.0
    }
}

/// A column's position in its [`TableInfo`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnId(pub(crate) usize);

impl ColumnId {
    /// The position in [`TableInfo::columns`], and so in a row.
    pub fn index(self) -> usize {
        self.0
    }
}

/// A named, typed column. Only key columns are never null.
#[derive(Clone, Debug, Eq)]
#[non_exhaustive]
pub struct Column {
    /// The name in SQL.
    pub name: String,
    /// What it holds.
    pub ty: ColumnType,
    pub(crate) is_whole: bool,
}

/// Whether a column is [whole](Column::is_whole) changes nothing about how a database stores it.
impl PartialEq for Column {
    fn eq(&self, other: &Column) -> bool {
        self.name == other.name && self.ty == other.ty
    }
}

impl Column {
    /// A column. Its name is checked when it joins a table.
    pub fn new(name: impl Into<String>, ty: ColumnType) -> Column {
        Column { name: name.into(), ty, is_whole: false }
    }

    /// A [`Decimal`](ColumnType::Decimal) column that is meant for numbers without a fraction.
    pub fn whole(name: impl Into<String>) -> Column {
        Column { is_whole: true, ..Column::new(name, ColumnType::Decimal) }
    }

    /// Whether it is such a column. Formats of fixed precision then keep no digits for a fraction.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }
}

impl From<FieldInfo> for Column {
    fn from(field: FieldInfo) -> Column {
        Column { name: field.name, ty: field.ty, is_whole: field.is_whole }
    }
}

/// One indexed expression: a column, or the text at a path of object keys in a JSON column.
///
/// It is written `denom` or `description.moniker`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexPart {
    /// The column's name.
    pub column: String,
    /// The object keys to follow; empty for the column itself.
    pub path: Vec<String>,
}

impl FromStr for IndexPart {
    type Err = SchemaError;

    fn from_str(text: &str) -> Result<IndexPart, SchemaError> {
        let is_first = |c: char| c.is_ascii_alphabetic() || c == '_' || c == '@';
        let is_later = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        let is_key = |key: &str| key.starts_with(is_first) && key[1..].chars().all(is_later);
        if !text.split('.').all(is_key) {
            return Err(SchemaError::IndexPart(text.to_owned()));
        }
        let mut steps = text.split('.').map(str::to_owned);
        Ok(IndexPart { column: steps.next().unwrap_or_default(), path: steps.collect() })
    }
}

impl fmt::Display for IndexPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.column)?;
        self.path.iter().try_for_each(|key| write!(f, ".{key}"))
    }
}

/// A secondary index.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Index {
    /// The indexed expressions, most significant first.
    pub parts: Vec<IndexPart>,
}

/// What a table keeps as its stream goes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Retention {
    /// The rows of the latest state.
    #[default]
    Latest,
    /// Those, and each version of a row in a second table, `<name>_history`.
    History,
    /// Every row that it was ever given. It is no part of a state, so loading one only adds to it.
    Everything,
}

/// A table: its name, its columns with the primary key first, and its secondary indexes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableInfo {
    name: String,
    columns: Vec<Column>,
    key_len: usize,
    indexes: Vec<Index>,
    keeps: Retention,
}

impl TableInfo {
    /// A table whose rows hold the `key` columns and then the `values` columns.
    ///
    /// # Errors
    /// If a name is not a plain SQL name or is used twice, if there is no key, or if a key column
    /// is a float or JSON.
    pub fn new(
        name: impl Into<String>,
        key: impl IntoIterator<Item = Column>,
        values: impl IntoIterator<Item = Column>,
    ) -> Result<TableInfo, SchemaError> {
        let name = name.into();
        let mut columns: Vec<Column> = key.into_iter().collect();
        let key_len = columns.len();
        columns.extend(values);

        // In an upsert, `excluded` is the new row. SQLite would take it for the table, and keep the old.
        let reserved = name == "excluded"
            || ["_rowcast_", "sqlite_", "pg_"].iter().any(|prefix| name.starts_with(prefix));
        if !is_plain_name(&name) || reserved || name.bytes().any(|byte| byte.is_ascii_uppercase()) {
            return Err(SchemaError::TableName(name));
        }
        if key_len == 0 || columns.len() > MAX_COLUMNS {
            return Err(SchemaError::ColumnCount(name));
        }
        for (position, column) in columns.iter().enumerate() {
            let is_repeated = |other: &Column| other.name.eq_ignore_ascii_case(&column.name);
            let problem = match column.ty {
                _ if !is_plain_name(&column.name) => {
                    "is not a name of at most 63 letters, digits and underscores"
                }
                _ if columns[..position].iter().any(is_repeated) => "appears twice",
                ColumnType::Float | ColumnType::Json if position < key_len => {
                    "cannot be part of the key, as it holds floats or JSON"
                }
                _ => continue,
            };
            return Err(SchemaError::Column { table: name, column: column.name.clone(), problem });
        }
        Ok(TableInfo { name, columns, key_len, indexes: Vec::new(), keeps: Retention::Latest })
    }

    /// The same table, keeping this.
    #[must_use]
    pub fn with_retention(self, keeps: Retention) -> TableInfo {
        TableInfo { keeps, ..self }
    }

    /// What it keeps.
    pub fn retention(&self) -> Retention {
        self.keeps
    }

    /// The table of its rows' versions. Each held for the heights `_from <= h < _to`, and a null
    /// `_to` is current. `_from` ends the key, and `_to` the row.
    ///
    /// # Errors
    /// If its name is too long for that, or it has such a column.
    pub fn history(&self) -> Result<TableInfo, SchemaError> {
        let with = |columns: &[Column], name: &str| {
            [columns, &[Column::new(name, ColumnType::Int64)]].concat()
        };
        let (key, values) = (with(self.key_columns(), "_from"), with(self.value_columns(), "_to"));
        let history = TableInfo::new(format!("{}_history", self.name), key, values)?;
        Ok(history.with_retention(Retention::Everything))
    }

    /// Declares a secondary index on `parts`, each written as an [`IndexPart`]. Declaring one
    /// twice changes nothing.
    ///
    /// # Errors
    /// If a part names no column, gives a path into a column that is not JSON, or none into one
    /// that is.
    pub fn add_index(&mut self, parts: &[impl AsRef<str>]) -> Result<(), SchemaError> {
        let mut parts: Vec<IndexPart> =
            parts.iter().map(|part| part.as_ref().parse()).collect::<Result<_, _>>()?;
        if parts.is_empty() {
            return Err(SchemaError::IndexPart(String::new()));
        }
        for part in &mut parts {
            let column = &self.columns[self.column(&part.column)?.0];
            part.column.clone_from(&column.name);
            let problem = match (column.ty == ColumnType::Json, part.path.is_empty()) {
                (true, true) => "is JSON: index a path inside it, as in `column.field`",
                (false, false) => "is not JSON, so there is no path inside it",
                _ => continue,
            };
            let (table, column) = (self.name.clone(), column.name.clone());
            return Err(SchemaError::Column { table, column, problem });
        }
        let index = Index { parts };
        if !self.indexes.contains(&index) {
            self.indexes.push(index);
        }
        Ok(())
    }

    /// The name in SQL.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// All columns, in the order of a row.
    #[inline]
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The columns of the primary key, which lead each row.
    #[inline]
    pub fn key_columns(&self) -> &[Column] {
        &self.columns[..self.key_len]
    }

    /// The columns that follow the key.
    #[inline]
    pub fn value_columns(&self) -> &[Column] {
        &self.columns[self.key_len..]
    }

    /// The secondary indexes.
    pub fn indexes(&self) -> &[Index] {
        &self.indexes
    }

    /// In a table that keeps everything, the key column `height`, by which its rows belong to a block.
    pub fn height_column(&self) -> Option<ColumnId> {
        let found = self.key_columns().iter().position(|column| column.name == "height");
        found.filter(|_| self.keeps == Retention::Everything).map(ColumnId)
    }

    /// Finds a column by name, in any case.
    ///
    /// # Errors
    /// If there is none; the error lists those that exist.
    pub fn column(&self, name: &str) -> Result<ColumnId, SchemaError> {
        let found = self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
        found.map(ColumnId).ok_or_else(|| SchemaError::NoSuchColumn {
            table: self.name.clone(),
            column: name.to_owned(),
            known: self.columns.iter().map(|column| column.name.clone()).collect(),
        })
    }
}

fn is_plain_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// The tables that a decoder fills.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TableSchema {
    tables: Vec<TableInfo>,
    /// One for each table.
    origins: Vec<Origin>,
    views: Vec<View>,
}

/// A named query over a schema's tables, which sinks that have views offer as one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct View {
    /// Its name.
    pub name: String,
    /// The query for SQLite. It names tables and earlier views in braces, as `{bank_balances}`.
    /// `{bank_balances?}` has no rows while that table was not read, where the former fails.
    pub sqlite: String,
    /// The same for PostgreSQL.
    pub postgres: String,
    /// Whether the query for SQLite needs rowcast's arithmetic, which other clients lack.
    pub computes_amounts: bool,
    /// Its columns that were not read, each with the reason. In the query, `{unread NAME}` is an
    /// amount that fails with that, and `{unread}` one that fails with the text of column `message`.
    pub unread: Vec<(String, String)>,
}

impl View {
    /// A view.
    pub fn new(name: impl Into<String>, sqlite: String, postgres: String) -> View {
        View { name: name.into(), sqlite, postgres, computes_amounts: false, unread: Vec::new() }
    }
}

impl TableSchema {
    /// A schema without tables.
    pub fn new() -> TableSchema {
        TableSchema::default()
    }

    /// Adds a table, and returns the id that its updates carry.
    ///
    /// # Errors
    /// If the name is taken.
    pub fn add(&mut self, table: TableInfo) -> Result<TableId, SchemaError> {
        if self.find(&table.name).is_some() {
            return Err(SchemaError::DuplicateTable(table.name));
        }
        self.tables.push(table);
        self.origins.push(Origin::default());
        Ok(TableId(self.tables.len() - 1))
    }

    /// Where the rows of `table` come from.
    pub fn origin(&self, table: TableId) -> &Origin {
        &self.origins[table.0]
    }

    /// Whether [a layout was given](Origin::is_of_given_layout) for `store`.
    pub fn has_layout_for(&self, store: &str) -> bool {
        self.origins.iter().any(|it| it.is_of_given_layout() && it.store.as_deref() == Some(store))
    }

    /// Each table with its origin, to be filled in.
    pub fn origins_mut(&mut self) -> impl Iterator<Item = (&TableInfo, &mut Origin)> {
        self.tables.iter().zip(&mut self.origins)
    }

    /// Declares a secondary index on the table called `table`; see [`TableInfo::add_index`].
    ///
    /// # Errors
    /// If there is no such table, or the index does not fit it.
    pub fn add_index(&mut self, table: &str, parts: &[impl AsRef<str>]) -> Result<(), SchemaError> {
        let id = self.find(table).ok_or_else(|| SchemaError::NoSuchTable {
            table: table.to_owned(),
            known: self.tables.iter().map(|table| table.name.clone()).collect(),
        })?;
        self.tables[id.0].add_index(parts)
    }

    /// Has `table` keep its history, unless it keeps everything anyway.
    pub fn keep_history(&mut self, table: TableId) {
        if self.tables[table.0].keeps == Retention::Latest {
            self.tables[table.0].keeps = Retention::History;
        }
    }

    /// Adds a view, unless a table or view has its name.
    pub fn add_view(&mut self, view: View) {
        if self.find(&view.name).is_none() && self.views.iter().all(|other| other.name != view.name)
        {
            self.views.push(view);
        }
    }

    /// The views, in the order in which they were added.
    pub fn views(&self) -> &[View] {
        &self.views
    }

    /// The tables, in the order of their ids.
    pub fn tables(&self) -> &[TableInfo] {
        &self.tables
    }

    /// Finds a table by name, in any case.
    pub fn find(&self, name: &str) -> Option<TableId> {
        self.tables.iter().position(|table| table.name.eq_ignore_ascii_case(name)).map(TableId)
    }

    /// Each table with its id.
    pub fn iter(&self) -> impl Iterator<Item = (TableId, &TableInfo)> {
        self.tables.iter().enumerate().map(|(position, table)| (TableId(position), table))
    }
}

impl std::ops::Index<TableId> for TableSchema {
    type Output = TableInfo;

    fn index(&self, id: TableId) -> &TableInfo {
        &self.tables[id.0]
    }
}

/// A table or index that cannot be defined.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum SchemaError {
    #[error(
        "`{0}` cannot name a table: use at most 63 lower-case letters, digits and underscores, \
         not `excluded` and not starting with `_rowcast_`, `sqlite_` or `pg_`"
    )]
    TableName(String),
    #[error("table `{0}` is defined twice")]
    DuplicateTable(String),
    #[error("table `{0}` needs a primary key, and at most {MAX_COLUMNS} columns")]
    ColumnCount(String),
    #[error("column `{column}` of table `{table}` {problem}")]
    Column { table: String, column: String, problem: &'static str },
    #[error("`{0}` cannot be indexed: name a column, or a path such as `description.moniker`")]
    IndexPart(String),
    #[error("there is no table `{table}`; the tables are {}", known.join(", "))]
    NoSuchTable { table: String, known: Vec<String> },
    #[error("table `{table}` has no column `{column}`; it has {}", known.join(", "))]
    NoSuchColumn { table: String, column: String, known: Vec<String> },
    #[error("no protobuf message is called `{0}`; give its full name, and its definition")]
    NoSuchMessage(String),
    #[error("message `{message}` has no field `{field}`")]
    NoSuchField { message: String, field: String },
}
