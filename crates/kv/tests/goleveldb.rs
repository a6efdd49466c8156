//! The reader against databases that the real goleveldb wrote.

use std::fs;
use std::path::{Path, PathBuf};

use rowcast_kv::Error;
use rowcast_testkit::{Random, copy_of, interop};
use tempfile::TempDir;

type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

fn lines(file: &Path) -> Pairs {
    let pair = |line: &str| {
        let (key, value) = line.split_once(' ').unwrap_or((line, ""));
        (hex::decode(key).unwrap(), hex::decode(value).unwrap())
    };
    fs::read_to_string(file).unwrap().lines().map(pair).collect()
}

fn everything(dir: &Path) -> Result<Pairs, Error> {
    rowcast_kv::open(dir)?.scan(&[])?.collect()
}

/// A copy of a case's database, and its files with this extension.
fn copy(case: &Path, extension: &str) -> (TempDir, Vec<PathBuf>) {
    let copy = copy_of(&case.join("db"));
    let mut files = Vec::new();
    for entry in fs::read_dir(&copy).unwrap().map(Result::unwrap) {
        files.extend(entry.file_name().to_str().unwrap().contains(extension).then(|| entry.path()));
    }
    files.sort();
    (copy, files)
}

#[test]
fn gets_and_scans_what_goleveldb_holds() {
    for case in ["levels", "plain", "log-only", "big-batch"] {
        let Some(case) = interop(&format!("leveldb/{case}")) else { return };
        let expected = lines(&case.join("expected.txt"));
        assert!(
            !expected.is_empty() && everything(&case.join("db")).unwrap() == expected,
            "{case:?}"
        );

        let mut db = rowcast_kv::open(case.join("db")).unwrap();
        for (key, value) in &expected {
            assert_eq!(db.get(key).unwrap().as_ref(), Some(value), "{case:?}");
        }
        // A key that was written again may give an earlier value, or its deletion.
        let (mut bulk, written_once) = (db.bulk_reader(), lines(&case.join("once.txt")));
        assert!(!written_once.is_empty());
        for (key, value) in written_once.chunks(7).rev().flatten() {
            assert_eq!(bulk.get(key).unwrap(), Some(&value[..]), "{case:?}");
        }
        for (key, _) in lines(&case.join("deleted.txt")) {
            assert_eq!(db.get(&key).unwrap(), None, "{case:?}");
            let next = expected.iter().find(|(other, _)| *other > key);
            assert_eq!(
                db.scan(&key).unwrap().next().transpose().unwrap().as_ref(),
                next,
                "{case:?}"
            );
        }
    }
}

#[test]
fn a_flipped_byte_is_an_error_that_names_the_file_or_changes_nothing() {
    for (case, extension) in [("levels", ".ldb"), ("log-only", ".log"), ("levels", "MANIFEST")] {
        let Some(case) = interop(&format!("leveldb/{case}")) else { return };
        let expected = lines(&case.join("expected.txt"));
        let (copy, files) = copy(&case, extension);
        let (mut random, mut errors) = (Random(1), 0);
        for round in 0..24 {
            let file = &files[random.below(files.len() as u64) as usize];
            let intact = fs::read(file).unwrap();
            let mut bytes = intact.clone();
            // Footers and last records are where damage is most easily taken for something else.
            let reach = if round % 2 == 0 { bytes.len() } else { bytes.len().min(64) };
            bytes[intact.len() - 1 - random.below(reach as u64) as usize] ^= 0x55;
            fs::write(file, bytes).unwrap();
            match everything(copy.path()) {
                Ok(found) => assert!(found == expected, "{file:?} was misread"),
                Err(error) => {
                    assert!(error.to_string().contains(file.to_str().unwrap()), "{error}");
                    errors += 1;
                }
            }
            fs::write(file, intact).unwrap();
        }
        assert!(errors >= 10, "{extension}: {errors}");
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
