//! State that real nodes wrote.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use bigdecimal::BigDecimal;
use prost::Message;
use rowcast_cosmos::Options;
use rowcast_testkit::{shared, unpack};
use serde_json::Value;

use crate::chain::{self, Entries, Tables};
use crate::compare::{assert_rows, text};
use crate::expected;

pub(crate) const BERACHAIN: &str = "berachain-046-snapshots";

/// The prefixes under which a fork keeps what the SDK does not.
const FORK_ADDITIONS: &[(&str, &str, &[u8])] = &[
    (BERACHAIN, "epochs", &[0x01]),
    (BERACHAIN, "staking", &[0x11, 0x12, 0x21, 0x22, 0x23, 0x50]),
    // Liquid staking.
    ("gaia-047", "staking", &[0x84, 0x85]),
];

/// The tables in which a fork's messages have more fields, or its own types.
const FORK_FIELDS: &[(&str, &str)] = &[
    (BERACHAIN, "auth_accounts"),
    ("gaia-047", "staking_params"),
    ("gaia-047", "staking_validators"),
];

pub(crate) struct Set {
    pub(crate) name: String,
    pub(crate) folder: PathBuf,
    pub(crate) tables: Tables,
    pub(crate) entries: Entries,
    /// False if it is made of writes from scattered blocks.
    pub(crate) is_whole: bool,
}

#[derive(Message)]
struct StoreWrite {
    #[prost(string, tag = "1")]
    store: String,
    #[prost(bool, tag = "2")]
    is_delete: bool,
    #[prost(bytes = "vec", tag = "3")]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    value: Vec<u8>,
}

/// What the streamed blocks up to `last` wrote to standard stores.
fn replay(stream: &Path, last: u64) -> Entries {
    let mut blocks: Vec<(u64, PathBuf)> = Vec::new();
    for file in fs::read_dir(stream).unwrap().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        let height = name.strip_prefix("block-").and_then(|name| name.strip_suffix("-data"));
        blocks.extend(height.map(|height| (height.parse().unwrap(), file.path())));
    }
    blocks.sort();
    let mut entries = Entries::new();
    for (_, file) in blocks.iter().filter(|(height, _)| *height <= last) {
        let mut bytes = &fs::read(file).unwrap()[..];
        while !bytes.is_empty() {
            let write = StoreWrite::decode_length_delimited(&mut bytes).unwrap();
            match write.is_delete {
                true => entries.remove(&(write.store, write.key)),
                false => entries.insert((write.store, write.key), write.value),
            };
        }
    }
    entries.retain(|(store, _), _| chain::STANDARD_STORES.contains(&store.as_str()));
    entries
}

pub(crate) fn sets() -> &'static [Set] {
    static SETS: OnceLock<Vec<Set>> = OnceLock::new();
    let Some(root) = shared("cosmos") else { return &[] };
    SETS.get_or_init(|| {
        let mut sets = Vec::new();
        for folder in fs::read_dir(root).unwrap().map(|entry| entry.unwrap().path()) {
            let mut add = |path: &Path, is_whole: bool| {
                let name = folder.file_name().unwrap().to_str().unwrap().into();
                let (tables, entries) =
                    (Tables::index(path, Options::default()), chain::entries(path));
                sets.push(Set { name, folder: folder.clone(), tables, entries, is_whole });
            };
            let [archive, snapshots, stream] =
                ["application.db.tar.gz", "snapshots", "stream"].map(|name| folder.join(name));
            if archive.exists() {
                add(unpack(&archive).path(), true);
            }
            if snapshots.exists() {
                add(&snapshots, true);
            }
            if stream.exists() {
                add(chain::snapshot(&replay(&stream, 3)).path(), true);
                add(chain::snapshot(&replay(&stream, u64::MAX)).path(), false);
            }
        }
        assert!(!sets.is_empty());
        sets
    })
}

impl Set {
    pub(crate) fn json(&self, file: &str) -> Value {
        serde_json::from_slice(&fs::read(self.folder.join(file)).unwrap()).unwrap()
    }

