use std::fs;
use std::io::Write;

use flate2::write::GzEncoder;
use rowcast_table::Descriptors;
use rowcast_testkit::TestDb;
use rowcast_testkit::chain::Chain;
use rowcast_testkit::ledger::{Ledger, State};
use rowcast_testkit::proto::Message;

use super::unread::assert_unread;
use crate::follow::Node;
use crate::harness::{Outcome, index, repository, rowcast, rows, sample, write};

fn with_guestbook(value: impl AsRef<[u8]>) -> Node {
    let mut state = State::of(Chain { holders: 1, accounts: 1 }.stores());
    state.0.remove("guestbook");
    state.set("guestbook", &[&[1]], value);
    Node::new(Ledger::new(state))
}

#[test]
fn definitions_come_from_sources_without_their_imports_a_set_or_a_binary() {
    let node = with_guestbook(
        Message::new()
            .bytes(1, "500000000000000000")
            .bytes(2, Message::new().bytes(1, "usample").bytes(2, "3"))
            .bytes(3, "0.5"),
    );
    let source = r#"syntax = "proto3"; package my;
        import "gogoproto/gogo.proto"; import "cosmos_proto/cosmos.proto"; import "amino/amino.proto"; import "cosmos/base/v1beta1/coin.proto";
        message Params {
          option (amino.name) = "my/Params";
          string rate = 1 [(gogoproto.customtype) = "cosmossdk.io/math.LegacyDec", (gogoproto.nullable) = false];
          cosmos.base.v1beta1.Coin fee = 2 [(amino.dont_omitempty) = true];
          string weight = 3 [(cosmos_proto.scalar) = "cosmos.Dec"];
        }"#;
    write(&node.path("proto/my/params.proto"), format!("\u{feff}{}", source.replace('\n', "\r\n")));
    write(
        &node.path("my.toml"),
        "store = 'guestbook'\nentry = [{ table = 'my_params', key = '0x01', value = 'my.Params' }]",
    );
    let plain = "syntax = 'proto3'; package my; message Params { string rate = 1; bytes fee = 2; string weight = 3; }";
    let set = Descriptors::compile(&[("my/params.proto", plain)]).unwrap().encode();
    let file = rowcast_proto::wire::bytes_field(&set, 1).unwrap();
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::best());
    packed.write_all(file).unwrap();
    write(&node.path("set.binpb"), &set);
    write(
        &node.path("gogod"),
        [b"\x7fELF\x1f\x8b\x08 code", &packed.finish().unwrap()[..], b"more"].concat(),
    );
    write(&node.path("pulsard"), [b"\x7fELF\n\x07x.proto", file, b"\x08\x01 more"].concat());

    let unscaled = "500000000000000000|0a077573616d706c65120133|0.5";
    for (proto, row) in [
        ("proto", r#"0.5|{"amount":"3","denom":"usample"}|0.5"#),
        ("set.binpb", unscaled),
        ("gogod", unscaled),
        ("pulsard", unscaled),
    ] {
        let db = TestDb::sqlite();
        index(&db, &node.snapshot(1), &["--layout"])
            .arg(node.path("my.toml"))
            .arg("--proto")
            .arg(node.path(proto))
            .succeeds();
        assert_eq!(rows(&db, "select rate, fee, weight from my_params"), [row], "{proto}");
    }
    index(&TestDb::sqlite(), &sample(), &["--proto"]).arg(node.path("my.toml")).fails(&["my.toml"]);
}

#[test]
fn a_new_field_is_added_in_place_and_a_lossy_change_is_refused() {
    let node = with_guestbook(Message::new().bytes(1, "gm").number(2, 7));
    write(
        &node.path("my.toml"),
        "store = 'guestbook'\nentry = [{ table = 'notes', key = '0x01', value = 'Note' }]",
    );
    for db in TestDb::each() {
        let run = |command: &str, fields: &str| {
            write(
                &node.path("note.proto"),
                format!("syntax = 'proto3'; message Note {{ {fields} }}"),
            );
            let mut run = rowcast(&[command, "--db", &db.address, "--layout"]);
            run.arg(node.path("my.toml"))
                .arg("--proto")
                .arg(node.path("note.proto"))
                .args((command == "index").then(|| node.snapshot(1)));
            run
        };
        run("index", "string text = 1;").arg("--history").succeeds();
        assert_eq!(rows(&db, "select text, _raw from notes"), ["gm|0a02676d1007"]);
        db.execute("create view mine as select text from notes");
        run("redecode", "string text = 1; uint32 likes = 2;").succeeds();
        assert_eq!(
            rows(
                &db,
                "select m.text, n.likes, n._raw, h.likes, h._raw from notes n, mine m, notes_history h"
            ),
            ["gm|7|null|7|null"]
        );
        let likes = rowcast(&[
            "sql",
            "--format",
            "csv",
            "--db",
            &db.address,
            "--at",
            "1",
            "select likes, text from notes",
        ])
        .succeeds();
        assert_eq!(likes, "likes,text\n7,gm\n");
        let before = db.contents();
        for command in ["index", "redecode"] {
            run(command, "string text = 1; string likes = 2;")
                .fails(&["column `likes` would lose data", "drop the table"]);
        }
        assert!(db.contents() == before);
    }
}

