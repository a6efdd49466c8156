//! The Rust in the manual does what its comments say. `tests/cli/docs.rs` checks that it is all here.

use rowcast_orm::{Database, Declaration, Schema, StoreError};
use tempfile::TempDir;

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/orm.md");

#[derive(Clone, PartialEq, prost::Message)]
struct Item {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    sku: String,
    #[prost(string, tag = "3")]
    price: String,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Params {
    #[prost(uint64, tag = "1")]
    fee: u64,
    #[prost(string, tag = "2")]
    owner: String,
}

thread_local!(static FOLDER: TempDir = TempDir::new().unwrap());

/// Puts the manual's files in a scratch folder.
struct RedbStore;

impl RedbStore {
    fn open(name: &str) -> Result<rowcast_orm::RedbStore, StoreError> {
        FOLDER.with(|folder| rowcast_orm::RedbStore::open(folder.path().join(name)))
    }
}

fn blocks(language: &str) -> String {
    let manual = std::fs::read_to_string(MANUAL).unwrap();
    let fence = format!("```{language}\n");
    manual.split(&fence).skip(1).map(|block| block.split("```").next().unwrap()).collect()
}

#[test]
#[rustfmt::skip]
#[allow(non_snake_case, unused_variables, reason = "the lines are the manual's")]
fn its_lines_run() -> Result<(), Box<dyn std::error::Error>> {
    let PROTO = &format!(
        "syntax = 'proto3'; package shop; {}
         message Balance {{ string owner = 1; string denom = 2; }}
         message Params {{ uint64 fee = 1; string owner = 2; }}",
        blocks("protobuf")
    );

    let schema = Schema::from_proto("shop", PROTO)
        .file(1, "shop.proto")                                          // the tables in its options
        .declare(Declaration::table("shop.Balance", 2, "owner,denom"))  // or in Rust
        .declare(Declaration::singleton("shop.Params", 3))
        .column("Item.price", "decimal")                                // an exact amount in SQL
        .build()?;
    let items = schema.table::<Item, u64>("shop.Item")?;
    let database = Database::open(RedbStore::open("shop.redb")?, &schema)?;
    let params = schema.singleton::<Params>("shop.Params")?;
    let by_sku = items.unique_index::<String>("sku")?;

    let mut transaction = database.begin()?;
    params.save(&mut transaction, &Params { fee: 3, ..Params::default() })?;
    let tea = items.insert(&mut transaction, &Item { id: 0, sku: "tea".into(), price: "1.50".into() })?;
    let patch = Item { id: tea.id, sku: "green tea".into(), ..Item::default() };
    items.patch(&mut transaction, &patch, &["price"])?;  // sets the sku, and clears the price
    let commit = transaction.commit()?;                  // the commit's number

    let view = database.view()?;
    for item in by_sku.scan().from("g").below("h").rows(&view)? {
        println!("{}", item?.sku);
    }
    let first = items.scan().page(&view, 100, None)?;
    if let Some(cursor) = first.next {                   // to text and back by `to_string` and `parse`
        let second = items.scan().page(&view, 100, Some(&cursor))?;
    }
    database.copy_to(&RedbStore::open("clean.redb")?)?;

    let copy = Database::open(RedbStore::open("clean.redb")?, &schema)?;
    let patched = Item { id: 1, sku: "green tea".into(), price: String::new() };
    assert_eq!(by_sku.get(&copy.view()?, "green tea")?, Some(patched));
    Ok(())
}
