//! Runs a user's query on SQLite, once it has been made exact.

use rowcast_table::ColumnType;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension};

use super::connection::Sqlite;
use super::exact::{self, Kind, Relation};
use crate::as_of::rows_at;
use crate::backend::{Backend, Query};
use crate::catalog::{self, TEMPORARY};
use crate::dialect::{hidden_name, names, quote};
use crate::{Cell, Error, Output, Result};

pub(super) fn run(db: &mut Sqlite, query: &Query<'_>, output: &mut dyn Output) -> Result<()> {
    // Temporary views are written to no file, but a reader's connection would refuse them.
    let query_only = db.values("PRAGMA query_only")?.concat();
    db.execute("PRAGMA query_only = OFF")?;
    let made = make_temporary_views(db);
    made.and(db.execute(&format!("PRAGMA query_only = {query_only}")))?;

    let connection = &db.connection;
    // The query as written gives the errors and the column names that its author expects. It is
    // prepared only once it is known to be a query, as some pragmas act when they are prepared.
    let check = |sql: &str| {
        let statement = connection.prepare(sql).map_err(explain)?;
        Ok(statement.column_names().map(str::to_owned).collect::<Vec<_>>())
    };
    let exact = exact::rewrite(query.sql, &|name| relation(connection, query, name), check)?;

    let mut statement = connection.prepare(&exact.sql).map_err(explain)?;
    let width = statement.column_count();
    let mut rows = statement.query([]).map_err(explain)?;
    let mut names = Some(exact.names);
    loop {
        // A query that fails on its first row prints nothing.
        let row = rows.next().map_err(explain)?;
        if let Some(names) = names.take() {
            output.columns(names).map_err(Error::output)?;
        }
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

fn relation(connection: &Connection, query: &Query<'_>, name: &str) -> Result<Relation> {
    let objects = "SELECT * FROM sqlite_temp_schema UNION ALL SELECT * FROM sqlite_schema";
    let view =
        format!("SELECT sql FROM ({objects}) WHERE type = 'view' AND name = ? COLLATE NOCASE");
    let view = connection.query_row(&view, [name], |row| row.get(0)).optional();
    if let Some(sql) = view.map_err(explain)? {
        return Ok(Relation::View(sql));
    }
    let ours = query.tables.iter().find(|table| table.name().eq_ignore_ascii_case(name));
    let ours = ours.or_else(|| query.hidden.iter().find(|it| hidden_name(it.name()) == name));
    let our_column = |name: &str| Some(&ours?.columns()[ours?.column(name).ok()?.index()]);
    let kind = |column: &str, declared: &str| match our_column(column).map(|column| column.ty) {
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
    let sql = "SELECT name, upper(type) FROM pragma_table_xinfo(?) WHERE hidden <> 1";
    let mut columns = connection.prepare(sql).map_err(explain)?;
    let columns = columns.query_map([name], |row| {
        let name: String = row.get(0)?;
        let kind = kind(&name, &row.get::<_, String>(1)?);
        Ok((name, kind))
    });
    let mut columns: Vec<_> = columns.and_then(Iterator::collect).map_err(explain)?;
    let (as_of, name) = match (query.as_of, ours) {
        (Some(as_of), Some(table)) if as_of.varies(table) => (as_of, table.name()),
        _ => return Ok(Relation::Table(columns)),
    };
    as_of.check_table(name)?;
    // Only an empty history is hidden, and only with its table.
    if query.hidden.iter().any(|table| table.name().strip_suffix("_history") == Some(name)) {
        return Ok(Relation::Table(columns));
    }
    let height = as_of.height.to_string();
    let rows = if as_of.by_height.contains_key(name) {
        format!("SELECT * FROM main.{} WHERE height <= {height}", quote(name))
    } else {
        // The history lacks the columns that a user has added.
        columns.retain(|(name, _)| our_column(name).is_some());
        let kept = names(columns.iter().filter_map(|(name, _)| our_column(name)));
        rows_at(&format!("main.{}", quote(&format!("{name}_history"))), &kept, &height)
    };
    Ok(Relation::Rows(rows, columns))
}

/// Makes our temporary views, which last until a rollback. A view in the file sees none of them, so
/// each that may need one gets a temporary copy.
fn make_temporary_views(db: &mut Sqlite) -> Result<()> {
    let mut views = catalog::views(db)?;
    views.retain(|_, statement| statement.starts_with(TEMPORARY));
    views.values().try_for_each(|statement| db.execute(statement))?;
    let mut temporary: Vec<String> = views.into_keys().collect();
    let mut stored = db.select("SELECT name, sql FROM sqlite_schema WHERE type = 'view'")?;
    while let Some(needed) = temporary.pop() {
        let needs_it = |view: &mut Vec<Option<String>>| {
            view[1].as_ref().is_some_and(|sql| sql.to_ascii_lowercase().contains(&needed))
        };
        for view in stored.extract_if(.., needs_it).collect::<Vec<_>>() {
            let [Some(name), Some(sql)] = &view[..] else { continue };
            // SQLite stores each view's statement with this start, however it was written.
            db.execute(&sql.replacen("CREATE VIEW", TEMPORARY, 1))?;
            temporary.push(name.to_ascii_lowercase());
        }
    }
    Ok(())
}
