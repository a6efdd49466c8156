//! Conditions that make a view fail while a table of a newer module lacks entries. They are part of
//! the view's query, so they hold in every client, at every height, and as blocks come.

use rowcast_table::{TableSchema, Text, View};

fn literal(text: &str) -> String {
    format!("'{}'", Text::from(text).as_str().replace('\'', "''"))
}

/// A condition that is true, or fails with the reason why `subject` cannot be told from `tables`.
/// `None` if none of them is of a newer module.
pub(super) fn condition(schema: &TableSchema, subject: &str, tables: &[&str]) -> Option<String> {
    let of_table = |name: &&str| {
        let origin = schema.origin(schema.find(name)?);
        let (newer, store) = (origin.newer.as_ref()?, literal(origin.store.as_ref()?));
        let start =
            format!("{subject} was not read: {newer}. {name} lacks entries of raw_entries: ");
        let sources = origin.derived_from.iter().map(String::as_str).chain([*name]);
        let failed: String = sources
            .map(|table| format!("substr(reason, 1, {}) = '{table}:' OR ", table.len() + 1))
            .collect();
        Some(format!(
            "(SELECT {{unread}} FROM (
    SELECT {} || reason AS message FROM {{raw_entries}} WHERE store = {store}
        AND ({failed}reason NOT LIKE '%: %' AND NOT EXISTS (SELECT 1 FROM {{{name}}}))
    LIMIT 1) AS lacking) IS NULL",
            literal(&start)
        ))
    };
    let conditions: Vec<String> = tables.iter().filter_map(of_table).collect();
    (!conditions.is_empty()).then(|| conditions.join("\nAND "))
}

/// Has each view fail while a table that it reads lacks entries, itself or through an earlier view.
/// `is_exempt` takes the names of a view and a table.
pub(super) fn add(
    schema: &TableSchema,
    views: &mut [View],
    is_exempt: impl Fn(&str, &str) -> bool,
) {
    for position in 0..views.len() {
        let (earlier, [view, ..]) = views.split_at_mut(position) else { break };
        let names = |view: &View, name: &str| view.sqlite.contains(&format!("{{{name}}}"));
        let reads = |table: &str| {
            names(view, table) || earlier.iter().any(|it| names(view, &it.name) && names(it, table))
        };
        let newer = schema.iter().filter(|(id, _)| schema.origin(*id).newer.is_some());
        let mut tables: Vec<&str> = newer.map(|(_, table)| table.name()).collect();
        tables.retain(|table| reads(table) && !is_exempt(&view.name, table));
        let Some(condition) = condition(schema, &format!("view {}", view.name), &tables) else {
            continue;
        };
        for query in [&mut view.sqlite, &mut view.postgres] {
            *query = format!("SELECT * FROM (\n{}\n) AS checked\nWHERE {condition}", query.trim());
        }
    }
}
