//! Values as SQL text, and rows read back as the values that were written.

use rowcast_engine::{Condition, Select};
use rowcast_table::{Column, ColumnId, ColumnType, Json, Row, TableInfo, Text, Timestamp, Value};

use crate::backend::Backend;
use crate::dialect::{Dialect, join, literal, names, postgres_type, quote};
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
    rows.ok_or_else(|| {
        tables::conflict(db, table.name(), "holds a value that rowcast did not write")
    })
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
    let tuple = |values: &[Value]| {
        let cells = values.iter().zip(key).map(|(value, column)| cell(dialect, value, column));
        format!("({})", cells.collect::<Vec<_>>().join(","))
    };
    let compare = |id: &ColumnId, operator: &str, value: &Value| {
        format!("t.{} {operator} {}", quote(&column(id).name), cell(dialect, value, column(id)))
    };
    let order = join(key, ", ", |name| format!("t.{name}"));
    let conditions = select.conditions.iter().map(|condition| match condition {
        Condition::After(after) => format!("({order}) > {}", tuple(&after.0)),
        Condition::Equals(id, value) => compare(id, "=", value),
        Condition::Below(id, value) => compare(id, "<", value),
        Condition::IsSet(id) => format!("t.{} IS NOT NULL", quote(&column(id).name)),
        Condition::IsNull(id) => format!("t.{} IS NULL", quote(&column(id).name)),
    });
    let mut conditions: Vec<String> = ["TRUE".to_owned()].into_iter().chain(conditions).collect();

    // A join, as SQLite scans the table for `IN` with a list of rows.
    let mut from = format!("{} AS t", dialect.relation(select.table.name()));
    if let Some(prefixes @ [first, ..]) = select.prefixes.as_deref() {
        let rows: Vec<String> = prefixes.iter().map(|prefix| tuple(&prefix.0)).collect();
        from = format!("(VALUES {}) AS given CROSS JOIN {from}", rows.join(","));
        let matches = |table: &str| {
            let matched = (1..).zip(key.iter().take(first.0.len()));
            matched
                .map(|(at, column)| format!("{table}.{} = given.column{at}", quote(&column.name)))
                .collect::<Vec<_>>()
        };
        conditions.extend(matches("t"));
        if let Some(last) = key.last().filter(|_| only_last).map(|column| quote(&column.name)) {
            let (table, matches) =
                (dialect.relation(select.table.name()), matches("l").join(" AND "));
            conditions.push(format!(
                "t.{last} = (SELECT max(l.{last}) FROM {table} AS l WHERE {matches})"
            ));
        }
    }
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

/// A column in the form that [`parse`] reads.
pub(crate) fn shown(dialect: &Dialect, column: &str, ty: ColumnType) -> String {
    match ty {
        ColumnType::Bytes => {
            format!("CASE WHEN {column} IS NOT NULL THEN {} END", dialect.as_hex(column))
        }
        _ => column.to_owned(),
    }
}

fn cell(dialect: &Dialect, value: &Value, column: &Column) -> String {
    let text = match value {
        Value::Null => "NULL".to_owned(),
        Value::Bool(flag) => flag.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Uint(number) if i64::try_from(*number).is_ok() => number.to_string(),
        Value::Uint(number) => literal(&number.to_string()),
        Value::Float(number) => format!("{number:e}"),
        Value::Decimal(number) => literal(number.as_str()),
        Value::Text(text) => literal(text.as_str()),
        Value::Bytes(bytes) => dialect.bytes_literal(bytes),
        Value::Time(time) => literal(&time.sortable()),
        Value::Json(json) => literal(json.as_str()),
    };
    match dialect {
        Dialect::Sqlite => text,
        Dialect::Postgres { .. } => format!("CAST({text} AS {})", postgres_type(column.ty)),
    }
}

pub(crate) fn parse(text: &str, ty: ColumnType) -> Option<Value> {
    Some(match ty {
        ColumnType::Bool => Value::Bool(matches!(text, "1" | "t")),
        ColumnType::Int32 | ColumnType::Int64 => Value::Int(text.parse().ok()?),
        ColumnType::Uint64 => Value::Uint(text.parse().ok()?),
        ColumnType::Float => Value::Float(text.parse().ok()?),
        ColumnType::Decimal => Value::Decimal(text.parse().ok()?),
        ColumnType::Text => Text::from_stored(text).into(),
        ColumnType::Bytes => hex::decode(text).ok()?.into(),
        ColumnType::Time => text.parse::<Timestamp>().ok()?.into(),
        ColumnType::Json => Json::from_stored(text).ok()?.into(),
    })
}
