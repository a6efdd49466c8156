use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;
use indicatif::HumanCount;
use rowcast_cosmos::{CHAIN_STREAM, ChainState, Diff, StoreDifference};
use rowcast_sql::{Reader, Target};
use serde_json::json;

use super::Changed;
use crate::cli::{DiffFlags, ReportFormat};
use crate::commands::index::{given_sources, reading_options};
use crate::config::Config;
use crate::progress;
use crate::render::printable;

/// `NODE@HEIGHT`, `NODE` or `HEIGHT`.
fn parse(state: &str) -> (Option<PathBuf>, Option<u64>) {
    match state.rsplit_once('@').and_then(|(node, height)| Some((node, height.parse().ok()?))) {
        _ if let Ok(height) = state.parse() => (None, Some(height)),
        Some((node, height)) if !std::fs::exists(state).unwrap_or(false) => {
            ((!node.is_empty()).then(|| node.into()), Some(height))
        }
        _ => (Some(state.into()), None),
    }
}

fn default_node(config: &Config, target: anyhow::Result<Target>) -> Option<PathBuf> {
    given_sources(&[], config).into_iter().next().or_else(|| {
        let chain = Reader::open(&target.ok()?).ok()?.streams().ok()?.remove(CHAIN_STREAM)?;
        Some(ChainState::from_checkpoint(&chain.checkpoint).ok()?.source.into())
    })
}

pub(crate) fn run(
    flags: &DiffFlags,
    config: &Config,
    target: anyhow::Result<Target>,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let mut options = reading_options(&flags.reading, config)?;
    options.only = if flags.only.is_empty() { &config.only } else { &flags.only }.clone();
    let [(a, a_height), (b, b_height)] = [0, 1].map(|side| parse(&flags.states[side]));
    let a = a
        .or(b.clone())
        .or_else(|| default_node(config, target))
        .context("name the node, as in `rowcast diff ~/.gaia@100 ~/.gaia@200`")?;
    let mut diff = Diff::open(
        [(&a, a_height.or(flags.height)), (b.as_ref().unwrap_or(&a), b_height.or(flags.height))],
        &options,
    )?;
    diff.warnings()
        .iter()
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .for_each(|warning| progress::warn(warning));

    // Rows are printed as they are found, so the JSON is put together by hand.
    let is_json =
        matches!(flags.reading.format.or(config.format()).unwrap_or_default(), ReportFormat::Json);
    write!(out, "{}", if is_json { "{" } else { "" })?;
    for (name, (path, height, hash)) in ["a", "b"].into_iter().zip(diff.states()) {
        let path = path.display().to_string();
        match is_json {
            true => writeln!(
                out,
                "\"{name}\":{},",
                json!({"source": path, "height": height, "app_hash": hash})
            )?,
            false => writeln!(
                out,
                "{}  {} at height {height}, app hash {hash}",
                name.to_uppercase(),
                printable(&path)
            )?,
        }
    }
    writeln!(out, "{}", if is_json { "\"rows\":[" } else { "" })?;
    let (mut shown, mut hidden, mut written) = (0_u64, 0_u64, io::Result::Ok(()));
    let stores = diff.run(|difference| {
        if difference.is_hidden && !flags.all {
            hidden += 1;
            return true;
        }
        let changed = Changed::new(difference.table, &difference.rows);
        written = match is_json {
            true => serde_json::to_string(&changed)
                .map_err(io::Error::from)
                .and_then(|row| writeln!(out, "{}{row}", if shown > 0 { "," } else { "" })),
            false => changed.print(out),
        };
        shown += 1;
        written.is_ok()
    })?;
    written?;

    if is_json {
        let counts = stores.iter().map(|(store, found)| {
            (store.clone(), json!({"entries": found.entries, "rewritten": found.rewritten}))
        });
        return Ok(writeln!(
            out,
            "],\"hidden\":{hidden},\"stores\":{}}}",
            serde_json::Value::from_iter(counts)
        )?);
    }
    write!(out, "{}", if shown > 0 { "\n" } else { "" })?;
    for (store, StoreDifference { entries, rewritten, .. }) in &stores {
        let again = format!(
            ", and {} have one value but were written at different heights",
            HumanCount(*rewritten)
        );
        writeln!(
            out,
            "Store {}: {} entries differ{}",
            printable(store),
            HumanCount(*entries),
            if *rewritten > 0 { &again } else { "" }
        )?;
    }
    match (stores.is_empty(), hidden) {
        (true, _) => writeln!(out, "No store differs")?,
        (false, 0) => {}
        (false, _) => writeln!(
            out,
            "{} of them change no row, as an index does; --all shows those",
            HumanCount(hidden)
        )?,
    }
    Ok(())
}
