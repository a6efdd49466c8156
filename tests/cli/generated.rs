//! The commands on generated chains, which need nothing from outside.

use rowcast_testkit::chain::{Chain, SAMPLE, account_entry, balance_entry, base_account, versions};
use rowcast_testkit::{Store, TestDb, aged_records, write_database, write_records, write_snapshot};
use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Outcome, assert_same, files, index, query, rowcast, sample, state};
use crate::own_store;

#[test]
fn an_old_tree_gives_the_rows_of_its_snapshot_with_or_without_a_temporary_folder() {
    let (folder, chain) = (TempDir::new().unwrap(), Chain::mixed(3000));
    let (records, app_hash) = aged_records(chain.stores(), 500);
    let [database, snapshots, absent] = ["node/application.db", "elsewhere/snapshots", "absent"]
        .map(|name| folder.path().join(name));
    write_records(&database, records);
    write_snapshot(&snapshots, 500, chain.stores());
    let expected = TestDb::sqlite();
    index(&expected, &snapshots, &[]).succeeds();
    for temporary in [folder.path(), &absent] {
        let db = TestDb::sqlite();
        index(&db, &database, &["--app-hash", &app_hash]).env("TMPDIR", temporary).succeeds();
        assert_same(&state(&db, None), &state(&expected, None));
    }
}

#[test]
fn the_committed_sample_is_what_the_generator_writes() {
    let (folder, (chain, height)) = (TempDir::new().unwrap(), SAMPLE);
    let app_hash = write_database(folder.path(), height, chain.stores(), |_, _| {});
    let bytes = |folder: &std::path::Path| {
        files(folder).into_values().map(|(bytes, _)| bytes).collect::<Vec<_>>()
    };
    assert!(bytes(folder.path()) == bytes(&sample().join("data")));

    for db in TestDb::each() {
        let report = index(&db, &sample(), &[]).json();
        let status = rowcast(&["status", "--format", "json", "--db", &db.address]).json();
        for (name, value) in [
            ("app_hash", json!(app_hash)),
            ("verified", json!(true)),
            ("chain_id", json!("generated-sample")),
        ] {
            assert_eq!((&report[name], &status[name]), (&value, &value));
        }
        // As a client without the decimal collation.
        db.execute("select * from bank_balances; select count(*) from bank_balances; select distinct denom from bank_balances");
        assert_eq!(report["stores"], status["stores"]);
        assert_eq!(
            report["stores"]["bank"],
            json!({"entries": 153, "decoded": 153, "skipped": 0, "raw": 0})
        );
    }
}

#[test]
fn top_holders_and_a_validators_delegators_are_index_look_ups() {
    let folder = TempDir::new().unwrap();
    write_snapshot(folder.path(), 5, Chain { holders: 5000, accounts: 5000 }.stores());
    for db in TestDb::each() {
        index(&db, folder.path(), &[]).succeeds();
        let explain = if db.file().is_some() { "explain query plan" } else { "explain" };
        for (sql, index) in [
            (
                "select address, amount from bank_balances where denom = 'usample' order by amount desc limit 10",
                "bank_balances_denom_amount",
            ),
            (
                "select address from bank_balances where denom = 'agold' and amount > 9e23 order by amount",
                "bank_balances_denom_amount",
            ),
            (
                "select * from staking_delegations where validator_address = 'x'",
                "staking_delegations_validator_address",
            ),
        ] {
            let plan = query(&db, &format!("{explain} {sql}")).to_string();
            assert!(plan.contains(index) && !plan.contains("TEMP B-TREE"), "{plan}");
        }
    }
}

#[test]
fn a_state_that_does_not_show_its_prefix_or_version_takes_a_setting() {
    let folder = TempDir::new().unwrap();
    write_snapshot(
        folder.path(),
        5,
        vec![Store::new("bank", [balance_entry(&[0; 20], "x", 1)]), versions(&[("bank", 0)])],
    );
    let db = TestDb::sqlite();
    let report = index(&db, folder.path(), &[]).json();
    assert!(
        report["stores"]["bank"]["raw"] == 1
            && report["warnings"][0].as_str().unwrap().contains("version 0")
    );
    index(&db, folder.path(), &["--module-version", "bank=4"]).fails(&["--bech32-prefix"]);
    index(&db, folder.path(), &["--module-version", "bank=4", "--bech32-prefix", "cosmos"])
        .succeeds();
    let row = "select address, (select count(*) from raw_entries where store = 'bank') as raw from bank_balances";
    assert_eq!(
        query(&db, row),
        json!([{"address": "cosmos1qqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqnrql8a", "raw": 0}])
    );
}

