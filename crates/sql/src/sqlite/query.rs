//! Runs a user's query on SQLite, once it has been made exact.

use rowcast_table::{ColumnType, Keeps, TableInfo};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension};

use super::exact::{self, Catalog, Kind, Relation};
use crate::dialect::{Dialect, names, quote};
use crate::history::{AsOf, rows_at};
use crate::{Cell, Error, Output};

pub(super) fn run(
    connection: &Connection,
    sql: &str,
    tables: &[TableInfo],
    as_of: Option<&AsOf<'_>>,
    output: &mut dyn Output,
) -> Result<(), Error> {
    // The query as written gives the errors and the column names that its author expects. It is
    // prepared only once it is known to be a query, as some pragmas act when they are prepared.
    let check = |sql: &str| {
        let statement = connection.prepare(sql).map_err(explain)?;
        Ok(statement.column_names().map(str::to_owned).collect::<Vec<_>>())
    };
    let exact = exact::rewrite(sql, &Schema { connection, tables, as_of }, check)?;

    let mut statement = connection.prepare(&exact.sql).map_err(explain)?;
    let width = statement.column_count();
    let mut rows = statement.query([]).map_err(explain)?;
    let mut names = Some(exact.names);
    loop {
        // A query that fails on its first row prints nothing.
        let row = rows.next().map_err(explain)?;
        names.take().map_or(Ok(()), |names| output.columns(names)).map_err(Error::output)?;
        let Some(row) = row else { return Ok(()) };
        let kind = |column: usize| exact.kinds.get(column).copied().unwrap_or(Kind::Other);
        let cells =
            (0..width).map(|column| row.get_ref(column).map(|value| cell(value, kind(column))));
        output.row(cells.collect::<Result<_, _>>().map_err(explain)?).map_err(Error::output)?;
    }
}

fn explain(error: rusqlite::Error) -> Error {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => Error::query(msg),
        other => Error::query(other),
    }
}

fn cell(value: ValueRef<'_>, kind: Kind) -> Cell {
    match (value, kind) {
        (ValueRef::Null, _) => Cell::Null,
        (ValueRef::Integer(number @ 0..=1), Kind::Bool) => Cell::Bool(number == 1),
        (ValueRef::Integer(number), Kind::Numeric | Kind::Uint) => Cell::Number(number.to_string()),
        (ValueRef::Integer(number), _) => Cell::Integer(number),
        (ValueRef::Real(number), _) => Cell::Float(number),
        (ValueRef::Blob(bytes), _) => Cell::Bytes(bytes.to_vec()),
        (ValueRef::Text(text), Kind::Json) => Cell::json(&String::from_utf8_lossy(text)),
        (ValueRef::Text(text), Kind::Numeric | Kind::Uint) => {
            Cell::number(&String::from_utf8_lossy(text))
        }
        (ValueRef::Text(text), _) => Cell::Text(String::from_utf8_lossy(text).into_owned()),
    }
}

/// The kind of a column that rowcast did not make, by SQLite's rules for affinity.
fn declared_kind(declared: &str) -> Kind {
    let mentions = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    if mentions(&["INT"]) {
        if mentions(&["BIG", "8"]) { Kind::BigInt } else { Kind::Int }
    } else if mentions(&["CHAR", "CLOB", "TEXT"]) {
        Kind::Text
    } else if mentions(&["REAL", "FLOA", "DOUB"]) {
        Kind::Float
    } else {
        Kind::Dynamic
    }
}

struct Schema<'a> {
    connection: &'a Connection,
    tables: &'a [TableInfo],
    as_of: Option<&'a AsOf<'a>>,
}

impl Catalog for Schema<'_> {
    fn relation(&self, name: &str) -> Result<Relation, Error> {
        let view = "SELECT sql FROM (SELECT * FROM sqlite_temp_schema UNION ALL SELECT * FROM sqlite_schema)
                    WHERE type = 'view' AND name = ? COLLATE NOCASE";
        if let Some(sql) =
            self.connection.query_row(view, [name], |row| row.get(0)).optional().map_err(explain)?
        {
            return Ok(Relation::View(sql));
        }
        let ours = self.tables.iter().find(|table| table.name().eq_ignore_ascii_case(name));
        let kind = |column: &str, declared: &str| match ours
            .and_then(|table| Some(table.columns()[table.column(column).ok()?.index()].ty))
        {
            Some(ColumnType::Decimal) => Kind::Numeric,
            Some(ColumnType::Uint64) => Kind::Uint,
            Some(ColumnType::Int32) => Kind::Int,
            Some(ColumnType::Int64) => Kind::BigInt,
            Some(ColumnType::Text) => Kind::Text,
            Some(ColumnType::Float) => Kind::Float,
            Some(ColumnType::Time) => Kind::Time,
            Some(ColumnType::Bool) => Kind::Bool,
            Some(ColumnType::Json) => Kind::Json,
            Some(_) => Kind::Other,
            None => declared_kind(declared),
        };
        let mut columns = self
            .connection
            .prepare("SELECT name, upper(type) FROM pragma_table_xinfo(?) WHERE hidden <> 1")
            .map_err(explain)?;
        let columns = columns.query_map([name], |row| {
            let name: String = row.get(0)?;
            let kind = kind(&name, &row.get::<_, String>(1)?);
            Ok((name, kind))
        });
        let mut columns: Vec<(String, Kind)> =
            columns.and_then(Iterator::collect).map_err(explain)?;
        let rows = match self.as_of.zip(ours) {
            Some((as_of, table)) if as_of.is_by_height(table) => {
                as_of.check_table(table.name())?;
                format!(
                    "SELECT * FROM main.{} WHERE height <= {}",
                    quote(table.name()),
                    as_of.height
                )
            }
            Some((as_of, table)) if table.keeps() != Keeps::Everything => {
                as_of.check_table(table.name())?;
                columns.retain(|(name, _)| table.column(name).is_ok());
                let kept = columns.iter().filter_map(|(name, _)| {
                    Some(&table.columns()[table.column(name).ok()?.index()])
                });
                rows_at(&Dialect::Sqlite, table.name(), &names(kept), &as_of.height.to_string())
                    .replacen(" FROM ", " FROM main.", 1)
            }
            _ => return Ok(Relation::Table(columns)),
        };
        Ok(Relation::Rows(rows, columns))
    }
}
