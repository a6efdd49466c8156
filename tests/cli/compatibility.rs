//! What each release stored still opens, whole, and can be indexed on from.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use rowcast_orm::{Database, RedbStore};
use rowcast_payload::{Codecs, KeyringFile};
use rowcast_testkit::{TestDb, postgres_url, unpack};
use tempfile::TempDir;

use crate::follow::{Node, deliver, launch};
use crate::harness::{Outcome, lines, reader, repository, rowcast, write};
use crate::table_store::{SCHEMA, save};

const SECRET: &str = "{\"total\": 9007199254740993}";
const DUMPED_SCHEMA: &str = "dumped_schema";

/// Rows, by the query that gives them. It names its columns, as later versions may add some.
type Answers = BTreeMap<String, Vec<String>>;

fn run(folder: &Path, arguments: &str) -> Command {
    let mut command = rowcast(&arguments.split(' ').collect::<Vec<_>>());
    command.current_dir(folder);
    command
}

fn open_store(folder: &Path) -> Database {
    let keys = KeyringFile::read(folder.join("keyring.toml")).unwrap().resolve().unwrap();
    let store = RedbStore::open(folder.join("shop.redb")).unwrap();
    Database::open_with_codecs(store, &SCHEMA, Codecs::new().encrypt(keys)).unwrap()
}

fn run_on(db: &TestDb, folder: &Path, arguments: &str) -> Command {
    let mut command = run(folder, arguments);
    command.env("ROWCAST_DB", &db.address);
    command
}

/// The database has each of these up to some point, and none to its end.
fn go_on(db: &TestDb, folder: &Path) {
    let keyring = repository("examples/sample-keyring.toml");
    save(&open_store(folder), 0, "7");
    run_on(db, folder, "index spool").succeeds();
    run_on(db, folder, "index shop.redb --keyring keyring.toml").succeeds();
    run_on(db, folder, "redecode --keyring").arg(keyring).succeeds();
}

/// Unpacks what `release` stored, with its database into `db`.
fn restore(release: &Path, db: &TestDb) -> TempDir {
    let folder = unpack(&release.join("stored.tar.gz"));
    if let Some(schema) = db.schema() {
        let dump = fs::read_to_string(folder.path().join("postgres.sql")).unwrap();
        db.execute(&format!(
            "SET check_function_bodies = off; {}",
            dump.replace(DUMPED_SCHEMA, schema)
        ));
    } else {
        fs::copy(folder.path().join("rowcast.db"), db.file().unwrap()).unwrap();
    }
    folder
}

/// Plain SQL, without what only `psql` or only some versions of the server understand.
fn dump(db: &TestDb) -> String {
    let (server, schema) = (postgres_url().unwrap(), db.schema().unwrap());
    let programs = PathBuf::from(std::env::var_os("ROWCAST_TEST_POSTGRES_BIN").unwrap());
    let dump = Command::new(programs.join("pg_dump"))
        .args(["--inserts", "--no-owner", "--schema", schema, &server])
        .succeeds();
    let is_kept =
        |line: &&str| !["\\", "SET ", "CREATE SCHEMA "].iter().any(|start| line.starts_with(start));
    dump.lines().filter(is_kept).collect::<Vec<_>>().join("\n").replace(schema, DUMPED_SCHEMA)
}

fn answers(db: &TestDb, queries: Option<&Answers>) -> Answers {
    let mut reader = reader(db).unwrap();
    let of_tables = reader.tables().unwrap().into_iter().map(|table| {
        let columns: Vec<String> =
            table.columns().iter().map(|it| format!("\"{}\"", it.name)).collect();
        format!("select {} from {}", columns.join(", "), table.name())
    });
    let queries: Vec<String> =
        queries.map_or(of_tables.collect(), |known| known.keys().cloned().collect());
    let answered =
        queries.into_iter().map(|sql| (sql.clone(), lines(&mut reader, &sql, None).unwrap()));
    answered.filter(|(_, rows)| !rows.is_empty()).collect()
}

