//! Expressions.

use itertools::Itertools;
use sqlite3_parser::ast::{Expr, LikeOperator, Literal, Operator, Select, UnaryOperator};

use super::cast::cast;
use super::compare::{comparable, comparison, index_hints};
use super::kind::{Kind, Spelling};
use super::math;
use super::scope::{Scope, too_large, unsupported};
use super::syntax::fold;
use super::typed::{Typed, one_of};
use crate::sqlite::functions::truth;
use crate::sqlite::numeric::Numeric;
use crate::{Error, Result};

/// An alias or a view is written out at each use, which can multiply.
const MAX_SQL_BYTES: usize = 32 << 20;

impl Scope<'_> {
    pub(super) fn exprs<'e, 'b: 'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Expr<'b>>,
    ) -> Result<Vec<Typed>> {
        exprs.into_iter().map(|each| self.expr(each)).collect()
    }

    pub(super) fn expr(&self, expr: &Expr<'_>) -> Result<Typed> {
        let typed = self.descend(|| match expr {
            Expr::Literal(Literal::Numeric(text)) => number(text),
            Expr::Literal(Literal::String(text)) => Ok(quoted(text)),
            Expr::Literal(Literal::Null) => Ok(Typed::new(Kind::Null, "NULL".into())),
            Expr::Literal(_) => Ok(Typed::new(Kind::Other, expr.to_string())),
            Expr::Id(name) => self.column(None, &fold(name.0), name.0.into()),
            Expr::Name(name) => self.column(None, &fold(name.0), name.0.into()),
            // The database's name is dropped, as a view becomes a subquery, which has none.
            Expr::Qualified(table, name) | Expr::DoublyQualified(_, table, name) => {
                self.column(Some(&fold(table.0)), &fold(name.0), format!("{}.{}", table.0, name.0))
            }
            Expr::Parenthesized(members) => parenthesized(members, self),
            Expr::Binary(left, operator, right) => binary(left, *operator, right, self),
            Expr::Unary(operator, operand) => unary(*operator, operand, self),
            Expr::Case { base, when_then_pairs, else_expr } => {
                case(*base, when_then_pairs, *else_expr, self)
            }
            Expr::Cast { expr, type_name } => cast(&self.expr(expr)?, type_name.as_ref()),
            Expr::Collate(operand, name) => collate(operand, name, self),
            Expr::Subquery(query) => subquery(query, self),
            Expr::FunctionCall { .. } | Expr::FunctionCallStar { .. } => self.call(expr),
            _ => Ok(Typed::new(Kind::Bool, format!("({})", predicate(expr, self)?))),
        })?;
        if typed.sql.len() > MAX_SQL_BYTES { Err(too_large()) } else { Ok(typed) }
    }
}

/// A literal has the narrowest type that holds it, and with a point or an exponent it is a `numeric`.
fn number(text: &str) -> Result<Typed> {
    let digits = text.replace('_', "");
    let too_large = || Error::query(format!("the number {text:.40} is too large"));
    if let Some(hex) = digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        // SQLite would take the top bit for a sign.
        return number(&u128::from_str_radix(hex, 16).map_err(|_| too_large())?.to_string());
    }
    let value = Numeric::parse(&digits).ok_or_else(too_large)?;
    let typed = match digits.parse::<i64>() {
        Ok(whole) => Typed::new(
            if i32::try_from(whole).is_ok() { Kind::Int } else { Kind::BigInt },
            if whole < 0 { format!("({whole})") } else { whole.to_string() },
        ),
        Err(_) => Typed::new(Kind::Numeric, format!("'{value}'")),
    };
    Ok(Typed { constant: Some(value), ..typed })
}

/// `sql` has its quotes.
fn quoted(sql: &str) -> Typed {
    let text = sql.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')).unwrap_or(sql);
    let constant = Numeric::parse(text);
    let spelling = match &constant {
        Some(_) if text.trim().parse::<i64>().is_ok() => Spelling::Integer,
        Some(_) => Spelling::Numeric,
        None if truth(text).is_some() => Spelling::Bool,
        None => Spelling::Text,
    };
    Typed { constant, ..Typed::new(Kind::Quoted(spelling), sql.to_owned()) }
}

