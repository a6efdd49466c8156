//! `rowcast redecode`, for whatever the database holds.

use std::io::Write;
use std::process::ExitCode;

use indicatif::HumanCount;
use rowcast_cosmos::{CHAIN_STREAM, Redecode};
use rowcast_sql::{Reader, Target, Writer};
use rowcast_temporal::Upkeep;
use serde::Serialize;

use super::histories::{self, HistoryReport, Outcome};
use super::index::{Run, chain_options};
use super::report::print_json;
use crate::cli::{RedecodeFlags, ReportFormat};
use crate::config::Config;
use crate::decoding::Decoding;

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    chain: Option<Entries>,
    #[serde(flatten)]
    histories: Option<HistoryReport<'a>>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct Entries {
    moved: u64,
    raw: u64,
    completed: u64,
    contract_entries: u64,
}

pub(crate) fn run(
    flags: &RedecodeFlags,
    config: &Config,
    target: &Target,
    out: &mut dyn Write,
) -> anyhow::Result<ExitCode> {
    let decoding = Decoding::load(&flags.decoding, &flags.proto.proto, config)?;
    let has_chain = Reader::open(target)?.streams()?.contains_key(CHAIN_STREAM);
    let has_histories = histories::open(target)
        .map(|_| true)
        .or_else(|error| if has_chain { Ok(false) } else { Err(error) })?;
    let (mut writer, mut outcome, mut chain) = (Writer::open(target)?, Outcome::default(), None);
    if has_chain {
        let options = chain_options(&flags.layouts, config, &decoding)?;
        let run = Run {
            is_strict: options.strict,
            ..Run::new(config, Some("Decoding the chain again".into()))
        };
        let mut source = Redecode::new(options);
        let result = run.start(&mut source, &mut writer);
        let done = source.into_report();
        done.warnings.into_iter().for_each(|warning| outcome.warn(warning));
        outcome.warn_of_failures(&result?);
        chain = Some(Entries {
            moved: done.moved,
            raw: done.raw,
            completed: done.completed,
            contract_entries: done.contract_entries,
        });
    }
    if has_histories {
        histories::keep_up(
            Upkeep::redecode(decoding.options),
            "Decoding histories again",
            config,
            &mut writer,
            &mut outcome,
        )?;
    }

    let report = Report {
        chain,
        histories: has_histories.then(|| outcome.report()),
        warnings: &outcome.summary.warnings,
    };
    match flags.format.or(config.format()).unwrap_or_default() {
        _ if !has_chain && outcome.is_all_problems() => {}
        ReportFormat::Json => print_json(&report, out)?,
        ReportFormat::Table => {
            if let Some(Entries { moved, raw, completed, contract_entries }) = report.chain {
                writeln!(
                    out,
                    "Entries   {} decoded, {} still raw",
                    HumanCount(moved),
                    HumanCount(raw)
                )?;
                for (label, count, what) in [
                    ("Rows", completed, "completed"),
                    ("Contracts", contract_entries, "entries decoded again"),
                ] {
                    if count > 0 {
                        writeln!(out, "{label:9} {} {what}", HumanCount(count))?;
                    }
                }
            }
            report.histories.iter().try_for_each(|histories| histories.print(out))?;
        }
    }
    Ok(outcome.status())
}
