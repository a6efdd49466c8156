//! `rowcast codec-server`, over real connections on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rowcast_payload::{Codec, Codecs, Compression, Keyring, Payload, Payloads};
use rowcast_testkit::{certificates, shared};
use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::harness::{Outcome, isolated, repository, rowcast, write};

const UI: &str = "http://127.0.0.1:18233";

struct Server {
    child: Child,
    url: String,
    log: mpsc::Receiver<String>,
}

struct Reply {
    status: u16,
    head: String,
    body: String,
}

/// A folder with the keyrings `a.toml` and `b.toml`, whose keys are `a1` and `b1`.
fn keyrings() -> TempDir {
    let folder = TempDir::new().unwrap();
    for name in ["a", "b"] {
        keys(folder.path(), &format!("new {name}1 --keyring {name}.toml"));
    }
    folder
}

fn keys(folder: &Path, arguments: &str) {
    rowcast(&["keys"]).args(arguments.split(' ')).current_dir(folder).succeeds();
}

fn plain() -> Payloads {
    vec![
        Payload::new("json/plain", format!("\"{}\"", "plaintext ".repeat(30))),
        Payload::new("binary/null", ""),
    ]
    .into()
}

fn encrypted(keyring: &Path) -> Payloads {
    Codecs::new().encrypt(Keyring::load(keyring).unwrap()).encode_all(plain()).unwrap()
}

fn send(address: &str, request_line: &str, headers: &[(&str, &str)], body: &str) -> Reply {
    let mut stream = TcpStream::connect(address).unwrap();
    let length = body.len().to_string();
    let defaults = [("Host", address), ("Content-Length", &length)];
    let missing =
        defaults.iter().filter(|(name, _)| !headers.iter().any(|(given, _)| given == name));
    let head: String =
        headers.iter().chain(missing).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    stream.write_all(format!("{request_line} HTTP/1.1\r\n{head}\r\n{body}").as_bytes()).unwrap();
    receive(&stream)
}

fn receive(stream: &TcpStream) -> Reply {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(reader.read_line(&mut head).unwrap(), 0, "{head}");
    }
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "))
        .map_or(0, |length| length.parse().unwrap());
    let mut body = String::new();
    reader.take(length).read_to_string(&mut body).unwrap();
    Reply { status: head[9..12].parse().unwrap(), head, body }
}

