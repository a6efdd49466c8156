//! rowcast's bookkeeping, in the `_rowcast_*` tables. The types here are its stored form.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rowcast_engine::{Checkpoint, StoreCounts, StreamState, Tally};
use rowcast_table::{Column, ColumnType, Retention, TableInfo};
use serde::{Deserialize, Serialize};

use crate::backend::{Backend, TextRow};
use crate::dialect::literal;
use crate::{Error, ErrorKind, Result};

/// The version of everything that rowcast keeps in a database.
const FORMAT: u32 = 2;

const META: &str = "_rowcast_meta";
pub(crate) const STREAMS: &str = "_rowcast_streams";
const TABLES: &str = "_rowcast_tables";

/// The first height of each history, and the stretches that each stream has skipped.
pub(crate) const RECORDED: &str = "_rowcast_history";
pub(crate) const HOLES: &str = "_rowcast_holes";

/// Prefixes of names in the meta table. The name of a view or table follows each.
const VIEW: &str = "view ";
const UNREAD: &str = "unread ";
pub(crate) const GUESS: &str = "guess ";
pub(crate) const NEWER: &str = "newer ";
pub(crate) const PRUNED: &str = "pruned ";
/// In the meta table, the hash of what the user's SQL last ran on.
pub(crate) const HOOK: &str = "after schema change";
/// Begins the statement of a view that is not in the SQLite file, but made for each query.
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

/// The stream that `stream` shares its append-only tables and its heights with: `a` for `a/b`.
pub(crate) fn family(stream: &str) -> &str {
    stream.split_once('/').map_or(stream, |(family, _)| family)
}

/// Whether rowcast has written to the database.
///
/// # Errors
/// If it did so in a format that this version does not know.
pub(crate) fn is_present(db: &mut dyn Backend) -> Result<bool> {
    Ok(format(db)?.is_some())
}

/// The same, for callers that need it to have.
pub(crate) fn require(db: &mut dyn Backend) -> Result<()> {
    if is_present(db)? { Ok(()) } else { Err(Error::not_indexed(db.place())) }
}

/// The format that rowcast has written the database in. A reader can read each of them as it is.
pub(crate) fn format(db: &mut dyn Backend) -> Result<Option<u32>> {
    if !db.exists(META)? {
        return Ok(None);
    }
    let sql = format!("SELECT value FROM {} WHERE name = 'format'", db.relation(META));
    let format = db.values(&sql)?.concat().parse().map_err(|_| damaged(db, META))?;
    if !(1..=FORMAT).contains(&format) {
        let versions = format!("in format {format}; this one knows format {FORMAT}");
        let message =
            format!("{} was written by a newer rowcast, {versions}. Upgrade it", db.place());
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    Ok(Some(format))
}

/// Creates the bookkeeping or brings it to the current format, in the transaction that first writes.
pub(crate) fn migrate(db: &mut dyn Backend) -> Result<()> {
    match format(db)? {
        None => create(db),
        Some(FORMAT) => Ok(()),
        Some(_) => {
            db.migrate_from_format_1()?;
            save_setting(db, "format", &FORMAT.to_string())
        }
    }
}

fn create(db: &mut dyn Backend) -> Result<()> {
    let [meta, streams, tables, recorded, holes] =
        [META, STREAMS, TABLES, RECORDED, HOLES].map(|name| db.relation(name));
    let (integer, bytes) = (db.type_name(ColumnType::Int64), db.type_name(ColumnType::Bytes));
    db.execute(&format!(
        "CREATE TABLE {meta} (name text PRIMARY KEY, value text NOT NULL);
         CREATE TABLE {streams} (name text PRIMARY KEY, height {integer}, cursor {bytes} NOT NULL, stores text NOT NULL);
         CREATE TABLE {tables} (name text PRIMARY KEY, stream text NOT NULL, definition text NOT NULL);
         CREATE TABLE {recorded} (name text PRIMARY KEY, stream text NOT NULL, since {integer} NOT NULL);
         CREATE TABLE {holes} (stream text, first_height {integer}, last_height {integer} NOT NULL, PRIMARY KEY (stream, first_height));
         INSERT INTO {meta} VALUES ('format', '{FORMAT}');"
    ))
}

pub(crate) fn streams(db: &mut dyn Backend) -> Result<BTreeMap<String, StreamState>> {
    let (relation, cursor) = (db.relation(STREAMS), db.as_hex("cursor"));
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
        let checkpoint = Checkpoint::new(height, hex::decode(cursor).ok()?);
        Some((name, StreamState::new(checkpoint, stores.collect())))
    };
    rows.into_iter().map(parse).collect::<Option<_>>().ok_or_else(|| damaged(db, STREAMS))
}

