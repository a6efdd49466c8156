//! `rowcast diff`.

use std::io::{self, Write};
use std::path::PathBuf;

use indicatif::HumanCount;
use rowcast::{Error, Settings};
use rowcast_cosmos::StoreDifference;
use serde_json::json;

use super::changed::Changed;
use super::report::wants_json;
use crate::cli::DiffFlags;
use crate::progress;
use crate::render::printable;

/// `NODE@HEIGHT`, `NODE` or `HEIGHT`.
fn parse(state: &str) -> (Option<PathBuf>, Option<u64>) {
    if let Ok(height) = state.parse() {
        return (None, Some(height));
    }
    if let Some((node, height)) = state.rsplit_once('@')
        && let Ok(height) = height.parse()
        && !std::fs::exists(state).unwrap_or(false)
    {
        return ((!node.is_empty()).then(|| node.into()), Some(height));
    }
    (Some(state.into()), None)
}

pub(super) fn run(
    flags: &DiffFlags,
    settings: &Settings,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let states = [0, 1].map(|side| parse(&flags.states[side]));
    let states = states.map(|(node, height)| (node, height.or(flags.height)));
    let mut diff = rowcast::diff(settings, states, progress::show())?;

    // Rows are printed as they are found, so the JSON is put together by hand.
    let is_json = wants_json(settings);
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
