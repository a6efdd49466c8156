//! What must hold of any fixture: a folder with a database, `db`, and lists of what that holds.

use std::fs;
use std::path::{Path, PathBuf};

use rowcast_kv::Error;
use rowcast_testkit::{Random, copy_of};
use tempfile::TempDir;

pub(crate) type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

pub(crate) fn lines(file: &Path) -> Pairs {
    let pair = |line: &str| {
        let (key, value) = line.split_once(' ').unwrap_or((line, ""));
        (hex::decode(key).unwrap(), hex::decode(value).unwrap())
    };
    fs::read_to_string(file).unwrap().lines().map(pair).collect()
}

pub(crate) fn everything(dir: &Path) -> Result<Pairs, Error> {
    rowcast_kv::open(dir)?.scan(&[])?.collect()
}

/// A copy of a case's database, and its files that have this extension and are not empty.
pub(crate) fn copy(case: &Path, extension: &str) -> (TempDir, Vec<PathBuf>) {
    let copy = copy_of(&case.join("db"));
    let mut files = Vec::new();
    for entry in fs::read_dir(&copy).unwrap().map(Result::unwrap) {
        let is_empty = entry.metadata().unwrap().len() == 0;
        if !is_empty && entry.file_name().to_str().unwrap().contains(extension) {
            files.push(entry.path());
        }
    }
    files.sort();
    (copy, files)
}

pub(crate) fn assert_content(case: &Path) {
    let expected = lines(&case.join("expected.txt"));
    assert!(!expected.is_empty() && everything(&case.join("db")).unwrap() == expected, "{case:?}");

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
        assert_eq!(db.scan(&key).unwrap().next().transpose().unwrap().as_ref(), next, "{case:?}");
    }
}

/// Flips bytes in the files with this extension, one at a time, and returns how many were errors.
pub(crate) fn flip_bytes(case: &Path, extension: &str) -> usize {
    let expected = lines(&case.join("expected.txt"));
    let (copy, files) = copy(case, extension);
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
    errors
}
