//! The layout language, from text to updates.

use rowcast_table::{
    Change, Entry, Layout, LayoutSignature, Outcome, TableDecoder, Types, Updates, Value,
};

const PROTO: &str = "syntax = 'proto3'; message Pet { string name = 1; uint32 age = 2; optional string owner = 3; }";

fn show(values: &[Value]) -> String {
    let show = |value: &Value| match value {
        Value::Null => "null".to_owned(),
        Value::Bool(flag) => flag.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Uint(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Decimal(number) => number.to_string(),
        Value::Text(text) => text.to_string(),
        Value::Bytes(bytes) => format!("{bytes:02x?}"),
        Value::Time(time) => time.to_string(),
        Value::Json(json) => json.to_string(),
    };
    values.iter().map(show).collect::<Vec<_>>().join("|")
}

fn decode(body: &str, version: Option<u64>, key: &[u8], value: Option<&[u8]>) -> String {
    let layout = Layout::parse("test.toml", &format!("store = 's'\n{body}"));
    let decoder =
        match layout.and_then(|layout| layout.decoder(&Types::parse(PROTO).unwrap(), version)) {
            Ok(decoder) => decoder,
            Err(error) => return error.to_string(),
        };
    let mut updates = Updates::new();
    match decoder.decode(
        value.map_or(Entry::delete("s", key), |value| Entry::set("s", key, value)),
        &mut updates,
    ) {
        Ok(Outcome::Decoded) => {
            updates[0].change.check(&decoder.schema()[updates[0].table]).unwrap();
            match &updates[0].change {
                Change::Replace(row) => show(row),
                Change::Delete(key) => format!("delete {}", show(&key.0)),
                other => panic!("{other:?}"),
            }
        }
        Ok(outcome) => format!("{outcome:?}"),
        Err(error) => error.to_string(),
    }
}

fn entry(key: &str, value: &str) -> String {
    format!("[[entry]]\ntable = 't'\nkey = \"{key}\"\nvalue = '{value}'\n")
}

#[test]
fn key_parts() {
    let cases: &[(&str, &[u8], &str)] = &[
        ("a:u8 b:u16 c:u32", b"\xff\x01\x00\xff\xff\xff\xff", "255|256|4294967295"),
        (
            "a:u64 b:u64le",
            b"\xff\xff\xff\xff\xff\xff\xff\xfe\x02\x01\0\0\0\0\0\0",
            "18446744073709551614|258",
        ),
        (
            "a:i32 b:i32 c:i64",
            b"\x7f\xff\xff\xff\x80\0\0\x01\0\0\0\0\0\0\0\0",
            "-1|1|-9223372036854775808",
        ),
        ("a:bool", b"\x02", "Unknown"),
        ("a:time", b"2023-11-14T22:13:20.000001002", "2023-11-14T22:13:20.000001Z|2"),
        ("a:time", b"2023-11-14 22:13:20.000001002", "Unknown"),
        ("a:text(nul) b:bytes(lp) c:text", b"x\0\x02\xaa\xbby/z", "x|[aa, bb]|y/z"),
        ("a:text(lp16) b:text(lp32) c:text(varint)", b"\0\x01a\0\0\0\x01b\x01c", "a|b|c"),
        ("a:text(lp)", b"\x05ab", "Unknown"),
        ("a:text(lp)", b"\x01ab", "Unknown"),
        (
            "'clients/' id:text(/) '/at ' n:digits(-) '-' h:digits",
            b"clients/07-tm/at 1-20",
            "07-tm|1|20",
        ),
        ("n:digits", b"020", "Unknown"),
        ("n:int(/) '/' price:decimal", b"007/1.50", "7|007|1.5|1.50"),
        ("a:text(-9) 0x01 n:u64", b"chan\x01\0\0\0\0\0\0\0\x07", "chan|7"),
        ("0xAB01 a:bytes(2) b:text(twice)", b"\xab\x01\x00\x01atomatom", "[00, 01]|atom"),
        ("b:text(twice)", b"atomato", "Unknown"),
        ("0x05", b"\x05", "1"),
    ];
    for (pattern, key, expected) in cases {
        assert_eq!(decode(&entry(pattern, "empty"), None, key, Some(b"")), *expected, "{pattern}");
    }
}

#[test]
fn values() {
    let cases: &[(&str, &[u8], &str)] = &[
        ("int", b"-12", "k|-12"),
        ("int", b"", "t: \"\" is not an integer"),
        ("rate:dec", b"500000000000000000", "k|0.5"),
        ("decimal", b"0.500", "k|0.5"),
        ("json", b"{ \"a\": 1 }", "k|{\"a\":1}"),
        ("u32", b"\x01", "t: expected 4 bytes, found 1"),
        ("json(u8)", b"255", "k|255|null"),
        ("json(u8)", b"256", "t: the value does not have the declared type"),
        ("json(u128)", b"\"-5\"", "t: the value does not have the declared type"),
        ("json(i8)", b"-128", "k|-128|null"),
        ("json(i8)", b"128", "t: the value does not have the declared type"),
        ("json(text)", br#""\ud800""#, "k|␛ud800|null"),
        ("empty", b"x", "t: expected an empty value"),
        ("Pet", b"\x10\x03", "k|3|null|null"),
        ("Pet", b"\x0a\x01k\x1a\x00", "k|0||null"),
        ("Pet", b"\x0a\x01j", "t: the key and the value disagree on `name`"),
        ("Pet", b"\x10\x03\x48\x01", "k|3|null|[10, 03, 48, 01]"),
        ("pet:Pet", b"\x10\x03", "k|{\"name\":\"\",\"age\":3,\"owner\":null}|null"),
    ];
    for (codec, value, expected) in cases {
        assert_eq!(
            decode(&entry("name:text", codec), None, b"k", Some(value)),
            *expected,
            "{codec}"
        );
    }
    assert_eq!(decode(&entry("name:text", "Pet"), None, b"k", None), "delete k");
}

#[test]
fn entries_of_one_table_are_alternatives_and_share_its_columns() {
    let layout = entry("name:text", "count:int")
        + "versions = [2]\n"
        + &entry("name:text", "Pet")
        + "exact = true\nrequire = ['keeper']\nrename = { owner = 'keeper' }";
    assert_eq!(decode(&layout, Some(2), b"k", Some(b"7")), "k|7|null|null");
    assert_eq!(decode(&layout, None, b"k", Some(b"\x1a\x01o")), "k|null|0|o");
    assert_eq!(decode(&layout, Some(3), b"k", Some(b"7")), "t: Pet: not a protobuf message");
    assert_eq!(decode(&layout, Some(3), b"k", Some(b"")), "t: the value has no `keeper`");
    assert_eq!(
        decode(&layout, Some(3), b"k", Some(b"\x1a\x01o\x48\x01")),
        "t: the value has fields that its definition lacks"
    );
}

#[test]
fn a_skip_needs_the_whole_shape() {
    let layout = "[[skip]]\nkey = '0x03 bytes(lp)'\nvalue = 'empty'";
    assert_eq!(decode(layout, None, b"\x03\x01a", Some(b"")), "Skipped");
    assert_eq!(decode(layout, None, b"\x03\x01a", None), "Skipped");
    assert_eq!(decode(layout, None, b"\x03\x01a", Some(b"data")), "Unknown");
    assert_eq!(decode(layout, None, b"\x03\x02a", Some(b"")), "Unknown");
}

#[test]
fn a_mistake_is_reported_with_its_line() {
    for (layout, expected) in [
        (entry("a:u63", "int"), "line 4: `a:u63` is not a key part"),
        (entry("a:text b:u8", "int"), "line 4: the part before `b:u8` runs to the end"),
        (entry("0x1", "int"), "line 4: `0x1` is not whole bytes"),
        (entry("u8", "int"), "line 4: each part of an entry's key needs a name"),
        (entry("a:u8", "no.Such"), "line 5: `no.Such` is not a value type"),
        (entry("a:u8 A:u8", "int"), "line 3: column `A` of table `t` appears twice"),
        (
            entry("a:u8", "int") + &entry("b:u8", "int"),
            "line 8: the entries of `t` must have the same key",
        ),
        (
            entry("a:u8", "int") + &entry("a:u8", "text"),
            "line 9: `value` is Text here and Decimal elsewhere",
        ),
        (
            entry("a:u8", "int") + "[[index]]\ntable = 't'\non = ['b']",
            "line 7: table `t` has no column `b`",
        ),
        (entry("a:u8", "int") + "tabel = 1", "line 6: unknown field `tabel`"),
        ("format = 2\nnews = 1".to_owned(), "layout format 2"),
    ] {
        let message = decode(&layout, None, b"", None);
        assert!(message.starts_with("test.toml") && message.contains(expected), "{message}");
    }
}

#[test]
fn a_layout_reads_alike_however_it_was_saved() {
    let text = "[[Entry]]\r\nTABLE = 't'\r\nKey = '0X01 a:U8'\r\nValue = 'Int'\r\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{text}").as_bytes(), &utf16] {
        let text = rowcast_table::document::text("test.toml", bytes).unwrap();
        assert_eq!(decode(&text, None, b"\x01\x02", Some(b"3")), "2|3");
    }
}

