//! What `index`, `redecode` and `forget` did to histories.

use std::io::{self, Write};

use indicatif::HumanCount;
use rowcast::Report;
use serde::Serialize;

use crate::advice;

#[derive(Serialize)]
pub(super) struct HistoryReport {
    runs: Runs,
    events: u64,
    schedules: u64,
    unreadable_payloads: u64,
    errors: Vec<String>,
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

impl HistoryReport {
    pub(super) fn new(report: &Report) -> Option<HistoryReport> {
        let done = report.histories.as_ref()?;
        let rowcast_temporal::Summary { added, updated, unchanged, left_out, deleted, .. } = *done;
        Some(HistoryReport {
            runs: Runs { added, updated, unchanged, left_out, deleted },
            events: done.events,
            schedules: done.schedules,
            unreadable_payloads: done.unreadable_payloads,
            errors: advice::explain_all(&report.problems),
            has_codec_failed: done.codec_failures > 0,
        })
    }

    pub(super) fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        let Runs { added, updated, unchanged, left_out, deleted } = self.runs;
        let counts = [added, updated, unchanged, left_out, deleted];
        let names = ["added", "updated", "unchanged", "left out", "deleted"];
        let done = counts.into_iter().zip(names).filter(|(count, _)| *count > 0);
        let runs: Vec<_> =
            done.map(|(count, what)| format!("{} {what}", HumanCount(count))).collect();
        let runs = if runs.is_empty() { "nothing new".to_owned() } else { runs.join(", ") };
        writeln!(out, "Runs      {runs}")?;
        let advice = if self.has_codec_failed {
            "Once the codec server is mended: rowcast redecode --codec-endpoint URL"
        } else {
            "For those that need a key: rowcast redecode --keyring FILE. For a definition: index again with --proto"
        };
        let unreadable = format!("unreadable, as `error` in temporal_payloads says. {advice}");
        for (label, count, what) in [
            ("Events", self.events, "written"),
            ("Schedules", self.schedules, "changed"),
            ("Payloads", self.unreadable_payloads, &unreadable),
            ("Errors", self.errors.len() as u64, "as shown above"),
        ] {
            if count > 0 {
                writeln!(out, "{label:9} {} {what}", HumanCount(count))?;
            }
        }
        Ok(())
    }
}
