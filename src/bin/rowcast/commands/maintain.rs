//! `rowcast redecode`, `forget` and `prune`.

use std::io::Write;
use std::process::ExitCode;

use indicatif::HumanCount;
use rowcast::{Cutoff, Error, RedecodedEntries, Report, Settings};
use serde::Serialize;

use super::exit_status;
use super::histories::HistoryReport;
use super::report::{Coverage, print_json, wants_json};
use crate::advice;
use crate::cli::PruneFlags;

#[derive(Serialize)]
struct Summary {
    #[serde(flatten)]
    entries: Option<RedecodedEntries>,
    #[serde(flatten)]
    histories: Option<HistoryReport>,
    warnings: Vec<String>,
}

/// What `redecode` or `forget` did.
pub(super) fn print(
    entries: Option<RedecodedEntries>,
    report: &Report,
    settings: &Settings,
    out: &mut dyn Write,
) -> Result<ExitCode, Error> {
    let status = exit_status(report.is_complete());
    let (histories, warnings) = (HistoryReport::new(report), advice::explain_all(&report.warnings));
    if report.is_all_problems() {
        return Ok(status);
    } else if wants_json(settings) {
        print_json(&Summary { entries, histories, warnings }, out)?;
        return Ok(status);
    }
    if let Some(RedecodedEntries { moved, guessed, raw, completed, contract_entries, .. }) = entries
    {
        writeln!(out, "Entries   {} decoded, {} still raw", HumanCount(moved), HumanCount(raw))?;
        if guessed > 0 {
            writeln!(
                out,
                "Guessed   {} of the decoded, which stay in raw_entries too",
                HumanCount(guessed)
            )?;
        }
        if completed > 0 {
            writeln!(out, "Rows      {} completed", HumanCount(completed))?;
        }
        if contract_entries > 0 {
            writeln!(out, "Contracts {} entries decoded again", HumanCount(contract_entries))?;
        }
    }
    if let Some(histories) = histories {
        histories.print(out)?;
    }
    Ok(status)
}

pub(super) fn prune(
    flags: &PruneFlags,
    settings: &Settings,
    out: &mut dyn Write,
) -> Result<(), Error> {
    // The parser requires one of the two.
    let cutoff = flags.keep.map_or(Cutoff::From(flags.before.unwrap_or_default()), Cutoff::Last);
    let pruned = rowcast::prune(settings, &flags.tables, cutoff)?;
    let (before, deleted, history) = (pruned.before, pruned.deleted, Coverage::new(pruned.history));
    if wants_json(settings) {
        let report =
            serde_json::json!({ "before": before, "deleted": deleted, "history": history });
        return Ok(print_json(&report, out)?);
    }
    let rows = HumanCount(deleted.values().sum());
    writeln!(out, "Deleted   {rows} rows that only heights before {before} needed")?;
    Ok(history.print(out)?)
}