#[test]
fn a_payload_is_opened_with_the_keys_given_and_kept_without_them() {
    use rowcast_payload::{Codec, Codecs, Compression, Key, Keyring, Payload, Renderer};

    let codecs = Codecs::new()
        .compress(Compression::Zlib)
        .encrypt(Keyring::single("k1", Key::generate().unwrap()));
    let json = format!(r#"{{"n":9007199254740993,"pad":"{}"}}"#, "x".repeat(200));
    let sealed = codecs.encode(Payload::new("json/plain", json.as_str())).unwrap();
    let text = "store = 's'\nentry = [{ table = 't', key = 'id:text', value = 'doc:payload' }]";
    let row = |renderer: Renderer, value: &[u8]| {
        let decoder = Layout::parse("t.toml", text)
            .unwrap()
            .decoder(&Types::default(), None)
            .unwrap()
            .with_renderer(renderer);
        let mut updates = Updates::new();
        decoder.decode(Entry::set("s", b"a", value), &mut updates).map(|_| {
            match &updates[0].change {
                Change::Replace(row) => row.clone(),
                other => panic!("{other:?}"),
            }
        })
    };
    let opened = row(Renderer::new(codecs), &sealed.to_bytes()).unwrap();
    let size = sealed.data.len();
    assert_eq!(
        show(&opened),
        format!(
            r#"a|{json}|binary/encrypted|["binary/encrypted","binary/zlib"]|k1|{size}|null|null"#
        )
    );
    let locked = row(Renderer::default(), &sealed.to_bytes()).unwrap();
    assert!(show(&locked).starts_with(r#"a|null|binary/encrypted|["binary/encrypted"]|sha256:"#));
    assert_eq!(locked[7], Value::Bytes(sealed.to_bytes()));
    assert!(row(Renderer::default(), b"\x20\x01").is_err());
}

#[test]
fn a_time_that_is_the_primary_key_brings_its_nanoseconds() {
    let layout = entry("at:time n:u8", "empty") + "primary_key = ['at']";
    assert_eq!(
        decode(&layout, None, b"2023-11-14T22:13:20.000001002\x01", None),
        "delete 2023-11-14T22:13:20.000001Z|2"
    );
}

#[test]
fn what_would_leave_rows_as_they_would_not_be_made_now_is_objected_to() {
    let meanings = |body: &str| {
        LayoutSignature::of(
            &[Layout::parse("t.toml", &format!("store = 's'\n{body}")).unwrap()],
            &[],
        )
    };
    let (any, pet) = (entry("k:text", "Pet"), entry("0x01 k:text", "Pet"));
    let user = entry("'u/' id:digits", "Pet").replace("'t'", "'users'");
    let skip = "[[skip]]\nkey = \"'u/' text\"\n";
    let [one, two, both] = ["1", "2", "1, 2"].map(|list| format!("versions = [{list}]\n"));
    for (old, new, objects, restarts) in [
        (&any, format!("{any}rename = {{ name = 'owner', owner = 'name' }}"), true, true),
        (&any, format!("{any}require = ['owner']"), true, false),
        (&any, format!("{user}{any}"), true, false),
        (&any, format!("{any}{user}"), false, false),
        (&format!("{any}{user}"), format!("{user}{any}"), true, false),
        (&format!("{user}{any}"), format!("{user}{any}"), false, false),
        (&pet, format!("{user}{pet}"), false, false),
        (&skip.to_owned(), format!("{user}{skip}"), true, false),
        (&skip.to_owned(), format!("{pet}{skip}"), false, false),
        (&skip.to_owned(), format!("{skip}value = 'n:u64'"), true, false),
        (&format!("{any}{one}"), format!("{any}{both}"), false, false),
        (&format!("{any}{one}"), format!("{any}{two}"), true, false),
        (&format!("{any}{one}"), format!("{user}{two}{any}{one}"), false, false),
    ] {
        let (held, next) = (meanings(old), meanings(&new));
        let found = (held.conflict_with(&next).is_some(), held.changed_tables(&next) == ["t"]);
        assert_eq!(found, (objects, restarts), "{old}\nto\n{new}");
    }
}

#[test]
fn only_an_unknown_value_type_suggests_loading_definitions() {
    let remedy = |key: &str, value: &str| {
        let text = format!("store = 's'\n[[entry]]\ntable = 't'\nkey = '{key}'\nvalue = '{value}'");
        let layout = Layout::parse("s.toml", &text).unwrap();
        layout.decoder(&Types::default(), None).err().unwrap().remedy
    };
    assert_eq!(remedy("a:u8", "no.Such"), Some(rowcast_table::document::Remedy::LoadDefinitions));
    assert_eq!(remedy("a:nothing", "u8"), None);
}
