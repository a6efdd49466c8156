//! Tables that were not read. Each is set aside, and a view that fails with the reason stands in for
//! it, so that no client takes it for empty.
//!
//! A transaction [restores](restore) those that it needs first, and [hides](hide) those that are
//! unread last. The table is only renamed, so it keeps its users' indexes, triggers and grants.

pub(crate) mod newer;
mod writes;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rowcast_engine::{Evidence, RAW_TABLE};
use rowcast_table::{TableInfo, TableSchema};

pub(crate) use writes::Writes;

use crate::backend::Backend;
use crate::dialect::{hidden_name, literal};
use crate::{Error, ErrorKind, Result, catalog, history, select, tables};

/// Comes before our message, inside the database's error.
const MARK: &str = "[rowcast] ";

/// SQLite allows 500 terms in a union.
const TABLES_PER_QUERY: usize = 200;

/// The reason for each table, by its name.
pub(crate) type Reasons = BTreeMap<String, String>;

/// An expression of PostgreSQL's type `ty` that fails with `message`.
pub(crate) fn failure(db: &dyn Backend, message: &str, ty: &str) -> String {
    db.failure(&literal(&format!("{MARK}{message}")), ty)
}

/// The same with the text of `column`, so that it fails only where there is a row.
pub(crate) fn failure_from(db: &dyn Backend, column: &str, ty: &str) -> String {
    db.failure(&format!("{} || {column}", literal(MARK)), ty)
}

/// Leaves the database's own words out of such a failure.
pub(crate) fn explain(error: Error) -> Error {
    match error.to_string().split_once(MARK) {
        Some((_, message)) if error.kind() == ErrorKind::Query => {
            // Both quote the argument, and SQLite doubles the quotes within it.
            Error::query(message.strip_suffix(['\'', '"']).unwrap_or(message).replace("''", "'"))
        }
        _ => error,
    }
}

/// The reasons of the tables that are hidden, without their histories.
pub(crate) fn reasons(db: &mut dyn Backend) -> Result<Reasons> {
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
) -> Result<Reasons> {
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
                db.drop_restored(name)?;
                catalog::forget_table(db, name)?;
            }
        }
    }
    Ok(hidden)
}

/// Runs `work` with every table in its place, as a user's SQL may index or grant any of them.
pub(crate) fn with_all_tables(
    db: &mut dyn Backend,
    work: impl FnOnce(&mut dyn Backend) -> Result<()>,
) -> Result<()> {
    let hidden = catalog::unread(db)?;
    hidden.keys().try_for_each(|name| put_back(db, name))?;
    work(db)?;
    for (name, table) in catalog::tables(db)? {
        if let Some(reason) = hidden.get(&name) {
            set_aside(db, &table.info, reason)?;
        }
    }
    // That has led every view to the stand-ins, also those of ours that reach past them.
    for (name, statement) in catalog::views(db)? {
        if hidden.keys().any(|table| statement.contains(&hidden_name(table))) {
            db.replace_view(&name, &statement)?;
        }
    }
    Ok(())
}

/// What the tables show of `stream`, whose state is saved. The `hidden` ones are empty.
pub(crate) fn evidence(
    db: &mut dyn Backend,
    stream: &str,
    schema: &TableSchema,
    hidden: &Reasons,
) -> Result<Evidence> {
    let mut evidence = Evidence::default();
    let judged = schema.iter().filter(|(id, _)| *schema.origin(*id) != Default::default());
    let mut names: Vec<&str> = judged.map(|(_, table)| table.name()).collect();
    if names.is_empty() {
        return Ok(evidence);
    }
    names.retain(|name| !hidden.contains_key(*name));
    let filled = filled(db, &names)?;
    filled.iter().for_each(|table| evidence.note_filled(table));
    let stores = catalog::stores(db, stream)?;
    stores.iter().for_each(|store| evidence.note_store(store));
    if stores.is_empty() {
        return Ok(evidence);
    }
    for store in select::raw_stores(db, stores)? {
        evidence.note_raw(&store, "");
        let empty = schema.iter().filter(|(_, table)| !filled.iter().any(|it| it == table.name()));
        let mut empty = empty.map(|(id, _)| schema.origin(id)).collect_vec();
        empty.retain(|origin| origin.store.as_ref() == Some(&store));
        empty.retain(|origin| origin.if_empty.is_none() || origin.newer.is_some());
        let raw = db.relation(RAW_TABLE);
        if !empty.is_empty() {
            failures(db, &raw, &store)?.iter().for_each(|reason| evidence.note_raw(&store, reason));
        }
        if empty.iter().any(|origin| origin.newer.is_some()) && has_unknown_keys(db, &raw, &store)?
        {
            evidence.note_unknown_keys(&store);
        }
    }
    Ok(evidence)
}

