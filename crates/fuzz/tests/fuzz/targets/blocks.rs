//! A node's block store and its results. A transaction that is read has its true hash and outcome.

use std::sync::LazyLock;

use rowcast_cosmos::{NodeBlocks, Options};
use rowcast_table::Row;
use rowcast_testkit::blocks::{Block, Blocks, Event, Transaction};
use rowcast_testkit::proto::Message;
use rowcast_testkit::write_records;

use super::rows::Rows;
use super::{Scratch, Target, join, split};

/// The keys and values of both databases in turn. In an odd mode each part is a transaction, in a
/// block with true hashes.
pub(crate) const STORE: Target = Target { name: "block-store", run, seeds };

fn transaction(memo: &str, code: u64) -> Transaction {
    let send = Message::any("/cosmos.bank.v1beta1.MsgSend", Message::new().bytes(1, "a"));
    Transaction { code, ..Transaction::new(&[send], memo, Event::payment("a", "b", "1ucoin")) }
}

static CHAIN: LazyLock<Blocks> = LazyLock::new(|| {
    let mut blocks = Blocks::new("fuzz-1");
    for transactions in [vec![transaction("a", 5), transaction("b", 0)], vec![transaction("c", 0)]]
    {
        blocks.push(Block {
            events: vec![Event::new("tick", &[])],
            transactions,
            app_hash: [1; 32],
        });
    }
    blocks
});

static TRUE_ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let scratch = Scratch::new();
    CHAIN.write(&scratch.path(), 1..=2);
    proven_columns(&scratch).unwrap()
});

/// The rows of `transactions` that have a result, without `codespace` and `log`, which no hash covers.
fn proven_columns(scratch: &Scratch) -> Option<Vec<Row>> {
    let (rows, _) = Rows::of(&mut NodeBlocks::open(&scratch.path(), Options::default()).ok()??)?;
    Some(rows.table("transactions").map(|row| [&row[..4], &row[7..]].concat()).collect())
}

fn run(input: &[u8]) -> bool {
    let ((mode, parts), scratch) = (split(input), Scratch::new());
    if mode % 2 == 1 {
        let given = |bytes: &&[u8]| Transaction { bytes: bytes.to_vec(), ..Transaction::default() };
        let block = Block { transactions: parts.iter().map(given).collect(), ..Block::default() };
        Blocks::new("fuzz-1").push(block).write(&scratch.path(), 1..=1);
        assert_eq!(proven_columns(&scratch).unwrap().len(), parts.len());
        return true;
    }
    let records = parts.as_chunks().0.iter().map(|[key, value]| (key.to_vec(), value.to_vec()));
    for name in ["blockstore.db", "state.db"] {
        write_records(&scratch.path().join(name), records.clone().collect());
    }
    let Some(rows) = proven_columns(&scratch) else { return false };
    rows.iter().for_each(|row| assert!(TRUE_ROWS.contains(row), "{row:?}"));
    rows == *TRUE_ROWS
}

fn seeds() -> Vec<Vec<u8>> {
    let mut text = Vec::new();
    CHAIN.write_edited(&Scratch::new().path(), 1..=2, |key, value| {
        text.extend([key.into(), value.clone()]);
        true
    });

    // The same under CometBFT 1's ordered keys, with the last block's results in the legacy form.
    let mut ordered = vec![b"version".to_vec(), b"v2".to_vec()];
    for [key, value] in text.as_chunks().0 {
        let result = Message::new().number(5, 9).number(6, 7);
        let legacy = Message::new().bytes(1, result).bytes(2, []).bytes(3, []).0;
        ordered.extend(match key[..] {
            [b'H', b':', digit] => [vec![0x80, digit - b'0' + 0x80], value.clone()],
            [b'P', b':', digit, ..] => [vec![0x81, digit - b'0' + 0x80, 0x80], value.clone()],
            [b'a', .., b'1'] => [vec![0x88, 0x81], value.clone()],
            [b'a', .., b'2'] => [vec![0x88, 0x82], legacy],
            _ => [key.clone(), value.clone()],
        });
    }
    vec![join(0, &text), join(0, &ordered), join(1, &[transaction("a", 0).bytes])]
}
