//! `rowcast index`: finds the sources, runs each, and reports.

mod chain;
mod follow;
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
pub(crate) use monitor::Monitor;
pub(crate) use run::Run;
pub(crate) use sources::given as given_sources;
pub(crate) use stores::log_decoding;

use super::histories::Outcome;
use crate::cli::IndexFlags;
use crate::config::Config;
use crate::decoding::Decoding;
use crate::inputs;
use follow::Passes;
use sources::Sources;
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

/// What a job has done.
#[derive(Default)]
pub(crate) struct Done {
    outcome: Outcome,
    has_histories: bool,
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
    fn writer(&self) -> anyhow::Result<Writer> {
        let configured =
            self.config.after_schema_change.as_ref().map(|file| self.config.path(file));
        let file = self.flags.following.after_schema_change.clone().or(configured);
        let sql = file.as_deref().map(inputs::read_text).transpose()?;
        Ok(Writer::open(self.target)?.after_schema_change(sql))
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
        let (Job { flags, config, .. }, stop) = (*self, &self.ending.stop);
        if flags.namespace.iter().chain(&config.namespace).any(|name| name.trim().is_empty()) {
            bail!("the namespace is empty");
        }
        let decoding = Decoding::load(&flags.decoding, &flags.proto.proto, config)?;
        let mut options = chain::options(flags, config, &decoding)?;
        (options.history, options.consume_spool) = (self.history().is_some(), spool.is_some());
        options.follow |= spool.is_some();

        // Every source is found before the database is touched.
        let given = sources::given(&flags.sources, config);
        let Sources { mut nodes, logs, table_stores, files, servers } = match spool {
            Some(spool) => Sources {
                nodes: vec![NodeSource::open_stream(spool, &given, options.clone())?],
                ..Sources::default()
            },
            None => Sources::find(given, &options)?,
        };
        let has_heights = !nodes.is_empty() || !logs.is_empty() || !table_stores.is_empty();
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

        let mut done =
            Done { has_histories: !files.is_empty() || !servers.is_empty(), ..Done::default() };
        let namespace = flags.namespace.clone().or(config.namespace.clone());
        let files = (!files.is_empty())
            .then(|| HistoryFiles::new(files, namespace, decoding.options.clone()));
        let mut nodes = Stores::new(self, nodes, &options, self.history());
        let mut logs = Stores::new(self, logs, &options, self.history());
        let mut servers = servers::Servers::new(&servers, self, decoding)?;

        let mut writer = self.writer()?;
        if let Some(mut files) = files {
            let result =
                Run::new(config, Some("Reading histories".into())).start(&mut files, &mut writer);
            done.outcome.add(files.take_summary(), &mut writer)?;
            result?;
        }
        let mut repeatable: [&mut dyn Passes; 4] =
            [&mut nodes, &mut logs, &mut table_stores, &mut servers];
        if follows {
            spool.map_or_else(|| self.ending.stop_on_signals(), |_| Ok(()))?;
            follow::follow(self, &mut repeatable, writer, &mut done.outcome)?;
        } else {
            follow::once(&mut repeatable, &mut writer, &mut done.outcome)?;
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