#[test]
fn a_mistake_in_a_layout_has_its_line_and_a_hint_and_writes_nothing() {
    let (folder, guestbook) = (tempfile::tempdir().unwrap(), repository("examples/guestbook"));
    let (file, good) = (
        folder.path().join("mine.toml"),
        fs::read_to_string(guestbook.join("guestbook.toml")).unwrap(),
    );
    for (right, wrong, phrases) in [
        (
            "id:u64\"\nvalue = \"sample",
            "id:uint64\"\nvalue = \"sample",
            ["mine.toml, line 6", "u64"],
        ),
        ("guestbook.Note", "guestbook.Notes", ["mine.toml, line 7", "sample.guestbook.Note`"]),
        (
            "table = \"guestbook_counters\"",
            "tabel = \"guestbook_counters\"",
            ["mine.toml, line 10", "`table`"],
        ),
        ("signed_at", "signed", ["mine.toml, line 15", "signed_at"]),
        ("guestbook_counters", "bank_supply", ["bank_supply", "rename it"]),
    ] {
        let db = TestDb::sqlite();
        write(&file, good.replace(right, wrong));
        index(&db, &sample(), &["--layout"])
            .arg(&file)
            .arg("--proto")
            .arg(&guestbook)
            .fails(&phrases);
        assert!(db.contents().is_empty());
    }
}

#[test]
fn strict_makes_a_forks_prefix_or_a_bad_value_fatal() {
    for (key, value, reason) in
        [(&b"\x84"[..], "1", "knows this key"), (b"\x00bad", "1.5x", "bank_supply")]
    {
        let mut state = State::of(Chain { holders: 1, accounts: 1 }.stores());
        state.set("bank", &[key], value);
        let (node, db) = (Node::new(Ledger::new(state)), TestDb::sqlite());
        index(&db, &node.snapshot(1), &["--strict"]).fails(&[
            "--strict",
            &hex::encode(key),
            reason,
        ]);
        assert!(db.contents().is_empty());
        assert_eq!(index(&db, &node.snapshot(1), &[]).json()["stores"]["bank"]["raw"], 1);
        assert!(
            rows(&db, "select reason from raw_entries where store = 'bank'")[0].contains(reason)
        );
    }
    index(&TestDb::sqlite(), &sample(), &["--strict"]).succeeds();
}

#[test]
fn a_layout_or_an_entry_that_matches_nothing_says_so() {
    let node = with_guestbook("gm");
    let entry = |table: &str, key: &str, value: &str| {
        format!("[[entry]]\ntable = '{table}'\nkey = '{key}'\nvalue = '{value}'\n")
    };
    let (wrong, file) = (entry("likes", "0x07 id:u64", "u64"), node.path("my.toml"));
    for (entries, expected) in [
        (
            wrong.clone(),
            "my.toml matches no key of store `guestbook`: it looks for `0x07 id:u64` of table likes",
        ),
        (
            entry("notes", "0x01", "text") + &wrong,
            "my.toml, no key of store `guestbook` matches `0x07 id:u64` of table likes",
        ),
        (entry("notes", "0x01", "text"), ""),
        (entry("notes", "0x01", "int"), ""),
    ] {
        write(&file, format!("store = 'guestbook'\n{entries}"));
        let db = TestDb::sqlite();
        let indexed = index(&db, &node.snapshot(1), &["--layout"]).arg(&file).json();
        let redecoded = rowcast(&["redecode", "--format", "json", "--db", &db.address, "--layout"])
            .arg(&file)
            .json();
        if entries == wrong {
            assert_unread(&db, "select * from likes", "its layout matches none of the keys");
        }
        for report in [indexed, redecoded] {
            let warnings =
                report["warnings"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
            let found: Vec<&str> = warnings.filter(|it| it.contains("no key")).collect();
            assert_eq!(found.len(), usize::from(!expected.is_empty()), "{report}");
            assert!(found.iter().all(|it| it.ends_with(expected)), "{report}");
        }
    }
}

#[test]
fn a_value_that_its_row_does_not_determine_keeps_its_bytes() {
    let node = with_guestbook(Message::new().bytes(1, "a").bytes(1, "b"));
    write(&node.path("note.proto"), "syntax = 'proto3'; message Note { string text = 1; }");
    write(
        &node.path("my.toml"),
        "store = 'guestbook'\nentry = [{ table = 'notes', key = '0x01', value = 'Note' }]",
    );
    let db = TestDb::sqlite();
    index(&db, &node.snapshot(1), &[]).succeeds();
    rowcast(&["redecode", "--db", &db.address, "--layout"])
        .arg(node.path("my.toml"))
        .arg("--proto")
        .arg(node.path("note.proto"))
        .succeeds();
    assert_eq!(rows(&db, "select text, _raw from notes"), ["b|0a01610a0162"]);
}
