//! Values as SQL text, and the text of a query's answer as the values that were written.

use rowcast_table::{Column, ColumnType, Json, Text, Timestamp, Value};

use crate::dialect::{Dialect, literal, postgres_type};

/// A column in the form that [`parse`] reads.
pub(crate) fn shown(dialect: &Dialect, column: &str, ty: ColumnType) -> String {
    match ty {
        ColumnType::Bytes => {
            format!("CASE WHEN {column} IS NOT NULL THEN {} END", dialect.as_hex(column))
        }
        _ => column.to_owned(),
    }
}

pub(crate) fn constant(dialect: &Dialect, value: &Value) -> String {
    match value {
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
    }
}

pub(crate) fn cell(dialect: &Dialect, value: &Value, column: &Column) -> String {
    let text = constant(dialect, value);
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
