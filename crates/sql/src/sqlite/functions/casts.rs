//! Conversions. SQLite's own never fail: they make 0 of what is no number, and cut what is too large.

use rusqlite::Connection;
use rusqlite::types::{Value, ValueRef};

use super::call::{FLAGS, failure, float, numeric, text};
use crate::sqlite::numeric::{ArithmeticError, Numeric};

const WOULD_ROUND: &str = "a function of SQLite's would round a number: round it first, cast it to text to format it, or to double precision for an estimate";

pub(super) fn register(connection: &Connection) -> rusqlite::Result<()> {
    connection.create_scalar_function("to_float", 1, FLAGS, |call| float(call, 0))?;
    connection.create_scalar_function("float_decimal", 1, FLAGS, |call| {
        let exact = |float: f64| text(Numeric::from_float(float).ok_or(ArithmeticError::Overflow));
        float(call, 0)?.map(exact).transpose()
    })?;
    connection.create_scalar_function("decimal_fit", 3, FLAGS, |call| {
        let (precision, scale) = (call.get(1)?, call.get(2)?);
        numeric(call, 0)?.map(|number| text(number.fit(precision, scale))).transpose()
    })?;
    connection.create_scalar_function("decimal_integer", 1, FLAGS, |call| {
        numeric(call, 0)?.map(|number| integer(Some(number))).transpose()
    })?;
    connection.create_scalar_function("float_integer", 1, FLAGS, |call| {
        let whole =
            |float: f64| integer(Numeric::parse(&format!("{:.0}", float.round_ties_even())));
        float(call, 0)?.map(whole).transpose()
    })?;
    // For a function of SQLite's own, which knows only integers and floats.
    connection.create_scalar_function("decimal_native", 1, FLAGS, |call| {
        let Some(number) = numeric(call, 0)? else { return Ok(Value::Null) };
        let float = || number.is_short().then(|| Value::Real(number.to_float()));
        number.to_integer().map(Value::Integer).or_else(float).ok_or_else(|| failure(WOULD_ROUND))
    })?;
    // The same, for one that makes a float of it, rounded to the decimals that are wanted.
    connection.create_scalar_function("decimal_short", 2, FLAGS, |call| {
        let Some(number) = numeric(call, 0)? else { return Ok(None) };
        let number =
            call.get::<Option<i64>>(1)?.map_or(number.clone(), |places| number.round(places));
        number.is_short().then(|| Some(number.to_float())).ok_or_else(|| failure(WOULD_ROUND))
    })?;
    // For a comparison with a number. What is none gives null, or itself if the second argument is true.
    connection.create_scalar_function("comparable_number", 2, FLAGS, |call| {
        let number = match call.get_raw(0) {
            ValueRef::Real(float) => Numeric::parse(&float.to_string()),
            // SQLite has always read JSON's booleans as these.
            ValueRef::Text(b"true") => Some(1.into()),
            ValueRef::Text(b"false") => Some(0.into()),
            _ => numeric(call, 0).ok().flatten(),
        };
        match number {
            Some(number) => Ok(Value::Text(number.to_string())),
            None if call.get(1)? => call.get(0),
            None => Ok(Value::Null),
        }
    })?;
    connection.create_scalar_function("to_text", 1, FLAGS, |call| match call.get_raw(0) {
        ValueRef::Integer(number) => Ok(Value::Text(number.to_string())),
        ValueRef::Real(float) => Ok(Value::Text(float_text(float))),
        _ => call.get(0),
    })?;
    connection.create_scalar_function("to_boolean", 1, FLAGS, |call| match call.get_raw(0) {
        ValueRef::Text(bytes) => {
            let text = String::from_utf8_lossy(bytes);
            let value = truth(&text).or_else(|| Some(Numeric::parse(&text)?.abs().is_positive()));
            let message = || format!("'{:.40}' is not a boolean", text.escape_debug().to_string());
            value.map(Some).ok_or_else(|| failure(message()))
        }
        _ => Ok(float(call, 0)?.map(|number| number != 0.0)),
    })
}

/// The boolean that a word spells.
pub(in crate::sqlite) fn truth(text: &str) -> Option<bool> {
    let is_among =
        |words: [&str; 5]| words.iter().any(|word| text.trim().eq_ignore_ascii_case(word));
    let is_true = is_among(["true", "t", "yes", "y", "on"]);
    (is_true || is_among(["false", "f", "no", "n", "off"])).then_some(is_true)
}

fn integer(number: Option<Numeric>) -> rusqlite::Result<i64> {
    let whole = number.and_then(|number| number.round(0).to_integer());
    whole.ok_or_else(|| failure("a number is out of range for an integer"))
}

/// As PostgreSQL writes it.
fn float_text(float: f64) -> String {
    let scientific = format!("{float:e}");
    let Some((digits, exponent)) = scientific.split_once('e') else {
        return if float < 0.0 { "-Infinity" } else { "Infinity" }.to_owned();
    };
    match exponent.parse::<i32>().unwrap_or_default() {
        -4..15 => float.to_string(),
        exponent => format!("{digits}e{exponent:+03}"),
    }
}
