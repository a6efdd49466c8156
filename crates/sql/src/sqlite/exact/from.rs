//! `FROM` clauses: tables, views, subqueries and joins.

use itertools::Itertools;
use sqlite3_parser::ast::{
    Cmd, FromClause, Indexed, JoinConstraint, JoinOperator, JoinType, QualifiedName, SelectTable,
    Stmt,
};
use sqlite3_parser::lexer::sql::Parser;
use sqlite3_parser::{Bump, FallibleIterator};

use super::compare::compares_as_it_is;
use super::kind::Kind;
use super::scope::{Query, Relation, Scope, Source, unsupported};
use super::syntax::{alias, fold, name_list, renamed};
use crate::Result;

impl Scope<'_> {
    /// Adds the clause's sources. Its subqueries see `outer` and not each other.
    pub(super) fn add_sources(
        &mut self,
        clause: &FromClause<'_>,
        outer: &Scope<'_>,
    ) -> Result<String> {
        let start = self.sources.len();
        let mut sql = clause.select.map_or(Ok(String::new()), |first| table(first, self, outer))?;
        for join in clause.joins.iter().flatten() {
            let middle = self.sources.len();
            let right = table(&join.table, self, outer)?;
            let flags = match join.operator {
                JoinOperator::TypedJoin(Some(flags)) => flags,
                _ => JoinType::empty(),
            };
            sql += &format!(" {} {right}", operator(join.operator, flags));

            let (left, right) = self.sources[start..].split_at_mut(middle - start);
            let kind_in = |sources: &[Source], name: &str| {
                sources.iter().find_map(|source| source.kind_of(name))
            };
            let merged: Vec<String> = match &join.constraint {
                Some(JoinConstraint::Using(names)) => {
                    names.iter().map(|name| fold(name.0)).collect()
                }
                _ if flags.contains(JoinType::NATURAL) => {
                    let columns = right.iter().flat_map(|source| &source.columns);
                    let names = columns.map(|(name, _)| name.to_ascii_lowercase());
                    names.filter(|name| kind_in(left, name).is_some()).collect()
                }
                _ => Vec::new(),
            };
            for name in &merged {
                if let (Some(a), Some(b)) = (kind_in(left, name), kind_in(right, name))
                    && !(compares_as_it_is(a, b)? && compares_as_it_is(b, a)?)
                    && [a, b].iter().any(|kind| kind.is_number())
                    && (a == Kind::Text || b == Kind::Text || a.is_numeric() || b.is_numeric())
                {
                    let problem = format!("`{name}` has two types and must be joined with ON");
                    return Err(unsupported(&problem));
                }
            }
            for source in right {
                source.merged.extend(merged.clone());
            }
            match &join.constraint {
                Some(JoinConstraint::On(condition)) => {
                    sql += &format!(" ON {}", self.expr(condition)?.condition())
                }
                Some(JoinConstraint::Using(names)) => {
                    sql += &format!(" USING ({})", names.iter().map(|name| name.0).join(", "));
                }
                None => {}
            }
        }
        Ok(sql)
    }
}

fn operator(operator: JoinOperator, flags: JoinType) -> String {
    let side = match (flags.contains(JoinType::LEFT), flags.contains(JoinType::RIGHT)) {
        _ if operator == JoinOperator::Comma => return ",".into(),
        (true, true) => "FULL ",
        (true, false) => "LEFT ",
        (false, true) => "RIGHT ",
        (false, false) if flags.contains(JoinType::CROSS) => "CROSS ",
        (false, false) => "",
    };
    format!("{}{side}JOIN", if flags.contains(JoinType::NATURAL) { "NATURAL " } else { "" })
}

fn table(table: &SelectTable<'_>, scope: &mut Scope<'_>, outer: &Scope<'_>) -> Result<String> {
    let mut suffix = String::new();
    let (query, name) = match table {
        SelectTable::Table(name, given, indexed) => {
            match indexed {
                Some(Indexed::IndexedBy(index)) => suffix = format!(" INDEXED BY {}", index.0),
                Some(Indexed::NotIndexed) => suffix = " NOT INDEXED".to_owned(),
                None => {}
            }
            (named(name, outer)?, alias(given.as_ref()).or(Some(name.name.0)))
        }
        SelectTable::TableCall(name, arguments, given) => {
            let arguments = scope.exprs(arguments.unwrap_or_default())?;
            let sql = format!("{}({})", name.name.0, arguments.iter().map(|it| &it.sql).join(", "));
            (Query { sql, ..named(name, outer)? }, alias(given.as_ref()).or(Some(name.name.0)))
        }
        SelectTable::Select(query, given) => {
            let query = outer.select(query)?;
            (Query { sql: format!("({})", query.sql), ..query }, alias(given.as_ref()))
        }
        SelectTable::Sub(clause, None) => {
            return outer.descend(|| Ok(format!("({})", scope.add_sources(clause, outer)?)));
        }
        SelectTable::Sub(_, Some(_)) => {
            return Err(unsupported("a join in parentheses cannot have an alias"));
        }
    };
    scope.sources.push(Source {
        name: name.map(fold).unwrap_or_default(),
        columns: query.columns,
        merged: Vec::new(),
        is_table: query.sql.starts_with("main."),
    });
    Ok(format!("{}{}{suffix}", query.sql, name.map_or(String::new(), |name| format!(" AS {name}"))))
}

fn named(name: &QualifiedName<'_>, outer: &Scope<'_>) -> Result<Query> {
    let folded = fold(name.name.0);
    if let (None, Some(columns)) = (&name.db_name, outer.common_table(&folded)?) {
        return Ok(Query { sql: name.name.0.to_owned(), columns });
    }
    match (outer.catalog)(&folded)? {
        // Qualified, so that inside a view it cannot be taken for a table of the query's WITH.
        Relation::Table(columns) => Ok(Query {
            sql: format!("{}.{}", name.db_name.as_ref().map_or("main", |db| db.0), name.name.0),
            columns,
        }),
        Relation::View(definition) => view(&definition, outer),
        Relation::Rows(query, columns) => Ok(Query { sql: format!("({query})"), columns }),
    }
}

/// A view is made exact too, as a subquery.
fn view(definition: &str, outer: &Scope<'_>) -> Result<Query> {
    let arena = Bump::new();
    let Ok(Some(Cmd::Stmt(Stmt::CreateView { columns: names, select, .. }))) =
        Parser::new(&arena, definition.as_bytes()).next()
    else {
        return Err(unsupported("the definition of a view cannot be read"));
    };
    let Query { mut sql, columns } = outer.detached().select(select)?;
    if let Some(list) = names.map(name_list) {
        sql = format!("WITH _rowcast_view{list} AS ({sql}) SELECT * FROM _rowcast_view");
    }
    Ok(Query { sql: format!("({sql})"), columns: renamed(columns, names) })
}
