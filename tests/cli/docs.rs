//! The manual's commands run, and its table reference is what the schemas say.

use std::fmt::Write;
use std::fs;

use rowcast_sql::{Reader, Target};
use rowcast_table::Column;
use rowcast_testkit::TestDb;
use rowcast_testkit::ledger::{Form, Ledger};

use crate::follow::Node;
use crate::harness::{BINARY, Outcome, copy_of, index, isolated, repository};

/// A `console` block holds commands, after `$ `, and lines that they print.
#[test]
fn console_blocks_run_and_print_what_they_show() {
    let mut commands = 0;
    let pages = [
        "README.md",
        "docs/change-logs.md",
        "docs/histories.md",
        "docs/layouts.md",
        "docs/payloads.md",
        "docs/queries.md",
    ];
    let on_each = TestDb::each().into_iter().map(|db| ("docs/history-queries.md", Some(db)));
    let pages = pages.into_iter().chain(cfg!(feature = "lake").then_some("docs/export.md"));
    for (page, db) in pages.map(|page| (page, None)).chain(on_each) {
        let folder = tempfile::tempdir().unwrap();
        fs::rename(copy_of(&repository("examples")).keep(), folder.path().join("examples"))
            .unwrap();
        for block in fs::read_to_string(repository(page)).unwrap().split("```console").skip(1) {
            for step in block.split("```").next().unwrap().split("\n$ ").skip(1) {
                // A command ends with the first line that leaves no quote open.
                let ends = step
                    .match_indices('\n')
                    .map(|(at, _)| at)
                    .find(|&at| step[..at].matches('"').count().is_multiple_of(2));
                let (command, shown) = step.split_at(ends.unwrap_or(step.len()));
                let command = command.replace("cargo run --release --", "rowcast");
                let script = format!("rowcast() {{ '{BINARY}' \"$@\"; }}; {command}");
                let chosen = db.iter().map(|db| ("ROWCAST_DB", &db.address));
                let printed = isolated("sh")
                    .envs(chosen)
                    .args(["-c", &script])
                    .current_dir(&folder)
                    .succeeds();
                for line in shown.lines().filter(|line| !["", "..."].contains(line)) {
                    assert!(
                        printed.lines().any(|other| other == line),
                        "{page}: no `{line}` in:\n{printed}"
                    );
                }
                commands += 1;
            }
        }
    }
    assert!(commands >= 40);
}

/// `ROWCAST_UPDATE_DOCS=1 cargo test` rewrites it.
#[test]
fn the_table_reference_is_current() {
    const MARK: &str = "<!-- Generated from the schemas by tests/cli/docs.rs. -->\n";
    let db = TestDb::sqlite();
    // A stream does not say which stores there are, so it gets every table.
    let node = Node::generated(1);
    let mut first = node.ledger.state(1).clone();
    first.version("slashing", 4);
    let node = Node::new(Ledger::new(first));
    index(&db, &node.stream(Form::Sized(1), [1]), &["--historical-info"])
        .arg(repository("examples/histories"))
        .succeeds();
    let list = |columns: &[Column]| {
        columns
            .iter()
            .map(|column| {
                format!("`{}` {}", column.name, format!("{:?}", column.ty).to_lowercase())
            })
            .collect::<Vec<_>>()
            .join(", ")
    };
    let mut reference =
        String::from("\n| Table | Key | Other columns | Indexes |\n|---|---|---|---|\n");
    for table in Reader::open(&Target::file(&db.address)).unwrap().tables().unwrap() {
        let indexes = table.indexes().iter().map(|index| {
            index.parts.iter().map(|part| format!("`{part}`")).collect::<Vec<_>>().join(", ")
        });
        let indexes = indexes.collect::<Vec<_>>().join("; ");
        writeln!(
            reference,
            "| `{}` | {} | {} | {indexes} |",
            table.name(),
            list(table.key_columns()),
            list(table.value_columns())
        )
        .unwrap();
    }
    let path = repository("docs/tables.md");
    let page = fs::read_to_string(&path).unwrap();
    let current = format!("{}{MARK}{reference}", page.split_once(MARK).unwrap().0);
    if std::env::var_os("ROWCAST_UPDATE_DOCS").is_some() {
        fs::write(path, &current).unwrap();
    } else {
        assert_eq!(page, current);
    }
}
