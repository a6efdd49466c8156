//! Byte strings from the Go ORM's test logs, and others worked out from its rules.

use prost::Message;
use prost_types::{Duration, Timestamp};
use rowcast_orm::{
    Database, Declaration, Key, MemoryStore, Schema, SchemaBuilder, Space, Store, TimeEncoding,
    Writes,
};
use rowcast_table::{Change, Entry, Outcome, TableDecoder, Updates, Value};

use crate::sample::{self, Row};
use crate::shop::entries;

macro_rules! message {
    ($name:ident { $($tag:literal $field:ident: $kind:ident $type:ty),* }) => {
        #[derive(Clone, PartialEq, Message)]
        struct $name { $(#[prost($kind, tag = $tag)] $field: $type),* }
    };
}

message!(X { "1" u32: uint32 u32, "2" u64: uint64 u64, "3" str: string String, "10" i64: int64 i64 });
message!(Y { "1" id: uint64 u64, "2" x: string String, "3" y: int32 i32 });
message!(Balance { "1" address: string String, "2" denom: string String, "3" amount: uint64 u64 });
message!(Supply { "1" denom: string String, "2" amount: uint64 u64 });

#[derive(Clone, PartialEq, Message)]
struct BatchBalance {
    #[prost(uint64, tag = "1")]
    batch_key: u64,
    #[prost(bytes = "vec", tag = "2")]
    address: Vec<u8>,
    #[prost(string, tag = "3")]
    tradable: String,
}

fn schema(declaration: Declaration) -> SchemaBuilder {
    let proto = "
        syntax = 'proto3';
        message X { uint32 u32 = 1; uint64 u64 = 2; string str = 3; bytes bz = 4; int64 i64 = 10; }
        message Y { uint64 id = 1; string x = 2; int32 y = 3; }
        message Balance { string address = 1; string denom = 2; uint64 amount = 3; }
        message Supply { string denom = 1; uint64 amount = 2; }
        message BatchBalance { uint64 batch_key = 1; bytes address = 2; string tradable = 3; }
    ";
    Schema::from_proto("t", proto).declare(declaration)
}

fn pairs(text: &[(&str, &str)]) -> Vec<(Vec<u8>, Vec<u8>)> {
    let bytes = |text: &str| hex::decode(text.replace(' ', "")).unwrap();
    text.iter().map(|(key, value)| (bytes(key), bytes(value))).collect()
}

pub(crate) fn holding(
    schema: &Schema,
    entries: impl IntoIterator<Item = rowcast_orm::Pair>,
) -> Database {
    let (store, mut writes) = (MemoryStore::new(), Writes::new());
    entries.into_iter().for_each(|(key, value)| writes.put(Space::Data, key, Some(value)));
    store.commit(writes).unwrap();
    Database::open(store, schema).unwrap()
}

/// The SQL rows of `entries`, none of which may be unknown.
fn decoded(schema: &Schema, entries: &[(Vec<u8>, Vec<u8>)]) -> Vec<Vec<Value>> {
    let (decoder, mut updates) = (schema.decoder().unwrap(), Updates::new());
    for (key, value) in entries {
        let outcome = decoder.decode(Entry::set(schema.name(), key, value), &mut updates);
        assert_ne!(outcome.unwrap(), Outcome::Unknown);
    }
    let rows = updates.drain().map(|update| match update.change {
        Change::Replace(row) => row,
        other => panic!("{other:?}"),
    });
    rows.collect()
}

/// Inserting `row` gives just `expected`, and those bytes give the row back. Returns its SQL rows.
fn check<M: Message + Default + PartialEq + std::fmt::Debug, K: Key>(
    schema: SchemaBuilder,
    message: &str,
    row: M,
    expected: &[(&str, &str)],
) -> Vec<Vec<Value>> {
    let (schema, expected) = (schema.build().unwrap(), pairs(expected));
    let table = schema.table::<M, K>(message).unwrap();
    let database = holding(&schema, []);
    let mut transaction = database.begin().unwrap();
    let stored = table.insert(&mut transaction, &row).unwrap();
    assert_eq!(entries(&transaction), expected);

    let database = holding(&schema, expected.clone());
    assert_eq!(table.scan().page(&database.view().unwrap(), 9, None).unwrap().rows, [stored]);
    decoded(&schema, &expected)
}

#[test]
fn a_composite_key_and_each_kind_of_index() {
    let table = || Declaration::table("X", 1, "u32,i64,str");
    let indexed = table().unique_index(1, "u64,str").index(2, "str,u32").index(3, "bz,str");
    let row = X { u32: 4, u64: 7, str: "abc".into(), i64: -2 };
    let expected = [
        ("01 00 0004 7ffffffffffffffe 616263", "1007"),
        ("01 01 0007 616263", "0004 7ffffffffffffffe"),
        ("01 02 61626300 0004 7ffffffffffffffe", ""),
        ("01 03 00 61626300 0004 7ffffffffffffffe", ""),
    ];
    let rows = check::<_, (u32, i64, String)>(schema(indexed), "X", row.clone(), &expected);
    let (no_bytes, null) = (Value::Bytes(Vec::new()), Value::Null);
    assert_eq!(rows, [[4.into(), (-2).into(), "abc".into(), 7_u64.into(), no_bytes, null]]);

    let expected = [("01 00 0004 7fffffffffffffff 616263", "1008")];
    check::<_, (u32, i64, String)>(schema(table()), "X", X { u64: 8, i64: -1, ..row }, &expected);
}

#[test]
fn counters() {
    let table = Declaration::table("Y", 3, "id").auto_increment().unique_index(1, "x");
    let expected =
        [("03 00 0001", "1203666f6f 1805"), ("03 01 666f6f", "0001"), ("03 808002", "01")];
    let rows = check::<_, u64>(
        schema(table).rename("Y", "t_ys"),
        "Y",
        Y { id: 0, x: "foo".into(), y: 5 },
        &expected,
    );
    let row = vec![1_u64.into(), "foo".into(), 5.into(), Value::Null];
    assert_eq!(rows, [row, vec!["t_ys".into(), 1_u64.into()]]);

    let table = Declaration::table("Y", 2, "id").auto_increment().in_file(2);
    let schema = schema(table).rename("Y", "t_ys").prefix(&[7]).build().unwrap();
    let (table, database) = (schema.table::<Y, u64>("Y").unwrap(), holding(&schema, []));
    let mut transaction = database.begin().unwrap();
    (0..300).for_each(|_| drop(table.insert(&mut transaction, &Y::default()).unwrap()));
    let counter = pairs(&[("07 02 02 808002", "ac02")]);
    assert_eq!(entries(&transaction)[300..], counter);
    assert_eq!(decoded(&schema, &counter), [["t_ys".into(), 300_u64.into()]]);
}

#[test]
fn file_ids_and_prefixes() {
    let supply = schema(Declaration::table("Supply", 2, "denom").in_file(1));
    let row = Supply { denom: "foo".into(), amount: 100 };
    let rows = check::<_, String>(supply, "Supply", row, &[("01 02 00 666f6f", "1064")]);
    assert_eq!(rows, [["foo".into(), 100_u64.into(), Value::Null]]);

    let balance =
        schema(Declaration::table("Balance", 1, "address,denom").in_file(1).index(1, "denom"));
    let row = Balance { address: "bob".into(), denom: "foo".into(), amount: 100 };
    let expected = [("01 01 00 626f6200 666f6f", "1864"), ("01 01 01 666f6f00 626f62", "")];
    let rows = check::<_, (String, String)>(balance, "Balance", row, &expected);
    assert_eq!(rows, [["bob".into(), "foo".into(), 100_u64.into(), Value::Null]]);

    let regen = schema(Declaration::table("BatchBalance", 9, "address,batch_key").in_file(2));
    let row = BatchBalance { batch_key: 5, address: vec![0xaa; 20], tradable: "1.5".into() };
    let key = format!("07 02 09 00 14 {} 0005", "aa".repeat(20));
    let expected = [(key.as_str(), "1a03312e35")];
    let rows = check::<_, (Vec<u8>, u64)>(regen.prefix(&[7]), "BatchBalance", row, &expected);
    assert_eq!(rows, [[vec![0xaa; 20].into(), 5_u64.into(), "1.5".into(), Value::Null]]);
}

#[test]
fn a_singleton() {
    let schema = schema(Declaration::singleton("Supply", 2)).build().unwrap();
    let (singleton, database) =
        (schema.singleton::<Supply>("Supply").unwrap(), holding(&schema, []));
    let (message, expected) = (Supply { denom: "a".into(), amount: 0 }, pairs(&[("02", "0a0161")]));
    let mut transaction = database.begin().unwrap();
    singleton.save(&mut transaction, &message).unwrap();
    assert_eq!(entries(&transaction), expected);
    assert_eq!(decoded(&schema, &expected), [[1.into(), "a".into(), 0_u64.into(), Value::Null]]);
    assert_eq!(singleton.get(&holding(&schema, expected).view().unwrap()).unwrap(), Some(message));
}

fn check_field<K: Key>(field: &str, encoding: TimeEncoding, row: Row, key: &str) {
    let table = Declaration::table("sample.Paired", 1, field);
    let (schema, key) =
        (sample::builder().time_encoding(encoding).declare(table), format!("01 00 {key}"));
    // `check` trusts the row that an insert returns, which has itself been through the key.
    let built = schema.clone().build().unwrap();
    let (table, database) =
        (built.table::<Row, K>("sample.Paired").unwrap(), holding(&built, pairs(&[(&key, "")])));
    assert_eq!(
        table.scan().page(&database.view().unwrap(), 9, None).unwrap().rows,
        std::slice::from_ref(&row)
    );
    check::<Row, K>(schema, "sample.Paired", row, &[(&key, "")]);
}

#[test]
fn integers_and_enums() {
    let any = TimeEncoding::Beta;
    let compact_32 = [(300, "012c"), (16383, "3fff"), (16384, "404000"), (1 << 22, "80400000")];
    for (u32, key) in compact_32.into_iter().chain([(1 << 30, "d000000000"), (!0, "ffffffff03")]) {
        check_field::<u32>("u32", any, Row { u32, ..Row::default() }, key);
    }
    let compact_64 =
        [(16384, "40004000"), (1 << 30, "800040000000"), (1 << 46, "c00010000000000000")];
    for (u64, key) in compact_64.into_iter().chain([(!0, "ffffffffffffffff03")]) {
        check_field::<u64>("u64", any, Row { u64, ..Row::default() }, key);
    }
    for (colour, key) in [(1, "02"), (-3, "05")] {
        check_field::<i32>("colour", any, Row { colour, ..Row::default() }, key);
    }
    let proto = "syntax = 'proto3'; enum E { A = 0; F = 5; } message Y { E y = 3; }";
    let schema = Schema::from_proto("t", proto).declare(Declaration::table("Y", 1, "y"));
    let rows = check::<_, i32>(schema, "Y", Y { y: 5, ..Y::default() }, &[("01 00 0a", "")]);
    assert_eq!(rows, [["F".into(), Value::Null]]);
}

#[test]
fn times_in_each_encoding() {
    use TimeEncoding::{Alpha, Beta, Final};
    for (encoding, seconds, nanos, key) in [
        (Alpha, 1_700_000_000, 5, "800000006553f100 80000005"),
        (Beta, 1_700_000_000, 5, "0edce5e800 c0000005"),
        (Final, 1_700_000_000, 5, "0edce5e800 80000005"),
        (Alpha, 0, 0, "8000000000000000 80000000"),
        (Beta, 0, 0, "0e7791f700 00"),
        (Final, 0, 0, "0e7791f700 00"),
    ] {
        let row = Row { time: Some(Timestamp { seconds, nanos }), ..Row::default() };
        check_field::<Option<Timestamp>>("time", encoding, row, key);
    }
    for (encoding, seconds, nanos, key) in [
        (Beta, 90, 0, "4979cb9e5a 00"),
        (Final, 90, 0, "4979cb9e5a bb9ac9ff"),
        (Beta, -1, -500_000_000, "4979cb9dff ddcd6500"),
    ] {
        let row = Row { span: Some(Duration { seconds, nanos }), ..Row::default() };
        check_field::<Option<Duration>>("span", encoding, row, key);
    }
}
