//! What `index`, `redecode` and `forget` did to histories, and their warnings.

use std::collections::HashSet;
use std::io::{self, Write};
use std::process::ExitCode;

use indicatif::HumanCount;
use rowcast_sql::Writer;
use rowcast_temporal::Summary;
use serde::Serialize;

use crate::progress;

/// Each problem and warning is printed once, as it comes.
#[derive(Default)]
pub(super) struct Outcome {
    pub(super) summary: Summary,
    /// A follower asks a codec server again, so what that once failed on does not fail the command.
    pub(super) follows: bool,
    said: HashSet<String>,
}

#[derive(Serialize)]
pub(super) struct HistoryReport<'a> {
    runs: Runs,
    events: u64,
    schedules: u64,
    unreadable_payloads: u64,
    errors: &'a [String],
    #[serde(skip)]
    has_codec_failed: bool,
}

#[derive(Serialize)]
struct Runs {
    added: u64,
    updated: u64,
    unchanged: u64,
    left_out: u64,
    deleted: u64,
}

impl Outcome {
    pub(super) fn add(&mut self, mut more: Summary, writer: &mut Writer) -> anyhow::Result<()> {
        if more.deleted > 0 {
            self.scrub(writer)?;
        }
        more.warnings.drain(..).for_each(|warning| self.warn(warning));
        more.problems.retain(|problem| self.said.insert(problem.clone()));
        more.problems.iter().for_each(|problem| progress::error(problem));
        self.summary.add(more);
        Ok(())
    }

    pub(super) fn scrub(&mut self, writer: &mut Writer) -> anyhow::Result<()> {
        if !writer.scrub()? {
            self.warn(
                "a reader keeps what was deleted in the database's -wal file for now".to_owned(),
            );
        }
        Ok(())
    }

    pub(super) fn warn(&mut self, warning: String) {
        if self.said.insert(warning.clone()) {
            progress::warn(&warning);
            self.summary.warnings.push(warning);
        }
    }

    pub(super) fn warn_of_failures(&mut self, report: &rowcast_engine::Report) {
        for (store, failure) in &report.failures {
            self.warn(format!(
                "store `{store}` has entries that did not decode, and so are in raw_entries and not in their table. There are {}; the first: {}",
                HumanCount(failure.count),
                failure.first_reason
            ));
        }
    }

    pub(super) fn is_all_problems(&self) -> bool {
        let Summary { added, updated, unchanged, left_out, deleted, schedules, problems, .. } =
            &self.summary;
        !problems.is_empty() && added + updated + unchanged + left_out + deleted + schedules == 0
    }

    pub(super) fn status(&self) -> ExitCode {
        let is_decoded = self.follows || self.summary.codec_failures == 0;
        if is_decoded && self.summary.problems.is_empty() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        }
    }

    pub(super) fn report(&self) -> HistoryReport<'_> {
        let Summary {
            added,
            updated,
            unchanged,
            left_out,
            deleted,
            events,
            schedules,
            unreadable_payloads,
            ..
        } = self.summary;
        let runs = Runs { added, updated, unchanged, left_out, deleted };
        HistoryReport {
            runs,
            events,
            schedules,
            unreadable_payloads,
            errors: &self.summary.problems,
            has_codec_failed: self.summary.codec_failures > 0,
        }
    }
}

impl HistoryReport<'_> {
    pub(super) fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        let Runs { added, updated, unchanged, left_out, deleted } = self.runs;
        let counts = [
            (added, "added"),
            (updated, "updated"),
            (unchanged, "unchanged"),
            (left_out, "left out"),
            (deleted, "deleted"),
        ];
        let runs: Vec<String> = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{} {what}", HumanCount(*count)))
            .collect();
        writeln!(
            out,
            "Runs      {}",
            if runs.is_empty() { "nothing new".to_owned() } else { runs.join(", ") }
        )?;
        let unreadable = match self.has_codec_failed {
            true => {
                "unreadable, as `error` in temporal_payloads says. Once the codec server is mended: rowcast redecode --codec-endpoint URL"
            }
            false => {
                "unreadable, as `error` in temporal_payloads says. For those that need a key: rowcast redecode --keyring FILE. For a definition: index again with --proto"
            }
        };
        for (label, count, what) in [
            ("Events", self.events, "written"),
            ("Schedules", self.schedules, "changed"),
            ("Payloads", self.unreadable_payloads, unreadable),
            ("Errors", self.errors.len() as u64, "as shown above"),
        ] {
            if count > 0 {
                writeln!(out, "{label:9} {} {what}", HumanCount(count))?;
            }
        }
        Ok(())
    }
}
