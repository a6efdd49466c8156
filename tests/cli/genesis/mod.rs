//! Genesis exports.

mod eras;
mod files;
mod forks;
mod missing;
mod tables;

use std::path::PathBuf;

use rowcast_testkit::TestDb;
use rowcast_testkit::chain::bech32;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Outcome, index, rowcast, write};

const TIME: &str = "2026-03-01T12:00:00.5Z";

fn account(byte: u8) -> String {
    bech32("cosmos", &[byte; 20])
}

fn validator() -> String {
    bech32("cosmosvaloper", &[9; 20])
}

fn coins(amount: &str) -> Value {
    json!([{"denom": "stake", "amount": amount}])
}

fn base_account(address: &str, number: u64) -> Value {
    json!({"address": address, "pub_key": null, "account_number": number.to_string(), "sequence": "3"})
}

fn typed(type_url: &str, mut message: Value) -> Value {
    message["@type"] = type_url.into();
    message
}

/// A whole export at height 41, in which account 1 has 70 liquid and 25 staked.
fn export() -> Value {
    json!({"genesis_time": TIME, "chain_id": "test-1", "initial_height": "42", "app_state": {
        "auth": {"accounts": [typed("/cosmos.auth.v1beta1.BaseAccount", base_account(&account(1), 7))]},
        "bank": {"balances": [{"address": account(1), "coins": coins("70")}], "supply": coins("70")},
        "genutil": {"gen_txs": []},
        "staking": {
            "params": {"unbonding_time": "60s", "bond_denom": "stake"},
            "validators": [{
                "operator_address": validator(), "tokens": "50", "delegator_shares": "100.000000000000000000",
                "description": {}, "unbonding_time": "1970-01-01T00:00:00Z", "commission": {},
            }],
            "delegations": [{"delegator_address": account(1), "validator_address": validator(), "shares": "50.0"}],
            "unbonding_delegations": [], "redelegations": [], "exported": true,
        },
    }})
}

/// [`export`] with these modules added or replaced.
fn export_with(modules: &Value) -> Value {
    let mut whole = export();
    for (name, module) in modules.as_object().unwrap() {
        whole["app_state"][name] = module.clone();
    }
    whole
}

/// `whole` without the member at each of `paths` within `app_state`.
fn without(mut whole: Value, paths: &[&str]) -> Value {
    for path in paths {
        let path = format!("/app_state/{path}");
        let (parent, name) = path.rsplit_once('/').unwrap();
        whole.pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(name).unwrap();
    }
    whole
}

/// A contract with one entry and one step of history, whose message is `msg`.
fn contract(address: &str, msg: &Value) -> Value {
    json!({
        "contract_address": address, "contract_info": {"code_id": "1"},
        "contract_state": [{"key": "6E", "value": "Nw=="}],
        "contract_code_history": [{"code_id": "1", "msg": msg}],
    })
}

struct File {
    path: PathBuf,
    _folder: TempDir,
}

impl File {
    fn new(bytes: impl AsRef<[u8]>) -> File {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("export.json");
        write(&path, bytes);
        File { path, _folder: folder }
    }

    fn of(json: &Value) -> File {
        File::new(json.to_string())
    }

    /// A new database with its state. No entry may be raw.
    fn indexed(&self) -> TestDb {
        let db = TestDb::sqlite();
        index(&db, &self.path, &["--strict"]).succeeds();
        db
    }

    /// A new database with its state, and the run's warnings.
    fn indexed_with(&self, flags: &[&str]) -> (TestDb, String) {
        let db = TestDb::sqlite();
        let output = index(&db, &self.path, flags).output().unwrap();
        let warnings = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(output.status.success(), "{warnings}");
        (db, warnings)
    }

    /// Checks that it is refused with each of `phrases`, and that nothing is written.
    fn is_refused(&self, flags: &[&str], phrases: &[&str]) {
        let db = TestDb::sqlite();
        index(&db, &self.path, flags).fails(phrases);
        assert_eq!(db.contents(), Vec::<Vec<u8>>::new());
    }
}

fn query_fails(db: &TestDb, sql: &str, reason: &str) {
    rowcast(&["sql", "--db", &db.address, sql]).fails(&[reason]);
}
