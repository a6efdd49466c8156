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

/// What a transaction writes, apart from its rows.
pub(crate) struct Head<'a> {
    pub(crate) stream: &'a str,
    pub(crate) schema: &'a TableSchema,
    /// The height of the stored rows, for blocks to build on. A load has none.
    pub(crate) stored: Option<u64>,
    /// The first height that it writes. Without one it makes no history.
    pub(crate) first: Option<u64>,
    pub(crate) is_backdated: bool,
}

/// Makes the histories that are missing. `known` are the tables that were there. Returns, for each
/// table of the schema, its history if it has one.
pub(crate) fn prepare(
    db: &mut dyn Backend,
    &Head { stream, schema, stored, first, is_backdated }: &Head<'_>,
    known: &BTreeMap<String, KnownTable>,
) -> Result<Vec<Option<TableInfo>>> {
    let Some(height) = first else { return Ok(Vec::new()) };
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
                    let in_scope = tables::scope(table, &catalog::stores(db, stream)?);
                    let (from, to) = (db.relation(name), db.relation(history.name()));
                    let columns = names(table.columns());
                    let rows =
                        format!("SELECT {columns}, {stored} FROM {from} AS o WHERE {in_scope}");
                    db.execute(&format!("INSERT INTO {to} ({columns}, _from) {rows}"))?;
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
