//! Tables that were not read. Each is set aside, and a view that fails with the reason stands in for
//! it, so that no client takes it for empty.
//!
//! A transaction that may change which they are [restores](restore) them first, and [hides](hide)
//! them last. The table is only renamed, so it keeps its users' indexes, triggers and grants.

mod stand_in;

use std::collections::BTreeMap;

use rowcast_engine::{Evidence, RAW_TABLE};
use rowcast_table::{TableInfo, TableSchema};

pub(crate) use stand_in::{explain, failure};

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

/// Puts the hidden tables of `schema` and their histories back, and returns them. [`hide`] must follow.
pub(crate) fn restore(db: &mut dyn Backend, schema: &TableSchema) -> Result<Reasons, Error> {
    let mut hidden = catalog::unread(db)?;
    hidden.retain(|name, _| {
        schema.find(name).or_else(|| schema.find(name.strip_suffix("_history")?)).is_some()
    });
    if hidden.is_empty() {
        return Ok(hidden);
    }
    for name in hidden.keys() {
        stand_in::swap_out(db, name)?;
        catalog::save_unread(db, name, None)?;
    }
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

/// What the tables show of `stream`, whose state is saved.
pub(crate) fn evidence(
    db: &mut dyn Backend,
    stream: &str,
    schema: &TableSchema,
) -> Result<Evidence, Error> {
    let mut evidence = Evidence::default();
    let judged = schema.iter().filter(|(id, _)| *schema.origin(*id) != Default::default());
    let names: Vec<&str> = judged.map(|(_, table)| table.name()).collect();
    if names.is_empty() {
        return Ok(evidence);
    }
    let filled = filled(db, &names)?;
    filled.iter().for_each(|table| _ = evidence.note_filled(table));
    let stores = catalog::streams(db)?.remove(stream).map(|it| it.stores).unwrap_or_default();
    stores.keys().for_each(|store| _ = evidence.note_store(store));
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
            failures(db, &store)?.iter().for_each(|reason| _ = evidence.note_raw(&store, reason));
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

/// Where a transaction leaves its stream.
#[derive(Clone, Copy)]
pub(crate) struct End {
    pub(crate) height: Option<u64>,
    /// Whether it decodes the past again, as far back as the raw table has a history.
    pub(crate) is_backdated: bool,
}

/// Hides the tables that `evidence` shows to be unread, and their empty histories, and returns them.
/// `restored` is what [`restore`] returned.
pub(crate) fn hide(
    db: &mut dyn Backend,
    schema: &TableSchema,
    evidence: &Evidence,
    restored: &Reasons,
    end: End,
) -> Result<Reasons, Error> {
    let unread = evidence.unread(schema);
    if unread.is_empty() && restored.is_empty() {
        return Ok(unread);
    }
    let (recorded, mut hidden) = (history::recorded(db)?, Reasons::new());
    let has_past = end.is_backdated && recorded.contains_key(RAW_TABLE);
    for table in schema.tables() {
        let history = table.history().ok().filter(|_| recorded.contains_key(table.name()));
        let Some(reason) = unread.get(table.name()) else {
            if history.is_some_and(|history| restored.contains_key(history.name())) && !has_past {
                end.height.map_or(Ok(()), |height| history::begin_at(db, table, height))?;
            }
            continue;
        };
        let empty_history = match history {
            Some(history) if filled(db, &[history.name()])?.is_empty() => Some(history),
            _ => None,
        };
        for table in [table].into_iter().chain(&empty_history) {
            set_aside(db, table, reason)?;
            hidden.insert(table.name().to_owned(), reason.clone());
        }
    }
    for name in restored.keys().filter(|name| !hidden.contains_key(*name)) {
        stand_in::retire(db, name)?;
    }
    if !hidden.keys().eq(restored.keys()) {
        hook::make_due(db)?;
    }
    Ok(hidden)
}

fn set_aside(db: &mut dyn Backend, table: &TableInfo, reason: &str) -> Result<(), Error> {
    stand_in::swap_in(db, table, &format!("table {} was not read: {reason}", table.name()))?;
    catalog::save_unread(db, table.name(), Some(reason))
}
