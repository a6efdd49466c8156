//! Running sources that can be read again and again, once or until stopped.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rowcast_sql::{Target, Writer};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::commands::histories::Outcome;
use crate::progress;

const BETWEEN_PASSES: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(15);

/// Sources of one kind.
pub(super) trait Passes {
    /// Brings the tables up to date. Only a first pass shows its progress.
    fn pass(
        &mut self,
        writer: &mut Writer,
        is_first: bool,
        outcome: &mut Outcome,
    ) -> anyhow::Result<()>;

    fn stop_on(&mut self, flag: &Arc<AtomicBool>);
}

pub(super) fn follow(
    sources: &mut [&mut dyn Passes],
    writer: Writer,
    target: &Target,
    outcome: &mut Outcome,
) -> anyhow::Result<()> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        // A second signal does not wait.
        signal_hook::flag::register_conditional_shutdown(signal, 130, Arc::clone(&stop))?;
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    sources.iter_mut().for_each(|source| source.stop_on(&stop));

    let (mut writer, mut is_first, mut wait) = (Some(writer), true, BETWEEN_PASSES);
    while !stop.load(Ordering::Relaxed) {
        let passed = writer
            .take()
            .map_or_else(|| Writer::open(target), Ok)
            .map_err(anyhow::Error::from)
            .and_then(|opened| {
                let writer = writer.insert(opened);
                sources.iter_mut().try_for_each(|source| source.pass(writer, is_first, outcome))
            });
        match passed {
            Ok(()) => {
                if std::mem::take(&mut is_first) && !stop.load(Ordering::Relaxed) {
                    progress::note("Caught up; following");
                }
                wait = BETWEEN_PASSES;
            }
            Err(error)
                if error.downcast_ref().map(rowcast_temporal::Error::kind)
                    == Some(rowcast_temporal::ErrorKind::Stopped) =>
            {
                break;
            }
            Err(error) if may_pass(&error, is_first) => {
                progress::warn(&format!("{error:#}; trying again"));
                writer.take_if(|_| error.is::<rowcast_sql::Error>());
                wait = LONGEST_WAIT.min(wait * 2);
            }
            Err(error) => return Err(error),
        }
        let since = Instant::now();
        while since.elapsed() < wait && !stop.load(Ordering::Relaxed) {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
    Ok(())
}

/// Whether waiting may cure it. At the start, a busy stream means that this is a second follower.
fn may_pass(error: &anyhow::Error, is_first: bool) -> bool {
    let of_sink = error.downcast_ref().map(rowcast_sql::Error::kind);
    error.downcast_ref().map(rowcast_temporal::Error::kind)
        == Some(rowcast_temporal::ErrorKind::Unavailable)
        || of_sink == Some(rowcast_sql::ErrorKind::Unavailable)
        || of_sink == Some(rowcast_sql::ErrorKind::Busy) && !is_first
}
