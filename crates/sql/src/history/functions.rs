//! For PostgreSQL's own clients: `<table>_at(height)` and `<view>_at(height)`. Each is one plain
//! query, so that the planner merges it into the caller's and uses the history's key.

use std::collections::BTreeSet;

use rowcast_table::{TableInfo, TableSchema};

use super::{HOLES, RECORDED, recorded, rows_at};
use crate::backend::Backend;
use crate::catalog::{self, STREAMS};
use crate::dialect::{Dialect, literal, quote};
use crate::{Error, views};

const CHECK: &str = "_rowcast_is_recorded";

pub(crate) fn function_name(dialect: &Dialect, relation: &str) -> String {
    dialect.relation(&format!("{relation}_at"))
}

/// It runs with its owner's rights, so that a reader needs none on the bookkeeping.
fn check(dialect: &Dialect) -> String {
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

fn function(dialect: &Dialect, relation: &str, query: &str) -> String {
    format!(
        "CREATE OR REPLACE FUNCTION {}(height bigint) RETURNS SETOF {} LANGUAGE sql STABLE PARALLEL SAFE AS {};",
        function_name(dialect, relation),
        dialect.relation(relation),
        literal(query)
    )
}

/// The table's columns in the order in which they were added, with nulls for a user's own.
fn columns(db: &mut dyn Backend, table: &TableInfo) -> Result<String, Error> {
    let found = db.select(&format!(
        "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
         WHERE attrelid = {}::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
        literal(&db.dialect().relation(table.name()))
    ))?;
    let column = |row: Vec<Option<String>>| match (row[0].as_deref()?, row[1].as_deref()?) {
        (name, _) if table.column(name).is_ok() => Some(quote(name)),
        (_, ty) => Some(format!("NULL::{ty}")),
    };
    Ok(found.into_iter().filter_map(column).collect::<Vec<_>>().join(", "))
}

/// The tables, their histories and the views must be in place.
pub(crate) fn prepare(
    db: &mut dyn Backend,
    schema: &TableSchema,
    histories: &[Option<TableInfo>],
) -> Result<(), Error> {
    if matches!(db.dialect(), Dialect::Sqlite) || histories.iter().all(Option::is_none) {
        return Ok(());
    }
    let (mut sql, mut timed) = (check(db.dialect()), BTreeSet::new());
    for (table, _) in schema.tables().iter().zip(histories).filter(|(_, history)| history.is_some())
    {
        let (columns, dialect) = (columns(db, table)?, db.dialect());
        let rows = rows_at(dialect, table.name(), &columns, "$1");
        sql += &function(
            dialect,
            table.name(),
            &format!("{rows} AND {}({}, $1)", dialect.relation(CHECK), literal(table.name())),
        );
        timed.insert(table.name());
    }
    // A hidden table keeps the function that it had.
    let (hidden, recorded) = (catalog::unread(db)?, recorded(db)?);
    timed.extend(hidden.keys().filter(|name| recorded.contains_key(*name)).map(String::as_str));
    let (ours, dialect) = (catalog::views(db)?, db.dialect());
    for view in schema.views().iter().filter(|view| ours.contains_key(&view.name)) {
        let at = |name: &str| {
            timed.contains(name).then(|| format!("{}($1)", function_name(dialect, name)))
        };
        sql += &match views::query(dialect, schema, view, at) {
            Some(query) => {
                timed.insert(&view.name);
                function(dialect, &view.name, &query)
            }
            // One from before would leave out a table that the view has gained.
            None => {
                format!("DROP FUNCTION IF EXISTS {}(bigint);", function_name(dialect, &view.name))
            }
        };
    }
    db.execute(&sql)
}
