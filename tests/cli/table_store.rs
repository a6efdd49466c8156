//! The ORM through the binary: an application's store, and a chain's tables.

use std::sync::{Arc, LazyLock};

use rowcast_orm::{Database, MemoryStore, RedbStore, Schema, Space, Store};
use rowcast_payload::{Codecs, KeyringFile};
use rowcast_testkit::TestDb;
use rowcast_testkit::chain::{Chain, PREFIX, bech32};
use rowcast_testkit::ledger::{Ledger, State};

use crate::follow::{Node, Running};
use crate::harness::{Outcome, index, repository, rowcast, rows, write};

const PROTO: &str = r#"syntax = "proto3"; package shop;
    message Item {
      option (cosmos.orm.v1.table) = { id: 1, primary_key: { fields: "id", auto_increment: true }, index: { id: 1, fields: "owner" } };
      uint64 id = 1; bytes owner = 2; string price = 3;
    }"#;

#[derive(Clone, PartialEq, prost::Message)]
struct Item {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(bytes = "vec", tag = "2")]
    owner: Vec<u8>,
    #[prost(string, tag = "3")]
    price: String,
}

pub(crate) static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    Schema::from_proto("shop", PROTO)
        .file(1, "shop.proto")
        .column("Item.price", "decimal")
        .build()
        .unwrap()
});

pub(crate) fn save(database: &Database, id: u64, price: &str) {
    let (items, mut transaction) =
        (SCHEMA.table::<Item, u64>("shop.Item").unwrap(), database.begin().unwrap());
    items.save(&mut transaction, &Item { id, owner: vec![7; 20], price: price.into() }).unwrap();
    transaction.commit().unwrap();
}

#[test]
fn a_running_applications_store_is_followed_with_its_history() {
    let keyring = repository("examples/sample-keyring.toml");
    for db in TestDb::each() {
        let folder = tempfile::tempdir().unwrap();
        let (file, keys) = (
            folder.path().join("shop.redb"),
            KeyringFile::read(&keyring).unwrap().resolve().unwrap(),
        );
        let database = Database::open_with_codecs(
            RedbStore::open(&file).unwrap(),
            &SCHEMA,
            Codecs::new().encrypt(keys),
        )
        .unwrap();
        save(&database, 0, "1.5");
        save(&database, 1, "2.5");
        let report = index(&db, &file, &["--history"]).json();
        let height = report["streams"]["orm-shop"]["height"].as_u64().unwrap();
        assert_eq!(
            rows(&db, "select (select count(*) from shop_items), count(*) from raw_entries"),
            ["0|1"]
        );

        let mut follower =
            Running::start(index(&db, &file, &["--follow", "--keyring"]).arg(&keyring));
        save(&database, 0, "4");
        follower.reaches(&db, height + 1);
        follower.terminate();
        assert_eq!(
            rows(&db, "select sum(price), (select count(*) from raw_entries) from shop_items"),
            ["6.5|0"]
        );
        let earlier = rowcast(&[
            "sql",
            "--format",
            "csv",
            "--db",
            &db.address,
            "--at",
            &(height - 1).to_string(),
            "select price from shop_items",
        ])
        .succeeds();
        assert_eq!(earlier, "price\n1.5\n");

        save(&database, 2, "5");
        database.trim_log(height + 2).unwrap();
        index(&db, &file, &[]).fails(&["trimmed", "--resync"]);
        for (db, flag) in [(&db, "--resync"), (&TestDb::sqlite(), "--history")] {
            index(db, &file, &[flag, "--keyring"]).arg(&keyring).succeeds();
            assert_eq!(rows(db, "select id, price from shop_items"), ["1|2.5", "2|5"]);
        }
    }
}

#[test]
fn a_chains_orm_tables_need_only_a_few_lines() {
    let store = Arc::new(MemoryStore::new());
    let database = Database::open(store.clone(), &SCHEMA).unwrap();
    let mut ledger = Ledger::new(State::of(Chain { holders: 1, accounts: 1 }.stores()));
    for (id, price) in [(0, "1.5"), (1, "2")] {
        save(&database, id, price);
        let entries = store
            .snapshot()
            .unwrap()
            .range(Space::Data, &[], None)
            .unwrap()
            .map(Result::unwrap)
            .collect::<Vec<_>>();
        ledger.push(|state| {
            entries.iter().for_each(|(key, value)| _ = state.set("market", &[&[7], key], value))
        });
    }
    let node = Node::new(ledger);
    write(&node.path("shop.proto"), PROTO);
    write(
        &node.path("market.toml"),
        "store = 'market'\n[orm]\nprefix = '0x07'\nfiles = { 1 = 'shop.proto' }\ncolumns = { price = 'decimal', owner = 'account' }",
    );
    for db in TestDb::each() {
        let mut command = index(&db, &node.database(1..=3), &["--history", "--strict", "--layout"]);
        let report = command
            .arg(node.path("market.toml"))
            .arg("--proto")
            .arg(node.path("shop.proto"))
            .json();
        assert_eq!(
            report["stores"]["market"],
            serde_json::json!({"entries": 3, "decoded": 2, "skipped": 1, "raw": 0})
        );
        let owner = bech32(PREFIX, &[7; 20]);
        assert_eq!(
            rows(&db, "select id, owner, price, _from from market_items_history"),
            [format!("1|{owner}|1.5|2"), format!("1|{owner}|2|3")]
        );
        assert!(
            rowcast(&["schema", "--db", &db.address, "market_items"])
                .succeeds()
                .contains("(\"owner\")")
        );
    }
}
