//! Histories that Temporal's SDKs and tools wrote, against what its Python SDK counted in them.

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rowcast_testkit::shared;
use serde_json::Value;

use super::Desk;
use crate::harness::Outcome;

fn indexed(desk: Desk, file: &Path, flags: &str) -> Desk {
    let key = STANDARD.encode("test-key-test-key-test-key-test!");
    desk.save("sample.toml", format!("keys.test-key-id.base64 = {key:?}"));
    desk.run(format!("index {flags}").trim()).arg(file).succeeds();
    desk
}

fn check(desk: &Desk, expected: &Value, name: &str) {
    let run =
        expected["run_id"].as_str().map_or("true".to_owned(), |id| format!("run_id = '{id}'"));
    let shown = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    let cells = |names: &[&str]| {
        names.iter().map(|name| shown(&expected[name])).collect::<Vec<_>>().join("|")
    };
    let same = |sql: &str, expected: String| {
        assert_eq!(desk.text(&sql.replace('?', &run)), expected, "{name}: {sql}")
    };
    same(
        "select workflow_type, status, event_count from temporal_workflows where ?",
        cells(&["workflow_type", "final_status", "event_count"]),
    );
    same(
        "select count(*), count(case when is_search_attribute then 1 end), coalesce(sum(size), 0) from temporal_payloads where ?",
        cells(&["payload_count", "search_attribute_payload_count", "payload_data_bytes"]),
    );
    if !expected["workflow_id"].is_null() {
        same("select workflow_id from temporal_workflows where ?", cells(&["workflow_id"]));
    }
    for (field, sql) in [
        ("event_types", "select event_type, count(*) from temporal_events where ? group by 1"),
        ("encodings", "select encoding, count(*) from temporal_payloads where ? group by 1"),
        (
            "markers",
            "select attributes ->> 'marker_name', count(*) from temporal_events where ? and event_type = 'MARKER_RECORDED' group by 1",
        ),
    ] {
        let found = desk.text(&sql.replace('?', &run));
        let mut found: Vec<&str> = found.split("; ").filter(|row| !row.is_empty()).collect();
        let mut counts: Vec<String> = expected[field]
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, count)| format!("{key}|{count}"))
            .collect();
        found.sort_unstable();
        counts.sort();
        assert_eq!(found, counts, "{name}: {field}");
    }
    let count = |field: &str, keys: &[&str]| {
        keys.iter().filter_map(|key| expected[field][key].as_u64()).sum::<u64>().to_string()
    };
    same(
        "select count(*) from temporal_activities where ? and not is_local",
        count("event_types", &["ACTIVITY_TASK_SCHEDULED"]),
    );
    same(
        "select count(*) from temporal_activities where ? and not is_local and status = 'COMPLETED'",
        count("event_types", &["ACTIVITY_TASK_COMPLETED"]),
    );
    same(
        "select count(activity_type) from temporal_activities where ? and is_local",
        count("markers", &["LocalActivity", "core_local_activity"]),
    );
    same(
        "select count(*) from temporal_timers where ? and status = 'FIRED'",
        count("event_types", &["TIMER_FIRED"]),
    );
    same(
        "select count(*) from temporal_signals where ?",
        count("event_types", &["WORKFLOW_EXECUTION_SIGNALED"]),
    );
    same(
        "select count(update_name) from temporal_updates where ? and close_time is not null",
        count("event_types", &["WORKFLOW_EXECUTION_UPDATE_COMPLETED"]),
    );
    same(
        "select count(child_run_id) from temporal_child_workflows where ?",
        count("event_types", &["CHILD_WORKFLOW_EXECUTION_STARTED"]),
    );
    same(
        "select count(*) from temporal_nexus_operations where ?",
        count("event_types", &["NEXUS_OPERATION_SCHEDULED"]),
    );
}

#[test]
fn every_history_matches_its_figures_alike_in_both_sinks() {
    let Some(root) = shared("temporal") else { return };
    let mut runs = 0;
    for folder in ["public", "recorded"].map(|name| root.join(name)) {
        let all: Value =
            serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap();
        for (name, expected) in all.as_object().unwrap() {
            let desks: Vec<Desk> =
                Desk::each().map(|desk| indexed(desk, &folder.join(name), "")).collect();
            for expected in expected["items"].as_array().unwrap_or(&vec![expected.clone()]) {
                desks.iter().for_each(|desk| check(desk, expected, name));
                runs += 1;
            }
            assert_eq!(desks[0].dump(&[]), desks.last().unwrap().dump(&[]), "{name}");
        }
    }
    assert_eq!(runs, 53);
}

#[test]
fn every_form_of_a_run_gives_the_same_rows() {
    let Some(root) = shared("temporal/recorded") else { return };
    let desk = |file: &str, flags: &str| indexed(Desk::new(), &root.join(file), flags);
    let decrypted = desk("order.bin", "--keyring sample.toml");
    for twin in ["order.cli.json", "order.ui-encoded.json"] {
        assert_eq!(desk(twin, "--keyring sample.toml").dump(&[]), decrypted.dump(&[]), "{twin}");
    }
    let values = |desk: &Desk| {
        desk.dump(&["temporal_payloads", "temporal_histories"])
            + &desk.text("select event_id, path, value from temporal_payloads order by 1, 2")
    };
    assert!(
        values(&decrypted).contains("9223372036854775809")
            && values(&decrypted).contains("|card declined|")
    );
    for twin in ["order.cli-decoded.json", "order.ui-decoded.json", "order.ui-readable.json"] {
        assert_eq!(values(&desk(twin, "")), values(&decrypted), "{twin}");
    }

    let (exact, shorthand) =
        (desk("reset-twice.cli.json", ""), desk("reset-twice.http-shorthand.json", ""));
    assert_eq!(values(&exact).replace("9007199254740993", "9007199254740992"), values(&shorthand));
    assert_eq!(shorthand.text("select distinct is_exact from temporal_payloads"), "false");
    assert_eq!(
        indexed(shorthand, &root.join("reset-twice.cli.json"), "").dump(&[]),
        exact.dump(&[])
    );
}

#[test]
fn each_sdk_s_local_activities_are_rows() {
    let Some(root) = shared("temporal/public") else { return };
    for (file, row) in [
        (
            "go--local-activity.json",
            r#"helloworldActivity|COMPLETED|1|NULL|"Hello Workflow3!"|NULL"#,
        ),
        (
            "java--laSuccessfulCompletion_1_17.json",
            r#"Activity2|COMPLETED|NULL|["input",1]|"input1"|NULL"#,
        ),
        ("java--laRetriesAndFails_1_17.json", "ThrowIO|FAILED|NULL|[]|NULL|java.io.IOException"),
        (
            "typescript--otel_smorgasbord_1_13_2.json",
            r#"echo|COMPLETED|1|NULL|"local-activity"|NULL"#,
        ),
    ] {
        let sql = "select activity_type, status, attempt, input, result, failure_type from temporal_activities where is_local order by event_id limit 1";
        assert_eq!(indexed(Desk::new(), &root.join(file), "").text(sql), row, "{file}");
    }
}
