//! An audit, for people.

use std::io::{self, Write};

use rowcast::audit::{Audit, ClearField, KeyUse, User};
use rowcast_sql::Cell;

use crate::advice::explain;
use crate::render::{Printer, Table, printable};

fn number(count: u64) -> Cell {
    Cell::Number(count.to_string())
}

fn row(key: &KeyUse) -> Vec<Cell> {
    vec![
        Cell::Text(key.key.clone()),
        number(key.open_runs),
        number(key.schedules),
        number(key.closed_runs),
        number(key.standalone),
        number(key.unknown_runs),
        number(key.past_runs),
        Cell::Text(key.verdict.into()),
    ]
}

pub(super) fn print(audit: &Audit, out: &mut dyn Write) -> io::Result<()> {
    let header = [
        "key",
        "open runs",
        "Schedules",
        "closed runs",
        "standalone",
        "from files",
        "only here",
        "can retire",
    ];
    Table::new(&mut *out).print_all(&header, audit.keys.iter().map(row).collect())?;
    audit.covers.iter().try_for_each(|server| writeln!(out, "Covers {}", printable(server)))?;
    audit.leaves_out.iter().try_for_each(|what| writeln!(out, "Leaves out {}", printable(what)))?;
    for key in audit.keys.iter().filter(|key| !key.active && !key.needed_by.is_empty()) {
        writeln!(out, "\nKey {} is needed by, among others:", key.key)?;
        for User { kind, namespace, id, run_id } in &key.needed_by {
            let run_id = run_id.as_deref().unwrap_or_default();
            let line = format!("  {kind:15}  {namespace}  {id}  {run_id}");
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
        Table::new(&mut *out).print_all(&["workflow type", "field", "payloads"], rows.collect())?;
    }
    if !audit.gaps.is_empty() {
        writeln!(out, "\nNo key can be cleared, as:")?;
        audit.gaps.iter().try_for_each(|gap| writeln!(out, "  {}", printable(&explain(gap))))?;
    }
    writeln!(out, "\nAn audit cannot see:")?;
    audit.cannot_see.iter().try_for_each(|what| writeln!(out, "  {what}"))
}