/// The stores that `stream` has written to.
pub(crate) fn stores(db: &mut dyn Backend, stream: &str) -> Result<BTreeSet<String>> {
    Ok(streams(db)?.remove(stream).into_iter().flat_map(|state| state.stores.into_keys()).collect())
}

/// Records where `stream` stands, and in PostgreSQL tells listeners. Without `stores`, the last stay.
pub(crate) fn save_stream(
    db: &mut dyn Backend,
    stream: &str,
    checkpoint: &Checkpoint,
    stores: Option<&Tally>,
) -> Result<()> {
    let height = match checkpoint.height.map(i64::try_from) {
        None => "NULL".to_owned(),
        Some(Ok(height)) => height.to_string(),
        Some(Err(_)) => return Err(Error::new(ErrorKind::Database, "a height must be below 2^63")),
    };
    let mut counts = BTreeMap::new();
    for (store, &StoreCounts { decoded, skipped, raw }) in stores.into_iter().flatten() {
        counts.insert(store, StoredCounts { decoded, skipped, raw });
    }
    let (relation, cursor) = (db.relation(STREAMS), db.bytes_literal(&checkpoint.cursor));
    let (name, counts) = (literal(stream), json_literal(&counts)?);
    let source = if stores.is_some() { "excluded" } else { "s" };
    let notify = db.notify(stream, checkpoint.height);
    db.execute(&format!(
        "INSERT INTO {relation} AS s VALUES ({name}, {height}, {cursor}, {counts}) ON CONFLICT (name) DO UPDATE
         SET height = excluded.height, cursor = excluded.cursor, stores = {source}.stores; {notify}"
    ))
}

/// By name. One that a user has dropped is no longer known, and one that is [`unread`] is left out.
pub(crate) fn tables(db: &mut dyn Backend) -> Result<BTreeMap<String, KnownTable>> {
    let (relations, unread) = (db.relations()?, unread(db)?);
    let mut known = BTreeMap::new();
    for row in
        db.select(&format!("SELECT name, stream, definition FROM {}", db.relation(TABLES)))?
    {
        let table = parse_table(row).ok_or_else(|| damaged(db, TABLES))?;
        known.insert(table.info.name().to_owned(), table);
    }
    known.retain(|name, _| relations.contains(name) && !unread.contains_key(name));
    Ok(known)
}

/// The table that rowcast made under `name`, even if it is hidden or was dropped.
pub(crate) fn table(db: &mut dyn Backend, name: &str) -> Result<Option<KnownTable>> {
    let (tables, name) = (db.relation(TABLES), literal(name));
    let sql = format!("SELECT name, stream, definition FROM {tables} WHERE name = {name}");
    Ok(db.select(&sql)?.pop().and_then(parse_table))
}

/// The tables and histories that are [`unread`].
pub(crate) fn hidden_tables(db: &mut dyn Backend) -> Result<Vec<TableInfo>> {
    let hidden = unread(db)?;
    let rows =
        db.select(&format!("SELECT name, stream, definition FROM {}", db.relation(TABLES)))?;
    let own =
        rows.into_iter().filter(|row| row[0].as_ref().is_some_and(|it| hidden.contains_key(it)));
    Ok(own.filter_map(parse_table).map(|known| known.info).collect())
}

/// The tables of the state of `stream` that a user has dropped.
pub(crate) fn lost_tables(db: &mut dyn Backend, stream: &str) -> Result<Vec<String>> {
    let (tables, stream) = (db.relation(TABLES), literal(stream));
    let sql = format!("SELECT name, stream, definition FROM {tables} WHERE stream = {stream}");
    let (relations, mut rows) = (db.relations()?, db.select(&sql)?);
    rows.retain(|row| row[0].as_ref().is_some_and(|name| !relations.contains(name)));
    let gone = rows.into_iter().filter_map(parse_table);
    let lost = gone.filter(|table| table.info.retention() != Retention::Everything);
    Ok(lost.map(|table| table.info.name().to_owned()).collect())
}

pub(crate) fn forget_table(db: &mut dyn Backend, name: &str) -> Result<()> {
    delete(db, TABLES, name)
}

/// The stored definitions of all tables and views, in a fixed order.
pub(crate) fn definitions(db: &mut dyn Backend) -> Result<Vec<String>> {
    let mut all = db.values(&format!("SELECT name || definition FROM {}", db.relation(TABLES)))?;
    all.extend(views(db)?.into_values());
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
    let keeps = if only_grows { Retention::Everything } else { Retention::Latest };
    Some(KnownTable { info: info.with_retention(keeps), stream })
}

