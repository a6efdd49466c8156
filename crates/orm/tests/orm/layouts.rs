//! A chain's ORM tables, from a layout and its definitions.

use rowcast_orm::OrmDecoder;
use rowcast_table::{
    Change, Descriptors, Entry, Key, Layout, Linker, Outcome, TableDecoder, Types, Updates, Value,
};
use rowcast_testkit::Random;

const STATE: &str = r#"
    syntax = "proto3";
    package eco.v1;
    import "fork/orm.proto";
    import "google/protobuf/timestamp.proto";
    message Class {
        option (fork.orm.v1.table) = {
            id: 2
            primary_key: { fields: "key", auto_increment: true }
            index: { id: 1, fields: "id", unique: true }
            index: { id: 2, fields: "start" }
        };
        uint64 key = 1;
        string id = 2;
        google.protobuf.Timestamp start = 3;
    }
    message BatchSupply {
        option (fork.orm.v1.table).id = 9;
        option (fork.orm.v1.table).primary_key.fields = "address,batch";
        uint64 batch = 1;
        bytes address = 2;
        string amount = 3;
    }
    message DataID { option (fork.orm.v1.singleton) = { id: 13 }; bool enabled = 1; }
    message Unrelated { string note = 1; }
"#;

const OPTIONS: &str = r#"
    syntax = "proto3";
    package fork.orm.v1;
    import "google/protobuf/descriptor.proto";
    extend google.protobuf.MessageOptions { T table = 104503790; S singleton = 104503791; }
    message T { P primary_key = 1; repeated I index = 2; uint32 id = 3; }
    message P { string fields = 1; bool auto_increment = 2; }
    message I { string fields = 1; uint32 id = 2; bool unique = 3; }
    message S { uint32 id = 1; }
"#;

const LAYOUT: &str = r#"store = "eco"
[orm]
prefix = "0x07"
files = { 2 = "eco/state.proto" }
columns = { amount = "decimal", "BatchSupply.address" = "hex" }
"#;

fn link(add: impl FnOnce(&mut Linker)) -> Descriptors {
    let mut linker = Linker::new(&[]);
    add(&mut linker);
    linker.finish().0
}

fn from_source(state: &str) -> Descriptors {
    link(|linker| linker.add_source("proto/eco/state.proto", state).unwrap())
}

fn decoder(layout: &str, descriptors: &Descriptors) -> Result<OrmDecoder, String> {
    let layout = Layout::parse("eco.toml", layout).map_err(|error| error.to_string())?;
    let decoder = OrmDecoder::from_layout(&layout, [descriptors], &Types::new([descriptors]));
    decoder.map(Option::unwrap).map_err(|error| error.to_string())
}

fn decode(
    decoder: &OrmDecoder,
    key: &str,
    value: Option<&str>,
) -> Result<(Outcome, Vec<Change>), String> {
    let bytes = |text: &str| hex::decode(text.replace(' ', "")).unwrap();
    let (key, value, mut updates) = (bytes(key), value.map(bytes), Updates::new());
    let entry = value.as_ref().map_or(Entry::delete("eco", &key), |it| Entry::set("eco", &key, it));
    let outcome = decoder.decode(entry, &mut updates).map_err(|error| error.to_string())?;
    Ok((outcome, updates.drain().map(|update| update.change).collect()))
}

