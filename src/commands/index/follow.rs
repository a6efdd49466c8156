//! Running sources that can be read again and again, once or until stopped.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rowcast_sql::Writer;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::Job;
use crate::commands::outcome::Outcome;
use crate::progress;

const BETWEEN_PASSES: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(15);
const TRIES_WHEN_OVERTAKEN: u32 = 4;
const GLANCE: Duration = Duration::from_millis(40);

/// Sources of one kind.
pub(super) trait Passes {
    /// Brings the tables up to date. Only a first pass shows its progress.
    fn pass(
        &mut self,
        writer: &mut Writer,
        is_first: bool,
        outcome: &mut Outcome,
    ) -> anyhow::Result<()>;

    /// Whether a pass is worth making before its time.
    fn has_news(&mut self) -> bool {
        false
    }
}

/// The two ways to end a follower.
#[derive(Default)]
pub(crate) struct Ending {
    /// After the block that it is at.
    pub(crate) stop: Arc<AtomicBool>,
    /// After one more pass.
    pub(crate) finish: AtomicBool,
}

impl Ending {
    pub(super) fn stop_on_signals(&self) -> anyhow::Result<()> {
        for signal in [SIGINT, SIGTERM] {
            // A second signal does not wait.
            signal_hook::flag::register_conditional_shutdown(signal, 130, Arc::clone(&self.stop))?;
            signal_hook::flag::register(signal, Arc::clone(&self.stop))?;
        }
        Ok(())
    }

    pub(crate) fn is_due(&self) -> bool {
        self.stop.load(Ordering::Relaxed) || self.finish.load(Ordering::Relaxed)
    }

    /// Sleeps, unless the end is due or `is_over`.
    pub(crate) fn wait(&self, time: Duration, mut is_over: impl FnMut() -> bool) {
        let since = Instant::now();
        while since.elapsed() < time && !self.is_due() {
            std::thread::sleep(GLANCE);
            if is_over() {
                break;
            }
        }
    }
}

pub(super) fn once(
    sources: &mut [&mut dyn Passes],
    writer: &mut Writer,
    outcome: &mut Outcome,
) -> anyhow::Result<()> {
    for (source, mut tries) in sources.iter_mut().map(|source| (source, 0..TRIES_WHEN_OVERTAKEN)) {
        while let Err(error) = source.pass(writer, true, outcome) {
            if !is_overtaken(&error) || tries.next().is_none() {
                return Err(error);
            }
        }
    }
    Ok(())
}

fn is_overtaken(error: &anyhow::Error) -> bool {
    error.downcast_ref().map(rowcast_cosmos::Error::kind)
        == Some(rowcast_cosmos::ErrorKind::Overtaken)
}

pub(super) fn follow(
    job: &Job<'_>,
    sources: &mut [&mut dyn Passes],
    writer: Writer,
    outcome: &mut Outcome,
) -> anyhow::Result<()> {
    let ending = job.ending;
    let (mut writer, mut has_caught_up, mut failures) = (Some(writer), false, 0);
    while !ending.stop.load(Ordering::Relaxed) {
        let (is_first, is_last) = (!has_caught_up && failures == 0, ending.is_due());
        let passed = writer.take().map_or_else(|| job.writer(), Ok).and_then(|opened| {
            let writer = writer.insert(opened);
            sources.iter_mut().try_for_each(|source| source.pass(writer, !has_caught_up, outcome))
        });
        match passed {
            Ok(()) => {
                job.monitor.set_failing(false);
                if (!has_caught_up || failures > 0) && !ending.is_due() {
                    progress::note("Caught up; following");
                }
                (has_caught_up, failures) = (true, 0);
                ending.wait(BETWEEN_PASSES, || sources.iter_mut().any(|source| source.has_news()));
            }
            Err(error) if is_stop(&error) => break,
            Err(error) if may_pass(&error, is_first) => {
                job.monitor.set_failing(true);
                progress::warn(&format!("{error:#}; trying again"));
                writer.take_if(|_| error.is::<rowcast_sql::Error>());
                ending
                    .wait(LONGEST_WAIT.min(BETWEEN_PASSES / 4 * (1 << failures.min(8))), || false);
                failures += 1;
            }
            Err(error) => return Err(error),
        }
        if is_last {
            break;
        }
    }
    Ok(())
}

fn is_stop(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(rowcast_orm::OrmSourceError::Interrupted))
        || error.downcast_ref().map(rowcast_temporal::Error::kind)
            == Some(rowcast_temporal::ErrorKind::Stopped)
        || error.downcast_ref().map(rowcast_cosmos::Error::kind)
            == Some(rowcast_cosmos::ErrorKind::Stopped)
}

/// Whether waiting may cure it. At the start, a busy stream means that this is a second follower.
fn may_pass(error: &anyhow::Error, is_first: bool) -> bool {
    let of_sink = error.downcast_ref().map(rowcast_sql::Error::kind);
    error.downcast_ref().map(rowcast_temporal::Error::kind)
        == Some(rowcast_temporal::ErrorKind::Unavailable)
        || is_overtaken(error)
        || of_sink == Some(rowcast_sql::ErrorKind::Unavailable)
        || of_sink == Some(rowcast_sql::ErrorKind::Busy) && !is_first
}
