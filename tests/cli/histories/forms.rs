//! The forms that histories are saved in, and files that are broken.

use std::fs::{self, File};
use std::io::Write;

use flate2::write::GzEncoder;
use rowcast_sql::Cell;
use serde_json::{Value, json};

use super::{Desk, event, history, plain, run_of};
use crate::harness::Outcome;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn delimited(bytes: &[u8]) -> Vec<u8> {
    let mut out = vec![0x0a];
    prost::encode_length_delimiter(bytes.len(), &mut out).unwrap();
    [&out, bytes].concat()
}

fn order() -> Vec<Value> {
    run_of("né🦀", &[plain(r#"{"total":9007199254740993}"#)])
}

/// The tables for `order()`, and its history in binary.
fn reference() -> (String, Vec<u8>) {
    let desk = Desk::new();
    desk.run("index").arg(desk.save("a.json", history(&order()))).succeeds();
    let sql = "select workflow_id, w.status, w.duration_seconds, w.input, a.attempt, a.duration_seconds, last_attempt_seconds, a.result
        from temporal_workflows w join temporal_activities a using (workflow_id)";
    assert_eq!(desk.text(sql), r#"né🦀|COMPLETED|4|[{"total":9007199254740993}]|2|2|1|true"#);
    let Cell::Bytes(binary) =
        desk.rows("select history from temporal_histories").remove(0).remove(0)
    else {
        panic!()
    };
    (desk.dump(&[]), binary)
}

#[test]
fn every_way_of_saving_a_history_gives_the_same_tables() {
    let ((expected, binary), events, text) = (reference(), order(), history(&order()));
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{}", text.replace('\n', "\r\n"))
            .encode_utf16()
            .flat_map(unit)
            .collect::<Vec<_>>()
    };
    let lines: Vec<String> = events.iter().map(Value::to_string).collect();
    let raw = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, &binary);
    let respelt = text
        .replace("eventId", "event_id")
        .replace("\"ActivityTaskStarted\"", "\"EVENT_TYPE_ACTIVITY_TASK_STARTED\"")
        .replace("workflowType", "WorkflowType");
    let forms: [Vec<u8>; 14] = [
        format!("\u{feff}{text}\r\n").into(),
        format!("\n{text}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        gzip(&utf16(u16::to_le_bytes)),
        respelt.replace("00:00:03Z", "01:00:03.000+01:00").into(),
        json!(events).to_string().into(),
        lines.join("\n").into(),
        json!({ "history": { "events": events }, "nextPageToken": null }).to_string().into(),
        json!({ "rawHistory": [{ "encodingType": "ENCODING_TYPE_PROTO3", "data": raw }] })
            .to_string()
            .into(),
        json!([{ "events": events[..2] }, { "events": events[2..] }]).to_string().into(),
        gzip(&binary),
        delimited(&delimited(&binary)),
        binary,
    ];
    for (number, form) in forms.iter().enumerate() {
        let (from_file, from_pipe) = (Desk::new(), Desk::new());
        let file = from_file.save("saved/history", form);
        from_file.run("index saved").succeeds();
        from_pipe.run("index -").stdin(File::open(file).unwrap()).succeeds();
        assert_eq!(
            [from_file.dump(&[]), from_pipe.dump(&[])],
            [expected.as_str(); 2],
            "form {number}"
        );
    }
}

#[test]
fn archives_and_exports_name_their_runs_and_are_put_together() {
    let (desk, binary) = (Desk::new(), reference().1);
    let mut long = run_of("long", &[]);
    long.splice(4.., (5..=12).map(|id| event(id, "TimerStarted", json!({}))));
    for (batch, event) in long.iter().enumerate() {
        let header = json!({ "namespace": "prod", "workflowId": "named", "runId": "r-1", "isLast": batch == 11 });
        desk.save(
            &format!("all/s3/{batch}"),
            json!({ "header": header, "body": [{ "events": [event] }] }).to_string(),
        );
        desk.save(
            &format!("all/gcs/123_0_{batch}.history"),
            json!([{ "events": [event] }]).to_string(),
        );
    }
    desk.save(
        "all/temporal-workflow-history/export/acme.x1/2024/01/01/00/00/part",
        delimited(&delimited(&binary)),
    );
    desk.save("all/notes.md", "Not a history.");
    let report = desk.run("index all --format json").json();
    assert!(report["warnings"][0].as_str().unwrap().contains("notes.md"));
    let runs =
        "select namespace, workflow_id, run_id, event_count from temporal_workflows order by 1";
    assert_eq!(
        desk.text(runs),
        "acme.x1|né🦀|run-of-né🦀|5; default|long|run-of-long|12; prod|named|r-1|12"
    );

    fs::remove_file(desk.folder.path().join("all/s3/5")).unwrap();
    let other = Desk::new();
    other.run("index").arg(desk.folder.path().join("all/s3")).fails(&[
        "s3/0",
        "more events follow",
        "s3/6",
        "begins at event 7",
    ]);
}

#[test]
fn what_the_descriptors_lack_is_kept() {
    let mut events = order();
    events[0]["workflowExecutionStartedEventAttributes"]["novelty"] = json!({ "a": [1] });
    events[0]["workflowExecutionStartedEventAttributes"]["initiator"] =
        json!("CONTINUE_AS_NEW_INITIATOR_WHIM");
    events[0]["outside"] = json!("too");
    events[4] = event(5, "WorkflowTeleported", json!({ "to": "Mars" }));
    // An event 6 of type 999, with a field 777.
    let unknown = delimited(&[0x08, 6, 0x18, 0xe7, 0x07, 0xca, 0x30, 2, b'h', b'i']);
    for desk in Desk::each() {
        desk.run("index --namespace a").arg(desk.save("new.json", history(&events))).succeeds();
        desk.run("index --namespace b")
            .arg(desk.save("new.bin", [reference().1, unknown.clone()].concat()))
            .succeeds();
        let first = "select attributes -> 'novelty', attributes ->> 'initiator', other_fields from temporal_events where namespace = 'a' and event_id = 1";
        assert_eq!(desk.text(first), r#"{"a":[1]}|WHIM|{"outside":"too"}"#);
        let last = "select event_type, attributes, other_fields from temporal_events where (namespace, event_id) in (('a', 5), ('b', 6)) order by event_id";
        assert_eq!(
            desk.text(last),
            r#"WORKFLOW_TELEPORTED|{"to":"Mars"}|NULL; 999|NULL|{"_777":"aGk="}"#
        );
    }
}

#[test]
fn a_bad_file_is_named_with_its_position_and_stops_no_other() {
    let (text, binary) = (history(&order()), reference().1);
    let mut flipped = gzip(text.as_bytes());
    let digit = flipped.windows(6).position(|bytes| bytes == b"00:03Z").unwrap() + 4;
    flipped[digit] = b'7';
    let mut gapped = order();
    gapped.remove(2);
    let export = delimited(&delimited(&binary));
    let deep = format!(
        r#"{{"events":[{{"workflowTaskFailedEventAttributes":{{"failure":{}{{}}{}}}}}]}}"#,
        r#"{"cause":"#.repeat(5000),
        "}".repeat(5000)
    );
    let bad: [(&str, Vec<u8>, &str); 13] = [
        ("cut.json", text[..text.len() / 2].into(), "cut short"),
        (
            "time.json",
            text.replace("2024-01-01T00:00:03Z", "yesterday").into(),
            "`eventTime` is not a time",
        ),
        (
            "twice.json",
            text.replace("\"attempt\": 2", "\"attempt\": 2, \"attempt\": 3").into(),
            "given twice",
        ),
        ("gap.json", history(&gapped).into(), "event 4 follows event 2"),
        (
            "page.json",
            json!({ "history": { "events": order()[..2] }, "nextPageToken": "AQ==" })
                .to_string()
                .into(),
            "more events follow",
        ),
        (
            "error.json",
            br#"{"code":5,"message":"not found"}"#.into(),
            "at line 1: it is JSON, but has no events",
        ),
        ("empty.json", Vec::new(), "it is empty"),
        ("noise.bin", b"\x00\x01\x02".into(), "at byte 0"),
        ("latin.json", b"{\n\"events\":\"\xe9\"}".into(), "at line 2: it is not UTF-8"),
        ("deep.json", deep.into(), "recursion limit"),
        ("flipped.json.gz", flipped, "gzip is cut short or damaged"),
        ("cut.bin", binary[..binary.len() - 3].into(), "after 4 events"),
        ("export.bin", export[..export.len() - 3].into(), "at item 1"),
    ];
    for desk in Desk::each() {
        for (name, bytes, reason) in &bad {
            desk.run("index").arg(desk.save(&format!("all/{name}"), bytes)).fails(&[name, reason]);
            assert_eq!(desk.db.contents(), Vec::<Vec<u8>>::new(), "{name}");
        }
        desk.save("all/good.json", &text);
        let output = desk.run("index all absent.json --format json").output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(
            (output.status.code(), report["errors"].as_array().unwrap().len()),
            (Some(1), bad.len() + 1)
        );
        assert_eq!(desk.text("select workflow_id from temporal_workflows"), "né🦀");
    }
}

#[test]
fn no_damage_to_a_history_makes_it_crash() {
    let (desk, mut random) = (Desk::new(), rowcast_testkit::Random(4));
    let sample =
        fs::read(crate::harness::repository("examples/histories/order-1002.json")).unwrap();
    for (number, whole) in [sample, reference().1].iter().cycle().take(600).enumerate() {
        let mut bytes = whole.clone();
        for _ in 0..=random.below(3) {
            let [from, to] = [(); 2].map(|()| random.below(bytes.len() as u64) as usize);
            bytes[to] = bytes[from];
        }
        desk.save(&format!("all/{number}.json"), bytes);
    }
    let output = desk.run("index all --format json").output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(
        output.status.code() == Some(1) && report["runs"]["added"].as_u64() > Some(2),
        "{report}"
    );
    assert_eq!(desk.text("select count(*) from raw_entries"), "0");
}
