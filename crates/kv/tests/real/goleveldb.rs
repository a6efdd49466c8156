use std::fs;

use rowcast_kv::Error;
use rowcast_testkit::interop;

use crate::checks::{assert_content, copy, everything, flip_bytes, lines};

#[test]
fn gets_and_scans_what_goleveldb_holds() {
    for case in ["levels", "plain", "log-only", "big-batch"] {
        let Some(case) = interop(&format!("leveldb/{case}")) else { return };
        assert_content(&case);
    }
}

#[test]
fn a_flipped_byte_is_an_error_that_names_the_file_or_changes_nothing() {
    for (case, extension) in [("levels", ".ldb"), ("log-only", ".log"), ("levels", "MANIFEST")] {
        let Some(case) = interop(&format!("leveldb/{case}")) else { return };
        assert!(flip_bytes(&case, extension) >= 10, "{extension}");
    }
}

#[test]
fn a_torn_last_record_is_dropped_whole() {
    let Some(case) = interop("leveldb/log-only") else { return };
    let (copy, logs) = copy(&case, ".log");
    let log = fs::read(&logs[0]).unwrap();
    let read = |bytes: &[u8]| {
        fs::write(&logs[0], bytes).unwrap();
        everything(copy.path()).unwrap()
    };
    let cut = read(&log[..log.len() - 1]);
    assert!(!cut.is_empty() && cut != lines(&case.join("expected.txt")));
    assert!(cut == read(&log[..log.len() - 12]));
    assert!(cut == read(&[&log[..log.len() - 12], &[0; 40_000][..]].concat()));
    assert!(read(&[&log[..], &[0; 100]].concat()) == lines(&case.join("expected.txt")));
}

#[test]
fn a_missing_table_is_named() {
    let Some(case) = interop("leveldb/plain") else { return };
    let (copy, tables) = copy(&case, ".ldb");
    tables.iter().for_each(|table| fs::remove_file(table).unwrap());
    assert!(
        matches!(rowcast_kv::open(copy.path()), Err(Error::Missing { path }) if tables.contains(&path))
    );
}
