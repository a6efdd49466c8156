//! Rows read back as the values that were written.

use std::collections::BTreeSet;

use rowcast_engine::{Condition, RAW_TABLE, Select};
use rowcast_table::{Column, ColumnId, Key, Row, TableInfo, Text, Value};

use crate::backend::{Backend, Visit};
use crate::dialect::{Dialect, join, literal, names, postgres_type, quote};
use crate::values::{cell, constant, parse, shown};
use crate::{Error, tables};

/// With `only_last`, each prefix gives only its last row, however many it has, by one look-up. It must
/// then lack just one column of the key.
pub(crate) fn run(
    db: &mut dyn Backend,
    select: &Select,
    only_last: bool,
) -> Result<Vec<Row>, Error> {
    let table = &select.table;
    if select.prefixes.as_ref().is_some_and(Vec::is_empty) {
        return Ok(Vec::new());
    }
    let wanted = select.columns.iter().map(|column| &table.columns()[column.index()]);
    let columns: Vec<&Column> = table.key_columns().iter().chain(wanted).collect();
    let rows =
        db.select(&statement(db.dialect(), select, &columns, only_last))?.into_iter().map(|row| {
            let cells = row.into_iter().zip(&columns);
            cells
                .map(|(text, column)| {
                    text.map_or(Some(Value::Null), |text| parse(&text, column.ty))
                })
                .collect()
        });
    let rows: Option<Vec<Row>> = rows.collect();
    rows.ok_or_else(|| foreign_value(db, table))
}

pub(crate) fn foreign_value(db: &dyn Backend, table: &TableInfo) -> Error {
    tables::conflict(db, table.name(), "holds a value that rowcast did not write")
}

/// A [scan](Backend::scan) by one query for each page.
pub(crate) fn scan_by_pages(
    db: &mut dyn Backend,
    table: &TableInfo,
    visit: &mut Visit<'_>,
) -> Result<(), Error> {
    let mut page = Select::all(table.clone()).limit(1000);
    loop {
        let rows = run(db, &page, false)?;
        let Some(last) = rows.last() else { return Ok(()) };
        page.conditions = vec![Condition::After(Key(last[..table.key_columns().len()].to_vec()))];
        if rows.into_iter().try_for_each(&mut *visit).is_break() {
            return Ok(());
        }
    }
}

/// Those of `stores` that have rows in the raw table, by one look-up each.
pub(crate) fn raw_stores(
    db: &mut dyn Backend,
    mut stores: BTreeSet<String>,
) -> Result<BTreeSet<String>, Error> {
    let stored = |store: &String| Text::from(store.as_str()).to_string();
    let given: Vec<String> =
        stores.iter().map(|store| format!("({})", literal(&stored(store)))).collect();
    let rows = db.select(&format!(
        "SELECT column1 FROM (VALUES {}) AS given WHERE column1 = (SELECT min(store) FROM {} WHERE store >= column1)",
        given.join(","),
        db.dialect().relation(RAW_TABLE)
    ))?;
    let found = rows.concat();
    stores.retain(|store| found.contains(&Some(stored(store))));
    Ok(stores)
}

pub(crate) fn insert_unless_there(
    db: &mut dyn Backend,
    table: &TableInfo,
    row: &Row,
) -> Result<(), Error> {
    let cells: Vec<String> = row
        .iter()
        .zip(table.columns())
        .map(|(value, column)| cell(db.dialect(), value, column))
        .collect();
    let (relation, columns) = (db.dialect().relation(table.name()), names(table.columns()));
    db.execute(&format!(
        "INSERT INTO {relation} ({columns}) VALUES ({}) ON CONFLICT DO NOTHING",
        cells.join(", ")
    ))
}

