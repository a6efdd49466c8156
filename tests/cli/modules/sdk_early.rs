//! SDK 0.40 to 0.42, their upgrade to 0.43, and the releases before them.

use rowcast_testkit::chain::{PREFIX, bech32};
use rowcast_testkit::ledger::{Form, Ledger, State};
use rowcast_testkit::proto::{Message, delimited, varint};
use rowcast_testkit::{TestDb, shared, unpack, write_records};

use crate::follow::Node;
use crate::harness::{Outcome, assert_same, index, repository, rowcast, rows, state, status};

/// Its first byte is the length of the rest, so it could pass for a later key's address of 19 bytes.
const ADA: [u8; 20] = [19; 20];
const VAL: [u8; 20] = [20; 20];
const DST: [u8; 20] = [21; 20];
const ONE: [u8; 8] = 1_u64.to_be_bytes();
const WHOLE: &str = "1000000000000000000";

#[derive(Clone, Copy, PartialEq)]
enum Sdk {
    V042,
    V043,
}

fn new() -> Message {
    Message::new()
}

fn coin((denom, amount): &(&str, &str)) -> Message {
    new().bytes(1, denom).bytes(2, amount)
}

/// One holder who has all `coins` and has done one of everything, as `sdk` stores it.
fn chain(sdk: Sdk, coins: &[(&str, &str)]) -> State {
    let in_key =
        |address: [u8; 20]| if sdk == Sdk::V042 { address.into() } else { delimited(&address) };
    let [ada, val, dst] = &[ADA, VAL, DST].map(in_key);
    let (holder, time) = (&bech32(PREFIX, &ADA), &new().number(1, 1_600_000_000));
    let [operator, other] = &[VAL, DST].map(|it| bech32(&format!("{PREFIX}valoper"), &it));
    let mut state = State::default();

    let account = Message::any("/cosmos.auth.v1beta1.BaseAccount", new().bytes(1, holder));
    state.set("acc", &[&[1], &ADA], account).set("acc", &[b"globalAccountNumber"], [8, 1]);
    state.set("params", &[b"staking/BondDenom"], "\"stake\"");
    state.set("upgrade", &[b"\x01v1"], ONE);

    state.set("bank", &[b"\x01stakestake"], new().bytes(3, "stake"));
    for held @ (denom, amount) in coins {
        match sdk {
            Sdk::V042 => state.set("bank", &[b"balances", ada, denom.as_bytes()], coin(held)),
            Sdk::V043 => state.set("bank", &[&[2], ada, denom.as_bytes()], coin(held)).set(
                "bank",
                &[&[0], denom.as_bytes()],
                amount,
            ),
        };
    }
    if sdk == Sdk::V042 {
        let total = coins.iter().fold(new(), |total, held| total.bytes(1, coin(held)));
        state.set("bank", &[&[0]], Message::any("/cosmos.bank.v1beta1.Supply", total));
    }

    let validator = new().bytes(1, operator).bytes(5, "7").bytes(6, WHOLE).bytes(7, "");
    state.set("staking", &[&[0x21], val], validator.bytes(9, time).bytes(10, ""));
    state.set("staking", &[&[0x11], ada], [8, 7]).set("staking", &[&[0x12]], new().bytes(1, "7"));
    state.set("staking", &[&[0x22], dst], VAL).set("staking", &[&[0x23], &ONE, val], VAL);
    let pair = || new().bytes(1, holder).bytes(2, operator);
    state.set("staking", &[&[0x31], ada, val], pair().bytes(3, WHOLE));
    state.set("staking", &[&[0x32], ada, val], pair().bytes(3, new().bytes(4, "3")));
    state.set("staking", &[&[0x34], ada, val, dst], pair().bytes(3, other));
    state.set("staking", &[&[0x33], val, ada], "").set("staking", &[&[0x35], val, ada, dst], "");
    state.set("staking", &[&[0x36], dst, ada, val], "");
    state.set("staking", &[b"\x412020-09-13T12:26:40.000000000"], "");

    let rewards = &new().bytes(1, coin(&("stake", WHOLE)));
    for key in [&[&[0][..]][..], &[&[2], val], &[&[6], val], &[&[7], val]] {
        state.set("distribution", key, rewards);
    }
    state.set("distribution", &[&[1]], new().bytes(1, DST)).set("distribution", &[&[3], ada], DST);
    state.set("distribution", &[&[4], val, ada], new().bytes(2, WHOLE));
    state.set("distribution", &[&[5], val, &258_u64.to_le_bytes()], rewards);
    state.set("distribution", &[&[8], val, &ONE, &ONE], new().number(1, 1).bytes(2, WHOLE));

    let signer = bech32(&format!("{PREFIX}valcons"), &ADA);
    state.set("slashing", &[&[1], ada], new().bytes(1, signer).bytes(4, time));
    state.set("slashing", &[&[2], ada, &1030_u64.to_le_bytes()], [8, 1]);
    state.set("slashing", &[&[3], ada], Message::any("/cosmos.crypto.ed25519.PubKey", ""));

    let by_holder = || new().number(1, 1).bytes(2, holder);
    let vote = match sdk {
        Sdk::V042 => by_holder().number(3, 3),
        Sdk::V043 => by_holder().bytes(4, new().number(1, 3).bytes(2, WHOLE)),
    };
    state.set("gov", &[&[0], &ONE], new().number(1, 1).bytes(5, time).bytes(6, time));
    state.set("gov", &[&[0x10], &ONE, ada], by_holder()).set("gov", &[&[0x20], &ONE, ada], vote);
    state
}

