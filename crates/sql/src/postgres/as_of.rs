//! A query as of a height. Common table expressions stand in for the tables that it names, and its
//! plan then shows whether it reaches a current table some other way.

use rowcast_table::Keeps;
use serde_json::Value;

use super::Postgres;
use crate::backend::Backend;
use crate::dialect::{literal, quote};
use crate::history::{AsOf, function_name};
use crate::{Error, ErrorKind};

/// How a plan shows that a table was read through its stand-in.
const FILTERED: &str = "_rowcast_filtered";

impl Postgres {
    pub(super) fn as_of(&mut self, sql: &str, as_of: &AsOf<'_>) -> Result<String, Error> {
        let (words, height) = (sql.to_ascii_lowercase(), as_of.height);
        let mut stand_ins = Vec::new();
        for name in as_of.recorded.keys().chain(&as_of.views).filter(|name| words.contains(*name)) {
            let function = function_name(&self.dialect, name);
            let exists = format!(
                "SELECT 1 WHERE to_regprocedure({}) IS NOT NULL",
                literal(&format!("{function}(bigint)"))
            );
            if !self.select(&exists)?.is_empty() {
                stand_ins.push((name.as_str(), format!("{function}({height})")));
            }
        }
        for table in as_of.tables.iter().filter(|table| as_of.is_by_height(table)) {
            stand_ins.push((
                table.name(),
                format!(
                    "{} AS {FILTERED} WHERE height <= {height}",
                    self.dialect.relation(table.name())
                ),
            ));
        }
        let stand_in = |(name, rows): &(&str, String)| {
            format!("{} AS NOT MATERIALIZED (SELECT * FROM {rows})", quote(name))
        };
        let with = stand_ins.iter().map(stand_in).collect::<Vec<_>>().join(", ");
        let query = sql.trim_end_matches(|c: char| c == ';' || c.is_whitespace());
        let sql = format!(
            "{}{with} SELECT * FROM (\n{query}\n) AS q",
            if with.is_empty() { "" } else { "WITH " }
        );

        let plan = self
            .select(&format!("EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) {sql}"))?
            .concat()
            .pop()
            .flatten();
        let plan = serde_json::from_str(&plan.unwrap_or_default())
            .map_err(|_| Error::query("the query is too deep for --at"))?;
        let mut read = Vec::new();
        relations(&plan, &self.schema, &mut read);
        for (name, is_filtered) in read {
            let Some(table) = as_of.tables.iter().find(|table| table.name() == name) else {
                continue;
            };
            as_of.subject(table.name()).map_or(Ok(()), |subject| as_of.check_table(subject))?;
            let changes = table.keeps() != Keeps::Everything || as_of.is_by_height(table);
            if changes {
                as_of.check_table(table.name())?;
            }
            if changes && !is_filtered {
                return Err(Error::new(
                    ErrorKind::NotRecorded,
                    format!(
                        "the query would read today's rows of {0}: through a view of your own, through one with a table that keeps no history, or by its schema's name. Write just {0}",
                        table.name()
                    ),
                ));
            }
        }
        Ok(sql)
    }
}

fn relations<'a>(plan: &'a Value, schema: &str, found: &mut Vec<(&'a str, bool)>) {
    let is_filtered = plan["Alias"].as_str().is_some_and(|alias| alias.starts_with(FILTERED));
    found.extend(
        plan["Relation Name"]
            .as_str()
            .filter(|_| plan["Schema"] == schema)
            .map(|name| (name, is_filtered)),
    );
    let members = plan.as_object().into_iter().flat_map(|object| object.values());
    members
        .chain(plan.as_array().into_iter().flatten())
        .for_each(|part| relations(part, schema, found));
}
