//! 120 kills at seeded moments: during loads, streams and spooling, on both databases.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rowcast_testkit::chain::Chain;
use rowcast_testkit::ledger::{Form, Ledger};
use rowcast_testkit::{OwnServer, Random, TestDb};

use super::{Node, Running, adds_up, deliver, height, launch};
use crate::harness::{assert_same, everything, index};

const KILLS: u32 = 20;

/// Runs towards the end, and is killed after the given time. Returns whether that came first.
type Attempt<'a> = dyn Fn(&TestDb, Option<Duration>) -> bool + 'a;

/// Ends the reader also when the test fails.
struct Done<'a>(&'a AtomicBool);

impl Drop for Done<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn survives(seed: u64, attempt: &Attempt<'_>) {
    let own_server = OwnServer::new();
    for server in [None].into_iter().chain(own_server.as_ref().map(Some)) {
        let fresh = || server.map_or_else(TestDb::sqlite, |server| TestDb::on(server.url().into()));
        let (undisturbed, began) = (fresh(), Instant::now());
        assert!(!attempt(&undisturbed, None));
        let (whole, expected) = (began.elapsed(), everything(&undisturbed));
        let (mut random, mut kills, reads) = (Random(seed), 0, AtomicU32::new(0));
        while kills < KILLS {
            let (db, is_done) = (fresh(), AtomicBool::new(false));
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    while !is_done.load(Ordering::Relaxed) {
                        let verdict = adds_up(&db);
                        assert_ne!(verdict, Some(false));
                        reads.fetch_add(verdict.is_some().into(), Ordering::Relaxed);
                        std::thread::sleep(Duration::from_millis(40));
                    }
                });
                let _done = Done(&is_done);
                while attempt(&db, (kills < KILLS).then(|| whole * random.below(700) as u32 / 1000))
                {
                    kills += 1;
                    if let Some(server) = server.filter(|_| kills % 4 == 0) {
                        server.crash();
                        server.start();
                    }
                }
            });
            assert_same(&everything(&db), &expected);
        }
        assert!(reads.into_inner() > 0);
    }
}

fn run(mut command: Command, time: Option<Duration>) -> bool {
    let (mut running, began) = (Running::start(&mut command), Instant::now());
    while running.child.try_wait().unwrap().is_none()
        && time.is_none_or(|time| began.elapsed() < time)
    {
        std::thread::sleep(Duration::from_millis(2));
    }
    running.child.kill().unwrap();
    let status = running.child.wait().unwrap();
    assert!(status.success() || status.signal() == Some(9), "{}", running.log());
    !status.success()
}

#[test]
fn while_loading_a_snapshot_and_following_its_stream() {
    let node = Node::new(Ledger::generated(Chain { holders: 600, accounts: 100 }, 80, 2));
    let (snapshot, stream) = (node.snapshot(10), node.stream(Form::Sized(1), 5..=80));
    survives(1, &|db, time| {
        run(index(db, &snapshot, &[stream.to_str().unwrap(), "--history"]), time)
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
    survives(2, &|db, time| run(index(db, &home, &["--history"]), time));
}

#[test]
fn while_the_plugin_spools_and_indexes() {
    let node = Node::generated(60);
    // By database, the blocks that the plugin has answered for. A node never sends those again.
    let answered = std::sync::Mutex::new(std::collections::BTreeMap::<String, u64>::new());
    survives(3, &|db, time| {
        let mut answered = answered.lock().unwrap();
        let spool = node.path(&format!(
            "spool-{}",
            answered.keys().filter(|known| **known != db.address).count()
        ));
        let (sent, began) = (answered.entry(db.address.clone()).or_default(), Instant::now());
        let (mut plugin, socket) = launch(db, &spool, &["--history"]);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while *sent < 60 && deliver(&socket, &node.ledger, *sent + 1) {
                    *sent += 1;
                    std::thread::sleep(Duration::from_millis(10));
                }
            });
            super::wait_until(|| {
                height(db) == Some(60) || time.is_some_and(|time| began.elapsed() > time)
            });
            plugin.child.kill().unwrap();
        });
        assert!(!plugin.log().contains("[ERROR]"), "{}", plugin.log());
        drop(plugin);
        height(db) != Some(60)
    });
}