fn with_versions(mut state: State) -> State {
    for module in ["auth", "bank", "distribution", "gov", "slashing", "staking"] {
        state.version(module, 2);
    }
    state
}

const TWO_COINS: &[(&str, &str)] = &[("gold", "5"), ("stake", "90")];
const ONE_COIN: &[(&str, &str)] = &[("stake", "91")];

/// Three blocks on SDK 0.42, of which the last burns all gold.
fn early_node() -> Node {
    let mut node = Node::new(Ledger::new(chain(Sdk::V042, TWO_COINS)));
    node.ledger.push(|_| {}).push(|state| *state = chain(Sdk::V042, ONE_COIN));
    node
}

#[test]
fn an_early_state_has_the_rows_that_its_migration_has() {
    let migrated = Node::new(Ledger::new(chain(Sdk::V043, TWO_COINS))).tables_at(1, &[]);
    let node = early_node();
    let snapshot = node.snapshot(1);
    for db in TestDb::each() {
        index(&db, &snapshot, &[]).succeeds();
        assert_eq!(rows(&db, "select count(*) from raw_entries"), ["0"]);
        assert_same(&state(&db, None), &migrated);
        assert_eq!(
            rows(&db, "select kind, denom, liquid, staked, unbonding from holdings"),
            ["user|gold|5|0|0", "user|stake|90|7|3"]
        );
        assert_eq!(
            rows(&db, "select options -> 0 ->> 'option', options -> 0 ->> 'weight' from gov_votes"),
            ["VOTE_OPTION_NO|1"]
        );
        assert_eq!(rows(&db, "select window_index from slashing_missed_blocks"), ["1030"]);
    }
}

#[test]
fn a_forks_entries_stay_raw() {
    let mut first = chain(Sdk::V042, TWO_COINS);
    first.set("bank", &[&[0]], Message::any("/fork.Supply", new().bytes(1, coin(&ONE_COIN[0]))));
    first.set("bank", &[b"\x04stake"], "").set("staking", &[&[0x11], &delimited(&VAL)], [8, 1]);
    let db = TestDb::sqlite();
    index(&db, &Node::new(Ledger::new(first)).snapshot(1), &[]).succeeds();
    let raw = rows(&db, "select store, substr(hex(key), 1, 2) from raw_entries");
    assert_eq!(raw, ["bank|00", "bank|04", "staking|11"]);
    rowcast(&["sql", "--db", &db.address, "select * from bank_supply"]).fails(&["not read"]);
}

