//! Tables that were not read. Each is set aside, and a view that fails with the reason stands in for
//! it, so that no client takes it for empty.
//!
//! A transaction [restores](restore) those that it needs first, and [hides](hide) those that are
//! unread last. The table is only renamed, so it keeps its users' indexes, triggers and grants.

mod stand_in;
mod writes;

use std::collections::{BTreeMap, BTreeSet};

use rowcast_engine::{Evidence, RAW_TABLE};
use rowcast_table::{TableInfo, TableSchema};

pub(crate) use stand_in::{explain, failure};
pub(crate) use writes::Writes;

use crate::backend::Backend;
use crate::dialect::{Dialect, literal};
use crate::{Error, catalog, history, hook, select, tables};

/// SQLite allows 500 terms in a union.
const TABLES_PER_QUERY: usize = 200;

/// The reason for each table, by its name.
pub(crate) type Reasons = BTreeMap<String, String>;

/// The reasons of the tables that are hidden, without their histories.
pub(crate) fn reasons(db: &mut dyn Backend) -> Result<Reasons, Error> {
    let all = catalog::unread(db)?;
    let is_history =
        |name: &str| name.strip_suffix("_history").is_some_and(|it| all.contains_key(it));
    Ok(all.clone().into_iter().filter(|(name, _)| !is_history(name)).collect())
}

/// Puts back the hidden tables of `schema` that are needed, with their histories, and returns them.
/// [`hide`] must follow.
pub(crate) fn restore(
    db: &mut dyn Backend,
    schema: &TableSchema,
    is_needed: &dyn Fn(&str) -> bool,
) -> Result<Reasons, Error> {
    let (mut hidden, relations) = (catalog::unread(db)?, db.relations()?);
    hidden.retain(|name, _| {
        let table = schema.find(name).or_else(|| schema.find(name.strip_suffix("_history")?));
        // A stand-in that a user has dropped is made again.
        let table = table.map(|table| schema[table].name());
        table.is_some_and(|table| is_needed(table) || !relations.contains(table))
    });
    if hidden.is_empty() {
        return Ok(hidden);
    }
    hidden.keys().try_for_each(|name| put_back(db, name))?;
    // A mended layout may define the table anew. It has no row to lose.
    let known = catalog::tables(db)?;
    for table in schema.tables().iter().filter(|table| hidden.contains_key(table.name())) {
        if known.get(table.name()).is_some_and(|it| tables::loss(&it.info, table).is_some()) {
            let names = [table.name().to_owned(), format!("{}_history", table.name())];
            for name in names.iter().filter(|name| hidden.contains_key(*name)) {
                stand_in::drop_with_table(db, name)?;
                catalog::forget_table(db, name)?;
            }
        }
    }
    Ok(hidden)
}

/// Runs `work` with every table in its place, as a user's SQL may index or grant any of them.
pub(crate) fn with_all_tables(
    db: &mut dyn Backend,
    work: impl FnOnce(&mut dyn Backend) -> Result<(), Error>,
) -> Result<(), Error> {
    let hidden = catalog::unread(db)?;
    hidden.keys().try_for_each(|name| put_back(db, name))?;
    work(db)?;
    for (name, table) in catalog::tables(db)? {
        hidden.get(&name).map_or(Ok(()), |reason| set_aside(db, &table.info, reason))?;
    }
    Ok(())
}

/// What the tables show of `stream`, whose state is saved. The `hidden` ones are empty.
pub(crate) fn evidence(
    db: &mut dyn Backend,
    stream: &str,
    schema: &TableSchema,
    hidden: &Reasons,
) -> Result<Evidence, Error> {
    let mut evidence = Evidence::default();
    let judged = schema.iter().filter(|(id, _)| *schema.origin(*id) != Default::default());
    let mut names: Vec<&str> = judged.map(|(_, table)| table.name()).collect();
    if names.is_empty() {
        return Ok(evidence);
    }
    names.retain(|name| !hidden.contains_key(*name));
    let filled = filled(db, &names)?;
    filled.iter().for_each(|table| evidence.note_filled(table));
    let stores = catalog::streams(db)?.remove(stream).map(|it| it.stores).unwrap_or_default();
    stores.keys().for_each(|store| evidence.note_store(store));
    if stores.is_empty() {
        return Ok(evidence);
    }
    for store in select::raw_stores(db, stores.into_keys().collect())? {
        evidence.note_raw(&store, "");
        let is_in_doubt = schema.iter().any(|(id, table)| {
            let origin = schema.origin(id);
            origin.store.as_ref() == Some(&store)
                && origin.if_empty.is_none()
                && !filled.iter().any(|name| name == table.name())
        });
        if is_in_doubt {
            failures(db, &store)?.iter().for_each(|reason| evidence.note_raw(&store, reason));
        }
    }
    Ok(evidence)
}

