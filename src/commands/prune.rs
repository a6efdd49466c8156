//! `rowcast prune`.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Context;
use indicatif::HumanCount;
use rowcast_cosmos::CHAIN_STREAM;
use rowcast_sql::{Reader, Target, Writer};
use serde::Serialize;

use super::report::{Coverage, print_json};
use crate::cli::{PruneFlags, ReportFormat};
use crate::config::Config;

#[derive(Serialize)]
struct Report {
    before: u64,
    deleted: BTreeMap<String, u64>,
    history: Coverage,
}

pub(crate) fn run(
    flags: &PruneFlags,
    config: &Config,
    target: &Target,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let mut reader = Reader::open(target)?;
    let recorded = reader.history()?;
    // Each stream has heights of its own. Tables without a history, such as `blocks`, are the chain's.
    let named = flags.tables.iter().find_map(|table| recorded.get(&table.to_lowercase()));
    let of_chain = reader.streams()?.get(CHAIN_STREAM).and_then(|chain| chain.checkpoint.height);
    let latest =
        named.map(|it| it.until).or(of_chain).or(recorded.values().next().map(|it| it.until));
    let by_count = || Some((latest? + 1).saturating_sub(flags.keep?));
    let before = flags.before.or_else(by_count).context("the database keeps no history")?;
    let report = Report {
        before,
        deleted: Writer::open(target)?.prune(before, &flags.tables)?,
        history: Coverage::new(reader.history()?),
    };
    if let ReportFormat::Json = flags.format.or(config.format()).unwrap_or_default() {
        return Ok(print_json(&report, out)?);
    }
    writeln!(
        out,
        "Deleted   {} rows that only heights before {before} needed",
        HumanCount(report.deleted.values().sum())
    )?;
    Ok(report.history.print(out)?)
}
