use std::collections::BTreeMap;

use super::{AsOf, PRUNED, RECORDED};
use crate::backend::Backend;
use crate::dialect::literal;
use crate::transaction::Transaction;
use crate::{Error, ErrorKind, catalog};

/// Each table has a transaction of its own, so that a follower is not kept waiting for all.
pub(crate) fn prune(
    db: &mut (dyn Backend + 'static),
    before: u64,
    only: &[String],
) -> Result<BTreeMap<String, u64>, Error> {
    let tables: Vec<_> = catalog::tables(db)?.into_values().collect();
    let (streams, as_of) = (catalog::streams(db)?, AsOf::new(db, before, &[])?);
    let refuse = |problem: String| Err(Error::new(ErrorKind::NotRecorded, problem));

    let mut chosen = Vec::new();
    for known in &tables {
        let (name, is_by_height) = (known.info.name(), as_of.is_by_height(&known.info));
        let is_named = only.iter().any(|given| given.eq_ignore_ascii_case(name));
        if (is_by_height || as_of.recorded.contains_key(name)) && (is_named || only.is_empty()) {
            let stream =
                as_of.recorded.get(name).map_or(&known.stream, |recorded| &recorded.stream);
            chosen.push((name, is_by_height, stream));
        }
    }
    if let Some(name) =
        only.iter().find(|name| !chosen.iter().any(|table| name.eq_ignore_ascii_case(table.0)))
    {
        return refuse(format!("there is no history of a table called `{name}`"));
    }
    let Some(&(_, _, stream)) = chosen.first() else {
        return refuse("the database keeps no history".into());
    };
    if let Some((_, _, other)) = chosen.iter().find(|table| table.2 != stream) {
        return refuse(format!(
            "streams `{stream}` and `{other}` each have heights of their own; name the tables of one"
        ));
    }
    if let Some(latest) = streams
        .get(stream)
        .and_then(|stream| stream.checkpoint.height)
        .filter(|latest| *latest < before)
    {
        return refuse(format!("the database is only at height {latest}"));
    }

    let mut deleted = BTreeMap::new();
    for (name, is_by_height, _) in chosen {
        let mut db = Transaction::begin(db, false)?;
        let (table, is_old) = match is_by_height {
            true => (name.to_owned(), format!("height < {before}")),
            false => (format!("{name}_history"), format!("_to <= {before}")),
        };
        let (rows, registry) = (db.dialect().relation(&table), db.dialect().relation(RECORDED));
        let count = db.count(&format!("{rows} WHERE {is_old}"))?;
        db.execute(&format!(
            "DELETE FROM {rows} WHERE {is_old}; UPDATE {registry} SET since = {before} WHERE name = {} AND since < {before}",
            literal(name)
        ))?;
        if is_by_height && as_of.pruned_before(name) < before {
            catalog::save_setting(&mut *db, &format!("{PRUNED}{name}"), &before.to_string())?;
        }
        db.commit()?;
        deleted.insert(table, count);
    }
    Ok(deleted)
}
