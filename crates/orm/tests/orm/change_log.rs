//! Exactly once, and what is refused rather than stepped over.

use std::fs;
use std::sync::atomic::Ordering;

use rowcast_engine::Source as _;
use rowcast_engine::{Batch, Discard, Engine, Loader, ReadBack, Sink, StreamState};
use rowcast_orm::{Database, Error, OrmSource, OrmSourceError, RedbStore, Space, Store, Writes};
use rowcast_table::TableSchema;
use rowcast_testkit::TestDb;

use crate::shop::{Shop, index, indexed_skus};
use crate::worked_examples::holding;

/// Passes everything on, and notes the height of each block.
pub(crate) struct Heights<K>(pub(crate) K, pub(crate) Vec<u64>);

impl<K: Sink> Sink for Heights<K> {
    type Error = K::Error;

    fn claim(&mut self, stream: &str) -> Result<Option<StreamState>, K::Error> {
        self.0.claim(stream)
    }

    fn load<'a>(
        &'a mut self,
        stream: &'a str,
        schema: &'a TableSchema,
    ) -> Result<Box<dyn Loader<Error = K::Error> + 'a>, K::Error> {
        self.0.load(stream, schema)
    }

    fn commit(&mut self, stream: &str, batch: Batch<'_>) -> Result<(), K::Error> {
        self.1.extend(
            batch
                .blocks
                .iter()
                .filter(|block| !block.updates.is_empty())
                .map(|block| block.height.unwrap()),
        );
        self.0.commit(stream, batch)
    }

    fn read_back(&mut self) -> Option<&mut dyn ReadBack<Error = K::Error>> {
        self.0.read_back()
    }
}

#[test]
fn a_run_feeds_only_what_is_new() {
    let (shop, db) = (Shop::new(), TestDb::sqlite());
    let database = holding(&shop.schema, []);
    let mut log = database.source().unwrap();
    assert!(log.has_news());
    assert_eq!(index(&mut log, &db).unwrap().checkpoint.unwrap().height, Some(0));
    assert!(!log.has_news());

    shop.add(&database, &["tea", "mug"]);
    assert_eq!((log.has_news(), log.latest_commit().unwrap()), (true, 2));
    assert_eq!(index(&mut log, &db).unwrap().stores["orm-shop"].decoded, 4);
    assert!(index(&mut log, &db).unwrap().stores.is_empty());
    assert_eq!(indexed_skus(&db), ["tea", "mug"]);
}

#[test]
fn a_row_too_long_for_a_sql_index_is_kept_raw_and_stops_nothing() {
    for db in TestDb::each() {
        let (shop, mut random) = (Shop::new(), rowcast_testkit::Random(1));
        let noise: String = (0..900).map(|_| format!("{:016x}", random.number())).collect();
        let database = holding(&shop.schema, []);
        shop.add(&database, &[&noise, &noise[..2400]]);
        assert_eq!(index(&mut database.source().unwrap(), &db).unwrap().stores["orm-shop"].raw, 1);
        assert_eq!(indexed_skus(&db), [&noise[..2400]]);
    }
}

#[test]
fn a_dropped_table_is_filled_again() {
    for db in TestDb::each() {
        let shop = Shop::new();
        let database = holding(&shop.schema, []);
        shop.add(&database, &["tea"]);
        index(&mut database.source().unwrap(), &db).unwrap();
        db.execute("drop table shop_items");
        shop.add(&database, &["mug"]);
        index(&mut database.source().unwrap(), &db).unwrap();
        assert_eq!(indexed_skus(&db), ["tea", "mug"]);
    }
}

#[test]
fn a_replay_feeds_every_commit_if_they_make_the_whole_state() {
    let shop = Shop::new();
    let database = holding(&shop.schema, []);
    shop.add(&database, &["tea", "mug", "pot"]);
    let mut sink = Heights(Discard, Vec::new());
    Engine::new().run(&mut database.source().unwrap().replay(true), &mut sink).unwrap();
    assert_eq!(sink.1, [1, 2, 3]);

    // No commit made these entries.
    let adopted = holding(&shop.schema, crate::shop::entries(&database.view().unwrap()));
    let mut sink = Heights(Discard, Vec::new());
    let report = Engine::new().run(&mut adopted.source().unwrap().replay(true), &mut sink).unwrap();
    assert!(sink.1.is_empty() && report.stores["orm-shop"].decoded > 3);
}

#[test]
fn trimmed_commits_are_a_gap_until_a_resync() {
    for (through, last_trimmed) in [(2, 2), (u64::MAX, 3)] {
        let (shop, db) = (Shop::new(), TestDb::sqlite());
        let database = holding(&shop.schema, []);
        shop.add(&database, &["tea"]);
        index(&mut database.source().unwrap(), &db).unwrap();
        shop.add(&database, &["mug", "pot"]);
        database.trim_log(through).unwrap();

        let result = index(&mut database.source().unwrap(), &db);
        let Err(OrmSourceError::Gap { needed, trimmed_through }) = result else {
            panic!("{result:?}")
        };
        assert_eq!((needed, trimmed_through, indexed_skus(&db).len()), (2, last_trimmed, 1));
        index(&mut database.source().unwrap().resync(true), &db).unwrap();
        assert_eq!(indexed_skus(&db), ["tea", "mug", "pot"]);
    }
}

