//! `rowcast index`.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;
use std::time::Instant;

use indicatif::HumanCount;
use rowcast::{Error, Indexer, Report, Settings, Shutdown, SourceKinds};
use rowcast_cosmos::{CHAIN_STREAM, HeightSet};
use rowcast_sql::{Answer, Cell, ErrorKind, Reader, Target};
use serde::Serialize;

use super::blocks::BlockReport;
use super::histories::HistoryReport;
use super::report::{ChainReport, Coverage, Newer, Stores, print_json, print_unread, wants_json};
use super::{exit_status, shell_word};
use crate::cli::{Cli, IndexFlags, SourceFlags};
use crate::render::printable;
use crate::{advice, merge, progress, signals};

#[derive(Serialize)]
struct Summary<'a> {
    #[serde(flatten)]
    chain: Option<ChainReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    blocks: Option<BlockReport>,
    /// What the node's block store has, if that was not read.
    #[serde(skip_serializing_if = "Option::is_none")]
    unread_blocks: Option<&'a HeightSet>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    streams: BTreeMap<&'a str, Stream>,
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<Coverage>,
    #[serde(flatten)]
    histories: Option<HistoryReport>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    unread_tables: BTreeMap<String, String>,
    #[serde(flatten)]
    newer: Newer,
    warnings: Vec<String>,
    seconds: f64,
}

#[derive(Serialize)]
struct Stream {
    height: Option<u64>,
    stores: Stores,
}

pub(super) fn run(
    cli: &Cli,
    flags: &IndexFlags,
    settings: &Settings,
    out: &mut dyn Write,
) -> Result<ExitCode, Error> {
    let started = Instant::now();
    let signals = signals::Watcher::start()?;
    let indexer = Indexer::open(settings)?;
    let kinds = indexer.kinds();
    check_source_flags(&flags.source, settings, kinds)?;
    if flags.following.follow && !indexer.follows() {
        return Err(Error::settings(
            "--follow needs one node's database, RPC or stream, a change log, a table store, or sources of the form temporal://HOST:PORT/NAMESPACE",
        ));
    } else if flags.following.history.is_some() && kinds.chain && !kinds.state {
        return Err(Error::settings(
            "--history is for a chain's state, and the source has only blocks, which are all kept anyway",
        ));
    } else if flags.following.history.is_some() && !kinds.heights {
        return Err(Error::settings(
            "--history needs a node, a change log that begins with its header, or a table store; Temporal's histories are kept whole anyway",
        ));
    }
    let shutdown = if indexer.follows() { signals.follow()? } else { Shutdown::new() };
    let report = indexer.run(&shutdown, progress::show())?;
    if !report.is_all_problems() {
        let printed = print(cli, flags.following.from, settings, &report, started, out);
        // A follower may be stopped while the database is away.
        if !shutdown.is_requested() {
            printed?;
        }
    }
    Ok(exit_status(report.is_complete()))
}

/// The settings file may serve several sources, but a flag that would do nothing is a mistake.
pub(super) fn check_source_flags(
    flags: &SourceFlags,
    settings: &Settings,
    kinds: SourceKinds,
) -> Result<(), Error> {
    for (flag, is_given, needs_state) in [
        ("--app-hash", flags.app_hash.is_some(), true),
        ("--height", flags.height.is_some(), false),
        ("--only", !flags.only.is_empty(), true),
        ("--transactions", flags.transactions, false),
    ] {
        if is_given && !kinds.chain {
            return Err(Error::settings(format!(
                "{flag} is for a chain; other sources are read whole, to their end, and have no app hash"
            )));
        } else if is_given && needs_state && !kinds.state {
            return Err(Error::settings(format!(
                "{flag} is for a chain's state, and the source has only blocks; also give the node's home or a snapshot"
            )));
        }
    }
    if flags.connection.query.is_some() && !kinds.servers {
        return Err(Error::settings(
            "--query needs a source of the form temporal://HOST:PORT/NAMESPACE",
        ));
    } else if kinds.payloads {
        merge::note_unused_keys(settings);
    }
    Ok(())
}

/// The flags that another command needs in order to reach `target`.
fn database_flags(cli: &Cli, target: &Target) -> String {
    let mut flags = String::new();
    if let Some(file) = &cli.config {
        flags += &format!(" --config {}", shell_word(&file.display().to_string()));
    }
    // A target displays with its schema, and without its password.
    if cli.db.is_some() && cli.db != std::env::var("ROWCAST_DB").ok() {
        flags += &format!(" --db {}", shell_word(&target.to_string()));
    } else if let Some(schema) = &cli.schema {
        flags += &format!(" --schema {}", shell_word(schema));
    }
    printable(&flags).into_owned()
}

