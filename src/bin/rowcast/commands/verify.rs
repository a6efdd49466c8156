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
use super::reconciliation::LedgerReport;
use super::report::{print_json, wants_json};
use crate::progress;

#[derive(Serialize)]
struct Report<'a> {
    height: u64,
    app_hash: Option<String>,
    /// `None` if the database has no state.
    equal: Option<bool>,
    tables: BTreeMap<&'a str, Counts>,
    /// `a` is the database, and `b` the source.
    examples: Vec<Changed>,
    ledger: Option<LedgerReport>,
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
    let (mut tables, mut examples) = (BTreeMap::new(), Vec::new());
    for comparison in &found.tables {
        let Comparison { ref table, rows, missing, different, extra, .. } = *comparison;
        tables.insert(table.name(), Counts { rows, missing, different, extra });
        examples.extend(comparison.examples.iter().map(|rows| Changed::new(table, rows)));
    }
    let app_hash = found.app_hash.map(|hash| hash.to_string());
    let equal = app_hash.is_some().then_some(examples.is_empty());
    let ledger = found.ledger.map(LedgerReport::new);
    let report = Report { height: found.height, app_hash, equal, tables, examples, ledger };
    if wants_json(settings) {
        print_json(&report, out)?;
    } else {
        print(&report, out)?;
    }
    out.flush()?;

    if equal == Some(false) {
        tracing::error!(
            "the tables differ from the source; `rowcast index --resync` reconciles them with it"
        );
    }
    if let Some(ledger) = &report.ledger {
        ledger.advise(equal.is_none());
    }
    // A run in which nothing could be checked is no success.
    let verdicts = [equal, report.ledger.and_then(|ledger| ledger.adds_up)];
    Ok(exit_status(verdicts.contains(&Some(true)) && !verdicts.contains(&Some(false))))
}

fn print(report: &Report<'_>, out: &mut dyn Write) -> Result<(), Error> {
    if let Some(ledger) = &report.ledger {
        ledger.print_mismatches(out)?;
    }
    if let Some(equal) = report.equal {
        print_tables(report, equal, out)?;
    }
    if let Some(ledger) = &report.ledger {
        ledger.print(out)?;
    }
    Ok(())
}

fn print_tables(report: &Report<'_>, equal: bool, out: &mut dyn Write) -> std::io::Result<()> {
    if !equal {
        writeln!(
            out,
            "The first rows that only the database has (-), that it lacks (+), and that differ (~, database -> source):\n"
        )?;
        report.examples.iter().try_for_each(|changed| changed.print(out))?;
        writeln!(out)?;
    }
    for (table, &Counts { missing, different, extra, .. }) in &report.tables {
        if missing + different + extra > 0 {
            let [missing, different, extra] = [missing, different, extra].map(HumanCount);
            writeln!(
                out,
                "Table     {table}: {missing} missing, {different} different, {extra} extra"
            )?;
        }
    }
    writeln!(out, "Height    {}", report.height)?;
    writeln!(out, "App hash  {}", report.app_hash.as_deref().unwrap_or_default())?;
    let rows = HumanCount(report.tables.values().map(|counts| counts.rows).sum());
    let verdict = if equal { "all equal" } else { "NOT equal" };
    writeln!(out, "Compared  {rows} rows of {} tables of the state: {verdict}", report.tables.len())
}
