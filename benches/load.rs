//! Times `rowcast index` on a generated snapshot, and measures its peak resident memory.
//!
//! Run it as `scripts/bench [BALANCES]`. It needs Linux, for `/proc`.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rowcast_testkit::chain::Chain;
use rowcast_testkit::{TestDb, write_snapshot};

const ROWCAST: &str = env!("CARGO_BIN_EXE_rowcast");
const RUNS: usize = 3;

type NewDatabase = fn() -> Option<TestDb>;

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    // `cargo test --all-targets` runs this too, without the flag.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return;
    }
    let balances: u64 =
        arguments.iter().find_map(|argument| argument.parse().ok()).unwrap_or(5_000_000);
    let chain = Chain { holders: balances * 4 / 5, accounts: 1000.min(balances / 2) };
    let snapshots = tempfile::tempdir().unwrap();
    let app_hash = write_snapshot(snapshots.path(), 100, chain.stores());

    println!("{} balances; median (range) of {RUNS} runs", chain.balance_count());
    let sinks: [(&str, NewDatabase); 2] =
        [("SQLite", || Some(TestDb::sqlite())), ("PostgreSQL", TestDb::postgres)];
    for (name, new_database) in sinks {
        let runs = (0..RUNS).map_while(|_| new_database()).map(|db| {
            let measured = index(snapshots.path(), &app_hash, &db);
            check(&db, chain);
            measured
        });
        let (mut seconds, peaks): (Vec<f64>, Vec<u64>) = runs.unzip();
        seconds.sort_by(f64::total_cmp);
        if let ([fastest, median, slowest], Some(peak)) = (&seconds[..], peaks.iter().max()) {
            let rate = chain.balance_count() as f64 / median / 1000.0;
            println!(
                "{name:10}  {median:.1} s ({fastest:.1} to {slowest:.1})  {rate:.0} thousand rows/s  at most {} MiB",
                peak / 1024
            );
        }
    }
}

/// Seconds, and the peak of resident memory in KiB.
fn index(snapshots: &Path, app_hash: &str, db: &TestDb) -> (f64, u64) {
    let started = Instant::now();
    let mut command = Command::new(ROWCAST);
    command.arg("index").arg(snapshots).args(["--app-hash", app_hash, "--db", &db.address]);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut peak = 0;
    let status = loop {
        // The kernel keeps the peak itself, so polling can miss only the last few milliseconds.
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        peak =
            line.and_then(|line| line.trim().trim_end_matches(" kB").parse().ok()).unwrap_or(peak);
        match child.try_wait().unwrap() {
            Some(status) => break status,
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    };
    assert!(status.success() && peak > 0, "rowcast index failed, or its memory could not be read");
    (started.elapsed().as_secs_f64(), peak)
}

fn check(db: &TestDb, chain: Chain) {
    let query = "select count(*) as balances, sum(amount) = (select sum(amount) from bank_supply) as adds_up from bank_balances";
    let output = Command::new(ROWCAST)
        .args(["sql", "--format", "csv", "--db", &db.address, query])
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        format!("balances,adds_up\n{},true\n", chain.balance_count())
    );
}
