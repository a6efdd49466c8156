use rowcast_testkit::ledger::Form;
use rowcast_testkit::{TestDb, interop, shared, unpack};
use serde_json::json;

use super::Node;
use crate::expected::expected;
use crate::harness::{
    Outcome, assert_same, everything, index, repository, rowcast, rows, state, status, write,
};

fn sql_at(db: &TestDb, height: u64, sql: &str) -> std::process::Command {
    rowcast(&["sql", "--format", "json", "--db", &db.address, "--at", &height.to_string(), sql])
}

/// With `--history`, each of `heights` equals a direct load of it.
fn check_history(home: &std::path::Path, heights: &[u64]) {
    let direct = heights.iter().map(|height| {
        let db = TestDb::sqlite();
        (index(&db, home, &["--height", &height.to_string()]).json(), state(&db, None))
    });
    let direct: Vec<_> = direct.collect();
    let mut all = Vec::new();
    for db in TestDb::each() {
        let report = index(&db, home, &["--history"]).json();
        assert_eq!(
            (&report["stores"], &report["verified"]),
            (&direct.last().unwrap().0["stores"], &json!(true))
        );
        // PostgreSQL's histories are compared with SQLite's below, so one height shows that it reads them.
        let is_checked = |(height, _): &(&u64, _)| db.file().is_some() || **height == heights[2];
        for (height, (report, tables)) in heights.iter().zip(&direct).filter(is_checked) {
            assert_same(&state(&db, Some(*height)), tables);
            assert_eq!(
                rows(&db, &format!("select app_hash from blocks where height = {height}")),
                [report["app_hash"].as_str().unwrap()]
            );
        }
        sql_at(&db, heights[0] - 1, "select * from bank_balances").fails(&["not recorded"]);
        all.push(everything(&db));
    }
    assert_same(&all[0], all.last().unwrap());
}

#[test]
fn real_databases_answer_for_every_height_as_a_direct_load_does() {
    for (name, first) in [
        ("gaia-045", 1),
        ("nucleus-046", 1),
        ("gaia-047", 1),
        ("warden-050-wasm", 1),
        ("warden-050-initial-height", 2),
    ] {
        let Some(set) = shared(&format!("cosmos/{name}")) else { return };
        let last = expected(&set)["height"].as_u64().unwrap();
        check_history(
            unpack(&set.join("application.db.tar.gz")).path(),
            &[first, first + 1, (first + last) / 2, last - 1, last],
        );
    }
}

#[test]
fn so_do_migrated_and_pruned_trees_and_a_store_that_is_added() {
    for (name, heights) in [
        ("migrated", [1, 25, 26, 60]),
        ("v1-pruned", [41, 42, 50, 60]),
        ("legacy-pruned", [55, 56, 59, 60]),
        ("added-store", [1, 29, 30, 60]),
    ] {
        let Some(home) = interop(&format!("chains/{name}")) else { return };
        check_history(&home, &heights);
    }
}

#[test]
fn votes_keep_their_history_unasked_and_other_tables_when_chosen() {
    let node = Node::generated(25);
    let home = node.database(1..=25);
    for db in TestDb::each() {
        index(&db, &home, &["--history", "bank_balance"])
            .fails(&["--history", "no table `bank_balance`"]);
        index(&db, &home, &["--height", "5"]).succeeds();
        index(&db, &home, &["--height", "20"]).succeeds();
        assert_eq!(rows(&db, "select count(*) from gov_votes"), ["0"]);
        let cast = node.ledger.state(19).0["gov"].len() - 1;
        assert_eq!(
            sql_at(&db, 19, "select count(*) as n from gov_votes;").json(),
            json!([{"n": cast}])
        );
        assert_eq!(
            rows(&db, "select count(*) from gov_votes_history where _to = 20"),
            [cast.to_string()]
        );
        sql_at(&db, 19, "select * from bank_balances")
            .fails(&["bank_balances", "keeps no history"]);
        sql_at(&db, 19, "select * from holdings").fails(&["keeps no history"]);

        // It begins where the tables stand, and goes on without the flag.
        let report =
            index(&db, &home, &["--height", "22", "--history", "BANK_balances", "--from", "3"])
                .json();
        assert!(report["warnings"][0].as_str().unwrap().contains("history begins at height 20"));
        index(&db, &home, &[]).succeeds();
        assert_eq!(
            status(&db)["history"]["tables"],
            json!({"bank_balances": 20, "gov_deposits": 5, "gov_proposals": 5, "gov_votes": 5})
        );
        for height in [20, 24] {
            let balances = crate::harness::lines(
                &mut crate::harness::reader(&db).unwrap(),
                "select * from bank_balances",
                Some(height),
            );
            assert_eq!(balances.unwrap(), node.tables_at(height, &[])["bank_balances"]);
        }
        sql_at(&db, 19, "select * from bank_balances").fails(&["covers 20 to 25"]);
        sql_at(&db, 26, "select 1").fails(&["height 26", "not recorded"]);
        assert_eq!(
            sql_at(
                &db,
                21,
                "with b as (select max(height) as h from blocks) select h from b -- last"
            )
            .json(),
            json!([{"h": 21}])
        );
    }
}

