use std::collections::BTreeMap;

use rowcast_engine::{Block, Checkpoint};
use rowcast_sql::{Answer, Cell, Reader};
use rowcast_table::{
    Change, Column, ColumnType, Json, Key, Retention, TableInfo, Timestamp, Value,
};
use rowcast_testkit::{Random, TestDb};

use crate::harness::{cells, run, scripted, target};

const BLOCKS: u64 = 60;
const PER_BLOCK: usize = 4;

type Model = BTreeMap<[i64; 2], [Option<i64>; 2]>;

#[test]
fn random_changes_give_each_heights_rows_however_they_are_batched() {
    let columns = |names: [&str; 2]| names.map(|name| Column::new(name, ColumnType::Int64));
    let table = TableInfo::new("t", columns(["a", "b"]), columns(["x", "y"]))
        .unwrap()
        .with_retention(Retention::History);
    let [x, y] = ["x", "y"].map(|name| table.column(name).unwrap());
    let (mut random, mut model, mut changes, mut states) =
        (Random(6), Model::new(), Vec::new(), Vec::new());
    for step in 1..=BLOCKS as usize * PER_BLOCK {
        let [a, b, number] = [(); 3].map(|()| random.below(3) as i64);
        let key = Key(vec![a.into(), b.into()]);
        changes.push(match random.below(9) {
            0 => (model.retain(|key, _| key[0] != a), Change::DeletePrefix(Key(vec![a.into()]))).1,
            1 | 2 => (model.remove(&[a, b]), Change::Delete(key)).1,
            3 | 4 => {
                (
                    model.entry([a, b]).or_default()[0] = Some(number),
                    Change::Patch { key, set: vec![(x, number.into())], cleared: vec![] },
                )
                    .1
            }
            5 => {
                (
                    model.entry([a, b]).or_default()[1] = None,
                    Change::Patch { key, set: vec![], cleared: vec![y] },
                )
                    .1
            }
            _ => {
                (
                    model.insert([a, b], [Some(number), Some(1)]),
                    Change::Replace([a, b, number, 1].map(Value::from).into()),
                )
                    .1
            }
        });
        states.extend((step % PER_BLOCK == 0).then(|| model.clone()));
    }
    let decoder = scripted(table, changes);

    let mut histories = Vec::new();
    for (db, blocks_per_run) in [1, 7, 60]
        .into_iter()
        .flat_map(|count| TestDb::each().into_iter().map(move |db| (db, count)))
    {
        for heights in (1..=BLOCKS).collect::<Vec<_>>().chunks(blocks_per_run) {
            let fed = run(&db, "test", |_, feed| {
                heights.iter().try_for_each(|&height| {
                    let mut block = Block::new();
                    (0..PER_BLOCK).for_each(|step| {
                        block.set(
                            "s",
                            ((height as usize - 1) * PER_BLOCK + step).to_string().as_bytes(),
                            b"",
                        )
                    });
                    feed.block(&decoder, block, Checkpoint::at(height))
                })
            });
            fed.unwrap();
        }
        let mut reader = Reader::open(&target(&db)).unwrap();
        for (height, state) in (1..).zip(&states) {
            let mut answer = Answer::default();
            reader.query_at("select * from t order by a, b", height, &mut answer).unwrap();
            let row = |(key, values): (&[i64; 2], &[Option<i64>; 2])| {
                [key.map(Some), *values]
                    .concat()
                    .into_iter()
                    .map(|cell| cell.map_or(Cell::Null, Cell::Integer))
                    .collect::<Vec<_>>()
            };
            assert_eq!(answer.rows, state.iter().map(row).collect::<Vec<_>>(), "at {height}");
        }
        histories.push(cells(&db, "select * from t_history order by a, b, _from").unwrap());
    }
    assert!(histories.iter().all(|history| *history == histories[0]));
}

#[test]
fn only_what_the_database_would_show_as_changed_makes_a_version() {
    let values = [Column::new("j", ColumnType::Json), Column::new("t", ColumnType::Time)];
    let table = TableInfo::new("t", [Column::new("k", ColumnType::Bool)], values)
        .unwrap()
        .with_retention(Retention::History);
    let rows = [
        (r#"{"bb":[1e3],"a":9007199254740992}"#, 1),
        (r#"{"a":9007199254740992,"bb":[1e3]}"#, 2),
        (r#"{"a":9007199254740993,"bb":[1e3]}"#, 2),
    ];
    let row = |(json, nanos): (&str, i32)| {
        Change::Replace(vec![
            true.into(),
            Json::parse(json.as_bytes()).unwrap().into(),
            Timestamp::from_unix(0, nanos).unwrap().into(),
        ])
    };
    let decoder = scripted(table, rows.map(row).into());
    for db in TestDb::each() {
        for height in 0..3_u64 {
            let fed = run(&db, "test", |_, feed| {
                let mut block = Block::new();
                block.set("s", height.to_string().as_bytes(), b"");
                feed.block(&decoder, block, Checkpoint::at(height))
            });
            fed.unwrap();
        }
        assert_eq!(
            crate::harness::text(&db, "select _from, _to from t_history order by 1"),
            "0|2 2|null"
        );
    }
}
