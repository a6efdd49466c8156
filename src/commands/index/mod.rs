//! `rowcast index`: tells the sources apart, runs each, and reports.

mod chain;
mod follow;
mod servers;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, bail};
use indicatif::HumanCount;
use rowcast_cosmos::{CHAIN_STREAM, ChainState, ErrorKind, NodeSource, Options};
use rowcast_engine::{Engine, Error, Report, Source};
use rowcast_sql::{Reader, Target, Writer};
use rowcast_temporal::{Connection, HistoryFiles};
use serde::Serialize;

pub(crate) use chain::chain_options;

use super::histories::{HistoryReport, Outcome};
use super::report::{ChainReport, print_json};
use crate::cli::{IndexFlags, ReportFormat};
use crate::config::Config;
use crate::decoding::Decoding;
use crate::progress::Progress;
use crate::render::printable;
use follow::Passes;

#[derive(Serialize)]
struct IndexReport<'a> {
    #[serde(flatten)]
    chain: Option<ChainReport<'a>>,
    #[serde(flatten)]
    histories: Option<HistoryReport<'a>>,
    warnings: &'a [String],
    seconds: f64,
}

#[derive(Default)]
struct Sources {
    nodes: Vec<NodeSource>,
    files: Vec<PathBuf>,
    servers: Vec<String>,
}

/// `database_flags` are those that another command needs in order to reach the same tables.
pub(crate) fn run(
    flags: IndexFlags,
    config: &Config,
    target: &Target,
    database_flags: &str,
    out: &mut dyn Write,
) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    if flags.namespace.iter().chain(&config.namespace).any(|name| name.trim().is_empty()) {
        bail!("the namespace is empty");
    }
    let decoding = Decoding::load(&flags.decoding, &flags.proto.proto, config)?;
    // Every source is found before the database is touched.
    let options = chain::options(&flags, config, &decoding)?;
    let Sources { nodes, files, servers } = sources(&flags, config, &options)?;
    let (has_chain, has_histories) = (!nodes.is_empty(), !files.is_empty() || !servers.is_empty());
    let follows = options.follow && (has_chain || !servers.is_empty());
    if flags.follow && !follows || follows && nodes.len() > 1 {
        bail!(
            "--follow needs one node's database, or sources of the form temporal://HOST:PORT/NAMESPACE"
        );
    }
    let namespace = flags.namespace.clone().or(config.namespace.clone());
    let files =
        (!files.is_empty()).then(|| HistoryFiles::new(files, namespace, decoding.options.clone()));
    let mut nodes = chain::Nodes { sources: nodes, is_strict: options.strict, config };
    let mut servers = servers::Servers::new(&servers, &flags, config, decoding)?;

    let (mut writer, mut outcome) = (Writer::open(target)?, Outcome::default());
    if let Some(mut files) = files {
        let result =
            Run::new(config, Some("Reading histories".into())).start(&mut files, &mut writer);
        outcome.add(files.take_summary(), &mut writer)?;
        result?;
    }
    let mut repeatable: [&mut dyn Passes; 2] = [&mut nodes, &mut servers];
    if follows {
        follow::follow(&mut repeatable, writer, target, &mut outcome)?;
    } else {
        repeatable
            .iter_mut()
            .try_for_each(|sources| sources.pass(&mut writer, true, &mut outcome))?;
        drop(writer);
    }
    if !has_chain && outcome.is_all_problems() {
        return Ok(outcome.status());
    }

    let stream =
        if has_chain { Reader::open(target)?.streams()?.remove(CHAIN_STREAM) } else { None };
    let state = stream
        .as_ref()
        .map(|stream| ChainState::from_checkpoint(&stream.checkpoint))
        .transpose()?;
    let report = IndexReport {
        chain: state
            .as_ref()
            .zip(stream.as_ref())
            .map(|(state, stream)| ChainReport::new(state, &stream.stores)),
        histories: has_histories.then(|| outcome.report()),
        warnings: &outcome.summary.warnings,
        seconds: started.elapsed().as_millis() as f64 / 1000.0,
    };
    match flags.format.or(config.format()).unwrap_or_default() {
        ReportFormat::Json => print_json(&report, out)?,
        ReportFormat::Table => print(&report, target, database_flags, out)?,
    }
    Ok(outcome.status())
}

