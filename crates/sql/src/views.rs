//! The views of a schema. One that a user has made under the same name is left alone.

use rowcast_table::{TableSchema, View};

use crate::backend::Backend;
use crate::dialect::Dialect;
use crate::{Error, catalog};

/// The statement that makes `view`.
fn statement(dialect: &Dialect, schema: &TableSchema, view: &View) -> String {
    let query = if matches!(dialect, Dialect::Sqlite) { &view.sqlite } else { &view.postgres };
    let names = schema
        .tables()
        .iter()
        .map(|table| table.name())
        .chain(schema.views().iter().map(|view| view.name.as_str()));
    let query = names.fold(query.clone(), |query, name| {
        query.replace(&format!("{{{name}}}"), &dialect.relation(name))
    });
    format!("CREATE VIEW {} AS\n{};", dialect.relation(&view.name), query.trim())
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
            catalog::save_view(db, &view.name, &create)?;
        }
    }
    Ok(())
}
