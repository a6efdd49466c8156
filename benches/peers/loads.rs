//! Whole states into both databases.

use std::fs;
use std::path::Path;
use std::process::Command;

use rowcast_testkit::TestDb;
use rowcast_testkit::chain::Chain;

use crate::Settings;
use crate::inputs::Input;
use crate::measure::{Costs, Ratio, output, rate, rowcast, seconds, timed, watched};
use crate::postgres::{self, digest, psql, sdk_pattern, settle};

/// They have all but a dozen of the rows.
const TABLES: [&str; 3] = ["auth_accounts", "bank_balances", "staking_delegations"];
/// The SDK's pattern gets one row in so many.
const SAMPLE: usize = 200;

/// The statements that make the tables, and those that build their keys and indexes.
fn definitions(db: &TestDb) -> (Vec<String>, Vec<String>) {
    let text = output(rowcast().args(["schema", "--db", &db.address]).args(TABLES));
    let text =
        db.schema().map_or(text.clone(), |schema| text.replace(&format!("\"{schema}\"."), ""));
    let statements = text.split_inclusive(';').map(|statement| statement.trim().to_owned());
    statements.filter(|it| !it.is_empty()).partition(|it| it.starts_with("CREATE TABLE"))
}

/// The peers get rowcast's rows, so those are first checked against the generator's.
fn check_counts(db: &TestDb, chain: Chain) {
    let count = "select count(*) as n, sum(amount) = (select sum(amount) from bank_supply) as adds_up from bank_balances";
    let found = output(rowcast().args(["sql", "--format", "csv", "--db", &db.address, count]));
    assert_eq!(found, format!("n,adds_up\n{},true\n", chain.balance_count()));
}

pub(crate) fn postgres(settings: &Settings) {
    let (input, files) =
        (Input::snapshot(Chain::mixed(settings.entries)), tempfile::tempdir().unwrap());
    let file = |name: &str| files.path().join(name).display().to_string();
    let (mut against_pattern, mut against_copy) = (Costs::default(), Costs::default());
    for run in 0..settings.runs {
        let [ours, copied, patterned] = [(); 3].map(|()| postgres::new());
        settle(&ours);
        let (own_time, _) = watched(&mut input.index(&ours));
        let (tables, keys) = definitions(&ours);
        if run == 0 {
            check_counts(&ours, Chain::mixed(settings.entries));
            let export = |table| format!("\\copy {table} to '{}' (FORMAT binary)", file(table));
            output(&mut psql(&ours, &TABLES.map(export)));
            write_sample(&ours, &file("sample"));
        }

        let import =
            |table| format!("\\copy {table} from '{}' (FORMAT binary, FREEZE)", file(table));
        let analyze = format!("ANALYZE {}", TABLES.join(", "));
        copied.execute("");
        settle(&copied);
        let script = [&tables[..], &TABLES.map(import), &keys, &[analyze]].concat();
        against_copy.add(own_time, timed(|| drop(output(psql(&copied, &script).arg("-1")))));

        patterned.execute(&[tables, keys].concat().concat());
        let sampled = fs::read_to_string(file("sample")).unwrap().matches("set\t").count();
        let pattern_time = sdk_pattern(&patterned, Path::new(&file("sample")));
        against_pattern.add(own_time / settings.entries as f64, pattern_time / sampled as f64);
        for table in TABLES.iter().filter(|_| run == 0) {
            assert_eq!(digest(&ours, table), digest(&copied, table), "{table}");
            assert_eq!(digest(&ours, &sample_of(table)), digest(&patterned, table), "{table}");
        }
    }
    let work = "Snapshot to PostgreSQL";
    against_pattern.print(
        &format!("{work}, rows"),
        "the SDK indexer's pattern",
        rate,
        Ratio::Speed,
    );
    against_copy.print(work, "`psql \\copy`, then the keys", seconds, Ratio::Time);
}

fn sample_of(table: &str) -> String {
    format!("(SELECT * FROM {table} TABLESAMPLE BERNOULLI (100.0 / {SAMPLE}) REPEATABLE (1))")
}

