//! The user's layouts, and entries of them, that match no key. A wrong prefix shows in no other way.

use std::collections::BTreeSet;

use rowcast_sql::{Answer, Reader};
use rowcast_table::{Layout, LayoutEntry, Text};

use crate::{Diagnostic, Error, Settings, inputs};

/// A warning for each of the settings' layouts that has entries which took no key of a store that
/// the database has read.
///
/// # Errors
/// If the database cannot be read.
pub fn unmatched_layouts(settings: &Settings) -> Result<Vec<Diagnostic>, Error> {
    let mut warnings = Vec::new();
    if settings.layout.is_empty() {
        return Ok(warnings);
    }
    let mut reader = Reader::open(&settings.target()?)?;
    let streams = reader.streams()?.into_values();
    let stores: BTreeSet<String> = streams.flat_map(|stream| stream.stores.into_keys()).collect();
    let tables = reader.tables()?.iter().map(|table| table.name().to_owned()).collect();
    // A pipe cannot be read a second time, and a follower's files may have changed since it began.
    for path in settings.layout.iter().filter(|path| path.is_file() || path.is_dir()) {
        for layout in
            inputs::layouts(path).iter().flatten().filter(|it| stores.contains(it.store()))
        {
            let mut unmatched = Vec::new();
            for entry in layout.entries() {
                if !has_matched(&mut reader, &tables, layout.store(), entry)? {
                    unmatched.push(entry);
                }
            }
            warnings.extend(warning(layout, &unmatched).map(Diagnostic::new));
        }
    }
    Ok(warnings)
}

fn warning(layout: &Layout, unmatched: &[LayoutEntry<'_>]) -> Option<String> {
    let (name, store) = (layout.name(), layout.store());
    let describe = |entry: &LayoutEntry<'_>| {
        let key: Vec<&str> = entry.key.split_whitespace().collect();
        format!("`{}` of table {}", key.join(" "), entry.table)
    };
    let entries = unmatched.iter().map(describe).collect::<Vec<_>>().join(", ");
    match unmatched.len() {
        0 => None,
        all if all == layout.entries().count() && layout.orm().is_none() => {
            Some(format!("{name} matches no key of store `{store}`: it looks for {entries}"))
        }
        _ => Some(format!("in {name}, no key of store `{store}` matches {entries}")),
    }
}

/// Whether `entry` has made a row, or has taken a key whose value then failed. `tables` can be read.
fn has_matched(
    reader: &mut Reader,
    tables: &BTreeSet<String>,
    store: &str,
    LayoutEntry { table, constants, .. }: LayoutEntry<'_>,
) -> Result<bool, Error> {
    let literal = |text: &str| rowcast_sql::literal(Text::from(text).as_str());
    let mut finds = |from: String| {
        let mut answer = Answer::default();
        reader.query(&format!("select 1 from {from} limit 1"), &mut answer)?;
        Ok::<_, Error>(!answer.rows.is_empty())
    };
    let is_own =
        constants.iter().map(|(name, text)| format!(" and \"{name}\" = {}", literal(text)));
    let is_own: String = is_own.collect();
    if tables.contains(table) && finds(format!("\"{table}\" where 1 = 1{is_own}"))? {
        return Ok(true);
    }
    let (store, start) = (literal(store), literal(&format!("{table}:")));
    let length = table.len() + 1;
    finds(format!("raw_entries where store = {store} and substr(reason, 1, {length}) = {start}"))
}
