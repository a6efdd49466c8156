//! Adding to histories: by blocks, by revisions, and by a whole state.

use std::collections::BTreeMap;

use rowcast_engine::{Batch, Condition, RAW_TABLE, Revision, Select, Version};
use rowcast_table::{Column, Key, Row, TableId, TableInfo, TableSchema, Value};

use super::coverage::{begin_at, recorded};
use crate::backend::Backend;
use crate::dialect::{join, names, same_key};
use crate::{Result, select};

const KEYS_PER_QUERY: usize = 2000;

/// `histories` has an element for each table of the batch's schema. The stream stands at `stored`.
pub(crate) fn record(
    db: &mut dyn Backend,
    batch: &Batch<'_>,
    histories: &[Option<TableInfo>],
    stored: Option<u64>,
) -> Result<()> {
    let is_all_new =
        batch.revisions.is_empty() && batch.blocks.iter().all(|block| block.height > stored);
    let history_of = |table: TableId| histories.get(table.index())?.as_ref();
    revise(db, batch.schema, &batch.revisions, history_of)?;
    for (id, timeline) in batch.timelines(|table| history_of(table).is_some()) {
        let (table, Some(history)) = (&batch.schema[id], history_of(id)) else { continue };
        let mut keys: Vec<Option<&[Value]>> = timeline.keys().map(Some).collect();
        for ended in db.end_versions(history, &timeline.first_writes().unwrap_or_default())? {
            keys.get_mut(ended).map(Option::take);
        }
        let keys = keys.into_iter().flatten().map(|key| Key(key.to_vec())).collect();
        let changes = timeline.resolve(current(db, table, history, keys)?);
        let values: Vec<&Column> = history.value_columns().iter().collect();
        if !changes.retracted.is_empty() {
            db.delete(history, &changes.retracted)?;
        }
        if !changes.ended.is_empty() {
            db.upsert(history, &values[values.len() - 1..], &changes.ended)?;
        }
        if changes.added.is_empty() {
            continue;
        } else if is_all_new {
            db.insert(history, &changes.added)?;
        } else {
            db.replace(history, &changes.added)?;
        }
    }
    Ok(())
}

/// The current versions under `keys`, which may be starts of keys.
fn current(
    db: &mut dyn Backend,
    table: &TableInfo,
    history: &TableInfo,
    mut keys: Vec<Key>,
) -> Result<Vec<Version>> {
    let to =
        history.column("_to").map_err(|error| db.conflict(history.name(), &error.to_string()))?;
    let mut versions = Vec::new();
    keys.sort_by_key(|key| key.0.len());
    let by_length = keys.chunk_by(|a, b| a.0.len() == b.0.len());
    for keys in by_length.flat_map(|keys| keys.chunks(KEYS_PER_QUERY)) {
        let select = Select::all(history.clone()).and(Condition::IsNull(to)).among(keys.to_vec());
        // Of a whole key, only the version with the last `_from` can be current.
        let is_whole = keys[0].0.len() == table.key_columns().len();
        let last = if is_whole { history.key_columns().last() } else { None };
        let rows = select::run(db, &select, last)?;
        versions.extend(rows.into_iter().filter_map(|row| Version::from_history(table, row)));
    }
    Ok(versions)
}

fn revise<'a>(
    db: &mut dyn Backend,
    schema: &TableSchema,
    revisions: &[Revision],
    history_of: impl Fn(TableId) -> Option<&'a TableInfo>,
) -> Result<()> {
    if revisions.is_empty() {
        return Ok(());
    }
    let mut by_table: BTreeMap<TableId, BTreeMap<Key, Row>> = BTreeMap::new();
    let (recorded, mut replaced) = (recorded(db)?, Vec::new());
    let since = |table: &str| recorded.get(table).map(|recorded| recorded.since);
    // A raw version may go only if the table's history reaches as far back, or neither would have the row.
    let takes_over = |table: TableId| {
        history_of(table).is_some() && since(schema[table].name()) <= since(RAW_TABLE)
    };
    for Revision { rows, from, to, raw_key, .. } in revisions {
        for (table, row) in rows {
            let row =
                Version { row: row.clone(), from: *from, to: *to }.into_history(&schema[*table]);
            let key = Key(row[..=schema[*table].key_columns().len()].to_vec());
            by_table.entry(*table).or_default().insert(key, row);
        }
        if let Some(Key(key)) = raw_key
            && rows.iter().all(|(table, _)| takes_over(*table))
        {
            replaced.push([&key[..], &[from.cast_signed().into()]].concat());
        }
    }
    for (table, rows) in by_table {
        if let Some(history) = history_of(table) {
            db.replace(history, &rows.into_values().collect::<Vec<_>>())?;
        }
    }
    match schema.find(RAW_TABLE).and_then(history_of) {
        Some(raw) if !replaced.is_empty() => db.delete(raw, &replaced),
        _ => Ok(()),
    }
}

/// Ends every version before `height`, from where the history then answers.
pub(crate) fn restart(
    db: &mut dyn Backend,
    table: &TableInfo,
    history: &TableInfo,
    height: u64,
) -> Result<()> {
    let versions = db.relation(history.name());
    db.execute(&format!(
        "DELETE FROM {versions} WHERE _from >= {height};
         UPDATE {versions} SET _to = {height} WHERE _to IS NULL OR _to > {height}"
    ))?;
    begin_at(db, table, height)
}

/// Makes `table`'s rows the current versions, as of `height`. `in_scope` tests a row called `o`.
pub(crate) fn reconcile(
    db: &mut dyn Backend,
    table: &TableInfo,
    history: &TableInfo,
    height: u64,
    in_scope: &str,
) -> Result<()> {
    let (rows, versions) = (db.relation(table.name()), db.relation(history.name()));
    let same_key = same_key(table);
    let same_values = join(table.value_columns(), "", |name| {
        format!(" AND o.{name} IS NOT DISTINCT FROM n.{name}")
    });
    let is_outdated = format!(
        "o._to IS NULL AND {in_scope} AND NOT EXISTS (SELECT 1 FROM {rows} AS n WHERE {same_key}{same_values})"
    );
    let columns = names(table.columns());
    db.execute(&format!(
        "DELETE FROM {versions} AS o WHERE o._from = {height} AND {is_outdated};
         UPDATE {versions} AS o SET _to = {height} WHERE {is_outdated};
         INSERT INTO {versions} ({columns}, _from) SELECT {columns}, {height} FROM {rows} AS o
         WHERE {in_scope} AND NOT EXISTS (SELECT 1 FROM {versions} AS n WHERE {same_key} AND n._to IS NULL);
         ANALYZE {versions};"
    ))
}
