//! An audit, for people.

use std::io::{self, Write};

use rowcast_sql::{Cell, Output};

use rowcast::audit::{Audit, ClearField, User};

use crate::advice::explain;
use crate::render::{Printer, Table, printable};

fn table(
    header: &[&str],
    rows: impl Iterator<Item = Vec<Cell>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut table = Table::new(out);
    table.columns(header.iter().map(|name| (*name).to_owned()).collect())?;
    rows.into_iter().try_for_each(|row| table.row(row))?;
    table.finish()
}

fn number(count: u64) -> Cell {
    Cell::Number(count.to_string())
}

pub(super) fn print(audit: &Audit, out: &mut dyn Write) -> io::Result<()> {
    let rows = audit.keys.iter().map(|key| {
        let counts = [
            key.open_runs,
            key.schedules,
            key.closed_runs,
            key.standalone,
            key.unknown_runs,
            key.past_runs,
        ]
        .map(number);
        [Cell::Text(key.key.clone())]
            .into_iter()
            .chain(counts)
            .chain([Cell::Text(key.verdict.into())])
            .collect()
    });
    table(
        &[
            "key",
            "open runs",
            "Schedules",
            "closed runs",
            "standalone",
            "from files",
            "only here",
            "can retire",
        ],
        rows,
        out,
    )?;
    audit.covers.iter().try_for_each(|server| writeln!(out, "Covers {}", printable(server)))?;
    audit.leaves_out.iter().try_for_each(|what| writeln!(out, "Leaves out {}", printable(what)))?;
    for key in audit.keys.iter().filter(|key| !key.active && !key.needed_by.is_empty()) {
        writeln!(out, "\nKey {} is needed by, among others:", key.key)?;
        for User { kind, namespace, id, run_id } in &key.needed_by {
            let line = format!(
                "  {kind:15}  {namespace}  {id}  {}",
                run_id.as_deref().unwrap_or_default()
            );
            writeln!(out, "{}", printable(line.trim_end()))?;
        }
    }
    for key in &audit.keys {
        if let Some(problem) = &key.problem {
            writeln!(out, "\nKey {} cannot be had here: {}", key.key, printable(problem))?;
        }
    }
    if !audit.in_clear.is_empty() {
        writeln!(out, "\nIn clear (search attributes always are):")?;
        let rows = audit.in_clear.iter().map(|ClearField { workflow_type, field, payloads }| {
            vec![Cell::Text(workflow_type.clone()), Cell::Text(field.clone()), number(*payloads)]
        });
        table(&["workflow type", "field", "payloads"], rows, out)?;
    }
    if !audit.gaps.is_empty() {
        writeln!(out, "\nNo key can be cleared, as:")?;
        audit.gaps.iter().try_for_each(|gap| writeln!(out, "  {}", printable(&explain(gap))))?;
    }
    writeln!(out, "\nAn audit cannot see:")?;
    audit.cannot_see.iter().try_for_each(|what| writeln!(out, "  {what}"))
}
