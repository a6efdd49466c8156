//! `SELECT`, with its `WITH`, compounds, order and limit.

use sqlite3_parser::ast::{CommonTableExpr, Expr, Materialized, Select};

use super::arm::{Arm, arm, common_columns, result_position};
use super::kind::{Columns, Kind};
use super::scope::{Query, Scope, unsupported};
use super::syntax::{fold, name_list, renamed, sort_list, tokens};
use super::typed::{Typed, collation};
use crate::Result;

impl Scope<'_> {
    pub(super) fn select(&self, select: &Select<'_>) -> Result<Query> {
        self.descend(|| {
            let mut scope = self.child();
            let mut sql = with(select, &mut scope)?;

            let compounds = || select.body.compounds.iter().flatten();
            let mut arms = vec![arm(&select.body.select, &scope)?];
            for compound in compounds() {
                arms.push(arm(&compound.select, &scope)?);
            }
            let columns = common_columns(&arms);
            sql += &arms[0].render(&columns)?;
            for (compound, arm) in compounds().zip(&arms[1..]) {
                sql += &format!(" {} {}", compound.operator, arm.render(&columns)?);
            }
            if let Some(terms) = select.order_by {
                let terms = sort_list(terms, |term| order_term(term, &arms, &columns))?;
                sql += &format!(" ORDER BY {terms}");
            }
            if let Some(limit) = select.limit {
                sql += &format!(" LIMIT {}", row_count(&scope.expr(&limit.expr)?));
                for offset in scope.exprs(&limit.offset)? {
                    sql += &format!(" OFFSET {}", row_count(&offset));
                }
            }
            Ok(Query { sql, columns })
        })
    }
}

fn row_count(count: &Typed) -> String {
    match count.kind {
        Kind::Numeric => format!("decimal_integer({})", count.sql),
        Kind::Float => format!("float_integer({})", count.sql),
        _ => count.sql.clone(),
    }
}

fn with(select: &Select<'_>, scope: &mut Scope<'_>) -> Result<String> {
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
) -> Result<String> {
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
        let query = scope.select(table.select)?;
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
    name.contains(['"', '`', '\'']) || tokens(&text).iter().any(|token| fold(token.text) == name)
}

fn order_term(term: &Expr<'_>, arms: &[Arm<'_>], columns: &Columns) -> Result<String> {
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
        (None, [only]) => Ok(only.scope.expr(term)?.ordered()),
        (None, _) => Err(unsupported(
            "the ORDER BY of a compound query must give a column's name or position",
        )),
    }
}