    fn is_forks_own(&self, store: &str, key: &[u8]) -> bool {
        FORK_ADDITIONS.iter().any(|(name, its_store, prefixes)| {
            (*name, *its_store) == (&self.name, store) && prefixes.contains(&key[0])
        })
    }
}

#[test]
fn standard_stores_leave_only_forks_additions_raw() {
    let mut unexpected = BTreeSet::new();
    for set in sets() {
        for (store, key, reason) in set.tables.raw() {
            if !set.is_forks_own(store, &key) {
                unexpected.insert(format!("{} {store} {:02x}: {reason}", set.name, key[0]));
            }
        }
    }
    assert!(unexpected.is_empty(), "{unexpected:#?}");
}

#[test]
fn every_row_equals_an_independent_decoding() {
    for set in sets() {
        let facts = set.json("expected.json");
        let prefix = facts.get("from_genesis").unwrap_or(&facts)["bech32_prefix"].as_str();
        let prefix = prefix.or(facts["bech32_prefix"].as_str()).unwrap();
        let mut entries = set.entries.clone();
        for (store, key, _) in set.tables.raw() {
            entries.remove(&(store.into(), key));
        }
        assert_rows(&set.tables, &expected::rows(&entries, prefix), &set.name);
    }
}

#[test]
fn only_forks_have_fields_that_our_definitions_lack() {
    let mut found = BTreeSet::new();
    for set in sets() {
        let tables = set.tables.0.iter();
        let partial = tables.filter(|(_, it)| it.rows.iter().any(|row| !row["_raw"].is_null()));
        found.extend(partial.map(|(table, _)| (set.name.as_str(), table.as_str())));
    }
    found.retain(|it| !FORK_FIELDS.contains(it) && it.1 != "wasm_contract_state");
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn berachains_own_staking_and_epochs_give_no_rows() {
    for set in sets().iter().filter(|set| set.name == BERACHAIN) {
        for store in ["staking", "epochs"] {
            assert!(set.tables.raw().iter().any(|raw| raw.0 == store));
            assert_eq!(set.tables.0.keys().find(|table| table.starts_with(store)), None);
        }
    }
}

fn total<'a>(amounts: impl Iterator<Item = &'a Value>) -> BigDecimal {
    amounts.map(|amount| text(amount).parse::<BigDecimal>().unwrap()).sum()
}

#[test]
fn validators_agree_with_their_delegations_and_the_pools() {
    for set in sets().iter().filter(|set| set.is_whole && set.name != BERACHAIN) {
        let rows = |table: &str| set.tables.rows(table).iter();
        assert_ne!(rows("staking_validators").len(), 0);
        for validator in rows("staking_validators") {
            let own = rows("staking_delegations")
                .filter(|it| it["validator_address"] == validator["operator_address"]);
            let shares = total([&validator["delegator_shares"]].into_iter());
            assert_eq!(total(own.map(|it| &it["shares"])), shares, "{}", set.name);
            // Nobody has been slashed, so a share is a token.
            assert_eq!(total([&validator["tokens"]].into_iter()), shares, "{}", set.name);
        }

        let denom = &set.json("genesis.json")["app_state"]["staking"]["params"]["bond_denom"];
        for (name, is_bonded) in [("bonded_tokens_pool", true), ("not_bonded_tokens_pool", false)] {
            let pool = &rows("auth_accounts").find(|it| it["name"] == name).unwrap()["address"];
            let held =
                rows("bank_balances").filter(|it| it["address"] == *pool && it["denom"] == *denom);
            let validators = rows("staking_validators")
                .filter(|it| (it["status"] == "BOND_STATUS_BONDED") == is_bonded);
            let unbondings = rows("staking_unbonding_delegations")
                .filter(|_| !is_bonded)
                .flat_map(|it| it["entries"].as_array().unwrap());
            let owed =
                validators.map(|it| &it["tokens"]).chain(unbondings.map(|it| &it["balance"]));
            assert_eq!(total(held.map(|it| &it["amount"])), total(owed), "{} {name}", set.name);
        }
    }
}
