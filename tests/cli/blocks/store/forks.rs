//! Forks of CometBFT that hash a block in their own way.

use rowcast_testkit::blocks::Transaction;
use rowcast_testkit::proto::Message;
use rowcast_testkit::{TestDb, write_records};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::harness::{Outcome, index, rows};

fn merkle(items: &[Message]) -> Vec<u8> {
    if let [item] = items {
        return Sha256::digest([&[0], &item.0[..]].concat()).to_vec();
    }
    let (left, right) = items.split_at(1 << (items.len() - 1).ilog2());
    Sha256::digest([vec![1], merkle(left), merkle(right)].concat()).to_vec()
}

/// Two blocks that have `data`, with `fields` fields in their headers' hashes, and their results.
fn store(data: &Message, data_hash: &[u8], fields: usize, results: &[Message]) -> TempDir {
    let (mut blocks, mut states, mut id) = (Vec::new(), Vec::new(), Message::new());
    let wrapped = |bytes: &[u8]| Message::new().bytes(1, bytes);
    let results_hash = merkle(results);
    for height in 1..=2 {
        let header = Message::new().bytes(2, "fork-1").number(3, height).bytes(5, &id);
        let header = header.bytes(7, data_hash).bytes(12, &results_hash);
        let mut hashed = vec![Message::new(); fields];
        (hashed[1], hashed[2]) = (wrapped(b"fork-1"), Message::new().number(1, height));
        (hashed[4], hashed[6], hashed[11]) = (id, wrapped(data_hash), wrapped(&results_hash));
        let block = Message::new().bytes(1, &header).bytes(2, data);
        let parts = Message::new().number(1, 1).bytes(2, merkle(std::slice::from_ref(&block)));
        id = Message::new().bytes(1, merkle(&hashed)).bytes(2, parts);
        blocks.push((format!("H:{height}"), Message::new().bytes(1, &id).bytes(3, header)));
        blocks.push((format!("P:{height}:0"), Message::new().bytes(2, block)));
        let record = results.iter().fold(Message::new(), |record, it| record.bytes(2, it));
        states.push((format!("abciResponsesKey:{height}"), record));
    }
    blocks.push(("blockStore".into(), Message::new().number(1, 1).number(2, 2)));
    let state = Message::new().bytes(2, "fork-1").number(3, 2).bytes(4, id).bytes(12, results_hash);
    states.push(("stateKey".into(), state));

    let folder = TempDir::new().unwrap();
    for (name, records) in [("blockstore.db", blocks), ("state.db", states)] {
        let records = records.into_iter().map(|(key, value)| (key.into(), value.0));
        write_records(&folder.path().join(name), records.collect());
    }
    folder
}

#[test]
fn celestias_transactions_are_proven_by_the_parts_and_lose_their_blobs() {
    let send = [Message::any("/cosmos.bank.v1beta1.MsgSend", [])];
    let [plain, paying] =
        ["plain", "paying"].map(|it| Transaction::new(&send, it, Vec::new()).bytes);
    let blob = Message::new().bytes(1, [0; 28]).bytes(2, "a rollup's block");
    let with_blob = Message::new().bytes(1, &paying).bytes(2, blob).bytes(3, "BLOB");
    let data = Message::new().bytes(1, &plain).bytes(1, with_blob).number(5, 4).bytes(6, [9; 32]);
    let results = [3, 4].map(|gas| Message::new().number(6, gas));
    let db = TestDb::sqlite();
    index(&db, store(&data, &[9; 32], 14, &results).path(), &[]).succeeds();
    let hash = |bytes| hex::encode_upper(Sha256::digest(bytes));
    assert_eq!(
        rows(&db, "select gas_used, memo, hash from transactions where height = 2"),
        [format!("3|plain|{}", hash(plain)), format!("4|paying|{}", hash(paying))]
    );
}

#[test]
fn other_hashes_are_refused_and_not_called_damage() {
    let (data, results) = (Message::new().bytes(1, "tx"), [Message::new().number(6, 1)]);
    let root = merkle(&[Message(Sha256::digest("tx").to_vec())]);
    index(&TestDb::sqlite(), store(&data, &root, 14, &results).path(), &[]).succeeds();
    for (data_hash, fields, what) in [(&[9; 32][..], 14, "transactions"), (&root, 15, "header")] {
        let store = store(&data, data_hash, fields, &results);
        let fork = format!("a fork of CometBFT that hashes its {what}");
        let message = index(&TestDb::sqlite(), store.path(), &[]).fails(&["is intact", &fork]);
        assert!(!message.contains("damaged"), "{message}");
    }
}
