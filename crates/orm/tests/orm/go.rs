//! The operations that the real Go ORM made, made again: the same outcomes and the same bytes.

use std::collections::BTreeMap;
use std::fs;

use prost::Message;
use rowcast_orm::{Error, Key, KeyOf, Table, TimeEncoding, Transaction};
use rowcast_table::{Entry, Outcome, TableDecoder, Updates};

use crate::sample::{self, Row, Settings, WideKey, wide_key};
use crate::shop::entries;
use crate::worked_examples::holding;

fn apply<K: Key>(
    table: &Table<Row, K>,
    transaction: &mut Transaction<'_>,
    verb: &str,
    row: &Row,
    key: impl KeyOf<K>,
) -> Result<(), Error> {
    match verb {
        "insert" => table.insert(transaction, row).map(drop),
        "update" => table.update(transaction, row).map(drop),
        "save" => table.save(transaction, row).map(drop),
        _ => table.delete(transaction, key).map(drop),
    }
}

fn replay(release: &str, encoding: TimeEncoding) {
    let Some(path) = rowcast_testkit::interop(&format!("orm/{release}.txt")) else { return };
    let schema = sample::schema(encoding);
    let indexed = schema.table::<Row, u64>("sample.Indexed").unwrap();
    let keyed = schema.table::<Row, WideKey>("sample.Keyed").unwrap();
    let paired = schema.table::<Row, (String, Vec<u8>)>("sample.Paired").unwrap();
    let settings = schema.singleton::<Settings>("sample.Settings").unwrap();
    let (database, decoder) = (holding(&schema, []), schema.decoder().unwrap());
    let (mut go, mut steps) = (BTreeMap::new(), 0);

    let script = fs::read_to_string(path).unwrap();
    let mut lines = script.lines().map(|line| line.split(' ').collect::<Vec<_>>()).peekable();
    while let Some(step) = lines.next() {
        let [verb, name, message, expected] = step[..] else { panic!("{step:?}") };
        let (message, mut transaction) = (hex::decode(message).unwrap(), database.begin().unwrap());
        let (tx, row) = (&mut transaction, Row::decode(&message[..]).unwrap_or_default());
        let result = match (name, verb) {
            ("Indexed", _) => apply(&indexed, tx, verb, &row, row.id),
            ("Keyed", _) => apply(&keyed, tx, verb, &row, wide_key(&row)),
            ("Paired", _) => apply(&paired, tx, verb, &row, (&row.text, &row.data)),
            (_, "save") => settings.save(tx, &Settings::decode(&message[..]).unwrap()).map(drop),
            _ => settings.delete(tx).map(drop),
        };
        let outcome = match result {
            Ok(()) => "ok",
            Err(Error::AlreadyExists { .. }) => "exists",
            Err(Error::NotFound { .. }) => "missing",
            Err(Error::NotUnique { .. }) => "not-unique",
            Err(Error::IdAlreadySet { .. }) => "id-set",
            Err(other) => panic!("{other}"),
        };
        assert_eq!(outcome, expected, "{step:?}");
        transaction.commit().unwrap();

        while let Some(change) = lines.next_if(|line| ["+", "-"].contains(&line[0])) {
            let key = hex::decode(change[1]).unwrap();
            let Some(value) = change.get(2).map(|value| hex::decode(value).unwrap()) else {
                go.remove(&key).unwrap();
                continue;
            };
            let mut updates = Updates::new();
            match decoder.decode(Entry::set("sample", &key, &value), &mut updates) {
                Ok(outcome) => assert_ne!(outcome, Outcome::Unknown),
                Err(error) => assert!(error.to_string().ends_with("is not set"), "{error}"),
            }
            updates.iter().for_each(|it| it.change.check(&decoder.schema()[it.table]).unwrap());
            go.insert(key, value);
        }
        let ours = entries(&database.view().unwrap());
        assert!(ours.iter().map(|(key, value)| (key, value)).eq(&go), "after {step:?}");
        steps += 1;
    }
    assert_eq!(steps, 1200);

    // The other way: Go's bytes, read as rows and written again, are Go's bytes.
    let (theirs, copy) = (holding(&schema, go.clone()), holding(&schema, []));
    let (theirs, mut copy) = (theirs.view().unwrap(), copy.begin().unwrap());
    for row in keyed.unique_index::<u64>("id").unwrap().scan().rows(&theirs).unwrap() {
        keyed.insert(&mut copy, &row.unwrap()).unwrap();
    }
    for row in paired.index::<(i64, String)>("i64,text").unwrap().scan().rows(&theirs).unwrap() {
        paired.insert(&mut copy, &row.unwrap()).unwrap();
    }
    if let Some(message) = settings.get(&theirs).unwrap() {
        settings.save(&mut copy, &message).unwrap();
    }
    // Rows that are numbered cannot be inserted again under their ids.
    go.retain(|key, _| !key.starts_with(&[0x07, 0xff, 0x82, 0x01, 1]));
    assert!(go.len() > 100 && entries(&copy).into_iter().eq(go));
}

#[test]
fn the_bytes_are_those_of_the_last_release() {
    replay("beta", TimeEncoding::Beta);
}

#[test]
fn the_bytes_are_those_of_alpha_12() {
    replay("alpha", TimeEncoding::Alpha);
}
