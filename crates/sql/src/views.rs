//! The views of a schema. One that a user has made under the same name is left alone.
//!
//! Other SQLite clients could not even list a view that needs rowcast's functions. Such a view stays
//! out of the file, and is made as a temporary one for each query.

use rowcast_table::{TableSchema, View};

use crate::backend::Backend;
use crate::catalog::TEMPORARY;
use crate::dialect::{Dialect, quote};
use crate::{Error, catalog, hook, unread};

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
    let query =
        names.try_fold(query.trim().to_owned(), |query, name| match format!("{{{name}}}") {
            mark if query.contains(&mark) => Some(query.replace(&mark, &relation(name)?)),
            _ => Some(query),
        })?;
    Some(view.unread.iter().fold(query, |query, (column, reason)| {
        let message = format!("`{column}` of {} was not read: {reason}", view.name);
        query.replace(
            &format!("{{unread {column}}}"),
            &unread::failure(dialect, &message, "numeric"),
        )
    }))
}

fn statement(dialect: &Dialect, schema: &TableSchema, view: &View) -> String {
    let query = query(dialect, schema, view, |name| Some(dialect.relation(name)));
    let is_temporary = view.computes_amounts && matches!(dialect, Dialect::Sqlite);
    let create = if is_temporary { TEMPORARY } else { "CREATE VIEW" };
    format!("{create} {} AS\n{};", dialect.relation(&view.name), query.unwrap_or_default())
}

/// Creates the views that are missing, and brings ours up to date. Their tables must be in place.
pub(crate) fn prepare(db: &mut dyn Backend, schema: &TableSchema) -> Result<(), Error> {
    let known = catalog::views(db)?;
    for view in schema.views() {
        let (create, made_with) = (statement(db.dialect(), schema, view), known.get(&view.name));
        if made_with == Some(&create) || made_with.is_none() && db.exists(&view.name)? {
            continue;
        }
        if matches!(db.dialect(), Dialect::Postgres { .. }) {
            // This keeps grants, and the views that users built on it.
            db.execute(&create.replacen("CREATE", "CREATE OR REPLACE", 1))?;
        } else {
            db.execute(&format!("DROP VIEW IF EXISTS {}", quote(&view.name)))?;
            if !create.starts_with(TEMPORARY) {
                db.execute(&create)?;
            }
        }
        hook::make_due(db)?;
        catalog::save_view(db, &view.name, &create)?;
    }
    Ok(())
}

/// Makes our temporary views, which last until a rollback. A view in the file sees none of them, so
/// each that may need one gets a temporary copy.
pub(crate) fn make_temporary(db: &mut dyn Backend) -> Result<(), Error> {
    let mut views = catalog::views(db)?;
    views.retain(|_, statement| statement.starts_with(TEMPORARY));
    views.values().try_for_each(|statement| db.execute(statement))?;
    let mut temporary: Vec<String> = views.into_keys().collect();
    let mut stored = db.select("SELECT name, sql FROM sqlite_schema WHERE type = 'view'")?;
    while let Some(needed) = temporary.pop() {
        let needs_it = |view: &mut Vec<Option<String>>| {
            view[1].as_ref().is_some_and(|sql| sql.to_ascii_lowercase().contains(&needed))
        };
        for view in stored.extract_if(.., needs_it).collect::<Vec<_>>() {
            let [Some(name), Some(sql)] = &view[..] else { continue };
            // SQLite stores each view's statement with this start, however it was written.
            db.execute(&sql.replacen("CREATE VIEW", TEMPORARY, 1))?;
            temporary.push(name.to_ascii_lowercase());
        }
    }
    Ok(())
}
