//! For PostgreSQL's own clients: `<table>_at(height)` and `<view>_at(height)`. Each is one plain
//! query, so that the planner merges it into the caller's and uses the history's key.

use std::collections::BTreeSet;

use itertools::Itertools;
use rowcast_table::{TableInfo, TableSchema, View};

use crate::as_of::rows_at;
use crate::backend::{Backend, TextRow};
use crate::catalog::{self, HOLES, RECORDED, STREAMS};
use crate::dialect::{Dialect, literal, quote};
use crate::unread::Reasons;
use crate::{Result, history, views};

const CHECK: &str = "_rowcast_is_recorded";

/// How a plan shows that a table which only grows was read up to a height.
pub(super) const FILTERED: &str = "_rowcast_filtered";

pub(super) fn function_name(dialect: &dyn Dialect, relation: &str) -> String {
    dialect.relation(&format!("{relation}_at"))
}

/// It runs with its owner's rights, so that a reader needs none on the bookkeeping.
fn check(dialect: &dyn Dialect) -> String {
    let [check, recorded, holes, streams] =
        [CHECK, RECORDED, HOLES, STREAMS].map(|name| dialect.relation(name));
    let body = format!(
        "BEGIN
            IF NOT EXISTS (
                SELECT FROM {recorded} AS r JOIN {streams} AS s ON s.name = r.stream
                WHERE r.name = $1 AND $2 BETWEEN r.since AND s.height AND NOT EXISTS (
                    SELECT FROM {holes} AS h WHERE h.stream = r.stream AND $2 BETWEEN h.first_height AND h.last_height))
            THEN
                RAISE EXCEPTION 'height % of % is not recorded', $2, $1;
            END IF;
            RETURN true;
        END"
    );
    format!(
        "CREATE OR REPLACE FUNCTION {check}(text, bigint) RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE
         SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS {};",
        literal(&body)
    )
}

fn function(dialect: &dyn Dialect, relation: &str, query: &str) -> String {
    let (name, rows) = (function_name(dialect, relation), dialect.relation(relation));
    format!(
        "CREATE OR REPLACE FUNCTION {name}(height bigint) RETURNS SETOF {rows} LANGUAGE sql STABLE PARALLEL SAFE AS {};",
        literal(query)
    )
}

/// The table's columns in the order in which they were added, with nulls for a user's own.
fn columns(db: &mut dyn Backend, table: &TableInfo) -> Result<String> {
    let found = db.select(&format!(
        "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
         WHERE attrelid = {}::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
        literal(&db.relation(table.name()))
    ))?;
    let column = |row: TextRow| match (row[0].as_deref()?, row[1].as_deref()?) {
        (name, _) if table.column(name).is_ok() => Some(quote(name)),
        (_, ty) => Some(format!("NULL::{ty}")),
    };
    Ok(found.into_iter().filter_map(column).join(", "))
}

/// The rows of `table` up to the height `$1`, if each of them belongs to a block.
fn rows_until(dialect: &dyn Dialect, schema: &TableSchema, table: &str) -> Option<String> {
    schema[schema.find(table)?].height_column()?;
    Some(format!("(SELECT * FROM {} AS {FILTERED} WHERE height <= $1)", dialect.relation(table)))
}

/// The tables, their histories and the views must be in place.
pub(super) fn prepare(
    db: &mut dyn Backend,
    schema: &TableSchema,
    histories: &[Option<TableInfo>],
) -> Result<()> {
    let has_history = histories.iter().any(Option::is_some);
    // Another stream may keep the history that gives a view over blocks its heights.
    let is_wanted = |view: &&View| {
        let at = |name: &str| rows_until(db, schema, name);
        has_history || views::query(db, schema, view, &Reasons::new(), at).is_some()
    };
    let wanted = schema.views().iter().filter(is_wanted).collect_vec();
    if !has_history && wanted.is_empty() {
        return Ok(());
    }
    let mut sql = if has_history { check(db) } else { String::new() };
    // The tables and views that have a function.
    let mut timed = BTreeSet::new();
    for (table, history) in schema.tables().iter().zip(histories) {
        let Some(history) = history else { continue };
        let rows = rows_at(&db.relation(history.name()), &columns(db, table)?, "$1");
        let query = format!("{rows} AND {}({}, $1)", db.relation(CHECK), literal(table.name()));
        sql += &function(db, table.name(), &query);
        timed.insert(table.name());
    }
    // A hidden table keeps the function that it had.
    let (hidden, recorded) = (catalog::unread(db)?, history::recorded(db)?);
    timed.extend(hidden.keys().filter(|name| recorded.contains_key(*name)).map(String::as_str));
    // Only a hidden table whose history is hidden too has no rows at any height.
    let mut empty = hidden.clone();
    empty.retain(|name, _| hidden.contains_key(&format!("{name}_history")));
    let ours = catalog::views(db)?;
    for view in wanted.into_iter().filter(|view| ours.contains_key(&view.name)) {
        let at = |name: &str| {
            let call = timed.contains(name).then(|| function_name(db, name) + "($1)");
            call.or_else(|| rows_until(db, schema, name))
        };
        if let Some(query) = views::query(db, schema, view, &empty, at) {
            timed.insert(&view.name);
            sql += &function(db, &view.name, &query);
        } else {
            // An earlier function would leave out a table that the view has gained.
            sql += &format!("DROP FUNCTION IF EXISTS {}(bigint);", function_name(db, &view.name));
        }
    }
    db.execute(&sql)
}
