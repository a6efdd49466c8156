//! `rowcast export`.

use std::io::{self, Write};

use indicatif::{HumanBytes, HumanCount};
use rowcast::engine::Part;
use rowcast::{Error, Settings, export};
use rowcast_cosmos::HeightSet;
use rowcast_lake::{Blocks, Content, Field, FieldType, Heights, Manifest, Table};

use super::blocks::{WITHOUT_COIN_EVENTS, print_ledger};
use super::report::{print_incomplete, print_json, print_unread, wants_json};
use crate::cli::ExportFlags;
use crate::progress;
use crate::render::printable;

pub(super) fn run(
    flags: &ExportFlags,
    settings: &Settings,
    out: &mut dyn Write,
) -> Result<(), Error> {
    if flags.finish {
        return publish(settings, out);
    }
    let part = flags.part.unwrap_or_default();
    let exporter = export::Exporter::open(settings)?;
    super::index::check_source_flags(&flags.source, settings, exporter.kinds())?;
    let written = exporter.write(part, progress::show())?;
    if part == Part::WHOLE {
        return publish(settings, out);
    } else if wants_json(settings) {
        let report = serde_json::json!({ "part": part.to_string(), "rows": written.rows });
        return Ok(print_json(&report, out)?);
    }
    let rows =
        written.rows.map_or(String::new(), |rows| format!(", with {} rows", HumanCount(rows)));
    let place = printable(&written.place);
    Ok(writeln!(out, "Part {part} is in {place}{rows}. Once all are, publish them with --finish.")?)
}

fn publish(settings: &Settings, out: &mut dyn Write) -> Result<(), Error> {
    let (place, manifest) = &export::publish(settings)?;
    let Manifest { origin, tables, skipped, warnings, unread, incomplete, blocks, .. } = manifest;
    for warning in warnings {
        tracing::warn!("in the manifest: {warning}");
    }
    for (name, reason) in incomplete {
        tracing::warn!("{name} lacks entries, so its counts and sums are too small: {reason}");
    }
    for (name, table) in tables {
        if let Some(first) = table.first_height
            && table.first_height > origin.first_height
        {
            tracing::warn!(
                "{name} answers only from height {first}; before it, its store was absent or not decoded"
            );
        }
        for column in &table.columns {
            explain_type(name, table, column);
        }
    }
    if !skipped.is_empty() {
        let count = skipped.len();
        tracing::warn!(
            "what could not be read is left out; the manifest's `skipped` lists {count}"
        );
    }
    if wants_json(settings) {
        return Ok(print_json(manifest, out)?);
    }

    let filled: Vec<_> = tables.iter().filter(|(_, table)| table.rows() > 0).collect();
    let width = filled.iter().map(|(name, _)| name.len()).fold("table".len(), usize::max);
    writeln!(out, "{:width$}  {:>13}  {:>5}  {:>10}", "table", "rows", "files", "size")?;
    for (name, table) in &filled {
        let bytes = HumanBytes(table.files.iter().map(|file| file.bytes).sum()).to_string();
        let rows = HumanCount(table.rows()).to_string();
        let (name, files) = (printable(name), table.files.len());
        writeln!(out, "{name:width$}  {rows:>13}  {files:>5}  {bytes:>10}")?;
    }
    let empty = tables.len() - filled.len();
    writeln!(out, "\nTables    {}, of which {empty} are empty", tables.len())?;
    match (origin.first_height, origin.height) {
        _ if origin.content == Content::Blocks => {}
        (Some(first), Some(last)) => writeln!(out, "Heights   {first} to {last}")?,
        (None, Some(height)) => writeln!(out, "Height    {height}")?,
        _ => {}
    }
    if let Some(hash) = &origin.app_hash
        && origin.content != Content::Workflows
    {
        writeln!(out, "App hash  {}", printable(hash))?;
        writeln!(out, "Verified  {}", if origin.verified { "yes" } else { "no" })?;
    }
    if let Some(blocks) = blocks {
        print_blocks(blocks, out)?;
    }
    print_unread(unread, out)?;
    print_incomplete(incomplete, out)?;
    Ok(writeln!(out, "Manifest  {}/manifest.json", printable(place))?)
}

fn print_blocks(blocks: &Blocks, out: &mut dyn Write) -> io::Result<()> {
    let set =
        |heights: &Heights| HeightSet::from_iter(heights.iter().map(|&[first, last]| first..=last));
    writeln!(out, "Blocks    {}, with transactions", set(&blocks.heights))?;
    print_ledger(&set(&blocks.ledger), out)?;
    for (heights, cause) in [
        (&blocks.without_results, "have no results, as the node has not kept them"),
        (&blocks.without_coin_events, WITHOUT_COIN_EVENTS),
    ] {
        if !heights.is_empty() {
            writeln!(out, "Hole      heights {} {cause}", set(heights))?;
        }
    }
    Ok(())
}

fn explain_type(name: &str, table: &Table, field: &Field) {
    let Field { name: column, ty, overflow: Some(exact), .. } = field else { return };
    if let count @ 1.. = table.overflows(column) {
        tracing::warn!(
            "an earlier rowcast left {name}.{column} null in {} rows, which a sum leaves out. Export again, to an empty place, or read {exact} too",
            HumanCount(count)
        );
    } else if matches!(ty, FieldType::Double | FieldType::String) {
        let kind = if *ty == FieldType::Double { "a float" } else { "text" };
        tracing::warn!(
            "{name}.{column} is {kind}, as its numbers or their sum do not fit a decimal of 38 digits. {exact} has every digit"
        );
    }
}
