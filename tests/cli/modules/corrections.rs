//! Correcting a guess loses no history, nothing that a user has built, and no bytes.

use std::path::PathBuf;

use rowcast_testkit::TestDb;
use rowcast_testkit::ledger::Ledger;
use serde_json::json;

use super::guesses::{counts, redecode, start};
use crate::follow::Node;
use crate::harness::{Outcome, everything, index, rowcast, rows, state, status, write};

const SCORES: &str = "{ table = 'scores', key = '0x01 player:text', value = 'points:int' }";
const BANS: &str = "{ table = 'bans', key = '0x02 player:text', value = 'points:int' }";
const VERSIONS: &str = "select points, _from, _to from scores_history";
const ADA: [&str; 3] = ["1|1|2", "2|2|3", "3|3|null"];

/// Three blocks, in each of which Ada has another score.
fn game() -> Node {
    let mut first = start();
    first.set("game", &[b"\x01ada"], "1").set("game", &[b"\x02ada"], "9").set("shop", &[b"a"], "5");
    let mut node = Node::new(Ledger::new(first));
    for points in ["2", "3"] {
        node.ledger.push(|state| _ = state.set("game", &[b"\x01ada"], points));
    }
    node
}

fn layout(node: &Node, top: &str, entries: &[&str]) -> PathBuf {
    let file = node.path("game.toml");
    write(&file, format!("{top}\nstore = 'game'\nentry = [{}]", entries.join(", ")));
    file
}

fn guess(node: &Node, entries: &[&str]) -> PathBuf {
    layout(node, "guess = true", entries)
}

#[test]
fn a_history_that_the_raw_table_lacks_is_kept_or_the_change_is_refused() {
    let node = game();
    let home = node.database(1..=3);
    for db in TestDb::each() {
        index(&db, &home, &["--history", "scores", "--layout"])
            .arg(guess(&node, &[SCORES]))
            .succeeds();
        db.execute("create index mine on scores (player)");

        redecode(&db, &guess(&node, &[BANS, SCORES])).succeeds();
        assert_eq!(rows(&db, VERSIONS), ADA);

        let before = db.contents();
        let (scaled, renamed) = (SCORES.replace(":int", ":dec"), SCORES.replace("scores", "other"));
        for entries in [&[BANS, &scaled][..], &[BANS, &renamed], &[BANS]] {
            let (file, phrases) = (guess(&node, entries), ["from height 1", "drop scores_history"]);
            redecode(&db, &file).fails(&phrases);
            index(&db, &home, &["--layout"]).arg(&file).fails(&phrases);
        }
        index(&db, &home, &[]).fails(&["would go stale"]);
        assert!(db.contents() == before);

        redecode(&db, &layout(&node, "", &[BANS, SCORES])).succeeds();
        assert_eq!(rows(&db, VERSIONS), ADA);
        assert_eq!(rows(&db, "select store from raw_entries"), ["shop"]);
        db.execute("drop index mine");
    }
}

#[test]
fn only_decoding_again_makes_a_history_anew_and_only_from_entries_that_were_raw() {
    let node = game();
    let (home, scaled) = (node.database(1..=3), SCORES.replace(":int", ":dec"));
    let db = TestDb::sqlite();
    index(&db, &home, &["--history", "--layout"]).arg(guess(&node, &[SCORES])).succeeds();
    index(&db, &node.snapshot(3), &["--layout"])
        .arg(guess(&node, &[&scaled]))
        .fails(&["rowcast redecode"]);
    index(&db, &home, &["--layout"]).arg(guess(&node, &[&scaled])).succeeds();
    assert_eq!(rows(&db, VERSIONS), ADA.map(|version| format!("0.{}{version}", "0".repeat(17))));

    let db = TestDb::sqlite();
    index(&db, &home, &["--history", "--layout"]).arg(layout(&node, "", &[SCORES])).succeeds();
    index(&db, &home, &["--layout"]).arg(guess(&node, &[SCORES])).succeeds();
    redecode(&db, &guess(&node, &[&scaled])).fails(&["raw_entries does not have it"]);
    assert_eq!(rows(&db, VERSIONS), ADA);
}

#[test]
fn what_a_user_has_built_on_a_guess_is_kept_or_named() {
    let node = game();
    let home = node.database(1..=3);
    for db in TestDb::each() {
        index(&db, &home, &["--history", "--layout"]).arg(guess(&node, &[SCORES])).succeeds();
        db.execute("create index by_player on scores (player); create view best as select points from scores");
        db.execute("create view past as select points from scores_history");

        redecode(&db, &guess(&node, &[&SCORES.replace("0x01", "0x02")])).succeeds();
        assert_eq!(rows(&db, "select * from best union select * from past"), ["9"]);
        for height in 1..=3 {
            assert_eq!(state(&db, Some(height))["scores"], ["ada|9"]);
        }

        let (before, file) = (db.contents(), guess(&node, &[BANS]));
        redecode(&db, &file).fails(&["table scores", "index by_player, view best. Drop"]);
        assert!(db.contents() == before);
        db.execute("drop index by_player; drop view best");
        redecode(&db, &file).fails(&["table scores_history", "view past. Drop"]);
        db.execute("drop view past");
        let report = redecode(&db, &file).json();
        assert!(report["warnings"].to_string().contains("were dropped: scores"), "{report}");
    }
}

