//! `rowcast sql`.

use rowcast_testkit::TestDb;
use serde_json::json;

use crate::harness::{Outcome, index, query, repository, rowcast, sample};

fn with_samples() -> Vec<TestDb> {
    let keyring = repository("examples/sample-keyring.toml");
    let fill = |db: &TestDb| {
        index(db, &sample(), &[]).succeeds();
        index(db, &repository("examples/histories"), &["--keyring", keyring.to_str().unwrap()])
            .succeeds();
    };
    TestDb::each().into_iter().inspect(fill).collect()
}

#[test]
fn what_analysts_type_has_one_answer_and_estimates_are_marked() {
    for db in with_samples() {
        for (value, from, expected) in [
            (
                "count(*)",
                "temporal_workflows where input -> 0 ->> 'total_cents' = '129900'",
                json!(1),
            ),
            ("count(*)", "temporal_events where attributes ->> 'attempt' = '1'", json!(19)),
            (
                "count(*)",
                "(select denom from bank_balances group by denom having count(*) > '0') d",
                json!(2),
            ),
            (
                "sum(cast(input -> 0 ->> 'total_cents' as bigint)) / 1000",
                "temporal_workflows",
                json!("135.95"),
            ),
            ("sum(event_count) / count(*)", "temporal_workflows", json!("12.8")),
            (
                "round(cast(percentile_cont(0.5) within group (order by event_count) as numeric), 2)",
                "temporal_workflows",
                json!("12"),
            ),
            (
                "round(100.0 * count(*) filter (where amount > 1e9) / count(*), 2)",
                "bank_balances",
                json!("41.06"),
            ),
            ("avg(amount)", "bank_balances", json!("20345062607733292784391")),
            ("round(100.0 * max(amount) / sum(amount), 4)", "bank_balances", json!("28.39")),
        ] {
            assert_eq!(
                query(&db, &format!("select {value} as v from {from}")),
                json!([{"v": expected}]),
                "{value}"
            );
        }

        let print = |format: &str, sql: &str| {
            rowcast(&["sql", "--format", format, "--db", &db.address, sql]).succeeds()
        };
        let sql = "select cast(1 as double precision) / 4 as estimate, 1 / 4.0 as exact";
        assert_eq!(print("table", sql), "estimate  exact\n--------  -----\n   ~0.25   0.25\n");
        assert_eq!(print("csv", sql), "estimate,exact\n0.25,0.25\n");
        assert!(!print("table", "select duration_seconds from temporal_workflows").contains('~'));
        assert_eq!(
            print("csv", "select 'x;=1+1' as t union all select null"),
            "t\n\"x;'=1+1\"\n\"\"\n"
        );
    }
}
