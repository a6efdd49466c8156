//! A made-up chain over many heights, and each form in which a node would let it out.

use std::collections::BTreeMap;
use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;

use crate::chain::{Chain, PREFIX, balance_entry, bech32};
use crate::database::write_heights;
use crate::proto::{Message, delimited};
use crate::tree::{app_hash, sha256};
use crate::{Random, Store, write_snapshot};

/// The id in its headers.
pub const CHAIN_ID: &str = "generated-sample";
/// The time of block 0. One follows each second.
pub const GENESIS_TIME: u64 = 1_700_000_000;

/// Values by store and key.
#[derive(Clone, Debug, Default)]
pub struct State(pub BTreeMap<String, BTreeMap<Vec<u8>, Vec<u8>>>);

impl State {
    /// The entries of `stores`.
    pub fn of(stores: Vec<Store>) -> State {
        State(
            stores.into_iter().map(|store| (store.name.clone(), store.entries.collect())).collect(),
        )
    }

    /// Sets the key that is made of these parts.
    pub fn set(&mut self, store: &str, key: &[&[u8]], value: impl AsRef<[u8]>) -> &mut State {
        self.0.entry(store.to_owned()).or_default().insert(key.concat(), value.as_ref().to_vec());
        self
    }

    /// Deletes the key, which must be there.
    pub fn delete(&mut self, store: &str, key: &[&[u8]]) -> &mut State {
        self.0.get_mut(store).unwrap().remove(&key.concat()).unwrap();
        self
    }

    /// Records a module's version.
    pub fn version(&mut self, module: &str, version: u64) -> &mut State {
        self.set("upgrade", &[&[2], module.as_bytes()], version.to_be_bytes())
    }

    fn add(&mut self, key: Vec<u8>, change: i128) {
        let bank = self.0.get_mut("bank").unwrap();
        let held = bank
            .remove(&key)
            .map_or(0, |digits| String::from_utf8(digits).unwrap().parse::<i128>().unwrap());
        bank.extend((held + change != 0).then(|| (key, (held + change).to_string().into())));
    }

    /// Its stores, in name order.
    pub fn stores(&self) -> Vec<Store> {
        self.0.iter().map(|(name, entries)| Store::new(name, entries.clone())).collect()
    }
}

/// The layouts of streaming files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// The SDK's meta and data files. Each meta file lists all transactions since this height.
    Sized(u64),
    /// Pocket's, of varint-framed records.
    Varint,
    /// The SDK's first: begin, tx and end files, with each block's writes in the next.
    Early,
}

/// The state after each block, from height 1.
#[derive(Clone)]
pub struct Ledger(Vec<(State, [u8; 32])>);

fn event(kind: &str, height: u64) -> Message {
    Message::new()
        .bytes(1, kind)
        .bytes(2, Message::new().bytes(1, "height").bytes(2, height.to_string()))
}

fn merkle(leaves: &[Vec<u8>]) -> [u8; 32] {
    match leaves {
        [] => sha256(&[]),
        [leaf] => sha256(&[&[0][..], &sha256(leaf)].concat()),
        _ => {
            let (left, right) = leaves.split_at(1 << (leaves.len() - 1).ilog2());
            sha256(&[&[1][..], &merkle(left), &merkle(right)].concat())
        }
    }
}

impl Ledger {
    /// A chain of one block.
    pub fn new(first: State) -> Ledger {
        let mut ledger = Ledger(Vec::new());
        ledger.push(|state| *state = first);
        ledger
    }

    /// `chain`, and then blocks that move and mint tokens, empty accounts, write to the guestbook, and
    /// cast votes, which every tenth deletes.
    pub fn generated(chain: Chain, blocks: u64, seed: u64) -> Ledger {
        let (mut first, mut random) = (State::of(chain.stores()), Random(seed));
        first.version("gov", 5).set("gov", &[&[3]], 1_u64.to_be_bytes());
        let mut ledger = Ledger::new(first);
        for height in 2..=blocks {
            ledger.push(|state| {
                let key = |holder: u64| balance_entry(&[holder as u8 + 1; 20], "ucoin", 0).0;
                let minted = 1 + i128::from(random.below(1000));
                state.add(b"\x00ucoin".to_vec(), minted);
                state.add(key(random.below(12)), minted);
                let (from, to) = (key(random.below(12)), key(random.below(12)));
                let all = state.0["bank"]
                    .get(&from)
                    .map_or(0, |digits| str::from_utf8(digits).unwrap().parse().unwrap());
                state.add(from, -all);
                state.add(to, all);

                let note = Message::new().bytes(1, format!("at {height}"));
                state.set("guestbook", &[&[1, 20], &[9; 20], &random.below(5).to_be_bytes()], note);
                let (voter, id) = ([random.below(6) as u8; 20], height / 10 + 1);
                let option =
                    Message::new().number(1, 1 + random.below(4)).bytes(2, "1.000000000000000000");
                let vote =
                    Message::new().number(1, id).bytes(2, bech32(PREFIX, &voter)).bytes(4, option);
                state.set("gov", &[&[0x20], &id.to_be_bytes(), &[20], &voter], vote);
                state.0.get_mut("gov").unwrap().retain(|key, _| key[0] != 0x20 || height % 10 != 0);
            });
        }
        ledger
    }

