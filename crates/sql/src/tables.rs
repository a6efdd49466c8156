//! Brings a database's tables in line with a schema, without ever dropping or recreating one.

use std::collections::BTreeMap;

use rowcast_engine::RAW_TABLE;
use rowcast_table::{Column, Keeps, TableInfo, TableSchema};

use crate::backend::Backend;
use crate::catalog::{self, KnownTable};
use crate::dialect::index_name;
use crate::unread::{self, Reasons};
use crate::{Error, ErrorKind, hook, migrate};

/// Readies the database for writing `schema`. Returns the tables that rowcast has made here, and those
/// that it has restored, as they were hidden as [unread](crate::unread) and each `is_needed`.
pub(crate) fn open(
    db: &mut dyn Backend,
    schema: &TableSchema,
    is_needed: &dyn Fn(&str) -> bool,
) -> Result<(BTreeMap<String, KnownTable>, Reasons), Error> {
    migrate::run(db)?;
    let restored = unread::restore(db, schema, is_needed)?;
    Ok((catalog::tables(db)?, restored))
}

/// What would be lost if a table that was made as `known` became `table`.
pub(crate) fn loss(known: &TableInfo, table: &TableInfo) -> Option<String> {
    match known.columns().iter().find(|column| !table.columns().contains(column)) {
        Some(column) => Some(format!("column `{}`", column.name)),
        None => (known.key_columns() != table.key_columns()).then(|| "its key".to_owned()),
    }
}

pub(crate) fn conflict(db: &dyn Backend, table: &str, problem: &str) -> Error {
    Error::new(ErrorKind::Conflict, format!("table {table} of {} {problem}", db.place()))
}

/// Refuses to move `stream` on with tables that are another's, or without some of its own.
pub(crate) fn check_owners(
    db: &dyn Backend,
    stream: &str,
    schema: &TableSchema,
    known: &BTreeMap<String, KnownTable>,
) -> Result<(), Error> {
    for (name, table) in known.iter().filter(|(name, _)| *name != RAW_TABLE) {
        let problem = match (table.stream == stream, schema.find(name)) {
            (true, None) if table.info.keeps() != Keeps::Everything => {
                "would go stale, as nothing decodes to it any more. Give the same layouts and stores as before, or drop the table".to_owned()
            }
            (false, Some(_)) => format!("belongs to stream `{}`", table.stream),
            _ => continue,
        };
        return Err(conflict(db, name, &problem));
    }
    check_history_names(db, schema, known)
}

/// Refuses a history that cannot be named, before any row is read. A table that took the name of a
/// history would otherwise pass for a changed or a foreign one.
fn check_history_names(
    db: &dyn Backend,
    schema: &TableSchema,
    known: &BTreeMap<String, KnownTable>,
) -> Result<(), Error> {
    for table in schema.tables() {
        let name = format!("{}_history", table.name());
        let is_wanted = table.keeps() == Keeps::History;
        let is_taken = schema.find(&name).is_some_and(|other| {
            let is_history = |known: &KnownTable| known.info.keeps() == Keeps::Everything;
            is_wanted
                || schema[other].keeps() != Keeps::Everything
                    && known.get(&name).is_some_and(is_history)
        });
        let problem = match is_wanted.then(|| table.history()) {
            _ if is_taken => format!(
                "keeps its history in {name}, which is also the name of another table; rename that"
            ),
            Some(Err(error)) => format!("cannot keep a history: {error}"),
            _ => continue,
        };
        return Err(conflict(db, table.name(), &problem));
    }
    Ok(())
}

/// Creates `table`, or adds the columns that it has gained. [`finish`] must follow.
pub(crate) fn prepare(
    db: &mut dyn Backend,
    stream: &str,
    table: &TableInfo,
    known: Option<&KnownTable>,
) -> Result<(), Error> {
    let name = table.name();
    let Some(known) = known else {
        if db.exists(name)? {
            return Err(conflict(
                db,
                name,
                "was not made by rowcast, which will not change it. Rename it, or use another database or schema",
            ));
        }
        db.execute(&db.dialect().create_table(name, table, false))?;
        hook::make_due(db)?;
        return catalog::save_table(db, stream, table);
    };

    if let Some(change) = loss(&known.info, table) {
        let problem = format!(
            "was made with another definition, and the change to {change} would lose data. If the whole state is at hand, drop the table with any history of it, and index that; or use another database"
        );
        return Err(conflict(db, name, &problem));
    }
    let is_new = |column: &&Column| !known.info.columns().contains(column);
    for column in table.columns().iter().filter(is_new) {
        db.execute(&format!(
            "ALTER TABLE {} ADD COLUMN {}",
            db.dialect().relation(name),
            db.dialect().column(column)
        ))?;
    }
    // An index that is no longer declared stays, as queries may have come to need it.
    let mut merged = table.clone().keeping(known.info.keeps());
    for index in known.info.indexes() {
        let parts: Vec<String> = index.parts.iter().map(ToString::to_string).collect();
        if db.exists(&index_name(table, index))? {
            merged.add_index(&parts).map_err(|error| conflict(db, name, &error.to_string()))?;
        }
    }
    if merged != known.info {
        catalog::save_table(db, &known.stream, &merged)?;
    }
    Ok(())
}

/// Builds the key of a new table and the indexes that are missing. Returns whether it built any.
pub(crate) fn finish(db: &mut dyn Backend, table: &TableInfo, is_new: bool) -> Result<bool, Error> {
    if let Some(add_key) = db.dialect().add_key(table.name(), table).filter(|_| is_new) {
        db.execute(&add_key)?;
    }
    let mut built = is_new;
    for index in table.indexes() {
        if !db.exists(&index_name(table, index))? {
            db.build_index(&db.dialect().create_index(table, index))?;
            built = true;
        }
    }
    Ok(built)
}
