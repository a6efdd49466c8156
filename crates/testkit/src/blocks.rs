//! A chain's blocks with their results and hashes, as CometBFT 0.38 stores them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use crate::chain::{PREFIX, bech32};
use crate::database::{Records, write_records};
use crate::ledger::{CHAIN_ID, GENESIS_TIME, Ledger};
use crate::proto::Message;
use crate::tree::sha256;

const PART_BYTES: usize = 64 << 10;

/// An event: its type, and its attributes.
#[derive(Clone, Debug)]
pub struct Event(pub String, pub Vec<(String, String)>);

impl Event {
    /// An event of type `kind`.
    pub fn new(kind: &str, attributes: &[(&str, &str)]) -> Event {
        Event(
            kind.into(),
            attributes.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
        )
    }

    /// The three that the bank module emits for a payment.
    pub fn payment(from: &str, to: &str, coins: &str) -> Vec<Event> {
        vec![
            Event::new("coin_spent", &[("spender", from), ("amount", coins)]),
            Event::new("coin_received", &[("receiver", to), ("amount", coins)]),
            Event::new("transfer", &[("recipient", to), ("sender", from), ("amount", coins)]),
        ]
    }

    fn encode(&self) -> Message {
        self.1.iter().fold(Message::new().bytes(1, &self.0), |event, (key, value)| {
            event.bytes(2, Message::new().bytes(1, key).bytes(2, value))
        })
    }
}

/// A transaction and its result. It wants 9 units of gas, and uses 7.
#[derive(Clone, Debug, Default)]
pub struct Transaction {
    /// A `TxRaw`, or any bytes.
    pub bytes: Vec<u8>,
    /// 0 for success.
    pub code: u64,
    /// Its events.
    pub events: Vec<Event>,
}

impl Transaction {
    /// One that succeeds. Each of `messages` is an `Any`.
    pub fn new(messages: &[Message], memo: &str, events: Vec<Event>) -> Transaction {
        let body =
            messages.iter().fold(Message::new(), |body, any| body.bytes(1, any)).bytes(2, memo);
        let auth_info = Message::new().bytes(2, Message::new().number(2, 9));
        Transaction { bytes: Message::new().bytes(1, body).bytes(2, auth_info).0, code: 0, events }
    }

    fn hashed_result(&self) -> Message {
        Message::new().number(1, self.code).number(5, 9).number(6, 7)
    }
}

/// What a block holds, and what running it gave.
#[derive(Clone, Debug, Default)]
pub struct Block {
    /// Its own events. Those with the attribute `mode=EndBlock` come after the transactions.
    pub events: Vec<Event>,
    /// Its transactions.
    pub transactions: Vec<Transaction>,
    /// The hash of the state after it.
    pub app_hash: [u8; 32],
}

/// A block's hash, and the number and the hash of its parts.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs, reason = "they are CometBFT's fields")]
pub struct BlockId {
    pub hash: Vec<u8>,
    pub parts: u64,
    pub parts_hash: Vec<u8>,
}

impl BlockId {
    fn encode(&self) -> Message {
        let parts = optional(Message::new().number(1, self.parts), 2, &self.parts_hash);
        optional(Message::new(), 1, &self.hash).bytes(2, parts)
    }
}

/// The fields of a header that are not empty. Its version is that of block protocol 11.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "they are CometBFT's fields")]
pub struct Header {
    pub chain_id: String,
    pub height: u64,
    pub seconds: u64,
    pub last_block_id: BlockId,
    pub data_hash: Vec<u8>,
    pub validators_hash: Vec<u8>,
    pub app_hash: Vec<u8>,
    pub last_results_hash: Vec<u8>,
    pub proposer_address: Vec<u8>,
}

/// Adds a field, unless it is empty.
fn optional(message: Message, field: u64, bytes: &[u8]) -> Message {
    if bytes.is_empty() { message } else { message.bytes(field, bytes) }
}

fn merkle(items: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let preimage = match items {
        [] => Vec::new(),
        [item] => [&[0], item.as_ref()].concat(),
        _ => {
            let (left, right) = items.split_at(1 << (items.len() - 1).ilog2());
            [vec![1], merkle(left), merkle(right)].concat()
        }
    };
    sha256(&preimage).into()
}

