//! `SELECT`, with its `WITH`, compounds, order and limit.

use std::collections::BTreeSet;

use sqlite3_parser::ast::{
    CommonTableExpr, Distinctness, Expr, IndexedColumn, Literal, Materialized, NullsOrder,
    OneSelect, ResultColumn, Select, SortOrder, SortedColumn,
};

use super::expr::{all, expr};
use super::from::{alias, from};
use super::kind::Kind;
use super::scope::{Columns, Scope, Source, fold};
use super::typed::{Typed, collation};
use super::{call, unsupported};
use crate::Error;
use crate::dialect::{Dialect, quote};
use crate::tokens::tokens;

pub(super) struct Query {
    pub(super) sql: String,
    pub(super) columns: Columns,
}

/// One `SELECT` or `VALUES` of a compound. It is written only once the kinds of all are known.
struct Arm<'s> {
    keyword: &'static str,
    /// One for a `SELECT`.
    rows: Vec<Vec<Item>>,
    clauses: String,
    scope: Scope<'s>,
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

pub(super) fn select(select: &Select<'_>, outer: &Scope<'_>) -> Result<Query, Error> {
    outer.descend(|| {
        let mut scope = outer.child();
        let mut sql = with(select, &mut scope)?;

        let compounds = || select.body.compounds.iter().flatten();
        let arms =
            [&select.body.select].into_iter().chain(compounds().map(|compound| &compound.select));
        let arms: Vec<Arm<'_>> = arms.map(|each| arm(each, &scope)).collect::<Result<_, _>>()?;
        let columns = common_columns(&arms);
        let operators = [String::new()]
            .into_iter()
            .chain(compounds().map(|compound| format!(" {} ", compound.operator)));
        for (operator, arm) in operators.zip(&arms) {
            sql += &(operator + &arm.render(&columns)?);
        }
        if let Some(terms) = select.order_by {
            sql += &format!(
                " ORDER BY {}",
                sort_list(terms, |term| order_term(term, &arms, &columns))?
            );
        }
        if let Some(limit) = select.limit {
            sql += &format!(" LIMIT {}", row_count(&expr(&limit.expr, &scope)?));
            for offset in all(&limit.offset, &scope)? {
                sql += &format!(" OFFSET {}", row_count(&offset));
            }
        }
        Ok(Query { sql, columns })
    })
}

fn row_count(count: &Typed) -> String {
    match count.kind {
        Kind::Numeric => format!("decimal_integer({})", count.sql),
        Kind::Float => format!("float_integer({})", count.sql),
        _ => count.sql.clone(),
    }
}

fn with(select: &Select<'_>, scope: &mut Scope<'_>) -> Result<String, Error> {
    let Some(with) = &select.with else { return Ok(String::new()) };
    scope.common_tables = with.ctes.iter().map(|table| (fold(table.tbl_name.0), None)).collect();
    let tables =
        with.ctes.iter().enumerate().map(|(position, table)| common_table(table, position, scope));
    let tables: Vec<String> = tables.collect::<Result<_, _>>()?;
    Ok(format!("WITH {}{} ", if with.recursive { "RECURSIVE " } else { "" }, tables.join(", ")))
}

fn common_table(
    table: &CommonTableExpr<'_>,
    position: usize,
    scope: &mut Scope<'_>,
) -> Result<String, Error> {
    // A compound may refer to itself. Its kinds start as those of its first arm, and only widen.
    let may_recur =
        table.select.body.compounds.is_some() && mentions(table.select, &fold(table.tbl_name.0));
    if may_recur {
        let mut inner = scope.child();
        with(table.select, &mut inner)?;
        let first = common_columns(&[arm(&table.select.body.select, &inner)?]);
        scope.common_tables[position].1 = Some(renamed(first, table.columns));
    }
    loop {
        let query = select(table.select, scope)?;
        let columns = renamed(query.columns, table.columns);
        let assumed = scope.common_tables[position].1.replace(columns.clone());
        if !may_recur || assumed == Some(columns) {
            let materialized = match table.materialized {
                Materialized::Any => "",
                Materialized::Yes => "MATERIALIZED ",
                Materialized::No => "NOT MATERIALIZED ",
            };
            let names = table.columns.map(name_list).unwrap_or_default();
            return Ok(format!("{}{names} AS {materialized}({})", table.tbl_name.0, query.sql));
        }
    }
}

