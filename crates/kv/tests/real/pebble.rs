use std::fs;
use std::path::{Path, PathBuf};

use rowcast_kv::{Error, KvReader};
use rowcast_testkit::interop;
use rowcast_testkit::proto::varint;
use tempfile::TempDir;

use crate::checks::{assert_content, copy, everything, flip_bytes, lines};

const BLOCK: usize = 32 << 10;
/// One of each framing of logs.
const CLOSED: [&str; 2] = ["1/closed", "2/closed-newest"];

fn fixture(name: &str) -> Option<PathBuf> {
    interop(&format!("pebble/{name}"))
}

/// Where the fragments of the log at `path` end, if they are all in its first block.
fn fragment_ends(path: &Path) -> Vec<usize> {
    let number: u32 = path.file_stem().unwrap().to_str().unwrap().parse().unwrap();
    let (log, mut ends, mut at) = (fs::read(path).unwrap(), Vec::new(), 0);
    while log.get(at + 7..at + 11) == Some(&number.to_le_bytes()) {
        let header = if log[at + 6] > 8 { 19 } else { 11 };
        at += header + usize::from(u16::from_le_bytes([log[at + 4], log[at + 5]]));
        ends.push(at);
    }
    assert!(at < BLOCK - 19);
    ends
}

/// A copy of a database that was open, and its logs. The last is a recycled file, with an older
/// log's records after its own.
fn open_copy(case: &Path) -> (TempDir, Vec<PathBuf>) {
    let (copy, logs) = copy(case, ".log");
    let last = logs.last().unwrap();
    assert!(fs::read(last).unwrap().len() > fragment_ends(last).last().unwrap() + 1000);
    (copy, logs)
}

