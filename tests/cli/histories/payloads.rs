//! Keys, codec servers, and payloads that cannot be read.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rowcast_payload::{Codec, Codecs, Key, Keyring, Payload, Payloads};
use serde_json::json;

use super::stand_ins::Server;
use super::{Desk, Frontend, event, full, history, list, plain, run_of, sealed};
use crate::follow::{Running, wait_until};
use crate::harness::Outcome;

const INPUT: &str = "select input from temporal_workflows";

#[test]
fn values_are_filled_in_as_keys_come_and_never_lost() {
    for desk in Desk::each() {
        desk.keyring("one.toml", &["k1"]);
        desk.keyring("two.toml", &["k2"]);
        desk.save("a.json", history(&run_of("w", &[sealed("1", "k1"), sealed("2", "k2")])));
        assert_eq!(desk.run("index a.json --format json").json()["unreadable_payloads"], 4);
        let first = "select layers, key_id, size, value from temporal_payloads where event_id = 1 and path = 'input[0]'";
        assert_eq!(desk.text(first), r#"["binary/encrypted"]|sha256:6ab9f1eb8f7d|55|NULL"#);
        assert_eq!(desk.text(INPUT), "NULL");

        desk.run("redecode --keyring one.toml").succeeds();
        assert_eq!(desk.text(first), r#"["binary/encrypted"]|k1|55|1"#);
        desk.run("redecode --keyring two.toml").fails(&["run-of-w", "left as it was"]);
        desk.run("index a.json --keyring two.toml").succeeds();
        assert_eq!(desk.text(INPUT), r#"[1,{"_unavailable":"unreadable"}]"#);

        desk.run("index a.json --keyring other=one.toml --keyring default=keys.toml").succeeds();
        let fresh = Desk::new();
        fresh.run("index --keyring keys.toml").arg(desk.folder.path().join("a.json")).succeeds();
        assert_eq!((desk.text(INPUT), desk.dump(&[])), ("[1,2]".to_owned(), fresh.dump(&[])));
    }
}

#[test]
fn an_unreadable_payload_is_a_row_with_an_error() {
    let mut tampered = sealed("1", "k1");
    tampered.data[20] ^= 1;
    let cases = [
        (
            full(&plain(r#"{"a":NaN,"b":"NaN \" \u0000","c":-Infinity}"#)),
            r#"{"a":"NaN","b":"NaN \" ␀","c":"-Infinity"}|NULL"#,
        ),
        (full(&Payload::new("binary/plain", [0, 255])), r#""AP8="|NULL"#),
        (full(&Payload::new("binary/protobuf", [8, 7])), r#"{"1":7}|NULL"#),
        (json!({}), "null|NULL"),
        (full(&tampered), "NULL|key k1 does not decrypt"),
        (full(&plain("{")), "NULL|the data is not JSON"),
        (full(&plain(r#"{"a":1,"a":2}"#)), "NULL|the JSON repeats a key"),
        (
            full(&Payload::new("binary/fernet", "gAAAA")),
            "NULL|the encoding `binary/fernet` is not known",
        ),
        (full(&Payload::new("binary/zlib", "no")), "NULL|"),
        (
            json!({ "metadata": { "encoding": "anNvbi9wbGFpbg==" }, "data": "not base64!" }),
            "NULL|the payload is not well-formed",
        ),
    ];
    let mut events = run_of("w", &[]);
    let attributes = &mut events[0]["workflowExecutionStartedEventAttributes"];
    attributes["input"]["payloads"] = cases.iter().map(|case| case.0.clone()).collect();
    attributes["memo"]["fields"] =
        json!({ "a.b": full(&plain("1")), "é".repeat(3000): full(&plain("2")) });
    for desk in Desk::each() {
        desk.run("index --keyring keys.toml").arg(desk.save("a.json", history(&events))).succeeds();
        for (position, (_, row)) in cases.iter().enumerate() {
            let found = desk.text(&format!(
                "select value, error from temporal_payloads where path = 'input[{position}]'"
            ));
            assert!(found.starts_with(row) && found != "NULL|NULL", "{position}: {found}");
        }
        // The unknown encoding, and the layer that could not be taken off, may hide a key.
        assert_eq!(desk.text("select hidden_payloads from temporal_histories"), "2");
        assert_eq!(
            desk.text(
                "select value from temporal_payloads where path like 'memo[\"%' order by path"
            ),
            "1; 2"
        );
    }
}

#[test]
fn failures_are_restored_with_their_causes() {
    let root = json!({
        "message": "Encoded failure",
        "encodedAttributes": full(&sealed(r#"{"message":"card declined","stack_trace":"at charge"}"#, "k1")),
        "applicationFailureInfo": { "type": "Declined", "nonRetryable": true, "details": list(&[plain("51")]) },
    });
    let mut events = run_of("w", &[]);
    events[3] = event(4, "ActivityTaskFailed", json!({ "scheduledEventId": 2, "failure": root }));
    events[4] = event(
        5,
        "WorkflowExecutionFailed",
        json!({ "failure": { "message": "Activity task failed", "activityFailureInfo": {}, "cause": root } }),
    );
    let desk = Desk::new();
    let chain = "select path, depth, is_root_cause, kind, failure_type, is_retryable, message, stack_trace, details from temporal_failures where event_id = 5 order by depth";
    desk.run("index").arg(desk.save("a.json", history(&events))).succeeds();
    assert!(desk.text(chain).ends_with("Declined|false|NULL|NULL|[51]"));
    desk.run("redecode --keyring keys.toml").succeeds();
    assert_eq!(
        desk.text(chain),
        "failure|0|false|ACTIVITY|NULL|NULL|Activity task failed|NULL|NULL; failure.cause|1|true|APPLICATION|Declined|false|card declined|at charge|[51]"
    );
    assert_eq!(
        desk.text("select status, failure_type, failure_message from temporal_activities"),
        "FAILED|Declined|card declined"
    );
}

#[test]
fn a_codec_server_decodes_all_but_the_payload_that_it_refuses() {
    let desk = Desk::new();
    desk.save("token", "0123456789abcdef0123456789abcdef\n");
    let mut server = desk
        .run("codec-server --listen 127.0.0.1:0 --keyring shop=keys.toml --token-file token")
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut log = BufReader::new(server.stderr.take().unwrap()).lines();
    let url = log.next().unwrap().unwrap().split(' ').nth(2).unwrap().to_owned();
    let checked = std::panic::catch_unwind(|| {
        desk.save(
            "a.json",
            history(&run_of("w", &[sealed("1", "k1"), sealed("2", "k3"), plain("3")])),
        );
        let index = || {
            desk.run(&format!(
                "index a.json --namespace shop --codec-endpoint {url}/{{namespace}}/"
            ))
        };
        index().fails(&["401", "TEMPORAL_CODEC_AUTH"]);

        // The failure does not wait for a pipe that has more than a batch, and stays open.
        let ((from, mut to), (ended, end)) = (std::io::pipe().unwrap(), mpsc::channel());
        let writer = std::thread::spawn(move || {
            let runs = (0..1500).map(|n| history(&run_of(&format!("w{n}"), &[plain("1")])));
            let _ = to.write_all(runs.collect::<String>().as_bytes());
            end.recv_timeout(Duration::from_secs(120))
        });
        desk.run(&format!("index - --namespace shop --codec-endpoint {url}/{{namespace}}/"))
            .stdin(from)
            .fails(&["401"]);
        let _ = ended.send(());
        assert_eq!(writer.join().unwrap(), Ok(()));

        index().env("TEMPORAL_CODEC_AUTH", "Bearer 0123456789abcdef0123456789abcdef").succeeds();
        assert_eq!(desk.text(INPUT), r#"[1,{"_unavailable":"unreadable"},3]"#);
        assert_eq!(
            desk.text("select distinct error from temporal_payloads where error is not null"),
            "the codec server answered 400"
        );
    });
    server.kill().unwrap();
    server.wait().unwrap();
    checked.unwrap();
}

/// The reply of a codec server that has the key `k1`.
pub(super) fn decode_with_k1(request: &[u8]) -> Option<Vec<u8>> {
    let keyring = Keyring::single("k1", Key::from_bytes("k1".repeat(16).as_bytes()).unwrap());
    let list = Payloads::from_json(request).unwrap();
    Some(Codecs::new().decrypt(keyring).decode_all(list).ok()?.to_json().into())
}

#[test]
fn a_codec_server_that_fails_on_every_payload_is_named() {
    let status = |body: &[u8]| if body == br#"{"payloads":[]}"# { 200 } else { 500 };
    let broken = Server::start(false, move |_, body| (status(body), Vec::new()));
    let mended = Server::start(false, |_, body| (200, decode_with_k1(body).unwrap()));
    let desk = Desk::new();
    desk.save("a.json", history(&run_of("w", &[sealed("1", "k1")])));
    for advice in ["redecode --codec-endpoint", "1 unchanged"] {
        let command = format!("index a.json --codec-endpoint http://{}", broken.address);
        let output = desk.run(&command).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(said.contains(&format!("{} answers 500", broken.address)), "{said}");
        assert!(said.contains(advice) && !said.contains("--keyring"), "{said}");
    }
    desk.run(&format!("redecode --codec-endpoint http://{}", mended.address)).succeeds();
    assert_eq!(desk.text("select input from temporal_workflows"), "[1]");
}

#[test]
fn a_follower_outlives_its_codec_servers_failures_and_misses_no_value() {
    const KEYS_ARE_DOWN: u16 = 0;
    let state = Arc::new(AtomicU16::new(500));
    let codec = Server::start(false, {
        let state = Arc::clone(&state);
        move |_, body| match (state.load(Ordering::Relaxed), decode_with_k1(body)) {
            (KEYS_ARE_DOWN, Some(reply)) if reply == body || body.len() < 20 => (200, reply),
            (KEYS_ARE_DOWN, _) | (200, None) => (500, Vec::new()),
            (status, reply) => (status, reply.unwrap_or_default()),
        }
    });
    let frontend = Frontend::start(&[("a", run_of("a", &[sealed("1", "k1"), sealed("0", "k3")]))]);
    let (desk, url) = (Desk::new(), &frontend.url);
    let command = format!("index {url} --follow --codec-endpoint http://{}", codec.address);
    let mut follower = Running::start(&mut desk.run(&command));
    let inputs = || desk.text("select input from temporal_workflows order by workflow_id");

    follower.says("answers 500; trying again");
    state.store(200, Ordering::Relaxed);
    follower.says("Caught up");
    assert_eq!(inputs(), r#"[1,{"_unavailable":"unreadable"}]"#);

    state.store(KEYS_ARE_DOWN, Ordering::Relaxed);
    frontend.add("b", &run_of("b", &[sealed("2", "k1")]));
    wait_until(|| inputs().ends_with("; NULL"));
    state.store(404, Ordering::Relaxed);
    follower.says("answers 404; trying again");
    state.store(200, Ordering::Relaxed);
    wait_until(|| inputs() == r#"[1,{"_unavailable":"unreadable"}]; [2]"#);
    follower.terminate();
}

#[test]
fn an_audit_finds_a_key_under_another() {
    let (desk, outer) =
        (Desk::new(), Keyring::single("k2", Key::from_bytes("k2".repeat(16).as_bytes()).unwrap()));
    let twice = Codecs::new().encrypt(outer).encode(sealed("1", "k1")).unwrap();
    desk.run("index").arg(desk.save("a.json", history(&run_of("w", &[twice])))).succeeds();
    let audit = desk.run("keys audit --keyring keys.toml --format json").json();
    assert_eq!([0, 1].map(|key| audit["keys"][key]["unknown_runs"].as_u64()), [Some(1); 2]);
}

#[test]
fn an_audit_searches_inside_what_the_index_decrypted() {
    let outer = Keyring::single("k2", Key::from_bytes("k2".repeat(16).as_bytes()).unwrap());
    let under_k2 = |data: &[u8]| {
        Codecs::new().encrypt(outer.clone()).encode(Payload::new("binary/plain", data)).unwrap()
    };
    for desk in Desk::each() {
        let in_hex = under_k2(hex::encode(sealed("1", "k1").data).as_bytes());
        desk.save("a.json", history(&run_of("hex", &[in_hex, sealed("2", "k2")])));
        desk.save("b.json", history(&run_of("xz", &[under_k2(b"\xfd7zXZ\0 and the rest of it")])));
        desk.run("index a.json b.json --keyring keys.toml").succeeds();
        let audit = desk.run("keys audit --keyring keys.toml --format json").json();
        assert_eq!(
            [0, 1].map(|key| audit["keys"][key]["unknown_runs"].as_u64()),
            [Some(1), Some(2)]
        );
        assert!(audit["gaps"].to_string().contains("packed archive (`xz`)"), "{audit}");
    }
}

#[test]
fn files_alone_clear_no_key() {
    let desk = Desk::new();
    desk.run("index")
        .arg(desk.save("a.json", history(&run_of("w", &[sealed("1", "k1"), plain("2")]))))
        .succeeds();
    let audit = desk.run("keys audit --keyring keys.toml --format json").json();
    let [used, unused] = [0, 1].map(|at| &audit["keys"][at]);
    assert_eq!(
        (&used["key"], &used["unknown_runs"], &used["needed_by"][0]["id"]),
        (&json!("k1"), &json!(1), &json!("w"))
    );
    assert_eq!((&unused["unknown_runs"], &unused["can_retire"]), (&json!(0), &json!(false)));
    assert_eq!(
        audit["in_clear"][1],
        json!({ "workflow_type": "Order", "field": "ACTIVITY_TASK_SCHEDULED.input", "payloads": 1 })
    );
    assert_eq!(
        desk.run("keys audit k2 --keyring keys.toml").output().unwrap().status.code(),
        Some(3)
    );
    desk.run("keys retire k2 --keyring keys.toml")
        .fails(&["no server has been indexed", "--force"]);
}