fn write_fixture(to: &Path) {
    let (node, scratch) = (Node::generated(4), tempfile::tempdir().unwrap());
    let folder = scratch.path();
    run(folder, "keys new old --keyring keyring.toml").succeeds();
    write(&folder.join("value.json"), SECRET);
    write(
        &folder.join("payload.json"),
        run(folder, "payload encode value.json --compression zstd").succeeds(),
    );
    save(&open_store(folder), 0, "1.5");
    run(folder, "keys rotate").succeeds();
    save(&open_store(folder), 0, "2.5");

    let [sqlite, postgres] = [TestDb::sqlite(), TestDb::postgres().unwrap()];
    for db in [&sqlite, &postgres] {
        run_on(db, folder, "index --history").arg(node.database(1..=2)).succeeds();
        run_on(db, folder, "index shop.redb --keyring keyring.toml").succeeds();
        run_on(db, folder, "index")
            .arg(repository("examples/histories/order-1002.json"))
            .succeeds();
    }
    fs::copy(sqlite.file().unwrap(), folder.join("rowcast.db")).unwrap();
    write(&folder.join("postgres.sql"), dump(&postgres));
    for part in ["0/2", "1/2"] {
        run(folder, "export --only bank --to export --part")
            .arg(part)
            .arg(node.database(1..=2))
            .succeeds();
    }
    run(folder, "export --only bank --history --to finished").arg(node.database(1..=2)).succeeds();
    save(&open_store(folder), 1, "3.5");
    let (plugin, socket) = launch(&TestDb::sqlite(), &folder.join("spool"), &["--spool-only"]);
    assert!((3..=4).all(|height| deliver(&socket, &node.ledger, height)));
    plugin.terminate();

    fs::create_dir_all(to).unwrap();
    let file =
        File::create_new(to.join("stored.tar.gz")).expect("a release's files are never replaced");
    let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::best()));
    archive.mode(tar::HeaderMode::Deterministic);
    archive.append_dir_all(".", folder).unwrap();
    archive.into_inner().unwrap().finish().unwrap();

    // From the databases as they were written, so that a dump that lost something would show.
    let [rows, also] = [sqlite, postgres].map(|db| {
        let (folder, before) = (unpack(&to.join("stored.tar.gz")), answers(&db, None));
        go_on(&db, folder.path());
        [before, answers(&db, None)]
    });
    assert_eq!(rows, also);
    write(&to.join("rows.json"), serde_json::to_string_pretty(&rows).unwrap());
}

#[test]
fn what_each_release_stored_opens_and_goes_on() {
    let fixtures = repository("tests/fixtures");
    if std::env::var_os("ROWCAST_WRITE_FIXTURES").is_some() {
        write_fixture(&fixtures.join(env!("CARGO_PKG_VERSION")));
    }
    let releases: Vec<_> =
        fs::read_dir(fixtures).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    let on_each = |release| TestDb::each().into_iter().map(move |db| (release, db));
    for (release, db) in releases.iter().flat_map(on_each) {
        let scratch = restore(release, &db);
        let folder = scratch.path();
        let [before, after]: [Answers; 2] =
            serde_json::from_slice(&fs::read(release.join("rows.json")).unwrap()).unwrap();

        assert_eq!(run(folder, "payload decode payload.json").succeeds().trim(), SECRET);
        assert_eq!(answers(&db, Some(&before)), before);
        go_on(&db, folder);
        assert_eq!(answers(&db, Some(&after)), after);
        assert_eq!(run_on(&db, folder, "status --format json").json()["height"], 4);
        assert_eq!(
            run_on(&db, folder, "sql --format csv")
                .arg("select sum(price) as n from shop_items")
                .succeeds(),
            "n\n13\n"
        );
        if cfg!(feature = "lake") {
            let finish =
                |to: &str| run(folder, "export --finish --format json --to").arg(to).json();
            let stored: serde_json::Value =
                serde_json::from_slice(&fs::read(folder.join("finished/manifest.json")).unwrap())
                    .unwrap();
            assert_eq!(finish("finished")["tables"], stored["tables"]);
            let files = finish("export")["tables"]["bank_balances"]["files"].take();
            let rows: u64 =
                files.as_array().unwrap().iter().map(|file| file["rows"].as_u64().unwrap()).sum();
            let indexed = before.iter().find(|(sql, _)| sql.ends_with(" bank_balances")).unwrap().1;
            assert_eq!(rows, indexed.len() as u64);
        }
    }
}
