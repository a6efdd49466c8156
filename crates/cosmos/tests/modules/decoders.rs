//! A program's own decoder works as a user's layout does.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use rowcast_cosmos::{NodeSource, Options, Redecode};
use rowcast_engine::Engine;
use rowcast_sql::{Answer, Reader, Target, Writer};
use rowcast_table::{
    Column, ColumnType, DecodeError, Entry, NamedDecoder, Outcome, TableDecoder, TableId,
    TableInfo, TableSchema, Updates,
};
use rowcast_testkit::chain::Chain;
use rowcast_testkit::ledger::{Form, Ledger, State};
use tempfile::TempDir;

/// Knows the keys of store `notes` that begin with `n`.
struct Notes(TableSchema, TableId);

impl TableDecoder for Notes {
    fn schema(&self) -> &TableSchema {
        &self.0
    }

    fn store(&self) -> Option<&str> {
        Some("notes")
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        let ("notes", [b'n', ..]) = (entry.store, entry.key) else { return Ok(Outcome::Unknown) };
        match entry.value {
            Some(_) => out.replace(self.1, vec![entry.key.into()]),
            None => out.delete(self.1, vec![entry.key.into()]),
        }
        Ok(Outcome::Decoded)
    }
}

fn with_decoder() -> Options {
    let mut schema = TableSchema::new();
    let table = TableInfo::new("notes", [Column::new("key", ColumnType::Bytes)], []).unwrap();
    let table = schema.add(table).unwrap();
    let mut options = Options::default();
    options
        .decoders
        .push(NamedDecoder { name: "notes 1".into(), decoder: Arc::new(Notes(schema, table)) });
    options
}

/// One note at height 1, two at height 2, and at height 3 two and a key that no decoder knows.
fn write(mut first: State) -> TempDir {
    first.set("notes", &[b"n1"], "a");
    let mut ledger = Ledger::new(first);
    ledger.push(|state| _ = state.set("notes", &[b"n2"], "b"));
    ledger.push(|state| {
        _ = state.delete("notes", &[b"n1"]).set("notes", &[b"n3"], "c").set("notes", &[b"x"], "d")
    });
    let folder = TempDir::new().unwrap();
    ledger.write_database(&folder.path().join("application.db"), 1..=3);
    ledger.write_stream(&folder.path().join("files"), Form::Sized(1), 1..=3);
    folder
}

fn chain() -> TempDir {
    write(State::of(Chain { holders: 2, accounts: 2 }.stores()))
}

fn index(
    source: &Path,
    db: &Target,
    mut options: Options,
    height: u64,
) -> Result<(), Box<dyn Error>> {
    options.height = Some(height);
    let engine = Engine::new().strict(options.strict);
    engine.run(&mut NodeSource::open(source, options)?, &mut Writer::open(db)?)?;
    Ok(())
}

fn count(db: &Target, rows: &str) -> Result<usize, Box<dyn Error>> {
    let mut answer = Answer::default();
    Reader::open(db)?.query(&format!("select * from {rows}"), &mut answer)?;
    Ok(answer.rows.len())
}

#[test]
fn it_reads_loads_and_blocks_and_may_be_added_later_but_not_left_out() {
    let folder = chain();
    for source in ["application.db", "files"].map(|name| folder.path().join(name)) {
        let [early, late, redecoded] =
            ["a", "b", "c"].map(|name| Target::file(source.with_extension(name)));
        index(&source, &early, with_decoder(), 1).unwrap();
        index(&source, &late, Options::default(), 2).unwrap();
        index(&source, &redecoded, Options::default(), 2).unwrap();
        let mut redecode = Redecode::new(with_decoder());
        Engine::new().run(&mut redecode, &mut Writer::open(&redecoded).unwrap()).unwrap();
        assert_eq!(redecode.into_report().entries.moved, 2);
        for db in [&early, &late, &redecoded] {
            index(&source, db, with_decoder(), 3).unwrap();
            assert_eq!(count(db, "notes").unwrap(), 2);
            assert_eq!(count(db, "raw_entries where store = 'notes'").unwrap(), 1);
            assert!(index(&source, db, Options::default(), 3).is_err());
        }
    }
}

#[test]
fn it_needs_no_address_prefix_and_its_store_is_strict_and_may_be_left_out() {
    let folder = write(State::default());
    let (source, db) =
        (folder.path().join("application.db"), Target::file(folder.path().join("a")));
    let mut strict = with_decoder();
    strict.strict = true;
    index(&source, &db, strict.clone(), 2).unwrap();
    assert_eq!(count(&db, "notes").unwrap(), 2);
    assert!(index(&source, &db, strict, 3).is_err());

    let (folder, mut narrow) = (chain(), with_decoder());
    let db = Target::file(folder.path().join("a"));
    narrow.only = vec!["bank".into()];
    index(&folder.path().join("application.db"), &db, narrow, 3).unwrap();
    assert!(count(&db, "notes").unwrap_err().to_string().contains("which was left out"));
}
