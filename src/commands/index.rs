//! `rowcast index`.

use std::io::Write;
use std::time::Instant;

use anyhow::{Context, bail};
use indicatif::HumanCount;
use rowcast_cosmos::{ChainState, NodeSource, Options};
use rowcast_engine::{Engine, Report, StoreCounts};
use rowcast_sql::{Answer, Cell, Reader, Target, Writer};
use serde::Serialize;

use super::report::{ChainReport, print_json};
use crate::cli::{IndexFlags, ReportFormat};
use crate::config::Config;
use crate::inputs;
use crate::progress::{self, Progress};
use crate::render::printable;

#[derive(Serialize)]
struct IndexReport<'a> {
    #[serde(flatten)]
    chain: ChainReport<'a>,
    warnings: &'a [String],
    seconds: f64,
}

/// `database_flags` are those that another command needs in order to reach the same tables.
pub(crate) fn run(
    flags: IndexFlags,
    config: &Config,
    target: &Target,
    database_flags: &str,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let started = Instant::now();
    let options = options(&flags, config)?;
    // Every source is found before the database is touched.
    let sources = config
        .paths(&flags.sources, &config.source)
        .into_iter()
        .map(|path| NodeSource::open(path, options.clone()));
    let sources: Vec<NodeSource> = sources.collect::<Result<_, _>>()?;
    if sources.is_empty() {
        bail!("give a source, such as a node's home: rowcast index ~/.gaia");
    }

    let mut writer = Writer::open(target)?;
    let (mut report, mut warnings) = (Report::default(), Vec::new());
    for (position, mut source) in sources.into_iter().enumerate() {
        let result = index(&mut source, &mut writer, config);
        let failures = result.iter().flat_map(|report| &report.failures).map(|(store, failure)| {
            format!(
                "store `{store}` has entries that did not decode, and so are in raw_entries and not in their table. There are {}; the first: {}",
                HumanCount(failure.count),
                failure.first_reason
            )
        });
        for warning in source.warnings().iter().cloned().chain(failures) {
            progress::warn(&warning);
            warnings.push(warning);
        }
        report = match position {
            0 => result?,
            _ => result.with_context(|| {
                format!("the sources before {} are indexed, but it is not", source.path().display())
            })?,
        };
    }
    drop(writer);

    let chain =
        ChainState::from_checkpoint(&report.checkpoint.context("the source gave no state")?)?;
    let chain = ChainReport::new(&chain, &report.stores);
    let seconds = started.elapsed().as_millis() as f64 / 1000.0;
    match flags.format.or(config.format()).unwrap_or_default() {
        ReportFormat::Json => {
            print_json(&IndexReport { chain, warnings: &warnings, seconds }, out)?
        }
        ReportFormat::Table => {
            chain.print(out)?;
            let entries = HumanCount(report.stores.values().map(StoreCounts::entries).sum());
            writeln!(out, "\nIndexed {entries} entries into {target} in {seconds:.1} s. Try:\n")?;
            writeln!(
                out,
                "    rowcast sql{} \"{}\"",
                printable(database_flags),
                first_query(target)
            )?;
        }
    }
    Ok(())
}

fn index(source: &mut NodeSource, writer: &mut Writer, config: &Config) -> anyhow::Result<Report> {
    let mut progress =
        Progress::start(format!("Reading {}", printable(&source.path().to_string_lossy())));
    let engine = config
        .index
        .iter()
        .fold(Engine::new(), |engine, index| engine.index(&index.table, &index.on));
    match engine.watch(|event| progress.show(event)).run(source, writer) {
        Err(error @ rowcast_engine::Error::Schema(_)) if !config.index.is_empty() => {
            Err(error).context(config.file.display().to_string())
        }
        result => Ok(result?),
    }
}

fn options(flags: &IndexFlags, config: &Config) -> anyhow::Result<Options> {
    let names = |given: &[String], configured: &[String]| {
        if given.is_empty() { configured } else { given }.to_vec()
    };
    let configured_hash = config.app_hash.as_deref().map(str::parse).transpose();

    let mut options = Options::default();
    options.height = flags.height.or(config.height);
    options.app_hash =
        flags.app_hash.or(configured_hash.with_context(|| config.file.display().to_string())?);
    options.memory_stores = names(&flags.memory_store, &config.memory_store);
    options.only = names(&flags.only, &config.only);
    options.bech32_prefix = flags.bech32_prefix.clone().or(config.bech32_prefix.clone());
    options.module_versions =
        config.module_version.clone().into_iter().chain(flags.module_version.clone()).collect();
    for path in config.paths(&flags.layout, &config.layout) {
        options.layouts.extend(inputs::layouts(&path)?);
    }
    for path in config.paths(&flags.proto, &config.proto) {
        options.descriptors.push(inputs::descriptors(&path)?);
    }
    Ok(options)
}

/// A query that shows something of this chain: if it can, the top holders of its main denom.
fn first_query(target: &Target) -> String {
    const DENOMS: [&str; 3] = [
        "select bond_denom from staking_params",
        "select denom from bank_supply where denom not like '%/%' order by amount desc limit 1",
        "select denom from bank_supply limit 1",
    ];
    // It is pasted into a shell, and anyone can name a denom.
    let is_plain = |denom: &str| {
        denom.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/:._-".contains(&byte))
    };
    let denom = Reader::open(target).ok().and_then(|mut reader| {
        reader.query("select 1 from bank_balances limit 1", &mut Answer::default()).ok()?;
        DENOMS.iter().find_map(|query| {
            let mut answer = Answer::default();
            reader.query(query, &mut answer).ok()?;
            match answer.rows.pop()?.pop()? {
                Cell::Text(denom) if is_plain(&denom) => Some(denom),
                _ => None,
            }
        })
    });
    match denom {
        Some(denom) => format!(
            "select address, amount from bank_balances where denom = '{denom}' order by amount desc limit 10"
        ),
        None => "select store, count(*) as entries from raw_entries group by store".to_owned(),
    }
}