fn statement(dialect: &Dialect, select: &Select, columns: &[&Column], only_last: bool) -> String {
    let key = select.table.key_columns();
    let column = |id: &ColumnId| &select.table.columns()[id.index()];
    let compare = |id: &ColumnId, operator: &str, value: &Value| {
        format!("t.{} {operator} {}", quote(&column(id).name), cell(dialect, value, column(id)))
    };
    let order = join(key, ", ", |name| format!("t.{name}"));
    let conditions = select.conditions.iter().map(|condition| match condition {
        Condition::After(after) => format!("({order}) > {}", tuple(dialect, after, key)),
        Condition::Equals(id, value) => compare(id, "=", value),
        Condition::Below(id, value) => compare(id, "<", value),
        Condition::IsSet(id) => format!("t.{} IS NOT NULL", quote(&column(id).name)),
        Condition::IsNull(id) => format!("t.{} IS NULL", quote(&column(id).name)),
    });
    let mut conditions: Vec<String> = ["TRUE".to_owned()].into_iter().chain(conditions).collect();

    let (from, matches) = match select.prefixes.as_deref() {
        // Every key starts with the empty one.
        Some(prefixes @ [first, ..]) if !first.0.is_empty() => {
            among(dialect, &select.table, prefixes, only_last)
        }
        _ => (format!("{} AS t", dialect.relation(select.table.name())), Vec::new()),
    };
    conditions.extend(matches);
    let shown = columns
        .iter()
        .map(|column| shown(dialect, &format!("t.{}", quote(&column.name)), column.ty));
    format!(
        "SELECT {} FROM {from} WHERE {} ORDER BY {order}{}",
        shown.collect::<Vec<_>>().join(", "),
        conditions.join(" AND "),
        select.limit.map_or(String::new(), |limit| format!(" LIMIT {limit}"))
    )
}

/// The `FROM` and the conditions by which `t` is the rows that start with one of `prefixes`, of which
/// there is at least one. A join, as SQLite scans the table for `IN` with a list of rows.
fn among(
    dialect: &Dialect,
    table: &TableInfo,
    prefixes: &[Key],
    only_last: bool,
) -> (String, Vec<String>) {
    let (key, length) = (table.key_columns(), prefixes[0].0.len());
    let matches = |alias: &str| {
        let matched = (1..).zip(key.iter().take(length));
        matched
            .map(|(at, column)| format!("{alias}.{} = given.column{at}", quote(&column.name)))
            .collect::<Vec<_>>()
    };
    let relation = dialect.relation(table.name());
    let matching = format!("FROM {relation} AS l WHERE {}", matches("l").join(" AND "));
    let last = key.last().filter(|_| only_last).map(|column| quote(&column.name));
    let (given, rows, conditions) = match dialect {
        Dialect::Sqlite => {
            let mut conditions = matches("t");
            conditions
                .extend(last.map(|last| format!("t.{last} = (SELECT max(l.{last}) {matching})")));
            (as_rows(dialect, prefixes, key), relation, conditions)
        }
        Dialect::Postgres { .. } => {
            // Arrays need one cast for each column, and rows one for each cell.
            let given = as_arrays(dialect, prefixes, &key[..length]);
            match last {
                Some(last) => {
                    let row =
                        format!("LATERAL (SELECT * {matching} ORDER BY l.{last} DESC LIMIT 1)");
                    (given, row, Vec::new())
                }
                None => (given, relation, matches("t")),
            }
        }
    };
    (format!("{given} CROSS JOIN {rows} AS t"), conditions)
}

fn tuple(dialect: &Dialect, key: &Key, columns: &[Column]) -> String {
    let cells = key.0.iter().zip(columns).map(|(value, column)| cell(dialect, value, column));
    format!("({})", cells.collect::<Vec<_>>().join(","))
}

fn as_rows(dialect: &Dialect, keys: &[Key], columns: &[Column]) -> String {
    let rows: Vec<String> = keys.iter().map(|key| tuple(dialect, key, columns)).collect();
    format!("(VALUES {}) AS given", rows.join(","))
}

fn as_arrays(dialect: &Dialect, keys: &[Key], columns: &[Column]) -> String {
    let array = |(position, column): (usize, &Column)| {
        let cells: Vec<String> =
            keys.iter().map(|key| constant(dialect, &key.0[position])).collect();
        format!("ARRAY[{}]::{}[]", cells.join(","), postgres_type(column.ty))
    };
    let arrays: Vec<String> = columns.iter().enumerate().map(array).collect();
    let names: Vec<String> = (1..=columns.len()).map(|number| format!("column{number}")).collect();
    format!("unnest({}) AS given({})", arrays.join(", "), names.join(", "))
}