    /// Adds a block.
    pub fn push(&mut self, change: impl FnOnce(&mut State)) -> &mut Ledger {
        let (mut state, height) = (self.0.last().cloned().unwrap_or_default().0, self.height() + 1);
        change(&mut state);
        let roots = state
            .stores()
            .into_iter()
            .map(|store| (store.name.clone(), store.build(height, &mut |_, _| {})));
        let hash = hex::decode(app_hash(&roots.collect::<Vec<_>>())).unwrap();
        self.0.push((state, hash.try_into().unwrap()));
        self
    }

    /// The last height.
    pub fn height(&self) -> u64 {
        self.0.len() as u64
    }

    /// The state after a block.
    pub fn state(&self, height: u64) -> &State {
        &self.0[height as usize - 1].0
    }

    fn hash(&self, height: u64) -> &[u8] {
        height.checked_sub(1).map_or(&[], |index| &self.0[index as usize].1)
    }

    /// Its hash, in hex.
    pub fn app_hash(&self, height: u64) -> String {
        hex::encode(self.hash(height))
    }

    /// Writes an `application.db` that has the trees of `retained`, and is at the last of those.
    pub fn write_database(&self, folder: &Path, retained: RangeInclusive<u64>) {
        let heights = (1..=*retained.end())
            .map(|height| (height, self.state(height).stores(), retained.contains(&height)));
        write_heights(folder, heights, |_, _| {});
    }

    /// Writes `<snapshots>/<height>/3/`.
    pub fn write_snapshot(&self, snapshots: &Path, height: u64) {
        write_snapshot(snapshots, height, self.state(height).stores());
    }

