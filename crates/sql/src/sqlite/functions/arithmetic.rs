//! Operators and mathematical functions, for each type of number.

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::call::{FLAGS, failure, float, numeric, text};
use crate::sqlite::numeric::{ArithmeticError, Calculated, Numeric, Rounding};

type Unary = fn(&Numeric) -> Calculated;
type Binary = fn(&Numeric, &Numeric) -> Calculated;
type Estimated = Result<f64, ArithmeticError>;
type FloatUnary = fn(f64) -> Estimated;
type FloatBinary = fn(f64, f64) -> Estimated;
type IntegerBinary = fn(i64, i64) -> Option<i64>;

const UNARY: [(&str, Unary); 11] = [
    ("decimal", |a| Ok(a.clone())),
    ("decimal_abs", |a| Ok(a.abs())),
    ("decimal_sign", |a| Ok(a.sign())),
    ("decimal_floor", |a| Ok(a.rescale(0, Rounding::Floor))),
    ("decimal_ceil", |a| Ok(a.rescale(0, Rounding::Ceiling))),
    ("decimal_round", |a| Ok(a.round(0))),
    ("decimal_trunc", |a| Ok(a.rescale(0, Rounding::TowardsZero))),
    ("decimal_sqrt", Numeric::sqrt),
    ("decimal_exp", Numeric::exp),
    ("decimal_ln", Numeric::ln),
    ("decimal_log", |a| a.log(&10.into())),
];

const BINARY: [(&str, Binary); 11] = [
    ("decimal_add", |a, b| Ok(a + b)),
    ("decimal_sub", |a, b| Ok(a - b)),
    ("decimal_mul", |a, b| Ok(a * b)),
    ("decimal_div", Numeric::divide),
    ("decimal_mod", Numeric::remainder),
    ("decimal_cmp", |a, b| Ok((a.compare(b) as i8).into())),
    ("decimal_power", Numeric::power),
    ("decimal_log", |base, a| a.log(base)),
    ("decimal_round", |a, count| Ok(a.round(places(count)?))),
    ("decimal_trunc", |a, count| Ok(a.rescale(places(count)?, Rounding::TowardsZero))),
    ("div", Numeric::whole_quotient),
];

const FLOAT_UNARY: [(&str, FloatUnary); 9] = [
    ("float_sign", |a| Ok(if a == 0.0 { 0.0 } else { a.signum() })),
    ("float_floor", |a| Ok(a.floor())),
    ("float_ceil", |a| Ok(a.ceil())),
    ("float_round", |a| Ok(a.round_ties_even())),
    ("float_trunc", |a| Ok(a.trunc())),
    ("float_sqrt", |a| if a < 0.0 { Err(ArithmeticError::NegativeRoot) } else { Ok(a.sqrt()) }),
    ("float_exp", |a| not_underflowed(a.exp(), &[a])),
    ("float_ln", |a| if a > 0.0 { Ok(a.ln()) } else { Err(ArithmeticError::NoLogarithm) }),
    ("float_log", |a| if a > 0.0 { Ok(a.log10()) } else { Err(ArithmeticError::NoLogarithm) }),
];

const FLOAT_BINARY: [(&str, FloatBinary); 5] = [
    ("float_add", |a, b| Ok(a + b)),
    ("float_sub", |a, b| Ok(a - b)),
    ("float_mul", |a, b| not_underflowed(a * b, &[a, b])),
    ("float_div", |a, b| {
        if b == 0.0 {
            Err(ArithmeticError::DivisionByZero)
        } else {
            not_underflowed(a / b, &[a, b])
        }
    }),
    ("float_power", |a, b| match a.powf(b) {
        _ if a == 0.0 && b < 0.0 => Err(ArithmeticError::ZeroToNegativePower),
        power if power.is_nan() => Err(ArithmeticError::ComplexPower),
        power => not_underflowed(power, &[a, b]),
    }),
];

/// SQLite's own make a float of an overflow, and a null of a division by zero.
const INTEGER_BINARY: [(&str, IntegerBinary); 5] = [
    ("integer_add", i64::checked_add),
    ("integer_sub", i64::checked_sub),
    ("integer_mul", i64::checked_mul),
    ("integer_div", i64::checked_div),
    ("integer_mod", |a, b| (b != 0).then(|| a.wrapping_rem(b))),
];

pub(super) fn register(connection: &Connection) -> rusqlite::Result<()> {
    for (name, operation) in UNARY {
        connection.create_scalar_function(name, 1, FLAGS, move |call| {
            numeric(call, 0)?.map(|a| text(operation(&a))).transpose()
        })?;
    }
    for (name, operation) in BINARY {
        connection.create_scalar_function(name, 2, FLAGS, move |call| {
            let arguments = numeric(call, 0)?.zip(numeric(call, 1)?);
            arguments.map(|(a, b)| text(operation(&a, &b))).transpose()
        })?;
    }
    for (name, operation) in FLOAT_UNARY {
        connection.create_scalar_function(name, 1, FLAGS, move |call| {
            float(call, 0)?.map(|a| in_range(operation(a), &[a])).transpose()
        })?;
    }
    for (name, operation) in FLOAT_BINARY {
        connection.create_scalar_function(name, 2, FLAGS, move |call| {
            let arguments = float(call, 0)?.zip(float(call, 1)?);
            arguments.map(|(a, b)| in_range(operation(a, b), &[a, b])).transpose()
        })?;
    }
    for (name, operation) in INTEGER_BINARY {
        connection.create_scalar_function(name, 2, FLAGS, move |call| {
            match (call.get_raw(0), call.get_raw(1)) {
                (ValueRef::Null, _) | (_, ValueRef::Null) => Ok(None),
                (ValueRef::Integer(a), ValueRef::Integer(b)) => match operation(a, b) {
                    None if b == 0 => Err(failure(ArithmeticError::DivisionByZero)),
                    None => Err(failure("integer out of range; cast an operand to numeric")),
                    whole => Ok(whole),
                },
                _ => Err(failure("a column of integers holds something else; cast it to numeric")),
            }
        })?;
    }
    Ok(())
}

fn places(count: &Numeric) -> Result<i64, ArithmeticError> {
    count.to_integer().ok_or(ArithmeticError::Overflow)
}

fn not_underflowed(result: f64, operands: &[f64]) -> Estimated {
    let has_underflowed = result == 0.0 && operands.iter().all(|it| it.is_finite() && *it != 0.0);
    if has_underflowed { Err(ArithmeticError::Overflow) } else { Ok(result) }
}

/// An infinity may only come from another, and SQLite would make a null of NaN.
fn in_range(result: Estimated, operands: &[f64]) -> rusqlite::Result<f64> {
    let result = result.map_err(failure)?;
    let is_inherited = result.is_infinite() && operands.iter().any(|operand| operand.is_infinite());
    let is_in_range = result.is_finite() || is_inherited;
    if is_in_range { Ok(result) } else { Err(failure(ArithmeticError::Overflow)) }
}