#[test]
fn the_options_survive_every_way_of_giving_definitions() {
    let compiled =
        Descriptors::compile(&[("eco/state.proto", STATE), ("fork/orm.proto", OPTIONS)]).unwrap();
    let renamed = |text: &str| text.replace("fork.orm.v1", "mine").replace("table", "rows");
    for descriptors in [
        from_source(STATE),
        link(|linker| assert!(linker.add_set(&compiled.encode()) > 0)),
        Descriptors::decode(&from_source(STATE).encode()).unwrap(),
        link(|linker| {
            linker.add_source("eco/state.proto", &renamed(STATE)).unwrap();
            linker.add_source("fork/orm.proto", &renamed(OPTIONS)).unwrap();
        }),
        compiled.clone(),
    ] {
        let decoder = decoder(LAYOUT, &descriptors).unwrap();
        let described = decoder.schema().tables().iter().map(|table| {
            let key = table.key_columns().iter().map(|column| column.name.clone());
            let indexes = table.indexes().iter().map(|index| format!("+{}", index.parts[0]));
            [table.name().to_owned()]
                .into_iter()
                .chain(key)
                .chain(indexes)
                .collect::<Vec<_>>()
                .join(" ")
        });
        let expected = [
            "eco_sequences table_name",
            "eco_classes key +id +start",
            "eco_batch_supplies address batch",
            "eco_data_id _id",
        ];
        assert_eq!(described.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn each_kind_of_entry() {
    let decoder = decoder(LAYOUT, &from_source(STATE)).unwrap();
    let changed = |key, value| decode(&decoder, key, value).unwrap().1;
    let key: Vec<Value> = vec!["AABB".into(), 5_u64.into()];
    let amount = Value::Decimal("1.5".parse().unwrap());
    let row = [key.clone(), vec![amount, Value::Null]].concat();
    assert_eq!(changed("07 02 09 00 02aabb 0005", Some("1a03312e35")), [Change::Replace(row)]);
    assert_eq!(changed("07 02 09 00 02aabb 0005", None), [Change::Delete(Key(key))]);
    assert_eq!(
        changed("07 02 0d", Some("")),
        [Change::Replace(vec![1.into(), false.into(), Value::Null])]
    );
    assert_eq!(changed("07 02 0d", None), [Change::Delete(Key(vec![1.into()]))]);
    assert_eq!(changed("07 02 02 808002", None), [Change::Delete(Key(vec!["eco_classes".into()]))]);

    let outcome = |key, value| decode(&decoder, key, value).map(|(outcome, _)| outcome);
    for (key, value) in
        [("07020201 43", Some("0001")), ("07020201 43", None), ("07020202 ff 0001", Some(""))]
    {
        assert_eq!(outcome(key, value), Ok(Outcome::Skipped));
    }
    for key in [
        "",
        "07",
        "07 01 02 00 0001",
        "07 02 02 03 00",
        "07 02 03 00",
        "07 02 0d 00",
        "07 02 09 808002",
    ] {
        assert_eq!(outcome(key, Some("")), Ok(Outcome::Unknown), "{key}");
    }
    for (key, value, expected) in [
        ("07 02 02 00 40000001", "", "the key is not one of `key`"),
        ("07 02 02 00 0001 00", "", "the key is not one of `key`"),
        ("07 02 02 00 0001", "0802", "has a field of the primary key"),
        ("07 02 02 01 43", "01", "not an entry of the index on `id`"),
        ("07 02 02 808002", "0101", "not a varint"),
        ("07 02 09 00 01aa 0005", "1a0178", "eco_batch_supplies: amount"),
    ] {
        assert!(outcome(key, Some(value)).unwrap_err().contains(expected), "{expected}");
    }
}

#[test]
fn unknown_fields_are_kept_and_redone() {
    let old = decoder(LAYOUT, &from_source(STATE)).unwrap();
    let changes = decode(&old, "07 02 02 00 0001", Some("120143 2007")).unwrap().1;
    let [Change::Replace(row)] = &changes[..] else { panic!("{changes:?}") };
    let Value::Bytes(original) = &row[3] else { panic!("{row:?}") };

    let new =
        decoder(LAYOUT, &from_source(&STATE.replace("start = 3;", "start = 3; uint32 n = 4;")))
            .unwrap();
    let redone = new.redo(new.schema().find("eco_classes").unwrap(), row, original);
    assert_eq!(redone.unwrap(), [1_u64.into(), "C".into(), Value::Null, 7.into(), Value::Null]);
}

#[test]
fn a_time_in_a_primary_key_needs_its_encoding_and_keeps_its_nanoseconds() {
    let descriptors = from_source(&STATE.replace("\"key\", auto_increment: true", "\"start\""));
    assert!(decoder(LAYOUT, &descriptors).err().unwrap().contains("set time_encoding"));
    let with = |name| decoder(&format!("{LAYOUT}time_encoding = '{name}'"), &descriptors).unwrap();
    let time = rowcast_table::Timestamp::from_unix(1_700_000_000, 0).unwrap();
    let deleted = decode(&with("beta"), "07 02 02 00 0edce5e800 c0000005", None).unwrap().1;
    assert_eq!(deleted, [Change::Delete(Key(vec![time.into(), 5.into()]))]);
    for other in ["alpha", "final"] {
        assert!(decode(&with(other), "07 02 02 00 0edce5e800 c0000005", None).is_err());
    }
}

#[test]
fn mistakes_have_their_lines() {
    let descriptors = from_source(STATE);
    for (from, to, expected) in [
        ("prefix =", "prefx =", "line 3: unknown field `prefx`"),
        ("\"0x07\"", "7", "line 3: write the prefix as hex"),
        ("2 =", "0 =", "line 4: `0` is not a file id"),
        ("eco/state", "o/state", "line 4: `o/state.proto` is no file or package with ORM tables"),
        ("amount", "amont", "line 5: no table has a field `amont`"),
        ("decimal", "u64", "line 5: column `amount` of table `eco.v1.BatchSupply` cannot have"),
        ("[orm]", "[orm]\ntime_encoding = 'b'", "line 3: unknown variant `b`"),
        ("[orm]", "[orm]\nrename = { Unrelated = 'x' }", "line 3: `Unrelated` is not the message"),
        ("store = \"eco\"", "", "missing field `store`"),
    ] {
        let error = decoder(&LAYOUT.replace(from, to), &descriptors).err().unwrap();
        assert!(error.contains(expected), "{error}");
    }
    let misspelt = from_source(&STATE.replace("unique:", "uniq:"));
    let error = decoder(LAYOUT, &misspelt).err().unwrap();
    assert!(error.contains("line 2: the ORM option of `eco.v1.Class` cannot be read"), "{error}");
}

#[test]
fn keys_that_differ_never_name_one_row() {
    let schema = crate::sample::builder();
    let fields = ["text", "data", "flag", "u32", "u64", "i32", "colour", "time", "span"];
    let mut random = Random(3);
    for field in fields {
        let table = rowcast_orm::Declaration::table(
            "sample.Paired",
            1,
            &format!("{field},text").replace("text,text", "text,data"),
        );
        let decoder = schema.clone().declare(table).build().unwrap().decoder().unwrap();
        let mut rows = std::collections::BTreeMap::new();
        for _ in 0..4000 {
            let bytes = [0, 0, 0, 1, 2, 0x40, 0x80, 0xc0, 0xff];
            let rest: Vec<u8> =
                (0..random.below(11)).map(|_| bytes[random.below(9) as usize]).collect();
            let (key, mut updates) = ([&[1, 0], &rest[..]].concat(), Updates::new());
            let _ = decoder.decode(Entry::delete("sample", &key), &mut updates);
            if let Some(Change::Delete(row)) = updates.drain().next().map(|update| update.change) {
                assert_eq!(*rows.entry(row).or_insert(key.clone()), key, "{field}");
            }
        }
        assert!(rows.len() > 50, "{field}");
    }
}
