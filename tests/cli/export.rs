//! Exports, by their manifests. Their rows are read by DuckDB and Spark, under `interop/lake`.

use std::collections::BTreeMap;
use std::path::Path;

use rowcast_testkit::ledger::Form;
use serde_json::Value;

use crate::follow::Node;
use crate::harness::{Outcome, repository, rowcast, write};

fn export(source: &Path, to: &Path, flags: &[&str]) -> std::process::Command {
    let mut command = rowcast(&["export", "--format", "json"]);
    command.arg(source).arg("--to").arg(to).args(flags);
    command
}

fn in_parts(source: &Path, parts: u32, flags: &[&str]) -> Value {
    let to = tempfile::tempdir().unwrap();
    for part in 0..parts {
        export(source, to.path(), flags).args(["--part", &format!("{part}/{parts}")]).succeeds();
    }
    export(source, to.path(), &["--finish"]).json()
}

fn counts(manifest: &Value) -> BTreeMap<&String, u64> {
    let rows = |table: &Value| {
        table["files"].as_array().unwrap().iter().map(|file| file["rows"].as_u64().unwrap()).sum()
    };
    manifest["tables"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, table)| (name, rows(table)))
        .collect()
}

#[test]
fn parts_add_up_to_the_whole_across_stores_that_come_and_go() {
    let mut node = Node::generated(3);
    node.ledger.push(|state| _ = state.set("notes", &[b"a"], "1").set("notes", &[b"b"], "2"));
    node.ledger.push(|state| _ = state.0.remove("notes")).push(|_| {});
    let last = node.ledger.height();
    let (home, snapshot) = (node.database(1..=last), node.snapshot(last - 2));
    for (source, parts, flags) in
        [(&home, 9, &["--history"][..]), (&home, 2, &["--from", "3"]), (&snapshot, 3, &[])]
    {
        let (whole, split) = (in_parts(source, 1, flags), in_parts(source, parts, flags));
        assert_eq!(counts(&split), counts(&whole), "{flags:?}");
        assert_eq!((&split["app_hash"], &split["units"]), (&whole["app_hash"], &whole["units"]));
        let raw = if flags.is_empty() { "raw_entries" } else { "raw_entries_changes" };
        assert!(counts(&split)[&raw.to_owned()] >= 2);
    }
}

#[test]
fn parts_of_a_node_that_moved_on_are_not_published() {
    let node = Node::generated(3);
    let (home, to) = (node.database(1..=3), node.path("out"));
    export(&home, &to, &["--part", "0/2", "--height", "2"]).succeeds();
    export(&home, &to, &["--part", "1/2"]).succeeds();
    export(&home, &to, &["--finish"])
        .fails(&["one has height 2, and the other height 3", "--height"]);
    assert!(!to.join("manifest.json").exists());
}

#[test]
fn two_keys_for_one_row_are_found_across_parts() {
    let mut node = Node::generated(1);
    node.ledger.push(|state| _ = state.set("game", &[b"1ada"], "1").set("game", &[b"2ada"], "2"));
    let entry = |prefix| {
        format!("[[entry]]\ntable = 'scores'\nkey = \"'{prefix}' player:text\"\nvalue = 'int'\n")
    };
    write(&node.path("game.toml"), format!("store = 'game'\n{}{}", entry(1), entry(2)));
    let (home, to) = (node.database(1..=node.ledger.height()), node.path("out"));
    for part in ["0/2", "1/2"] {
        export(&home, &to, &["--only", "game", "--part", part, "--layout"])
            .arg(node.path("game.toml"))
            .succeeds();
    }
    export(&home, &to, &["--finish"]).fails(&["parts 0 and 1", "rows of scores with the same key"]);
}

#[test]
fn what_is_read_in_order_is_exported_whole_or_not_at_all() {
    let node = Node::generated(3);
    let (stream, to) = (node.stream(Form::Sized(1), 1..=3), node.path("out"));
    export(&stream, &to, &["--part", "0/2"]).fails(&["is a stream"]);
    export(&node.snapshot(2), &to, &["--part", "0/2", "--history"]).fails(&["is a snapshot"]);
    export(&repository("examples/change-log/changes.jsonl"), &to, &["--part", "0/2"])
        .fails(&["--part needs"]);
    export(&node.snapshot(2), &to, &[])
        .arg(repository("examples/histories"))
        .fails(&["one source"]);
    assert!(!to.exists());
    let manifest = export(&stream, &to, &["--history"]).json();
    assert_eq!([&manifest["first_height"], &manifest["height"]], [1, 3]);
    assert_eq!(counts(&manifest)[&"blocks".to_owned()], 3);
}

#[test]
fn a_manifest_of_something_else_is_left_alone() {
    let to = tempfile::tempdir().unwrap();
    for (text, problem) in
        [("{\"name\": \"app\"}", "not as rowcast writes it"), ("{\"format\": 2}", "upgrade")]
    {
        write(&to.path().join("manifest.json"), text);
        export(&repository("examples/histories"), to.path(), &[]).fails(&[problem]);
        assert_eq!(std::fs::read_dir(&to).unwrap().count(), 1);
    }
}
