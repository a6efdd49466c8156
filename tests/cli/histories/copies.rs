//! Which copy of a run wins, and what its ids are.

use serde_json::{Value, json};

use super::{Desk, event, history, plain, run_of, sealed};
use crate::harness::Outcome;

const ROW: &str = "select w.status, event_count, encoding, is_exact, value
    from temporal_workflows w join temporal_payloads using (run_id) where event_id = 1";

#[test]
fn the_longer_copy_wins_and_then_the_exact_one_in_any_order() {
    let exact = run_of("w", &[sealed("9007199254740993", "k1")]);
    let decoded = run_of("w", &[plain("9007199254740993")]);
    let mut shorthand = decoded.clone();
    shorthand[0]["workflowExecutionStartedEventAttributes"]["input"] =
        json!([9007199254740992_u64]);
    // As a server shows an open run: with a workflow task that it never stored.
    let tentative = [&exact[..2], &[event(3, "WorkflowTaskScheduled", json!({}))]].concat();
    let ladder = [
        (history(&tentative), "RUNNING|3|binary/encrypted|true|NULL"),
        (
            json!({ "history": { "events": shorthand } }).to_string(),
            "COMPLETED|5|json/plain|false|9007199254740992",
        ),
        (history(&decoded), "COMPLETED|5|json/plain|true|9007199254740993"),
        (history(&exact), "COMPLETED|5|binary/encrypted|true|NULL"),
    ];
    for desk in Desk::each() {
        for (step, (text, row)) in ladder.iter().enumerate() {
            desk.run("index").arg(desk.save(&format!("all/{step}.json"), text)).succeeds();
            assert_eq!(desk.text(ROW), *row);
            let before = desk.db.contents();
            assert_eq!(desk.run("index all --format json").json()["runs"]["unchanged"], step + 1);
            assert!(desk.db.contents() == before, "indexing the same files again wrote something");
        }
        let at_once = Desk::new();
        at_once
            .run("index")
            .args([1, 3, 0, 2].map(|step| desk.folder.path().join(format!("all/{step}.json"))))
            .succeeds();
        assert_eq!(at_once.dump(&[]), desk.dump(&[]));
    }
}

#[test]
fn two_histories_of_one_id_are_reported_and_the_first_stays() {
    let first = run_of("w", &[plain("100")]);
    let edited = |change: fn(&mut Vec<Value>)| {
        let mut events = first.clone();
        change(&mut events);
        events
    };
    let others = [
        (run_of("w", &[plain("101")]), 1),
        (run_of("w", &[]), 1),
        (
            edited(|events| {
                events[1]["activityTaskScheduledEventAttributes"]["activityType"]["name"] =
                    json!("refund")
            }),
            2,
        ),
        (edited(|events| events[2]["eventTime"] = json!("2024-01-01T00:00:03.5Z")), 3),
        (
            edited(|events| {
                drop(events.splice(4.., [5, 6].map(|id| event(id, "TimerStarted", json!({})))))
            }),
            5,
        ),
    ];
    for desk in Desk::each() {
        desk.run("index").arg(desk.save("first.json", history(&first))).succeeds();
        let before = desk.dump(&[]);
        for (events, event) in &others {
            desk.save("other.json", history(events));
            desk.run("index other.json").fails(&[
                "other.json",
                "run-of-w",
                &format!("event {event} differs"),
            ]);
            assert_eq!(desk.dump(&[]), before);
        }
        desk.run("redecode --values none").succeeds();
        desk.run("index")
            .arg(desk.save("longer.json", history(&run_of("w", &[plain("1000")]))))
            .fails(&["event 1 differs"]);
        desk.run("index other.json --namespace apart").succeeds();
        assert_eq!(desk.text("select count(*) from temporal_workflows"), "2");
    }
}

#[test]
fn a_run_without_ids_gets_the_same_ones_every_time() {
    let mut events = run_of("w", &[]);
    events[0] =
        event(1, "WorkflowExecutionStarted", json!({ "workflowType": { "name": "Order" } }));
    let (desk, ids) =
        (Desk::new(), "select workflow_id, run_id from temporal_workflows order by 2");
    desk.run("index").arg(desk.save("early.json", history(&events[..2]))).succeeds();
    // The rule is part of what is stored: a change would index old files a second time.
    let made_up = desk.text(ids);
    assert_eq!(made_up, ["unknown-988cd359348d941c8c47ed9b"; 2].join("|"));
    desk.run("index").arg(desk.save("moved/later.json", history(&events))).succeeds();
    assert_eq!(
        (desk.text(ids), desk.text("select status from temporal_workflows")),
        (made_up, "COMPLETED".into())
    );

    let run = "01234567-89ab-cdef-0123-456789abcdef";
    desk.run("index")
        .arg(desk.save(&format!("{run}_events (1).json"), history(&events)))
        .succeeds();
    assert!(desk.text(ids).starts_with(&format!("unknown-{run}|{run}; ")));
}
