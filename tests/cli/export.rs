//! Exports, by their manifests. Their rows are read in `blocks/parquet.rs`, and under `interop/lake`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rowcast_testkit::ledger::{Form, Ledger};
use serde_json::Value;

use crate::follow::Node;
use crate::harness::{BINARY, Outcome, isolated, repository, rowcast, write};

pub(crate) fn export(source: &Path, to: &Path, flags: &[&str]) -> std::process::Command {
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
    export(&node.snapshot(2), &to, &["--history"]).fails(&["is a snapshot"]);
    export(&repository("examples/change-log/changes.jsonl"), &to, &["--part", "0/2"])
        .fails(&["a part needs"]);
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

#[test]
fn a_table_says_from_which_height_it_was_decoded() {
    let mut first = Node::generated(1).ledger.state(1).clone();
    first.version("bank", 1);
    let mut node = Node::new(Ledger::new(first));
    node.ledger.push(|_| {}).push(|state| _ = state.version("bank", 4)).push(|_| {});
    let home = node.database(1..=4);
    for parts in [1, 4] {
        let manifest = in_parts(&home, parts, &["--history"]);
        let first = |table: &str| &manifest["tables"][table]["first_height"];
        assert_eq!([first("auth_accounts_changes"), first("bank_balances_changes")], [1, 3]);
        assert!(manifest["warnings"][0].as_str().unwrap().contains("bank"));
    }
}

#[test]
fn a_table_that_was_not_read_is_left_out_with_the_reason() {
    let mut node = Node::generated(1);
    node.ledger.push(|state| {
        _ = state.set("game", &[b"1ada"], "1").set("game", &[b"1bo"], "no number").set(
            "game",
            &[b"2cy"],
            "no number",
        )
    });
    node.ledger.push(|state| _ = state.set("game", &[b"1ada"], "no number")).push(|_| {});
    let entry = |table, prefix| {
        format!("[[entry]]\ntable = '{table}'\nkey = \"'{prefix}' player:text\"\nvalue = 'int'\n")
    };
    let layout = node.path("game.toml");
    write(&layout, format!("store = 'game'\n{}{}", entry("scores", 1), entry("bans", 2)));
    let (home, layout) = (node.database(1..=node.ledger.height()), layout.to_str().unwrap());
    for parts in [1, 3] {
        let state =
            in_parts(&home, parts, &["--only", "game", "--height", "2", "--layout", layout]);
        assert_eq!(counts(&state)[&"scores".to_owned()], 1);
        assert!(state["unread"]["bans"].as_str().unwrap().contains("could be decoded"));
        assert!(state["unread"]["scores"].is_null() && state["tables"]["bans"].is_null());

        // Its earlier changes would say that the score was then deleted.
        let changes = in_parts(&home, parts, &["--history", "--layout", layout]);
        assert!(changes["unread"]["scores_changes"].as_str().unwrap().contains("could be decoded"));
        assert!(counts(&changes).keys().all(|table| !table.starts_with("scores")));
    }
    let to = node.path("out");
    let report = rowcast(&["export", "--layout", layout, "--to"]).arg(&to).arg(&home).succeeds();
    assert!(report.contains("Not read  bans") && !to.join("bans").exists(), "{report}");
}

#[test]
fn payloads_that_cannot_be_read_are_not_passed_in_silence() {
    let (folder, histories) = (tempfile::tempdir().unwrap(), repository("examples/histories"));
    let (keyring, to) = (folder.path().join("wrong.toml"), folder.path().join("out"));
    write(&keyring, format!("[keys]\nsample = {{ base64 = '{}=' }}", "A".repeat(43)));
    export(&histories, &to, &["--keyring"])
        .arg(&keyring)
        .fails(&["27 payloads", "--skip-unreadable"]);
    let manifest = export(&histories, &to, &[]).json();
    assert!(manifest["warnings"][0].as_str().unwrap().contains("temporal_payloads"));

    let file = manifest["tables"]["temporal_events"]["files"][0]["path"].as_str().unwrap();
    write(&to.join(file), "cut");
    export(&histories, &to, &[]).fails(&[file, "has changed"]);
}

#[test]
fn keys_in_a_url_are_not_shown() {
    for url in ["s3://id:hunter2@bucket/x", "s3a://id:hunter2/x@bucket", "https://hunter2@host/x"] {
        let message =
            export(&repository("examples/histories"), url.as_ref(), &[]).fails(&["credentials"]);
        assert!(!message.contains("hunter2"));
    }
}

#[test]
fn other_input_is_not_taken_for_a_retry() {
    let folder = tempfile::tempdir().unwrap();
    let (source, to) = (folder.path().join("in"), folder.path().join("out"));
    let history = |id: u32| {
        format!(
            r#"{{"events": [{{"eventId": 1, "eventType": "WorkflowExecutionStarted", "taskId": {id:65500}}}]}}"#
        )
    };
    (100..103).for_each(|id| write(&source.join(format!("{id}.json")), history(id)));
    export(&source, &source.join("out"), &[]).fails(&["inside the source"]);
    assert_eq!(export(&source, &to, &[]).json(), export(&source, &to, &[]).json());
    // The change is beyond what all parts look at.
    write(&source.join("101.json"), history(999));
    export(&source, &to, &[]).fails(&["files have changed"]);

    std::fs::create_dir(folder.path().join("-")).unwrap();
    let piped = |id: u32| {
        let mut command = export("-".as_ref(), "piped".as_ref(), &[]);
        command
            .current_dir(&folder)
            .stdin(std::fs::File::open(source.join(format!("{id}.json"))).unwrap());
        command
    };
    piped(100).succeeds();
    piped(102).fails(&["finished export"]);
}

/// Every file and folder under `root`, by its path from there.
fn entries(root: &Path) -> BTreeMap<String, std::fs::Metadata> {
    let mut found = BTreeMap::new();
    for entry in std::fs::read_dir(root).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            found.extend(
                entries(&entry.path()).into_iter().map(|(path, it)| (format!("{name}/{path}"), it)),
            );
        }
        found.insert(name, entry.metadata().unwrap());
    }
    found
}

