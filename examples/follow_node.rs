//! Follows a node into PostgreSQL, with a table of one's own beside the built-in ones.
//!
//!     cargo run --example follow_node -- ~/.gaia postgres://me@localhost/hub

use std::error::Error;

use prost::Message;
use rowcast::table::{Column, ColumnType, DecodeError, Entry, Outcome, Updates, Value};
use rowcast::table::{TableDecoder, TableId, TableInfo, TableSchema};
use rowcast::{Indexer, Settings, Shutdown};

/// The store `guestbook` keeps each note under `0x01` and its id, as a message with one string.
struct Notes(TableSchema, TableId);

impl TableDecoder for Notes {
    fn schema(&self) -> &TableSchema {
        &self.0
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        let ("guestbook", [0x01, id @ ..]) = (entry.store, entry.key) else {
            return Ok(Outcome::Unknown);
        };
        let id = Value::Bytes(id.to_vec());
        match entry.value {
            Some(note) => out.replace(self.1, vec![id, String::decode(note)?.as_str().into()]),
            None => out.delete(self.1, vec![id]),
        }
        Ok(Outcome::Decoded)
    }
}

/// Keeps `db` up to date with `node` until `shutdown`.
pub fn follow(node: &str, db: &str, shutdown: &Shutdown) -> Result<(), Box<dyn Error>> {
    let (id, text) = (Column::new("id", ColumnType::Bytes), Column::new("text", ColumnType::Text));
    let mut schema = TableSchema::new();
    let notes = schema.add(TableInfo::new("notes", [id], [text])?)?;

    let settings = Settings::new(db).source(node).follow().decoder("notes-1", Notes(schema, notes));
    Indexer::open(&settings)?.run(shutdown, |progress| eprintln!("{progress:?}"))?;
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, node, db] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give a node's home and a postgres:// URL".into());
    };
    follow(node, db, &Shutdown::new())
}