#[test]
fn results_keep_chain_text_and_big_numbers_intact() {
    let folder = TempDir::new().unwrap();
    let account =
        account_entry(&[1; 20], "/cosmos.auth.v1beta1.BaseAccount", base_account(&[1; 20], 1, 1));
    let balance = balance_entry(&[1; 20], "a,\"\x1b[2J\n", u128::MAX);
    write_snapshot(
        folder.path(),
        5,
        vec![Store::new("acc", [account]), Store::new("bank", [balance])],
    );
    let sql = "select denom, amount, 9007199254740993 as n, 1 as n, null as nothing_here from bank_balances";
    for db in TestDb::each() {
        assert!(
            !rowcast(&["index", "--db", &db.address])
                .arg(folder.path())
                .succeeds()
                .contains('\x1b')
        );
        let printed = |format: &str| {
            rowcast(&["sql", "--db", &db.address, "--format", format, sql]).succeeds()
        };
        let max = u128::MAX.to_string();
        assert_eq!(
            printed("csv"),
            format!(
                "denom,amount,n,n,nothing_here\n\"a,\"\"\x1b[2J\n\",{max},9007199254740993,1,\n"
            )
        );
        let formulas = "select '=1+1' as \"@a\", -5 as b, '-5' as c";
        for (format, expected) in
            [("csv", "'@a,b,c\n'=1+1,-5,-5\n"), ("exact-csv", "@a,b,c\n=1+1,-5,-5\n")]
        {
            assert_eq!(
                rowcast(&["sql", "--db", &db.address, "--format", format, formulas]).succeeds(),
                expected
            );
        }
        assert_eq!(
            printed("table").lines().nth(2).unwrap(),
            format!("a,\"\\u{{1b}}[2J\\n  {max}  9007199254740993  1")
        );
        let expected = json!([{"denom": "a,\"\x1b[2J\n", "amount": max, "n": "9007199254740993", "n_2": 1, "nothing_here": null}]);
        assert_eq!(query(&db, sql), expected);
    }
}

#[test]
fn a_chains_text_does_not_steer_the_terminal() {
    const NAME: &str = "x\x1b[2J\u{9b}\u{202e}\u{200f}";
    let (folder, db) = (TempDir::new().unwrap(), TestDb::sqlite());
    let [first, second] = [1_u8, 2].map(|height| {
        let path = folder.path().join(format!("{NAME}{height}"));
        let store = Store::new(NAME, [(vec![height], NAME.into())]);
        write_database(&path, height.into(), vec![store], |_, _| {});
        path.display().to_string()
    });
    for (arguments, succeeds) in [
        (&["index", &first][..], true),
        (&["status"], true),
        (&["sql", "select store from raw_entries"], true),
        (&["verify", &first], true),
        (&["diff", &format!("{first}@1"), &format!("{second}@2")], true),
        (&["index", &second, "--only", "absent"], false),
    ] {
        let output = rowcast(arguments).args(["--db", &db.address]).output().unwrap();
        let shown = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.success(), succeeds, "{shown}");
        assert!(shown.contains(r"x\u{1b}[2J"), "{shown}");
        assert!(!shown.contains(['\x1b', '\u{9b}', '\u{202e}', '\u{200f}']), "{shown:?}");
    }
}

#[test]
fn the_printed_schema_is_valid_sql_and_valid_protobuf() {
    for (db, empty) in TestDb::each().into_iter().zip(TestDb::each()) {
        index(&db, &sample(), &[]).succeeds();
        let schema = |arguments: &[&str]| {
            rowcast(&["schema", "--db", &db.address]).args(arguments).succeeds()
        };
        rowcast_table::Types::parse(&schema(&["--format", "proto"])).unwrap();
        let sql = schema(&["raw_entries", "auth_accounts"]);
        empty
            .execute(&sql.replace(db.schema().unwrap_or("\0"), empty.schema().unwrap_or_default()));
        empty.execute(
            "select address, account_number, store, reason from auth_accounts, raw_entries",
        );
        assert!(schema(&["bank_balances"]).contains("(\"denom\", \"amount\""));
    }
}

#[test]
fn the_example_of_a_store_of_ones_own() {
    for db in TestDb::each() {
        assert_eq!(
            [own_store::index(&db.address).unwrap(), own_store::index(&db.address).unwrap()],
            [7, 0]
        );
        index(&db, &sample(), &[]).succeeds();
        assert_eq!(
            query(&db, "select sku, title, discount from shop_items order by sku"),
            json!([{"sku": "mug", "title": "Blue mug", "discount": 25}, {"sku": "tea", "title": "Green tea", "discount": null}])
        );
    }
}
