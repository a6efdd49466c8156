//! Chains made of what the real sets lack.

mod by_hand;
mod gov;
mod ibc;
mod sdk;
mod sdk_055;

use cosmos_sdk_proto::cosmos::base::v1beta1::Coin;
use cosmos_sdk_proto::prost::{Message, Name};
use cosmos_sdk_proto::{Any, Timestamp};
use rowcast_cosmos::Options;
use rowcast_testkit::chain::{PREFIX, bech32};
use serde_json::Value;

use crate::chain::{Entries, Tables, snapshot};
use crate::compare::assert_rows;
use crate::expected;

pub(crate) const A: &[u8] = &[0xa1; 20];
const B: &[u8] = &[0xb2; 32];
const V: &[u8] = &[0xc3; 20];
const W: &[u8] = &[0xd4; 20];
/// [`TIME`] in a key.
const TIME_KEY: &[u8] = b"2023-11-14T22:13:20.000001000";
const TIME: Option<Timestamp> = Some(Timestamp { seconds: 1_700_000_000, nanos: 1000 });
const TIME_TEXT: &str = "2023-11-14T22:13:20.000001Z";
const QUARTER: &str = "250000000000000000";

/// Entries, with what should become of them.
#[derive(Default)]
pub(crate) struct Made {
    pub(crate) entries: Entries,
    pub(crate) versions: Vec<(&'static str, u64)>,
    /// The store that entries go to.
    store: &'static str,
    /// Those whose rows [`expected::rows`] works out.
    decodable: Entries,
    rows: Vec<(&'static str, Value)>,
    raw: Vec<(&'static str, Vec<u8>)>,
}

impl Made {
    pub(crate) fn new(versions: &[(&'static str, u64)]) -> Made {
        let mut made = Made { versions: versions.into(), ..Made::default() };
        for (module, version) in versions {
            made.store("upgrade").put(&[&[2], module.as_bytes()], version.to_be_bytes());
        }
        made
    }

    pub(crate) fn store(&mut self, store: &'static str) -> &mut Made {
        self.store = store;
        self
    }

    /// An entry that should leave no trace.
    pub(crate) fn skip(&mut self, key: &[&[u8]], value: impl AsRef<[u8]>) -> &mut Made {
        let old = self.entries.insert((self.store.into(), key.concat()), value.as_ref().into());
        assert_eq!(old, None);
        self
    }

    pub(crate) fn put(&mut self, key: &[&[u8]], value: impl AsRef<[u8]>) -> &mut Made {
        self.decodable.insert((self.store.into(), key.concat()), value.as_ref().into());
        self.skip(key, value)
    }

    fn message(&mut self, key: &[&[u8]], value: impl Message) -> &mut Made {
        self.put(key, value.encode_to_vec())
    }

    pub(crate) fn row(
        &mut self,
        key: &[&[u8]],
        value: impl AsRef<[u8]>,
        table: &'static str,
        row: Value,
    ) -> &mut Made {
        self.rows.push((table, row));
        self.skip(key, value)
    }

    pub(crate) fn raw(&mut self, key: &[&[u8]], value: impl AsRef<[u8]>) -> &mut Made {
        self.raw.push((self.store, key.concat()));
        self.skip(key, value)
    }

    pub(crate) fn index(&self, mut options: Options) -> Tables {
        options.bech32_prefix = Some(PREFIX.into());
        Tables::index(snapshot(&self.entries).path(), options)
    }

    /// Its tables, which hold the expected rows and raw entries and nothing else.
    pub(crate) fn check(mut self) -> Tables {
        let tables = self.index(Options::default());
        let mut raw: Vec<_> =
            tables.raw().into_iter().map(|(store, key, _)| (store, key)).collect();
        raw.sort();
        self.raw.sort();
        assert_eq!(raw, self.raw, "{:?}", tables.raw());
        self.rows.extend(expected::rows(&self.decodable, PREFIX));
        assert_rows(&tables, &self.rows, "made");
        for row in tables.0.values().flat_map(|table| &table.rows) {
            assert!(row["_raw"].is_null(), "{row} is not fully understood");
        }
        tables
    }
}

pub(crate) fn all() -> Vec<Made> {
    vec![
        gov::v1beta1(),
        gov::v1(),
        sdk::accounts(),
        sdk::staking(),
        sdk::distribution(),
        sdk::grants(),
        sdk::small_stores(),
        sdk::old_stores(),
        sdk_055::parameters(),
        sdk_055::rotations(),
        ibc::classic(),
        ibc::wasm(),
        by_hand::ibc_v2(),
        by_hand::group(),
        by_hand::interchain_accounts(),
        by_hand::small_stores(),
    ]
}

fn lp(bytes: &[u8]) -> Vec<u8> {
    [&[bytes.len() as u8], bytes].concat()
}

fn be(number: u64) -> [u8; 8] {
    number.to_be_bytes()
}

fn account(address: &[u8]) -> String {
    bech32(PREFIX, address)
}

fn validator(address: &[u8]) -> String {
    bech32(&format!("{PREFIX}valoper"), address)
}

fn consensus(address: &[u8]) -> String {
    bech32(&format!("{PREFIX}valcons"), address)
}

fn coins(amount: u128) -> Vec<Coin> {
    vec![Coin { denom: "stake".into(), amount: amount.to_string() }]
}

fn pack<M: Name>(message: M) -> Any {
    Any { type_url: format!("/{}.{}", M::PACKAGE, M::NAME), value: message.encode_to_vec() }
}
