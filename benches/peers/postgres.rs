//! A schema of the benchmark's server, as other clients see it.

use std::path::Path;
use std::process::Command;

use rowcast_testkit::{TestDb, postgres_url};

use crate::measure::{numbers, output, peer};

pub(crate) fn new() -> TestDb {
    TestDb::postgres().expect("run this as scripts/bench")
}

pub(crate) fn psql(db: &TestDb, statements: &[impl AsRef<str>]) -> Command {
    let mut command = Command::new("psql");
    command.args(["-qAtX", "-v", "ON_ERROR_STOP=1", &postgres_url().unwrap()]);
    command.env("PGOPTIONS", format!("-c search_path={}", db.schema().unwrap()));
    command.args(statements.iter().flat_map(|statement| ["-c", statement.as_ref()]));
    command
}

/// So that no run pays for the writes of the one before.
pub(crate) fn settle(db: &TestDb) {
    output(&mut psql(db, &["CHECKPOINT"]));
}

/// The count and a hash of `rows`, which are what follows a `FROM`.
pub(crate) fn digest(db: &TestDb, rows: &str) -> String {
    let sql = format!("SELECT count(*), sum(hashtextextended(t::text, 0)) FROM {rows} AS t");
    output(&mut psql(db, &[sql]))
}

/// Has the SDK's write pattern apply a file of changes, and returns its seconds.
pub(crate) fn sdk_pattern(db: &TestDb, changes: &Path) -> f64 {
    settle(db);
    let [seconds] = numbers(
        peer("indexer").args([&postgres_url().unwrap(), db.schema().unwrap()]).arg(changes),
    );
    seconds
}
