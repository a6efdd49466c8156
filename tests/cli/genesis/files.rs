//! Exports as people have them, whole and damaged.

use std::io::Read;

use rowcast_testkit::genesis::Export;
use rowcast_testkit::{TestDb, shared};
use serde_json::{Value, json};

use super::{File, account, coins, export, export_with, query_fails};
use crate::harness::{Outcome, assert_same, index, rows, state};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(bytes, flate2::Compression::fast())
        .read_to_end(&mut packed)
        .unwrap();
    packed
}

#[test]
fn the_shared_case_gives_its_rows() {
    let Some(folder) = shared("../cases/genesis-export") else { return };
    let case: Value =
        serde_json::from_slice(&std::fs::read(folder.join("case.json")).unwrap()).unwrap();
    for db in TestDb::each() {
        let report = index(&db, &folder.join("export.json"), &["--strict"]).json();
        assert_eq!(
            [&report["height"], &report["app_hash"], &report["verified"]],
            [&json!(88000), &json!(null), &json!(false)]
        );
        for check in case["checks"].as_array().unwrap() {
            let cell = |cell: &Value| {
                Some(cell.as_str().unwrap())
                    .filter(|it| !it.is_empty())
                    .unwrap_or("null")
                    .to_owned()
            };
            let row = |row: &Value| {
                row.as_array().unwrap().iter().map(cell).collect::<Vec<_>>().join("|")
            };
            let mut expected: Vec<String> =
                check["rows"].as_array().unwrap().iter().map(row).collect();
            expected.sort();
            assert_eq!(rows(&db, check["sql"].as_str().unwrap()), expected);
        }
    }
}

#[test]
fn real_launch_files_give_their_balances_and_no_stake() {
    for chain in [
        "cosmos-evm/ethermint-042",
        "cosmos/gaia-045",
        "cosmos/nucleus-046",
        "cosmos/gaia-047",
        "cosmos/warden-050-wasm",
    ] {
        let Some(path) = shared(&format!("{chain}/genesis.json")) else { return };
        let (db, json) = (TestDb::sqlite(), std::fs::read(&path).unwrap());
        let output = index(&db, &path, &["--strict"]).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && stderr.contains("gentxs, which have not run"),
            "{chain}: {stderr}"
        );
        let json: Value = serde_json::from_slice(&json).unwrap();
        let balances = json["app_state"]["bank"]["balances"].as_array().unwrap();
        let count: usize = balances.iter().map(|it| it["coins"].as_array().unwrap().len()).sum();
        assert_eq!(rows(&db, "select count(liquid) from holdings"), [count.to_string()]);
        assert_eq!(
            rows(&db, "select denom, sum(amount) from bank_balances group by 1"),
            rows(&db, "select denom, amount from bank_supply")
        );
        query_fails(&db, "select sum(staked) from holdings", "gentxs");
        query_fails(&db, "select count(*) from staking_validators", "gentxs");
    }
}

