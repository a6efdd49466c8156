//! A sink fails at each of its calls in turn, under every kind of source. The run must end with
//! that failure, and the same source must then finish the work, as a follower's does.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rowcast_change_log::{ChangeLog, LogDecoding};
use rowcast_cosmos::NodeSource;
use rowcast_engine::{
    Batch, Engine, Error, GapPolicy, LoadEnd, Loader, ReadBack, Select, Sink, Source, StreamState,
};
use rowcast_orm::{Database, OrmSource, RedbStore};
use rowcast_sql::{Target, Writer};
use rowcast_table::{Layout, LayoutSignature, Row, TableId, TableSchema, Types};
use rowcast_temporal::{Connection, HistoryFiles, Options, ServerSource};
use rowcast_testkit::ledger::Form;
use rowcast_testkit::{OwnServer, TestDb};

use super::{Node, Running};
use crate::harness::{
    BINARY, Dump, Outcome, assert_same, everything, index, isolated, repository, rows, write,
};
use crate::histories::{Frontend, history, plain, run_of};
use crate::table_store::{SCHEMA, save};

/// `None` is the planned failure.
#[derive(Debug)]
struct Failure(Option<rowcast_sql::Error>);

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Failure {}

/// A sink, or its loader, that fails once `calls_left` is used up.
struct Failing<'a, T> {
    inner: T,
    calls_left: &'a mut usize,
}

fn call<T>(
    left: &mut usize,
    work: impl FnOnce() -> Result<T, rowcast_sql::Error>,
) -> Result<T, Failure> {
    let Some(fewer) = left.checked_sub(1) else {
        // A real failure takes a while, in which the source gets ahead and waits.
        std::thread::sleep(Duration::from_millis(20));
        return Err(Failure(None));
    };
    *left = fewer;
    work().map_err(|error| Failure(Some(error)))
}

impl Sink for Failing<'_, Writer> {
    type Error = Failure;

    fn claim(&mut self, stream: &str) -> Result<Option<StreamState>, Failure> {
        call(self.calls_left, || self.inner.claim(stream))
    }

    fn load<'a>(
        &'a mut self,
        stream: &'a str,
        schema: &'a TableSchema,
    ) -> Result<Box<dyn Loader<Error = Failure> + 'a>, Failure> {
        let Failing { inner, calls_left } = self;
        let inner = call(calls_left, move || Sink::load(inner, stream, schema))?;
        Ok(Box::new(Failing { inner, calls_left }))
    }

    fn commit(&mut self, stream: &str, batch: Batch<'_>) -> Result<(), Failure> {
        call(self.calls_left, || self.inner.commit(stream, batch))
    }

    fn read_back(&mut self) -> Option<&mut dyn ReadBack<Error = Failure>> {
        Some(self)
    }
}

impl ReadBack for Failing<'_, Writer> {
    type Error = Failure;

    fn select(&mut self, select: &Select) -> Result<Vec<Row>, Failure> {
        call(self.calls_left, || self.inner.select(select))
    }

    fn raw_stores(&mut self, stores: BTreeSet<String>) -> Result<BTreeSet<String>, Failure> {
        call(self.calls_left, || self.inner.raw_stores(stores))
    }

    fn begin_turn(&mut self, name: &str) -> Result<(), Failure> {
        call(self.calls_left, || self.inner.begin_turn(name))
    }

    fn end_turn(&mut self, name: &str) -> Result<(), Failure> {
        call(self.calls_left, || self.inner.end_turn(name))
    }
}

impl Loader for Failing<'_, Box<dyn Loader<Error = rowcast_sql::Error> + '_>> {
    type Error = Failure;

    fn write(&mut self, rows: Vec<(TableId, Row)>) -> Result<(), Failure> {
        call(self.calls_left, || self.inner.write(rows))
    }

    fn commit(self: Box<Self>, end: &LoadEnd) -> Result<(), Failure> {
        let Failing { inner, calls_left } = *self;
        call(calls_left, || inner.commit(end))
    }
}

/// Returns the source, and whether the run made no more than `calls` calls.
fn run<S>(mut source: S, db: &TestDb, mut calls: usize) -> (S, bool)
where
    S: Source<Error: Debug> + 'static,
{
    let (target, (done, result)) = (Target::parse(&db.address).unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        let mut sink = Failing { inner: Writer::open(&target).unwrap(), calls_left: &mut calls };
        let is_through = match Engine::new().run(&mut source, &mut sink) {
            Ok(_) => true,
            Err(Error::Sink(Failure(None))) => false,
            Err(error) => panic!("{error:?}"),
        };
        drop(sink);
        let _ = done.send((source, is_through));
    });
    result.recv_timeout(Duration::from_secs(180)).expect("the run hangs, or fails otherwise")
}

