//! Conditions that make a view's rows or one of its columns fail while a table of a newer module lacks
//! entries. They are part of the view's query, so they hold in every client, at every height, and as
//! blocks come.

use rowcast_table::{Origin, TableSchema, Text};

pub(super) fn literal(text: &str) -> String {
    format!("'{}'", Text::from(text).as_str().replace('\'', "''"))
}

/// Writes the parts of one view's query that depend on which modules are newer.
#[derive(Clone, Copy)]
pub(super) struct Guards<'a> {
    pub(super) schema: &'a TableSchema,
    pub(super) view: &'a str,
}

impl Guards<'_> {
    pub(super) fn has(self, table: &str) -> bool {
        self.schema.find(table).is_some()
    }

    /// The origin of `table`, if that is of a newer module.
    fn newer(&self, table: &str) -> Option<&Origin> {
        Some(self.schema.origin(self.schema.find(table)?)).filter(|origin| origin.newer.is_some())
    }

    pub(super) fn is_newer(self, table: &str) -> bool {
        self.newer(table).is_some()
    }

    /// Names a table that only some columns need. A condition must stand in for its own failure.
    pub(super) fn table(self, name: &str) -> String {
        let is_guarded = self.newer(name).is_some_and(|origin| origin.if_empty.is_none());
        format!("{{{name}{}}}", if is_guarded { "?" } else { "" })
    }

    /// A condition that is true, or fails with the reason why `subject` cannot be told from `table`.
    /// An empty table fails in a store with unknown keys, unless `is_empty` is true and so proves it.
    pub(super) fn condition(
        self,
        subject: &str,
        table: &str,
        is_empty: Option<&str>,
    ) -> Option<String> {
        let origin = self.newer(table)?;
        let (newer, store) = (origin.newer.as_ref()?, literal(origin.store.as_ref()?));
        let start =
            format!("{subject} was not read: {newer}. {table} lacks entries of raw_entries: ");
        let sources = origin.derived_from.iter().map(String::as_str).chain([table]);
        let failed: String = sources
            .map(|table| format!("substr(reason, 1, {}) = '{table}:' OR ", table.len() + 1))
            .collect();
        let unproven = is_empty.map(|proof| format!(" AND NOT coalesce({proof}, FALSE)"));
        Some(failure(&format!(
            "SELECT {} || reason AS message FROM {{raw_entries}} WHERE store = {store}
        AND ({failed}reason NOT LIKE '%: %' AND NOT EXISTS (SELECT 1 FROM {}){})",
            literal(&start),
            self.table(table),
            unproven.unwrap_or_default()
        )))
    }

    /// How a failure names `column`.
    pub(super) fn subject(self, column: &str) -> String {
        format!("`{column}` of {}", self.view)
    }

    /// The conditions under which `column` can be told from `tables`.
    pub(super) fn conditions(self, column: &str, tables: &[&str]) -> Vec<String> {
        tables.iter().filter_map(|it| self.condition(&self.subject(column), it, None)).collect()
    }

    /// `value AS column`, which fails while one of `tables` lacks entries.
    pub(super) fn column(self, column: &str, tables: &[&str], value: &str) -> String {
        format!("{} AS {column}", guarded(&self.conditions(column, tables), value))
    }

    /// `query`, which fails as a whole while the `table` that gives its rows lacks entries.
    pub(super) fn rows(self, table: &str, query: String) -> String {
        match self.condition(&format!("view {}", self.view), table, None) {
            Some(condition) => format!("SELECT * FROM (\n{query}\n) AS checked\nWHERE {condition}"),
            None => query,
        }
    }
}

/// A condition that is true if `query` has no row, and else fails with its column `message`.
pub(super) fn failure(query: &str) -> String {
    format!("(SELECT {{unread}} FROM (\n    {query}\n    LIMIT 1) AS lacking) IS NULL")
}

pub(super) fn guarded(conditions: &[String], value: &str) -> String {
    if conditions.is_empty() {
        return value.to_owned();
    }
    format!("CASE WHEN {} THEN {value} END", conditions.join("\nAND "))
}