/// Those of `tables` that have a row.
fn filled(db: &mut dyn Backend, tables: &[&str]) -> Result<Vec<String>, Error> {
    let mut filled = Vec::new();
    for tables in tables.chunks(TABLES_PER_QUERY) {
        let if_filled = |name: &&str| {
            let relation = db.dialect().relation(name);
            format!("SELECT {} WHERE EXISTS (SELECT 1 FROM {relation})", literal(name))
        };
        let query = tables.iter().map(if_filled).collect::<Vec<_>>().join(" UNION ALL ");
        filled.extend(db.select(&query)?.into_iter().flatten().flatten());
    }
    Ok(filled)
}

/// One reason for each table that has raw entries in `store`.
fn failures(db: &mut dyn Backend, store: &str) -> Result<Vec<String>, Error> {
    let find = if matches!(db.dialect(), Dialect::Sqlite) { "instr" } else { "strpos" };
    let rows = db.select(&format!(
        "SELECT min(reason) FROM {} WHERE store = {} AND reason LIKE '%: %' GROUP BY substr(reason, 1, {find}(reason, ':'))",
        db.dialect().relation(RAW_TABLE),
        literal(rowcast_table::Text::from(store).as_str())
    ))?;
    Ok(rows.into_iter().flatten().flatten().collect())
}

pub(crate) fn has_raw_history(db: &mut dyn Backend) -> Result<bool, Error> {
    Ok(history::recorded(db)?.contains_key(RAW_TABLE))
}

/// Has each empty history begin at the height that `first_read` gives for its table, if any: below
/// that, it would show as empty what was not read.
pub(crate) fn begin_histories(
    db: &mut dyn Backend,
    schema: &TableSchema,
    first_read: impl Fn(&str) -> Option<u64>,
) -> Result<(), Error> {
    for table in schema.tables() {
        if let Some(height) = first_read(table.name())
            && empty_history(db, table)?.is_some()
        {
            history::begin_at(db, table, height)?;
        }
    }
    Ok(())
}

fn empty_history(db: &mut dyn Backend, table: &TableInfo) -> Result<Option<TableInfo>, Error> {
    let is_kept = history::recorded(db)?.contains_key(table.name());
    let Some(history) = table.history().ok().filter(|_| is_kept) else { return Ok(None) };
    Ok(filled(db, &[history.name()])?.is_empty().then_some(history))
}

/// Hides the `unread` tables and their empty histories. The others that were `restored` stay so.
pub(crate) fn hide(
    db: &mut dyn Backend,
    schema: &TableSchema,
    unread: &Reasons,
    restored: &Reasons,
) -> Result<(), Error> {
    let mut hidden = BTreeSet::new();
    for table in schema.tables() {
        let Some(reason) = unread.get(table.name()) else { continue };
        for table in [table].into_iter().chain(&empty_history(db, table)?) {
            set_aside(db, table, reason)?;
            hidden.insert(table.name().to_owned());
        }
    }
    for name in restored.keys().filter(|name| !hidden.contains(*name)) {
        stand_in::retire(db, name)?;
    }
    if hidden.iter().eq(restored.keys()) { Ok(()) } else { hook::make_due(db) }
}

fn set_aside(db: &mut dyn Backend, table: &TableInfo, reason: &str) -> Result<(), Error> {
    stand_in::swap_in(db, table, &format!("table {} was not read: {reason}", table.name()))?;
    catalog::save_unread(db, table.name(), Some(reason))
}

fn put_back(db: &mut dyn Backend, name: &str) -> Result<(), Error> {
    stand_in::swap_out(db, name)?;
    catalog::save_unread(db, name, None)
}
