use std::fs::File;
use std::io::Write;

use rowcast_testkit::TestDb;
use serde_json::json;

use super::Running;
use crate::harness::{Outcome, everything, index, rowcast, rows, sample, status, write};

const HEADER: &str = r#"{"format": "rowcast-changes", "version": 1, "stream": "game"}"#;
const LAYOUT: &str = "store = 'scores'\nentry = [{ table = 'game_scores', key = 'player:ident', value = 'points:int' }]";
const BLOCKS: [&str; 3] = [
    r#"{"height": 1, "changes": [{"store": "scores", "key": "ada", "value": "1"}, {"store": "scores", "key_hex": "626F", "value_json": 2}]}"#,
    r#"{"height": 2, "changes": [{"store": "scores", "key_base64": "YWRh", "value_base64": "Mw=="}, {"store": "other", "key": "", "value": ""}]}"#,
    r#"{"height": 3, "changes": [{"store": "scores", "key": "bo", "delete": true}]}"#,
];
const HISTORY: [&str; 3] = ["ada|1|1|2", "ada|3|2|null", "bo|2|1|3"];
const VERSIONS: &str = "select player, points, _from, _to from game_scores_history";

#[test]
fn a_log_is_followed_through_half_lines_and_a_rotation() {
    let folder = tempfile::tempdir().unwrap();
    let [log, layout] = ["changes.jsonl", "game.toml"].map(|name| folder.path().join(name));
    write(&layout, LAYOUT);
    for db in TestDb::each() {
        write(&log, format!("\u{feff}{HEADER}\r\n\r\n{}\r\n{}", BLOCKS[0], &BLOCKS[1][..30]));
        let flags = ["--history", "--layout", layout.to_str().unwrap()];
        let report = index(&db, &log, &flags).json();
        assert!(
            report["streams"]["log/game"]["height"] == 1
                && report["warnings"][0].as_str().unwrap().contains("not all written")
        );
        let mut follower = Running::start(index(&db, &log, &flags).arg("--follow"));
        writeln!(File::options().append(true).open(&log).unwrap(), "{}", &BLOCKS[1][30..]).unwrap();
        follower.reaches(&db, 2);
        write(&log.with_extension("new"), [HEADER, BLOCKS[2]].join("\n"));
        std::fs::rename(log.with_extension("new"), &log).unwrap();
        follower.reaches(&db, 3);
        follower.terminate();

        index(&db, &sample(), &[]).succeeds();
        assert_eq!(rows(&db, VERSIONS), HISTORY);
        assert_eq!(rows(&db, "select store from raw_entries where length(key) = 0"), ["other"]);
        let then = rowcast(&[
            "sql",
            "--format",
            "json",
            "--db",
            &db.address,
            "--at",
            "2",
            "select sum(points) as total from game_scores",
        ])
        .json();
        assert_eq!(then, json!([{"total": "5"}]));
        rowcast(&["sql", "--db", &db.address, "--at", "2", "select * from raw_entries"])
            .fails(&["several streams"]);
    }
}

#[test]
fn a_layout_that_comes_later_gets_the_history_too() {
    let (folder, db) = (tempfile::tempdir().unwrap(), TestDb::sqlite());
    let [log, layout] = ["changes", "game.toml"].map(|name| folder.path().join(name));
    write(&layout, LAYOUT);
    write(&log, [&[HEADER], &BLOCKS[..]].concat().join("\n"));
    index(&db, &log, &["--history"]).succeeds();
    assert_eq!(
        rowcast(&["redecode", "--format", "json", "--db", &db.address, "--layout"])
            .arg(&layout)
            .json()["moved"],
        1
    );
    assert_eq!(rows(&db, VERSIONS), HISTORY);
    assert_eq!(rows(&db, "select store from raw_entries_history"), ["other"]);

    write(&layout, LAYOUT.replace("points:int", "points:dec"));
    index(&db, &log, &["--layout"]).arg(&layout).fails(&["game_scores would go stale"]);
    assert_eq!(rows(&db, VERSIONS), HISTORY);
}

#[test]
fn a_log_in_utf16_is_refused_by_its_encoding() {
    let (folder, db) = (tempfile::tempdir().unwrap(), TestDb::sqlite());
    let (log, text) =
        (folder.path().join("changes"), format!("\u{feff}{HEADER}\r\n{}\r\n", BLOCKS[0]));
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        write(&log, text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>());
        index(&db, &log, &[]).fails(&["line 1", "UTF-16", "save it as UTF-8"]);
    }
}

#[test]
fn mistakes_and_gaps_name_their_line() {
    let (folder, db) = (tempfile::tempdir().unwrap(), TestDb::sqlite());
    let log = folder.path().join("changes.jsonl");
    let run = |lines: &[&str], flags: &[&str]| {
        write(&log, lines.join("\n") + "\n");
        index(&db, &log, flags)
    };
    run(&[&HEADER.replace(": 1", ": 2")], &[]).fails(&["line 1", "version 2"]);
    run(&[HEADER, BLOCKS[1]], &[]).fails(&["line 2", "lacks block 1", "--allow-partial"]);
    run(&[BLOCKS[0]], &[]).fails(&["line 1", "header"]);
    run(&[&HEADER.replace('}', r#", "first_height": 2}"#), BLOCKS[0]], &[])
        .fails(&["line 2", "`first_height`"]);
    run(&[HEADER, BLOCKS[0]], &[]).succeeds();
    let before = everything(&db);
    let change = |members: &str| {
        format!(
            r#"{{"height": 2, "changes": [{{"store": "s", "key": "k", "value": "v"}}, {{"store": "s", {members}}}]}}"#
        )
    };
    for (line, phrase) in [
        (change(r#""key": "a""#), "either a value"),
        (change(r#""key": "a", "value": "1", "delete": true"#), "either a value"),
        (change(r#""key": "a", "key_hex": "61", "value": "1""#), "two forms"),
        (change(r#""key_hex": "6", "value": "1""#), "not hex"),
        (change(r#""key": "a", "valeu": "1""#), "unknown field `valeu`"),
        (BLOCKS[0].replace("ada", "eve"), "another block 1"),
        (BLOCKS[2].to_owned(), "lacks block 2"),
        (BLOCKS[0].replace(": 1,", ": 0,"), "comes after a greater one"),
        ("{".to_owned(), "EOF"),
    ] {
        run(&[HEADER, BLOCKS[0], &line], &[]).fails(&["changes.jsonl, line 3", phrase]);
    }
    assert_eq!(everything(&db), before);
    run(&[HEADER, BLOCKS[2]], &["--allow-gaps"]).succeeds();
    assert_eq!(
        status(&db)["streams"]["log/game"]["gaps"],
        json!([{"first": 2, "last": 2, "repaired_at": null}])
    );
}
