//! A source reads rows back, and takes turns with other streams.

use rowcast_engine::{Block, Checkpoint, Condition, Select, Stopped};
use rowcast_sql::{Reader, Target};
use rowcast_table::{
    Change, Column, ColumnType, Decimal, Json, Key, Row, TableInfo, Timestamp, Value,
};
use rowcast_testkit::TestDb;

use crate::harness::{layout, run, scripted, text};

#[test]
fn rows_come_back_as_they_were_written() {
    use ColumnType::{Bool, Bytes, Float, Int64, Text, Time, Uint64};
    let types = [Bool, Uint64, Float, ColumnType::Decimal, Bytes, Time, ColumnType::Json];
    let values = types.iter().enumerate().map(|(at, ty)| Column::new(format!("c{at}"), *ty));
    let table =
        TableInfo::new("t", [Column::new("name", Text), Column::new("n", Int64)], values).unwrap();
    let time = Timestamp::from_unix(1_700_000_000, 120_000).unwrap();
    let full = |name: &str, n: i64| -> Row {
        let (amount, json) =
            ("-1.5".parse::<Decimal>().unwrap(), Json::parse(br#""\u0000""#).unwrap());
        vec![
            name.into(),
            n.into(),
            true.into(),
            u64::MAX.into(),
            0.1.into(),
            amount.into(),
            vec![0, 255].into(),
            time.into(),
            json.into(),
        ]
    };
    let mut empty = vec![Value::Null; 9];
    empty[..2].clone_from_slice(&["b".into(), 1.into()]);
    let rows = [full("B'\\\0", 2), full("a", 9), full("a", 10), empty];
    let decoder = scripted(table.clone(), rows.iter().cloned().map(Change::Replace).collect());
    let column = |name: &str| table.column(name).unwrap();
    let all = Select::new(table.clone(), (0..7).map(|at| column(&format!("c{at}"))).collect());

    for db in TestDb::each() {
        run(&db, "test", |_, feed| {
            assert_eq!(feed.select(all.clone())?, Vec::<Row>::new());
            let mut block = Block::new();
            (0..rows.len()).for_each(|at| block.set("s", at.to_string().as_bytes(), b""));
            feed.block(&decoder, block, Checkpoint::at(1))?;
            for (select, expected) in [
                (all.clone(), &rows[..]),
                (
                    all.clone().among(["a", "B'\\\0", "a", "z"].map(|name| Key(vec![name.into()]))),
                    &rows[..3],
                ),
                (all.clone().among([]), &[]),
                (all.clone().among([Key(Vec::new())]), &rows[..]),
                (
                    all.clone().and(Condition::After(Key(rows[1][..2].to_vec()))).limit(1),
                    &rows[2..3],
                ),
                (all.clone().and(Condition::IsSet(column("c4"))), &rows[..3]),
                (all.clone().and(Condition::Equals(column("c1"), u64::MAX.into())), &rows[..3]),
                (all.clone().and(Condition::Below(column("c5"), time.into())), &[]),
            ] {
                assert_eq!(feed.select(select.clone())?, expected, "{select:?}");
            }
            Ok(())
        })
        .unwrap();

        let (mut reader, mut scanned) =
            (Reader::open(&Target::parse(&db.address).unwrap()).unwrap(), Vec::new());
        let keep = |row| {
            scanned.push(row);
            Ok::<(), rowcast_sql::Error>(())
        };
        reader.scan(&table, keep).unwrap();
        assert_eq!(scanned, rows);
    }
}

#[test]
fn streams_that_take_turns_lose_no_update() {
    let decoder = layout("entry = [{ table = 'counter', key = 'name:text', value = 'n:u32' }]");
    let table = &decoder.schema().tables()[0];
    let select = Select::new(table.clone(), vec![table.column("n").unwrap()]);
    let count = |db: &TestDb, stream: &str| {
        let increment = |feed: &mut rowcast_engine::Feed| -> Result<(), Stopped> {
            let held = feed.select(select.clone())?.pop().and_then(|mut row| row.pop());
            let next = if let Some(Value::Int(held)) = held { held as u32 + 1 } else { 1 };
            let mut block = Block::new();
            block.set("s", b"visits", &next.to_be_bytes());
            feed.block(&decoder, block, Checkpoint::default())
        };
        run(db, stream, |_, feed| (0..25).try_for_each(|_| feed.turn("counter", increment)))
            .unwrap();
    };
    for db in TestDb::each() {
        std::thread::scope(|scope| {
            ["a", "b", "c"]
                .map(|stream| scope.spawn(|| count(&db, stream)))
                .map(|thread| thread.join().unwrap())
        });
        assert_eq!(text(&db, "select n from counter"), "75");
    }
}
