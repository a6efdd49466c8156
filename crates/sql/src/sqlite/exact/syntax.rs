//! Names and lists that several clauses share.

use itertools::Itertools;
use sqlite3_parser::ast::{As, Expr, IndexedColumn, NullsOrder, SortOrder, SortedColumn};

use super::kind::Columns;
use crate::tokens::{self, Token, through};
use crate::{Error, Result};

pub(super) fn tokens(sql: &str) -> Vec<Token<'_>> {
    tokens::tokens(sql, |text| match text.as_bytes() {
        [b'`', ..] => Some(through(text, 1, "`")),
        [b'[', ..] => Some(through(text, 1, "]")),
        _ => None,
    })
}

/// A name as written, without its quotes and in lower case.
pub(super) fn fold(name: &str) -> String {
    let inner = || &name[1..name.len() - 1];
    let unquoted = match name.chars().next().filter(|_| name.len() >= 2) {
        Some('[') => inner().to_owned(),
        Some(quote @ ('"' | '`' | '\'')) => {
            inner().replace(&format!("{quote}{quote}"), &quote.to_string())
        }
        _ => name.to_owned(),
    };
    unquoted.to_ascii_lowercase()
}

pub(super) fn alias<'a>(alias: Option<&As<'a>>) -> Option<&'a str> {
    alias.map(|(As::As(name) | As::Elided(name))| name.0)
}

pub(super) fn name_list(names: &[IndexedColumn<'_>]) -> String {
    format!("({})", names.iter().map(|name| name.col_name.0).join(", "))
}

pub(super) fn renamed(mut columns: Columns, names: Option<&[IndexedColumn<'_>]>) -> Columns {
    for ((name, _), given) in columns.iter_mut().zip(names.unwrap_or_default()) {
        *name = fold(given.col_name.0);
    }
    columns
}

pub(super) fn sort_list(
    terms: &[SortedColumn<'_>],
    mut render: impl FnMut(&Expr<'_>) -> Result<String>,
) -> Result<String> {
    let terms = terms.iter().map(|term| {
        let direction = if term.order == Some(SortOrder::Desc) { " DESC" } else { "" };
        let nulls = match term.nulls {
            Some(NullsOrder::First) => " NULLS FIRST",
            Some(NullsOrder::Last) => " NULLS LAST",
            None => "",
        };
        Ok(format!("{}{direction}{nulls}", render(&term.expr)?))
    });
    Ok(terms.collect::<Result<Vec<_>, Error>>()?.join(", "))
}
