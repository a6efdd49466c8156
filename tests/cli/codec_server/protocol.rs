//! What requests are answered with, good and bad.

use std::io::Write;
use std::net::TcpStream;

use rowcast_payload::{Codec, Codecs, Compression, Keyring, Payload, Payloads};
use rowcast_testkit::shared;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Server, UI, encrypted, keyrings, plain, receive, send};
use crate::harness::{repository, write};

/// Each payload of the second history, by the data of its counterpart in the first.
fn pair_payloads(encoded: &Value, decoded: &Value, pairs: &mut Vec<(Value, Value)>) {
    match encoded {
        Value::Object(members)
            if members.contains_key("data") && members.contains_key("metadata") =>
        {
            pairs.push((encoded["data"].clone(), decoded.clone()))
        }
        Value::Object(members) => {
            members.iter().for_each(|(key, member)| pair_payloads(member, &decoded[key], pairs))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(position, item)| pair_payloads(item, &decoded[position], pairs)),
        _ => {}
    }
}

#[test]
fn the_recorded_requests_of_the_cli_and_the_ui_get_what_those_tools_showed() {
    let Some(recorded) = shared("temporal/recorded") else { return };
    let read = |name: &str| {
        serde_json::from_slice::<Value>(&std::fs::read(recorded.join(name)).unwrap()).unwrap()
    };
    let mut answers = Vec::new();
    pair_payloads(&read("order.cli.json"), &read("order.cli-decoded.json"), &mut answers);
    let folder = TempDir::new().unwrap();
    write(
        &folder.path().join("k.toml"),
        "keys.test-key-id.base64 = 'dGVzdC1rZXktdGVzdC1rZXktdGVzdC1rZXktdGVzdCE='",
    );
    write(&folder.path().join("tokens"), "test-token default");

    let requests = read("codec-requests.json");
    for (tool, flags, count) in
        [("cli", "--token-file tokens".to_owned(), 23), ("ui", format!("--allow-origin {UI}/"), 17)]
    {
        let server = Server::start(folder.path(), &format!("--keyring k.toml {flags}"));
        assert_eq!(requests[tool].as_array().unwrap().len(), count);
        for request in requests[tool].as_array().unwrap() {
            let text = |name: &str| request[name].as_str().unwrap();
            let headers: Vec<_> = request["headers"]
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, value)| (&**name, value.as_str().unwrap()))
                .collect();
            let reply = send(
                server.address(),
                &format!("{} {}", text("method"), text("path")),
                &headers,
                text("body"),
            );
            assert_eq!(
                (
                    reply.status,
                    reply.head.contains(&format!("access-control-allow-origin: {UI}\r"))
                ),
                (200, tool == "ui")
            );
            if text("method") == "OPTIONS" {
                assert!(reply.head.contains("allow-headers: content-type, x-namespace"));
                continue;
            }
            let sent: Value = serde_json::from_str(text("body")).unwrap();
            let answer = |sent: &Value| {
                answers
                    .iter()
                    .find(|(data, _)| *data == sent["data"])
                    .map_or(sent.clone(), |(_, decoded)| decoded.clone())
            };
            let expected: Vec<Value> =
                sent["payloads"].as_array().unwrap().iter().map(answer).collect();
            assert_eq!(
                serde_json::from_str::<Value>(&reply.body).unwrap(),
                json!({"payloads": expected})
            );
        }
    }
}

