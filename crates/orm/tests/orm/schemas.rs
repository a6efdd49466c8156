//! Tables that cannot be, and schemas that change.

use std::sync::Arc;

use rowcast_engine::Source as _;
use rowcast_orm::{
    Database, Declaration, Error, MemoryStore, OrmSource, Pair, RedbStore, Schema, SchemaBuilder,
    Space, Store, Writes,
};
use rowcast_testkit::TestDb;

use crate::sample::{self, Row};
use crate::shop::{self, Item, PROTO, Shop, entries, index, items, query};
use crate::worked_examples::holding;

#[test]
fn mistakes_are_named() {
    let table = |key| Declaration::table("sample.Paired", 1, key);
    let of = |declaration| sample::builder().declare(declaration);
    for (schema, expected) in [
        (sample::builder(), "has no tables"),
        (of(Declaration::table("Paired", 1, "id")), "no protobuf message is called `Paired`"),
        (of(Declaration::table("sample.Paired", 0, "id")), "from 1 up"),
        (of(Declaration::table("sample.Settings", 1, "limit")), "cannot have `limit` in a key"),
        (of(Declaration::singleton("sample.Paired", 1).index(1, "id")), "has no key or index"),
        (of(table("nope")), "has no field `nope`"),
        (of(table("id,id")), "twice in one key"),
        (of(table("u32").auto_increment()), "starts with a uint64"),
        (of(table("id").index(32768, "text")), "from 1 to 32767"),
        (of(table("id").index(1, "text").index(1, "data")), "an id of its own"),
        (of(table("id")).declare(Declaration::singleton("sample.Settings", 1)), "would share keys"),
        (of(table("id")).file(1, "sample"), "would share keys"),
        (of(table("text")).column("text", "decimal"), "is in the primary key"),
        (of(table("id")).column("u32", "decimal"), "cannot have that type"),
        (of(table("id")).rename("Paired", "Bad Name"), "cannot name a table"),
        (Schema::from_proto("t", "syntax = 'proto3'; message A { B b = 1; }"), "not defined"),
    ] {
        let error = schema.build().unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_handle_must_have_the_types_of_its_key() {
    let schema = sample::schema(rowcast_orm::TimeEncoding::Beta);
    let error = schema.table::<Row, (Vec<u8>, String)>("sample.Paired").unwrap_err().to_string();
    assert!(error.contains("is (text: String, data: Bytes)"), "{error}");
    assert!(schema.table::<Row, String>("sample.Paired").is_err());
    assert!(schema.singleton::<Row>("sample.Paired").is_err());
    let table = schema.table::<Row, u64>("sample.Indexed").unwrap();
    assert!(table.index::<u32>("u32").is_ok() && table.index::<u64>("u32").is_err());
    assert!(table.unique_index::<u32>("u32").is_err());
}

#[test]
fn a_schema_that_would_misread_the_rows_is_refused() {
    let (folder, shop) = (tempfile::tempdir().unwrap(), Shop::new());
    let file = folder.path().join("shop");
    shop.add(&shop.open(&file), &["tea", "mug"]);
    let before = entries(&shop.open(&file).view().unwrap());
    let open = |schema: SchemaBuilder| {
        Database::open(RedbStore::open(&file).unwrap(), &schema.build().unwrap()).map(drop)
    };
    let edited = |from, to| shop::builder(&PROTO.replace(from, to), items());
    for (schema, expected) in [
        (edited("uint64 stock", "sint64 stock"), "`shop.Item.stock` has another type"),
        (edited("sku = 2; string shelf = 3", "sku = 3; string shelf = 2"), "another number"),
        (shop::builder(PROTO, Declaration::table("shop.Item", 1, "sku")), "primary key"),
        (shop::builder(PROTO, items()).prefix(&[9]), "another id or prefix"),
        (shop::builder(PROTO, items()).rename("Item", "things"), "must stay `shop_items`"),
        (Schema::from_proto("shop", PROTO).declare(items()), "`shop.Balance` is gone"),
        (Schema::from_proto("mall", PROTO).declare(items()), "the store is `shop`"),
    ] {
        let Err(Error::IncompatibleSchema(problem)) = open(schema) else { panic!("{expected}") };
        assert!(problem.contains(expected), "{problem}");
    }
    let broken = open(shop::builder(PROTO, items().unique_index(2, "shelf")));
    assert!(matches!(broken, Err(Error::NotUnique { .. })));

    // Nor is a comment a change.
    let database = Shop::over(&format!("// Ours.\n{PROTO}")).open(&file);
    let view = database.view().unwrap();
    assert_eq!((entries(&view), view.latest_commit().unwrap()), (before, 2));
}

#[test]
fn new_fields_and_indexes_reach_old_rows_and_a_running_reader() {
    for db in TestDb::each() {
        let (folder, shop) = (tempfile::tempdir().unwrap(), Shop::new());
        let file = folder.path().join("shop");
        shop.add(&shop.open(&file), &["tea", "mug"]);
        let mut log = OrmSource::open(&file).unwrap();
        index(&mut log, &db).unwrap();

        let proto = PROTO.replace("stock = 4;", "stock = 4; uint32 weight = 5;");
        let schema = shop::builder(&proto, items().index(1, "weight,sku")).build().unwrap();
        let database = Database::open(RedbStore::open(&file).unwrap(), &schema).unwrap();
        let table = schema.table::<Item, u64>("shop.Item").unwrap();
        let view = database.view().unwrap();
        let page = table.index::<(u32, String)>("weight,sku").unwrap().scan().page(&view, 9, None);
        assert_eq!(page.unwrap().rows.iter().map(|item| item.id).collect::<Vec<_>>(), [2, 1]);
        assert_eq!(entries(&view).len(), 5);

        assert!(log.has_news());
        index(&mut log, &db).unwrap();
        assert_eq!(
            query(&db, "select sku, weight from shop_items order by id"),
            ["tea|0", "mug|0"]
        );
    }
}

/// Opens one store with each of these bodies of a table's message. Only the last may be refused.
fn refusal(versions: &[&str]) -> Option<String> {
    let (store, mut problem) = (Arc::new(MemoryStore::new()), None);
    for body in versions {
        assert_eq!(problem, None, "{versions:?}");
        let proto = format!("syntax = 'proto3'; message T {{ uint64 id = 1; {body} }}");
        let schema = Schema::from_proto("t", &proto).declare(Declaration::table("T", 1, "id"));
        match Database::open(store.clone(), &schema.build().unwrap()) {
            Ok(database) => database.trim_log(u64::MAX).unwrap(),
            Err(Error::IncompatibleSchema(found)) => problem = Some(found),
            Err(other) => panic!("{other}"),
        }
    }
    problem
}

#[track_caller]
fn assert_refused(versions: &[&str], expected: &str) {
    let problem = refusal(versions).unwrap_or_default();
    assert!(problem.contains(expected), "{versions:?}: {problem}");
}

#[test]
fn a_removed_number_comes_back_only_as_it_was() {
    let removed = "the removed field `a`";
    assert_refused(&["uint64 a = 2;", "", "bool b = 3;", "sint64 a = 2;"], removed);
    assert_refused(&["uint64 a = 2;", "", "uint64 price = 2;"], removed);
    let nested = |fields| format!("message M {{ M next = 9; {fields} }} M m = 2;");
    let (first, emptied, reused) = (nested("uint64 a = 1;"), nested(""), nested("sint64 a = 1;"));
    assert_refused(&[&first, &emptied, &reused], removed);
    assert_refused(&[&first, &emptied, "", &reused], removed);
    let state = |values| format!("enum E {{ NONE = 0; {values} }} E e = 2;");
    assert_refused(&[&state("PAID = 1;"), &state(""), &state("VOID = 1;")], "number of `PAID`");

    assert_eq!(refusal(&["uint64 a = 2;", "uint64 b = 2;", "", "uint64 b = 2;"]), None);
    assert_eq!(refusal(&["uint64 a = 2;", "", "string a = 3;"]), None);
    assert_eq!(refusal(&[&first, "", &first]), None);
}

#[test]
fn enums_oneofs_and_presence_keep_their_meaning() {
    let state = "enum State { NONE = 0; PAID = 1; } State e = 2;";
    for other in ["RED = 0; BLUE = 1;", "NONE = 0; BLUE = 1;"] {
        let colour = format!("enum Colour {{ {other} }} Colour e = 2;");
        assert_refused(&[state, &colour], "`T.Colour` lacks the values of `T.State`");
    }
    assert_eq!(refusal(&[state, &state.replace("State", "Status")]), None);
    assert_eq!(refusal(&[state, &state.replace("PAID = 1", "SETTLED = 1; VOID = 2")]), None);

    let (plain, optional) = ("uint64 a = 2;", "optional uint64 a = 2;");
    let (one, both) = ("oneof x { uint64 a = 2; }", "oneof x { uint64 a = 2; bool b = 3; }");
    let apart = "oneof x { uint64 a = 2; } oneof y { bool b = 3; }";
    assert_refused(&[plain, one], "into or out of a oneof");
    assert_refused(&[one, optional], "into or out of a oneof");
    assert_refused(&[apart, both], "`T.a` and `b` were not in one oneof");
    assert_refused(&[both, one, both], "may have been set since");
    assert_eq!(refusal(&[one, both, &both.replace("oneof x", "oneof z")]), None);

    assert_refused(&[plain, optional], "`T.a` has gained or lost `optional`");
    assert_refused(&[optional, plain], "`T.a` has gained or lost `optional`");
    assert_eq!(refusal(&["T t = 2;", "optional T t = 2;"]), None);
}

#[test]
fn an_adopted_store_gets_the_index_entries_of_its_rows_and_no_others() {
    let shop = Shop::new();
    let written = |skus: &[&str]| {
        let database = holding(&shop.schema, []);
        shop.add(&database, skus);
        entries(&database.view().unwrap())
    };
    let is_index = |(key, _): &Pair| matches!(key[1], 1 | 2);
    let right = written(&["tea", "mug"]);
    let rows = right.iter().filter(|entry| !is_index(entry)).cloned();
    let stale = written(&["mug", "pot", "cup"]).into_iter().filter(is_index);
    let adopted = holding(&shop.schema, rows.chain(stale));
    assert_eq!(entries(&adopted.view().unwrap()), right);
}

#[test]
fn adopting_under_mistaken_ids_deletes_no_rows() {
    // Without its file id, the rows of table 2 in file 1 lie where table 1 has its index 2.
    let (store, mut writes) = (Arc::new(MemoryStore::new()), Writes::new());
    let (space, key) = (Space::Data, vec![1, 2, 0, 0, 1]);
    writes.put(space, key.clone(), Some(vec![0x20, 5]));
    store.commit(writes).unwrap();
    let result = Database::open(store.clone(), &Shop::new().schema);
    assert!(matches!(result, Err(Error::IncompatibleSchema(_))));
    assert!(store.snapshot().unwrap().get(space, &key).unwrap().is_some());
}
