//! Layouts, protobuf messages and ORM keys, to rows.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, Mutex};

use rowcast_engine::{Block, Checkpoint, Engine, Feed, Source, Stopped};
use rowcast_orm::{Declaration, OrmDecoder, Schema, TimeEncoding};
use rowcast_payload::Payload;
use rowcast_sql::{ErrorKind, Writer};
use rowcast_table::{
    BytesFormat, Descriptors, Dialect, FieldOptions, Layout, LayoutDecoder, LayoutSignature,
    LogicalType, TableDecoder, Text, Types, Value,
};
use rowcast_testkit::proto::Message;

use super::rows::{check_value, decode};
use super::{Scratch, Target, join, part, split};

struct Meaningful;

impl Dialect for Meaningful {
    fn logical_type(&self, options: FieldOptions<'_>) -> Option<LogicalType> {
        Some(match options.text(50_000)? {
            "scaled" => LogicalType::Scaled(18),
            "decimal" => LogicalType::Decimal,
            "share" => LogicalType::Share,
            "json" => LogicalType::Json,
            _ => LogicalType::Formatted("account"),
        })
    }

    fn format(&self, name: &str) -> Option<BytesFormat> {
        (name == "account")
            .then(|| Arc::new(|bytes: &[u8]| Ok(Text::from_bytes(bytes))) as BytesFormat)
    }
}

static DESCRIPTORS: LazyLock<Descriptors> = LazyLock::new(|| {
    Descriptors::compile(&[("types.proto", include_str!("types.proto"))]).unwrap()
});
static TYPES: LazyLock<Types> =
    LazyLock::new(|| Types::with_dialect([&*DESCRIPTORS], Arc::new(Meaningful)));

fn scalars() -> Message {
    let time = Message::new().number(1, 1_700_000_000).number(2, 5);
    let mut message = Message::new()
        .bytes(1, "é\0")
        .bytes(2, [0xff])
        .number(3, 1)
        .number(4, 7)
        .number(5, u64::MAX);
    message = message.number(6, 1).number(7, 3).number(10, 1).bytes(11, &time).bytes(12, time);
    message.0.extend(
        [&[0x69][..], &1.5_f64.to_le_bytes(), &[0x75], &f32::INFINITY.to_le_bytes()].concat(),
    );
    message
}

fn all() -> Message {
    let json = r#"{"a":[1e3,"\ud800\u0000",null]}"#;
    let message = Message::new().bytes(1, scalars()).bytes(3, "").bytes(4, [1, 2]).bytes(5, [0; 8]);
    let message = message
        .bytes(6, Message::new().bytes(1, "k").bytes(2, ""))
        .bytes(7, Message::new().number(1, 4));
    let message = message
        .bytes(8, Message::any("/Scalars", scalars()))
        .bytes(9, Message::new().bytes(1, "w"));
    message
        .bytes(10, "x")
        .bytes(12, "-15")
        .bytes(13, "2.50")
        .bytes(14, "0.5")
        .bytes(15, json)
        .bytes(16, [1])
}

/// A layout's text, and then keys and values in turn.
pub(crate) const LAYOUT: Target = Target { name: "layout", run: layout, seeds: layout_seeds };

fn layout(input: &[u8]) -> bool {
    let (version, parts) = split(input);
    let Ok(layouts) =
        rowcast_cosmos::parse_layouts("fuzz.toml", &String::from_utf8_lossy(parts[0]))
    else {
        return false;
    };
    let _ = LayoutSignature::of(&layouts, &[]);
    let mut rows = 0;
    for layout in layouts {
        let Ok(decoder) = layout.decoder(&TYPES, Some(version.into())) else { continue };
        let entries = parts[1..].as_chunks().0;
        rows += entries
            .iter()
            .filter_map(|[key, value]| decode(&decoder, layout.store(), key, value))
            .count();
        store(Entries(Arc::new(decoder), layout.store(), entries));
    }
    rows > 0
}

struct Entries<'a>(Arc<dyn TableDecoder>, &'a str, &'a [[&'a [u8]; 2]]);

impl Source for Entries<'_> {
    type Error = Stopped;

    fn stream(&self) -> &str {
        "fuzz"
    }

    fn read(&mut self, _: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), Stopped> {
        let mut block = Block::new();
        self.2.iter().for_each(|[key, value]| block.set(self.1, key, value));
        feed.block(&self.0, block, Checkpoint::at(1))
    }
}

/// Whatever names a layout gets past its checks, SQLite takes. Being slow, it tries each schema once.
fn store(mut entries: Entries<'_>) {
    static SEEN: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());
    if !SEEN.lock().unwrap().insert(crc32c::crc32c(format!("{:?}", entries.0.schema()).as_bytes()))
    {
        return;
    }
    let scratch = Scratch::new();
    let mut sink =
        Writer::open(&rowcast_sql::Target::file(scratch.path().join("rows.db"))).unwrap();
    match Engine::new().run(&mut entries, &mut sink) {
        Ok(_) | Err(rowcast_engine::Error::Schema(_)) => {}
        Err(rowcast_engine::Error::Sink(error)) if error.kind() == ErrorKind::Conflict => {}
        Err(error) => panic!("{error}"),
    }
}

