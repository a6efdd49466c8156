//! Finds the sources, and keeps the database up to date with them.

mod blocks;
mod input;
pub(crate) mod listing;
pub(crate) mod sources;
mod text;
mod unpack;

use std::path::Path;
use std::sync::Arc;

use rowcast_change_log::ChangeLog;
use rowcast_cosmos::{CHAIN_STREAM, NodeSource};
use rowcast_engine::{Mode, ReadBack, Shutdown, Source, Task};
use rowcast_temporal::{HistoryFiles, ServerSource};

pub use sources::SourceKinds;

use crate::decoding::{Decoding, log_decoding};
use crate::monitor::Monitor;
use crate::runner::Runner;
use crate::{Error, ErrorKind, Progress, Remedy, Report, Scratch, Settings, archives};
use blocks::Blocks;
use input::{Input, ListedFiles, OwnSource, Servers, TableStore};
use sources::Sources;

/// Brings a database up to date with its sources, exactly once.
pub struct Indexer {
    pub(crate) settings: Arc<Settings>,
    pub(crate) sources: Sources,
    pub(crate) decoding: Decoding,
    pub(crate) options: rowcast_cosmos::Options,
    own: Option<Box<dyn Input + Send>>,
}

impl Indexer {
    /// Recognises the sources, and loads layouts, definitions and keys. The database is not touched,
    /// and no archive is unpacked yet. Of a pipe, this waits for the first bytes.
    ///
    /// # Errors
    /// If one of those cannot be read, or the settings do not go together.
    pub fn open(settings: &Settings) -> Result<Indexer, Error> {
        let mut indexer = Indexer::without_sources(settings)?;
        crate::drafts::mark(&mut indexer.options.layouts, settings)?;
        Indexer::find_sources(indexer, settings)
    }

    /// The same for a scratch database, on which the settings' own has no bearing.
    #[cfg(feature = "lake")]
    pub(crate) fn open_for_scratch(settings: &Settings) -> Result<Indexer, Error> {
        Indexer::find_sources(Indexer::without_sources(settings)?, settings)
    }

    fn find_sources(mut indexer: Indexer, settings: &Settings) -> Result<Indexer, Error> {
        indexer.sources = Sources::find(settings, &mut indexer.options)?;
        indexer.check_archives_are_not_followed()?;
        let (kinds, nodes) = (indexer.kinds(), indexer.sources.nodes.len());
        let conflict = if settings.follow && nodes > 1 {
            "only one node's database or stream can be followed at a time"
        } else if kinds.heights && !kinds.chain && settings.height.or(settings.from).is_some() {
            "a height to stop or begin at is for a chain; a change log or a table store is read to its end"
        } else if kinds.chain && !indexer.sources.logs.is_empty() {
            "index a chain and a change log in separate runs, as each has layouts and heights of its own"
        } else {
            return Ok(indexer);
        };
        Err(Error::settings(conflict))
    }

    /// Indexes a program's own `source` in place of the settings' sources. It brings its own decoder.
    ///
    /// # Errors
    /// If the settings do not go together.
    pub fn with_source(
        settings: &Settings,
        source: impl Source<Error: Into<Error>> + 'static,
    ) -> Result<Indexer, Error> {
        let indexer = Indexer::without_sources(settings)?;
        Ok(Indexer { own: Some(Box::new(OwnSource(source))), ..indexer })
    }

    /// Follows the plugin's spool, and deletes the blocks that the database has.
    #[cfg(unix)]
    pub(crate) fn of_spool(settings: &Settings, spool: &Path) -> Result<Indexer, Error> {
        let mut indexer = Indexer::without_sources(settings)?;
        crate::drafts::mark(&mut indexer.options.layouts, settings)?;
        (indexer.options.follow, indexer.options.consume_spool) = (true, true);
        let bases = sources::paths(settings);
        indexer.sources.nodes.push(NodeSource::open_stream(
            spool,
            &bases,
            indexer.options.clone(),
        )?);
        indexer.sources.find_blocks(&indexer.options)?;
        Ok(indexer)
    }

