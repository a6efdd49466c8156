//! What an operator sees of a follower.

use rowcast_testkit::ledger::Form;
use rowcast_testkit::{OwnServer, TestDb, postgres_url};
use serde_json::{Value, json};
use tokio_postgres::{AsyncMessage, NoTls};

use super::{Node, Running, deliver, launch, wait_until};
use crate::harness::{Outcome, assert_same, index, repository, rowcast, rows, state, write};

fn get(url: &str) -> (u16, String) {
    let agent: ureq::Agent =
        ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
    let mut response = agent.get(url).call().unwrap();
    (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
}

#[test]
fn a_follower_outlives_its_database_and_shows_how_it_is() {
    let Some(server) = OwnServer::new() else { return };
    let (node, db) = (Node::generated(12), TestDb::on(server.url().into()));
    let mut follower = Running::start(&mut index(
        &db,
        &node.database(1..=4),
        &["--follow", "--listen", "127.0.0.1:0"],
    ));
    follower.says("Caught up");
    let url = follower
        .log()
        .split_whitespace()
        .find(|word| word.starts_with("http://"))
        .unwrap()
        .to_owned();
    let metric = |name: &str| -> u64 {
        let text = get(&format!("{url}/metrics")).1;
        text.lines()
            .find(|line| line.starts_with(name))
            .unwrap()
            .rsplit(' ')
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };
    assert_eq!(
        (metric("rowcast_height"), metric("rowcast_lag_blocks"), metric("rowcast_errors_total")),
        (4, 0, 0)
    );
    assert_eq!(get(&format!("{url}/health")).0, 200);
    index(&db, &node.path("home"), &["--follow"]).fails(&["another rowcast"]);
    let rows_before = metric("rowcast_rows_total");

    server.crash();
    node.database(1..=12);
    wait_until(|| get(&format!("{url}/health")).0 == 503);
    server.start();
    follower.reaches(&db, 12);
    wait_until(|| get(&format!("{url}/health")).0 == 200 && metric("rowcast_height") == 12);
    assert!(metric("rowcast_errors_total") > 0 && metric("rowcast_rows_total") > rows_before);
    follower.terminate();
    assert_same(&state(&db, None), &node.tables_at(12, &[]));
}

#[test]
fn each_commit_at_the_tip_notifies_listeners() {
    let Some((url, db)) = postgres_url().zip(TestDb::postgres()) else { return };
    let node = Node::generated(5);
    let mut follower =
        Running::start(&mut index(&db, &node.stream(Form::Sized(1), 1..=2), &["--follow"]));
    follower.says("Caught up");
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let (client, mut connection) = tokio_postgres::connect(&url, NoTls).await.unwrap();
        let (sender, heard) = std::sync::mpsc::channel();
        tokio::spawn(async move {
            while let Some(Ok(message)) =
                std::future::poll_fn(|context| connection.poll_message(context)).await
            {
                if let AsyncMessage::Notification(news) = message {
                    sender.send(serde_json::from_str::<Value>(news.payload()).unwrap()).unwrap();
                }
            }
        });
        client.batch_execute("LISTEN rowcast").await.unwrap();
        for height in 3..=5 {
            node.stream(Form::Sized(1), [height]);
            std::thread::scope(|scope| {
                scope.spawn(|| follower.reaches(&db, height)).join().unwrap()
            });
        }
        let mut own = Vec::new();
        while own.last().is_none_or(|news: &Value| news["height"] != 5) {
            client.batch_execute("SELECT pg_sleep(0.05)").await.unwrap();
            own.extend(heard.try_iter().filter(|news| news["schema"] == db.schema().unwrap()));
        }
        assert_eq!(
            own,
            [3, 4, 5]
                .map(|height| json!({"schema": db.schema(), "stream": "chain", "height": height}))
        );
    });
}

