//! Who counts as a user, and how addresses are written.

use rowcast_testkit::chain::{Chain, PREFIX, account_entry, balance_entry, base_account, bech32};
use rowcast_testkit::ledger::{Form, Ledger, State};
use rowcast_testkit::proto::Message;
use rowcast_testkit::{TestDb, shared, unpack};

use super::unread::assert_unread;
use crate::follow::Node;
use crate::harness::{Outcome, index, rows};

const NO_CODE: &str = "c5d2460186f7233c927e7db2dcc703c0e500b653ca82273b7bfad8045d85a470";

#[test]
fn only_a_holder_with_a_key_is_a_user() {
    let mut state = State::of(Chain { holders: 0, accounts: 0 }.stores());
    let mut expected = Vec::new();
    let mut holder = |kind: &str, length: usize, url: &str, make: &dyn Fn(Message) -> Message| {
        let address = vec![expected.len() as u8; length];
        state.set("bank", &[&balance_entry(&address, "ucoin", 0).0], "1");
        if !url.is_empty() {
            let (key, value) = account_entry(&address, url, make(base_account(&address, 1, 0)));
            state.set("acc", &[&key], value);
        }
        expected.push(format!("{}|{kind}", hex::encode(address)));
    };
    let wrap = |base: Message| Message::new().bytes(1, base);
    let key = |url: &'static str, text: &'static str| {
        move |base: Message| base.bytes(2, Message::any(url, Message::new().bytes(1, text)))
    };
    let [plain, credential] =
        ["/cosmos.auth.v1beta1.BaseAccount", "/cosmos.auth.v1beta1.ModuleCredential"];
    let [ethermint, injective] =
        ["/ethermint.types.v1.EthAccount", "/injective.types.v1beta1.EthAccount"];
    holder("contract", 20, plain, &|base| base);
    holder("user", 20, plain, &|base| base);
    holder("user", 20, "", &|base| base);
    holder("user", 20, "/cosmos.vesting.v1beta1.DelayedVestingAccount", &|base| wrap(wrap(base)));
    holder("user", 32, plain, &key("/cosmos.crypto.secp256r1.PubKey", "key"));
    holder("user", 20, ethermint, &|base| wrap(base).bytes(2, format!("0x{NO_CODE}")));
    holder("user", 20, injective, &|base| wrap(base).bytes(2, hex::decode(NO_CODE).unwrap()));
    holder("contract", 20, ethermint, &|base| {
        wrap(base).bytes(2, format!("0x{}", "Ab".repeat(32)))
    });
    holder("contract", 20, injective, &|base| wrap(base).bytes(2, [7; 32]));
    holder(
        "interchain_account",
        32,
        "/ibc.applications.interchain_accounts.v1.InterchainAccount",
        &wrap,
    );
    holder("group_policy", 32, plain, &key(credential, "group"));
    holder("derived", 32, plain, &key(credential, "dex"));
    holder("derived", 32, plain, &|base| base);
    holder("derived", 32, "", &|base| base);
    holder("unknown", 20, "/some.Vault", &wrap);
    holder("unknown", 20, "/some.Other", &|_| Message::new().number(1, 5));
    holder("unknown", 20, ethermint, &|base| wrap(base).bytes(2, "no hash"));
    expected.sort();

    // The first holder gets its code in a later block, under the keys of cosmos/evm or of Sei.
    for (prefix, db) in [4, 8].into_iter().zip(TestDb::each()) {
        let mut first = state.clone();
        first.set("evm", &[b"other"], "");
        let mut node = Node::new(Ledger::new(first));
        node.ledger.push(|state| _ = state.set("evm", &[&[prefix], &[0; 20]], [9; 32]));
        let (followed, loaded) = (node.database(1..=2), TestDb::sqlite());
        index(&db, &followed, &["--from", "1"]).succeeds();
        index(&loaded, &followed, &[]).succeeds();
        for db in [db, loaded] {
            assert_eq!(
                rows(&db, "select address_hex, kind from holdings where denom = 'ucoin'"),
                expected
            );
        }
    }
}

