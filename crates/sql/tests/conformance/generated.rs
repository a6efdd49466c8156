//! Generated queries, which SQLite must answer as PostgreSQL does.
//!
//! `ROWCAST_TEST_QUERIES` sets how many there are.

use rowcast_sql::{Answer, Cell, Error, Reader};
use rowcast_table::{Change, Column, ColumnType, Decimal, Json, TableInfo, Value};
use rowcast_testkit::{Random, TestDb};

use crate::harness::{load, numbered, scripted, target};

const ROWS: usize = 12;
/// What a well-formed query can fail of.
const FAULTS: [&str; 3] = ["division by zero", "out of range", "overflow"];

/// Each `<name>` in a form stands for one of that rule's forms. The first few of a rule, as many
/// as it says, lead to no deep recursion.
#[rustfmt::skip]
const GRAMMAR: &[(&str, usize, &[&str])] = &[
    ("query", 0, &[
        "select <number> from t order by t.id",
        "select cast(<exact> as text) from t order by t.id",
        "select <exact> / <exact> from t order by id",
        "select <text> from t order by t.id",
        "select id from t where <test> order by id",
        "select <test> from t order by id",
        "select id from t order by 0 + <number> nulls first, id",
        "select id from t order by doc -> 'n' desc nulls last, id",
        "select <total> from t",
        "select <total> <operator> <total> from t",
        "select g, cast(<statistic>(<exact>) as text) from t group by g order by g",
        "select g from t group by g having <total> <comparison> <quoted> order by g",
        "select <statistic>(<number>) over (order by id <frame>) from t order by id",
        "select x, count(*) from (select <exact> as x from t) as s group by x order by x nulls last",
        "select count(*) from t group by 0 + <exact> order by 1",
        "select count(*) over (partition by <exact>) from t order by id",
        "select distinct <exact> from t order by 1 nulls last",
        "select <number> from t <compound> select <number> from t order by 1 nulls last",
        "select count(*) from (select <exact> as x from t) as a join (select <exact> as x from t) as b on a.x = b.x",
        "select count(*) from (select <exact> * 1.0 as x from t) as a join (select <numeric> + 0 as x from t) as b using (x)",
        "with s (id, x) as (select id, <exact> from t) select x / <exact literal> from s order by id",
    ]),
    ("total", 0, &[
        "<statistic>(<exact>)", "<statistic>(<exact>) filter (where <test>)", "<statistic>(<float>)",
        "count(*)", "count(distinct <exact>)", "sum(distinct <integer>)", "min(<integer>)",
        "round(max(<numeric>), 20)", "median(<integer> + id)", "round(median(<numeric> + id), 20)", "median(<float> + id)",
        "percentile_cont(<fraction>) within group (order by <number> <direction>)",
        "round(percentile_disc(<fraction>) within group (order by <numeric> <direction>), 20)",
    ]),
    ("statistic", 0, &["sum", "sum", "avg", "avg", "stddev", "stddev_pop", "variance", "var_pop"]),
    ("number", 2, &["<exact>", "<exact>", "<float>"]),
    ("exact", 2, &["<integer>", "<numeric>", "<numeric>"]),
    ("integer", 5, &[
        "id", "small", "big", "<integer literal>", "cast(doc ->> 'whole' as bigint)",
        "(<integer> <operator> <integer>)", "(<integer> % <integer>)", "(<integer> + '2')", "abs(<integer>)",
        "(- <integer>)", "cast(<number> as bigint)", "cast(<number> as integer)", "length(<text>)",
        "<choice>(<integer>, <integer>)", "case when <test> then 1 else 0 end",
    ]),
    ("numeric", 6, &[
        "amount", "amount", "price", "u", "<numeric literal>", "cast(doc ->> 'n' as numeric)",
        "(<numeric> <operator> <exact>)", "(<exact> <operator> <numeric>)", "(<numeric> / <exact>)",
        "(<numeric> % <exact>)", "(<numeric> <operator> <quoted>)", "div(<exact>, <exact>)", "(- <numeric>)",
        "<rounding>(<numeric>)", "round(<exact>, <places>)", "trunc(<exact>, <places>)",
        "cast(<number> as numeric)", "cast(<number> as numeric(40, 3))", "sqrt(abs(<numeric>))",
        "<choice>(<numeric>, <exact>)", "coalesce(<numeric>, <quoted>)",
        "case when <test> then <numeric> else <exact> end", "(select avg(<exact>) from t)",
        "<logarithm>(abs(<numeric>) + 0.001)", "log(2.5, abs(<numeric>) + 0.5)", "exp(<numeric> % 50)",
        "power(abs(<numeric>), <root>)", "<whole power>",
    ]),
    ("float", 2, &[
        "f", "cast(price as double precision)", "cast(<exact> as double precision)",
        "(<float> <operator> <number>)", "(<exact> <operator> <float>)", "<rounding>(<float>)",
        "<rounding>(<integer>)", "sqrt(abs(<integer>))", "power(<integer>, 2)", "<choice>(<float>, <number>)",
    ]),
    ("text", 3, &[
        "(doc ->> 'n')", "(doc ->> 'any')", "(doc -> 'inner' ->> 'whole')", "cast(<exact> as text)",
        "cast(f as text)", "cast(<test> as text)", "(<text> || <exact>)", "coalesce(<text>, 'none')",
    ]),
    ("test", 3, &[
        "(<number> <comparison> <number>)", "(<text> <comparison> <spelled>)", "(<exact> <comparison> <quoted>)",
        "(<quoted> <comparison> <number>)", "(<spelled> <comparison> <text>)", "(<text> = <text>)", "(<text> = label)",
        "(<text> <not> in (<spelled>, <spelled>))", "(<text> <not> between <spelled> and <spelled>)",
        "(<number> <not> between <number> and <number>)", "(<exact> <not> in (<exact>, <quoted>))",
        "(<number> <not> in (select <number> from t))", "(<number> is distinct from <number>)",
        "(doc -> 'n' <comparison> <quoted>)", "(not <test>)", "(<test> or <test>)", "(<test> = 'true')",
    ]),
    ("integer literal", 0, &["1", "2", "3", "7", "10", "100", "(-4)", "9999", "10000", "3000000000"]),
    ("numeric literal", 0, &[
        "1.0", "0.5", "100.0", "2.50", "(-0.003)", "1e6", "1e18", "1e-18", "0.0", "9999.9999", "12345678901234567890",
    ]),
    ("exact literal", 0, &["<integer literal>", "<numeric literal>"]),
    ("quoted", 0, &["'0'", "'1'", "'3'", "'-2'", "'1000'", "'129900'"]),
    ("spelled", 0, &["<quoted>", "'1.50'", "'1.5'", "'true'", "'false'", "'x'", "'03'", "'18446744073709551617'"]),
    ("operator", 0, &["+", "-", "*", "/"]),
    ("comparison", 0, &["=", "=", "<>", "<=", ">", ">="]),
    ("choice", 0, &["coalesce", "greatest", "least", "nullif"]),
    ("rounding", 0, &["abs", "sign", "round", "trunc", "floor", "ceil"]),
    ("logarithm", 0, &["ln", "log"]),
    ("root", 0, &["0.5", "1.25", "0.001"]),
    ("places", 0, &["0", "2", "18", "-2"]),
    ("fraction", 0, &["0", "0.1", "0.5", "0.99", "1"]),
    ("direction", 0, &["", "desc"]),
    ("not", 0, &["", "not"]),
    ("compound", 0, &["union", "union all", "intersect", "except"]),
    ("frame", 0, &["", "rows 2 preceding", "rows between 1 following and 3 following"]),
];

