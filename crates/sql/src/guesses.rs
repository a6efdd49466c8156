//! Tables whose layout is a guess. Their entries are all in the raw table too, so they are the only
//! tables that rowcast empties or drops: a corrected layout may give them other rows, columns or names.
//! It refuses to where more would be lost than the raw table can give back.

use std::collections::BTreeMap;

use itertools::Itertools;
use rowcast_engine::RAW_TABLE;
use rowcast_table::{Index, Retention, TableInfo, TableSchema};
use serde::{Deserialize, Serialize};

use crate::backend::Backend;
use crate::catalog::{self, GUESS};
use crate::dialect::index_name;
use crate::{Remedy, Result, history, tables};

/// What the catalog has of each such table.
#[derive(Serialize, Deserialize)]
pub(crate) struct Stored {
    store: String,
    fingerprint: String,
    /// Whether the table is older than its mark, so that its history has entries which were not raw.
    was_unmarked: bool,
}

/// By the name of the table.
pub(crate) fn stored(db: &mut dyn Backend) -> Result<BTreeMap<String, Stored>> {
    let parse = |(name, json): (String, String)| Some((name, serde_json::from_str(&json).ok()?));
    Ok(catalog::settings_under(db, GUESS)?.into_iter().filter_map(parse).collect())
}

/// Clears each guessed table of `stream` that `schema` makes in another way, and records the guesses
/// that it has. If the source `is_redecoding`, it will fill histories from that of the raw table.
/// Returns the tables that were dropped and that `schema` lacks.
pub(crate) fn prepare(
    db: &mut dyn Backend,
    stream: &str,
    schema: &TableSchema,
    is_redecoding: bool,
) -> Result<Vec<String>> {
    let (mut stored, mut cleared) = (stored(db)?, Vec::new());
    for (name, guess) in &stored {
        let Some(known) = catalog::table(db, name)? else {
            cleared.push(name.clone());
            continue;
        };
        let next = schema.find(name).map(|id| (&schema[id], schema.origin(id)));
        // A layout that is not given, or is not in use, says nothing of its guesses.
        let is_judged = match next {
            Some((_, origin)) => origin.fingerprint.is_some() || origin.if_empty.is_none(),
            None => schema.has_layout_for(&guess.store),
        };
        if known.stream != stream || !is_judged {
            continue;
        }
        let fitting = next.filter(|(table, _)| tables::loss(&known.info, table).is_none());
        match fitting {
            Some((_, origin)) if origin.fingerprint.as_ref() == Some(&guess.fingerprint) => {
                if origin.guess.is_none() {
                    catalog::forget_setting(db, &format!("{GUESS}{name}"))?;
                }
                continue;
            }
            _ => check_history(db, name, guess, is_redecoding)?,
        }
        match fitting {
            Some(_) => empty(db, name)?,
            None => drop_table(db, name, schema, &guess.store)?,
        }
        cleared.push(name.clone());
    }
    for name in &cleared {
        stored.remove(name);
        catalog::forget_setting(db, &format!("{GUESS}{name}"))?;
    }
    for (id, table) in schema.iter().filter(|(_, table)| !stored.contains_key(table.name())) {
        let (name, origin) = (table.name().to_owned(), schema.origin(id).clone());
        if let (Some(_), Some(store), Some(fingerprint)) =
            (origin.guess, origin.store, origin.fingerprint)
        {
            let was_unmarked = !cleared.contains(&name) && db.exists(&name)?;
            let json = serde_json::json!(Stored { store, fingerprint, was_unmarked });
            catalog::save_setting(db, &format!("{GUESS}{name}"), &json.to_string())?;
        }
    }
    cleared.retain(|name| schema.find(name).is_none());
    Ok(cleared)
}

/// Refuses to clear the history of the table `name`, unless it is empty or will be made again.
fn check_history(
    db: &mut dyn Backend,
    name: &str,
    guess: &Stored,
    is_redecoding: bool,
) -> Result<()> {
    let (recorded, history) = (history::recorded(db)?, format!("{name}_history"));
    let Some(own) = recorded.get(name) else { return Ok(()) };
    if catalog::unread(db)?.contains_key(&history)
        || db.count(&format!("(SELECT 1 FROM {} LIMIT 1) AS one", db.relation(&history)))? == 0
    {
        return Ok(());
    }
    let raw = recorded.get(RAW_TABLE).filter(|raw| raw.stream == own.stream);
    let is_covered = !guess.was_unmarked && raw.is_some_and(|raw| raw.since <= own.since);
    let problem = format!(
        "is a guess that has changed, and its history from height {} would be lost",
        own.since
    );
    if !is_covered {
        let advice = format!("Undo the change, or drop {history} first");
        Err(db.conflict(name, &format!("{problem}, as {RAW_TABLE} does not have it. {advice}")))
    } else if !is_redecoding {
        let problem = format!("{problem}, as this run cannot make it again. Drop {history} first");
        Err(db.conflict(name, &problem).with(Remedy::RedecodeFirst))
    } else {
        Ok(())
    }
}

/// The table `name`, and its history if it keeps one.
fn with_history(db: &mut dyn Backend, name: &str) -> Result<Vec<String>> {
    let history = history::recorded(db)?.contains_key(name).then(|| format!("{name}_history"));
    Ok([name.to_owned()].into_iter().chain(history).collect())
}

/// Keeps all that users have built on the table.
fn empty(db: &mut dyn Backend, name: &str) -> Result<()> {
    let hidden = catalog::unread(db)?;
    for name in with_history(db, name)? {
        if !hidden.contains_key(&name) && db.exists(&name)? {
            db.execute(&format!("DELETE FROM {}", db.relation(&name)))?;
        }
    }
    Ok(())
}

fn drop_table(db: &mut dyn Backend, table: &str, schema: &TableSchema, store: &str) -> Result<()> {
    let hidden = catalog::unread(db)?;
    for name in with_history(db, table)? {
        if hidden.contains_key(&name) {
            db.restore_table(&name)?;
            catalog::forget_unread(db, &name)?;
        }
        let known = catalog::table(db, &name)?;
        let ours = known.map(|it| rebuilt_indexes(&it.info, schema, store)).unwrap_or_default();
        let mut lost = db.dependents(&name)?;
        lost.retain(|(kind, name)| kind != "index" || !ours.contains(name));
        if !lost.is_empty() {
            let lost = lost.iter().map(|(kind, name)| format!("{kind} {name}")).join(", ");
            return Err(db.conflict(&name, &format!(
                "is a guess whose name, key or columns have changed, and what is built on it would be lost: {lost}. Drop that first, and make it again afterwards"
            )));
        }
        db.drop_restored(&name)?;
        catalog::forget_table(db, &name)?;
    }
    catalog::forget_history(db, table)
}

/// The names of the indexes of `table` that `schema` still declares for a table of `store`.
fn rebuilt_indexes(table: &TableInfo, schema: &TableSchema, store: &str) -> Vec<String> {
    let own = schema.iter().filter(|(id, _)| schema.origin(*id).store.as_deref() == Some(store));
    let declared: Vec<&Index> = own.flat_map(|(_, table)| table.indexes()).collect();
    let is_history = table.retention() == Retention::Everything;
    let kept = table.indexes().iter().filter(|index| is_history || declared.contains(index));
    kept.map(|index| index_name(table, index)).collect()
}
