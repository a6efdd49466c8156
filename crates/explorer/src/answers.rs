//! What the page is told of the database. No number goes to it as a JSON number, which it would round.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, bail};
use rowcast_cosmos::{CHAIN_STREAM, ChainState};
use rowcast_sql::{Cell, Csv, Output, Reader, Target};
use rowcast_table::{Keeps, TableInfo};
use serde::Deserialize;
use serde_json::{Value, json};

/// Of one answer on the page.
const MAX_ROWS: usize = 2000;
const MAX_BYTES: usize = 16 << 20;
/// A download is held in memory, so that one which fails is not taken for a whole one.
const MAX_CSV_BYTES: usize = 64 << 20;

pub struct Database {
    pub target: Target,
    pub time_limit: Duration,
}

#[derive(Deserialize)]
pub struct Question {
    sql: String,
    /// A height.
    at: Option<String>,
}

impl Database {
    /// Each question has a connection of its own, so nothing that one does can outlast it.
    fn answer(&self, question: &Question, output: &mut dyn Output) -> anyhow::Result<()> {
        let mut reader = Reader::open(&self.target)?.time_limit(self.time_limit);
        Ok(match &question.at {
            Some(at) => reader.query_at(
                &question.sql,
                at.parse().ok().with_context(|| format!("`{at}` is not a height"))?,
                output,
            ),
            None => reader.query(&question.sql, output),
        }?)
    }

    pub fn rows(&self, question: &Question) -> anyhow::Result<Vec<u8>> {
        let mut page = Page::default();
        match self.answer(question, &mut page) {
            Err(error) if !page.is_cut => Err(error),
            _ => Ok(serde_json::to_vec(
                &json!({ "columns": page.columns, "rows": page.rows, "isCut": page.is_cut }),
            )?),
        }
    }

    pub fn csv(&self, question: &Question) -> anyhow::Result<Vec<u8>> {
        let mut file = Bounded::default();
        let mut csv = Csv::new(&mut file);
        let written = self.answer(question, &mut csv).and_then(|()| Ok(csv.flush()?));
        drop(csv);
        if file.is_full {
            bail!(
                "the file would be larger than {} MiB; use `rowcast sql --format csv`",
                MAX_CSV_BYTES >> 20
            );
        }
        written.map(|()| file.bytes)
    }

    pub fn catalog(&self) -> anyhow::Result<Vec<u8>> {
        let mut reader = Reader::open(&self.target)?;
        let (streams, history) = (reader.streams()?, reader.history()?);
        let chain =
            streams.get(CHAIN_STREAM).map(|stream| ChainState::from_checkpoint(&stream.checkpoint));
        let chain = chain.transpose()?.zip(streams.get(CHAIN_STREAM)).map(|(chain, stream)| {
            let stores =
                stream.stores.iter().filter(|_| chain.is_rehashed).map(|(name, counts)| {
                    let [decoded, skipped, raw] =
                        [counts.decoded, counts.skipped, counts.raw].map(|count| count.to_string());
                    json!({ "name": name, "decoded": decoded, "skipped": skipped, "raw": raw })
                });
            json!({
                "id": chain.chain_id,
                "source": chain.source,
                "height": chain.height.to_string(),
                "appHash": chain.app_hash.map(|hash| hash.to_string()),
                "isVerified": chain.verified,
                "isRehashed": chain.is_rehashed,
                "incompleteSince": chain.incomplete_since().map(|height| height.to_string()),
                "leftOut": chain.stores_left_out,
                "stores": stores.collect::<Vec<_>>(),
            })
        });
        let heights = streams.iter().map(|(name, stream)| {
            (name, stream.checkpoint.height.map(|height| height.to_string()))
        });
        let describe = |table: &TableInfo| {
            let columns = table.columns().iter().map(|column| json!({ "name": column.name, "type": format!("{:?}", column.ty).to_lowercase() }));
            json!({
                "name": table.name(),
                "columns": columns.collect::<Vec<_>>(),
                "keyLength": table.key_columns().len(),
                "onlyGrows": table.keeps() == Keeps::Everything,
                "history": history.get(table.name()).map(|it| json!({
                    "isOfChain": it.stream == CHAIN_STREAM,
                    "since": it.since.to_string(),
                    "until": it.until.to_string(),
                    "holes": it.holes.iter().map(|hole| hole.map(|height| height.to_string())).collect::<Vec<_>>(),
                })),
            })
        };
        Ok(serde_json::to_vec(&json!({
            "database": self.target.to_string(),
            "isPostgres": self.target.path().is_none(),
            "timeLimit": self.time_limit.as_secs().to_string(),
            "chain": chain,
            "streams": heights.collect::<BTreeMap<_, _>>(),
            "tables": reader.tables()?.iter().map(describe).collect::<Vec<_>>(),
            "unread": reader.unread()?,
            "views": reader.views()?.into_keys().collect::<Vec<_>>(),
        }))?)
    }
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
        let mut describe = |cell: Cell| {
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
        let row = cells.into_iter().map(&mut describe).collect();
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