#[test]
fn only_the_files_of_the_manifest_ever_lie_in_a_tables_folder() {
    let (to, source) = (tempfile::tempdir().unwrap(), crate::harness::sample());
    let to = to.path();
    let in_sight = || {
        let files =
            entries(to).into_iter().filter(|(_, about)| about.is_file()).map(|(path, _)| path);
        let is_in_sight = |path: &String| path.contains(".parquet") || !path.starts_with("_parts/");
        files.filter(is_in_sight).collect::<BTreeSet<_>>()
    };
    // An attempt that is killed before it commits leaves its files and no record.
    export(&source, to, &["--part", "0/2"]).succeeds();
    std::fs::remove_file(to.join("_parts/00000-of-00002.json")).unwrap();
    for part in ["0/2", "1/2"] {
        export(&source, to, &["--part", part]).succeeds();
    }
    assert_eq!(in_sight(), BTreeSet::new());

    // Attempts of rowcast 0.1.0 wrote straight to a table's folder.
    write(&to.join("bank_balances/part-00000-0123456789abcdef-00001.parquet"), "left over");
    let manifest = export(&source, to, &["--finish"]).json();
    let files = manifest["tables"]
        .as_object()
        .unwrap()
        .values()
        .flat_map(|it| it["files"].as_array().unwrap());
    let listed = files.map(|file| file["path"].as_str().unwrap()).chain(["manifest.json"]);
    assert_eq!(in_sight(), listed.map(String::from).collect());
    assert!(entries(&to.join("_parts")).keys().all(|name| name.ends_with(".json")));

    // As after a kill just before the last write.
    std::fs::remove_file(to.join("manifest.json")).unwrap();
    assert_eq!(export(&source, to, &["--finish"]).json(), manifest);
}

#[cfg(unix)]
#[test]
fn an_export_with_keys_is_private_and_leaves_other_files_alone() {
    use std::os::unix::fs::PermissionsExt;
    let (folder, histories) = (tempfile::tempdir().unwrap(), repository("examples/histories"));
    let keyring = repository("examples/sample-keyring.toml");
    let run = |to: &Path, flags: &[&str]| {
        let (mut shell, own) = (isolated("sh"), export(&histories, to, flags));
        shell
            .args(["-c", r#"umask 022 && exec "$@""#, "sh", BINARY])
            .args(own.get_args())
            .succeeds()
    };
    let is_open = |about: &std::fs::Metadata| about.permissions().mode() & 0o077 != 0;
    let open = |to: &Path| {
        let all = entries(to).into_iter().chain([(".".to_owned(), to.metadata().unwrap())]);
        all.filter(|(_, about)| is_open(about)).map(|(path, _)| path).collect::<Vec<_>>()
    };
    let [plain, new, empty, used] =
        ["plain", "new", "empty", "used"].map(|name| folder.path().join(name));
    run(&plain, &[]);
    assert_eq!(open(&plain).len(), entries(&plain).len() + 1);

    std::fs::create_dir(&empty).unwrap();
    write(&used.join("notes.txt"), "mine");
    for path in [&empty, &used, &used.join("notes.txt")] {
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    let keys = ["--keyring", keyring.to_str().unwrap()];
    for (to, expected) in [(&new, &[][..]), (&empty, &[]), (&used, &["notes.txt", "."])] {
        for part in ["0/2", "1/2"] {
            run(to, &[&keys[..], &["--part", part]].concat());
            assert_eq!(open(to), expected);
        }
        run(to, &["--finish"]);
        assert_eq!(open(to), expected);
    }

    // A group that was let in afterwards stays, and one from before does not.
    let again = [&keys[..], &["--part", "0/2"]].concat();
    isolated("chmod").args(["-R", "g+rX"]).arg(&new).succeeds();
    run(&new, &again);
    run(&new, &["--finish"]);
    assert_eq!(open(&new).len(), entries(&new).len() + 1);
    std::fs::remove_file(new.join("_parts/private")).unwrap();
    run(&new, &again);
    assert_eq!(open(&new), [""; 0]);

    // One that is open to all is closed by running it again.
    isolated("chmod").args(["-R", "go+rX"]).arg(&new).succeeds();
    run(&new, &again);
    assert_eq!(open(&new), [""; 0]);
}
