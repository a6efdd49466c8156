//! `rowcast redecode`, for whatever the database holds.

use std::io::Write;
use std::process::ExitCode;

use indicatif::HumanCount;
use rowcast_cosmos::{CHAIN_STREAM, Redecode};
use rowcast_engine::{ChangeLogError, Checkpoint, Feed, LogCursor, LogDecoding, Redecoded, Source};
use rowcast_sql::{Reader, Target};
use rowcast_temporal::Upkeep;
use serde::Serialize;

use super::histories;
use super::index::{Run, chain_options, log_decoding};
use super::outcome::{HistoryReport, Outcome};
use super::report::print_json;
use crate::cli::{RedecodeFlags, ReportFormat};
use crate::config::Config;
use crate::decoding::{Decoding, open_writer};
use crate::inputs;

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    chain: Option<Entries>,
    #[serde(flatten)]
    histories: Option<HistoryReport<'a>>,
    warnings: &'a [String],
}

#[derive(Default, Serialize)]
struct Entries {
    moved: u64,
    raw: u64,
    completed: u64,
    contract_entries: u64,
}

impl Entries {
    fn add(&mut self, done: Redecoded) {
        (self.moved, self.raw, self.completed) =
            (self.moved + done.moved, self.raw + done.raw, self.completed + done.completed);
    }
}

/// A change log's tables, as a source.
struct LogTables<'a> {
    stream: &'a str,
    decoding: LogDecoding,
    done: Redecoded,
}

impl Source for LogTables<'_> {
    type Error = ChangeLogError;

    fn stream(&self) -> &str {
        self.stream
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), ChangeLogError> {
        if let Some(checkpoint) = resume
            && let Some(cursor) = LogCursor::from_checkpoint(self.stream, checkpoint)?
        {
            self.done = cursor.redecode(checkpoint.height, &self.decoding, feed)?;
        }
        Ok(())
    }
}

pub(crate) fn run(
    flags: &RedecodeFlags,
    config: &Config,
    target: &Target,
    out: &mut dyn Write,
) -> anyhow::Result<ExitCode> {
    let decoding = Decoding::load(&flags.decoding, &flags.proto.proto, config)?;
    let mut options = chain_options(&flags.layouts, config, &decoding)?;
    let streams = Reader::open(target)?.streams()?;
    let mut logs = Vec::new();
    for (name, stream) in &streams {
        logs.extend(
            LogCursor::from_checkpoint(name, &stream.checkpoint)?.map(|cursor| (name, cursor)),
        );
    }
    let has_stores = streams.contains_key(CHAIN_STREAM) || !logs.is_empty();
    if let Some(store) = streams.keys().find(|name| name.starts_with("orm-")) {
        let advice = format!(
            "`{store}` is a table store, which `rowcast index` decodes again when it is given --keyring"
        );
        if streams.keys().all(|name| name.starts_with("orm-")) {
            anyhow::bail!(advice);
        }
        crate::progress::warn(&advice);
    }
    let has_histories = match has_stores {
        true => histories::are_in(&mut Reader::open(target)?)?,
        false => histories::open(target).map(|_| true)?,
    };
    let sql = config
        .after_schema_change
        .as_ref()
        .map(|file| inputs::read_text(&config.path(file)))
        .transpose()?;
    let (mut writer, mut outcome, mut entries) = (
        open_writer(target, decoding.decrypts())?.after_schema_change(sql),
        Outcome::default(),
        Entries::default(),
    );
    decoding.note_unused_keys();
    let is_strict = options.strict;
    let run =
        |what: &str| Run { is_strict, ..Run::new(config, Some(format!("Decoding {what} again"))) };

    for (stream, cursor) in logs {
        // A log that has the database to itself may have layouts for stores that it has yet to write.
        let (own, others) = std::mem::take(&mut options.layouts)
            .into_iter()
            .partition(|layout| streams.len() == 1 || cursor.has_store(layout.store()));
        options.layouts = own;
        let mut source =
            LogTables { stream, decoding: log_decoding(&options)?, done: Redecoded::default() };
        outcome.warn_of_failures(&run(stream).start(&mut source, &mut writer)?);
        entries.add(source.done);
        options.layouts = others;
    }
    if streams.contains_key(CHAIN_STREAM) {
        let mut source = Redecode::new(options);
        let result = run("the chain").start(&mut source, &mut writer);
        let done = source.into_report();
        done.warnings.into_iter().for_each(|warning| outcome.warn(warning));
        outcome.warn_of_failures(&result?);
        entries.add(done.entries);
        entries.contract_entries = done.contract_entries;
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
        chain: has_stores.then_some(entries),
        histories: has_histories.then(|| outcome.report()),
        warnings: &outcome.summary.warnings,
    };
    match flags.format.or(config.format()).unwrap_or_default() {
        _ if !has_stores && outcome.is_all_problems() => {}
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
