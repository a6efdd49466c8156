use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use rowcast_cosmos::BLOCK_VIEWS;
use rowcast_sql::{Answer, Cell, Reader, Target};
use rowcast_table::Retention;
use rowcast_testkit::TestDb;
use serde_json::Value;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_rowcast");

pub(crate) fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub(crate) fn sample() -> PathBuf {
    repository("examples/sample-chain")
}

/// `program` with nothing of the caller's environment, so that no setting of theirs can steer it.
pub(crate) fn isolated(program: &str) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .current_dir(env!("CARGO_TARGET_TMPDIR"));
    command
}

pub(crate) fn rowcast(arguments: &[&str]) -> Command {
    let mut command = isolated(BINARY);
    command.args(arguments);
    command
}

pub(crate) fn index(db: &TestDb, source: &Path, flags: &[&str]) -> Command {
    let mut command = rowcast(&["index", "--format", "json", "--db", &db.address]);
    command.arg(source).args(flags);
    command
}

pub(crate) trait Outcome {
    /// Its stdout.
    fn succeeds(&mut self) -> String;
    /// Checks that it fails cleanly, with each of `phrases` in its message, which is returned.
    fn fails(&mut self, phrases: &[&str]) -> String;

    fn json(&mut self) -> Value {
        serde_json::from_str(&self.succeeds()).unwrap()
    }
}

impl Outcome for Command {
    fn succeeds(&mut self) -> String {
        let output = self.output().unwrap();
        assert!(output.status.success(), "{self:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn fails(&mut self, phrases: &[&str]) -> String {
        let output = self.output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1) && output.stdout.is_empty(),
            "{self:?}: {}: {stderr}",
            output.status
        );
        let message = stderr.split_once("error: ").unwrap().1;
        phrases
            .iter()
            .for_each(|phrase| assert!(message.contains(phrase), "no `{phrase}` in: {message}"));
        message.to_owned()
    }
}

pub(crate) fn query(db: &TestDb, sql: &str) -> Value {
    rowcast(&["sql", "--format", "json", "--db", &db.address, sql]).json()
}

pub(crate) fn status(db: &TestDb) -> Value {
    rowcast(&["status", "--format", "json", "--db", &db.address]).json()
}

pub(crate) fn reader(db: &TestDb) -> Result<Reader, rowcast_sql::Error> {
    Reader::open(&Target::parse(&db.address).unwrap())
}

/// Each row with `|` between its cells, sorted.
pub(crate) fn lines(
    reader: &mut Reader,
    sql: &str,
    at: Option<u64>,
) -> Result<Vec<String>, rowcast_sql::Error> {
    let mut answer = Answer::default();
    match at {
        Some(height) => reader.query_at(sql, height, &mut answer)?,
        None => reader.query(sql, &mut answer)?,
    }
    let cell = |cell: &Cell| match cell {
        Cell::Number(text) | Cell::Text(text) | Cell::Json(text) => text.clone(),
        Cell::Integer(number) => number.to_string(),
        Cell::Bool(flag) => flag.to_string(),
        Cell::Bytes(bytes) => hex::encode(bytes),
        other => format!("{other:?}").to_lowercase(),
    };
    let mut rows: Vec<String> =
        answer.rows.iter().map(|row| row.iter().map(cell).collect::<Vec<_>>().join("|")).collect();
    rows.sort();
    Ok(rows)
}

pub(crate) fn rows(db: &TestDb, sql: &str) -> Vec<String> {
    lines(&mut reader(db).unwrap(), sql, None).unwrap_or_else(|error| panic!("{sql}: {error}"))
}

/// The rows of each table and view that has any.
pub(crate) type Dump = BTreeMap<String, Vec<String>>;

fn dump_of(db: &TestDb, at: Option<u64>, is_wanted: impl Fn(Retention) -> bool) -> Dump {
    let mut reader = reader(db).unwrap();
    let tables = reader.tables().unwrap().into_iter().filter(|table| is_wanted(table.retention()));
    // A view of blocks is no part of a state, and fails where its table was not read.
    let views =
        reader.views().unwrap().into_keys().filter(|view| !BLOCK_VIEWS.contains(&view.as_str()));
    let names: Vec<String> = tables.map(|table| table.name().to_owned()).chain(views).collect();
    // Most are empty, and one query tells which.
    let has_rows = |name: &String| format!("select '{name}' where exists (select 1 from {name})");
    let filled = names.iter().map(has_rows).collect::<Vec<_>>().join(" union all ");
    let all = lines(&mut reader, &filled, at).unwrap().into_iter().map(|name| {
        let rows = match lines(&mut reader, &format!("select * from {name}"), at) {
            // A view's column fails if it needs a store that the test did not select.
            Err(error) if error.to_string().ends_with("was left out") => vec![error.to_string()],
            rows => rows.unwrap(),
        };
        (name, rows)
    });
    all.collect()
}

/// The state, now or at a height.
pub(crate) fn state(db: &TestDb, at: Option<u64>) -> Dump {
    dump_of(db, at, |keeps| keeps != Retention::Everything)
}

/// With the histories and the blocks.
pub(crate) fn everything(db: &TestDb) -> Dump {
    dump_of(db, None, |_| true)
}

#[track_caller]
pub(crate) fn assert_same(found: &Dump, expected: &Dump) {
    assert!(!expected.is_empty());
    for table in found.keys().chain(expected.keys()) {
        assert_eq!(found.get(table), expected.get(table), "{table}");
    }
}

/// Every file under `folder`, with its bytes and the time of its last change.
pub(crate) fn files(folder: &Path) -> BTreeMap<PathBuf, (Vec<u8>, SystemTime)> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files(&path));
        } else {
            found.insert(
                path.clone(),
                (fs::read(&path).unwrap(), path.metadata().unwrap().modified().unwrap()),
            );
        }
    }
    found
}

pub(crate) fn write(file: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, bytes).unwrap();
}
