//! The views of a schema. One that a user has made under the same name is left alone.

use rowcast_table::{TableInfo, TableSchema, View};

use crate::backend::Backend;
use crate::dialect::hidden_name;
use crate::unread::Reasons;
use crate::{Result, catalog, unread};

/// The query of `view`, with what `relation` gives for each table and view in it. A table that may be
/// unread is read where it is set aside, if it is among the `hidden`.
pub(crate) fn query(
    db: &dyn Backend,
    schema: &TableSchema,
    view: &View,
    hidden: &Reasons,
    relation: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    let mut query = db.view(view).1.trim().to_owned();
    let tables = schema.tables().iter().map(|table| table.name());
    for name in tables.chain(schema.views().iter().map(|view| view.name.as_str())) {
        let placeholder = format!("{{{name}}}");
        let optional = format!("{{{name}?}}");
        if query.contains(&optional) {
            let set_aside = hidden.contains_key(name).then(|| db.relation(&hidden_name(name)));
            query = query.replace(&optional, set_aside.as_ref().unwrap_or(&placeholder));
        }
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
    let (known, hidden) = (catalog::views(db)?, catalog::unread(db)?);
    for view in schema.views() {
        let query =
            query(db, schema, view, &hidden, |name| Some(db.relation(name))).unwrap_or_default();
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

/// Follows the hiding of tables, for the views that do without them. `histories` are those of the others.
pub(crate) fn reach_hidden(
    db: &mut dyn Backend,
    schema: &TableSchema,
    histories: &[Option<TableInfo>],
) -> Result<()> {
    if schema.views().iter().any(|view| db.view(view).1.contains("?}")) {
        prepare(db, schema)?;
        db.expose_histories(schema, histories)?;
    }
    Ok(())
}
