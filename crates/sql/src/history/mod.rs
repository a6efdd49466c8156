//! The `<table>_history` tables, and the record of the heights that they cover.

mod coverage;
mod prune;
mod write;

use std::collections::BTreeMap;

use rowcast_engine::RAW_TABLE;
use rowcast_table::{Retention, TableInfo, TableSchema};

pub(crate) use coverage::{as_of, begin_at, note_hole, recorded};
pub(crate) use prune::prune;
pub(crate) use write::{reconcile, record, restart};

use crate::backend::Backend;
use crate::catalog::{self, KnownTable, RECORDED};
use crate::dialect::names;
use crate::{Result, tables};

/// How a transaction begins.
pub(crate) struct Start<'a> {
    pub(crate) stream: &'a str,
    /// The tables that were there.
    pub(crate) known: &'a BTreeMap<String, KnownTable>,
    /// The height of their rows, for blocks to build on. A load has none.
    pub(crate) stored: Option<u64>,
    /// The first height that it writes.
    pub(crate) height: u64,
    pub(crate) is_backdated: bool,
}

/// Makes the histories that are missing. Returns, for each table of `schema`, its history if it has one.
pub(crate) fn prepare(
    db: &mut dyn Backend,
    schema: &TableSchema,
    &Start { stream, known, stored, height, is_backdated }: &Start<'_>,
) -> Result<Vec<Option<TableInfo>>> {
    let (recorded, hidden) = (recorded(db)?, catalog::unread(db)?);
    // Once the raw table has a history, so does each new table: its rows may come from there.
    let raw = recorded.get(RAW_TABLE).filter(|raw| raw.stream == stream);
    let ever_kept = db.values(&format!("SELECT name FROM {}", db.relation(RECORDED)))?;
    let mut histories = Vec::new();
    for table in schema.tables() {
        let name = table.name();
        let (is_new, is_kept) = (!known.contains_key(name), recorded.contains_key(name));
        let is_wanted = match table.retention() {
            Retention::Latest => is_kept || is_new && raw.is_some(),
            keeps => keeps == Retention::History,
        };
        // All streams share the raw table, and its history can have only one's heights.
        let is_anothers = recorded.get(name).is_some_and(|kept| kept.stream != stream);
        if !is_wanted || is_anothers || hidden.contains_key(name) {
            histories.push(None);
            continue;
        }
        let history = tables::history_of(db, table)?;
        let known = if is_kept { known.get(history.name()) } else { None };
        tables::prepare(db, stream, &history, known)?;
        if !is_kept {
            let has_raw_past = is_new && is_backdated && !ever_kept.iter().any(|kept| kept == name);
            let since = match (raw, stored) {
                (Some(raw), _) if has_raw_past => raw.since,
                (_, Some(stored)) if !is_new => {
                    copy_current_rows(db, stream, table, stored)?;
                    stored
                }
                _ => height,
            };
            catalog::save_history(db, name, stream, since)?;
        }
        tables::finish(db, &history, known.is_none())?;
        histories.push(Some(history));
    }
    Ok(histories)
}

/// Fills a new history with the rows that `table` has at `height`.
fn copy_current_rows(
    db: &mut dyn Backend,
    stream: &str,
    table: &TableInfo,
    height: u64,
) -> Result<()> {
    let stores = catalog::stores(db, stream)?;
    let (from, to) = (db.relation(table.name()), db.relation(&format!("{}_history", table.name())));
    let (columns, in_scope) = (names(table.columns()), tables::scope(table, &stores));
    db.execute(&format!(
        "INSERT INTO {to} ({columns}, _from) SELECT {columns}, {height} FROM {from} AS o WHERE {in_scope}"
    ))
}
