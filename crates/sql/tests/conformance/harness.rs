use std::sync::Arc;

use rowcast_engine::{Block, Checkpoint, Engine, Feed, Source, Stopped};
use rowcast_sql::{Answer, Cell, Error, Reader, Target, Writer};
use rowcast_table::{
    Change, DecodeError, Entry, Layout, Outcome, TableDecoder, TableInfo, TableSchema, TableUpdate,
    Types, Updates,
};
use rowcast_testkit::TestDb;

pub(crate) type RunError = rowcast_engine::Error<Stopped, Error>;
pub(crate) type Decoder = Arc<dyn TableDecoder>;

pub(crate) fn target(db: &TestDb) -> Target {
    Target::parse(&db.address).unwrap()
}

struct Script<'a, F>(&'a str, F);

impl<F: FnMut(Option<&Checkpoint>, &mut Feed) -> Result<(), Stopped> + Send> Source
    for Script<'_, F>
{
    type Error = Stopped;

    fn stream(&self) -> &str {
        self.0
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), Stopped> {
        (self.1)(resume, feed)
    }
}

pub(crate) fn run(
    db: &TestDb,
    stream: &str,
    read: impl FnMut(Option<&Checkpoint>, &mut Feed) -> Result<(), Stopped> + Send,
) -> Result<(), RunError> {
    let mut writer = Writer::open(&target(db)).map_err(RunError::Sink)?;
    Engine::new().run(&mut Script(stream, read), &mut writer).map(drop)
}

/// Loads `entries` of store `s` as a whole state.
pub(crate) fn load(
    db: &TestDb,
    decoder: &Decoder,
    entries: &[(impl AsRef<[u8]> + Sync, impl AsRef<[u8]> + Sync)],
) -> Result<(), RunError> {
    run(db, "test", |_, feed| {
        let mut state = feed.state(decoder, None)?;
        entries.iter().try_for_each(|(key, value)| state.put("s", key.as_ref(), value.as_ref()))?;
        state.finish(Checkpoint::at(1), Vec::new())
    })
}

/// Applies one block of writes to store `s`.
pub(crate) fn write(db: &TestDb, decoder: &Decoder, writes: &[(&str, Option<&str>)]) {
    let fed = run(db, "test", |_, feed| {
        let mut block = Block::new();
        for (key, value) in writes {
            match value {
                Some(value) => block.set("s", key.as_bytes(), value.as_bytes()),
                None => block.delete("s", key.as_bytes()),
            }
        }
        feed.block(decoder, block, Checkpoint::at(1))
    });
    fed.unwrap();
}

pub(crate) fn layout(body: &str) -> Decoder {
    Arc::new(
        Layout::parse("test.toml", &format!("store = 's'\n{body}"))
            .unwrap()
            .decoder(&Types::default(), None)
            .unwrap(),
    )
}

/// A decoder of one table, for which the key `n`, in digits, stands for the nth of some changes.
pub(crate) fn scripted(table: TableInfo, changes: Vec<Change>) -> Decoder {
    struct Scripted(TableSchema, Vec<TableUpdate>);

    impl TableDecoder for Scripted {
        fn schema(&self) -> &TableSchema {
            &self.0
        }

        fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
            out.push(self.1[str::from_utf8(entry.key)?.parse::<usize>().unwrap()].clone());
            Ok(Outcome::Decoded)
        }
    }

    let mut schema = TableSchema::new();
    let table = schema.add(table).unwrap();
    Arc::new(Scripted(
        schema,
        changes.into_iter().map(|change| TableUpdate { table, change }).collect(),
    ))
}

pub(crate) fn numbered(count: usize) -> Vec<(String, String)> {
    (0..count).map(|number| (number.to_string(), String::new())).collect()
}

pub(crate) fn cells(db: &TestDb, sql: &str) -> Result<Vec<Vec<Cell>>, Error> {
    let mut answer = Answer::default();
    Reader::open(&target(db))?.query(sql, &mut answer)?;
    Ok(answer.rows)
}

/// The result with `|` between cells and a space between rows.
pub(crate) fn text(db: &TestDb, sql: &str) -> String {
    let cell = |cell: Cell| match cell {
        Cell::Bool(flag) => flag.to_string(),
        Cell::Integer(number) => number.to_string(),
        Cell::Float(number) => format!("{number:e}"),
        Cell::Number(text) | Cell::Text(text) | Cell::Json(text) => text,
        Cell::Bytes(bytes) => bytes.escape_ascii().to_string(),
        _ => "null".to_owned(),
    };
    let rows = cells(db, sql).unwrap_or_else(|error| panic!("{}: {sql}: {error}", db.address));
    rows.into_iter()
        .map(|row| row.into_iter().map(cell).collect::<Vec<_>>().join("|"))
        .collect::<Vec<_>>()
        .join(" ")
}
