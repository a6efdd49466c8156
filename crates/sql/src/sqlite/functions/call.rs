//! Reading a call's arguments, and giving its result.

use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::ValueRef;

use crate::sqlite::numeric::{Calculated, Numeric};

pub(super) const FLAGS: FunctionFlags = FunctionFlags::SQLITE_UTF8
    .union(FunctionFlags::SQLITE_DETERMINISTIC)
    .union(FunctionFlags::SQLITE_INNOCUOUS);

pub(super) fn failure(message: impl ToString) -> rusqlite::Error {
    rusqlite::Error::UserFunctionError(message.to_string().into())
}

pub(in crate::sqlite) fn not_a_number(text: &str) -> String {
    format!("'{:.40}' is not a number", text.escape_debug().to_string())
}

pub(super) fn text(number: Calculated) -> rusqlite::Result<String> {
    number.and_then(Numeric::within_limits).map(|number| number.to_string()).map_err(failure)
}

/// An argument as an exact number. A short float, out of JSON or a user's table, is one that
/// somebody wrote down. A long one has been rounded.
pub(super) fn numeric(call: &Context<'_>, position: usize) -> rusqlite::Result<Option<Numeric>> {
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
pub(super) fn float(call: &Context<'_>, position: usize) -> rusqlite::Result<Option<f64>> {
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
