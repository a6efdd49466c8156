//! Key order is value order for the codecs that promise it; the others refuse ranges.

use std::collections::BTreeSet;
use std::fmt::Debug;

use prost_types::{Duration, Timestamp};
use rowcast_orm::{Declaration, Error, Key, PrefixOf, Scan, TimeEncoding};
use rowcast_testkit::Random;

use crate::sample::{self, Row};
use crate::worked_examples::holding;

/// Often at or beside a power of two, where codecs change their length.
fn number(random: &mut Random) -> u64 {
    let any = random.number() >> random.below(64);
    let edge = (1_u64 << random.below(64)).wrapping_add(random.below(3)).wrapping_sub(1);
    [any, edge, !any, !edge][random.below(4) as usize]
}

fn row(random: &mut Random, encoding: TimeEncoding) -> Row {
    let letters = ['\u{1}', 'a', 'b', 'é', '\u{ffff}', '😀'];
    let text: String = (0..random.below(4)).map(|_| letters[random.below(6) as usize]).collect();
    let (n, nanos) = (number(random), (number(random) % 1_000_000_000 * random.below(2)) as i32);
    let is_set = encoding == TimeEncoding::Alpha || random.below(20) > 0;
    let seconds = (number(random) % 315_537_897_600) as i64;
    let sign = if encoding == TimeEncoding::Beta { 1 } else { random.below(2) as i32 * 2 - 1 };
    Row {
        data: n.to_be_bytes()[..random.below(9) as usize].to_vec(),
        text,
        flag: n.is_multiple_of(2),
        u32: n as u32,
        u64: n,
        f32: n as u32,
        f64: n,
        i32: n as i32,
        s32: n as i32,
        sf32: n as i32,
        i64: n as i64,
        s64: n as i64,
        sf64: n as i64,
        time: is_set.then_some(Timestamp { seconds: seconds - 62_135_596_800, nanos }),
        span: is_set
            .then_some(Duration { seconds: seconds * i64::from(sign), nanos: nanos * sign }),
        ..Row::default()
    }
}

/// `field` as the primary key, and as an index, where the key's other field follows it.
fn check<K: Key + PrefixOf<K>, O: Ord + Clone + Debug>(
    field: &str,
    encoding: TimeEncoding,
    key: impl Fn(&Row) -> K,
    order: impl Fn(K) -> O,
) {
    let schema = (sample::builder().time_encoding(encoding))
        .declare(Declaration::table("sample.Keyed", 1, field))
        .declare(Declaration::table("sample.Indexed", 2, "id").auto_increment().index(1, field))
        .build()
        .unwrap();
    let keyed = schema.table::<Row, K>("sample.Keyed").unwrap();
    let indexed = schema.table::<Row, u64>("sample.Indexed").unwrap();
    let (database, mut random) = (holding(&schema, []), Random(field.len() as u64));
    let mut transaction = database.begin().unwrap();
    let rows: Vec<Row> = (0..400).map(|_| row(&mut random, encoding)).collect();
    for row in &rows {
        keyed.save(&mut transaction, row).unwrap();
        indexed.insert(&mut transaction, row).unwrap();
    }
    let sorted: BTreeSet<O> = rows.iter().map(|row| order(key(row))).collect();
    let scanned = |scan: Scan<Row, K>| {
        let rows = scan.rows(&transaction).unwrap();
        let mut values: Vec<O> = rows.map(|row| order(key(&row.unwrap()))).collect();
        values.dedup();
        values
    };
    let index = indexed.index::<K>(field).unwrap();
    let scans: [&dyn Fn() -> Scan<Row, K>; 2] = [&|| keyed.scan(), &|| index.scan()];
    for scan in &scans[..if field == "data" { 1 } else { 2 }] {
        assert!(scanned(scan()).iter().eq(&sorted), "{field}");
        for ends in rows.chunks(2).take(3) {
            let range = scanned(scan().above(key(&ends[0])).through(key(&ends[1])));
            let (low, high) = (order(key(&ends[0])), order(key(&ends[1])));
            assert!(
                range.iter().eq(sorted.iter().filter(|it| **it > low && **it <= high)),
                "{field}"
            );
        }
    }
}

#[test]
fn keys_sort_as_their_values_do() {
    macro_rules! plain {
        ($($field:ident)*) => {
            $(check(stringify!($field), TimeEncoding::Beta, |row| row.$field.to_owned(), |key| key);)*
        };
    }
    plain!(text data flag u32 u64 f32 f64 i32 s32 sf32 i64 s64 sf64);
    for encoding in [TimeEncoding::Alpha, TimeEncoding::Beta, TimeEncoding::Final] {
        let unset_last = (i64::MAX, 0);
        check(
            "time",
            encoding,
            |row| row.time,
            |it| it.map_or(unset_last, |t| (t.seconds, t.nanos)),
        );
        check(
            "span",
            encoding,
            |row| row.span,
            |it| it.map_or(unset_last, |t| (t.seconds, t.nanos)),
        );
    }
}

#[test]
fn a_range_within_an_unordered_field_is_refused() {
    let schema = sample::schema(TimeEncoding::Beta);
    let indexed = schema.table::<Row, u64>("sample.Indexed").unwrap();
    let paired = schema.table::<Row, (String, Vec<u8>)>("sample.Paired").unwrap();
    let database = holding(&schema, []);
    let view = database.view().unwrap();
    macro_rules! is_refused {
        ($scan:expr) => {
            matches!($scan.page(&view, 1, None), Err(Error::Unordered { .. }))
        };
    }
    let colours = indexed.index::<i32>("colour").unwrap();
    assert!(is_refused!(colours.scan().from(1)) && !is_refused!(colours.scan().prefix(1)));
    let spans = indexed.index::<Option<Duration>>("span").unwrap();
    assert!(is_refused!(spans.scan().below(Duration { seconds: -1, nanos: 0 })));

    let by_data = paired.unique_index::<(Vec<u8>, String)>("data,text").unwrap();
    assert!(is_refused!(by_data.scan().from((b"a", "x")).through((b"b", "y"))));
    assert!(!is_refused!(by_data.scan().from((b"a", "x")).through((b"a", "y"))));
    assert!(!is_refused!(by_data.scan().prefix(b"a").from((b"a", "x"))));
}
