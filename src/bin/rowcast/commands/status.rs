//! `rowcast status`.

use std::collections::BTreeMap;
use std::io::Write;

use rowcast::{Error, Settings};
use rowcast_change_log::LogCursor;
use rowcast_cosmos::{BACKFILL_STREAM, BLOCKS_STREAM, CHAIN_STREAM};
use rowcast_engine::{Checkpoint, Gap};
use rowcast_sql::Reader;
use rowcast_temporal::Cursor;
use serde::Serialize;

use super::blocks::BlockReport;
use super::report::{
    ChainReport, Coverage, Newer, print_gaps, print_json, print_unread, wants_json,
};
use crate::render::printable;

#[derive(Serialize)]
struct Status<'a> {
    database: String,
    #[serde(flatten)]
    chain: Option<ChainReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    blocks: Option<BlockReport>,
    streams: BTreeMap<&'a str, Stream>,
    history: Coverage,
    tables: Vec<&'a str>,
    unread_tables: BTreeMap<String, String>,
    #[serde(flatten)]
    newer: Newer,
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

impl Stream {
    fn new(name: &str, checkpoint: &Checkpoint) -> Stream {
        let passed_at = Cursor::from_checkpoint(checkpoint).ok().and_then(|it| it.passed_at);
        let passed_at = passed_at.and_then(|second| jiff::Timestamp::from_second(second).ok());
        let log = LogCursor::from_checkpoint(name, checkpoint).ok().flatten();
        let (height, gaps) = (checkpoint.height, log.unwrap_or_default().gaps);
        Stream { height, passed_at: passed_at.map(|time| time.to_string()), gaps }
    }
}

pub(super) fn run(settings: &Settings, out: &mut dyn Write) -> Result<(), Error> {
    let target = settings.target()?;
    let mut reader = Reader::open(&target)?;
    let (streams, tables) = (reader.streams()?, reader.tables()?);
    let status = Status {
        database: target.to_string(),
        chain: streams.get(CHAIN_STREAM).map(|it| ChainReport::new(it, None)).transpose()?,
        blocks: rowcast::stored_blocks(&mut reader)?.map(BlockReport::new),
        streams: streams
            .iter()
            .map(|(name, it)| (&**name, Stream::new(name, &it.checkpoint)))
            .collect(),
        history: Coverage::new(reader.history()?),
        tables: tables.iter().map(|table| table.name()).collect(),
        unread_tables: reader.unread()?,
        newer: reader.newer_modules()?.into(),
        views: reader.views()?.into_keys().collect(),
    };

    if wants_json(settings) {
        return Ok(print_json(&status, out)?);
    }
    if let Some(chain) = &status.chain {
        chain.print(out)?;
    }
    status.blocks.iter().try_for_each(|blocks| blocks.print(status.chain.as_ref(), out))?;
    let unlisted = [CHAIN_STREAM, BLOCKS_STREAM, BACKFILL_STREAM, "temporal/upkeep"];
    for (name, stream) in status.streams.iter().filter(|(name, _)| !unlisted.contains(name)) {
        let height = stream.height.map_or(String::new(), |height| format!(", at height {height}"));
        let time =
            stream.passed_at.as_ref().map_or(String::new(), |time| format!(", as of {time}"));
        writeln!(out, "Stream    {}{height}{time}", printable(name))?;
        print_gaps(&stream.gaps, out)?;
    }
    status.history.print(out)?;
    print_unread(&status.unread_tables, out)?;
    status.newer.print(out)?;
    writeln!(out, "Database  {}", status.database)?;
    if !status.views.is_empty() {
        writeln!(out, "Views     {}", status.views.join(", "))?;
    }
    Ok(writeln!(out, "Tables    {}; `rowcast schema` shows them", status.tables.len())?)
}
