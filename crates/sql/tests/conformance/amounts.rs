//! Numbers in queries: by known answers, and by PostgreSQL's against SQLite's.

use std::process::Command;

use rowcast_table::{Change, Column, ColumnType, Decimal, Json, TableInfo};
use rowcast_testkit::{Random, TestDb, skip};

use crate::harness::{cells, load, numbered, scripted, text};

/// Table `b` holds these amounts, each with an `id`, a group `g`, a uint64 `u` and a JSON copy.
fn fill(db: &TestDb, amounts: &[String]) {
    let columns = [
        ("g", ColumnType::Text),
        ("amount", ColumnType::Decimal),
        ("u", ColumnType::Uint64),
        ("doc", ColumnType::Json),
    ];
    let values = columns.map(|(name, ty)| Column::new(name, ty));
    let mut table = TableInfo::new("b", [Column::new("id", ColumnType::Int64)], values).unwrap();
    table.add_index(&["g", "amount"]).unwrap();
    let rows = amounts.iter().zip(0_i64..).map(|(amount, id)| {
        let uint = [u64::MAX, 1 << 63, 9, 10, 10_u64.pow(19)][id as usize % 5] - id as u64 / 5;
        let doc = format!(r#"{{"amount":"{amount}","n":{id},"even":{}}}"#, id % 2 == 0);
        let doc = Json::parse(doc.as_bytes()).unwrap();
        let group = ["x", "yy", "z"][id as usize % 3];
        Change::Replace(vec![
            id.into(),
            group.into(),
            amount.parse::<Decimal>().unwrap().into(),
            uint.into(),
            doc.into(),
        ])
    });
    load(db, &scripted(table, rows.collect()), &numbered(amounts.len())).unwrap();
    db.execute("create view totals (name, total) as select g, sum(amount) from b group by g");
}

/// The first two are equal as floats.
fn known() -> [String; 5] {
    ["100000000000000000000000001", "100000000000000000000000002", "9", "10", "-0.5"]
        .map(String::from)
}

fn seeded() -> Vec<String> {
    let mut random = Random(11);
    let amount = |id: usize| {
        let length = 1 + random.below(78);
        let mut digits = |count: u64| {
            (0..count).map(|_| char::from(b'0' + random.below(10) as u8)).collect::<String>()
        };
        let fraction =
            if id.is_multiple_of(4) { format!(".{}", digits(18)) } else { String::new() };
        format!("{}1{}{fraction}", if id.is_multiple_of(7) { "-" } else { "" }, digits(length - 1))
    };
    known().into_iter().chain((0..40).map(amount)).collect()
}

const KNOWN_ANSWERS: &[(&str, &str)] = &[
    ("select id from b order by amount desc", "1 0 3 2 4"),
    (
        "select cast(doc ->> 'amount' as numeric) * 1e-18 from b where id = 0",
        "100000000.000000000000000001",
    ),
    ("select 100000000000000000000000001 / 1e18, 1500000000000000001 / 1e18", "100000000|1.5"),
    (
        "select 1 / 3.0, 2 / 3, 1e-18 / 7, 10 / 4.0",
        "0.33333333333333333333|0|0.000000000000000000142857142857142857|2.5",
    ),
    (
        "select avg(amount), avg(id), median(amount), median(id) from b where id > 0",
        "25000000000000000000000005.1|2.5|9.5|2.5",
    ),
    ("select sum(id) / count(*), sum(1) / 2, sum(id) / 4 from b", "2|2|2.5"),
    ("select round(100.0 * count(*) filter (where amount > 9) / count(*), 2) from b", "60"),
    (
        "select greatest(amount, 9.5, null), least(amount, '9.5'), greatest(id, 3) from b where id = 2",
        "9.5|9|3",
    ),
    (
        "select power(amount, 30), power(2, 10), round(power(amount, 0.5), 9) from b where id = 3",
        "1000000000000000000000000000000|1.024e3|3.16227766",
    ),
    (
        "select stddev(id), var_pop(id), stddev(amount) filter (where id < 2) from b",
        "1.5811388300841897|2|0.7071067811865475244",
    ),
    (
        "select percentile_cont(0.1) within group (order by id), percentile_disc(0.2) within group (order by amount desc) from b",
        "4e-1|100000000000000000000000002",
    ),
    ("select id from b where doc ->> 'n' = '2' or doc ->> 'even' = 'false' order by id", "1 2 3"),
    ("select count(*) from (select g from b group by g having count(*) > '1') as t", "2"),
    (
        "select count(distinct x), cast(1.50 as text) from (select 1.0 as x union all select 1.00) as t",
        "1|1.50",
    ),
    (
        "with p as (select 0.05 as rate, 1e26 as low) select amount * rate from b, p where amount > low + 1",
        "5000000000000000000000000.1",
    ),
    (
        "with p (keep) as (select 1 - 1e-18) select amount * keep from b, p where id = 3",
        "9.99999999999999999",
    ),
    ("select amount * abs(1e-18 - 1) from b where id = 3", "9.99999999999999999"),
    ("select amount * ((id + 0.5) / 10) from b where id = 3", "3.5"),
    ("select amount * (1 / 100.0) from b where id = 0", "1000000000000000000000000.01"),
    (
        "select cast(amount as double precision) / (select sum(amount) from b where id = 3) from b where id = 2",
        "9e-1",
    ),
    (
        "select count(*) from b where amount > (select avg(cast(amount as double precision)) from b)",
        "2",
    ),
    (
        "select cast(round(100.0 * count(*) / 3) as integer), max(amount) from b",
        "167|100000000000000000000000002",
    ),
    (
        "select sum(amount), min(amount), max(amount) from b",
        "200000000000000000000000021.5|-0.5|100000000000000000000000002",
    ),
    ("select g from b group by g order by sum(amount) desc", "x yy z"),
    (
        "select g, sum(amount) as total from b group by g order by total",
        "z|9 yy|100000000000000000000000001.5 x|100000000000000000000000011",
    ),
    ("select g from b group by g having sum(amount) > 100000000000000000000000002", "x"),
    ("select id from b where amount = 100000000000000000000000001", "0"),
    ("select id from b where amount > 1e26 + 1", "1"),
    ("select id from b where amount > 10000000000000 * 1e13 + 1", "1"),
    ("select id from b where amount in (9.0, 1e1, -0.50) order by id", "2 3 4"),
    ("select id from b where amount between 9.5 and '11'", "3"),
    (
        "select amount + 1, amount * 3 - 0.5, amount % 7, -amount from b where id = 0",
        "100000000000000000000000002|300000000000000000000000002.5|3|-100000000000000000000000001",
    ),
    (
        "select amount / 1e18, amount / 1000 * 2, div(amount, 3) from b where id = 0",
        "100000000|200000000000000000000000|33333333333333333333333333",
    ),
    (
        "select round(amount), floor(amount), ceil(amount), trunc(amount), abs(amount), sign(amount) from b where id = 4",
        "-1|-1|0|0|0.5|-1",
    ),
    (
        "select u from b order by u",
        "9 10 9223372036854775808 10000000000000000000 18446744073709551615",
    ),
    (
        "select max(u), sum(u) from b where u > 9223372036854775807",
        "18446744073709551615|37670116110564327423",
    ),
    ("select name from totals order by total", "z yy x"),
    ("select sum(cast(doc ->> 'amount' as numeric)) from b", "200000000000000000000000021.5"),
    (
        "select case when amount > 9 then 'whale' else 'z' end as size from b group by 1 order by size",
        "whale z",
    ),
    ("select id from b order by cast(amount as text) desc limit 1", "2"),
    ("select sum(amount), coalesce(sum(amount), 0) from b where id < 0", "null|0"),
    ("select 18446744073709551616 + 1, count(*) / 2 from b", "18446744073709551617|2"),
];

const MORE_QUERIES: &[&str] = &[
    "select * from b order by 3",
    "select b.* from b order by amount * amount, id",
    "select id, sum(amount) over (order by amount rows between 2 preceding and current row) from b order by id",
    "select id, rank() over w, lag(amount, 1, 0) over w as before from b window w as (partition by g order by amount desc) order by before, id",
    "select g, sum(distinct amount) filter (where amount > 0), count(distinct amount) from b group by g order by 2",
    "select id from b where amount > (select sum(amount) from b where id < 2) order by id",
    "select id from b where amount in (select id + 1 from b) order by id",
    "select id from b where id in (select amount from b) order by id",
    "select id from b where not exists (select 1 from b as c where c.amount > b.amount and c.g = b.g) order by id",
    "select id from b where (amount, id) < (100000000000000000000000002, 0) order by id",
    "select amount from b union select 9 union select u from b union all select 0.25 order by 1",
    "select * from (select id from b) as t union select amount from b order by 1",
    "select x.*, 1 from (select count(*), 2 as n from b) as x union all select * from (select sum(id) from b) as y, (select 0.5 as h, 1.5 as k) as z",
    "select id from b except select amount from b order by id",
    "select x from (select coalesce(nullif(amount, 9), 100) as x from b) as t order by x",
    "select x.id, y.id from b x join b y on x.amount = y.amount + 1 order by 1, 2",
    "select id, other from (select * from b join (select amount, id as other from b) as c using (amount)) as t order by amount",
    "select * from b natural left join (select id, amount * 2 as twice from b where id > 9) as c order by twice nulls first, id",
    "with t (g, s) as (select g, sum(amount) from b group by g), v as (select max(s) as top from t) select g, top - s from t, v order by 2",
    "with recursive p (n, v) as (select 1, (select amount from b where id = 2) union all select n + 1, v * v from p where v < 1e60) select v from p order by v desc",
    "with limits (low) as (values (100000000000000000000000001), (5)) select count(*) from b, limits where amount > low",
    "select case id % 2 when 0 then amount else id end as v from b order by v, id",
    "select case amount when 9 then 'nine' when 1e1 then 'ten' end from b order by id",
    "select round(amount, 3), round(amount, -2), trunc(amount, 1), mod(amount, -7), div(amount, 0.3), amount - u from b order by id",
    "select id from b where amount is distinct from 10 and amount is not null and u <> 10 and u >= 9223372036854775808 order by id",
    "select x.id, y.id from b x, b y where x.u < y.u and x.id < 6 and y.id < 6 order by 1, 2",
    "select string_agg(g, '' order by amount) from b",
    "select cast(amount as bigint) + 1 from b where amount between -1 and 100 order by 1",
    "select \"amount\" as \"A b\" from b as \"T\" order by \"A b\" limit 3 offset 2",
    "select id as amount from b order by amount desc",
    "select name, total / 100 from totals where total <> 0 order by 2",
];

#[test]
fn known_answers() {
    for db in TestDb::each() {
        fill(&db, &known());
        for (sql, expected) in KNOWN_ANSWERS {
            assert_eq!(text(&db, sql), *expected, "{}: {sql}", db.address);
        }
    }
}

#[test]
fn sqlite_answers_as_postgres_does() {
    let (sqlite, Some(postgres)) = (TestDb::sqlite(), TestDb::postgres()) else { return };
    fill(&sqlite, &seeded());
    fill(&postgres, &seeded());
    for sql in MORE_QUERIES {
        let expected = text(&postgres, sql);
        assert!(!expected.is_empty(), "{sql}");
        assert_eq!(text(&sqlite, sql), expected, "{sql}");
    }
}

#[test]
fn what_has_no_answer_is_an_error_and_not_a_null() {
    for db in TestDb::each() {
        fill(&db, &known());
        for (sql, cause) in [
            ("select amount / 0 from b", "division by zero"),
            ("select 1 / id from b", "division by zero"),
            ("select 1 % id from b", "division by zero"),
            ("select 1 / cast(id as double precision) from b", "division by zero"),
            ("select div(amount, 0) from b", "division by zero"),
            ("select count(*) * 4000000000000000001 from b", "out of range"),
            ("select cast(amount as bigint) from b", "out of range"),
            ("select cast(1e300 as double precision) * 1e300", "out of range"),
            ("select sqrt(amount) from b", "negative"),
            ("select ln(id) from b", "logarithm"),
            ("select power(amount, 0.5) from b", "complex"),
            ("select percentile_cont(50) within group (order by id) from b", "between 0 and 1"),
            ("select id from b where id = 'one'", "one"),
            ("select cast(g as double precision) from b", "x"),
        ] {
            let message = cells(&db, sql).unwrap_err().to_string();
            assert!(message.contains(cause), "{sql}: {message}");
        }
    }
}

/// Were an operand written twice at each step, none of these would end.
#[test]
fn long_chains_are_answered() {
    for db in TestDb::each() {
        fill(&db, &known());
        for (start, step, answer) in [
            ("(id * 1e40 + 0.0)", "@ / 10", "3"),
            ("(id + 0.5)", "@ / 10 * 10", "3.5"),
            ("id", "- (- @)", "3"),
            ("id", "coalesce(@, 0.5) * 1", "3"),
            ("id", "case when id > 0 then @ + 0.0 end", "3"),
            ("id", "greatest(nullif(@, 0), 1.0)", "3"),
            ("id", "cast(cast(cast(@ as text) as json) ->> 0 is null as integer)", "1"),
        ] {
            let chain = (0..40).fold(start.to_owned(), |inner, _| step.replace('@', &inner));
            assert_eq!(text(&db, &format!("select {chain} from b where id = 3")), answer, "{step}");
        }
        // SQLite writes a subquery's expression out wherever its column is used.
        for (start, step, answer) in
            [("id * 1e40", "x / 10", "3"), ("g", "cast(doc ->> 'even' = x as text)", "true")]
        {
            let first = format!("select {start} as x, doc from b where id = 3");
            let chain = (0..40)
                .fold(first, |inner, _| format!("select {step} as x, doc from ({inner}) as t"));
            assert_eq!(text(&db, &format!("select x from ({chain}) as t")), answer, "{step}");
        }
        let nested = (0..40).fold("select 1 as n".to_owned(), |inner, level| {
            format!("with t{level} as ({inner}) select n from t{level} union select 1")
        });
        assert_eq!(text(&db, &nested), "1");
    }
}

#[test]
fn what_only_sqlite_accepts_is_exact_or_refused_too() {
    let db = TestDb::sqlite();
    fill(&db, &known());
    db.execute("create table copy (amount text); insert into copy values ('100000000000000000000000001'), ('1')");
    for (sql, expected) in [
        (
            "select sum(doc ->> 'amount') from b where doc ->> 'amount' > 9",
            "200000000000000000000000013",
        ),
        (
            "select sum(value) from b, json_each(b.doc) where key = 'amount'",
            "200000000000000000000000021.5",
        ),
        (
            "select amount * ((unixepoch('1970-01-01 00:02:30') - 0) / 100) from b where id = 3",
            "10",
        ),
        ("select amount * min(1 - 1e-18, 2) from b where id = 3", "9.99999999999999999"),
        ("select amount * (select min(1 - 1e-18, 2)) from b where id = 3", "9.99999999999999999"),
        (
            "select amount * (select coalesce(1 - 1e-18, 2)) from b where id = 3",
            "9.99999999999999999",
        ),
        ("select amount * round(1 - 1e-18, 18) from b where id = 3", "9.99999999999999999"),
        ("select amount * (select -1e-400) < 0 from b where id = 3", "true"),
        (
            "select avg(ok) from (select case when id > 3 then 1 else 0 end * 100.0 as ok from b)",
            "20",
        ),
        ("with p as (select 60 * 60.0 as hour) select 7200 / hour from p", "2"),
        ("select -0.5 union all select avg(id) / 8.0 from b", "-0.5 0.25"),
        ("select count(*) from b where amount > 0xFFFFFFFFFFFFFFFF", "2"),
        ("select value ->> 0 from json_each('[[\"a\"],[5],[7]]') where value ->> 0 <> 5", "a 7"),
        (
            "select value ->> 0 from json_each('[[\"a\"],[5],[7]]') where value ->> 0 not in (5, 7)",
            "a",
        ),
        (
            "select json_object(json_extract('[\"k\"]', '$[0]'), json_extract('[[9223372036854775809]]', '$[0]'))",
            r#"{"k":[9223372036854775809]}"#,
        ),
        (
            "select id from b where doc ->> 'even' and doc ->> 'even' = true and doc ->> 'n' > 1",
            "2 4",
        ),
        ("select id from b where doc ->> 'even' = 0 and json_extract(doc, '$.n') = '3'", "3"),
        ("select count(*) from b, json_each(doc) where value = '4'", "1"),
        ("select printf('%d %.1f', sum(id), avg(id)), json_array(1.50) from b", "10 2.0|[1.50]"),
        ("select printf('%d%% %*.2f', count(*), 6, 100.0 * count(*) / 7) from b", "5%  71.43"),
        ("select strftime('%s', '1970-01-01 01:30') / 3600", "1"),
        ("select percentile_cont(id, 0.5), power(10.0, -18) from b", "2e0|0.000000000000000001"),
        ("select sum(amount) from copy", "100000000000000000000000002"),
        (
            "select g, sum(amount) t from b group by g having t > 100000000000000000000000002",
            "x|100000000000000000000000011",
        ),
        ("select max(amount, 9.5), iif(id = 2, amount, 1) + 1 from b where id = 2", "9.5|10"),
        ("select decimal_sum(amount) from b group by g order by 1 limit 1", "9"),
    ] {
        assert_eq!(text(&db, sql), expected, "{sql}");
    }
    for sql in [
        "select total(amount) from b",
        "select printf('%d', amount) from b",
        "select printf('%.0f', sum(id) + 7722483000000094907) from b",
        "select amount & 1 from b",
        "select cast('2024-06-09' as timestamp) - cast('2024-06-01' as timestamp)",
        "select cast('2024-06-09' as date) - cast('2024-06-01' as date)",
        "select b - a from (select date('2024-06-01') as a, datetime('2024-06-09') as b)",
        "select avg(cast('2024-06-09' as timestamp))",
        "select -cast('2024-06-09' as timestamp)",
        "select cast(cast('2024-06-09' as timestamp) as bigint)",
        "select (cast('2024-06-01' as timestamp), 1) in (values ('2024-06-01', 1))",
        "select cast(amount as date) from b",
        "select (select sum(amount), 1 from b) > (select amount, 1 from b)",
        "select id from b where (id = 1) = 'maybe'",
        "select sum(id) over (order by amount range 1 preceding) from b",
    ] {
        assert!(cells(&db, sql).is_err(), "{sql}");
    }
}

#[test]
fn the_stock_shell_agrees_with_our_collation_and_other_clients_get_an_error() {
    let db = TestDb::sqlite();
    fill(&db, &seeded());
    let other_client = rusqlite::Connection::open(db.file().unwrap()).unwrap();
    assert_eq!(
        other_client
            .query_row("select amount from b where g = 'z' order by id", [], |row| row
                .get::<_, String>(0))
            .unwrap(),
        "9"
    );
    assert_eq!(
        other_client.query_row("select count(*) from b", [], |row| row.get::<_, i64>(0)).unwrap(),
        45
    );
    assert!(other_client.prepare("select id from b order by amount").is_err());

    let script = "pragma integrity_check; select id from b order by amount";
    let output = Command::new("sqlite3")
        .args(["-batch", "-list", "-noheader", &db.address, script])
        .output();
    let Some(output) = output.ok().or_else(|| skip("the sqlite3 shell")) else { return };
    let answer =
        String::from_utf8(output.stdout).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(answer, format!("ok {}", text(&db, "select id from b order by amount")));
}

#[test]
fn an_index_on_a_json_path_finds_strings_numbers_and_booleans() {
    let mut table = TableInfo::new(
        "j",
        [Column::new("id", ColumnType::Int64)],
        [Column::new("doc", ColumnType::Json)],
    )
    .unwrap();
    table.add_index(&["doc.k"]).unwrap();
    let values = ["7", "\"7\"", "7.0", "true", "1", "\"true\""].map(String::from).into_iter();
    let rows =
        values.chain((0..500).map(|n| format!("\"other {n}\""))).zip(0_i64..).map(|(value, id)| {
            let doc = Json::parse(format!(r#"{{"k":{value}}}"#).as_bytes()).unwrap();
            Change::Replace(vec![id.into(), doc.into()])
        });
    let db = TestDb::sqlite();
    load(&db, &scripted(table, rows.collect()), &numbered(506)).unwrap();
    for (test, expected) in [
        ("= '7'", "0 1"),
        ("in ('true', '7.0')", "2 3 5"),
        ("< '7.1'", "0 1 2 4"),
        (">= 't'", "3 5"),
    ] {
        let sql = format!("select id from j where doc ->> 'k' {test} order by id + 0");
        assert_eq!(text(&db, &sql), expected, "{test}");
        let plan = text(&db, &format!("explain query plan {sql}"));
        assert!(plan.contains("INDEX j_doc_k"), "{test}: {plan}");
    }
}

#[test]
fn numbers_in_json_keep_their_digits() {
    let table = TableInfo::new(
        "j",
        [Column::new("id", ColumnType::Int64)],
        [Column::new("doc", ColumnType::Json)],
    );
    let doc = Json::parse(br#"[{"big":9223372036854775809,"long":0.30000000000000004}]"#).unwrap();
    let decoder = scripted(table.unwrap(), vec![Change::Replace(vec![1.into(), doc.into()])]);
    for db in TestDb::each() {
        load(&db, &decoder, &numbered(1)).unwrap();
        let sql = "select doc -> 0 ->> 'big', cast(doc -> 0 ->> 'big' as numeric) + 1, cast(doc -> 0 -> 'long' as numeric) * 10,
            cast(doc -> 0 ->> 'big' as numeric) = 9223372036854775808, cast(doc -> 0 ->> 'long' as numeric) > 0.3 from j";
        assert_eq!(
            text(&db, sql),
            "9223372036854775809|9223372036854775810|3.0000000000000004|false|true"
        );
    }
}