fn edit(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

/// A whole record in one fragment, whose header ends with `kind`.
fn fragment(kind: &[u8], record: &[u8]) -> Vec<u8> {
    let checked = [kind, record].concat();
    let checksum = crc32c::crc32c(&checked).rotate_right(15).wrapping_add(0xa282_ead8);
    [&checksum.to_le_bytes()[..], &(record.len() as u16).to_le_bytes(), &checked].concat()
}

fn assert_refused(dir: &Path, name: &str) {
    match everything(dir) {
        Err(Error::UnsupportedFeature { feature, .. }) => {
            assert!(feature.contains(name), "{feature}")
        }
        other => panic!("{dir:?}: {:?}", other.map(|pairs| pairs.len())),
    }
}

fn assert_damaged(dir: &Path, file: &Path, phrase: &str) {
    match everything(dir) {
        Err(Error::Damaged { path, problem }) => {
            assert!(path == file && problem.contains(phrase), "{path:?}: {problem}");
        }
        other => panic!("{file:?}: {:?}", other.map(|pairs| pairs.len())),
    }
}

#[test]
fn every_format_of_pebble_1() {
    for format in 1..=16 {
        let Some(case) = fixture(&format!("1/format-{format}")) else { return };
        assert_content(&case);
    }
}

#[test]
fn every_format_of_pebble_2() {
    for format in 13..=24 {
        let Some(case) = fixture(&format!("2/format-{format}")) else { return };
        assert_content(&case);
    }
}

#[test]
fn closed_databases() {
    for name in ["1/closed", "2/closed", "2/closed-newest", "2/wal-dir", "1/reopened", "2/reopened"]
    {
        let Some(case) = fixture(name) else { return };
        assert_content(&case);
        let db = rowcast_kv::open(case.join("db")).unwrap();
        assert!(db.has_journal() && !db.is_outdated());
    }
}

#[test]
fn what_is_not_read_is_refused_by_name() {
    for (name, feature) in [
        ("1/comparer", "the key order `interop.Other`"),
        ("2/comparer", "the key order `interop.Other`"),
        ("1/merge-in-log", "merge operands"),
        ("2/merge-in-log", "merge operands"),
        ("1/merge-in-table", "merge operands"),
        ("2/merge-in-table", "merge operands"),
        ("2/minlz", "MinLZ compression"),
        ("2/blobs", "blob files"),
    ] {
        let Some(case) = fixture(name) else { return };
        assert_refused(&case.join("db"), feature);
    }
}

#[test]
fn what_a_later_release_may_write_is_refused_by_name() {
    let Some(case) = fixture("2/closed") else { return };
    for (marker, feature) in [
        ("marker.format-version.000099.025", "format major version 25 of Pebble"),
        ("marker.remote-obj-catalog.000001.REMOTE-OBJ-CATALOG-000001", "remote storage"),
    ] {
        let (copy, _) = copy(&case, "");
        fs::write(copy.path().join(marker), "").unwrap();
        assert_refused(copy.path(), feature);
    }
    let (copy, tables) = copy(&case, ".sst");
    edit(&tables[0], |table| *table.iter_mut().nth_back(11).unwrap() = 8);
    assert_refused(copy.path(), "the table format Pebblev8");
}

#[test]
fn rocksdb_is_told_from_pebble() {
    let Some(case) = fixture("1/closed") else { return };
    let (copy, _) = copy(&case, "");
    // Pebble leaves this file when it takes over a database of RocksDB.
    fs::write(copy.path().join("IDENTITY"), "").unwrap();
    assert!(everything(copy.path()).unwrap() == lines(&case.join("expected.txt")));
    fs::write(copy.path().join("OPTIONS-000099"), "[Version]\n  rocksdb_version=8.1.1\n").unwrap();
    assert!(matches!(everything(copy.path()), Err(Error::Unsupported { backend: "RocksDB", .. })));
}

#[test]
fn a_database_without_its_options_is_still_read() {
    let Some(case) = fixture("1/format-1") else { return };
    let (copy, options) = copy(&case, "OPTIONS");
    fs::remove_file(&options[0]).unwrap();
    assert!(everything(copy.path()).unwrap() == lines(&case.join("expected.txt")));
}

#[test]
fn the_first_format_goes_by_current_and_not_by_a_marker() {
    let Some(case) = fixture("1/format-1") else { return };
    let (copy, _) = copy(&case, "");
    fs::write(copy.path().join("marker.manifest.000001.MANIFEST-000001"), "").unwrap();
    assert!(everything(copy.path()).unwrap() == lines(&case.join("expected.txt")));
}

#[test]
fn the_options_never_lead_to_the_logs_of_another_folder() {
    let Some(case) = fixture("1/closed") else { return };
    let ((copy, logs), elsewhere) = (copy(&case, ".log"), TempDir::new().unwrap());
    for log in logs {
        fs::rename(&log, elsewhere.path().join(log.file_name().unwrap())).unwrap();
    }
    assert!(!rowcast_kv::open(copy.path()).unwrap().has_journal());
    let set = |option: &str| {
        let text = format!("[Version]\n  pebble_version=0.1\n[Options]\n  {option}\n");
        fs::write(copy.path().join("OPTIONS-000099"), text).unwrap();
    };
    let sibling = format!("{{store_path}}/../{}", elsewhere.path().file_name().unwrap().display());
    for wal_dir in [elsewhere.path().to_str().unwrap(), &sibling, "logs"] {
        set(&format!("wal_dir={wal_dir}"));
        assert_refused(copy.path(), "`wal_dir`");
    }
    set("[WAL Failover]\n  secondary_dir=/mnt/other");
    assert_refused(copy.path(), "WAL failover");
}

#[test]
fn a_flipped_byte_is_an_error_that_names_the_file_or_changes_nothing() {
    for name in ["1/closed", "2/closed", "2/closed-newest"] {
        let Some(case) = fixture(name) else { return };
        for extension in [".sst", ".log", "MANIFEST"] {
            assert!(flip_bytes(&case, extension) >= 5, "{name}: {extension}");
        }
    }
}

#[test]
fn a_log_that_is_cut_anywhere_gives_its_whole_batches() {
    for name in CLOSED {
        let Some(case) = fixture(name) else { return };
        let (copy, logs) = copy(&case, ".log");
        let (last, mut states) = (logs.last().unwrap(), Vec::new());
        let log = fs::read(last).unwrap();
        assert!(log.len() > 3 * BLOCK);
        for length in (0..log.len()).step_by(997).chain([log.len()]) {
            fs::write(last, &log[..length]).unwrap();
            states.push(everything(copy.path()).unwrap());
        }
        states.dedup();
        // The fixture writes 24 batches after its flush.
        assert_eq!(states.len(), 25, "{name}");
        assert!(states.pop().unwrap() == lines(&case.join("expected.txt")));
    }
}

#[test]
fn a_write_into_a_recycled_log_is_noticed_and_counts_only_when_whole() {
    for name in ["1/format-1", "2/format-24"] {
        let Some(case) = fixture(name) else { return };
        let (copy, logs) = open_copy(&case);
        let (last, ends) = (logs.last().unwrap(), fragment_ends(logs.last().unwrap()));
        // The last record is no write, so this is the last batch.
        let [.., start, end, _] = ends[..] else { panic!() };
        let (log, time) =
            (fs::read(last).unwrap(), fs::metadata(last).unwrap().modified().unwrap());
        let write_up_to = |written: usize| {
            let stale = log.iter().rev().take(log.len() - written);
            fs::write(last, Vec::from_iter(log[..written].iter().chain(stale).copied())).unwrap();
            fs::File::options().write(true).open(last).unwrap().set_modified(time).unwrap();
        };
        write_up_to(start);
        let (mut db, before) =
            (rowcast_kv::open(copy.path()).unwrap(), everything(copy.path()).unwrap());
        let expected = lines(&case.join("expected.txt"));
        assert!(before != expected);
        for written in [start + 5, start + 11, start + 100, end - 5, end] {
            assert!(!db.is_outdated());
            write_up_to(written);
            assert!(db.is_outdated());
            db.refresh().unwrap();
            let found: Vec<_> = db.scan(b"").unwrap().map(Result::unwrap).collect();
            assert!(
                found == *if written == end { &expected } else { &before },
                "{name}: {written}"
            );
        }
    }
}

#[test]
fn damage_before_the_end_of_a_recycled_log_is_not_taken_for_its_end() {
    for name in ["1/format-1", "2/format-24"] {
        let Some(case) = fixture(name) else { return };
        let (copy, logs) = open_copy(&case);
        let last = logs.last().unwrap();
        // The checksum, the length, the kind, the log's number and the data of the first record.
        for at in [0, 4, 5, 6, 7, 100] {
            edit(last, |log| log[at] ^= 0x55);
            assert_damaged(copy.path(), last, "the record at byte 0");
            edit(last, |log| log[at] ^= 0x55);
        }
    }
}

#[test]
fn an_old_value_that_looks_like_a_trailer_is_not_taken_for_one() {
    let Some(case) = fixture("1/format-1") else { return };
    let (copy, logs) = open_copy(&case);
    let last = logs.last().unwrap();
    let at = fragment_ends(last).last().unwrap() + 500;
    edit(last, |log| {
        // An IAVL node's key has this form: a big-endian version, then a small nonce.
        let trailer = [0, 0, 0, 0, 0, 0, 5, log[7] + 1, log[8], 0, 0];
        log[at..][..11].copy_from_slice(&trailer);
    });
    assert!(everything(copy.path()).unwrap() == lines(&case.join("expected.txt")));
}

#[test]
fn damage_to_the_last_record_of_a_closed_log_is_an_error() {
    for name in CLOSED {
        let Some(case) = fixture(name) else { return };
        let (copy, logs) = copy(&case, ".log");
        let last = logs.last().unwrap();
        edit(last, |log| *log.iter_mut().nth_back(20).unwrap() ^= 1);
        assert_damaged(copy.path(), last, "fails its checksum");
        // A recycled file goes on after the trailer.
        edit(last, |log| log.extend([7; 100]));
        assert_damaged(copy.path(), last, "fails its checksum");
    }
}

#[test]
fn a_gap_between_logs_is_an_error() {
    let Some(case) = fixture("1/format-1") else { return };
    let (copy, logs) = open_copy(&case);
    let [.., earlier, last] = &logs[..] else { panic!() };
    let cut = fragment_ends(earlier)[0];
    edit(earlier, |log| log.truncate(cut));
    assert_damaged(copy.path(), earlier, "its end is missing");
    fs::remove_file(earlier).unwrap();
    assert_damaged(copy.path(), last, "the log before it is missing");
}

#[test]
fn a_later_log_does_not_pass_for_the_one_that_follows_the_tables() {
    for name in ["1/closed", "2/closed", "1/reopened", "2/reopened"] {
        let Some(case) = fixture(name) else { return };
        let (copy, logs) = copy(&case, ".log");
        let (log, later) =
            (fs::read(logs.last().unwrap()).unwrap(), copy.path().join("000099.log"));
        logs.iter().for_each(|log| fs::remove_file(log).unwrap());
        // A new log is empty, and a recycled one has the records of another.
        for content in [&[][..], &log] {
            fs::write(&later, content).unwrap();
            assert!(!rowcast_kv::open(copy.path()).unwrap().has_journal(), "{name}");
        }
        // The manifest's last sequence can cover a missing log, so sequences need not show the gap.
        let batch = [&[1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0][..], b"\x01\x01k\x01v"].concat();
        fs::write(&later, fragment(&[5, 99, 0, 0, 0], &batch)).unwrap();
        let Err(Error::Missing { path }) = everything(copy.path()) else { panic!("{name}") };
        assert_eq!(path.extension().unwrap(), "log");
    }
}

#[test]
fn a_refresh_reads_only_the_new_edits_of_the_same_manifest() {
    let Some(case) = fixture("1/format-1") else { return };
    let ((copy, manifests), expected) =
        (copy(&case, "MANIFEST"), lines(&case.join("expected.txt")));
    let manifest = manifests.last().unwrap();
    let (intact, mut db) = (fs::read(manifest).unwrap(), rowcast_kv::open(copy.path()).unwrap());
    let mut refreshed = |content: &[&[u8]]| {
        fs::write(manifest, content.concat()).unwrap();
        db.refresh().and_then(|()| db.scan(b"")?.collect::<Result<Vec<_>, _>>()).unwrap()
    };
    // An edit that removes the tables of one level.
    let removal = |level: u8| {
        let tables = (0..1000).flat_map(|number| [vec![6, level], varint(number)].concat());
        fragment(&[1], &Vec::from_iter(tables))
    };
    assert!(intact.len() + removal(6).len() < BLOCK);
    let [without_last, without_first] = [6, 0].map(|level| {
        fs::write(manifest, [&intact[..], &removal(level)].concat()).unwrap();
        everything(copy.path()).unwrap()
    });
    assert!(without_last != expected && without_last != without_first);

    let damaged = [&[!intact[0]], &intact[1..]].concat();
    assert!(refreshed(&[&damaged]) == expected);
    assert!(refreshed(&[&damaged, &removal(6)]) == without_last);
    assert_damaged(copy.path(), manifest, "the record at byte 0");
    // Another manifest in its place is read from its start, whether it is as long or shorter.
    assert!(refreshed(&[&intact, &removal(0)]) == without_first);
    assert!(refreshed(&[&intact]) == expected);
}

#[test]
fn a_tables_filter_is_read_only_for_keys_that_the_table_lacks() {
    let Some(case) = fixture("2/reopened") else { return };
    let ((copy, tables), expected) = (copy(&case, ".sst"), lines(&case.join("expected.txt")));
    let absent = |db: &mut dyn KvReader| {
        expected.iter().try_for_each(|(key, _)| db.get(&[key, &b"?"[..]].concat()).map(drop))
    };
    // Damage to the filter is what only the search for absent keys meets.
    let is_in_filter = |at: usize| {
        edit(&tables[0], |table| table[at] ^= 1);
        let is_in_filter = everything(copy.path()).is_ok_and(|found| found == expected)
            && absent(&mut *rowcast_kv::open(copy.path()).unwrap()).is_err();
        edit(&tables[0], |table| table[at] ^= 1);
        is_in_filter
    };
    assert!((0..fs::read(&tables[0]).unwrap().len()).rev().step_by(16).any(is_in_filter));
}

#[test]
fn a_missing_table_or_marker_is_named() {
    let Some(case) = fixture("2/closed") else { return };
    let (copy, tables) = copy(&case, ".sst");
    let is_missing = |name: &str| matches!(everything(copy.path()), Err(Error::Missing { path }) if path.ends_with(name));
    fs::remove_file(&tables[0]).unwrap();
    assert!(is_missing(tables[0].to_str().unwrap()));
    for file in fs::read_dir(&copy).unwrap().map(Result::unwrap) {
        if file.file_name().to_str().unwrap().starts_with("marker.manifest") {
            fs::remove_file(file.path()).unwrap();
        }
    }
    assert!(is_missing("marker.manifest.*"));
}