#[test]
fn rows_keep_their_history_through_the_upgrade_that_moves_their_keys() {
    for record in [with_versions, |state| state] {
        let mut node = early_node();
        node.ledger.push(|state| *state = record(chain(Sdk::V043, ONE_COIN)));
        node.ledger.push(|state| *state = record(chain(Sdk::V043, &[("stake", "92")])));
        let (home, files) = (node.database(1..=5), node.stream(Form::Sized(4), 4..=5));
        let expected: Vec<_> = (1..=5).map(|height| node.tables_at(height, &[])).collect();
        // Only the binary that makes the upgrade can stream.
        for (db, later) in TestDb::each()
            .into_iter()
            .zip(TestDb::each())
            .flat_map(|(a, b)| [(a, &home), (b, &files)])
        {
            index(&db, &home, &["--history", "--height", "3"]).succeeds();
            index(&db, later, &[]).succeeds();
            for (height, expected) in (1..).zip(&expected) {
                assert_same(&state(&db, Some(height)), expected);
            }
            assert_eq!(
                rows(&db, "select denom, amount, _from, _to from bank_supply_history"),
                ["gold|5|1|3", "stake|90|1|3", "stake|91|3|5", "stake|92|5|null"]
            );
            for table in ["gov_votes", "staking_delegations", "slashing_missed_blocks"] {
                let versions = rows(&db, &format!("select _from, _to from {table}_history"));
                assert_eq!(versions, ["1|null"], "{table}");
            }
        }
    }
}

/// The fixture is the history of [`early_node`], as stored by a rowcast that left its stores raw and
/// had no columns for the parameters of SDK 0.54 and 0.55.
#[test]
fn an_earlier_database_is_brought_up_to_date_with_or_without_the_node() {
    let node = early_node();
    let home = node.database(1..=3);
    let stored = unpack(&repository("tests/cli/modules/sdk_early.tar.gz"));
    let expected = [1, 3].map(|height| (height, node.tables_at(height, &[])));
    for has_node in [true, false] {
        let db = TestDb::sqlite();
        std::fs::copy(stored.path().join("chain.db"), &db.address).unwrap();
        assert_eq!(rows(&db, "select count(*) from raw_entries where store = 'bank'"), ["3"]);
        if has_node {
            index(&db, &home, &[]).succeeds();
        } else {
            rowcast(&["redecode", "--db", &db.address]).succeeds();
        }
        for (height, tables) in &expected {
            assert_same(&state(&db, Some(*height)), tables);
        }
        rowcast(&["verify", "--db", &db.address]).arg(&home).succeeds();
    }
}

/// Three blocks from `first` on, stored as by a rowcast that did not know their keys. A version for bank
/// has that effect, and is then taken out of the cursor.
fn stored_as_later_keys(first: State, db: &TestDb) -> Node {
    let mut node = Node::new(Ledger::new(first));
    node.ledger.push(|_| {}).push(|state| {
        state.0.insert("bank".into(), chain(Sdk::V042, ONE_COIN).0["bank"].clone());
    });
    let with_version = |height: u64| node.ledger.state(height).clone().version("bank", 2).clone();
    let mut stored = Node::new(Ledger::new(with_version(1)));
    (2..=3).for_each(|height| _ = stored.ledger.push(|state| *state = with_version(height)));
    index(db, &stored.database(1..=3), &["--history"]).succeeds();
    edit_cursor(db, "\"bank\":2", "");
    node
}