/// Whether `name` may be used in `query`.
fn mentions(query: &Select<'_>, name: &str) -> bool {
    let text = Expr::Subquery(query).to_string();
    // A name with a quote in it is several tokens.
    name.contains(['"', '`', '\''])
        || tokens(&text, &Dialect::Sqlite).iter().any(|token| fold(token.text) == name)
}

pub(super) fn name_list(names: &[IndexedColumn<'_>]) -> String {
    format!("({})", names.iter().map(|name| name.col_name.0).collect::<Vec<_>>().join(", "))
}

pub(super) fn renamed(mut columns: Columns, names: Option<&[IndexedColumn<'_>]>) -> Columns {
    for ((name, _), given) in columns.iter_mut().zip(names.unwrap_or_default()) {
        *name = fold(given.col_name.0);
    }
    columns
}

fn arm<'s>(arm: &OneSelect<'_>, outer: &'s Scope<'s>) -> Result<Arm<'s>, Error> {
    let mut scope = outer.child();
    let (distinctness, columns, tables, filter, groups, having, windows) = match arm {
        OneSelect::Values(rows) => {
            let item = |(position, value): (usize, Typed)| Item::Value {
                value,
                name: format!("column{}", position + 1),
                is_alias: false,
                written: String::new(),
            };
            let rows = rows
                .iter()
                .map(|row| Ok(all(row, outer)?.into_iter().enumerate().map(item).collect()));
            return Ok(Arm {
                keyword: "VALUES",
                rows: rows.collect::<Result<_, Error>>()?,
                clauses: String::new(),
                scope,
            });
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
        Some(tables) => format!(" FROM {}", from(tables, &mut scope, outer)?),
        None => String::new(),
    };
    let items: Vec<Item> =
        columns.iter().map(|column| item(column, &scope)).collect::<Result<_, _>>()?;
    for item in &items {
        if let Item::Value { value, name, is_alias: true, .. } = item {
            // In GROUP BY a bare integer would be taken for a position.
            let sql = if value.sql.parse::<i64>().is_ok() {
                format!("({} + 0)", value.sql)
            } else {
                value.sql.clone()
            };
            scope.aliases.push((name.clone(), Typed { sql, ..value.clone() }));
        }
    }
    if let Some(filter) = filter {
        clauses += &format!(" WHERE {}", expr(filter, &scope)?.condition());
    }
    if let Some(keys) = groups {
        clauses += &format!(
            " GROUP BY {}",
            all(*keys, &scope)?.iter().map(Typed::keyed).collect::<Vec<_>>().join(", ")
        );
    }
    if let Some(having) = having {
        clauses += &format!(" HAVING {}", expr(having, &scope)?.condition());
    }
    for (position, window) in windows.unwrap_or_default().iter().enumerate() {
        let lead = if position == 0 { " WINDOW" } else { "," };
        clauses +=
            &format!("{lead} {} AS {}", window.name.0, call::window(&window.window, &scope)?);
    }
    let keyword =
        if *distinctness == Some(Distinctness::Distinct) { "SELECT DISTINCT" } else { "SELECT" };
    Ok(Arm { keyword, rows: vec![items], clauses, scope })
}

fn item(column: &ResultColumn<'_>, scope: &Scope<'_>) -> Result<Item, Error> {
    Ok(match column {
        ResultColumn::Expr(value, given) => {
            let written = value.to_string();
            let name = alias(given.as_ref())
                .or(column_name(value))
                .map_or_else(|| written.replace(' ', "").to_ascii_lowercase(), fold);
            Item::Value { value: expr(value, scope)?, name, is_alias: given.is_some(), written }
        }
        ResultColumn::Star => {
            let visible = scope.sources.iter().flat_map(|source| {
                source
                    .columns
                    .iter()
                    .filter(|(name, _)| !source.merged.contains(&name.to_ascii_lowercase()))
            });
            let references = references(&scope.sources.iter().collect::<Vec<_>>())
                .filter(|_| scope.sources.iter().all(|source| source.merged.is_empty()));
            Item::Star { sql: "*".into(), columns: visible.cloned().collect(), references }
        }
        ResultColumn::TableStar(table) => {
            let sources = scope.sources.iter().filter(|source| source.name == fold(table.0));
            Item::Star {
                sql: format!("{}.*", table.0),
                references: references(&sources.clone().collect::<Vec<_>>()),
                columns: sources.flat_map(|source| source.columns.clone()).collect(),
            }
        }
    })
}

fn references(sources: &[&Source]) -> Option<Vec<String>> {
    let of_source = |source: &&Source| {
        let table = if source.name.is_empty() { String::new() } else { quote(&source.name) + "." };
        source.columns.iter().map(|(name, _)| format!("{table}{}", quote(name))).collect::<Vec<_>>()
    };
    let references: Vec<String> = sources.iter().flat_map(of_source).collect();
    let distinct: BTreeSet<String> =
        references.iter().map(|name| name.to_ascii_lowercase()).collect();
    (distinct.len() == references.len()).then_some(references)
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

fn common_columns(arms: &[Arm<'_>]) -> Columns {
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
    fn render(&self, columns: &Columns) -> Result<String, Error> {
        let mut rows = Vec::new();
        for row in &self.rows {
            let mut common = columns.iter().map(|(_, kind)| *kind);
            let items = row.iter().map(|item| match item {
                Item::Value { value, name, .. } => {
                    let kind = common.next().unwrap_or(value.kind);
                    let sql = value.to_kind(kind).keyed();
                    Ok(if self.keyword == "VALUES" {
                        sql
                    } else {
                        format!("{sql} AS {}", quote(name))
                    })
                }
                Item::Star { sql, columns, references } => star(
                    sql,
                    columns,
                    references.as_deref(),
                    common.by_ref().take(columns.len()).collect(),
                ),
            });
            let items = items.collect::<Result<Vec<_>, _>>()?.join(", ");
            rows.push(if self.keyword == "VALUES" { format!("({items})") } else { items });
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
) -> Result<String, Error> {
    let kinds = || columns.iter().zip(&common);
    if kinds().all(|((_, own), common)| Typed::new(*own, "v".into()).converted(*common) == "v") {
        return Ok(sql.to_owned());
    }
    let references = references.ok_or_else(|| {
        unsupported("a column behind `*` is combined with another type and must be named")
    })?;
    let items = kinds().zip(references).map(|(((name, own), common), reference)| {
        format!(
            "{} AS {}",
            Typed::new(*own, reference.clone()).to_kind(*common).keyed(),
            quote(name)
        )
    });
    Ok(items.collect::<Vec<_>>().join(", "))
}

fn order_term(term: &Expr<'_>, arms: &[Arm<'_>], columns: &Columns) -> Result<String, Error> {
    let (bare, chosen) = match term {
        Expr::Collate(bare, name) => (*bare, Some(*name)),
        _ => (term, None),
    };
    match (result_position(bare, arms), arms) {
        (Some(position), _) => {
            let number = (position + 1).to_string();
            Ok(match (chosen, columns.get(position).and_then(|(_, kind)| collation(*kind))) {
                (Some(name), _) => format!("{number} COLLATE {name}"),
                (None, own) => number + own.unwrap_or_default(),
            })
        }
        (None, [only]) => Ok(expr(term, &only.scope)?.ordered()),
        (None, _) => Err(unsupported(
            "the ORDER BY of a compound query must give a column's name or position",
        )),
    }
}

/// The result column that an `ORDER BY` term stands for.
fn result_position(term: &Expr<'_>, arms: &[Arm<'_>]) -> Option<usize> {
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

pub(super) fn sort_list(
    terms: &[SortedColumn<'_>],
    mut render: impl FnMut(&Expr<'_>) -> Result<String, Error>,
) -> Result<String, Error> {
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
