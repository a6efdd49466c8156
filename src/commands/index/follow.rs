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

/// The connection to the database, which is made again after the database has failed.
pub(super) struct Database<'a> {
    job: &'a Job<'a>,
    holds_plaintext: bool,
    writer: Option<Writer>,
}

impl<'a> Database<'a> {
    pub(super) fn open(job: &'a Job<'a>, holds_plaintext: bool) -> anyhow::Result<Database<'a>> {
        Ok(Database { job, holds_plaintext, writer: Some(job.writer(holds_plaintext)?) })
    }

    pub(super) fn writer(&mut self) -> anyhow::Result<&mut Writer> {
        let writer = match self.writer.take() {
            Some(writer) => writer,
            None => self.job.writer(self.holds_plaintext)?,
        };
        Ok(self.writer.insert(writer))
    }

    pub(super) fn into_writer(self) -> Option<Writer> {
        self.writer
    }

    /// Does `work`; if it `retries`, again and again while its failures may pass.
    pub(super) fn persist(
        &mut self,
        retries: bool,
        mut work: impl FnMut(&mut Writer) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut failures = 0;
        loop {
            match self.writer().and_then(&mut work) {
                Err(error)
                    if retries && may_pass(&error, failures == 0) && !self.job.ending.is_due() =>
                {
                    self.back_off(&error, failures);
                    failures += 1;
                }
                result => return result,
            }
        }
    }

    /// Waits after `error`, the longer the more `failures` came before it.
    fn back_off(&mut self, error: &anyhow::Error, failures: u32) {
        self.job.monitor.set_failing(true);
        progress::warn(&format!("{error:#}; trying again"));
        // After a failover, only a new connection reaches the new primary.
        if error.is::<rowcast_sql::Error>() {
            self.writer = None;
        }
        let pause = BETWEEN_PASSES / 4 * (1 << failures.min(8));
        self.job.ending.wait(pause.min(LONGEST_WAIT), || false);
    }
}

pub(super) fn follow(
    job: &Job<'_>,
    sources: &mut [&mut dyn Passes],
    mut database: Database<'_>,
    outcome: &mut Outcome,
) -> anyhow::Result<()> {
    let ending = job.ending;
    let (mut has_caught_up, mut failures) = (false, 0);
    while !ending.stop.load(Ordering::Relaxed) {
        let (is_first, is_last) = (!has_caught_up && failures == 0, ending.is_due());
        let passed = database.writer().and_then(|writer| {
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
                database.back_off(&error, failures);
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
