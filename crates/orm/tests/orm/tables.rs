//! Refusals, patches and isolation.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use prost_types::{Duration, Timestamp};
use rowcast_orm::{
    Cursor, Database, Error, MemoryStore, RedbStore, Snapshot, Store, StoreError, TimeEncoding,
    Writes,
};

use crate::sample::{self, Choice, Row, Settings};
use crate::shop::{Balance, Item, Shop, entries, item};
use crate::worked_examples::holding;

#[test]
fn a_refused_write_changes_nothing() {
    let (shop, other) = (Shop::new(), Shop::new());
    let database = holding(&shop.schema, []);
    shop.add(&database, &["tea", "mug"]);
    let (before, mut transaction) = (entries(&database.view().unwrap()), database.begin().unwrap());
    let tx = &mut transaction;
    macro_rules! refused {
        ($result:expr, $variant:ident) => {
            assert!(matches!($result, Err(Error::$variant { .. })));
            assert_eq!(entries(tx), before);
        };
    }
    refused!(shop.items.insert(tx, &item(0, "tea", "low", 1)), NotUnique);
    refused!(shop.items.update(tx, &item(2, "tea", "low", 1)), NotUnique);
    refused!(shop.items.insert(tx, &item(0, "pot", "a\0b", 1)), InvalidKey);
    refused!(shop.items.patch(tx, &item(1, "", "", 2), &["id"]), NotClearable);
    refused!(shop.items.patch(tx, &item(1, "", "", 2), &["colour"]), NotClearable);
    refused!(other.items.insert(tx, &item(0, "pot", "low", 1)), ForeignTable);
    refused!(other.items.delete(tx, 1), ForeignTable);
    let mistaken = shop.schema.table::<Item, (String, i64)>("shop.Balance").unwrap();
    refused!(mistaken.insert(tx, &item(1, "pot", "low", 1)), InvalidRow);
    assert_eq!(transaction.commit().unwrap(), 2);
}

#[test]
fn times_that_a_key_cannot_hold_are_refused() {
    let schema = sample::schema(TimeEncoding::Beta);
    let (table, database) =
        (schema.table::<Row, u64>("sample.Indexed").unwrap(), holding(&schema, []));
    let time = |seconds, nanos| Row { time: Some(Timestamp { seconds, nanos }), ..Row::default() };
    let span = |seconds, nanos| Row { span: Some(Duration { seconds, nanos }), ..Row::default() };
    for row in [time(i64::MAX, 0), time(0, -1), span(1, -1), span(0, -1), span(0, i32::MIN)] {
        let result = table.insert(&mut database.begin().unwrap(), &row);
        assert!(matches!(result, Err(Error::InvalidKey { .. })), "{row:?}");
    }
}

#[test]
fn the_last_id_is_not_followed_by_the_first() {
    let (shop, last) = (Shop::new(), [[0xff; 9].as_slice(), &[1]].concat());
    let database = holding(&shop.schema, [(vec![1, 0x80, 0x80, 2], last)]);
    let result = shop.items.insert(&mut database.begin().unwrap(), &item(0, "tea", "", 1));
    assert!(matches!(result, Err(Error::IdsExhausted { .. })));
}

#[test]
fn an_id_can_lead_a_longer_key() {
    let table = rowcast_orm::Declaration::table("sample.Paired", 1, "id,text").auto_increment();
    let schema = sample::builder().declare(table).build().unwrap();
    let table = schema.table::<Row, (u64, String)>("sample.Paired").unwrap();
    let database = holding(&schema, []);
    let mut transaction = database.begin().unwrap();
    table.insert(&mut transaction, &Row { text: "a".into(), ..Row::default() }).unwrap();
    assert_eq!(entries(&transaction)[0].0, [1, 0, 0, 1, b'a']);
}

