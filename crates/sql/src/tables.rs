//! Brings a database's tables in line with a schema, without ever dropping or recreating one.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rowcast_engine::RAW_TABLE;
use rowcast_table::{Retention, TableInfo, TableSchema, Text};

use crate::Result;
use crate::backend::Backend;
use crate::catalog::{self, KnownTable};
use crate::dialect::{Lifetime, index_name, literal};

/// A condition: whether a row of `table`, called `o`, belongs to a state that has `stores`.
pub(crate) fn scope(table: &TableInfo, stores: &BTreeSet<String>) -> String {
    let mut names = stores.iter().map(|store| literal(Text::from(store.as_str()).as_str()));
    match table.name() {
        RAW_TABLE if stores.is_empty() => "FALSE".to_owned(),
        RAW_TABLE => format!("o.store IN ({})", names.join(", ")),
        _ => "TRUE".to_owned(),
    }
}

/// What would be lost if a table that was made as `known` became `table`.
pub(crate) fn loss(known: &TableInfo, table: &TableInfo) -> Option<String> {
    match known.columns().iter().find(|column| !table.columns().contains(column)) {
        Some(column) => Some(format!("column `{}`", column.name)),
        None => (known.key_columns() != table.key_columns()).then(|| "its key".to_owned()),
    }
}

pub(crate) fn history_of(db: &dyn Backend, table: &TableInfo) -> Result<TableInfo> {
    let refusal = |error| db.conflict(table.name(), &format!("cannot keep a history: {error}"));
    table.history().map_err(refusal)
}

/// Refuses to move `stream` on with tables that are another's, without some of its own, or with a
/// history that cannot be named. It runs before any row is read.
pub(crate) fn check_owners(
    db: &dyn Backend,
    stream: &str,
    schema: &TableSchema,
    known: &BTreeMap<String, KnownTable>,
) -> Result<()> {
    for (name, table) in known.iter().filter(|(name, _)| *name != RAW_TABLE) {
        let only_grows = table.info.retention() == Retention::Everything;
        if only_grows && catalog::family(&table.stream) == catalog::family(stream) {
            continue;
        }
        let problem = match (table.stream == stream, schema.find(name)) {
            (true, None) => {
                "would go stale, as nothing decodes to it any more. Give the same layouts and stores as before, or drop the table".to_owned()
            }
            (false, Some(_)) => format!("belongs to stream `{}`", table.stream),
            _ => continue,
        };
        return Err(db.conflict(name, &problem));
    }
    // A table with the name of a history would later pass for a changed or a foreign one.
    for table in schema.tables() {
        let name = format!("{}_history", table.name());
        let is_wanted = table.retention() == Retention::History;
        let is_kept =
            known.get(&name).is_some_and(|known| known.info.retention() == Retention::Everything);
        if let Some(other) = schema.find(&name)
            && (is_wanted || is_kept && schema[other].retention() != Retention::Everything)
        {
            let problem = format!(
                "keeps its history in {name}, which is also the name of another table; rename that"
            );
            return Err(db.conflict(table.name(), &problem));
        } else if is_wanted {
            history_of(db, table)?;
        }
    }
    Ok(())
}

/// Creates `table`, or adds the columns that it has gained. [`finish`] must follow.
pub(crate) fn prepare(
    db: &mut dyn Backend,
    stream: &str,
    table: &TableInfo,
    known: Option<&KnownTable>,
) -> Result<()> {
    let name = table.name();
    let Some(known) = known else {
        if db.exists(name)? {
            let problem = "was not made by rowcast, which will not change it. Rename it, or use another database or schema";
            return Err(db.conflict(name, problem));
        }
        db.execute(&db.create_table(name, table, Lifetime::Permanent))?;
        catalog::note_schema_change(db)?;
        return catalog::save_table(db, stream, table);
    };

    if let Some(change) = loss(&known.info, table) {
        let problem = format!(
            "was made with another definition, and the change to {change} would lose data. If the whole state is at hand, drop the table with any history of it, and index that; or use another database"
        );
        return Err(db.conflict(name, &problem));
    }
    for column in table.columns().iter().filter(|column| !known.info.columns().contains(column)) {
        db.execute(&format!("ALTER TABLE {} ADD COLUMN {}", db.relation(name), db.column(column)))?;
    }
    // An index that is no longer declared stays, as queries may have come to need it.
    let mut merged = table.clone().with_retention(known.info.retention());
    for index in known.info.indexes() {
        let parts: Vec<String> = index.parts.iter().map(ToString::to_string).collect();
        if db.exists(&index_name(table, index))? {
            merged.add_index(&parts).map_err(|error| db.conflict(name, &error.to_string()))?;
        }
    }
    if merged != known.info {
        catalog::save_table(db, &known.stream, &merged)?;
    }
    Ok(())
}

/// Builds the key of a new table and the indexes that are missing. Returns whether it built any.
pub(crate) fn finish(db: &mut dyn Backend, table: &TableInfo, is_new: bool) -> Result<bool> {
    if is_new && let Some(add_key) = db.add_key(table.name(), table) {
        db.execute(&add_key)?;
    }
    let mut built = is_new;
    for index in table.indexes() {
        if !db.exists(&index_name(table, index))? {
            db.build_index(table, index)?;
            built = true;
        }
    }
    Ok(built)
}