fn survives_each_failure<S: Source<Error: Debug> + 'static>(open: impl Fn() -> S) {
    let mut expected: Option<Dump> = None;
    for calls in 0.. {
        let db = TestDb::sqlite();
        let (source, is_through) = run(open(), &db, calls);
        assert!(run(source, &db, usize::MAX).1);
        let found = everything(&db);
        assert_same(&found, expected.get_or_insert_with(|| found.clone()));
        if is_through {
            return assert!(calls > 1);
        }
    }
}

#[test]
fn history_files() {
    let folder = repository("examples/histories");
    survives_each_failure(|| HistoryFiles::new(vec![folder.clone()], None, Options::default()));
}

#[test]
fn a_temporal_server() {
    let frontend = Frontend::start(&[("w", run_of("w", &[plain("1")]))]);
    survives_each_failure(|| {
        let connection = Connection::parse(&frontend.url, None, std::iter::empty()).unwrap();
        ServerSource::new(connection, 2, Options::default()).unwrap()
    });
}

fn bank_only() -> rowcast_cosmos::Options {
    let mut options = rowcast_cosmos::Options::default();
    options.only = vec!["bank".to_owned()];
    options
}

#[test]
fn a_nodes_database_and_snapshot() {
    let node = Node::generated(3);
    for path in [node.database(1..=3), node.snapshot(3)] {
        survives_each_failure(|| NodeSource::open(&path, bank_only()).unwrap());
    }
}

#[test]
fn a_stream_of_blocks() {
    let node = Node::generated(4);
    let (bases, stream) = ([node.snapshot(1)], node.stream(Form::Varint, 2..=4));
    survives_each_failure(|| NodeSource::open_stream(&stream, &bases, bank_only()).unwrap());
}

#[test]
fn a_change_log() {
    let layout = "store = 'scores'\nentry = [{ table = 'scores', key = 'player:text', value = 'points:int' }]";
    survives_each_failure(|| {
        let decoder =
            Layout::parse("scores.toml", layout).unwrap().decoder(&Types::default(), None);
        let decoding =
            LogDecoding::new(Arc::new(decoder.unwrap()), layout, LayoutSignature::default());
        let log = repository("examples/change-log/changes.jsonl");
        ChangeLog::open(&log, decoding, GapPolicy::default()).unwrap()
    });
}

#[test]
fn a_table_store() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("shop.redb");
    let database = Database::open(RedbStore::open(&file).unwrap(), &SCHEMA).unwrap();
    ["1.5", "2.5"].into_iter().for_each(|price| save(&database, 0, price));
    for replays in [false, true] {
        survives_each_failure(|| OrmSource::open(&file).unwrap().replay(replays));
    }
}

fn many_histories() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for number in 0..1100 {
        let events = run_of(&format!("w{number}"), &[plain(&format!("{:?}", "x".repeat(500)))]);
        write(&folder.path().join(format!("{number}.json")), history(&events));
    }
    folder
}

#[test]
fn a_full_disk_ends_the_indexing_of_files() {
    let (db, folder) = (TestDb::sqlite(), many_histories());
    let mut command = isolated("sh");
    command.args(["-c", r#"trap '' XFSZ; ulimit -f 3000; exec "$@""#, "sh", BINARY, "index"]);
    let mut running = Running::start(command.arg(folder.path()).args(["--db", &db.address]));
    running.says("error: ");
    super::wait_until(|| running.child.try_wait().unwrap().is_some());
    assert_eq!(running.child.wait().unwrap().code(), Some(1));
    index(&db, folder.path(), &[]).succeeds();
    assert_eq!(rows(&db, "select count(*) from temporal_workflows"), ["1100"]);
}

#[test]
fn a_follower_of_histories_outlives_what_postgresql_gives_up() {
    let Some(server) = OwnServer::new() else { return };
    let (db, files) = (TestDb::on(server.url().into()), repository("examples/histories"));
    index(&db, &files.join("order-1002.json"), &[]).succeeds();
    // A sequence counts the tries, as it is not rolled back.
    db.execute(&format!(
        "CREATE SEQUENCE tries;
         CREATE FUNCTION give_up() RETURNS trigger LANGUAGE plpgsql AS $$
         DECLARE code text := (ARRAY['25006', '55P03', '40001', NULL, '40P01', '57014'])[nextval('{}.tries')];
         BEGIN IF code IS NOT NULL THEN RAISE 'gave up: %', code USING ERRCODE = code; END IF; RETURN NULL; END $$;
         CREATE TRIGGER give_up BEFORE INSERT ON temporal_workflows EXECUTE FUNCTION give_up()",
        db.schema().unwrap()
    ));
    let frontend = Frontend::start(&[("w", run_of("w", &[]))]);
    let mut follower = Running::start(&mut index(&db, &files, &[&frontend.url, "--follow"]));
    follower.says("Caught up");
    assert_eq!(follower.log().matches("gave up").count(), 5, "{}", follower.log());

    server.crash();
    frontend.add("later", &run_of("later", &[]));
    server.start();
    follower.says("runs added 1");
    super::wait_until(|| rows(&db, "select count(*) from temporal_workflows") == ["7"]);
    follower.terminate();
}