#[test]
fn each_namespace_has_its_keyring() {
    let folder = keyrings();
    let server =
        Server::start(folder.path(), "--keyring a.toml --keyring bank=b.toml --compression zlib");
    for (path, headers, key) in [
        ("/encode", &[][..], "a1"),
        ("/bank/encode", &[], "b1"),
        ("/x//encode?q=1", &[("X-Namespace", "bank")], "b1"),
    ] {
        let encoded = server.post(path, headers, &plain());
        assert!(encoded.key() == key && encoded.payloads().payloads[0].data.len() < 150);
        assert_eq!(
            server.post(&path.replace("encode", "decode"), headers, &encoded.payloads()).payloads(),
            plain()
        );
    }
    assert_eq!(server.post("/decode", &[], &encrypted(&folder.path().join("b.toml"))).status, 400);
    assert_eq!(send(server.address(), "POST /decode", &[], "{}").body, r#"{"payloads":[]}"#);

    write(&folder.path().join("rowcast.toml"), "keyring = 'bank=b.toml'");
    let server = Server::start(folder.path(), "--keyring a.toml");
    assert_eq!(
        ["/bank/encode", "/encode"].map(|path| server.post(path, &[], &plain()).key()),
        ["b1", "a1"]
    );
    let server = Server::start(folder.path(), "");
    assert_eq!(server.post("/other/encode", &[], &plain()).status, 404, "and not plaintext");
}

#[test]
fn only_the_display_prefix_turns_protobuf_into_json() {
    let folder = keyrings();
    let server = Server::start(
        folder.path(),
        &format!("--keyring a.toml --proto {}", repository("examples/guestbook").display()),
    );
    let message =
        |name: &str| Payload::new("binary/protobuf", b"\x0a\x02gm").with("messageType", name);
    let true_bytes: Payloads =
        vec![message("sample.guestbook.Note"), message("not.Known"), plain().payloads.remove(0)]
            .into();
    let encoded = server.post("/display/encode", &[], &true_bytes).payloads();
    assert_eq!(server.post("/decode", &[], &encoded).payloads(), true_bytes);
    let shown = server.post("/display/decode", &[], &encoded).payloads().payloads;
    assert_eq!(
        (shown[0].encoding(), &shown[0].data[..]),
        (Some("json/protobuf"), &br#"{"text":"gm"}"#[..])
    );
    assert_eq!((&shown[1].data[..], &shown[2]), (&br#"{"1":"gm"}"#[..], &true_bytes.payloads[2]));
}

#[test]
fn bad_input_is_a_4xx_that_is_logged_and_holds_no_plaintext() {
    let folder = keyrings();
    let server = Server::start(
        folder.path(),
        &format!("--keyring a.toml --allow-origin {UI} --max-body 1000000"),
    );
    let codecs = Codecs::new().encrypt(Keyring::load(folder.path().join("a.toml")).unwrap());
    let good = encrypted(&folder.path().join("a.toml")).payloads.remove(0);
    let after_good = |bad: Payload| Payloads::from(vec![good.clone(), bad]).to_json();
    let bomb = Codecs::new()
        .compress(Compression::Zstd)
        .max_bytes(usize::MAX)
        .encode(Payload::new("binary/plain", vec![0; 65 << 20]));
    for (body, status, phrase) in [
        (
            after_good(good.clone().with("encryption-key-id", "s3cret")),
            400,
            "argument 2: the key whose id has the fingerprint",
        ),
        (
            after_good(Payload { data: good.data[1..].into(), ..good.clone() }),
            400,
            "key a1 does not decrypt",
        ),
        (after_good(bomb.unwrap()), 413, "unpack to more than"),
        (
            after_good((0..20).fold(good.clone(), |payload, _| codecs.encode(payload).unwrap())),
            413,
            "nests more than 16",
        ),
        (r#"{"payloads":[{"data":["plaintext"]}]}"#.to_owned(), 400, "not a Payload"),
        (" ".repeat(8_000_000), 413, "larger than 1000000 bytes"),
    ] {
        let reply = send(server.address(), "POST /decode", &[("Origin", UI)], &body);
        assert!(
            reply.status == status && reply.body.contains(phrase) && reply.head.contains(UI),
            "{}",
            reply.body
        );
        assert!(!reply.body.contains("plaintext") && !reply.body.contains("s3cret"));
        assert_eq!(serde_json::from_str::<Value>(&server.logs(phrase)).unwrap()["status"], status);
    }
    assert_eq!(send(server.address(), "GET /decode", &[], "").status, 404);
    assert_eq!(send(server.address(), "GET /health", &[], "").status, 200);
    let metrics = send(server.address(), "GET /metrics", &[], "").body;
    assert!(
        metrics.contains("rowcast_codec_requests_total{operation=\"decode\",status=\"413\"} 3\n"),
        "{metrics}"
    );
}

#[test]
fn a_head_is_bounded_and_no_reply_is_cached_or_sniffed() {
    let folder = keyrings();
    write(&folder.path().join("tokens"), "s3cret");
    let server = Server::start(folder.path(), "--keyring a.toml --token-file tokens");
    for (line, status) in [("GET //health/", 200), ("POST /health", 404), ("POST /decode", 401)] {
        let reply = send(server.address(), line, &[], "");
        assert_eq!(reply.status, status, "{line}");
        for header in ["cache-control: no-store", "x-content-type-options: nosniff", "vary: Origin"]
        {
            assert!(reply.head.contains(header), "{}", reply.head);
        }
        assert_eq!(reply.head.contains("www-authenticate: Bearer"), status == 401);
    }
    let mut stream = TcpStream::connect(server.address()).unwrap();
    let endless = format!("GET /health HTTP/1.1\r\nX-Padding: {}", "x".repeat(64 << 10));
    stream.write_all(&endless.as_bytes()[..64 << 10]).unwrap();
    assert_eq!(receive(&stream).status, 431);
}

#[test]
fn an_audit_line_is_one_json_record_in_either_log_format() {
    let folder = keyrings();
    for format in ["text", "json"] {
        let server =
            Server::start(folder.path(), &format!("--keyring a.toml --log-format {format}"));
        server.post("/a%0A%7F%E2%80%AE/encode", &[], &plain());
        let line = server.logs("microseconds");
        assert!(line.is_ascii() && line.starts_with(r#"{"time":"#), "{line}");
        let audit: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(audit["namespace"], "a\n\u{7f}\u{202e}");
        assert_eq!((&audit["keys"], &audit["error"]), (&json!(["a1"]), &Value::Null));
    }
}