fn parenthesized(members: &[Expr<'_>], scope: &Scope<'_>) -> Result<Typed> {
    if let [only] = members {
        return scope.expr(only);
    }
    let members = scope.exprs(members)?;
    let sql = members.iter().map(Typed::shielded).join(", ");
    Ok(Typed { members, ..Typed::new(Kind::Other, format!("({sql})")) })
}

fn binary(
    left: &Expr<'_>,
    operator: Operator,
    right_expr: &Expr<'_>,
    scope: &Scope<'_>,
) -> Result<Typed> {
    let (left, right) = (scope.expr(left)?, scope.expr(right_expr)?);
    let infix = |kind: Kind, symbol: &str, form: fn(&Typed) -> String| {
        Ok(Typed::new(kind, format!("({} {symbol} {})", form(&left), form(&right))))
    };
    let compare = |symbol: &str| {
        Ok(Typed::new(Kind::Bool, format!("({})", comparison(&left, symbol, &right)?)))
    };
    let arithmetic = |symbol: &str| math::arithmetic(&left, symbol, &right);
    let bitwise =
        |symbol: &str| infix(for_bits(symbol, &[&left, &right])?, symbol, |side| side.sql.clone());
    let is_truth_test =
        matches!(right_expr, Expr::Id(name) if ["true", "false"].contains(&fold(name.0).as_str()));
    let is = |symbol: &str| match right.kind {
        Kind::Null => infix(Kind::Bool, symbol, |side| side.sql.clone()),
        _ if is_truth_test => infix(Kind::Bool, symbol, Typed::condition),
        _ => compare(symbol),
    };
    match operator {
        Operator::Add => arithmetic("+"),
        Operator::Subtract => arithmetic("-"),
        Operator::Multiply => arithmetic("*"),
        Operator::Divide => arithmetic("/"),
        Operator::Modulus => arithmetic("%"),
        Operator::Is => is("IS"),
        Operator::IsNot => is("IS NOT"),
        Operator::Equals => compare("="),
        Operator::NotEquals => compare("<>"),
        Operator::Less => compare("<"),
        Operator::LessEquals => compare("<="),
        Operator::Greater => compare(">"),
        Operator::GreaterEquals => compare(">="),
        Operator::And => infix(Kind::Bool, "AND", Typed::condition),
        Operator::Or => infix(Kind::Bool, "OR", Typed::condition),
        Operator::Concat => infix(Kind::Text, "||", Typed::text),
        Operator::ArrowRight => Ok(left.member(&right)),
        Operator::ArrowRightShift => Ok(left.member_text(&right)),
        Operator::BitwiseAnd => bitwise("&"),
        Operator::BitwiseOr => bitwise("|"),
        Operator::LeftShift => bitwise("<<"),
        Operator::RightShift => bitwise(">>"),
    }
}

/// The kind of a bit operation's result.
fn for_bits(symbol: &str, operands: &[&Typed]) -> Result<Kind> {
    match Kind::for_arithmetic(operands.iter().map(|operand| operand.kind))? {
        Kind::Numeric | Kind::Float => {
            Err(unsupported(&format!("`{symbol}` needs integers: use cast(a as bigint)")))
        }
        kind => Ok(kind),
    }
}

fn unary(operator: UnaryOperator, operand: &Expr<'_>, scope: &Scope<'_>) -> Result<Typed> {
    if let (UnaryOperator::Negative, Expr::Literal(Literal::Numeric(digits))) = (operator, operand)
        && !digits.contains(['x', 'X'])
    {
        return number(&format!("-{digits}"));
    }
    let operand = scope.expr(operand)?;
    Ok(match operator {
        UnaryOperator::Not => Typed::new(Kind::Bool, format!("(NOT {})", operand.condition())),
        UnaryOperator::Positive => Typed { sql: format!("(+{})", operand.sql), ..operand },
        UnaryOperator::Negative => math::negated(&operand)?,
        UnaryOperator::BitwiseNot => {
            Typed::new(for_bits("~", &[&operand])?, format!("(~{})", operand.sql))
        }
    })
}

fn case(
    base: Option<&Expr<'_>>,
    arms: &[(Expr<'_>, Expr<'_>)],
    otherwise: Option<&Expr<'_>>,
    scope: &Scope<'_>,
) -> Result<Typed> {
    let tests = scope.exprs(base.into_iter().chain(arms.iter().map(|(when, _)| when)))?;
    let (subject, tests) = match base {
        Some(_) => {
            let mut tests = comparable(&tests.iter().collect::<Vec<_>>(), true)?;
            (tests.remove(0), tests)
        }
        None => (String::new(), tests.iter().map(Typed::condition).collect()),
    };
    let results = scope.exprs(arms.iter().map(|(_, then)| then).chain(otherwise))?;
    Ok(one_of(&results, |results| {
        let arm = |(test, result)| format!(" WHEN {test} THEN {result}");
        let arms = tests.iter().zip(results).map(arm).join("");
        let otherwise =
            results.get(tests.len()).map_or(String::new(), |result| format!(" ELSE {result}"));
        format!("(CASE {subject}{arms}{otherwise} END)")
    }))
}

fn collate(operand: &Expr<'_>, name: &str, scope: &Scope<'_>) -> Result<Typed> {
    let operand = scope.expr(operand)?;
    if fold(name) == "decimal" {
        return Ok(Typed::new(Kind::Numeric, operand.exact()));
    }
    let kind = if operand.kind.is_numeric() { Kind::Text } else { operand.kind.resolved() };
    Ok(Typed { is_collated: true, ..Typed::new(kind, format!("({} COLLATE {name})", operand.sql)) })
}

fn subquery(query: &Select<'_>, scope: &Scope<'_>) -> Result<Typed> {
    let query = scope.select(query)?;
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

fn predicate(predicate: &Expr<'_>, scope: &Scope<'_>) -> Result<String> {
    let not = |not: &bool| if *not { "NOT " } else { "" };
    Ok(match predicate {
        Expr::IsNull(operand) => format!("{} IS NULL", scope.expr(operand)?.sql),
        Expr::NotNull(operand) => format!("{} IS NOT NULL", scope.expr(operand)?.sql),
        Expr::Exists(query) => format!("EXISTS ({})", scope.select(query)?.sql),
        Expr::Between { lhs, not: negated, start, end } => {
            let operands = scope.exprs([*lhs, *start, *end])?;
            let sides = comparable(&operands.iter().collect::<Vec<_>>(), false)?;
            let mut hints = String::new();
            if !negated {
                hints += &index_hints(&operands[0], ">=", &[&operands[1]]);
                hints += &index_hints(&operands[0], "<=", &[&operands[2]]);
            }
            format!("{hints}{} {}BETWEEN {} AND {}", sides[0], not(negated), sides[1], sides[2])
        }
        Expr::InList { lhs, not: negated, rhs } => {
            let operands = scope.exprs([*lhs].into_iter().chain(rhs.unwrap_or_default()))?;
            let operands: Vec<&Typed> = operands.iter().collect();
            let sides = comparable(&operands, true)?;
            let (subject, list) = (operands[0], &operands[1..]);
            let hints = if *negated { String::new() } else { index_hints(subject, "=", list) };
            format!("{hints}{} {}IN ({})", sides[0], not(negated), sides[1..].join(", "))
        }
        Expr::InSelect { lhs, not: negated, rhs } => {
            let (left, right) = (scope.expr(lhs)?, subquery(rhs, scope)?);
            let value = Typed { sql: "v".into(), ..right.clone() };
            let sides = comparable(&[&left, &value], true)?;
            let rows = match (sides[1].as_str(), right.sql) {
                ("v", rows) => rows,
                (v, rows) => format!("(WITH _rowcast_in(v) AS {rows} SELECT {v} FROM _rowcast_in)"),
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
            let operands = scope.exprs([*lhs, *rhs].into_iter().chain(*escape))?;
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