#[test]
fn a_patch_replaces_lists_and_oneofs_whole() {
    let schema = sample::schema(TimeEncoding::Beta);
    let (settings, database) = (schema.singleton("sample.Settings").unwrap(), holding(&schema, []));
    let mut transaction = database.begin().unwrap();
    let (choice, counts) = (Some(Choice::Number(4)), [("a".to_owned(), 1)].into());
    let first =
        Settings { choice, counts, limit: Some(9), list: vec![1, 2], ..Settings::default() };
    assert_eq!(settings.patch(&mut transaction, &first, &[]).unwrap(), first);

    let choice = Some(Choice::Word("w".into()));
    let patch = Settings { choice, limit: Some(0), list: vec![3], ..Settings::default() };
    let patched = settings.patch(&mut transaction, &patch, &[]).unwrap();
    assert_eq!(patched, Settings { counts: first.counts, ..patch });
    let cleared = settings.patch(&mut transaction, &patched, &["word", "counts", "limit", "list"]);
    assert_eq!(cleared.unwrap(), Settings::default());
}

#[test]
fn a_cursor_serves_only_its_own_index_and_direction() {
    let shop = Shop::new();
    let database = holding(&shop.schema, []);
    shop.add(&database, &["a", "b", "c"]);
    let view = database.view().unwrap();
    let cursor = shop.by_sku.scan().page(&view, 1, None).unwrap().next;
    let is_foreign = |page| matches!(page, Err(Error::ForeignCursor { .. }));
    assert!(is_foreign(shop.items.scan().page(&view, 1, cursor.as_ref())));
    let backwards = shop.by_sku.scan().reverse();
    assert!(is_foreign(backwards.page(&view, 1, cursor.as_ref())));
    let back: Cursor =
        backwards.page(&view, 1, None).unwrap().next.unwrap().to_string().parse().unwrap();
    assert!(is_foreign(shop.by_sku.scan().page(&view, 1, Some(&back))));
    assert_eq!(backwards.page(&view, 1, Some(&back)).unwrap().rows[0].sku, "b");
    // It cannot widen a scan.
    let page = shop.by_sku.scan().from("c").page(&view, 9, cursor.as_ref()).unwrap();
    assert_eq!(page.rows, [item(3, "c", "top", 1)]);
    assert!(["", "zz", "0201", "0102"].iter().all(|text| text.parse::<Cursor>().is_err()));
}

#[test]
fn views_keep_their_moment_and_writers_take_turns() {
    let (shop, folder) = (Shop::new(), tempfile::tempdir().unwrap());
    for database in [holding(&shop.schema, []), shop.open(&folder.path().join("shop"))] {
        let empty = database.view().unwrap();
        let increment = || {
            let mut transaction = database.begin().unwrap();
            let old = shop.balances.get(&transaction, ("", 0)).unwrap().unwrap_or_default();
            shop.balances
                .save(&mut transaction, &Balance { amount: old.amount + 1, ..old })
                .unwrap();
            transaction.commit().unwrap();
        };
        std::thread::scope(|scope| {
            (0..4).for_each(|_| drop(scope.spawn(|| (0..25).for_each(|_| increment()))))
        });
        assert_eq!(
            shop.balances.get(&database.view().unwrap(), ("", 0)).unwrap().unwrap().amount,
            100
        );
        assert_eq!(entries(&empty), []);
    }
}

#[test]
fn a_file_has_one_writer() {
    let folder = tempfile::tempdir().unwrap();
    let _first = RedbStore::open(folder.path().join("shop")).unwrap();
    let error = RedbStore::open(folder.path().join("shop")).unwrap_err();
    assert!(error.to_string().contains("shop: the store has another writer"), "{error}");
}

struct Faulty(MemoryStore, Arc<AtomicBool>);

impl Store for Faulty {
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>, StoreError> {
        self.0.snapshot()
    }

    fn commit(&self, writes: Writes) -> Result<(), StoreError> {
        match self.1.swap(false, Ordering::Relaxed) {
            true => Err(StoreError::new("the disk is full")),
            false => self.0.commit(writes),
        }
    }
}

