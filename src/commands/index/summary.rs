//! The closing report of `rowcast index`.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Instant;

use indicatif::HumanCount;
use rowcast_cosmos::{CHAIN_STREAM, ChainState};
use rowcast_sql::{Answer, Cell, ErrorKind, Reader, Target};
use serde::Serialize;

use super::{Done, Job};
use crate::cli::ReportFormat;
use crate::commands::outcome::HistoryReport;
use crate::commands::report::{ChainReport, Coverage, Stores, print_json, print_unread};
use crate::render::printable;

#[derive(Serialize)]
struct Summary<'a> {
    #[serde(flatten)]
    chain: Option<ChainReport<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    streams: BTreeMap<&'a str, Stream>,
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<Coverage>,
    #[serde(flatten)]
    histories: Option<HistoryReport<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    unread_tables: BTreeMap<String, String>,
    warnings: &'a [String],
    seconds: f64,
}

#[derive(Serialize)]
struct Stream {
    height: Option<u64>,
    stores: Stores,
}

pub(super) fn print(
    job: &Job<'_>,
    done: Done,
    started: Instant,
    database_flags: &str,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let Done { mut outcome, has_histories, read, writer } = done;
    drop(writer);
    if read.is_empty() && outcome.is_all_problems() {
        return Ok(());
    }
    let (streams, history, unread_tables) = match Reader::open(job.target) {
        _ if read.is_empty() && has_histories => Default::default(),
        Ok(mut reader) => {
            (reader.streams()?, Some(Coverage::new(reader.history()?)), reader.unread()?)
        }
        // A follower may be stopped before its first commit, or while the database is away.
        Err(error) if error.kind() == ErrorKind::NotIndexed || job.ending.is_due() => return Ok(()),
        Err(error) => return Err(error.into()),
    };
    let stream = streams.get(CHAIN_STREAM).filter(|_| read.contains_key(CHAIN_STREAM));
    let state = stream.map(|stream| ChainState::from_checkpoint(&stream.checkpoint)).transpose()?;
    if let Some((from, since)) = job
        .flags
        .following
        .from
        .zip(history.as_ref().and_then(Coverage::since))
        .filter(|(from, since)| since > from)
    {
        outcome.warn(format!("history begins at height {since}, and not at {from}: --from only chooses where a new database begins"));
    }
    let chain = state.as_ref().zip(stream).map(|(state, stream)| {
        ChainReport::new(
            state,
            if state.is_rehashed { Some(&stream.stores) } else { read.get(CHAIN_STREAM) },
        )
    });
    let others = read.iter().filter(|(name, _)| *name != CHAIN_STREAM).map(|(name, read)| {
        (
            name.as_str(),
            Stream {
                height: streams.get(name).and_then(|stream| stream.checkpoint.height),
                stores: read.into(),
            },
        )
    });
    let summary = Summary {
        chain,
        streams: others.collect(),
        history,
        histories: has_histories.then(|| outcome.report()),
        unread_tables,
        warnings: &outcome.summary.warnings,
        seconds: started.elapsed().as_millis() as f64 / 1000.0,
    };
    if let ReportFormat::Json = job.flags.source.format.or(job.config.format()).unwrap_or_default()
    {
        return Ok(print_json(&summary, out)?);
    }

    summary.chain.iter().try_for_each(|chain| chain.print(out))?;
    for (name, Stream { height, stores }) in &summary.streams {
        stores.print(out)?;
        writeln!(
            out,
            "Stream    {name}{}",
            height.map_or(String::new(), |height| format!(", at height {height}"))
        )?;
    }
    summary.history.iter().try_for_each(|history| history.print(out))?;
    print_unread(&summary.unread_tables, out)?;
    summary.histories.iter().try_for_each(|histories| histories.print(out))?;
    let (what, next) = match &summary.chain {
        Some(chain) => (format!("{} entries ", HumanCount(chain.entries())), Some(first_query(job.target))),
        None => (String::new(), has_histories.then(|| "select workflow_type, status, count(*) as runs from temporal_workflows group by 1, 2".to_owned())),
    };
    writeln!(out, "\nIndexed {what}into {} in {:.1} s. Try:\n", job.target, summary.seconds)?;
    Ok(match next {
        Some(query) => writeln!(out, "    rowcast sql{} \"{query}\"", printable(database_flags)),
        None => writeln!(out, "    rowcast schema{}", printable(database_flags)),
    }?)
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
