//! What the page is told of the database. No number goes to it as a JSON number, which it would round.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use rowcast_cosmos::{CHAIN_STREAM, ChainState};
use rowcast_engine::StreamState;
use rowcast_sql::{Cell, Csv, Output, Reader, Recorded, Target};
use rowcast_table::{Retention, TableInfo};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Error;

/// The most that one answer on the page has.
const MAX_ROWS: usize = 2000;
const MAX_BYTES: usize = 16 << 20;
/// A download is built in memory, so that one which fails is not taken for a whole one.
const MAX_CSV_BYTES: usize = 64 << 20;

pub(crate) struct Database {
    pub(crate) target: Target,
    pub(crate) time_limit: Duration,
    pub(crate) explain: fn(Error) -> String,
}

#[derive(Deserialize)]
pub(crate) struct Question {
    sql: String,
    /// A height.
    at: Option<String>,
}

impl Database {
    /// Each question has a connection of its own, so nothing that one does can outlast it.
    fn answer(&self, question: &Question, output: &mut dyn Output) -> Result<(), Error> {
        let mut reader = Reader::open(&self.target)?.time_limit(self.time_limit);
        let Some(at) = &question.at else { return Ok(reader.query(&question.sql, output)?) };
        let height = at.parse().map_err(|_| Error::Height(at.clone()))?;
        Ok(reader.query_at(&question.sql, height, output)?)
    }

    pub(crate) fn rows(&self, question: &Question) -> Result<Vec<u8>, Error> {
        let mut page = Page::default();
        if let Err(error) = self.answer(question, &mut page)
            && !page.is_cut
        {
            return Err(error);
        }
        let page = json!({ "columns": page.columns, "rows": page.rows, "isCut": page.is_cut });
        Ok(page.to_string().into())
    }

    pub(crate) fn csv(&self, question: &Question) -> Result<Vec<u8>, Error> {
        let mut file = Bounded::default();
        let mut csv = Csv::new(&mut file);
        let written = self.answer(question, &mut csv).and_then(|()| Ok(csv.flush()?));
        drop(csv);
        if file.is_full {
            return Err(Error::CsvTooLarge(MAX_CSV_BYTES >> 20));
        }
        written.map(|()| file.bytes)
    }

    pub(crate) fn catalog(&self) -> Result<Vec<u8>, Error> {
        let mut reader = Reader::open(&self.target)?;
        let (streams, history, tables) = (reader.streams()?, reader.history()?, reader.tables()?);
        let heights = streams.iter().map(|(name, it)| (name, it.checkpoint.height.map(text)));
        let tables = tables.iter().map(|table| describe_table(table, history.get(table.name())));
        let catalog = json!({
            "database": self.target.to_string(),
            "isPostgres": self.target.path().is_none(),
            "timeLimit": text(self.time_limit.as_secs()),
            "chain": streams.get(CHAIN_STREAM).map(describe_chain).transpose()?,
            "streams": heights.collect::<BTreeMap<_, _>>(),
            "tables": tables.collect::<Value>(),
            "unread": reader.unread()?,
            "views": reader.views()?.into_keys().collect::<Value>(),
        });
        Ok(catalog.to_string().into())
    }
}

fn text(value: impl ToString) -> String {
    value.to_string()
}

fn describe_chain(stream: &StreamState) -> Result<Value, Error> {
    let chain = ChainState::from_checkpoint(&stream.checkpoint)?;
    let stores = stream.stores.iter().map(|(name, counts)| {
        let [decoded, skipped, raw] = [counts.decoded, counts.skipped, counts.raw].map(text);
        json!({ "name": name, "decoded": decoded, "skipped": skipped, "raw": raw })
    });
    Ok(json!({
        "id": chain.chain_id,
        "source": chain.source,
        "height": text(chain.height),
        "appHash": chain.app_hash.map(text),
        "isVerified": chain.verified,
        "isRehashed": chain.is_rehashed,
        "isExport": chain.is_export(),
        "incompleteSince": chain.incomplete_since().map(text),
        "leftOut": chain.stores_left_out,
        "stores": if chain.is_rehashed || chain.is_export() { stores.collect() } else { Vec::new() },
    }))
}

fn describe_table(table: &TableInfo, history: Option<&Recorded>) -> Value {
    let columns = table.columns().iter().map(|column| {
        let ty = format!("{:?}", column.ty).to_lowercase();
        json!({ "name": column.name, "type": ty })
    });
    json!({
        "name": table.name(),
        "columns": columns.collect::<Value>(),
        "keyLength": table.key_columns().len(),
        "onlyGrows": table.retention() == Retention::Everything,
        "history": history.map(|history| json!({
            "isOfChain": history.stream == CHAIN_STREAM,
            "since": text(history.since),
            "until": text(history.until),
            "holes": history.holes.iter().map(|hole| hole.map(text)).collect::<Vec<_>>(),
        })),
    })
}

#[derive(Default)]
struct Page {
    columns: Vec<String>,
    /// Each cell is null, or its kind and its text.
    rows: Vec<Vec<Value>>,
    bytes: usize,
    is_cut: bool,
}

impl Output for Page {
    fn columns(&mut self, names: Vec<String>) -> io::Result<()> {
        self.columns = names;
        Ok(())
    }

    fn row(&mut self, cells: Vec<Cell>) -> io::Result<()> {
        self.is_cut = self.rows.len() == MAX_ROWS || self.bytes > MAX_BYTES;
        if self.is_cut {
            return Err(io::Error::other("the page is full"));
        }
        let describe = |cell: Cell| {
            let kind = match cell {
                Cell::Null => return Value::Null,
                Cell::Bool(_) => "bool",
                Cell::Integer(_) | Cell::Float(_) | Cell::Number(_) => "number",
                Cell::Bytes(_) => "bytes",
                Cell::Json(_) => "json",
                _ => "text",
            };
            let text = cell.into_text();
            self.bytes += text.len();
            json!({ "kind": kind, "text": text })
        };
        let row = cells.into_iter().map(describe).collect();
        self.rows.push(row);
        Ok(())
    }
}

#[derive(Default)]
struct Bounded {
    bytes: Vec<u8>,
    is_full: bool,
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.is_full |= self.bytes.len() + bytes.len() > MAX_CSV_BYTES;
        if self.is_full { Err(io::ErrorKind::FileTooLarge.into()) } else { self.bytes.write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
