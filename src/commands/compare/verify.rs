use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, bail};
use indicatif::HumanCount;
use rowcast_cosmos::{CHAIN_STREAM, ChainState, NodeSource, Options};
use rowcast_engine::Engine;
use rowcast_sql::{Comparison, Target, Verifier};
use serde::Serialize;

use super::Changed;
use crate::cli::{ReportFormat, VerifyFlags};
use crate::commands::index::{given_sources, reading_options};
use crate::commands::report::print_json;
use crate::config::Config;
use crate::progress::{self, Progress};
use crate::render::printable;

#[derive(Serialize)]
struct Report<'a> {
    height: u64,
    app_hash: Option<String>,
    equal: bool,
    tables: BTreeMap<&'a str, Counts>,
    /// `a` is the database, and `b` the source.
    examples: Vec<Changed>,
}

#[derive(Serialize)]
struct Counts {
    rows: u64,
    missing: u64,
    different: u64,
    extra: u64,
}

pub(crate) fn run(
    flags: &VerifyFlags,
    config: &Config,
    target: &Target,
    out: &mut dyn Write,
) -> anyhow::Result<ExitCode> {
    let mut options = reading_options(&flags.reading, config)?;
    let path = given_sources(flags.source.as_slice(), config)
        .into_iter()
        .next()
        .context("give a node's home, or a snapshot")?;
    if NodeSource::is_stream(&path, &Options::default()) {
        bail!(
            "{} is a stream, which cannot be rehashed; give a node's home or a snapshot",
            path.display()
        );
    }
    let mut verifier = Verifier::open(target)?;
    let held = verifier.stream(CHAIN_STREAM).with_context(|| format!("{target} holds no chain"))?;
    let held = ChainState::from_checkpoint(&held.checkpoint)?;
    held.narrow(&mut options);
    options.app_hash = flags.app_hash;
    options.memory_stores =
        if flags.memory_store.is_empty() { &config.memory_store } else { &flags.memory_store }
            .clone();

    let mut source = NodeSource::open(&path, options)?;
    let mut progress = Progress::start(format!(
        "Reading {} at height {}",
        printable(&source.path().display().to_string()),
        held.height
    ));
    let read =
        Engine::new().watch(move |event| progress.show(event)).run(&mut source, &mut verifier);
    source.take_warnings().iter().for_each(|warning| progress::warn(warning));
    let found = ChainState::from_checkpoint(&read?.checkpoint.unwrap_or_default())?;
    held.check_against(&found)?;

    let comparisons = verifier.finish()?;
    let counts = |&Comparison { rows, missing, different, extra, .. }: &Comparison| Counts {
        rows,
        missing,
        different,
        extra,
    };
    let examples = comparisons
        .iter()
        .flat_map(|found| found.examples.iter().map(|rows| Changed::new(&found.table, rows)));
    let report = Report {
        height: held.height,
        app_hash: found.app_hash.map(|hash| hash.to_string()),
        equal: comparisons.iter().all(|found| found.examples.is_empty()),
        tables: comparisons.iter().map(|found| (found.table.name(), counts(found))).collect(),
        examples: examples.collect(),
    };
    match flags.reading.format.or(config.format()).unwrap_or_default() {
        ReportFormat::Json => print_json(&report, out)?,
        ReportFormat::Table => print(&report, out)?,
    }
    if !report.equal {
        progress::error(
            "the tables differ from the source; `rowcast index --resync` reconciles them with it",
        );
    }
    Ok(if report.equal { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print(report: &Report<'_>, out: &mut dyn Write) -> std::io::Result<()> {
    if !report.equal {
        writeln!(
            out,
            "The first rows that only the database has (-), that it lacks (+), and that differ (~, database -> source):\n"
        )?;
        report.examples.iter().try_for_each(|changed| changed.print(out))?;
        writeln!(out)?;
    }
    for (table, Counts { missing, different, extra, .. }) in &report.tables {
        if missing + different + extra > 0 {
            writeln!(
                out,
                "Table     {table}: {} missing, {} different, {} extra",
                HumanCount(*missing),
                HumanCount(*different),
                HumanCount(*extra)
            )?;
        }
    }
    let rows = HumanCount(report.tables.values().map(|counts| counts.rows).sum());
    writeln!(
        out,
        "Height    {}\nApp hash  {}",
        report.height,
        report.app_hash.as_deref().unwrap_or_default()
    )?;
    writeln!(
        out,
        "Compared  {rows} rows of {} tables: {}",
        report.tables.len(),
        if report.equal { "all equal" } else { "NOT equal" }
    )
}