#[test]
fn two_keys_for_one_row_are_refused_before_a_guess_is_cleared() {
    let node = game();
    let clashing = BANS.replace("bans", "scores");
    for db in TestDb::each() {
        index(&db, &node.snapshot(3), &["--layout"]).arg(guess(&node, &[SCORES, BANS])).succeeds();
        let before = db.contents();
        for top in ["guess = true", ""] {
            redecode(&db, &layout(&node, top, &[SCORES, &clashing])).fails(&["one row of scores"]);
        }
        assert!(db.contents() == before);
    }

    // The row that is in the way has no raw entry.
    let (db, marked) = (TestDb::sqlite(), BANS.replace(" }", ", guess = true }"));
    index(&db, &node.snapshot(3), &["--layout"])
        .arg(layout(&node, "", &[SCORES, &marked]))
        .succeeds();
    let before = db.contents();
    redecode(&db, &layout(&node, "", &[SCORES, &clashing])).fails(&["one row of scores"]);
    assert!(db.contents() == before);
}

#[test]
fn a_guess_whose_layout_is_not_given_is_left_alone() {
    let (node, shop) =
        (game(), "store = 'shop'\nentry = [{ table = 'tills', key = 'name:text', value = 'int' }]");
    let untyped = BANS.replace(":int", ":bytes");
    let (home, file) = (node.database(1..=3), guess(&node, &[SCORES, &untyped]));
    write(&node.path("shop.toml"), shop);
    for db in TestDb::each() {
        index(&db, &home, &["--history", "--layout"]).arg(&file).succeeds();
        let (before, stores) = (everything(&db), status(&db)["stores"].clone());
        rowcast(&["redecode", "--db", &db.address]).succeeds();
        assert_eq!((everything(&db), &status(&db)["stores"]), (before, &stores));

        assert_eq!(counts(&redecode(&db, &node.path("shop.toml")).json()), json!([1, 0, 1]));
        redecode(&db, &file).succeeds();
        assert_eq!(rows(&db, VERSIONS), ADA);
        assert_eq!(rows(&db, "select * from tills"), ["a|5"]);
    }
}

#[test]
fn a_draft_without_marks_keeps_its_bytes_unless_they_are_gone() {
    let heading = "# A GUESS, from the shapes of keys and values. Bytes that fit a type need not be of that type, so";
    let (node, raw) = (game(), "select key from raw_entries where store = 'game'");
    let home = node.database(1..=3);
    let with = |db: &TestDb, command: &str, top: &str| {
        let mut command = rowcast(&[command, "--db", &db.address, "--layout"]);
        command.arg(layout(&node, top, &[SCORES])).arg(&home).succeeds();
    };
    let [redecoded, indexed, filled] = [(); 3].map(|()| TestDb::sqlite());
    index(&redecoded, &home, &[]).succeeds();
    with(&indexed, "index", heading);
    with(&filled, "index", "");
    for (db, guessed, keys) in [
        (&redecoded, 1, &["01616461", "02616461"][..]),
        (&indexed, 1, &["01616461", "02616461"]),
        (&filled, 0, &["02616461"]),
    ] {
        let report = redecode(db, &layout(&node, heading, &[SCORES])).json();
        assert_eq!(counts(&report), json!([guessed, guessed, 2]));
        with(db, "verify", heading);
        with(db, "index", heading);
        assert_eq!(rows(db, "select * from scores"), ["ada|3"]);
        assert_eq!(rows(db, raw), keys);
    }
    with(&indexed, "index", &format!("{heading}\nguess = false"));
    assert_eq!(rows(&indexed, raw), ["02616461"]);
}

#[test]
fn taking_a_built_in_key_warns_only_if_the_built_in_layout_has_read_it() {
    let epochs = "store = 'epochs'\nguess = true\nentry = [{ table = 'mine', key = '0x01 name:text', value = 'bytes' }]";
    for (value, warns) in [(&b"\xff"[..], false), (b"\x0a\x03day\x12\x00\x1a\x00", true)] {
        let mut first = start();
        first.set("epochs", &[b"\x01day"], value);
        let (node, db) = (Node::new(Ledger::new(first)), TestDb::sqlite());
        let report = index(&db, &node.snapshot(1), &[]).json();
        assert_eq!(report["stores"]["epochs"]["decoded"], u64::from(warns));
        write(&node.path("mine.toml"), epochs);
        let report = redecode(&db, &node.path("mine.toml")).json();
        assert_eq!(report["warnings"].to_string().contains("only its raw entries"), warns);
    }
}
