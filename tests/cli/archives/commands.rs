//! Flags and other commands treat an archive as they do its folder.

use rowcast_testkit::ledger::Form;
use rowcast_testkit::{TestDb, interop};
use serde_json::json;

use super::{Desk, HEIGHT};
use crate::follow::{Node, wait_until};
use crate::harness::{BINARY, assert_same, reader, state};

#[test]
fn flags_and_a_second_run() {
    let Some(desk) = Desk::new(&["lz4"]) else { return };
    desk.run("tar -cf - home | lz4 > a.tar.lz4");
    let archive = desk.path("a.tar.lz4");
    let report =
        desk.reads_home(&format!("index a.tar.lz4 --only bank --app-hash {}", desk.app_hash));
    assert_eq!(Vec::from_iter(report["stores"].as_object().unwrap().keys()), ["bank"]);
    desk.reads_home("rowcast index --format json a.tar.lz4");
    desk.reads_home("rowcast index --format json a.tar.lz4");
    let status = desk.json("rowcast status --format json");
    assert!(status["height"] == HEIGHT && status["source"] == archive.to_str().unwrap());
    assert_eq!(desk.json("rowcast verify --format json - < a.tar.lz4")["equal"], true);

    let wrong = "ab".repeat(32);
    desk.fails(
        &format!("index a.tar.lz4 --app-hash {wrong}"),
        &["a.tar.lz4/home/data/application.db has app hash"],
    );
    desk.fails("index a.tar.lz4 --transactions", &["no blockstore.db beside", "a.tar.lz4/home"]);
    let hint = "Not read  the archive's blocks: --transactions";
    assert!(!desk.run("rowcast index a.tar.lz4 --db b.db").contains(hint));
    let script = "cp -r home/data/application.db blockstore.db; tar -cf b home blockstore.db; rowcast index b --db b.db";
    assert!(desk.run(script).contains(hint));
    desk.fails(
        "index home > /dev/null; echo {} | rowcast verify -",
        &["standard input has no archive"],
    );
}

#[test]
fn heights_histories_and_differences() {
    let (Some(desk), Some(home)) = (Desk::new(&["zstd"]), interop("chains/v1-pruned")) else {
        return;
    };
    desk.run(&format!("cp -r '{}' node; tar -cf - node | zstd > a", home.display()));
    let both =
        |script: &str| ["a", "node"].map(|source| desk.json(&script.replace("SOURCE", source)));

    let [packed, plain] =
        both("index SOURCE --height 58 > /dev/null; rowcast index --format json SOURCE");
    assert!(packed["app_hash"] == plain["app_hash"] && packed["stores"] == plain["stores"]);
    assert_eq!(packed["source"], desk.path("a").to_str().unwrap());
    let [packed, plain] = both("index SOURCE --history");
    assert!(packed["history"] == plain["history"] && packed["history"] != json!(null));

    let [packed, plain] = both("rowcast diff --format json SOURCE@58 SOURCE@60");
    assert!(packed["rows"] == plain["rows"] && packed["rows"] != json!([]));
    assert_eq!(packed["a"]["source"], desk.path("a").to_str().unwrap());
    for script in [
        "index a > /dev/null; rowcast diff --format json 58 60",
        "rowcast diff --format json -- -@58 60 < a",
    ] {
        assert_eq!(desk.json(script)["rows"], plain["rows"]);
    }
    desk.fails("rowcast diff a@58 a@999", &["a/node/data/application.db has no height 999"]);
}

#[test]
fn a_follower_goes_on_from_an_archive_with_a_stream() {
    let Some(desk) = Desk::new(&[]) else { return };
    let (node, db) = (Node::generated(6), TestDb::sqlite());
    let (home, stream) = (node.database(3..=3), node.stream(Form::Sized(1), 4..=6));
    desk.run(&format!("tar -cf a -C {home:?} data"));
    let script =
        format!("exec '{BINARY}' index a {stream:?} --follow --db '{}' &> log", db.address);
    let mut follower = desk.shell(&script).spawn().unwrap();
    let height = || reader(&db).ok()?.streams().ok()?.remove("chain")?.checkpoint.height;
    wait_until(|| height() == Some(6) || follower.try_wait().unwrap().is_some());
    assert!(desk.shell(&format!("kill {}", follower.id())).status().unwrap().success());
    assert!(follower.wait().unwrap().success() && desk.scratch_folders().is_empty());
    assert_same(&state(&db, None), &node.tables_at(6, &[]));
}

#[cfg(feature = "lake")]
#[test]
fn an_export_whole_or_in_parts() {
    let Some(desk) = Desk::new(&["gzip"]) else { return };
    let rows = |script: &str| {
        let manifest = desk.json(script);
        assert_eq!(manifest["app_hash"], *desk.app_hash);
        let files = manifest["tables"]["bank_balances"]["files"].as_array().unwrap();
        files.iter().map(|file| file["rows"].as_u64().unwrap()).sum::<u64>()
    };
    let expected = rows("rowcast export --format json home --to plain");
    assert_eq!(
        rows("tar -czf - home | tee a | rowcast export --format json - --to piped"),
        expected
    );
    desk.run("for part in 0 1; do rowcast export a --to parts --part $part/2; done");
    assert_eq!(rows("rowcast export --format json --finish --to parts"), expected);
}
