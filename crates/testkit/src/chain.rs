//! A made-up chain in the layout of SDK 0.50, of any size. Nobody holds its keys.

use bech32::{Bech32, Hrp};

use crate::proto::Message;
use crate::{Random, Store};

/// The prefix of its addresses.
pub const PREFIX: &str = "sample";
const STAKE: &str = "usample";
/// It has 18 decimals, so its amounts pass 2^64.
const GOLD: &str = "agold";
const MONIKERS: [&str; 5] = ["Alder", "Birch", "Cedar", "Elm", "Fir"];
const POOL: [u8; 20] = [0xff; 20];
const DEC: &str = "000000000000000000";

/// The size of a generated chain.
#[derive(Clone, Copy, Debug)]
pub struct Chain {
    /// Addresses with a balance. Every fourth has two.
    pub holders: u64,
    /// How many of them have an account and a delegation.
    pub accounts: u64,
}

/// The chain under `examples/sample-chain`, and its height.
pub const SAMPLE: (Chain, u64) = (Chain { holders: 120, accounts: 120 }, 1000);

/// `address` in Bech32.
pub fn bech32(prefix: &str, address: &[u8]) -> String {
    bech32::encode::<Bech32>(Hrp::parse(prefix).unwrap(), address).unwrap()
}

/// A `BaseAccount` without a public key.
pub fn base_account(address: &[u8], number: u64, sequence: u64) -> Message {
    Message::new().bytes(1, bech32(PREFIX, address)).number(3, number).number(4, sequence)
}

/// The entry of the `acc` store that holds `account`.
pub fn account_entry(address: &[u8], type_url: &str, account: Message) -> (Vec<u8>, Vec<u8>) {
    ([&[1], address].concat(), Message::any(type_url, account).0)
}

/// The entry of the `bank` store that holds a balance.
pub fn balance_entry(address: &[u8], denom: &str, amount: impl ToString) -> (Vec<u8>, Vec<u8>) {
    ([&[2, address.len() as u8], address, denom.as_bytes()].concat(), amount.to_string().into())
}

/// An `upgrade` store with these module versions.
pub fn versions(modules: &[(&str, u64)]) -> Store {
    let entry = |(module, version): &(&str, u64)| {
        ([&[2], module.as_bytes()].concat(), version.to_be_bytes().into())
    };
    Store::new("upgrade", modules.iter().map(entry))
}

/// From 3 to 12 digits, like real holdings.
fn amount(seed: u64) -> u128 {
    let mut random = Random(seed);
    let digits = 3 + random.below(10) as u32;
    u128::from(100 + random.below(10_u64.pow(digits) - 100))
}

fn stake(holder: u64) -> u128 {
    amount(!holder)
}

fn validator_of(holder: u64) -> usize {
    holder as usize % MONIKERS.len()
}

impl Chain {
    /// The rows of `bank_balances`.
    pub fn balance_count(self) -> u64 {
        self.holders + self.holders.div_ceil(4) + 1
    }

    /// One of about `entries` entries: three in five are balances, the others accounts and delegations.
    pub fn mixed(entries: u64) -> Chain {
        Chain { holders: entries * 12 / 25, accounts: entries / 5 }
    }

    /// Its stores, in name order.
    pub fn stores(self) -> Vec<Store> {
        let versions = versions(&[("auth", 5), ("bank", 4), ("staking", 5)]);
        vec![self.auth(), self.bank(), self.guestbook(), self.staking(), versions]
    }

    /// A holder's address: random, yet ascending.
    pub fn address(self, holder: u64) -> Vec<u8> {
        let mut random = Random(holder);
        let step = u64::MAX / (self.holders.max(MONIKERS.len() as u64) + 1);
        let words = [holder * step + random.below(step), random.number(), random.number()];
        words.into_iter().flat_map(u64::to_be_bytes).take(20).collect()
    }

    fn balances(holder: u64) -> impl Iterator<Item = (&'static str, u128)> {
        let gold = holder
            .is_multiple_of(4)
            .then(|| (GOLD, amount(holder << 32) * 10_u128.pow(12) + amount(holder)));
        gold.into_iter().chain([(STAKE, amount(holder))])
    }

