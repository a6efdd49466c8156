//! `rowcast sql`.

use std::io::Write;

use rowcast_cosmos::{CHAIN_STREAM, ChainState};
use rowcast_sql::{Reader, Target};
use rowcast_table::document;

use crate::cli::{RowFormat, SqlFlags};
use crate::config::Config;
use crate::inputs::Input;
use crate::progress;
use crate::render::{Csv, Json, Printer, Table};

pub(crate) fn run(
    flags: SqlFlags,
    config: &Config,
    target: &Target,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let mut query = flags.query;
    if query == "-" {
        query = document::text("the query", &Input::read(None)?.bytes)?;
    }
    let mut printer: Box<dyn Printer> = match flags.format.or(config.format()).unwrap_or_default() {
        RowFormat::Table => Box::new(Table::new(out)),
        RowFormat::Json => Box::new(Json::new(out)),
        RowFormat::Csv => Box::new(Csv::new(out)),
        RowFormat::ExactCsv => Box::new(Csv::exact(out)),
    };
    let mut reader = Reader::open(target)?;
    let chain = reader
        .streams()?
        .remove(CHAIN_STREAM)
        .and_then(|chain| ChainState::from_checkpoint(&chain.checkpoint).ok());
    if let Some(first) = chain
        .and_then(|chain| chain.incomplete_since())
        .filter(|first| flags.at.is_none_or(|height| height >= *first))
    {
        progress::warn(&format!(
            "the chain's tables are incomplete from height {first}, as blocks were passed; see `rowcast status`"
        ));
    }
    match flags.at {
        Some(height) => reader.query_at(&query, height, &mut *printer)?,
        None => reader.query(&query, &mut *printer)?,
    }
    Ok(printer.finish()?)
}
