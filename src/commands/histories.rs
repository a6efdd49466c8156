//! `rowcast forget`, and the upkeep of histories that it shares with `redecode`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::bail;
use rowcast_sql::{Reader, Target, Writer};
use rowcast_temporal::Upkeep;

use super::index::Run;
use super::outcome::Outcome;
use super::report::print_json;
use crate::cli::{ForgetFlags, ReportFormat};
use crate::config::Config;

pub(super) fn are_in(reader: &mut Reader) -> anyhow::Result<bool> {
    Ok(reader.tables()?.iter().any(|table| table.name() == "temporal_histories"))
}

/// A reader of a database that has histories.
pub(super) fn open(target: &Target) -> anyhow::Result<Reader> {
    let mut reader = Reader::open(target)?;
    if !are_in(&mut reader)? {
        bail!("{target} holds no Temporal histories; run `rowcast index` on some first");
    }
    Ok(reader)
}

pub(crate) fn forget(
    flags: ForgetFlags,
    config: &Config,
    target: &Target,
    out: &mut dyn Write,
) -> anyhow::Result<ExitCode> {
    open(target)?;
    let (task, mut outcome) = (
        Upkeep::forget(flags.namespace.or(config.namespace.clone()), flags.workflow_ids),
        Outcome::default(),
    );
    keep_up(task, "Deleting", config, &mut Writer::open(target)?, &mut outcome)?;
    match flags.format.or(config.format()).unwrap_or_default() {
        _ if outcome.is_all_problems() => {}
        ReportFormat::Json => {
            let mut report = serde_json::to_value(outcome.report())?;
            report["warnings"] = outcome.summary.warnings.clone().into();
            print_json(&report, out)?
        }
        ReportFormat::Table => outcome.report().print(out)?,
    }
    Ok(outcome.status())
}

pub(super) fn keep_up(
    mut task: Upkeep,
    label: &str,
    config: &Config,
    writer: &mut Writer,
    outcome: &mut Outcome,
) -> anyhow::Result<()> {
    let result = Run::new(config, Some(label.to_owned())).start(&mut task, writer);
    outcome.add(task.take_summary(), writer)?;
    result?;
    outcome.scrub(writer)
}
