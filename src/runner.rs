//! Runs sources through the engine into one database, and gathers the report.

use std::collections::HashSet;

use rowcast_cosmos::{Aliases, BLOCK_TABLES};
use rowcast_engine::{Engine, Event, History, Shutdown, Sink, Source};
use rowcast_sql::{Target, Writer};
use rowcast_table::SchemaError;
use rowcast_temporal::{Maintenance, Summary};

use crate::monitor::Monitor;
use crate::settings::IndexSetting;
use crate::{Diagnostic, Error, ErrorKind, Progress, Remedy, Report, Settings, archives, inputs};

/// Any source whose errors the library knows how to treat.
pub(crate) trait KnownSource: Source<Error: Into<Error>> {}
impl<S: Source<Error: Into<Error>>> KnownSource for S {}

pub(crate) struct Runner<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) target: Target,
    pub(crate) shutdown: Shutdown,
    pub(crate) monitor: Monitor,
    /// The database is then closed to other users. One that has such values already is either way.
    pub(crate) stores_plaintext: bool,
    /// Whether a source of blocks is read. The indexes on its tables are then its own.
    pub(crate) reads_blocks: bool,
    /// Whether the run is of use even if a follower has the state and the tip.
    pub(crate) may_only_backfill: bool,
    /// From then on, steps are too frequent to be announced.
    pub(crate) has_caught_up: bool,
    /// `None` until it is needed, and again after the database has failed.
    pub(crate) writer: Option<Writer>,
    pub(crate) report: Report,
    /// What steps and warnings call the sources that were unpacked.
    pub(crate) aliases: Aliases,
    pub(crate) watch: &'a mut dyn FnMut(Progress<'_>),
    /// The steps that were announced.
    steps: HashSet<String>,
    /// The warnings and problems that were reported.
    reported: HashSet<String>,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(
        settings: &'a Settings,
        target: Target,
        watch: &'a mut dyn FnMut(Progress<'_>),
    ) -> Runner<'a> {
        let (shutdown, monitor, report, aliases, steps, reported) = Default::default();
        Runner {
            settings,
            target,
            shutdown,
            monitor,
            stores_plaintext: false,
            reads_blocks: false,
            may_only_backfill: false,
            has_caught_up: false,
            writer: None,
            report,
            aliases,
            watch,
            steps,
            reported,
        }
    }

    pub(crate) fn writer(&mut self) -> Result<&mut Writer, Error> {
        let writer = self.take_writer()?;
        Ok(self.writer.insert(writer))
    }

    fn take_writer(&mut self) -> Result<Writer, Error> {
        if let Some(writer) = self.writer.take() {
            return Ok(writer);
        }
        let sql =
            self.settings.after_schema_change.as_deref().map(inputs::read_text).transpose()?;
        let open = if self.stores_plaintext { Writer::open_private } else { Writer::open };
        Ok(open(&self.target)?.after_schema_change(sql))
    }

    pub(crate) fn begin(&mut self, step: &str) {
        if !self.has_caught_up && self.steps.insert(step.to_owned()) {
            (self.watch)(Progress::Began(&self.aliases.rename(step)));
        }
    }

    /// Claims `stream`, unless another process has.
    pub(crate) fn claim(&mut self, stream: &str) -> Result<bool, Error> {
        match self.writer()?.claim(stream) {
            Err(error) if error.kind() == rowcast_sql::ErrorKind::SecondWriter => Ok(false),
            claimed => Ok(claimed.map(|_| true)?),
        }
    }

    /// Whether this run goes on without `stream`, as a follower has it.
    pub(crate) fn leaves_to_another(&mut self, stream: &str) -> Result<bool, Error> {
        let is_left = self.may_only_backfill && !self.claim(stream)?;
        if is_left {
            tracing::info!("Another rowcast is indexing `{stream}`, and that is left to it");
        }
        Ok(is_left)
    }

    /// Reads a source of a chain's blocks, whose tables keep everything anyway.
    pub(crate) fn read_blocks(&mut self, source: &mut impl KnownSource) -> Result<(), Error> {
        let indexes = self.settings.index.iter().filter(|index| is_of_blocks(&index.table));
        self.read(Engine::new(), indexes, source).map(drop)
    }

    /// Reads a source of keys and values, whose tables may keep a history.
    pub(crate) fn read_store(&mut self, source: &mut impl KnownSource) -> Result<(), Error> {
        let engine = Engine::new().strict(self.settings.strict);
        let reads_blocks = self.reads_blocks;
        let indexes =
            self.settings.index.iter().filter(|it| !reads_blocks || !is_of_blocks(&it.table));
        let read = self.read(engine.history(self.settings.history.clone()), indexes, source)?;
        for (store, failure) in read.failures {
            self.warn(format!(
                "store `{store}` has entries that did not decode, and so are in raw_entries and not in their table. There are {}; the first: {}",
                failure.count, failure.first_reason
            ));
        }
        let entries = self.report.entries.entry(source.stream().to_owned()).or_default();
        for (store, counts) in read.stores {
            *entries.entry(store).or_default() += counts;
        }
        Ok(())
    }

    /// Reads a source of histories. `summary` says what it did, whether or not it failed.
    pub(crate) fn read_histories<S: KnownSource>(
        &mut self,
        source: &mut S,
        summary: impl FnOnce(&mut S, bool) -> Summary,
    ) -> Result<(), Error> {
        let result = self.read(Engine::new(), self.settings.index.iter(), source);
        let mut summary = summary(source, result.is_ok());
        for warning in std::mem::take(&mut summary.warnings) {
            self.warn(warning.widen());
        }
        for problem in std::mem::take(&mut summary.problems) {
            let problem = problem.widen();
            if self.reported.insert(problem.message.clone()) {
                (self.watch)(Progress::Problem(&problem));
                self.report.problems.push(problem);
            }
        }
        let scrubbed = if summary.deleted > 0 { self.scrub() } else { Ok(()) };
        self.report.histories.get_or_insert_default().add(summary);
        result.and(scrubbed)
    }

    pub(crate) fn maintain(&mut self, mut task: Maintenance) -> Result<(), Error> {
        self.read_histories(&mut task, |task, _| task.take_summary())?;
        self.scrub()
    }

    /// Removes the bytes of deleted rows from the database's files.
    fn scrub(&mut self) -> Result<(), Error> {
        if !self.writer()?.scrub()? {
            let warning = "a reader keeps what was deleted in the database's -wal file for now";
            self.warn(warning.to_owned());
        }
        Ok(())
    }

    pub(crate) fn warn(&mut self, warning: impl Into<Diagnostic>) {
        let mut warning = warning.into();
        archives::rename(&mut warning, &self.aliases);
        if self.reported.insert(warning.message.clone()) {
            (self.watch)(Progress::Warning(&warning));
            self.report.warnings.push(warning);
        }
    }

    fn read(
        &mut self,
        mut engine: Engine<'a>,
        indexes: impl Iterator<Item = &'a IndexSetting>,
        source: &mut impl KnownSource,
    ) -> Result<rowcast_engine::Report, Error> {
        for index in indexes {
            engine = engine.index(&index.table, &index.on);
        }
        let (mut writer, stream) = (self.take_writer()?, source.stream().to_owned());
        let (monitor, watch) = (&self.monitor, &mut self.watch);
        let engine: Engine<'_> = engine.shutdown(&self.shutdown);
        let observe = |event: Event<'_>| {
            monitor.observe(&stream, event);
            watch(Progress::Engine(event));
        };
        let result = engine.watch(observe).run(source, &mut writer);
        let dropped = writer.take_dropped_guesses();
        self.writer = Some(writer);
        if !dropped.is_empty() {
            self.warn(format!(
                "the layouts no longer have these guesses, so their tables were dropped: {}",
                dropped.join(", ")
            ));
        }
        result.map_err(|error| explain(error, self.settings))
    }
}

fn is_of_blocks(table: &str) -> bool {
    BLOCK_TABLES.iter().any(|own| own.eq_ignore_ascii_case(table))
}

/// Points an engine's error at the setting that it comes from.
pub(crate) fn explain(
    error: rowcast_engine::Error<impl Into<Error> + std::error::Error, rowcast_sql::Error>,
    settings: &Settings,
) -> Error {
    use rowcast_engine::Error::{Schema, Sink, Source, Undecodable};
    let names_tables = matches!(settings.history, Some(History::Of(_)));
    match error {
        Source(error) => error.into(),
        Sink(error) => error.into(),
        Schema(error @ SchemaError::NoSuchTable { .. }) if names_tables => {
            Error::from(error).with(Remedy::ChooseHistoryTables)
        }
        Schema(error) if !settings.index.is_empty() => Error::within(settings.origin())(error),
        Schema(error) => error.into(),
        Undecodable(entry) => Error::new(ErrorKind::Source, entry).with(Remedy::Tolerate),
        error => Error::new(ErrorKind::Source, error),
    }
}
