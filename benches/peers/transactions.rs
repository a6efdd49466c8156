//! A node's blocks into both databases, beside CometBFT's own PostgreSQL event sink.

use std::fs;
use std::path::PathBuf;

use rowcast_testkit::{TestDb, postgres_url};
use sha2::{Digest, Sha256};

use crate::Settings;
use crate::inputs::Input;
use crate::measure::{Costs, Ratio, numbers, output, peer, rate, rowcast, seconds, watched};
use crate::postgres::{self, digest, settle};

/// Each build of `interop/psql-sink`, with its name in the table.
const SINKS: [(&str, &str); 2] = [
    ("psql-sink", "CometBFT 0.38's `psql` sink"),
    ("psql-sink-bulk", "CometBFT 0.39's, which uses `COPY`"),
];
/// The sinks get one block of 5,000 transactions for each so many.
const SAMPLE: u64 = 100_000;

/// The same rows, as rowcast's tables and a sink's give them.
const COMPARED: [[&str; 2]; 2] = [
    [
        "SELECT height, tx_index, hash FROM transactions",
        "SELECT height, index, tx_hash FROM tx_results JOIN blocks ON blocks.rowid = block_id",
    ],
    // A sink keeps no order of attributes, and adds events of its own for the hash and the height.
    [
        "SELECT height, tx_index, type, (SELECT jsonb_object_agg(a ->> 'key', a ->> 'value')
             FROM jsonb_array_elements(attributes::jsonb) AS a) FROM events",
        "SELECT height, index, type, pairs
         FROM (SELECT event_id, jsonb_object_agg(key, value) AS pairs FROM attributes
               WHERE composite_key NOT IN ('block.height', 'tx.height', 'tx.hash') GROUP BY 1) AS a
         JOIN events e ON e.rowid = event_id JOIN blocks b ON b.rowid = e.block_id
         LEFT JOIN tx_results r ON r.rowid = e.tx_id",
    ],
];

/// A run's seconds, and its peak of memory in MiB.
type Run = (f64, u64);

/// A data folder with `blockstore.db` and `state.db`.
struct Blocks {
    data: PathBuf,
    transactions: u64,
}

impl Blocks {
    fn generated(transactions: u64) -> Blocks {
        let input = Input::kept(&format!("transactions-{transactions}"), |data| {
            let totals =
                output(peer(SINKS[0].0).arg("write").arg(data).arg(transactions.to_string()));
            fs::write(data.join("totals"), totals).unwrap();
            String::new()
        });
        Blocks { data: input.path, transactions }
    }

    /// Runs rowcast, and checks what it stored against the generator's totals.
    fn index(&self, db: &TestDb) -> Run {
        if db.schema().is_some() {
            settle(db);
        }
        rustix::fs::sync();
        let run = watched(rowcast().arg("index").arg(&self.data).args(["--db", &db.address]));

        let column = |sql: &str| {
            let csv = output(rowcast().args(["sql", "--format", "csv", "--db", &db.address, sql]));
            csv.split_once('\n').unwrap().1.to_owned()
        };
        let hashes = column("select hash from transactions order by height, tx_index");
        let events = column("select count(*) from events");
        let (count, hash) = (hashes.lines().count(), hex::encode(Sha256::digest(&hashes)));
        let totals = fs::read_to_string(self.data.join("totals")).unwrap();
        assert_eq!(format!("{count} {} {hash}\n", events.trim()), totals);
        run
    }

    /// Feeds a sink the first blocks, checks its rows against `ours`, and returns its seconds for each transaction.
    fn feed(&self, sink: &str, ours: &TestDb) -> f64 {
        let (theirs, blocks) = (postgres::new(), self.transactions.div_ceil(SAMPLE).to_string());
        // `scripts/bench` puts each version's `schema.sql` beside its build.
        let schema = PathBuf::from(peer(sink).get_program()).with_extension("sql");
        theirs.execute(&fs::read_to_string(schema).unwrap());
        settle(&theirs);
        let arguments = [&blocks, &postgres_url().unwrap(), theirs.schema().unwrap()];
        let [time, count] = numbers(peer(sink).arg("feed").arg(&self.data).args(arguments));
        for [our_rows, their_rows] in COMPARED {
            assert_eq!(
                digest(ours, &format!("({our_rows} WHERE height <= {blocks})")),
                digest(&theirs, &format!("({their_rows})")),
                "{sink}: {our_rows}"
            );
        }
        time / count
    }
}

pub(crate) fn run(settings: &Settings) {
    let count = settings.entries / 25;
    let [small, large] = [count, count * 10].map(Blocks::generated);

    let (mut runs, mut against) = (Vec::new(), SINKS.map(|_| Costs::default()));
    for _ in 0..settings.runs {
        let db = postgres::new();
        let (time, peak) = small.index(&db);
        runs.push((time, peak));
        // Otherwise autovacuum does this while a sink is being timed.
        output(&mut postgres::psql(&db, &["VACUUM (ANALYZE)"]));
        for ((sink, _), costs) in SINKS.iter().zip(&mut against) {
            costs.add(time / count as f64, small.feed(sink, &db));
        }
    }
    for ((_, name), costs) in SINKS.iter().zip(against) {
        costs.print("Blocks to PostgreSQL, transactions", name, rate, Ratio::Speed);
    }

    let millions = [&small, &large].map(|blocks| blocks.transactions as f64 / 1e6);
    println!(
        "\n| Load | {}M transactions | {}M transactions | Time for each transaction |\n|---|---|---|---|",
        millions[0], millions[1]
    );
    let print = |sink: &str, mut runs: Vec<Run>, large_run: Run| {
        runs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let small_run = (runs[runs.len() / 2].0, runs.iter().map(|(_, peak)| *peak).max().unwrap());
        let growth = large_run.0 / small_run.0 / 10.0;
        let [small_cell, large_cell] =
            [small_run, large_run].map(|(time, peak)| format!("{}, {peak} MiB", seconds(time)));
        println!("| Blocks to {sink} | {small_cell} | {large_cell} | {growth:.2}x |");
    };
    // Each database is dropped at the end of its statement, as a large one takes over 10 GB.
    print("PostgreSQL", runs, large.index(&postgres::new()));
    let runs = (0..settings.runs).map(|_| small.index(&TestDb::sqlite())).collect();
    print("SQLite", runs, large.index(&TestDb::sqlite()));
}
