//! The plugin that a node launches: one thread spools its blocks, and another indexes them.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use rowcast_engine::{Mode, RetryPolicy, Shutdown, Task};
use rowcast_sql::Target;

use crate::monitor::Monitor;
use crate::runner::Runner;
use crate::{Error, Indexer, Progress, Settings};

const DEFAULT_SPOOL: &str = "rowcast-spool";
/// What is not indexed this long after the node has gone stays in the spool.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// Takes a node's blocks over its streaming interface, and indexes them without holding the node up.
pub struct Plugin {
    server: rowcast_cosmos::Plugin,
    settings: Settings,
    spool: PathBuf,
    /// `None` if it only fills the spool.
    target: Option<Target>,
}

impl Plugin {
    /// Makes the spool.
    ///
    /// # Errors
    /// If no node launched this process, or the database is named wrongly.
    pub fn open(settings: Settings) -> Result<Plugin, Error> {
        let target = if settings.spool_only { None } else { Some(settings.target()?) };
        let file = target.as_ref().and_then(Target::path);
        let default = file.map_or(DEFAULT_SPOOL.into(), |file| file.with_added_extension("spool"));
        let spool = settings.spool.clone().unwrap_or(default);

        Ok(Plugin { server: rowcast_cosmos::Plugin::new(&spool)?, settings, spool, target })
    }

    /// Tells the node where to call, on `stdout`, and serves it until it has gone, or a little
    /// after `shutdown`. `watch` is called on the indexing thread, which may outlive this call.
    ///
    /// # Errors
    /// If it cannot listen, or ends with a block that it could not spool.
    pub fn serve(
        self,
        stdout: &mut dyn Write,
        shutdown: &Shutdown,
        mut watch: impl FnMut(Progress<'_>) + Send + 'static,
    ) -> Result<(), Error> {
        let Plugin { server, settings, spool, target } = self;
        let indexing = Shutdown::new();
        let (is_running, has_ended) = mpsc::channel::<()>();
        let shutdown_of_thread = indexing.clone();
        std::thread::spawn(move || {
            if let Some(target) = target {
                let mut runner = Runner::new(&settings, target, &mut watch);
                runner.shutdown = shutdown_of_thread;
                SpoolIndexing { runner, spool: &spool }.run();
            }
            drop(is_running);
        });
        let served = server.serve(stdout, shutdown);

        // The thread is not joined, as a process that ends within a transaction loses nothing.
        indexing.drain();
        let _ = has_ended.recv_timeout(DRAIN_TIMEOUT);
        Ok(served?)
    }
}

/// Follows the spool, and starts afresh after any failure. None reaches the node.
struct SpoolIndexing<'a> {
    runner: Runner<'a>,
    spool: &'a Path,
}

impl SpoolIndexing<'_> {
    fn run(mut self) {
        // A node's other commands launch the plugin too, and send it nothing.
        let shutdown = self.runner.shutdown.clone();
        shutdown.wait(Duration::MAX, || has_blocks(self.spool));
        if !has_blocks(self.spool) {
            return;
        }
        self.runner.monitor = Monitor::start(self.runner.settings.listen.as_deref())
            .inspect_err(|error| tracing::error!("{error}"))
            .unwrap_or_default();
        let _ = rowcast_engine::drive(&mut self, Mode::Follow, &shutdown);
    }
}

impl Task for SpoolIndexing<'_> {
    type Error = Error;

    fn pass(&mut self) -> Result<(), Error> {
        let indexer = Indexer::of_spool(self.runner.settings, self.spool);
        let result = indexer.and_then(|indexer| indexer.run_with(&mut self.runner));
        // No lock is held between tries, so that the operator can repair the database.
        self.runner.writer = None;
        result.map_err(|error| error.retry(RetryPolicy::Later))?;
        // The spool is drained. Another pass would ask a node that has gone for its definitions.
        self.runner.shutdown.stop();
        Ok(())
    }

    fn retrying(&mut self, error: &Error) {
        self.runner.monitor.set_failing(true);
        let mut problem = error.diagnostic().clone();
        problem.message = format!("blocks wait in {}: {error}", self.spool.display());
        (self.runner.watch)(Progress::Problem(&problem));
    }
}

fn has_blocks(spool: &Path) -> bool {
    let Ok(entries) = std::fs::read_dir(spool) else { return false };
    entries.flatten().any(|entry| entry.path().extension().is_some_and(|it| it == "spool"))
}
