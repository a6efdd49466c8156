//! `rowcast sql`.

use std::io::{self, Read, Write};

use anyhow::Context;
use rowcast_sql::{Reader, Target};
use rowcast_table::document;

use crate::cli::{RowFormat, SqlFlags};
use crate::config::Config;
use crate::render::{Csv, Json, Printer, Table};

pub(crate) fn run(
    flags: SqlFlags,
    config: &Config,
    target: &Target,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let mut query = flags.query;
    if query == "-" {
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes).context("cannot read the query")?;
        query = document::text("the query", &bytes)?;
    }
    let mut printer: Box<dyn Printer> = match flags.format.or(config.format()).unwrap_or_default() {
        RowFormat::Table => Box::new(Table::new(out)),
        RowFormat::Json => Box::new(Json::new(out)),
        RowFormat::Csv => Box::new(Csv::new(out)),
    };
    Reader::open(target)?.query(&query, &mut *printer)?;
    Ok(printer.finish()?)
}