    fn without_sources(settings: &Settings) -> Result<Indexer, Error> {
        if settings.namespace().is_some_and(|name| name.trim().is_empty()) {
            return Err(Error::settings("the namespace is empty"));
        } else if settings.follow && settings.height.is_some() {
            let message = "a height is where to stop, and a follower does not stop";
            return Err(Error::settings(message).with(Remedy::StartFrom));
        }
        let decoding = Decoding::load(settings)?;
        let mut options = decoding.options(settings)?;
        options.height = settings.height;
        options.from = settings.from;
        options.app_hash = settings.app_hash;
        options.memory_stores.clone_from(&settings.memory_store);
        options.only.clone_from(&settings.only);
        options.history = settings.history.is_some();
        options.transactions = settings.transactions;
        options.rpc = sources::rpc(settings);
        options.follow = settings.follow;
        options.resync = settings.resync;
        options.gap_policy.allow_partial = settings.allow_partial;
        options.gap_policy.allow_gaps = settings.allow_gaps;
        let settings = Arc::new(settings.clone());
        Ok(Indexer { settings, sources: Sources::default(), decoding, options, own: None })
    }

    /// What it found. A setting that is for no source of these kinds has no effect.
    pub fn kinds(&self) -> SourceKinds {
        let mut kinds = self.sources.kinds();
        kinds.heights |= self.own.is_some();
        kinds
    }

    /// Whether [`Indexer::run`] goes on until a shutdown: that is asked for, and a source can grow.
    pub fn follows(&self) -> bool {
        let kinds = self.kinds();
        self.options.follow && (kinds.heights || kinds.servers)
    }

