//! `rowcast index`: tells the sources apart, runs each, and reports.

mod chain;
mod servers;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, bail};
use indicatif::HumanCount;
use rowcast_cosmos::{ChainState, ErrorKind, NodeSource};
use rowcast_engine::{Engine, Report, Source};
use rowcast_sql::{Target, Writer};
use rowcast_temporal::{Connection, HistoryFiles};
use serde::Serialize;

use super::histories::{HistoryReport, Outcome};
use super::report::{ChainReport, print_json};
use crate::cli::{IndexFlags, ReportFormat};
use crate::config::Config;
use crate::decoding::Decoding;
use crate::progress::Progress;
use crate::render::printable;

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
    let decoding = Decoding::load(&flags.decoding, &flags.proto, config)?;
    // Every source is found before the database is touched.
    let Sources { nodes, files, servers } = sources(&flags, config, &decoding)?;
    let servers = servers::Servers::new(&servers, &flags, config, &decoding)?;
    let has_histories = !files.is_empty() || !servers.is_empty();

    let (mut writer, mut outcome) = (Writer::open(target)?, Outcome::default());
    let report = chain::index(nodes, &mut writer, config, &mut outcome.summary.warnings)?;
    if !files.is_empty() {
        let namespace = flags.namespace.clone().or(config.namespace.clone());
        let mut source = HistoryFiles::new(files, namespace, decoding.options.clone());
        let result = run_engine(&mut source, &mut writer, config, Some("Reading histories".into()));
        outcome.add(source.take_summary(), &mut writer)?;
        result?;
    }
    servers.index(writer, target, decoding, &mut outcome)?;
    if report.is_none() && outcome.is_all_problems() {
        return Ok(outcome.status());
    }

    let state = report.as_ref().map(|report| {
        anyhow::Ok(ChainState::from_checkpoint(
            report.checkpoint.as_ref().context("the source gave no state")?,
        )?)
    });
    let state = state.transpose()?;
    let report = IndexReport {
        chain: state
            .as_ref()
            .zip(report.as_ref())
            .map(|(state, report)| ChainReport::new(state, &report.stores)),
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

fn sources(flags: &IndexFlags, config: &Config, decoding: &Decoding) -> anyhow::Result<Sources> {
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
    let options = chain::options(flags, config, decoding)?;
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
        Some(error) => Err(error.into()),
        None => Ok(sources),
    }
}

/// Without a `label` it shows no progress.
pub(super) fn run_engine<S>(
    source: &mut S,
    writer: &mut Writer,
    config: &Config,
    label: Option<String>,
) -> anyhow::Result<Report>
where
    S: Source<Error: Sync + 'static>,
{
    let mut progress = label.map(|label| Progress::start(printable(&label).into_owned()));
    let engine = config
        .index
        .iter()
        .fold(Engine::new(), |engine, index| engine.index(&index.table, &index.on));
    match engine
        .watch(|event| progress.iter_mut().for_each(|progress| progress.show(event)))
        .run(source, writer)
    {
        Err(error @ rowcast_engine::Error::Schema(_)) if !config.index.is_empty() => {
            Err(error).context(config.file.display().to_string())
        }
        Err(rowcast_engine::Error::Source(error)) => Err(error.into()),
        Err(rowcast_engine::Error::Sink(error)) => Err(error.into()),
        result => Ok(result?),
    }
}
