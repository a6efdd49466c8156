//! Casts mean what they do in PostgreSQL: `numeric` is exact, and an integer is rounded and cannot overflow.

use sqlite3_parser::ast::{Expr, Type, TypeSize};

use super::kind::Kind;
use super::typed::Typed;
use crate::{Error, Result};

pub(super) fn cast(operand: &Typed, ty: Option<&Type<'_>>) -> Result<Typed> {
    let name = ty.map_or("", |ty| ty.name);
    let upper = name.to_ascii_uppercase();
    let mentions = |words: &[&str]| words.iter().any(|word| upper.contains(word));
    let number = || Kind::for_arithmetic([operand.kind]);
    let (kind, sql) = if mentions(&["INT"]) && upper != "INTERVAL" {
        let sql = match number()? {
            Kind::Numeric => format!("decimal_integer({})", operand.number()),
            Kind::Float => format!("float_integer({})", operand.sql),
            _ => format!("CAST({} AS INTEGER)", operand.sql),
        };
        (if mentions(&["BIG", "8"]) { Kind::BigInt } else { Kind::Int }, sql)
    } else if mentions(&["CHAR", "CLOB", "TEXT"]) {
        (Kind::Text, format!("CAST({} AS TEXT)", operand.text()))
    } else if mentions(&["REAL", "FLOA", "DOUB"]) {
        number()?;
        (Kind::Float, operand.converted(Kind::Float))
    } else if mentions(&["NUMERIC", "DECIMAL"]) {
        let sql = match number()? {
            Kind::Float => format!("float_decimal({})", operand.sql),
            _ => operand.exact(),
        };
        (Kind::Numeric, fitted(sql, ty.and_then(|ty| ty.size.as_ref()))?)
    } else if mentions(&["BOOL"]) {
        (Kind::Bool, format!("to_boolean({})", operand.sql))
    } else if mentions(&["TIMESTAMP", "DATETIME"]) {
        (Kind::Time, operand.converted(Kind::Time))
    } else if upper == "DATE" {
        (Kind::Calendar, format!("substr({}, 1, 10)", operand.converted(Kind::Time)))
    } else if mentions(&["JSON"]) {
        (Kind::Json, format!("json({})", operand.sql))
    } else if mentions(&["BLOB"]) {
        (Kind::Other, format!("CAST({} AS BLOB)", operand.sql))
    } else {
        let message = format!("SQLite has no type {name}, and would make a number of the value");
        return Err(Error::query(message));
    };
    Ok(Typed::new(kind, sql))
}

fn fitted(sql: String, size: Option<&TypeSize<'_>>) -> Result<String> {
    let count = |count: &Expr<'_>| {
        let rule = "the precision and scale of a numeric must be small integers";
        count.to_string().replace(' ', "").parse::<i16>().map_err(|_| Error::query(rule))
    };
    let (precision, scale) = match size {
        None => return Ok(sql),
        Some(TypeSize::MaxSize(precision)) => (count(precision)?, 0),
        Some(TypeSize::TypeSize(precision, scale)) => (count(precision)?, count(scale)?),
    };
    Ok(format!("decimal_fit({sql}, {precision}, {scale})"))
}
