use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use rowcast_testkit::TestDb;
use serde_json::Value;
use tempfile::TempDir;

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

pub(crate) fn copy_of(folder: &Path) -> TempDir {
    let copy = TempDir::new().unwrap();
    for (path, (bytes, _)) in files(folder) {
        write(&copy.path().join(path.strip_prefix(folder).unwrap()), bytes);
    }
    copy
}

pub(crate) fn write(file: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, bytes).unwrap();
}