fn edit_cursor(db: &TestDb, old: &str, new: &str) {
    let cursor = match db.file() {
        Some(_) => format!("CAST(replace(CAST(cursor AS text), '{old}', '{new}') AS blob)"),
        None => {
            format!("convert_to(replace(convert_from(cursor, 'UTF8'), '{old}', '{new}'), 'UTF8')")
        }
    };
    let schema = db.schema().map(|schema| format!("{schema}.")).unwrap_or_default();
    db.execute(&format!("UPDATE {schema}_rowcast_streams SET cursor = {cursor}"));
}

#[test]
fn early_entries_that_were_stored_raw_are_decoded_with_their_history() {
    let mut first = chain(Sdk::V042, TWO_COINS);
    first.delete("staking", &[&[0x11], &ADA]).delete("distribution", &[&[3], &ADA]);
    first.delete("slashing", &[&[2], &ADA, &1030_u64.to_le_bytes()]);
    for db in TestDb::each() {
        let node = stored_as_later_keys(first.clone(), &db);
        assert_eq!(rows(&db, "select count(*) from raw_entries where store = 'bank'"), ["2"]);
        rowcast(&["redecode", "--db", &db.address]).succeeds();
        for height in [1, 3] {
            let mut found = state(&db, Some(height));
            found.remove("upgrade_module_versions");
            assert_same(&found, &node.tables_at(height, &[]));
        }
    }
}

#[test]
fn early_keys_that_were_misread_need_the_state_again() {
    let db = TestDb::sqlite();
    stored_as_later_keys(chain(Sdk::V042, TWO_COINS), &db);
    rowcast(&["redecode", "--db", &db.address]).fails(&["withdraw_addresses", "misread"]);
}

#[test]
fn histories_of_early_keys_that_were_misread_or_raw_begin_anew_with_a_state() {
    for next in [chain(Sdk::V042, ONE_COIN), with_versions(chain(Sdk::V043, ONE_COIN))] {
        let db = TestDb::sqlite();
        let mut node = stored_as_later_keys(chain(Sdk::V042, TWO_COINS), &db);
        edit_cursor(&db, "\"revision\":1", "\"revision\":0");
        node.ledger.push(|state| *state = next);
        index(&db, &node.snapshot(4), &["--resync"]).succeeds();
        let since = &status(&db)["history"]["tables"];
        let tables = ["distribution_withdraw_addresses", "bank_balances", "auth_accounts"];
        assert_eq!(tables.map(|table| since[table].as_u64().unwrap()), [4, 4, 1]);
    }
}

#[test]
fn a_real_node_on_sdk_042_fills_the_tables_of_every_standard_store() {
    let Some(set) = shared("cosmos-evm/ethermint-042") else { return };
    let (data, db) = (unpack(&set.join("application.db.tar.gz")), TestDb::sqlite());
    index(&db, data.path(), &[]).succeeds();
    assert_eq!(rows(&db, "select distinct store from raw_entries"), ["evm", "integrity"]);
    let counts = "select (select count(*) from bank_balances), (select count(*) from holdings)";
    assert_eq!(rows(&db, counts), ["9|7"]);
    let pooled = "select sum(liquid) from holdings join auth_accounts using (address)
                  where name in ('bonded_tokens_pool', 'not_bonded_tokens_pool')";
    assert_eq!(rows(&db, "select sum(staked + unbonding) from holdings"), rows(&db, pooled));
}

#[test]
fn a_database_in_amino_is_refused_as_that() {
    for height in [1, 8, 127, 128, 5_200_790] {
        let commit = new().bytes(1, new().number(1, height).bytes(2, [7; 32]));
        let info = new().number(1, height).bytes(2, new().bytes(1, "acc").bytes(2, commit));
        let records = [
            (b"s/latest".to_vec(), delimited(&varint(height))),
            (format!("s/{height}").into_bytes(), delimited(&info.0)),
        ];
        let home = tempfile::tempdir().unwrap();
        write_records(&home.path().join("data/application.db"), records.into());
        index(&TestDb::sqlite(), home.path(), &[]).fails(&["SDK 0.39", "Amino", "`migrate`"]);
    }
}