fn print(
    report: &IndexReport<'_>,
    target: &Target,
    database_flags: &str,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    report.chain.iter().try_for_each(|chain| chain.print(out))?;
    report.histories.iter().try_for_each(|histories| histories.print(out))?;
    let (what, query) = match &report.chain {
        Some(chain) => {
            (format!("{} entries ", HumanCount(chain.entries())), chain::first_query(target))
        }
        None => (
            String::new(),
            "select workflow_type, status, count(*) as runs from temporal_workflows group by 1, 2"
                .to_owned(),
        ),
    };
    writeln!(out, "\nIndexed {what}into {target} in {:.1} s. Try:\n", report.seconds)?;
    Ok(writeln!(out, "    rowcast sql{} \"{query}\"", printable(database_flags))?)
}

fn sources(flags: &IndexFlags, config: &Config, options: &Options) -> anyhow::Result<Sources> {
    let mut given = flags.sources.clone();
    if given.is_empty() {
        let is_path = |source: &str| source != "-" && !Connection::is_url(source);
        given.extend(
            config
                .source
                .iter()
                .map(|source| if is_path(source) { config.path(source) } else { source.into() }),
        );
    }
    if given.is_empty() {
        bail!("give a source: a node's home, history files, or temporal://HOST:PORT/NAMESPACE");
    }
    let (mut sources, mut unknown) = (Sources::default(), Vec::new());
    for path in given {
        match path.to_str().filter(|text| Connection::is_url(text)) {
            Some(url) => sources.servers.push(url.to_owned()),
            None if path == Path::new("-") || !path.is_dir() && HistoryFiles::recognises(&path) => {
                sources.files.push(path)
            }
            // An archive's numbered files would pass for a snapshot's chunks.
            None if HistoryFiles::begins_with_history(&path) => sources.files.push(path),
            None => match NodeSource::open(&path, options.clone()) {
                Ok(node) => sources.nodes.push(node),
                Err(error) if error.kind() == ErrorKind::Unrecognised || !path.exists() => {
                    if !HistoryFiles::recognises(&path) {
                        unknown.push(error);
                    }
                    sources.files.push(path);
                }
                Err(error) => return Err(error.into()),
            },
        }
    }
    // Among histories, whatever else was named is one more that cannot be read.
    let is_among_histories = sources.files.len() > unknown.len() && sources.nodes.is_empty();
    match unknown.into_iter().next().filter(|_| !is_among_histories) {
        Some(error)
            if error.kind() == ErrorKind::Unrecognised && !error.to_string().contains('\n') =>
        {
            bail!("{error}. Nor is it a Temporal history")
        }
        Some(error) if error.kind() == ErrorKind::Unrecognised => {
            bail!("{error}\n\nIf it packs Temporal histories, unpack it and index the folder")
        }
        Some(error) => Err(error.into()),
        None => Ok(sources),
    }
}

/// One run of the engine.
pub(super) struct Run<'a> {
    pub(super) config: &'a Config,
    /// Without one, no progress is shown.
    pub(super) label: Option<String>,
    pub(super) is_strict: bool,
}

impl<'a> Run<'a> {
    pub(super) fn new(config: &'a Config, label: Option<String>) -> Run<'a> {
        Run { config, label, is_strict: false }
    }

    pub(super) fn start(
        self,
        source: &mut impl Source<Error: Sync + 'static>,
        writer: &mut Writer,
    ) -> anyhow::Result<Report> {
        let Run { config, label, is_strict } = self;
        let mut progress = label.map(|label| Progress::start(printable(&label).into_owned()));
        let engine = config.index.iter().fold(Engine::new().strict(is_strict), |engine, index| {
            engine.index(&index.table, &index.on)
        });
        match engine
            .watch(|event| progress.iter_mut().for_each(|progress| progress.show(event)))
            .run(source, writer)
        {
            Err(error @ Error::Schema(_)) if !config.index.is_empty() => {
                Err(error).context(config.file.display().to_string())
            }
            Err(error @ Error::Undecodable(_)) => Err(error)
                .context("--strict allows nothing in raw_entries from a store that has a layout"),
            Err(Error::Source(error)) => Err(error.into()),
            Err(Error::Sink(error)) => Err(error.into()),
            result => Ok(result?),
        }
    }
}