/// In blocks of 1,000 rows.
fn write_sample(db: &TestDb, file: &str) {
    let query = |table| {
        format!("COPY (SELECT 'set', '{table}', * FROM {} AS s) TO STDOUT", sample_of(table))
    };
    let rows = output(&mut psql(db, &TABLES.map(query)));
    let blocks: Vec<String> =
        rows.lines().collect::<Vec<_>>().chunks(1000).map(|rows| rows.join("\n")).collect();
    fs::write(file, blocks.join("\n\n")).unwrap();
}

fn shell(db: &TestDb, commands: &[impl AsRef<str>]) -> String {
    output(
        Command::new("sqlite3")
            .args(["-bail", &db.address])
            .args(commands.iter().map(AsRef::as_ref)),
    )
}

pub(crate) fn sqlite(settings: &Settings) {
    let (input, files) =
        (Input::snapshot(Chain::mixed(settings.entries)), tempfile::tempdir().unwrap());
    let file = |name: &str| files.path().join(name).display().to_string();
    let mut costs = Costs::default();
    for run in 0..settings.runs {
        let (ours, theirs) = (TestDb::sqlite(), TestDb::sqlite());
        let (own_time, _) = watched(&mut input.index(&ours));
        check_counts(&ours, Chain::mixed(settings.entries));
        // CSV has no blobs, so the shell is spared `_raw`, which is null throughout.
        let (mut tables, indexes) = definitions(&ours);
        tables.iter_mut().for_each(|table| *table = table.replace("\"_raw\" BLOB,", ""));
        let export = |db: &TestDb, table: &str, name: &str| {
            let names = format!(
                "SELECT group_concat('nullif(' || name || ', '''')') FROM pragma_table_info('{table}') WHERE name <> '_raw'"
            );
            let query = format!("SELECT {} FROM {table} NOT INDEXED", shell(db, &[names]));
            shell(db, &[".mode csv", &format!(".once '{}'", file(name)), &query]);
            fs::read(file(name)).unwrap()
        };
        let rows = TABLES.map(|table| (run == 0).then(|| export(&ours, table, table)));

        let begin =
            "PRAGMA cache_size = -262144; PRAGMA threads = 2; PRAGMA analysis_limit = 1000; BEGIN"
                .to_owned();
        let import = |table| format!(".import --csv '{}' {table}", file(table));
        let script =
            [&[begin][..], &tables, &TABLES.map(import), &indexes, &["ANALYZE; COMMIT".into()]]
                .concat();
        rustix::fs::sync();
        costs.add(own_time, timed(|| drop(shell(&theirs, &script))));
        for (table, rows) in TABLES.iter().zip(rows) {
            assert!(
                rows.is_none_or(|rows| rows == export(&theirs, table, "theirs")),
                "{table} differs"
            );
        }
    }
    costs.print("Snapshot to SQLite", "the shell's `.import`", seconds, Ratio::Time);
}

/// One run of each source into each database, at a small size and at ten times that.
pub(crate) fn memory(settings: &Settings) {
    type Maker = fn(Chain) -> Input;
    let sizes = [settings.entries / 5, settings.entries * 2];
    let millions = sizes.map(|size| size as f64 / 1e6);
    println!(
        "\n| Load | {}M entries | {}M entries | Time for each entry |\n|---|---|---|---|",
        millions[0], millions[1]
    );
    for (source, make) in
        [("Snapshot", Input::snapshot as Maker), ("`application.db`", Input::database)]
    {
        for (sink, new) in
            [("SQLite", TestDb::sqlite as fn() -> TestDb), ("PostgreSQL", postgres::new)]
        {
            let [small, large] = sizes.map(|size| {
                let (chain, db) = (Chain::mixed(size), new());
                let measured = watched(&mut make(chain).index(&db));
                check_counts(&db, chain);
                measured
            });
            let growth = large.0 / small.0 / 10.0;
            let [small_cell, large_cell] =
                [small, large].map(|(time, peak)| format!("{}, {peak} MiB", seconds(time)));
            println!("| {source} to {sink} | {small_cell} | {large_cell} | {growth:.2}x |");
        }
    }
}
