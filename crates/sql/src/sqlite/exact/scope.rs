//! What names mean at one place in a query.

use std::cell::Cell;

use super::kind::Kind;
use super::typed::Typed;
use super::{Catalog, unsupported};
use crate::Error;

/// Bounds the stack. SQLite itself allows 1,000.
const MAX_DEPTH: usize = 300;
/// Views and recursive tables are rewritten anew at each use, which can multiply.
const MAX_STEPS: usize = 2_000_000;

pub(super) type Columns = Vec<(String, Kind)>;

/// How deep and how long the rewriting has gone.
#[derive(Default)]
pub(super) struct Effort {
    depth: Cell<usize>,
    steps: Cell<usize>,
}

pub(super) struct Scope<'a> {
    pub(super) catalog: &'a dyn Catalog,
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

impl Source {
    pub(super) fn kind_of(&self, column: &str) -> Option<Kind> {
        self.columns
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(column))
            .map(|(_, kind)| *kind)
    }
}

impl<'a> Scope<'a> {
    pub(super) fn root(catalog: &'a dyn Catalog, effort: &'a Effort) -> Scope<'a> {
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

    pub(super) fn descend<T>(
        &self,
        rewrite: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let Effort { depth, steps } = self.effort;
        if depth.get() == MAX_DEPTH || steps.get() == MAX_STEPS {
            return Err(too_large());
        }
        depth.set(depth.get() + 1);
        steps.set(steps.get() + 1);
        let result = rewrite();
        depth.set(depth.get() - 1);
        result
    }

    fn outwards(&self) -> impl Iterator<Item = &Scope<'a>> {
        std::iter::successors(Some(self), |scope| scope.parent)
    }

    pub(super) fn common_table(&self, name: &str) -> Result<Option<Columns>, Error> {
        let found =
            self.outwards().flat_map(|scope| &scope.common_tables).find(|(other, _)| other == name);
        let unreached = || unsupported(&format!("`{name}` is used before its WITH defines it"));
        found.map(|(_, columns)| columns.clone().ok_or_else(unreached)).transpose()
    }

    /// The column called `name`, written `sql`, of `table` if one is named.
    pub(super) fn column(
        &self,
        table: Option<&str>,
        name: &str,
        sql: String,
    ) -> Result<Typed, Error> {
        for (distance, scope) in self.outwards().enumerate() {
            let mut sources = scope
                .sources
                .iter()
                .filter(|source| table.is_none_or(|table| source.name == table));
            if let Some((source, kind)) =
                sources.find_map(|source| Some((source, source.kind_of(name)?)))
            {
                // JSON that passes through a view can still have an index.
                let may_repeat = source.is_table || kind == Kind::Json;
                return Ok(if may_repeat {
                    Typed::column(kind, sql)
                } else {
                    Typed::new(kind, sql)
                });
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
