//! rowcast's bookkeeping, in the `_rowcast_*` tables. The types here are its stored form.

use std::collections::BTreeMap;

use rowcast_engine::{Checkpoint, StoreCounts, StreamState, Tally};
use rowcast_table::{Column, ColumnType, Keeps, TableInfo};
use serde::{Deserialize, Serialize};

use crate::backend::{Backend, TextRow};
use crate::dialect::{Dialect, literal};
use crate::history::{HOLES, RECORDED};
use crate::{Error, ErrorKind};

/// The version of everything that rowcast keeps in a database.
pub(crate) const FORMAT: u32 = 2;

const META: &str = "_rowcast_meta";
pub(crate) const STREAMS: &str = "_rowcast_streams";
const TABLES: &str = "_rowcast_tables";

/// In the meta table, what the name of a view comes after.
const VIEW: &str = "view ";
/// And the name of a table that was not read.
const UNREAD: &str = "unread ";
/// How the statement of a view starts that is not in the SQLite file, but made for each query.
pub(crate) const TEMPORARY: &str = "CREATE TEMP VIEW";

const TYPE_NAMES: [(ColumnType, &str); 10] = [
    (ColumnType::Bool, "bool"),
    (ColumnType::Int32, "int32"),
    (ColumnType::Int64, "int64"),
    (ColumnType::Uint64, "uint64"),
    (ColumnType::Float, "float"),
    (ColumnType::Decimal, "decimal"),
    (ColumnType::Text, "text"),
    (ColumnType::Bytes, "bytes"),
    (ColumnType::Time, "time"),
    (ColumnType::Json, "json"),
];

/// The name of the type of a [whole](Column::is_whole) column.
const WHOLE: &str = "integer";

