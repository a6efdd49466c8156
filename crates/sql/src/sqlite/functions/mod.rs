//! The functions and collations that give SQLite PostgreSQL's numbers. A `numeric` is text here.
//!
//! `decimal`, `decimal_add`, `decimal_sub`, `decimal_mul`, `decimal_cmp`, `decimal_sum` and the
//! collation have the names of their counterparts in the `sqlite3` shell. The rewriter picks among
//! `decimal_NAME`, `float_NAME` and `integer_NAME` by the types of a call's arguments.

mod arithmetic;
mod call;
mod casts;
mod json;
mod ordered;
mod scalars;
mod statistics;

use rowcast_table::Decimal;
use rusqlite::Connection;
use rusqlite::types::Value;

pub(super) use call::not_a_number;
pub(super) use casts::truth;
pub(super) use statistics::is_statistic;

use call::{FLAGS, failure};

/// With their numbers of arguments. SQLite checks a query as it was written, so it must know these
/// names, though the rewriter replaces each.
#[rustfmt::skip]
const REPLACED: [(&str, i32); 14] = [
    ("ceil", 1), ("ceiling", 1), ("exp", 1), ("floor", 1), ("ln", 1), ("log", 1), ("log", 2),
    ("log10", 1), ("mod", 2), ("pow", 2), ("power", 2), ("sqrt", 1), ("trunc", 1), ("trunc", 2),
];

pub(super) fn register(connection: &Connection) -> rusqlite::Result<()> {
    connection.create_collation("decimal", Decimal::compare_text)?;
    scalars::register(connection)?;
    arithmetic::register(connection)?;
    casts::register(connection)?;
    json::register(connection)?;
    ordered::register(connection)?;
    statistics::register(connection)?;
    REPLACED.into_iter().try_for_each(|(name, arguments)| {
        connection.create_scalar_function(name, arguments, FLAGS, move |_| {
            Err::<Value, _>(failure(format!("{name}() works only in rowcast's read-only queries")))
        })
    })
}