impl Header {
    /// It as a message, and its hash.
    fn encode(&self) -> (Message, Vec<u8>) {
        let (version, time) =
            (Message::new().number(1, 11), Message::new().number(1, self.seconds));
        let (mut header, parent) = (Message::new(), self.last_block_id.encode());
        header = header.bytes(1, &version).bytes(2, &self.chain_id).number(3, self.height);
        header = header.bytes(4, &time).bytes(5, &parent);
        let (chain_id, height) =
            (Message::new().bytes(1, &self.chain_id), Message::new().number(1, self.height));
        let mut hashed = vec![version, chain_id, height, time, parent];
        let none = &Vec::new();
        let Header {
            data_hash,
            validators_hash,
            app_hash,
            last_results_hash,
            proposer_address,
            ..
        } = self;
        let rest = [
            none,
            data_hash,
            validators_hash,
            none,
            none,
            app_hash,
            last_results_hash,
            none,
            proposer_address,
        ];
        for (field, bytes) in (6..).zip(rest) {
            header = optional(header, field, bytes);
            hashed.push(optional(Message::new(), 1, bytes));
        }
        (header, merkle(&hashed))
    }
}

/// A block in its chain.
#[derive(Clone, Debug)]
pub struct Linked {
    /// What it holds.
    pub block: Block,
    /// Its header.
    pub header: Header,
    /// Its id.
    pub id: BlockId,
    serialized: Vec<u8>,
}

impl Linked {
    fn results_hash(&self) -> Vec<u8> {
        merkle(&Vec::from_iter(self.block.transactions.iter().map(Transaction::hashed_result)))
    }

    fn results(&self) -> Message {
        let with_events = |message, field, events: &[Event]| {
            events
                .iter()
                .fold(message, |message: Message, event| message.bytes(field, event.encode()))
        };
        let mut results = with_events(Message::new(), 1, &self.block.events);
        for transaction in &self.block.transactions {
            results =
                results.bytes(2, with_events(transaction.hashed_result(), 7, &transaction.events));
        }
        results.bytes(5, self.block.app_hash)
    }
}

/// Blocks from height 1.
#[derive(Clone, Debug)]
pub struct Blocks {
    chain_id: String,
    blocks: Vec<Linked>,
}

/// The balances after block `height`, by address and denom.
fn balances(ledger: &Ledger, height: u64) -> BTreeMap<(String, String), i128> {
    let entries = ledger.state(height).0["bank"].iter().filter(|(key, _)| key[0] == 2);
    let balance = |(key, amount): (&Vec<u8>, &Vec<u8>)| {
        let (address, denom) = key[2..].split_at(key[1].into());
        let key = (bech32(PREFIX, address), str::from_utf8(denom).unwrap().to_owned());
        (key, str::from_utf8(amount).unwrap().parse().unwrap())
    };
    entries.map(balance).collect()
}

impl Blocks {
    /// A chain without blocks.
    pub fn new(chain_id: &str) -> Blocks {
        Blocks { chain_id: chain_id.to_owned(), blocks: Vec::new() }
    }

    /// The blocks that lead to the states of `ledger`. Their events explain each change of a balance.
    /// Every third has them as its own; the others in a transaction, after one that fails.
    pub fn of(ledger: &Ledger) -> Blocks {
        Blocks::edited(ledger, |_, _| {})
    }

    /// The same, where `edit` may change the block of each height before it is hashed.
    pub fn edited(ledger: &Ledger, mut edit: impl FnMut(u64, &mut Block)) -> Blocks {
        let mut blocks = Blocks::new(CHAIN_ID);
        for height in 1..=ledger.height() {
            let mut changes = balances(ledger, height);
            for (key, amount) in balances(ledger, (height - 1).max(1)) {
                *changes.entry(key).or_default() -= amount;
            }
            changes.retain(|_, change| *change != 0);
            let event = |((address, denom), change): (&(String, String), &i128)| {
                let (kind, owner) = if *change < 0 {
                    ("coin_spent", "spender")
                } else {
                    ("coin_received", "receiver")
                };
                Event::new(
                    kind,
                    &[(owner, address), ("amount", &format!("{}{denom}", change.abs()))],
                )
            };
            let events = changes.iter().map(event).collect();
            let app_hash = hex::decode(ledger.app_hash(height)).unwrap().try_into().unwrap();
            let mut block = Block { app_hash, ..Block::default() };
            if height % 3 == 0 {
                block.events = events;
            } else {
                let sender = Message::new().bytes(1, bech32(PREFIX, &[1; 20]));
                let send = [Message::any("/cosmos.bank.v1beta1.MsgSend", sender)];
                let failed = Transaction {
                    code: 5,
                    ..Transaction::new(&send, &format!("{height}/0"), Vec::new())
                };
                block.transactions =
                    vec![failed, Transaction::new(&send, &format!("{height}/1"), events)];
            }
            edit(height, &mut block);
            blocks.push(block);
        }
        blocks
    }