#[derive(Serialize, Deserialize)]
struct StoredTable {
    key: Vec<(String, String)>,
    values: Vec<(String, String)>,
    indexes: Vec<Vec<String>>,
    /// It is no part of a state.
    only_grows: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredCounts {
    decoded: u64,
    skipped: u64,
    raw: u64,
}

/// A table that rowcast made, and the stream that it was made for.
pub(crate) struct KnownTable {
    pub(crate) info: TableInfo,
    pub(crate) stream: String,
}

/// Whether rowcast has written to the database.
///
/// # Errors
/// If it did so in a format that this version does not know.
pub(crate) fn is_present(db: &mut dyn Backend) -> Result<bool, Error> {
    Ok(format(db)?.is_some())
}

/// The format that rowcast has written the database in. A reader can read each of them as it is.
pub(crate) fn format(db: &mut dyn Backend) -> Result<Option<u32>, Error> {
    if !db.exists(META)? {
        return Ok(None);
    }
    let rows = db.select(&format!(
        "SELECT value FROM {} WHERE name = 'format'",
        db.dialect().relation(META)
    ))?;
    match rows.first().and_then(|row| row.first()?.as_deref()?.parse::<u32>().ok()) {
        Some(format @ 1..=FORMAT) => Ok(Some(format)),
        Some(format) => Err(Error::new(
            ErrorKind::Conflict,
            format!(
                "{} was written by a newer rowcast, in format {format}; this one knows format {FORMAT}. Upgrade it",
                db.place()
            ),
        )),
        None => Err(damaged(db, META)),
    }
}

pub(crate) fn create(db: &mut dyn Backend) -> Result<(), Error> {
    let dialect = db.dialect();
    let [meta, streams, tables, recorded, holes] =
        [META, STREAMS, TABLES, RECORDED, HOLES].map(|name| dialect.relation(name));
    let (integer, bytes) =
        (dialect.type_name(ColumnType::Int64), dialect.type_name(ColumnType::Bytes));
    db.execute(&format!(
        "CREATE TABLE {meta} (name text PRIMARY KEY, value text NOT NULL);
         CREATE TABLE {streams} (name text PRIMARY KEY, height {integer}, cursor {bytes} NOT NULL, stores text NOT NULL);
         CREATE TABLE {tables} (name text PRIMARY KEY, stream text NOT NULL, definition text NOT NULL);
         CREATE TABLE {recorded} (name text PRIMARY KEY, stream text NOT NULL, since {integer} NOT NULL);
         CREATE TABLE {holes} (stream text, first_height {integer}, last_height {integer} NOT NULL, PRIMARY KEY (stream, first_height));
         INSERT INTO {meta} VALUES ('format', '{FORMAT}');"
    ))
}

pub(crate) fn streams(db: &mut dyn Backend) -> Result<BTreeMap<String, StreamState>, Error> {
    let (relation, cursor) = (db.dialect().relation(STREAMS), db.dialect().as_hex("cursor"));
    let rows = db.select(&format!("SELECT name, height, {cursor}, stores FROM {relation}"))?;
    let parse = |row: TextRow| {
        let [Some(name), height, Some(cursor), Some(stores)] = <[_; 4]>::try_from(row).ok()? else {
            return None;
        };
        let height = height.map(|height| height.parse()).transpose().ok()?;
        let stores: BTreeMap<String, StoredCounts> = serde_json::from_str(&stores).ok()?;
        let stores = stores.into_iter().map(|(store, StoredCounts { decoded, skipped, raw })| {
            (store, StoreCounts { decoded, skipped, raw })
        });
        Some((
            name,
            StreamState::new(Checkpoint::new(height, hex::decode(cursor).ok()?), stores.collect()),
        ))
    };
    rows.into_iter().map(parse).collect::<Option<_>>().ok_or_else(|| damaged(db, STREAMS))
}

/// Records where `stream` stands, and in PostgreSQL tells listeners. Without `stores`, the last stay.
pub(crate) fn save_stream(
    db: &mut dyn Backend,
    stream: &str,
    checkpoint: &Checkpoint,
    stores: Option<&Tally>,
) -> Result<(), Error> {
    let height = match checkpoint.height.map(i64::try_from) {
        None => "NULL".to_owned(),
        Some(Ok(height)) => height.to_string(),
        Some(Err(_)) => return Err(Error::new(ErrorKind::Database, "a height must be below 2^63")),
    };
    let counts = stores.into_iter().flatten();
    let counts: BTreeMap<&String, StoredCounts> = counts
        .map(|(store, &StoreCounts { decoded, skipped, raw })| {
            (store, StoredCounts { decoded, skipped, raw })
        })
        .collect();
    let (relation, cursor) =
        (db.dialect().relation(STREAMS), db.dialect().bytes_literal(&checkpoint.cursor));
    let source = if stores.is_some() { "excluded" } else { "s" };
    let notify = match db.dialect() {
        Dialect::Sqlite => String::new(),
        Dialect::Postgres { schema } => {
            let news = serde_json::json!({"schema": schema, "stream": stream, "height": checkpoint.height});
            format!("NOTIFY rowcast, {}", json_literal(&news)?)
        }
    };
    db.execute(&format!(
        "INSERT INTO {relation} AS s VALUES ({}, {height}, {cursor}, {}) ON CONFLICT (name) DO UPDATE
         SET height = excluded.height, cursor = excluded.cursor, stores = {source}.stores; {notify}",
        literal(stream),
        json_literal(&counts)?,
    ))
}

/// By name. One that a user has dropped is no longer known, and one that is [`unread`] is left out.
pub(crate) fn tables(db: &mut dyn Backend) -> Result<BTreeMap<String, KnownTable>, Error> {
    let rows = db.select(&format!(
        "SELECT name, stream, definition FROM {}",
        db.dialect().relation(TABLES)
    ))?;
    let (mut known, relations) = (BTreeMap::new(), db.relations()?);
    let unread = unread(db)?;
    for row in rows {
        let table = parse_table(row).ok_or_else(|| damaged(db, TABLES))?;
        if relations.contains(table.info.name()) && !unread.contains_key(table.info.name()) {
            known.insert(table.info.name().to_owned(), table);
        }
    }
    Ok(known)
}

/// The tables of the state of `stream` that a user has dropped.
pub(crate) fn lost_tables(db: &mut dyn Backend, stream: &str) -> Result<Vec<String>, Error> {
    let (tables, relations) = (db.dialect().relation(TABLES), db.relations()?);
    let rows = db.select(&format!(
        "SELECT name, stream, definition FROM {tables} WHERE stream = {}",
        literal(stream)
    ))?;
    let gone = rows
        .into_iter()
        .filter(|row| row[0].as_ref().is_some_and(|name| !relations.contains(name)));
    let lost = gone.filter_map(parse_table).filter(|table| table.info.keeps() != Keeps::Everything);
    Ok(lost.map(|table| table.info.name().to_owned()).collect())
}

pub(crate) fn forget_table(db: &mut dyn Backend, name: &str) -> Result<(), Error> {
    db.execute(&format!(
        "DELETE FROM {} WHERE name = {}",
        db.dialect().relation(TABLES),
        literal(name)
    ))
}

/// Those of all tables and views, as stored, in a fixed order.
pub(crate) fn definitions(db: &mut dyn Backend) -> Result<Vec<String>, Error> {
    let tables =
        db.select(&format!("SELECT name || definition FROM {}", db.dialect().relation(TABLES)))?;
    let mut all: Vec<String> =
        tables.into_iter().flatten().flatten().chain(views(db)?.into_values()).collect();
    all.sort();
    Ok(all)
}

fn parse_table(row: TextRow) -> Option<KnownTable> {
    let [Some(name), Some(stream), Some(definition)] = <[_; 3]>::try_from(row).ok()? else {
        return None;
    };
    let StoredTable { key, values, indexes, only_grows } =
        serde_json::from_str(&definition).ok()?;
    let columns = |stored: Vec<(String, String)>| -> Option<Vec<Column>> {
        let column = |(name, ty): (String, String)| match &*ty {
            WHOLE => Some(Column::whole(name)),
            _ => Some(Column::new(name, TYPE_NAMES.iter().find(|known| known.1 == ty)?.0)),
        };
        stored.into_iter().map(column).collect()
    };
    let mut info = TableInfo::new(name, columns(key)?, columns(values)?).ok()?;
    indexes.iter().try_for_each(|parts| info.add_index(parts)).ok()?;
    Some(KnownTable {
        info: info.keeping(if only_grows { Keeps::Everything } else { Keeps::Latest }),
        stream,
    })
}

pub(crate) fn save_table(
    db: &mut dyn Backend,
    stream: &str,
    table: &TableInfo,
) -> Result<(), Error> {
    let columns = |columns: &[Column]| {
        let type_name = |column: &Column| match column.is_whole() {
            true => WHOLE,
            false => {
                TYPE_NAMES.iter().find(|known| known.0 == column.ty).map_or("", |known| known.1)
            }
        };
        columns.iter().map(|column| (column.name.clone(), type_name(column).to_owned())).collect()
    };
    let indexes =
        table.indexes().iter().map(|index| index.parts.iter().map(ToString::to_string).collect());
    let stored = StoredTable {
        key: columns(table.key_columns()),
        values: columns(table.value_columns()),
        indexes: indexes.collect(),
        only_grows: table.keeps() == Keeps::Everything,
    };
    db.execute(&format!(
        "INSERT INTO {} VALUES ({}, {}, {}) ON CONFLICT (name) DO UPDATE SET stream = excluded.stream, definition = excluded.definition",
        db.dialect().relation(TABLES),
        literal(table.name()),
        literal(stream),
        json_literal(&stored)?,
    ))
}

/// The statement that made each of our views, by its name. One that a user has dropped is not ours.
pub(crate) fn views(db: &mut dyn Backend) -> Result<BTreeMap<String, String>, Error> {
    let (mut views, relations) = (settings_under(db, VIEW)?, db.relations()?);
    // A temporary view gives way to whatever a user has made under its name.
    views.retain(|name, statement| relations.contains(name) != statement.starts_with(TEMPORARY));
    Ok(views)
}

/// The tables that views stand in for, each with the reason why it was not read.
pub(crate) fn unread(db: &mut dyn Backend) -> Result<BTreeMap<String, String>, Error> {
    settings_under(db, UNREAD)
}

pub(crate) fn save_unread(
    db: &mut dyn Backend,
    table: &str,
    reason: Option<&str>,
) -> Result<(), Error> {
    let name = format!("{UNREAD}{table}");
    match reason {
        Some(reason) => save_setting(db, &name, reason),
        None => {
            let meta = db.dialect().relation(META);
            db.execute(&format!("DELETE FROM {meta} WHERE name = {}", literal(&name)))
        }
    }
}

fn settings_under(db: &mut dyn Backend, prefix: &str) -> Result<BTreeMap<String, String>, Error> {
    let own =
        |(name, value): (String, String)| Some((name.strip_prefix(prefix)?.to_owned(), value));
    Ok(settings(db)?.into_iter().filter_map(own).collect())
}

pub(crate) fn settings(db: &mut dyn Backend) -> Result<BTreeMap<String, String>, Error> {
    let rows = db.select(&format!("SELECT name, value FROM {}", db.dialect().relation(META)))?;
    Ok(rows.into_iter().filter_map(|mut row| row[0].take().zip(row[1].take())).collect())
}

pub(crate) fn save_view(db: &mut dyn Backend, name: &str, statement: &str) -> Result<(), Error> {
    save_setting(db, &format!("{VIEW}{name}"), statement)
}

pub(crate) fn save_setting(db: &mut dyn Backend, name: &str, value: &str) -> Result<(), Error> {
    db.execute(&format!(
        "INSERT INTO {} VALUES ({}, {}) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
        db.dialect().relation(META),
        literal(name),
        literal(value)
    ))
}

fn json_literal(value: &impl Serialize) -> Result<String, Error> {
    serde_json::to_string(value)
        .map(|json| literal(&json))
        .map_err(|error| Error::new(ErrorKind::Database, error))
}

fn damaged(db: &dyn Backend, table: &str) -> Error {
    Error::new(
        ErrorKind::Conflict,
        format!(
            "table {table} of {} is not as rowcast wrote it; index into a new database",
            db.place()
        ),
    )
}
