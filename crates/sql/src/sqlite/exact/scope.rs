//! What names mean at one place in a query.

use std::cell::Cell;

use super::kind::{Columns, Kind};
use super::typed::Typed;
use crate::{Error, Result};

/// Bounds the stack. SQLite itself allows 1,000.
const MAX_DEPTH: usize = 300;
/// Views and recursive tables are rewritten anew at each use, which can multiply.
const MAX_STEPS: usize = 2_000_000;

/// What the rewriter must know of the database: the relation that has a name.
pub(in crate::sqlite) type Catalog<'a> = dyn Fn(&str) -> Result<Relation> + 'a;

pub(in crate::sqlite) enum Relation {
    Table(Columns),
    /// Its `CREATE VIEW` statement.
    View(String),
    /// A query that stands in for a table with these columns.
    Rows(String, Columns),
}

/// A rewritten query.
pub(super) struct Query {
    pub(super) sql: String,
    pub(super) columns: Columns,
}

/// How deep and how long the rewriting has gone.
#[derive(Default)]
pub(super) struct Effort {
    depth: Cell<usize>,
    steps: Cell<usize>,
}

pub(super) struct Scope<'a> {
    pub(super) catalog: &'a Catalog<'a>,
    effort: &'a Effort,
    parent: Option<&'a Scope<'a>>,
    /// The tables of a `WITH`. Those not reached yet have no columns.
    pub(super) common_tables: Vec<(String, Option<Columns>)>,
    pub(super) sources: Vec<Source>,
    /// Result columns, which `WHERE`, `GROUP BY`, `HAVING` and `ORDER BY` may name.
    pub(super) aliases: Vec<(String, Typed)>,
}

/// One table or subquery of a `FROM`.
pub(super) struct Source {
    pub(super) name: String,
    pub(super) columns: Columns,
    /// The columns that `USING` joins it by, which `*` leaves out.
    pub(super) merged: Vec<String>,
    /// Its columns are stored, and not expressions that SQLite may write out at each use.
    pub(super) is_table: bool,
}

pub(super) fn too_large() -> Error {
    Error::query("the query is too large, or nests too deeply")
}

pub(super) fn unsupported(what: &str) -> Error {
    Error::query(format!("{what}, so the query cannot be answered exactly"))
}

impl Source {
    pub(super) fn kind_of(&self, column: &str) -> Option<Kind> {
        let found = self.columns.iter().find(|(name, _)| name.eq_ignore_ascii_case(column));
        found.map(|(_, kind)| *kind)
    }
}

impl<'a> Scope<'a> {
    pub(super) fn root(catalog: &'a Catalog<'a>, effort: &'a Effort) -> Scope<'a> {
        Scope {
            catalog,
            effort,
            parent: None,
            common_tables: Vec::new(),
            sources: Vec::new(),
            aliases: Vec::new(),
        }
    }

    pub(super) fn child(&'a self) -> Scope<'a> {
        Scope { parent: Some(self), ..self.detached() }
    }

    /// A scope that sees nothing of the query, as a view's does not.
    pub(super) fn detached(&self) -> Scope<'a> {
        Scope::root(self.catalog, self.effort)
    }

    /// Runs one level of the rewriting, within the limits.
    pub(super) fn descend<T>(&self, step: impl FnOnce() -> Result<T>) -> Result<T> {
        let Effort { depth, steps } = self.effort;
        if depth.get() == MAX_DEPTH || steps.get() == MAX_STEPS {
            return Err(too_large());
        }
        depth.set(depth.get() + 1);
        steps.set(steps.get() + 1);
        let result = step();
        depth.set(depth.get() - 1);
        result
    }

    fn outwards(&self) -> impl Iterator<Item = &Scope<'a>> {
        std::iter::successors(Some(self), |scope| scope.parent)
    }

    pub(super) fn common_table(&self, name: &str) -> Result<Option<Columns>> {
        let found =
            self.outwards().flat_map(|scope| &scope.common_tables).find(|(other, _)| other == name);
        let unreached = || unsupported(&format!("`{name}` is used before its WITH defines it"));
        found.map(|(_, columns)| columns.clone().ok_or_else(unreached)).transpose()
    }

    /// The column called `name`, written `sql`, of `table` if one is named.
    pub(super) fn column(&self, table: Option<&str>, name: &str, sql: String) -> Result<Typed> {
        for (distance, scope) in self.outwards().enumerate() {
            for source in scope.sources.iter().filter(|it| table.is_none_or(|name| it.name == name))
            {
                match source.kind_of(name) {
                    // JSON that passes through a view can still have an index.
                    Some(kind) if source.is_table || kind == Kind::Json => {
                        return Ok(Typed::column(kind, sql));
                    }
                    Some(kind) => return Ok(Typed::new(kind, sql)),
                    None => {}
                }
            }
            match scope.aliases.iter().find(|(alias, _)| table.is_none() && alias == name) {
                // The result column itself may yet be converted, for a UNION with an amount.
                Some((_, value)) if distance == 0 => return Ok(value.clone()),
                Some((_, value)) => return Ok(Typed::new(value.kind.resolved(), sql)),
                None => {}
            }
        }
        match name {
            "true" | "false" => Ok(Typed::new(Kind::Bool, sql)),
            "rowid" | "oid" | "_rowid_" => Ok(Typed::new(Kind::BigInt, sql)),
            _ => Err(unsupported(&format!("the type of {sql} is not clear; give it an alias"))),
        }
    }
}