fn layout_seeds() -> Vec<Vec<u8>> {
    let payload = Payload::new("json/plain", "[1]").to_bytes();
    let entries: [(&str, &str, &[u8], &[u8]); 9] = [
        ("0x01 a:account(lp) b:u64", "All", b"\x01\x01a12345678", &all().0),
        ("'k/' a:ident(/) '/' b:digits", "n:dec", b"k/x/12", b"15"),
        ("a:text(nul) b:i16 c:hex(-1) d:bool", "empty", b"a\0\x80\0xy\x01", b""),
        (
            "a:time b:bytes(varint)",
            "v:Scalars",
            b"2023-11-14T22:13:20.000000001\x01x",
            &scalars().0,
        ),
        ("a:text(twice)", "json(x:text y.z:int)", b"abab", br#"{"x":"a","y":{"z":"1"}}"#),
        ("a:u128 b:int(lp16)", "doc:payload", b"0123456789abcdef\0\x02-1", &payload),
        ("a:decimal(3) b:u64le", "v:json(decimal)", b"1e212345678", b"\"2.5\""),
        ("text:text", "Scalars", "é\0".as_bytes(), &scalars().0),
        ("0x02", "json", b"\x02", b"{}"),
    ];
    let extras = [
        "history = true\n[[index]]\ntable = 't'\non = ['b', 'scalars.text']",
        "constants = { c = 'x' }\nrename = { n = 'order' }\nrequire = ['order']",
        "primary_key = ['a', 'b']\n[[skip]]\nkey = '0x09 u8'\nvalue = 'empty'",
        "exact = true\nversions = [1]\n[[entry]]\ntable = 'u'\nstore = 'r'\nkey = 'k:u8'\nvalue = 'u32'",
    ];
    let extras = extras.into_iter().chain(std::iter::repeat(""));
    let seed = |((key, value, key_bytes, value_bytes), extra)| {
        let text = format!(
            "store = 's'\n[[entry]]\ntable = 't'\nkey = \"{key}\"\nvalue = '{value}'\n{extra}"
        );
        join(1, &[text.as_bytes(), key_bytes, value_bytes])
    };
    entries.into_iter().zip(extras).map(seed).collect()
}

/// A message, which the mode wraps in up to 127 others.
pub(crate) const PROTOBUF: Target =
    Target { name: "protobuf", run: protobuf, seeds: protobuf_seeds };

fn protobuf(input: &[u8]) -> bool {
    static DECODER: LazyLock<LayoutDecoder> = LazyLock::new(|| {
        let text = "store = 's'\nentry = [
            { table = 'a', key = '0x00', value = 'All' }, { table = 'b', key = '0x01', value = 'Scalars' }]";
        Layout::parse("fuzz.toml", text).unwrap().decoder(&TYPES, None).unwrap()
    });
    let (&mode, message) = input.split_first().unwrap_or((&0, &[]));
    let wrapped = (128..mode).fold(message.to_vec(), |inner, _| Message::new().bytes(2, inner).0);
    let documents = [TYPES.message_to_json("All", &wrapped), TYPES.any_to_json(message)];
    documents.into_iter().flatten().for_each(|document| check_value(&Value::Json(document.json)));
    decode(&*DECODER, "s", &[0], &wrapped).is_some()
        | decode(&*DECODER, "s", &[1], message).is_some()
}

fn protobuf_seeds() -> Vec<Vec<u8>> {
    vec![join(0, &[scalars()]), join(0, &[all()]), join(180, &[all()])]
}

/// Two keys and a value. The mode chooses the fields of the primary key, and how times are written.
pub(crate) const ORM: Target = Target { name: "orm-keys", run: orm, seeds: orm_seeds };

const ORM_KEYS: [(&str, &[u8]); 7] = [
    ("text,data", b"a\0b"),
    ("data,flag,text", b"\x01a\x01b"),
    ("u64,u32", b"\x40\x00\x40\x00\x00\x07"),
    ("i32,s64", b"123412345678"),
    ("f32,sf64,colour", b"123412345678\x02"),
    ("time,text", b"\x0e\xdc\xe5\xe8\x00\x00"),
    ("span,text", b"\x49\x79\xcb\x9e\x01\xbb\x9a\xc9\xff"),
];

fn orm(input: &[u8]) -> bool {
    static DECODERS: LazyLock<Vec<OrmDecoder>> = LazyLock::new(|| {
        let earlier = [TimeEncoding::Alpha, TimeEncoding::Beta];
        let keys = ORM_KEYS.iter().map(|key| (key.0, TimeEncoding::Final));
        let keys = keys
            .chain(earlier.into_iter().flat_map(|time| [5, 6].map(|at| (ORM_KEYS[at].0, time))));
        let decoder = |(fields, time): (&str, TimeEncoding)| {
            let table = Declaration::table("Scalars", 1, fields)
                .unique_index(1, "colour,span")
                .index(2, "u32");
            let builder = Schema::builder("s", &DESCRIPTORS).time_encoding(time);
            let table = if fields.starts_with("u64") { table.auto_increment() } else { table };
            builder.declare(table).build().unwrap().decoder().unwrap()
        };
        keys.map(decoder).collect()
    });
    let (mode, parts) = split(input);
    let decoder = &DECODERS[usize::from(mode) % DECODERS.len()];
    let keys = [parts[0], part(&parts, 1)];
    let [first, second] = keys.map(|key| decode(decoder, "s", key, part(&parts, 2)));
    assert!(
        first.is_none() || (first == second) == (keys[0] == keys[1]),
        "two keys name {first:?}"
    );
    first.is_some()
}

fn orm_seeds() -> Vec<Vec<u8>> {
    let alpha = b"\x80\0\0\0\0\0\0\x01\x80\0\0\x01";
    let times: [&[u8]; 4] = [alpha, alpha, ORM_KEYS[5].1, b"\x49\x79\xcb\x9e\x01\xc0\0\0\x01"];
    let keys = ORM_KEYS.iter().map(|key| key.1).chain(times).map(|key| [&[1, 0], key].concat());
    let value = [&[0x69][..], &1.5_f64.to_le_bytes()].concat();
    (0..).zip(keys).map(|(mode, key)| join(mode, &[&key, &key, &value])).collect()
}
