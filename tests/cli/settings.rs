//! `rowcast.toml`, and which of flag, variable and file wins.

use rowcast_testkit::copy_of;
use serde_json::json;

use crate::harness::{Outcome, repository, rowcast, write};

const SETTINGS: &str = r#"
db = "out.db"
source = "sample-chain"
only = ["guestbook", "staking"]
layout = "guestbook"
proto = "guestbook"
format = "json"

[[index]]
table = "staking_validators"
on = ["description.moniker"]
"#;

#[test]
fn the_file_sets_what_flags_set_however_it_was_saved() {
    let windows = format!("\u{feff}{}", SETTINGS.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let shouted =
        SETTINGS.replace("db =", "DB =").replace("[[index]]", "[[Index]]").replace("json", "JSON");
    for bytes in [SETTINGS.into(), windows.into_bytes(), utf16, shouted.into_bytes()] {
        let folder = copy_of(&repository("examples"));
        let file = folder.path().join("rowcast.toml");
        write(&file, bytes);
        // From elsewhere, as its paths start at its own folder.
        let report = rowcast(&["index", "--config", file.to_str().unwrap()]).json();
        assert_eq!(report["stores_left_out"], json!(["acc", "bank", "upgrade"]));

        let sql = |sql: &str| rowcast(&["sql", sql]).current_dir(&folder).json();
        let note =
            json!([{"id": "2", "text": "Grüße", "signed_at": "2023-11-15T00:13:20.000000Z"}]);
        assert_eq!(
            sql("select id, text, signed_at from guestbook_notes order by id desc limit 1"),
            note
        );
        let plan = sql(
            "explain query plan select * from staking_validators where description ->> 'moniker' = 'Elm'",
        );
        assert!(plan.to_string().contains("staking_validators_description_moniker"), "{plan}");
    }
}

#[test]
fn a_flag_beats_the_variable_which_beats_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let status = || {
        let mut command = rowcast(&["status"]);
        command.current_dir(&folder);
        command
    };
    status().fails(&["rowcast.db"]);
    write(&folder.path().join("rowcast.toml"), "db = 'file.db'");
    status().fails(&["file.db"]);
    status().env("ROWCAST_DB", "variable.db").fails(&["variable.db"]);
    status().env("ROWCAST_DB", "variable.db").args(["--db", "flag.db"]).fails(&["flag.db"]);
}

#[test]
fn a_mistake_is_reported_before_anything_is_written() {
    for (settings, phrases) in [
        ("\nhieght = 5", &["rowcast.toml, line 2", "`hieght`"][..]),
        ("height = 5\nHeight = 6", &["rowcast.toml, line", "given twice"]),
        ("app-hash = 'abc'", &["rowcast.toml", "32 bytes"]),
        ("format = 'yaml'", &["rowcast.toml", "`format`"]),
        (
            "index = [{ table = 'bank_supply', on = 'amont' }]",
            &["rowcast.toml", "no column `amont`"],
        ),
        ("index = [{ table = 'bank_supply', on = 'denom.x' }]", &["rowcast.toml", "is not JSON"]),
        ("layout = 'guestbook'", &["guestbook.toml, line 7", "`sample.guestbook.Note`"]),
        ("db = 'postgres://ada:secret@localhost", &["rowcast.toml, line 1"]),
    ] {
        let folder = copy_of(&repository("examples"));
        write(&folder.path().join("rowcast.toml"), settings);
        assert!(
            !rowcast(&["index", "sample-chain"])
                .current_dir(&folder)
                .fails(phrases)
                .contains("secret")
        );
        assert!(!folder.path().join("rowcast.db").exists());
    }
}

/// A folder with these settings, and a way to run commands in it.
fn with_settings(settings: &str) -> impl Fn(&str) -> std::process::Command + use<> {
    let folder = copy_of(&repository("examples"));
    std::fs::write(folder.path().join("rowcast.toml"), settings).unwrap();
    move |arguments| {
        let mut command = crate::harness::rowcast(&arguments.split(' ').collect::<Vec<_>>());
        command.current_dir(&folder);
        command
    }
}

#[test]
fn forgetting_keeps_to_the_settings_namespace() {
    let run = with_settings("namespace = 'other'");
    run("index histories").succeeds();
    run("index histories --namespace default").succeeds();
    assert_eq!(run("forget order-1002 --format json").json()["runs"]["deleted"], 1);
}

#[test]
fn a_codec_servers_keyring_decrypts_no_index() {
    let run = with_settings("[codec_server]\nkeyring = 'absent.toml'");
    assert_eq!(run("index histories --format json").json()["unreadable_payloads"], 27);
    run("codec-server --listen 0").fails(&["absent.toml"]);
}

#[test]
fn a_chains_flags_are_refused_for_other_sources_and_its_heights_are_its_own() {
    let run = with_settings("follow = true");
    for flag in ["--height 1", "--only bank", &format!("--app-hash {}", "0".repeat(64))] {
        run(&format!("index histories {flag}")).fails(&["is for a chain"]);
    }
    assert_eq!(run("index sample-chain --height 1000 --format json").json()["height"], 1000);

    let run = with_settings("");
    run("index sample-chain").succeeds();
    run("index change-log/changes.jsonl --layout change-log --history game_scores").succeeds();
    assert_eq!(run("prune blocks --keep 1 --format json").json()["before"], 1000);
}

#[test]
fn a_verdict_outlives_its_reader() {
    let run = with_settings("");
    run("index histories").succeeds();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let audit =
        run("keys audit sample --keyring sample-keyring.toml").stdout(writer).output().unwrap();
    assert_eq!(audit.status.code(), Some(3));
}

#[test]
fn a_reader_that_leaves_hides_no_error() {
    let run = with_settings("");
    run("index sample-chain --only bank").succeeds();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    // The first row is buffered, and the second overflows.
    let query = "select abs(column1) from (values (1), (-9223372036854775807 - 1))";
    let output = run("sql --format json").arg(query).stdout(writer).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn a_draft_of_nothing_says_where_to_look() {
    let run = with_settings("");
    run("index sample-chain --only bank").succeeds();
    run("layout suggest absent").fails(&["nothing of that store; `rowcast status` counts it"]);
}

#[cfg(feature = "lake")]
#[test]
fn an_export_is_not_cut_down_by_an_indexs_settings() {
    let run = with_settings("history = ['bank_balances']\nretention = '1h'\nfollow = true");
    assert_eq!(run("export sample-chain --to state --format json").json()["content"], "state");
    let manifest = run("export histories --to runs --format json").json();
    assert_eq!(manifest["tables"]["temporal_workflows"]["files"][0]["rows"], 5);
}
