//! `rowcast verify`.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;

use indicatif::HumanCount;
use rowcast::{Error, Settings};
use rowcast_sql::Comparison;
use serde::Serialize;

use super::changed::Changed;
use super::exit_status;
use super::report::{print_json, wants_json};
use crate::progress;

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

pub(super) fn run(settings: &Settings, out: &mut dyn Write) -> Result<ExitCode, Error> {
    let found = rowcast::verify(settings, progress::show())?;
    let comparisons = &found.tables;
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
        height: found.height,
        app_hash: found.app_hash.map(|hash| hash.to_string()),
        equal: comparisons.iter().all(|found| found.examples.is_empty()),
        tables: comparisons.iter().map(|found| (found.table.name(), counts(found))).collect(),
        examples: examples.collect(),
    };
    if wants_json(settings) {
        print_json(&report, out)?;
    } else {
        print(&report, out)?;
    }
    if !report.equal {
        tracing::error!(
            "the tables differ from the source; `rowcast index --resync` reconciles them with it"
        );
    }
    Ok(exit_status(report.equal))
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