struct Generator {
    random: Random,
    /// PostgreSQL 16 changed how many decimals such a power has.
    whole_power: &'static str,
}

impl Generator {
    fn expand(&mut self, form: &str, depth: usize) -> String {
        let names_rule = |(start, _): (usize, &str)| {
            form[start + 1..].starts_with(|c: char| c.is_ascii_lowercase()).then_some(start)
        };
        let Some(start) = form.match_indices('<').find_map(names_rule) else {
            return form.to_owned();
        };
        let (name, rest) = form[start + 1..].split_once('>').unwrap();
        let chosen = match GRAMMAR.iter().find(|(rule, ..)| *rule == name) {
            Some((_, shallow, forms)) => {
                let count = if *shallow > 0 && depth > 4 { *shallow } else { forms.len() };
                forms[self.random.below(count as u64) as usize]
            }
            None if name == "whole power" => self.whole_power,
            None => panic!("no rule for {name}"),
        };
        let expanded = self.expand(chosen, depth + 1);
        format!("{}{expanded}{}", &form[..start], self.expand(rest, depth))
    }
}

fn fill(db: &TestDb) {
    let columns = [
        ("g", ColumnType::Text),
        ("label", ColumnType::Text),
        ("small", ColumnType::Int32),
        ("big", ColumnType::Int64),
        ("amount", ColumnType::Decimal),
        ("price", ColumnType::Decimal),
        ("u", ColumnType::Uint64),
        ("f", ColumnType::Float),
        ("doc", ColumnType::Json),
    ];
    let values = columns.map(|(name, ty)| Column::new(name, ty));
    let table = TableInfo::new("t", [Column::new("id", ColumnType::Int64)], values).unwrap();
    let mut random = Random(5);
    let row = |id: usize| {
        let mut digits = |most: u64| -> String {
            (0..=random.below(most)).map(|_| char::from(b'1' + random.below(9) as u8)).collect()
        };
        let decimal = |text: String| Value::from(text.parse::<Decimal>().unwrap());
        let n =
            ["1.50", "129900", "1e3", "-2", "18446744073709551617", "1.5", "0.30000000000000004"]
                [id % 7];
        let any =
            ["true", "\"3\"", "3", "null", "false", "\"x\"", "\"03\"", "\"true\"", "1"][id % 9];
        let doc =
            format!(r#"{{"n":{n},"any":{any},"whole":{0},"inner":{{"whole":{0}}}}}"#, id % 4 + 1);
        let mut row: Vec<Value> = vec![
            (id as i64 + 1).into(),
            ["a", "b", "c"][id % 3].into(),
            ["3", "true", "1.50", "x"][id % 4].into(),
            [3_i64, -7, 1000, 12][id % 4].into(),
            digits(9).parse::<i64>().unwrap().into(),
            decimal(digits(30)),
            decimal(format!("{}.{}", ["0", "-1", "25"][id % 3], digits(18))),
            [u64::MAX, 3, 1 << 63, 10][id % 4].into(),
            Value::Float([0.1, 2.5, -3.5, 1e15, 1e-5][id % 5]),
            Json::parse(doc.as_bytes()).unwrap().into(),
        ];
        // Each of these columns has a null in one row.
        if let Some(value) = row.get_mut(id).filter(|_| id > 1) {
            *value = Value::Null;
        }
        Change::Replace(row)
    };
    load(db, &scripted(table, (0..ROWS).map(row).collect()), &numbered(ROWS)).unwrap();
}

fn ask(reader: &mut Reader, sql: &str) -> Result<Vec<Vec<Cell>>, Error> {
    let mut answer = Answer::default();
    reader.query(sql, &mut answer).map(|()| answer.rows)
}

#[test]
fn sqlite_answers_generated_queries_as_postgres_does() {
    let (sqlite, Some(postgres)) = (TestDb::sqlite(), TestDb::postgres()) else { return };
    let [mut sqlite, mut postgres] = [&sqlite, &postgres].map(|db| {
        fill(db);
        Reader::open(&target(db)).unwrap()
    });
    let is_before_16 = "select cast(current_setting('server_version_num') as integer) < 160000";
    let whole_power = match ask(&mut postgres, is_before_16).unwrap() == [[Cell::Bool(true)]] {
        true => "power(abs(<numeric>) % 100 + 0.5, <places>)",
        false => "round(power(round(<numeric>), 2))",
    };
    let count = std::env::var("ROWCAST_TEST_QUERIES").map_or(1000, |count| count.parse().unwrap());
    let (mut answered, mut differences) = (0, Vec::new());
    for seed in 0..count {
        let sql = Generator { random: Random(seed), whole_power }.expand("<query>", 0);
        match (ask(&mut postgres, &sql), ask(&mut sqlite, &sql)) {
            (Ok(expected), Ok(found)) if expected == found => answered += 1,
            // Which rows a database evaluates is its own choice, and SQLite's `integer` has 64 bits.
            (Err(error), _) if FAULTS.iter().any(|fault| error.to_string().contains(fault)) => {}
            (expected, found) => {
                differences.push(format!("{sql}\n  PostgreSQL: {expected:?}\n  SQLite: {found:?}"))
            }
        }
    }
    differences.sort_by_key(String::len);
    let shortest = &differences[..differences.len().min(12)];
    assert!(
        differences.is_empty(),
        "{} differ, such as:\n{}",
        differences.len(),
        shortest.join("\n")
    );
    assert!(answered > count * 3 / 4, "only {answered} of {count} have an answer");
}
