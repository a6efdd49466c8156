//! Encrypted values, and their migration.

use std::path::Path;
use std::sync::Arc;

use rowcast_engine::{Engine, History};
use rowcast_orm::{Database, Error, MemoryStore, OrmSource, RedbStore, Space, Store, Writes};
use rowcast_payload::{Codec, Codecs, Compression, ErrorKind, Key, Keyring, Payload};
use rowcast_sql::{Target, Writer};
use rowcast_testkit::TestDb;

use crate::shop::{Balance, Params, Shop, entries, index, indexed_skus, query};

/// Encrypts with the first of these keys.
fn codecs(ids: &[u8]) -> Codecs {
    let mut keyring = Keyring::new();
    ids.iter().for_each(|id| keyring.insert(id.to_string(), Key::from_bytes(&[*id; 32]).unwrap()));
    keyring.activate(&ids[0].to_string()).unwrap();
    Codecs::new().compress(Compression::Zlib).encrypt(keyring)
}

/// A store with the entries of `database`, and no recorded schema.
fn bare_copy(database: &Database) -> MemoryStore {
    let (store, mut writes) = (MemoryStore::new(), Writes::new());
    for (key, value) in entries(&database.view().unwrap()) {
        writes.put(Space::Data, key, Some(value));
    }
    store.commit(writes).unwrap();
    store
}

fn progress(database: &Database, rows: usize) -> (usize, usize, bool) {
    let step = database.migrate(rows).unwrap();
    (step.examined, step.rewritten, step.is_done)
}

/// Too short and varied for compression to hide it.
const SECRET: &str = "k7Qz-19xW";

fn shows_secret(file: &Path) -> bool {
    let bytes = std::fs::read(file).unwrap();
    bytes.windows(SECRET.len()).any(|window| window == SECRET.as_bytes())
}

fn save_motto(shop: &Shop, database: &Database, motto: &str) {
    let mut transaction = database.begin().unwrap();
    shop.params.save(&mut transaction, &Params { motto: motto.into(), fee: 1 }).unwrap();
    transaction.commit().unwrap();
}

#[test]
fn values_are_compressed_and_only_encryption_hides_them() {
    let zlib = Codecs::new().compress(Compression::Zlib);
    for (codecs, is_hidden) in [(zlib, false), (codecs(&[1]), true)] {
        let (shop, folder) = (Shop::new(), tempfile::tempdir().unwrap());
        let file = folder.path().join("shop");
        let store = || RedbStore::open(&file).unwrap();
        let database = Database::open_with_codecs(store(), &shop.schema, codecs).unwrap();
        save_motto(&shop, &database, SECRET);
        assert_eq!(shows_secret(&file), !is_hidden);

        save_motto(&shop, &database, &"long".repeat(999));
        let (_, value) = entries(&database.view().unwrap()).remove(0);
        assert!(value.len() < 400);
        let without_key = Codecs::new().decode(Payload::from_bytes(&value[2..]).unwrap());
        let failure = without_key.err().map(|error| error.kind());
        assert_eq!(failure, is_hidden.then_some(ErrorKind::UnknownKey));
        drop(database);
        assert!(matches!(Database::open(store(), &shop.schema), Err(Error::NeedsCodecs)));
    }
}

#[test]
fn a_migration_resumes_after_a_restart_and_begins_again_for_other_codecs() {
    let (shop, folder) = (Shop::new(), tempfile::tempdir().unwrap());
    let file = folder.path().join("shop");
    let open = |ids: &[u8]| {
        Database::open_with_codecs(RedbStore::open(&file).unwrap(), &shop.schema, codecs(ids))
            .unwrap()
    };
    shop.add(&shop.open(&file), &["plain", "too"]);
    shop.add(&open(&[1]), &["c", "d", "e"]);
    assert_eq!(progress(&open(&[2, 1]), 2), (2, 2, false));
    assert_eq!(progress(&open(&[2, 1]), 1), (1, 1, false));

    // A row that the migration has passed goes back to the old key.
    let database = open(&[1, 2]);
    let mut transaction = database.begin().unwrap();
    shop.items.patch(&mut transaction, &crate::shop::item(1, "", "", 7), &[]).unwrap();
    transaction.commit().unwrap();
    database.set_codecs(codecs(&[2])).unwrap();
    assert!(matches!(database.migrate(9), Err(Error::Payload { .. })));
    database.set_codecs(codecs(&[2, 1])).unwrap();
    assert_eq!(progress(&database, 9), (5, 3, true));
    assert_eq!(progress(&database, 5), (5, 0, true));
    drop(database);
    assert_eq!(shop.skus(&open(&[2])), ["plain", "too", "c", "d", "e"]);
}

