use rowcast_testkit::TestDb;
use rowcast_testkit::chain::{Chain, PREFIX, bech32};
use rowcast_testkit::ledger::{Form, Ledger, State};
use rowcast_testkit::proto::Message;

use crate::follow::Node;
use crate::harness::{Outcome, assert_same, index, rowcast, rows, state, write};

const TOKEN: &[u8] = &[0x20; 32];
const COLLECTION: &[u8] = &[0x72; 20];
const VAULT: &[u8] = &[0x99; 32];
const LAYOUT: &str = "store = 'wasm'\ncontract.code_ids = [7]\n[[entry]]\ntable = 'vault_locks'\nkey = \"0x0005 'locks' id:u32\"\nvalue = 'json(amount:int)'";

fn runs(state: &mut State, contract: &[u8], code_id: u64) {
    state.set("wasm", &[&[2], contract], Message::new().number(1, code_id));
}

fn set(state: &mut State, contract: &[u8], key: &[u8], value: &str) {
    state.set("wasm", &[&[3], contract, key], value);
}

fn node() -> Node {
    let mut first = State::of(Chain { holders: 1, accounts: 1 }.stores());
    runs(&mut first, TOKEN, 1);
    runs(&mut first, VAULT, 6);
    set(&mut first, TOKEN, b"\0\x07balanceada", "\"340282366920938463463374607431768211455\"");
    set(&mut first, VAULT, b"\0\x05locks\0\0\0\x01", r#"{"amount":"5"}"#);
    set(&mut first, VAULT, b"\xff\x00", "not JSON");
    let mut ledger = Ledger::new(first);
    // The token becomes one only now, and the collection has a short address.
    ledger.push(|state| {
        set(
            state,
            TOKEN,
            b"token_info",
            r#"{"name":"T","symbol":"T","decimals":6,"total_supply":"9","mint":null}"#,
        )
    });
    ledger.push(|state| {
        runs(state, COLLECTION, 2);
        set(state, COLLECTION, b"nft_info", r#"{"name":"Cats","symbol":"CAT"}"#);
        set(
            state,
            COLLECTION,
            b"\0\x06tokenstabby",
            r#"{"owner":"ada","approvals":[],"token_uri":null,"extension":null}"#,
        );
        set(state, TOKEN, b"\0\x07balancebo", "\"1\"");
    });
    ledger.push(|state| runs(state, VAULT, 7));
    ledger.push(|state| {
        set(state, VAULT, b"\0\x05locks\0\0\0\x01", r#"{"amount":"6"}"#);
        set(state, TOKEN, b"\0\x07balancebo", "{}");
    });
    ledger.push(|state| runs(state, VAULT, 8));
    Node::new(ledger)
}

#[test]
fn contracts_get_their_layouts_as_they_appear_and_migrate() {
    let node = node();
    write(&node.path("vault.toml"), LAYOUT);
    let layout = format!("--layout={}", node.path("vault.toml").display());
    for source in [node.database(1..=6), node.stream(Form::Sized(1), 1..=6)] {
        for db in TestDb::each() {
            // A second run knows the contracts only from the node or the tables.
            index(&db, &source, &["--history", &layout, "--height", "3"]).succeeds();
            index(&db, &source, &[&layout]).succeeds();
            (1..=6).for_each(|height| {
                assert_same(&state(&db, Some(height)), &node.tables_at(height, &[&layout]))
            });
            assert_eq!(
                rows(&db, "select id, amount, _from, _to from vault_locks_history"),
                ["1|5|4|5", "1|6|5|6"]
            );
            assert_eq!(
                rows(&db, "select address, amount, _from, _to from cw20_balances_history"),
                [format!("ada|{}|2|null", u128::MAX), "bo|1|3|5".into()]
            );
            assert_eq!(
                rows(&db, "select contract, token_id, owner from cw721_tokens"),
                [format!("{}|tabby|ada", bech32(PREFIX, COLLECTION))]
            );
            assert_eq!(
                rows(
                    &db,
                    "select namespace, map_key, value from wasm_contract_state where _error is not null"
                ),
                ["balance|bo|{}"]
            );
            assert_eq!(
                rows(
                    &db,
                    "select key, namespace, _raw from wasm_contract_state where value is null"
                ),
                [format!("ff00|null|{}", hex::encode("not JSON"))]
            );
        }
    }
}

#[test]
fn a_contracts_layout_can_come_later_without_the_node() {
    let node = node();
    write(
        &node.path("vault.toml"),
        LAYOUT.replace("code_ids = [7]", &format!("addresses = ['{}']", bech32(PREFIX, VAULT))),
    );
    let layout = format!("--layout={}", node.path("vault.toml").display());
    for db in TestDb::each() {
        index(&db, &node.database(1..=6), &["--history"]).succeeds();
        assert_eq!(
            rowcast(&["redecode", "--format", "json", "--db", &db.address, &layout]).json()["contract_entries"],
            2
        );
        [2, 6].into_iter().for_each(|height| {
            assert_same(&state(&db, Some(height)), &node.tables_at(height, &[&layout]))
        });
        assert_eq!(rows(&db, "select id, amount from vault_locks"), ["1|6"]);
    }
}
