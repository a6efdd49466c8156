//! One `SELECT` or `VALUES`, with its result columns.

use itertools::Itertools;
use sqlite3_parser::ast::{Distinctness, Expr, Literal, OneSelect, ResultColumn};

use super::kind::{Columns, Kind};
use super::scope::{Scope, Source, unsupported};
use super::syntax::{alias, fold};
use super::typed::Typed;
use crate::dialect::quote;
use crate::{Error, Result};

/// One `SELECT` or `VALUES` of a compound. It is written only once the kinds of all are known.
pub(super) struct Arm<'s> {
    keyword: &'static str,
    /// One for a `SELECT`.
    rows: Vec<Vec<Item>>,
    clauses: String,
    pub(super) scope: Scope<'s>,
}

enum Item {
    /// `written` is the expression as the user wrote it.
    Value { value: Typed, name: String, is_alias: bool, written: String },
    Star {
        sql: String,
        columns: Columns,
        /// How to name each column, unless some name would be ambiguous.
        references: Option<Vec<String>>,
    },
}

pub(super) fn arm<'s>(arm: &OneSelect<'_>, outer: &'s Scope<'s>) -> Result<Arm<'s>> {
    let mut scope = outer.child();
    let (distinctness, columns, tables, filter, groups, having, windows) = match arm {
        OneSelect::Values(rows) => {
            let item = |(position, value): (usize, Typed)| Item::Value {
                value,
                name: format!("column{}", position + 1),
                is_alias: false,
                written: String::new(),
            };
            let row = |row| Ok(outer.exprs(row)?.into_iter().enumerate().map(item).collect());
            let rows = rows.iter().map(row).collect::<Result<_, Error>>()?;
            return Ok(Arm { keyword: "VALUES", rows, clauses: String::new(), scope });
        }
        OneSelect::Select {
            distinctness,
            columns,
            from,
            where_clause,
            group_by,
            having,
            window_clause,
        } => (distinctness, columns, from, where_clause, group_by, having, window_clause),
    };
    let mut clauses = match tables {
        Some(tables) => format!(" FROM {}", scope.add_sources(tables, outer)?),
        None => String::new(),
    };
    let items: Vec<Item> =
        columns.iter().map(|column| item(column, &scope)).collect::<Result<_, _>>()?;
    for item in &items {
        if let Item::Value { value, name, is_alias: true, .. } = item {
            // In GROUP BY a bare integer would be taken for a position.
            let is_integer = value.sql.parse::<i64>().is_ok();
            let sql = if is_integer { format!("({} + 0)", value.sql) } else { value.sql.clone() };
            scope.aliases.push((name.clone(), Typed { sql, ..value.clone() }));
        }
    }
    if let Some(filter) = filter {
        clauses += &format!(" WHERE {}", scope.expr(filter)?.condition());
    }
    if let Some(keys) = groups {
        let keys = scope.exprs(*keys)?.iter().map(Typed::keyed).join(", ");
        clauses += &format!(" GROUP BY {keys}");
    }
    if let Some(having) = having {
        clauses += &format!(" HAVING {}", scope.expr(having)?.condition());
    }
    for (position, window) in windows.unwrap_or_default().iter().enumerate() {
        let lead = if position == 0 { " WINDOW" } else { "," };
        clauses += &format!("{lead} {} AS {}", window.name.0, scope.window(&window.window)?);
    }
    let keyword =
        if *distinctness == Some(Distinctness::Distinct) { "SELECT DISTINCT" } else { "SELECT" };
    Ok(Arm { keyword, rows: vec![items], clauses, scope })
}

fn item(column: &ResultColumn<'_>, scope: &Scope<'_>) -> Result<Item> {
    Ok(match column {
        ResultColumn::Expr(value, given) => {
            let written = value.to_string();
            let name = alias(given.as_ref())
                .or(column_name(value))
                .map_or_else(|| written.replace(' ', "").to_ascii_lowercase(), fold);
            Item::Value { value: scope.expr(value)?, name, is_alias: given.is_some(), written }
        }
        ResultColumn::Star => {
            let visible = scope.sources.iter().flat_map(|source| {
                let is_merged = |name: &str| source.merged.contains(&name.to_ascii_lowercase());
                source.columns.iter().filter(move |(name, _)| !is_merged(name))
            });
            let has_merged = scope.sources.iter().any(|source| !source.merged.is_empty());
            let references = if has_merged { None } else { references(scope.sources.iter()) };
            Item::Star { sql: "*".into(), columns: visible.cloned().collect(), references }
        }
        ResultColumn::TableStar(table) => {
            let sources = scope.sources.iter().filter(|source| source.name == fold(table.0));
            Item::Star {
                sql: format!("{}.*", table.0),
                references: references(sources.clone()),
                columns: sources.flat_map(|source| source.columns.clone()).collect(),
            }
        }
    })
}

