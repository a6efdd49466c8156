//! `rowcast status`.

use std::collections::BTreeMap;
use std::io::Write;

use rowcast_cosmos::{CHAIN_STREAM, ChainState};
use rowcast_engine::{Gap, LogCursor};
use rowcast_sql::{Reader, Target};
use rowcast_temporal::Cursor;
use serde::Serialize;

use super::report::{ChainReport, Coverage, print_gaps, print_json, print_unread};
use crate::cli::{ReportFormat, StatusFlags};
use crate::config::Config;
use crate::render::printable;

#[derive(Serialize)]
struct Status<'a> {
    database: String,
    #[serde(flatten)]
    chain: Option<ChainReport<'a>>,
    streams: BTreeMap<&'a str, Stream>,
    history: Coverage,
    tables: Vec<&'a str>,
    unread_tables: BTreeMap<String, String>,
    views: Vec<String>,
}

#[derive(Serialize)]
struct Stream {
    height: Option<u64>,
    /// For a Temporal server, when its last whole pass began.
    passed_at: Option<String>,
    /// For a change log, the blocks that it was allowed to pass.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gaps: Vec<Gap>,
}

pub(crate) fn run(
    flags: &StatusFlags,
    config: &Config,
    target: &Target,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let mut reader = Reader::open(target)?;
    let (streams, tables) = (reader.streams()?, reader.tables()?);
    let chain_stream = streams.get(CHAIN_STREAM);
    let chain =
        chain_stream.map(|stream| ChainState::from_checkpoint(&stream.checkpoint)).transpose()?;
    let status = Status {
        database: target.to_string(),
        chain: chain.as_ref().zip(chain_stream).map(|(chain, stream)| {
            ChainReport::new(chain, chain.is_rehashed.then_some(&stream.stores))
        }),
        streams: streams
            .iter()
            .map(|(name, stream)| {
                let cursor = Cursor::from_checkpoint(&stream.checkpoint).ok();
                let passed_at =
                    cursor.and_then(|cursor| jiff::Timestamp::from_second(cursor.passed_at?).ok());
                (
                    name.as_str(),
                    Stream {
                        height: stream.checkpoint.height,
                        passed_at: passed_at.map(|time| time.to_string()),
                        gaps: LogCursor::from_checkpoint(name, &stream.checkpoint)
                            .ok()
                            .flatten()
                            .unwrap_or_default()
                            .gaps,
                    },
                )
            })
            .collect(),
        history: Coverage::new(reader.history()?),
        tables: tables.iter().map(|table| table.name()).collect(),
        unread_tables: reader.unread()?,
        views: reader.views()?.into_keys().collect(),
    };

    if let ReportFormat::Json = flags.format.or(config.format()).unwrap_or_default() {
        return Ok(print_json(&status, out)?);
    }
    if let Some(chain) = &status.chain {
        chain.print(out)?;
    }
    for (name, stream) in
        status.streams.iter().filter(|(name, _)| ![CHAIN_STREAM, "temporal/upkeep"].contains(name))
    {
        let height = stream.height.map_or(String::new(), |height| format!(", at height {height}"));
        let time =
            stream.passed_at.as_ref().map_or(String::new(), |time| format!(", as of {time}"));
        writeln!(out, "Stream    {}{height}{time}", printable(name))?;
        print_gaps(&stream.gaps, out)?;
    }
    status.history.print(out)?;
    print_unread(&status.unread_tables, out)?;
    writeln!(out, "Database  {}", status.database)?;
    if !status.views.is_empty() {
        writeln!(out, "Views     {}", status.views.join(", "))?;
    }
    Ok(writeln!(out, "Tables    {}; `rowcast schema` shows them", status.tables.len())?)
}