#[test]
fn a_query_never_mixes_heights_and_postgres_needs_no_rowcast() {
    let node = Node::generated(12);
    let home = node.database(1..=12);
    let then = node.tables_at(7, &[]);
    for db in TestDb::each() {
        rowcast(&["index", "--db", &db.address, "--from", "4", "--history"]).arg(&home).succeeds();
        db.execute("create view mine as select denom from bank_supply where amount is not null");
        let Some(schema) = db.schema() else {
            assert_eq!(
                sql_at(&db, 4, "select count(*) as n from mine, main.blocks").json(),
                json!([{"n": 3}])
            );
            continue;
        };
        for sql in ["select * from mine".to_owned(), format!("select * from {schema}.bank_supply")]
        {
            sql_at(&db, 7, &sql).fails(&["today's rows of bank_supply"]);
        }
        sql_at(&db, 7, &format!("select * from {schema}.blocks"))
            .fails(&["today's rows of blocks"]);
        for table in ["bank_balances", "holdings"] {
            assert_eq!(rows(&db, &format!("select * from {table}_at(7)")), then[table]);
            rowcast(&["sql", "--db", &db.address, &format!("select * from {table}_at(3)")])
                .fails(&["height 3", "not recorded"]);
        }
    }
}

#[test]
fn pruned_blocks_stop_the_run_until_a_resync_records_the_hole() {
    let node = Node::generated(30);
    for db in TestDb::each() {
        index(&db, &node.database(1..=8), &["--history"]).succeeds();
        let (home, before) = (node.database(20..=30), everything(&db));
        index(&db, &home, &["--history"]).fails(&["blocks 9 to 20", "--resync"]);
        index(&db, &node.snapshot(25), &[]).fails(&["blocks 9 to 24", "--resync"]);
        assert_same(&everything(&db), &before);

        db.execute("create index mine on bank_supply (denom)");
        let report = index(&db, &home, &["--history", "--resync"]).json();
        assert_eq!(
            (&report["height"], &report["history"]["holes"]),
            (&json!(30), &json!([[9, 19]]))
        );
        db.execute("drop index mine");
        for height in [8, 20, 21, 30] {
            assert_same(&state(&db, Some(height)), &node.tables_at(height, &[]));
        }
        sql_at(&db, 9, "select * from bank_supply").fails(&["hole from 9 to 19"]);
        assert!(
            rowcast(&["status", "--db", &db.address])
                .succeeds()
                .contains("history lacks heights 9 to 19")
        );
    }
}

