//! `rowcast index`: finds the sources, runs each, and reports.

mod chain;
mod follow;
mod listing;
mod monitor;
mod run;
mod servers;
mod sources;
mod stores;
mod summary;
mod table_store;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use anyhow::bail;
use rowcast_cosmos::{CHAIN_STREAM, NodeSource, Options};
use rowcast_engine::{ChangeLog, History, Tally};
use rowcast_sql::{Target, Writer};
use rowcast_temporal::HistoryFiles;

pub(crate) use chain::{chain_options, reading_options};
pub(crate) use follow::Ending;
pub(crate) use listing::Listing;
pub(crate) use monitor::Monitor;
pub(crate) use run::Run;
pub(crate) use sources::{Sources, given as given_sources};
pub(crate) use stores::log_decoding;

use super::outcome::Outcome;
use crate::cli::IndexFlags;
use crate::config::Config;
use crate::decoding::{Decoding, open_writer};
use crate::inputs;
use follow::{Database, Passes};
use stores::Stores;
use table_store::TableStore;

#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub(crate) flags: &'a IndexFlags,
    pub(crate) config: &'a Config,
    pub(crate) target: &'a Target,
    pub(crate) monitor: &'a Monitor,
    pub(crate) ending: &'a Ending,
}

/// What a job is to read, and how.
pub(crate) struct Task {
    pub(super) sources: Sources,
    pub(super) decoding: Decoding,
    pub(super) options: Options,
}

/// What a job has done.
#[derive(Default)]
pub(crate) struct Done {
    pub(super) outcome: Outcome,
    has_histories: bool,
    /// Unless it was used to follow.
    pub(super) writer: Option<Writer>,
    /// The entries that were read, by stream.
    read: BTreeMap<String, Tally>,
}

/// `database_flags` are those that another command needs in order to reach the same tables.
pub(crate) fn run(
    mut flags: IndexFlags,
    config: &Config,
    target: &Target,
    database_flags: &str,
    out: &mut dyn Write,
) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    flags.settle();
    let (monitor, ending) = (
        Monitor::start(flags.following.listen.as_deref().or(config.listen.as_deref()))?,
        Ending::default(),
    );
    let job = Job { flags: &flags, config, target, monitor: &monitor, ending: &ending };
    let done = job.execute(None)?;
    let status = done.outcome.status();
    summary::print(&job, done, started, database_flags, out)?;
    Ok(status)
}

