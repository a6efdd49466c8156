//! Drafting a layout for what is in `raw_entries`.

use std::io;

use rowcast_cosmos::{CHAIN_STREAM, ChainState, Options, Suggester};
use rowcast_sql::{Cell, Output, Reader};

use crate::{Error, ErrorKind, Settings, inputs};

struct Entries(Suggester);

impl Output for Entries {
    fn columns(&mut self, _: Vec<String>) -> io::Result<()> {
        Ok(())
    }

    fn row(&mut self, cells: Vec<Cell>) -> io::Result<()> {
        if let [Cell::Text(store), Cell::Bytes(key), Cell::Bytes(value)] = &cells[..] {
            self.0.add(store, key, value);
        }
        Ok(())
    }
}

/// A guess at a layout file for the raw entries of `stores`, or else of all.
///
/// # Errors
/// If there are no such entries, or the database fails.
pub fn suggest_layout(settings: &Settings, stores: &[String]) -> Result<String, Error> {
    let mut reader = Reader::open(&settings.target()?)?;
    let chain = reader.streams()?.remove(CHAIN_STREAM);
    let chain = chain.map(|stream| ChainState::from_checkpoint(&stream.checkpoint)).transpose()?;
    let mut options = Options::default();
    options.descriptors = inputs::descriptors(&settings.proto)?;

    let mut query =
        "select store, coalesce(_long_key, key) as whole_key, value from raw_entries".to_owned();
    if !stores.is_empty() {
        let quote = |store: &String| format!("'{}'", store.trim().replace('\'', "''"));
        let stores: Vec<String> = stores.iter().map(quote).collect();
        query += &format!(" where store in ({})", stores.join(", "));
    }
    let mut entries = Entries(Suggester::new());
    reader.query(&format!("{query} order by store, key"), &mut entries)?;
    if entries.0.is_empty() {
        let which = if stores.is_empty() { "" } else { " of that store" };
        return Err(Error::new(ErrorKind::Database, format!("raw_entries has nothing{which}")));
    }
    Ok(entries.0.draft(chain.as_ref(), &options)?)
}
