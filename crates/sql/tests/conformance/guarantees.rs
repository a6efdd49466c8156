//! All or nothing, one writer, and a good neighbour.

use rowcast_engine::{Block, Checkpoint, Sink, Stopped};
use rowcast_sql::{ErrorKind, Reader, Writer};
use rowcast_testkit::TestDb;

use crate::harness::{Decoder, RunError, cells, layout, load, numbered, run, target, text};

const NAMES: &str = "entry = [{ table = 't', key = 'name:text', value = 'text' }]";

fn refusal(result: Result<(), RunError>) -> (ErrorKind, String) {
    match result {
        Err(RunError::Sink(error)) => (error.kind(), error.to_string()),
        other => panic!("{other:?}"),
    }
}

fn interrupted_load(db: &TestDb, decoder: &Decoder) {
    let result = run(db, "test", |_, feed| {
        let mut state = feed.state(decoder, None)?;
        (0..30_000).try_for_each(|n| state.put("s", n.to_string().as_bytes(), &[b'v'; 100]))?;
        Err(Stopped)
    });
    assert!(matches!(result, Err(RunError::Source(Stopped))));
}

#[test]
fn a_failed_load_leaves_the_database_as_it_was() {
    let decoder = layout(NAMES);
    for db in TestDb::each() {
        interrupted_load(&db, &decoder);
        assert!(db.contents().is_empty());

        load(&db, &decoder, &[("a", "1")]).unwrap();
        let before = db.contents();
        interrupted_load(&db, &decoder);
        assert!(db.contents() == before);
    }
}

#[test]
fn two_entries_for_one_row_fail_a_load() {
    let decoder = layout(
        "entry = [{ table = 't', key = 'n:text(1) m:text', primary_key = ['n'], value = 'text' }]",
    );
    for db in TestDb::each() {
        for _ in 0..2 {
            let before = db.contents();
            assert_eq!(
                refusal(load(&db, &decoder, &[("1", "a"), ("10", "b")])).0,
                ErrorKind::Conflict
            );
            assert!(db.contents() == before);
            load(&db, &decoder, &[("1", "a")]).unwrap();
        }
    }
}

#[test]
fn a_second_load_writes_only_the_rows_that_differ() {
    let decoder = layout(NAMES);
    for db in TestDb::each() {
        load(&db, &decoder, &[("same", "1"), ("changed", "2"), ("gone", "3")]).unwrap();
        db.execute("create view v as select * from t; create table log (name text)");
        for (event, row) in [("insert", "new"), ("update", "new"), ("delete", "old")] {
            let record = format!("insert into log values ('{event} ' || {row}.name)");
            db.execute(&match db.schema() {
                None => format!("create trigger on_{event} after {event} on t begin {record}; end"),
                Some(_) => format!(
                    "create function on_{event}() returns trigger set search_path from current language plpgsql as $$ begin {record}; return null; end $$;
                     create trigger on_{event} after {event} on t for each row execute function on_{event}()"
                ),
            });
        }
        load(&db, &decoder, &[("same", "1"), ("changed", "4"), ("added", "5")]).unwrap();
        assert_eq!(text(&db, "select * from v order by name"), "added|5 changed|4 same|1");
        assert_eq!(
            text(&db, "select * from log order by name"),
            "delete gone insert added update changed"
        );
    }
}

#[test]
fn a_load_leaves_the_raw_entries_of_other_streams() {
    let decoder = layout("");
    for db in TestDb::each() {
        let other = run(&db, "other", |_, feed| {
            let mut block = Block::new();
            block.set("theirs", b"k", b"v");
            feed.block(&decoder, block, Checkpoint::new(None, b"\0\xff'".into()))
        });
        other.unwrap();
        load(&db, &decoder, &numbered(3)).unwrap();
        load(&db, &decoder, &numbered(0)).unwrap();
        assert_eq!(text(&db, "select store from raw_entries"), "theirs");
        let streams = Reader::open(&target(&db)).unwrap().streams().unwrap();
        assert_eq!(streams["other"].checkpoint, Checkpoint::new(None, b"\0\xff'".into()));
    }
}