#[test]
fn a_migration_loses_no_write_that_goes_on_beside_it() {
    let shop = Shop::new();
    let database =
        Database::open_with_codecs(MemoryStore::new(), &shop.schema, codecs(&[1])).unwrap();
    let increment = |slot: i64| {
        let mut transaction = database.begin().unwrap();
        let amount =
            shop.balances.get(&transaction, ("", slot)).unwrap().map_or(0, |it| it.amount) + 1;
        shop.balances
            .save(&mut transaction, &Balance { slot, amount, ..Balance::default() })
            .unwrap();
        transaction.commit().unwrap();
    };
    (0..300).for_each(increment);
    std::thread::scope(|scope| {
        scope.spawn(|| (0..300).rev().step_by(2).for_each(increment));
        database.set_codecs(codecs(&[2, 1])).unwrap();
        while !database.migrate(3).unwrap().is_done {}
    });
    database.set_codecs(codecs(&[2])).unwrap();
    let page = shop.balances.scan().page(&database.view().unwrap(), 300, None).unwrap();
    assert!(page.rows.iter().map(|it| it.amount).eq((0..300).map(|slot| 1 + slot % 2)));
}

#[test]
fn a_value_cannot_be_moved_to_another_row() {
    let shop = Shop::new();
    let (store, mut writes) = (Arc::new(MemoryStore::new()), Writes::new());
    let database = Database::open_with_codecs(store.clone(), &shop.schema, codecs(&[1])).unwrap();
    shop.add(&database, &["tea", "mug"]);
    let rows = entries(&database.view().unwrap());
    writes.put(Space::Data, rows[0].0.clone(), Some(rows[1].1.clone()));
    store.commit(writes).unwrap();
    let error = shop.items.get(&database.view().unwrap(), 1).unwrap_err();
    assert!(error.to_string().ends_with("the value is another row's"), "{error}");
}

#[test]
fn values_without_a_key_are_kept_until_it_is_given() {
    for db in TestDb::each() {
        let shop = Shop::new();
        let database =
            Database::open_with_codecs(MemoryStore::new(), &shop.schema, codecs(&[1])).unwrap();
        let log = |ids: &[u8]| database.source().unwrap().codecs(codecs(ids)).redecode(true);
        shop.add(&database, &["tea", "mug"]);
        index(&mut log(&[1]), &db).unwrap();

        // More than a page, and a key too long for `raw_entries` to use as it is.
        database.set_codecs(codecs(&[2, 1])).unwrap();
        let mut transaction = database.begin().unwrap();
        shop.items.patch(&mut transaction, &crate::shop::item(2, "cup", "", 0), &[]).unwrap();
        for slot in 0..2100 {
            let owner = "o".repeat(if slot == 0 { 2100 } else { 1 });
            shop.balances.insert(&mut transaction, &Balance { owner, slot, amount: 1 }).unwrap();
        }
        transaction.commit().unwrap();
        for _ in 0..2 {
            index(&mut log(&[1]), &db).unwrap();
            assert_eq!(indexed_skus(&db), ["tea"]);
            assert_eq!(query(&db, "select count(*) from raw_entries"), ["2101"]);
        }

        index(&mut log(&[2]), &db).unwrap();
        assert_eq!(indexed_skus(&db), ["tea", "cup"]);
        assert_eq!(query(&db, "select sum(amount) from shop_balances"), ["2100"]);
        assert_eq!(query(&db, "select count(*) from raw_entries"), ["0"]);
    }
}

#[test]
fn history_too_is_decoded_once_the_key_is_given() {
    for db in TestDb::each() {
        let shop = Shop::new();
        let database =
            Database::open_with_codecs(MemoryStore::new(), &shop.schema, codecs(&[1])).unwrap();
        for fee in [5, 6] {
            let mut transaction = database.begin().unwrap();
            shop.params.save(&mut transaction, &Params { fee, ..Params::default() }).unwrap();
            transaction.commit().unwrap();
        }
        let run = |mut source: OrmSource| {
            let mut sink = Writer::open(&Target::parse(&db.address).unwrap()).unwrap();
            Engine::new().history(Some(History::All)).run(&mut source, &mut sink).unwrap();
            query(&db, "select fee, _from, _to from shop_params_history order by _from")
        };
        assert!(run(database.source().unwrap().replay(true)).is_empty());
        let keyed = database.source().unwrap().codecs(codecs(&[1])).redecode(true);
        assert_eq!(run(keyed), ["5|1|2", "6|2|Null"]);
    }
}

