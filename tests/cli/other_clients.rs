//! The SQLite file, in clients that have nothing of rowcast's.

use std::process::Command;

use rowcast_testkit::chain::Chain;
use rowcast_testkit::ledger::{Form, Ledger, State};
use rowcast_testkit::{TestDb, skip, unpack};

use crate::follow::Node;
use crate::harness::{Outcome, index, repository, rows, sample, write};

/// Lists the schema and reads every table and view, in SQLite from before strict tables and `->>`.
fn assert_readable(db: &TestDb) {
    let shell = std::env::var("ROWCAST_TEST_OLD_SQLITE").ok();
    let Some(shell) = shell.or_else(|| skip("an old sqlite3 shell; run scripts/test")) else {
        return;
    };
    let run = |sql: &str| Command::new(&shell).args(["-bail", &db.address, sql]).succeeds();
    let reads = run("select 'pragma table_info(' || name || '); select * from ' || name || ';'
         from sqlite_master where type in ('table', 'view')");
    assert!(reads.contains("bank_balances"));
    Command::new(&shell)
        .args(["-bail", "-cmd", ".output /dev/null", &db.address, &reads])
        .succeeds();
    assert_eq!(
        run("select count(*) from bank_balances").trim(),
        rows(db, "select count(*) from bank_balances")[0]
    );
}

#[test]
fn all_that_is_in_the_file_can_be_read() {
    let (folder, db) = (tempfile::tempdir().unwrap(), TestDb::sqlite());
    let config = folder.path().join("rowcast.toml");
    write(&config, "[[index]]\ntable = 'staking_validators'\non = ['description.moniker']");
    // A stream gets every table and view.
    let node = Node::new(Ledger::new(State::of(Chain { holders: 2, accounts: 2 }.stores())));
    let stream = node.stream(Form::Sized(1), [1]);
    index(&db, &stream, &["--history", "--config"])
        .arg(config)
        .arg(repository("examples/histories"))
        .succeeds();
    assert_eq!(rows(&db, "select count(*) from sqlite_master where sql like '%moniker%'"), ["1"]);
    assert_readable(&db);
}

#[test]
fn a_file_of_format_1_becomes_readable_at_its_next_write() {
    let (stored, db) =
        (unpack(&repository("tests/fixtures/0.1.0/stored.tar.gz")), TestDb::sqlite());
    std::fs::copy(stored.path().join("rowcast.db"), &db.address).unwrap();
    db.execute("CREATE VIEW whales AS SELECT address, liquid FROM holdings WHERE liquid > 100");
    let before = rows(&db, "select * from whales");
    index(&db, &repository("examples/histories"), &[]).succeeds();
    assert_eq!(rows(&db, "select * from whales"), before);
    assert!(!before.is_empty());

    db.execute(
        "DROP VIEW whales; INSERT INTO auth_counters VALUES ('large', '18446744073709551615')",
    );
    assert_eq!(
        rows(&db, "select value from auth_counters where name = 'large'"),
        ["18446744073709551615"]
    );
    assert_readable(&db);
}

#[test]
fn a_users_views_can_build_on_holdings() {
    let db = TestDb::sqlite();
    index(&db, &sample(), &[]).succeeds();
    db.execute(
        "CREATE VIEW users AS SELECT * FROM Holdings WHERE kind = 'user';
         create view if not exists stake as select sum(staked) from users",
    );
    assert_eq!(
        rows(&db, "select * from stake"),
        rows(&db, "select sum(tokens) from staking_validators")
    );
}
