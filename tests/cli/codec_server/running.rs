//! Staying up: reloads, signals and bounded memory.

use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rowcast_payload::{Codec, Codecs, Compression, Payload, Payloads};

use super::{Server, encrypted, keyrings, keys, plain, receive, send};
use crate::harness::write;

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

fn unpacking_to(bytes: usize) -> Payloads {
    let payload = Payload::new("binary/plain", vec![0; bytes]);
    vec![Codecs::new().compress(Compression::Zstd).encode(payload).unwrap()].into()
}

#[test]
fn a_large_request_waits_for_an_unread_reply_and_smaller_ones_do_not() {
    let folder = keyrings();
    let server = Server::start(folder.path(), "--keyring a.toml");
    let post = |namespace: &str, bytes: usize| {
        let (mut stream, body) =
            (TcpStream::connect(server.address()).unwrap(), unpacking_to(bytes).to_json());
        let head = format!("POST /{namespace}/decode HTTP/1.1\r\nHost: localhost");
        write!(stream, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        stream
    };
    let unread = post("unread", 40 << 20);
    assert!(server.logs("\"unread\"").contains("\"status\":200"));
    let waiting = post("waiting", 5 << 20);
    for bytes in [100, 3 << 20] {
        assert_eq!(receive(&post("small", bytes)).payloads().payloads[0].data.len(), bytes);
        assert!(server.logs("\"status\"").contains("\"small\""));
    }
    // The client that does not read is disconnected, with its reply cut short.
    assert_eq!(receive(&waiting).payloads().payloads[0].data.len(), 5 << 20);
    assert!(receive(&unread).body.len() < 40 << 20);
}

#[test]
fn more_requests_than_the_budget_holds_are_all_answered() {
    let folder = keyrings();
    let server = Server::start(folder.path(), "--keyring a.toml");
    let address = server.address();
    std::thread::scope(|scope| {
        for bytes in [100, 200_000, 3 << 20, 5 << 20].repeat(10) {
            scope.spawn(move || {
                let plain = Payloads::from(vec![Payload::new("binary/plain", vec![0; bytes])]);
                for request in [&unpacking_to(bytes), &plain] {
                    let reply = send(address, "POST /decode", &[], &request.to_json());
                    assert_eq!(reply.payloads(), plain);
                }
            });
        }
    });
}

#[test]
fn a_large_message_is_displayed_like_a_small_one() {
    let folder = keyrings();
    let server = Server::start(folder.path(), "--keyring a.toml");
    let message = [&b"\x0a\x90\x4e"[..], &[b'a'; 10_000]].concat();
    let request = vec![Payload::new("binary/protobuf", message)].into();
    let shown = server.post("/display/decode", &[], &request).payloads();
    assert_eq!(shown.payloads[0].encoding(), Some("json/plain"));
}