#[test]
fn another_key_under_a_known_id_is_refused() {
    let (shop, store) = (Shop::new(), Arc::new(MemoryStore::new()));
    let open = |codecs| Database::open_with_codecs(store.clone(), &shop.schema, codecs);
    let other = || Codecs::new().encrypt(Keyring::single("1", Key::from_bytes(&[9; 32]).unwrap()));
    let is_refused = |result| matches!(result, Err(Error::WrongKey { key }) if key == "1");
    drop(open(codecs(&[1])).unwrap());
    assert!(is_refused(open(other()).map(drop)));

    // Also once the key is no longer active, and where only rows tell of it.
    let database = open(codecs(&[1])).unwrap();
    shop.add(&database, &["tea"]);
    database.set_codecs(codecs(&[2, 1])).unwrap();
    assert!(is_refused(database.set_codecs(other())));
    let adopted = Database::open_with_codecs(bare_copy(&database), &shop.schema, other());
    assert!(is_refused(adopted.map(drop)));
    assert_eq!(shop.skus(&database), ["tea"]);
}

#[test]
fn encryption_ends_only_when_that_is_asked_for() {
    let (shop, store) = (Shop::new(), Arc::new(MemoryStore::new()));
    let open = |codecs| Database::open_with_codecs(store.clone(), &shop.schema, codecs);
    let reading = Codecs::new().decrypt(Keyring::single("1", Key::from_bytes(&[1; 32]).unwrap()));
    shop.add(&open(codecs(&[1])).unwrap(), &["tea"]);
    for clear in [Codecs::new(), Codecs::new().compress(Compression::Zlib), reading.clone()] {
        assert!(matches!(open(clear.clone()), Err(Error::NeedsEncryption)));
        let database = open(codecs(&[1])).unwrap();
        assert!(matches!(database.set_codecs(clear), Err(Error::NeedsEncryption)));
    }

    let database = open(codecs(&[1])).unwrap();
    let adopted = Database::open(bare_copy(&database), &shop.schema);
    assert!(matches!(adopted, Err(Error::NeedsEncryption)));
    database.stop_encrypting(reading).unwrap();
    assert_eq!(progress(&database, 9), (1, 1, true));
    drop(database);
    assert_eq!(shop.skus(&open(Codecs::new()).unwrap()), ["tea"]);
}

#[test]
fn a_copy_has_nothing_left_in_clear_and_takes_the_stores_place() {
    let (shop, folder, db) = (Shop::new(), tempfile::tempdir().unwrap(), TestDb::sqlite());
    let (file, copy) = (folder.path().join("shop"), folder.path().join("copy"));
    let database = shop.open(&file);
    save_motto(&shop, &database, SECRET);
    shop.add(&database, &["tea"]);
    index(&mut database.source().unwrap(), &db).unwrap();
    database.set_codecs(codecs(&[1])).unwrap();

    let target = RedbStore::open(&copy).unwrap();
    assert_eq!(database.copy_to(&target).unwrap(), 2);
    assert!(shows_secret(&file) && !shows_secret(&copy));
    assert!(matches!(database.copy_to(&target), Err(Error::TargetNotEmpty)));

    let database = Database::open_with_codecs(target, &shop.schema, codecs(&[1])).unwrap();
    assert_eq!(shop.params.get(&database.view().unwrap()).unwrap().unwrap().motto, SECRET);
    assert!(shop.by_sku.get(&database.view().unwrap(), "tea").unwrap().is_some());
    shop.add(&database, &["mug"]);
    index(&mut database.source().unwrap().codecs(codecs(&[1])), &db).unwrap();
    assert_eq!(indexed_skus(&db), ["tea", "mug"]);
}

#[test]
fn a_copy_that_failed_cannot_be_opened() {
    let (shop, target) = (Shop::new(), MemoryStore::new());
    let database =
        Database::open_with_codecs(MemoryStore::new(), &shop.schema, codecs(&[1])).unwrap();
    shop.add(&database, &["tea"]);
    database.set_codecs(codecs(&[2])).unwrap();
    assert!(matches!(database.copy_to(&target), Err(Error::Payload { .. })));
    assert!(matches!(Database::open(target, &shop.schema), Err(Error::UnfinishedCopy)));
}

#[test]
fn a_row_whose_key_was_lost_can_be_deleted() {
    let shop = Shop::new();
    let database =
        Database::open_with_codecs(MemoryStore::new(), &shop.schema, codecs(&[1])).unwrap();
    shop.add(&database, &["tea"]);
    database.set_codecs(codecs(&[2])).unwrap();
    shop.add(&database, &["mug"]);
    let mut transaction = database.begin().unwrap();
    assert!(shop.items.delete(&mut transaction, 1).unwrap());
    // The other row, its two index entries and the counter.
    assert_eq!(entries(&transaction).len(), 4);
    transaction.commit().unwrap();
    shop.add(&database, &["tea"]);
    assert_eq!(shop.skus(&database), ["mug", "tea"]);
}
