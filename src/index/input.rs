//! What each kind of source needs around one run of the engine.

use std::fmt::Display;
use std::path::PathBuf;

use rowcast_change_log::ChangeLog;
use rowcast_cosmos::NodeSource;
use rowcast_engine::{RetryPolicy, Source};
use rowcast_orm::OrmSource;
use rowcast_temporal::{HistoryFiles, Options, ServerSource, Summary};

use super::listing::Listing;
use crate::bucket::Mirror;
use crate::runner::{KnownSource, Runner};
use crate::{Error, ErrorKind, Settings};

/// A source, as the indexer sees it.
pub(super) trait Input {
    /// Brings its tables up to date.
    fn pass(&mut self, runner: &mut Runner<'_>) -> Result<(), Error>;

    /// Whether a follower reads it again after a pass that succeeded.
    fn can_grow(&self) -> bool {
        true
    }

    /// Whether the last pass left work for the next.
    fn is_behind(&self) -> bool {
        false
    }

    fn has_news(&mut self) -> bool {
        false
    }

    fn rekey(&mut self, _keys: &Options) {}
}

fn read_store(
    runner: &mut Runner<'_>,
    name: impl Display,
    source: &mut impl KnownSource,
) -> Result<(), Error> {
    runner.begin(&format!("Reading {name}"));
    let comes_after_others = !runner.report.has_followed && !runner.report.entries.is_empty();
    let result = runner.read_store(source);
    if comes_after_others {
        let context = format!("the sources before {name} are indexed, but it is not");
        return result.map_err(Error::within(context));
    }
    result
}

impl Input for NodeSource {
    fn pass(&mut self, runner: &mut Runner<'_>) -> Result<(), Error> {
        let result = read_store(runner, self.path().display().to_string(), self);
        self.take_warnings().into_iter().for_each(|warning| runner.warn(warning.widen()));
        result
    }

    fn can_grow(&self) -> bool {
        NodeSource::can_grow(self)
    }

    fn has_news(&mut self) -> bool {
        Source::has_news(self)
    }
}

impl Input for ChangeLog {
    fn pass(&mut self, runner: &mut Runner<'_>) -> Result<(), Error> {
        let name = self.path().display().to_string();
        read_store(runner, &name, self)?;
        if self.has_unfinished_line() && !runner.report.has_followed {
            runner.warn(format!(
                "the last line of {name} is not all written, and is left for the next run"
            ));
        }
        Ok(())
    }

    fn has_news(&mut self) -> bool {
        Source::has_news(self)
    }
}

pub(super) struct OwnSource<S>(pub(super) S);

impl<S: KnownSource> Input for OwnSource<S> {
    fn pass(&mut self, runner: &mut Runner<'_>) -> Result<(), Error> {
        read_store(runner, self.0.stream().to_owned(), &mut self.0)
    }

    fn has_news(&mut self) -> bool {
        self.0.has_news()
    }
}

pub(super) struct TableStore(PathBuf, OrmSource);

impl TableStore {
    pub(super) fn open(path: PathBuf, settings: &Settings, keys: &Options) -> Result<Self, Error> {
        let source = OrmSource::open(&path).map_err(Error::within(path.display()))?;
        let source = source.resync(settings.resync).replay(settings.history.is_some());
        let mut store = TableStore(path, source);
        store.rekey(keys);
        Ok(store)
    }
}

impl Input for TableStore {
    fn pass(&mut self, runner: &mut Runner<'_>) -> Result<(), Error> {
        read_store(runner, self.0.display(), &mut self.1)
    }

    fn has_news(&mut self) -> bool {
        self.1.has_news()
    }

    fn rekey(&mut self, keys: &Options) {
        if keys.renderer.has_keys() {
            self.1.rekey(keys.renderer.codecs().clone());
        }
    }
}

fn read_files(
    runner: &mut Runner<'_>,
    files: &mut HistoryFiles,
    mirror: Option<&Mirror>,
) -> Result<(), Error> {
    runner.begin("Reading histories");
    let can_retry = files.can_be_read_again();
    let result = runner.read_histories(files, |files, has_succeeded| {
        let mut summary = files.take_summary();
        if !has_succeeded && can_retry {
            // The next try counts these runs again.
            (summary.added, summary.updated, summary.unchanged) = (0, 0, 0);
        }
        if let Some(mirror) = mirror {
            for diagnostic in summary.problems.iter_mut().chain(&mut summary.warnings) {
                diagnostic.message = mirror.name_sources(&diagnostic.message);
            }
        }
        summary
    });
    result.map_err(|error| if can_retry { error } else { error.retry(RetryPolicy::Never) })
}

impl Input for HistoryFiles {
    fn pass(&mut self, runner: &mut Runner<'_>) -> Result<(), Error> {
        read_files(runner, self, None)
    }

    fn can_grow(&self) -> bool {
        false
    }
}

pub(super) struct ListedFiles {
    pub(super) listing: Listing,
    pub(super) options: Options,
}

impl Input for ListedFiles {
    fn pass(&mut self, runner: &mut Runner<'_>) -> Result<(), Error> {
        self.listing.each_batch(|batch, mirror| {
            let namespace = runner.settings.namespace();
            let mut files = HistoryFiles::of(batch, namespace, self.options.clone());
            read_files(runner, &mut files, mirror)
        })
    }

    fn can_grow(&self) -> bool {
        false
    }
}

/// Temporal's namespaces. One's failure does not keep the others from being read.
pub(super) struct Servers(pub(super) Vec<ServerSource>);

impl Input for Servers {
    fn pass(&mut self, runner: &mut Runner<'_>) -> Result<(), Error> {
        let mut first_failure = None;
        for source in &mut self.0 {
            runner.begin(&format!("Reading {}", source.stream()));
            let is_following = runner.has_caught_up;
            let result = runner.read_histories(source, |source, _| {
                let summary = source.take_summary();
                let Summary { added, updated, unreadable_payloads, .. } = summary;
                if is_following && added + updated > 0 {
                    tracing::info!(
                        "{}: runs added {added}, updated {updated}; unreadable payloads {unreadable_payloads}",
                        source.stream()
                    );
                }
                summary
            });
            match result {
                Err(error) if error.kind() == ErrorKind::Database => return Err(error),
                result => first_failure = first_failure.or(result.err()),
            }
        }
        first_failure.map_or(Ok(()), Err)
    }

    fn rekey(&mut self, keys: &Options) {
        self.0.iter_mut().for_each(|source| source.rekey(keys));
    }
}
