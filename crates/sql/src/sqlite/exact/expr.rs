//! Expressions.

use bigdecimal::BigDecimal;
use sqlite3_parser::ast::{Expr, LikeOperator, Literal, Operator, Select, Type, UnaryOperator};

use super::scope::{Scope, fold};
use super::typed::{Kind, Typed, by_value, comparable, compare_as_decimals};
use super::{call, select, unsupported};
use crate::Error;
use crate::dialect::reciprocal_of_power_of_ten;
use crate::sqlite::functions;

pub(super) fn all<'e, 'b: 'e>(
    exprs: impl IntoIterator<Item = &'e Expr<'b>>,
    scope: &Scope<'_>,
) -> Result<Vec<Typed>, Error> {
    exprs.into_iter().map(|each| expr(each, scope)).collect()
}

pub(super) fn expr(expr: &Expr<'_>, scope: &Scope<'_>) -> Result<Typed, Error> {
    scope.descend(|| match expr {
        Expr::Literal(Literal::Numeric(text)) => number(text),
        Expr::Literal(Literal::Null) => Ok(Typed::new(Kind::Null, "NULL".into())),
        Expr::Literal(_) => Ok(Typed::new(Kind::Other, expr.to_string())),
        Expr::Id(name) => scope.column(None, &fold(name.0), name.0.into()),
        Expr::Name(name) => scope.column(None, &fold(name.0), name.0.into()),
        // The database's name is dropped, as a view becomes a subquery, which has none.
        Expr::Qualified(table, name) | Expr::DoublyQualified(_, table, name) => {
            scope.column(Some(&fold(table.0)), &fold(name.0), format!("{}.{}", table.0, name.0))
        }
        Expr::Parenthesized(members) => parenthesized(members, scope),
        Expr::Binary(left, operator, right) => binary(left, *operator, right, scope),
        Expr::Unary(operator, operand) => unary(*operator, operand, scope),
        Expr::Case { base, when_then_pairs, else_expr } => {
            case(*base, when_then_pairs, *else_expr, scope)
        }
        Expr::Cast { expr, type_name } => cast(expr, type_name.as_ref(), scope),
        Expr::Collate(operand, name) => collate(operand, name, scope),
        Expr::Subquery(query) => subquery(query, scope),
        Expr::FunctionCall { .. } | Expr::FunctionCallStar { .. } => call::call(expr, scope),
        _ => Ok(Typed::new(Kind::Bool, format!("({})", predicate(expr, scope)?))),
    })
}

fn number(text: &str) -> Result<Typed, Error> {
    let digits = text.replace('_', "");
    let too_large = || Error::query(format!("the number {text:.40} is too large"));
    if let Some(hex) = digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        // SQLite would take the top bit for a sign.
        return number(&u128::from_str_radix(hex, 16).map_err(|_| too_large())?.to_string());
    }
    let value = functions::parse(&digits).ok_or_else(too_large)?;
    let exact = format!("'{}'", functions::canonical(&value));
    let kind = match digits.parse::<i64>() {
        Ok(_) => Kind::Integer,
        // A float would lose digits that the user wrote.
        _ if digits.bytes().filter(u8::is_ascii_digit).count() > 15
            || !functions::fits_float(&value) =>
        {
            return Ok(Typed::new(Kind::Amount, exact));
        }
        _ => Kind::Fraction,
    };
    Ok(Typed { exactly: Some(exact), constant: Some(value), ..Typed::new(kind, text.into()) })
}

/// `result`, which is known to be `value`. As a float, `1 - 1e-18` would pass for a whole 1.
fn known(result: Typed, value: Option<BigDecimal>) -> Typed {
    match (result.kind, value) {
        (Kind::Fraction, Some(value)) if functions::fits_float(&value) => {
            let sql = format!("({}e0)", functions::canonical(&value));
            Typed { sql, constant: Some(value), ..result }
        }
        (Kind::Fraction, Some(_)) => Typed::new(Kind::Amount, result.exact()),
        (Kind::Integer, constant) => Typed { constant, ..result },
        _ => result,
    }
}