    /// Adds a block.
    pub fn push(&mut self, block: Block) -> &mut Blocks {
        let (last, height) = (self.blocks.last(), self.height() + 1);
        let header = Header {
            chain_id: self.chain_id.clone(),
            height,
            seconds: GENESIS_TIME + height,
            last_block_id: last.map(|last| last.id.clone()).unwrap_or_default(),
            data_hash: merkle(&Vec::from_iter(
                block.transactions.iter().map(|it| sha256(&it.bytes)),
            )),
            validators_hash: vec![8; 32],
            app_hash: last.map(|last| last.block.app_hash.into()).unwrap_or_default(),
            last_results_hash: last.map(Linked::results_hash).unwrap_or_default(),
            proposer_address: vec![7; 20],
        };
        let (encoded, hash) = header.encode();
        let data =
            block.transactions.iter().fold(Message::new(), |data, it| data.bytes(1, &it.bytes));
        let serialized = Message::new().bytes(1, encoded).bytes(2, data).0;
        let parts = Vec::from_iter(serialized.chunks(PART_BYTES));
        let id = BlockId { hash, parts: parts.len() as u64, parts_hash: merkle(&parts) };
        self.blocks.push(Linked { block, header, id, serialized });
        self
    }

    /// The last height.
    pub fn height(&self) -> u64 {
        self.blocks.len() as u64
    }

    /// The block of `height`.
    pub fn at(&self, height: u64) -> &Linked {
        &self.blocks[height as usize - 1]
    }

    /// Writes `blockstore.db` and `state.db` into `data`, for a node that has run `heights` and kept them.
    pub fn write(&self, data: &Path, heights: RangeInclusive<u64>) {
        self.write_edited(data, heights, |_, _| true);
    }

    /// The same, where `edit` may change each record first, and says whether to keep it.
    pub fn write_edited(
        &self,
        data: &Path,
        heights: RangeInclusive<u64>,
        mut edit: impl FnMut(&str, &mut Vec<u8>) -> bool,
    ) {
        let last = self.at(*heights.end());
        let extent = Message::new().number(1, *heights.start()).number(2, *heights.end());
        let state = Message::new()
            .bytes(2, &self.chain_id)
            .number(3, *heights.end())
            .bytes(4, last.id.encode());
        let state = state.bytes(12, last.results_hash()).bytes(13, last.block.app_hash);
        let (mut blocks, mut results) =
            (vec![("blockStore".to_owned(), extent)], vec![("stateKey".to_owned(), state)]);
        for height in heights {
            let linked = self.at(height);
            let meta =
                Message::new().bytes(1, linked.id.encode()).bytes(3, linked.header.encode().0);
            blocks.push((format!("H:{height}"), meta));
            for (index, part) in (0..).zip(linked.serialized.chunks(PART_BYTES)) {
                blocks.push((
                    format!("P:{height}:{index}"),
                    Message::new().number(1, index).bytes(2, part),
                ));
            }
            results.push((format!("abciResponsesKey:{height}"), linked.results()));
        }
        // A node stores a block before it runs it.
        for (folder, records) in [("blockstore.db", blocks), ("state.db", results)] {
            let kept = |(key, Message(mut value)): (String, Message)| {
                edit(&key, &mut value).then(|| (key.into(), value))
            };
            write_records(
                &data.join(folder),
                records.into_iter().filter_map(kept).collect::<Records>(),
            );
        }
    }
}