#[test]
fn the_shared_cases_have_no_other_users() {
    // The second case's other checks are of crediting a share account's stake to others.
    for name in ["holder-kinds", "liquid-staking-shares"] {
        let Some(folder) = shared(&format!("../cases/{name}")) else { return };
        let case: serde_json::Value =
            serde_json::from_slice(&std::fs::read(folder.join("case.json")).unwrap()).unwrap();
        let expected: Vec<Vec<String>> =
            serde_json::from_value(case["checks"][0]["rows"].clone()).unwrap();
        for db in TestDb::each() {
            index(&db, &folder.join("snapshots"), &[]).succeeds();
            assert_eq!(rows(&db, case["checks"][0]["sql"].as_str().unwrap()), expected.concat());
        }
    }
}

#[test]
fn no_contract_of_a_real_evm_chain_is_a_user() {
    let Some(set) = shared("cosmos-evm/imua-047") else { return };
    let (data, db) = (unpack(&set.join("application.db.tar.gz")), TestDb::sqlite());
    index(&db, data.path(), &[]).succeeds();
    let contracts = format!("select address from auth_accounts where _code_hash <> '{NO_CODE}'");
    assert_eq!(rows(&db, &contracts).len(), 221);
    let kinds = |test: &str| {
        rows(&db, &format!("select distinct kind from holdings where address {test} ({contracts})"))
    };
    assert_eq!(kinds("in"), ["contract"]);
    assert!(kinds("not in").contains(&"user".to_owned()));
}

/// A chain whose prefixes follow no convention, as with IRIS's `iaa`, `iva` and `ica`.
fn with_own_prefixes(has_signing_info: bool) -> Node {
    let (mut state, validator) = (State::of(Chain { holders: 1, accounts: 1 }.stores()), [7; 20]);
    state.0.remove("staking");
    let record = Message::new().bytes(1, bech32("iva", &validator)).bytes(5, "1").bytes(6, "1");
    state.set(
        "staking",
        &[&[0x21, 20], &validator],
        record.bytes(7, "").bytes(9, "").bytes(10, ""),
    );
    state.version("slashing", 3).set("distribution", &[&[1]], Message::new().bytes(1, validator));
    state.set("slashing", &[&[2, 20], &validator, &[0; 8]], [8, 1]);
    if has_signing_info {
        let info = Message::new().bytes(1, bech32("ica", &validator)).bytes(4, "");
        state.set("slashing", &[&[1, 20], &validator], info);
    }
    Node::new(Ledger::new(state))
}

const WITH_CONSENSUS_ADDRESSES: [&str; 3] =
    ["slashing_missed_blocks", "distribution_previous_proposer", "slashing_signing_infos"];

#[test]
fn the_consensus_prefix_is_the_one_that_the_state_shows() {
    let node = with_own_prefixes(true);
    for source in [node.snapshot(1), node.database(1..=1), node.stream(Form::Sized(1), [1])] {
        let db = TestDb::sqlite();
        index(&db, &source, &[]).succeeds();
        for table in WITH_CONSENSUS_ADDRESSES {
            assert_eq!(
                rows(&db, &format!("select address from {table}")),
                [bech32("ica", &[7; 20])]
            );
        }
        assert!(rows(&db, "select address from auth_accounts")[0].starts_with(PREFIX));
    }
}

#[test]
fn a_prefix_that_nothing_shows_is_not_made_up() {
    let db = TestDb::sqlite();
    index(&db, &with_own_prefixes(false).snapshot(1), &[]).succeeds();
    for table in &WITH_CONSENSUS_ADDRESSES[..2] {
        assert_unread(&db, &format!("select * from {table}"), "does not show the prefix");
    }
}
