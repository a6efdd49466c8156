//! The views of a schema. One that a user has made under the same name is left alone.

use rowcast_table::{TableSchema, View};

use crate::backend::Backend;
use crate::dialect::Dialect;
use crate::{Error, catalog, hook};

/// The query of `view`, with what `relation` gives for each table and view in it.
pub(crate) fn query(
    dialect: &Dialect,
    schema: &TableSchema,
    view: &View,
    relation: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    let query = if matches!(dialect, Dialect::Sqlite) { &view.sqlite } else { &view.postgres };
    let tables = schema.tables().iter().map(|table| table.name());
    let mut names = tables.chain(schema.views().iter().map(|view| view.name.as_str()));
    names.try_fold(query.trim().to_owned(), |query, name| match format!("{{{name}}}") {
        mark if query.contains(&mark) => Some(query.replace(&mark, &relation(name)?)),
        _ => Some(query),
    })
}

fn statement(dialect: &Dialect, schema: &TableSchema, view: &View) -> String {
    let query = query(dialect, schema, view, |name| Some(dialect.relation(name)));
    format!("CREATE VIEW {} AS\n{};", dialect.relation(&view.name), query.unwrap_or_default())
}

/// Creates the views that are missing, and brings ours up to date. Their tables must be in place.
pub(crate) fn prepare(db: &mut dyn Backend, schema: &TableSchema) -> Result<(), Error> {
    let known = catalog::views(db)?;
    for view in schema.views() {
        let create = statement(db.dialect(), schema, view);
        let sql = match (known.get(&view.name), db.dialect()) {
            (Some(made_with), _) if *made_with == create => continue,
            // This keeps grants, and the views that users built on it.
            (Some(_), Dialect::Postgres { .. }) => {
                create.replacen("CREATE", "CREATE OR REPLACE", 1)
            }
            (Some(_), dialect) => format!("DROP VIEW {}; {create}", dialect.relation(&view.name)),
            (None, _) => create.clone(),
        };
        if known.contains_key(&view.name) || !db.exists(&view.name)? {
            db.execute(&sql)?;
            hook::make_due(db)?;
            catalog::save_view(db, &view.name, &create)?;
        }
    }
    Ok(())
}
