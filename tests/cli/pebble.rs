//! A node home that cosmos-db wrote on Pebble. CometBFT's stores are among those in `blocks::store`.

use std::fs;

use rowcast_testkit::{TestDb, copy_of, interop};

use crate::archives::Desk;
use crate::expected::{check, expected};
use crate::harness::{Outcome, assert_same, files, index, state};

#[test]
fn a_home_gives_the_rows_that_the_same_chain_on_goleveldb_gives() {
    let (Some(home), Some(twin)) = (interop("chains/pebble"), interop("chains/v1-pruned")) else {
        return;
    };
    let (before, db, other) = (files(&home), TestDb::sqlite(), TestDb::sqlite());
    for state in expected(&home)["states"].as_array().unwrap() {
        let report = check(&db, &home, &["--height", &state["height"].to_string()], state);
        assert_eq!(report["verified"], true);
    }
    index(&other, &twin, &[]).succeeds();
    assert_same(&state(&db, None), &state(&other, None));
    index(&TestDb::sqlite(), &home, &["--height", "40"]).fails(&["Retained heights: 41 to 60"]);
    assert!(files(&home) == before);
}

#[test]
fn a_snapshot_is_checked_against_its_metadata() {
    let Some(home) = interop("chains/pebble") else { return };
    let (copy, expected) = (copy_of(&home), expected(&home));
    let snapshots = copy.path().join("data/snapshots");
    assert_eq!(check(&TestDb::sqlite(), &snapshots, &[], &expected["states"][1])["verified"], true);

    // Only the hash in the metadata shows a change to the level of compression in the zlib header.
    let chunk = snapshots.join("50/3/0");
    let mut bytes = fs::read(&chunk).unwrap();
    bytes[1] = 0x01;
    fs::write(&chunk, bytes).unwrap();
    index(&TestDb::sqlite(), &snapshots, &[]).fails(&["50/3/0 is damaged"]);
    fs::remove_dir_all(snapshots.join("metadata.db")).unwrap();
    index(&TestDb::sqlite(), &snapshots, &[]).succeeds();
}

#[test]
fn a_copy_without_its_logs_is_said_to_be_one() {
    let Some(home) = interop("chains/pebble") else { return };
    let copy = copy_of(&home.join("data/application.db"));
    for file in files(copy.path()).keys().filter(|file| file.extension() == Some("log".as_ref())) {
        fs::remove_file(copy.path().join(file)).unwrap();
    }
    for later_log in [None, Some("000099.log")] {
        later_log.inspect(|name| fs::write(copy.path().join(name), "").unwrap());
        let report = index(&TestDb::sqlite(), copy.path(), &[]).json();
        assert_eq!(report["height"], 57);
        assert!(report["warnings"].to_string().contains(".log"), "{report}");
    }
}

#[test]
fn an_archive_gives_its_own_logs_and_no_others() {
    let (Some(desk), Some(home)) = (Desk::new(&[]), interop("chains/pebble")) else { return };
    let pack = |wal_dir: &str| {
        format!(
            "sed -i \"s,wal_dir=.*,wal_dir={wal_dir},\" application.db/OPTIONS-*; tar -cf a application.db; index a"
        )
    };
    // Pebble leaves `IDENTITY` when it takes over a database of RocksDB.
    desk.run(&format!("cp -r {home:?}/data/application.db .; touch application.db/IDENTITY"));
    assert_eq!(desk.json(&pack(""))["height"], 60);
    desk.run("cd application.db; mkdir wal; mv *.log wal");
    assert_eq!(desk.json(&pack("{store_path}/wal"))["height"], 60);
    desk.run("mv application.db/wal .");
    desk.fails(&pack("$PWD/wal"), &["`wal_dir`"]);
}
