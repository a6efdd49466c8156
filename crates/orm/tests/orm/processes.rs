//! An application in a process of its own, which is read while it runs and killed while it writes.

use std::io::{BufRead, BufReader};
use std::num::NonZero;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use rowcast_engine::Engine;
use rowcast_orm::OrmSource;
use rowcast_sql::{Target, Writer};
use rowcast_testkit::{Random, TestDb};

use crate::change_log::Heights;
use crate::shop::{Balance, Shop, index, item, query};

const FILE: &str = "ROWCAST_TEST_APPLICATION";
const TRIMS: &str = "ROWCAST_TEST_APPLICATION_TRIMS";

/// Commit n adds item n, deletes item n - 10, and adds n to a balance. It ends when its reader does.
fn application(file: &Path) -> ! {
    let shop = Shop::new();
    let database = shop.open(file);
    loop {
        let mut transaction = database.begin().unwrap();
        let n = transaction.latest_commit().unwrap() + 1;
        shop.items.insert(&mut transaction, &item(0, &n.to_string(), &"x".repeat(900), n)).unwrap();
        shop.items.delete(&mut transaction, n.saturating_sub(10)).unwrap();
        let old = shop.balances.get(&transaction, ("", 0)).unwrap().unwrap_or_default();
        shop.balances.save(&mut transaction, &Balance { amount: old.amount + n, ..old }).unwrap();
        println!("committed {}", transaction.commit().unwrap());
        if env::var_os(TRIMS).is_some() {
            database.trim_log(n).unwrap();
        }
    }
}

/// Kills the process, with SIGKILL on Unix, however the test ends.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// Starts the application, which is this program's first test in another role. Gives the numbers
/// of the commits that it was told are durable.
fn start(file: &Path, trims: bool) -> (Running, impl Iterator<Item = u64> + use<>) {
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args(["--nocapture", "each_commit_is_read_once"])
        .env(FILE, file)
        .envs(trims.then_some((TRIMS, "")));
    let mut running = Running(command.stdout(Stdio::piped()).spawn().unwrap());
    let lines = BufReader::new(running.0.stdout.take().unwrap()).lines();
    (running, lines.filter_map(|line| line.unwrap().split_once("committed ")?.1.parse().ok()))
}

/// The tables are those of commit `n`, whole.
fn check(db: &TestDb, n: u64) {
    let items: Vec<String> =
        (n.saturating_sub(10) + 1..=n).map(|id| format!("{id}|{id}")).collect();
    assert_eq!(query(db, "select id, stock from shop_items order by id"), items);
    assert_eq!(query(db, "select amount from shop_balances"), [(n * (n + 1) / 2).to_string()]);
}

#[test]
fn each_commit_is_read_once_whenever_the_application_is_killed() {
    if let Some(file) = env::var_os(FILE) {
        application(Path::new(&file));
    }
    let (folder, db, mut random) = (tempfile::tempdir().unwrap(), TestDb::sqlite(), Random(1));
    let file = folder.path().join("shop");
    drop(Shop::new().open(&file));
    let mut sink = Heights(Writer::open(&Target::parse(&db.address).unwrap()).unwrap(), Vec::new());
    let mut catch_up = |log: &mut OrmSource| {
        Engine::new().run(log, &mut sink).unwrap().checkpoint.unwrap().height.unwrap()
    };
    let mut follower = OrmSource::open(&file).unwrap();
    let mut reached = catch_up(&mut follower);

    for round in 0..15 {
        let (running, mut promised) = start(&file, false);
        // While it starts, and recovers from the last kill.
        for _ in 0..3 {
            assert!(catch_up(&mut OrmSource::open(&file).unwrap()) >= reached);
        }
        for _ in 0..1 + random.below(3) {
            let commit = promised.nth(random.below(6) as usize).unwrap();
            reached = catch_up(&mut follower);
            assert!(reached >= commit);
            check(&db, reached);
        }
        drop(running);
        let last_promised = promised.last().unwrap_or(0);

        // A reader that outlived the application, or one that finds the file abandoned.
        let before = fs::read(&file).unwrap();
        if round % 2 == 0 {
            drop(follower);
            follower = OrmSource::open(&file).unwrap();
        }
        reached = catch_up(&mut follower);
        assert!(reached >= last_promised);
        check(&db, reached);

        let whole = TestDb::sqlite();
        index(&mut OrmSource::open(&file).unwrap(), &whole).unwrap();
        check(&whole, reached);
        assert!(fs::read(&file).unwrap() == before && fs::read_dir(&folder).unwrap().count() == 1);
    }
    assert!(sink.1.iter().copied().eq(1..=reached));
}

#[test]
fn a_reading_of_an_abandoned_file_outlasts_its_recovery_and_reuse() {
    let (folder, db) = (tempfile::tempdir().unwrap(), TestDb::sqlite());
    let file = folder.path().join("shop");
    let (running, mut promised) = start(&file, false);
    promised.nth(150).unwrap();
    drop(running);
    let mut log = OrmSource::open(&file).unwrap().replay(true);
    let latest = log.latest_commit().unwrap();

    // The engine's queue holds few blocks, so the reading waits here with most of the log unread.
    let mut is_first = true;
    let engine = Engine::new().threads(NonZero::<usize>::MIN).watch(|_| {
        if std::mem::take(&mut is_first) {
            let (_running, mut promised) = start(&file, true);
            promised.nth(150).unwrap();
        }
    });
    let mut sink = Heights(Writer::open(&Target::parse(&db.address).unwrap()).unwrap(), Vec::new());
    engine.run(&mut log, &mut sink).unwrap();
    assert!(sink.1.iter().copied().eq(1..=latest) && log.latest_commit().unwrap() > latest + 150);
    check(&db, latest);
}
