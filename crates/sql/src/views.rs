//! The views of a schema. One that a user has made under the same name is left alone.

use rowcast_table::{TableSchema, View};

use crate::backend::Backend;
use crate::{Result, catalog, unread};

/// The query of `view`, with what `relation` gives for each table and view in it.
pub(crate) fn query(
    db: &dyn Backend,
    schema: &TableSchema,
    view: &View,
    relation: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    let mut query = db.view(view).1.trim().to_owned();
    let tables = schema.tables().iter().map(|table| table.name());
    for name in tables.chain(schema.views().iter().map(|view| view.name.as_str())) {
        let placeholder = format!("{{{name}}}");
        if query.contains(&placeholder) {
            query = query.replace(&placeholder, &relation(name)?);
        }
    }
    for (column, reason) in &view.unread {
        let message = format!("`{column}` of {} was not read: {reason}", view.name);
        let failure = unread::failure(db, &message, "numeric");
        query = query.replace(&format!("{{unread {column}}}"), &failure);
    }
    Some(query.replace("{unread}", &unread::failure_from(db, "message", "numeric")))
}

/// Creates the views that are missing, and brings ours up to date. Their tables must be in place.
pub(crate) fn prepare(db: &mut dyn Backend, schema: &TableSchema) -> Result<()> {
    let known = catalog::views(db)?;
    for view in schema.views() {
        let query = query(db, schema, view, |name| Some(db.relation(name))).unwrap_or_default();
        let create = format!("{} {} AS\n{query};", db.view(view).0, db.relation(&view.name));
        let made_with = known.get(&view.name);
        if made_with == Some(&create) || made_with.is_none() && db.exists(&view.name)? {
            continue;
        }
        db.replace_view(&view.name, &create)?;
        catalog::note_schema_change(db)?;
        catalog::save_view(db, &view.name, &create)?;
    }
    Ok(())
}
