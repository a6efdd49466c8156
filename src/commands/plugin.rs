//! `rowcast plugin`: this thread spools a node's blocks, and another indexes them.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rowcast_cosmos::{Level, Plugin};
use rowcast_sql::Target;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::index::{Ending, Job, Monitor};
use crate::cli::PluginFlags;
use crate::config::Config;
use crate::progress;

const DEFAULT_SPOOL: &str = "rowcast-spool";
const LONGEST_WAIT: Duration = Duration::from_secs(15);
/// What is not indexed this long after the node has gone stays in the spool.
const LAST_CHANCE: Duration = Duration::from_secs(5);

pub(crate) fn run(
    mut flags: PluginFlags,
    config: Config,
    target: anyhow::Result<Target>,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    flags.index.settle();
    let target = if flags.spool_only || config.spool_only { None } else { Some(target?) };
    let beside_file =
        target.as_ref().and_then(Target::path).map(|file| file.with_added_extension("spool"));
    let configured = config.spool.as_ref().map(|folder| config.path(folder));
    let spool = flags.spool.clone().or(configured).or(beside_file).unwrap_or(DEFAULT_SPOOL.into());
    let log = |level, message: &str| {
        if level == Level::Warning { progress::warn(message) } else { progress::error(message) }
    };
    let plugin = Plugin::new(&spool, log)?;
    progress::tag_for_node();

    let (signalled, ending) = (Arc::new(AtomicBool::new(false)), Arc::new(Ending::default()));
    [SIGINT, SIGTERM].into_iter().try_for_each(|signal| {
        signal_hook::flag::register(signal, Arc::clone(&signalled)).map(drop)
    })?;
    let indexer = target.map(|target| {
        let ending = Arc::clone(&ending);
        std::thread::spawn(move || index(&flags, &config, &target, &spool, &ending))
    });
    let served = plugin.serve(out, &signalled);

    // Ending the process in the middle of a transaction loses nothing.
    ending.finish.store(true, Ordering::Relaxed);
    let since = Instant::now();
    while indexer.as_ref().is_some_and(|indexer| !indexer.is_finished())
        && since.elapsed() < LAST_CHANCE
    {
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(served?)
}

fn has_blocks(spool: &Path) -> bool {
    let mut files = std::fs::read_dir(spool)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| PathBuf::from(entry.file_name()));
    files.any(|file| file.extension().is_some_and(|extension| extension == "spool"))
}

/// No failure ends it, or reaches the node. Between tries it holds no lock, so that the operator
/// can repair the database.
fn index(flags: &PluginFlags, config: &Config, target: &Target, spool: &Path, ending: &Ending) {
    // A node's other commands launch the plugin too, and send it nothing.
    ending.wait(Duration::MAX, || has_blocks(spool));
    if !has_blocks(spool) {
        return;
    }
    let monitor =
        Monitor::start(flags.index.following.listen.as_deref().or(config.listen.as_deref()));
    let monitor =
        monitor.inspect_err(|error| progress::error(&format!("{error:#}"))).unwrap_or_default();
    let (job, mut wait) = (
        Job { flags: &flags.index, config, target, monitor: &monitor, ending },
        Duration::from_millis(250),
    );
    while let (is_last, Err(error)) = (ending.is_due(), job.execute(Some(spool))) {
        monitor.set_failing(true);
        progress::error(&format!("{error:#}. Blocks wait in {}", spool.display()));
        if is_last {
            return;
        }
        ending.wait(wait, || false);
        wait = LONGEST_WAIT.min(wait * 2);
    }
}
