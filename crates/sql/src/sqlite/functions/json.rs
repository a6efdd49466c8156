//! Values out of JSON. Each function takes what `->` gives, which has a number's digits as written.

use std::cmp::Ordering;

use rusqlite::Connection;
use rusqlite::functions::Context;
use rusqlite::types::Value;

use super::call::{FLAGS, failure};
use crate::Cell;
use crate::sqlite::numeric::Numeric;

/// In the order of PostgreSQL's `jsonb`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum JsonType {
    Null,
    String,
    Number,
    Boolean,
    Array,
    Object,
}

fn type_of(json: &str) -> JsonType {
    match json.as_bytes().first() {
        Some(b'n') | None => JsonType::Null,
        Some(b'"') => JsonType::String,
        Some(b't' | b'f') => JsonType::Boolean,
        Some(b'[') => JsonType::Array,
        Some(b'{') => JsonType::Object,
        Some(_) => JsonType::Number,
    }
}

pub(super) fn register(connection: &Connection) -> rusqlite::Result<()> {
    connection.create_collation("jsonb", compare)?;
    // PostgreSQL's `->>`.
    connection.create_scalar_function("json_text", 1, FLAGS, |call| text(argument(call)?))?;
    // SQLite's `json_extract`, but a number stays text if a float would lose some of its digits.
    connection.create_scalar_function("json_native", 1, FLAGS, |call| {
        let json = argument(call)?;
        Ok(match type_of(json) {
            JsonType::Boolean => Value::from(json == "true"),
            JsonType::Number if let Ok(whole) = json.parse() => Value::Integer(whole),
            JsonType::Number if let Some(float) = as_float(json) => Value::Real(float),
            _ => text(json)?.into(),
        })
    })
}

fn argument<'a>(call: &'a Context<'_>) -> rusqlite::Result<&'a str> {
    Ok(call.get_raw(0).as_str_or_null().map_err(failure)?.unwrap_or("null"))
}

fn text(json: &str) -> rusqlite::Result<Option<String>> {
    Ok(match type_of(json) {
        JsonType::Null => None,
        JsonType::String => Some(serde_json::from_str(json).map_err(failure)?),
        JsonType::Number if let Some(number) = Numeric::parse(json) => Some(number.to_string()),
        _ => Some(json.to_owned()),
    })
}

fn as_float(json: &str) -> Option<f64> {
    let float: f64 = json.parse().ok()?;
    Numeric::parse(&float.to_string())?.compare(&Numeric::parse(json)?).is_eq().then_some(float)
}

/// Scalars order as in `jsonb`. Arrays and objects are equal whatever their spaces and the order of their keys.
fn compare(a: &str, b: &str) -> Ordering {
    let sorted = |json: &str| match Cell::json(json) {
        Cell::Json(sorted) => sorted,
        _ => json.to_owned(),
    };
    type_of(a).cmp(&type_of(b)).then_with(|| match type_of(a) {
        JsonType::Number => match (Numeric::parse(a), Numeric::parse(b)) {
            (Some(a), Some(b)) => a.compare(&b),
            (first, second) => (first.is_none(), a).cmp(&(second.is_none(), b)),
        },
        JsonType::Array | JsonType::Object => sorted(a).cmp(&sorted(b)),
        _ => text(a).ok().cmp(&text(b).ok()),
    })
}
