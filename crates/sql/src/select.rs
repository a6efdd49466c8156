//! Rows read back as the values that were written.

use std::collections::BTreeSet;

use itertools::Itertools;
use rowcast_engine::{Condition, RAW_TABLE, Select};
use rowcast_table::{Column, ColumnId, ColumnType, Json, Row, TableInfo, Text, Timestamp, Value};

use crate::backend::{Backend, TextRow};
use crate::dialect::{join, literal, quote};
use crate::{Error, Result};

/// With `last`, each prefix gives only its last row; see [`rows_among`](crate::dialect::Dialect::rows_among).
pub(crate) fn run(
    db: &mut dyn Backend,
    select: &Select,
    last: Option<&Column>,
) -> Result<Vec<Row>> {
    let table = &select.table;
    let from = match select.prefixes.as_deref() {
        Some([]) => return Ok(Vec::new()),
        Some(prefixes) if !prefixes[0].0.is_empty() => db.rows_among(table, prefixes, last),
        // Every key starts with the empty prefix.
        _ => format!("{} AS t", db.relation(table.name())),
    };
    let column = |id: &ColumnId| &table.columns()[id.index()];
    let name = |id: &ColumnId| format!("t.{}", quote(&column(id).name));
    let key = table.key_columns();
    let order = join(key, ", ", |name| format!("t.{name}"));
    let conditions = select.conditions.iter().map(|condition| match condition {
        Condition::After(after) => format!("({order}) > {}", db.tuple(&after.0, key)),
        Condition::Equals(id, value) => format!("{} = {}", name(id), db.cell(value, column(id))),
        Condition::Below(id, value) => format!("{} < {}", name(id), db.cell(value, column(id))),
        Condition::IsSet(id) => format!("{} IS NOT NULL", name(id)),
        Condition::IsNull(id) => format!("{} IS NULL", name(id)),
    });
    let conditions = ["TRUE".to_owned()].into_iter().chain(conditions).join(" AND ");
    let columns: Vec<&Column> = key.iter().chain(select.columns.iter().map(column)).collect();
    let texts = columns.iter().map(|column| db.as_text("t", column)).join(", ");
    let limit = select.limit.map_or(String::new(), |limit| format!(" LIMIT {limit}"));
    let sql = format!("SELECT {texts} FROM {from} WHERE {conditions} ORDER BY {order}{limit}");

    let value = |(text, column): (Option<String>, &&Column)| {
        text.map_or(Some(Value::Null), |text| parse(&text, column.ty))
    };
    let row = |texts: TextRow| texts.into_iter().zip(&columns).map(value).collect();
    let rows: Option<Vec<Row>> = db.select(&sql)?.into_iter().map(row).collect();
    rows.ok_or_else(|| foreign_value(db, table))
}

/// The value that was written, from its [text](crate::dialect::Dialect::as_text).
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

pub(crate) fn foreign_value(db: &dyn Backend, table: &TableInfo) -> Error {
    db.conflict(table.name(), "holds a value that rowcast did not write")
}

/// Those of `stores` that have rows in the raw table, by one look-up each.
pub(crate) fn raw_stores(
    db: &mut dyn Backend,
    mut stores: BTreeSet<String>,
) -> Result<BTreeSet<String>> {
    let stored = |store: &String| Text::from(store.as_str()).to_string();
    let given = stores.iter().map(|store| format!("({})", literal(&stored(store)))).join(",");
    let found = db.values(&format!(
        "SELECT column1 FROM (VALUES {given}) AS given WHERE column1 = (SELECT min(store) FROM {} WHERE store >= column1)",
        db.relation(RAW_TABLE)
    ))?;
    stores.retain(|store| found.contains(&stored(store)));
    Ok(stores)
}
