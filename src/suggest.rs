//! Drafting a layout for what is in `raw_entries`.

use rowcast_cosmos::{Options, Suggester};
use rowcast_engine::Evidence;
use rowcast_sql::{Cell, Reader, literal};

use crate::{Error, ErrorKind, Remedy, Settings, inputs, stored};

/// A guess at a layout file for the raw entries of `stores`, or else of all.
///
/// # Errors
/// If there are no such entries, or the database fails.
pub fn suggest_layout(settings: &Settings, stores: &[String]) -> Result<String, Error> {
    let mut reader = Reader::open(&settings.target()?)?;
    let chain = stored::chain(&mut reader)?;
    let mut options = Options::default();
    options.descriptors = inputs::descriptors(&settings.proto)?;

    let mut query =
        "select store, coalesce(_long_key, key) as whole_key, value, reason from raw_entries"
            .to_owned();
    if !stores.is_empty() {
        let stores: Vec<String> = stores.iter().map(|store| literal(store.trim())).collect();
        query += &format!(" where store in ({})", stores.join(", "));
    }
    // Their reasons are what shows that those tables lack entries, and a guess would replace them.
    let incomplete = reader.newer_modules()?.incomplete;
    let mut entries = Suggester::new();
    let add = |cells: Vec<Cell>| {
        if let [Cell::Text(store), Cell::Bytes(key), Cell::Bytes(value), Cell::Text(reason)] =
            &cells[..]
            && Evidence::failure(reason).is_none_or(|(table, _)| !incomplete.contains_key(table))
        {
            entries.add(store, key, value);
        }
    };
    reader.query(&format!("{query} order by store, key"), &mut stored::EachRow(add))?;
    if entries.is_empty() {
        let which = if stores.is_empty() { "" } else { " of that store" };
        let message = format!("raw_entries has nothing{which}");
        return Err(Error::new(ErrorKind::Database, message).with(Remedy::CountRawEntries));
    }
    Ok(entries.draft(chain.as_ref(), &options)?)
}
