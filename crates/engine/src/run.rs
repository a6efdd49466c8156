//! Wires the three stages together.

use std::num::NonZero;
use std::sync::Arc;
use std::thread;

use crate::backlog::Backlog;
use crate::commit::Committer;
use crate::decode::Settings;
use crate::feed::Job;
use crate::{Error, Event, Feed, History, Report, Shutdown, Sink, Source};

/// Runs a source into a sink: one thread reads, one per core decodes, and the caller's commits.
#[must_use]
pub struct Engine<'a> {
    threads: NonZero<usize>,
    settings: Settings,
    watch: Box<dyn FnMut(Event<'_>) + 'a>,
}

impl Default for Engine<'_> {
    fn default() -> Self {
        Engine {
            threads: thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN),
            settings: Settings::default(),
            watch: Box::new(|_| {}),
        }
    }
}

impl<'a> Engine<'a> {
    /// An engine that decodes on all cores.
    pub fn new() -> Self {
        Engine::default()
    }

    /// Decodes on this many threads.
    pub fn threads(mut self, threads: NonZero<usize>) -> Self {
        self.threads = threads;
        self
    }

    /// Adds a secondary index to a decoder's table; see
    /// [`TableInfo::add_index`](rowcast_table::TableInfo::add_index).
    pub fn index(
        mut self,
        table: impl Into<String>,
        parts: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.settings.indexes.push((table.into(), parts.into_iter().map(Into::into).collect()));
        self
    }

    /// Fails at an entry that its decoder fails on, instead of keeping it raw.
    pub fn strict(mut self, is_strict: bool) -> Self {
        self.settings.is_strict = is_strict;
        self
    }

    /// Has these tables keep their history, beside those that do by their definition. A sink goes on
    /// with a history that it has begun, whether or not a later run asks for it.
    pub fn history(mut self, history: Option<History>) -> Self {
        self.settings.history = history;
        self
    }

    /// Lets `shutdown` end the source's read.
    pub fn shutdown(mut self, shutdown: &Shutdown) -> Self {
        self.settings.shutdown = shutdown.clone();
        self
    }

    /// Calls `watch` with the run's progress, on the caller's thread.
    pub fn watch(mut self, watch: impl FnMut(Event<'_>) + 'a) -> Self {
        self.watch = Box::new(watch);
        self
    }

    /// Brings the source's stream in `sink` up to date.
    ///
    /// # Errors
    /// See [`Error`]. The sink then stands at its last commit.
    ///
    /// # Panics
    /// If the source or a decoder does.
    pub fn run<S: Source, K: Sink>(
        mut self,
        source: &mut S,
        sink: &mut K,
    ) -> Result<Report, Error<S::Error, K::Error>> {
        let stream = source.stream().to_owned();
        let state = sink.claim(&stream).map_err(Error::Sink)?;
        let lost_tables = state.iter().flat_map(|state| state.lost_tables.clone()).collect();
        let (resume, stores) = state.map(|state| (state.checkpoint, state.stores)).unzip();

        // Steps are small. Memory is bounded by the jobs that wait, and by the backlog of their results.
        let (step_sender, steps) = crossbeam_channel::bounded(1024);
        let (job_sender, jobs) = crossbeam_channel::bounded(self.threads.get() + 2);
        let (answer_sender, answers) = crossbeam_channel::bounded(1);
        let backlog = Arc::new(Backlog::default());
        let committer = Committer {
            sink,
            stream: &stream,
            steps,
            answers: answer_sender,
            backlog: Arc::clone(&backlog),
            watch: &mut self.watch,
            stores: stores.unwrap_or_default(),
            report: Report::default(),
        };
        let mut feed = Feed {
            steps: step_sender,
            answers,
            jobs: job_sender,
            backlog,
            settings: self.settings,
            lost_tables,
            is_backdated: false,
            current: None,
        };
        let resume = resume.as_ref();

        let (read, committed) = thread::scope(|scope| {
            for jobs in std::iter::repeat_n(jobs, self.threads.get()) {
                scope.spawn(move || jobs.iter().for_each(Job::run));
            }
            let reader = scope.spawn(move || source.read(resume, &mut feed));
            let committed = committer.run();
            (reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), committed)
        });
        match (read, committed) {
            (Err(error), Ok(_) | Err(Error::UnfinishedState)) => Err(Error::Source(error)),
            (_, Err(error)) => Err(error),
            (Ok(()), Ok(report)) => {
                Ok(Report { checkpoint: report.checkpoint.or(resume.cloned()), ..report })
            }
        }
    }
}
