//! Progress on stderr: a bar on a terminal, and an occasional line of the log elsewhere.

use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use rowcast::Progress;
use rowcast::engine::Event;
use tracing::{debug, error, info, warn};

use crate::advice::explain;
use crate::render::printable;

const LINE_INTERVAL: Duration = Duration::from_secs(10);
const SPINNER: &str = "{spinner} {wide_msg} {elapsed}";
const BAR: &str = "{spinner} {human_pos} of {human_len} entries {wide_bar} {eta} left";
const BYTES_SPINNER: &str = "{spinner} {wide_msg} {bytes} {bytes_per_sec} {elapsed}";
const BYTES_BAR: &str = "{spinner} Unpacking {bytes} of {total_bytes} {wide_bar} {eta} left";

/// Shows what the library reports. Dropping it clears the bar.
pub(crate) fn show() -> impl FnMut(Progress<'_>) + Send {
    let mut step: Option<Step> = None;
    move |progress| match progress {
        Progress::Began(what) => {
            step = None;
            step = Some(Step::begin(what));
        }
        Progress::Engine(event) => {
            if let Event::Committed(checkpoint) = event {
                debug!(height = checkpoint.height, "Committed");
            }
            if let Some(step) = &mut step {
                step.show(event);
            }
        }
        Progress::Unpacking { read, total } => {
            if let Some(step) = &mut step {
                step.unpacking(read, total);
            }
        }
        Progress::CaughtUp => {
            step = None;
            info!("Caught up; following");
        }
        _ => match &step {
            Some(step) => step.bar.suspend(|| log(progress)),
            None => log(progress),
        },
    }
}

fn log(progress: Progress<'_>) {
    match progress {
        Progress::Retrying(error) => warn!("{}; trying again", explain(error.diagnostic())),
        Progress::Warning(warning) => warn!("{}", explain(warning)),
        Progress::Problem(problem) => error!("{}", explain(problem)),
        _ => {}
    }
}

struct Step {
    bar: ProgressBar,
    last_line: Instant,
}

impl Step {
    fn begin(what: &str) -> Step {
        let bar =
            if crate::log::is_json() { ProgressBar::hidden() } else { ProgressBar::new_spinner() };
        let step =
            Step { bar: bar.with_finish(ProgressFinish::AndClear), last_line: Instant::now() };
        step.bar.enable_steady_tick(Duration::from_millis(100));
        step.phase(&printable(what));
        step
    }

    fn show(&mut self, event: Event<'_>) {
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
                if self.bar.is_hidden() && self.last_line.elapsed() >= LINE_INTERVAL {
                    self.last_line = Instant::now();
                    let done = HumanCount(self.bar.position());
                    match self.bar.length() {
                        Some(total) => info!("{done} of {} entries", HumanCount(total)),
                        None if done.0 == 0 => info!("{}", self.bar.message()),
                        None => info!("{}: {done} entries", self.bar.message()),
                    }
                }
            }
            Event::LoadEnding => self.phase("Building keys and indexes"),
            Event::UnusedIndex(table) => self.bar.suspend(|| {
                warn!("the settings declare an index on `{table}`, but there is no such table");
            }),
            _ => {}
        }
    }

    fn unpacking(&mut self, read: u64, total: Option<u64>) {
        if self.bar.position() == 0 {
            total.inspect(|total| self.bar.set_length(*total));
            self.style(if total.is_some() { BYTES_BAR } else { BYTES_SPINNER });
        }
        self.bar.set_position(read);
        if self.bar.is_hidden() && self.last_line.elapsed() >= LINE_INTERVAL {
            self.last_line = Instant::now();
            let total = total.map_or(String::new(), |total| format!(" of {}", HumanBytes(total)));
            info!("{}: {}{total}", self.bar.message(), HumanBytes(read));
        }
    }

    fn phase(&self, what: &str) {
        self.style(SPINNER);
        self.bar.set_message(what.to_owned());
        if self.bar.is_hidden() {
            info!("{what}");
        }
    }

    fn style(&self, template: &str) {
        if let Ok(style) = ProgressStyle::with_template(template) {
            self.bar.set_style(style);
        }
    }
}
