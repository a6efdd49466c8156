//! Progress on stderr: a bar on a terminal, and an occasional line elsewhere.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use rowcast_engine::Event;

use crate::render;

const LINE_INTERVAL: Duration = Duration::from_secs(10);
const SPINNER: &str = "{spinner} {wide_msg} {elapsed}";
const BAR: &str = "{spinner} {human_pos} of {human_len} entries {wide_bar} {eta} left";

static IS_PLUGIN: AtomicBool = AtomicBool::new(false);

pub(crate) struct Progress {
    bar: ProgressBar,
    last_line: Instant,
}

/// Has every line begin with its level, without which a node does not log its plugin's.
#[cfg(unix)]
pub(crate) fn tag_for_node() {
    IS_PLUGIN.store(true, Ordering::Relaxed);
}

fn say(label: &str, level: &str, text: &str) {
    let _ = match IS_PLUGIN.load(Ordering::Relaxed) {
        true => writeln!(io::stderr(), "[{level}] rowcast: {text}"),
        false => writeln!(io::stderr(), "{label}{text}"),
    };
}

pub(crate) fn note(message: &str) {
    say("", "INFO", &render::printable(message));
}

pub(crate) fn warn(message: &str) {
    say("warning: ", "WARN", &render::printable(message));
}

/// For a failure that the command goes on after.
pub(crate) fn error(message: &str) {
    say("error: ", "ERROR", &render::printable(message));
}

/// For the one that ends it.
pub(crate) fn fail(message: &str) {
    say("error: ", "ERROR", &render::printable_lines(message));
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
            Event::Committed(checkpoint) if let Some(height) = checkpoint.height => {
                self.bar.unset_length();
                self.style(SPINNER);
                self.bar.set_message(format!("At height {height}"));
            }
            Event::LoadBegan(Some(entries)) => {
                self.bar.set_position(0);
                self.bar.set_length(entries);
                self.bar.reset_eta();
                self.style(BAR);
            }
            Event::Decoded(entries) => {
                self.bar.inc(entries);
                if self.last_line.elapsed() >= LINE_INTERVAL {
                    self.last_line = Instant::now();
                    let done = HumanCount(self.bar.position());
                    self.line(&match self.bar.length() {
                        Some(total) => format!("{done} of {} entries", HumanCount(total)),
                        None => format!("{}: {done} entries", self.bar.message()),
                    });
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
            note(text);
        }
    }
}