fn references<'a>(sources: impl Iterator<Item = &'a Source>) -> Option<Vec<String>> {
    let mut references = Vec::new();
    for source in sources {
        let table = if source.name.is_empty() { String::new() } else { quote(&source.name) + "." };
        references.extend(source.columns.iter().map(|(name, _)| format!("{table}{}", quote(name))));
    }
    references.iter().map(|name| name.to_ascii_lowercase()).all_unique().then_some(references)
}

fn column_name<'a>(value: &Expr<'a>) -> Option<&'a str> {
    match value {
        Expr::Id(name) => Some(name.0),
        Expr::Name(name) | Expr::Qualified(_, name) | Expr::DoublyQualified(_, _, name) => {
            Some(name.0)
        }
        Expr::Collate(inner, _) => column_name(inner),
        Expr::Parenthesized(members) if members.len() == 1 => column_name(&members[0]),
        _ => None,
    }
}

/// One result column, with stars spread out.
struct Spread<'a> {
    name: &'a str,
    kind: Kind,
    is_alias: bool,
    written: &'a str,
}

fn spread(row: &[Item]) -> impl Iterator<Item = Spread<'_>> {
    row.iter().flat_map(|item| match item {
        Item::Value { value, name, is_alias, written } => {
            vec![Spread { name, kind: value.kind, is_alias: *is_alias, written }]
        }
        // SQLite counts the names behind a star as aliases.
        Item::Star { columns, .. } => columns
            .iter()
            .map(|(name, kind)| Spread { name, kind: *kind, is_alias: true, written: "" })
            .collect(),
    })
}

pub(super) fn common_columns(arms: &[Arm<'_>]) -> Columns {
    let mut rows = arms.iter().flat_map(|arm| &arm.rows);
    let first = rows.next().into_iter().flat_map(|row| spread(row));
    let mut columns: Columns = first.map(|column| (column.name.to_owned(), column.kind)).collect();
    for row in rows {
        for ((_, common), Spread { kind, .. }) in columns.iter_mut().zip(spread(row)) {
            *common = Kind::common([*common, kind]);
        }
    }
    columns.into_iter().map(|(name, kind)| (name, kind.resolved())).collect()
}

impl Arm<'_> {
    pub(super) fn render(&self, columns: &Columns) -> Result<String> {
        let is_values = self.keyword == "VALUES";
        let mut rows = Vec::new();
        for row in &self.rows {
            let mut common = columns.iter().map(|(_, kind)| *kind);
            let items = row.iter().map(|item| match item {
                Item::Value { value, name, .. } => {
                    let sql = value.to_kind(common.next().unwrap_or(value.kind)).keyed();
                    Ok(if is_values { sql } else { format!("{sql} AS {}", quote(name)) })
                }
                Item::Star { sql, columns, references } => {
                    let common = common.by_ref().take(columns.len()).collect();
                    star(sql, columns, references.as_deref(), common)
                }
            });
            let items = items.collect::<Result<Vec<_>, _>>()?.join(", ");
            rows.push(if is_values { format!("({items})") } else { items });
        }
        Ok(format!("{} {}{}", self.keyword, rows.join(", "), self.clauses))
    }
}

/// A star stays one, unless a column behind it must be converted to its kind among `common`.
fn star(
    sql: &str,
    columns: &Columns,
    references: Option<&[String]>,
    common: Vec<Kind>,
) -> Result<String> {
    let kinds = || columns.iter().zip(&common);
    if kinds().all(|((_, own), common)| Typed::new(*own, "v".into()).converted(*common) == "v") {
        return Ok(sql.to_owned());
    }
    let references = references.ok_or_else(|| {
        unsupported("a column behind `*` is combined with another type and must be named")
    })?;
    let mut items = kinds().zip(references).map(|(((name, own), common), reference)| {
        let value = Typed::new(*own, reference.clone()).to_kind(*common);
        format!("{} AS {}", value.keyed(), quote(name))
    });
    Ok(items.join(", "))
}

/// The result column that an `ORDER BY` term stands for.
pub(super) fn result_position(term: &Expr<'_>, arms: &[Arm<'_>]) -> Option<usize> {
    let name = match term {
        Expr::Parenthesized(members) if members.len() == 1 => {
            return result_position(&members[0], arms);
        }
        Expr::Literal(Literal::Numeric(number)) => {
            return number.parse::<usize>().ok()?.checked_sub(1);
        }
        Expr::Id(name) => Some(fold(name.0)),
        Expr::Name(name) => Some(fold(name.0)),
        _ => None,
    };
    let text = term.to_string();
    arms.iter().find_map(|arm| {
        let row = arm.rows.first()?;
        let is_named = |column: &Spread<'_>| {
            name.as_ref().is_some_and(|name| column.name.eq_ignore_ascii_case(name))
        };
        // An alias comes before a column that merely has the name.
        let by_alias = spread(row).position(|column| column.is_alias && is_named(&column));
        by_alias
            .or_else(|| spread(row).position(|column| is_named(&column) || column.written == text))
    })
}
