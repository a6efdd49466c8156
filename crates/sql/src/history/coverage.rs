//! The record of the heights that each history covers.

use std::collections::BTreeMap;

use itertools::Itertools;
use rowcast_table::TableInfo;

use crate::as_of::AsOf;
use crate::backend::{Backend, TextRow};
use crate::catalog::{self, HOLES, PRUNED, RECORDED};
use crate::dialect::literal;
use crate::{Recorded, Result};

/// By the name of the table.
pub(crate) fn recorded(db: &mut dyn Backend) -> Result<BTreeMap<String, Recorded>> {
    let (streams, relations) = (catalog::streams(db)?, db.relations()?);
    let [registry, holes] = [RECORDED, HOLES].map(|name| db.relation(name));
    let holes =
        db.select(&format!("SELECT stream, first_height, last_height FROM {holes} ORDER BY 2"))?;
    let number = |text: &Option<String>| text.as_ref()?.parse::<u64>().ok();
    let rows = db.select(&format!("SELECT name, stream, since FROM {registry}"))?;
    let parse = |row: &TextRow| {
        let (name, stream, since) = (row[0].clone()?, row[1].clone()?, number(&row[2])?);
        let own = holes.iter().filter(|hole| hole[0] == row[1]);
        let holes = own
            .filter_map(|hole| Some([number(&hole[1])?, number(&hole[2])?]))
            .filter(|[_, last]| *last >= since);
        let until =
            streams.get(&stream).and_then(|stream| stream.checkpoint.height).unwrap_or(since);
        // Dropping a history is the way to end it.
        relations
            .contains(&format!("{name}_history"))
            .then(|| (name, Recorded { stream, since, until, holes: holes.collect() }))
    };
    Ok(rows.iter().filter_map(parse).collect())
}

/// `tables` are all that rowcast made.
pub(crate) fn as_of(db: &mut dyn Backend, height: u64, tables: &[TableInfo]) -> Result<AsOf> {
    let (recorded, pruned) = (recorded(db)?, catalog::settings_under(db, PRUNED)?);
    let mut by_height = BTreeMap::new();
    for table in tables.iter().filter(|table| table.height_column().is_some()) {
        let subject = table.name().strip_suffix("_history");
        let is_history = subject.is_some_and(|subject| recorded.contains_key(subject));
        if !is_history {
            let first = pruned.get(table.name()).and_then(|height| height.parse().ok());
            by_height.insert(table.name().to_owned(), first.unwrap_or_default());
        }
    }
    let mut streams = catalog::streams(db)?;
    streams.retain(|_, state| state.checkpoint.height.is_some());
    let is_raw_shared = !streams.keys().map(|stream| catalog::family(stream)).all_equal();
    Ok(AsOf { height, recorded, by_height, is_raw_shared })
}

/// Has the history of `table` answer from `height` on.
pub(crate) fn begin_at(db: &mut dyn Backend, table: &TableInfo, height: u64) -> Result<()> {
    let (registry, name) = (db.relation(RECORDED), literal(table.name()));
    db.execute(&format!("UPDATE {registry} SET since = {height} WHERE name = {name}"))
}

/// Records that the heights from `first` until `next` are not covered, and forgets any later holes.
pub(crate) fn note_hole(db: &mut dyn Backend, stream: &str, first: u64, next: u64) -> Result<()> {
    let (holes, stream) = (db.relation(HOLES), literal(stream));
    // A stream that has gone back writes its later heights again.
    let mut sql = format!(
        "DELETE FROM {holes} WHERE stream = {stream} AND first_height >= {};
         UPDATE {holes} SET last_height = {next} - 1 WHERE stream = {stream} AND last_height >= {next};",
        first.min(next)
    );
    if first < next {
        sql += &format!("INSERT INTO {holes} VALUES ({stream}, {first}, {})", next - 1);
    }
    db.execute(&sql)
}