    /// Reads the sources into the database. A follower goes on after failures that may pass, such
    /// as a lost connection. `watch` is called on this thread.
    ///
    /// # Errors
    /// If a source or the database fails. The database then stands at its last commit.
    pub fn run(
        self,
        shutdown: &Shutdown,
        mut watch: impl FnMut(Progress<'_>),
    ) -> Result<Report, Error> {
        let settings = Arc::clone(&self.settings);
        let mut runner = Runner::new(&settings, settings.target()?, &mut watch);
        runner.shutdown = shutdown.clone();
        Scratch::remove_abandoned();
        runner.monitor = Monitor::start(self.settings.listen.as_deref())?;
        self.run_with(&mut runner)?;
        Ok(runner.report)
    }

    pub(crate) fn run_with(mut self, runner: &mut Runner<'_>) -> Result<(), Error> {
        runner.stores_plaintext = self.decoding.decrypts();
        let _unpacked = match self.unpack_for(runner) {
            Err(_) if self.follows() && runner.shutdown.is_stopped() => return Ok(()),
            unpacked => unpacked?,
        };
        let aliases = self.options.aliases.clone();
        runner.aliases = aliases.clone();
        let (kinds, follows) = (self.kinds(), self.follows());
        let mode = if follows { Mode::Follow } else { Mode::Once };
        let mirrors = std::mem::take(&mut self.sources.mirrors);
        let rename = |error| archives::renamed(sources::in_buckets(error, &mirrors), &aliases);
        runner.report.has_followed = follows;
        runner.report.histories = kinds.histories.then(Default::default);
        // A database that cannot be opened at the start is most likely named wrongly.
        let writer = runner.writer()?;
        if let Some(blocks) = &self.sources.blocks {
            runner.reads_blocks = blocks.is_wanted(&writer.checkpoints()?)?;
        }
        runner.may_only_backfill = runner.reads_blocks && !follows && self.options.from.is_some();
        if kinds.state && runner.leaves_to_another(CHAIN_STREAM)? {
            self.sources.nodes.clear();
        }
        let inputs = self.take_inputs().map_err(rename)?;
        let shutdown = runner.shutdown.clone();
        let keys = kinds.payloads.then_some(self.decoding);
        rowcast_engine::drive(&mut Indexing { runner, inputs, mode, keys }, mode, &shutdown)
            .map_err(rename)
    }

    /// In the order in which they are read: what ends comes before what may be followed.
    fn take_inputs(&mut self) -> Result<Vec<Box<dyn Input>>, Error> {
        let Sources { nodes, blocks, logs, table_stores, files, pipe, listings, servers, .. } =
            std::mem::take(&mut self.sources);
        let (settings, options) = (&*self.settings, &self.decoding.histories);
        let mut inputs: Vec<Box<dyn Input>> = Vec::new();
        if !files.is_empty() {
            let files = HistoryFiles::new(files, settings.namespace(), options.clone());
            inputs.push(Box::new(match pipe {
                Some((path, pipe)) => files.with_pipe(path, pipe),
                None => files,
            }));
        }
        for listing in listings {
            inputs.push(Box::new(ListedFiles { listing, options: options.clone() }));
        }
        for node in nodes {
            inputs.push(Box::new(node));
        }
        if let Some(blocks) = blocks {
            inputs.push(Box::new(Blocks::new(blocks)));
        }
        for path in logs {
            let decoding = log_decoding(&self.options)?;
            inputs.push(Box::new(ChangeLog::open(&path, decoding, self.options.gap_policy)?));
        }
        for path in table_stores {
            inputs.push(Box::new(TableStore::open(path, settings, options)?));
        }
        let connect = |url: &String| -> Result<_, Error> {
            let connection = settings.connect_to(url)?;
            Ok(ServerSource::new(connection, settings.concurrency(), options.clone())?)
        };
        inputs.push(Box::new(Servers(servers.iter().map(connect).collect::<Result<_, _>>()?)));
        if let Some(own) = self.own.take() {
            inputs.push(own);
        }
        Ok(inputs)
    }
}

/// All sources as one task for the engine's loop.
struct Indexing<'r, 'w> {
    runner: &'r mut Runner<'w>,
    /// Those that are not finished.
    inputs: Vec<Box<dyn Input>>,
    mode: Mode,
    /// `None` if no source takes new keys while it runs.
    keys: Option<Decoding>,
}

impl Indexing<'_, '_> {
    /// Keys are rotated while a follower runs.
    fn reload_keys(&mut self) {
        let Some(keys) = &mut self.keys else { return };
        match keys.reload_keys(self.runner.settings) {
            Ok(false) => {}
            Ok(true) => {
                self.inputs.iter_mut().for_each(|input| input.rekey(&keys.histories));
                tracing::info!("Reloaded the keyring");
            }
            Err(error) => {
                self.runner.warn(format!("the keys that were loaded before stay in use: {error}"));
            }
        }
    }
}

impl Task for Indexing<'_, '_> {
    type Error = Error;

    fn pass(&mut self) -> Result<(), Error> {
        self.reload_keys();
        let mut position = 0;
        while let Some(input) = self.inputs.get_mut(position) {
            input.pass(self.runner)?;
            if self.mode == Mode::Follow && input.can_grow() {
                position += 1;
            } else {
                self.inputs.remove(position);
            }
        }
        Ok(())
    }

    fn is_behind(&self) -> bool {
        self.inputs.iter().any(|input| input.is_behind())
    }

    fn has_news(&mut self) -> bool {
        self.inputs.iter_mut().any(|input| input.has_news())
    }

    fn retrying(&mut self, error: &Error) {
        self.runner.monitor.set_failing(true);
        (self.runner.watch)(Progress::Retrying(error));
        // After a failover, only a new connection reaches the new primary.
        if error.kind() == ErrorKind::Database {
            self.runner.writer = None;
        }
    }

    fn caught_up(&mut self) {
        self.runner.monitor.set_failing(false);
        self.runner.has_caught_up = true;
        if !self.runner.shutdown.is_requested() {
            (self.runner.watch)(Progress::CaughtUp);
        }
    }
}