    fn auth(self) -> Store {
        let users = (0..self.accounts).map(move |holder| {
            let address = self.address(holder);
            account_entry(
                &address,
                "/cosmos.auth.v1beta1.BaseAccount",
                base_account(&address, holder + 1, holder % 7),
            )
        });
        let pool = Message::new()
            .bytes(1, base_account(&POOL, 0, 0))
            .bytes(2, "bonded_tokens_pool")
            .bytes(3, "staking");
        let rest = [
            account_entry(&POOL, "/cosmos.auth.v1beta1.ModuleAccount", pool),
            (vec![2], (self.accounts + 1).to_be_bytes().into()),
        ];
        Store::streamed("acc", self.accounts + 2, users.chain(rest))
    }

    fn bank(self) -> Store {
        let bonded: u128 = (0..self.accounts).map(stake).sum();
        let supply = [(GOLD, 0), (STAKE, bonded)].map(|(denom, pooled)| {
            let held = (0..self.holders)
                .flat_map(Chain::balances)
                .filter(|balance| balance.0 == denom)
                .map(|balance| balance.1);
            ([&[0], denom.as_bytes()].concat(), (pooled + held.sum::<u128>()).to_string().into())
        });
        let balances = (0..self.holders).flat_map(move |holder| {
            Chain::balances(holder)
                .map(move |(denom, amount)| balance_entry(&self.address(holder), denom, amount))
        });
        let entries =
            supply.into_iter().chain(balances).chain([balance_entry(&POOL, STAKE, bonded)]);
        Store::streamed("bank", 2 + self.balance_count(), entries)
    }

    /// A module of the chain's own, for trying layouts on.
    fn guestbook(self) -> Store {
        let notes = ["gm", "First!", "Grüße"].into_iter().zip(0_u64..).map(|(text, id)| {
            let note = Message::new()
                .bytes(1, text)
                .bytes(2, Message::new().number(1, 1_700_000_000 + 3600 * id));
            ([&[1, 20][..], &self.address(id), &id.to_be_bytes()].concat(), note.0)
        });
        Store::new("guestbook", notes.chain([(vec![2], 3_u64.to_be_bytes().into())]))
    }

    fn staking(self) -> Store {
        let operator = move |validator: usize| self.address(validator as u64);
        let operator_text =
            move |validator: usize| bech32(&format!("{PREFIX}valoper"), &operator(validator));
        let validators = MONIKERS.iter().enumerate().map(move |(validator, moniker)| {
            let tokens: u128 = (0..self.accounts)
                .filter(|&holder| validator_of(holder) == validator)
                .map(stake)
                .sum();
            let rates = Message::new()
                .bytes(1, format!("{}{}", validator + 5, &DEC[2..]))
                .bytes(2, format!("2{}", &DEC[1..]))
                .bytes(3, format!("1{}", &DEC[2..]));
            let message = Message::new()
                .bytes(1, operator_text(validator))
                .bytes(
                    2,
                    Message::any(
                        "/cosmos.crypto.ed25519.PubKey",
                        Message::new().bytes(1, [validator as u8; 32]),
                    ),
                )
                .number(4, 3)
                .bytes(5, tokens.to_string())
                .bytes(6, format!("{tokens}{DEC}"))
                .bytes(7, Message::new().bytes(1, moniker))
                .bytes(9, "")
                .bytes(
                    10,
                    Message::new()
                        .bytes(1, rates)
                        .bytes(2, Message::new().number(1, 1_700_000_000)),
                )
                .bytes(11, "1");
            ([&[0x21, 20][..], &operator(validator)].concat(), message.0)
        });
        let delegations = (0..self.accounts).map(move |holder| {
            let (delegator, validator) = (self.address(holder), validator_of(holder));
            let message = Message::new()
                .bytes(1, bech32(PREFIX, &delegator))
                .bytes(2, operator_text(validator));
            (
                [&[0x31, 20][..], &delegator, &[20], &operator(validator)].concat(),
                message.bytes(3, format!("{}{DEC}", stake(holder))).0,
            )
        });
        let history =
            Message::new().bytes(1, Message::new().bytes(2, "generated-sample").number(3, 1));
        let params = Message::new()
            .bytes(1, Message::new().number(1, 21 * 86_400))
            .number(2, 100)
            .number(3, 7)
            .number(4, 1)
            .bytes(5, STAKE)
            .bytes(6, "0");
        let rest =
            [([&[0x50][..], &1_u64.to_be_bytes()].concat(), history.0), (vec![0x51], params.0)];
        Store::streamed(
            "staking",
            MONIKERS.len() as u64 + self.accounts + 2,
            validators.chain(delegations).chain(rest),
        )
    }
}