#[test]
fn a_users_sql_runs_after_each_schema_change_and_is_owed_until_it_works() {
    let (node, guestbook) = (Node::generated(6), repository("examples/guestbook"));
    let (home, file) = (node.database(1..=6), node.path("grants.sql"));
    write(&file, "\u{feff}insert into runs select count(*) from bank_supply;\r\n");
    for db in TestDb::each() {
        let run = |height: &str| {
            let mut command = index(&db, &home, &["--height", height, "--after-schema-change"]);
            command.arg(&file);
            command
        };
        run("1").fails(&["the rows are committed", "runs"]);
        db.execute("create table runs (denoms int)");
        run("1").succeeds();
        run("3").succeeds();
        assert_eq!(rows(&db, "select * from runs"), ["2"]);
        run("3").arg("--layout").arg(&guestbook).arg("--proto").arg(&guestbook).succeeds();
        assert_eq!(rows(&db, "select * from runs"), ["2", "3"]);
        // A table that is made again has lost its grants.
        db.execute("drop table guestbook_counters");
        run("3").arg("--layout").arg(&guestbook).arg("--proto").arg(&guestbook).succeeds();
        assert_eq!(rows(&db, "select count(*) from runs"), ["3"]);
    }
}

#[test]
fn a_spool_is_read_by_another_process_and_checked() {
    let (node, db) = (Node::generated(6), TestDb::sqlite());
    rowcast(&["plugin", "--spool-only"]).fails(&["COSMOS_SDK_ABCI"]);
    let spool = node.path("spool");
    let (plugin, socket) = launch(&db, &spool, &["--spool-only"]);
    assert!((1..=6).chain([6]).all(|height| deliver(&socket, &node.ledger, height)));
    plugin.terminate();
    assert!(!socket.exists() && db.contents().is_empty());

    let file = spool.join("block-4.spool");
    let whole = std::fs::read(&file).unwrap();
    write(&file, [&whole[..40], &[!whole[40]], &whole[41..]].concat());
    index(&db, &spool, &[]).fails(&["block-4.spool is damaged", "checksum"]);
    write(&file, [b"rowcast spool 2\n", &whole[16..]].concat());
    index(&db, &spool, &[]).fails(&["newer rowcast"]);
    write(&file, whole);
    index(&db, &spool, &[]).succeeds();
    assert_same(&state(&db, None), &node.tables_at(6, &[]));
    assert!(spool.join("block-1.spool").exists());
}

/// A node whose `spool` has blocks 4 to `last`, and a database that has the state at `last` already.
fn overtaken_spool(last: u64) -> (Node, TestDb) {
    let (node, db) = (Node::generated(last), TestDb::sqlite());
    let (plugin, socket) = launch(&db, &node.path("spool"), &["--spool-only"]);
    assert!((4..=last).all(|height| deliver(&socket, &node.ledger, height)));
    plugin.terminate();
    index(&db, &node.snapshot(last), &[]).succeeds();
    (node, db)
}

#[test]
fn spooled_blocks_that_a_state_has_overtaken_keep_their_transactions() {
    let (node, db) = overtaken_spool(6);
    let spool = node.path("spool");
    let (plugin, _) = launch(&db, &spool, &[]);
    wait_until(|| !spool.join("block-6.spool").exists());
    plugin.terminate();
    assert_eq!(rows(&db, "select memo from transactions"), ["4/0", "5/0", "5/1"]);
}

#[test]
fn an_overtaken_block_that_cannot_be_read_stays_in_the_spool() {
    // Block 4 lies before those that a start compares with the tables.
    let (node, db) = overtaken_spool(110);
    let spool = node.path("spool");

    let file = spool.join("block-4.spool");
    let whole = std::fs::read(&file).unwrap();
    write(&file, [b"rowcast spool 2\n", &whole[16..]].concat());
    let (mut plugin, _) = launch(&db, &spool, &[]);
    plugin.says("newer rowcast");
    assert!(file.exists());
    drop(plugin);

    write(&file, whole);
    let (plugin, _) = launch(&db, &spool, &[]);
    wait_until(|| !file.exists());
    plugin.terminate();
    assert_eq!(rows(&db, "select memo from transactions where height = 4"), ["4/0"]);
}

#[test]
fn a_plugin_that_has_drained_its_spool_does_not_start_afresh() {
    let (node, db) = overtaken_spool(6);
    let (spool, sql) = (node.path("spool"), node.path("grants.sql"));
    write(&sql, "");
    let (mut plugin, _) = launch(&db, &spool, &["--after-schema-change", sql.to_str().unwrap()]);
    plugin.says("Caught up");
    // Only a fresh start reads the file again.
    std::fs::remove_file(sql).unwrap();
    let mut log = plugin.log.try_clone().unwrap();
    plugin.terminate();
    std::io::Seek::rewind(&mut log).unwrap();
    let log = std::io::read_to_string(log).unwrap();
    assert!(!log.contains("[ERROR]"), "{log}");
}