#[test]
fn a_second_writer_of_a_stream_is_refused_until_the_first_ends() {
    let decoder = layout(NAMES);
    for db in TestDb::each() {
        let mut first = Writer::open(&target(&db)).unwrap();
        first.claim("test").unwrap();
        let (kind, message) = refusal(load(&db, &decoder, &numbered(1)));
        assert!(
            kind == ErrorKind::SecondWriter && message.contains("indexing `test`"),
            "{message}"
        );
        Writer::open(&target(&db)).unwrap().claim("another").unwrap();
        drop(first);
        load(&db, &decoder, &numbered(1)).unwrap();
    }
}

#[test]
fn a_database_from_a_newer_rowcast_is_refused() {
    let decoder = layout(NAMES);
    for db in TestDb::each() {
        load(&db, &decoder, &numbered(1)).unwrap();
        db.execute("update _rowcast_meta set value = '3' where name = 'format'");
        assert!(refusal(load(&db, &decoder, &numbered(1))).1.contains("newer rowcast"));
        assert!(cells(&db, "select 1").unwrap_err().to_string().contains("newer rowcast"));
    }
}

#[test]
fn a_table_that_rowcast_did_not_make_is_never_changed() {
    for db in TestDb::each() {
        db.execute("create table t (name text, value text); insert into t values ('mine', 'x')");
        let before = db.contents();
        assert!(refusal(load(&db, &layout(NAMES), &numbered(1))).1.contains("table t of"));
        assert!(db.contents() == before);
    }
}

#[test]
fn a_table_may_gain_a_column_but_not_lose_one_or_go_stale() {
    let wider = layout(
        "entry = [{ table = 't', key = 'name:text', value = 'n:int' }, { table = 't', key = 'name:text', value = 'text' }]",
    );
    for db in TestDb::each() {
        load(&db, &layout(NAMES), &[("a", "1")]).unwrap();
        load(&db, &wider, &[("a", "1"), ("b", "x")]).unwrap();
        assert_eq!(
            text(&db, "select name, value, n + 1 from t order by name"),
            "a|null|2 b|x|null"
        );
        assert!(
            refusal(load(&db, &layout(NAMES), &numbered(1)))
                .1
                .contains("column `n` would lose data")
        );
        assert!(refusal(load(&db, &layout(""), &numbered(1))).1.contains("would go stale"));
        db.execute("drop table t");
        load(&db, &layout(NAMES), &[("c", "3")]).unwrap();
        assert_eq!(text(&db, "select * from t"), "c|3");
    }
}

#[test]
fn an_index_on_a_json_path_serves_the_query_that_both_databases_share() {
    let decoder = layout(
        "entry = [{ table = 't', key = 'n:digits', value = 'doc:json' }]\nindex = [{ table = 't', on = ['doc.a.b'] }]",
    );
    let entries: Vec<(String, String)> =
        (0..5000).map(|n| (n.to_string(), format!(r#"{{"a":{{"b":"v{n}"}}}}"#))).collect();
    let query = "select n from t where doc -> 'a' ->> 'b' = 'v77'";
    for db in TestDb::each() {
        load(&db, &decoder, &entries).unwrap();
        assert_eq!(text(&db, query), "77");
        let plan = text(
            &db,
            &format!("explain {} {query}", if db.file().is_some() { "query plan" } else { "" }),
        );
        assert!(plan.contains("t_doc_a_b_"), "{plan}");
    }
}

#[test]
fn a_query_cannot_write() {
    for db in TestDb::each() {
        load(&db, &layout(NAMES), &numbered(1)).unwrap();
        let before = db.contents();
        for sql in [
            "delete from t",
            "delete from t returning name",
            "with gone as (delete from t returning name) select * from gone",
            "select 1; delete from t",
            "commit; set default_transaction_read_only = off; delete from t",
            "create table u as select * from t",
            "select * into u from t",
            "pragma journal_mode = delete",
            "vacuum",
            "",
        ] {
            assert_eq!(cells(&db, sql).unwrap_err().kind(), ErrorKind::Query, "{sql}");
        }
        assert!(db.contents() == before);
    }
}
