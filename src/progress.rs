//! Progress on stderr: a bar on a terminal, and an occasional line elsewhere.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use rowcast_engine::Event;

use crate::render;

const LINE_INTERVAL: Duration = Duration::from_secs(10);
const SPINNER: &str = "{spinner} {wide_msg} {elapsed}";
const BAR: &str = "{spinner} {human_pos} of {human_len} entries {wide_bar} {eta} left";

pub(crate) struct Progress {
    bar: ProgressBar,
    last_line: Instant,
}

pub(crate) fn note(message: &str) {
    let _ = writeln!(io::stderr(), "{}", render::printable(message));
}

pub(crate) fn warn(message: &str) {
    note(&format!("warning: {message}"));
}

/// For a failure that the command goes on after.
pub(crate) fn error(message: &str) {
    note(&format!("error: {message}"));
}

impl Progress {
    pub(crate) fn start(what: String) -> Progress {
        let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(100));
        let progress = Progress { bar, last_line: Instant::now() };
        progress.phase(what);
        progress
    }

    pub(crate) fn show(&mut self, event: Event<'_>) {
        match event {
            Event::LoadBegan(Some(entries)) => {
                self.bar.set_length(entries);
                self.bar.reset_eta();
                self.style(BAR);
            }
            Event::Decoded(entries) => {
                self.bar.inc(entries);
                if self.last_line.elapsed() >= LINE_INTERVAL {
                    self.last_line = Instant::now();
                    let total = self
                        .bar
                        .length()
                        .map_or(String::new(), |total| format!(" of {}", HumanCount(total)));
                    self.line(&format!("{}{total} entries", HumanCount(self.bar.position())));
                }
            }
            Event::LoadEnding => self.phase("Building keys and indexes".into()),
            Event::UnusedIndex(table) => {
                self.bar.suspend(|| {
                    warn(&format!(
                        "the settings declare an index on `{table}`, but there is no such table"
                    ))
                });
            }
            _ => {}
        }
    }

    fn phase(&self, what: String) {
        self.style(SPINNER);
        self.line(&what);
        self.bar.set_message(what);
    }

    fn style(&self, template: &str) {
        self.bar.set_style(
            ProgressStyle::with_template(template)
                .unwrap_or_else(|_| ProgressStyle::default_spinner()),
        );
    }

    fn line(&self, text: &str) {
        if self.bar.is_hidden() {
            let _ = writeln!(io::stderr(), "{text}");
        }
    }
}
