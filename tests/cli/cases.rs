//! Inputs whose rows were worked out without rowcast, each with its `case.json`.

use rowcast_testkit::{TestDb, shared};
use serde::Deserialize;

use crate::harness::{Outcome, rowcast, rows};

#[derive(Deserialize)]
struct Case {
    index: Vec<String>,
    checks: Vec<Check>,
}

#[derive(Deserialize)]
struct Check {
    sql: String,
    rows: Vec<Vec<String>>,
}

/// Indexes a case into each sink, and checks its rows, of which none needs quotes.
pub(crate) fn check(name: &str) -> Vec<TestDb> {
    let Some(folder) = shared(&format!("../cases/{name}")) else { return Vec::new() };
    let case = std::fs::read(folder.join("case.json")).unwrap();
    let case: Case = serde_json::from_slice(&case).unwrap();
    let sinks = TestDb::each();
    for db in &sinks {
        rowcast(&["index", "--db", &db.address]).args(&case.index).current_dir(&folder).succeeds();
        for Check { sql, rows } in &case.checks {
            let csv =
                rowcast(&["sql", "--format", "exact-csv", "--db", &db.address, sql]).succeeds();
            let expected: Vec<String> = rows.iter().map(|row| row.join(",")).collect();
            assert_eq!(csv.lines().skip(1).collect::<Vec<_>>(), expected, "{sql}");
        }
    }
    sinks
}

const UNDECODED: &str = "select store, reason from raw_entries";

#[test]
fn sdk_054() {
    for db in check("sdk-054") {
        assert_eq!(rows(&db, UNDECODED), [""; 0]);
        assert_eq!(rows(&db, "select count(max_supply) from mint_params"), ["1"]);
    }
}

#[test]
fn sdk_055() {
    for db in check("sdk-055") {
        assert_eq!(rows(&db, UNDECODED), [""; 0]);
        assert_eq!(rows(&db, "select key_rotation_fee ->> 'denom' from staking_params"), ["ureed"]);
        // The least has 19 digits, and the others 20.
        let ends = "select min(account_number), max(account_number) from auth_accounts";
        assert_eq!(rows(&db, ends), ["9452805758875669692|18244789084469022768"]);
        let first = "select sequence from auth_accounts order by account_number limit 1";
        assert_eq!(rows(&db, first), ["14"]);
        for (number, count) in [("9452805758875669692", "1"), ("9452805758875669693", "0")] {
            let sql = format!("select count(*) from auth_accounts where account_number = {number}");
            assert_eq!(rows(&db, &sql), [count]);
        }
    }
}