#[test]
fn a_failed_commit_uses_up_no_id_and_no_number() {
    let (shop, fails) = (Shop::new(), Arc::new(AtomicBool::new(false)));
    let database = Database::open(Faulty(MemoryStore::new(), fails.clone()), &shop.schema).unwrap();
    fails.store(true, Ordering::Relaxed);
    let mut transaction = database.begin().unwrap();
    shop.items.insert(&mut transaction, &item(0, "tea", "", 1)).unwrap();
    assert!(matches!(transaction.commit(), Err(Error::Store(_))));

    shop.add(&database, &["mug"]);
    let view = database.view().unwrap();
    assert_eq!((shop.items.last_id(&view).unwrap(), view.latest_commit().unwrap()), (1, 1));
}

#[test]
fn a_view_can_go_to_another_thread() {
    let (shop, folder) = (Shop::new(), tempfile::tempdir().unwrap());
    let database = shop.open(&folder.path().join("shop"));
    shop.add(&database, &["tea"]);
    let (view, items) = (database.view().unwrap(), &shop.items);
    let found = std::thread::scope(|scope| scope.spawn(move || items.get(&view, 1)).join());
    assert_eq!(found.unwrap().unwrap(), Some(item(1, "tea", "top", 1)));
}

#[test]
fn a_thread_does_not_wait_for_its_own_transaction() {
    let database = holding(&Shop::new().schema, []);
    let transaction = database.begin().unwrap();
    assert!(matches!(database.begin(), Err(Error::TransactionOpen)));
    assert!(matches!(database.trim_log(1), Err(Error::TransactionOpen)));
    assert!(matches!(database.migrate(1), Err(Error::TransactionOpen)));
    drop(transaction);
    database.trim_log(1).unwrap();
}

#[test]
fn a_field_that_its_column_cannot_hold_is_refused() {
    use crate::shop::{PROTO, builder, items};
    let schema = builder(PROTO, items()).column("Item.shelf", "decimal").build().unwrap();
    let (table, database) = (schema.table::<Item, u64>("shop.Item").unwrap(), holding(&schema, []));
    let mut transaction = database.begin().unwrap();
    let error = table.insert(&mut transaction, &item(0, "tea", "1,50", 1)).unwrap_err();
    assert_eq!(
        error.to_string(),
        "not a row of `shop.Item`: `shelf` is not of its column's type, `decimal`"
    );
    assert_eq!(entries(&transaction), []);
    for price in ["1.50", ""] {
        table.insert(&mut transaction, &item(0, "tea", price, 1)).unwrap();
    }
    let patched = table.patch(&mut transaction, &item(1, "", "free", 0), &[]);
    assert!(matches!(patched, Err(Error::InvalidRow { .. })));

    let schema =
        sample::builder().declare(rowcast_orm::Declaration::table("sample.Paired", 1, "id"));
    let schema = schema.build().unwrap();
    let (table, database) =
        (schema.table::<Row, u64>("sample.Paired").unwrap(), holding(&schema, []));
    let row = Row { time: Some(Timestamp { seconds: i64::MAX, nanos: 0 }), ..Row::default() };
    let error = table.insert(&mut database.begin().unwrap(), &row).unwrap_err().to_string();
    assert!(error.contains("`time` has a value that is not valid in SQL"), "{error}");
}

#[test]
fn errors_say_where_and_what_to_do() {
    let (shop, other) = (Shop::new(), Shop::new());
    let database = holding(&shop.schema, []);
    let (tx, row) = (&mut database.begin().unwrap(), item(1, "pot", "low", 1));
    let mistaken = shop.schema.table::<Item, (String, i64)>("shop.Balance").unwrap();
    for (error, expected) in [
        (mistaken.insert(tx, &row).unwrap_err(), "`shop.Balance.owner` has another type in Rust;"),
        (shop.items.update(tx, &row).unwrap_err(), "use `insert`"),
        (other.items.get(tx, 1).unwrap_err(), "the database was opened with"),
        (shop.items.index::<u64>("stock").unwrap_err().into(), "one on `sku`, `shelf,stock`"),
    ] {
        assert!(error.to_string().contains(expected), "{error}");
    }
}
