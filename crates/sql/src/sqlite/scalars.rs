//! Functions that queries need, apart from those on amounts.

use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::{SignedDuration, tz};
use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::Value;

use super::functions::failure;

type Math = fn(f64) -> f64;

/// The bundled SQLite lacks these. On amounts, the rewriter replaces or refuses them.
const ROUNDING: [(&str, Math); 4] =
    [("floor", f64::floor), ("ceil", f64::ceil), ("ceiling", f64::ceil), ("trunc", f64::trunc)];
const ESTIMATES: [(&str, Math); 3] = [("sqrt", f64::sqrt), ("ln", f64::ln), ("log10", f64::log10)];

pub(super) fn register(connection: &Connection, flags: FunctionFlags) -> rusqlite::Result<()> {
    for (name, operation) in ROUNDING {
        connection.create_scalar_function(name, 1, flags, move |call| match call.get(0)? {
            Value::Real(number) => Ok(Value::Real(operation(number))),
            whole @ (Value::Null | Value::Integer(_)) => Ok(whole),
            _ => Err(failure(format!("{name}() needs a number"))),
        })?;
    }
    for (name, operation) in ESTIMATES {
        connection.create_scalar_function(name, 1, flags, move |call| {
            Ok(call.get::<Option<f64>>(0)?.map(operation))
        })?;
    }
    connection.create_scalar_function("checked_integer", 1, flags, |call| {
        match call.get(0)? {
            Value::Real(_) => Err(failure("integer out of range; cast an operand to numeric")),
            whole => Ok(whole),
        }
    })?;
    connection.create_scalar_function("sortable_time", 1, flags, |call| match call.get(0)? {
        Value::Null => Ok(None),
        Value::Text(text) if let Some(time) = in_utc(&text) => Ok(Some(format!("{time:.6}Z"))),
        _ => Err(failure("a time is needed, such as '2024-06-01' or '2024-06-01T12:00:00Z'")),
    })
}

/// A date alone is its midnight, and a time without an offset is in UTC.
fn in_utc(text: &str) -> Option<DateTime> {
    let pieces = Pieces::parse(text.trim()).ok()?;
    let offset = pieces.to_numeric_offset().unwrap_or(tz::Offset::UTC);
    pieces
        .date()
        .to_datetime(pieces.time().unwrap_or_default())
        .checked_sub(SignedDuration::from_secs(offset.seconds().into()))
        .ok()
}