#[test]
fn however_it_was_saved_it_gives_the_same_rows() {
    let (plain, pretty) = (export().to_string(), format!("{:#}", export()));
    let expected = state(&File::new(&plain).indexed(), None);
    let (first, second) = plain.as_bytes().split_at(100);
    let camel = plain
        .replace("delegator_shares", "delegatorShares")
        .replace("account_number", "accountNumber");
    for saved in [
        format!("\u{feff}{}", pretty.replace('\n', "\r\n")).into_bytes(),
        format!(
            "9:00AM INF asserting invariants\n{{\"level\":\"info\"}}\n{plain}\n9:01AM INF done\n"
        )
        .into_bytes(),
        format!(r#"{{"jsonrpc":"2.0","id":-1,"result":{{"genesis":{plain}}}}}"#).into_bytes(),
        [gzip(first), gzip(second)].concat(),
        camel.replace("\"42\"", "42").into_bytes(),
    ] {
        assert_same(&state(&File::new(saved).indexed(), None), &expected);
    }
}

#[test]
fn any_order_of_the_lists_gives_the_same_rows() {
    let [sorted, shuffled] = [false, true].map(|is_shuffled| {
        let mut json = Vec::new();
        Export { holders: 1200, is_shuffled }.write(&mut json).unwrap();
        File::new(if is_shuffled { gzip(&json) } else { json })
    });
    let expected = state(&sorted.indexed(), None);
    assert_eq!([&expected["holdings"], &expected["cw20_balances"]].map(Vec::len), [1500, 300]);
    assert_same(&state(&shuffled.indexed(), None), &expected);
    let Some(db) = TestDb::postgres() else { return };
    index(&db, &shuffled.path, &[]).succeeds();
    let supply = Export { holders: 1200, is_shuffled: true }.supply();
    assert_eq!(
        rows(&db, "select sum(liquid) from holdings where denom = 'uatom'"),
        [supply.to_string()]
    );
}

#[test]
fn what_could_give_a_wrong_row_is_refused_with_its_place() {
    let plain = export().to_string();
    let balances = |list: &[(String, &str)]| {
        let list: Vec<Value> = list
            .iter()
            .map(|(it, amount)| json!({"address": it, "coins": coins(amount)}))
            .collect();
        export_with(&json!({"bank": {"balances": list}})).to_string().into_bytes()
    };
    let foreign = rowcast_testkit::chain::bech32("osmo", &[2; 20]);
    let utf16 =
        "\u{feff}".encode_utf16().chain(plain.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let mut wrong_checksum = gzip(plain.as_bytes());
    *wrong_checksum.iter_mut().nth_back(5).unwrap() ^= 1;
    let cases: [(Vec<u8>, &[&str]); 13] = [
        (
            balances(&[(account(1), "1"), (account(2), "2"), (account(1), "3")]),
            &["bank.balances[0] and app_state.bank.balances[2]"],
        ),
        (balances(&[(account(1), "1"), (foreign, "2")]), &["bank.balances[1]", "prefix `cosmos`"]),
        (balances(&[(account(1), "-1")]), &["bank.balances[0]", "from 0"]),
        (
            plain.replace("\"70\"", "12345678901234567000").into_bytes(),
            &["jq 1.6 may have rounded"],
        ),
        (plain.replace("\"genutil\"", "\"bank\"").into_bytes(), &["\"bank\" twice"]),
        (plain.as_bytes()[..plain.len() - 1].to_vec(), &["cut short"]),
        (gzip(plain.as_bytes())[..300].to_vec(), &["cut short"]),
        (wrong_checksum, &["damaged"]),
        (format!("{plain}\n{plain}").into_bytes(), &["another follows"]),
        (utf16, &["UTF-16"]),
        (export()["app_state"].to_string().into_bytes(), &["no `app_state`"]),
        (
            plain.replace("\"70\"", &("[".repeat(300) + &"]".repeat(300))).into_bytes(),
            &["bank.balances[0]"],
        ),
        (plain.replace("genutil", &"x".repeat(2000)).into_bytes(), &["beyond the limit"]),
    ];
    for (bytes, phrases) in cases {
        File::new(bytes).is_refused(&[], phrases);
    }
}

#[test]
fn other_modules_are_split_into_rows_of_json() {
    let slots = vec!["x".repeat(400_000); 3];
    let own = json!({"params": {"fee": "1", "a.b": []}, "pools": [{"id": 1}, {"slots": slots}], "none": {}});
    let file = File::of(&export_with(&json!({"own": own, "upgrade": {}})));
    for db in TestDb::each() {
        index(&db, &file.path, &[]).succeeds();
        let sql = "select module, path, position, substr(replace(cast(value as text), ' ', ''), 1, 8) from genesis_json";
        let expected = [
            "genutil|gen_txs|-1|[]",
            "own|none|-1|{}",
            "own|params.\"a.b\"|-1|[]",
            "own|params.fee|-1|\"1\"",
            "own|pools[1].slots|0|\"xxxxxxx",
            "own|pools[1].slots|1|\"xxxxxxx",
            "own|pools[1].slots|2|\"xxxxxxx",
            "own|pools|0|{\"id\":1}",
            "upgrade||-1|{}",
        ];
        assert_eq!(rows(&db, sql), expected);
    }
}