#[test]
fn old_history_is_pruned_and_a_dropped_table_is_never_left_empty() {
    let node = Node::generated(20);
    let stream = node.stream(Form::Sized(1), 1..=18);
    for db in TestDb::each() {
        index(&db, &stream, &["--history", "--height", "18"]).succeeds();
        let prune = |arguments: &[&str]| {
            let mut command = rowcast(&["prune", "--format", "json", "--db", &db.address]);
            command.args(arguments);
            command
        };
        prune(&["--before", "19"]).fails(&["only at height 18"]);
        prune(&["--before", "5", "bank"]).fails(&["`bank`"]);
        assert_eq!(
            prune(&["--before", "5", "bank_supply"]).json()["deleted"],
            json!({"bank_supply_history": 3})
        );
        assert_eq!(prune(&["--keep", "4"]).json()["before"], 15);
        assert_same(&state(&db, Some(15)), &node.tables_at(15, &[]));
        for table in ["bank_balances", "events"] {
            sql_at(&db, 14, &format!("select * from {table}")).fails(&["covers 15 to 18"]);
        }
        assert_eq!(
            rows(&db, "select min(_to), (select min(height) from events) from bank_supply_history"),
            ["16|15"]
        );

        db.execute(if db.file().is_some() {
            "drop table bank_supply"
        } else {
            "drop table bank_supply cascade"
        });
        index(&db, &node.stream(Form::Sized(1), 19..=20), &[]).fails(&["bank_supply was dropped"]);
        rowcast(&["redecode", "--db", &db.address]).fails(&["bank_supply", "was dropped"]);
        index(&db, &node.database(1..=20), &[]).succeeds();
        for height in [15, 18, 20] {
            assert_same(&state(&db, Some(height)), &node.tables_at(height, &[]));
        }
    }
}

#[test]
fn redecode_carries_history_along_and_a_stream_does_so_by_itself() {
    let (node, guestbook) = (Node::generated(20), repository("examples/guestbook"));
    let layout = ["--layout", guestbook.to_str().unwrap(), "--proto", guestbook.to_str().unwrap()];
    let stream = node.stream(Form::Sized(1), 1..=20);
    for (from_the_start, later) in TestDb::each().into_iter().zip(TestDb::each()) {
        index(&from_the_start, &stream, &[&layout[..], &["--history"]].concat()).succeeds();
        index(&later, &stream, &["--history", "--height", "12"]).succeeds();
        if later.file().is_some() {
            let report = rowcast(&["redecode", "--format", "json", "--db", &later.address])
                .args(layout)
                .json();
            assert_eq!(report["moved"], node.ledger.state(12).0["guestbook"].len());
            index(&later, &stream, &[]).fails(&["guestbook_notes", "would go stale"]);
        }
        index(&later, &stream, &layout).succeeds();
        assert_same(&everything(&later), &everything(&from_the_start));
        assert_same(&state(&later, Some(3)), &node.tables_at(3, &layout));
    }
}

#[test]
fn a_layout_that_reads_the_same_bytes_otherwise_takes_a_whole_state() {
    let node = Node::generated(20);
    let layout = |name: &str, id: &str| {
        let entry =
            format!("table = 'notes', key = '0x01 author:bytes(lp) id:{id}', value = 'note:bytes'");
        write(&node.path(name), format!("store = 'guestbook'\nentry = [{{ {entry} }}]"));
        node.path(name).to_str().unwrap().to_owned()
    };
    let (wrong, right) = (layout("wrong.toml", "u64le"), layout("right.toml", "u64"));
    let (stream, right) = (node.stream(Form::Sized(1), 1..=20), ["--layout", &right]);
    for db in TestDb::each() {
        index(&db, &stream, &["--history", "--height", "12", "--layout", &wrong]).succeeds();
        index(&db, &stream, &right).fails(&["notes would go stale"]);
        rowcast(&["redecode", "--db", &db.address])
            .args(right)
            .fails(&["no longer have their bytes"]);
        index(&db, &node.database(12..=20), &right).succeeds();
        for height in [12, 20] {
            assert_same(&state(&db, Some(height)), &node.tables_at(height, &right));
        }
        sql_at(&db, 11, "select * from notes").fails(&["covers 12 to 20"]);
        sql_at(&db, 11, "select * from bank_supply").succeeds();
    }
}

#[test]
fn a_layout_that_is_first_given_to_index_gets_the_raw_history_too() {
    let (node, guestbook) = (Node::generated(20), repository("examples/guestbook"));
    let layout = ["--layout", guestbook.to_str().unwrap(), "--proto", guestbook.to_str().unwrap()];
    let (home, db) = (node.database(1..=20), TestDb::sqlite());
    index(&db, &home, &["--history", "--height", "12"]).succeeds();
    index(&db, &home, &layout).succeeds();
    for height in [3, 12, 20] {
        assert_same(&state(&db, Some(height)), &node.tables_at(height, &layout));
    }
}