impl Job<'_> {
    fn writer(&self, holds_plaintext: bool) -> anyhow::Result<Writer> {
        let configured =
            self.config.after_schema_change.as_ref().map(|file| self.config.path(file));
        let file = self.flags.following.after_schema_change.clone().or(configured);
        let sql = file.as_deref().map(inputs::read_text).transpose()?;
        Ok(open_writer(self.target, holds_plaintext)?.after_schema_change(sql))
    }

    fn history(&self) -> Option<History> {
        let given = self
            .flags
            .following
            .history
            .as_ref()
            .map(|tables| tables.split(',').map(str::to_owned).collect());
        let mut tables: Vec<String> = given.or(self.config.history.clone())?;
        tables.retain(|table| !table.trim().is_empty() && !table.eq_ignore_ascii_case("all"));
        Some(if tables.is_empty() { History::All } else { History::Of(tables) })
    }

    /// With a `spool`, it follows that, for the plugin that fills it.
    pub(crate) fn execute(&self, spool: Option<&Path>) -> anyhow::Result<Done> {
        self.read(self.task(spool)?)
    }

    pub(super) fn namespace(&self) -> Option<String> {
        self.flags.source.namespace.clone().or(self.config.namespace.clone())
    }

    /// Every source is found before the database is touched.
    pub(super) fn task(&self, spool: Option<&Path>) -> anyhow::Result<Task> {
        let (flags, config) = (&self.flags.source, self.config);
        if flags.namespace.iter().chain(&config.namespace).any(|name| name.trim().is_empty()) {
            bail!("the namespace is empty");
        }
        let decoding = Decoding::load(&flags.decoding, &flags.proto.proto, config)?;
        let mut options = chain::options(self.flags, config, &decoding)?;
        (options.history, options.consume_spool) = (self.history().is_some(), spool.is_some());
        options.follow |= spool.is_some();

        let given = sources::given(&flags.sources, config);
        let sources = match spool {
            Some(spool) => Sources {
                nodes: vec![NodeSource::open_stream(spool, &given, options.clone())?],
                ..Sources::default()
            },
            None => Sources::find(
                given,
                &options,
                flags.instance_credentials || config.instance_credentials,
            )?,
        };
        let of_chain = [
            ("--app-hash", flags.app_hash.is_some()),
            ("--height", flags.height.is_some()),
            ("--only", !flags.only.is_empty()),
        ];
        if let Some((flag, _)) =
            of_chain.iter().find(|(_, is_given)| *is_given && sources.nodes.is_empty())
        {
            bail!(
                "{flag} is for a chain; other sources are read whole, to their end, and have no app hash"
            );
        }
        Ok(Task { sources, decoding, options })
    }

    pub(super) fn read(&self, mut task: Task) -> anyhow::Result<Done> {
        let mirrors = std::mem::take(&mut task.sources.mirrors);
        self.read_mirrored(task).map_err(|error| sources::in_buckets(error, &mirrors))
    }

    fn read_mirrored(&self, task: Task) -> anyhow::Result<Done> {
        let (Job { flags, config, .. }, stop) = (*self, &self.ending.stop);
        let Task { sources, decoding, options } = task;
        let Sources { mut nodes, logs, table_stores, files, listings, servers, .. } = sources;
        let has_table_stores = !table_stores.is_empty();
        let has_heights = !nodes.is_empty() || !logs.is_empty() || has_table_stores;
        let follows = options.follow && (has_heights || !servers.is_empty());
        if flags.following.follow && !follows || follows && nodes.len() > 1 {
            bail!(
                "--follow needs one node's database or stream, a change log, a table store, or sources of the form temporal://HOST:PORT/NAMESPACE"
            );
        } else if flags.following.history.is_some() && !has_heights {
            bail!(
                "--history needs a node, a change log that begins with its header, or a table store; Temporal's histories are kept whole anyway"
            );
        }
        if nodes.is_empty() && has_heights && options.height.or(options.from).is_some() {
            bail!(
                "--height and --from are for a chain; a change log or a table store is read to its end"
            );
        }
        for node in &mut nodes {
            node.report_tip_to(self.monitor.tip(CHAIN_STREAM));
            node.stop_on(Arc::clone(stop));
        }
        let logs = self.change_logs(&logs, !nodes.is_empty(), &options)?;
        let table_stores = table_stores.iter().map(|path| TableStore::open(path, &options, self));
        let mut table_stores =
            Stores::new(self, table_stores.collect::<Result<_, _>>()?, &options, self.history());

        let has_histories = !files.is_empty() || !listings.is_empty() || !servers.is_empty();
        let mut done = Done { has_histories, ..Done::default() };
        if has_histories || has_table_stores {
            decoding.note_unused_keys();
        }
        let holds_plaintext = decoding.decrypts();
        let of_histories = decoding.options.clone();
        let mut nodes = Stores::new(self, nodes, &options, self.history());
        let mut logs = Stores::new(self, logs, &options, self.history());
        let mut servers = servers::Servers::new(&servers, self, decoding)?;

        let mut database = Database::open(self, holds_plaintext)?;
        let mut label = Some("Reading histories".to_owned());
        let mut read_files = |mut files: HistoryFiles, listing: Option<&Listing>| {
            let retries = follows && files.can_be_read_again();
            database.persist(retries, |writer| {
                let result = Run::new(config, label.take()).start(&mut files, writer);
                let mut summary = files.take_summary();
                if result.is_err() && retries {
                    // The next try counts these runs again.
                    (summary.added, summary.updated, summary.unchanged) = (0, 0, 0);
                }
                listing.iter().for_each(|listing| listing.name_sources(&mut summary));
                let added = done.outcome.add(summary, writer);
                result.and(added)
            })
        };
        if !files.is_empty() {
            read_files(HistoryFiles::new(files, self.namespace(), of_histories.clone()), None)?;
        }
        for listing in &listings {
            listing.each_batch(|batch| {
                read_files(
                    HistoryFiles::of(batch, self.namespace(), of_histories.clone()),
                    Some(listing),
                )
            })?;
        }
        let mut repeatable: [&mut dyn Passes; 4] =
            [&mut nodes, &mut logs, &mut table_stores, &mut servers];
        if follows {
            // The plugin has signals of its own.
            if !options.consume_spool {
                self.ending.stop_on_signals()?;
            }
            done.outcome.follows = true;
            follow::follow(self, &mut repeatable, database, &mut done.outcome)?;
        } else {
            follow::once(&mut repeatable, database.writer()?, &mut done.outcome)?;
            done.writer = database.into_writer();
        }
        done.read = nodes.read.into_iter().chain(logs.read).chain(table_stores.read).collect();
        Ok(done)
    }

    fn change_logs(
        &self,
        paths: &[PathBuf],
        has_chain: bool,
        options: &Options,
    ) -> anyhow::Result<Vec<ChangeLog>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        } else if has_chain {
            bail!(
                "index a chain and a change log in separate runs, as each has layouts and heights of its own"
            );
        }
        let decoding = log_decoding(options)?;
        let open = |path: &PathBuf| {
            let mut log = ChangeLog::open(path, decoding.clone(), options.leniency)?;
            log.stop_on(Arc::clone(&self.ending.stop));
            Ok(log)
        };
        paths.iter().map(open).collect()
    }
}
