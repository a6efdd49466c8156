//! `rowcast.toml`, and which of flag, variable and file wins.

use serde_json::json;

use crate::harness::{Outcome, copy_of, repository, rowcast, write};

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
