//! Exact arithmetic on amounts, which SQLite holds as text.
//!
//! `decimal`, `decimal_add`, `decimal_sub`, `decimal_mul`, `decimal_cmp`, `decimal_sum` and the
//! collation have the names of their counterparts in the `sqlite3` shell; `div` is PostgreSQL's.

use bech32::primitives::decode::UncheckedHrpstring;
use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};
use rowcast_table::Decimal;
use rusqlite::Connection;
use rusqlite::functions::{Aggregate, Context, FunctionFlags, WindowAggregate};
use rusqlite::types::{Value, ValueRef};

/// Far above any real amount, and low enough that no query can exhaust memory with one number.
const MAX_DIGITS: u64 = 100_000;
/// A float with at most so many digits is the nearest one to no other such number.
const FLOAT_DIGITS: u64 = 15;

type Operation = fn(&BigDecimal, &BigDecimal) -> Result<BigDecimal, &'static str>;

const BINARY: [(&str, Operation); 8] = [
    ("decimal_add", |a, b| Ok(a + b)),
    ("decimal_sub", |a, b| Ok(a - b)),
    ("decimal_mul", |a, b| Ok(a * b)),
    ("decimal_cmp", |a, b| Ok((a.cmp(b) as i8).into())),
    ("decimal_mod", |a, b| Ok(a - quotient(a, b)? * b)),
    ("div", quotient),
    ("decimal_round", |a, places| rounded(a, places, RoundingMode::HalfUp)),
    ("decimal_trunc", |a, places| rounded(a, places, RoundingMode::Down)),
];

type Conversion = fn(BigDecimal) -> BigDecimal;

const UNARY: [(&str, Conversion); 5] = [
    ("decimal", |a| a),
    ("decimal_abs", |a| a.abs()),
    ("decimal_sign", |a| a.signum()),
    ("decimal_floor", |a| a.with_scale_round(0, RoundingMode::Floor)),
    ("decimal_ceil", |a| a.with_scale_round(0, RoundingMode::Ceiling)),
];

pub(super) fn register(connection: &Connection) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8
        | FunctionFlags::SQLITE_DETERMINISTIC
        | FunctionFlags::SQLITE_INNOCUOUS;
    super::scalars::register(connection, flags)?;
    connection.create_collation("decimal", Decimal::compare_text)?;
    connection.create_window_function("decimal_sum", 1, flags, Sum)?;
    for (name, operation) in UNARY {
        connection.create_scalar_function(name, 1, flags, move |call| {
            argument(call, 0)?.map(|a| text(&operation(a))).transpose()
        })?;
    }
    for (name, operation) in BINARY {
        connection.create_scalar_function(name, 2, flags, move |call| {
            let arguments = argument(call, 0)?.zip(argument(call, 1)?);
            arguments.map(|(a, b)| text(&operation(&a, &b).map_err(failure)?)).transpose()
        })?;
    }
    connection.create_scalar_function("decimal_value", 1, flags, |call| {
        stored_number(call)?.as_ref().map(text).transpose()
    })?;
    connection.create_scalar_function("decimal_or_null", 1, flags, |call| {
        match call.get_raw(0) {
            ValueRef::Real(_) => stored_number(call)?.as_ref().map(text).transpose(),
            _ => Ok(argument(call, 0).ok().flatten().and_then(|number| text(&number).ok())),
        }
    })?;
    connection.create_scalar_function("bech32_hex", 1, flags, |call| {
        let address =
            call.get_raw(0).as_str().ok().and_then(|text| UncheckedHrpstring::new(text).ok());
        let address = address
            .and_then(|address| address.validate_and_remove_checksum::<bech32::Bech32>().ok());
        Ok(address.map(|address| hex::encode(address.byte_iter().collect::<Vec<u8>>())))
    })?;
    // Given a value out of JSON and its text: the text, if a float has lost some of its digits.
    connection.create_scalar_function("json_unrounded", 2, flags, |call| {
        let float = call.get_raw(0).as_f64().ok().map(|float| parse(&float.to_string()));
        let is_rounded =
            float.is_some_and(|float| float != call.get_raw(1).as_str().ok().and_then(parse));
        call.get::<Value>(is_rounded.into())
    })?;
    connection.create_scalar_function("decimal_integer", 1, flags, |call| {
        let whole = argument(call, 0)?
            .map(|number| number.with_scale_round(0, RoundingMode::HalfUp).to_i64());
        whole
            .map(|whole| {
                whole.ok_or_else(|| failure("an amount is too large to be cast to an integer"))
            })
            .transpose()
    })?;
    // The rewriter replaces these two by exact ones, whatever their arguments.
    for name in ["mod", "trunc"] {
        connection.create_scalar_function(name, 2, flags, move |_| {
            Err::<Value, _>(failure(format!("{name}() works only in `rowcast sql`")))
        })?;
    }
    Ok(())
}