    /// A block's writes as `StoreKVPair`s. Like a node, it says nothing of a store that is removed.
    fn pairs(&self, height: u64) -> Vec<Message> {
        let (nothing, mut pairs) = (BTreeMap::new(), Vec::new());
        for (store, new) in &self.state(height).0 {
            let old = (height > 1)
                .then(|| self.state(height - 1).0.get(store))
                .flatten()
                .unwrap_or(&nothing);
            let mut changed: Vec<_> =
                old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key)).collect();
            changed.sort();
            changed.dedup();
            pairs.extend(changed.into_iter().map(|key| {
                let pair = Message::new()
                    .bytes(1, store)
                    .number(2, u64::from(!new.contains_key(key)))
                    .bytes(3, key);
                new.get(key)
                    .into_iter()
                    .filter(|value| !value.is_empty())
                    .fold(pair, |pair, value| pair.bytes(4, value))
            }));
        }
        pairs
    }

    /// Block H has H % 3 of them. Each has the memo `H/I` and one `MsgSend`; a second one fails.
    fn transactions(height: u64) -> Vec<(Vec<u8>, Message)> {
        let transaction = |index: u64| {
            let coin = Message::new().bytes(1, "ucoin").bytes(2, height.to_string());
            let send = Message::any("/cosmos.bank.v1beta1.MsgSend", Message::new().bytes(3, &coin));
            let body = Message::new().bytes(1, send).bytes(2, format!("{height}/{index}"));
            let auth_info = Message::new().bytes(2, Message::new().bytes(1, coin).number(2, 9));
            let result = Message::new()
                .number(1, 5 * index)
                .number(5, 9)
                .number(6, 7)
                .bytes(7, event("transfer", height));
            (Message::new().bytes(1, body).bytes(2, auth_info).0, result)
        };
        (0..height % 3).map(transaction).collect()
    }

    fn begin(&self, height: u64) -> [Message; 2] {
        let transactions: Vec<_> =
            Ledger::transactions(height).into_iter().map(|(bytes, _)| bytes).collect();
        let header = Message::new()
            .bytes(2, CHAIN_ID)
            .number(3, height)
            .bytes(4, Message::new().number(1, GENESIS_TIME + height));
        let header = header
            .bytes(7, merkle(&transactions))
            .bytes(11, self.hash(height - 1))
            .bytes(14, [7; 20]);
        [
            Message::new().bytes(1, sha256(self.hash(height))).bytes(2, header),
            Message::new().bytes(1, event("begin", height)),
        ]
    }

    fn end(height: u64) -> [Message; 2] {
        [Message::new().number(1, height), Message::new().bytes(3, event("end", height))]
    }

    fn finalize(&self, height: u64) -> [Message; 2] {
        let start = [Message::new(), Message::new().bytes(1, event("begin", height))];
        let [request, response] = Ledger::transactions(height).into_iter().fold(
            start,
            |[request, response], (bytes, result)| {
                [request.bytes(1, bytes), response.bytes(2, result)]
            },
        );
        let request = request
            .bytes(4, sha256(self.hash(height)))
            .number(5, height)
            .bytes(6, Message::new().number(1, GENESIS_TIME + height));
        let last =
            event("end", height).bytes(2, Message::new().bytes(1, "mode").bytes(2, "EndBlock"));
        [request.bytes(8, [7; 20]), response.bytes(1, last).bytes(5, self.hash(height))]
    }

    /// The requests of `ListenFinalizeBlock` and `ListenCommit`.
    pub fn calls(&self, height: u64) -> [Vec<u8>; 2] {
        let [request, response] = self.finalize(height);
        let commit = self
            .pairs(height)
            .into_iter()
            .fold(Message::new().number(1, height), |commit, pair| commit.bytes(3, pair));
        [Message::new().bytes(1, request).bytes(2, response).0, commit.0]
    }

    /// The names and bytes of a block's streaming files, in the order in which they are written.
    pub fn files(&self, form: Form, height: u64) -> Vec<(String, Vec<u8>)> {
        let records = |messages: &[Message]| {
            messages.iter().flat_map(|message| delimited(&message.0)).collect::<Vec<u8>>()
        };
        let sized = |body: Vec<u8>| [(body.len() as u64).to_be_bytes().to_vec(), body].concat();
        let ([begin, begun], [end, ended]) = (self.begin(height), Ledger::end(height));
        let deliver =
            |(bytes, result): (Vec<u8>, Message)| [Message::new().bytes(1, bytes), result];
        let files = match form {
            Form::Sized(since) => {
                let all = (since..=height).flat_map(Ledger::transactions).map(deliver);
                let meta = all.fold(
                    Message::new().bytes(1, begin).bytes(2, begun),
                    |meta, [request, result]| {
                        meta.bytes(3, Message::new().bytes(1, request).bytes(2, result))
                    },
                );
                let meta = meta
                    .bytes(4, end)
                    .bytes(5, ended)
                    .bytes(6, Message::new().bytes(2, self.hash(height)));
                vec![
                    ("meta".into(), sized(meta.0)),
                    ("data".into(), sized(records(&self.pairs(height)))),
                ]
            }
            Form::Varint => vec![
                ("meta".into(), [records(&self.finalize(height)), vec![0]].concat()),
                ("data".into(), records(&self.pairs(height))),
            ],
            Form::Early => {
                let late = if height > 1 { self.pairs(height - 1) } else { Vec::new() };
                let transactions = Ledger::transactions(height)
                    .into_iter()
                    .enumerate()
                    .map(|(index, each)| (format!("tx-{index}"), records(&deliver(each))));
                let first =
                    ("begin".to_owned(), records(&[vec![begin], late, vec![begun]].concat()));
                [first]
                    .into_iter()
                    .chain(transactions)
                    .chain([("end".into(), records(&[end, ended]))])
                    .collect()
            }
        };
        files
            .into_iter()
            .map(|(ending, bytes): (String, _)| (format!("block-{height}-{ending}"), bytes))
            .collect()
    }

    /// Writes those of `heights`.
    pub fn write_stream(&self, folder: &Path, form: Form, heights: impl IntoIterator<Item = u64>) {
        fs::create_dir_all(folder).unwrap();
        for (name, bytes) in heights.into_iter().flat_map(|height| self.files(form, height)) {
            fs::write(folder.join(name), bytes).unwrap();
        }
    }
}
