//! The closing report of `rowcast export`.

use std::collections::BTreeMap;
use std::io::Write;

use indicatif::{HumanBytes, HumanCount};
use rowcast_engine::Part;
use rowcast_lake::{Content, Field, FieldType, Manifest, Store, Table};

use crate::cli::ReportFormat;
use crate::commands::report::{print_json, print_unread};
use crate::progress;
use crate::render::printable;

/// `tables` are `None` if it was there already.
pub(super) fn part(
    store: &Store,
    part: Part,
    tables: Option<&BTreeMap<String, Table>>,
    format: ReportFormat,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let rows = tables.map(|tables| tables.values().map(Table::rows).sum::<u64>());
    if let ReportFormat::Json = format {
        return Ok(print_json(
            &serde_json::json!({ "part": part.to_string(), "rows": rows }),
            out,
        )?);
    }
    let rows = rows.map_or(String::new(), |rows| format!(", with {} rows", HumanCount(rows)));
    let place = store.to_string();
    Ok(writeln!(
        out,
        "Part {part} is in {}{rows}. Once all are, publish them with --finish.",
        printable(&place)
    )?)
}

pub(super) fn whole(
    store: &Store,
    manifest: &Manifest,
    format: ReportFormat,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let Manifest { origin, tables, skipped, warnings, unread, .. } = manifest;
    warnings.iter().for_each(|warning| progress::warn(&format!("in the manifest: {warning}")));
    for (name, table) in tables {
        if let Some(first) = table.first_height.filter(|first| Some(*first) > origin.first_height) {
            progress::warn(&format!(
                "{name} answers only from height {first}; before it, its store was absent or not decoded"
            ));
        }
        table.columns.iter().for_each(|column| explain_type(name, table, column));
    }
    if !skipped.is_empty() {
        progress::warn(&format!(
            "what could not be read is left out; the manifest's `skipped` lists {}",
            skipped.len()
        ));
    }
    if let ReportFormat::Json = format {
        return Ok(print_json(manifest, out)?);
    }

    let filled: Vec<_> = tables.iter().filter(|(_, table)| table.rows() > 0).collect();
    let width = filled.iter().map(|(name, _)| name.len()).fold("table".len(), usize::max);
    writeln!(out, "{:width$}  {:>13}  {:>5}  {:>10}", "table", "rows", "files", "size")?;
    for (name, table) in &filled {
        let bytes = HumanBytes(table.files.iter().map(|file| file.bytes).sum()).to_string();
        let rows = HumanCount(table.rows()).to_string();
        writeln!(
            out,
            "{:width$}  {rows:>13}  {:>5}  {bytes:>10}",
            printable(name),
            table.files.len()
        )?;
    }
    writeln!(
        out,
        "\nTables    {}, of which {} are empty",
        tables.len(),
        tables.len() - filled.len()
    )?;
    match (origin.first_height, origin.height) {
        (Some(first), Some(last)) => writeln!(out, "Heights   {first} to {last}")?,
        (None, Some(height)) => writeln!(out, "Height    {height}")?,
        _ => {}
    }
    if let Some(hash) = origin.app_hash.as_ref().filter(|_| origin.content != Content::Workflows) {
        writeln!(out, "App hash  {}", printable(hash))?;
        writeln!(out, "Verified  {}", if origin.verified { "yes" } else { "no" })?;
    }
    print_unread(unread, out)?;
    Ok(writeln!(out, "Manifest  {}/manifest.json", printable(&store.to_string()))?)
}

fn explain_type(name: &str, table: &Table, field: &Field) {
    let Field { name: column, ty, overflow: Some(exact), .. } = field else { return };
    if let count @ 1.. = table.overflows(column) {
        progress::warn(&format!(
            "an earlier rowcast left {name}.{column} null in {} rows, which a sum leaves out. Export again, to an empty place, or read {exact} too",
            HumanCount(count)
        ));
    } else if matches!(ty, FieldType::Double | FieldType::String) {
        let kind = if *ty == FieldType::Double { "a float" } else { "text" };
        progress::warn(&format!(
            "{name}.{column} is {kind}, as its numbers or their sum do not fit a decimal of 38 digits. {exact} has every digit"
        ));
    }
}