#[test]
fn another_store_of_the_same_name_is_refused() {
    let (shop, db) = (Shop::new(), TestDb::sqlite());
    index(&mut holding(&shop.schema, []).source().unwrap(), &db).unwrap();
    let result = index(&mut holding(&shop.schema, []).source().unwrap().resync(true), &db);
    assert!(matches!(result, Err(OrmSourceError::OtherStore { .. })));
}

#[test]
fn a_store_restored_from_a_backup_is_noticed_however_far_it_has_come() {
    let (shop, db, folder) = (Shop::new(), TestDb::sqlite(), tempfile::tempdir().unwrap());
    let (file, backup) = (folder.path().join("shop"), folder.path().join("backup"));
    shop.add(&shop.open(&file), &["tea"]);
    fs::copy(&file, &backup).unwrap();
    shop.add(&shop.open(&file), &["lost", "gone"]);
    let mut follower = OrmSource::open(&file).unwrap();
    index(&mut follower, &db).unwrap();

    fs::rename(&backup, &file).unwrap();
    assert!(follower.has_news());
    assert!(index(&mut follower, &db).unwrap_err().to_string().contains("replaced"));
    let database = shop.open(&file);
    for sku in ["behind", "level", "ahead"] {
        shop.add(&database, &[sku]);
        let result = index(&mut OrmSource::open(&file).unwrap(), &db);
        assert!(matches!(result, Err(OrmSourceError::Diverged { commit: 3 })), "{result:?}");
    }
    index(&mut OrmSource::open(&file).unwrap().resync(true), &db).unwrap();
    assert_eq!(indexed_skus(&db), ["tea", "behind", "level", "ahead"]);
}

#[test]
fn a_stopped_run_is_taken_up_again() {
    let (shop, db) = (Shop::new(), TestDb::sqlite());
    let database = holding(&shop.schema, []);
    let mut log = database.source().unwrap();
    let run = |log: &mut OrmSource, stops: bool| {
        let shutdown = rowcast_engine::Shutdown::new();
        shutdown.flag().store(stops, Ordering::Relaxed);
        rowcast_engine::Engine::new().shutdown(&shutdown).run(
            log,
            &mut rowcast_sql::Writer::open(&rowcast_sql::Target::parse(&db.address).unwrap())
                .unwrap(),
        )
    };
    shop.add(&database, &["tea"]);
    let stopped = run(&mut log, true);
    assert!(matches!(stopped, Err(rowcast_engine::Error::Source(OrmSourceError::Interrupted))));
    for (stops, height) in [(false, 2), (true, 2), (false, 4)] {
        shop.add(&database, &[&format!("{stops}{height}")]);
        assert_eq!(run(&mut log, stops).unwrap().checkpoint.unwrap().height, Some(height));
        assert_eq!(log.has_news(), stops);
    }
}

#[test]
fn other_files_and_newer_formats_are_refused() {
    let (shop, folder) = (Shop::new(), tempfile::tempdir().unwrap());
    let file = folder.path().join("shop");
    fs::write(folder.path().join("text"), "redb, but not really").unwrap();
    for path in [folder.path(), &file, &folder.path().join("text")] {
        assert!(!OrmSource::recognises(path) && OrmSource::open(path).is_err());
    }
    let store = RedbStore::open(&file).unwrap();
    assert!(OrmSource::recognises(&file));
    assert!(matches!(OrmSource::open(&file), Err(OrmSourceError::NotAStore)));

    let mut writes = Writes::new();
    writes.put(Space::Journal, b"format".into(), Some(b"2".into()));
    store.commit(writes).unwrap();
    assert!(matches!(
        OrmSource::open(&file),
        Err(OrmSourceError::Store(Error::UnknownFormat { .. }))
    ));
    assert!(matches!(Database::open(store, &shop.schema), Err(Error::UnknownFormat { .. })));
}

#[test]
fn a_damaged_file_is_an_error_and_never_a_wrong_row() {
    let (shop, folder) = (Shop::new(), tempfile::tempdir().unwrap());
    let file = folder.path().join("shop");
    shop.add(&shop.open(&file), &["teapot"]);
    let whole = fs::read(&file).unwrap();
    let mut flipped = whole.clone();
    (0..whole.len())
        .filter(|at| whole[*at..].starts_with(b"teapot"))
        .for_each(|at| flipped[at] ^= 1);
    fs::write(&file, &flipped).unwrap();
    let error = RedbStore::open(&file).unwrap_err().to_string();
    assert!(error.ends_with("restore it from a backup"), "{error}");
    for bytes in [&flipped[..], &whole[..9], &whole[..400], &whole[..4200]] {
        fs::write(&file, bytes).unwrap();
        assert!(OrmSource::open(&file).is_err(), "{} bytes", bytes.len());
        assert!(RedbStore::open(&file).is_err(), "{} bytes", bytes.len());
    }
}
