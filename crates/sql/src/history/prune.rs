//! Deleting what only old heights need.

use std::collections::BTreeMap;

use super::coverage;
use crate::backend::Backend;
use crate::catalog::{self, PRUNED, RECORDED};
use crate::dialect::literal;
use crate::transaction::Transaction;
use crate::{Error, Result};

/// Each table has a transaction of its own, so that a follower is not kept waiting for all.
pub(crate) fn prune(
    db: &mut dyn Backend,
    before: u64,
    only: &[String],
) -> Result<BTreeMap<String, u64>> {
    let known = catalog::tables(db)?;
    let tables: Vec<_> = known.values().map(|table| table.info.clone()).collect();
    let as_of = coverage::as_of(db, before, &tables)?;
    let refuse = |problem: &str| Err(Error::not_recorded(problem));

    // The stream of each table to prune.
    let mut chosen = BTreeMap::new();
    for (name, table) in &known {
        let stream = match as_of.recorded.get(name) {
            Some(recorded) => &*recorded.stream,
            None if as_of.by_height.contains_key(name) => catalog::family(&table.stream),
            None => continue,
        };
        if only.is_empty() || only.iter().any(|given| given.eq_ignore_ascii_case(name)) {
            chosen.insert(name, stream);
        }
    }
    let is_chosen = |given: &str| chosen.keys().any(|name| given.eq_ignore_ascii_case(name));
    if let Some(name) = only.iter().find(|name| !is_chosen(name)) {
        return refuse(&format!("there is no history of a table called `{name}`"));
    }
    let Some(stream) = chosen.values().next() else {
        return refuse("the database keeps no history");
    };
    if let Some(other) = chosen.values().find(|other| *other != stream) {
        let advice = "each have heights of their own; name the tables of one";
        return refuse(&format!("streams `{stream}` and `{other}` {advice}"));
    }
    let mut streams = catalog::streams(db)?;
    streams.retain(|name, _| catalog::family(name) == *stream);
    if let Some(latest) = streams.values().filter_map(|state| state.checkpoint.height).max()
        && latest < before
    {
        return refuse(&format!("the database is only at height {latest}"));
    }

    let mut deleted = BTreeMap::new();
    for name in chosen.into_keys() {
        let mut transaction = Transaction::begin(db, false)?;
        let db = &mut *transaction.db;
        let pruned_before = as_of.by_height.get(name);
        let (table, is_old) = match pruned_before {
            Some(_) => (name.clone(), format!("height < {before}")),
            None => (format!("{name}_history"), format!("_to <= {before}")),
        };
        let (rows, registry) = (db.relation(&table), db.relation(RECORDED));
        let count = db.count(&format!("{rows} WHERE {is_old}"))?;
        db.execute(&format!(
            "DELETE FROM {rows} WHERE {is_old}; UPDATE {registry} SET since = {before} WHERE name = {} AND since < {before}",
            literal(name)
        ))?;
        if pruned_before.is_some_and(|earlier| *earlier < before) {
            catalog::save_setting(db, &format!("{PRUNED}{name}"), &before.to_string())?;
        }
        transaction.commit()?;
        deleted.insert(table, count);
    }
    Ok(deleted)
}
