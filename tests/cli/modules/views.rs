use rowcast_testkit::chain::{Chain, PREFIX, balance_entry, bech32};
use rowcast_testkit::ledger::{Ledger, State};
use rowcast_testkit::proto::Message;
use rowcast_testkit::{TestDb, shared, unpack};

use super::unread::assert_unread;
use crate::follow::Node;
use crate::harness::{Outcome, index, rows};

const DEC: &str = "000000000000000000";

#[test]
fn holdings_of_real_chains_reconcile_with_supply() {
    for name in
        ["gaia-045", "nucleus-046", "gaia-047", "warden-050-wasm", "warden-050-initial-height"]
    {
        let Some(set) = shared(&format!("cosmos/{name}")) else { return };
        let data = unpack(&set.join("application.db.tar.gz"));
        for db in TestDb::each() {
            index(&db, data.path(), &[]).succeeds();
            let supply = rows(&db, "select denom, amount from bank_supply");
            assert_eq!(rows(&db, "select denom, sum(liquid) from holdings group by 1"), supply);
            let without_pools = "select denom, sum(liquid + staked + unbonding) from holdings
                                 where address not in (select address from auth_accounts where name like '%bonded_tokens_pool') group by 1";
            assert_eq!(rows(&db, without_pools), supply, "{name}");
            assert_eq!(
                rows(
                    &db,
                    "select count(*) > 0, min(kind), max(kind) from holdings where staked > 0"
                )
                .concat()
                .replace("true", "1"),
                "1|user|user"
            );
        }
    }
}

#[test]
fn holdings_round_as_the_chain_does_and_tell_the_kinds_apart() {
    let (validator, contract) = ([0xaa; 20], [0xcc; 32]);
    // The Cosmos Hub's well-known escrow for transfer/channel-141.
    let escrow = hex::decode("352bf5cc8839ecfccb763916e1ddb1faf67a9b37").unwrap();
    let mut state = State::of(Chain { holders: 1, accounts: 1 }.stores());
    let operator = bech32(&format!("{PREFIX}valoper"), &validator);
    let record = Message::new()
        .bytes(1, &operator)
        .bytes(5, "1000")
        .bytes(6, format!("3000{DEC}"))
        .bytes(7, "")
        .bytes(9, "")
        .bytes(10, "");
    state.set("staking", &[&[0x21, 20], &validator], record);
    // A third of each: just under 100 by more than half of the last decimal, by less, and just over 800.
    for (holder, shares) in
        [(1, "299999999999999999998"), (2, "299999999999999999999"), (3, "2400000000000000000003")]
    {
        let of_pair = Message::new().bytes(1, bech32(PREFIX, &[holder; 20])).bytes(2, &operator);
        state.set(
            "staking",
            &[&[0x31, 20], &[holder; 20], &[20], &validator],
            of_pair.clone().bytes(3, shares),
        );
        let entry = |balance: &str| {
            Message::new().number(1, 5).bytes(2, "").bytes(3, "999").bytes(4, balance)
        };
        let entries = of_pair.bytes(3, entry("18446744073709551616")).bytes(3, entry("1"));
        (holder == 3).then(|| {
            state.set("staking", &[&[0x32, 20], &[holder; 20], &[20], &validator], entries)
        });
    }
    state.set("wasm", &[&[2], &contract], Message::new().number(1, 1));
    let channel = Message::new()
        .number(1, 3)
        .bytes(3, Message::new().bytes(1, "transfer"))
        .bytes(4, "connection-257");
    state.set("ibc", &[b"channelEnds/ports/transfer/channels/channel-141"], channel);
    state.set(
        "ibc",
        &[b"connections/connection-257"],
        Message::new().bytes(1, "07-tendermint-259").bytes(4, ""),
    );
    state.set(
        "ibc",
        &[b"clients/07-tendermint-259/clientState"],
        Message::any(
            "/ibc.lightclients.tendermint.v1.ClientState",
            Message::new().bytes(1, "osmosis-1"),
        ),
    );
    let osmo = "14F9BC3E44B8A9C1BE1FB08980FAB87034C9905EF17CF2F5008FC085218811CC";
    for address in [&escrow[..], &contract, &[1; 20]] {
        state.set("bank", &[&balance_entry(address, "usample", 0).0], "7");
    }
    let trace = Message::new().bytes(1, "transfer/channel-141").bytes(2, "uosmo");
    let denom = Message::new()
        .bytes(1, "uosmo")
        .bytes(3, Message::new().bytes(1, "transfer").bytes(2, "channel-141"));

    for ((prefix, value), db) in [(2, trace), (3, denom)]
        .into_iter()
        .flat_map(|form| TestDb::each().into_iter().map(move |db| (form.clone(), db)))
    {
        let mut state = state.clone();
        state.set("transfer", &[&[prefix], &hex::decode(osmo).unwrap()], &value).set(
            "transfer",
            &[&[prefix], &[0; 32]],
            &value,
        );
        index(&db, &Node::new(Ledger::new(state)).snapshot(1), &[]).succeeds();
        let found = rows(
            &db,
            "select address_hex, kind, denom, liquid, staked, unbonding from holdings where liquid < 100",
        );
        let row = |address: &[u8], rest: &str| format!("{}|{rest}", hex::encode(address));
        let mut expected = [
            row(&[1; 20], "user|usample|7|99|0"),
            row(&[2; 20], "user|usample|0|100|0"),
            row(&[3; 20], "user|usample|0|800|18446744073709551617"),
            row(&escrow, "ibc_escrow|usample|7|0|0"),
            row(&contract, "contract|usample|7|0|0"),
        ];
        expected.sort();
        assert_eq!(found, expected);
        assert_eq!(
            rows(&db, "select address_hex from holdings where kind = 'module'"),
            ["ff".repeat(20)]
        );
        assert_eq!(
            rows(&db, "select denom, full_path, channel_id, from_chain_id from ibc_denoms"),
            [format!("ibc/{osmo}|transfer/channel-141/uosmo|channel-141|osmosis-1")]
        );
        assert_eq!(
            rows(
                &db,
                "select count(*) from raw_entries where store = 'transfer' and reason like '%hash%'"
            ),
            ["1"]
        );
    }
}

#[test]
fn holdings_fail_in_the_columns_whose_stores_are_left_out() {
    let mut state = State::of(Chain { holders: 1, accounts: 1 }.stores());
    state.set("evm", &[&[4], &[1; 20]], [9; 32]);
    let snapshot = Node::new(Ledger::new(state));
    for db in TestDb::each() {
        index(&db, &snapshot.snapshot(1), &["--only", "auth,bank"]).succeeds();
        assert_unread(&db, "select staked from holdings", "store `staking` was left out");
        assert_unread(
            &db,
            "select 1 from holdings where kind = 'user'",
            "store `evm` was left out",
        );
        let supply = rows(&db, "select denom, amount from bank_supply");
        assert_eq!(rows(&db, "select denom, sum(liquid) from holdings group by 1"), supply);
    }
}
