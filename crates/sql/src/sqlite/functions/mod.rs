//! The functions and collations that give SQLite PostgreSQL's numbers. A `numeric` is text here.
//!
//! `decimal`, `decimal_add`, `decimal_sub`, `decimal_mul`, `decimal_cmp`, `decimal_sum` and the
//! collation have the names of their counterparts in the `sqlite3` shell. The rewriter picks among
//! `decimal_NAME`, `float_NAME` and `integer_NAME` by the types of a call's arguments.

mod arithmetic;
mod casts;
mod json;
mod ordered;
mod statistics;

use rowcast_table::Decimal;
use rusqlite::Connection;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::{Value, ValueRef};

pub(super) use casts::truth;
pub(super) use statistics::is_statistic;

use crate::numeric::{Calculated, Numeric};

const FLAGS: FunctionFlags = FunctionFlags::SQLITE_UTF8
    .union(FunctionFlags::SQLITE_DETERMINISTIC)
    .union(FunctionFlags::SQLITE_INNOCUOUS);

/// With their numbers of arguments. SQLite checks a query as it was written, so it must know these
/// names, though the rewriter replaces each.
#[rustfmt::skip]
const REPLACED: [(&str, i32); 14] = [
    ("ceil", 1), ("ceiling", 1), ("exp", 1), ("floor", 1), ("ln", 1), ("log", 1), ("log", 2),
    ("log10", 1), ("mod", 2), ("pow", 2), ("power", 2), ("sqrt", 1), ("trunc", 1), ("trunc", 2),
];

pub(super) fn register(connection: &Connection) -> rusqlite::Result<()> {
    connection.create_collation("decimal", Decimal::compare_text)?;
    super::scalars::register(connection, FLAGS)?;
    arithmetic::register(connection)?;
    casts::register(connection)?;
    json::register(connection)?;
    ordered::register(connection)?;
    statistics::register(connection)?;
    REPLACED.into_iter().try_for_each(|(name, arguments)| {
        connection.create_scalar_function(name, arguments, FLAGS, move |_| {
            Err::<Value, _>(failure(format!("{name}() works only in `rowcast sql`")))
        })
    })
}

pub(super) fn failure(message: impl ToString) -> rusqlite::Error {
    rusqlite::Error::UserFunctionError(message.to_string().into())
}

pub(super) fn not_a_number(text: &str) -> String {
    format!("'{:.40}' is not a number", text.escape_debug().to_string())
}

fn text(number: Calculated) -> rusqlite::Result<String> {
    number.and_then(Numeric::within_limits).map(|number| number.to_string()).map_err(failure)
}

/// An argument as an exact number. A short float, out of JSON or a user's table, is one that
/// somebody wrote down. A long one has been rounded.
fn numeric(call: &Context<'_>, position: usize) -> rusqlite::Result<Option<Numeric>> {
    let number = match call.get_raw(position) {
        ValueRef::Null => return Ok(None),
        ValueRef::Integer(number) => Ok(number.into()),
        ValueRef::Real(float) => {
            Numeric::from_float(float).filter(|short| short.to_float() == float).ok_or_else(|| {
                format!("the float {float:e} may have been rounded: cast it to double precision for an estimate")
            })
        }
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            let text = String::from_utf8_lossy(bytes);
            Numeric::parse(&text).ok_or_else(|| not_a_number(&text))
        }
    };
    number.map(Some).map_err(failure)
}

/// An argument as the nearest float.
fn float(call: &Context<'_>, position: usize) -> rusqlite::Result<Option<f64>> {
    let text = match call.get_raw(position) {
        ValueRef::Null => return Ok(None),
        ValueRef::Integer(number) => return Ok(Some(number as f64)),
        ValueRef::Real(float) => return Ok(Some(float)),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes),
    };
    match text.trim().parse::<f64>() {
        Ok(float) if float.is_infinite() && text.contains(|c: char| c.is_ascii_digit()) => {
            Err(failure("a number is out of range for double precision"))
        }
        // SQLite would make a null of NaN.
        Ok(float) if !float.is_nan() => Ok(Some(float)),
        _ => Err(failure(not_a_number(&text))),
    }
}