pub(crate) fn save_table(db: &mut dyn Backend, stream: &str, table: &TableInfo) -> Result<()> {
    let column = |column: &Column| {
        let name = TYPE_NAMES.iter().find(|known| known.0 == column.ty).map_or("", |known| known.1);
        (column.name.clone(), if column.is_whole() { WHOLE } else { name }.to_owned())
    };
    let indexes =
        table.indexes().iter().map(|index| index.parts.iter().map(ToString::to_string).collect());
    let stored = StoredTable {
        key: table.key_columns().iter().map(column).collect(),
        values: table.value_columns().iter().map(column).collect(),
        indexes: indexes.collect(),
        only_grows: table.retention() == Retention::Everything,
    };
    let values = [("stream", literal(stream)), ("definition", json_literal(&stored)?)];
    save(db, TABLES, table.name(), &values)
}

/// The statement that made each of our views, by its name. One that a user has dropped is not ours.
pub(crate) fn views(db: &mut dyn Backend) -> Result<BTreeMap<String, String>> {
    let (mut views, relations) = (settings_under(db, VIEW)?, db.relations()?);
    // A temporary view gives way to whatever a user has made under its name.
    views.retain(|name, statement| relations.contains(name) != statement.starts_with(TEMPORARY));
    Ok(views)
}

/// The tables that views stand in for, each with the reason why it was not read.
pub(crate) fn unread(db: &mut dyn Backend) -> Result<BTreeMap<String, String>> {
    settings_under(db, UNREAD)
}

pub(crate) fn save_unread(db: &mut dyn Backend, table: &str, reason: &str) -> Result<()> {
    save_setting(db, &format!("{UNREAD}{table}"), reason)
}

pub(crate) fn forget_unread(db: &mut dyn Backend, table: &str) -> Result<()> {
    delete(db, META, &format!("{UNREAD}{table}"))
}

/// Makes the user's SQL due. A new table or view may be defined like a dropped one, but lacks its grants.
pub(crate) fn note_schema_change(db: &mut dyn Backend) -> Result<()> {
    save_setting(db, HOOK, "")
}

/// The settings whose names start with `prefix`, by the rest of their names.
pub(crate) fn settings_under(
    db: &mut dyn Backend,
    prefix: &str,
) -> Result<BTreeMap<String, String>> {
    let rows = db.select(&format!("SELECT name, value FROM {}", db.relation(META)))?;
    let own =
        |row: &TextRow| Some((row[0].as_ref()?.strip_prefix(prefix)?.into(), row[1].clone()?));
    Ok(rows.iter().filter_map(own).collect())
}

/// The greatest height below which one of `tables` was pruned; 0 if none was.
pub(crate) fn pruned_before(db: &mut dyn Backend, tables: &[&str]) -> Result<u64> {
    let pruned = settings_under(db, PRUNED)?;
    Ok(tables.iter().filter_map(|name| pruned.get(*name)?.parse().ok()).max().unwrap_or(0))
}

pub(crate) fn setting(db: &mut dyn Backend, name: &str) -> Result<Option<String>> {
    Ok(settings_under(db, name)?.remove(""))
}

pub(crate) fn save_view(db: &mut dyn Backend, name: &str, statement: &str) -> Result<()> {
    save_setting(db, &format!("{VIEW}{name}"), statement)
}

pub(crate) fn save_setting(db: &mut dyn Backend, name: &str, value: &str) -> Result<()> {
    save(db, META, name, &[("value", literal(value))])
}

pub(crate) fn forget_setting(db: &mut dyn Backend, name: &str) -> Result<()> {
    delete(db, META, name)
}

/// Forgets that `table` ever kept a history.
pub(crate) fn forget_history(db: &mut dyn Backend, table: &str) -> Result<()> {
    delete(db, RECORDED, table)
}

/// Records that the history of `table` answers from `since` on.
pub(crate) fn save_history(
    db: &mut dyn Backend,
    table: &str,
    stream: &str,
    since: u64,
) -> Result<()> {
    save(db, RECORDED, table, &[("stream", literal(stream)), ("since", since.to_string())])
}

/// Inserts or replaces the row called `name`. `cells` are its other columns, with their values in SQL.
fn save(db: &mut dyn Backend, table: &str, name: &str, cells: &[(&str, String)]) -> Result<()> {
    let values = cells.iter().map(|(_, value)| value).join(", ");
    let set = cells.iter().map(|(column, _)| format!("{column} = excluded.{column}")).join(", ");
    let insert = format!("INSERT INTO {} VALUES ({}, {values})", db.relation(table), literal(name));
    db.execute(&format!("{insert} ON CONFLICT (name) DO UPDATE SET {set}"))
}

fn delete(db: &mut dyn Backend, table: &str, name: &str) -> Result<()> {
    db.execute(&format!("DELETE FROM {} WHERE name = {}", db.relation(table), literal(name)))
}

fn json_literal(value: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(value);
    Ok(literal(&json.map_err(|error| Error::new(ErrorKind::Database, error))?))
}

fn damaged(db: &dyn Backend, table: &str) -> Error {
    db.conflict(table, "is not as rowcast wrote it; index into a new database")
}