/// Those of `tables` that have a row.
fn filled(db: &mut dyn Backend, tables: &[&str]) -> Result<Vec<String>> {
    let mut filled = Vec::new();
    for tables in tables.chunks(TABLES_PER_QUERY) {
        let if_filled = |name: &&str| {
            let relation = db.relation(name);
            format!("SELECT {} WHERE EXISTS (SELECT 1 FROM {relation})", literal(name))
        };
        let query = tables.iter().map(if_filled).join(" UNION ALL ");
        filled.extend(db.values(&query)?);
    }
    Ok(filled)
}

/// Whether `raw`, a relation of raw entries, has one of `store` whose reason names no table.
fn has_unknown_keys(db: &mut dyn Backend, raw: &str, store: &str) -> Result<bool> {
    let store = literal(rowcast_table::Text::from(store).as_str());
    let sql =
        format!("SELECT 1 FROM {raw} WHERE store = {store} AND reason NOT LIKE '%: %' LIMIT 1");
    Ok(!db.select(&sql)?.is_empty())
}

/// One reason for each table that has entries of `store` in such a relation.
fn failures(db: &mut dyn Backend, raw: &str, store: &str) -> Result<Vec<String>> {
    let colon = db.position("reason", "':'");
    db.values(&format!(
        "SELECT min(reason) FROM {raw} WHERE store = {} AND reason LIKE '%: %' GROUP BY substr(reason, 1, {colon})",
        literal(rowcast_table::Text::from(store).as_str())
    ))
}

/// Has each empty history begin at the height that `first_read` gives for its table, if any: below
/// that, it would show as empty what was not read.
pub(crate) fn begin_histories(
    db: &mut dyn Backend,
    schema: &TableSchema,
    first_read: impl Fn(&str) -> Option<u64>,
) -> Result<()> {
    let mut tables = schema.tables().iter().collect_vec();
    tables.retain(|table| first_read(table.name()).is_some());
    let empty = empty_histories(db, &tables)?;
    for table in tables.into_iter().filter(|table| empty.contains_key(table.name())) {
        history::begin_at(db, table, first_read(table.name()).unwrap_or_default())?;
    }
    Ok(())
}

/// The histories of `tables` that are kept and have no row, by the name of the table.
fn empty_histories<'a>(
    db: &mut dyn Backend,
    tables: &[&'a TableInfo],
) -> Result<BTreeMap<&'a str, TableInfo>> {
    // This is the case for nearly every commit, and must cost no query.
    if tables.is_empty() {
        return Ok(BTreeMap::new());
    }
    let recorded = history::recorded(db)?;
    let kept = tables.iter().filter(|table| recorded.contains_key(table.name()));
    let mut histories: BTreeMap<_, _> =
        kept.filter_map(|table| Some((table.name(), table.history().ok()?))).collect();
    let filled = filled(db, &histories.values().map(TableInfo::name).collect_vec())?;
    histories.retain(|_, history| !filled.iter().any(|name| name == history.name()));
    Ok(histories)
}

/// Hides the `unread` tables and their empty histories. The others that were `restored` stay so.
pub(crate) fn hide(
    db: &mut dyn Backend,
    schema: &TableSchema,
    unread: &Reasons,
    restored: &Reasons,
) -> Result<()> {
    let tables = schema.tables().iter().filter(|it| unread.contains_key(it.name())).collect_vec();
    let histories = empty_histories(db, &tables)?;
    let mut hidden = BTreeSet::new();
    for table in tables {
        for relation in [table].into_iter().chain(histories.get(table.name())) {
            set_aside(db, relation, &unread[table.name()])?;
            hidden.insert(relation.name().to_owned());
        }
    }
    for name in restored.keys().filter(|name| !hidden.contains(*name)) {
        db.retire_stand_in(name)?;
    }
    if hidden.iter().eq(restored.keys()) { Ok(()) } else { catalog::note_schema_change(db) }
}

fn set_aside(db: &mut dyn Backend, table: &TableInfo, reason: &str) -> Result<()> {
    let message = format!("table {} was not read: {reason}", table.name());
    db.hide_table(table, &failure(db, &message, "boolean"))?;
    catalog::save_unread(db, table.name(), reason)
}

fn put_back(db: &mut dyn Backend, name: &str) -> Result<()> {
    db.restore_table(name)?;
    catalog::forget_unread(db, name)
}
