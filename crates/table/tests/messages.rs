//! Protobuf to columns and JSON, on bytes that prost encodes.

use std::collections::BTreeMap;

use prost::Message;
use rowcast_table::{Change, Decimal, MessageTable, TableSchema, Timestamp, Types, Value};

const PROTO: &str = r#"
    syntax = "proto3";
    import "google/protobuf/any.proto";
    import "google/protobuf/duration.proto";
    import "google/protobuf/timestamp.proto";
    enum Colour { NONE = 0; RED = 1; }
    message All {
        sint32 small = 1;
        uint64 id = 2;
        repeated int64 list = 3;
        map<int32, string> names = 4;
        Colour colour = 5;
        google.protobuf.Timestamp at = 6;
        google.protobuf.Duration wait = 7;
        All child = 8;
        google.protobuf.Any any = 9;
        oneof pick { string word = 10; fixed32 number = 11; }
        double ratio = 12;
    }
    message Leaf { bytes data = 1; bool flag = 2; }
"#;

#[derive(Clone, Message)]
struct All {
    #[prost(sint32, tag = "1")]
    small: i32,
    #[prost(uint64, tag = "2")]
    id: u64,
    #[prost(int64, repeated, tag = "3")]
    list: Vec<i64>,
    #[prost(btree_map = "int32, string", tag = "4")]
    names: BTreeMap<i32, String>,
    #[prost(int32, tag = "5")]
    colour: i32,
    #[prost(message, optional, tag = "6")]
    at: Option<Time>,
    #[prost(message, optional, tag = "7")]
    wait: Option<Time>,
    #[prost(message, optional, boxed, tag = "8")]
    child: Option<Box<All>>,
    #[prost(message, optional, tag = "9")]
    any: Option<Any>,
    #[prost(string, optional, tag = "10")]
    word: Option<String>,
    #[prost(fixed32, optional, tag = "11")]
    number: Option<u32>,
    #[prost(double, tag = "12")]
    ratio: f64,
}

#[derive(Clone, Message)]
struct Time {
    #[prost(int64, tag = "1")]
    seconds: i64,
    #[prost(int32, tag = "2")]
    nanos: i32,
}

#[derive(Clone, Message)]
struct Any {
    #[prost(string, tag = "1")]
    url: String,
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
}

fn table() -> (MessageTable, TableSchema) {
    let mut schema = TableSchema::new();
    let table = MessageTable::builder("alls", "All")
        .key(["id"])
        .build(&Types::parse(PROTO).unwrap(), &mut schema);
    (table.unwrap(), schema)
}

fn column(bytes: &[u8], name: &str) -> Value {
    let (table, schema) = table();
    let Change::Replace(mut row) = table.replace_encoded(bytes).unwrap().change else { panic!() };
    row.swap_remove(schema[table.id()].column(name).unwrap().index())
}

fn json(bytes: &[u8], name: &str) -> String {
    let Value::Json(json) = column(bytes, name) else { panic!("{name} is not JSON") };
    json.to_string()
}

fn sample() -> All {
    All {
        small: -3,
        id: u64::MAX,
        list: vec![i64::MIN, 2],
        names: [(0, "a\0\"".into()), (7, String::new())].into(),
        colour: 1,
        at: Some(Time { seconds: 1_700_000_000, nanos: 5 }),
        wait: Some(Time { seconds: -1, nanos: -500_000_000 }),
        any: Some(Any { url: "/Leaf".into(), value: b"\x0a\x01\xff".into() }),
        number: Some(0),
        ratio: f64::NEG_INFINITY,
        ..All::default()
    }
}

#[test]
fn fields_become_typed_columns() {
    let bytes = sample().encode_to_vec();
    for (name, expected) in [
        ("id", Value::Uint(u64::MAX)),
        ("small", Value::Int(-3)),
        ("colour", "RED".into()),
        ("at", Timestamp::from_unix(1_700_000_000, 5).unwrap().into()),
        ("wait", "-1.5".parse::<Decimal>().unwrap().into()),
        ("child", Value::Null),
        ("word", Value::Null),
        ("number", Value::Int(0)),
        ("_raw", Value::Null),
    ] {
        assert_eq!(column(&bytes, name), expected, "{name}");
    }
}

#[test]
fn nested_messages_become_json() {
    let bytes = All { child: Some(sample().into()), ..All::default() }.encode_to_vec();
    let expected = concat!(
        r#"{"small":-3,"id":"18446744073709551615","list":["-9223372036854775808","2"],"#,
        r#""names":{"0":"a␀\"","7":""},"colour":"RED","at":"2023-11-14T22:13:20.000000005Z","wait":"-1.5s","#,
        r#""child":null,"any":{"@type":"/Leaf","data":"/w==","flag":false},"number":0,"ratio":"-Infinity"}"#,
    );
    assert_eq!(json(&bytes, "child"), expected);
}

#[test]
fn concatenated_messages_merge_as_protobuf_says() {
    let child = |all: All| Some(Box::new(all));
    let first = All {
        small: 1,
        list: vec![1],
        number: Some(4),
        child: child(All { small: 5, ..All::default() }),
        ..All::default()
    };
    let second = All {
        small: 2,
        word: Some("w".into()),
        child: child(All { id: 6, ..All::default() }),
        ..All::default()
    };
    let bytes = [first.encode_to_vec(), second.encode_to_vec(), b"\x18\x09".into()].concat();
    assert_eq!(
        [column(&bytes, "small"), column(&bytes, "number"), column(&bytes, "word")],
        [Value::Int(2), Value::Null, "w".into()]
    );
    assert_eq!(json(&bytes, "list"), r#"["1","9"]"#);
    assert!(json(&bytes, "child").starts_with(r#"{"small":5,"id":"6""#));
}

#[test]
fn what_is_not_understood_keeps_its_bytes() {
    let any = |url: &str| {
        All { any: Some(Any { url: url.into(), value: vec![0xff] }), ..All::default() }
            .encode_to_vec()
    };
    let nested_unknown_field = b"\x42\x03\xf8\x01\x01".to_vec();
    for bytes in [
        any("/Other"),
        any("/Leaf"),
        All { colour: 9, ..All::default() }.encode_to_vec(),
        nested_unknown_field,
    ] {
        assert_eq!(column(&bytes, "_raw"), Value::Bytes(bytes.clone()));
    }
    assert_eq!(json(&any("/Leaf"), "any"), r#"{"@type":"/Leaf","value":"/w=="}"#);
}

#[test]
fn bytes_of_another_message_are_an_error() {
    let deep = (0..100)
        .fold(All::default(), |child, _| All { child: Some(child.into()), ..All::default() });
    let too_wide = b"\x08\xff\xff\xff\xff\x7f";
    for bytes in [&b"\x0a\x00"[..], too_wide, b"\x42\x05", b"\x00\x00", &deep.encode_to_vec()] {
        assert!(table().0.replace_encoded(bytes).is_err(), "{bytes:02x?}");
    }
}

#[test]
fn a_patch_sets_what_is_present_and_clears_what_is_named() {
    let (table, schema) = table();
    let id = |name: &str| schema[table.id()].column(name).unwrap();
    let message = All { id: 1, number: Some(0), ..All::default() };
    let Change::Patch { key, set, cleared } = table.patch(&message, &["at"]).unwrap().change else {
        panic!()
    };
    assert_eq!(
        (key.0, set, cleared),
        (vec![Value::Uint(1)], vec![(id("number"), Value::Int(0))], vec![id("at")])
    );
    assert!(table.patch(&message, &["id"]).is_err());
}
