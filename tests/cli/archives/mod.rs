//! Providers' archives, as the real tar, lz4, zstd and gzip make them.

mod commands;
mod forms;
mod real;
mod refusals;
#[cfg(unix)]
mod scratch;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rowcast_testkit::chain::Chain;
use rowcast_testkit::{Store, skip, write_database};
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{BINARY, Outcome, isolated, write};

pub(crate) const HEIGHT: u64 = 90;

/// Without staking, which would give the chain's id.
pub(crate) fn stores(holders: u64) -> Vec<Store> {
    let mut stores = Chain { holders, accounts: 3 }.stores();
    stores.retain(|store| store.name != "staking");
    stores
}

/// A folder to run shell commands in. It has a node's `home`, and a scratch folder of its own.
pub(crate) struct Desk {
    folder: TempDir,
    /// That of the home's database.
    pub(crate) app_hash: String,
}

impl Desk {
    /// `None` without these programs, or GNU's tar.
    pub(crate) fn new(programs: &[&str]) -> Option<Desk> {
        let folder = TempDir::new().unwrap();
        let home = folder.path().join("home");
        let app_hash =
            write_database(&home.join("data/application.db"), HEIGHT, stores(40), |_, _| {});
        write(&home.join("config/genesis.json"), r#"{"chain_id": "packed-1"}"#);
        for other in [
            "config/priv_validator_key.json",
            "data/cs.wal/wal",
            "data/tx_index.db/CURRENT",
            "wasm/a.wasm",
        ] {
            write(&home.join(other), "{}");
        }
        fs::create_dir(folder.path().join("scratch")).unwrap();
        let desk = Desk { folder, app_hash };
        let has_all = programs.iter().map(|program| format!("command -v {program} && "));
        let check = has_all.collect::<String>() + "tar --version | grep GNU";
        if desk.shell(&check).output().is_ok_and(|output| output.status.success()) {
            Some(desk)
        } else {
            skip(&format!("bash, GNU tar and {programs:?}"))
        }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    /// In `script`, `index` writes a new database and reports in JSON.
    pub(crate) fn shell(&self, script: &str) -> Command {
        let functions = format!(
            r#"rowcast() {{ '{BINARY}' "$@"; }}; index() {{ rm -f rowcast.db*; rowcast index --format json "$@"; }}"#
        );
        let mut command = isolated("bash");
        command.args(["-ec", &format!("{functions}; {script}")]);
        command.current_dir(self.path("")).env("TMPDIR", self.path("scratch"));
        command
    }

    pub(crate) fn run(&self, script: &str) -> String {
        let output = self.shell(script).output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{script}: {log}");
        let printed = String::from_utf8(output.stdout).unwrap();
        self.assert_no_trace(&format!("{printed}{log}"));
        printed
    }

    pub(crate) fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.run(script)).unwrap()
    }

    /// Checks that `script` indexes the home's database, and returns the report.
    pub(crate) fn reads_home(&self, script: &str) -> Value {
        let report = self.json(script);
        assert!(
            report["app_hash"] == *self.app_hash && report["verified"] == true,
            "{script}: {report}"
        );
        assert_eq!(report["warnings"], serde_json::json!([]), "{script}");
        report
    }

    pub(crate) fn fails(&self, script: &str, phrases: &[&str]) -> String {
        let message = self.shell(script).fails(phrases);
        self.assert_no_trace(&message);
        message
    }

    pub(crate) fn scratch_folders(&self) -> Vec<PathBuf> {
        fs::read_dir(self.path("scratch")).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    fn assert_no_trace(&self, printed: &str) {
        assert!(!printed.contains("/content"), "{printed}");
        assert_eq!(self.scratch_folders(), [] as [PathBuf; 0]);
    }
}
