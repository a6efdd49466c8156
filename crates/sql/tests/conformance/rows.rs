//! Every sink gives the same rows.

use std::collections::BTreeMap;

use rowcast_engine::{Block, Checkpoint};
use rowcast_sql::Cell;
use rowcast_table::{
    Change, Column, ColumnType, Decimal, Json, Key, TableInfo, Text, Timestamp, Value,
};
use rowcast_testkit::{Random, TestDb};

use crate::harness::{cells, layout, load, numbered, run, scripted, text, write};

const MAX_256: &str =
    "115792089237316195423570985008687907853269984665640564039457584007913129639935";

fn extremes() -> Vec<(ColumnType, Value, Cell)> {
    let decimal = |text: &str| {
        (ColumnType::Decimal, text.parse::<Decimal>().unwrap().into(), Cell::Number(text.into()))
    };
    let time = |seconds, nanos, text: &str| {
        (
            ColumnType::Time,
            Timestamp::from_unix(seconds, nanos).unwrap().into(),
            Cell::Text(text.into()),
        )
    };
    let json =
        Json::parse(br#"{"bb": ["\u0000\t\\", 123456789012345678901234567890.5], "c": null}"#)
            .unwrap();
    vec![
        (ColumnType::Bool, true.into(), Cell::Bool(true)),
        (ColumnType::Int32, i32::MIN.into(), Cell::Integer(i32::MIN.into())),
        (ColumnType::Int64, i64::MIN.into(), Cell::Integer(i64::MIN)),
        (ColumnType::Uint64, 7_u64.into(), Cell::Number("7".into())),
        (ColumnType::Uint64, u64::MAX.into(), Cell::Number(u64::MAX.to_string())),
        decimal(MAX_256),
        decimal("-0.000000000000000001"),
        (
            ColumnType::Text,
            Text::from_bytes(b"\\N\t\r\n'\"{,}\0\xff").into(),
            Cell::Text("\\N\t\r\n'\"{,}␀␛xff".into()),
        ),
        (ColumnType::Text, "".into(), Cell::Text(String::new())),
        (ColumnType::Text, "007".into(), Cell::Text("007".into())),
        (ColumnType::Bytes, b"\0\\\xff"[..].into(), Cell::Bytes(b"\0\\\xff".into())),
        (ColumnType::Bytes, b""[..].into(), Cell::Bytes(Vec::new())),
        time(-62_135_596_800, 0, "0001-01-01T00:00:00.000000Z"),
        // The rest cannot be keys.
        time(253_402_300_799, 999_999_999, "9999-12-31T23:59:59.999999Z"),
        (ColumnType::Float, 0.1.into(), Cell::Float(0.1)),
        (ColumnType::Float, f64::NEG_INFINITY.into(), Cell::Float(f64::NEG_INFINITY)),
        (
            ColumnType::Json,
            json.into(),
            Cell::Json(r#"{"bb":["␀\t\\",123456789012345678901234567890.5],"c":null}"#.into()),
        ),
        (ColumnType::Text, Value::Null, Cell::Null),
    ]
}

#[test]
fn extreme_values_survive_a_load_a_reload_and_a_stream() {
    let mut columns: Vec<Column> = extremes()
        .iter()
        .enumerate()
        .map(|(n, case)| Column::new(format!("C{n}"), case.0))
        .collect();
    let values = columns.split_off(13);
    let (row, expected): (Vec<Value>, Vec<Cell>) =
        extremes().into_iter().map(|case| (case.1, case.2)).unzip();
    let changes = vec![Change::Replace(row.clone()), Change::Delete(Key(row[..13].to_vec()))];
    let decoder = scripted(TableInfo::new("order", columns, values).unwrap(), changes);
    for db in TestDb::each() {
        let rows = || cells(&db, "select * from \"order\"").unwrap();
        for _ in 0..2 {
            load(&db, &decoder, &numbered(1)).unwrap();
            assert_eq!(rows(), [&expected[..]]);
        }
        write(&db, &decoder, &[("1", Some(""))]);
        assert!(rows().is_empty());
        write(&db, &decoder, &[("0", Some(""))]);
        assert_eq!(rows(), [&expected[..]]);
    }
}

#[test]
fn random_changes_end_as_they_do_in_a_plain_map() {
    let int = |name: &str| Column::new(name, ColumnType::Int64);
    let table = TableInfo::new("t", [int("a"), int("b")], [int("x"), int("y")]).unwrap();
    let columns = ["x", "y"].map(|name| table.column(name).unwrap());
    let mut random = Random(7);
    let mut model: BTreeMap<(i64, i64), [Option<i64>; 2]> = BTreeMap::new();
    let (mut changes, mut expected) = (Vec::new(), Vec::new());
    for step in 0..1500 {
        let (a, b, column) =
            (random.below(4) as i64, random.below(5) as i64, random.below(2) as usize);
        let key = Key(vec![a.into(), b.into()]);
        changes.push(match random.below(100) {
            0..25 => {
                model.insert((a, b), [Some(step), Some(-step)]);
                Change::Replace(vec![a.into(), b.into(), step.into(), (-step).into()])
            }
            25..55 => {
                model.entry((a, b)).or_default()[column] = Some(step);
                Change::Patch { key, set: vec![(columns[column], step.into())], cleared: vec![] }
            }
            55..70 => {
                model.entry((a, b)).or_default()[column] = None;
                Change::Patch { key, set: vec![], cleared: vec![columns[column]] }
            }
            70..75 => {
                model.entry((a, b)).or_default();
                Change::Patch { key, set: vec![], cleared: vec![] }
            }
            75..93 => {
                model.remove(&(a, b));
                Change::Delete(key)
            }
            93..99 => {
                model.retain(|key, _| key.0 != a);
                Change::DeletePrefix(Key(vec![a.into()]))
            }
            _ => {
                model.clear();
                Change::DeletePrefix(Key(vec![]))
            }
        });
        let cell = |value: Option<i64>| value.map_or("null".to_owned(), |value| value.to_string());
        expected.push(
            model
                .iter()
                .map(|((a, b), [x, y])| format!("{a}|{b}|{}|{}", cell(*x), cell(*y)))
                .collect::<Vec<_>>()
                .join(" "),
        );
    }

    let decoder = scripted(table, changes);
    for db in TestDb::each() {
        for stop in (30..=1500).step_by(30) {
            let resumed = run(&db, "test", |resume, feed| {
                let start = resume.map_or(0, |checkpoint| checkpoint.height.unwrap());
                assert_eq!(start, stop - 30);
                (start..stop).step_by(5).try_for_each(|first| {
                    let mut block = Block::new();
                    (first..first + 5)
                        .for_each(|step| block.set("s", step.to_string().as_bytes(), b""));
                    feed.block(&decoder, block, Checkpoint::at(first + 5))
                })
            });
            resumed.unwrap();
            assert_eq!(
                text(&db, "select * from t order by a, b"),
                expected[stop as usize - 1],
                "after {stop}"
            );
        }
    }
}

const TWO_LAYOUTS: &str = r#"entry = [
    { table = "t", key = "'old/' name:text", value = "amount:int" },
    { table = "t", key = "'new/' name:text", value = "amount:int" },
]"#;

#[test]
fn in_a_block_the_last_write_wins_and_deletions_come_first() {
    let decoder = layout(TWO_LAYOUTS);
    for db in TestDb::each() {
        load(&db, &decoder, &[("old/a", "1"), ("old/b", "2")]).unwrap();
        let writes = [
            ("new/a", Some("3")),
            ("old/a", None),
            ("old/b", Some("4")),
            ("old/b", None),
            ("old/c", None),
            ("old/c", Some("5")),
        ];
        write(&db, &decoder, &writes);
        assert_eq!(text(&db, "select * from t order by name"), "a|3 c|5");
    }
}

#[test]
fn a_key_that_moves_to_or_from_the_raw_table_leaves_its_other_row() {
    let decoder = layout(TWO_LAYOUTS);
    let both = "select name, 'typed' from t where name = 'a' union all select reason, 'raw' from raw_entries";
    let raw = "t: \"x\" is not an integer|raw";
    for db in TestDb::each() {
        // Without any row, the table would count as not read.
        write(&db, &decoder, &[("old/b", Some("0"))]);
        for (value, expected) in [
            (Some("1"), "a|typed"),
            (Some("x"), raw),
            (Some("2"), "a|typed"),
            (Some("x"), raw),
            (None, ""),
        ] {
            write(&db, &decoder, &[("old/a", value)]);
            assert_eq!(text(&db, both), expected);
        }
    }
}

#[test]
fn a_key_too_long_for_an_index_is_kept_whole() {
    let mut random = Random(3);
    let long: String = "old/"
        .chars()
        .chain((0..60_000).map(|_| char::from(b'0' + random.below(75) as u8)))
        .collect();
    let longer = format!("{long}x");
    let decoder = layout(TWO_LAYOUTS);
    for db in TestDb::each() {
        load(&db, &decoder, &[(&long, "1"), (&longer, "2")]).unwrap();
        write(&db, &decoder, &[(&longer, None)]);
        let reason = Cell::Text("the key is longer than 2400 bytes".into());
        assert_eq!(
            cells(&db, "select _long_key, reason from raw_entries").unwrap(),
            [[Cell::Bytes(long.clone().into()), reason]]
        );
    }
}

#[test]
fn a_value_too_long_for_an_index_is_kept_raw() {
    let decoder = layout(
        "entry = [{ table = 't', key = 'k:text', value = 'v:text' }]\nindex = [{ table = 't', on = ['v'] }]",
    );
    let mut random = Random(1);
    let long: String = (0..1000).map(|_| format!("{:x}", random.number())).collect();
    for db in TestDb::each() {
        write(&db, &decoder, &[("a", Some(&long[..2400])), ("b", Some(&long))]);
        assert_eq!(text(&db, "select k, key from t, raw_entries"), "a|b");
    }
}

#[test]
fn a_load_may_interleave_large_tables() {
    let decoder = layout(
        "entry = [{ table = 'a', key = '0x61 n:digits', value = 'text' }, { table = 'b', key = '0x62 n:digits', value = 'text' }]",
    );
    let entries: Vec<(String, String)> =
        (0..30_000).map(|n| (format!("{}{n}", ["a", "b", "c"][n % 3]), "v".repeat(200))).collect();
    for db in TestDb::each() {
        load(&db, &decoder, &entries).unwrap();
        let sums = "select (select sum(n) from a), (select sum(n) from b), (select count(*) from raw_entries)";
        assert_eq!(text(&db, sums), "149985000|149995000|10000");
    }
}

#[test]
fn a_time_compares_as_a_time_however_it_is_spelt() {
    let decoder = layout("entry = [{ table = 't', key = 'name:text', value = 'at:time' }]");
    for db in TestDb::each() {
        load(&db, &decoder, &[("noon", "2024-06-01T12:00:00.000000000")]).unwrap();
        for condition in [
            "at = '2024-06-01T12:00:00Z'",
            "at = '2024-06-01 14:00:00+02:00'",
            "at <= '2024-06-01 12:00:00'",
            "at between '2024-06-01' and '9999-12-31 23:59:59'",
            "at < cast('2024-06-02' as date)",
            "at in (select cast('2024-06-01 12:00' as timestamptz))",
            "cast(at as date) = '2024-06-01'",
        ] {
            assert_eq!(
                text(&db, &format!("select name from t where {condition}")),
                "noon",
                "{condition}"
            );
        }
        assert!(cells(&db, "select name from t where at > 'soon'").is_err());
    }
}