impl Server {
    fn start(folder: &Path, flags: &str) -> Server {
        let mut command = rowcast(&["codec-server", "--listen", "127.0.0.1:0"]);
        let mut child = command
            .args(flags.split_whitespace())
            .current_dir(folder)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (sender, log) = mpsc::channel();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        std::thread::spawn(move || {
            lines.map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let mut server = Server { child, url: String::new(), log };
        server.url = server.logs("Listening on ").split(' ').nth(2).unwrap().to_owned();
        server
    }

    /// The next line of the log that has `phrase`. No line on the way has a value.
    fn logs(&self, phrase: &str) -> String {
        loop {
            let line = self
                .log
                .recv_timeout(Duration::from_secs(60))
                .unwrap_or_else(|_| panic!("no `{phrase}` in the log"));
            assert!(!line.contains("plaintext") && !line.contains("s3cret"), "{line}");
            if line.contains(phrase) {
                return line;
            }
        }
    }

    fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    fn post(&self, path: &str, headers: &[(&str, &str)], payloads: &Payloads) -> Reply {
        send(self.address(), &format!("POST {path}"), headers, &payloads.to_json())
    }

    fn signal(&self, name: &str) {
        isolated("sh").args(["-c", &format!("kill -{name} {}", self.child.id())]).succeeds();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Reply {
    fn payloads(&self) -> Payloads {
        assert_eq!(self.status, 200, "{}", self.body);
        Payloads::from_json(self.body.as_bytes()).unwrap()
    }

    fn key(&self) -> String {
        self.payloads().payloads[0].text("encryption-key-id").unwrap().to_owned()
    }
}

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
fn other_sites_pages_and_names_are_refused() {
    let folder = keyrings();
    let server = Server::start(
        folder.path(),
        &format!("--keyring a.toml --allow-origin {UI} --allow-host codec.test"),
    );
    for (header, status) in [
        (("Host", "localhost:1"), 200),
        (("Host", "[::1]"), 200),
        (("Host", "Codec.test:443"), 200),
        (("Host", "rebound.test"), 403),
        (("Host", "127.0.0.1.rebound.test"), 403),
        (("Origin", "http://127.0.0.1:1"), 403),
        (("Origin", "null"), 403),
    ] {
        let reply = server.post("/decode", &[header], &plain());
        assert!(reply.status == status && !reply.head.contains("access-control"), "{header:?}");
    }
}

#[test]
fn unsafe_settings_are_refused_before_it_listens() {
    let folder = keyrings();
    for (flags, phrase) in [
        ("--listen 0.0.0.0:0", "--allow-unauthenticated"),
        ("--listen 0 --allow-origin *", "is not one origin"),
        ("--listen 0 --jwks keys.json", "go together"),
        ("--listen 0 --tls-cert a.toml --tls-key a.toml", "cannot use a.toml"),
        ("--listen 0 --keyring b.toml", "two keyrings"),
    ] {
        rowcast(&["codec-server", "--keyring", "a.toml"])
            .args(flags.split(' '))
            .current_dir(&folder)
            .fails(&[phrase]);
    }
}

#[test]
fn a_token_opens_only_its_namespaces() {
    let folder = keyrings();
    write(
        &folder.path().join("tokens"),
        "\u{feff}# who\r\ns3cret-all\r\ns3cret-shop shop, lab # and no other\r\n",
    );
    write(
        &folder.path().join("rowcast.toml"),
        "keyring = 'a.toml'\n[codec_server]\ntoken_file = 'tokens'\nallow_namespace = ['shop', 'bank']",
    );
    let server = Server::start(folder.path(), "");
    let status =
        |path: &str, token: &str| server.post(path, &[("Authorization", token)], &plain()).status;
    assert_eq!(server.post("/shop/decode", &[], &plain()).status, 401);
    for (path, token, expected) in [
        ("/shop/decode", "Bearer s3cret", 401),
        ("/shop/decode", "Bearer ", 401),
        ("/bank/decode", "Bearer s3cret-all", 200),
        ("/shop/decode", "s3cret-shop", 200),
        ("/bank/decode", "Bearer s3cret-shop", 403),
        ("/lab/decode", "Bearer s3cret-shop", 403),
        ("/decode", "Bearer s3cret-shop", 403),
    ] {
        assert_eq!(status(path, token), expected, "{path} {token}");
    }
    server.logs("\"principal\":\"token on line 3\"");
    write(&folder.path().join("tokens"), "s3cret-shop shop");
    while status("/bank/decode", "s3cret-all") != 401 {
        server.logs("reloaded");
    }
}

struct Issuer(EcdsaKeyPair, &'static str);

impl Issuer {
    fn new(key_id: &'static str) -> Issuer {
        Issuer(EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap(), key_id)
    }

    fn jwks(&self) -> String {
        let point = self.0.public_key().as_ref();
        let (x, y) = (URL_SAFE_NO_PAD.encode(&point[1..33]), URL_SAFE_NO_PAD.encode(&point[33..]));
        json!({"keys": [{"kty": "of-the-future"}, {"kty": "EC", "crv": "P-256", "kid": self.1, "x": x, "y": y}]}).to_string()
    }

    fn token(&self, algorithm: &str, changes: Value) -> String {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let mut claims = json!({"iss": "issuer", "aud": ["codec"], "sub": "ann", "exp": now + 600, "permissions": ["shop:read"]});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let signed = [json!({"alg": algorithm, "kid": self.1}), claims]
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let signature =
            self.0.sign(&aws_lc_rs::rand::SystemRandom::new(), signed.as_bytes()).unwrap();
        format!("Bearer {signed}.{}", URL_SAFE_NO_PAD.encode(signature))
    }
}

#[test]
fn a_jwt_needs_its_signature_issuer_audience_time_and_namespace() {
    let (folder, issuer, successor) = (keyrings(), Issuer::new("one"), Issuer::new("two"));
    let publisher = TcpListener::bind("127.0.0.1:0").unwrap();
    let jwks = format!("http://{}/jwks.json", publisher.local_addr().unwrap());
    let versions = [issuer.jwks(), successor.jwks()];
    std::thread::spawn(move || {
        for (body, stream) in versions.iter().zip(publisher.incoming().flatten()) {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            write!(&stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len())
                .unwrap();
        }
    });
    let flags = format!(
        "--keyring a.toml --jwks {jwks} --jwt-issuer issuer --jwt-audience codec --jwt-namespaces-claim permissions"
    );
    let server = Server::start(folder.path(), &flags);
    let status =
        |token: &str| server.post("/shop/decode", &[("Authorization", token)], &plain()).status;
    for (token, expected) in [
        (issuer.token("ES256", json!({})), 200),
        (issuer.token("ES256", json!({"iss": "other"})), 401),
        (issuer.token("ES256", json!({"aud": "other"})), 401),
        (issuer.token("ES256", json!({"aud": null})), 401),
        (issuer.token("ES256", json!({"exp": 1_000_000})), 401),
        (issuer.token("ES256", json!({"exp": null})), 401),
        (issuer.token("ES256", json!({"nbf": 99_999_999_999_u64})), 401),
        (issuer.token("none", json!({})), 401),
        (issuer.token("HS256", json!({})), 401),
        (Issuer::new("one").token("ES256", json!({})), 401),
        (issuer.token("ES256", json!({"permissions": ["bank:admin"]})), 403),
        (issuer.token("ES256", json!({"permissions": null})), 403),
    ] {
        assert_eq!(status(&token), expected, "{token}");
    }
    server.logs("\"principal\":\"ann\"");

    // The issuer rotates its key.
    assert_eq!(status(&successor.token("ES256", json!({}))), 401);
    server.logs("reloaded the JWKS");
    assert_eq!(
        [&successor, &issuer].map(|issuer| status(&issuer.token("ES256", json!({})))),
        [200, 401]
    );
}

#[test]
fn rotating_under_load_drops_no_request_and_a_broken_keyring_changes_nothing() {
    let folder = keyrings();
    let server = Server::start(folder.path(), "--keyring a.toml");
    let (address, body, done) = (
        server.address().to_owned(),
        encrypted(&folder.path().join("a.toml")).to_json(),
        Arc::new(AtomicBool::new(false)),
    );
    let stop = Arc::clone(&done);
    let load = std::thread::spawn(move || {
        let replies = (0..20_000)
            .take_while(|_| !stop.load(Ordering::Relaxed))
            .map(|_| send(&address, "POST /decode", &[], &body));
        replies.inspect(|reply| assert_eq!(reply.payloads(), plain())).count()
    });
    for id in ["a2", "a3"] {
        for command in ["new", "rotate"] {
            keys(folder.path(), &format!("{command} {id} --keyring a.toml"));
            server.logs("reloaded a.toml");
            assert_eq!(server.post("/encode", &[], &plain()).key() == id, command == "rotate");
        }
    }
    server.signal("HUP");
    server.logs("reloaded a.toml");
    write(&folder.path().join("a.toml"), "active = ");
    server.logs("not reloaded");
    assert_eq!(server.post("/encode", &[], &plain()).key(), "a3");
    done.store(true, Ordering::Relaxed);
    assert!(load.join().unwrap() > 0);
}

#[test]
fn a_request_under_way_is_answered_after_sigterm() {
    let folder = keyrings();
    let mut server = Server::start(folder.path(), "--keyring a.toml");
    let (body, mut stream) = (plain().to_json(), TcpStream::connect(server.address()).unwrap());
    write!(stream, "POST /encode HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
    assert_eq!(receive(&stream).status, 100);
    server.signal("TERM");
    assert!((0..1000).any(|_| {
        std::thread::sleep(Duration::from_millis(5));
        TcpStream::connect(server.address()).is_err()
    }));
    stream.write_all(body.as_bytes()).unwrap();
    assert_eq!(receive(&stream).key(), "a1");
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn it_serves_https() {
    let Some(certificates) = certificates() else { return };
    let (folder, at) = (keyrings(), certificates.display());
    let server = Server::start(
        folder.path(),
        &format!("--keyring a.toml --tls-cert {at}/server.crt --tls-key {at}/server.key"),
    );
    let root = Certificate::from_pem(&std::fs::read(certificates.join("ca.crt")).unwrap()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&[root]))
        .unversioned_rustls_crypto_provider(provider)
        .build();
    let client = ureq::Agent::config_builder().tls_config(tls).proxy(None).build().new_agent();
    let reply = client
        .post(server.url.replace("127.0.0.1", "localhost") + "/decode")
        .send(encrypted(&folder.path().join("a.toml")).to_json());
    assert_eq!(reply.unwrap().body_mut().read_to_string().unwrap(), plain().to_json());
}

#[test]
fn a_key_command_that_hangs_or_fails_holds_up_nothing_and_is_tried_again() {
    let folder = keyrings();
    let path = |name: &str| folder.path().join(name);
    write(&path("tokens"), "one");
    let server = Server::start(folder.path(), "--keyring a.toml --token-file tokens");
    let command =
        "touch waiting; for i in $(seq 600); do test -e release && break; sleep 0.1; done; cat key";
    write(&path("new.toml"), format!("active = 'late'\nkeys.late.command = '{command}'"));
    std::fs::rename(path("new.toml"), path("a.toml")).unwrap();
    assert!((0..6000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        path("waiting").exists()
    }));

    write(&path("tokens"), "another");
    server.logs("reloaded tokens");
    assert_eq!(server.post("/encode", &[("Authorization", "one")], &plain()).status, 401);
    write(&path("release"), "");
    server.logs("its command failed");
    write(&path("key"), "A".repeat(43));
    server.logs("reloaded a.toml");
    assert_eq!(server.post("/encode", &[("Authorization", "another")], &plain()).key(), "late");
}

#[test]
fn replies_that_nobody_reads_cannot_fill_the_memory() {
    let folder = keyrings();
    let server = Server::start(folder.path(), "--keyring a.toml");
    let large = Codecs::new()
        .compress(Compression::Zstd)
        .encode(Payload::new("binary/plain", vec![0; 50 << 20]))
        .unwrap();
    let body = Payloads::from(vec![large]).to_json();
    let unread: Vec<TcpStream> = [200, 200, 200, 503]
        .into_iter()
        .map(|status| {
            let mut stream = TcpStream::connect(server.address()).unwrap();
            write!(
                stream,
                "POST /decode HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            )
            .unwrap();
            assert!(server.logs("\"status\"").contains(&format!("\"status\":{status}")));
            stream
        })
        .collect();
    assert_eq!(server.post("/decode", &[], &plain()).payloads(), plain());
    drop(unread);
}
