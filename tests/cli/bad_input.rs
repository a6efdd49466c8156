//! Bad input gets a message that names the file and the cause, and changes no database.

use std::fs;
use std::path::Path;

use rowcast_testkit::chain::{Chain, SAMPLE};
use rowcast_testkit::{
    Store, TestDb, copy_of, interop, shared, unpack, write_database, write_snapshot,
};
use tempfile::TempDir;

use crate::harness::{BINARY, Outcome, files, index, isolated, rowcast, sample, write};

/// Into a new database of each kind, and into one that holds the state that `earlier` reads.
fn refused(source: &Path, flags: &[&str], earlier: Option<(&Path, &[&str])>, phrases: &[&str]) {
    for db in TestDb::each() {
        index(&db, source, flags).fails(phrases);
        assert!(db.contents().is_empty());
        if let Some((intact, intact_flags)) = earlier {
            index(&db, intact, intact_flags).succeeds();
            let before = db.contents();
            index(&db, source, flags).fails(phrases);
            assert!(db.contents() == before);
        }
    }
}

fn edit(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

fn flip_middle(bytes: &mut [u8]) {
    bytes[bytes.len() / 2] ^= 1;
}

#[test]
fn a_flipped_byte_in_a_table_file() {
    let Some(home) = interop("chains/v1-pruned") else { return };
    let copy = copy_of(&home);
    for table in files(copy.path())
        .into_keys()
        .filter(|file| file.extension().is_some_and(|own| own == "ldb"))
    {
        edit(&table, |bytes| flip_middle(bytes));
    }
    refused(
        copy.path(),
        &[],
        Some((&home, &["--height", "50"])),
        &[".ldb is damaged", "fails its checksum"],
    );
}

#[test]
fn a_copy_without_its_journal_is_read_with_a_warning() {
    let Some(home) = interop("chains/v1-pruned") else { return };
    let copy = copy_of(&home);
    let journals = files(copy.path())
        .into_keys()
        .filter(|file| file.extension().is_some_and(|own| own == "log"));
    journals.for_each(|journal| fs::remove_file(journal).unwrap());
    let report = index(&TestDb::sqlite(), copy.path(), &[]).json();
    assert!(
        report["height"] == 57 && report["warnings"][0].as_str().unwrap().contains("no *.log file"),
        "{report}"
    );
}

#[test]
fn a_snapshot_of_endless_stores() {
    let folder = TempDir::new().unwrap();
    write_snapshot(
        folder.path(),
        5,
        (0..10_001).map(|number| Store::new(&format!("{number:05}"), [])).collect(),
    );
    refused(folder.path(), &[], None, &["more than 10000 stores"]);
}

#[test]
fn a_flipped_byte_in_the_journal() {
    let copy = copy_of(&sample());
    edit(&copy.path().join("data/application.db/000001.log"), |bytes| flip_middle(bytes));
    refused(copy.path(), &[], Some((&sample(), &[])), &["000001.log is damaged"]);
}

#[test]
fn a_value_that_was_changed_under_valid_checksums() {
    let (chain, height) = SAMPLE;
    for (store, cause) in
        [("staking", "does not match the hash of its children"), ("guestbook", "store `guestbook`")]
    {
        let folder = TempDir::new().unwrap();
        let mut leaves = 0;
        write_database(folder.path(), height, chain.stores(), |key, value| {
            if key.starts_with(format!("s/k:{store}/").as_bytes()) && value[0] == 0 {
                leaves += 1;
                *value.last_mut().unwrap() ^= u8::from(leaves == 50 || store == "guestbook");
            }
        });
        refused(
            folder.path(),
            &["--resync"],
            Some((&sample(), &[])),
            &[folder.path().to_str().unwrap(), cause],
        );
    }
}

#[test]
fn a_root_that_claims_another_size() {
    let ((chain, height), root) =
        (SAMPLE, [&b"s/k:guestbook/s"[..], &SAMPLE.1.to_be_bytes(), &[0, 0, 0, 1]].concat());
    for size in [0, 1, 2, 5] {
        let folder = TempDir::new().unwrap();
        write_database(folder.path(), height, chain.stores(), |key, node| {
            if key == root {
                node[1] = 2 * size;
            }
        });
        index(&TestDb::sqlite(), folder.path(), &[]).fails(&["store `guestbook`"]);
    }
}

#[test]
fn keys_of_inner_nodes_cannot_hide_a_range() {
    let ((chain, height), folder) = (SAMPLE, TempDir::new().unwrap());
    write_database(folder.path(), height, chain.stores(), |key, node| {
        if key.starts_with(b"s/k:upgrade/s") && node[0] > 0 {
            node[3] = 0;
        }
    });
    let cursor = |source: &Path| {
        let db = TestDb::sqlite();
        index(&db, source, &[]).succeeds();
        let checkpoint = crate::harness::reader(&db)
            .unwrap()
            .streams()
            .unwrap()
            .remove("chain")
            .unwrap()
            .checkpoint;
        serde_json::from_slice::<serde_json::Value>(&checkpoint.cursor).unwrap()["context"]["module_versions"].take()
    };
    let versions = cursor(&sample());
    assert!(versions.as_object().unwrap().len() > 1);
    assert_eq!(cursor(folder.path()), versions);
}

#[test]
fn a_damaged_or_missing_chunk() {
    let Some(home) = interop("chains/snapshots") else { return };
    let older = home.join("data/snapshots/20");
    for has_metadata in [true, false] {
        let copy = copy_of(&home.join("data/snapshots"));
        if !has_metadata {
            fs::remove_dir_all(copy.path().join("metadata.db")).unwrap();
        }
        let chunk = |number: u32| copy.path().join(format!("50/3/{number}"));
        edit(&chunk(1), |bytes| flip_middle(bytes));
        // Without the node's record, damage inside stored data shows only at the final checksum.
        let named =
            if has_metadata { "50/3/1 is damaged" } else { "or a chunk before it, is damaged" };
        refused(copy.path(), &[], has_metadata.then_some((&older, &[])), &[named]);
        edit(&chunk(1), |bytes| flip_middle(bytes));
        for number in [2, 0] {
            fs::remove_file(chunk(number)).unwrap();
            refused(copy.path(), &[], None, &[&format!("50/3/{number} is missing")]);
        }
    }
}

#[test]
fn a_snapshot_cut_or_flipped_anywhere() {
    let folder = TempDir::new().unwrap();
    write_snapshot(folder.path(), 5, Chain { holders: 20, accounts: 10 }.stores());
    let chunk = folder.path().join("5/3/0");
    let intact = fs::read(&chunk).unwrap();
    for at in (0..intact.len()).step_by(intact.len() / 25) {
        let mut flipped = intact.clone();
        flipped[at] ^= 0x10;
        for bytes in [&flipped[..], &intact[..at]] {
            fs::write(&chunk, bytes).unwrap();
            index(&TestDb::sqlite(), folder.path(), &[]).fails(&["5/3/0"]);
        }
    }
}

#[test]
fn a_damaged_dump_archive() {
    let Some(archive) = interop("chains/snapshots/dump.tar.gz") else { return };
    let folder = TempDir::new().unwrap();
    let (copy, mut bytes) = (folder.path().join("dump.tar.gz"), fs::read(archive).unwrap());
    write(&copy, &bytes[..bytes.len() / 3]);
    refused(&copy, &[], None, &["chunk 0 of", "dump.tar.gz is damaged"]);
    flip_middle(&mut bytes);
    write(&copy, bytes);
    refused(&copy, &[], None, &["chunk 1 of", "dump.tar.gz is damaged"]);
}

#[test]
fn a_wrong_app_hash() {
    let wrong = "ab".repeat(32);
    let (folder, (chain, height)) = (TempDir::new().unwrap(), SAMPLE);
    let right = write_snapshot(folder.path(), height, chain.stores());
    for source in [folder.path(), &sample()] {
        refused(
            source,
            &["--app-hash", &wrong],
            Some((source, &[])),
            &[&wrong, &right, "block 1001"],
        );
    }
}

#[test]
fn a_memory_store_changes_the_hash_that_a_snapshot_must_have() {
    let Some(set) = shared("cosmos/gaia-045") else { return };
    let hash = |flags: &[&str]| {
        index(&TestDb::sqlite(), &set, flags).json()["app_hash"].as_str().unwrap().to_owned()
    };
    let with_own = hash(&["--memory-store", "mem_own"]);
    assert_ne!(with_own, hash(&[]));
    assert_eq!(hash(&["--memory-store", "mem_capability"]), hash(&[]));
    assert_eq!(hash(&["--memory-store", "mem_own", "--app-hash", &with_own]), with_own);
    refused(&set, &["--app-hash", &with_own], None, &["--memory-store"]);
}

#[test]
fn another_chain_or_an_older_height() {
    let Some(set) = shared("cosmos/gaia-045") else { return };
    let (gaia, other_gaia) = (
        unpack(&set.join("application.db.tar.gz")),
        unpack(&set.join("../gaia-047/application.db.tar.gz")),
    );
    let (fork, (_, height)) = (TempDir::new().unwrap(), SAMPLE);
    write_snapshot(fork.path(), height, Chain { holders: 9, accounts: 9 }.stores());
    for (stored, source, flags, phrases) in [
        (other_gaia.path(), gaia.path(), &[][..], &["`cosmoshub-testnet`", "`GAIA_1`"][..]),
        (gaia.path(), gaia.path(), &["--height", "1000"], &["at height 1264", "back to 1000"]),
        (&sample(), fork.path(), &[], &["At height 1000 their app hashes are"]),
    ] {
        for db in TestDb::each() {
            index(&db, stored, &[]).succeeds();
            let before = db.contents();
            index(&db, source, flags).fails(phrases);
            assert!(db.contents() == before);
        }
    }
}

#[test]
fn a_path_that_is_none_of_these() {
    let folder = TempDir::new().unwrap();
    let path = |name: &str| folder.path().join(name);
    write(&path("notes/todo.txt"), "hello");
    write(&path("future/7/4/0"), "x");
    refused(&path("notes"), &[], None, &["notes holds neither"]);
    refused(&path("notes/todo.txt"), &[], None, &["todo.txt is not a snapshot archive"]);
    refused(&path("absent"), &[], None, &["cannot read", "absent"]);
    refused(&path("future"), &[], None, &["format 4"]);
    refused(
        &sample(),
        &["--bech32-prefix", "osmo"],
        Some((&sample(), &[])),
        &["`osmo`", "`sample`"],
    );
    refused(&sample(), &["--only", "bnak"], None, &["`bnak`", "acc, bank"]);
    let Some(other_database) = interop("leveldb/plain/db") else { return };
    refused(&other_database, &[], None, &["holds no committed block"]);
}

#[test]
fn a_disk_that_fills_up() {
    let folder = TempDir::new().unwrap();
    write_snapshot(folder.path(), 2000, Chain { holders: 20_000, accounts: 10 }.stores());
    let db = TestDb::sqlite();
    for _ in 0..2 {
        let before = db.contents();
        let mut limited = isolated("sh");
        limited.args([
            "-c",
            "ulimit -f 1000 && exec \"$@\"",
            "sh",
            BINARY,
            "index",
            "--resync",
            "--db",
            &db.address,
        ]);
        limited.arg(folder.path()).fails(&["test.db", "full"]);
        assert!(db.contents() == before);
        index(&db, &sample(), &[]).succeeds();
    }
}

#[test]
fn a_database_that_is_not_one() {
    let db = TestDb::sqlite();
    for command in [&["status"][..], &["schema"], &["sql", "select 1"]] {
        rowcast(command)
            .args(["--db", &db.address])
            .fails(&["nothing has been indexed into", "test.db"]);
    }
    assert!(db.contents().is_empty());
    write(db.file().unwrap(), "These are somebody's notes, and long enough to pass for a header.");
    let before = db.contents();
    index(&db, &sample(), &[]).fails(&["test.db", "not a database"]);
    assert!(db.contents() == before);
}
