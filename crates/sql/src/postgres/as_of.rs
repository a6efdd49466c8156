//! A query as of a height. Common table expressions stand in for the tables that it names, and its
//! plan then shows whether it reaches a current table some other way.

use itertools::Itertools;
use rowcast_table::TableInfo;
use serde_json::Value;

use super::connection::Postgres;
use super::functions::{FILTERED, function_name};
use crate::as_of::AsOf;
use crate::backend::Backend;
use crate::dialect::{Dialect, literal, quote};
use crate::{Error, Remedy, Result, catalog};

impl Postgres {
    pub(super) fn as_of(&mut self, sql: &str, as_of: &AsOf) -> Result<String> {
        let (words, height) = (sql.to_ascii_lowercase(), as_of.height);
        let (views, mut stand_ins) = (catalog::views(self)?, Vec::new());
        for name in as_of.recorded.keys().chain(views.keys()).filter(|name| words.contains(*name)) {
            let function = function_name(self, name);
            let signature = literal(&format!("{function}(bigint)"));
            if !self.values(&format!("SELECT to_regprocedure({signature})"))?.is_empty() {
                stand_ins.push((name, format!("{function}({height})")));
            }
        }
        for name in as_of.by_height.keys() {
            let rows = format!("{} AS {FILTERED} WHERE height <= {height}", self.relation(name));
            stand_ins.push((name, rows));
        }
        let stand_in = |(name, rows): &(&String, String)| {
            format!("{} AS NOT MATERIALIZED (SELECT * FROM {rows})", quote(name))
        };
        let with = if stand_ins.is_empty() { "" } else { "WITH " };
        let stand_ins = stand_ins.iter().map(stand_in).join(", ");
        let query = sql.trim_end_matches(|c: char| c == ';' || c.is_whitespace());
        Ok(format!("{with}{stand_ins} SELECT * FROM (\n{query}\n) AS q"))
    }

    pub(super) fn check_plan(
        &mut self,
        sql: &str,
        as_of: &AsOf,
        tables: &[TableInfo],
    ) -> Result<()> {
        let plan = self.values(&format!("EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) {sql}"))?;
        let plan = serde_json::from_str(&plan.concat()).map_err(|_| {
            Error::query("the query is too deep to run as of a height").with(Remedy::QueryPresent)
        })?;
        let mut read = Vec::new();
        relations(&plan, &self.schema, &mut read);
        for (name, is_filtered) in read {
            let Some(table) = tables.iter().find(|table| table.name() == name) else { continue };
            if let Some(subject) = name.strip_suffix("_history")
                && as_of.recorded.contains_key(subject)
            {
                as_of.check_table(subject)?;
            }
            if as_of.varies(table) {
                as_of.check_table(name)?;
                if !is_filtered {
                    return Err(Error::not_recorded(format!(
                        "the query would read today's rows of {name}: through a view of your own, through one with a table that keeps no history, or by its schema's name. Write just {name}"
                    )));
                }
            }
        }
        Ok(())
    }
}

/// Finds the tables of `schema` that `plan` reads, each with whether it does so through a stand-in.
fn relations<'a>(plan: &'a Value, schema: &str, found: &mut Vec<(&'a str, bool)>) {
    if let Some(name) = plan["Relation Name"].as_str()
        && plan["Schema"] == schema
    {
        found.push((name, plan["Alias"].as_str().is_some_and(|alias| alias.starts_with(FILTERED))));
    }
    let members = plan.as_object().into_iter().flat_map(|object| object.values());
    for part in members.chain(plan.as_array().into_iter().flatten()) {
        relations(part, schema, found);
    }
}
