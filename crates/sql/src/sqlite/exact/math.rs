//! Arithmetic, mathematical functions and statistics, with the result types of PostgreSQL's.

use super::kind::Kind;
use super::scope::unsupported;
use super::typed::Typed;
use crate::sqlite::functions::is_statistic;
use crate::{Error, Result};

/// Writes a call of the function that is named, with the original's `DISTINCT`, `FILTER` and `OVER`.
pub(super) type Render<'a> = dyn Fn(&str, &[String]) -> String + 'a;

/// `left symbol right`, for one of `+ - * / %`.
pub(super) fn arithmetic(left: &Typed, symbol: &str, right: &Typed) -> Result<Typed> {
    let operation = match symbol {
        "+" => "add",
        "-" => "sub",
        "*" => "mul",
        "/" => "div",
        _ => "mod",
    };
    let kind = Kind::for_arithmetic([left.kind, right.kind])?;
    let sql = match kind {
        Kind::Float if symbol == "%" => return Err(needs_exact("a remainder")),
        Kind::Float => format!("float_{operation}({}, {})", left.number(), right.number()),
        Kind::Numeric => format!("decimal_{operation}({}, {})", left.number(), right.number()),
        Kind::NativeNumber => format!("({} {symbol} {})", left.sql, right.sql),
        _ => format!("integer_{operation}({}, {})", left.converted(kind), right.converted(kind)),
    };
    Ok(Typed::new(kind, sql))
}

pub(super) fn negated(operand: &Typed) -> Result<Typed> {
    match Kind::for_arithmetic([operand.kind])? {
        Kind::Float => Ok(Typed::new(Kind::Float, format!("(-{})", operand.sql))),
        _ => arithmetic(&Typed::new(Kind::Int, "0".into()), "-", operand),
    }
}

pub(super) fn is_function(name: &str) -> bool {
    const NAMES: &str = "abs ceil ceiling div exp floor ln log log10 median mod pow power round sign sqrt total trunc";
    is_statistic(name) || NAMES.split(' ').any(|known| known == name)
}

pub(super) fn function(
    name: &str,
    arguments: &[Typed],
    is_window: bool,
    render: &Render<'_>,
) -> Result<Typed> {
    let name = match name {
        "ceiling" => "ceil",
        "log10" => "log",
        "pow" => "power",
        other => other,
    };
    let kind = Kind::for_arithmetic(arguments.iter().map(|argument| argument.kind))?;
    let call = |result: Kind, prefix: &str, form: &dyn Fn(&Typed) -> String| {
        let arguments: Vec<String> = arguments.iter().map(form).collect();
        Typed::new(result, render(&format!("{prefix}{name}"), &arguments))
    };
    // With `DISTINCT`, the collation decides which numbers are the same.
    let number = |argument: &Typed| match argument.kind {
        Kind::Numeric if is_statistic(name) => argument.keyed(),
        _ => Typed::new(argument.kind, argument.number()).shielded(),
    };
    let exact = || call(Kind::Numeric, "decimal_", &number);
    let estimate = |prefix: &str| call(Kind::Float, prefix, &number);
    let native = |result: Kind| call(result, "", &|argument| argument.to_kind(kind).shielded());
    let is_float = matches!(kind, Kind::Float | Kind::NativeNumber);

    Ok(match (name, arguments) {
        ("mod", [left, right]) => arithmetic(left, "%", right)?,
        ("div" | "log" | "trunc", [_, _]) if kind == Kind::Float => {
            return Err(needs_exact(&format!("{name}() with two arguments")));
        }
        ("div", _) => call(Kind::Numeric, "", &number),
        ("round", [_, _]) if is_float => call(Kind::Float, "", &Typed::native),
        ("log" | "round" | "trunc", [_, _]) => exact(),
        ("total", _) if kind == Kind::Numeric => {
            return Err(unsupported("total() returns a float: use sum()"));
        }
        ("total", _) => native(Kind::Float),
        ("abs", _) if kind != Kind::Numeric => native(kind),
        ("sum", _) if kind == Kind::Int => native(Kind::BigInt),
        ("sum", _) if kind == Kind::NativeNumber => native(kind),
        ("median", _) if is_float => call(Kind::Float, "", &|value| value.converted(Kind::Float)),
        ("median", _) => {
            call(Kind::Numeric, "decimal_", &|value| value.to_kind(Kind::Numeric).keyed())
        }
        _ if is_statistic(name) && is_float => {
            estimate(if is_window { "float_window_" } else { "float_" })
        }
        _ if is_statistic(name) || kind == Kind::Numeric => exact(),
        // PostgreSQL has the rest for floats and `numeric`, and prefers a float for an integer.
        _ => estimate("float_"),
    })
}

fn needs_exact(what: &str) -> Error {
    Error::query(format!("{what} cannot take a float: cast it to numeric"))
}
