//! 120 kills at seeded points: during loads, streams and spooling, on both databases.
//!
//! A kill point is an amount of work, in processor time or in blocks, so a busy machine does not move
//! it. A failing test prints its seed and its kill points, and `ROWCAST_TEST_SEED` sets the seed.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use rowcast_sql::ErrorKind;
use rowcast_testkit::chain::Chain;
use rowcast_testkit::ledger::{Form, Ledger};
use rowcast_testkit::{OwnServer, Random, TestDb};

use super::{Node, Running, deliver, height, launch, wait_until};
use crate::harness::{assert_same, everything, index, lines, reader};

const KILLS: u32 = 20;

/// Runs towards the end, and is killed once it has done the given work.
type Attempt<'a> = dyn Fn(&TestDb, Option<u64>) -> Ended + 'a;

struct Ended {
    was_killed: bool,
    work: u64,
}

/// Ends the reader also when the test fails.
struct Done<'a>(&'a AtomicBool);

impl Drop for Done<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Checks that balances add up to supply until `is_done`, and returns how often it could. `outages`
/// counts up when the server is about to crash, and again when it is back.
fn keep_reading(db: &TestDb, is_done: &AtomicBool, outages: &AtomicU64) -> u32 {
    let sql = "select count(*) from bank_supply s full join (select denom, sum(amount) as total from bank_balances group by 1) b
               on b.denom = s.denom where s.denom is null or b.denom is null or s.amount <> b.total";
    let mut reads = 0;
    while !is_done.load(Ordering::Relaxed) {
        let before = outages.load(Ordering::SeqCst);
        let mismatches = reader(db).and_then(|mut reader| lines(&mut reader, sql, None));
        let was_down = before % 2 == 1 || outages.load(Ordering::SeqCst) != before;
        match mismatches {
            Ok(mismatches) => {
                assert_eq!(mismatches, ["0"]);
                reads += 1;
            }
            Err(_) if was_down => {}
            // Until the first commit there is nothing to read, and a first load locks a SQLite file.
            Err(error)
                if reads == 0
                    && matches!(error.kind(), ErrorKind::NotIndexed | ErrorKind::Busy) => {}
            Err(error) => panic!("after {reads} reads: {error:?}"),
        }
        std::thread::sleep(Duration::from_millis(40));
    }
    reads
}

fn survives(default_seed: u64, attempt: &Attempt<'_>) {
    let seed =
        std::env::var("ROWCAST_TEST_SEED").map_or(default_seed, |seed| seed.parse().unwrap());
    println!("ROWCAST_TEST_SEED={seed}");
    let own_server = OwnServer::new();
    for server in [None].into_iter().chain(own_server.as_ref().map(Some)) {
        let fresh = || server.map_or_else(TestDb::sqlite, |server| TestDb::on(server.url().into()));
        let undisturbed = fresh();
        let whole = attempt(&undisturbed, None);
        assert!(!whole.was_killed);
        let expected = everything(&undisturbed);
        let (mut random, mut kills, mut reads) = (Random(seed), 0, 0);
        while kills < KILLS {
            let (db, is_done, outages) = (fresh(), AtomicBool::new(false), AtomicU64::new(0));
            reads += std::thread::scope(|scope| {
                let reader = scope.spawn(|| keep_reading(&db, &is_done, &outages));
                let done = Done(&is_done);
                loop {
                    let point = (kills < KILLS).then(|| whole.work * random.below(700) / 1000);
                    println!("after {kills} kills, the next is at {point:?} of {}", whole.work);
                    if !attempt(&db, point).was_killed {
                        break;
                    }
                    kills += 1;
                    if let Some(server) = server
                        && kills % 4 == 0
                    {
                        outages.fetch_add(1, Ordering::SeqCst);
                        server.crash();
                        server.start();
                        outages.fetch_add(1, Ordering::SeqCst);
                    }
                }
                drop(done);
                reader.join().unwrap()
            });
            assert_same(&everything(&db), &expected);
        }
        assert!(reads > 0);
    }
}

/// The processor time that a child has used, in ticks.
fn ticks(running: &Running) -> u64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", running.child.id())).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
}

fn run(mut command: Command, kill_point: Option<u64>) -> Ended {
    let (mut running, mut work) = (Running::start(&mut command), 0);
    while running.child.try_wait().unwrap().is_none() && kill_point.is_none_or(|point| work < point)
    {
        std::thread::sleep(Duration::from_millis(2));
        work = ticks(&running);
    }
    running.child.kill().unwrap();
    let status = running.child.wait().unwrap();
    assert!(status.success() || status.signal() == Some(9), "{}", running.log());
    Ended { was_killed: !status.success(), work }
}

#[test]
fn while_loading_a_snapshot_and_following_its_stream() {
    let node = Node::new(Ledger::generated(Chain { holders: 600, accounts: 100 }, 80, 2));
    let (snapshot, stream) = (node.snapshot(10), node.stream(Form::Sized(1), 5..=80));
    survives(1, &|db, point| {
        run(index(db, &snapshot, &[stream.to_str().unwrap(), "--history"]), point)
    });
}

#[test]
fn while_reading_a_database_through_an_upgrade() {
    let mut node = Node::generated(30);
    node.ledger.push(|state| _ = state.version("mint", 2).set("mint", &[b"?"], "x"));
    for height in 32..50 {
        node.ledger.push(|state| _ = state.set("mint", &[b"?"], height.to_string()));
    }
    let home = node.database(1..=49);
    survives(2, &|db, point| run(index(db, &home, &["--history"]), point));
}

#[test]
fn while_the_plugin_spools_and_indexes() {
    let node = Node::generated(60);
    // By database, the blocks that the plugin has answered for. A node never sends those again.
    let answered = std::sync::Mutex::new(std::collections::BTreeMap::<String, u64>::new());
    survives(3, &|db, point| {
        let mut answered = answered.lock().unwrap();
        let spool = node.path(&format!(
            "spool-{}",
            answered.keys().filter(|known| **known != db.address).count()
        ));
        let sent = answered.entry(db.address.clone()).or_default();
        let (mut plugin, socket) = launch(db, &spool, &["--history"]);
        // It counts a block as its delivery begins, so that the kill comes while that is under way.
        let work = AtomicU64::new(0);
        let is_due = || point.is_some_and(|point| work.load(Ordering::Relaxed) >= point);
        std::thread::scope(|scope| {
            let sender = scope.spawn(|| {
                while *sent < 60 {
                    work.fetch_add(1, Ordering::Relaxed);
                    if !deliver(&socket, &node.ledger, *sent + 1) {
                        break;
                    }
                    *sent += 1;
                    std::thread::sleep(Duration::from_millis(10));
                }
            });
            while !is_due() && !sender.is_finished() {
                std::thread::sleep(Duration::from_millis(2));
            }
            wait_until(|| is_due() || height(db) == Some(60));
            plugin.child.kill().unwrap();
        });
        assert!(!plugin.log().contains("[ERROR]"), "{}", plugin.log());
        drop(plugin);
        Ended { was_killed: height(db) != Some(60), work: work.into_inner() }
    });
}
