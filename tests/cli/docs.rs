//! The manual's commands run, its Rust compiles, and its table reference is what the schemas say.

use std::fmt::Write;
use std::fs;

use rowcast_sql::{Reader, Target};
use rowcast_table::Column;
use rowcast_testkit::ledger::{Form, Ledger};
use rowcast_testkit::{TestDb, copy_of};

use crate::follow::{Node, Running};
use crate::harness::{BINARY, Outcome, index, isolated, repository, rowcast, status};

fn pages() -> Vec<String> {
    let names = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let pages =
        names.map(|name| format!("docs/{}", name.display())).filter(|page| page.ends_with(".md"));
    pages.chain(["README.md".into()]).collect()
}

/// A `console` block holds commands, after `$ `, and lines that they print.
#[test]
fn console_blocks_run_and_print_what_they_show() {
    let mut commands = 0;
    let pages =
        pages().into_iter().filter(|page| cfg!(feature = "lake") || page != "docs/export.md");
    let on_each = TestDb::each().into_iter().map(|db| ("docs/history-queries.md".into(), Some(db)));
    for (page, db) in pages.map(|page| (page, None)).chain(on_each) {
        let text = fs::read_to_string(repository(&page)).unwrap();
        let folder = tempfile::tempdir().unwrap();
        fs::rename(copy_of(&repository("examples")).keep(), folder.path().join("examples"))
            .unwrap();
        for block in text.split("```console").skip(1) {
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
    assert!(commands >= 50);
}

/// Those of `sh` blocks need a node or a server, so only their commands and flags are checked.
#[test]
fn other_commands_have_flags_that_exist() {
    let mut commands = 0;
    for page in pages() {
        let text = fs::read_to_string(repository(&page)).unwrap();
        let blocks = text.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
        for line in blocks.flat_map(str::lines).map(|line| line.split(" #").next().unwrap()) {
            let words: Vec<&str> = line.split_whitespace().collect();
            let is_command = |word: &&&str| {
                word.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
                    && !word.starts_with('-')
            };
            let start =
                words.iter().rposition(|word| *word == "rowcast").map_or(words.len(), |at| at + 1);
            let Some(command) = words.get(start).filter(is_command) else { continue };
            let depth = if ["keys", "layout", "payload"].contains(command) { 2 } else { 1 };
            let help = rowcast(&words[start..start + depth]).arg("--help").succeeds();
            for flag in words[start..].iter().filter(|word| word.starts_with("--")) {
                assert!(help.split([' ', '\n']).any(|known| known == *flag), "{page}: {line}");
            }
            commands += 1;
        }
    }
    assert!(commands >= 20);
}

/// The lines that are not blank, without their indentation.
fn code_lines(text: &str) -> Vec<&str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty()).collect()
}

/// Whether `block` is lines of `source` in a row. A line `// ...` stands for any that are left out.
fn is_excerpt(block: &[&str], mut source: &[&str]) -> bool {
    for run in block.split(|line| *line == "// ...").filter(|run| !run.is_empty()) {
        let Some(start) = source.windows(run.len()).position(|lines| lines == run) else {
            return false;
        };
        source = &source[start + run.len()..];
    }
    true
}

/// `cargo test` compiles every example, and runs the ORM's manual.
#[test]
fn rust_blocks_are_excerpts_of_compiled_code() {
    let crates = fs::read_dir(repository("crates")).unwrap().map(|entry| entry.unwrap().path());
    let folders = crates.chain([repository("")]).map(|package| package.join("examples"));
    let sources: Vec<String> = folders
        .flat_map(|folder| fs::read_dir(folder).into_iter().flatten())
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|ending| ending == "rs"))
        .chain([repository("crates/orm/tests/orm/manual.rs")])
        .map(|path| fs::read_to_string(path).unwrap())
        .collect();

    let mut blocks = 0;
    for page in pages() {
        let text = fs::read_to_string(repository(&page)).unwrap();
        let mut lines = code_lines(&text).into_iter();
        while lines.any(|line| line.starts_with("```rust") || line.starts_with("```rs")) {
            let block: Vec<&str> = lines.by_ref().take_while(|line| *line != "```").collect();
            let is_compiled = sources.iter().any(|source| is_excerpt(&block, &code_lines(source)));
            assert!(is_compiled, "{page}: no example has these lines:\n{}", block.join("\n"));
            blocks += 1;
        }
    }
    assert!(blocks >= 3);
}

#[test]
fn an_excerpt_changes_nothing_and_marks_what_it_leaves_out() {
    let source = ["a", "b", "c"];
    assert!(is_excerpt(&["b", "c"], &source) && is_excerpt(&["a", "// ...", "c"], &source));
    for block in [&["a", "c"][..], &["b", "x"], &["c", "// ...", "a"]] {
        assert!(!is_excerpt(block, &source), "{block:?}");
    }
}

#[test]
fn links_lead_somewhere() {
    let anchor = |heading: &str| {
        heading
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(['`', '\'', ',', '.', ':'], "")
            .replace(' ', "-")
    };
    for page in pages().into_iter().map(|page| repository(&page)) {
        for link in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let link = link.split(')').next().unwrap();
            let (path, part) = link.split_once('#').unwrap_or((link, ""));
            let file = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            let has_part = || {
                fs::read_to_string(&file)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == part)
            };
            assert!(
                link.contains("://") || file.exists() && (part.is_empty() || has_part()),
                "{}: {link}",
                page.display()
            );
        }
    }
}

#[test]
fn the_services_settings_follow_a_node() {
    let (node, db) = (Node::generated(3), TestDb::sqlite());
    let mut command = index(&db, &node.database(1..=3), &["--listen", "127.0.0.1:0", "--config"]);
    let mut follower = Running::start(command.arg(repository("deploy/systemd/rowcast.toml")));
    follower.reaches(&db, 3);
    follower.terminate();
    assert_eq!(status(&db)["history"]["tables"]["bank_balances"], 1);
}

#[test]
fn completions_and_man_pages_come_from_the_flags() {
    assert!(rowcast(&["completions", "bash"]).succeeds().contains("--app-hash"));
    let folder = tempfile::tempdir().unwrap();
    rowcast(&["man"]).arg(folder.path()).succeeds();
    let page = fs::read_to_string(folder.path().join("rowcast-index.1")).unwrap();
    assert!(page.contains(r"\-\-app\-hash"));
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
