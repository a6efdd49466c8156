//! A small application, and the indexing of it.

use std::path::Path;

use rowcast_engine::{Engine, Report};
use rowcast_orm::{
    Database, Declaration, Index, OrmSource, OrmSourceError, Pair, RedbStore, Schema,
    SchemaBuilder, Singleton, Table, UniqueIndex,
};
use rowcast_sql::{Answer, Cell, Reader, Target, Writer};
use rowcast_testkit::TestDb;

pub(crate) const PROTO: &str = "
    syntax = 'proto3';
    package shop;
    message Item { uint64 id = 1; string sku = 2; string shelf = 3; uint64 stock = 4; }
    message Balance { string owner = 1; int64 slot = 2; uint64 amount = 3; }
    message Params { string motto = 1; uint32 fee = 2; }
";

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Item {
    #[prost(uint64, tag = "1")]
    pub(crate) id: u64,
    #[prost(string, tag = "2")]
    pub(crate) sku: String,
    #[prost(string, tag = "3")]
    pub(crate) shelf: String,
    #[prost(uint64, tag = "4")]
    pub(crate) stock: u64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Balance {
    #[prost(string, tag = "1")]
    pub(crate) owner: String,
    #[prost(int64, tag = "2")]
    pub(crate) slot: i64,
    #[prost(uint64, tag = "3")]
    pub(crate) amount: u64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Params {
    #[prost(string, tag = "1")]
    pub(crate) motto: String,
    #[prost(uint32, tag = "2")]
    pub(crate) fee: u32,
}

pub(crate) fn item(id: u64, sku: &str, shelf: &str, stock: u64) -> Item {
    Item { id, sku: sku.into(), shelf: shelf.into(), stock }
}

pub(crate) fn items() -> Declaration {
    Declaration::table("shop.Item", 1, "id").auto_increment()
}

pub(crate) fn builder(proto: &str, items: Declaration) -> SchemaBuilder {
    Schema::from_proto("shop", proto)
        .declare(items)
        .declare(Declaration::table("shop.Balance", 2, "owner, slot"))
        .declare(Declaration::singleton("shop.Params", 3))
}

pub(crate) struct Shop {
    pub(crate) schema: Schema,
    pub(crate) items: Table<Item, u64>,
    pub(crate) by_sku: UniqueIndex<Item, String>,
    pub(crate) by_shelf: Index<Item, (String, u64)>,
    pub(crate) balances: Table<Balance, (String, i64)>,
    pub(crate) params: Singleton<Params>,
}

impl Shop {
    pub(crate) fn new() -> Shop {
        Shop::over(PROTO)
    }

    pub(crate) fn over(proto: &str) -> Shop {
        let indexed = items().unique_index(1, "sku").index(2, "shelf,stock");
        let schema = builder(proto, indexed).build().unwrap();
        let items = schema.table("shop.Item").unwrap();
        Shop {
            by_sku: items.unique_index("sku").unwrap(),
            by_shelf: items.index("shelf, stock").unwrap(),
            items,
            balances: schema.table("shop.Balance").unwrap(),
            params: schema.singleton("shop.Params").unwrap(),
            schema,
        }
    }

    pub(crate) fn open(&self, file: &Path) -> Database {
        Database::open(RedbStore::open(file).unwrap(), &self.schema).unwrap()
    }

    /// Inserts each item in a commit of its own.
    pub(crate) fn add(&self, database: &Database, skus: &[&str]) {
        for sku in skus {
            let mut transaction = database.begin().unwrap();
            self.items.insert(&mut transaction, &item(0, sku, "top", 1)).unwrap();
            transaction.commit().unwrap();
        }
    }

    pub(crate) fn skus(&self, database: &Database) -> Vec<String> {
        let view = database.view().unwrap();
        self.items.scan().rows(&view).unwrap().map(|item| item.unwrap().sku).collect()
    }
}

pub(crate) fn entries(view: &rowcast_orm::View<'_>) -> Vec<Pair> {
    view.entries().unwrap().map(Result::unwrap).collect()
}

pub(crate) fn index(log: &mut OrmSource, db: &TestDb) -> Result<Report, OrmSourceError> {
    let mut sink = Writer::open(&Target::parse(&db.address).unwrap()).unwrap();
    let result = Engine::new().run(log, &mut sink);
    result.map_err(|error| match error {
        rowcast_engine::Error::Source(error) => error,
        other => panic!("{other}"),
    })
}

/// Each row as its cells, between bars.
pub(crate) fn query(db: &TestDb, sql: &str) -> Vec<String> {
    let mut answer = Answer::default();
    Reader::open(&Target::parse(&db.address).unwrap()).unwrap().query(sql, &mut answer).unwrap();
    let text = |cell: &Cell| match cell {
        Cell::Text(text) | Cell::Number(text) => text.clone(),
        Cell::Integer(number) => number.to_string(),
        other => format!("{other:?}"),
    };
    answer.rows.iter().map(|row| row.iter().map(text).collect::<Vec<_>>().join("|")).collect()
}

pub(crate) fn indexed_skus(db: &TestDb) -> Vec<String> {
    query(db, "select sku from shop_items order by id")
}