fn print(
    cli: &Cli,
    from: Option<u64>,
    settings: &Settings,
    report: &Report,
    started: Instant,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let (target, read, has_histories) =
        (settings.target()?, &report.entries, report.histories.is_some());
    let (streams, blocks, history, unread_tables, newer) = match Reader::open(&target) {
        _ if read.is_empty() && has_histories => Default::default(),
        Ok(mut reader) => {
            let blocks = rowcast::stored_blocks(&mut reader)?.map(BlockReport::new);
            let (history, newer) = (Coverage::new(reader.history()?), reader.newer_modules()?);
            (reader.streams()?, blocks, Some(history), reader.unread()?, Newer::from(newer))
        }
        // A follower may be stopped before its first commit.
        Err(error) if error.kind() == ErrorKind::NotIndexed => return Ok(()),
        Err(error) => return Err(error.into()),
    };
    let mut warnings = advice::explain_all(&report.warnings);
    if let (Some(from), Some(since)) = (from, history.as_ref().and_then(Coverage::since))
        && since > from
        && (settings.history.is_some() || blocks.is_none())
    {
        let warning = format!(
            "history begins at height {since}, and not at {from}: --from only chooses where the history of a new database begins"
        );
        tracing::warn!("{warning}");
        warnings.push(warning);
    }
    if !read.is_empty() {
        for warning in advice::explain_all(&rowcast::unmatched_layouts(settings)?) {
            tracing::warn!("{warning}");
            warnings.push(warning);
        }
    }
    let (mut chain, mut others) = (None, BTreeMap::new());
    for (name, tally) in read {
        let stream = streams.get(name);
        if name == CHAIN_STREAM {
            chain = stream.map(|stream| ChainReport::new(stream, Some(tally))).transpose()?;
        } else {
            let height = stream.and_then(|stream| stream.checkpoint.height);
            others.insert(name.as_str(), Stream { height, stores: tally.into() });
        }
    }
    let summary = Summary {
        chain,
        blocks,
        unread_blocks: report.unread_blocks.as_ref(),
        streams: others,
        history,
        histories: HistoryReport::new(report),
        unread_tables,
        newer,
        warnings,
        seconds: started.elapsed().as_millis() as f64 / 1000.0,
    };
    if wants_json(settings) {
        return Ok(print_json(&summary, out)?);
    }

    summary.chain.iter().try_for_each(|chain| chain.print(out))?;
    summary.blocks.iter().try_for_each(|blocks| blocks.print(summary.chain.as_ref(), out))?;
    if let Some(heights) = summary.unread_blocks {
        writeln!(
            out,
            "Not read  the node's blocks {heights}: --transactions reads their transactions and events"
        )?;
    } else if report.has_unread_archive_blocks {
        writeln!(
            out,
            "Not read  the archive's blocks: --transactions reads their transactions and events"
        )?;
    }
    for (name, Stream { height, stores }) in &summary.streams {
        stores.print(out)?;
        let height = height.map_or(String::new(), |height| format!(", at height {height}"));
        writeln!(out, "Stream    {name}{height}")?;
    }
    summary.history.iter().try_for_each(|history| history.print(out))?;
    summary.newer.print(out)?;
    print_unread(&summary.unread_tables, out)?;
    summary.histories.iter().try_for_each(|histories| histories.print(out))?;
    let what =
        summary.chain.as_ref().map(|chain| format!("{} entries ", HumanCount(chain.entries())));
    let (what, flags) = (what.unwrap_or_default(), database_flags(cli, &target));
    writeln!(out, "\nIndexed {what}into {target} in {:.1} s. Try:\n", summary.seconds)?;
    let query = if summary.blocks.is_some()
        && (summary.chain.is_none() || settings.transactions == Some(true))
    {
        "select type, count(*) as messages from messages group by 1 order by 2 desc limit 10"
    } else if summary.chain.is_some() {
        match main_denom(&target) {
            Some(denom) => &format!(
                "select address, amount from bank_balances where denom = '{denom}' order by amount desc limit 10"
            ),
            None => "select store, count(*) as entries from raw_entries group by store",
        }
    } else if has_histories {
        "select workflow_type, status, count(*) as runs from temporal_workflows group by 1, 2"
    } else {
        return Ok(writeln!(out, "    rowcast schema{flags}")?);
    };
    Ok(writeln!(out, "    rowcast sql{flags} \"{query}\"")?)
}

/// The chain's main denom, if its balances can be queried.
fn main_denom(target: &Target) -> Option<String> {
    const DENOMS: [&str; 3] = [
        "select bond_denom from staking_params",
        "select denom from bank_supply where denom not like '%/%' order by amount desc limit 1",
        "select denom from bank_supply limit 1",
    ];
    // It is pasted into a shell, and anyone can name a denom.
    let is_plain = |denom: &str| {
        denom.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/:._-".contains(&byte))
    };
    let mut reader = Reader::open(target).ok()?;
    reader.query("select 1 from bank_balances limit 1", &mut Answer::default()).ok()?;
    DENOMS.iter().find_map(|query| {
        let mut answer = Answer::default();
        reader.query(query, &mut answer).ok()?;
        match answer.rows.pop()?.pop()? {
            Cell::Text(denom) if is_plain(&denom) => Some(denom),
            _ => None,
        }
    })
}
