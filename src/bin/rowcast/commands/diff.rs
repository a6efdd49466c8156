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
        if is_json {
            let state = json!({"source": path, "height": height, "app_hash": hash});
            writeln!(out, "\"{name}\":{state},")?;
        } else {
            let (name, path) = (name.to_uppercase(), printable(&path));
            writeln!(out, "{name}  {path} at height {height}, app hash {hash}")?;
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
        written = if is_json { print_item(&changed, shown, out) } else { changed.print(out) };
        shown += 1;
        written.is_ok()
    })?;
    written?;

    if is_json {
        let counts = stores.iter().map(|(store, found)| {
            (store.clone(), json!({"entries": found.entries, "rewritten": found.rewritten}))
        });
        let counts = serde_json::Value::from_iter(counts);
        return Ok(writeln!(out, "],\"hidden\":{hidden},\"stores\":{counts}}}")?);
    }
    write!(out, "{}", if shown > 0 { "\n" } else { "" })?;
    for (store, StoreDifference { entries, rewritten, .. }) in &stores {
        write!(out, "Store {}: {} entries differ", printable(store), HumanCount(*entries))?;
        if *rewritten > 0 {
            let count = HumanCount(*rewritten);
            write!(out, ", and {count} have one value but were written at different heights")?;
        }
        writeln!(out)?;
    }
    if stores.is_empty() {
        writeln!(out, "No store differs")?;
    } else if hidden > 0 {
        let count = HumanCount(hidden);
        writeln!(out, "{count} of them change no row, as an index does; --all shows those")?;
    }
    Ok(())
}

fn print_item(changed: &Changed, position: u64, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}{}", if position > 0 { "," } else { "" }, serde_json::to_string(changed)?)
}
