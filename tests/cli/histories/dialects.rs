//! Histories that other tools have reordered or reshaped.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rowcast_sql::Cell;
use rowcast_testkit::shared;
use serde_json::{Value, json};

use super::{Desk, history, plain, run_of};
use crate::harness::Outcome;

#[test]
fn the_shared_cases_give_their_rows_or_are_refused() {
    let Some(cases) = shared("../cases") else { return };
    for name in ["details-form", "newest-first", "cadence"] {
        let (desk, folder) = (Desk::new(), cases.join(name));
        let case: Value =
            serde_json::from_slice(&fs::read(folder.join("case.json")).unwrap()).unwrap();
        let mut index = desk.run("index");
        index.arg(folder.join("histories"));
        if let Some(word) = case["or_refused_naming"].as_str() {
            assert_eq!(index.fails(&[word]).matches(word).count(), 2);
            assert!(desk.db.contents().is_empty());
            continue;
        }
        index.succeeds();
        for check in case["checks"].as_array().unwrap() {
            let rows: Vec<Vec<String>> = serde_json::from_value(check["rows"].clone()).unwrap();
            let rows: Vec<String> = rows.iter().map(|row| row.join("|")).collect();
            let found = desk.text(check["sql"].as_str().unwrap());
            assert_eq!(found.replace("NULL", ""), rows.join("; "), "{name}");
        }
    }
}

fn tables_of(files: &[Vec<u8>]) -> Desk {
    let desk = Desk::new();
    for (number, file) in files.iter().enumerate() {
        desk.save(&format!("all/page{number}.json"), file);
    }
    desk.run("index all").succeeds();
    desk
}

#[test]
fn events_may_come_in_any_order() {
    let [events, other] = ["w", "other"].map(|id| run_of(id, &[plain("1")]));
    let ascending = tables_of(&[history(&events).into()]);
    let [newest_first, other_newest_first] =
        [&events, &other].map(|events| events.iter().rev().cloned().collect::<Vec<_>>());
    let lines =
        |events: &[Value]| events.iter().map(|event| format!("{event}\n")).collect::<String>();
    let page = |events: &[Value], token: &str| {
        json!({ "history": { "events": events }, "nextPageToken": token }).to_string().into_bytes()
    };
    let Cell::Bytes(binary) = &ascending.rows("select history from temporal_histories")[0][0]
    else {
        panic!("no history")
    };
    let mut binary_events: Vec<Vec<u8>> = rowcast_proto::wire::fields(binary)
        .map(|field| match field.unwrap().1 {
            rowcast_proto::wire::Wire::Bytes(event) => {
                rowcast_testkit::proto::Message::new().bytes(1, event).0
            }
            _ => panic!("not an event"),
        })
        .collect();
    binary_events.reverse();
    let forms: [Vec<Vec<u8>>; 6] = [
        vec![history(&newest_first).into()],
        vec![json!(newest_first).to_string().into()],
        vec![lines(&newest_first).into()],
        vec![page(&newest_first[..2], "AQ=="), page(&newest_first[2..], "")],
        vec![history(&[2, 0, 4, 1, 3].map(|at| events[at].clone())).into()],
        vec![binary_events.concat()],
    ];
    for (number, files) in forms.iter().enumerate() {
        assert_eq!(tables_of(files).dump(&[]), ascending.dump(&[]), "form {number}");
    }

    let both = tables_of(&[history(&[events, other].concat()).into()]).dump(&[]);
    let two = [&newest_first[..], &other_newest_first].concat();
    for form in [history(&two), lines(&two)] {
        assert_eq!(tables_of(&[form.into()]).dump(&[]), both);
    }
    let desk = Desk::new();
    desk.run("index")
        .arg(desk.save("a.json", history(&newest_first[..3])))
        .fails(&["begins at event 3"]);
}

/// `events` with their attributes under the member that `wrap` makes of their name and value.
fn reshaped(events: &[Value], wrap: impl Fn(&str, Value) -> (&'static str, Value)) -> String {
    let reshape = |event: &Value| {
        let mut event = event.as_object().unwrap().clone();
        let name = event.keys().find(|name| name.ends_with("EventAttributes")).unwrap().clone();
        let (holder, attributes) = wrap(&name, event.remove(&name).unwrap());
        event.insert(holder.to_owned(), attributes);
        Value::Object(event)
    };
    Value::from_iter(events.iter().map(reshape)).to_string()
}

#[test]
fn attributes_in_another_place_are_found_or_refused() {
    let events = run_of("w", &[plain("1")]);
    let of_go = reshaped(&events, |name, attributes| ("Attributes", json!({ name: attributes })));
    assert_eq!(
        tables_of(&[of_go.into()]).dump(&[]),
        tables_of(&[history(&events).into()]).dump(&[])
    );

    let desk = Desk::new();
    desk.save("other.json", reshaped(&events, |_, attributes| ("data", attributes)));
    desk.run("index other.json").fails(&["event 1 has `data`", "not a known form"]);
    let start = json!({ "taskList": { "name": "q" }, "input": "MQo=" });
    let cadence = json!([{ "eventId": 1, "timestamp": 1, "eventType": "WorkflowExecutionStarted", "workflowExecutionStartedEventAttributes": start }]);
    desk.run("index").arg(desk.save("cadence.json", cadence.to_string())).fails(&["Cadence"]);
    assert!(desk.db.contents().is_empty());
}

#[test]
fn the_first_web_uis_form_is_read_and_gives_way_to_an_exact_copy() {
    let mut events = run_of("w", &[plain(r#"{"taskList":{"duration":1}}"#)]);
    let web = reshaped(&events, |name, mut details| {
        if name.starts_with("workflowExecutionStarted") {
            let metadata = json!({ "encoding": "json/plain", "encoding_base64": STANDARD.encode("json/plain") });
            details["input"]["payloads"] =
                json!([{ "taskList": { "duration": 1 } }, "q83vEjRWeJCrze8SNFZ4.."]);
            details["header"] =
                json!({ "fields": { "trace": { "metadata": metadata, "data": { "span": 7 } } } });
            details["searchAttributes"] = json!({ "Customer": "\"Ada\"" });
            details["memo"] = json!(["9007199254740993"]);
            details["workflowTaskTimeout"] = json!({ "duration": 10 });
        }
        ("details", details)
    });
    let desk = tables_of(&[web.into()]);
    assert_eq!(
        desk.text("select input, memo, search_attributes from temporal_workflows"),
        r#"[{"taskList":{"duration":1}},{"_unavailable":"unreadable"}]|{"_0":9007199254740993}|{"Customer":"Ada"}"#
    );
    let first = "select attributes -> 'header', attributes ->> 'workflow_task_timeout', other_fields from temporal_events where event_id = 1";
    assert_eq!(desk.text(first), r#"{"trace":{"span":7}}|10s|NULL"#);

    events[0]["eventTime"] = json!("2024-01-01T00:00:01.25Z");
    desk.run("index").arg(desk.save("exact.json", history(&events))).succeeds();
    desk.run("index all").succeeds();
    assert_eq!(desk.dump(&[]), tables_of(&[history(&events).into()]).dump(&[]));
}
