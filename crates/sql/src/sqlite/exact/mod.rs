//! Rewrites a query so that SQLite follows PostgreSQL's rules for numbers.
//!
//! SQLite has no exact type. Left alone it sums text through floats, reads a literal above 2^63 as a
//! float, and finds no number equal to a quoted one. So the query is parsed with SQLite's own grammar,
//! each expression gets the [`Kind`] that PostgreSQL would give it, and each operator, function and
//! comparison is replaced by the one for those kinds. What has no such form is refused.
//!
//! The grammar is recursive, so each clause's step is a method of [`Scope`], in a file of its own.

mod arm;
mod call;
mod cast;
mod compare;
mod expr;
mod from;
mod kind;
mod math;
mod printf;
mod scope;
mod select;
mod syntax;
mod typed;
mod within_group;

use sqlite3_parser::ast::{Cmd, Stmt};
use sqlite3_parser::lexer::sql::Parser;
use sqlite3_parser::{Bump, FallibleIterator};

pub(super) use kind::Kind;
pub(super) use scope::{Catalog, Relation};

use crate::{Error, Result};
use scope::Scope;

pub(super) struct Rewritten {
    pub(super) sql: String,
    pub(super) names: Vec<String>,
    /// Of the result's columns.
    pub(super) kinds: Vec<Kind>,
}

/// `check` has SQLite validate the query before it is rewritten, and gives the names of its columns.
pub(super) fn rewrite(
    written: &str,
    catalog: &Catalog<'_>,
    check: impl FnOnce(&str) -> Result<Vec<String>>,
) -> Result<Rewritten> {
    let sql = &within_group::respell(written);
    let arena = Bump::new();
    let mut parser = Parser::new(&arena, sql.as_bytes());
    let mut next = || parser.next().map_err(|error| syntax_error(&error, sql));
    let (prefix, select) = match (next()?, next()?) {
        (Some(Cmd::Stmt(Stmt::Select(select))), None) => ("", select),
        (Some(Cmd::Explain(Stmt::Select(select))), None) => ("EXPLAIN ", select),
        (Some(Cmd::ExplainQueryPlan(Stmt::Select(select))), None) => {
            ("EXPLAIN QUERY PLAN ", select)
        }
        _ => return Err(Error::not_a_query()),
    };
    let names = check(sql)?.iter().map(|name| within_group::restore(name)).collect();
    let query = Scope::root(catalog, &Default::default()).select(select)?;
    let columns = if prefix.is_empty() { query.columns } else { Vec::new() };
    let kinds = columns.into_iter().map(|(_, kind)| kind).collect();
    Ok(Rewritten { sql: format!("{prefix}{}", query.sql), names, kinds })
}

fn syntax_error(error: &dyn std::fmt::Display, sql: &str) -> Error {
    // The parser ends some of its messages with a position in Rust's debug form.
    let message = error.to_string();
    let message = message.split(" at Some(").next().unwrap_or_default();
    if !sql.contains("::") && !sql.contains('^') {
        return Error::query(message);
    }
    let hint = "write cast(a as numeric) for a::numeric, and 1e18 for 10^18";
    Error::query(format!("{message}. This is SQLite: {hint}"))
}
