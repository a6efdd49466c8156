//! A damaged block is refused by its height. The blocks before it stay, and a mended store is read on.

use std::fs;
use std::path::Path;

use rowcast_testkit::proto::Message;
use rowcast_testkit::{TestDb, copy_of, interop};
use serde_json::json;
use tempfile::TempDir;

use super::{block_rows, chain, heights, records};
use crate::harness::{Outcome, assert_same, index, rows};

/// Flips the last bit of the first `piece` in a record.
fn flip(record: &[u8], piece: impl AsRef<[u8]>) -> Option<Vec<u8>> {
    let (mut record, piece) = (record.to_vec(), piece.as_ref());
    let start = record.windows(piece.len()).position(|window| window == piece).unwrap();
    record[start + piece.len() - 1] ^= 1;
    Some(record)
}

fn result(code: u64, gas_wanted: u64, gas_used: u64) -> Message {
    Message::new().number(1, code).number(5, gas_wanted).number(6, gas_used)
}

/// Block 5's record, with these results of its transactions.
fn results(results: &[Message]) -> Option<Vec<u8>> {
    let record = Message::new().bytes(1, Message::new().bytes(1, "tick"));
    Some(results.iter().fold(record, |record, result| record.bytes(2, result)).bytes(5, [5; 32]).0)
}

/// Each case replaces or deletes a record of block 5, and gives the problem and the last block read.
fn check(cases: Vec<(&str, Option<Vec<u8>>, &str, u64)>) {
    let (data, blocks, whole) = (TempDir::new().unwrap(), chain(7), TestDb::sqlite());
    blocks.write(data.path(), 1..=7);
    index(&whole, data.path(), &[]).succeeds();
    let whole = block_rows(&whole);
    for (number, (damaged, record, problem, last)) in cases.into_iter().enumerate() {
        let sinks = if number == 0 { TestDb::each() } else { vec![TestDb::sqlite()] };
        for db in sinks {
            blocks.write_edited(data.path(), 1..=7, |key, value| {
                key != damaged || record.as_ref().inspect(|it| value.clone_from(it)).is_some()
            });
            index(&db, data.path(), &[]).fails(&["block 5 of", "is damaged", problem]);
            let kept = rows(&db, "select max(height), count(*) from transactions");
            assert_eq!(kept, [format!("{last}|{}", 2 * last)], "case {number}");
            if number == 0 {
                blocks.write(data.path(), 1..=7);
                index(&db, data.path(), &[]).succeeds();
                assert_same(&block_rows(&db), &whole);
            }
        }
    }
}

#[test]
fn in_a_block() {
    let blocks = chain(7);
    let (stored, id) = (records(&blocks, 1..=7), &blocks.at(5).id);
    let (part, meta) = (&stored["P:5:0"], &stored["H:5"]);
    // A header seals the block before it, which is therefore not read either.
    check(vec![
        ("P:5:0", flip(part, "memo 5/0"), "its parts do not match", 4),
        ("P:5:0", flip(part, "plain-1"), "its parts do not match", 4),
        ("P:5:0", Some(stored["P:4:0"].clone()), "its parts do not match", 4),
        ("P:5:0", None, "it is missing", 4),
        ("H:5", flip(meta, "plain-1"), "its header does not match", 3),
        ("H:5", flip(meta, &id.hash), "its header does not match", 3),
        ("H:5", flip(meta, &id.parts_hash), "a block with another hash", 4),
        ("H:5", Some(stored["H:4"].clone()), "it has the header of block 4", 3),
        ("H:5", None, "it is missing", 3),
    ]);
}

#[test]
fn in_its_results() {
    let (failed, passed, key) = (result(5, 9, 7), result(0, 9, 7), "abciResponsesKey:5");
    let stored = records(&chain(7), 1..=7);
    assert_eq!(results(&[failed.clone(), passed.clone()]).as_ref(), Some(&stored[key]));
    let with_second = |second| results(&[failed.clone(), second]);
    let wrong = [
        with_second(result(1, 9, 7)),
        with_second(result(1 << 32, 9, 7)),
        with_second(passed.clone().bytes(2, "data")),
        with_second(result(0, 8, 7)),
        with_second(result(0, 9, 6)),
        results(&[passed.clone(), failed.clone()]),
        results(std::slice::from_ref(&failed)),
        results(&[failed.clone(), passed.clone(), passed.clone()]),
        // Its transactions ended alike, and only its app hash differs.
        Some(stored["abciResponsesKey:4"].clone()),
    ];
    let mut cases = Vec::from(wrong.map(|record| (key, record, "its results do not match", 4)));
    cases.push((key, Some(stored[key][..12].to_vec()), "its results are not protobuf", 4));
    check(cases);
}

#[test]
fn a_count_of_parts_is_not_taken_at_its_word() {
    let (data, blocks, db) = (TempDir::new().unwrap(), chain(2), TestDb::sqlite());
    let id = &blocks.at(2).id;
    let parts = Message::new().number(1, u32::MAX.into()).bytes(2, &id.parts_hash);
    let id = Message::new().bytes(1, &id.hash).bytes(2, parts);
    // The last of two equal fields counts.
    blocks.write_edited(data.path(), 1..=2, |key, value| {
        match key {
            "H:2" => value.extend(Message::new().bytes(1, &id).0),
            "stateKey" => value.extend(Message::new().bytes(4, &id).0),
            _ => {}
        }
        true
    });
    index(&db, data.path(), &[]).fails(&["block 2 of", "it is missing"]);
    assert_eq!(heights(&db), json!([[1, 1]]));
}

fn largest_table(folder: &Path) -> std::path::PathBuf {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let tables = files.filter(|path| path.extension().is_some_and(|ending| ending == "ldb"));
    tables.max_by_key(|path| path.metadata().unwrap().len()).unwrap()
}

#[test]
fn in_a_table_file() {
    let Some(fixture) = interop("cometbft/0.38/whole") else { return };
    let (data, db) = (copy_of(&fixture), TestDb::sqlite());
    let table = largest_table(&data.path().join("blockstore.db"));
    let sound = fs::read(&table).unwrap();
    let mut bytes = sound.clone();
    bytes[sound.len() * 2 / 3] ^= 1;
    fs::write(&table, bytes).unwrap();

    let message = index(&db, data.path(), &[]).fails(&["cannot be read", ".ldb is damaged"]);
    let height: u64 = message.split(' ').nth(1).unwrap().parse().unwrap();
    assert_eq!(heights(&db), json!([[1, height - 1]]), "{message}");
    fs::write(&table, sound).unwrap();
    index(&db, data.path(), &[]).succeeds();
    super::real::assert_expected(&db, &fixture);
}
