//! What must not be stored is in no table, and not left in the file.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use rowcast_payload::{Codec, Codecs, Compression, Payload};
use rowcast_sql::Cell;
use serde_json::{Value, json};

use super::payloads::decode_with_k1;
use super::stand_ins::Server;
use super::{Desk, event, full, history, list, plain, run_of, sealed};
use crate::harness::Outcome;

const ORDER: &str = r#"{"id":7,"card":"SECRET SECRET SECRET SECRET SECRET SECRET SECRET SECRET SECRET SECRET SECRET SECRET"}"#;

fn holds(desk: &Desk, word: &str) -> bool {
    let in_files =
        desk.db.contents().concat().windows(word.len()).any(|bytes| bytes == word.as_bytes());
    in_files || desk.dump(&[]).contains(word)
}

/// With a secret in each kind of place.
fn events() -> Vec<Value> {
    let packed = Codecs::new().compress(Compression::Zlib).encode(plain(ORDER)).unwrap();
    let mut events = run_of(
        "w",
        &[plain(ORDER), sealed(ORDER, "k1"), packed, plain("\"SECRET\""), plain("{SECRET")],
    );
    let start = &mut events[0]["workflowExecutionStartedEventAttributes"];
    start["memo"]["fields"]["note"] = full(&plain("\"SECRET\"").with("hint", "SECRET"));
    start["searchAttributes"]["indexedFields"]["Customer"] = full(&plain("\"SECRET\""));
    start["newerField"] = json!({ "data": "SECRET" });
    let details = json!({ "data": list(&[plain(r#"{"activity_type":"local"}"#)]), "result": list(&[plain("\"SECRET\"")]) });
    events[3] = event(
        4,
        "MarkerRecorded",
        json!({ "markerName": "core_local_activity", "details": details }),
    );
    let old_java =
        json!({ "type": list(&[plain("\"local\"")]), "data": list(&[plain("\"SECRET\"")]) });
    events[2] =
        event(3, "MarkerRecorded", json!({ "markerName": "LocalActivity", "details": old_java }));
    let failure = json!({ "message": "Encoded failure", "encodedAttributes": full(&sealed(r#"{"message":"SECRET"}"#, "k1")) });
    events[4] = event(5, "WorkflowExecutionFailed", json!({ "failure": failure }));
    events
}

#[test]
fn values_are_left_out_whether_from_the_start_or_afterwards() {
    let left_out = r#"{"_unavailable":"left out"}"#;
    let some =
        format!(r#"[{{"id":7}},{{"id":7}},{{"id":7}},{left_out},{{"_unavailable":"unreadable"}}]"#);
    for (values, input) in [("none", "NULL"), ("id", &some)] {
        for desk in Desk::each() {
            let file = desk.save("a.json", history(&events()));
            desk.run("index a.json --keyring keys.toml").succeeds();
            assert!(holds(&desk, "SECRET"));
            desk.run("redecode --keyring keys.toml --values input.id")
                .fails(&["no stored value has `$.input.id`"]);
            let shapes = "select event_id, path, encoding, layers, key_id, size, kind, error from temporal_payloads order by 1, 2";
            let before = desk.text(shapes);
            desk.run(&format!("redecode --keyring keys.toml --values {values}")).succeeds();
            assert!(!holds(&desk, "SECRET"));
            assert_eq!(
                (desk.text("select input from temporal_workflows").as_str(), desk.text(shapes)),
                (input, before)
            );
            assert_eq!(
                desk.text("select activity_type from temporal_activities where is_local"),
                "local; local"
            );

            let fresh = Desk::new();
            fresh.save(
                "rowcast.toml",
                format!("keyring = 'keys.toml'\ndecrypt = true\nvalues = [{values:?}]"),
            );
            fresh.run("index").arg(&file).succeeds();
            assert_eq!(fresh.dump(&[]), desk.dump(&[]));

            // The database remembers the setting.
            desk.run("index a.json --keyring keys.toml --namespace other").succeeds();
            desk.run("redecode --keyring keys.toml").succeeds();
            assert!(!holds(&desk, "SECRET"));
            desk.run("redecode --keyring keys.toml --values all").succeeds();
            let lacking = "select count(*) from temporal_histories where lacks_values";
            assert_eq!(desk.text(lacking), "2");
            desk.run("index a.json --keyring keys.toml").succeeds();
            assert_eq!(
                (
                    desk.text(lacking),
                    desk.text(
                        "select count(value) from temporal_payloads where path = 'memo.note'"
                    )
                ),
                ("1".into(), "1".into())
            );
            assert!(holds(&desk, "SECRET"));
        }
    }
}

#[test]
fn only_what_names_encryption_or_a_key_is_kept_as_ciphertext() {
    let desk = Desk::new();
    let clear = ["json/transcript", "text/javascript", "json/unencrypted", "binary/unknown"];
    let mut input = clear.map(|name| Payload::new(name, "\"SECRET\"")).to_vec();
    input.push(Payload::new("binary/aes-gcm", "SEALED-1").with("encryption-key-id", "k"));
    input.push(Payload::new("awsencriptionsdk/binary/encrypted", "SEALED-2"));
    desk.run("index --values none")
        .arg(desk.save("a.json", history(&run_of("w", &input))))
        .succeeds();
    assert!(!holds(&desk, "SECRET") && holds(&desk, "SEALED-1") && holds(&desk, "SEALED-2"));
}

#[test]
fn paths_do_not_erase_protobuf_for_want_of_its_definition() {
    let order = Payload::new("binary/protobuf", "\x0a\x03Ada").with("messageType", "shop.Order");
    let events = run_of("w", &[order, plain(r#"{"customer":"Bob"}"#)]);
    let run = history(&events);
    let (input, both) =
        ("select input from temporal_workflows", r#"[{"customer":"Ada"},{"customer":"Bob"}]"#);
    let [named, nameless, growing] = [Desk::new(), Desk::new(), Desk::new()];
    for desk in [&named, &nameless, &growing] {
        desk.save("a.json", &run);
        desk.save(
            "s.proto",
            "syntax = 'proto3'; package shop; message Order { string customer = 1; }",
        );
    }
    named.run("index a.json --proto s.proto").succeeds();
    assert!(!named.run("redecode --values customer").output().unwrap().status.success());
    named.run("redecode --proto s.proto").succeeds();
    assert_eq!(named.text(input), both);

    growing.save("open.json", history(&events[..2]));
    growing.run("index open.json --proto s.proto --values customer").succeeds();
    assert!(!growing.run("index a.json").output().unwrap().status.success());
    assert_eq!(growing.text(input), both);
    growing.run("index a.json --proto s.proto").succeeds();
    assert_eq!(growing.text("select status from temporal_workflows"), "COMPLETED");

    // What never had names is not held back, and its source brings it back.
    nameless.run("index a.json").succeeds();
    nameless.run("redecode --values customer").succeeds();
    assert_eq!(nameless.text(input), r#"[{"_unavailable":"unreadable"},{"customer":"Bob"}]"#);
    nameless.run("index a.json --proto s.proto").succeeds();
    assert_eq!(nameless.text(input), both);

    let erased = Desk::new();
    erased.run("index --values customer").arg(erased.save("a.json", &run)).succeeds();
    erased.run("redecode --values none").succeeds();
    assert_eq!(erased.text("select count(error) from temporal_payloads"), "0");
}

#[test]
fn a_side_effect_that_was_left_out_needs_no_key() {
    let (desk, mut events) = (Desk::new(), run_of("w", &[]));
    let details = json!({ "data": list(&[sealed("7", "k1")]) });
    events[3] =
        event(4, "MarkerRecorded", json!({ "markerName": "SideEffect", "details": details }));
    desk.save("a.json", history(&events));
    desk.run("index a.json --keyring keys.toml --values none").succeeds();
    desk.run("redecode").succeeds();
    assert_eq!(desk.text("select count(value) from temporal_payloads"), "0");
}

#[test]
fn a_reduced_history_does_not_pass_for_a_whole_one() {
    let (first, second) = (Desk::new(), Desk::new());
    let whole = first.save("a.json", history(&run_of("w", &[plain(r#"{"id":1,"total":5}"#)])));
    first.run("index a.json --values id").succeeds();
    let [Cell::Bytes(reduced)] = &first.rows("select history from temporal_histories")[0][..]
    else {
        panic!("no history")
    };
    let state = "select input, lacks_values from temporal_workflows, temporal_histories";
    second.run("index").arg(second.save("reduced.bin", reduced)).succeeds();
    assert_eq!(second.text(state), r#"[{"id":1}]|true"#);
    second.run("index").arg(whole).succeeds();
    second.run("index reduced.bin --values total").succeeds();
    assert_eq!(second.text(state), r#"[{"id":1,"total":5}]|false"#);
}

#[test]
fn a_local_activity_keeps_its_type_when_the_key_is_not_given() {
    let (desk, mut events) = (Desk::new(), run_of("w", &[]));
    let details = json!({ "data": list(&[sealed(r#"{"ActivityType":"local"}"#, "k1")]) });
    events[3] =
        event(4, "MarkerRecorded", json!({ "markerName": "LocalActivity", "details": details }));
    desk.save("a.json", history(&events));
    desk.run("index a.json --keyring keys.toml --values none").succeeds();
    assert!(!desk.run("redecode").output().unwrap().status.success());
    assert_eq!(desk.text("select activity_type from temporal_activities where is_local"), "local");
}

#[test]
fn failure_text_and_headers_are_values() {
    let mut events = run_of("w", &[]);
    let headers = json!({ "authorization": "Bearer SECRET", "x-trace": "kept" });
    events[0]["workflowExecutionStartedEventAttributes"]["completionCallbacks"] = json!([{ "nexus": { "url": "https://shop.example/?token=SECRET", "header": { "token": "SECRET" } } }]);
    events[2] = event(3, "NexusOperationScheduled", json!({ "nexusHeader": headers }));
    let cause = json!({ "message": "inner", "stackTrace": "at SECRET" });
    let failure = json!({ "message": "outer", "cause": cause, "applicationFailureInfo": { "type": "Declined" } });
    events[3] =
        event(4, "ActivityTaskFailed", json!({ "scheduledEventId": 2, "failure": failure }));
    events[4] = event(5, "WorkflowExecutionTerminated", json!({ "reason": "SECRET" }));
    let shown =
        "select failure_type, failure_message, attributes -> 'nexus_header' ->> 'x-trace' = 'kept'
        from temporal_activities, temporal_events e where e.event_id = 3";
    for desk in Desk::each() {
        let file = desk.save("a.json", history(&events));
        desk.run("index a.json").succeeds();
        assert!(holds(&desk, "SECRET"));
        desk.run("redecode --values message,nexus_header.X-Trace").succeeds();
        assert!(!holds(&desk, "SECRET"));
        assert!(["Declined|outer|1", "Declined|outer|true"].contains(&desk.text(shown).as_str()));

        desk.run("redecode --values none").succeeds();
        assert!(!["outer", "inner", "kept"].iter().any(|word| desk.dump(&[]).contains(word)));
        assert_eq!(desk.text("select count(*), count(message) from temporal_failures"), "2|0");
        let fresh = Desk::new();
        fresh.run("index --values none").arg(file).succeeds();
        assert_eq!(fresh.dump(&[]), desk.dump(&[]));
        assert_eq!(desk.run("index a.json --format json").json()["runs"]["unchanged"], 1);
        desk.run("index a.json --values all").succeeds();
        assert_eq!(desk.text("select termination_reason from temporal_workflows"), "SECRET");
    }
}

#[test]
fn keys_that_are_set_for_other_commands_decrypt_only_on_request() {
    let run = history(&run_of("w", &[sealed("\"SECRET\"", "k1")]));
    let codec = Server::start(false, |_, body| (200, decode_with_k1(body).unwrap()));
    let endpoint = format!("http://{}", codec.address);
    for (name, value) in [
        ("ROWCAST_KEYRING", "keys.toml"),
        ("TEMPORAL_CODEC_ENDPOINT", &endpoint),
        ("keyring", "keys.toml"),
    ] {
        let desk = Desk::new();
        desk.save("a.json", &run);
        if name == "keyring" {
            desk.save("rowcast.toml", "keyring = 'keys.toml'");
        }
        for command in ["index a.json", "redecode"] {
            let output = desk.run(command).env(name, value).output().unwrap();
            assert!(output.status.success() && !holds(&desk, "SECRET"));
            assert!(String::from_utf8_lossy(&output.stderr).contains("--decrypt"));
        }
        // A keyring for one namespace does not bring the others in.
        desk.run("index a.json --keyring other=keys.toml").env(name, value).succeeds();
        assert!(!holds(&desk, "SECRET"));
        desk.run("index a.json --decrypt").env(name, value).succeeds();
        assert!(holds(&desk, "SECRET"));
    }
    let desk = Desk::new();
    desk.run("index --decrypt").arg(desk.save("a.json", &run)).fails(&["nothing to decrypt with"]);
}

#[test]
fn a_database_with_decrypted_values_is_private() {
    let modes = |desk: &Desk| -> Vec<u32> {
        let files = ["", "-wal", "-shm"].map(|suffix| format!("{}{suffix}", desk.db.address));
        files.iter().flat_map(std::fs::metadata).map(|file| file.mode() & 0o777).collect()
    };
    let run = history(&run_of("w", &[sealed("1", "k1")]));
    for (is_new, command) in [(true, "index a.json"), (false, "index a.json"), (false, "redecode")]
    {
        let desk = Desk::new();
        desk.save("a.json", &run);
        // A reader keeps the log and its index in being.
        let _reader = (!is_new).then(|| {
            desk.run("index a.json").succeeds();
            std::fs::set_permissions(&desk.db.address, PermissionsExt::from_mode(0o644)).unwrap();
            let mut reader = crate::harness::reader(&desk.db).unwrap();
            reader.tables().unwrap();
            reader
        });
        desk.run(&format!("{command} --keyring keys.toml")).succeeds();
        let modes = modes(&desk);
        assert!(!modes.is_empty() && modes.iter().all(|mode| *mode == 0o600), "{modes:?}");
    }
}

/// The mode that `command` leaves a database in, which had `mode`.
fn mode_after(desk: &Desk, mode: u32, command: &str) -> u32 {
    std::fs::set_permissions(&desk.db.address, PermissionsExt::from_mode(mode)).unwrap();
    desk.run(command).succeeds();
    std::fs::metadata(&desk.db.address).unwrap().mode() & 0o777
}

#[test]
fn a_group_stays_only_if_it_was_let_in_after_the_first_decrypted_values() {
    let [used, new] = [Desk::new(), Desk::new()];
    let file = used.save("a.json", history(&run_of("w", &[sealed("1", "k1")])));
    used.run("index a.json").succeeds();
    assert_eq!(mode_after(&used, 0o644, "redecode"), 0o644);
    assert_eq!(mode_after(&used, 0o640, "redecode --keyring keys.toml"), 0o600);
    new.run("index --keyring keys.toml").arg(file).succeeds();
    for desk in [used, new] {
        assert_eq!(mode_after(&desk, 0o640, "redecode --keyring keys.toml"), 0o640);
        assert_eq!(mode_after(&desk, 0o644, "forget w"), 0o600);
    }
}

#[test]
fn what_the_first_release_decrypted_is_closed_without_a_key() {
    for (mode, change, expected) in [
        (0o644, "SELECT 1", 0o600),
        (0o640, "SELECT 1", 0o600),
        (0o644, "UPDATE temporal_payloads SET value = NULL WHERE NOT is_clear", 0o644),
    ] {
        let desk = super::key_ids::released().0;
        desk.db.execute(change);
        desk.save("a.json", history(&run_of("w", &[])));
        assert_eq!(mode_after(&desk, mode, "index a.json"), expected);
        assert_eq!(mode_after(&desk, 0o640, "index a.json"), 0o640);
    }
}

#[test]
fn a_forgotten_workflow_is_gone_and_stays_away() {
    for desk in Desk::each() {
        for id in ["kept", "ada@example.org"] {
            desk.save(
                &format!("all/{id}.json"),
                history(&run_of(id, &[plain(&format!("{id:?}"))])),
            );
        }
        desk.run("index all").succeeds();
        desk.run("index all --namespace other").succeeds();
        desk.run("forget nobody").fails(&["no run of workflow `nobody`"]);
        assert_eq!(desk.run("forget ada@example.org --format json").json()["runs"]["deleted"], 2);
        assert_eq!(
            desk.run("index all --namespace new --format json").json()["runs"]["left_out"],
            1
        );
        assert!(!holds(&desk, "ada@example.org"));
        assert_eq!(
            desk.text("select workflow_id, count(*) from temporal_events group by 1"),
            "kept|15"
        );
    }
}

#[test]
fn runs_past_the_retention_period_go() {
    for desk in Desk::each() {
        desk.save("all/old.json", history(&run_of("old-run", &[])));
        desk.save(
            "all/new.json",
            history(&run_of("new-run", &[])).replace("2024-01-01T00:00:05", "2999-01-01T00:00:05"),
        );
        desk.run("index all").succeeds();
        assert!(!desk.run("index all --retention 6m").output().unwrap().status.success());
        assert!(holds(&desk, "old-run"));
        assert_eq!(
            desk.run("index all --retention 30d --format json").json()["runs"]["deleted"],
            1
        );
        assert_eq!(desk.run("index all --format json").json()["runs"]["left_out"], 1);
        assert!(!holds(&desk, "old-run") && holds(&desk, "new-run"));
    }
}
