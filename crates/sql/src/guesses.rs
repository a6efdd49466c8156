//! Tables whose layout is a guess. Their entries are all in the raw table too, so they are the only
//! tables that rowcast drops: a corrected layout may give them other columns, keys or names.

use rowcast_table::TableSchema;

use crate::backend::Backend;
use crate::catalog::{self, GUESS};
use crate::{Result, tables};

/// Drops each guessed table of `stream` that `schema` no longer makes in the same way, and records
/// those that it has.
pub(crate) fn prepare(db: &mut dyn Backend, stream: &str, schema: &TableSchema) -> Result<()> {
    let mut stored = catalog::settings_under(db, GUESS)?;
    for (name, fingerprint) in stored.clone() {
        let known = catalog::table(db, &name)?;
        if known.as_ref().is_some_and(|known| known.stream != stream) {
            continue;
        }
        let is_same = schema.find(&name).zip(known).is_some_and(|(id, known)| {
            let guess = schema.origin(id).guess.as_ref();
            guess.is_some_and(|guess| guess.fingerprint == fingerprint)
                && tables::loss(&known.info, &schema[id]).is_none()
        });
        if !is_same {
            drop_table(db, &name)?;
            stored.remove(&name);
        }
    }
    for (id, table) in schema.iter().filter(|(_, table)| !stored.contains_key(table.name())) {
        if let Some(guess) = &schema.origin(id).guess {
            catalog::save_setting(db, &format!("{GUESS}{}", table.name()), &guess.fingerprint)?;
        }
    }
    Ok(())
}

fn drop_table(db: &mut dyn Backend, name: &str) -> Result<()> {
    let (hidden, has_history) = (catalog::unread(db)?, catalog::forget_history(db, name)?);
    for name in [name.to_owned()].into_iter().chain(has_history.then(|| format!("{name}_history")))
    {
        if hidden.contains_key(&name) {
            db.restore_table(&name)?;
            catalog::forget_unread(db, &name)?;
        }
        db.drop_restored(&name)?;
        catalog::forget_table(db, &name)?;
    }
    catalog::forget_setting(db, &format!("{GUESS}{name}"))
}
