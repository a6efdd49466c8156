//! Names and values that could pass for something else.

use rowcast_engine::{Block, Checkpoint};
use rowcast_sql::{Answer, Cell, Reader};
use rowcast_table::{Column, ColumnType, TableInfo};
use rowcast_testkit::TestDb;

use crate::harness::{Decoder, RunError, layout, load, run, target, text};

fn entry(table: &str, [key, value]: [&str; 2]) -> String {
    format!("[[entry]]\ntable = '{table}'\nkey = '{key}:text'\nvalue = '{value}'\nhistory = true\n")
}

fn set(db: &TestDb, decoder: &Decoder, height: u64, value: &str) -> Result<(), RunError> {
    run(db, "test", |_, feed| {
        let mut block = Block::new();
        block.set("s", b"k", value.as_bytes());
        block.delete("s", b"gone");
        feed.block(decoder, block, Checkpoint::at(height))
    })
}

#[test]
fn keywords_and_the_names_in_our_own_statements_are_only_names() {
    let (table, column) = ("t".repeat(55), "C".repeat(63));
    for (table, key, value) in [
        ("select", "from", "Order"),
        ("o", "n", "o"),
        ("given", "gone", "excluded"),
        ("text", "rowid", "height"),
        (&table, "k", &column),
    ] {
        let index = format!("[[index]]\ntable = '{table}'\non = ['{value}']");
        let decoder = layout(&(entry(table, [key, &format!("{value}:text")]) + &index));
        for db in TestDb::each() {
            load(&db, &decoder, &[("k", "a"), ("gone", "a")]).unwrap();
            load(&db, &decoder, &[("k", "b"), ("gone", "a")]).unwrap();
            set(&db, &decoder, 2, "'; drop table \"o\"; -- \\").unwrap();
            let sql = format!("select \"{value}\" from \"{table}\" where \"{key}\" = 'k'");
            assert_eq!(text(&db, &sql), "'; drop table \"o\"; -- \\");
            let mut past = Answer::default();
            Reader::open(&target(&db)).unwrap().query_at(&sql, 1, &mut past).unwrap();
            assert_eq!(past.rows, [[Cell::Text("b".into())]]);
        }
    }
}

#[test]
fn names_that_cannot_be_kept_apart_are_refused() {
    let table = |name: &str, column: &str| {
        let text = |name: &str| [Column::new(name, ColumnType::Text)];
        TableInfo::new(name, text("k"), text(column))
    };
    for name in ["a\"b", "a'b", "a b", "é", &"t".repeat(64)] {
        assert!(table(name, "v").is_err() && table("t", name).is_err(), "{name}");
    }
    for (name, column) in [("T", "v"), ("t", "K"), ("excluded", "v"), ("_rowcast_meta", "v")] {
        assert!(table(name, column).is_err(), "{name}");
    }

    let of = |name: &str| entry(name, ["k", "text"]);
    for db in TestDb::each() {
        for (entries, expected) in [
            (of("t") + &of("t_history"), "also the name of another table"),
            (of(&"t".repeat(56)), "cannot keep a history"),
            (entry("t", ["k", "_TO:text"]), "appears twice"),
        ] {
            let error = load(&db, &layout(&entries), &[("k", "v")]).unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
        }
        // A history goes on without being asked for.
        set(&db, &layout(&of("t")), 1, "v").unwrap();
        let later = layout(&(of("t") + &of("t_history")).replace("true", "false"));
        assert!(set(&db, &later, 2, "v").unwrap_err().to_string().contains("also the name"));
    }
}

#[test]
fn a_number_that_postgres_writes_out_can_be_read_back() {
    let decoder = layout(&entry("t", ["k", "json"]));
    for db in TestDb::each() {
        set(&db, &decoder, 1, "[1e1000]").unwrap();
        set(&db, &decoder, 2, "[]").unwrap();
        assert_eq!(text(&db, "select _from, _to from t_history order by 1"), "1|2 2|null");
    }
}