/// Reads plain or scientific notation.
pub(super) fn parse(text: &str) -> Option<BigDecimal> {
    let number: BigDecimal =
        text.trim().parse().ok().filter(|_| text.len() as u64 <= MAX_DIGITS)?;
    (number.fractional_digit_count().unsigned_abs() <= MAX_DIGITS).then_some(number)
}

/// Whether a float stands for `number` and no other as short.
pub(super) fn fits_float(number: &BigDecimal) -> bool {
    number.digits() <= 100
        && number.fractional_digit_count().abs() <= 100
        && number.normalized().digits() <= FLOAT_DIGITS
}

/// The canonical text, as [`Decimal`] has it.
pub(super) fn canonical(number: &BigDecimal) -> String {
    let plain = number.to_plain_string();
    match plain.contains('.') {
        _ if number.is_zero() => "0".to_owned(),
        true => plain.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => plain,
    }
}

fn text(number: &BigDecimal) -> rusqlite::Result<String> {
    Some(canonical(number))
        .filter(|text| text.len() as u64 <= MAX_DIGITS)
        .ok_or_else(|| failure("a number has too many digits"))
}

fn argument(call: &Context<'_>, position: usize) -> rusqlite::Result<Option<BigDecimal>> {
    let number = match call.get_raw(position) {
        ValueRef::Null => return Ok(None),
        ValueRef::Integer(number) => Ok(number.into()),
        ValueRef::Real(float) if float.fract() == 0.0 && float.abs() < 1e15 => {
            Ok((float as i64).into())
        }
        ValueRef::Real(float) => Err(format!(
            "the float {float:e} meets an amount, and may have been rounded. Multiply before you \
             divide, as in div(amount * 2, 3), or cast the amount to double precision for an estimate"
        )),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            let text = String::from_utf8_lossy(bytes);
            parse(&text)
                .ok_or_else(|| format!("'{:.40}' is not a number", text.escape_debug().to_string()))
        }
    };
    number.map(Some).map_err(failure)
}

/// A number from JSON or from a user's table. There a short float is one that somebody wrote down,
/// and not the result of a division.
fn stored_number(call: &Context<'_>) -> rusqlite::Result<Option<BigDecimal>> {
    let written = call.get_raw(0).as_f64().ok().and_then(|float| parse(&float.to_string()));
    written
        .filter(|number| number.digits() <= FLOAT_DIGITS)
        .map_or_else(|| argument(call, 0), |number| Ok(Some(number)))
}

pub(super) fn failure(message: impl Into<String>) -> rusqlite::Error {
    rusqlite::Error::UserFunctionError(message.into().into())
}

/// Cut towards zero.
fn quotient(a: &BigDecimal, b: &BigDecimal) -> Result<BigDecimal, &'static str> {
    if b.is_zero() {
        return Err("division by zero");
    }
    let scale = a.fractional_digit_count().max(b.fractional_digit_count());
    let whole = |number: &BigDecimal| number.with_scale(scale).into_bigint_and_exponent().0;
    Ok((whole(a) / whole(b)).into())
}

fn rounded(
    number: &BigDecimal,
    places: &BigDecimal,
    mode: RoundingMode,
) -> Result<BigDecimal, &'static str> {
    let places = places
        .to_i16()
        .filter(|_| places.is_integer())
        .ok_or("the number of places must be a small integer")?;
    Ok(number.with_scale_round(places.into(), mode))
}

struct Sum;

#[derive(Default)]
struct Total {
    /// Nearly all amounts are whole and fit here, which needs no allocation.
    small: i128,
    large: BigDecimal,
    count: i64,
}

impl Total {
    fn add(&mut self, call: &Context<'_>, sign: i8) -> rusqlite::Result<()> {
        let small = call.get_raw(0).as_str().ok().and_then(|text| text.parse::<i128>().ok());
        match small.and_then(|number| self.small.checked_add(number.checked_mul(sign.into())?)) {
            Some(sum) => self.small = sum,
            None => match argument(call, 0)? {
                Some(number) => self.large += number * BigDecimal::from(sign),
                None => return Ok(()),
            },
        }
        self.count += i64::from(sign);
        Ok(())
    }
}

impl Aggregate<Total, Option<String>> for Sum {
    fn init(&self, _: &mut Context<'_>) -> rusqlite::Result<Total> {
        Ok(Total::default())
    }

    fn step(&self, call: &mut Context<'_>, total: &mut Total) -> rusqlite::Result<()> {
        total.add(call, 1)
    }

    fn finalize(
        &self,
        _: &mut Context<'_>,
        mut total: Option<Total>,
    ) -> rusqlite::Result<Option<String>> {
        self.value(total.as_mut())
    }
}

impl WindowAggregate<Total, Option<String>> for Sum {
    fn value(&self, total: Option<&mut Total>) -> rusqlite::Result<Option<String>> {
        total
            .filter(|total| total.count > 0)
            .map(|total| text(&(&total.large + BigDecimal::from(total.small))))
            .transpose()
    }

    fn inverse(&self, call: &mut Context<'_>, total: &mut Total) -> rusqlite::Result<()> {
        total.add(call, -1)
    }
}