fn parenthesized(members: &[Expr<'_>], scope: &Scope<'_>) -> Result<Typed, Error> {
    if let [only] = members {
        return expr(only, scope);
    }
    let members = all(members, scope)?;
    let sql = members.iter().map(Typed::shielded).collect::<Vec<_>>().join(", ");
    Ok(Typed { members, ..Typed::new(Kind::Other, format!("({sql})")) })
}

fn binary(
    left: &Expr<'_>,
    operator: Operator,
    right_expr: &Expr<'_>,
    scope: &Scope<'_>,
) -> Result<Typed, Error> {
    let (left, right) = (expr(left, scope)?, expr(right_expr, scope)?);
    let plain = |kind: Kind, symbol: &str| {
        Ok(Typed::new(kind, format!("({} {symbol} {})", left.sql, right.sql)))
    };
    let compare = |symbol: &str, is_equality: bool| {
        let sides = comparable(&[&left, &right], is_equality)?;
        Ok(Typed::new(Kind::Bool, format!("({} {symbol} {})", sides[0], sides[1])))
    };
    let is_exact = left.kind.needs_exact_arithmetic() || right.kind.needs_exact_arithmetic();
    let bitwise = |symbol: &str| match is_exact {
        true => Err(unsupported(&format!("`{symbol}` needs integers: use cast(a as bigint)"))),
        false => plain(Kind::Integer, symbol),
    };
    let is_estimate = left.kind == Kind::Float || right.kind == Kind::Float;
    let estimate = |symbol: &str| {
        Ok(Typed::new(
            Kind::Float,
            format!("({} {symbol} {})", left.converted(Kind::Float), right.converted(Kind::Float)),
        ))
    };
    let arithmetic = |symbol: &str, function: &str| {
        let exactly = format!("{function}({}, {})", left.exact(), right.exact());
        let native = match (left.kind, right.kind) {
            // SQLite's own `%` would cut an amount to 64 bits.
            _ if is_estimate && symbol != "%" => return estimate(symbol),
            _ if is_exact => return Ok(Typed::new(Kind::Amount, exactly)),
            // Left alone, an overflow would become a float.
            (Kind::Integer, Kind::Integer) => Typed::new(
                Kind::Integer,
                format!("checked_integer({} {symbol} {})", left.sql, right.sql),
            ),
            _ => plain(Kind::Fraction, symbol)?,
        };
        Ok(Typed { exactly: Some(exactly), ..native })
    };
    if let Operator::Add
    | Operator::Subtract
    | Operator::Multiply
    | Operator::Divide
    | Operator::Modulus = operator
    {
        left.kind.as_number().and(right.kind.as_number())?;
    }
    let constants = left.constant.as_ref().zip(right.constant.as_ref());
    let is_truth_test =
        matches!(right_expr, Expr::Id(name) if ["true", "false"].contains(&fold(name.0).as_str()));
    match operator {
        Operator::Add => Ok(known(arithmetic("+", "decimal_add")?, constants.map(|(a, b)| a + b))),
        Operator::Subtract => {
            Ok(known(arithmetic("-", "decimal_sub")?, constants.map(|(a, b)| a - b)))
        }
        Operator::Multiply => {
            Ok(known(arithmetic("*", "decimal_mul")?, constants.map(|(a, b)| a * b)))
        }
        Operator::Modulus => arithmetic("%", "decimal_mod"),
        Operator::Divide if is_estimate => estimate("/"),
        Operator::Divide => divide(&left, &right, is_exact),
        Operator::Is if is_truth_test || right.kind == Kind::Null => plain(Kind::Bool, "IS"),
        Operator::IsNot if is_truth_test || right.kind == Kind::Null => plain(Kind::Bool, "IS NOT"),
        Operator::Is => compare("IS", true),
        Operator::IsNot => compare("IS NOT", true),
        Operator::Equals => compare("=", true),
        Operator::NotEquals => compare("<>", true),
        Operator::Less => compare("<", false),
        Operator::LessEquals => compare("<=", false),
        Operator::Greater => compare(">", false),
        Operator::GreaterEquals => compare(">=", false),
        Operator::And => plain(Kind::Bool, "AND"),
        Operator::Or => plain(Kind::Bool, "OR"),
        Operator::Concat => plain(Kind::Loose, "||"),
        Operator::ArrowRight => plain(Kind::Json, "->"),
        Operator::ArrowRightShift => Ok(Typed::extracted(&left, &right.sql)),
        Operator::BitwiseAnd => bitwise("&"),
        Operator::BitwiseOr => bitwise("|"),
        Operator::LeftShift => bitwise("<<"),
        Operator::RightShift => bitwise(">>"),
    }
}

fn divide(left: &Typed, right: &Typed, is_exact: bool) -> Result<Typed, Error> {
    let divisor = right.exact();
    let reciprocal = divisor
        .strip_prefix('\'')
        .and_then(|text| reciprocal_of_power_of_ten(text.strip_suffix('\'')?));
    let factor = reciprocal.as_deref().and_then(functions::parse);
    let scaled =
        reciprocal.map(|reciprocal| format!("decimal_mul({}, '{reciprocal}')", left.exact()));
    if is_exact {
        return scaled.map(|sql| Typed::new(Kind::Amount, sql)).ok_or_else(Error::inexact_division);
    }
    let sql = format!("({} / {})", left.sql, right.sql);
    Ok(match (left.kind, right.kind) {
        (Kind::Integer, Kind::Integer) => Typed {
            exactly: Some(format!("div({}, {divisor})", left.exact())),
            ..Typed::new(Kind::Integer, sql)
        },
        // Arithmetic on what has no known kind may have given an integer, which SQLite divides as one.
        (Kind::Fraction, Kind::Integer) if left.constant.is_none() => {
            let whole = format!("div({}, {divisor})", left.exact());
            let either = |scaled| format!("iif(typeof({sql}) = 'integer', {whole}, {scaled})");
            Typed { exactly: scaled.map(either), ..Typed::new(Kind::Fraction, sql) }
        }
        (Kind::Integer | Kind::Fraction, _) => {
            let value = left.constant.as_ref().zip(factor).map(|(value, factor)| value * factor);
            known(Typed { exactly: scaled, ..Typed::new(Kind::Fraction, sql) }, value)
        }
        _ => Typed::new(Kind::Fraction, sql),
    })
}

fn unary(operator: UnaryOperator, operand: &Expr<'_>, scope: &Scope<'_>) -> Result<Typed, Error> {
    let operand = expr(operand, scope)?;
    let negated = || format!("decimal_sub('0', {})", operand.exact());
    let is_exact = operand.kind.needs_exact_arithmetic();
    Ok(match operator {
        UnaryOperator::Not => Typed::new(Kind::Bool, format!("(NOT {})", operand.sql)),
        UnaryOperator::Positive => Typed { sql: format!("(+{})", operand.sql), ..operand },
        UnaryOperator::Negative if is_exact => Typed::new(Kind::Amount, negated()),
        UnaryOperator::Negative if operand.kind == Kind::Float => {
            Typed::new(Kind::Float, format!("(-{})", operand.sql))
        }
        UnaryOperator::Negative => {
            let kind = if operand.kind == Kind::Integer { Kind::Integer } else { Kind::Fraction };
            operand.kind.as_number()?;
            Typed {
                exactly: Some(negated()),
                constant: operand.constant.as_ref().map(|value| -value),
                ..Typed::new(kind, format!("(-{})", operand.sql))
            }
        }
        UnaryOperator::BitwiseNot if is_exact => {
            return Err(unsupported("`~` needs an integer: use cast(a as bigint)"));
        }
        UnaryOperator::BitwiseNot => Typed::new(Kind::Integer, format!("(~{})", operand.sql)),
    })
}

fn case(
    base: Option<&Expr<'_>>,
    arms: &[(Expr<'_>, Expr<'_>)],
    otherwise: Option<&Expr<'_>>,
    scope: &Scope<'_>,
) -> Result<Typed, Error> {
    let tests = all(base.into_iter().chain(arms.iter().map(|(when, _)| when)), scope)?;
    let (subject, tests) = match base {
        Some(_) => {
            let mut tests = comparable(&tests.iter().collect::<Vec<_>>(), true)?;
            (tests.remove(0), tests)
        }
        None => (String::new(), tests.into_iter().map(|test| test.sql).collect()),
    };
    let results = all(arms.iter().map(|(_, then)| then).chain(otherwise), scope)?;
    Ok(one_of(&results, |results| {
        let arms: String = tests
            .iter()
            .zip(results)
            .map(|(test, result)| format!(" WHEN {test} THEN {result}"))
            .collect();
        let otherwise =
            results.get(tests.len()).map_or(String::new(), |result| format!(" ELSE {result}"));
        format!("(CASE {subject}{arms}{otherwise} END)")
    }))
}

/// An expression, written by `render`, whose value is that of one of `choices`.
pub(super) fn one_of(choices: &[Typed], render: impl Fn(&[String]) -> String) -> Typed {
    let kind = Kind::common(choices.iter().map(|choice| choice.kind));
    let render_as = |kind: Kind| {
        render(&choices.iter().map(|choice| choice.converted(kind)).collect::<Vec<_>>())
    };
    let has_literal = kind != Kind::Amount && choices.iter().any(|choice| choice.exactly.is_some());
    Typed {
        exactly: has_literal.then(|| render_as(Kind::Amount)),
        ..Typed::new(kind, render_as(kind))
    }
}

/// Casts mean what they do in PostgreSQL: `numeric` is exact, and an integer cannot overflow.
fn cast(operand: &Expr<'_>, ty: Option<&Type<'_>>, scope: &Scope<'_>) -> Result<Typed, Error> {
    let operand = expr(operand, scope)?;
    let name = ty.map_or("", |ty| ty.name);
    let upper = name.to_ascii_uppercase();
    let mentions = |words: &[&str]| words.iter().any(|word| upper.contains(word));
    let native = |kind: Kind| Typed::new(kind, format!("CAST({} AS {name})", operand.sql));
    let is_exact = operand.kind.needs_exact_arithmetic();
    if mentions(&["INT", "REAL", "FLOA", "DOUB", "NUMERIC", "DECIMAL"]) {
        operand.kind.as_number()?;
    }
    Ok(if mentions(&["INT"]) {
        if is_exact {
            Typed::new(Kind::Integer, format!("decimal_integer({})", operand.exact()))
        } else {
            native(Kind::Integer)
        }
    } else if mentions(&["CHAR", "CLOB", "TEXT"]) {
        // A cast would keep the column's collation.
        if is_exact {
            Typed::new(Kind::Loose, format!("({} || '')", operand.sql))
        } else {
            native(Kind::Loose)
        }
    } else if mentions(&["REAL", "FLOA", "DOUB"]) {
        native(Kind::Float)
    } else if mentions(&["TIMESTAMP", "DATETIME"]) {
        Typed::new(Kind::Time, operand.converted(Kind::Time))
    } else if upper == "DATE" {
        Typed::new(Kind::Calendar, format!("substr({}, 1, 10)", operand.converted(Kind::Time)))
    } else if mentions(&["JSON"]) {
        Typed::new(Kind::Json, format!("json({})", operand.sql))
    } else if mentions(&["NUMERIC", "DECIMAL"]) {
        match ty.and_then(|ty| ty.size.as_ref()) {
            Some(_) => {
                return Err(unsupported(
                    "a cast to numeric cannot take a precision: use round(a, places)",
                ));
            }
            None => Typed::new(Kind::Amount, operand.exact()),
        }
    } else if mentions(&["BLOB"]) {
        native(Kind::Other)
    } else {
        return Err(Error::query(format!(
            "SQLite has no type {name}, and would make a number of the value"
        )));
    })
}

fn collate(operand: &Expr<'_>, name: &str, scope: &Scope<'_>) -> Result<Typed, Error> {
    let operand = expr(operand, scope)?;
    if fold(name) == "decimal" {
        return Ok(Typed::new(Kind::Amount, operand.exact()));
    }
    let kind = if operand.kind.is_exact() { Kind::Loose } else { operand.kind };
    Ok(Typed { is_collated: true, ..Typed::new(kind, format!("({} COLLATE {name})", operand.sql)) })
}

fn subquery(query: &Select<'_>, scope: &Scope<'_>) -> Result<Typed, Error> {
    let query = select::select(query, scope)?;
    let sql = format!("({})", query.sql);
    Ok(match query.columns[..] {
        [(_, kind)] => Typed::new(kind, sql),
        _ => {
            let members =
                query.columns.iter().map(|(_, kind)| Typed::new(*kind, String::new())).collect();
            Typed { members, ..Typed::new(Kind::Other, sql) }
        }
    })
}

fn predicate(predicate: &Expr<'_>, scope: &Scope<'_>) -> Result<String, Error> {
    let not = |not: &bool| if *not { "NOT " } else { "" };
    Ok(match predicate {
        Expr::IsNull(operand) => format!("{} IS NULL", expr(operand, scope)?.sql),
        Expr::NotNull(operand) => format!("{} IS NOT NULL", expr(operand, scope)?.sql),
        Expr::Exists(query) => format!("EXISTS ({})", select::select(query, scope)?.sql),
        Expr::Between { lhs, not: negated, start, end } => {
            let operands = all([*lhs, *start, *end], scope)?;
            let sides = comparable(&operands.iter().collect::<Vec<_>>(), false)?;
            format!("{} {}BETWEEN {} AND {}", sides[0], not(negated), sides[1], sides[2])
        }
        Expr::InList { lhs, not: negated, rhs } => {
            let operands = all([*lhs].into_iter().chain(rhs.unwrap_or_default()), scope)?;
            let sides = comparable(&operands.iter().collect::<Vec<_>>(), true)?;
            format!("{} {}IN ({})", sides[0], not(negated), sides[1..].join(", "))
        }
        Expr::InSelect { lhs, not: negated, rhs } => {
            let (left, right) = (expr(lhs, scope)?, subquery(rhs, scope)?);
            let sides = comparable(&[&left, &right], true)?;
            let common = Kind::common([left.kind, right.kind]);
            let each = |value: String| {
                format!("(WITH _rowcast_in(v) AS {} SELECT {value} FROM _rowcast_in)", right.sql)
            };
            let rows = match right.kind {
                kind if matches!(common, Kind::Float | Kind::Time) => {
                    each(Typed::new(kind, "v".into()).converted(common))
                }
                _ if !right.members.is_empty()
                    || !compare_as_decimals(&[left.kind, right.kind]) =>
                {
                    right.sql
                }
                Kind::Amount => right.sql,
                kind => each(by_value(&Typed::new(kind, "v".into()).exact())),
            };
            format!("{} {}IN {rows}", sides[0], not(negated))
        }
        Expr::Like { lhs, not: negated, op, rhs, escape } => {
            let operator = match op {
                LikeOperator::Glob => "GLOB",
                LikeOperator::Like => "LIKE",
                LikeOperator::Match => "MATCH",
                LikeOperator::Regexp => "REGEXP",
            };
            let operands = all([*lhs, *rhs].into_iter().chain(*escape), scope)?;
            let escape =
                operands.get(2).map_or(String::new(), |escape| format!(" ESCAPE {}", escape.sql));
            format!("{} {}{operator} {}{escape}", operands[0].sql, not(negated), operands[1].sql)
        }
        Expr::InTable { .. } => {
            return Err(unsupported("`IN table` must be written `IN (SELECT ...)`"));
        }
        _ => return Err(Error::query("a query cannot have parameters or RAISE")),
    })
}
